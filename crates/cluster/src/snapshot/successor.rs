//! The pod that will take an evicted one's place.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use tenon_model::disruption::Eviction;
use tenon_model::{Pod, PodProfile, PodShape, Reason};

use crate::cluster::Cluster;
use crate::nodes::ClaimRecord;
use crate::pods::{PodInfo, PodRecord};
use crate::storage::Purpose;
use crate::uid::Uid;
use crate::workload::Workload;

impl Cluster {
    /// The pod that will need a node once this one is evicted from a leaving node. No room is bought for an eviction
    /// that may never come.
    pub(super) fn successor(&self, record: &PodRecord, now: Timestamp) -> Option<Pod> {
        let info = &record.info;
        if !info.is_reschedulable() || info.is_unowned || self.why_immovable(record).is_some() {
            return None;
        }
        // The second replica of a surge is its successor.
        let has_second = |workload: &Arc<Workload>| {
            let count = self.ready_count(workload);
            count.ready + count.unready > 1
        };
        let is_surged = |claim: &ClaimRecord| claim.flags.surges.iter().any(|it| it.pod == info.uid);
        if self.claim_under(info).is_some_and(is_surged) && info.workload.as_ref().is_some_and(has_second) {
            return None;
        }
        let stays = (self.is_never_evicted(info) || info.is_protected(now)) && !self.is_under_repair(info);
        let resolved = record.volumes(&self.storage, Purpose::Successor);
        let successor = (!stays && resolved.ignored_reason.is_none()).then(|| Pod {
            name: info.name.clone(),
            profile: self.resized_successor(record).unwrap_or_else(|| info.profile.clone()),
            volumes: resolved.needs,
        })?;
        let will_surge = info.consents_to_surge
            && self.eviction_of(info) == Eviction::AfterSurge
            && self.claim_under(info).is_some_and(|claim| claim.flags.may_surge && !claim.flags.is_under_repair);
        Some(if will_surge { self.surged_successor(info, successor) } else { successor })
    }

    /// Whether its PodDisruptionBudgets keep a pod on a leaving node for as long as they and its workload stay as they are.
    pub(crate) fn is_never_evicted(&self, pod: &PodInfo) -> bool {
        let has_deadline = || self.claim_under(pod).is_some_and(|claim| claim.flags.has_deadline);
        pod.is_active()
            && !pod.has_not_started
            && match self.pdbs_of(pod).as_slice() {
                [] => false,
                [only] => {
                    (only.never_allows || (only.needs_all && !has_deadline())) && (pod.ready || !only.evicts_unready)
                }
                // The Eviction API refuses a pod that several budgets cover.
                _ => true,
            }
    }

    /// The ReplicaSets whose surge by a drain is over but for the scaling back. The pod that each has made in place of
    /// the evicted one is about to be removed, and needs no node.
    pub(super) fn ending_surges(&self) -> BTreeSet<&Uid> {
        let mut ending = BTreeSet::new();
        for node in self.nodes.leaving().iter().filter_map(|name| self.nodes.records.named(name)) {
            let is_there = |uid: &Uid| self.pods.on(&node.name).any(|it| it.info.uid == *uid && it.info.is_active());
            let surges = self.nodes.claim_of(node).into_iter().flat_map(|claim| &claim.flags.surges);
            ending.extend(surges.filter(|it| !is_there(&it.pod)).map(|it| &it.replica_set));
        }
        ending
    }

    fn claim_under(&self, pod: &PodInfo) -> Option<&ClaimRecord> {
        self.nodes.claim_of(self.nodes.records.named(pod.node.as_ref()?)?)
    }

    /// Why no node could be planned for the successor of a bound pod, its volumes aside.
    pub(crate) fn why_immovable(&self, record: &PodRecord) -> Option<Reason> {
        record.ignored_reason.as_deref().cloned().or_else(|| self.resolver().defect(record))
    }

    /// The successor of a pod that a move may evict, if it asks for something else than the pod does.
    pub(crate) fn differing_successor(&self, record: &PodRecord) -> Option<Pod> {
        let resized = self.resized_successor(record);
        (resized.is_some() || record.mounts.has_ephemeral()).then(|| self.successor_with(record, resized))
    }

    /// The same, whether or not it does.
    pub(crate) fn like_successor(&self, record: &PodRecord) -> Pod {
        self.successor_with(record, self.resized_successor(record))
    }

    fn successor_with(&self, record: &PodRecord, resized: Option<Arc<PodProfile>>) -> Pod {
        // Where nothing says where a new ephemeral volume would be, the present one is the best guess.
        let anew = Some(record.volumes(&self.storage, Purpose::Successor)).filter(|it| it.ignored_reason.is_none());
        let volumes = anew.unwrap_or_else(|| record.volumes(&self.storage, Purpose::Itself(self.source))).needs;
        let profile = resized.unwrap_or_else(|| record.info.profile.clone());
        let pod = Pod { name: record.info.name.clone(), profile, volumes };
        self.counting.placed(self.resolver(), record, pod, record.info.node.as_deref().unwrap_or_default())
    }

    /// The successor's profile, if it may ask for more than the pod does. A resize in place changes only the pod, and
    /// the successor comes from the template. The template counts only for a pod that was changed, since admission may
    /// give every pod less. The workload's other pods show what admission adds.
    fn resized_successor(&self, record: &PodRecord) -> Option<Arc<PodProfile>> {
        let pod = &record.info;
        let workload = pod.workload.as_ref().filter(|_| pod.owner.has_template())?;
        let template = record.was_changed.then(|| self.controllers.of(pod)).flatten().map(|it| it.requests.clone());
        let largest = self.pods.workloads.largest_requests(workload).into_iter().chain(template);
        let mut requests = largest.reduce(|mut all, other| {
            all.raise_to(&other);
            all
        })?;
        requests.raise_to(&pod.profile.shape.requests);
        (requests != pod.profile.shape.requests).then(|| {
            let shape = Arc::new(PodShape { requests, ..PodShape::clone(&pod.profile.shape) });
            Arc::new(PodProfile { shape, ..PodProfile::clone(&pod.profile) })
        })
    }
}
