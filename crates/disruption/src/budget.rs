//! A pool's disruption budgets: how many of its nodes may be going at once, and when.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::Cause;

/// Longer than any schedule that a person writes.
const MOST_SCHEDULE_BYTES: usize = 512;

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

/// One entry of `spec.disruption.budgets`.
#[derive(Clone, Debug)]
pub struct Budget {
    share: Share,
    causes: Option<Vec<Cause>>,
    window: Option<(Cron, Duration)>,
}

impl Budget {
    /// Without `causes` it is for all of them. `window` is a cron line in UTC, and how long it stays in force each
    /// time.
    pub fn new(nodes: &str, causes: Option<Vec<Cause>>, window: Option<(&str, Duration)>) -> Result<Self, BudgetError> {
        let digits = nodes.strip_suffix('%').unwrap_or(nodes);
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let share = match (digits.parse().unwrap_or(usize::MAX), digits.len() < nodes.len()) {
            (count, false) if is_number => Share::Nodes(count),
            (percent @ 0..=100, true) if is_number => Share::Percent(percent),
            _ => return Err(BudgetError::Nodes(nodes.chars().take(64).collect())),
        };
        let window = window.map(|(schedule, duration)| Ok((cron(schedule)?, duration))).transpose()?;
        Ok(Self { share, causes, window })
    }

    /// When the window opens next, among the openings that have not run out by `now`.
    fn opening(&self, now: Timestamp) -> Option<Timestamp> {
        let (cron, duration) = self.window.as_ref()?;
        let from = now.checked_sub(*duration).unwrap_or(Timestamp::UNIX_EPOCH).max(Timestamp::UNIX_EPOCH);
        let from = Timestamp::from_second(from.as_second()).ok()?;
        cron.find_next_occurrence(&from.to_zoned(TimeZone::UTC), false).ok().map(|at| at.timestamp())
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

fn cron(schedule: &str) -> Result<Cron, BudgetError> {
    if schedule.len() > MOST_SCHEDULE_BYTES || !schedule.is_ascii() {
        return Err(BudgetError::Schedule(format!("a cron line is at most {MOST_SCHEDULE_BYTES} characters of ASCII")));
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    let line = if schedule.trim() == "@midnight" { "@daily" } else { schedule };
    parser.parse(line).map_err(|error| BudgetError::Schedule(format!("{schedule:?} is not a cron line: {error}")))
}

/// How many of a pool's nodes may be going at once. By default, any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// For each cause.
    sizes: [usize; 3],
    used: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { sizes: [usize::MAX; 3], used: 0 }
    }
}

impl Allowance {
    /// Nothing for any cause, as for a pool whose budgets cannot be read.
    pub const NONE: Self = Self { sizes: [0; 3], used: 0 };

    /// `nodes` counts the pool's initialized nodes, and `used` those of them that are not Ready or are going for any
    /// reason.
    pub fn new(budgets: &[Budget], now: Timestamp, nodes: usize, used: usize) -> Self {
        let mut allowance = Self { used, ..Self::default() };
        for budget in budgets.iter().filter(|budget| budget.is_in_force(now)) {
            let size = match budget.share {
                Share::Nodes(count) => count,
                Share::Percent(percent) => (nodes * percent).div_ceil(100),
            };
            for cause in budget.causes.as_deref().unwrap_or(&Cause::ALL) {
                allowance.sizes[*cause as usize] = size.min(allowance.sizes[*cause as usize]);
            }
        }
        allowance
    }

    /// The same with nothing for one cause.
    pub fn halted(mut self, cause: Cause) -> Self {
        self.sizes[cause as usize] = 0;
        self
    }

    /// How many more nodes may start to go now.
    pub fn free(&self, cause: Cause) -> usize {
        self.size(cause).saturating_sub(self.used)
    }

    pub(crate) fn size(&self, cause: Cause) -> usize {
        self.sizes[cause as usize]
    }

    pub(crate) fn take(&mut self, nodes: usize) {
        self.used += nodes;
    }
}
