//! Every pod, found by name, by node, by DaemonSet or by its need for a node.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tenon_model::{Selector, Text};

use super::counts::{PodCounts, Tally};
use super::record::Age;
use super::{PodInfo, PodRecord, WorkloadSums};
use crate::groups::Groups;
use crate::table::{Key, Table};

#[derive(Debug, Default)]
pub(crate) struct Pods {
    pub(crate) table: Table<Arc<PodRecord>>,
    waiting: BTreeMap<Age, Arc<PodRecord>>,
    by_node: Groups<Text, Age, Arc<PodRecord>>,
    by_daemon_set: Groups<(Text, Text), Age, Arc<PodRecord>>,
    /// The unbound pods that kube-scheduler has nominated to a node, by that node.
    nominated: BTreeMap<Text, BTreeMap<Age, Arc<PodRecord>>>,
    by_awaited_claim: Groups<Key, Age, Arc<PodRecord>>,
    /// The unfinished pods that have resource claims, those of them that are stalled, and the bound ones by claim.
    with_claims: BTreeMap<Age, Arc<PodRecord>>,
    stalled: BTreeMap<Age, Arc<PodRecord>>,
    by_held_claim: Groups<Key, Age, Arc<PodRecord>>,
    pub(crate) workloads: WorkloadSums,
    arrivals: u64,
    /// Only files are counted by selector, after they are read, so these are made on demand and dropped on change.
    counts: OnceLock<PodCounts>,
    counts_without_replicas: OnceLock<PodCounts>,
}

/// A pod before and after a change.
pub(crate) struct Transition {
    pub(crate) old: Option<Arc<PodRecord>>,
    pub(crate) new: Option<Arc<PodRecord>>,
}

impl Pods {
    /// Sets or removes a pod; `None` if that changes nothing.
    pub(crate) fn put(&mut self, key: &Key, record: Option<PodRecord>) -> Option<Transition> {
        let new = record.map(|mut record| {
            self.arrivals += 1;
            record.age.arrival = self.arrivals;
            if let Some(known) = self.table.get(&key.namespace, &key.name) {
                record.info.name = known.info.name.clone();
                if known.info.uid == record.info.uid {
                    record.age = known.age;
                    if known.refusal.as_ref().map(|it| it.wording) == record.refusal.as_ref().map(|it| it.wording) {
                        record.refusal.clone_from(&known.refusal);
                    }
                }
            }
            Arc::new(record)
        });
        let old = self.table.put(key, new.clone())?.old;
        old.iter().for_each(|pod| self.unlink(pod));
        new.iter().for_each(|pod| self.link(pod));
        self.counts.take();
        if old.iter().chain(&new).any(|pod| !pod.is_replica) {
            self.counts_without_replicas.take();
        }
        Some(Transition { old, new })
    }

    fn link(&mut self, pod: &Arc<PodRecord>) {
        pod.awaited_claims().for_each(|claim| self.by_awaited_claim.insert(claim, pod.age, pod.clone()));
        if !pod.resource_claims.is_empty() && !pod.info.finished {
            self.with_claims.insert(pod.age, pod.clone());
            self.stalled.extend(pod.stall.is_some().then(|| (pod.age, pod.clone())));
            let held = pod.shareable_claims().filter(|_| pod.info.node.is_some());
            held.for_each(|claim| self.by_held_claim.insert(claim, pod.age, pod.clone()));
        }
        if pod.is_waiting {
            self.waiting.insert(pod.age, pod.clone());
        }
        if let Some(node) = &pod.info.node {
            self.by_node.insert(node.clone(), pod.age, pod.clone());
        }
        if let Some(daemon_set) = daemon_set_of(pod) {
            self.by_daemon_set.insert(daemon_set, pod.age, pod.clone());
        }
        if let Some(node) = &pod.nominated_node {
            self.nominated.entry(node.clone()).or_default().insert(pod.age, pod.clone());
        }
        self.workloads.add(pod);
    }

