//! Logs, counts and publishes how a move begins and ends, and backs off after a failure.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tenon_api::NodeClaim;
use tenon_cluster::ReadyCount;
use tenon_model::Price;
use tenon_model::disruption::{DisruptionReason, Move, Strategy};
use tenon_runtime::EventType;

use super::memory::BatchMemory;
use super::undo_reason::UndoReason;
use super::{observe, workloads};
use crate::metrics::{MoveLabels, TerminationMode};
use crate::objects::{ClaimExt, ObjectExt};
use crate::records;
use crate::services::Services;
use crate::state::backoffs::Shortfall;
use crate::state::decision_input::generations;
use crate::state::move_state::MoveState;
use crate::state::removal::Removal;

pub(super) fn announce(services: &Services, moved: &MoveState) {
    let Some(plan) = services.state.lock().moves.get(&moved.id).and_then(|live| live.plan.clone()) else { return };
    let MoveState { id, reason, sources, replacements, .. } = moved;
    let (saving, evictions) = (plan.planned.saving.dollars(), plan.planned.evictions);
    let claims = services.state.lock().sources_of(moved);
    let nodes: Vec<_> = claims.iter().filter_map(|claim| services.state.lock().node_name_of(claim)).collect();
    let pods = services.state.lock().workloads_on(sources.iter().map(String::as_str));
    tracing::info!(id, reason = reason.as_str(), remove = ?sources, ?nodes, ?pods, launch = ?replacements, saving, evictions, "began a move");

    services.metrics.disruption.count_decision(labels(moved), claims.iter().map(|claim| claim.pool()).collect());
    if let Strategy::TerminateFirst(why) = plan.planned.strategy {
        claims.iter().for_each(|claim| services.metrics.disruption.count_terminate_first(claim.pool(), *reason, why));
    }

    // A `Balanced` pool is told the score, on the pool too if the move has several nodes.
    for score in &plan.planned.scores {
        services.metrics.disruption.count_score("approved", score);
        let (reason, message) = ("ConsolidationApproved", format!("the move of {} {score}", sources.join(", ")));
        for claim in claims.iter().filter(|claim| claim.pool() == &*score.pool) {
            services.writer.publish_on_node(claim, EventType::Normal, reason, &message);
        }
        if let Some(pool) = plan.pools.iter().find(|pool| sources.len() > 1 && pool.name() == &*score.pool) {
            services.events.publish(pool.event(EventType::Normal, reason, message));
        }
    }
    if *reason == DisruptionReason::Underutilized && !replacements.is_empty() {
        let listed = at_list_prices(services, &claims, &plan.planned).unwrap_or_default();
        let message =
            format!("it can be replaced by {}, which saves ${saving:.4} an hour{listed}", replacements.join(", "));
        claims.iter().for_each(|claim| {
            services.writer.publish_on_node(claim, EventType::Normal, "ConsolidationCandidate", &message)
        });
    }
}

/// A clause on the instances' list prices, if those tell of another saving than the move's.
fn at_list_prices(services: &Services, sources: &[Arc<NodeClaim>], planned: &Move) -> Option<String> {
    let prices = sources.iter().map(|claim| Some(services.price(&services.state.lock(), claim)?.list));
    let before: Price = prices.sum::<Option<_>>()?;
    let after: Price = planned.launch.iter().map(|claim| claim.offering.list_price()).sum();
    (after + planned.saving != before)
        .then(|| format!("; the list price goes from ${:.4} to ${:.4}", before.dollars(), after.dollars()))
}

/// For a source that the move has just deleted.
pub(super) fn deleted(services: &Services, moved: &MoveState, claim: &NodeClaim) {
    let message = format!("it is removed {}", Removal::of_move(moved, claim, services.clock.now()).why);
    services.writer.publish_on_node(claim, EventType::Normal, "DisruptionTerminating", &message);
    if let Some(repair) = &moved.repair {
        let message = format!("it is removed, as {}", repair.fault);
        services.writer.publish_on_node(claim, EventType::Warning, "NodeRepair", &message);
        let longest = claim.grace_period().into_iter().fold(Duration::from_secs(repair.drain_seconds), Duration::min);
        services.metrics.disruption.count_repair(claim, &repair.condition, TerminationMode::of(Some(longest)));
    }
}

