//! One tier of a problem, laid out for the inner loops.

use fixedbitset::FixedBitSet;

use super::problem::{BuyableNode, Item, PackProblem};
use crate::collections::FxIndexSet;
use crate::topology::{CounterUpdate, Occupancy};
use crate::vector::{DIMENSIONS, Vector};

/// How much sooner an item is packed for being confined to few nodes. Those that can go anywhere make the best filler.
const CONFINEMENT_BOOST: f64 = 0.5;
/// kube-scheduler's balancing makes up for a node that is this far off the mix, as a share of its room.
const TOLERATED_MISMATCH: f64 = 0.2;
/// What each further share adds to a node's cost. Both figures gave the lowest bills in replays.
const MISMATCH_CHARGE: f64 = 0.25;
/// A free node counts for this much of its worth, so that no more slots are taken than are needed.
const FREE_SHARE: f64 = 1e-4;
/// Stands in for a price of zero, which could not be divided by.
const LEAST_WORTH: f64 = 1e-6;

#[derive(Debug)]
pub(super) struct SizedItem<'m> {
    /// An index into the problem's items.
    pub(super) index: usize,
    pub(super) size: Vector,
    pub(super) amounts: [f32; DIMENSIONS],
    pub(super) set_id: usize,
    pub(super) updates: &'m [CounterUpdate],
    /// Each capped group that it is in, by its index in the tier, and the share of a node that it uses up there.
    pub(super) capped_groups: Vec<(usize, f64)>,
    pub(super) pods: u32,
    /// The least that the room that it blocks could cost.
    pub(super) weight: f64,
    /// Whether only nodes with special hardware can take it.
    pub(super) needs_special: bool,
}

#[derive(Debug)]
pub(super) struct BinType<'m> {
    pub(super) buyable: &'m BuyableNode,
    pub(super) room: Vector,
    pub(super) amounts: [f32; DIMENSIONS],
    pub(super) set_ids: &'m FixedBitSet,
    pub(super) cost: f64,
    pub(super) worth: f64,
    pub(super) is_free: bool,
}

impl BinType<'_> {
    pub(super) fn takes(&self, item: &SizedItem) -> bool {
        self.set_ids.contains(item.set_id) && item.size.fits(&self.room)
    }

    /// Whether the item is reason enough to launch it.
    pub(super) fn may_launch_for(&self, item: &SizedItem) -> bool {
        self.takes(item) && (item.needs_special || !self.buyable.option.is_special)
    }
}

/// Some units of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) item: usize,
    pub(super) count: u32,
}

/// The entries in the order of their items, with one for each.
pub(super) fn merged(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let mut merged: Vec<Entry> = entries.into_iter().filter(|entry| entry.count > 0).collect();
    merged.sort_unstable();
    merged.dedup_by(|next, kept| {
        let is_same = next.item == kept.item;
        kept.count += if is_same { next.count } else { 0 };
        is_same
    });
    merged
}

/// A node and what is packed into it.
#[derive(Clone, Debug, Default)]
pub(super) struct Bin {
    pub(super) bin_type: usize,
    pub(super) entries: Vec<Entry>,
    pub(super) load: Vector,
    pub(super) pods: u32,
}

impl Bin {
    pub(super) fn add(&mut self, entry: Entry, item: &SizedItem) {
        self.load = self.load.plus(&item.size.times(entry.count));
        self.pods += item.pods * entry.count;
        self.entries.push(entry);
    }
}

/// What a node's cost is multiplied by for holding very many or very few pods.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SizePenalty {
    tolerance: f64,
    penalises_small: bool,
}

impl SizePenalty {
    const MODERATE_PODS: f64 = 110.0;
    /// The doublings, or halvings, of the moderate size that are worth one whole tolerance.
    const DOUBLINGS: f64 = 1.5;
    const HALVINGS: f64 = 6.0;
    /// With no more pods than this in all, small nodes cost no penalty: there cannot be many of them.
    const FEW_PODS: u64 = 16;

    pub(super) fn new(tolerance: f64, pods: u64) -> Self {
        Self { tolerance, penalises_small: pods > Self::FEW_PODS }
    }

    pub(super) fn factor(self, pods: f64) -> f64 {
        // The bits of a float rise with its logarithm, which is close enough here and far quicker.
        let rough_log = |number: f64| number.to_bits() as i64 as f64 / 2_f64.powi(52);
        let doublings = rough_log(pods.max(1.0)) - rough_log(Self::MODERATE_PODS);
        let halvings = if self.penalises_small { -doublings } else { 0.0 };
        1.0 + self.tolerance * (doublings / Self::DOUBLINGS).max((halvings / Self::HALVINGS).min(1.0))
    }
}

