//! Whether the nodes that moves launch keep within limits and leave a saving, whichever of their options they get.

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::disruption::{DisruptionInput, DisruptionReason, Move, Settings, price_of};
use tenon_model::{Node, NodeStage, PlannedClaim, Snapshot};

use super::bill::Bill;
use crate::budget::{Usage, has_a_slot, slots_about_to_be_taken};
use crate::fault::Violation;
use crate::placements::NewNode;
use crate::type_option::TypeOptions;

/// Sums of dollars may be off by this much.
const ROUNDING: f64 = 1e-10;
/// The same for the bills of whole fleets.
const BILL_ROUNDING: f64 = 1e-8;

pub(super) struct Launches<'a> {
    snapshot: &'a Snapshot,
    input: &'a DisruptionInput,
    settings: &'a Settings,
    types: TypeOptions<'a>,
    usage: Usage<'a>,
    slots: FxHashMap<&'a str, u64>,
    removed: FxHashSet<usize>,
}

/// A node that is going lends its room under its pool's own limits to replacements.
fn is_counted(node: &Node) -> bool {
    node.stage != NodeStage::Leaving && !node.in_move
}

impl<'a> Launches<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        input: &'a DisruptionInput,
        settings: &'a Settings,
        moves: &'a [Move],
    ) -> Self {
        let usage = Usage::new(snapshot, moves.iter().flat_map(|planned| &planned.launch), is_counted);
        let (types, removed) = Default::default();
        Self { snapshot, input, settings, types, usage, slots: slots_about_to_be_taken(snapshot), removed }
    }

    pub(super) fn judge(&mut self, planned: &'a Move, bill: Option<&mut Bill>) -> Vec<Violation> {
        planned.remove.iter().for_each(|&node| self.release(node));
        let describe = |claim: &'a PlannedClaim| NewNode { claim, types: self.types.of(claim, &[]), pods: Vec::new() };
        let new_nodes: Vec<NewNode> = planned.launch.iter().map(describe).collect();
        let mut violations = Vec::new();
        for new in &new_nodes {
            let pool = &new.claim.pool;
            violations.extend((!self.snapshot.pools.contains(pool)).then(|| Violation::UnknownPool(pool.name.clone())));
            violations.extend(self.usage.admit(new));
            violations.extend(has_a_slot(new, &mut self.slots, &self.settings.scheduling));
        }
        let off_the_bill = bill.map(|bill| bill.make(planned, &new_nodes) + BILL_ROUNDING);
        violations.extend(match planned.reason {
            DisruptionReason::Empty => (!new_nodes.is_empty()).then_some(Violation::NeedlessLaunch),
            DisruptionReason::Unhealthy | DisruptionReason::Drifted => None,
            DisruptionReason::Underutilized => {
                (self.pays(planned, &new_nodes, off_the_bill) != Some(true)).then_some(Violation::Saving)
            }
        });
        violations
    }

    fn release(&mut self, index: usize) {
        let node = &self.snapshot.nodes[index];
        if is_counted(node) && self.removed.insert(index) {
            self.usage.lend(node);
        }
    }

    /// `None` if a node has no price. Under commitments, what the move takes off the bill counts in place of the prices.
    fn pays(&self, planned: &Move, new_nodes: &[NewNode], off_the_bill: Option<f64>) -> Option<bool> {
        let fee = self.settings.scheduling.node_fee.dollars();
        let (mut saving, mut weight) = (0.0, 0.0);
        for &index in &planned.remove {
            let node = &self.snapshot.nodes[index];
            let pool = self.snapshot.pools.iter().find(|pool| node.pool.as_ref() == Some(&pool.name))?;
            saving += price_of(node, pool)?.dollars() + fee;
            weight += self.input.nodes[index].eviction_weight(node);
        }
        for new in new_nodes {
            let offerings = new.types.iter().flat_map(|option| &option.offerings).filter(|offering| offering.available);
            saving -= offerings.map(|offering| offering.price).max()?.dollars() + fee;
        }
        if let Some(dollars) = off_the_bill {
            saving = dollars + fee * (planned.remove.len() as f64 - new_nodes.len() as f64);
            (saving > 2.0 * BILL_ROUNDING).then_some(())?;
        }
        Some(saving > ROUNDING && saving + ROUNDING >= self.settings.eviction_cost.dollars() * weight)
    }
}
