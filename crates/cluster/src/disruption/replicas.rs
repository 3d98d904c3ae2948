//! What an eviction means to a pod's workload, and whether a sole replica can be surged.

use std::sync::Arc;
use std::time::Duration;

use tenon_model::disruption::Eviction;
use tenon_model::{LabelSource, Pod, PodAffinityTerm, PodProfile, PodShape, Requirement, Requirements, Text, keys};

use crate::cluster::Cluster;
use crate::pods::{OwnerKind, PodInfo, PodRecord, ReadyCount};
use crate::uid::Uid;
use crate::workload::Workload;

impl Cluster {
    /// A workload's pods that are neither finished nor terminating.
    pub fn ready_count(&self, workload: &Workload) -> ReadyCount {
        self.pods.workloads.count(workload)
    }

    /// How many are Ready, with those of the other ReplicaSets of its Deployment.
    pub fn ready_replicas(&self, workload: &Workload) -> u32 {
        self.pods.workloads.count_of_all_revisions(workload).ready
    }

    /// The newest of a workload's pods that is bound and not Ready.
    pub fn starting_pod(&self, workload: &Workload) -> Option<&PodInfo> {
        Some(&self.pods.table.get(&workload.namespace, self.pods.workloads.newest_starting(workload)?)?.info)
    }

    /// Whether a pod of the workload, other than this one, is stopping and still has its room on a node.
    pub fn has_other_stopping_pod(&self, workload: &Workload, pod: &Uid) -> bool {
        let mut pods = self.pods.table.within(&workload.namespace).map(|(_, record)| &record.info);
        let is_stopping = |it: &PodInfo| it.node.is_some() && !it.finished && !it.is_active();
        pods.any(|it| is_stopping(it) && it.uid != *pod && it.workload.as_deref() == Some(workload))
    }

    /// How long a pod took from its creation until it last became Ready.
    pub fn start_time(&self, pod: &PodInfo) -> Duration {
        Duration::from_secs(self.record_of(pod).map_or(0, |record| record.metrics.ready_after.into()))
    }

    /// What a move's eviction of the pod would mean now.
    pub fn eviction_of(&self, pod: &PodInfo) -> Eviction {
        let is_service = matches!(pod.owner, OwnerKind::ReplicaSet | OwnerKind::StatefulSet);
        let Some(workload) = pod.workload.as_ref().filter(|_| is_service && pod.ready && pod.is_active()) else {
            return Eviction::Plain;
        };
        let all = self.pods.workloads.count_of_all_revisions(workload);
        // At the end of a rollout two pods are Ready for a moment, and the Deployment is about to delete one.
        let is_about_to_be_sole = all.ready == 2 && all != self.ready_count(workload);
        let may_surge = || pod.consents_to_surge && pod.has_weight() && self.why_no_surge(pod).is_none();
        match all {
            ReadyCount { ready: 1, unready: 0 } if may_surge() => Eviction::AfterSurge,
            _ if (all.ready == 1 || is_about_to_be_sole) && may_surge() => Eviction::NotYet,
            ReadyCount { ready: 1, .. } => Eviction::OfSoleReplica,
            _ => Eviction::Plain,
        }
    }

    /// Why the pod's consent to a surge would be of no use, as a clause.
    pub fn why_no_surge(&self, pod: &PodInfo) -> Option<String> {
        let (record, namespace) = (self.record_of(pod)?, &pod.namespace);
        let Some(workload) = pod.workload.as_ref().filter(|_| pod.deployment().is_some()) else {
            return Some("it is not the pod of a Deployment".into());
        };
        let volume = || self.storage.single_writer_volume(namespace, &record.mounts);
        let is_tied = |term: &PodAffinityTerm| &*term.topology_key == keys::HOSTNAME && means_itself(term, pod);
        let is_strict = || {
            let mut pdbs = self.pdbs.within(namespace).filter(|(_, pdb)| pdb.covers(pod));
            // A budget that is short of a healthy pod for other reasons keeps the node meanwhile.
            pdbs.find(|(name, pdb)| pdb.info(namespace, name, &self.pods).never_allows).map(|(name, _)| name)
        };
        (self.refused_surges.get(workload).cloned())
            .or_else(|| volume().map(|name| format!("its volume {name} is for one node at a time")))
            .or_else(|| record.shareable_claims().next().map(|it| format!("it names the ResourceClaim {}", it.name)))
            .or_else(|| is_strict().map(|name| format!("PodDisruptionBudget {name} allows no eviction at any size")))
            .or_else(|| pod.tolerates_disruption().then(|| format!("it tolerates {}", keys::DISRUPTED_TAINT)))
            .or_else(|| {
                let is_tied = pod.profile.shape.affinities.iter().any(is_tied);
                is_tied.then(|| "its pod affinity keeps a second replica on the same node".into())
            })
    }

