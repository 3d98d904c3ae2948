//! When the stand-ins must look again, though nothing has changed.

use std::collections::BTreeSet;

use tokio::time::Instant;

/// What is to be looked at, by its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Machine(String),
    Pod(String),
    Workload(String),
    /// For a stand-in that looks at everything in each turn.
    Anything,
}

/// The times that have not come yet.
#[derive(Default)]
pub(super) struct Alarms(BTreeSet<(Instant, Subject)>);

impl Alarms {
    /// If not, the subject is looked at again when it has.
    pub(super) fn has_come(&mut self, time: Option<Instant>, subject: impl FnOnce() -> Subject) -> bool {
        let Some(time) = time else { return false };
        let has_come = time <= Instant::now();
        if !has_come {
            self.0.insert((time, subject()));
        }
        has_come
    }

    pub(super) fn soonest(&self) -> Option<Instant> {
        self.0.first().map(|(time, _)| *time)
    }

    pub(super) fn next_due(&mut self) -> Option<Subject> {
        self.soonest().filter(|time| *time <= Instant::now())?;
        self.0.pop_first().map(|(_, subject)| subject)
    }
}
