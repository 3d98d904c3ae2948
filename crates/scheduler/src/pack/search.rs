//! Improves a packing: empty a few nodes, move what fits into the others, and pack the rest anew.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::fill::FillParams;
use super::greedy::{PackParams, Packer};
use super::tier::{Bin, Entry, TierProblem, merged};
use crate::progress::Progress;
use crate::quotas::Remaining;

/// The most nodes whose spare room one trial looks at.
const NEIGHBOURS: usize = 24;
/// Within this share of the fractional optimum, there is nothing left to look for.
const CLOSE_ENOUGH: f64 = 0.004;
/// A packing this far from it gets all of its steps. A closer one has less to gain, and gets fewer.
const WIDE_GAP: f64 = 0.04;
/// A trial that costs no more is taken, since it moves the spare room around.
const LEEWAY: f64 = 1e-9;

struct Search<'s, 'f> {
    packer: &'s mut Packer<'f>,
    random: SmallRng,
    /// Of one unit of each item, at the prices for all items together.
    values: Vec<f64>,
    /// What each bin type costs, or for a slot or a stock, what it could save.
    paid: Vec<f64>,
    /// Each with the cost that its load does not account for; the most wasteful first.
    bins: Vec<(f64, Bin)>,
    quota_left: Remaining,
}

/// Spends up to `steps`. The bins must have been charged to `quota_left`.
pub(super) fn improve(
    packer: &mut Packer,
    bins: &mut Vec<Bin>,
    quota_left: &mut Remaining,
    steps: usize,
    progress: &Progress,
) {
    let tier = packer.tier;

    // Price all items together, to know how much each node wastes and what the best packing could cost.
    let all = merged(bins.iter().flat_map(|bin| bin.entries.iter().copied()));
    let mut whole = quota_left.clone();
    bins.iter().for_each(|bin| whole.refund(&tier.bin_types[bin.bin_type].buyable.charges));
    packer.pricer.update(tier, &all, &whole);
    let values: Vec<f64> = tier.items.iter().map(|item| packer.pricer.value(item)).collect();
    let ideal = packer.pricer.lower_bound() * (1.0 + CLOSE_ENOUGH);
    let paid =
        tier.bin_types.iter().map(|it| (it.cost + packer.pricer.stock_price(it)).max(packer.pricer.room(it))).collect();
    let (start, mut cost) = (packer.steps, tier.total(bins));

    // The seed is fixed, so that equal snapshots give equal plans.
    let mut search = Search {
        packer,
        random: SmallRng::seed_from_u64(0),
        values,
        paid,
        bins: Vec::new(),
        quota_left: quota_left.clone(),
    };
    bins.drain(..).for_each(|bin| search.insert(bin));

    // A packing that is close to the bound has little to gain, and gets fewer steps.
    let steps = (steps as f64 * ((cost / ideal - 1.0) / WIDE_GAP).clamp(0.0, 1.0).powi(2)) as usize;
    while search.packer.steps - start < steps && cost > ideal && !progress.is_stopped() {
        if let Some(trial) = search.trial() {
            cost += trial.change;
            search.accept(trial);
        }
    }
    *quota_left = search.quota_left;
    *bins = search.bins.into_iter().map(|(_, bin)| bin).collect();
}

/// Moves what it can off paid nodes and into slots that are still free.
pub(super) fn use_slots(packer: &mut Packer, bins: &mut Vec<Bin>, quota_left: &mut Remaining) {
    let tier = packer.tier;
    let free: Vec<_> = tier.bin_types.iter().filter(|bin_type| bin_type.is_free).collect();
    for bin in std::mem::take(bins) {
        if !tier.bin_types[bin.bin_type].is_free && free.iter().any(|it| quota_left.allows(&it.buyable.charges)) {
            let mut left = quota_left.clone();
            left.refund(&tier.bin_types[bin.bin_type].buyable.charges);
            let packing = packer.pack(merged(bin.entries.iter().copied()), &mut left, PackParams::DEFAULT);
            if packing.left.is_empty() && tier.total(&packing.bins) < tier.cost(&bin) {
                *quota_left = left;
                bins.extend(packing.bins);
                continue;
            }
        }
        bins.push(bin);
    }
}

fn worth(values: &[f64], entries: &[Entry]) -> f64 {
    entries.iter().map(|entry| values[entry.item] * f64::from(entry.count)).sum()
}

/// Bins that replace others.
struct Trial {
    removed: Vec<usize>,
    added: Vec<Bin>,
    quota_left: Remaining,
    change: f64,
}

