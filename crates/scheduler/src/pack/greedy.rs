//! Packs a heap node by node: price it, fill a node of each promising type around the hardest piece, keep the one that
//! is the best value for money, and repeat it while pods last.

use super::fill::{Appraisal, Filler, Order, Style};
use super::floor::{Bin, Entry, Floor, Shell};
use super::prices::Prices;
use crate::budget::Funds;

/// A piece is worth this much of its weight on top of its price, so that a fuller node wins where room is priced at
/// nothing.
const WEIGHT_SHARE: f64 = 0.01;

/// A slot that is valued at what it could save gets this edge, so that it wins a tie with a paid node.
const SLOT_DISCOUNT: f64 = 0.97;

/// Pricing takes time with the cube of this.
const MOST_GROUPS: usize = 12;

/// Nodes, and what there was no money or slot for.
#[derive(Clone, Debug, Default)]
pub(super) struct Packing {
    pub(super) bins: Vec<Bin>,
    pub(super) left: Vec<Entry>,
}

/// How hard each node is looked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Manner {
    pub(super) style: Style,
    /// The most types to fill for one node.
    pub(super) tries: usize,
    /// The packing is given up once it cannot cost less than this.
    pub(super) ceiling: f64,
    /// Whether free slots are filled before anything is bought. If not, a slot costs what it could save, and so is
    /// kept for the pods that fit it best.
    pub(super) slots_first: bool,
}

impl Manner {
    pub(super) const USUAL: Self = Self { style: Style::USUAL, tries: 12, ceiling: f64::INFINITY, slots_first: true };
}

/// What could go into a cell's nodes.
#[derive(Clone, Copy, Debug, Default)]
struct Backlog {
    value: f64,
    pods: f64,
}

#[derive(Clone, Copy, Debug)]
struct Prospect {
    shell: usize,
    /// The value for money if it were filled perfectly.
    promise: f64,
    share: f64,
}

pub(super) struct Packer<'f> {
    pub(super) floor: &'f Floor<'f>,
    pub(super) prices: Prices,
    /// The work done so far.
    pub(super) steps: usize,
    /// For each shell.
    costs: Vec<f64>,
    /// The same, as the next node is chosen by them. Only those in its seed's reach are up to date.
    outlays: Vec<f64>,
    filler: Filler,
    appraisal: Appraisal,
    backlogs: Vec<Backlog>,
    prospects: Vec<Prospect>,
}

impl<'f> Packer<'f> {
    pub(super) fn new(floor: &'f Floor, heap: &[Entry]) -> Self {
        let (costs, worths): (Vec<f64>, Vec<f64>) = floor.shells.iter().map(|shell| (shell.cost, shell.worth)).unzip();
        Self::with_costs(floor, heap, costs, &worths)
    }

    pub(super) fn with_costs(floor: &'f Floor, heap: &[Entry], costs: Vec<f64>, worths: &[f64]) -> Self {
        Self {
            floor,
            prices: Prices::new(floor, heap, &costs, worths, MOST_GROUPS),
            steps: 0,
            outlays: costs.clone(),
            costs,
            filler: Filler::default(),
            appraisal: Appraisal::default(),
            backlogs: Vec::new(),
            prospects: Vec::new(),
        }
    }

