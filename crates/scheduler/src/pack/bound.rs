//! A price below which no packing can go.
//!
//! Any prices at which no node is worth more than it costs give one: the pods' worth at those prices. A reserved node
//! may be worth more, so each free slot takes its surplus off the bound.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::floor::{Entry, Floor, Taste, heap};
use super::market::{Candidate, Cell, Item, Market};
use super::prices::Prices;
use crate::FxIndexSet;
use crate::budget::Funds;
use crate::vector::{LANES, Vector};

/// Covers the rounding of single-precision amounts.
const ROUNDING: f64 = 1e-5;

const MOST_GROUPS: usize = 40;

/// In dollars an hour.
pub(super) fn of(market: &Market, funds: &Funds) -> f64 {
    let market = &refined(market);
    let everything = |count: usize| (0..count).collect::<Vec<_>>();
    let floor =
        Floor::new(market, &everything(market.candidates.len()), &everything(market.items.len()), Taste::default());
    let counts = floor.pieces.iter().map(|piece| market.items[piece.item].count);
    let all = heap(counts.enumerate().map(|(piece, count)| Entry { piece, count }));
    let (costs, worths): (Vec<f64>, Vec<f64>) = floor.shells.iter().map(|shell| (shell.cost, shell.worth)).unzip();
    let mut prices = Prices::new(&floor, &all, &costs, &worths, MOST_GROUPS);
    prices.update(&floor, &all, funds);

    let (mut scale, mut slots) = (1.0_f64, Vec::new());
    for shell in &floor.shells {
        let (choice, worth) = (&shell.candidate.choice, prices.room(shell) * (1.0 + ROUNDING));
        match shell.candidate.slot {
            Some(account) => slots.push((account, worth, choice.cost)),
            None if worth > choice.cost => scale = scale.min(choice.cost / worth),
            None => {}
        }
    }
    let pods: f64 = all.iter().map(|entry| prices.value(&floor.pieces[entry.piece]) * f64::from(entry.count)).sum();
    (scale * pods - surplus(&slots, scale, funds)).max(0.0)
}

/// The same market, in which an item reaches only the nodes that are large enough for it, and a node has only the room
/// that its items could use.
fn refined(market: &Market) -> Market {
    let mut reaches = FxIndexSet::default();
    let refine = |item: &Item| {
        let mut takers = FixedBitSet::with_capacity(market.candidates.len());
        takers.extend((0..market.candidates.len()).filter(|&index| market.takes(&market.candidates[index], item)));
        Item { reach: reaches.insert_full(takers).0, ..item.clone() }
    };
    let items: Vec<Item> = market.items.iter().map(refine).collect();
    let mut grains = vec![Grain::default(); reaches.len()];
    items.iter().for_each(|item| grains[item.reach].add(&Grain::of(&item.goods.size)));
    let mut refined = Market { items, reaches: reaches.len(), ..Market::default() };
    for (index, candidate) in market.candidates.iter().enumerate() {
        let mut own = FixedBitSet::with_capacity(reaches.len());
        own.extend((0..reaches.len()).filter(|&reach| reaches[reach].contains(index)));
        let mut grain = Grain::default();
        own.ones().for_each(|reach| grain.add(&grains[reach]));
        let mut candidate = Candidate { cell: index, ..candidate.clone() };
        candidate.choice.room = grain.usable(&candidate.choice.room);
        refined.candidates.push(candidate);
        refined.cells.push(Cell { part: market.cells[market.candidates[index].cell].part, reaches: own });
    }
    refined
}

/// What any sum of some sizes is like.
#[derive(Clone, Debug, Default)]
struct Grain {
    /// Each lane is a multiple of this.
    step: [i64; LANES],
    /// Each lane is at most this many times each other.
    ratios: [[f64; LANES]; LANES],
}

impl Grain {
    fn of(size: &Vector) -> Self {
        let ratio = |own: i64, other: i64| if own == 0 { 0.0 } else { own as f64 / other as f64 };
        Self { step: size.0, ratios: size.0.map(|own| size.0.map(|other| ratio(own, other))) }
    }

    fn add(&mut self, other: &Self) {
        for (step, mut other) in self.step.iter_mut().zip(other.step) {
            while other > 0 {
                (*step, other) = (other, *step % other);
            }
        }
        let pairs = self.ratios.as_flattened_mut().iter_mut().zip(other.ratios.as_flattened());
        pairs.for_each(|(own, other)| *own = own.max(*other));
    }

    fn usable(&self, room: &Vector) -> Vector {
        let whole: [i64; LANES] =
            std::array::from_fn(|lane| room.0[lane] - room.0[lane].checked_rem(self.step[lane]).unwrap_or(0));
        Vector(std::array::from_fn(|lane| {
            let finite = self.ratios[lane].iter().zip(whole).filter(|(ratio, _)| ratio.is_finite());
            let limits = finite.map(|(ratio, other)| (ratio * other as f64 * (1.0 + ROUNDING)).ceil() as i64);
            limits.fold(whole[lane], i64::min)
        }))
    }
}

fn surplus(slots: &[(usize, f64, f64)], scale: f64, funds: &Funds) -> f64 {
    let mut most: FxHashMap<usize, f64> = FxHashMap::default();
    for &(account, worth, cost) in slots {
        let known = most.entry(account).or_default();
        *known = known.max(scale * worth - cost);
    }
    most.into_iter().map(|(account, each)| each * funds.0[account] as f64).sum()
}
