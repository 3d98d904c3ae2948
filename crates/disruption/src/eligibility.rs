//! Whether a node may go, whatever its pods could do elsewhere.

use tenon_model::disruption::{
    AutoscalerProtection, Candidate, ConsolidationPolicy, DisruptionInput, DisruptionReason, Pdb, Settings,
};
use tenon_model::{Node, NodeStage, Snapshot};

use crate::blocker::Blocker;
use crate::candidates::Candidates;

fn refuse_if(holds: bool, blocker: impl FnOnce() -> Blocker) -> Result<(), Blocker> {
    if holds { Err(blocker()) } else { Ok(()) }
}

/// Whether the drain has a deadline, so that no pod can hold the move up.
fn overrides_pods(node: &Candidate, reason: DisruptionReason) -> bool {
    reason == DisruptionReason::Unhealthy || (reason == DisruptionReason::Drifted && node.has_termination_grace_period)
}

/// Whether an annotation or a pod without an owner keeps the node. This must hold for the whole of a drain.
pub fn check_protections(node: &Candidate, reason: DisruptionReason, settings: &Settings) -> Result<(), Blocker> {
    refuse_if(node.is_kept_with_fault, || Blocker::DoNotRepair)?;
    if reason == DisruptionReason::Unhealthy {
        return Ok(());
    }
    refuse_if(node.do_not_disrupt, || Blocker::Protected)?;
    if overrides_pods(node, reason) {
        return Ok(());
    }
    node.protected_pod.clone().map_or(Ok(()), |pod| Err(Blocker::ProtectedPod(pod)))?;
    let is_heeded = reason.is_consolidation() && settings.heeds_autoscaler_annotations;
    match node.autoscaler_protection.clone().filter(|_| is_heeded) {
        Some(AutoscalerProtection::Node) => Err(Blocker::ScaleDownDisabled),
        Some(AutoscalerProtection::Pod { pod, value }) => Err(Blocker::UnsafeToEvict { pod, value }),
        None => node.unowned_pod.clone().map_or(Ok(()), |pod| Err(Blocker::UnownedPod(pod))),
    }
}

/// Whether anything about the node or its pods keeps a move from starting. Its pool's rules are not looked at.
pub fn can_disrupt(
    node: &Candidate,
    reason: DisruptionReason,
    pdbs: &[Pdb],
    settings: &Settings,
) -> Result<(), Blocker> {
    check_protections(node, reason, settings)?;
    check_pods(node, reason, pdbs)
}

/// The rest of [`can_disrupt`]: what its pods, and those that are waiting for it, say for the moment.
fn check_pods(node: &Candidate, reason: DisruptionReason, pdbs: &[Pdb]) -> Result<(), Blocker> {
    // An unhealthy node is of no use to the pods that are waiting for it.
    let repair = node.repair.as_ref().filter(|_| reason == DisruptionReason::Unhealthy);
    let is_awaited = repair.is_none() && (node.is_nominated || node.is_held);
    refuse_if(is_awaited || node.is_replacement, || Blocker::PodsExpected)?;
    node.booked_by.clone().filter(|_| repair.is_none()).map_or(Ok(()), |request| Err(Blocker::Booked(request)))?;
    let back_off = repair.map_or(&node.back_off, |repair| &repair.back_off);
    back_off.clone().map_or(Ok(()), |clause| Err(Blocker::BackOff(clause)))?;
    // No place can be promised to such a pod, but it gains nothing by staying on a node that is broken.
    if let Some((pod, reason)) = node.immovable_pod.clone().filter(|_| repair.is_none()) {
        return Err(Blocker::Unschedulable { pod, reason: Box::new(reason) });
    }
    if overrides_pods(node, reason) {
        return Ok(());
    }
    node.last_ready_pod.clone().map_or(Ok(()), |pod| Err(Blocker::LastReadyPod(pod)))?;
    for covered in &node.pods_under_pdb {
        refuse_if(covered.pdbs.len() > 1, || Blocker::SeveralPdbs(covered.pod.clone()))?;
        for pdb in covered.pdbs.iter().filter_map(|&pdb| pdbs.get(pdb)) {
            refuse_if(pdb.allowed == 0, || Blocker::Pdb { pdb: pdb.name.clone(), pod: covered.pod.clone() })?;
        }
    }
    Ok(())
}

