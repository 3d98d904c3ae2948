//! The steps of a surge: scale to 2, wait until the new pod is available, evict the old one, scale back to 1.
//!
//! Scaling back first would have the ReplicaSet remove the new pod, or the old one past its PodDisruptionBudget.

use std::time::Duration;

use jiff::Timestamp;
use tenon_runtime::after;

use super::super::action::{MoveAction, MoveStep};
use super::super::observed::{SecondReplica, SurgedPod};
use super::super::undo_reason::UndoReason;
use super::{Outcome, RECHECK, ROOM_PATIENCE, SUCCESSOR_PATIENCE, Stepper};
use crate::state::move_state::MovePhase;
use crate::state::slow_start;
use crate::writer::surge::{Count, READ_INTERVAL};

/// A request to scale up that got no answer may still take effect for this long.
const LATE_WRITE: Duration = Duration::from_secs(5);

impl Stepper<'_> {
    pub(super) fn undo(&self) -> MoveStep {
        let due = after(self.state.since, LATE_WRITE);
        if self.state.surges().next().is_some() && self.now < due {
            return MoveStep::wait_until(due, self.now).and(MoveAction::ScaleBack);
        }
        MoveStep::default().and(MoveAction::Untaint).and(MoveAction::End)
    }

    /// `None` once the Deployments of the sole replicas that are to be surged have been read, and allow that.
    pub(super) fn await_eligibility(&self) -> Result<Option<MoveStep>, UndoReason> {
        match &self.seen.may_surge {
            Some(verdict) => verdict.clone().map(|()| None),
            None => self.read_deployments().map(Some),
        }
    }

    fn read_deployments(&self) -> Outcome {
        // A surge may outlast the timeout by a slow start and by `minReadySeconds`.
        let longer_by = |pod: &SurgedPod| slow_start::allowance(pod.start_time).saturating_add(pod.min_ready);
        let patience = self.seen.surging.running.iter().map(longer_by).max().unwrap_or_default();
        let (cause, waited) = ("a Deployment could not be read".into(), self.seen.timeout.saturating_add(patience));
        self.wait(waited.saturating_add(READ_INTERVAL), || UndoReason::Stalled { cause, waited })?;
        Ok(MoveStep::act(MoveAction::ReadDeployments))
    }

    pub(super) fn surge(&self, index: usize) -> Outcome {
        let surging = &self.seen.surging;
        if surging.running.is_empty() {
            return self.end_surge(index);
        }
        surging.scale_refusal.clone().map_or(Ok(()), Err)?;

        // Whoever else changes the count has the last word.
        let Some(read_at) = surging.read_at else { return self.read_deployments() };
        for SurgedPod { deployment, count, .. } in &surging.running {
            match count {
                Some(Count::Reset) => return Err(UndoReason::SurgeReset(deployment.clone())),
                Some(Count::Edited | Count::Foreign) | None => return Err(UndoReason::Outdated(deployment.clone())),
                Some(Count::Unscaled | Count::Scaled) => {}
            }
        }
        if surging.running.iter().any(|it| it.count == Some(Count::Unscaled)) {
            return self.stall("a Deployment could not be scaled up").map(|_| MoveStep::act(MoveAction::ScaleUp));
        }
        if self.now >= after(read_at, READ_INTERVAL) {
            return self.read_deployments();
        }

        let mut available_at = Timestamp::MIN;
        for pod in &surging.running {
            match self.await_second(index, pod)? {
                Ok(at) => available_at = available_at.max(at),
                Err(wait) => return Ok(MoveStep { requeue: wait.requeue.min(Some(READ_INTERVAL)), ..wait }),
            }
        }
        if read_at < available_at {
            return self.read_deployments();
        }
        // The waits of the eviction count from here, however long the start has taken.
        let evicting = Stepper { current_since: self.current_since.max(available_at), ..*self };
        evicting.evict_surged(index, after(available_at, self.seen.timeout))
    }

    /// Since when the second replica has been available, or else the wait for that.
    fn await_second(&self, index: usize, pod: &SurgedPod) -> Result<Result<Timestamp, MoveStep>, UndoReason> {
        let deployment = pod.deployment.clone();
        let wait = match &pod.second {
            SecondReplica::Missing => {
                let cause = "no second pod has been made, or no scheduler has tried it".into();
                self.wait(SUCCESSOR_PATIENCE, || UndoReason::SurgeFailed { deployment, cause })?
            }
            SecondReplica::Pending(name) => self.wait(ROOM_PATIENCE[0], || UndoReason::NoRoom(name.clone()))?,
            SecondReplica::Starting(unready) => self.await_ready(index, unready, pod.min_ready)?,
            SecondReplica::ReadySince(since) if self.now < after(*since, pod.min_ready) => {
                MoveStep::wait_until(after(*since, pod.min_ready), self.now)
            }
            SecondReplica::ReadySince(since) => return Ok(Ok(after(*since, pod.min_ready))),
        };
        Ok(Err(wait))
    }

    fn evict_surged(&self, index: usize, deadline: Timestamp) -> Outcome {
        let cause = self.seen.refusal.as_ref().map_or("its sole replicas have not been evicted", |it| &it.cause);
        if self.now >= deadline {
            return Err(UndoReason::Stalled { cause: cause.into(), waited: self.seen.timeout });
        }
        let recheck = MoveStep::wait_until(after(self.now, RECHECK), self.now);
        match &self.seen.refusal {
            // A deleted source is drained by termination.
            _ if self.source(index).is_none_or(|source| source.remaining == 0) => Ok(recheck),
            // A budget refuses until its status has caught up with the second replica.
            Some(refusal) if self.now < refusal.retry_at => Ok(MoveStep::wait_until(refusal.retry_at, self.now)),
            // A pod that has become protected is passed over with no refusal, so the next try must not come at once.
            _ => Ok(self.await_inspection(index)?.unwrap_or_else(|| recheck.and(MoveAction::Evict(index)))),
        }
    }

    /// A ReplicaSet that had not seen the eviction would take its two pods for one too many, and remove the new one.
    fn end_surge(&self, index: usize) -> Outcome {
        let Some(evicted) = &self.seen.evicted else { return self.stall("its sole replicas are not known") };
        let due = after(evicted.at, RECHECK);
        if !self.seen.surging.is_scaled_back {
            let is_seen = evicted.unconfirmed.is_none() && self.seen.surging.is_eviction_seen;
            let has_to_wait = !is_seen && self.now < due;
            return Ok(if has_to_wait {
                MoveStep::wait_until(due, self.now)
            } else {
                MoveStep::act(MoveAction::ScaleBack)
            });
        }
        // The other pods would be placed around the third, and not as the move was replayed.
        let (gone_by, has_more) = (after(evicted.at, SUCCESSOR_PATIENCE), self.sources().any(|it| it.remaining > 0));
        if self.seen.surging.has_third_pod && has_more && self.now < gone_by {
            return Ok(MoveStep::wait_until(gone_by, self.now));
        }
        let next = self.with_drain(|drain| drain.batch.iter_mut().for_each(|pod| pod.surge = None));
        Ok(MoveStep::enter(&next, MovePhase::Draining { source: index }, self.now))
    }
}
