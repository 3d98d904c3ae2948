//! Packs when limits or reservations do not stretch to every pod. The aim is then the most pods, the most important
//! first, and price comes last.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::exact;
use super::greedy::{PackParams, Packer};
use super::problem::{BuyableNode, ItemSpec};
use super::search::topped_up;
use super::tier::{Bin, Entry, TierProblem, merged};
use crate::progress::Progress;
use crate::quotas::Remaining;

/// Past this much work, and this much more for each unit, the ranks that are left only get what remains.
const MOST_STEPS: usize = 50_000_000;
const MOST_STEPS_PER_UNIT: usize = 1000;
/// What remains is offered to this many entries at a time, so that the packer's order does not undo theirs.
const ENTRIES_AT_A_TIME: usize = 64;
/// The most entries that are packed exactly, one by one.
const MOST_PARTS: usize = 6;
/// What a dollar an hour weighs against using up a whole quota.
const PRICE_WEIGHT: f64 = 1e-6;

/// Who is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Precedence {
    /// Pods with nowhere else to go, in the hope that the others' fallbacks hold them all.
    Need,
    Priority,
}

/// An entry of one of the problems that share the quotas.
#[derive(Clone, Copy)]
struct Units {
    problem: usize,
    entry: Entry,
}

impl Units {
    fn counting(self, count: u32) -> Self {
        Self { entry: Entry { count, ..self.entry }, ..self }
    }
}

/// The nodes for each of the problems, which are of one tier and share `quota_left`.
pub(super) fn pack_within_quotas(
    tiers: &[TierProblem],
    quota_left: &mut Remaining,
    precedence: Precedence,
    progress: &Progress,
) -> Vec<Vec<Bin>> {
    let packers = tiers.iter().map(|tier| packer_for_quotas(tier, quota_left, progress)).collect();
    let mut trials = Trials { packers, last: vec![(Vec::new(), Rc::default()); tiers.len()], steps: 0 };
    let all_units: usize = tiers.iter().flat_map(|tier| &tier.wanted).map(|entry| entry.count as usize).sum();
    let most_steps = MOST_STEPS + MOST_STEPS_PER_UNIT * all_units;

    // For each rank, bisect for the most units that can be packed together with those admitted before.
    let (mut admitted, mut rejected) = (Vec::new(), Vec::new());
    let mut best = (vec![Rc::default(); tiers.len()], quota_left.clone());
    for turns in ranks(tiers, precedence) {
        // Units up to `low` are known to fit, and none from `high` on does.
        let (mut low, mut high) = (0, turns.iter().flatten().map(|it| u64::from(it.entry.count)).sum::<u64>() + 1);
        let mut units = high - 1;
        while high - low > 1 && trials.steps < most_steps && !progress.is_stopped() {
            match trials.pack_all(admitted.iter().copied().chain(split(&turns, units).0), quota_left) {
                Some(packed) => (low, best) = (units, packed),
                None => high = units,
            }
            units = low.midpoint(high);
        }
        let (taken, rest) = split(&turns, low);
        admitted.extend(taken);
        rejected.push(rest);
    }

    // A rejected unit may still fit spare room, or a node that takes none of the quota that ran out.
    let mut bins: Vec<Vec<Bin>> = best.0.iter().map(|bins| bins.to_vec()).collect();
    *quota_left = best.1;
    for some in rejected.iter_mut().flat_map(|rest| rest.chunks_mut(ENTRIES_AT_A_TIME)) {
        some.sort_by_key(|units| units.problem);
        for own in some.chunk_by(|a, b| a.problem == b.problem) {
            let (problem, mut rest) = (own[0].problem, own.iter().map(|units| units.entry).collect());
            for bin in &mut bins[problem] {
                *bin = topped_up(&tiers[problem], bin, &mut rest).unwrap_or_else(|| std::mem::take(bin));
            }
            bins[problem].extend(trials.packers[problem].pack(merged(rest), quota_left, PackParams::DEFAULT).bins);
        }
    }
    bins
}

/// To it a node costs the largest share that it takes of any quota, so that the quotas hold the most pods.
fn packer_for_quotas<'t>(tier: &'t TierProblem, quota_left: &Remaining, progress: &'t Progress) -> Packer<'t> {
    let largest_share = |charges: &[(usize, i64)]| {
        charges.iter().map(|&(quota, amount)| amount as f64 / quota_left.0[quota].max(1) as f64).fold(0.0, f64::max)
    };
    let costs: Vec<f64> = tier
        .bin_types
        .iter()
        .map(|bin_type| largest_share(&bin_type.buyable.charges) + PRICE_WEIGHT * bin_type.worth)
        .collect();
    Packer::with_costs(tier, costs.clone(), &costs, progress)
}

