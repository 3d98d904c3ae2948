//! A packing, and the bill that the fleet would have with it.

use std::collections::BTreeMap;
use std::rc::Rc;

use tenon_model::Price;
use tenon_pricing::bill::Fleet;

use super::choices::{Choice, Choices, Contents};
use crate::best_single_node::Tier;
use crate::pack::problem::PackedNode;
use crate::quotas::Remaining;

/// Of equal bills, the one that uses least commitment wins, then that with the lowest prices, and then fewer nodes.
const PER_USED_DOLLAR: f64 = 1e-4;
const PER_LISTED_DOLLAR: f64 = 1e-6;
const PER_NODE: f64 = 1e-9;
/// A smaller gain is an error of rounding.
pub(super) const LEAST_GAIN: f64 = 1e-10;
/// The work of adding a node and taking it away again, beside that of the bill.
const STEPS_PER_BILL: usize = 10;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) choice: Rc<Choice>,
    pub(super) contents: Contents,
}

pub(super) struct Trial<'t> {
    pub(super) choices: &'t Choices<'t>,
    pub(super) nodes: Vec<Node>,
    /// What the nodes that are counted leave of the limits.
    pub(super) quota_left: Remaining,
    fleet: Fleet,
    fee: f64,
    counted: usize,
    prices: Price,
}

impl<'t> Trial<'t> {
    pub(super) fn new(choices: &'t Choices, packed: &[PackedNode], fee: Price) -> Self {
        let mut trial = Self {
            choices,
            nodes: Vec::new(),
            quota_left: choices.supply.quotas.initial.clone(),
            fleet: choices.supply.fleet.clone(),
            fee: fee.dollars() + PER_NODE,
            counted: 0,
            prices: Price::ZERO,
        };
        for (choice, contents) in packed.iter().filter_map(|node| choices.of_packed(node)) {
            trial.count(&choice);
            trial.nodes.push(Node { choice, contents });
        }
        trial
    }

    /// Puts a node on the bill, and charges it to the limits.
    pub(super) fn count(&mut self, choice: &Choice) {
        self.fleet.add(&choice.instance);
        self.quota_left.charge(&choice.charges);
        (self.counted, self.prices) = (self.counted + 1, self.prices + choice.instance.price);
    }

    /// Takes back a [`Self::count`].
    pub(super) fn uncount(&mut self, choice: &Choice) {
        self.fleet.remove(&choice.instance);
        self.quota_left.refund(&choice.charges);
        let prices = self.prices.saturating_sub(choice.instance.price);
        (self.counted, self.prices) = (self.counted - 1, prices);
    }

    /// What is minimised: the bill with the nodes that are counted, their fees, and a little to break ties.
    pub(super) fn cost(&self) -> f64 {
        let settlement = self.fleet.settle();
        let ties = PER_USED_DOLLAR * settlement.used_dollars + PER_LISTED_DOLLAR * self.prices.dollars();
        settlement.dollars + self.fee * self.counted as f64 + ties
    }

    /// The cost with one more node; infinite if the limits do not allow it.
    pub(super) fn cost_with(&mut self, choice: &Choice) -> f64 {
        if !self.quota_left.allows(&choice.charges) {
            return f64::INFINITY;
        }
        self.count(choice);
        let cost = self.cost();
        self.uncount(choice);
        cost
    }

    /// The work of one [`Self::cost`].
    pub(super) fn steps(&self) -> usize {
        STEPS_PER_BILL + self.fleet.steps()
    }

    /// Whether it places every unit that the other does, and no fewer of them in each tier and those before it.
    pub(super) fn holds_all_of(&self, other: &Self) -> bool {
        let (mut by_item, mut by_tier) = (BTreeMap::<_, i64>::new(), BTreeMap::<Tier, i64>::new());
        for (trial, sign) in [(self, 1), (other, -1)] {
            for Node { choice, contents } in &trial.nodes {
                for &(item, count) in contents {
                    *by_item.entry((choice.problem, item)).or_default() += sign * i64::from(count);
                    *by_tier.entry(choice.tier).or_default() += sign * i64::from(count);
                }
            }
        }
        let so_far = by_tier.into_values().try_fold(0, |sum, more| Some(sum + more).filter(|sum| *sum >= 0));
        so_far.is_some() && by_item.into_values().all(|more| more >= 0)
    }
}
