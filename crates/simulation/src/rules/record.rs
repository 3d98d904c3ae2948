//! A move, as its claims show it.

use serde_json::Value;
use tenon_cluster::MOVE;

use crate::engine::cloud::Machine;
use crate::engine::history::Step;
use crate::engine::object::{Object, items, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

/// The part of `tenon.sh/move` that the rules need.
pub(super) struct MoveRecord {
    pub(super) id: String,
    pub(super) reason: String,
    pub(super) has_replacements: bool,
}

impl MoveRecord {
    pub(super) fn of(claim: &Value) -> Option<Self> {
        let record: Value = serde_json::from_str(claim.annotation(MOVE)).ok()?;
        let has_replacements = !items(&record["replacements"]).is_empty();
        Some(Self { id: text(&record["id"]).into(), reason: text(&record["reason"]).into(), has_replacements })
    }

    pub(super) fn is_consolidation(&self) -> bool {
        ["Empty", "Underutilized"].contains(&&*self.reason)
    }
}

/// The claim of a Node that a move is about to remove. What is evicted from that Node is evicted by choice.
pub(super) fn source<'a>(world: &'a World, node: &str) -> Option<&'a Value> {
    let claim = world.store.all(Kind::Claim).find(|claim| claim.provider_id() == node)?;
    let is_going = claim.is_deleting() || world.store.get(Kind::Node, node).is_none_or(Object::is_deleting);
    (!is_going && !claim.annotation(MOVE).is_empty()).then_some(claim)
}

/// The claim from which a move evicts a pod in this step, or that it deletes.
pub(super) fn disrupted<'a>(world: &'a World, step: Step<'a>) -> Option<&'a Value> {
    match step {
        Step::Evict(pod) => source(world, pod.node_name()),
        // A claim whose instance has ended is not deleted by choice, whatever is written on it.
        Step::Delete(Kind::Claim, claim) => source(world, claim.provider_id())
            .filter(|_| world.cloud.machines.get(claim.provider_id()).is_some_and(Machine::is_running)),
        _ => None,
    }
}
