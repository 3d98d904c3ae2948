//! A limit in a cluster that is tried out: where it is written, what is used of it, and the cluster with another.

use std::sync::Arc;

use tenon_model::{Limit, LimitId, Measure, PlannedClaim, Quantity, Scope, UsageKind};

use crate::trial_cluster::TrialCluster;

/// Those that may stand in the way of the nearest pool's nodes.
pub(crate) fn all(cluster: &TrialCluster) -> impl Iterator<Item = Arc<Limit>> {
    let pool = cluster.pool();
    let caps = cluster.snapshot.caps.iter().filter(|cap| cap.may_select(Some(&pool.name), &pool.labels));
    pool.own_limits().chain(caps.cloned())
}

/// The mapping that has it.
pub(crate) fn field(limit: &LimitId) -> &'static str {
    match (&limit.scope, &limit.measure) {
        (_, Measure::Dollars) => "metadata.annotations",
        (Scope::Pool(_), _) => "spec.limits",
        (Scope::Quota(_), _) => "spec.limits.resources",
    }
}

/// By the nodes that exist, and not by those of the plan.
pub(crate) fn used(cluster: &TrialCluster, limit: &LimitId) -> Quantity {
    cluster.snapshot.usage.against(limit, &[UsageKind::Staying, UsageKind::Launching, UsageKind::InMove])
}

/// What a claim's cheapest offering counts against it.
pub(crate) fn taken_by(claim: &PlannedClaim, limit: &Limit) -> Quantity {
    let node = claim.launched();
    let amount = limit.id.measure.of(&node.capacity, claim.offering.list_price());
    if limit.selects(node.pool.as_deref(), &node.labels) { amount } else { Quantity::ZERO }
}

/// Gives it another amount, or with `None` lifts it.
pub(crate) fn set(cluster: &mut TrialCluster, limit: &LimitId, most: Option<Quantity>) {
    if limit.is_cap() {
        cluster.snapshot.caps.retain_mut(|cap| match most {
            _ if cap.id != *limit => true,
            Some(most) => {
                Arc::make_mut(cap).most = most;
                true
            }
            None => false,
        });
    } else if let Measure::Resource(name) = &limit.measure {
        let resources = &mut cluster.pool_mut().limits.resources;
        let others = resources.iter().filter(|(other, _)| *other != name).map(|(other, most)| (other.clone(), most));
        *resources = others.chain(most.map(|most| (name.clone(), most))).collect();
    } else {
        cluster.pool_mut().limits.nodes = most.map(|most| most.units().unsigned_abs());
    }
}
