//! What earlier rounds have learnt about how many pods the limits and reservations allow.
//!
//! Domains are settled before packing, assuming that each pod will get its node. Where one does not, the round is run
//! again with a cap that keeps the pod from counting on it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::placement::NewNodePlacement;
use crate::collections::FxIndexMap;
use crate::offerings::OfferingSet;
use crate::pass::Pass;

/// For this many rounds a spread gets a total, which it then shares out evenly. A cap on each of its domains would
/// freeze whatever uneven share the packer happened to leave it.
const EVEN_ROUNDS: usize = 3;
/// Among more pods than this, some spread would try another domain in every round, at the expense of another. So after
/// the even rounds they all keep to the domains that they have got.
const MANY_PODS: usize = 500;
/// From here on, a class that falls short gets no new node at all.
const CAPPED_ROUNDS: usize = 24;
/// From here on, no class that others count on does. That ends it.
const ALL_ROUNDS: usize = 28;

#[derive(Clone, Debug, Default)]
pub(crate) struct NewNodeCaps {
    round: usize,
    attempts: FxHashMap<(usize, usize), u32>,
    choices: FxHashMap<(usize, usize, OfferingSet), u32>,
    /// The attempts that get nothing of a choice that `choices` does not list.
    settled: FxHashSet<(usize, usize)>,
    barred: FxHashSet<usize>,
    /// How many pods more than its skew a new node may hold of a spread over host names.
    pub(super) host_excess: u32,
}

impl NewNodeCaps {
    /// Caps under which these classes get new nodes only once they have dropped every preference.
    pub(crate) fn without_preferences(pass: &Pass, classes: &[usize]) -> Self {
        let mut caps = Self::default();
        for &class in classes {
            let relaxation = &pass.relaxations[class];
            let all_dropped = relaxation.last().map_or(0, |step| step.dropped);
            let with_preferences = (0..relaxation.len()).filter(|&step| relaxation[step].dropped < all_dropped);
            caps.attempts.extend(with_preferences.map(|step| ((class, step), 0)));
        }
        caps
    }

    /// The same caps, and at most so many pods of each of these classes on new nodes. A spread that then falls short
    /// in some domain may make up for it in another.
    pub(crate) fn with_totals(&self, pass: &Pass, totals: impl Iterator<Item = (usize, u32)>) -> Self {
        let mut caps = Self { round: EVEN_ROUNDS, ..self.clone() };
        for (class, total) in totals {
            (0..pass.relaxations[class].len()).for_each(|step| _ = caps.attempts.entry((class, step)).or_insert(total));
        }
        caps
    }

    pub(crate) fn with_host_excess(&self, host_excess: u32) -> Self {
        Self { host_excess, ..self.clone() }
    }

    pub(super) fn is_first_round(&self) -> bool {
        self.round == 0
    }

    pub(super) fn of_attempt(&self, class: usize, step: usize) -> Option<u32> {
        if self.barred.contains(&class) { Some(0) } else { self.attempts.get(&(class, step)).copied() }
    }

    pub(super) fn of_choice(&self, class: usize, step: usize, offerings: OfferingSet) -> Option<u32> {
        let listed = self.choices.get(&(class, step, offerings)).copied();
        listed.or_else(|| self.settled.contains(&(class, step)).then_some(0))
    }

    /// Learns from each placement and whether it got a node. Returns whether the round must be run again: it need not
    /// be if nothing rests on the pods that were left, and they have nowhere else to go.
    pub(crate) fn tighten(&mut self, pass: &Pass, outcomes: impl Iterator<Item = (NewNodePlacement, bool)>) -> bool {
        // For each placement, the pods left out and the pods packed.
        let mut counts: FxIndexMap<NewNodePlacement, [u32; 2]> = FxIndexMap::default();
        outcomes.for_each(|(placement, is_packed)| counts.entry(placement).or_default()[usize::from(is_packed)] += 1);

        // A pod left out matters if rules tie it to others, or if a later step might place it.
        let is_tied = |class: usize| {
            let pod_topology = &pass.topology.of_class[class];
            pod_topology.is_counted_on() || !pod_topology.host_affinities.is_empty() || !pod_topology.rules.is_empty()
        };
        let must_finish = self.round >= ALL_ROUNDS || pass.progress.is_stopped();
        let matters = |placement: &NewNodePlacement| {
            is_tied(placement.class) || (!must_finish && placement.step + 1 < pass.relaxations[placement.class].len())
        };
        let short: Vec<_> = counts.iter().filter(|(placement, [left, _])| *left > 0 && matters(placement)).collect();

        // Cap each such placement at what was packed. Later rounds cap more bluntly, so that the loop ends.
        let mut packed_at: FxHashMap<(usize, usize), u32> = FxHashMap::default();
        counts.iter().for_each(|(placement, [_, packed])| {
            *packed_at.entry((placement.class, placement.step)).or_default() += packed
        });
        let spreads = |class: usize, step: usize| {
            pass.topology.of_class[class].spreads_over_domains(pass.relaxations[class][step].dropped)
        };
        for &(&NewNodePlacement { class, step, offerings }, &[_, packed]) in &short {
            if self.round >= CAPPED_ROUNDS {
                self.barred.insert(class);
            } else if spreads(class, step) && self.round < EVEN_ROUNDS {
                self.attempts.insert((class, step), packed_at.get(&(class, step)).copied().unwrap_or(0));
            } else {
                self.choices.insert((class, step, offerings), packed);
            }
        }
        if self.round >= EVEN_ROUNDS && pass.snapshot.pending.len() > MANY_PODS {
            self.choices
                .retain(|&(class, step, _), _| !(spreads(class, step) && packed_at.contains_key(&(class, step))));
            for (placement, &[_, packed]) in counts.iter().filter(|(it, _)| spreads(it.class, it.step)) {
                self.choices.insert((placement.class, placement.step, placement.offerings), packed);
                self.settled.insert((placement.class, placement.step));
            }
        }
        if must_finish {
            self.barred.extend((0..pass.classes.len()).filter(|&class| is_tied(class)));
        }
        self.round += 1;
        !short.is_empty()
    }
}
