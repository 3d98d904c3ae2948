//! Holds a decision to what the pools' rollouts allow.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tenon_api::NodePool;
use tenon_api::rollout::{Rollout, STATE};
use tenon_disruption::{Settings, can_disrupt};
use tenon_model::NodeStage;
use tenon_model::disruption::DisruptionReason::{Drifted, Underutilized};

use super::assessment::Assessment;
use crate::cloud::Cloud;
use crate::objects::ObjectExt;
use crate::state::cluster_state::State;
use crate::state::decision_input::DecisionInput;

pub(crate) fn limit_moves(
    input: &mut DecisionInput,
    state: &State,
    cloud: &Cloud,
    settings: &Settings,
    now: Timestamp,
) {
    let nodes = input.snapshot.nodes.iter().zip(&input.disruption.nodes);
    let drifted = nodes.filter(|(_, it)| it.drifted_since.is_some()).filter_map(|(node, _)| node.pool.clone());
    let drifted: BTreeSet<_> = drifted.collect();
    for pool in state.pools.iter().filter(|pool| drifted.contains(pool.name()) || pool.annotation(STATE).is_some()) {
        if let Some(Assessment { rollout: Some(rollout), moves, .. }) = Assessment::of(state, cloud, pool, now) {
            let free = rollout.width().saturating_sub(rollout.in_flight) as usize;
            let free = free.max(removable(input, pool, settings));
            limit_pool(input, pool.name(), &rollout, Some(free).filter(|free| *free > 0 || !moves.is_empty()));
        }
    }
}

/// `free` is how many more drift moves may begin. With `None`, drift is halted, which also says why. A limit in the
/// budget lets the planner look ahead, and keep evicted pods off the nodes that go next.
fn limit_pool(input: &mut DecisionInput, pool: &str, rollout: &Rollout, free: Option<usize>) {
    if let Some(cause) = rollout.blocker(pool) {
        if rollout.halts_consolidation() {
            input.halt(pool, Underutilized, cause.clone());
        }
        if rollout.pause.is_some() || free.is_none() {
            input.halt(pool, Drifted, cause);
        }
    }
    if let Some((rules, free)) = input.disruption.pools.get_mut(pool).zip(free) {
        let allowed = rules.allowed_disruptions;
        rules.allowed_disruptions = allowed.capped(Drifted, allowed.used(Drifted).saturating_add(free));
    }
    if let Some(claim) = rollout.pause.as_ref().and_then(|pause| pause.node_claim.as_deref()) {
        let nodes = input.snapshot.nodes.iter().zip(&mut input.disruption.nodes);
        for (_, candidate) in nodes.filter(|(node, _)| node.claim.as_deref() == Some(claim)) {
            candidate.back_off = Some("it is kept to show why its pool's rollout is paused".into());
        }
    }
}

/// The drifted nodes that would go with no eviction and no replacement. They put nothing at risk and prove nothing, and
/// the planner takes them first.
fn removable(input: &DecisionInput, pool: &NodePool, settings: &Settings) -> usize {
    if pool.spec.replicas.is_some() || !input.snapshot.demand.is_empty() {
        return 0;
    }
    let nodes = input.snapshot.nodes.iter().zip(&input.disruption.nodes);
    let own = nodes.filter(|(node, _)| node.pool.as_deref() == Some(pool.name()));
    own.filter(|(node, _)| node.stage == NodeStage::Initialized && !node.in_move)
        .filter(|(_, it)| it.drifted_since.is_some() && it.reschedulable_pods.is_empty())
        .filter(|(_, it)| can_disrupt(it, Drifted, &input.disruption.pdbs, settings).is_ok())
        .count()
}
