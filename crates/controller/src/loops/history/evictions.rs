//! Gathers the evictions from each node into one record, and follows the pods that take their place.
//!
//! Kubernetes does not say which pod succeeds which. The oldest pod of the same workload that is new since the eviction
//! is taken for it, and in a StatefulSet the one of the same name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::{Cluster, OwnerKind, PodInfo};
use tenon_history::{Action, EvictedPod, Instance, Record};
use tenon_runtime::{after, between};

use crate::objects::workload_of;
use crate::records::{self, Key, whole_seconds};
use crate::state::history::Eviction;

/// Successors are followed for this long after the last eviction from their node.
const FOLLOWED_FOR: Duration = Duration::from_mins(15);
/// The API server's clock may be behind, and a successor may be created before the answer to the eviction comes.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// How many of the successors' nodes a sentence spells out.
const NAMED: usize = 3;
/// Further pods get a record of their own.
const MOST_PODS: usize = 128;

#[derive(Default)]
pub(super) struct Evictions(Vec<Drain>);

/// The evictions from one node for one cause.
struct Drain {
    record: Record,
    /// The workloads whose successor was started before the eviction, each with a time before that.
    surged: BTreeMap<String, Timestamp>,
    has_changed: bool,
}

impl Drain {
    fn expiry(&self) -> Timestamp {
        after(self.record.pods.last().map_or(self.record.time, |pod| pod.evicted_at), FOLLOWED_FOR)
    }
}

/// The pods that may be successors, by workload, oldest first.
type NewPods<'a> = BTreeMap<String, Vec<&'a PodInfo>>;

impl Evictions {
    /// Goes on with the recent ones among the stored records.
    pub(super) fn resume(stored: &[Record], now: Timestamp) -> Self {
        let evicted = stored.iter().filter(|record| record.action == Action::Evicted && record.time <= now);
        let drains =
            evicted.map(|record| Drain { record: record.clone(), surged: BTreeMap::new(), has_changed: false });
        Self(drains.filter(|drain| now < drain.expiry()).collect())
    }

    pub(super) fn add(&mut self, Eviction { mut pod, node, claim, pool, removal, surged_since }: Eviction) {
        let id = Key::new(&format!("{node}/{}/{}/{}", pod.workload, pod.name, pod.evicted_at)).id("evictions");
        pod.evicted_at = whole_seconds(pod.evicted_at);
        let is_same = |Drain { record, .. }: &Drain| {
            (record.instance.node.as_ref(), &record.move_id) == (Some(&node), &removal.move_id)
                && record.cause == removal.cause
                && record.pods.len() < MOST_PODS
        };
        let place = self.0.iter().rposition(is_same).unwrap_or_else(|| {
            let instance =
                Instance { node: Some(node.clone()), node_claim: claim, node_pool: pool, ..Instance::default() };
            let blank = records::record(id, pod.evicted_at, Action::Evicted, &removal.cause, "");
            let record = Record { instance, move_id: removal.move_id.clone(), ..blank };
            self.0.push(Drain { record, surged: BTreeMap::new(), has_changed: true });
            self.0.len() - 1
        });
        let drain = &mut self.0[place];
        // A pod that is stopping is deleted again when its node's deadline moves.
        if !drain.record.pods.iter().any(|known| (&known.workload, &known.name) == (&pod.workload, &pod.name)) {
            *drain.record.workloads.entry(pod.workload.clone()).or_default() += 1;
            drain.surged.extend(surged_since.map(|since| (pod.workload.clone(), since)));
            drain.record.pods.push(pod);
            drain.has_changed = true;
        }
    }

    /// The time until a drain is to be forgotten.
    pub(super) fn next_expiry(&self, now: Timestamp) -> Option<Duration> {
        self.0.iter().map(|drain| between(now, drain.expiry()).min(FOLLOWED_FOR)).min()
    }

    /// Looks for successors, and returns the records that have changed.
    pub(super) fn follow(&mut self, index: &Cluster, now: Timestamp) -> Vec<Record> {
        let mut new_pods = self.new_pods(index);
        let mut changed = Vec::new();
        for drain in &mut self.0 {
            for pod in drain.record.pods.iter_mut().filter(|pod| is_awaited(pod)) {
                let before = pod.clone();
                follow(pod, drain.surged.get(&pod.workload).copied(), index, &mut new_pods, now);
                drain.has_changed |= *pod != before;
            }
            if std::mem::take(&mut drain.has_changed) {
                drain.record.reason = describe(&drain.record.pods);
                if !drain.record.pods.iter().any(is_awaited) {
                    let (node, what) = (drain.record.instance.node.as_deref(), &drain.record.reason);
                    tracing::info!(node, what, "evicted pods have been replaced");
                }
                changed.push(drain.record.clone());
            }
        }
        self.0.retain(|drain| now < drain.expiry());
        changed
    }