/// `pools` are those of the deleted sources, and `cost` what the replacements really cost, if that is known.
pub(super) fn succeed(services: &Services, moved: &MoveState, pools: &[String], cost: Option<Price>) {
    let Some(first) = pools.first() else { return };
    // Empty nodes come and go with the pods, so each needless launch would add to the saving. A move that skips its
    // drain is for such a node, or leaves its pods to a launch that is yet to come.
    let cost = cost.filter(|_| moved.drain.as_ref().is_some_and(|drain| drain.moved > 0));
    let saving = (moved.price - cost.map_or(moved.price, Price::dollars)).max(0.0);
    services.metrics.disruption.savings.with_label_values(&[first, moved.reason.as_str()]).inc_by(saving);
    tracing::info!(id = moved.id, saving, "finished a move");
    pools.iter().for_each(|pool| services.state.lock().backoffs.succeed(pool, moved.reason));
}

pub(super) fn abandon(services: &Services, moved: &MoveState, batch: &BatchMemory, undone: &UndoReason) {
    let (now, claims) = (services.clock.now(), services.state.lock().sources_of(moved));
    let evicted = moved.drain.as_ref().map_or(0, |drain| drain.moved) + batch.evicted.map_or(0, |(count, _)| count);
    tracing::warn!(id = moved.id, claims = ?moved.sources, cause = %undone, evicted, "undoing a move");
    services.metrics.disruption.count_undo(labels(moved), undone.is_failure());
    let (kind, reason) = match moved.reason {
        _ if undone.is_failure() => (EventType::Warning, "DisruptionFailed"),
        DisruptionReason::Drifted | DisruptionReason::Unhealthy => (EventType::Normal, "DisruptionBlocked"),
        DisruptionReason::Empty | DisruptionReason::Underutilized => (EventType::Normal, "ConsolidationRejected"),
    };
    for claim in &claims {
        let message = format!("the move is undone because {undone}");
        services.writer.publish_on_node(claim, kind, reason, &message);
        records::note_undone(services, moved, claim, &message);
        services.state.lock().backoffs.back_off(claim.name(), moved.reason, undone.failures(), now);
    }

    // A failure that may have a wider cause halts the pools for a while.
    let halted: BTreeSet<_> = claims.iter().filter(|_| undone.halts_pool()).map(|claim| claim.pool()).collect();
    let state = &mut *services.state.lock();
    super::rollout::note_undone(state, moved, undone);
    for pool in halted.iter().filter_map(|name| state.pools.get(name)) {
        let until = state.backoffs.halt(pool.name(), moved.reason, generations(&services.cloud, pool), now);
        state.backoffs.causes.insert((pool.name().into(), moved.reason), undone.to_string());
        let message = format!("no {} node is moved before {until:.0}, because {undone}", moved.reason.as_str());
        services.events.publish(pool.event(EventType::Warning, "DisruptionHalted", message));
    }

    // Time alone is no evidence that successors come again. Other kinds of owner may never have meant to make one.
    for (_, successor) in observe::missing(state, moved, batch) {
        let halts = matches!(undone, UndoReason::SuccessorMissing { .. }) && workloads::is_known(&successor.workload);
        let halted_pools = halted.iter().filter(|_| halts).map(|pool| (*pool).to_owned()).collect();
        let shortfall = Shortfall { bound: successor.bound, ready: ReadyCount::default(), since: now, halted_pools };
        state.backoffs.shortfalls.insert(successor.workload, shortfall);
    }
    // What has kept those from becoming Ready would keep the next ones too.
    for (_, workload, before) in observe::unready(state, moved, batch).collect::<Vec<_>>() {
        let none = Shortfall { bound: 0, ready: before, since: now, halted_pools: Vec::new() };
        state.backoffs.shortfalls.entry(workload).or_insert(none).ready = before;
    }
}

fn labels(moved: &MoveState) -> MoveLabels {
    let decision = match moved.replacements.len() {
        _ if moved.terminates_first => "terminate-first",
        0 => "delete",
        _ => "replace",
    };
    MoveLabels::new(decision, moved.reason, moved.sources.len())
}
