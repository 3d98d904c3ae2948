//! What reconcilers ask between snapshots.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tenon_model::{NodeStage, PoolUsage, Selector, Text, UsageKind};

use crate::cluster::Cluster;
use crate::pods::{PdbInfo, PodInfo, PodRecord};
use crate::storage::Purpose;
use crate::workload::Workload;

impl Cluster {
    /// Whether a snapshot may have pending or ignored pods. It does no work for nodes that are staying.
    pub fn has_pending(&self) -> bool {
        let mut on_leaving_nodes = self.nodes.leaving().iter().flat_map(|node| self.pods.on(node));
        self.pods.waiting().len() > 0
            || on_leaving_nodes.any(|pod| pod.info.is_reschedulable())
            || self.nominated_in_vain().next().is_some()
            || (self.devices.is_on() && self.pods.stalled().next().is_some())
            || self.moves.iter().any(|(_, entry)| entry.has_pending())
    }

    /// The pods whose nominated node is gone or leaving.
    pub(crate) fn nominated_in_vain(&self) -> impl Iterator<Item = &PodRecord> {
        let is_lost = |node: &&Text| self.nodes.records.named(node).is_none() || self.nodes.leaving().contains(*node);
        self.pods.nominated_nodes().filter(is_lost).flat_map(|node| self.pods.nominated_to(node))
    }

    /// The pods for which kube-scheduler has chosen the node, though they are not bound and not waiting for one: those
    /// that it has nominated, and those whose volumes are being made there. Oldest first.
    pub(crate) fn pods_coming_to(&self, node: &str) -> Vec<&PodRecord> {
        let awaiting = self.storage.claims_selected_for(node).flat_map(|claim| self.pods.awaiting(claim));
        let mut pods: Vec<_> = self.pods.nominated_to(node).chain(awaiting).collect();
        pods.sort_by_key(|pod| pod.age);
        pods.dedup_by_key(|pod| pod.age);
        pods
    }

    /// What the pool with this name has, whether or not the pool still exists. Unlike in a snapshot, a node has no
    /// capacity until it is launched.
    pub fn pool_usage(&self, pool: &str) -> PoolUsage {
        let mut usage = PoolUsage::default();
        for pair in self.nodes.pairs().filter(|pair| pair.pool().is_some_and(|name| &**name == pool)) {
            let kind = match pair.stage() {
                NodeStage::Leaving => UsageKind::Leaving,
                _ if self.is_going(pair) => UsageKind::InMove,
                NodeStage::Booting | NodeStage::Unlaunched => UsageKind::Launching,
                NodeStage::Initialized => UsageKind::Staying,
            };
            usage.add(kind, &pair.capacity());
        }
        usage
    }

    /// Whether there is a CapacityQuota, or may be one, or a pool has a cap in dollars.
    pub fn has_caps(&self) -> bool {
        let quotas = self.quotas();
        !quotas.is_empty() || quotas.is_forbidden() || self.pool_caps.iter().any(|(_, record)| record.cap.is_some())
    }

    /// Whether a claim has this name, be it only about to be created.
    pub fn has_claim(&self, name: &str) -> bool {
        self.nodes.claims.named(name).is_some()
    }

    /// Whether a move under way is about to remove this claim.
    pub fn is_move_source(&self, claim: &str) -> bool {
        self.moves.removes(claim)
    }

    /// Whether a move under way has launched this claim.
    pub fn is_move_replacement(&self, claim: &str) -> bool {
        self.moves.launches(claim)
    }

    /// When a pod other than a daemon was last seen to come to a Node or leave it.
    pub fn last_pod_event(&self, node: &str) -> Option<Timestamp> {
        self.pod_events.last(node)
    }

    /// How many of a workload's pods are bound, and neither finished nor terminating.
    pub fn bound_pods(&self, workload: &Workload) -> u32 {
        self.pods.workloads.bound(workload)
    }

    /// Whether a Node has a pod of this workload that is neither finished nor terminating.
    pub fn runs_workload(&self, node: &str, workload: &Workload) -> bool {
        self.pods.on(node).any(|pod| pod.info.is_active() && pod.info.workload.as_deref() == Some(workload))
    }

    /// The newest of a workload's pods that kube-scheduler has found no node for.
    pub fn waiting_pod(&self, workload: &Workload) -> Option<&PodInfo> {
        self.pods.waiting().rev().map(|pod| &pod.info).find(|pod| pod.workload.as_deref() == Some(workload))
    }

