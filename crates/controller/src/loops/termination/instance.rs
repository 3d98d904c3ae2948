//! The steps of one termination, and those of them that end the instance and free its objects.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::condition::INSTANCE_TERMINATING;
use tenon_cloudprovider::{CloudError, Termination};
use tenon_cluster::{DrainSurge, PodInfo, Uid};
use tenon_model::keys;
use tenon_runtime::conditions::ConditionStatus;
use tenon_runtime::{EventType, Requeue};
use tokio::time::Instant;

use super::memory::{CONTROLLER, POLL, RECHECK, Terminating};
use crate::error::Error;
use crate::objects::{ClaimExt, NodeExt, ObjectExt};
use crate::records;
use crate::services::Services;
use crate::state::history::{self, ClaimEnd};
use crate::state::move_state::MoveState;
use crate::writer::drain;
use crate::writer::surge;

const CLOUD_POLL: Duration = Duration::from_secs(5);
const RECORD_POLL: Duration = Duration::from_millis(250);
/// A pod that the watch has not shown by then is one that cannot be read.
const LONGEST_LAG: Duration = Duration::from_mins(10);

pub(super) async fn free_claim(services: &Services, claim: &NodeClaim) -> Result<(), Error> {
    if claim.has_finalizer() {
        // The claim has the only record of a surge that its drain, or the move of an earlier leader, has left.
        let left = MoveState::of(claim).filter(|moved| !services.state.lock().moves.contains_key(&moved.id));
        let of_drain = DrainSurge::under_way(claim.annotations());
        let surges = left.iter().flat_map(MoveState::surges).chain(of_drain.values().map(|it| &it.deployment));
        surge::scale_back(&services.writer, surges).await?;
        services.writer.remove_finalizer(claim).await?;
        tracing::info!(claim = claim.name(), provider_id = claim.provider_id(), "terminated a NodeClaim");
        let labels = [claim.pool(), claim.label(keys::CAPACITY_TYPE), claim.label(keys::ZONE)];
        services.metrics.claims_terminated.with_label_values(&labels).inc();
    }
    Ok(())
}

