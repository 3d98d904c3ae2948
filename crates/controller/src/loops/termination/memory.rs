//! One termination, and what it remembers between its steps.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use tenon_api::NodeClaim;
use tenon_cluster::{PodInfo, Uid};
use tenon_runtime::EventType;
use tenon_runtime::conditions::ConditionStatus;
use tokio::time::Instant;

use super::pacing::{Cause, Pacing};
use crate::error::Error;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::history::Ticket;
use crate::writer::drain::Evictor;

/// The `controller` label of its calls to the cloud.
pub(super) const CONTROLLER: &str = "node.termination";
/// Pods and attachments are read from memory.
pub(super) const POLL: Duration = Duration::from_secs(1);
/// How long a reading of the CRDs, or of an instance whose Node is not Ready, is trusted.
pub(super) const RECHECK: Duration = Duration::from_secs(10);

/// What spares one termination repeated calls. A restart loses it at no other cost.
pub(super) struct Memory {
    /// A reading of the CRDs must be newer than this.
    pub(super) crds_after: Instant,
    pub(super) crds_created_at: Option<Timestamp>,
    pub(super) turn: Turn,
    /// Why the claim was deleted along with others, if it was.
    pub(super) cause: Option<Cause>,
    pub(super) tainted_at: Option<Instant>,
    pub(super) is_drained: bool,
    /// Since when the API server has had a pod on the Node that the watch has not shown.
    pub(super) lagging_since: Option<Instant>,
    /// When the cloud was last asked about the instance, and whether it was running.
    pub(super) instance: Option<(Instant, bool)>,
    pub(super) evictor: Evictor,
    /// By the pods that consent to one.
    pub(super) surges: BTreeMap<Uid, SurgeMemory>,
    /// When the instance was found gone, and what stands for the record of that.
    pub(super) ended: Option<(Instant, Ticket)>,
}

/// What has been seen of one pod's surge.
#[derive(Clone, Copy)]
pub(super) struct SurgeMemory {
    /// When the drain first wanted to evict the pod.
    pub(super) asked_at: Timestamp,
    /// When its Deployment was last read, and when that last ruled a surge out.
    pub(super) read_at: Option<Timestamp>,
    pub(super) refused_at: Option<Timestamp>,
    pub(super) second_ready_since: Option<Timestamp>,
    pub(super) evicted_at: Option<Timestamp>,
}

impl SurgeMemory {
    pub(super) fn new(asked_at: Timestamp) -> Self {
        Self { asked_at, read_at: None, refused_at: None, second_ready_since: None, evicted_at: None }
    }
}

/// Whether the drain may begin.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    NotAsked,
    WaitingSince(Timestamp),
    Begun,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self {
            crds_after: Instant::now(),
            crds_created_at: None,
            turn: Turn::NotAsked,
            cause: None,
            tainted_at: None,
            is_drained: false,
            lagging_since: None,
            instance: None,
            evictor: Evictor::default(),
            surges: BTreeMap::new(),
            ended: None,
        }
    }
}

/// One instance on its way out. A Node may have no claim, and a claim no Node.
pub(super) struct Terminating<'a> {
    pub(super) services: &'a Services,
    pub(super) pacing: &'a Mutex<Pacing>,
    pub(super) claim: Option<Arc<NodeClaim>>,
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) provider_id: String,
    pub(super) memory: &'a mut Memory,
}

impl Terminating<'_> {
    /// The pods that the watch has shown on its Nodes.
    pub(super) fn pods(&self) -> Vec<PodInfo> {
        self.nodes.iter().flat_map(|node| self.services.state.lock().index.pods_on(node.name())).collect()
    }

    pub(super) async fn set_conditions(&self, statuses: &[(&str, ConditionStatus)]) -> Result<(), Error> {
        let Some(claim) = &self.claim else { return Ok(()) };
        let set = self.services.writer.set_conditions(claim, |editor| {
            statuses.iter().for_each(|(kind, status)| editor.set(kind, status.clone()));
        });
        set.await.map(drop)
    }

    /// On its Nodes.
    pub(super) fn publish(&self, kind: EventType, reason: &'static str, message: &str) {
        self.nodes.iter().for_each(|node| _ = self.services.events.publish(node.event(kind, reason, message)));
    }
}
