//! The index, and how a change to one record reaches the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_api::{NodeClassRef, NodeOverlay};
use tenon_model::disruption::RepairPolicy;
use tenon_model::{Catalog, Labels, NodeStage, Spread};
use tenon_pricing::overlay::OverlaidCatalogs;

use crate::cache::Cache;
use crate::caps::PoolCapRecord;
use crate::changes::Changes;
use crate::commitments::ValidCommitments;
use crate::convert::FieldErrors;
use crate::default_spreads::DefaultSpreads;
use crate::demand::DemandIndex;
use crate::devices::{Counting, Devices, Resolver};
use crate::expected::{Moves, Nominations, SchedulerProgress};
use crate::intern::Interner;
use crate::learnt::Learnt;
use crate::nodes::{Affected, NodeAndClaim, Nodes, PoolDisruptionRecord, PoolRecord, StartTimeouts};
use crate::optional::{Kept, OptionalObjects};
use crate::overlays::{IgnoredOverlay, Overlays};
use crate::pods::{
    Admission, Controllers, DaemonRecord, OwnerKind, PdbRecord, PodEvent, PodEventTimes, PodReader, PodRecord, Pods,
};
use crate::source::Source;
use crate::storage::Storage;
use crate::table::{Key, Table};
use crate::workload::Workload;

/// What Tenon knows of a cluster. The last version applied wins; resource versions are not looked at.
#[derive(Debug, Default)]
pub struct Cluster {
    pub(crate) source: Source,
    pub(crate) interner: Interner,
    pub(crate) admission: Admission,
    pub(crate) pods: Pods,
    pub(crate) controllers: Controllers,
    pub(crate) default_spreads: DefaultSpreads,
    pub(crate) daemons: Table<DaemonRecord>,
    pub(crate) pdbs: Table<PdbRecord>,
    pub(crate) namespaces: Table<Labels>,
    pub(crate) storage: Storage,
    pub(crate) devices: Devices,
    pub(crate) counting: Counting,
    pub(crate) nodes: Nodes,
    pub(crate) start_timeouts: StartTimeouts,
    pub(crate) learnt: Learnt,
    pub(crate) pools: Table<PoolRecord>,
    pub(crate) pool_disruption: Table<PoolDisruptionRecord>,
    pub(crate) pool_caps: Table<PoolCapRecord>,
    pub(crate) optional: OptionalObjects,
    pub(crate) demand: DemandIndex,
    pub(crate) overlaid: Overlays,
    pub(crate) valid_commitments: ValidCommitments,
    pub(crate) repair_policies: &'static [RepairPolicy],
    pub(crate) pod_events: PodEventTimes,
    pub(crate) scheduler_progress: SchedulerProgress,
    pub(crate) nominations: Nominations,
    pub(crate) moves: Moves,
    /// By ReplicaSet, what its Deployment has against a surge, as a clause.
    pub(crate) refused_surges: BTreeMap<Arc<Workload>, String>,
    pub(crate) cache: Cache,
    pub(crate) changes: Changes,
    pub(crate) now: Timestamp,
}

impl Cluster {
    /// An empty cluster.
    pub fn new(source: Source) -> Self {
        Self { source, ..Self::default() }
    }

    /// Says where the next objects come from, so that files can be laid over those of a cluster.
    pub fn set_source(&mut self, source: Source) {
        self.source = source;
    }

    /// Says when the changes that follow are seen. Files need no time.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// Says how long a node may take to start, before any is applied.
    pub fn set_start_timeouts(&mut self, timeouts: StartTimeouts) {
        self.start_timeouts = timeouts;
    }

    /// Says which constraints kube-scheduler gives to pods that state none. See [`default_spread`](crate::default_spread).
    pub fn set_default_spreads(&mut self, constraints: Vec<Spread>) {
        self.default_spreads.constraints = constraints;
        self.pods.table.namespaces().for_each(|namespace| _ = self.default_spreads.note_change(namespace));
    }

    /// Says that the feature gate `NodeOverlay` is on. Until then no overlay is applied.
    pub fn enable_overlays(&mut self) {
        self.overlaid.is_enabled = true;
    }

    /// Applies the overlays to the pools' catalogs as they are now, which a snapshot does too.
    pub fn update_overlays(&mut self, catalog: impl FnMut(&NodeClassRef) -> Option<Arc<Catalog>>) -> &OverlaidCatalogs {
        let objects = NodeOverlay::of(&self.optional);
        self.overlaid.update((objects.revision(), objects.iter()), catalog);
        &self.overlaid.catalogs
    }

    /// What that last came to.
    pub fn overlaid_catalogs(&self) -> &OverlaidCatalogs {
        &self.overlaid.catalogs
    }

    /// Why it left an overlay out, if it did.
    pub fn why_ignored(&self, overlay: &NodeOverlay) -> Option<IgnoredOverlay> {
        self.overlaid.why_ignored(overlay)
    }

    /// Says that a file edits a NodeClass, so that the nodes that run are not what their pools would launch.
    pub fn note_edited_node_class(&mut self) {
        self.learnt.has_outdated_nodes = true;
    }

    /// For manifests that no cluster has seen. Provisioners are taken to have done their work, and if there is no
    /// StorageClass at all, each that a claim asks for is taken to exist.
    pub fn assume_provisioning(&mut self) {
        self.storage.assumes_provisioning = true;
        self.storage_changed();
    }

    /// Whether anything has happened since the changes were last taken.
    pub fn has_changes(&self) -> bool {
        self.changes != Changes::default()
    }

