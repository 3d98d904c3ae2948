//! What must change before a controller would make a move.

use std::collections::BTreeSet;

use tenon_model::disruption::{
    AutoscalerProtection, Candidate, ConsolidationPolicy, DisruptionInput, DisruptionReason, Move, Settings,
};
use tenon_model::{Limit, Measure, Node, Quantity, Scope, Snapshot, Text, keys};

use crate::candidates::is_one_pool;

/// A setting, an annotation or a budget that can stand in a move's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// The feature gate that lets spot nodes be swapped for others.
    SpotToSpotGate,
    /// The feature gate that lets launches use capacity reservations.
    ReservedCapacityGate,
    /// The flag that lets Tenon replace another controller's nodes.
    ReplaceInherited,
    /// A NodePool's disruption budgets.
    Budget,
    /// A NodePool's `consolidateAfter`, be it a time or `Never`.
    ConsolidateAfter,
    /// A NodePool's `WhenEmpty` or `Balanced`.
    Policy,
    /// A PodDisruptionBudget that allows no eviction, or that shares a pod with another.
    Pdb,
    /// `karpenter.sh/do-not-disrupt` on a Node.
    ProtectedNode,
    /// The same on a pod.
    ProtectedPod,
    /// Cluster Autoscaler's annotation on a Node.
    ScaleDownDisabled,
    /// Cluster Autoscaler's annotation on a pod.
    UnsafeToEvict,
    /// A pod that nothing would make again.
    UnownedPod,
    /// A NodePool's cap in dollars, which has no room for a replacement beside the node that it replaces.
    PoolCap,
    /// A CapacityQuota's, in the same way.
    QuotaCap,
    /// A CapacityQuota's other limits.
    QuotaLimit,
}

impl Rule {
    /// The gate, flag, field or annotation that decides.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::SpotToSpotGate => "SpotToSpotConsolidation",
            Self::ReservedCapacityGate => "ReservedCapacity",
            Self::ReplaceInherited => "--replace-inherited-nodes",
            Self::Budget => "budgets",
            Self::ConsolidateAfter => "consolidateAfter",
            Self::Policy => "consolidationPolicy",
            Self::Pdb => "disruptionsAllowed",
            Self::ProtectedNode | Self::ProtectedPod => "karpenter.sh/do-not-disrupt",
            Self::ScaleDownDisabled => "cluster-autoscaler.kubernetes.io/scale-down-disabled",
            Self::UnsafeToEvict => "cluster-autoscaler.kubernetes.io/safe-to-evict",
            Self::UnownedPod => "ownerReferences",
            Self::PoolCap | Self::QuotaCap => keys::MAX_DOLLARS_PER_HOUR,
            Self::QuotaLimit => "limits",
        }
    }

    /// The kind of object that has it. `None` for a gate or a flag of the controller.
    pub fn kind(self) -> Option<&'static str> {
        match self {
            Self::SpotToSpotGate | Self::ReservedCapacityGate | Self::ReplaceInherited => None,
            Self::Budget | Self::ConsolidateAfter | Self::Policy | Self::PoolCap => Some("NodePool"),
            Self::QuotaCap | Self::QuotaLimit => Some("CapacityQuota"),
            Self::Pdb => Some("PodDisruptionBudget"),
            Self::ProtectedNode | Self::ScaleDownDisabled => Some("Node"),
            Self::ProtectedPod | Self::UnsafeToEvict | Self::UnownedPod => Some("Pod"),
        }
    }
}

/// A rule that stands in a move's way, and where it is set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    /// The rule.
    pub rule: Rule,
    /// The name of an object of [`Rule::kind`], with its namespace if it has one.
    pub object: Option<Text>,
}

impl Rule {
    pub(crate) fn of_controller(self) -> Need {
        Need { rule: self, object: None }
    }

    fn on(self, object: &Text) -> Need {
        Need { rule: self, object: Some(object.clone()) }
    }
}

/// What puts off a move that was found without timers. `present` is what a controller would see now. A budget that only
/// makes moves take turns is no need.
pub(crate) fn of_timers(snapshot: &Snapshot, present: &DisruptionInput, found: &Move) -> BTreeSet<Need> {
    let pool_of = |node: usize| snapshot.nodes[node].pool.as_ref();
    let of_source = |&node: &usize| {
        let (source, pool) = (&present.nodes[node], pool_of(node)?);
        let nodes = found.remove.iter().filter(|&&other| pool_of(other) == Some(pool)).count();
        let at_once = if is_one_pool(snapshot, &found.remove) { 1 } else { nodes };
        let is_over_budget = at_once > present.pools.get(pool)?.allowed_disruptions.free(found.reason);
        Some([
            (source.is_inherited && !found.launch.is_empty()).then(|| Rule::ReplaceInherited.of_controller()),
            is_over_budget.then(|| Rule::Budget.on(pool)),
            source.within_consolidate_after.then(|| Rule::ConsolidateAfter.on(pool)),
        ])
    };
    found.remove.iter().filter_map(of_source).flatten().flatten().collect()
}

