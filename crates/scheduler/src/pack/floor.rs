//! One tier of a market, laid out for the inner loops.

use fixedbitset::FixedBitSet;

use super::market::{Candidate, Item, Market};
use crate::FxIndexSet;
use crate::topology::{Occupancy, Touch};
use crate::vector::{LANES, Vector};

/// How much sooner a piece is packed for being confined to few nodes. Those that can go anywhere make the best filler.
const CONFINEMENT: f64 = 0.5;
/// A free node counts for this much of its worth, so that no more slots are taken than are needed.
const FREE_SHARE: f64 = 1e-4;
/// Stands in for a price of zero, which could not be divided by.
const LEAST_WORTH: f64 = 1e-6;

#[derive(Debug)]
pub(super) struct Piece<'m> {
    /// An index into the market's items.
    pub(super) item: usize,
    pub(super) size: Vector,
    pub(super) amounts: [f32; LANES],
    pub(super) reach: usize,
    pub(super) touches: &'m [Touch],
    /// Each crowd that it is in, by its index on the floor, and the share of a node that it uses up there.
    pub(super) crowds: Vec<(usize, f64)>,
    pub(super) pods: u32,
    /// The least that the room that it blocks could cost.
    pub(super) weight: f64,
    /// Whether only exotic nodes can take it.
    pub(super) is_needy: bool,
}

#[derive(Debug)]
pub(super) struct Shell<'m> {
    /// An index into the market's candidates.
    pub(super) index: usize,
    pub(super) candidate: &'m Candidate,
    pub(super) room: Vector,
    pub(super) amounts: [f32; LANES],
    pub(super) reaches: &'m FixedBitSet,
    pub(super) cost: f64,
    pub(super) worth: f64,
    pub(super) is_free: bool,
}

impl Shell<'_> {
    pub(super) fn takes(&self, piece: &Piece) -> bool {
        self.reaches.contains(piece.reach) && piece.size.fits(&self.room)
    }

    /// Whether the piece is reason enough to launch it.
    pub(super) fn opens_for(&self, piece: &Piece) -> bool {
        self.takes(piece) && (piece.is_needy || !self.candidate.choice.is_exotic)
    }
}

/// Some units of a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) piece: usize,
    pub(super) count: u32,
}

/// The entries in the order of their pieces, with one for each.
pub(super) fn heap(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let mut heap: Vec<Entry> = entries.into_iter().filter(|entry| entry.count > 0).collect();
    heap.sort_unstable();
    heap.dedup_by(|next, kept| {
        let is_same = next.piece == kept.piece;
        kept.count += if is_same { next.count } else { 0 };
        is_same
    });
    heap
}

/// A node and what is packed into it.
#[derive(Clone, Debug, Default)]
pub(super) struct Bin {
    pub(super) shell: usize,
    pub(super) entries: Vec<Entry>,
    pub(super) load: Vector,
    pub(super) pods: u32,
}

impl Bin {
    pub(super) fn add(&mut self, entry: Entry, piece: &Piece) {
        self.load = self.load.plus(&piece.size.times(entry.count));
        self.pods += piece.pods * entry.count;
        self.entries.push(entry);
    }
}

/// What a plan will pay for nodes of a moderate size, as shares of their price.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Taste {
    giants: f64,
    swarms: f64,
}

impl Taste {
    const MODERATE_PODS: f64 = 110.0;
    /// A node of this many times the moderate size costs one whole tolerance more; as a power of two.
    const DOUBLINGS: f64 = 1.5;
    /// Fewer pods than this make no swarm however they are packed.
    const SWARM_PODS: u64 = 16;

    pub(super) fn new(tolerance: f64, pods: u64) -> Self {
        Self {
            giants: tolerance / Self::DOUBLINGS,
            swarms: if pods > Self::SWARM_PODS { tolerance / 2.0 } else { 0.0 },
        }
    }

    pub(super) fn factor(self, pods: f64) -> f64 {
        let excess = if pods > Self::MODERATE_PODS { (pods / Self::MODERATE_PODS).log2() } else { 0.0 };
        1.0 + self.giants * excess + self.swarms / pods.max(1.0)
    }
}

#[derive(Debug)]
pub(super) struct Floor<'m> {
    pub(super) market: &'m Market,
    /// The hardest to place first.
    pub(super) pieces: Vec<Piece<'m>>,
    /// Cheapest first.
    pub(super) shells: Vec<Shell<'m>>,
    /// The lanes in use, which are the first ones.
    pub(super) lanes: usize,
    pub(super) crowds: usize,
    pub(super) taste: Taste,
}

fn amounts(vector: &Vector) -> [f32; LANES] {
    vector.0.map(|amount| amount as f32)
}

