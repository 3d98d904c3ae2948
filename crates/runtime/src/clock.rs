//! Wall time, for what is written on objects and compared with them.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// The one source of wall time.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Option<(Timestamp, Instant)>);

impl Clock {
    /// The operating system's time.
    pub const SYSTEM: Self = Self(None);

    /// A clock that reads `start` now and follows tokio's, paused or not.
    pub fn starting_at(start: Timestamp) -> Self {
        Self(Some((start, Instant::now())))
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        self.0.map_or_else(Timestamp::now, |(start, origin)| after(start, origin.elapsed()))
    }
}

/// `wait` later than `start`, or the end of time.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The time from `start` to `end`, or zero if `end` comes first.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