    /// A CSI driver or one of its labels that the volumes of the pods on Node `source` use there, and that Node `target`
    /// lacks. A driver registers some time after its node is ready.
    pub fn missing_volume_support(&self, source: &str, target: &str) -> Option<String> {
        let has_label =
            |node: &str, key| self.nodes.records.named(node).is_some_and(|it| it.label_aliases.contains(key));
        self.pods.on(source).filter(|pod| pod.info.is_reschedulable()).find_map(|pod| {
            let resolved = pod.volumes(&self.storage, Purpose::Itself(self.source));
            let mut drivers = resolved.needs.iter().flat_map(|it| &it.volumes).filter_map(|need| need.driver.as_ref());
            let driver = drivers.find(|it| self.storage.has_driver(source, it) && !self.storage.has_driver(target, it));
            let mut labels = resolved.volumes.iter().flat_map(|volume| self.storage.label_aliases_of(volume));
            let label = labels.find(|key| has_label(source, *key) && !has_label(target, *key));
            driver.map(|driver| format!("the CSI driver {driver}")).or(label.map(|key| format!("the label {key}")))
        })
    }

    /// Whether there is a Node with this name.
    pub fn has_node(&self, name: &str) -> bool {
        self.nodes.records.named(name).is_some()
    }

    /// Whether there is any StorageClass.
    pub fn has_storage_class(&self) -> bool {
        self.storage.classes.len() > 0
    }

    /// The number of Nodes, and of claims that have none.
    pub fn node_count(&self) -> usize {
        self.nodes.records.len() + self.nodes.bare_claims().count()
    }

    /// The names of the Nodes that have the claim's provider ID. More than one is a fault.
    pub fn nodes_of_claim(&self, claim: &str) -> Vec<Text> {
        let nodes = self.nodes.claims.named(claim).into_iter().flat_map(|claim| self.nodes.nodes_of(claim));
        nodes.map(|node| node.name.clone()).collect()
    }

    /// The name of the claim that has the Node's provider ID.
    pub fn claim_of_node(&self, node: &str) -> Option<Text> {
        Some(self.nodes.claim_of(self.nodes.records.named(node)?)?.name.clone())
    }

    /// The pod with this name.
    pub fn pod(&self, namespace: &str, name: &str) -> Option<PodInfo> {
        Some(self.pods.table.get(namespace, name)?.info.clone())
    }

    /// Whether there is a pod with this name.
    pub fn has_pod(&self, namespace: &str, name: &str) -> bool {
        self.pods.table.get(namespace, name).is_some()
    }

    /// The pods of a namespace, in the order of their names.
    pub fn pods_in_namespace(&self, namespace: &str) -> impl Iterator<Item = &PodInfo> {
        self.pods.table.within(namespace).map(|(_, pod)| &pod.info)
    }

    /// The pods bound to a Node, finished and terminating ones included, oldest first.
    pub fn pods_on(&self, node: &str) -> Vec<PodInfo> {
        self.pods.on(node).map(|pod| pod.info.clone()).collect()
    }

    /// The number of unfinished pods that a selector matches and `is_own` accepts, leaving out those of
    /// [`Self::add_replicas`]. One pod answers for all that share its labels and its workload. The first call after a
    /// pod is applied indexes all pods, so this is for files, not for watches.
    pub fn count_pods(&self, namespace: &str, selector: &Selector, is_own: impl Fn(&PodInfo) -> bool) -> usize {
        self.pods.count_without_replicas(namespace, selector, is_own)
    }

    /// The names of a Node's VolumeAttachments that will go once it is drained. Those of the pods that `stay` will not.
    pub fn blocking_attachments(&self, node: &str, stays: impl Fn(&PodInfo) -> bool) -> Vec<Text> {
        let staying = self.pods.on(node).filter(|pod| !pod.info.finished && stays(&pod.info));
        let kept: BTreeSet<Text> =
            staying.flat_map(|pod| pod.volumes(&self.storage, Purpose::Itself(self.source)).volumes).collect();
        let blocking = self.storage.attachments_on(node).filter(|attachment| !kept.contains(&attachment.volume));
        blocking.map(|attachment| attachment.name.clone()).collect()
    }

    /// The PodDisruptionBudgets that cover a pod, in name order.
    pub fn pdbs_of(&self, pod: &PodInfo) -> Vec<PdbInfo> {
        let covering = self.pdbs.within(&pod.namespace).filter(|(_, pdb)| pdb.covers(pod));
        covering.map(|(name, pdb)| pdb.info(&pod.namespace, name, &self.pods)).collect()
    }

    /// If these pods all went at once, the first that one of its PodDisruptionBudgets could not spare.
    pub fn first_beyond_pdbs<'p>(
        &self,
        pods: impl IntoIterator<Item = &'p PodInfo>,
        can_spare: impl Fn(&PdbInfo) -> u32,
    ) -> Option<(&'p PodInfo, PdbInfo)> {
        let mut asked = BTreeMap::<_, u32>::new();
        pods.into_iter().find_map(|pod| {
            let spent = self.pdbs_of(pod).into_iter().find(|pdb| {
                let pods = asked.entry((pod.namespace.clone(), pdb.name.clone())).or_default();
                *pods += 1;
                *pods > can_spare(pdb)
            });
            Some((pod, spent?))
        })
    }
}
