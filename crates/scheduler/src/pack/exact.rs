//! The cheapest packing of a few units, by dynamic programming over their subsets and over what is left of the quotas.

use super::subsets::Subsets;
use super::tier::{Bin, Entry, TierProblem};
use crate::collections::FxIndexMap;
use crate::quotas::Remaining;

/// The most nodes that are tried where quotas are short. Each amount that may be left multiplies the work.
const MOST_STEPS: usize = 200_000;

/// Of two packings at one price, the one with fewer nodes wins.
const PER_NODE: f64 = 1e-12;

/// Charges the nodes to `quota_left`. `None` if there are too many units, or if no packing is within the quotas.
pub(super) fn solve(tier: &TierProblem, remaining: &[Entry], quota_left: &mut Remaining) -> Option<Vec<Bin>> {
    let subsets = Subsets::of(remaining.iter().map(|entry| entry.count))?;
    let bin = |subset: usize| {
        let entries = remaining.iter().zip(subsets.counts(subset)).map(|(entry, count)| Entry { count, ..*entry });
        tier.together(&entries.filter(|entry| entry.count > 0).collect::<Vec<_>>())
    };
    let bins: Vec<Option<Bin>> = (0..subsets.count).map(bin).collect();
    // Quotas seldom run out, and the search is far smaller if they cannot.
    [false, true].into_iter().find_map(|tracks_quotas| {
        let options = |bin: &Bin| options(tier, bin, quota_left, tracks_quotas);
        let options = bins.iter().map(|bin| bin.as_ref().map_or(Vec::new(), options)).collect();
        let tables = [(quota_left.clone(), vec![None; subsets.count])].into_iter().collect();
        let mut search = Search { tier, subsets: &subsets, options, tables, tracks_quotas, steps: 0 };
        let (mut chosen, mut subset, mut table, mut left) = (Vec::new(), subsets.count - 1, 0, quota_left.clone());
        while subset > 0 {
            let Solution { first, bin_type, .. } =
                search.best(subset, table).filter(|solution| solution.cost.is_finite())?;
            let charges = &tier.bin_types[bin_type].buyable.charges;
            left.allows(charges).then(|| left.charge(charges))?;
            (subset, table) = (subset - first, search.after(table, bin_type)?);
            chosen.push(Bin { bin_type, ..bins[first].clone()? });
        }
        *quota_left = left;
        Some(chosen)
    })
}

/// The types worth trying for a bin, each with its cost. A costlier one is of use only if it takes less of a quota.
fn options(tier: &TierProblem, bin: &Bin, quota_left: &Remaining, tracks_quotas: bool) -> Vec<(usize, f64)> {
    let mut options: Vec<(usize, f64)> = Vec::new();
    let Some(first) = bin.entries.first() else { return options };
    for (index, bin_type) in tier.bin_types_in(tier.items[first.item].set_id) {
        let charges = &bin_type.buyable.charges;
        let is_covered = |&(quota, amount): &(usize, i64)| charges.iter().any(|it| it.0 == quota && it.1 >= amount);
        let dominates = |&(cheaper, _): &(usize, f64)| tier.bin_types[cheaper].buyable.charges.iter().all(is_covered);
        if tier.holds(bin_type, bin) && quota_left.allows(charges) && !options.iter().any(dominates) {
            options.push((index, bin_type.cost * tier.size_penalty.factor(bin.pods.into()) + PER_NODE));
            if charges.is_empty() || !tracks_quotas {
                break;
            }
        }
    }
    options
}

/// The least cost of a subset, and its first node.
#[derive(Clone, Copy)]
struct Solution {
    cost: f64,
    first: usize,
    bin_type: usize,
}

struct Search<'s> {
    tier: &'s TierProblem<'s>,
    subsets: &'s Subsets,
    /// For each subset.
    options: Vec<Vec<(usize, f64)>>,
    /// For each state of the quotas, the solution for each subset.
    tables: FxIndexMap<Remaining, Vec<Option<Solution>>>,
    tracks_quotas: bool,
    steps: usize,
}

impl Search<'_> {
    /// `None` past the limit of work.
    fn best(&mut self, subset: usize, table: usize) -> Option<Solution> {
        let mut best = Solution { cost: if subset == 0 { 0.0 } else { f64::INFINITY }, first: 0, bin_type: 0 };
        if let Some(known) = self.tables[table][subset].or((subset == 0).then_some(best)) {
            return Some(known);
        }
        for first in self.subsets.first_nodes(subset) {
            for option in 0..self.options[first].len() {
                let (bin_type, cost) = self.options[first][option];
                self.steps = Some(self.steps + 1).filter(|steps| *steps <= MOST_STEPS)?;
                if let Some(next) = (cost < best.cost).then(|| self.after(table, bin_type)).flatten() {
                    let cost = cost + self.best(subset - first, next)?.cost;
                    best = if cost < best.cost { Solution { cost, first, bin_type } } else { best };
                }
            }
        }
        self.tables[table][subset] = Some(best);
        Some(best)
    }

    /// The table for the quotas that are left after a node of this type, if they allow one.
    fn after(&mut self, table: usize, bin_type: usize) -> Option<usize> {
        let charges = &self.tier.bin_types[bin_type].buyable.charges;
        if charges.is_empty() || !self.tracks_quotas {
            return Some(table);
        }
        let mut left =
            self.tables.get_index(table).map(|(quota_left, _)| quota_left).filter(|it| it.allows(charges))?.clone();
        left.charge(charges);
        let entry = self.tables.entry(left);
        let next = entry.index();
        entry.or_insert_with(|| {
            self.steps += self.subsets.count / 8;
            vec![None; self.subsets.count]
        });
        Some(next)
    }
}
