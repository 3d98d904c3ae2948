//! Tells operators where budgets stand and why nodes stay. It speaks only after a change, so rest costs no writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_api::NodeClaim;
use tenon_cluster::PoolBudget;
use tenon_disruption::{Blocker, can_disrupt, eligible_reason};
use tenon_model::Text;
use tenon_model::disruption::DisruptionReason;
use tenon_runtime::EventType;
use tokio::task::JoinError;
use tokio::time::Instant;

use crate::metrics::count;
use crate::metrics::reason_label;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::State;
use crate::state::decision_input::{ALLOW_MASS_DRIFT, DecisionInput};
use crate::state::halts::Halts;

/// The same is not said of an object again for this long.
const REPEAT_AFTER: Duration = Duration::from_mins(15);
/// Each explanation goes through every pod, so one decision explains this many nodes at most, and fewer in a large
/// cluster.
const MOST_EXPLAINED: usize = 8;
const MOST_PODS_VISITED: usize = 100_000;

/// What makes a node worth explaining first, and again when it changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ReportPriority {
    is_unhealthy: bool,
    is_drifted: bool,
    is_protected: bool,
}

/// What was last said of a node.
struct Told {
    at: Instant,
    priority: ReportPriority,
    /// Set if it was waiting for other nodes. What follows the wait may be news, so it is looked at again.
    wait: Option<Blocker>,
}

#[derive(Default)]
pub(super) struct Reporter {
    /// By claim.
    told: BTreeMap<Text, Told>,
}

/// Each node that its pool's policy would let go, why, and what keeps it all the same.
fn eligible(
    services: &Services,
    input: &DecisionInput,
) -> impl Iterator<Item = (usize, DisruptionReason, Result<(), Blocker>)> {
    let DecisionInput { snapshot, disruption, .. } = input;
    disruption.nodes.iter().enumerate().filter_map(move |(index, candidate)| {
        let reason = eligible_reason(snapshot, disruption, index)?;
        Some((index, reason, can_disrupt(candidate, reason, &disruption.pdbs, &services.settings.disruption)))
    })
}

pub(super) fn eligible_nodes(services: &Services, input: &DecisionInput) {
    let mut counts = BTreeMap::from(DisruptionReason::ALL.map(|reason| (reason, 0)));
    for (_, reason, _) in eligible(services, input).filter(|(.., allowed)| allowed.is_ok()) {
        *counts.entry(reason).or_default() += 1;
    }
    for (reason, nodes) in counts {
        services.metrics.disruption.eligible.with_label_values(&[reason_label(reason)]).set(nodes);
    }
}

pub(super) fn budgets(services: &Services, budgets: &BTreeMap<Text, PoolBudget>) {
    let metrics = &services.metrics.disruption;
    metrics.allowed.reset();
    metrics.consuming.reset();
    for (name, budget) in budgets {
        for reason in DisruptionReason::ALL {
            let labels = [name, reason.as_str()];
            metrics.allowed.with_label_values(&labels).set(count(budget.allowed.size(reason)).min(i32::MAX.into()));
            metrics.consuming.with_label_values(&labels).set(count(budget.allowed.used(reason)));
        }
        if let (Some(fault), Some(pool)) = (&budget.fault, services.state.lock().pools.get(name)) {
            let message = format!("no node is disrupted by choice, as a budget cannot be read: {fault}");
            services
                .events
                .publish(pool.event(EventType::Warning, "DisruptionBlocked", message).dedupe_for(REPEAT_AFTER));
        }
    }
}

/// Says which pools are halted, and which drift is not acted on.
pub(super) fn halts(services: &Services, input: &DecisionInput) {
    share_halts(&mut services.state.lock(), input);
    let gauge = &services.metrics.disruption.halted;
    gauge.reset();
    for (name, pool) in &input.disruption.pools {
        for reason in DisruptionReason::ALL {
            gauge.with_label_values(&[name, reason.as_str()]).set(pool.halted.contains_key(&reason).into());
        }
    }
    for (pool, (drifted, all)) in input.mass_drift.iter().filter_map(|(name, it)| Some((input.pools.get(name)?, it))) {
        let message = format!(
            "{drifted} of {all} nodes have drifted though neither the pool, its NodeClass nor its image has changed, so \
             none is replaced; annotate the pool {ALLOW_MASS_DRIFT}=true if they should be"
        );
        if services.events.publish(pool.event(EventType::Warning, "MassDrift", message).dedupe_for(REPEAT_AFTER)) {
            tracing::error!(pool = pool.name(), drifted, "too many nodes have drifted, so none is replaced");
        }
    }
    for (claim, reason) in &input.inherited_drift {
        let message = format!("it is inherited, and is replaced for {reason} only with --replace-inherited-nodes");
        services.events.publish(claim.event(EventType::Normal, "DisruptionBlocked", message).dedupe_for(REPEAT_AFTER));
    }
}

/// Leaves them in the state, for the pools' conditions.
fn share_halts(state: &mut State, input: &DecisionInput) {
    let halted = input.disruption.pools.iter().filter(|(_, pool)| !pool.halted.is_empty());
    let halts: Halts = halted.map(|(name, pool)| (name.clone(), pool.halted.clone())).collect();
    let before = state.halts.replace(halts);
    let is_changed =
        |name: &&Text| before.as_ref().map(|it| it.get(*name)) != state.halts.as_ref().map(|it| it.get(*name));
    let changed: Vec<_> = input.disruption.pools.keys().filter(is_changed).map(ToString::to_string).collect();
    state.changes.halts.extend(changed);
}