    /// Notes what a reading of a ReplicaSet's Deployment has said against a surge, or that it has said nothing.
    pub fn set_surge_refusal(&mut self, workload: &Arc<Workload>, cause: Option<String>) {
        let before = match &cause {
            Some(cause) => self.refused_surges.insert(workload.clone(), cause.clone()),
            None => self.refused_surges.remove(workload),
        };
        self.changes.rules |= before != cause;
    }

    /// The ReplicaSets that have such a note, each with one of its Ready pods that consents, if it still has one.
    pub fn refused_surges(&self) -> Vec<(Arc<Workload>, Option<PodInfo>)> {
        let pod_of = |workload: &Arc<Workload>| {
            let mut pods = self.pods.table.within(&workload.namespace).map(|(_, record)| &record.info);
            pods.find(|it| it.consents_to_surge && it.is_active() && it.workload.as_ref() == Some(workload)).cloned()
        };
        self.refused_surges.keys().map(|workload| (workload.clone(), pod_of(workload))).collect()
    }

    /// Whether the one PodDisruptionBudget over a pod would let it go once a second replica is Ready.
    pub(super) fn surge_meets_pdb(&self, pod: &PodInfo) -> bool {
        let mut covering = self.pdbs.within(&pod.namespace).filter(|(_, pdb)| pdb.covers(pod));
        let is_met = covering.next().is_some_and(|(_, pdb)| pdb.allows_with_one_more(&pod.namespace, &self.pods));
        is_met && covering.next().is_none()
    }

    /// The successor of a surged pod, if it has fewer places than it would have after an eviction. It is scheduled
    /// while the pod still runs, which counts for its rules about zones and the like. The pod's own node is closed anyway.
    pub(crate) fn surged_successor(&self, pod: &PodInfo, successor: Pod) -> Pod {
        let Some(node) = pod.node.as_ref().and_then(|name| self.nodes.records.named(name)) else { return successor };
        let shape = &successor.profile.shape;
        let may_run_on = |labels| {
            let mut terms = shape.node_terms.iter();
            shape.node_selector.allow(labels) && (shape.node_terms.is_empty() || terms.any(|it| it.allow(labels)))
        };
        let has_other_domain = |key: &Text| {
            let mut others = self.nodes.records.iter().map(|(_, other)| &other.labels);
            others.any(|it| it.label(key).is_some_and(|value| Some(value) != node.labels.label(key)) && may_run_on(it))
        };
        let spreads = shape.spreads.iter().filter(|it| it.required && it.max_skew == 1);
        let spread = spreads.filter(|it| it.selector.matches(&pod.profile.labels)).map(|it| &it.topology_key);
        let of_terms = |terms: &[PodAffinityTerm]| -> Vec<Text> {
            terms.iter().filter(|term| means_itself(term, pod)).map(|term| term.topology_key.clone()).collect()
        };
        let apart = spread.filter(|key| has_other_domain(key)).cloned().chain(of_terms(&shape.anti_affinities));
        let rules = apart.map(|key| (key, false)).chain(of_terms(&shape.affinities).into_iter().map(|key| (key, true)));
        let mut added = Requirements::default();
        for (key, is_together) in rules.filter(|(key, _)| &**key != keys::HOSTNAME) {
            let Some(own) = node.labels.label(&key) else { continue };
            added.add(key, if is_together { Requirement::one_of([own]) } else { Requirement::none_of([own]) });
        }
        if added.is_empty() {
            return successor;
        }
        let shape = PodShape { node_selector: shape.node_selector.intersect(&added), ..PodShape::clone(shape) };
        let profile = Arc::new(PodProfile { shape: Arc::new(shape), ..PodProfile::clone(&successor.profile) });
        Pod { profile, ..successor }
    }

    fn record_of(&self, pod: &PodInfo) -> Option<&PodRecord> {
        self.pods.table.get(&pod.namespace, &pod.name).map(Arc::as_ref)
    }
}

/// Whether a term of the pod's is about its own replicas.
fn means_itself(term: &PodAffinityTerm, pod: &PodInfo) -> bool {
    term.selector.matches(&pod.profile.labels) && term.namespaces.contains(&pod.namespace, &Default::default())
}
