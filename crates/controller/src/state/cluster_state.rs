//! The state, and the questions that several loops ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use tenon_api::{Invalid, NodeClaim, NodePool, UncheckedNodePool};
use tenon_cluster::{Cluster, Indexed, Source};
use tenon_model::{Limit, Quantity, Text};
use tenon_runtime::{Access, Change, Store, Watched};

use super::backoffs::Backoffs;
use super::changes::Changes;
use super::demand::Outcomes;
use super::halts::Halts;
use super::history::Notes;
use super::holds::Holds;
use super::launches::Launches;
use super::live_move::LiveMove;
use super::registrations::Registrations;
use super::removal::Removal;
use super::rollout_memory::Rollouts;
use super::successor_room::SuccessorRooms;
use super::watch_status::WatchStatus;
use crate::objects::ObjectExt;

pub(crate) struct State {
    /// Every kind, cut down to what planning and draining need.
    pub(crate) index: Cluster,
    pub(crate) pools: Store<NodePool>,
    /// The pools that have a field or a value that Tenon does not know, by name. They are in no other part of the state.
    pub(crate) unusable_pools: BTreeMap<String, (UncheckedNodePool, Invalid)>,
    pub(crate) claims: Store<NodeClaim>,
    pub(crate) nodes: Store<Node>,
    pub(crate) watches: WatchStatus,
    /// By optional kind.
    pub(crate) access: BTreeMap<&'static str, Access>,
    pub(crate) launches: Launches,
    pub(crate) registrations: Registrations,
    pub(crate) holds: Holds,
    /// By ID.
    pub(crate) moves: BTreeMap<String, LiveMove>,
    pub(crate) backoffs: Backoffs,
    /// `None` until this leader has made a decision.
    pub(crate) halts: Option<Halts>,
    /// Why claims have been deleted, by name, for as long as they exist.
    pub(crate) removals: BTreeMap<String, Removal>,
    pub(crate) history: Notes,
    pub(crate) rollouts: Rollouts,
    /// The namespaces and names of the pending pods that their scheduler would not place on a ready node.
    pub(crate) passed_over: BTreeSet<(Text, Text)>,
    pub(crate) successor_room: SuccessorRooms,
    pub(crate) outcomes: Outcomes,
    /// Each cap, and what was last counted against it.
    pub(crate) cap_usage: Vec<(Arc<Limit>, Quantity)>,
    pub(crate) changes: Changes,
    /// Whether this replica's loops are running.
    pub(crate) leading: bool,
}

impl State {
    pub(crate) fn new(kinds: BTreeSet<String>) -> Self {
        Self {
            index: Cluster::new(Source::Live),
            pools: Store::default(),
            unusable_pools: BTreeMap::new(),
            claims: Store::default(),
            nodes: Store::default(),
            watches: WatchStatus::new(kinds),
            access: BTreeMap::new(),
            launches: Launches::default(),
            registrations: Registrations::default(),
            holds: Holds::default(),
            moves: BTreeMap::new(),
            backoffs: Backoffs::default(),
            halts: None,
            removals: BTreeMap::new(),
            history: Notes::default(),
            rollouts: Rollouts::default(),
            passed_over: BTreeSet::new(),
            successor_room: SuccessorRooms::default(),
            outcomes: Outcomes::default(),
            cap_usage: Vec::new(),
            changes: Changes::default(),
            leading: false,
        }
    }

    pub(super) fn has_changes(&self) -> bool {
        self.index.has_changes() || self.changes != Changes::default()
    }

    pub(super) fn take_changes(&mut self) -> Changes {
        Changes { index: self.index.take_changes(), ..std::mem::take(&mut self.changes) }
    }

    /// Whether a claim's Node or a pod on it has `do-not-disrupt`, a pod on it has no owner, or it is kept with a
    /// fault.
    pub(crate) fn is_protected(&self, claim: &str, now: Timestamp) -> bool {
        let candidate = self.index.candidate(claim, now);
        candidate.is_some_and(|it| {
            it.do_not_disrupt || it.is_kept_with_fault || it.protected_pod.is_some() || it.unowned_pod.is_some()
        })
    }

    /// What a pool from the watch means for the store.
    pub(crate) fn check_pool(&mut self, unchecked: UncheckedNodePool) -> Change<NodePool> {
        let name = unchecked.name().to_owned();
        let was_unusable = self.unusable_pools.remove(&name).is_some();
        let invalid = match unchecked.check() {
            Ok(pool) => return Change::Applied(pool),
            Err(invalid) => invalid,
        };
        if !was_unusable {
            tracing::error!(pool = name, error = %invalid, "a NodePool cannot be used");
        }
        let metadata = Box::new(unchecked.metadata.clone());
        self.changes.pools.insert(name.clone());
        self.unusable_pools.insert(name, (unchecked, invalid));
        Change::Deleted(metadata)
    }

    pub(crate) fn not_deleting(&self, claim: &str) -> Option<Arc<NodeClaim>> {
        self.claims.get(claim).filter(|claim| !claim.is_deleting()).cloned()
    }

    /// The Nodes that have the claim's provider ID.
    pub(crate) fn nodes_of(&self, claim: &str) -> Vec<Arc<Node>> {
        self.index.nodes_of_claim(claim).iter().filter_map(|name| self.nodes.get(name).cloned()).collect()
    }

    /// Counts a claim that is about to be created as a node on its way, so that no plan launches for its pods again.
    pub(crate) fn add_draft(&mut self, draft: &NodeClaim) {
        if !self.index.has_claim(draft.name()) {
            index(&mut self.index, draft);
        }
    }

    /// Stops counting it, unless it has been created.
    pub(crate) fn drop_draft(&mut self, draft: &NodeClaim) {
        if self.claims.get(draft.name()).is_none() {
            self.index.delete::<NodeClaim>(&draft.metadata);
        }
    }
}

pub(crate) fn index<K: Watched + Indexed>(index: &mut Cluster, object: &K) {
    if let Err(error) = index.apply(object) {
        let (kind, namespace) = (K::kind(&()), &object.meta().namespace);
        tracing::warn!(%kind, namespace, name = object.name(), %error, "an object is not valid");
    }
}
