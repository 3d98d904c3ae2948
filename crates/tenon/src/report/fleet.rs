//! The nodes of the input, and what each costs.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use tenon_model::{Instance, LabelSource, Labels, Node, NodeStage, PlannedClaim, Pool, Price, Snapshot, keys};
use tenon_pricing::bill::Bill;

use super::groups::PricedNode;
use crate::input::Input;
use crate::output::Failure;
use crate::prices;

pub(super) struct Fleet<'s> {
    pub(super) bill: Bill,
    instances: Vec<Option<Instance>>,
    pub(super) priced: Vec<PricedNode<'s>>,
    pub(super) unpriced: Vec<Unpriced<'s>>,
    /// Why some prices are guesses, in clauses.
    guesses: BTreeSet<String>,
    /// How many are.
    pub(super) guessed: usize,
}

#[derive(Serialize)]
pub(super) struct Unpriced<'s> {
    pub(super) name: &'s str,
    pub(super) pods: usize,
    pub(super) reason: String,
}

impl<'s> Fleet<'s> {
    /// A claim that has no instance yet costs nothing, and is left out.
    pub(super) fn of(input: &'s Input) -> Result<Self, Failure> {
        let is_running = |node: &&Node| node.stage != NodeStage::Unlaunched && input.has_node(node);
        let nodes: Vec<&Node> = input.snapshot.nodes.iter().map(AsRef::as_ref).filter(is_running).collect();
        let pools = prices::pools(input)?;
        prices::tell_of_commitments(input, &pools);
        let instances: Vec<_> = nodes.iter().map(|node| Instance::of_node(node, &pools)).collect();
        let bill = Bill::of_instances(&input.snapshot, &instances);
        let (mut priced, mut unpriced, mut guesses, mut guessed) = (Vec::new(), Vec::new(), BTreeSet::new(), 0);
        for ((node, instance), share) in nodes.into_iter().zip(&instances).zip(&bill.shares) {
            let Some((instance, share)) = instance.as_ref().zip(share.as_ref()) else {
                unpriced.push(Unpriced { name: &node.name, pods: node.pods.len(), reason: why_unpriced(node, &pools) });
                continue;
            };
            priced.push(PricedNode { node, cost: share.cost, list: instance.list_price });
            let own = guesses_of(node, instance, &pools);
            guessed += usize::from(!own.is_empty());
            guesses.extend(own.into_iter().map(String::from));
        }
        Ok(Self { bill, instances, priced, unpriced, guesses, guessed })
    }

    /// What these launches would add to the bill.
    pub(super) fn added_by(&self, claims: &[&PlannedClaim], snapshot: &Snapshot) -> Price {
        let all: Vec<_> =
            self.instances.iter().cloned().chain(claims.iter().map(|it| Instance::of_claim(it))).collect();
        Bill::of_instances(snapshot, &all).total.saturating_sub(self.bill.total)
    }

    /// Sentences on the prices that are guessed or borrowed.
    pub(super) fn price_notes(&self, input: &Input) -> Vec<String> {
        let guesses = self.guesses.iter().map(|reason| format!("Guessed prices (~): {reason}."));
        let zones = self.priced.iter().filter_map(|it| it.node.label(keys::ZONE));
        guesses.chain(prices::region_note(input, zones)).collect()
    }
}

/// A node of no pool may say in other words that it is spot, so the instance's capacity type counts.
fn guesses_of<'p>(node: &Node, instance: &Instance, pools: &'p [Arc<Pool>]) -> Vec<&'p str> {
    let own = pools.iter().filter(|pool| node.pool.as_ref() == Some(&pool.name));
    let selling = own.chain(pools).find(|pool| pool.catalog.get(&instance.instance_type).is_some());
    let sold_as: Labels = [(keys::CAPACITY_TYPE, instance.capacity_type.as_str())].into_iter().collect();
    selling.map(|pool| pool.catalog.guesses_for(&(sold_as, node))).unwrap_or_default()
}

fn why_unpriced(node: &Node, pools: &[Arc<Pool>]) -> String {
    match node.label(keys::INSTANCE_TYPE) {
        None => format!("the label {} is missing", keys::INSTANCE_TYPE),
        Some(name) if pools.iter().all(|pool| pool.catalog.get(name).is_none()) => {
            format!("the catalog has no instance type {name}")
        }
        Some(name) => format!("the catalog has no price for {name} in this capacity type"),
    }
}