#[derive(Debug)]
pub(super) struct TierProblem<'m> {
    pub(super) problem: &'m PackProblem,
    /// The hardest to place first.
    pub(super) items: Vec<SizedItem<'m>>,
    /// All of their units.
    pub(super) wanted: Vec<Entry>,
    /// Cheapest first.
    pub(super) bin_types: Vec<BinType<'m>>,
    /// The bin types of each offering set, in order.
    by_set: Vec<Vec<u32>>,
    /// The offering sets of each group.
    pub(super) sets_of_group: Vec<Vec<usize>>,
    /// Whether any bin type is reserved.
    pub(super) has_slots: bool,
    /// The most CPU that a bin type has.
    pub(super) most_cores: f32,
    /// The dimensions in use, which are the first ones.
    pub(super) dimensions: usize,
    pub(super) capped_groups: usize,
    pub(super) size_penalty: SizePenalty,
}

fn amounts(vector: &Vector) -> [f32; DIMENSIONS] {
    vector.0.map(|amount| amount as f32)
}

impl<'m> TierProblem<'m> {
    /// For the buyable nodes that are picked, by their indexes, and so many units of each item. Items that fit none are
    /// left out. Each paid node counts as `fee` dearer.
    pub(super) fn new(
        problem: &'m PackProblem,
        buyables: &[usize],
        counts: &[u32],
        size_penalty: SizePenalty,
        fee: f64,
    ) -> Self {
        // No cost may be zero, since value is divided by it.
        let bin_type = |&index: &usize| {
            let buyable = &problem.buyables[index];
            let (room, worth) = (buyable.option.room, buyable.option.worth.max(LEAST_WORTH));
            let cost = buyable.option.cost.max(worth * FREE_SHARE);
            let is_free = buyable.option.is_reserved && buyable.option.cost < cost;
            let (cost, worth) = (if is_free { cost } else { cost + fee }, worth + fee);
            let set_ids = &problem.groups[buyable.group].set_ids;
            BinType { buyable, room, amounts: amounts(&room), set_ids, cost, worth, is_free }
        };
        let bin_types: Vec<BinType> = buyables.iter().map(bin_type).collect();
        let most_cores = bin_types.iter().map(|bin_type| bin_type.amounts[0]).fold(0.0, f32::max);

        // The inner loops stop at the last dimension that any item uses.
        let item_indexes: Vec<usize> = (0..counts.len()).filter(|&item| counts[item] > 0).collect();
        let last_dimension = |&index: &usize| problem.items[index].spec.size.0.iter().rposition(|amount| *amount > 0);
        let dimensions = item_indexes.iter().filter_map(last_dimension).max().map_or(0, |dimension| dimension + 1);
        let mut tier = Self {
            problem,
            items: Vec::new(),
            wanted: Vec::new(),
            sets_of_group: problem.groups.iter().map(|group| group.set_ids.ones().collect()).collect(),
            has_slots: bin_types.iter().any(|bin_type| bin_type.buyable.slot.is_some()),
            bin_types,
            by_set: Vec::new(),
            most_cores,
            dimensions,
            capped_groups: 0,
            size_penalty,
        };
        tier.sort_bin_types();

        // Items that need special hardware go first, so that others can fill the rest of those nodes.
        let mut capped_groups = FxIndexSet::default();
        let mut ranked: Vec<_> =
            item_indexes.iter().filter_map(|&index| tier.item(index, &mut capped_groups)).collect();
        ranked.sort_by(|(a, first), (b, second)| second.needs_special.cmp(&first.needs_special).then(b.total_cmp(a)));
        (tier.items, tier.capped_groups) = (ranked.into_iter().map(|(_, item)| item).collect(), capped_groups.len());
        tier.wanted = tier.items.iter().enumerate().map(|(item, of)| Entry { item, count: counts[of.index] }).collect();
        tier
    }

    fn sort_bin_types(&mut self) {
        self.bin_types.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        self.by_set = vec![Vec::new(); self.problem.set_count];
        for (index, bin_type) in (0..).zip(&self.bin_types) {
            self.sets_of_group[bin_type.buyable.group].iter().for_each(|&set_id| self.by_set[set_id].push(index));
        }
    }

    /// Each with its index, cheapest first.
    pub(super) fn bin_types_in(&self, set_id: usize) -> impl Iterator<Item = (usize, &BinType<'m>)> {
        self.by_set[set_id].iter().map(|&index| (index as usize, &self.bin_types[index as usize]))
    }