    /// Pays for the nodes out of `funds`.
    pub(super) fn pack(&mut self, mut heap: Vec<Entry>, funds: &mut Funds, manner: Manner) -> Packing {
        let mut packing = Packing::default();
        let mut spent = 0.0;
        // The cheapest way to finish with one node that has been seen: its total, the bins before it, and the node.
        let mut shortcut: Option<(f64, usize, Bin)> = None;
        while let Some(seed) = self.seed(&mut heap, funds, manner, &mut packing.left) {
            if let Some(last) = self.all_in_one(&heap, funds).filter(|_| packing.left.is_empty()) {
                let total = spent + self.cost(&last);
                if shortcut.as_ref().is_none_or(|(least, ..)| total < *least) {
                    shortcut = Some((total, packing.bins.len(), last));
                }
            }
            self.appraise(&heap, funds, manner.style);
            let ceiling = shortcut.as_ref().map_or(manner.ceiling, |(least, ..)| least.min(manner.ceiling));
            let outlook = self.prices.outlook();
            if spent + outlook >= ceiling {
                break;
            }
            let Some(bin) = self.best_bin(&heap, seed, funds, manner) else { break };
            let due = (outlook / self.cost(&bin) / 2.0) as u32;
            for _ in 0..repeats(&heap, &bin).min(due.max(1)) {
                let draws = &self.floor.shells[bin.shell].candidate.draws;
                if funds.afford(draws) {
                    funds.pay(draws);
                    spent += self.cost(&bin);
                    remove(&mut heap, &bin);
                    packing.bins.push(bin.clone());
                }
            }
            heap.retain(|entry| entry.count > 0);
        }
        packing.left.append(&mut heap);
        if let Some((_, kept, last)) = shortcut.filter(|(total, ..)| *total <= spent || !packing.left.is_empty()) {
            packing.bins.drain(kept..).for_each(|bin| funds.refund(&self.floor.shells[bin.shell].candidate.draws));
            funds.pay(&self.floor.shells[last.shell].candidate.draws);
            packing.bins.push(last);
            packing.left.clear();
        }
        packing
    }

    fn cost(&self, bin: &Bin) -> f64 {
        self.costs[bin.shell] * self.floor.taste.factor(bin.pods.into())
    }

    /// The place of the piece that the next node is for. Pieces that no node can be bought for are moved to `left`.
    fn seed(&mut self, heap: &mut Vec<Entry>, funds: &Funds, manner: Manner, left: &mut Vec<Entry>) -> Option<usize> {
        let Floor { shells, pieces, .. } = self.floor;
        let free = shells.iter().take_while(|shell| shell.is_free && manner.slots_first);
        let free: Vec<_> = free.filter(|shell| funds.afford(&shell.candidate.draws)).collect();
        if !free.is_empty() {
            let fits = |entry: &Entry| free.iter().any(|shell| shell.opens_for(&pieces[entry.piece]));
            if let Some(place) = heap.iter().position(fits) {
                return Some(place);
            }
        }
        let first = heap.iter().map(|entry| &pieces[entry.piece]).position(|piece| {
            let mut open = self.floor.shells_in(piece.reach);
            open.any(|(_, shell)| shell.opens_for(piece) && funds.afford(&shell.candidate.draws))
        });
        left.extend(heap.drain(..first.unwrap_or(heap.len())));
        first.map(|_| 0)
    }

    fn all_in_one(&mut self, heap: &[Entry], funds: &Funds) -> Option<Bin> {
        let Floor { shells, pieces, most_cores, .. } = self.floor;
        let mut cores = 0.0;
        for entry in heap {
            cores += pieces[entry.piece].amounts[0] * entry.count as f32;
            if cores > most_cores * 1.001 {
                return None;
            }
        }
        self.steps += heap.len() + shells.len() / 2;
        self.reshelled(self.floor.together(heap)?, funds, &self.costs)
    }

    /// The bin in the cheapest shell that holds it.
    fn reshelled(&self, bin: Bin, funds: &Funds, costs: &[f64]) -> Option<Bin> {
        let (mut best, mut least) = (None, f64::INFINITY);
        for (index, shell) in self.floor.shells_in(self.floor.pieces[bin.entries.first()?.piece].reach) {
            let cost = costs[index];
            if cost < least && self.floor.holds(shell, &bin) && funds.afford(&shell.candidate.draws) {
                (best, least) = (Some(index), cost);
            }
        }
        Some(Bin { shell: best?, ..bin })
    }

