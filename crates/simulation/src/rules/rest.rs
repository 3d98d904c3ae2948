//! What must hold once the faults have ended and the controller has had its time.

use serde_json::Value;
use tenon_api::names::annotation::{DO_NOT_DISRUPT, POD_DELETION_COST};
use tenon_cluster::{CostMark, HOLD_CORDON, HOLD_TAINT, MOVE, PLANNED_PODS};
use tenon_model::{LabelSource, keys};

use super::demand::may_keep_empty_nodes;
use super::launchable::could_launch;
use super::limits::{is_limited, is_near_limits, usage};
use super::safety::{is_protected, pdb_refuses};
use super::surplus::awaits_move;
use super::violation::Violation;
use crate::engine::object::{LabelsOf, Object, items};
use crate::engine::store::Kind;
use crate::engine::world::World;

/// Whether the controller has nothing left to do.
pub(super) fn converged(world: &World) -> Result<(), Violation> {
    let store = &world.store;
    let is_claimed = |id: &str| store.all(Kind::Claim).any(|claim| claim.provider_id() == id);
    if let Some(machine) = world.cloud.running().find(|machine| !is_claimed(&machine.instance.provider_id)) {
        return Err(Violation::Leaked(machine.instance.provider_id.clone()));
    }
    type Flaw = fn(&World, &Value) -> Option<&'static str>;
    let flaws: [(Kind, Flaw); 3] = [(Kind::Claim, claim_flaw), (Kind::Node, node_flaw), (Kind::Pool, pool_flaw)];
    for (kind, flaw) in flaws {
        if let Some((object, flaw)) = store.all(kind).find_map(|object| Some((object, flaw(world, object)?))) {
            return Err(Violation::Stuck(format!("{kind:?} {}", object.name()), flaw));
        }
    }
    let pending = store.pods().filter(|pod| pod.is_pending()).filter_map(|pod| store.get(Kind::Pod, &pod.name));
    for pod in pending {
        if store.all(Kind::Pool).any(|pool| could_launch(world, pool, pod)) {
            return Err(Violation::Pending(pod.name().into()));
        }
    }
    Ok(())
}

/// Whether a pod on the Node is protected, or its PodDisruptionBudget allows no eviction. At rest that lasts, as when a
/// limit keeps another of its pods pending. That no node could be launched for that one is judged apart.
fn is_kept_by_pods(world: &World, node: &Value) -> bool {
    pods_on(world, node).any(|pod| pdb_refuses(world, pod) || is_protected(world, pod))
}

fn pods_on<'a>(world: &'a World, node: &'a Value) -> impl Iterator<Item = &'a Value> {
    world.store.pods().filter(|pod| pod.node == node.name()).filter_map(|pod| world.store.get(Kind::Pod, &pod.name))
}

fn drains_for_ever(world: &World, node: &Value) -> bool {
    node.is_deleting() && is_kept_by_pods(world, node)
}

/// Whether the pool's limits leave no room for a replacement of the Node.
fn lacks_room(world: &World, pool: &Value, node: &Value) -> bool {
    if !pool["spec"]["replicas"].is_null() {
        // It is replaced before it is drained, and by any type, so its pods may need another pool.
        let is_full = |other: &Value| !other["spec"]["replicas"].is_null() || is_near_limits(world, other);
        let has_pods = world.store.pods().any(|pod| pod.node == node.name() && !pod.is_daemon);
        return is_near_limits(world, pool) || (has_pods && world.store.all(Kind::Pool).all(is_full));
    }
    // Any other lends its room to its replacement. But a pod that the limit keeps pending may get there first, and a
    // spread may call for a node in each zone.
    let is_spread = pods_on(world, node).any(|pod| !pod["spec"]["topologySpreadConstraints"].is_null());
    is_limited(pool) && (is_spread || world.store.pods().any(|pod| pod.is_pending()))
}

/// Whether a claim no longer matches its pool or its image, and nothing excuses that.
fn should_be_replaced(world: &World, claim: &Value, node: &Value) -> bool {
    let Some(pool) = world.store.get(Kind::Pool, claim.label(keys::NODE_POOL)) else { return false };
    let is_edited = LabelsOf(&pool["spec"]["template"]).label("edition") != LabelsOf(claim).label("edition");
    let has_old_image = claim["status"]["imageID"] != world.cloud.image_id();
    // An edit made while nobody leads goes unseen, so an inherited claim counts as edited only if it says so.
    let is_inherited = claim.annotation(PLANNED_PODS).is_empty();
    let is_outdated = if is_inherited {
        is_edited && claim.condition("Drifted")["reason"] == "NodePoolDrifted"
    } else {
        is_edited || has_old_image
    };
    let is_kept = node.annotation(DO_NOT_DISRUPT) == "true" || is_kept_by_pods(world, node);
    is_outdated && !is_kept && !lacks_budget(world, claim) && !lacks_room(world, pool, node)
}

