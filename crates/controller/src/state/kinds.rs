//! The kinds that the controller writes, and so keeps as objects as well as indexed.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use tenon_api::names::condition::INITIALIZED;
use tenon_api::{NodeClaim, NodePool};
use tenon_cluster::{Indexed, MOVE};
use tenon_model::keys;
use tenon_runtime::{Priority, Store, Watched};

use super::cluster_state::{State, index};
use super::history::ClaimEnd;
use super::holds::marks::holder;
use super::trim::Trim;
use crate::objects::{ClaimExt, ObjectExt};

/// One of the ways in which a store takes an object.
type Offer<K> = fn(&mut Store<K>, K) -> Option<Arc<K>>;

#[derive(Clone, Copy)]
pub(crate) enum Subresource {
    /// Metadata and spec.
    Main,
    Status,
}

pub(crate) trait WrittenKind: Watched + Indexed + Trim + Serialize + PartialEq {
    fn store(state: &mut State) -> &mut Store<Self>;

    /// The priority of a patch of this object.
    fn priority(&self, subresource: Subresource) -> Priority;

    /// Records that this object has changed or gone. The index still has it.
    fn note(&self, state: &mut State, exists: bool);
}

impl State {
    /// Offers an object to its store, and indexes it if it is taken.
    pub(crate) fn offer<K: WrittenKind>(&mut self, mut object: K, way: Offer<K>) {
        object.meta_mut().managed_fields = None;
        if way(K::store(self), object.trimmed()).is_some() {
            index(&mut self.index, &object);
            object.note(self, true);
        }
    }

    /// Forgets an object that its store has dropped.
    pub(crate) fn removed<K: WrittenKind>(&mut self, object: &K) {
        // First, while the index still knows which Node and claim belong together.
        object.note(self, false);
        self.index.delete::<K>(object.meta());
    }
}

impl WrittenKind for NodePool {
    fn store(state: &mut State) -> &mut Store<Self> {
        &mut state.pools
    }

    fn priority(&self, _: Subresource) -> Priority {
        Priority::Report
    }

    fn note(&self, state: &mut State, exists: bool) {
        state.changes.pools.insert(self.name().into());
        if !exists {
            state.backoffs.forget_pool(self.name());
        }
    }
}

impl WrittenKind for NodeClaim {
    fn store(state: &mut State) -> &mut Store<Self> {
        &mut state.claims
    }

    fn priority(&self, subresource: Subresource) -> Priority {
        match subresource {
            _ if self.is_deleting() || self.annotation(MOVE).is_some() => Priority::Urgent,
            _ if !self.is(INITIALIZED) => Priority::Launch,
            Subresource::Main => Priority::Urgent,
            Subresource::Status => Priority::Report,
        }
    }

    fn note(&self, state: &mut State, exists: bool) {
        state.changes.claims.insert(self.name().into());
        state.changes.pools_of_claims.insert(self.pool().into());
        // A deleted Node waits on its claim, and is on its own once that has gone.
        for node in state.nodes_of(self.name()).iter().filter(|node| node.is_deleting()) {
            state.changes.nodes.insert(node.name().into());
        }
        if exists && !self.is_deleting() && self.provider_id().is_none() {
            state.launches.unlaunched.insert(self.name().into());
        } else {
            state.launches.unlaunched.remove(self.name());
        }
        if !exists {
            state.backoffs.forget_claim(self.name());
            state.note_end(self, ClaimEnd::Gone);
            state.removals.remove(self.name());
        }
    }
}

impl WrittenKind for Node {
    fn store(state: &mut State) -> &mut Store<Self> {
        &mut state.nodes
    }

    fn priority(&self, _: Subresource) -> Priority {
        if self.is_deleting() || self.label(keys::INITIALIZED) == "true" { Priority::Urgent } else { Priority::Launch }
    }

    fn note(&self, state: &mut State, _: bool) {
        state.changes.nodes.insert(self.name().into());
        state.changes.claims_of_nodes.extend(state.index.claim_of_node(self.name()).map(|claim| claim.to_string()));
        state.changes.holds |= holder(self).is_some();
    }
}
