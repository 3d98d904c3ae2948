//! What earlier rounds have learnt about how many pods the limits and reservations can bear.
//!
//! Domains are settled before packing, on the faith that each pod will get its node. Where one does not, the round is
//! run again with a cap that keeps the pod from counting on it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Ticket;
use crate::FxIndexMap;
use crate::pass::Pass;
use crate::shop::Region;
use crate::topology::Demand;

/// For this many rounds a spread gets a total, which it then shares out evenly. A cap on each of its sites would freeze
/// whatever lopsided share the packer happened to leave it.
const EVEN_ROUNDS: usize = 3;
/// From here on, a class that falls short gets no new node at all.
const PATIENT_ROUNDS: usize = 24;
/// From here on, no class that others count on does. That ends it.
const ALL_ROUNDS: usize = 28;

#[derive(Debug, Default)]
pub(crate) struct Caps {
    round: usize,
    stages: FxHashMap<(usize, usize), u32>,
    sites: FxHashMap<(usize, usize, Region), u32>,
    barred: FxHashSet<usize>,
}

impl Caps {
    /// Caps under which these classes get new nodes only once they have dropped every wish.
    pub(crate) fn without_wishes(pass: &Pass, classes: &[usize]) -> Self {
        let mut caps = Self::default();
        for &class in classes {
            let ladder = &pass.ladders[class];
            let wishes = ladder.last().map_or(0, |rung| rung.dropped);
            let wishful = (0..ladder.len()).filter(|&rung| ladder[rung].dropped < wishes);
            caps.stages.extend(wishful.map(|rung| ((class, rung), 0)));
        }
        caps
    }

    pub(super) fn of_stage(&self, class: usize, rung: usize) -> Option<u32> {
        if self.barred.contains(&class) { Some(0) } else { self.stages.get(&(class, rung)).copied() }
    }

    pub(super) fn of_site(&self, class: usize, rung: usize, region: Region) -> Option<u32> {
        self.sites.get(&(class, rung, region)).copied()
    }

    /// Learns from the tickets that were given out and whether each got a node. Returns whether the round must be run
    /// again: it need not be if nothing rests on the pods that were left, and they have nowhere else to go.
    pub(crate) fn tighten(&mut self, pass: &Pass, outcomes: impl Iterator<Item = (Ticket, bool)>) -> bool {
        let mut counts: FxIndexMap<Ticket, [u32; 2]> = FxIndexMap::default();
        outcomes.for_each(|(ticket, is_packed)| counts.entry(ticket).or_default()[usize::from(is_packed)] += 1);
        let is_tied = |class: usize| {
            let role = &pass.topology.roles[class];
            role.is_counted_on() || !role.wants.is_empty() || !role.rules.is_empty()
        };
        let is_hurried = self.round >= ALL_ROUNDS || pass.progress.is_stopped();
        let matters = |ticket: &Ticket| {
            is_tied(ticket.class) || (!is_hurried && ticket.rung + 1 < pass.ladders[ticket.class].len())
        };
        let short: Vec<_> = counts.iter().filter(|(ticket, [left, _])| *left > 0 && matters(ticket)).collect();
        let mut packed_at: FxHashMap<(usize, usize), u32> = FxHashMap::default();
        counts
            .iter()
            .for_each(|(ticket, [_, packed])| *packed_at.entry((ticket.class, ticket.rung)).or_default() += packed);
        for &(&Ticket { class, rung, region }, &[_, packed]) in &short {
            let rules = &pass.topology.roles[class].rules;
            let dropped = pass.ladders[class][rung].dropped;
            let spreads =
                rules.iter().any(|rule| matches!(rule.demand, Demand::Spread { .. }) && dropped <= rule.until);
            if self.round >= PATIENT_ROUNDS {
                self.barred.insert(class);
            } else if spreads && self.round < EVEN_ROUNDS {
                self.stages.insert((class, rung), packed_at.get(&(class, rung)).copied().unwrap_or(0));
            } else {
                self.sites.insert((class, rung, region), packed);
            }
        }
        if is_hurried {
            self.barred.extend((0..pass.classes.len()).filter(|&class| is_tied(class)));
        }
        self.round += 1;
        !short.is_empty()
    }
}
