//! ConfigMaps, by name alone. Nothing watches them, so they are kept apart from the store and its history of changes.

use http::{Method, StatusCode};
use serde_json::json;

use crate::engine::call::{Answer, Call};
use crate::engine::object::text;
use crate::engine::world::World;

pub(super) fn answer(world: &mut World, call: &Call) -> Answer {
    let [_, name, _] = call.target();
    // Only a server-side apply names its field manager, and only that creates.
    if call.parameter("fieldManager").is_some() && !world.config_maps.contains_key(name) {
        let mut map = call.body.clone();
        map["metadata"]["resourceVersion"] = "0".into();
        world.config_maps.insert(name.into(), map);
    }
    let map = world.config_maps.get_mut(name).ok_or(StatusCode::NOT_FOUND)?;
    if call.method == Method::GET || call.parameter("fieldManager").is_some() {
        return Ok(map.to_string());
    }
    let version = &map["metadata"]["resourceVersion"];
    if call.body["metadata"]["resourceVersion"] != *version {
        return Err(StatusCode::CONFLICT.into());
    }
    if map["immutable"] == true {
        return Err(StatusCode::UNPROCESSABLE_ENTITY.into());
    }
    let next = text(version).parse::<u64>().unwrap_or(0) + 1;
    json_patch::merge(map, &call.body);
    map["metadata"]["resourceVersion"] = next.to_string().into();
    Ok(json!({"metadata": map["metadata"]}).to_string())
}
