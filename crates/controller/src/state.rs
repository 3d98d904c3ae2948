//! All that is known of the cluster, under one lock that is never held across a wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use tenon_api::{NodeClaim, NodePool};
use tenon_cluster::{Cluster, Indexed, Source};
use tenon_model::Text;
use tenon_runtime::{Store, Watched};
use tokio::time::Instant;

use crate::context::Queues;
use crate::hold;
use crate::objects::{ClaimExt, ObjectExt};
use crate::termination::Target;
use crate::trim::Trim;

/// Changes gather for this long before a reconciler that is in no hurry looks at them.
pub(crate) const GATHERING: Duration = Duration::from_millis(500);

type Offer<K> = fn(&mut Store<K>, K) -> Option<Arc<K>>;

pub(crate) struct State {
    /// Every kind, cut down to what planning and draining need.
    pub(crate) index: Cluster,
    pub(crate) pools: Store<NodePool>,
    pub(crate) claims: Store<NodeClaim>,
    pub(crate) nodes: Store<Node>,
    /// The claims that are waiting for an instance.
    pub(crate) unlaunched: BTreeSet<String>,
    /// Until when each claim's node is expected to get pending pods, and so must not be disrupted by choice.
    pub(crate) nominated: BTreeMap<Text, Instant>,
    /// The kinds that have not been listed in full, or whose CRD has gone.
    pub(crate) unlisted: BTreeSet<String>,
    /// By kind.
    pub(crate) outages: BTreeMap<String, crate::watches::Outage>,
    /// The kinds that have been listed since this replica began to lead.
    pub(crate) relisted: BTreeSet<String>,
    /// A standby queues no work, as nothing would take it off the queues.
    pub(crate) leading: bool,
}

impl State {
    pub(crate) fn new(kinds: BTreeSet<String>) -> Self {
        Self {
            index: Cluster::new(Source::Live),
            pools: Store::default(),
            claims: Store::default(),
            nodes: Store::default(),
            unlaunched: BTreeSet::new(),
            nominated: BTreeMap::new(),
            unlisted: kinds,
            outages: BTreeMap::new(),
            relisted: BTreeSet::new(),
            leading: false,
        }
    }

    /// Whether a claim's Node, or a pod on it, has `do-not-disrupt`.
    pub(crate) fn is_protected(&self, claim: &str, now: jiff::Timestamp) -> bool {
        self.nodes_of(claim).iter().any(|node| {
            node.annotation(tenon_api::names::annotation::DO_NOT_DISRUPT) == Some("true")
                || self.index.pods_on(node.name()).iter().any(|pod| pod.is_protected(now))
        })
    }

    /// The Nodes that have the claim's provider ID.
    pub(crate) fn nodes_of(&self, claim: &str) -> Vec<Arc<Node>> {
        self.index.nodes_of_claim(claim).iter().filter_map(|name| self.nodes.get(name).cloned()).collect()
    }

    pub(crate) fn is_nominated(&self, claim: &str) -> bool {
        self.nominated.get(claim).is_some_and(|until| *until > Instant::now())
    }

    /// Offers an object to its store in one of that store's ways, and indexes it if it is taken.
    pub(crate) fn offer<K: Kept>(&mut self, mut object: K, way: Offer<K>, queues: &Queues) {
        object.meta_mut().managed_fields = None;
        if way(K::store(self), object.trimmed()).is_none() {
            return;
        }
        index(&mut self.index, &object);
        object.note(self, true);
        if self.leading {
            object.wake(self, queues);
        }
    }

    /// Forgets an object that its store has dropped.
    pub(crate) fn removed<K: Kept>(&mut self, object: &K, queues: &Queues) {
        // First, while the index still knows which Node and claim belong together.
        if self.leading {
            object.wake(self, queues);
        }
        object.note(self, false);
        self.index.delete::<K>(object.meta());
    }
}

pub(crate) fn index<K: Watched + Indexed>(index: &mut Cluster, object: &K) {
    if let Err(error) = index.apply(object) {
        let (kind, namespace) = (K::kind(&()), &object.meta().namespace);
        tracing::warn!(%kind, namespace, name = object.name(), %error, "an object is not valid");
    }
}

/// A kind that the controller writes, and so keeps as an object as well as indexed.
pub(crate) trait Kept: Watched + Indexed + Trim + Serialize + PartialEq {
    fn store(state: &mut State) -> &mut Store<Self>;

    /// Queues the work that a change to this object may call for.
    fn wake(&self, state: &State, queues: &Queues);

    fn note(&self, _state: &mut State, _exists: bool) {}
}

impl Kept for NodePool {
    fn store(state: &mut State) -> &mut Store<Self> {
        &mut state.pools
    }

    fn wake(&self, _: &State, queues: &Queues) {
        queues.pools.add(self.name().into());
        queues.decisions.cluster_changed();
        if self.spec.replicas.is_some() {
            queues.statics.add(self.name().into());
        }
    }
}

impl Kept for NodeClaim {
    fn store(state: &mut State) -> &mut Store<Self> {
        &mut state.claims
    }

    fn wake(&self, state: &State, queues: &Queues) {
        if self.is_deleting() {
            queues.terminations.add_unless_failing(Target::Claim(self.name().into()));
        } else {
            queues.claims.add_unless_failing(self.name().into());
            queues.drifts.add_unless_failing(self.name().into());
            queues.upkeep.add_unless_failing(self.name().into());
        }
        if state.pools.get(self.pool()).is_some_and(|pool| pool.spec.replicas.is_some()) {
            queues.statics.add_after(self.pool().into(), GATHERING);
        }
        for node in state.nodes_of(self.name()).iter().filter(|node| node.is_deleting()) {
            queues.terminations.add_unless_failing(Target::Node(node.name().into()));
        }
    }

    fn note(&self, state: &mut State, exists: bool) {
        if exists && !self.is_deleting() && self.provider_id().is_none() {
            state.unlaunched.insert(self.name().into());
        } else {
            state.unlaunched.remove(self.name());
        }
    }
}

impl Kept for Node {
    fn store(state: &mut State) -> &mut Store<Self> {
        &mut state.nodes
    }

    fn wake(&self, state: &State, queues: &Queues) {
        if self.is_deleting() {
            queues.terminations.add_unless_failing(Target::Node(self.name().into()));
        }
        if hold::holder(self).is_some() {
            queues.surveys.cluster_changed();
        }
        if let Some(claim) = state.index.claim_of_node(self.name()) {
            queues.claims.add_unless_failing(claim.to_string());
            queues.upkeep.add_unless_failing(claim.to_string());
        }
    }
}
