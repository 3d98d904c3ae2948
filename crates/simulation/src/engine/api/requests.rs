//! What the API server answers to each request but a watch.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{config_maps, eviction, scale};
use crate::engine::call::{Answer, Call, status};
use crate::engine::history::{Failure, Request, Step, Trace};
use crate::engine::injector::Fault;
use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

const REVIEWS: &str = "selfsubjectaccessreviews";

/// Answers and records a request of the controller whose process ends with `life`.
pub fn serve(world: &mut World, life: &CancellationToken, call: &Call) -> Answer {
    let answer = answer(world, call);
    let (code, [plural, name, part]) = (answer.as_ref().map_or_else(|it| it.code.as_u16(), |_| 200), call.target());
    if world.trace == Trace::Kept {
        let action = format!("{} {plural}/{part}", call.method).trim_end_matches('/').into();
        let name = if name.is_empty() { call.body.name() } else { name }.into();
        world.requests.push(Request { at: world.age(), action, name, code, body: call.body.clone() });
    }
    if plural == "events" {
        world.counters.events += 1;
        let event = &call.body;
        world.publish(Step::Event(event));
        world.note(format_args!("event: {} {} {}", event["involvedObject"]["name"], event["reason"], event["message"]));
    } else if call.method != Method::GET && plural != REVIEWS {
        world.note(format_args!("api: {code} {} {plural}/{name}/{part} {}", call.method, call.body));
        // Asking again is all that can be done about a PodDisruptionBudget.
        if (part, code) != ("eviction", 429) {
            world.wrote(life);
        }
    }
    answer
}

fn answer(world: &mut World, call: &Call) -> Answer {
    let ([plural, name, part], key) = (call.target(), &call.key());
    match (call.method.as_str(), call.kind(), part) {
        ("POST", None, "") if plural == "events" => Ok(call.body.to_string()),
        ("POST", None, "") if plural == REVIEWS => {
            let mut review = call.body.clone();
            review["status"] = json!({"allowed": !world.control_plane.forbids_pod_patches});
            Ok(review.to_string())
        }
        ("GET" | "PATCH", None, "") if plural == "configmaps" => config_maps::answer(world, call),
        ("GET", None, "") if plural.is_empty() => Ok(discovery().to_string()),
        ("GET", Some(kind), "") if name.is_empty() => list(world, kind, call),
        ("GET", Some(kind), "") => Ok(world.store.text(kind, key).ok_or(StatusCode::NOT_FOUND)?.into()),
        ("POST", Some(kind), "") => {
            world.publish(Step::Create(kind, &call.body));
            Ok(world.store.create(kind, call.body.clone()).ok_or(StatusCode::CONFLICT)?.into())
        }
        ("POST", Some(Kind::Pod), "eviction") => {
            let pod = find(world, Kind::Pod, key, &call.body["deleteOptions"])?.clone();
            eviction::evict(world, &pod)
        }
        ("PATCH", Some(Kind::Deployment), "scale") => scale::patch(world, call),
        ("PATCH", Some(kind), "" | "status") => patch(world, kind, call),
        ("DELETE", Some(kind), "") => delete(world, kind, key, &call.body),
        _ => {
            world.fail(Failure::UnknownRequest(format!("{} {}", call.method, call.uri)));
            Err(StatusCode::NOT_IMPLEMENTED.into())
        }
    }
}

/// Only the optional kinds are asked about, each in its own group.
fn discovery() -> Value {
    let resource = |name| json!({"name": name, "singularName": "", "kind": "", "namespaced": false, "verbs": []});
    let kinds = ["nodeoverlays", "commitments", "capacityquotas", "capacitybuffers", "provisioningrequests"];
    json!({"groupVersion": "", "resources": (kinds.map(resource))})
}

