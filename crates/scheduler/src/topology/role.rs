//! What the topology rules make of one pending pod.

use super::occupancy::{NO_CAP, Touch, merged};
use super::tally::{ALWAYS, Rule};

/// A cap that a pod puts on a counter of its node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cap {
    pub(super) counter: usize,
    pub(super) limit: Limit,
    pub(super) until: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Limit {
    /// No pod but this one may add to it.
    Alone,
    AtMost(u32),
}

/// A pod's need for a partner on its node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Want {
    pub(crate) counter: usize,
    pub(crate) until: usize,
    /// Whether the pod is such a partner itself.
    pub(crate) is_own: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Role {
    pub(crate) rules: Vec<Rule>,
    /// The tallies that it counts in. Its domain under each must be fixed before the launch.
    pub(crate) feeds: Vec<usize>,
    /// Tallies of running pods that repel it. They stay as they are, so it may leave the other domains open.
    pub(crate) shuns: Vec<usize>,
    pub(crate) wants: Vec<Want>,
    /// Whether a pending pod wants a partner like it.
    pub(crate) is_wanted: bool,
    pub(super) adds: Vec<usize>,
    pub(super) caps: Vec<Cap>,
}

impl Role {
    pub(crate) fn touches(&self, dropped: usize) -> Vec<Touch> {
        let (kept, given_up): (Vec<&Cap>, Vec<&Cap>) = self.caps.iter().partition(|cap| dropped <= cap.until);
        // A pod that has given up a preference does not count for it either, or its peers would still shut it out.
        let adds = || self.adds.iter().copied().filter(|&counter| given_up.iter().all(|cap| cap.counter != counter));
        let capping = kept.into_iter().map(|&Cap { counter, limit, .. }| {
            let cap = match limit {
                Limit::Alone => u32::from(adds().any(|added| added == counter)),
                Limit::AtMost(cap) => cap,
            };
            Touch { counter, adds: 0, cap }
        });
        merged(adds().map(|counter| Touch { counter, adds: 1, cap: NO_CAP }).chain(capping).collect())
    }

    /// What its preferences add to the touches that it has without them.
    pub(crate) fn wishful_touches(&self) -> Vec<Touch> {
        let mut touches = self.touches(0);
        touches.retain(|touch| self.caps.iter().any(|cap| cap.counter == touch.counter && cap.until != ALWAYS));
        touches
    }

    /// Whether other pods' places may rest on this one getting its own.
    pub(crate) fn is_counted_on(&self) -> bool {
        !self.feeds.is_empty() || self.is_wanted
    }
}
