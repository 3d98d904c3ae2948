//! Gives a sole replica that consents its successor before the drain evicts it. `surge_step` decides, and this acts.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::DRAIN_NOW;
use tenon_cluster::{DrainSurge, DrainSurges, PodInfo, SURGES};
use tenon_model::disruption::Eviction;
use tenon_runtime::{between, error_chain};

use super::memory::{SurgeMemory, Terminating};
use super::pacing::Cause;
use super::surge_step::{CHANGE_SEEN, Observed, SurgeStep};
use crate::error::Error;
use crate::objects::{NodeExt, ObjectExt};
use crate::state::move_state::MoveState;
use crate::state::successor_room::SuccessorRoom;
use crate::state::{Subresource, slow_start};
use crate::writer::surge::{self, Eligibility};

/// Why a pod is not evicted yet, in a sentence.
type Wait = Option<String>;

impl Terminating<'_> {
    /// Takes the steps that are due for a pod that consents to a surge, and whose turn it is to be evicted.
    pub(super) async fn surge(&mut self, pod: &PodInfo) -> Wait {
        let seen = self.observe(pod)?;
        let mut step = seen.first_step();
        loop {
            step = match self.take(step, &seen).await {
                Ok(Break(wait)) => return wait,
                Ok(Continue(next)) => next,
                Err(error) => {
                    tracing::error!(%pod, error = error_chain(&error), "a step of a surge failed");
                    seen.after_error()
                }
            };
        }
    }

    fn observe<'a>(&mut self, pod: &'a PodInfo) -> Option<Observed<'a>> {
        let (claim, services, now) = (self.newest_claim()?, self.services, self.services.clock.now());
        let (has_time, timeout) = (self.has_time_to_surge(&claim), self.patience_for(pod));
        let (memory, state) = (self.surge_memory(pod), services.state.lock());
        let is_second_ready = pod.workload.as_ref().is_some_and(|it| state.index.ready_count(it).ready > 1);
        memory.second_ready_since = is_second_ready.then(|| memory.second_ready_since.unwrap_or(now));

        let mut batches = state.moves.values().flat_map(|live| live.newest().batch());
        let eviction = match state.index.eviction_of(pod) {
            Eviction::AfterSurge if batches.any(|it| it.uid() == pod.uid && it.surge.is_some()) => Eviction::NotYet,
            eviction => eviction,
        };
        let record = DrainSurge::all_in(claim.annotations()).remove(&pod.uid.to_string());
        Some(Observed { pod, record, memory: *memory, eviction, has_time, timeout, now })
    }

    /// Ends the pod's turn, or returns the step that follows.
    async fn take(&mut self, step: SurgeStep, seen: &Observed<'_>) -> Result<ControlFlow<Wait, SurgeStep>, Error> {
        let (services, writer, pod) = (self.services, &self.services.writer, seen.pod);
        let next = match step {
            SurgeStep::Evict => return Ok(Break(None)),
            SurgeStep::Wait(why) => return Ok(Break(Some(why))),
            SurgeStep::Refuse(cause) => {
                let cause = cause.or_else(|| services.state.lock().index.why_no_surge(pod));
                cause.iter().for_each(|cause| surge::report_refusal(writer, pod, cause));
                SurgeStep::Evict
            }
            SurgeStep::ReadEligibility => {
                self.surge_memory(pod).read_at = Some(seen.now);
                let eligibility = surge::eligibility(&writer.client(), pod).await?;
                if matches!(eligibility, Eligibility::Refused(_)) {
                    self.surge_memory(pod).refused_at = Some(seen.now);
                }
                seen.after_eligibility(eligibility)
            }
            SurgeStep::Record(surge) => {
                self.record(|surges| drop(surges.insert(pod.uid.to_string(), surge.clone()))).await?;
                SurgeStep::ReadCount(surge)
            }
            SurgeStep::ReadCount(surge) => {
                self.surge_memory(pod).read_at = Some(services.clock.now());
                let count = surge::count(writer, &surge.deployment).await?;
                seen.after_count(surge, count)
            }
            SurgeStep::ScaleUp(surge) => match surge::scale_up(writer, &surge.deployment, Some(pod)).await? {
                Ok(()) => seen.await_second(&surge),
                Err(cause) => SurgeStep::GiveUp(surge, cause),
            },
            SurgeStep::GiveUp(surge, cause) => {
                surge::scale_back(writer, [&surge.deployment]).await?;
                let failed = DrainSurge { failed_at: Some(services.clock.now()), ..surge };
                self.record(|surges| drop(surges.insert(pod.uid.to_string(), failed.clone()))).await?;
                surge::report_refusal(writer, pod, &cause);
                seen.after_giving_up()
            }
        };
        Ok(Continue(next))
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
