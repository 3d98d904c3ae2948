//! Takes a deleted claim or Node out of the fleet: taint, drain, wait for volumes, end the instance, free the Node, free
//! the claim. Deleting either of the two deletes the other. Each wait names its blocker on the claim and in an Event.

mod instance;
mod memory;
mod pacing;
mod pods;
mod surge_step;
mod surges;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use tenon_api::NodeClaim;
use tenon_cloudprovider::CloudError;
use tenon_runtime::{EventType, Queue, Requeue, lock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::Error;
use crate::objects::{ClaimExt, NodeExt, ObjectExt};
use crate::services::Services;
use crate::state::Subresource;
use crate::state::removal::Removal;
use crate::token::TokenAnnotation;
use crate::writer::crds;
use instance::free_claim;
use memory::{CONTROLLER, Memory, POLL, RECHECK, Terminating};
use pacing::Pacing;

/// What has been deleted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    Claim(String),
    Node(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(name) => write!(f, "nodeclaim/{name}"),
            Self::Node(name) => write!(f, "node/{name}"),
        }
    }
}

pub(crate) struct Termination<'a> {
    services: &'a Services,
    queue: Queue<Target>,
    memories: Mutex<BTreeMap<Target, Memory>>,
    pacing: Mutex<Pacing>,
}

impl<'a> Termination<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        // It spends its time waiting for the cloud.
        Self {
            services,
            queue: queue(services, "termination", 64, RETRY),
            memories: Mutex::default(),
            pacing: Mutex::default(),
        }
    }

    pub(crate) fn wake(&self, target: Target) {
        self.queue.add_unless_failing(target);
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, |target| self.reconcile(target)).await;
    }

    async fn reconcile(&self, target: Target) -> Result<Requeue, Error> {
        let mut memory = lock(&self.memories).remove(&target).unwrap_or_else(Memory::new);
        let next = match &target {
            Target::Claim(name) => self.end_claim(name, &mut memory).await,
            Target::Node(name) => self.end_node(name, &mut memory).await,
        };
        if !matches!(next, Ok(Requeue::Never)) {
            lock(&self.memories).insert(target, memory);
        }
        next
    }

    async fn is_halted(&self, object: &impl ObjectExt, memory: &mut Memory) -> Result<bool, Error> {
        if memory.crds_after.elapsed() >= RECHECK * 2 {
            memory.crds_after = Instant::now() - RECHECK;
        }
        let reading = crds::read(&self.services.writer, memory.crds_after).await?;
        memory.crds_created_at = reading.created_at;
        let Some(crd) = reading.lost else { return Ok(!self.services.state.is_synced()) };
        let message = format!("nothing is drained or terminated while the CRD {crd} is being deleted or is missing");
        self.services.events.publish(object.event(EventType::Warning, "TerminationHalted", message));
        Ok(true)
    }

    async fn end_node(&self, name: &str, memory: &mut Memory) -> Result<Requeue, Error> {
        let (services, pacing) = (self.services, &self.pacing);
        let (node, claim) = {
            let state = services.state.lock();
            let claim = state.index.claim_of_node(name).and_then(|claim| state.claims.get(&claim).cloned());
            (state.nodes.get(name).filter(|node| node.is_deleting() && node.has_finalizer()).cloned(), claim)
        };
        // A deleted claim ends its Node itself, and another provider's claim is not this controller's to delete.
        let is_seen_to = |claim: &NodeClaim| claim.is_deleting() || !services.cloud.serves(&claim.spec.node_class_ref);
        let Some(node) = node.filter(|_| !claim.as_deref().is_some_and(is_seen_to)) else { return Ok(Requeue::Never) };
        if self.is_halted(&*node, memory).await? {
            return Ok(Requeue::After(RECHECK));
        }
        match (claim, node.provider_id()) {
            (Some(claim), _) => {
                let why = "as a user or another controller deleted its Node";
                let removal = Removal::new("node_deleted", why, services.clock.now());
                services.writer.delete_for(&claim, removal).await.map(|_| Requeue::Never)
            }
            (None, None) => services.writer.remove_finalizer(&*node).await.map(|()| Requeue::Never),
            (None, Some(id)) => {
                let provider_id = id.into();
                match (Terminating { services, pacing, claim: None, provider_id, nodes: vec![node], memory })
                    .advance()
                    .await
                {
                    // Another provider's controller uses the same finalizer.
                    Err(Error::Cloud(CloudError::ForeignProviderId(_))) => Ok(Requeue::Never),
                    next => next,
                }
            }
        }
    }

    async fn end_claim(&self, name: &str, memory: &mut Memory) -> Result<Requeue, Error> {
        let (services, pacing) = (self.services, &self.pacing);
        let claim = services.state.lock().claims.get(name).cloned();
        let Some(claim) =
            claim.filter(|claim| claim.is_deleting() && services.cloud.serves(&claim.spec.node_class_ref))
        else {
            return Ok(Requeue::Never);
        };
        if self.is_halted(&*claim, memory).await? {
            return Ok(Requeue::After(RECHECK));
        }
        let Some(provider_id) = claim.provider_id().map(str::to_owned) else {
            return self.end_unlaunched(&claim).await;
        };
        let nodes = services.state.lock().nodes_of(name);
        Terminating { services, pacing, claim: Some(claim), nodes, provider_id, memory }.advance().await
    }

    /// The claim may have an instance that was never recorded. One that the cloud does not list under the claim's name
    /// is left to the orphan collector, since it may yet go to another claim of the batch.
    async fn end_unlaunched(&self, claim: &NodeClaim) -> Result<Requeue, Error> {
        let (services, token) = (self.services, TokenAnnotation::of(claim).map(|annotation| annotation.id));
        let is_recorded = || services.writer.newest(claim).is_none_or(|claim| claim.provider_id().is_some());
        if token.is_some_and(|id| services.state.lock().launches.in_flight.contains(id)) || is_recorded() {
            return Ok(Requeue::After(POLL));
        }
        if claim.has_finalizer() {
            for instance in services.cloud.instances(CONTROLLER).await? {
                let is_own = instance.claim.as_deref() == Some(claim.name()) && instance.token.as_deref() == token;
                if is_own {
                    // From here on it ends as any other claim does, and so does a Node that it may have.
                    let adopt = |claim: &mut NodeClaim| {
                        claim.status.get_or_insert_default().provider_id = Some(instance.provider_id.clone());
                    };
                    return services.writer.edit(claim, Subresource::Status, adopt).await.map(|_| Requeue::NOW);
                }
            }
        }
        services.state.lock().launches.note_released(claim);
        free_claim(services, claim).await.map(|()| Requeue::Never)
    }
}