    fn appraise(&mut self, heap: &[Entry], funds: &Funds, style: Style) {
        let floor = self.floor;
        self.steps += self.prices.update(floor, heap, funds) + 2 * heap.len();
        let Appraisal { values, urgent } = &mut self.appraisal;
        let mut by_reach = vec![Backlog::default(); floor.market.reaches];
        let mut pressing = Vec::new();
        values.clear();
        for (place, entry) in heap.iter().enumerate() {
            let (piece, count) = (&floor.pieces[entry.piece], f64::from(entry.count));
            values.push(self.prices.value(piece) + WEIGHT_SHARE * piece.weight);
            by_reach[piece.reach].value += values[place] * count;
            by_reach[piece.reach].pods += f64::from(piece.pods) * count;
            let urgency = self.prices.urgency(piece);
            pressing.extend((urgency >= style.urgency).then_some((urgency, place)));
        }
        pressing.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        urgent.clear();
        urgent.extend(pressing.into_iter().map(|(_, place)| place));
        let add = |sum: Backlog, reach: usize| Backlog {
            value: sum.value + by_reach[reach].value,
            pods: sum.pods + by_reach[reach].pods,
        };
        self.backlogs.clear();
        self.backlogs.extend(floor.market.cells.iter().map(|cell| cell.reaches.ones().fold(Backlog::default(), add)));
    }

    fn best_bin(&mut self, heap: &[Entry], seed: usize, funds: &Funds, manner: Manner) -> Option<Bin> {
        let floor = self.floor;
        let piece = &floor.pieces[heap[seed].piece];
        // What is bought beyond this would only leave slots empty.
        let due = if manner.slots_first { f64::INFINITY } else { self.prices.outlook() * (1.0 + WEIGHT_SHARE) };
        let most = |shell: &Shell| if shell.candidate.slot.is_some() { f64::INFINITY } else { due };
        self.prospects.clear();
        for (index, shell) in floor.shells_in(piece.reach) {
            let cell = shell.candidate.cell;
            let room = self.prices.room(shell) + WEIGHT_SHARE * shell.worth;
            let is_valued = shell.candidate.slot.is_some() && !manner.slots_first;
            self.outlays[index] = self.costs[index].max(if is_valued { room * SLOT_DISCOUNT } else { 0.0 });
            if shell.opens_for(piece) && funds.afford(&shell.candidate.draws) {
                let backlog = self.backlogs[cell];
                let share = (room / backlog.value).min(1.0);
                let cost = self.outlays[index] * floor.taste.factor(share * backlog.pods);
                self.prospects.push(Prospect {
                    shell: index,
                    promise: room.min(backlog.value).min(most(shell)) / cost,
                    share,
                });
            }
        }
        self.steps += floor.shells.len() + 2 * self.prospects.len();
        let by_promise = |a: &Prospect, b: &Prospect| b.promise.total_cmp(&a.promise).then(a.shell.cmp(&b.shell));
        if self.prospects.len() > manner.tries {
            self.prospects.select_nth_unstable_by(manner.tries, by_promise);
            self.prospects.truncate(manner.tries);
        }
        self.prospects.sort_unstable_by(by_promise);
        let mut best: Option<(f64, Bin)> = None;
        for &Prospect { shell, promise, share } in &self.prospects {
            if best.as_ref().is_some_and(|(merit, _)| *merit >= promise) {
                break;
            }
            let tariff = &self.prices.cell_tariffs[floor.shells[shell].candidate.cell];
            let order = Order { heap, appraisal: &self.appraisal, style: manner.style, seed, shell, tariff, share };
            self.steps += self.filler.fill(floor, &order);
            let merit = self.filler.value.min(most(&floor.shells[shell]))
                / (self.outlays[shell] * floor.taste.factor(self.filler.pods.into()));
            if best.as_ref().is_none_or(|(most, _)| merit > *most) {
                best = Some((merit, self.filler.bin(floor, &order)));
            }
        }
        self.reshelled(best?.1, funds, &self.outlays)
    }
}

fn place_of(heap: &[Entry], piece: usize) -> Option<usize> {
    heap.binary_search_by_key(&piece, |entry| entry.piece).ok()
}

/// Half as many times as the heap allows, since the prices move as it shrinks.
fn repeats(heap: &[Entry], bin: &Bin) -> u32 {
    let times = |entry: &Entry| place_of(heap, entry.piece).map_or(0, |place| heap[place].count / entry.count);
    bin.entries.iter().map(times).min().unwrap_or(0).div_ceil(2)
}

fn remove(heap: &mut [Entry], bin: &Bin) {
    for entry in &bin.entries {
        if let Some(place) = place_of(heap, entry.piece) {
            heap[place].count -= entry.count;
        }
    }
}
