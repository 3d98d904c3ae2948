//! The few types that could give some pods the lowest bill: the cheapest of all, and the cheapest that each stock covers.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tenon_model::{Instance, Price};

use super::supply::Supply;
use crate::best_single_node::Tier;
use crate::offerings::Launchable;
use crate::pack::problem::{BuyableNode, PackProblem, PackedNode};
use crate::quotas::{Charge, Remaining};
use crate::topology::Occupancy;
use crate::vector::Vector;

/// Some of a problem's items by their indexes, and how many units of each.
pub(super) type Contents = Vec<(usize, u32)>;

/// One of a problem's buyable nodes.
#[derive(Debug)]
pub(super) struct Choice {
    pub(super) problem: usize,
    pub(super) buyable: usize,
    pub(super) tier: Tier,
    pub(super) is_special: bool,
    pub(super) is_reserved: bool,
    /// The stock for whose sake it is on sale.
    pub(super) stock: Option<usize>,
    /// Those on limits and reservations.
    pub(super) charges: Vec<Charge>,
    pub(super) instance: Instance,
}

/// What a node must be like.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'w> {
    pub(super) problem: usize,
    pub(super) tier: Tier,
    pub(super) may_be_special: bool,
    pub(super) contents: &'w [(usize, u32)],
}

/// The buyable nodes of one offering group, by their stock and cheapest first.
type ByStock = BTreeMap<Option<usize>, Vec<(Price, usize)>>;

pub(super) struct Choices<'c> {
    pub(super) supply: &'c Supply<'c>,
    problems: &'c [PackProblem],
    launchable: &'c Launchable,
    /// For each group of each problem.
    on_sale: Vec<Vec<ByStock>>,
    /// For each spec, its problem and its item there.
    items: FxHashMap<usize, (usize, usize)>,
}

impl<'c> Choices<'c> {
    pub(super) fn new(problems: &'c [PackProblem], supply: &'c Supply, launchable: &'c Launchable) -> Self {
        let mut choices = Self { supply, problems, launchable, on_sale: Vec::new(), items: FxHashMap::default() };
        for (index, problem) in problems.iter().enumerate() {
            let mut groups = vec![ByStock::new(); problem.groups.len()];
            for (position, buyable) in problem.buyables.iter().enumerate() {
                let catalog_index = launchable.catalog_index(problem.groups[buyable.group].part.template);
                let price = catalog_index.offering(buyable.option.offering_id).price;
                groups[buyable.group].entry(choices.stock_of(buyable)).or_default().push((price, position));
            }
            groups.iter_mut().flat_map(ByStock::values_mut).for_each(|row| row.sort_unstable());
            choices.on_sale.push(groups);
            choices.items.extend(problem.items.iter().enumerate().map(|(item, it)| (it.source, (index, item))));
        }
        choices
    }

    fn stock_of(&self, buyable: &BuyableNode) -> Option<usize> {
        self.supply.stock_of(buyable.stock?.0)
    }

    fn limit_charges(&self, buyable: &'c BuyableNode) -> &'c [Charge] {
        &buyable.charges[..buyable.charges.len() - usize::from(buyable.stock.is_some())]
    }

    fn choice(&self, problem: usize, index: usize) -> Rc<Choice> {
        let PackProblem { buyables, groups, .. } = &self.problems[problem];
        let buyable @ BuyableNode { option, .. } = &buyables[index];
        Rc::new(Choice {
            problem,
            buyable: index,
            tier: buyable.tier,
            is_special: option.is_special,
            is_reserved: option.is_reserved,
            stock: self.stock_of(buyable),
            charges: self.limit_charges(buyable).to_vec(),
            instance: self.launchable.instance(groups[buyable.group].part.template, option.offering_id),
        })
    }

    /// What the packer has chosen for a node, and what it has put there.
    pub(super) fn of_packed(&self, node: &PackedNode) -> Option<(Rc<Choice>, Contents)> {
        let &(problem, _) = self.items.get(&node.contents.first()?.0)?;
        let PackProblem { buyables, groups, .. } = &self.problems[problem];
        let group = groups.iter().position(|group| group.part == node.part)?;
        let &(_, buyable) = self.on_sale[problem][group].values().flatten().find(|(_, index)| {
            let BuyableNode { option, charges, .. } = &buyables[*index];
            let own = &node.option;
            (option.offering_id, &option.room, option.meets_min_values, charges)
                == (own.offering_id, &own.room, own.meets_min_values, &node.charges)
        })?;
        let contents = node.contents.iter().map(|(source, count)| Some((self.items.get(source)?.1, *count)));
        Some((self.choice(problem, buyable), contents.collect::<Option<_>>()?))
    }

    /// `None` unless their rules let the units share a node.
    fn load(&self, wanted: Wanted) -> Option<Vector> {
        let (mut load, mut occupancy) = (Vector::default(), Occupancy::default());
        for &(item, count) in wanted.contents {
            let spec = &self.problems[wanted.problem].items[item].spec;
            (occupancy.room_for(&spec.updates) >= count).then(|| occupancy.add(&spec.updates, count))?;
            load = load.plus(&spec.size.times(count));
        }
        Some(load)
    }

    /// Those that `quota_left` allows. No reserved node is among them, since the packer has used the slots already.
    pub(super) fn for_node(&self, wanted: Wanted, quota_left: &Remaining) -> Vec<Rc<Choice>> {
        let Some(load) = self.load(wanted) else { return Vec::new() };
        let problem = &self.problems[wanted.problem];
        let suits = |&&(_, index): &&(Price, usize)| {
            let buyable @ BuyableNode { option, .. } = &problem.buyables[index];
            load.fits(&option.room)
                && buyable.tier == wanted.tier
                && !option.is_reserved
                && (wanted.may_be_special || !option.is_special)
                && quota_left.allows(self.limit_charges(buyable))
        };
        let mut found = Vec::new();
        for (group, by_stock) in problem.groups.iter().zip(&self.on_sale[wanted.problem]) {
            if wanted.contents.iter().all(|&(item, _)| group.set_ids.contains(problem.items[item].set_id)) {
                for (stock, row) in by_stock {
                    // Under exact rates, a dearer type may take less of the plan.
                    let has_rates = stock.is_some_and(|stock| self.supply.fleet.stocks().has_exact_rates(stock));
                    let suitable = row.iter().filter(suits).take(if has_rates { usize::MAX } else { 1 });
                    found.extend(suitable.map(|&(price, index)| (*stock, price, index)));
                }
            }
        }
        found.sort_unstable();
        let draw = |index: usize| problem.buyables[index].stock.map_or(0, |(_, amount)| amount);
        found.dedup_by(|next, kept| next.0 == kept.0 && draw(next.2) >= draw(kept.2));
        found.into_iter().map(|(.., index)| self.choice(wanted.problem, index)).collect()
    }
}