    /// Goes once through each namespace in which a pod has no successor yet.
    fn new_pods<'a>(&self, index: &'a Cluster) -> NewPods<'a> {
        let mut since = BTreeMap::<&str, Timestamp>::new();
        for drain in &self.0 {
            for pod in drain.record.pods.iter().filter(|pod| is_awaited(pod) && pod.successor.is_none()) {
                let time = drain.surged.get(&pod.workload).copied().unwrap_or(pod.evicted_at);
                since.entry(pod.namespace()).and_modify(|known| *known = time.min(*known)).or_insert(time);
            }
        }
        let all = self.0.iter().flat_map(|drain| &drain.record.pods).filter(|pod| since.contains_key(pod.namespace()));
        let taken: BTreeSet<_> = all.filter_map(|pod| Some((pod.namespace(), pod.successor.as_deref()?))).collect();
        let mut new_pods = NewPods::new();
        for (&namespace, &time) in &since {
            let is_free =
                |pod: &PodInfo| pod.owner == OwnerKind::StatefulSet || !taken.contains(&(namespace, &*pod.name));
            let is_placed = |pod: &&PodInfo| is_new(pod, time) && pod.node.is_some() && pod.deleted_at.is_none();
            for pod in index.pods_in_namespace(namespace).filter(is_placed).filter(|pod| is_free(pod)) {
                new_pods.entry(workload_of(pod)).or_default().push(pod);
            }
        }
        new_pods.values_mut().for_each(|pods| pods.sort_by_key(|pod| pod.created_at));
        new_pods
    }
}

fn is_new(pod: &PodInfo, since: Timestamp) -> bool {
    after(pod.created_at, CLOCK_SLACK) >= since
}

/// Nothing makes a pod without an owner again.
fn is_awaited(pod: &EvictedPod) -> bool {
    pod.ready_seconds.is_none() && !pod.workload.starts_with("pod/")
}

fn follow(
    pod: &mut EvictedPod,
    surged_since: Option<Timestamp>,
    index: &Cluster,
    new_pods: &mut NewPods<'_>,
    now: Timestamp,
) {
    let successor = match &pod.successor {
        Some(name) => index.pod(pod.namespace(), name),
        None => new_pods.get_mut(&pod.workload).and_then(|pods| {
            let may_succeed = |new: &PodInfo| (new.owner == OwnerKind::StatefulSet) == (*new.name == *pod.name);
            let since = surged_since.unwrap_or(pod.evicted_at);
            let place = pods.iter().position(|new| may_succeed(new) && is_new(new, since))?;
            Some(pods.remove(place).clone())
        }),
    };
    let Some(successor) = successor else { return };
    (pod.successor, pod.to) = (Some(successor.name.to_string()), successor.node.as_deref().map(str::to_owned));
    let wait = if surged_since.is_some() { Duration::ZERO } else { between(pod.evicted_at, now) };
    pod.ready_seconds = successor.ready.then_some(wait.as_secs());
}

/// As in `evicted 4 pods: 3 to node-a, 1 to node-b; Ready within 22s`.
fn describe(pods: &[EvictedPod]) -> String {
    let mut nodes = BTreeMap::<&str, usize>::new();
    pods.iter().filter_map(|pod| pod.to.as_deref()).for_each(|node| *nodes.entry(node).or_default() += 1);
    let mut nodes: Vec<_> = nodes.into_iter().collect();
    nodes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut places: Vec<_> = nodes.iter().take(NAMED).map(|(node, count)| format!("{count} to {node}")).collect();
    let elsewhere: usize = nodes.iter().skip(NAMED).map(|(_, count)| count).sum();
    let unplaced = pods.iter().filter(|pod| pod.to.is_none()).count();
    places.extend((elsewhere > 0).then(|| format!("{elsewhere} to other nodes")));
    places.extend((unplaced > 0).then(|| format!("{unplaced} with no successor seen")));
    let waits = || pods.iter().filter_map(|pod| pod.ready_seconds);
    let ready = match waits().max() {
        Some(longest) if waits().count() == pods.len() => format!("; Ready within {longest}s"),
        Some(longest) => format!("; {} Ready within {longest}s", waits().count()),
        None if nodes.is_empty() => String::new(),
        None => "; none seen Ready".into(),
    };
    format!("evicted {} pod{}: {}{ready}", pods.len(), if pods.len() == 1 { "" } else { "s" }, places.join(", "))
}