/// Says which repairs wait because too much of their pool is unhealthy.
pub(super) fn stopped_repairs(services: &Services, input: &DecisionInput) {
    let state = services.state.lock();
    let pools = state.index.unhealthy_pools();
    for (node, candidate) in input.snapshot.nodes.iter().zip(&input.disruption.nodes).filter(|(it, _)| !it.in_move) {
        let Some((repair, name)) = candidate.repair.as_ref().zip(node.pool.as_ref()) else { continue };
        let Some(health) = pools.get(name) else { continue };
        let (kind, reason, stop) =
            (EventType::Warning, "NodeRepairBlocked", format!("no node is repaired, as {health}"));
        let message = format!("{}, but {stop}", repair.policy);
        let events = [
            state.pools.get(name).map(|pool| pool.event(kind, reason, stop)),
            state.nodes.get(&node.name).map(|node| node.event(kind, reason, &message)),
            node.claim.as_ref().and_then(|it| state.claims.get(it)).map(|claim| claim.event(kind, reason, &message)),
        ];
        events.into_iter().flatten().for_each(|event| _ = services.events.publish(event.dedupe_for(REPEAT_AFTER)));
    }
}

impl Reporter {
    /// For an input that calls for no move.
    pub(super) async fn publish_why_nodes_stay(
        &mut self,
        services: &Services,
        input: &Arc<DecisionInput>,
        surplus: &BTreeSet<Text>,
    ) -> Result<(), JoinError> {
        // A halt or a back-off has had an Event of its own, expected pods pass, and a surplus node's move is only waiting.
        self.told.retain(|_, told| told.at.elapsed() < REPEAT_AFTER);
        let untold = eligible(services, input).filter_map(|(index, reason, allowed)| {
            let (node, is_protected) = (&input.snapshot.nodes[index], allowed.is_err());
            let rules = input.disruption.pools.get(node.pool.as_ref()?)?;
            let may_go = reason == DisruptionReason::Underutilized
                && !is_protected
                && rules.allowed_disruptions.free(reason) > 0;
            let is_passing = rules.halted.contains_key(&reason)
                || (may_go && surplus.contains(&node.name))
                || matches!(allowed, Err(Blocker::PodsExpected | Blocker::BackOff(_)));
            let (is_unhealthy, is_drifted) =
                (reason == DisruptionReason::Unhealthy, reason == DisruptionReason::Drifted);
            let (claim, priority) = (node.claim.clone()?, ReportPriority { is_unhealthy, is_drifted, is_protected });
            let told = self.told.get(&claim).filter(|told| told.priority == priority);
            let may_be_news = told.is_none_or(|told| told.wait.is_some());
            (may_be_news && !is_passing).then_some((told.is_none(), priority, index, claim))
        });
        let mut untold: Vec<_> = untold.collect();
        // Nodes that are only looked at again come last, or they would take every turn.
        untold.sort_by_key(|(is_new, priority, ..)| std::cmp::Reverse((*is_new, *priority)));
        let pods: usize = input.snapshot.nodes.iter().map(|node| node.pods.len()).sum();
        untold.truncate((MOST_PODS_VISITED / pods.max(1)).clamp(1, MOST_EXPLAINED));

        for (is_new, priority, index, name) in untold {
            let (input, settings) = (input.clone(), services.settings.disruption.clone());
            let explain = move || tenon_disruption::explain(&input.snapshot, &input.disruption, &settings, index);
            let found = services.blocking_pool.run(explain).await?;
            let is_wait = |it: &&Blocker| matches!(it, Blocker::PoolChanging(_) | Blocker::WaitsForNode { .. });
            let wait = found.as_ref().err().filter(is_wait).cloned();
            if !is_new && self.told.get(&name).is_some_and(|told| told.wait == wait) {
                continue;
            }
            let claim = services.state.lock().not_deleting(&name);
            if let (Err(blocker), Some(claim)) = (found, claim) {
                publish_blocker(services, &claim, &blocker, priority);
            }
            self.told.insert(name, Told { at: Instant::now(), priority, wait });
        }
        Ok(())
    }
}

fn publish_blocker(services: &Services, claim: &NodeClaim, blocker: &Blocker, priority: ReportPriority) {
    let reason = match blocker {
        Blocker::Unowned | Blocker::Starting | Blocker::Leaving | Blocker::PodsExpected => return,
        Blocker::Budget { .. } => {
            if let Some(pool) = services.state.lock().pools.get(claim.pool()) {
                services.events.publish(pool.event(EventType::Normal, "DisruptionBlocked", blocker.to_string()));
            }
            return;
        }
        _ if priority.is_protected || priority.is_drifted || priority.is_unhealthy => "DisruptionBlocked",
        _ => "Unconsolidatable",
    };
    services.writer.publish_on_node(claim, EventType::Normal, reason, &format!("it stays because {blocker}"));
    // A static pool is managed as a whole, so its owner looks there.
    if let Some(pool) = services.state.lock().pools.get(claim.pool()).filter(|pool| pool.spec.replicas.is_some()) {
        services.events.publish(pool.event(
            EventType::Normal,
            reason,
            format!("{} stays because {blocker}", claim.name()),
        ));
    }
}
