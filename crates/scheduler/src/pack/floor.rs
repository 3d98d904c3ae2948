//! One tier of a market, laid out for the inner loops.

use fixedbitset::FixedBitSet;

use super::market::{Candidate, Item, Market};
use crate::FxIndexSet;
use crate::topology::{Occupancy, Touch};
use crate::vector::{LANES, Vector};

/// How much sooner a piece is packed for being confined to few nodes. Those that can go anywhere make the best filler.
const CONFINEMENT: f64 = 0.5;
/// kube-scheduler's balancing makes up for a node that is this far off the mix, as a share of its room.
const STEERABLE: f64 = 0.2;
/// What each further share adds to a node's cost. Both figures gave the lowest bills in replays.
const MISMATCH_CHARGE: f64 = 0.25;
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

/// What a plan will pay for nodes of a moderate size, as a share of their price.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Taste {
    tolerance: f64,
    minds_swarms: bool,
}

impl Taste {
    const MODERATE_PODS: f64 = 110.0;
    /// The doublings, or halvings, of the moderate size that are worth one whole tolerance.
    const DOUBLINGS: f64 = 1.5;
    const HALVINGS: f64 = 6.0;
    /// Fewer pods than this make no swarm however they are packed.
    const SWARM_PODS: u64 = 16;

    pub(super) fn new(tolerance: f64, pods: u64) -> Self {
        Self { tolerance, minds_swarms: pods > Self::SWARM_PODS }
    }

    pub(super) fn factor(self, pods: f64) -> f64 {
        // The bits of a float rise with its logarithm, which is close enough here and far quicker.
        let rough_log = |number: f64| number.to_bits() as i64 as f64 / 2_f64.powi(52);
        let doublings = rough_log(pods.max(1.0)) - rough_log(Self::MODERATE_PODS);
        let halvings = if self.minds_swarms { -doublings } else { 0.0 };
        1.0 + self.tolerance * (doublings / Self::DOUBLINGS).max((halvings / Self::HALVINGS).min(1.0))
    }
}

#[derive(Debug)]
pub(super) struct Floor<'m> {
    pub(super) market: &'m Market,
    /// The hardest to place first.
    pub(super) pieces: Vec<Piece<'m>>,
    /// Cheapest first.
    pub(super) shells: Vec<Shell<'m>>,
    /// The shells in each reach, in order. Where a limit ties many teams into one market, each has few of them.
    by_reach: Vec<Vec<u32>>,
    /// The most CPU that a shell has.
    pub(super) most_cores: f32,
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
        let shells: Vec<Shell> = candidates.iter().map(shell).collect();
        let most_cores = shells.iter().map(|shell| shell.amounts[0]).fold(0.0, f32::max);
        let last_lane = |&item: &usize| market.items[item].goods.size.0.iter().rposition(|amount| *amount > 0);
        let lanes = items.iter().filter_map(last_lane).max().map_or(0, |lane| lane + 1);
        let mut floor =
            Self { market, pieces: Vec::new(), shells, by_reach: Vec::new(), most_cores, lanes, crowds: 0, taste };
        floor.sort_shells();
        let mut crowds = FxIndexSet::default();
        let mut ranked: Vec<_> = items.iter().filter_map(|&item| floor.piece(item, &mut crowds)).collect();
        ranked.sort_by(|(a, first), (b, second)| second.is_needy.cmp(&first.is_needy).then(b.total_cmp(a)));
        (floor.pieces, floor.crowds) = (ranked.into_iter().map(|(_, piece)| piece).collect(), crowds.len());
        floor
    }

    fn sort_shells(&mut self) {
        self.shells.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        self.by_reach = vec![Vec::new(); self.market.reaches];
        for (index, shell) in (0..).zip(&self.shells) {
            shell.reaches.ones().for_each(|reach| self.by_reach[reach].push(index));
        }
    }

    /// Each with its index, cheapest first.
    pub(super) fn shells_in(&self, reach: usize) -> impl Iterator<Item = (usize, &Shell<'m>)> {
        self.by_reach[reach].iter().map(|&index| (index as usize, &self.shells[index as usize]))
    }

    /// The piece, and how early it should be packed.
    fn piece(&self, index: usize, crowds: &mut FxIndexSet<usize>) -> Option<(f64, Piece<'m>)> {
        let item: &Item = &self.market.items[index];
        let (size, own) = (item.goods.size, amounts(&item.goods.size));
        let (mut weight, mut is_needy, mut open) = (f64::INFINITY, true, 0);
        for (_, shell) in self.shells_in(item.reach) {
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

    /// Charges each shell for the room that it would strand if it were filled with the heap's overall mix of cores and
    /// memory, as kube-scheduler will fill it.
    pub(super) fn favour_the_mix(&mut self, heap: &[Entry]) {
        let mut mixes = vec![[0.0_f64; 2]; self.market.reaches];
        for entry in heap {
            let piece = &self.pieces[entry.piece];
            (0..2).for_each(|lane| mixes[piece.reach][lane] += f64::from(piece.amounts[lane]) * f64::from(entry.count));
        }
        for shell in self.shells.iter_mut().filter(|shell| !shell.candidate.choice.is_exotic) {
            let fills = |lane: usize| {
                shell.reaches.ones().map(|reach| mixes[reach][lane]).sum::<f64>() / f64::from(shell.amounts[lane])
            };
            let stranded = 1.0 - fills(0).min(fills(1)) / fills(0).max(fills(1));
            if stranded.is_finite() {
                let factor = 1.0 + MISMATCH_CHARGE * (stranded - STEERABLE).max(0.0);
                (shell.cost, shell.worth) = (shell.cost * factor, shell.worth * factor);
            }
        }
        self.sort_shells();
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

    /// Whether the shell could be launched for the bin's load.
    #[inline]
    pub(super) fn holds(&self, shell: &Shell, bin: &Bin) -> bool {
        let pieces = || bin.entries.iter().map(|entry| &self.pieces[entry.piece]);
        bin.load.fits(&shell.room)
            && pieces().all(|piece| shell.reaches.contains(piece.reach))
            && (!shell.candidate.choice.is_exotic || pieces().any(|piece| piece.is_needy))
    }

    pub(super) fn has_slots(&self) -> bool {
        self.shells.iter().any(|shell| shell.candidate.slot.is_some())
    }
}
