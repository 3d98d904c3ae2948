//! What must hold at every moment, and in the end. It is judged on the truth, not on any controller's view.

mod bill;
mod bounds;
mod budgets;
mod caps;
mod demand;
mod disturbances;
mod evictions;
mod launchable;
mod limits;
mod moves;
mod outages;
mod protections;
mod record;
mod rest;
mod rollouts;
mod room;
mod safety;
mod savings;
mod surges;
mod surplus;
mod violation;
mod waits;

use std::time::Duration;

use crate::engine::history::Step;
use crate::engine::world::{Observer, World};
pub(crate) use bill::Bill;
pub use bounds::Peaks;
pub use violation::Violation;

/// Holds each step to the rules.
#[derive(Default)]
pub(crate) struct Judge {
    /// Whether speed, evictions and cost are judged too. Those rules assume that Kubernetes itself works.
    pub(crate) judges_efficiency: bool,
    pub(crate) peaks: Peaks,
    disturbances: disturbances::Disturbances,
    limits: limits::Limits,
    caps: caps::Caps,
    budgets: budgets::Budgets,
    outage: outages::Outage,
    protections: protections::Protections,
    moves: moves::Moves,
    rollouts: rollouts::Rollouts,
    savings: savings::Savings,
    surplus: surplus::Surplus,
    waits: waits::Waits,
    evictions: evictions::Evictions,
    /// The first rule that was broken.
    violation: Option<Violation>,
}

impl Judge {
    pub(crate) fn verdict(&self) -> Result<(), Violation> {
        self.violation.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn note_user_action(&mut self) {
        self.disturbances.note_user_action();
        self.evictions = Default::default();
    }

    /// For a story that lowers a pool's limits below what it has. It lasts until the pool is within them.
    #[cfg(test)]
    pub(crate) fn allow_over_limit(&mut self, pool: &str) {
        self.limits.allowed_over_limit.insert(pool.into());
    }

    /// One that is aimed, begins now and goes on for `time`.
    pub(crate) fn note_fault(&mut self, time: Duration) {
        self.disturbances.note_fault(time);
    }

    /// The same, for a time in which no watch on some kind can start.
    pub(crate) fn note_outage(&mut self, time: Duration) {
        self.note_fault(time);
        self.outage.begin(time);
    }

    /// Whether the controller has nothing left to do.
    pub(crate) fn converged(&self, world: &World) -> Result<(), Violation> {
        surges::converged(world)?;
        rest::converged(world).and_then(|()| demand::converged(world)).and_then(|()| self.limits.check(world))
    }

    /// For the bill at rest, over that of a fresh plan.
    pub(crate) fn judge_bill(&mut self, ratio: f64) -> Result<(), Violation> {
        // A pool that is halted may yet lower it, so the last reading counts and not the highest.
        self.peaks.bill_ratio = ratio;
        if ratio <= bounds::HIGHEST_BILL_RATIO { Ok(()) } else { Err(Violation::Costly((ratio * 100.0) as u32)) }
    }

    fn judge(&mut self, world: &World, step: Step<'_>) -> Result<(), Violation> {
        self.disturbances.observe(world, step);
        safety::judge(world, step)?;
        self.limits.judge(world, step)?;
        self.caps.judge(world, step)?;
        self.budgets.judge(world, step, &self.disturbances)?;
        self.rollouts.judge(world, step, &self.disturbances)?;
        self.outage.judge(world, step)?;
        demand::judge(world, step, &self.disturbances)?;
        self.protections.judge(world, step, &self.disturbances)?;
        self.savings.judge(world, step, &self.disturbances)?;
        if self.judges_efficiency {
            self.moves.judge(world, step, &self.disturbances)?;
            surges::judge(world, step, &self.disturbances)?;
            self.surplus.judge(world, step, &self.disturbances)?;
            self.waits.judge(world, step, &self.disturbances, &mut self.peaks)?;
            self.evictions.judge(world, step, &mut self.peaks)?;
        }
        Ok(())
    }
}

impl Observer for Judge {
    fn observe(&mut self, world: &World, step: Step<'_>) {
        if self.violation.is_none() {
            self.violation = self.judge(world, step).err();
        }
    }
}
