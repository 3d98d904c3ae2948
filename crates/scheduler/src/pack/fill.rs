//! Fills one node.
//!
//! Large pieces go first, but only while the room that is left keeps its shape: a node that runs out of memory with
//! half of its cores free has wasted them. Each sweep over the pieces is less particular than the last.

use super::floor::{Bin, Entry, Floor};
use super::prices::Tariff;
use crate::topology::Occupancy;
use crate::vector::{LANES, Vector};

/// A piece that is worth less than this share of the room that it would take waits for a cheaper node.
const FAIR_PRICE: f64 = 0.9;
/// With less than this share of the room left, the order of the last pieces matters little.
const MUCH_LEFT: f32 = 0.25;

/// How a node is filled. The search varies it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    /// The share of the room left that the first sweep may strand.
    pub(super) tolerance: f32,
    /// How many times its fair share of a piece the first sweep takes. Small pieces then last to the end as filler.
    pub(super) appetite: f64,
    /// A crowd that needs this share of the nodes to come gets a place on each.
    pub(super) urgency: f64,
    /// The first sweeps pass over each piece whose bit is set here, modulo 64.
    pub(super) skipped: u64,
    /// From this sweep on, pieces go by value for room and not by size.
    pub(super) thrifty_from: usize,
}

impl Style {
    pub(super) const USUAL: Self = Self { tolerance: 0.15, appetite: 2.0, urgency: 0.5, skipped: 0, thrifty_from: 2 };
}

/// What is to be packed, as the prices see it now.
#[derive(Debug, Default)]
pub(super) struct Appraisal {
    /// Of one unit, for each entry of the heap.
    pub(super) values: Vec<f64>,
    /// Places in the heap, the most urgent first.
    pub(super) urgent: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Order<'o> {
    pub(super) heap: &'o [Entry],
    pub(super) appraisal: &'o Appraisal,
    pub(super) style: Style,
    /// The place in the heap of the piece that the node must take.
    pub(super) seed: usize,
    pub(super) shell: usize,
    pub(super) tariff: &'o Tariff,
    /// The share of what could go on such a node that one has room for.
    pub(super) share: f64,
}

/// Scratch space, and the last node filled.
#[derive(Debug, Default)]
pub(super) struct Filler {
    /// For each entry of the heap.
    taken: Vec<u32>,
    places: Vec<usize>,
    open: Vec<usize>,
    occupancy: Occupancy,
    room: Vector,
    gauge: Gauge,
    pub(super) value: f64,
    pub(super) pods: u32,
}

/// The room left in each lane, as a share of the whole.
#[derive(Debug, Default)]
struct Gauge {
    lanes: usize,
    left: [f32; LANES],
    per_unit: [f32; LANES],
    /// Each lane's share of the node's price.
    weights: [f32; LANES],
    stranded: f32,
}

impl Gauge {
    fn new(room: &[f32; LANES], tariff: &Tariff, lanes: usize) -> Self {
        let whole = (tariff.of(room, lanes) as f32).max(f32::MIN_POSITIVE);
        Self {
            lanes,
            left: [1.0; LANES],
            per_unit: room.map(|room| if room > 0.0 { room.recip() } else { 0.0 }),
            weights: std::array::from_fn(|lane| tariff.lanes[lane] * room[lane] / whole),
            stranded: 0.0,
        }
    }

    /// With these amounts added: the worth of the room left, and how much of that would be stranded if the rest filled
    /// evenly until a lane ran out.
    #[inline]
    fn after(&self, amounts: &[f32; LANES]) -> (f32, f32) {
        let (mut worth, mut weight, mut least) = (0.0, 0.0, 1.0_f32);
        for (lane, amount) in amounts.iter().enumerate().take(self.lanes) {
            let left = self.left[lane] - amount * self.per_unit[lane];
            worth += self.weights[lane] * left;
            weight += self.weights[lane];
            least = if left < least { left } else { least };
        }
        (worth, worth - least * weight)
    }

    /// The largest share that these amounts take of what is left in a lane.
    fn strain(&self, amounts: &[f32; LANES]) -> f32 {
        let share = |lane: usize| amounts[lane] * self.per_unit[lane] / self.left[lane].max(f32::EPSILON);
        (0..self.lanes).map(share).fold(0.0, f32::max)
    }

