//! Cron lines, as budgets and CronJobs have them.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Longer than any schedule that a person writes.
const MOST_BYTES: usize = 512;

/// A cron line of five fields, in UTC.
#[derive(Clone, Debug)]
pub struct Schedule(Cron);

impl Schedule {
    /// The error is one sentence.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MOST_BYTES || !text.is_ascii() {
            return Err(format!("a cron line is at most {MOST_BYTES} characters of ASCII"));
        }
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
        let line = if text.trim() == "@midnight" { "@daily" } else { text };
        parser.parse(line).map(Self).map_err(|error| format!("{text:?} is not a cron line: {error}"))
    }

    /// The first time that it names after the second in which `time` lies.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let from = Timestamp::from_second(time.as_second()).ok()?;
        self.0.find_next_occurrence(&from.to_zoned(TimeZone::UTC), false).ok().map(|at| at.timestamp())
    }
}
