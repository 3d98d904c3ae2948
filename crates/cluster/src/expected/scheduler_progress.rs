//! Tells when kube-scheduler is done with a new node.
//!
//! Until then the node's planned pods stay expected there, since they may yet be bound, and a plan made now would buy
//! nodes for a state that is about to change. Afterwards a pod that is still pending is not coming, and must be planned
//! for afresh. kube-scheduler shows that it has tried a pod again by rewording the pod's `PodScheduled` condition. It
//! does not try one for a node that has no room for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tenon_model::{Expected, NodeStage, Pod, PodProfile, ProfileKey, Resources, Text};

use crate::devices::{Resolver, with_needs};
use crate::nodes::{NodeAndClaim, NodeRecord, Nodes};
use crate::pods::{PodRecord, Pods};
use crate::source::Source;
use crate::storage::{Purpose, Storage};

/// A pod that is refused for its spread is tried again as soon as a replica is bound.
const QUIET: SignedDuration = SignedDuration::from_secs(1);
/// kube-scheduler backs a pod off for 10 s at most, so one that is silent for this long is not going to try.
const SILENCE: SignedDuration = SignedDuration::from_secs(15);
/// The longest that a running kube-scheduler gets with a node, however busy it is.
const LONGEST: SignedDuration = SignedDuration::from_secs(120);
/// Nodes and pods come by different watches, so a refusal may be seen before the change that prompted it.
const WATCH_SKEW: SignedDuration = SignedDuration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct SchedulerProgress {
    /// The claims that kube-scheduler is done with before their time is up.
    done: HashSet<Text>,
    /// The claims whose time counts from later than their initialization, because kube-scheduler was stopped until then.
    extended: HashMap<Text, Timestamp>,
    /// When a waiting pod was last bound to a new node.
    last_bind: Timestamp,
    /// When any pod was last bound or refused.
    last_activity: Timestamp,
}

/// The waiting pods of one kind: what each asks for, and when the earliest and the latest were last refused.
struct Waiting<'a> {
    requests: &'a Resources,
    earliest: Timestamp,
    latest: Timestamp,
}

enum Progress {
    /// None of the node's planned pods is waiting.
    NothingAwaited,
    Working,
    Done,
    /// kube-scheduler has done nothing anywhere since the node opened, so its silence says nothing about the node.
    Stopped,
}