/// Why the node could go, going by its pool's policy alone. A pool that is not in the snapshot, such as a static one,
/// is never consolidated.
pub fn eligible_reason(snapshot: &Snapshot, input: &DisruptionInput, node: usize) -> Option<DisruptionReason> {
    let (node, candidate) = (snapshot.nodes.get(node)?, input.nodes.get(node)?);
    let repair = candidate.repair.as_ref().map(|_| DisruptionReason::Unhealthy);
    check_stage(node, repair.is_some()).ok()?;
    let pool = node.pool.as_ref()?;
    match input.pools.get(pool)?.policy {
        _ if repair.is_some() => repair,
        _ if candidate.drifted_since.is_some() => Some(DisruptionReason::Drifted),
        _ if candidate.within_consolidate_after || snapshot.pools.iter().all(|listed| listed.name != *pool) => None,
        ConsolidationPolicy::Never => None,
        _ if candidate.eviction_weight(node) <= 0.0 => Some(DisruptionReason::Empty),
        ConsolidationPolicy::WhenEmpty => None,
        ConsolidationPolicy::WhenEmptyOrUnderutilized | ConsolidationPolicy::Balanced => {
            Some(DisruptionReason::Underutilized)
        }
    }
}

/// Only a repair takes a node that has not finished starting, as it may never do so.
pub(crate) fn check_stage(node: &Node, is_repair: bool) -> Result<(), Blocker> {
    refuse_if(node.stage == NodeStage::Leaving || node.in_move, || Blocker::Leaving)?;
    let may_go = node.stage == NodeStage::Initialized || (is_repair && node.stage == NodeStage::Booting);
    refuse_if(!may_go, || Blocker::Starting)
}

impl Candidates<'_> {
    /// [`can_disrupt`], and the pool's policy.
    pub(crate) fn check_policy(&self, index: usize, reason: DisruptionReason, pdbs: &[Pdb]) -> Result<(), Blocker> {
        let candidate = &self.input.nodes[index];
        let (pool, rules) = self.owner(index, reason).ok_or(Blocker::Unowned)?;
        check_stage(&self.snapshot.nodes[index], reason == DisruptionReason::Unhealthy)?;
        // What an operator has set is named before what may pass in a moment.
        check_protections(candidate, reason, self.settings)?;
        let is_underutilized = reason == DisruptionReason::Underutilized;
        if reason.is_consolidation() {
            refuse_if(rules.policy == ConsolidationPolicy::Never, || Blocker::Never(pool.name.clone()))?;
            let only_empty = rules.policy == ConsolidationPolicy::WhenEmpty;
            refuse_if(is_underutilized && only_empty, || Blocker::NotEmpty(pool.name.clone()))?;
        }
        check_pods(candidate, reason, pdbs)?;
        refuse_if(reason.is_consolidation() && candidate.within_consolidate_after, || Blocker::ConsolidateAfter)?;
        refuse_if(is_underutilized && self.nodes[index].price.is_none(), || Blocker::Unpriced)
    }

    /// [`Self::check_policy`], and that the pool is neither halted nor has a budget of 0. A budget that is only used
    /// up is no bar, so that the planner can look ahead.
    pub(crate) fn check_eligible(&self, index: usize, reason: DisruptionReason, pdbs: &[Pdb]) -> Result<(), Blocker> {
        self.check_policy(index, reason, pdbs)?;
        let (pool, rules) = self.owner(index, reason).ok_or(Blocker::Unowned)?;
        rules.halted.get(&reason).map_or(Ok(()), |clause| Err(Blocker::PoolHalted(clause.clone())))?;
        let is_closed = rules.allowed_disruptions.size(reason) == 0 && self.needs_budget(index);
        refuse_if(is_closed, || Blocker::Budget { pool: pool.name.clone(), reason })
    }

    /// The nodes that pass [`Self::check_eligible`] and that this reason is true of.
    pub(crate) fn eligible(&self, reason: DisruptionReason) -> Vec<usize> {
        let may_go = |&node: &usize| {
            self.reasons(node).any(|own| own == reason) && self.check_eligible(node, reason, &self.input.pdbs).is_ok()
        };
        (0..self.nodes.len()).filter(may_go).collect()
    }
}