impl<'m> Floor<'m> {
    /// For the candidates and items that are picked, by their indexes. Items that fit none are left out.
    pub(super) fn new(market: &'m Market, candidates: &[usize], items: &[usize], taste: Taste) -> Self {
        let shell = |&index: &usize| {
            let candidate = &market.candidates[index];
            let (room, worth) = (candidate.choice.room, candidate.choice.worth.max(LEAST_WORTH));
            let cost = candidate.choice.cost.max(worth * FREE_SHARE);
            let is_free = candidate.choice.is_reserved && candidate.choice.cost < cost;
            let reaches = &market.cells[candidate.cell].reaches;
            Shell { index, candidate, room, amounts: amounts(&room), reaches, cost, worth, is_free }
        };
        let mut shells: Vec<Shell> = candidates.iter().map(shell).collect();
        shells.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let last_lane = |&item: &usize| market.items[item].goods.size.0.iter().rposition(|amount| *amount > 0);
        let lanes = items.iter().filter_map(last_lane).max().map_or(0, |lane| lane + 1);
        let mut floor = Self { market, pieces: Vec::new(), shells, lanes, crowds: 0, taste };
        let mut crowds = FxIndexSet::default();
        let mut ranked: Vec<_> = items.iter().filter_map(|&item| floor.piece(item, &mut crowds)).collect();
        ranked.sort_by(|(a, first), (b, second)| second.is_needy.cmp(&first.is_needy).then(b.total_cmp(a)));
        (floor.pieces, floor.crowds) = (ranked.into_iter().map(|(_, piece)| piece).collect(), crowds.len());
        floor
    }

    /// The piece, and how early it should be packed.
    fn piece(&self, index: usize, crowds: &mut FxIndexSet<usize>) -> Option<(f64, Piece<'m>)> {
        let item: &Item = &self.market.items[index];
        let (size, own) = (item.goods.size, amounts(&item.goods.size));
        let (mut weight, mut is_needy, mut open) = (f64::INFINITY, true, 0);
        for shell in self.shells.iter().filter(|shell| shell.reaches.contains(item.reach)) {
            open += 1;
            if size.fits(&shell.room) {
                let shares = own.iter().zip(&shell.amounts).take(self.lanes).map(|(own, room)| own / room.max(1.0));
                weight = weight.min(shell.worth * f64::from(shares.fold(0.0, f32::max)));
                is_needy &= shell.candidate.choice.is_exotic;
            }
        }
        let rank = weight * (1.0 + CONFINEMENT * (1.0 - f64::from(open) / self.shells.len() as f64));
        let piece = || Piece {
            item: index,
            size,
            amounts: own,
            reach: item.reach,
            touches: &item.goods.touches,
            crowds: item.crowds().map(|(counter, share)| (crowds.insert_full(counter).0, share)).collect(),
            pods: item.goods.pods_each,
            weight,
            is_needy,
        };
        weight.is_finite().then(piece).map(|piece| (rank, piece))
    }

    /// What the packing minimises.
    pub(super) fn cost(&self, bin: &Bin) -> f64 {
        self.shells[bin.shell].cost * self.taste.factor(bin.pods.into())
    }

    pub(super) fn total(&self, bins: &[Bin]) -> f64 {
        bins.iter().map(|bin| self.cost(bin)).sum()
    }

    pub(super) fn occupancy(&self, entries: &[Entry]) -> Occupancy {
        let mut occupancy = Occupancy::default();
        entries.iter().for_each(|entry| occupancy.add(self.pieces[entry.piece].touches, entry.count));
        occupancy
    }

    /// All of the entries in one bin, if their rules let them share a node. It has no shell yet.
    pub(super) fn together(&self, entries: &[Entry]) -> Option<Bin> {
        let (mut bin, mut occupancy) = (Bin::default(), Occupancy::default());
        for &entry in entries {
            let piece = &self.pieces[entry.piece];
            if occupancy.room_for(piece.touches) < entry.count {
                return None;
            }
            occupancy.add(piece.touches, entry.count);
            bin.add(entry, piece);
        }
        Some(bin)
    }

    /// The shells that could hold the bin's load, cheapest first.
    pub(super) fn shells_for<'s>(&'s self, bin: &'s Bin) -> impl Iterator<Item = usize> + 's {
        let pieces = || bin.entries.iter().map(|entry| &self.pieces[entry.piece]);
        (0..self.shells.len()).filter(move |&index| {
            let shell = &self.shells[index];
            bin.load.fits(&shell.room)
                && pieces().all(|piece| shell.reaches.contains(piece.reach))
                && (!shell.candidate.choice.is_exotic || pieces().any(|piece| piece.is_needy))
        })
    }
}