    /// What has happened since the last call.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Whether the node is leaving, or a move is about to remove it.
    pub(crate) fn is_going(&self, pair: NodeAndClaim<'_>) -> bool {
        pair.stage() == NodeStage::Leaving
            || pair.claim.is_some_and(|claim| claim.flags.is_in_move || self.moves.removes(&claim.name))
    }

    pub(crate) fn resolver(&self) -> Resolver<'_> {
        Resolver { devices: &self.devices, pods: &self.pods, nodes: &self.nodes }
    }

    /// Notes a change that may bear on every resource claim.
    pub(crate) fn device_rules_changed(&mut self) {
        self.devices.revision += 1;
        self.changes.capacity = true;
    }

    pub(crate) fn pod_reader<'a>(&'a mut self, errors: &'a mut FieldErrors) -> PodReader<'a> {
        PodReader {
            source: self.source,
            now: self.now,
            admission: &self.admission,
            interner: &mut self.interner,
            errors,
        }
    }

    pub(crate) fn put_pod(&mut self, key: &Key, record: Option<PodRecord>) {
        let record = record.map(|mut record| {
            let profile = self.default_spreads.profile_of(&record, &self.controllers, &mut self.interner);
            profile.into_iter().for_each(|profile| record.info.profile = profile);
            self.note_start(key, record)
        });
        self.replace_pod(key, record);
    }

    /// Gives the pods the default spreads that follow from the selectors as they are now.
    pub(crate) fn update_default_spreads(&mut self) {
        for pod in self.default_spreads.take_changed(&self.pods.table, &self.controllers, &mut self.interner) {
            self.replace_pod(&Key { namespace: pod.info.namespace.clone(), name: pod.info.name.clone() }, Some(pod));
        }
    }

    fn replace_pod(&mut self, key: &Key, record: Option<PodRecord>) {
        let Some(transition) = self.pods.put(key, record) else { return };
        let (old, new) = (transition.old.as_deref(), transition.new.as_deref());
        self.note_pod_event(old, new);
        if let Some((old, new)) = old.zip(new) {
            self.scheduler_progress.note(old, new, &self.nodes, self.now);
        }

        // The nodes that it counts on, before and after, must be built again.
        for pod in old.iter().chain(&new) {
            let awaited =
                pod.awaited_claims().filter_map(|claim| self.storage.claims.get(&claim.namespace, &claim.name));
            let selected = awaited.filter_map(|claim| claim.selected_node.as_ref());
            for node in pod.info.node.iter().chain(&pod.nominated_node).chain(selected) {
                self.cache.forget(node);
                self.changes.nodes.insert(node.clone());
                if pod.info.owner == OwnerKind::Node {
                    self.learnt.note_node(node);
                }
            }
        }

        // An update of a pod that needed a node already, or that still holds its room, calls for no new plan.
        let is_same_pod =
            old.zip(new).is_some_and(|(old, new)| old.age == new.age && old.info.profile == new.info.profile);
        let needs_node = |pod: &PodRecord| {
            let is_on_leaving_node = pod.info.node.as_ref().is_some_and(|node| self.nodes.leaving().contains(node));
            pod.is_waiting || (is_on_leaving_node && pod.info.is_reschedulable())
        };
        let holds_room = |pod: &PodRecord| pod.info.node.is_some() && !pod.info.finished;
        self.changes.less_pending |= old.is_some_and(|old| old.is_waiting) && !new.is_some_and(|new| new.is_waiting);
        self.changes.new_pending |= new.is_some_and(needs_node) && !(is_same_pod && old.is_some_and(needs_node));
        // A pod whose resource claims keep kube-scheduler from it is to be told why.
        let stall = new.and_then(|new| new.stall.as_ref()).filter(|_| self.devices.is_on());
        self.changes.new_pending |= stall.is_some() && stall != old.and_then(|old| old.stall.as_ref());
        self.changes.capacity |= old.is_some_and(holds_room) && !(is_same_pod && new.is_some_and(holds_room));
    }

    /// Notes a pod's start-up the first time that it is ready. One that was never seen pending has none.
    fn note_start(&mut self, key: &Key, mut pod: PodRecord) -> PodRecord {
        let known = self.pods.table.get(&key.namespace, &key.name);
        let was_starting = known.is_some_and(|known| known.metrics.is_starting && known.info.uid == pod.info.uid);
        if was_starting && pod.info.ready {
            self.changes.startups.push(Duration::from_secs(pod.metrics.ready_after.into()));
        }
        pod.metrics.is_starting = (pod.metrics.is_starting || was_starting) && !pod.info.ready;
        pod
    }

    fn note_pod_event(&mut self, old: Option<&PodRecord>, new: Option<&PodRecord>) {
        let Some(event) = PodEvent::of(old, new).filter(|_| self.source == Source::Live) else { return };
        self.pod_events.note(&event, self.now);
        self.changes.binding |= event.joined.is_some();
        let Some(left) = event.left else { return };
        match self.nodes.records.named(left) {
            Some(node) => self.changes.departure |= !self.is_going(self.nodes.pair(node)),
            None => self.pod_events.forget(left),
        }
    }

    /// Notes a change to a storage object, which may let a pod get its volume.
    pub(crate) fn storage_changed(&mut self) {
        self.storage.forget_supplies();
        self.changes.capacity = true;
    }

    pub(crate) fn nodes_changed(&mut self, affected: Affected) {
        for name in &affected.names {
            self.cache.forget(name);
            self.learnt.note_node(name);
        }
        self.changes.pools.extend(affected.pools);
        self.changes.new_pending |= affected.began_to_leave;
        self.changes.capacity = true;
    }
}
