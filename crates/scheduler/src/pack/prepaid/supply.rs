//! What is unused of each stock of commitments, as a quota that all pools share.

use tenon_model::{CapacityType, Price};
use tenon_pricing::bill::Fleet;

use crate::best_single_node::Tier;
use crate::offerings::{CoveredOption, Launchable};
use crate::pack::problem::{BuyableNode, PackProblem, PackedNode};
use crate::quotas::{Quotas, Remaining};

/// A quota is counted in whole numbers, so many for each unit of its stock.
pub(super) const PER_UNIT: f64 = 1e6;
/// No fleet could use up this much, and sums of it do not overflow.
const MOST_QUOTA: f64 = 1e15;
/// Reserved Instances that were paid in full cost nothing by the hour, so a node takes at least this share of its price.
const LEAST_PRICE_SHARE: f64 = 0.1;

pub(super) struct Supply<'a> {
    /// The nodes that exist.
    pub(super) fleet: &'a Fleet,
    pub(super) quotas: &'a Quotas,
    /// The quotas of the pass, and after them one for each stock.
    pub(super) quota_left: Remaining,
}

impl<'a> Supply<'a> {
    pub(super) fn new(fleet: &'a Fleet, quotas: &'a Quotas) -> Self {
        let mut quota_left = quotas.initial.clone();
        quota_left
            .0
            .extend(fleet.settle().unused.iter().map(|unused| (unused * PER_UNIT).min(MOST_QUOTA).ceil() as i64));
        Self { fleet, quotas, quota_left }
    }

    pub(super) fn quota_of(&self, stock: usize) -> usize {
        self.quotas.initial.0.len() + stock
    }

    /// `None` for a limit or a reservation.
    pub(super) fn stock_of(&self, quota: usize) -> Option<usize> {
        quota.checked_sub(self.quotas.initial.0.len())
    }

    pub(super) fn has_unused(&self, stock: usize) -> bool {
        self.quota_left.0[self.quota_of(stock)] > 0
    }

    /// The problem's nodes that the stock covers and that the limits allow, each at the cost that `cost` gives it.
    pub(super) fn covered_nodes(
        &self,
        problem: &PackProblem,
        launchable: &mut Launchable,
        stock: usize,
        cost: impl Fn(&CoveredOption) -> f64,
    ) -> Vec<(BuyableNode, f64)> {
        let mut nodes = Vec::new();
        for (group, part) in problem.groups.iter().map(|group| group.part).enumerate() {
            for covered in launchable.covered_options(part, self.fleet.stocks(), stock).iter() {
                let (mut option, charges) =
                    (covered.option.clone(), self.quotas.charges(launchable, part.template, &covered.option));
                (option.cost, option.worth) = (cost(covered), cost(covered));
                if self.quotas.initial.allows(&charges) {
                    let tier = Tier::of(launchable, part.template, &option);
                    nodes.push((BuyableNode { group, option, tier, charges, slot: None, stock: None }, covered.draw));
                }
            }
        }
        nodes
    }

    /// Those of every stock under which a node could cost less than its price, each charged to its stock. It counts for
    /// its extras, the fee, and the share `use_share` of the commitment that it takes.
    pub(super) fn charged_nodes(
        &self,
        problem: &PackProblem,
        launchable: &mut Launchable,
        fee: Price,
        use_share: f64,
    ) -> Vec<BuyableNode> {
        let (stocks, mut nodes) = (self.fleet.stocks(), Vec::new());
        for stock in stocks.all().filter(|&stock| self.has_unused(stock) || stocks.has_exact_rates(stock)) {
            let cost = |it: &CoveredOption| {
                let taken = stocks.dollars(stock, it.draw).max(LEAST_PRICE_SHARE * it.option.cost);
                (it.extras + fee).dollars() + use_share * taken
            };
            for (mut node, draw) in self.covered_nodes(problem, launchable, stock, cost) {
                node.stock = Some((self.quota_of(stock), ((draw * PER_UNIT).min(MOST_QUOTA) as i64).max(1)));
                node.charges.extend(node.stock);
                nodes.push(node);
            }
        }
        nodes
    }

    /// Whether other nodes might get more out of the stocks than these, which were packed by price alone. They cannot if
    /// these use up each stock that they could, or else are all covered by it.
    pub(super) fn could_cover_more(
        &self,
        nodes: &[PackedNode],
        charged: &[Vec<BuyableNode>],
        launchable: &Launchable,
    ) -> bool {
        let instances: Vec<_> =
            nodes.iter().map(|it| launchable.instance(it.part.template, it.option.offering_id)).collect();
        let (mut fleet, stocks) = (self.fleet.clone(), self.fleet.stocks());
        instances.iter().for_each(|instance| fleet.add(instance));
        let (unused, mut is_usable) = (fleet.settle().unused, vec![false; stocks.all().len()]);
        let affordable =
            charged.iter().flatten().filter_map(|node| node.stock).filter(|it| self.quota_left.allows(&[*it]));
        affordable.filter_map(|(quota, _)| self.stock_of(quota)).for_each(|stock| is_usable[stock] = true);
        stocks.all().filter(|&stock| is_usable[stock]).any(|stock| {
            let misses_one = || instances.iter().any(|instance| stocks.draw(stock, instance).is_none());
            stocks.has_exact_rates(stock) || (unused[stock] > 0.0 && misses_one())
        })
    }
}

pub(super) fn sells_spot(problem: &PackProblem, launchable: &Launchable) -> bool {
    problem.buyables.iter().any(|buyable| {
        let catalog_index = launchable.catalog_index(problem.groups[buyable.group].part.template);
        catalog_index.offering(buyable.option.offering_id).capacity_type == CapacityType::Spot
    })
}
