//! Shadow prices: what one more core, byte or pod slot would cost if pods could be cut up at will.
//!
//! Pods that are confined to some nodes must find their room there, so each *scope*, a set of offering groups, has rows
//! of its own. An item pays the prices of every scope that holds all of its groups. One more row in each scope asks for
//! as many nodes as its largest *capped group* needs: pods of which a node takes only so many.

use fixedbitset::FixedBitSet;

use super::simplex::Covering;
use super::tier::{BinType, Entry, SizedItem, TierProblem};
use crate::collections::{FxIndexMap, FxIndexSet};
use crate::quotas::Remaining;
use crate::vector::DIMENSIONS;

/// The slots of any more reservations, and any more stocks of commitments, are left out of the prices.
const MOST_RESERVATIONS: usize = 24;
/// Pods that fit nothing but a full reservation would leave the programme with no answer, so it may go beyond the
/// slots at this many times their worth.
const BEYOND_SLOTS: f64 = 2.0;

#[derive(Clone, Debug, Default)]
struct PriceScope {
    groups: FixedBitSet,
    /// The nodes that each capped group needs here.
    needs: Vec<f64>,
    largest_capped_group: Option<usize>,
    node_price: f64,
    /// The nodes that the programme buys here.
    nodes: f64,
}

/// The price of a unit of each dimension, and of being a node at all.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ShadowPrices {
    pub(super) dimensions: [f32; DIMENSIONS],
    pub(super) node: f64,
}

impl ShadowPrices {
    #[inline]
    pub(super) fn of(&self, amounts: &[f32; DIMENSIONS], dimensions: usize) -> f64 {
        f64::from(
            self.dimensions.iter().zip(amounts).take(dimensions).map(|(price, amount)| price * amount).sum::<f32>(),
        )
    }
}

/// Works out the shadow prices, again after each node.
#[derive(Clone, Debug)]
pub(super) struct Pricer {
    covering: Covering,
    /// The bin type of each column. A reserved one has two: one within its slots, and one beyond them.
    bin_types: Vec<usize>,
    /// The reservations and stocks that have rows, after those of the scopes.
    quota_ids: Vec<usize>,
    dimensions: usize,
    /// The narrowest first.
    scopes: Vec<PriceScope>,
    of_set: Vec<Vec<usize>>,
    of_group: Vec<Vec<usize>>,
    set_prices: Vec<ShadowPrices>,
    pub(super) group_prices: Vec<ShadowPrices>,
    demand: Vec<f64>,
}

