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
/// A packing this far from it gets all of its steps. A closer one has less to gain, and gets fewer.
const WIDE_GAP: f64 = 0.04;
/// A trial that costs no more is taken, since it moves the spare room around.
const LEEWAY: f64 = 1e-9;

struct Search<'s, 'f> {
    packer: &'s mut Packer<'f>,
    random: SmallRng,
    /// Of one unit of each piece, at the prices of the whole heap.
    values: Vec<f64>,
    /// What each shell costs, or for a slot, what it could save.
    paid: Vec<f64>,
    /// Each with the cost that its load does not account for; the most wasteful first.
    bins: Vec<(f64, Bin)>,
    funds: Funds,
}

/// Spends up to `steps`. The bins must have been paid for out of `funds`.
pub(super) fn improve(packer: &mut Packer, bins: &mut Vec<Bin>, funds: &mut Funds, steps: usize, progress: &Progress) {
    let floor = packer.floor;
    let all = heap(bins.iter().flat_map(|bin| bin.entries.iter().copied()));
    let mut whole = funds.clone();
    bins.iter().for_each(|bin| whole.refund(&floor.shells[bin.shell].candidate.draws));
    packer.prices.update(floor, &all, &whole);
    let values: Vec<f64> = floor.pieces.iter().map(|piece| packer.prices.value(piece)).collect();
    let ideal = packer.prices.outlook() * (1.0 + CLOSE_ENOUGH);
    let paid = floor.shells.iter().map(|shell| shell.cost.max(packer.prices.room(shell))).collect();
    let (start, mut cost) = (packer.steps, floor.total(bins));
    let mut search =
        Search { packer, random: SmallRng::seed_from_u64(0), values, paid, bins: Vec::new(), funds: funds.clone() };
    bins.drain(..).for_each(|bin| search.insert(bin));
    let steps = (steps as f64 * ((cost / ideal - 1.0) / WIDE_GAP).clamp(0.0, 1.0).powi(2)) as usize;
    while search.packer.steps - start < steps && cost > ideal && !progress.is_stopped() {
        if let Some(trial) = search.trial() {
            cost += trial.change;
            search.accept(trial);
        }
    }
    *funds = search.funds;
    *bins = search.bins.into_iter().map(|(_, bin)| bin).collect();
}

/// Moves what it can off paid nodes and into slots that are still free.
pub(super) fn use_slots(packer: &mut Packer, bins: &mut Vec<Bin>, funds: &mut Funds) {
    let floor = packer.floor;
    for bin in std::mem::take(bins) {
        let mut free = floor.shells.iter().filter(|shell| shell.is_free && funds.afford(&shell.candidate.draws));
        if !floor.shells[bin.shell].is_free && free.next().is_some() {
            let mut left = funds.clone();
            left.refund(&floor.shells[bin.shell].candidate.draws);
            let packing = packer.pack(heap(bin.entries.iter().copied()), &mut left, Manner::USUAL);
            if packing.left.is_empty() && floor.total(&packing.bins) < floor.cost(&bin) {
                *funds = left;
                bins.extend(packing.bins);
                continue;
            }
        }
        bins.push(bin);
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
        let waste = self.paid[bin.shell] - worth(&self.values, &bin.entries);
        let place = self.bins.partition_point(|(other, _)| *other >= waste);
        self.bins.insert(place, (waste, bin));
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
            thrifty_from: self.random.random_range(2..=4),
        }
    }

    fn trial(&mut self) -> Option<Trial> {
        let floor = self.packer.floor;
        let most = if self.random.random_bool(0.6) { 10 } else { 3 };
        let count = self.random.random_range(1..=most);
        let mut removed = self.draw(count, &[]);
        let mut funds = self.funds.clone();
        let ruined = || removed.iter().map(|&place| &self.bins[place].1);
        ruined().for_each(|bin| funds.refund(&floor.shells[bin.shell].candidate.draws));
        let mut loose = heap(ruined().flat_map(|bin| bin.entries.iter().copied()));
        let mut freed: f64 = ruined().map(|bin| floor.cost(bin)).sum();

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
        let manner = Manner {
            style: self.style(),
            tries: self.random.random_range(2..=6),
            ceiling: freed + LEEWAY,
            slots_first: !floor.has_slots() || self.random.random_bool(0.5),
        };
        let packing = self.packer.pack(loose, &mut funds, manner);
        let change = floor.total(&packing.bins) - freed;
        added.extend(packing.bins);
        (packing.left.is_empty() && change <= LEEWAY).then_some(Trial { removed, added, funds, change })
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
