//! Improves a packing by ruin and recreate: empty a few nodes, tuck what fits into the others, and pack the rest anew.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::fill::Style;
use super::floor::{Bin, Entry, Floor, heap};
use super::greedy::{Manner, Packer};
use crate::Progress;
use crate::budget::Funds;

/// The most nodes whose spare room one trial looks at.
const NEIGHBOURS: usize = 24;
/// Within this share of the fractional optimum, there is nothing left to look for.
const CLOSE_ENOUGH: f64 = 0.004;
/// At first a trial may cost this much more than the nodes that it replaces, which gets the search out of dead ends.
const WARMTH: f64 = 0.01;

struct Search<'s, 'f> {
    packer: &'s mut Packer<'f>,
    random: SmallRng,
    /// Of one unit of each piece, at the prices of the whole heap.
    values: Vec<f64>,
    /// Each with the cost that its load does not account for; the most wasteful first.
    bins: Vec<(f64, Bin)>,
    funds: Funds,
}

/// Spends about `steps`. The bins must have been paid for out of `funds`.
pub(super) fn improve(packer: &mut Packer, bins: &mut Vec<Bin>, funds: &mut Funds, steps: usize, progress: &Progress) {
    let floor = packer.floor;
    let all = heap(bins.iter().flat_map(|bin| bin.entries.iter().copied()));
    packer.prices.update(floor, &all);
    let values: Vec<f64> = floor.pieces.iter().map(|piece| packer.prices.value(piece)).collect();
    let has_slots = floor.shells.iter().any(|shell| shell.candidate.choice.is_reserved);
    let ideal = if has_slots { 0.0 } else { worth(&values, &all) * (1.0 + CLOSE_ENOUGH) };
    let (start, mut least) = (packer.steps, floor.total(bins));
    let mut search =
        Search { packer, random: SmallRng::seed_from_u64(0), values, bins: Vec::new(), funds: funds.clone() };
    bins.iter().for_each(|bin| search.insert(bin.clone()));
    let (mut cost, mut is_best_unsaved) = (least, false);
    while search.packer.steps - start < steps && least > ideal && !progress.is_stopped() {
        // Saving the best packing costs as much as its bins, so only a small one is allowed to wander from it.
        let cooling = 1.0 - (search.packer.steps - start) as f64 / steps as f64;
        let warmth = if search.bins.len() <= 4 * NEIGHBOURS { WARMTH * cooling } else { 0.0 };
        let Some(trial) = search.trial(warmth) else { continue };
        if trial.change > 0.0 && std::mem::take(&mut is_best_unsaved) {
            search.save(bins, funds);
        }
        cost += trial.change;
        search.accept(trial);
        if cost < least - 1e-9 {
            (least, is_best_unsaved) = (cost, true);
        }
    }
    if is_best_unsaved {
        search.save(bins, funds);
    }
}

fn worth(values: &[f64], entries: &[Entry]) -> f64 {
    entries.iter().map(|entry| values[entry.piece] * f64::from(entry.count)).sum()
}

/// Bins that replace others.
struct Trial {
    removed: Vec<usize>,
    added: Vec<Bin>,
    funds: Funds,
    change: f64,
}

impl Search<'_, '_> {
    fn insert(&mut self, bin: Bin) {
        let waste = self.packer.floor.shells[bin.shell].worth - worth(&self.values, &bin.entries);
        let place = self.bins.partition_point(|(other, _)| *other >= waste);
        self.bins.insert(place, (waste, bin));
    }

    fn save(&self, bins: &mut Vec<Bin>, funds: &mut Funds) {
        *bins = self.bins.iter().map(|(_, bin)| bin.clone()).collect();
        funds.clone_from(&self.funds);
    }

    fn accept(&mut self, Trial { mut removed, added, funds, .. }: Trial) {
        removed.sort_unstable();
        removed.into_iter().rev().for_each(|place| drop(self.bins.remove(place)));
        added.into_iter().for_each(|bin| self.insert(bin));
        self.funds = funds;
    }

