//! No pool's instances exceed its limits.

use std::collections::BTreeSet;

use serde_json::Value;
use tenon_api::names::annotation::DO_NOT_DISRUPT;
use tenon_cluster::AWAITING_TURN;
use tenon_model::keys;

use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::{Object, millis};
use crate::engine::store::Kind;
use crate::engine::world::World;

#[derive(Default)]
pub(super) struct Limits {
    /// The pools in which a move was undone while they had a protected pod. Each stays here until it is back within
    /// its limits.
    pub(super) allowed_over_limit: BTreeSet<String>,
}

impl Limits {
    pub(super) fn judge(&mut self, world: &World, step: Step<'_>) -> Result<(), Violation> {
        match step {
            Step::Patch(Kind::Node, before, after) => {
                let pool = after.label(keys::NODE_POOL);
                let is_undone = is_closed(before) && !is_closed(after);
                self.allowed_over_limit.extend((is_undone && has_protected_node(world, pool)).then(|| pool.into()));
                Ok(())
            }
            Step::Wrote => {
                self.allowed_over_limit.retain(|pool| is_over_limits(world, pool));
                self.check(world)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check(&self, world: &World) -> Result<(), Violation> {
        let is_over = |pool: &&str| !self.allowed_over_limit.contains(*pool) && is_over_limits(world, pool);
        let over = world.store.all(Kind::Pool).map(Object::name).find(is_over);
        over.map_or(Ok(()), |pool| Err(Violation::OverLimit(pool.into())))
    }
}

fn is_closed(node: &Value) -> bool {
    node.has_taint(keys::DISRUPTED_TAINT) || node.has_taint(AWAITING_TURN)
}

/// A pool's instances and their millicores. One that is leaving, or that a move has closed, does not count.
pub(super) fn usage(world: &World, pool: &str) -> [i64; 2] {
    let mut used = [0, 0];
    for claim in world.store.all(Kind::Claim).filter(|it| it.label(keys::NODE_POOL) == pool && !it.is_deleting()) {
        let machine = world
            .cloud
            .machines
            .get(claim.provider_id())
            .or_else(|| world.cloud.running().find(|it| it.claim_uid == claim.uid()));
        let node = world.store.get(Kind::Node, claim.provider_id());
        let is_leaving = node.map_or(claim.is("Registered"), |it| it.is_deleting() || is_closed(it));
        if let Some(machine) = machine.filter(|machine| machine.is_running() && !is_leaving) {
            used = [used[0] + 1, used[1] + machine.instance.capacity.get(keys::CPU).millis()];
        }
    }
    used
}

pub(super) fn is_within_limits(pool: &Value, [nodes, millicores]: [i64; 2]) -> bool {
    let allows = |resource, used| pool["spec"]["limits"].get(resource).is_none_or(|limit| used <= millis(limit));
    allows(keys::NODES, nodes * 1000) && allows(keys::CPU, millicores)
}

pub(super) fn is_limited(pool: &Value) -> bool {
    !pool["spec"]["limits"].is_null()
}

/// Whether the pool has no room for one more node of a middling size.
pub(super) fn is_near_limits(world: &World, pool: &Value) -> bool {
    let [nodes, millicores] = usage(world, pool.name());
    !is_within_limits(pool, [nodes + 1, millicores + 4_000])
}

fn is_over_limits(world: &World, name: &str) -> bool {
    world
        .store
        .get(Kind::Pool, name)
        .is_some_and(|pool| is_limited(pool) && !is_within_limits(pool, usage(world, name)))
}

/// For a Node that is opened again: whether its pool has a node that no limit justifies deleting.
fn has_protected_node(world: &World, pool: &str) -> bool {
    let is_in_pool =
        |pod: &&Value| world.store.get(Kind::Node, pod.node_name()).is_some_and(|it| it.label(keys::NODE_POOL) == pool);
    world.store.all(Kind::Pod).filter(is_in_pool).any(|pod| !pod["metadata"]["annotations"][DO_NOT_DISRUPT].is_null())
}