    #[inline]
    fn add(&mut self, amounts: &[f32; LANES]) {
        self.stranded = self.after(amounts).1;
        (0..self.lanes.min(LANES)).for_each(|lane| self.left[lane] -= amounts[lane] * self.per_unit[lane]);
    }
}

impl Filler {
    /// Returns the work done, in steps.
    pub(super) fn fill(&mut self, floor: &Floor, order: &Order) -> usize {
        let Order { heap, style, .. } = *order;
        let shell = &floor.shells[order.shell];
        self.places.drain(..).for_each(|place| self.taken[place] = 0);
        self.taken.resize(heap.len().max(self.taken.len()), 0);
        self.occupancy.clear();
        (self.room, self.gauge) = (shell.room, Gauge::new(&shell.amounts, order.tariff, floor.lanes));
        (self.value, self.pods) = (0.0, 0);
        let is_allowed = |&place: &usize| shell.reaches.contains(floor.pieces[heap[place].piece].reach);

        self.take(floor, order, order.seed, 1, f32::INFINITY);
        for place in order.appraisal.urgent.iter().copied().filter(is_allowed) {
            self.take(floor, order, place, u32::MAX, f32::INFINITY);
        }
        let mut open = std::mem::take(&mut self.open);
        open.clear();
        open.extend((0..heap.len()).filter(is_allowed));
        let mut work = order.appraisal.urgent.len() + heap.len() / 2 + 20;
        // Room is dearer here than where the piece could go instead.
        let underpays = |place: usize| {
            let piece = &floor.pieces[heap[place].piece];
            order.appraisal.values[place] < FAIR_PRICE * order.tariff.of(&piece.amounts, floor.lanes)
        };
        let tolerances = [1.0, 1.0, 3.0, f32::INFINITY].map(|times| times * style.tolerance);
        for (sweep, tolerance) in tolerances.into_iter().enumerate() {
            work += open.len();
            if sweep >= style.thrifty_from && self.gauge.after(&[0.0; LANES]).0 > MUCH_LEFT {
                // Nothing keeps the shape, so take what brings the most for the scarcest room that it uses.
                let strain = |place: usize| self.gauge.strain(&floor.pieces[heap[place].piece].amounts);
                open.sort_by_cached_key(|&place| (strain(place) / order.appraisal.values[place] as f32).to_bits());
                work += 4 * open.len();
            }
            open.retain(|&place| {
                let fair = (f64::from(heap[place].count) * order.share * style.appetite) as u32;
                let most = if sweep == 0 { fair.saturating_add(1) } else { u32::MAX };
                let is_put_off = sweep < 2 && ((style.skipped >> (place % 64)) & 1 == 1 || underpays(place));
                is_put_off || self.take(floor, order, place, most, tolerance)
            });
        }
        self.open = open;
        work + 2 * self.pods as usize
    }

    /// Takes units until there are `most`. Returns whether another might yet be taken.
    #[inline]
    fn take(&mut self, floor: &Floor, order: &Order, place: usize, most: u32, tolerance: f32) -> bool {
        let piece = &floor.pieces[order.heap[place].piece];
        if !piece.size.fits(&self.room) {
            return false;
        }
        let before = self.taken[place];
        let available = (order.heap[place].count - before).min(self.occupancy.room_for(piece.touches));
        let mut count = 0;
        while count < available.min(most.saturating_sub(before)) && piece.size.fits(&self.room) {
            let (worth, stranded) = self.gauge.after(&piece.amounts);
            if tolerance.is_finite() && stranded > self.gauge.stranded && stranded > tolerance * worth {
                break;
            }
            self.gauge.add(&piece.amounts);
            self.room = self.room.minus(&piece.size);
            count += 1;
        }
        if count > 0 {
            self.places.extend((before == 0).then_some(place));
            self.taken[place] += count;
            self.occupancy.add(piece.touches, count);
            self.value += order.appraisal.values[place] * f64::from(count);
            self.pods += piece.pods * count;
        }
        count < available
    }

    /// The last node filled.
    pub(super) fn bin(&self, floor: &Floor, order: &Order) -> Bin {
        let entry = |&place: &usize| Entry { piece: order.heap[place].piece, count: self.taken[place] };
        let load = floor.shells[order.shell].room.minus(&self.room);
        Bin { shell: order.shell, entries: self.places.iter().map(entry).collect(), load, pods: self.pods }
    }
}