    fn unlink(&mut self, pod: &PodRecord) {
        self.waiting.remove(&pod.age);
        if self.with_claims.remove(&pod.age).is_some() {
            self.stalled.remove(&pod.age);
            pod.shareable_claims().for_each(|claim| self.by_held_claim.remove(&claim, &pod.age));
        }
        pod.awaited_claims().for_each(|claim| self.by_awaited_claim.remove(&claim, &pod.age));
        if let Some(node) = &pod.info.node {
            self.by_node.remove(node, &pod.age);
        }
        if let Some(daemon_set) = daemon_set_of(pod) {
            self.by_daemon_set.remove(&daemon_set, &pod.age);
        }
        if let Some(node) = &pod.nominated_node
            && let Some(pods) = self.nominated.get_mut(node)
        {
            pods.remove(&pod.age);
            if pods.is_empty() {
                self.nominated.remove(node);
            }
        }
        self.workloads.remove(pod);
    }

    /// The pods that kube-scheduler has nominated to a node, oldest first.
    pub(crate) fn nominated_to<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a PodRecord> + use<'a> {
        self.nominated.get(node).into_iter().flat_map(BTreeMap::values).map(Arc::as_ref)
    }

    /// The pods that have this claim among their [awaited ones](PodRecord::awaited_claims).
    pub(crate) fn awaiting<'a>(&'a self, claim: &Key) -> impl Iterator<Item = &'a PodRecord> + use<'a> {
        self.by_awaited_claim.of(claim).map(Arc::as_ref)
    }

    /// The unfinished pods that have resource claims, oldest first.
    pub(crate) fn with_claims(&self) -> impl Iterator<Item = &PodRecord> {
        self.with_claims.values().map(Arc::as_ref)
    }

    /// Those of them that have a [`Stall`](super::Stall).
    pub(crate) fn stalled(&self) -> impl Iterator<Item = &PodRecord> {
        self.stalled.values().map(Arc::as_ref)
    }

    /// The bound, unfinished pods that name this ResourceClaim.
    pub(crate) fn holding<'a>(&'a self, claim: &Key) -> impl Iterator<Item = &'a PodRecord> + use<'a> {
        self.by_held_claim.of(claim).map(Arc::as_ref)
    }

    /// The nodes that pods are nominated to.
    pub(crate) fn nominated_nodes(&self) -> impl Iterator<Item = &Text> {
        self.nominated.keys()
    }

    /// The unbound pods that need a node, oldest first.
    pub(crate) fn waiting(&self) -> impl ExactSizeIterator<Item = &PodRecord> + DoubleEndedIterator {
        self.waiting.values().map(Arc::as_ref)
    }

    /// The pods bound to a node, in any phase, oldest first.
    pub(crate) fn on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a PodRecord> + use<'a> {
        self.by_node.of(node).map(Arc::as_ref)
    }

    pub(super) fn newest_of_daemon_set(&self, namespace: &Text, name: &Text) -> Option<&PodRecord> {
        self.by_daemon_set.of(&(namespace.clone(), name.clone())).next_back().map(Arc::as_ref)
    }

    pub(super) fn tally(&self, namespace: &str, selector: &Selector) -> Tally {
        self.counts
            .get_or_init(|| PodCounts::of(self.table.iter().map(|(_, pod)| &pod.info)))
            .tally(namespace, selector)
    }

    pub(crate) fn count_without_replicas(
        &self,
        namespace: &str,
        selector: &Selector,
        is_own: impl Fn(&PodInfo) -> bool,
    ) -> usize {
        let pods = || self.table.iter().filter(|(_, pod)| !pod.is_replica).map(|(_, pod)| &pod.info);
        self.counts_without_replicas.get_or_init(|| PodCounts::of(pods())).count(namespace, selector, is_own)
    }
}

fn daemon_set_of(pod: &PodRecord) -> Option<(Text, Text)> {
    let name = pod.info.profile.daemon_set.clone()?;
    Some((pod.info.namespace.clone(), name))
}
