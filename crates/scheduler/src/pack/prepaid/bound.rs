//! A bill below which no packing can go.
//!
//! Suppose that stocks could be bought and sold at some value for a unit. A node would then cost the less of its price and
//! the value of what it draws, and no fleet would pay more than it really does. So any values give a bound, and the best
//! are those at which the pods would use just what there is.

use fixedbitset::FixedBitSet;
use tenon_model::Price;
use tenon_pricing::bill::Fleet;

use super::supply::{PER_UNIT, Supply};
use crate::offerings::{CoveredOption, Launchable};
use crate::pack::bound;
use crate::pack::problem::{BuyableNode, Item, OfferingGroup, PackProblem};
use crate::quotas::Quotas;

/// A stock is valued at this share of its cost at least. A node that is free would hold any pods for nothing, and so
/// would hide what the pods pay that it cannot take.
const LEAST_SHARE: f64 = 1e-3;

/// In dollars an hour.
pub(in crate::pack) fn lower_bound(
    problems: Vec<PackProblem>,
    fleet: &Fleet,
    launchable: &mut Launchable,
    quotas: &Quotas,
) -> f64 {
    let (supply, stocks) = (Supply::new(fleet, quotas), fleet.stocks());
    let (mut whole, mut charged) = (PackProblem::default(), Vec::new());
    for problem in &problems {
        charged.clone_from(&problem.buyables);
        charged.extend(supply.charged_nodes(problem, launchable, Price::ZERO, LEAST_SHARE));
        append(&mut whole, problem, &charged);
    }
    let prices = bound::quota_prices(&whole, &supply.quota_left);
    let most = |stock: usize| match supply.has_unused(stock) {
        true => prices[supply.quota_of(stock)] * PER_UNIT + LEAST_SHARE * stocks.dollars(stock, 1.0),
        false => f64::INFINITY,
    };
    let values = fleet.unit_values(&stocks.all().map(most).collect::<Vec<_>>());

    let of_problem = |mut problem: PackProblem| {
        for stock in stocks.all() {
            let cost = |it: &CoveredOption| it.extras.dollars() + values[stock] * it.draw;
            let covered = supply.covered_nodes(&problem, launchable, stock, cost);
            problem.buyables.extend(covered.into_iter().map(|(node, _)| node));
        }
        bound::of(&problem, &quotas.initial)
    };
    let new_nodes: f64 = problems.into_iter().map(of_problem).sum();
    (fleet.dollars_if_traded(&values) + new_nodes).max(fleet.settle().dollars)
}

/// Adds the items and groups of `problem` to `whole`, with these nodes.
fn append(whole: &mut PackProblem, problem: &PackProblem, buyables: &[BuyableNode]) {
    let (first_set, first_group) = (whole.set_count, whole.groups.len());
    whole.set_count += problem.set_count;
    whole.items.extend(problem.items.iter().map(|item| Item { set_id: first_set + item.set_id, ..item.clone() }));
    whole.buyables.extend(buyables.iter().map(|it| BuyableNode { group: first_group + it.group, ..it.clone() }));
    whole.groups.extend(problem.groups.iter().map(|group| OfferingGroup {
        part: group.part,
        set_ids: FixedBitSet::from_iter(group.set_ids.ones().map(|set_id| first_set + set_id)),
    }));
}