impl Search<'_, '_> {
    fn insert(&mut self, bin: Bin) {
        let waste = self.paid[bin.bin_type] - worth(&self.values, &bin.entries);
        let position = self.bins.partition_point(|(other, _)| *other >= waste);
        self.bins.insert(position, (waste, bin));
    }

    fn accept(&mut self, Trial { mut removed, added, quota_left, .. }: Trial) {
        removed.sort_unstable();
        removed.into_iter().rev().for_each(|position| drop(self.bins.remove(position)));
        added.into_iter().for_each(|bin| self.insert(bin));
        self.quota_left = quota_left;
    }

    /// Positions of distinct bins; wasteful ones more often than others.
    fn sample(&mut self, count: usize, taken: &[usize]) -> Vec<usize> {
        let mut sampled = Vec::with_capacity(count);
        while sampled.len() < count.min(self.bins.len() - taken.len()) {
            let mut position = (self.random.random::<f64>().powi(2) * self.bins.len() as f64) as usize;
            while sampled.contains(&position) || taken.contains(&position) {
                position = (position + 1) % self.bins.len();
            }
            sampled.push(position);
        }
        sampled
    }

    fn fill_params(&mut self) -> FillParams {
        let mut bits = || self.random.random::<u64>();
        let skipped = bits() & bits() & if bits() % 2 == 0 { bits() } else { u64::MAX };
        FillParams {
            tolerance: self.random.random_range(0.03..0.4),
            share_multiple: self.random.random_range(0.5..4.0),
            urgency: self.random.random_range(0.3..1.0),
            skipped,
            by_value_from: self.random.random_range(2..=4),
        }
    }

    fn trial(&mut self) -> Option<Trial> {
        let tier = self.packer.tier;

        // Empty a few nodes, the wasteful ones most often.
        let most = if self.random.random_bool(0.6) { 10 } else { 3 };
        let count = self.random.random_range(1..=most);
        let mut removed = self.sample(count, &[]);
        let mut quota_left = self.quota_left.clone();
        let emptied = || removed.iter().map(|&position| &self.bins[position].1);
        emptied().for_each(|bin| quota_left.refund(&tier.bin_types[bin.bin_type].buyable.charges));
        let mut loose = merged(emptied().flat_map(|bin| bin.entries.iter().copied()));
        let mut freed: f64 = emptied().map(|bin| tier.cost(bin)).sum();

        // Spare room on other nodes is paid for already, so use it first.
        let mut added = Vec::new();
        for position in self.sample(NEIGHBOURS, &removed) {
            let bin = &self.bins[position].1;
            self.packer.steps += loose.len() / 2 + 5;
            if let Some(fuller) = topped_up(tier, bin, &mut loose) {
                self.packer.steps += 2 * fuller.entries.len();
                freed -= tier.cost(&fuller) - tier.cost(bin);
                removed.push(position);
                added.push(fuller);
            }
        }

        // Pack the rest with varied parameters, or each trial would rebuild the same nodes.
        self.packer.steps += 50;
        let params = PackParams {
            fill: self.fill_params(),
            tries: self.random.random_range(2..=6),
            ceiling: freed + LEEWAY,
            slots_first: !tier.has_slots || self.random.random_bool(0.5),
        };
        let packing = self.packer.pack(loose, &mut quota_left, params);
        let change = tier.total(&packing.bins) - freed;
        added.extend(packing.bins);
        (packing.left.is_empty() && change <= LEEWAY).then_some(Trial { removed, added, quota_left, change })
    }
}

/// The bin with as much of `loose` as it has room for, if it has room for any.
pub(super) fn topped_up(tier: &TierProblem, bin: &Bin, loose: &mut Vec<Entry>) -> Option<Bin> {
    let bin_type = &tier.bin_types[bin.bin_type];
    let (mut room, mut fuller, mut occupancy) = (bin_type.room.minus(&bin.load), None, None);
    for entry in loose.iter_mut() {
        let item = &tier.items[entry.item];
        if !(item.size.fits(&room) && bin_type.set_ids.contains(item.set_id)) {
            continue;
        }
        let mut count = entry.count.min(item.size.times_in(&room));
        if !item.updates.is_empty() {
            let occupancy = occupancy.get_or_insert_with(|| tier.occupancy(&bin.entries));
            count = count.min(occupancy.room_for(item.updates));
            occupancy.add(if count > 0 { item.updates } else { &[] }, count);
        }
        if count > 0 {
            fuller.get_or_insert_with(|| bin.clone()).add(Entry { count, ..*entry }, item);
            room = room.minus(&item.size.times(count));
            entry.count -= count;
        }
    }
    let fuller: Bin = fuller?;
    loose.retain(|entry| entry.count > 0);
    Some(Bin { entries: merged(fuller.entries), ..fuller })
}
