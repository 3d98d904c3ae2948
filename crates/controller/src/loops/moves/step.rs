//! Decides the next step of a move. It is pure.
//!
//! ```text
//! Tainting ─▶ Validating ─▶ Launching ─▶ Draining ─▶ Deleting ─▶ the end
//!                                          ▲ ▲          │ the next source
//!                               Surging ◀──┘ └──────────┘
//! any of them ─▶ Undoing ─▶ the end
//! ```
//!
//! The move of an empty or an unhealthy node skips `Draining`, and so does one that terminates first. Where the sources
//! take turns, the way to the next one leads through `AwaitingBudget`.
//!
//! A move goes on only on evidence. It evicts more once it has seen the successors bound, and more of one workload once
//! they are Ready. It does nothing while a watch is failing. Every wait has a deadline, which counts only time in which the watches worked.

mod surge;

use std::time::Duration;

use jiff::Timestamp;
use tenon_disruption::Blocker;
use tenon_model::disruption::DisruptionReason;
use tenon_runtime::{after, between};

use super::action::{MoveAction, MoveStep};
use super::observed::{Evicted, Inspection, MissingSuccessor, Observed, ReplacementStatus, Source, Unready};
use super::undo_reason::UndoReason;
use crate::state::move_state::{BatchPod, DrainState, MovePhase, MoveState};
use crate::state::slow_start;

/// kube-scheduler may bind a pod before it has seen the taint, and the watch takes a moment to show that.
const TAINT_DELAY: Duration = Duration::from_secs(2);
/// For the writes that close a move's sources.
const TAINT_TIMEOUT: Duration = Duration::from_secs(60);
/// A replay or an inspection that has stopped a drain is repeated this often.
const RECHECK: Duration = Duration::from_secs(2);
/// How long consolidation waits for room that others have taken, as a rollout does with its surge. It waits longer once
/// it has evicted pods, since undoing it would waste those evictions.
const ROOM_PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(60)];
/// A pending successor gets this long once the evicted pod is gone. Until then that pod may be what keeps it out.
const PENDING_PATIENCE: Duration = Duration::from_secs(5);
/// A successor gets this long to appear and be tried, and this long if it is pending while the evicted pod stops.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(60);
/// A workload whose successor is late is asked this often whether it has been scaled down.
const ASK_INTERVAL: Duration = Duration::from_secs(2);
/// A successor gets this long to become Ready, on top of the time that the evicted pod took.
const READY_PATIENCE: Duration = Duration::from_mins(5);
/// A wait for Ready pods is usual, and is reported only once it has lasted this long.
const REPORT_AFTER: Duration = Duration::from_secs(30);
/// A move ends when its nodes stop using the budget, so that the next can start at once; or after this long.
const BUDGET_RELEASE: Duration = Duration::from_secs(45);

pub(super) fn step(state: &MoveState, seen: &Observed, now: Timestamp) -> MoveStep {
    let Some(current_since) = seen.current_since else { return MoveStep::default() };
    let stepper = Stepper { state, seen, now, current_since };
    let outcome = match state.phase {
        MovePhase::Undoing => return stepper.undo(),
        MovePhase::Tainting => stepper.check_sources().and_then(|()| stepper.taint()),
        MovePhase::Validating => stepper.check_sources().and_then(|()| stepper.validate()),
        MovePhase::Launching => stepper.check_sources().and_then(|()| stepper.launch()),
        MovePhase::Draining { source } => stepper.check_sources().and_then(|()| stepper.drain(source)),
        MovePhase::Surging { source } => stepper.check_sources().and_then(|()| stepper.surge(source)),
        MovePhase::Deleting { source } => stepper.check_sources().and_then(|()| stepper.delete(source)),
        MovePhase::AwaitingBudget { source } => stepper.check_sources().and_then(|()| stepper.await_budget(source)),
    };
    outcome.unwrap_or_else(|reason| MoveStep::undo(state, reason, now))
}

type Outcome = Result<MoveStep, UndoReason>;

struct Stepper<'a> {
    state: &'a MoveState,
    seen: &'a Observed,
    now: Timestamp,
    current_since: Timestamp,
}

