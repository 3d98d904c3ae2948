//! The writer, and the few things that its callers take turns at.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use tenon_api::NodeClaim;
use tenon_cluster::PodInfo;
use tenon_runtime::{Clients, Clock, EventType, Priority, Recorder};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use crate::cloud::Cloud;
use crate::metrics::{Metrics, disrupted_labels};
use crate::objects::ObjectExt;
use crate::state::SharedState;

/// A listing of a Node's pods may take seconds, and must leave most connections to other work.
const LIVE_READS_AT_ONCE: usize = 4;

/// Where a writer's requests go, and where it tells of them.
pub(crate) struct Outputs {
    pub(crate) clients: Clients,
    pub(crate) events: Arc<Recorder>,
    pub(crate) metrics: Arc<Metrics>,
}

pub(crate) struct Writer {
    pub(super) clients: Clients,
    pub(super) events: Arc<Recorder>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) state: Arc<SharedState>,
    pub(super) cloud: Arc<Cloud>,
    pub(super) clock: Clock,
    pub(super) crds: Mutex<Option<CrdReading>>,
    /// Held while limits are counted and acted on.
    pub(super) limits_lock: Mutex<()>,
    pub(super) live_reads: Semaphore,
}

/// What the API server has said of the NodePool and NodeClaim CRDs.
#[derive(Clone, Copy)]
pub(crate) struct CrdReading {
    pub(super) began: Instant,
    /// The one that is going or gone.
    pub(crate) lost: Option<&'static str>,
    /// When the newer of the two was created.
    pub(crate) created_at: Option<Timestamp>,
}

impl Writer {
    pub(crate) fn new(outputs: Outputs, state: Arc<SharedState>, cloud: Arc<Cloud>, clock: Clock) -> Self {
        let Outputs { clients, events, metrics } = outputs;
        let (crds, limits_lock, live_reads) = (Mutex::default(), Mutex::default(), Semaphore::new(LIVE_READS_AT_ONCE));
        Self { clients, events, metrics, state, cloud, clock, crds, limits_lock, live_reads }
    }

    /// For removals and reads.
    pub(crate) fn client(&self) -> Client {
        self.clients.get(Priority::Urgent)
    }

    /// Counts a claim that has been deleted by choice, and the pods that are still on its Node.
    pub(crate) fn count_disruption(&self, claim: &NodeClaim, reason: &str) {
        self.metrics.disruption.claims_disrupted.with_label_values(&self.labels_of(claim, reason)).inc();
        let nodes = self.state.lock().index.nodes_of_claim(claim.name());
        let pods: Vec<PodInfo> = nodes.iter().flat_map(|node| self.state.lock().index.pods_on(node)).collect();
        self.count_disrupted_pods(
            claim,
            reason,
            pods.iter().filter(|it| it.is_reschedulable() && it.is_active()).count(),
        );
    }

    pub(crate) fn count_disrupted_pods(&self, claim: &NodeClaim, reason: &str, pods: usize) {
        self.metrics.disruption.pods_disrupted.with_label_values(&self.labels_of(claim, reason)).inc_by(pods as u64);
    }

    fn labels_of<'a>(&self, claim: &'a NodeClaim, reason: &'a str) -> [&'a str; 5] {
        let policy = self.state.lock().pools.get(claim.pool()).map(|pool| pool.spec.disruption.consolidation_policy);
        disrupted_labels(claim, reason, policy)
    }

    /// Publishes an Event on a claim and on its Node.
    pub(crate) fn publish_on_node(&self, claim: &NodeClaim, kind: EventType, reason: &'static str, message: &str) {
        self.events.publish(claim.event(kind, reason, message));
        let nodes = self.state.lock().nodes_of(claim.name());
        nodes.iter().for_each(|node| _ = self.events.publish(node.event(kind, reason, message)));
    }
}