    /// The item, and how early it should be packed.
    fn item(&self, index: usize, capped_groups: &mut FxIndexSet<usize>) -> Option<(f64, SizedItem<'m>)> {
        let source: &Item = &self.problem.items[index];
        let (size, own) = (source.spec.size, amounts(&source.spec.size));

        // Its weight is the cost of its largest share of a node, on the type where that is least.
        let (mut weight, mut needs_special, mut open) = (f64::INFINITY, true, 0);
        for (_, bin_type) in self.bin_types_in(source.set_id) {
            open += 1;
            if size.fits(&bin_type.room) {
                let shares =
                    own.iter().zip(&bin_type.amounts).take(self.dimensions).map(|(own, room)| own / room.max(1.0));
                weight = weight.min(bin_type.worth * f64::from(shares.fold(0.0, f32::max)));
                needs_special &= bin_type.buyable.option.is_special;
            }
        }

        // An infinite weight means that no type here holds it.
        let rank = weight * (1.0 + CONFINEMENT_BOOST * (1.0 - f64::from(open) / self.bin_types.len() as f64));
        let item = || SizedItem {
            index,
            size,
            amounts: own,
            set_id: source.set_id,
            updates: &source.spec.updates,
            capped_groups: source
                .capped_groups()
                .map(|(counter, share)| (capped_groups.insert_full(counter).0, share))
                .collect(),
            pods: source.spec.pods_each,
            weight,
            needs_special,
        };
        weight.is_finite().then(item).map(|item| (rank, item))
    }

    /// Charges each bin type for the room that it would strand if it were filled with the items' overall mix of cores
    /// and memory, as kube-scheduler will fill it.
    pub(super) fn charge_for_mismatch(&mut self) {
        let mut mixes = vec![[0.0_f64; 2]; self.problem.set_count];
        for entry in &self.wanted {
            let item = &self.items[entry.item];
            (0..2).for_each(|dimension| {
                mixes[item.set_id][dimension] += f64::from(item.amounts[dimension]) * f64::from(entry.count)
            });
        }
        for bin_type in self.bin_types.iter_mut().filter(|bin_type| !bin_type.buyable.option.is_special) {
            let fills = |dimension: usize| {
                self.sets_of_group[bin_type.buyable.group].iter().map(|&set_id| mixes[set_id][dimension]).sum::<f64>()
                    / f64::from(bin_type.amounts[dimension])
            };
            let stranded = 1.0 - fills(0).min(fills(1)) / fills(0).max(fills(1));
            if stranded.is_finite() {
                let factor = 1.0 + MISMATCH_CHARGE * (stranded - TOLERATED_MISMATCH).max(0.0);
                (bin_type.cost, bin_type.worth) = (bin_type.cost * factor, bin_type.worth * factor);
            }
        }
        self.sort_bin_types();
    }

    /// What the packing minimises.
    pub(super) fn cost(&self, bin: &Bin) -> f64 {
        self.bin_types[bin.bin_type].cost * self.size_penalty.factor(bin.pods.into())
    }

    pub(super) fn total(&self, bins: &[Bin]) -> f64 {
        bins.iter().map(|bin| self.cost(bin)).sum()
    }

    pub(super) fn occupancy(&self, entries: &[Entry]) -> Occupancy {
        let mut occupancy = Occupancy::default();
        entries.iter().for_each(|entry| occupancy.add(self.items[entry.item].updates, entry.count));
        occupancy
    }

    /// All of the entries in one bin, if their rules let them share a node. It has no type yet.
    pub(super) fn together(&self, entries: &[Entry]) -> Option<Bin> {
        let (mut bin, mut occupancy) = (Bin::default(), Occupancy::default());
        for &entry in entries {
            let item = &self.items[entry.item];
            if occupancy.room_for(item.updates) < entry.count {
                return None;
            }
            occupancy.add(item.updates, entry.count);
            bin.add(entry, item);
        }
        Some(bin)
    }

    /// Whether a node of this type could be launched for the bin's load.
    #[inline]
    pub(super) fn holds(&self, bin_type: &BinType, bin: &Bin) -> bool {
        let items = || bin.entries.iter().map(|entry| &self.items[entry.item]);
        bin.load.fits(&bin_type.room)
            && items().all(|item| bin_type.set_ids.contains(item.set_id))
            && (!bin_type.buyable.option.is_special || items().any(|item| item.needs_special))
    }
}
