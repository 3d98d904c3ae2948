//! A price below which no packing can go.
//!
//! Any prices at which no node is worth more than it costs give one: the pods' worth at those prices. A reserved node
//! may be worth more, so each free slot takes its surplus off the bound.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::prices::Pricer;
use super::problem::{BuyableNode, Item, OfferingGroup, PackProblem};
use super::tier::{SizePenalty, TierProblem};
use crate::collections::{FxIndexMap, FxIndexSet};
use crate::quotas::Remaining;
use crate::vector::{DIMENSIONS, Vector};

/// Covers the rounding of single-precision amounts.
const ROUNDING: f64 = 1e-5;

const MOST_SCOPES: usize = 40;

/// In dollars an hour.
pub(super) fn of(problem: &PackProblem, quota_left: &Remaining) -> f64 {
    let problem = &refined(problem);
    let (tier, pricer) = priced(problem, quota_left);
    let all = &tier.wanted;

    // Scale the prices down until no paid node is worth more than it costs, which makes them valid.
    let (mut scale, mut slots) = (1.0_f64, Vec::new());
    for bin_type in &tier.bin_types {
        let (option, worth) = (&bin_type.buyable.option, pricer.room(bin_type) * (1.0 + ROUNDING));
        match bin_type.buyable.slot {
            Some(quota) => slots.push((quota, worth, option.cost)),
            None if worth > option.cost => scale = scale.min(option.cost / worth),
            None => {}
        }
    }
    let pods: f64 = all.iter().map(|entry| pricer.value(&tier.items[entry.item]) * f64::from(entry.count)).sum();
    (scale * pods - surplus(&slots, scale, quota_left)).max(0.0)
}

/// What one more unit of each quota would save, if it is a reservation or a stock.
pub(super) fn quota_prices(problem: &PackProblem, quota_left: &Remaining) -> Vec<f64> {
    let (_, pricer) = priced(&refined(problem), quota_left);
    (0..quota_left.0.len()).map(|quota| pricer.quota_price(quota)).collect()
}

/// Prices all tiers together, since weights do not bind the bound.
fn priced<'p>(problem: &'p PackProblem, quota_left: &Remaining) -> (TierProblem<'p>, Pricer) {
    let buyables: Vec<usize> = (0..problem.buyables.len()).collect();
    let counts: Vec<u32> = problem.items.iter().map(|item| item.count).collect();
    let tier = TierProblem::new(problem, &buyables, &counts, SizePenalty::default(), 0.0);
    let (costs, worths): (Vec<f64>, Vec<f64>) =
        tier.bin_types.iter().map(|bin_type| (bin_type.cost, bin_type.worth)).unzip();
    let mut pricer = Pricer::new(&tier, &tier.wanted, &costs, &worths, MOST_SCOPES);
    pricer.update(&tier, &tier.wanted, quota_left);
    (tier, pricer)
}

/// The same problem, in which an item may use only the nodes that are large enough for it, and a node has only the room
/// that its items could use.
fn refined(problem: &PackProblem) -> PackProblem {
    let sets_of_group: Vec<Vec<usize>> = problem.groups.iter().map(|group| group.set_ids.ones().collect()).collect();
    let mut buyables_of_set = vec![Vec::new(); problem.set_count];
    for (index, buyable) in problem.buyables.iter().enumerate() {
        sets_of_group[buyable.group].iter().for_each(|&set_id| buyables_of_set[set_id].push(index));
    }

    // Items that fit the same nodes share a set.
    let mut sets = FxIndexSet::<Vec<usize>>::default();
    let refine = |item: &Item| {
        let fits = |&index: &usize| item.spec.size.fits(&problem.buyables[index].option.room);
        let accepting = buyables_of_set[item.set_id].iter().copied().filter(fits).collect();
        Item { set_id: sets.insert_full(accepting).0, ..item.clone() }
    };
    let items: Vec<Item> = problem.items.iter().map(refine).collect();
    let mut granularities = vec![Granularity::default(); sets.len()];
    items.iter().for_each(|item| granularities[item.set_id].add(&Granularity::of(&item.spec.size)));

    // Nodes that take the same sets share a group.
    let mut sets_of_buyable = vec![Vec::new(); problem.buyables.len()];
    for (set_id, accepting) in sets.iter().enumerate() {
        accepting.iter().for_each(|&index| sets_of_buyable[index].push(set_id));
    }
    let mut refined = PackProblem { items, set_count: sets.len(), ..PackProblem::default() };
    let mut groups = FxIndexMap::<Vec<usize>, Granularity>::default();
    for (buyable, own) in problem.buyables.iter().zip(sets_of_buyable) {
        let entry = groups.entry(own);
        let mut refined_buyable = BuyableNode { group: entry.index(), ..buyable.clone() };
        let granularity = entry.or_insert_with_key(|own| {
            let (mut granularity, mut set_ids) = (Granularity::default(), FixedBitSet::with_capacity(sets.len()));
            own.iter().for_each(|&set_id| granularity.add(&granularities[set_id]));
            set_ids.extend(own.iter().copied());
            refined.groups.push(OfferingGroup { part: problem.groups[buyable.group].part, set_ids });
            granularity
        });
        refined_buyable.option.room = granularity.usable(&buyable.option.room);
        refined.buyables.push(refined_buyable);
    }
    refined
}

/// What any sum of some sizes is like.
#[derive(Clone, Debug, Default)]
struct Granularity {
    /// Each dimension is a multiple of this.
    step: [i64; DIMENSIONS],
    /// Each dimension is at most this many times each other.
    ratios: [[f64; DIMENSIONS]; DIMENSIONS],
}

impl Granularity {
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
        let whole: [i64; DIMENSIONS] = std::array::from_fn(|dimension| {
            room.0[dimension] - room.0[dimension].checked_rem(self.step[dimension]).unwrap_or(0)
        });
        Vector(std::array::from_fn(|dimension| {
            let finite = self.ratios[dimension].iter().zip(whole).filter(|(ratio, _)| ratio.is_finite());
            let limits = finite.map(|(ratio, other)| (ratio * other as f64 * (1.0 + ROUNDING)).ceil() as i64);
            limits.fold(whole[dimension], i64::min)
        }))
    }
}

fn surplus(slots: &[(usize, f64, f64)], scale: f64, quota_left: &Remaining) -> f64 {
    let mut most: FxHashMap<usize, f64> = FxHashMap::default();
    for &(quota, worth, cost) in slots {
        let known = most.entry(quota).or_default();
        *known = known.max(scale * worth - cost);
    }
    most.into_iter().map(|(quota, each)| each * quota_left.0[quota] as f64).sum()
}
