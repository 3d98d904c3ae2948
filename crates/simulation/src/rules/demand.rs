//! The room that the status of a buffer or a request promises is there, and no node is left that neither needs.
//!
//! Room is counted in cores, which is all that the templates of seeds and stories are short of.

use std::time::Duration;

use serde_json::Value;
use tenon_api::names::annotation::REQUESTS;
use tenon_api::names::{buffer, request};
use tenon_model::keys;
use tokio::time::Instant;

use super::disturbances::Disturbances;
use super::limits::is_limited;
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::{Object, items, key, millis, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

/// Longer than a plan and the write of its outcome take.
const PLANNING: Duration = Duration::from_secs(30);

pub(super) fn judge(world: &World, step: Step<'_>, calm: &Disturbances) -> Result<(), Violation> {
    let Step::Patch(Kind::Request, old, new) = step else { return Ok(()) };
    let is_granted = new.is(request::PROVISIONED) && !old.is(request::PROVISIONED);
    let lacks_room = |set: &Value| room_for(world, new, &set["podTemplateRef"]) < set["count"].as_i64();
    let is_calm = || Instant::now().checked_sub(PLANNING).is_some_and(|since| calm.is_calm_since(since));
    if is_granted && is_calm() && items(&new["spec"]["podSets"]).iter().any(lacks_room) {
        return Err(Violation::Stuck(format!("Request {}", new.name()), "is provisioned, and its pods have no room"));
    }
    Ok(())
}

/// What must hold at rest.
pub(super) fn converged(world: &World) -> Result<(), Violation> {
    let stuck = |kind: Kind, object: &Value, flaw| Err(Violation::Stuck(format!("{kind:?} {}", object.name()), flaw));
    if let Some(claim) =
        world.store.all(Kind::Claim).find(|it| !it.annotation(REQUESTS).is_empty() && !it.is_deleting())
    {
        return stuck(Kind::Claim, claim, "still belongs to a request");
    }
    let can_grow = world.store.all(Kind::Pool).any(|pool| pool["spec"]["replicas"].is_null() && !is_limited(pool));
    for buffer in world.store.all(Kind::Buffer).filter(|it| it.is(buffer::READY_FOR_PROVISIONING)) {
        let wanted = buffer["status"]["replicas"].as_i64();
        let lacks_room =
            room_for(world, buffer, &buffer["spec"]["podTemplateRef"]).is_some_and(|room| Some(room) < wanted);
        if lacks_room && (can_grow || buffer.is(buffer::PROVISIONING)) {
            return stuck(Kind::Buffer, buffer, "lacks its room");
        }
    }
    Ok(())
}

/// Whether there are no more nodes without pods than the buffers have pods.
pub(super) fn may_keep_empty_nodes(world: &World, is_meant_to_go: impl Fn(&Value) -> bool) -> bool {
    let wanted: u64 = world.store.all(Kind::Buffer).filter_map(|buffer| buffer["status"]["replicas"].as_u64()).sum();
    wanted > 0 && world.store.all(Kind::Node).filter(|node| is_meant_to_go(node)).count() as u64 <= wanted
}

/// How many pods of the template the nodes that are ready could take. `None` if there is no such template.
fn room_for(world: &World, owner: &Value, reference: &Value) -> Option<i64> {
    let cores = |spec: &Value| millis(&spec["containers"][0]["resources"]["requests"][keys::CPU]);
    let template = world.store.get(Kind::Template, &key(owner.namespace(), text(&reference["name"])))?;
    let room = |node: &Value| {
        let pods = world.store.pods_on(node.name()).filter_map(|pod| world.store.get(Kind::Pod, &pod.key));
        let free = millis(&node["status"]["allocatable"][keys::CPU]) - pods.map(|pod| cores(&pod["spec"])).sum::<i64>();
        free.max(0) / cores(&template["template"]["spec"]).max(1)
    };
    let ready =
        world.store.all(Kind::Node).filter(|node| node.label(keys::INITIALIZED) == "true" && !node.is_deleting());
    Some(ready.map(room).sum())
}