/// A server may give fewer items than the limit. The rest can be had for as long as the kind does not change.
fn list(world: &mut World, kind: Kind, call: &Call) -> Answer {
    let resumed = call.parameter("continue").and_then(|token| token.split_once('-'));
    let resumed = resumed.and_then(|(version, given)| version.parse().ok().zip(given.parse().ok()));
    let (version, given): (u64, usize) = resumed.unwrap_or((world.store.version, 0));
    if world.store.collection(kind).history.back().is_some_and(|(changed, _)| *changed > version) {
        return Err(StatusCode::GONE.into());
    }
    let is_paged = call.parameter("limit").is_some() && world.strikes(Fault::ShortPage);
    let selector = call.parameter("fieldSelector").unwrap_or_default();
    let selector = selector.replace("%3D", "=").replace("%2C", ",").replace("%21", "!");
    let node = selector.split(',').find_map(|term| term.strip_prefix("spec.nodeName=")).filter(|_| kind == Kind::Pod);
    let objects: Vec<_> = match node {
        Some(node) => world.store.pods_on(node).filter_map(|pod| world.store.get(kind, &pod.key)).collect(),
        None => world.store.all(kind).collect(),
    };
    let is_listed = |it: &&Value| call.namespace().is_none_or(|own| own == it.namespace()) && has_fields(it, &selector);
    let mut rest = objects.into_iter().filter(is_listed).skip(given);
    let page = rest.by_ref().take(if is_paged { 2 } else { usize::MAX });
    let items: Vec<_> = page.filter_map(|it| world.store.text(kind, &it.key())).collect();
    let token = rest.next().map(|_| format!("{version}-{}", given + items.len()));
    let metadata = json!({"resourceVersion": version.to_string(), "continue": token});
    Ok(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
}

/// For a field selector such as `spec.nodeName=a,status.phase!=Failed`.
fn has_fields(object: &Value, selector: &str) -> bool {
    selector.split(',').filter_map(|term| term.split_once('=')).all(|(path, wanted)| {
        let value = path.trim_end_matches('!').split('.').fold(object, |value, field| &value[field]);
        (text(value) == wanted.trim_start_matches('=')) != path.ends_with('!')
    })
}

fn patch(world: &mut World, kind: Kind, call: &Call) -> Answer {
    let [.., part] = call.target();
    let before = world.store.get(kind, &call.key()).ok_or(StatusCode::NOT_FOUND)?;
    let mut after = before.clone();
    if call.body.is_array() {
        let operations: json_patch::Patch =
            serde_json::from_value(call.body.clone()).map_err(|_| StatusCode::BAD_REQUEST)?;
        json_patch::patch(&mut after, &operations).map_err(|_| StatusCode::UNPROCESSABLE_ENTITY)?;
    } else {
        let fields: &[&str] = if part == "status" { &["status"] } else { &["metadata", "spec"] };
        for (field, change) in fields.iter().filter_map(|field| Some((field, call.body.get(field)?))) {
            json_patch::merge(&mut after[field], change);
        }
    }
    if call.body["metadata"].get("resourceVersion").is_some_and(|it| *it != before["metadata"]["resourceVersion"]) {
        return Err(StatusCode::CONFLICT.into());
    }
    let adds_finalizer = after.finalizers().iter().any(|finalizer| !before.finalizers().contains(finalizer));
    if (before.is_deleting() && adds_finalizer) || (kind == Kind::Claim && after["spec"] != before["spec"]) {
        return Err(StatusCode::UNPROCESSABLE_ENTITY.into());
    }
    world.publish(Step::Patch(kind, before, &after));
    Ok(world.store.replace(kind, after).ok_or(StatusCode::NOT_FOUND)?)
}

fn find<'a>(world: &'a World, kind: Kind, key: &str, options: &Value) -> Result<&'a Value, StatusCode> {
    let object = world.store.get(kind, key).ok_or(StatusCode::NOT_FOUND)?;
    let holds = |field| ["", text(&object["metadata"][field])].contains(&text(&options["preconditions"][field]));
    if holds("uid") && holds("resourceVersion") { Ok(object) } else { Err(StatusCode::CONFLICT) }
}

fn delete(world: &mut World, kind: Kind, key: &str, options: &Value) -> Answer {
    let object = find(world, kind, key, options)?;
    if !object.is_deleting() {
        world.publish(Step::Delete(kind, object));
    }
    world.store.delete(kind, key, options["gracePeriodSeconds"].as_u64());
    Ok(world.store.text(kind, key).map_or_else(|| status(StatusCode::OK).to_string(), str::to_owned))
}
