//! The buffers and the requests of a seed.

use serde_json::{Value, json};
use tenon_api::RequestClass;

use crate::engine::rng::Rng;
use crate::engine::store::Kind;
use crate::engine::world::World;

fn object(version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "default"}})
}

/// A PodTemplate in the namespace `default`.
pub(crate) fn template(name: &str, millicores: i64) -> Value {
    let mut template = object("v1", "PodTemplate", name);
    let container = json!({"name": "main", "resources": {"requests": {"cpu": format!("{millicores}m")}}});
    template["template"] = json!({"spec": {"containers": [container]}});
    template
}

/// A CapacityBuffer there, for so many pods of the template of its own name.
pub(crate) fn buffer(name: &str, replicas: usize) -> Value {
    let mut buffer = object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name);
    buffer["spec"] = json!({"podTemplateRef": {"name": name}, "replicas": replicas});
    buffer
}

/// A ProvisioningRequest there, for so many pods of each template.
pub(crate) fn request(name: &str, class: RequestClass, sets: &[(&str, usize)]) -> Value {
    let mut request = object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", name);
    let sets = sets.iter().map(|(template, count)| json!({"podTemplateRef": {"name": template}, "count": count}));
    request["spec"] = json!({"provisioningClassName": class.as_str(), "podSets": Vec::from_iter(sets)});
    request
}

fn create(world: &mut World, kind: Kind, object: Value) {
    world.note(format_args!("user: creates {object}"));
    world.store.create(kind, object);
}

/// One buffer from a template, and perhaps one that follows the first workload.
pub(super) fn furnish(world: &mut World, rng: &mut Rng) {
    for name in ["spare", "job"] {
        create(world, Kind::Template, template(name, rng.among([250, 900, 1_700, 3_000])));
    }
    create(world, Kind::Buffer, buffer("spare", rng.number(1..=4)));
    if rng.happens(0.5) {
        let mut share = object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "share");
        share["metadata"]["namespace"] = "app0".into();
        share["spec"] = json!({"scalableRef": {"kind": "ReplicaSet", "name": "app0"}, "percentage": 50});
        create(world, Kind::Buffer, share);
    }
}

/// A request comes or goes, or the buffer changes its size.
pub(super) fn play_one(world: &mut World, rng: &mut Rng) {
    let name = format!("request{}", rng.number(0..=2));
    if rng.happens(0.3) {
        let replicas = rng.number(0..=5);
        world.note(format_args!("user: sets the buffer to {replicas}"));
        world.store.update(Kind::Buffer, "spare", |buffer| buffer["spec"]["replicas"] = replicas.into());
    } else if world.store.delete(Kind::Request, &name, None).is_some() {
        world.note(format_args!("user: deletes {name}"));
    } else {
        let class = if rng.happens(0.8) { RequestClass::AtomicScaleUp } else { RequestClass::CheckCapacity };
        create(world, Kind::Request, request(&name, class, &[("job", rng.number(1..=5))]));
    }
}