    /// Places of distinct bins; wasteful ones more often than others.
    fn draw(&mut self, count: usize, taken: &[usize]) -> Vec<usize> {
        let mut drawn = Vec::with_capacity(count);
        while drawn.len() < count.min(self.bins.len() - taken.len()) {
            let mut place = (self.random.random::<f64>().powi(2) * self.bins.len() as f64) as usize;
            while drawn.contains(&place) || taken.contains(&place) {
                place = (place + 1) % self.bins.len();
            }
            drawn.push(place);
        }
        drawn
    }

    fn style(&mut self) -> Style {
        let mut bits = || self.random.random::<u64>();
        let skipped = bits() & bits() & if bits() % 2 == 0 { bits() } else { u64::MAX };
        Style {
            tolerance: self.random.random_range(0.03..0.4),
            appetite: self.random.random_range(0.5..4.0),
            urgency: self.random.random_range(0.3..1.0),
            skipped,
        }
    }

    fn trial(&mut self, warmth: f64) -> Option<Trial> {
        let floor = self.packer.floor;
        let count = self.random.random_range(1..=4);
        let mut removed = self.draw(count, &[]);
        let mut funds = self.funds.clone();
        let ruined = || removed.iter().map(|&place| &self.bins[place].1);
        ruined().for_each(|bin| funds.refund(&floor.shells[bin.shell].candidate.draws));
        let mut loose = heap(ruined().flat_map(|bin| bin.entries.iter().copied()));
        let mut freed: f64 = ruined().map(|bin| floor.cost(bin)).sum();
        let leeway = freed * warmth * self.random.random::<f64>() + 1e-9;

        let mut added = Vec::new();
        for place in self.draw(NEIGHBOURS, &removed) {
            let bin = &self.bins[place].1;
            self.packer.steps += loose.len() / 2 + 5;
            if let Some(fuller) = topped_up(floor, bin, &mut loose) {
                self.packer.steps += 2 * fuller.entries.len();
                freed -= floor.cost(&fuller) - floor.cost(bin);
                removed.push(place);
                added.push(fuller);
            }
        }
        self.packer.steps += 50;
        let manner = Manner { style: self.style(), tries: self.random.random_range(2..=8), ceiling: freed + leeway };
        let packing = self.packer.pack(loose, &mut funds, manner);
        let change = floor.total(&packing.bins) - freed;
        added.extend(packing.bins);
        (packing.left.is_empty() && change <= leeway).then_some(Trial { removed, added, funds, change })
    }
}

/// The bin with as much of `loose` as it has room for, if it has room for any.
pub(super) fn topped_up(floor: &Floor, bin: &Bin, loose: &mut Vec<Entry>) -> Option<Bin> {
    let shell = &floor.shells[bin.shell];
    let (mut room, mut fuller, mut occupancy) = (shell.room.minus(&bin.load), None, None);
    for entry in loose.iter_mut() {
        let piece = &floor.pieces[entry.piece];
        if !(piece.size.fits(&room) && shell.reaches.contains(piece.reach)) {
            continue;
        }
        let mut count = entry.count.min(piece.size.times_in(&room));
        if !piece.touches.is_empty() {
            let occupancy = occupancy.get_or_insert_with(|| floor.occupancy(&bin.entries));
            count = count.min(occupancy.room_for(piece.touches));
            occupancy.add(if count > 0 { piece.touches } else { &[] }, count);
        }
        if count > 0 {
            fuller.get_or_insert_with(|| bin.clone()).add(Entry { count, ..*entry }, piece);
            room = room.minus(&piece.size.times(count));
            entry.count -= count;
        }
    }
    let fuller: Bin = fuller?;
    loose.retain(|entry| entry.count > 0);
    Some(Bin { entries: heap(fuller.entries), ..fuller })
}