impl Pricer {
    /// For each bin type, `costs` says what it costs and `worths` what it would without a reservation. The scopes with
    /// the most weight get rows, and the items of the others pay the prices of wider scopes.
    pub(super) fn new(
        tier: &TierProblem,
        remaining: &[Entry],
        costs: &[f64],
        worths: &[f64],
        most_scopes: usize,
    ) -> Self {
        // The groups that an offering set may use make a scope. All groups together always do, so every item has one.
        let problem = tier.problem;
        let mut groups_of = vec![FixedBitSet::with_capacity(problem.groups.len()); problem.set_count];
        let mut used = FixedBitSet::with_capacity(problem.groups.len());
        used.extend(tier.bin_types.iter().map(|bin_type| bin_type.buyable.group));
        for group in used.ones() {
            tier.sets_of_group[group].iter().for_each(|&set_id| groups_of[set_id].insert(group));
        }
        let mut weights: FxIndexMap<&FixedBitSet, f64> = [(&used, f64::INFINITY)].into_iter().collect();
        for entry in remaining {
            let item = &tier.items[entry.item];
            *weights.entry(&groups_of[item.set_id]).or_default() += item.weight * f64::from(entry.count);
        }
        weights.sort_by(|_, a, _, b| b.total_cmp(a));
        let scope = |groups: &FixedBitSet| PriceScope {
            groups: groups.clone(),
            needs: vec![0.0; tier.capped_groups],
            ..PriceScope::default()
        };
        let mut scopes: Vec<PriceScope> = weights.into_keys().take(most_scopes).map(scope).collect();
        scopes.sort_by_key(|scope| scope.groups.count_ones(..));

        // A column for each type worth buying, and one more for each reserved or covered type while its slots or its
        // stock last.
        let mut quota_ids: FxIndexSet<usize> = FxIndexSet::default();
        let mut bin_types = efficient(tier, worths);
        let beyond = |bin_type: usize| if tier.bin_types[bin_type].buyable.slot.is_some() { BEYOND_SLOTS } else { 1.0 };
        let mut column_costs: Vec<f64> =
            bin_types.iter().map(|&bin_type| worths[bin_type] * beyond(bin_type)).collect();
        let mut slots = Vec::new();
        for (index, bin_type) in tier.bin_types.iter().enumerate() {
            let slot = bin_type.buyable.slot.map(|quota| (quota, 1));
            let Some((quota, amount)) = slot.or(bin_type.buyable.stock) else { continue };
            if quota_ids.len() < MOST_RESERVATIONS || quota_ids.contains(&quota) {
                slots.push((bin_types.len(), quota_ids.insert_full(quota).0, amount));
                bin_types.push(index);
                column_costs.push(costs[index]);
            }
        }

        // A row for each dimension of each scope and one for its number of nodes; then one for each reservation and
        // each stock.
        let mut rows = Vec::new();
        for (scope, dimension) in
            scopes.iter().flat_map(|scope| (0..=tier.dimensions).map(move |dimension| (scope, dimension)))
        {
            let entry = |bin_type: &BinType| match scope.groups.contains(bin_type.buyable.group) {
                true if dimension == tier.dimensions => 1.0,
                true => f64::from(bin_type.amounts[dimension]),
                false => 0.0,
            };
            rows.push(bin_types.iter().map(|&bin_type| entry(&tier.bin_types[bin_type])).collect());
        }
        let mut limits = vec![vec![0.0; bin_types.len()]; quota_ids.len()];
        slots.into_iter().for_each(|(column, quota, amount)| limits[quota][column] = -amount as f64);
        rows.append(&mut limits);

        // Look up once which scopes each offering set pays and each group earns.
        let those = |holds: &dyn Fn(&PriceScope) -> bool| (0..scopes.len()).filter(|&at| holds(&scopes[at])).collect();
        Self {
            covering: Covering::new(&column_costs, &rows),
            bin_types,
            quota_ids: quota_ids.into_iter().collect(),
            dimensions: tier.dimensions,
            of_set: groups_of.iter().map(|groups| those(&|scope| groups.is_subset(&scope.groups))).collect(),
            of_group: (0..problem.groups.len()).map(|group| those(&|scope| scope.groups.contains(group))).collect(),
            set_prices: vec![ShadowPrices::default(); problem.set_count],
            group_prices: vec![ShadowPrices::default(); problem.groups.len()],
            demand: vec![0.0; rows.len()],
            scopes,
        }
    }

    /// Prices what remains. Returns the work done, in steps.
    pub(super) fn update(&mut self, tier: &TierProblem, remaining: &[Entry], quota_left: &Remaining) -> usize {
        self.measure(tier, remaining);
        let limits = self.demand.iter_mut().rev().zip(self.quota_ids.iter().rev());
        limits.for_each(|(limit, &quota)| *limit = -quota_left.0[quota] as f64);
        let work = self.covering.solve(&self.demand);
        let rows = self.dimensions + 1;
        // A row that asks for nothing may be left with a price, which would only mislead.
        let price = |row: usize| if self.demand[row] > 0.0 { self.covering.price(row) } else { 0.0 };
        let summed = |scopes: &Vec<usize>| {
            let mut summed = ShadowPrices::default();
            for first in scopes.iter().map(|scope| scope * rows) {
                (0..self.dimensions)
                    .for_each(|dimension| summed.dimensions[dimension] += price(first + dimension) as f32);
                summed.node += price(first + self.dimensions);
            }
            summed
        };
        self.set_prices.iter_mut().zip(&self.of_set).for_each(|(known, scopes)| *known = summed(scopes));
        self.group_prices.iter_mut().zip(&self.of_group).for_each(|(known, scopes)| *known = summed(scopes));
        for (index, scope) in self.scopes.iter_mut().enumerate() {
            scope.node_price = price(index * rows + self.dimensions);
            let bought = self.covering.bought();
            let here = bought
                .filter(|(bin_type, _)| scope.groups.contains(tier.bin_types[self.bin_types[*bin_type]].buyable.group));
            scope.nodes = here.map(|(_, nodes)| nodes).sum();
        }
        work / 8 + 2 * remaining.len() + self.of_set.len() + self.of_group.len()
    }