impl Terminating<'_> {
    pub(super) async fn advance(&mut self) -> Result<Requeue, Error> {
        let services = self.services;
        if self.memory.ended.is_some() {
            return self.finish().await;
        }
        if !self.claim.as_ref().is_some_and(|claim| claim.is(INSTANCE_TERMINATING)) {
            let (seen, mut deadline) = (self.pods().into_iter().map(|pod| pod.uid).collect(), None);
            if self.may_have_pods().await? {
                deadline = self.deadline().await?;
                if !self.empty(deadline).await? {
                    return Ok(Requeue::After(POLL));
                }
            }
            // The drain has gone by the watch, so the API server has the last word.
            if deadline.is_none_or(|deadline| services.clock.now() < deadline) && self.is_lagging(&seen).await? {
                return Ok(Requeue::After(CLOUD_POLL));
            }
        }

        let pool = self.claim.as_ref().map_or("", |claim| claim.pool());
        let is_gone = services.cloud.terminate(CONTROLLER, pool, &self.provider_id).await? == Termination::Gone;
        if is_gone {
            self.note_end();
            return self.finish().await;
        }
        self.memory.instance = Some((Instant::now(), false));
        self.set_conditions(&[(INSTANCE_TERMINATING, ConditionStatus::True)]).await?;
        // Pods that tolerate the taint come back for as long as the Node exists, and would be down until it has gone.
        if !self.came_back().is_empty() {
            if self.claim.is_none() {
                self.note_orphan();
            }
            self.free_nodes().await?;
        }
        Ok(Requeue::After(CLOUD_POLL))
    }

    fn note_orphan(&self) {
        let record =
            records::orphan(&self.provider_id, self.nodes.first().map(AsRef::as_ref), self.services.clock.now());
        self.services.state.lock().note_record(record);
    }

    fn note_end(&mut self) {
        match &self.claim {
            Some(claim) => self.services.state.lock().note_end(claim, ClaimEnd::Terminated),
            None => self.note_orphan(),
        }
        self.memory.ended = Some((Instant::now(), self.services.state.lock().history.await_all()));
    }

    /// Frees the objects of an instance that is gone. The last of them waits for its record, since the next leader could
    /// not make one without it.
    async fn finish(&mut self) -> Result<Requeue, Error> {
        let services = self.services;
        let is_recorded = self.memory.ended.is_none_or(|(at, ticket)| {
            services.state.lock().history.is_stored(ticket) || at.elapsed() >= history::LONGEST_WAIT
        });
        if is_recorded || self.claim.is_some() {
            self.free_nodes().await?;
        }
        if !is_recorded {
            return Ok(Requeue::After(RECORD_POLL));
        }
        if let Some(claim) = &self.claim {
            free_claim(services, claim).await?;
            services.metrics.lifecycle.claim_ended(claim, services.clock.now());
        }
        Ok(Requeue::Never)
    }

    /// Also deletes the pods that have come back to them.
    async fn free_nodes(&mut self) -> Result<(), Error> {
        let (services, came_back) = (self.services, self.came_back());
        // A Node may have registered while the cloud was being called.
        if let Some(claim) = &self.claim {
            self.nodes = services.state.lock().nodes_of(claim.name());
        }
        // Another finalizer may keep a Node that has been freed.
        for node in self.nodes.iter().filter(|node| node.has_finalizer() || !node.is_deleting()) {
            services.writer.delete(&**node).await?;
            services.writer.remove_finalizer(&**node).await?;
            services.metrics.nodes_terminated.with_label_values(&[node.pool(), node.label(keys::ZONE)]).inc();
            services.metrics.lifecycle.node_ended(node, services.clock.now());
        }
        self.delete_pods(&came_back).await;
        Ok(())
    }

    /// A Node that was never opened has no pods, unless it started without its taint. Those of a dead machine would never
    /// finish stopping.
    async fn may_have_pods(&mut self) -> Result<bool, Error> {
        let was_opened = self.nodes.iter().any(|node| node.is_registered() || node.has_finalizer());
        if !was_opened && !self.pods().iter().any(PodInfo::is_drained) {
            return Ok(false);
        }
        let is_ready = self.nodes.iter().any(|node| node.is_ready());
        // The first asking also finds out a foreign provider ID, before any pod is evicted for it.
        let is_running = match self.memory.instance {
            Some((asked, is_running)) if is_ready || asked.elapsed() < RECHECK => is_running,
            _ => {
                let is_running = match self.services.cloud.is_running(CONTROLLER, &self.provider_id).await {
                    // A cloud in trouble is no reason to keep pods on a node that may have minutes left.
                    Err(CloudError::Failed { .. }) if self.claim.is_some() => true,
                    answer => answer?,
                };
                self.memory.instance.insert((Instant::now(), is_running)).1
            }
        };
        Ok(is_ready || is_running)
    }

    /// Whether a running machine has a pod that the drain has not known of.
    async fn is_lagging(&mut self, seen: &BTreeSet<Uid>) -> Result<bool, Error> {
        let is_dead = self.memory.instance.is_some_and(|(_, is_running)| !is_running);
        if is_dead || self.memory.lagging_since.is_some_and(|since| since.elapsed() >= LONGEST_LAG) {
            return Ok(false);
        }
        for node in &self.nodes {
            let pods = drain::live_pods(&self.services.writer, node.name()).await?;
            if let Some(pod) = pods.iter().find(|pod| !seen.contains(&pod.uid().unwrap_or_default().as_str().into())) {
                self.memory.lagging_since.get_or_insert_with(Instant::now);
                let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name());
                let message = format!("waiting for the watch to show pod {namespace}/{name}");
                self.publish(EventType::Warning, "FailedDraining", &message);
                return Ok(true);
            }
        }
        Ok(false)
    }
}