/// Takes away all that an operator has set to keep nodes, and says for each node what that was. `Balanced` goes only
/// from the pools in `refusing`, since it keeps no node of another.
pub(crate) fn lift(
    snapshot: &Snapshot,
    input: &mut DisruptionInput,
    settings: &Settings,
    refusing: &BTreeSet<&Text>,
) -> Vec<Vec<Need>> {
    let DisruptionInput { nodes, pdbs, pools, .. } = input;
    let lifted = snapshot.nodes.iter().zip(nodes).map(|(node, candidate)| {
        let of_pool = node.pool.as_ref().and_then(|pool| match pools.get(pool)?.policy {
            ConsolidationPolicy::Never => Some(Rule::ConsolidateAfter.on(pool)),
            _ if reason_of(node, candidate) == DisruptionReason::Empty => None,
            ConsolidationPolicy::WhenEmpty => Some(Rule::Policy.on(pool)),
            ConsolidationPolicy::Balanced if refusing.contains(pool) => Some(Rule::Policy.on(pool)),
            ConsolidationPolicy::Balanced | ConsolidationPolicy::WhenEmptyOrUnderutilized => None,
        });
        let mut needs = Vec::from_iter(of_pool);
        for covered in std::mem::take(&mut candidate.pods_under_pdb) {
            let covering = covered.pdbs.iter().filter_map(|&pdb| pdbs.get(pdb));
            let in_the_way = covering.filter(|pdb| pdb.allowed == 0 || covered.pdbs.len() > 1);
            needs.extend(in_the_way.map(|pdb| Rule::Pdb.on(&pdb.name)));
        }
        needs.extend(take_protections(node, candidate, settings));
        needs
    });
    let lifted = lifted.collect();
    for (name, rules) in pools {
        if rules.policy != ConsolidationPolicy::Balanced || refusing.contains(name) {
            rules.policy = ConsolidationPolicy::WhenEmptyOrUnderutilized;
        }
    }
    lifted
}

/// Whether a cap may have too little room for the replacements of a move, which are mostly smaller than its sources.
pub(crate) fn has_tight_cap(snapshot: &Snapshot) -> bool {
    const MOST_SOURCES: u32 = 5;
    snapshot.caps.iter().any(|cap| {
        let largest = snapshot.nodes.iter().map(|node| node.charge(&cap.id)).max().unwrap_or_default();
        cap.most - snapshot.usage.against(&cap.id, &[]) <= largest * MOST_SOURCES
    })
}

/// The caps that the move's new nodes would pass beside the nodes that run now.
pub(crate) fn of_caps(snapshot: &Snapshot, found: &Move) -> Vec<Need> {
    let charges: Vec<_> = found.launch.iter().flat_map(|claim| claim.planned_charges(&snapshot.caps)).collect();
    let is_passed = |cap: &Limit| {
        let added = charges.iter().filter(|(id, _)| *id == cap.id).fold(Quantity::ZERO, |sum, (_, it)| sum + *it);
        added > Quantity::ZERO && snapshot.usage.against(&cap.id, &[]) + added > cap.most
    };
    let need = |cap: &Limit| match (&cap.id.scope, &cap.id.measure) {
        (Scope::Pool(name), _) => Rule::PoolCap.on(name),
        (Scope::Quota(name), Measure::Dollars) => Rule::QuotaCap.on(name),
        (Scope::Quota(name), _) => Rule::QuotaLimit.on(name),
    };
    snapshot.caps.iter().filter(|cap| is_passed(cap)).map(|cap| need(cap)).collect()
}

/// Why consolidation would take the node.
pub(crate) fn reason_of(node: &Node, candidate: &Candidate) -> DisruptionReason {
    if candidate.eviction_weight(node) <= 0.0 { DisruptionReason::Empty } else { DisruptionReason::Underutilized }
}

fn take_protections(node: &Node, candidate: &mut Candidate, settings: &Settings) -> impl Iterator<Item = Need> + use<> {
    let of_autoscaler = candidate.autoscaler_protection.take().filter(|_| settings.heeds_autoscaler_annotations);
    let each = [
        std::mem::take(&mut candidate.do_not_disrupt).then(|| Rule::ProtectedNode.on(&node.name)),
        candidate.protected_pod.take().map(|pod| Rule::ProtectedPod.on(&pod)),
        candidate.unowned_pod.take().map(|pod| Rule::UnownedPod.on(&pod)),
        of_autoscaler.map(|protection| match protection {
            AutoscalerProtection::Node => Rule::ScaleDownDisabled.on(&node.name),
            AutoscalerProtection::Pod { pod, .. } => Rule::UnsafeToEvict.on(&pod),
        }),
    ];
    each.into_iter().flatten()
}
