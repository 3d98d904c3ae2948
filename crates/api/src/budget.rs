//! A pool's disruption budgets: how many of its nodes may be going at once, and when.

use std::time::Duration;

use jiff::Timestamp;
use tenon_model::disruption::{AllowedDisruptions, DisruptionReason};

use crate::schedule::Schedule;

/// Why a budget cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BudgetError {
    /// `nodes` is malformed.
    #[error("nodes: {0:?} is neither a number nor a percentage from 0% to 100%")]
    Nodes(String),
    /// `schedule` is malformed.
    #[error("schedule: {0}")]
    Schedule(String),
}

#[derive(Clone, Copy, Debug)]
enum Share {
    Nodes(usize),
    Percent(usize),
}

/// One entry of `spec.disruption.budgets`, parsed.
#[derive(Clone, Debug)]
pub struct ParsedBudget {
    share: Share,
    reasons: Option<Vec<DisruptionReason>>,
    window: Option<(Schedule, Duration)>,
}

impl ParsedBudget {
    /// Without `reasons` it is for all of them. `window` is a cron line in UTC, and how long it stays in force each
    /// time.
    pub fn new(
        nodes: &str,
        reasons: Option<Vec<DisruptionReason>>,
        window: Option<(&str, Duration)>,
    ) -> Result<Self, BudgetError> {
        let digits = nodes.strip_suffix('%').unwrap_or(nodes);
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let share = match (digits.parse().unwrap_or(usize::MAX), digits.len() < nodes.len()) {
            (count, false) if is_number => Share::Nodes(count),
            (percent @ 0..=100, true) if is_number => Share::Percent(percent),
            _ => return Err(BudgetError::Nodes(nodes.chars().take(64).collect())),
        };
        let window = window
            .map(|(schedule, duration)| Ok((Schedule::parse(schedule)?, duration)))
            .transpose()
            .map_err(BudgetError::Schedule)?;
        Ok(Self { share, reasons, window })
    }

    /// When the window opens next, among the openings that have not run out by `now`.
    fn opening(&self, now: Timestamp) -> Option<Timestamp> {
        let (schedule, duration) = self.window.as_ref()?;
        let from = now.checked_sub(*duration).unwrap_or(Timestamp::UNIX_EPOCH).max(Timestamp::UNIX_EPOCH);
        schedule.next_after(from)
    }

    fn is_in_force(&self, now: Timestamp) -> bool {
        self.window.is_none() || self.opening(now).is_some_and(|opening| opening <= now)
    }

    /// The next moment at which it may come into force or lapse.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let opening = self.opening(now)?;
        if opening > now { Some(opening) } else { opening.checked_add(self.window.as_ref()?.1).ok() }
    }
}

/// What a pool's budgets allow at `now`. `nodes` counts its initialized nodes, `going` those of them that are going
/// for any reason, and `unready` the others that are not Ready.
pub fn allowed_disruptions(
    budgets: &[ParsedBudget],
    now: Timestamp,
    nodes: usize,
    going: usize,
    unready: usize,
) -> AllowedDisruptions {
    let mut allowed = AllowedDisruptions::unlimited(going, unready);
    for budget in budgets.iter().filter(|budget| budget.is_in_force(now)) {
        let size = match budget.share {
            Share::Nodes(count) => count,
            Share::Percent(percent) => (nodes * percent).div_ceil(100),
        };
        for &reason in budget.reasons.as_deref().unwrap_or(&DisruptionReason::ALL) {
            allowed = allowed.capped(reason, size);
        }
    }
    allowed
}