    fn measure(&mut self, tier: &TierProblem, remaining: &[Entry]) {
        let rows = self.dimensions + 1;
        self.demand.fill(0.0);
        for scope in &mut self.scopes {
            scope.needs.fill(0.0);
            scope.largest_capped_group = None;
        }
        for entry in remaining {
            let (item, count) = (&tier.items[entry.item], f64::from(entry.count));
            for &index in &self.of_set[item.set_id] {
                let (scope, demand) = (&mut self.scopes[index], &mut self.demand[index * rows..][..rows]);
                let amounts = item.amounts.iter().take(self.dimensions);
                demand.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += f64::from(*amount) * count);
                for &(capped_group, share) in &item.capped_groups {
                    scope.needs[capped_group] += share * count;
                    if scope.needs[capped_group] > demand[self.dimensions] {
                        (demand[self.dimensions], scope.largest_capped_group) =
                            (scope.needs[capped_group], Some(capped_group));
                    }
                }
            }
        }
    }

    /// The least that what remains could cost.
    pub(super) fn lower_bound(&self) -> f64 {
        self.demand.iter().enumerate().map(|(row, demand)| demand * self.covering.price(row)).sum()
    }

    /// What one more unit of a reservation or a stock would save.
    pub(super) fn quota_price(&self, quota: usize) -> f64 {
        let first = self.demand.len() - self.quota_ids.len();
        self.quota_ids.iter().position(|&known| known == quota).map_or(0.0, |row| self.covering.price(first + row))
    }

    /// What the stock that a node of this type takes would save elsewhere.
    #[inline]
    pub(super) fn stock_price(&self, bin_type: &BinType) -> f64 {
        bin_type.buyable.stock.map_or(0.0, |(quota, amount)| self.quota_price(quota) * amount as f64)
    }

    /// What a node of this type would be worth if it were filled perfectly.
    #[inline]
    pub(super) fn room(&self, bin_type: &BinType) -> f64 {
        let prices = &self.group_prices[bin_type.buyable.group];
        prices.of(&bin_type.amounts, self.dimensions) + prices.node
    }

    /// What one unit is worth.
    pub(super) fn value(&self, item: &SizedItem) -> f64 {
        let mut value = self.set_prices[item.set_id].of(&item.amounts, self.dimensions);
        for &(capped_group, share) in &item.capped_groups {
            let scopes = self.of_set[item.set_id].iter().map(|&scope| &self.scopes[scope]);
            let binding = scopes.filter(|scope| scope.largest_capped_group == Some(capped_group));
            value += share * binding.map(|scope| scope.node_price).sum::<f64>();
        }
        value
    }

    /// The largest share of the nodes still to come that one of the item's capped groups needs. A group that needs one
    /// node can wait for the last.
    pub(super) fn urgency(&self, item: &SizedItem) -> f64 {
        let mut urgency = 0.0_f64;
        for &(capped_group, _) in &item.capped_groups {
            let scopes = self.of_set[item.set_id].iter().map(|&scope| &self.scopes[scope]);
            for scope in scopes.filter(|scope| scope.needs[capped_group] > 1.0) {
                urgency = urgency.max(scope.needs[capped_group] / scope.nodes.max(1.0));
            }
        }
        urgency
    }
}

/// The bin types that no other in their group beats dollar for dollar. The programme would never buy the rest.
fn efficient(tier: &TierProblem, worths: &[f64]) -> Vec<usize> {
    let dominates = |a: usize, b: usize| {
        let (own, other, times) = (&tier.bin_types[a], &tier.bin_types[b], (worths[b] / worths[a]) as f32);
        own.buyable.group == other.buyable.group
            && own.buyable.slot.is_none()
            && times >= 1.0
            && (0..tier.dimensions).all(|dimension| own.amounts[dimension] * times >= other.amounts[dimension])
    };
    let mut kept: Vec<Vec<usize>> = vec![Vec::new(); tier.problem.groups.len()];
    for (index, bin_type) in tier.bin_types.iter().enumerate().filter(|(_, it)| it.buyable.stock.is_none()) {
        let kept = &mut kept[bin_type.buyable.group];
        if !kept.iter().any(|&known| dominates(known, index)) {
            kept.push(index);
        }
    }
    kept.concat()
}
