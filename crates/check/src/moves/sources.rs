//! Whether the nodes that moves remove may go, each by itself and all under their budgets.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::disruption::{
    Candidate, ConsolidationPolicy, DisruptionInput, DisruptionReason, Move, PodUnderPdb, PoolDisruption, Settings,
    StaticPool, Strategy,
};
use tenon_model::{DemandKind, Node, NodeStage, PodSource, Snapshot, Text};

use crate::fault::{SourceRule, Violation};

pub(super) struct Sources<'a> {
    snapshot: &'a Snapshot,
    input: &'a DisruptionInput,
    settings: &'a Settings,
    removed: FxHashSet<usize>,
    removed_by_pool: BTreeMap<&'a Text, usize>,
    evictions_by_pdb: FxHashMap<usize, u32>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, input: &'a DisruptionInput, settings: &'a Settings) -> Self {
        let (removed, removed_by_pool, evictions_by_pdb) = Default::default();
        Self { snapshot, input, settings, removed, removed_by_pool, evictions_by_pdb }
    }

    pub(super) fn judge(&mut self, planned: &Move) -> Vec<Violation> {
        let mut violations = Vec::new();
        for &index in &planned.remove {
            let (node, candidate) = (&self.snapshot.nodes[index], &self.input.nodes[index]);
            let broken = |rule| Violation::Source { node: node.name.clone(), rule };
            if !self.removed.insert(index) {
                violations.push(broken(SourceRule::Repeated));
            }
            let Some((pool, rules)) = node.pool.as_ref().and_then(|pool| self.input.pools.get_key_value(pool)) else {
                violations.push(broken(SourceRule::Unowned));
                continue;
            };
            violations.extend(self.broken_rules(planned, node, candidate, rules).map(broken));
            // Budgets count only initialized nodes.
            if planned.reason == DisruptionReason::Unhealthy && node.stage == NodeStage::Booting {
                continue;
            }
            // A source that waits for its turn takes over the budget of the first.
            if planned.strategy == Strategy::InTurn && planned.remove.first() != Some(&index) {
                continue;
            }
            let removed = self.removed_by_pool.entry(pool).or_default();
            *removed += 1;
            if *removed > rules.allowed_disruptions.free(planned.reason) {
                violations.push(Violation::Budget(pool.clone()));
            }
        }
        // A drain evicts as fast as a PodDisruptionBudget lets it, so only later moves have to wait for this one's.
        let covered = planned.remove.iter().flat_map(|&index| &self.input.nodes[index].pods_under_pdb);
        covered.flat_map(|pod| &pod.pdbs).for_each(|&pdb| *self.evictions_by_pdb.entry(pdb).or_default() += 1);
        violations
    }

    fn broken_rules(
        &self,
        planned: &Move,
        node: &Node,
        candidate: &Candidate,
        rules: &PoolDisruption,
    ) -> impl Iterator<Item = SourceRule> + use<> {
        let (reason, launches) = (planned.reason, !planned.launch.is_empty());
        let (is_repair, is_drift) = (reason == DisruptionReason::Unhealthy, reason == DisruptionReason::Drifted);
        let is_consolidation = !is_repair && !is_drift;
        let pool_can_launch = self.snapshot.pools.iter().any(|pool| node.pool.as_ref() == Some(&pool.name));
        let repair = candidate.repair.as_ref().filter(|_| is_repair);
        let has_started = node.stage == NodeStage::Initialized || (is_repair && node.stage == NodeStage::Booting);
        // A deadline lets a move past every pod.
        let has_deadline = is_repair || (is_drift && candidate.has_termination_grace_period);
        let has_protected_pod = candidate.protected_pod.is_some() || candidate.unowned_pod.is_some();
        let is_annotated = candidate.is_kept_with_fault
            || (repair.is_none() && candidate.do_not_disrupt)
            || (is_consolidation
                && self.settings.heeds_autoscaler_annotations
                && candidate.autoscaler_protection.is_some());
        // A plan's entry may outlast its pod, so it keeps no node by itself.
        let is_expecting = node.expected.iter().any(|entry| entry.source != PodSource::Plan && entry.count > 0);
        let is_awaited = !is_repair && (is_expecting || candidate.is_nominated || candidate.is_held);
        let back_off = repair.map_or(&candidate.back_off, |repair| &repair.back_off);
        let may_use_strategy = match planned.strategy {
            Strategy::LaunchFirst => true,
            Strategy::InTurn => {
                let is_of_pool = |&other: &usize| self.snapshot.nodes[other].pool == node.pool;
                reason == DisruptionReason::Underutilized && planned.remove.iter().all(is_of_pool)
            }
            Strategy::Static => rules.static_pool.is_some() && !launches,
            Strategy::TerminateFirst(_) => {
                let frees_room = rules.static_pool.as_ref().is_none_or(|fixed| self.frees_room(fixed, node));
                self.settings.terminate_first.contains(&reason) && !launches && frees_room
            }
        };
        let each = [
            (!pool_can_launch && (launches || is_consolidation), SourceRule::Unowned),
            (!has_started || node.in_move, SourceRule::Stage),
            (!is_true_of(reason, node, candidate, self.snapshot), SourceRule::Reason),
            (is_consolidation && !policy_allows(rules.policy, reason, candidate), SourceRule::Policy),
            (is_annotated || (!has_deadline && has_protected_pod), SourceRule::Protected),
            (is_awaited || candidate.is_replacement, SourceRule::PodsExpected),
            (!is_repair && candidate.booked_by.is_some(), SourceRule::Booked),
            (!is_repair && candidate.immovable_pod.is_some(), SourceRule::ImmovablePod),
            (!has_deadline && !candidate.pods_under_pdb.iter().all(|pod| self.may_evict(pod)), SourceRule::Pdb),
            (!has_deadline && candidate.last_ready_pod.is_some(), SourceRule::Protected),
            (back_off.is_some() || rules.halted.contains_key(&reason), SourceRule::Halted),
            (candidate.is_inherited && launches && is_consolidation, SourceRule::Inherited),
            (!may_use_strategy, SourceRule::Strategy),
        ];
        each.into_iter().filter_map(|(is_broken, rule)| is_broken.then_some(rule))
    }

    /// Whether a static pool could launch a node once this one had gone.
    fn frees_room(&self, fixed: &StaticPool, node: &Node) -> bool {
        let nodes = self.snapshot.nodes.iter().filter(|other| other.pool == node.pool).count();
        nodes <= fixed.limit() && fixed.has_offering_without(node)
    }

    /// The Eviction API refuses a pod that is under several budgets.
    fn may_evict(&self, pod: &PodUnderPdb) -> bool {
        let evictions = |index: usize| self.evictions_by_pdb.get(&index).copied().unwrap_or(0);
        let has_one_left = |&index: &usize| self.input.pdbs.get(index).is_none_or(|pdb| pdb.allowed > evictions(index));
        pod.pdbs.len() <= 1 && pod.pdbs.iter().all(has_one_left)
    }
}

fn is_true_of(reason: DisruptionReason, node: &Node, candidate: &Candidate, snapshot: &Snapshot) -> bool {
    // A node without pods may have a buffer's room, or get it from an earlier move.
    let has_buffers = || snapshot.demand.iter().any(|demand| demand.id.kind == DemandKind::Buffer);
    match reason {
        DisruptionReason::Unhealthy => candidate.repair.is_some(),
        DisruptionReason::Empty => candidate.eviction_weight(node) <= 0.0,
        DisruptionReason::Drifted => candidate.drifted_since.is_some(),
        DisruptionReason::Underutilized => candidate.eviction_weight(node) > 0.0 || has_buffers(),
    }
}

fn policy_allows(policy: ConsolidationPolicy, reason: DisruptionReason, candidate: &Candidate) -> bool {
    !candidate.within_consolidate_after
        && match policy {
            ConsolidationPolicy::Never => false,
            ConsolidationPolicy::WhenEmpty => reason == DisruptionReason::Empty,
            ConsolidationPolicy::WhenEmptyOrUnderutilized | ConsolidationPolicy::Balanced => true,
        }
}
