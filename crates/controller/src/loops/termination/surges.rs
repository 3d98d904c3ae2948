//! Gives a sole replica that consents its successor before the drain evicts it.
//!
//! The steps are those of a move's surge. But the node must go, so a surge that fails leaves the pod to be evicted as
//! any other is.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::DRAIN_NOW;
use tenon_cluster::{DrainSurge, DrainSurges, PodInfo, SURGES};
use tenon_model::disruption::Eviction;
use tenon_runtime::{after, between, error_chain};

use super::memory::{SurgeMemory, Terminating};
use super::pacing::Cause;
use crate::error::Error;
use crate::objects::{NodeExt, ObjectExt};
use crate::state::move_state::MoveState;
use crate::state::successor_room::SuccessorRoom;
use crate::state::{Subresource, slow_start};
use crate::writer::surge::{self, Count, Eligibility, READ_INTERVAL, REFUSAL_RECHECK};

/// Between an eviction and the scaling back, in either order. A ReplicaSet that had seen only the second would remove the
/// other pod too.
const CHANGE_SEEN: Duration = Duration::from_secs(2);
/// For a pod that its PodDisruptionBudget still keeps. To try sooner would be to fight a GitOps tool.
const RETRY_AFTER: Duration = Duration::from_hours(12);

/// Why a pod is not evicted yet, in a sentence.
type Wait = Option<String>;

fn ending(pod: &PodInfo) -> Wait {
    Some(format!("the surge of pod {pod} is being given up"))
}