impl SchedulerProgress {
    /// The planned pods that are still expected on a node at `now`, and when that ends.
    pub(crate) fn planned<'a>(&self, pair: NodeAndClaim<'a>, now: Timestamp) -> (&'a [Expected], Option<Timestamp>) {
        match self.within_time(pair, now) {
            _ if pair.claim.is_some_and(|claim| self.done.contains(&claim.name)) => (&[], None),
            planned => planned,
        }
    }

    fn within_time<'a>(&self, pair: NodeAndClaim<'a>, now: Timestamp) -> (&'a [Expected], Option<Timestamp>) {
        let Some(claim) = pair.claim.filter(|it| !it.planned_pods.is_empty() && pair.stage() != NodeStage::Leaving)
        else {
            return (&[], None);
        };
        let opened = claim.initialized_at.filter(|_| pair.node.is_some_and(|node| !node.is_held));
        let start = opened.map(|at| self.extended.get(&claim.name).map_or(at, |later| at.max(*later)));
        match start.and_then(|at| at.checked_add(LONGEST).ok()) {
            Some(end) if end <= now => (&[], None),
            end => (&claim.planned_pods, end),
        }
    }

    /// Whether kube-scheduler has done nothing anywhere since this claim's node opened.
    pub(crate) fn is_stopped_for(&self, claim: &str) -> bool {
        self.extended.contains_key(claim) && !self.done.contains(claim)
    }

    /// Notes what a change to a pod shows of kube-scheduler's work.
    pub(crate) fn note(&mut self, old: &PodRecord, new: &PodRecord, nodes: &Nodes, now: Timestamp) {
        let bound_to = new.info.node.as_ref().filter(|_| old.info.node.is_none());
        if bound_to.is_some() || (new.refusal.is_some() && new.refusal != old.refusal) {
            self.last_activity = now;
        }
        let node = bound_to.filter(|_| old.is_waiting).and_then(|node| nodes.records.named(node));
        if node.is_some_and(|node| now.duration_since(node.unchanged_since) < LONGEST) {
            self.last_bind = now;
        }
    }

    /// Looks at each new node. Returns the Nodes whose expected pods have changed, and whether there is nothing left to
    /// wait for.
    pub(crate) fn update(
        &mut self,
        Resolver { nodes, pods, devices }: Resolver<'_>,
        storage: &Storage,
        now: Timestamp,
    ) -> (Vec<Text>, bool) {
        // What is remembered of nodes that are no longer new is dropped.
        let is_new = |pair: &NodeAndClaim<'_>| pair.is_open() && !self.within_time(*pair, now).0.is_empty();
        let new: Vec<_> = nodes.pairs().filter(is_new).filter_map(|pair| pair.node.zip(pair.claim)).collect();
        let names: HashSet<&Text> = new.iter().map(|(_, claim)| &claim.name).collect();
        self.done.retain(|claim| names.contains(claim));
        self.extended.retain(|claim, _| names.contains(claim));
        let open: Vec<_> = new.into_iter().filter(|(_, claim)| !self.done.contains(&claim.name)).collect();

        let mut keys = PodKeys { storage, known: HashMap::new() };
        let waiting = if open.is_empty() { HashMap::new() } else { keys.group(pods.waiting()) };
        let (mut changed, mut is_over) = (Vec::new(), true);
        for (node, claim) in open {
            // The pods that are bound there have used up their entries.
            let mut left: HashMap<_, _> = claim.planned_pods.iter().map(|it| (it.profile, it.count)).collect();
            let mut used = Resources::default();
            for pod in pods.on(&node.name).filter(|pod| pod.info.is_active()) {
                used.add(&pod.info.profile.shape.requests);
                left.entry(keys.of(pod)).and_modify(|count| *count = count.saturating_sub(1));
            }
            let awaited = left.iter().filter(|(_, count)| **count > 0).filter_map(|(key, _)| waiting.get(key));
            // A pod that claims devices is tried again once those are published.
            let opened = node.unchanged_since.max(devices.slices.changed_at(&node.name).unwrap_or(Timestamp::MIN));
            match self.progress((node, opened), &used, &awaited.collect::<Vec<_>>(), now) {
                Progress::NothingAwaited => continue,
                Progress::Working => is_over = false,
                Progress::Done => _ = self.done.insert(claim.name.clone()),
                Progress::Stopped => _ = self.extended.insert(claim.name.clone(), now),
            }
            changed.push(node.name.clone());
        }
        (changed, is_over)
    }

    fn progress(
        &self,
        (node, opened): (&NodeRecord, Timestamp),
        used: &Resources,
        awaited: &[&Waiting<'_>],
        now: Timestamp,
    ) -> Progress {
        let Some(latest) = awaited.iter().map(|kind| kind.latest).max() else { return Progress::NothingAwaited };
        let is_since_opening = |time: Timestamp| opened.duration_since(time) <= WATCH_SKEW;
        let fits = |kind: &Waiting<'_>| {
            kind.requests.iter().all(|(name, amount)| used.get(name) + amount <= node.allocatable.get(name))
        };
        let all_were_tried = awaited.iter().filter(|kind| fits(kind)).all(|kind| is_since_opening(kind.earliest));
        let calm = now.duration_since(latest.max(opened).max(self.last_bind));
        if node.is_held || calm < if all_were_tried { QUIET } else { SILENCE } {
            Progress::Working
        } else if all_were_tried || is_since_opening(self.last_activity) {
            Progress::Done
        } else {
            Progress::Stopped
        }
    }
}

/// Whether one of these planned pods has started on the node, and none of those that it lacks is still waiting.
pub(crate) fn runs_planned_pods(node: &str, planned: &[Expected], pods: &Pods, storage: &Storage) -> bool {
    let (mut keys, mut started) = (PodKeys { storage, known: HashMap::new() }, HashMap::<_, u32>::new());
    for pod in pods.on(node).filter(|pod| pod.info.is_active() && !pod.info.has_not_started) {
        *started.entry(keys.of(pod)).or_default() += 1;
    }
    let (waiting, count) = (keys.group(pods.waiting()), |it: &Expected| started.get(&it.profile).copied().unwrap_or(0));
    planned.iter().any(|it| count(it) > 0)
        && planned.iter().all(|it| count(it) >= it.count || !waiting.contains_key(&it.profile))
}

/// Gives pods the keys that a claim's planned pods have, digesting each profile once.
struct PodKeys<'a> {
    storage: &'a Storage,
    known: HashMap<*const PodProfile, ProfileKey>,
}

impl PodKeys<'_> {
    fn of(&mut self, record: &PodRecord) -> ProfileKey {
        let (name, profile) = (record.info.name.clone(), record.info.profile.clone());
        let key = *self.known.entry(Arc::as_ptr(&profile)).or_insert_with(|| profile.key());
        let volumes = record.volumes(self.storage, Purpose::Itself(Source::Live)).needs;
        key.with_volumes(&with_needs(Pod { name, profile, volumes }, record, &[]))
    }

    fn group<'p>(&mut self, pods: impl Iterator<Item = &'p PodRecord>) -> HashMap<ProfileKey, Waiting<'p>> {
        let mut waiting = HashMap::new();
        for pod in pods.filter(|pod| pod.ignored_reason.is_none()) {
            let seen = pod.refusal.as_ref().map(|refusal| refusal.seen).unwrap_or_default();
            let first = Waiting { requests: &pod.info.profile.shape.requests, earliest: seen, latest: seen };
            let kind = waiting.entry(self.of(pod)).or_insert(first);
            (kind.earliest, kind.latest) = (kind.earliest.min(seen), kind.latest.max(seen));
        }
        waiting
    }
}
