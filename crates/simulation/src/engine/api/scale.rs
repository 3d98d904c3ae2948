//! The `scale` of a Deployment.

use http::StatusCode;
use serde_json::{Value, json};

use crate::engine::call::{Answer, Call};
use crate::engine::object::{Object, owner_key};
use crate::engine::store::Kind;
use crate::engine::workload::count_set_by;
use crate::engine::world::World;

pub(super) fn patch(world: &mut World, call: &Call) -> Answer {
    let stored = world.store.get(Kind::Deployment, &call.key()).ok_or(StatusCode::NOT_FOUND)?;
    let replicas = call.body["spec"]["replicas"].as_u64().ok_or(StatusCode::BAD_REQUEST)?;
    let key = owner_key("Deployment", stored.namespace(), stored.name());
    // A user's edit is as good as written.
    let is_edited = world.workloads.edited.contains(&key);
    if is_edited || call.body["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"] {
        return Err(StatusCode::CONFLICT.into());
    }
    world.workloads.edit(&key).ok_or(StatusCode::NOT_FOUND)?.replicas = replicas as usize;
    world.store.update(Kind::Deployment, &call.key(), |deployment: &mut Value| {
        deployment["spec"]["replicas"] = replicas.into();
        deployment["metadata"]["managedFields"] = count_set_by(call.parameter("fieldManager").unwrap_or_default());
    });
    Ok(json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": replicas}}).to_string())
}