/// Whether such a drain may be keeping the object's pool from making moves.
fn lacks_budget(world: &World, object: &Value) -> bool {
    let is_in_pool = |node: &&Value| node.label(keys::NODE_POOL) == object.label(keys::NODE_POOL);
    world.store.all(Kind::Node).filter(is_in_pool).any(|node| drains_for_ever(world, node))
}

fn first<const N: usize>(flaws: [(bool, &'static str); N]) -> Option<&'static str> {
    flaws.into_iter().find_map(|(has, flaw)| has.then_some(flaw))
}

fn claim_flaw(world: &World, claim: &Value) -> Option<&'static str> {
    let machine = world.cloud.machines.get(claim.provider_id()).filter(|machine| machine.is_running());
    let node = world.store.get(Kind::Node, claim.provider_id());
    if node.is_some_and(|node| drains_for_ever(world, node)) {
        return None;
    }
    first([
        (claim.is_deleting(), "has a finalizer and is being deleted"),
        (machine.is_none_or(|machine| machine.claim_uid != claim.uid()), "has no instance of its own"),
        (node.is_none(), "has no Node"),
        (!claim.is("Launched") || !claim.is("Initialized"), "is not both launched and initialized"),
        (claim.is("DisruptionReason") || !claim["metadata"]["annotations"][MOVE].is_null(), "is part of a move"),
        (node.is_some_and(|node| should_be_replaced(world, claim, node)), "has drifted"),
    ])
}

fn node_flaw(world: &World, node: &Value) -> Option<&'static str> {
    if drains_for_ever(world, node) {
        return None;
    }
    let pool = world.store.get(Kind::Pool, node.label(keys::NODE_POOL)).unwrap_or(&Value::Null);
    let is_kept_for_buffers = || may_keep_empty_nodes(world, |node| is_left_empty(world, node));
    let taints = node.taints().iter().filter(|taint| taint["key"] != keys::LAST_RESORT_TAINT);
    let has_cost = pods_on(world, node).any(|pod| pod.annotation(POD_DELETION_COST) == CostMark::VALUE);
    first([
        (node.is_deleting(), "has a finalizer and is being deleted"),
        (world.store.all(Kind::Claim).all(|claim| claim.provider_id() != node.name()), "has no NodeClaim"),
        (node.has_taint(HOLD_TAINT) || !node.annotation(HOLD_CORDON).is_empty(), "is held"),
        (node.has_taint(keys::DISRUPTED_TAINT), "is marked as leaving"),
        (awaits_move(world, node), "is surplus, and its move does not start"),
        (!taints.eq(items(&pool["spec"]["template"]["spec"]["taints"])), "has a taint"),
        (has_cost && !node.has_taint(keys::LAST_RESORT_TAINT), "is not surplus, and has a pod with Tenon's cost"),
        (!node.label("node.kubernetes.io/exclude-from-external-load-balancers").is_empty(), "gets no traffic"),
        (is_left_empty(world, node) && !is_kept_for_buffers(), "is empty"),
    ])
}

/// Whether it has no pod, and its pool would remove it for that.
fn is_left_empty(world: &World, node: &Value) -> bool {
    let is_empty = !world.store.pods().any(|pod| pod.node == node.name() && !pod.is_daemon);
    let pool = world.store.get(Kind::Pool, node.label(keys::NODE_POOL)).unwrap_or(&Value::Null);
    let keeps_empty_nodes =
        !pool["spec"]["replicas"].is_null() || pool["spec"]["disruption"]["consolidateAfter"] == "Never";
    is_empty && !keeps_empty_nodes && !lacks_budget(world, node)
}

fn pool_flaw(world: &World, pool: &Value) -> Option<&'static str> {
    let [nodes, _] = usage(world, pool.name());
    // A node that is leaving counts against the limit, so no other can take its place.
    let is_own = |node: &&Value| node.label(keys::NODE_POOL) == pool.name();
    let waits_for_drain =
        is_limited(pool) && world.store.all(Kind::Node).filter(is_own).any(|node| drains_for_ever(world, node));
    let is_off = |replicas| replicas < nodes || (replicas > nodes && !waits_for_drain);
    first([
        (pool["status"]["nodes"] != nodes, "has a status that miscounts its nodes"),
        (pool["spec"]["replicas"].as_i64().is_some_and(is_off), "is not at its replicas"),
    ])
}
