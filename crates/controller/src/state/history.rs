//! What the loops tell the history, where it could not be read from the objects later.

use std::time::Duration;

use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_history::{EvictedPod, Record};

use super::removal::Removal;

/// More are dropped while the history cannot be read. A new leader works most of them out from the claims.
const MOST_NOTES: usize = 20_000;
/// The longest that an object is kept for the sake of its record.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How far a claim's end has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClaimEnd {
    /// Its instance has ended, and its finalizer is about to be removed.
    Terminated,
    /// It no longer exists.
    Gone,
}

pub(crate) enum Note {
    Ended {
        claim: Box<NodeClaim>,
        node: Option<String>,
        removal: Removal,
        end: ClaimEnd,
    },
    Evicted(Box<Eviction>),
    /// A record that is whole.
    Record(Box<Record>),
}

pub(crate) struct Eviction {
    pub(crate) pod: EvictedPod,
    pub(crate) node: String,
    pub(crate) claim: Option<String>,
    pub(crate) pool: Option<String>,
    pub(crate) removal: Removal,
    /// If its move has started the successor first, when that move began.
    pub(crate) surged_since: Option<Timestamp>,
}

/// Stands for all the notes up to some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
pub(crate) struct Notes {
    is_on: bool,
    unread: Vec<Note>,
    added: Ticket,
    awaited: Ticket,
    stored: Ticket,
}

impl Notes {
    /// Whether a history is being kept.
    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    pub(crate) fn turn_on(&mut self) {
        self.is_on = true;
    }

    /// Drops the notes, and lets go whoever waits for them.
    pub(crate) fn turn_off(&mut self) {
        (self.is_on, self.unread, self.stored) = (false, Vec::new(), self.added);
    }

    /// Says whether the note was taken.
    pub(super) fn add(&mut self, note: impl FnOnce() -> Note) -> bool {
        let is_taken = self.is_on && self.unread.len() < MOST_NOTES;
        if is_taken {
            self.unread.push(note());
            self.added.0 += 1;
        }
        is_taken
    }

    /// Asks for the notes so far to be stored soon.
    pub(crate) fn await_all(&mut self) -> Ticket {
        self.awaited = self.added;
        self.added
    }

    pub(crate) fn is_stored(&self, ticket: Ticket) -> bool {
        ticket <= self.stored
    }

    pub(crate) fn is_awaited(&self) -> bool {
        !self.is_stored(self.awaited)
    }

    pub(crate) fn take(&mut self) -> (Vec<Note>, Ticket) {
        (std::mem::take(&mut self.unread), self.added)
    }

    pub(crate) fn set_stored(&mut self, ticket: Ticket) {
        self.stored = ticket;
    }
}