impl Stepper<'_> {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.seen.sources.iter().flatten()
    }

    fn source(&self, index: usize) -> Option<&Source> {
        self.seen.sources.get(index)?.as_ref()
    }

    /// The pods that have been evicted so far.
    fn evictions(&self) -> usize {
        self.state.drain.as_ref().map_or(0, |drain| drain.moved) + self.seen.evicted.as_ref().map_or(0, |it| it.count)
    }

    fn deadline(&self, start: Timestamp, patience: Duration) -> Timestamp {
        after(start.max(self.current_since), patience)
    }

    /// Waits, unless the move has got no further for `patience`.
    fn wait(&self, patience: Duration, reason: impl FnOnce() -> UndoReason) -> Outcome {
        let deadline = self.deadline(self.state.since, patience);
        if self.now < deadline { Ok(MoveStep::wait_until(deadline, self.now)) } else { Err(reason()) }
    }

    /// The same for the operator's timeout.
    fn stall(&self, cause: &str) -> Outcome {
        self.wait(self.seen.timeout, || UndoReason::Stalled { cause: cause.into(), waited: self.seen.timeout })
    }

    /// What undoes a move in any phase. All sources are asked, so that a protected pod on the last costs no eviction.
    fn check_sources(&self) -> Result<(), UndoReason> {
        let state = self.state;
        if state.is_beginning() && !self.seen.has_plan {
            return Err(UndoReason::Interrupted);
        }
        if state.is_beginning() && self.sources().count() < state.sources.len() {
            return Err(UndoReason::Blocked(Blocker::Leaving));
        }
        for source in self.sources() {
            source.protection.clone().map_or(Ok(()), |blocker| Err(UndoReason::Blocked(blocker)))?;
            if source.is_wanted && state.gives_way() {
                return Err(UndoReason::Blocked(Blocker::PodsExpected));
            }
            if state.reason == DisruptionReason::Empty && !source.is_empty {
                return Err(UndoReason::Blocked(Blocker::ConsolidateAfter));
            }
            if state.reason == DisruptionReason::Drifted && !source.is_drifted && self.evictions() == 0 {
                return Err(UndoReason::Outdated("the Drifted condition of its node".into()));
            }
            if state.reason == DisruptionReason::Unhealthy && source.is_healthy {
                return Err(UndoReason::Outdated("the health of its node".into()));
            }
            if !state.is_closing() && !source.is_tainted {
                return Err(UndoReason::Outdated("the taint on its node".into()));
            }
        }
        Ok(())
    }

    fn taint(&self) -> Outcome {
        if self.sources().all(|source| source.is_tainted) {
            return Ok(MoveStep::enter(self.state, MovePhase::Validating, self.now));
        }
        let cause = "its nodes could not be tainted".into();
        self.wait(TAINT_TIMEOUT, || UndoReason::Stalled { cause, waited: TAINT_TIMEOUT })?;
        Ok(MoveStep::act(MoveAction::Taint))
    }

    fn validate(&self) -> Outcome {
        let due = self.deadline(self.state.since, TAINT_DELAY);
        if self.now < due {
            return Ok(MoveStep::wait_until(due, self.now));
        }
        if let Some(wait) = self.await_eligibility()? {
            return Ok(wait);
        }
        match &self.seen.replay {
            None => Ok(self.await_replay()),
            Some((_, Err(reason))) => Err(reason.clone()),
            Some((_, Ok(()))) if self.state.replacements.is_empty() => {
                Ok(self.next_source(0).and(MoveAction::Announce))
            }
            Some((_, Ok(()))) => {
                Ok(MoveStep::enter(self.state, MovePhase::Launching, self.now).and(MoveAction::Announce))
            }
        }
    }

    /// A replay always ends, so this wait needs no deadline.
    fn await_replay(&self) -> MoveStep {
        MoveStep::wait_until(after(self.now, RECHECK), self.now).and(MoveAction::Validate)
    }

    fn launch(&self) -> Outcome {
        let Observed { replacements, timeout, .. } = self.seen;
        // Someone else has deleted the sources, and their pods can use the replacements.
        if self.sources().next().is_none() {
            return Ok(MoveStep::default().and(MoveAction::End));
        }
        for replacement in replacements {
            let claim = replacement.claim.clone();
            match replacement.status.clone() {
                ReplacementStatus::Draft if self.seen.has_plan => return Ok(MoveStep::act(MoveAction::Create)),
                ReplacementStatus::Draft => return Err(UndoReason::Interrupted),
                ReplacementStatus::SoldOut(cause) => return Err(UndoReason::SoldOut { claim, cause }),
                ReplacementStatus::Gone(cause) => return Err(UndoReason::ReplacementGone { claim, cause }),
                ReplacementStatus::Starting(_) | ReplacementStatus::Ready => {}
            }
        }
        // The cloud chooses among each claim's options, at the prices of the moment.
        let saves_money = self.state.reason == DisruptionReason::Underutilized;
        let cost = replacements.iter().map(|replacement| replacement.price).sum::<Option<f64>>();
        if let Some(real) = cost.filter(|real| saves_money && *real >= self.state.price) {
            return Err(UndoReason::TooExpensive { real, replaced: self.state.price });
        }
        let starting = replacements.iter().find_map(|replacement| match &replacement.status {
            ReplacementStatus::Starting(awaited) => Some((replacement.claim.clone(), awaited.clone())),
            _ => None,
        });
        let step = match starting {
            None => self.next_source(0),
            Some((claim, awaited)) => {
                let message = format!("waiting for replacement {claim} to be {awaited}");
                let late = || UndoReason::ReplacementLate { claim: claim.clone(), awaited, within: *timeout };
                self.wait(*timeout, late)?.and(MoveAction::AwaitReplacement { claim, message })
            }
        };
        Ok(if saves_money { step.and(MoveAction::TaintReplacements) } else { step })
    }

    /// Turns to the source at this index.
    fn next_source(&self, source: usize) -> MoveStep {
        if self.state.skips_drain() {
            return MoveStep::enter(self.state, MovePhase::Deleting { source }, self.now);
        }
        let fresh = DrainState { began: self.now, ..DrainState::default() };
        let drain = Some(self.state.drain.clone().unwrap_or(fresh));
        MoveStep::to(MoveState { phase: MovePhase::Draining { source }, since: self.now, drain, ..self.state.clone() })
    }

    /// The source before this one uses the budget until its instance is ending, and a window may have opened meanwhile.
    fn await_budget(&self, index: usize) -> Outcome {
        if self.sources().all(|source| source.is_tainted) {
            return Ok(self.next_source(index));
        }
        let Some(pool) = &self.seen.full_pool else {
            return self.stall("its next node could not be tainted").map(|_| MoveStep::act(MoveAction::Taint));
        };
        self.wait(self.seen.timeout, || UndoReason::of_budgets(pool))?;
        Ok(MoveStep::wait_until(after(self.now, RECHECK), self.now))
    }

    fn with_drain(&self, change: impl FnOnce(&mut DrainState)) -> MoveState {
        let mut next = self.state.clone();
        next.drain.as_mut().map(change);
        next
    }

    fn drain(&self, index: usize) -> Outcome {
        // Nothing more is evicted or deleted until the last batch's successors are bound.
        if let Some(evicted) = &self.seen.evicted {
            return self.await_successors(index, evicted);
        }
        // This is noted at once, since another move may take pods of the same workload at any moment.
        if self.state.drain.as_ref().is_some_and(|drain| drain.awaits_ready.len() > self.seen.unready.len()) {
            let next = self.with_drain(|drain| drain.awaits_ready = self.still_unready());
            return Ok(MoveStep::to(MoveState { since: self.now, ..next }));
        }
        let Some(source) = self.source(index).filter(|source| source.remaining > 0 && !source.needs_force) else {
            return self.end_drain(index);
        };
        source.came_back.clone().map_or(Ok(()), |pod| Err(UndoReason::CameBack(pod)))?;
        if let Some(cause) = source.held.as_ref().filter(|_| source.next_batch.is_empty()) {
            return self.await_turn(index, cause);
        }

        if let Some(refusal) = &self.seen.refusal {
            // Only termination has the clock that lets a drifted node go in spite of its pods.
            if source.can_be_forced {
                return self.end_drain(index);
            }
            self.stall(&refusal.cause)?;
            if self.now < refusal.retry_at {
                // A budget that lets one pod go at a time refuses the next until its status has caught up.
                let report = MoveAction::ReportBlocker { source: index, message: refusal.cause.clone() };
                let wait = MoveStep::wait_until(refusal.retry_at, self.now);
                return Ok(if refusal.count > 1 { wait.and(report) } else { wait });
            }
        }

        // kube-scheduler heeds no reservation, so each batch needs a fresh sight of the source and of the room.
        if let Some(wait) = self.await_inspection(index)? {
            return Ok(wait);
        }
        if let Some(wait) = self.await_room(index)? {
            return Ok(wait);
        }
        if let Some(wait) = self.await_eligibility()? {
            return Ok(wait);
        }
        let next = self.with_drain(|drain| drain.batch.clone_from(&source.next_batch));
        if next.surges().next().is_some() {
            return Ok(MoveStep::enter(&next, MovePhase::Surging { source: index }, self.now));
        }
        Ok(MoveStep::to(next).and(MoveAction::Evict(index)))
    }

    /// The pods that it has taken and whose successors are not Ready.
    fn still_unready(&self) -> Vec<BatchPod> {
        let is_unready = |pod: &&BatchPod| self.seen.unready.iter().any(|it| it.evicted == pod.uid);
        self.state.taken().filter(is_unready).cloned().collect()
    }

    /// The source stays until its pods are Ready elsewhere, so that the move can still be undone if they are not.
    fn end_drain(&self, index: usize) -> Outcome {
        match self.seen.unready.iter().max_by_key(|it| it.start_time) {
            Some(slowest) => self.await_ready(index, slowest, Duration::ZERO),
            None => Ok(MoveStep::enter(self.state, MovePhase::Deleting { source: index }, self.now)),
        }
    }

    /// For a drain whose next pod is held.
    fn await_turn(&self, index: usize, cause: &str) -> Outcome {
        // A batch that was refused would hold up the other moves.
        if !self.state.batch().is_empty() {
            return Ok(MoveStep::to(self.with_drain(|drain| drain.batch.clear())));
        }
        match self.seen.unready.iter().max_by_key(|it| it.start_time) {
            Some(slowest) => self.await_ready(index, slowest, Duration::ZERO),
            None => {
                // Time alone ends the wait for a replica that is starting.
                let wait = MoveStep { requeue: Some(RECHECK), ..self.stall(cause)? };
                Ok(self.reporting_later(wait, index, format!("waiting, as {cause}")))
            }
        }
    }

    fn await_ready(&self, index: usize, unready: &Unready, more: Duration) -> Outcome {
        let Unready { pod, workload, node, start_time, .. } = unready.clone();
        let usual = READY_PATIENCE.saturating_add(start_time).min(self.seen.timeout);
        let within = usual.max(slow_start::allowance(start_time)).saturating_add(more);
        let message = format!("waiting for pod {pod} to be Ready");
        let wait = self.wait(within, || UndoReason::NotReady { pod, workload, node, within })?;
        Ok(self.reporting_later(wait, index, message))
    }

    fn reporting_later(&self, wait: MoveStep, source: usize, message: String) -> MoveStep {
        let due = after(self.state.since, REPORT_AFTER);
        if self.now >= due {
            return wait.and(MoveAction::ReportBlocker { source, message });
        }
        MoveStep { requeue: wait.requeue.min(Some(between(self.now, due))), ..wait }
    }

    /// `None` once the API server has confirmed what the index shows of the source. A watch can stall in silence.
    fn await_inspection(&self, index: usize) -> Result<Option<MoveStep>, UndoReason> {
        match &self.seen.inspection {
            Some((_, Inspection::Agrees)) => return Ok(None),
            Some((_, Inspection::CrdLost(crd))) => return Err(UndoReason::CrdLost(crd)),
            Some((at, Inspection::WatchBehind(pod))) => {
                self.stall(&format!("the watch has not shown pod {pod} as it is"))?;
                if self.now < after(*at, RECHECK) {
                    return Ok(Some(MoveStep::wait_until(after(*at, RECHECK), self.now)));
                }
            }
            None => _ = self.stall("its node could not be read from the API server")?,
        }
        Ok(Some(MoveStep::act(MoveAction::Inspect(index))))
    }

    /// `None` once a replay has found a place for each pod that is left.
    fn await_room(&self, index: usize) -> Result<Option<MoveStep>, UndoReason> {
        let (at, pod) = match &self.seen.replay {
            Some((_, Ok(()))) => return Ok(None),
            Some((at, Err(UndoReason::NoRoom(pod)))) => (*at, pod),
            Some((_, Err(other))) => return Err(other.clone()),
            None => return Ok(Some(self.await_replay())),
        };
        // A drifted node must go, so provisioning has been shown the pods that have no place.
        let message = format!("waiting for a node for pod {pod}");
        if self.state.reason == DisruptionReason::Drifted {
            self.stall(&format!("pod {pod} has no place"))?;
        } else {
            self.wait(ROOM_PATIENCE[usize::from(self.evictions() > 0)], || UndoReason::NoRoom(pod.clone()))?;
        }
        Ok(Some(if self.now < after(at, RECHECK) {
            MoveStep::wait_until(after(at, RECHECK), self.now).and(MoveAction::ReportBlocker { source: index, message })
        } else {
            // This uses up the replay, and the next step asks for another.
            MoveStep::act(MoveAction::Inspect(index))
        }))
    }

    fn await_successors(&self, index: usize, evicted: &Evicted) -> Outcome {
        // Until the watch shows a pod as evicted, it counts as bound, and its workload looks whole.
        if let Some(pod) = &evicted.unconfirmed {
            return self.stall(&format!("the watch has not shown the eviction of pod {pod}"));
        }
        let Some(missing) = &evicted.missing else {
            let next = self.with_drain(|drain| {
                (drain.moved, drain.batch, drain.is_overdue) = (drain.moved + evicted.count, Vec::new(), false);
                drain.awaits_ready = self.still_unready();
            });
            return Ok(MoveStep::to(MoveState { since: self.now, ..next }));
        };

        // A scale-down looks like a lost successor, and only the workload can tell them apart.
        let ask_at = after(missing.asked_at.unwrap_or(evicted.at), ASK_INTERVAL);
        if self.now >= ask_at {
            return Ok(MoveStep::act(MoveAction::AskWorkloads));
        }
        let is_overdue = self.state.drain.as_ref().is_some_and(|drain| drain.is_overdue);
        let deadline = match is_overdue {
            true => self.deadline(self.state.since, self.seen.timeout),
            false => self.successor_deadline(evicted, missing),
        };
        if self.now < deadline {
            return Ok(MoveStep::wait_until(deadline.min(ask_at), self.now));
        }

        let Some((pod, _)) = missing.pending.clone() else {
            let MissingSuccessor { pod, workload, .. } = missing.clone();
            return Err(UndoReason::SuccessorMissing { pod, workload });
        };
        let remaining: usize = self.sources().map(|source| source.remaining).sum();
        match self.state.reason {
            DisruptionReason::Drifted if !is_overdue => {
                let next = MoveState { since: self.now, ..self.with_drain(|drain| drain.is_overdue = true) };
                let message = format!("waiting for a node for pod {pod}");
                Ok(MoveStep::to(next).and(MoveAction::ReportBlocker { source: index, message }))
            }
            DisruptionReason::Underutilized if self.evictions() - evicted.count >= remaining + evicted.count => {
                Err(UndoReason::PartlyDrained(pod))
            }
            _ => Err(UndoReason::SuccessorPending(pod)),
        }
    }

    fn successor_deadline(&self, evicted: &Evicted, missing: &MissingSuccessor) -> Timestamp {
        // A StatefulSet makes a successor only once the evicted pod is gone, which may take longer than any timeout.
        let longest = self.deadline(evicted.stopped_at.or(evicted.stops_by).unwrap_or(evicted.at), self.seen.timeout);
        match (&missing.pending, evicted.stopped_at) {
            (Some((_, since)), Some(stopped)) => self.deadline(stopped.max(*since), PENDING_PATIENCE),
            (Some((_, since)), None) => self.deadline(evicted.at.max(*since), SUCCESSOR_PATIENCE),
            (None, Some(stopped)) if !missing.is_slow => self.deadline(stopped, SUCCESSOR_PATIENCE),
            (None, _) => longest,
        }
        .min(longest)
    }

    fn delete(&self, index: usize) -> Outcome {
        if let Some(source) = self.source(index) {
            // The inspection may have made the watch show a pod that the drain did not know of.
            let is_forced = source.can_be_forced || self.state.skips_drain();
            if !is_forced && source.remaining > 0 {
                return Ok(self.next_source(index));
            }
            source.came_back.clone().filter(|_| !is_forced).map_or(Ok(()), |pod| Err(UndoReason::CameBack(pod)))?;
            return Ok(self.await_inspection(index)?.unwrap_or_else(|| MoveStep::act(MoveAction::Delete(index))));
        }
        if let Some(next) = self.seen.sources.iter().position(Option::is_some) {
            return Ok(match self.state.takes_turns {
                true => MoveStep::enter(self.state, MovePhase::AwaitingBudget { source: next }, self.now),
                false => self.next_source(next),
            });
        }
        let release = after(self.state.since, BUDGET_RELEASE);
        Ok(match self.seen.is_finished {
            false => MoveStep::act(MoveAction::Finish),
            true if self.seen.uses_budget && self.now < release => MoveStep::wait_until(release, self.now),
            true => MoveStep::default().and(MoveAction::End),
        })
    }
}

#[cfg(test)]
mod tests;
