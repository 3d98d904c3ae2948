//! Whether the nodes that moves launch keep within limits and leave a saving, whichever of their options they get.

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::disruption::{DisruptionInput, DisruptionReason, Move, Settings, price_of};
use tenon_model::{Limits, Node, NodeStage, PlannedClaim, Snapshot};

use crate::budget::{Usage, has_a_slot, slots_about_to_be_taken, stays_within_limits};
use crate::fault::Violation;
use crate::placements::NewNode;
use crate::type_option::TypeOptions;

/// Sums of dollars may be off by this much.
const ROUNDING: f64 = 1e-10;

pub(super) struct Launches<'a> {
    snapshot: &'a Snapshot,
    input: &'a DisruptionInput,
    settings: &'a Settings,
    types: TypeOptions<'a>,
    /// For each pool with limits in which a move launches.
    usage: FxHashMap<&'a str, Usage>,
    slots: FxHashMap<&'a str, u64>,
    removed: FxHashSet<usize>,
}

/// A node that is going lends its room under a limit to replacements.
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
        let pools = moves.iter().flat_map(|planned| &planned.launch).map(|claim| &claim.pool);
        let limited = pools.filter(|pool| pool.limits != Limits::default());
        let mut usage: FxHashMap<&str, Usage> = limited.map(|pool| (&*pool.name, Usage::default())).collect();
        let nodes = if usage.is_empty() { &[][..] } else { &snapshot.nodes };
        for node in nodes.iter().filter(|node| is_counted(node)) {
            if let Some(usage) = node.pool.as_deref().and_then(|pool| usage.get_mut(pool)) {
                usage.nodes += 1;
                usage.capacity.add(&node.capacity);
            }
        }
        let (types, removed) = Default::default();
        Self { snapshot, input, settings, types, usage, slots: slots_about_to_be_taken(snapshot), removed }
    }

    pub(super) fn judge(&mut self, planned: &'a Move) -> Vec<Violation> {
        planned.remove.iter().for_each(|&node| self.release(node));
        let describe = |claim: &'a PlannedClaim| NewNode { claim, types: self.types.of(claim, &[]), pods: Vec::new() };
        let new_nodes: Vec<NewNode> = planned.launch.iter().map(describe).collect();
        let mut violations = Vec::new();
        for new in &new_nodes {
            let pool = &new.claim.pool;
            violations.extend((!self.snapshot.pools.contains(pool)).then(|| Violation::UnknownPool(pool.name.clone())));
            violations.extend(self.usage.get_mut(&*pool.name).and_then(|usage| stays_within_limits(new, usage)));
            violations.extend(has_a_slot(new, &mut self.slots, &self.settings.scheduling));
        }
        violations.extend(match planned.reason {
            DisruptionReason::Empty => (!new_nodes.is_empty()).then_some(Violation::NeedlessLaunch),
            DisruptionReason::Unhealthy | DisruptionReason::Drifted => None,
            DisruptionReason::Underutilized => {
                (self.pays(planned, &new_nodes) != Some(true)).then_some(Violation::Saving)
            }
        });
        violations
    }

    fn release(&mut self, index: usize) {
        let node = &self.snapshot.nodes[index];
        let usage = node.pool.as_deref().and_then(|pool| self.usage.get_mut(pool));
        if let Some(usage) = usage.filter(|_| is_counted(node) && self.removed.insert(index)) {
            usage.nodes -= 1;
            for (name, amount) in node.capacity.iter() {
                usage.capacity.set(name.clone(), usage.capacity.get(name) - amount);
            }
        }
    }

    /// `None` if a node has no price.
    fn pays(&self, planned: &Move, new_nodes: &[NewNode]) -> Option<bool> {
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
        Some(saving > ROUNDING && saving + ROUNDING >= self.settings.eviction_cost.dollars() * weight)
    }
}
