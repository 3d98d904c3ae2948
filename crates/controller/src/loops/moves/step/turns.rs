//! The steps from one source to the next in a move that has the budget of only one node.

use tenon_runtime::after;

use super::super::action::MoveStep;
use super::super::undo_reason::UndoReason;
use super::{Outcome, RECHECK, Stepper, TAINT_DELAY};
use crate::state::move_state::MovePhase;

impl Stepper<'_> {
    /// The source before this one uses the budget until its instance is ending, and a window may have opened meanwhile.
    pub(super) fn await_budget(&self, source: usize) -> Outcome {
        let Some(pool) = &self.seen.full_pool else {
            return Ok(MoveStep::enter(self.state, MovePhase::Closing { source }, self.now));
        };
        self.wait(self.seen.timeout, || UndoReason::of_budgets(pool))?;
        Ok(MoveStep::wait_until(after(self.now, RECHECK), self.now))
    }

    pub(super) fn close(&self, source: usize) -> Outcome {
        if let Some(step) = self.await_taints()? {
            return Ok(step);
        }
        let due = self.deadline(self.state.since, TAINT_DELAY);
        if self.now < due {
            return Ok(MoveStep::wait_until(due, self.now));
        }
        // The node has been open until now, so the pods that it got meanwhile have not come back in spite of a taint.
        let next = self.with_drain(|drain| drain.began = self.now);
        Ok(MoveStep::enter(&next, MovePhase::Draining { source }, self.now))
    }
}