impl Terminating<'_> {
    /// Takes the next step for a pod that consents to a surge, and whose turn it is to be evicted.
    pub(super) async fn surge(&mut self, pod: &PodInfo) -> Wait {
        let now = self.services.clock.now();
        let claim = self.newest_claim()?;
        let is_current = |it: &DrainSurge| it.failed_at.is_none_or(|at| between(at, now) < RETRY_AFTER);
        let recorded = DrainSurge::all_in(claim.annotations()).remove(&pod.uid.to_string()).filter(is_current);
        let began = recorded.as_ref().map_or(self.surge_memory(pod).asked_at, |it| it.began);
        let min_ready = Duration::from_secs(recorded.as_ref().map_or(0, |it| it.deployment.min_ready_seconds));
        let patience = self.patience_for(pod).saturating_add(min_ready);
        // A second replica that is Ready gets the time for an eviction, however long no controller has run.
        let ready_since = self.second_ready_since(pod).filter(|_| recorded.is_some());
        let is_overdue = now >= after(ready_since.unwrap_or(began).max(began), patience);
        let outcome = match recorded {
            Some(DrainSurge { failed_at: Some(at), .. }) => Ok(ending(pod).filter(|_| between(at, now) < CHANGE_SEEN)),
            Some(surge) if is_overdue => {
                self.give_up(
                    pod,
                    surge,
                    &format!("its second replica has not been available, or its eviction allowed, within {patience:?}"),
                )
                .await
            }
            _ if !self.has_time_to_surge(&claim) => Ok(None),
            Some(surge) => self.follow(pod, surge).await,
            // A pod that has waited for its Deployment in vain may still get its surge later.
            None => self.begin(pod).await.map(|wait| wait.filter(|_| !is_overdue || self.has_surge(pod))),
        };
        outcome.unwrap_or_else(|error| {
            tracing::error!(%pod, error = error_chain(&error), "a step of a surge failed");
            (!is_overdue).then(|| format!("waiting to surge pod {pod}"))
        })
    }

    /// Scales back the Deployments of all pods but those that are yet to be evicted. The others have been, or are gone, or
    /// have become protected.
    pub(super) async fn end_surges(&mut self, to_evict: &[&PodInfo]) -> Wait {
        let (claim, now, mut wait) = (self.newest_claim()?, self.services.clock.now(), None);
        let is_there = |uid: &str| to_evict.iter().any(|pod| pod.uid == uid.into());
        let under_way = DrainSurge::under_way(claim.annotations()).into_iter();
        for (uid, DrainSurge { deployment, .. }) in under_way.filter(|(uid, _)| !is_there(uid)) {
            let memory = self.memory.surges.entry(uid.as_str().into()).or_insert(SurgeMemory::new(now));
            let since_eviction = between(*memory.evicted_at.get_or_insert(now), now);
            if since_eviction >= CHANGE_SEEN {
                let end = async {
                    surge::scale_back(&self.services.writer, [&deployment]).await?;
                    self.record(|surges| drop(surges.remove(&uid))).await
                };
                let Err(error) = end.await else {
                    self.memory.surges.remove(&uid.as_str().into());
                    continue;
                };
                tracing::error!(%deployment, error = error_chain(&error), "the end of a surge failed");
            }
            // The instance need not wait for ever, since the claim is not freed before the count is restored.
            if since_eviction < self.services.settings.move_timeout {
                wait = Some(format!("waiting to scale {deployment} back"));
            }
        }
        wait
    }

    /// Not on a node that is broken or about to be taken away, nor where no other can come before it has gone.
    fn has_time_to_surge(&self, claim: &NodeClaim) -> bool {
        let has_no_room = |node: &str| self.services.state.lock().successor_room.of(node) == SuccessorRoom::None;
        let is_abandoned = |node: &str| self.memory.cause == Some(Cause::PoolDeleted) && has_no_room(node);
        claim.annotation(DRAIN_NOW) != Some("true")
            && !MoveState::of(claim).is_some_and(|moved| moved.terminates_first || moved.repair.is_some())
            && self.nodes.iter().all(|node| node.is_ready() && !is_abandoned(node.name()))
    }

    /// A slow start counts only once another replica has a node to start on.
    fn patience_for(&self, pod: &PodInfo) -> Duration {
        let index = &self.services.state.lock().index;
        let is_starting = pod.workload.as_ref().is_some_and(|workload| index.starting_pod(workload).is_some());
        let for_start = if is_starting { slow_start::allowance(index.start_time(pod)) } else { Duration::ZERO };
        self.services.settings.move_timeout.saturating_add(for_start)
    }

    fn surge_memory(&mut self, pod: &PodInfo) -> &mut SurgeMemory {
        self.memory.surges.entry(pod.uid.clone()).or_insert(SurgeMemory::new(self.services.clock.now()))
    }

    fn second_ready_since(&mut self, pod: &PodInfo) -> Option<Timestamp> {
        let (services, memory) = (self.services, self.surge_memory(pod));
        let is_ready = pod.workload.as_ref().is_some_and(|it| services.state.lock().index.ready_count(it).ready > 1);
        memory.second_ready_since = is_ready.then(|| memory.second_ready_since.unwrap_or(services.clock.now()));
        memory.second_ready_since
    }

    fn has_surge(&self, pod: &PodInfo) -> bool {
        let surges = self.newest_claim().map(|claim| DrainSurge::under_way(claim.annotations()));
        surges.is_some_and(|surges| surges.contains_key(&pod.uid.to_string()))
    }

    async fn begin(&mut self, pod: &PodInfo) -> Result<Wait, Error> {
        let (services, now) = (self.services, self.services.clock.now());
        let unsettled =
            || Some(format!("pod {pod} is the last Ready one of its Deployment, which is rolling or scaling"));
        let (eviction, is_in_move) = {
            let state = services.state.lock();
            let mut batches = state.moves.values().flat_map(|live| live.newest().batch());
            let is_in_move = batches.any(|it| it.uid() == pod.uid && it.surge.is_some());
            (state.index.eviction_of(pod), is_in_move)
        };
        match eviction {
            Eviction::AfterSurge if !is_in_move => {}
            Eviction::AfterSurge | Eviction::NotYet => return Ok(unsettled()),
            Eviction::OfSoleReplica => {
                let refusal = services.state.lock().index.why_no_surge(pod);
                refusal.iter().for_each(|cause| surge::report_refusal(&services.writer, pod, cause));
                return Ok(None);
            }
            Eviction::Plain => return Ok(None),
        }

        // A pod that its budget keeps is asked about every second, for as long as that lasts.
        let memory = self.surge_memory(pod);
        if memory.refused_at.is_some_and(|at| between(at, now) < REFUSAL_RECHECK) {
            return Ok(None);
        }
        if memory.read_at.is_some_and(|at| between(at, now) < READ_INTERVAL) {
            return Ok(unsettled());
        }
        memory.read_at = Some(now);
        match surge::eligibility(&services.writer.client(), pod).await? {
            Eligibility::Changing => Ok(unsettled()),
            Eligibility::Refused(cause) => {
                self.surge_memory(pod).refused_at = Some(now);
                surge::report_refusal(&services.writer, pod, &cause);
                Ok(None)
            }
            Eligibility::Eligible(deployment) => {
                let replica_set = pod.workload.as_ref().map(|it| it.uid.to_string()).unwrap_or_default();
                let surge = DrainSurge { deployment, replica_set, began: now, failed_at: None };
                self.record(|surges| drop(surges.insert(pod.uid.to_string(), surge.clone()))).await?;
                self.surge_memory(pod).read_at = None;
                self.follow(pod, surge).await
            }
        }
    }

    async fn follow(&mut self, pod: &PodInfo, surge: DrainSurge) -> Result<Wait, Error> {
        let (services, now, deployment) = (self.services, self.services.clock.now(), &surge.deployment);
        let (memory, min_ready) = (self.surge_memory(pod), Duration::from_secs(deployment.min_ready_seconds));
        let available_at = memory.second_ready_since.map(|since| after(since, min_ready)).filter(|at| *at <= now);
        // A pod that is no longer Ready has no service to keep up.
        let wait = (available_at.is_none() && pod.ready)
            .then(|| format!("waiting for a second replica of {deployment} before pod {pod} is evicted"));
        let is_recent = |at: Timestamp| between(at, now) < READ_INTERVAL && Some(at) >= available_at;
        if memory.read_at.is_some_and(is_recent) {
            return Ok(wait);
        }

        // Whoever else changes the count has the last word.
        memory.read_at = Some(now);
        match surge::count(&services.writer, deployment).await? {
            Count::Scaled | Count::Edited => Ok(wait),
            Count::Unscaled if wait.is_none() => Ok(None),
            Count::Unscaled => match surge::scale_up(&services.writer, deployment, Some(pod)).await? {
                Ok(()) => Ok(wait),
                Err(cause) => self.give_up(pod, surge, &cause).await,
            },
            Count::Reset | Count::Foreign => {
                let cause = format!("someone else has changed {deployment}");
                self.give_up(pod, surge, &cause).await
            }
        }
    }

    async fn give_up(&self, pod: &PodInfo, surge: DrainSurge, cause: &str) -> Result<Wait, Error> {
        let writer = &self.services.writer;
        surge::scale_back(writer, [&surge.deployment]).await?;
        let failed = DrainSurge { failed_at: Some(self.services.clock.now()), ..surge };
        self.record(|surges| drop(surges.insert(pod.uid.to_string(), failed.clone()))).await?;
        surge::report_refusal(writer, pod, cause);
        Ok(ending(pod))
    }

    fn newest_claim(&self) -> Option<Arc<NodeClaim>> {
        self.services.writer.newest(&**self.claim.as_ref()?)
    }

    async fn record(&self, change: impl Fn(&mut DrainSurges)) -> Result<(), Error> {
        let Some(claim) = &self.claim else { return Ok(()) };
        let annotate = |claim: &mut NodeClaim| {
            let mut surges = DrainSurge::all_in(claim.annotations());
            change(&mut surges);
            match serde_json::to_string(&surges).ok().filter(|_| !surges.is_empty()) {
                Some(text) => drop(claim.annotations_mut().insert(SURGES.into(), text)),
                None => drop(claim.annotations_mut().remove(SURGES)),
            }
        };
        self.services.writer.edit(&**claim, Subresource::Main, annotate).await.map(drop)
    }
}
