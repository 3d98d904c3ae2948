//! What the topology rules make of one pending pod.

use super::domain_counts::{ALWAYS, Rule, RuleKind};
use super::occupancy::{CounterUpdate, NO_CAP, merged};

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
    Spread(HostSpread),
}

/// A spread constraint over host names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostSpread {
    pub(crate) counter: usize,
    pub(crate) max_skew: u32,
    pub(crate) min_domains: u32,
    pub(super) honors_taints: bool,
    /// The nodes that count, if not all do.
    pub(super) filter: Option<usize>,
}

/// The attach limit that a pod with a shared volume must keep on a new node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedAttachments {
    pub(crate) counter: usize,
    /// The driver's dimension.
    pub(crate) dimension: usize,
    /// How many volumes of the driver the pod has, shared or not.
    pub(crate) volumes: u32,
}

/// A pod's need for a partner on its node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostAffinity {
    pub(crate) counter: usize,
    pub(crate) until: usize,
    /// Whether the pod is such a partner itself.
    pub(crate) matches_self: bool,
    /// Whether the partners are the pods that share a volume. The first of those needs none, whatever its other rules.
    pub(crate) is_volume: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PodTopology {
    pub(crate) rules: Vec<Rule>,
    /// The domain counts that it adds to. Its domain under each must be fixed before the launch.
    pub(crate) counted_in: Vec<usize>,
    /// The counts of running pods that repel it. They cannot change, so it may leave the other domains open.
    pub(crate) repelled_by: Vec<usize>,
    pub(crate) host_affinities: Vec<HostAffinity>,
    /// Whether it is a partner for the host affinity of a pending pod.
    pub(crate) is_affinity_target: bool,
    pub(crate) shared_attachments: Vec<SharedAttachments>,
    pub(super) volume_updates: Vec<CounterUpdate>,
    pub(super) adds: Vec<usize>,
    pub(super) caps: Vec<Cap>,
}

impl PodTopology {
    /// What the pod does to a new node. That starts empty, so the emptiest host of a spread holds no pod.
    pub(crate) fn updates(&self, dropped: usize) -> Vec<CounterUpdate> {
        self.updates_with(dropped, |spread| spread.max_skew)
    }

    /// The same, with the cap that each spread over host names puts on its counter.
    pub(crate) fn updates_with(
        &self,
        dropped: usize,
        mut cap_of: impl FnMut(&HostSpread) -> u32,
    ) -> Vec<CounterUpdate> {
        let (kept, given_up): (Vec<&Cap>, Vec<&Cap>) = self.caps.iter().partition(|cap| dropped <= cap.until);
        // A pod that has given up a preference does not count for it either, or its peers would still shut it out.
        let adds = || self.adds.iter().copied().filter(|&counter| given_up.iter().all(|cap| cap.counter != counter));
        let capping = kept.into_iter().map(|&Cap { counter, limit, .. }| {
            let cap = match limit {
                Limit::Alone => u32::from(adds().any(|added| added == counter)),
                Limit::Spread(spread) => cap_of(&spread),
            };
            CounterUpdate::new(counter, 0, cap)
        });
        let adding = adds().map(|counter| CounterUpdate::new(counter, 1, NO_CAP));
        merged(adding.chain(capping).chain(self.volume_updates.iter().copied()).collect())
    }

    /// The spreads over host names that are left once so many preferences are dropped.
    pub(crate) fn host_spreads(&self, dropped: usize) -> impl Iterator<Item = HostSpread> {
        self.caps.iter().filter(move |cap| dropped <= cap.until).filter_map(|cap| match cap.limit {
            Limit::Spread(spread) => Some(spread),
            Limit::Alone => None,
        })
    }

    /// Whether a spread over another key than the host name is left once so many preferences are dropped.
    pub(crate) fn spreads_over_domains(&self, dropped: usize) -> bool {
        self.rules.iter().any(|rule| matches!(rule.kind, RuleKind::Spread { .. }) && dropped <= rule.until)
    }

    /// What its preferences add to the updates that it has without them.
    pub(crate) fn preferred_updates(&self) -> Vec<CounterUpdate> {
        let mut updates = self.updates_with(0, |_| NO_CAP);
        updates.retain(|update| self.caps.iter().any(|cap| cap.counter == update.counter && cap.until != ALWAYS));
        updates
    }

    pub(crate) fn adds_to(&self, counter: usize) -> bool {
        self.adds.contains(&counter)
    }

    /// The counters of its node that it adds to.
    pub(crate) fn added_counters(&self) -> &[usize] {
        &self.adds
    }

    /// Whether it matters, to this pod or to others, which pods share its node.
    pub(crate) fn has_host_rules(&self) -> bool {
        !(self.adds.is_empty()
            && self.caps.is_empty()
            && self.volume_updates.is_empty()
            && self.host_affinities.is_empty())
    }

    /// Whether other pods' places may rest on this one getting its own.
    pub(crate) fn is_counted_on(&self) -> bool {
        !self.counted_in.is_empty() || self.is_affinity_target
    }
}