/// The units in ranks, by who is served first. A rank is in turns, and small pods go first, since more of them fit.
fn ranks(tiers: &[TierProblem], precedence: Precedence) -> Vec<Vec<Vec<Units>>> {
    let spec = |Units { problem, entry }: &Units| -> &ItemSpec {
        &tiers[*problem].problem.items[tiers[*problem].items[entry.item].index].spec
    };
    // The zones of a spread are served side by side whatever their prices, since one that is left short holds the others
    // back. So pods that are counted on take one turn with all others of their size.
    let shared_turn = |units: &Units| spec(units).is_counted_on.then(|| spec(units).size);
    let (mut queue, mut weights) = (Vec::new(), FxHashMap::default());
    for (problem, tier) in tiers.iter().enumerate() {
        // With one of these, an item can do without the quotas.
        let this_tier = tier.bin_types.first().map(|bin_type| bin_type.buyable.tier);
        let is_fallback = |buyable: &&BuyableNode| Some(buyable.tier) > this_tier || buyable.charges.is_empty();
        let fallbacks: Vec<_> = tier.problem.buyables.iter().filter(is_fallback).collect();
        for &entry in &tier.wanted {
            let (units, item) = (Units { problem, entry }, &tier.items[entry.item]);
            let can_yield = fallbacks.iter().any(|it| tier.problem.takes(it, &tier.problem.items[item.index]));
            let yields_to_all = can_yield && precedence == Precedence::Need;
            let rank = (yields_to_all, Reverse(spec(&units).priority), can_yield, !spec(&units).goes_first);
            let per_pod = item.weight / f64::from(item.pods);
            let weight = shared_turn(&units).map_or(per_pod, |size| *weights.entry(size).or_insert(per_pod));
            queue.push((rank, weight, units));
        }
    }
    queue.sort_by(|a, b| {
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then_with(|| shared_turn(&a.2).cmp(&shared_turn(&b.2)))
    });
    let in_turns = |rank: &[(_, f64, Units)]| {
        let turns = rank.chunk_by(|a, b| shared_turn(&a.2).is_some() && shared_turn(&a.2) == shared_turn(&b.2));
        turns.map(|turn| turn.iter().map(|(.., units)| *units).collect()).collect()
    };
    queue.chunk_by(|a, b| a.0 == b.0).map(in_turns).collect()
}

/// Tries whether some units fit the quotas.
struct Trials<'t> {
    /// For each problem.
    packers: Vec<Packer<'t>>,
    /// For each problem, the entries that last fitted, and their nodes. One trial differs from the next in few problems.
    last: Vec<(Vec<Entry>, Rc<[Bin]>)>,
    steps: usize,
}

impl Trials<'_> {
    /// The nodes of each problem and what they leave of the quotas, if every unit gets one.
    fn pack_all(
        &mut self,
        units: impl Iterator<Item = Units>,
        quotas: &Remaining,
    ) -> Option<(Vec<Rc<[Bin]>>, Remaining)> {
        let (mut by_problem, mut left) = (vec![Vec::new(); self.packers.len()], quotas.clone());
        units.for_each(|units| by_problem[units.problem].push(units.entry));
        for ((entries, packer), last) in by_problem.into_iter().map(merged).zip(&mut self.packers).zip(&mut self.last) {
            self.steps += entries.len() + last.1.len();
            if let Some(after) = (last.0 == entries).then(|| charged(packer.tier, &last.1, &left)).flatten() {
                left = after;
                continue;
            }
            let (mut after, steps) = (left.clone(), packer.steps);
            let packing = packer.pack(entries.clone(), &mut after, PackParams::DEFAULT);
            self.steps += packer.steps - steps;
            // The best node first may leave a rest of the quota that no type fits, as a node of 6 cores does of 8.
            let greedy = packing.left.is_empty().then_some((packing.bins, after));
            let (bins, after) = greedy.or_else(|| pack_exactly(packer.tier, &entries, &left))?;
            (*last, left) = ((entries, bins.into()), after);
        }
        Some((self.last.iter().map(|(_, bins)| bins.clone()).collect(), left))
    }
}

/// What the nodes leave of the quotas, if those allow them.
fn charged(tier: &TierProblem, bins: &[Bin], quotas: &Remaining) -> Option<Remaining> {
    let mut left = quotas.clone();
    for charges in bins.iter().map(|bin| &tier.bin_types[bin.bin_type].buyable.charges) {
        left.allows(charges).then(|| left.charge(charges))?;
    }
    Some(left)
}

/// All the entries at once or, where they are too many for that, one by one, as the zones of a spread share no node.
fn pack_exactly(tier: &TierProblem, entries: &[Entry], quota_left: &Remaining) -> Option<(Vec<Bin>, Remaining)> {
    let in_parts_of = |size: usize| {
        let (mut bins, mut left) = (Vec::new(), quota_left.clone());
        for part in entries.chunks(size) {
            bins.extend(exact::solve(tier, part, &mut left)?);
        }
        Some((bins, left))
    };
    in_parts_of(entries.len().max(1)).or_else(|| (2..=MOST_PARTS).contains(&entries.len()).then(|| in_parts_of(1))?)
}

/// The first so many units, and the rest. The entries of one turn give a unit each, round after round.
fn split(turns: &[Vec<Units>], mut units: u64) -> (Vec<Units>, Vec<Units>) {
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for turn in turns {
        // What a small entry cannot use of its share goes to the larger ones.
        let mut entries = turn.clone();
        entries.sort_by_key(|it| it.entry.count);
        for (index, &own) in entries.iter().enumerate() {
            let share = units.div_ceil((entries.len() - index) as u64);
            let count = u32::try_from(share).unwrap_or(u32::MAX).min(own.entry.count);
            units -= u64::from(count);
            first.extend((count > 0).then(|| own.counting(count)));
            rest.extend((count < own.entry.count).then(|| own.counting(own.entry.count - count)));
        }
    }
    (first, rest)
}
