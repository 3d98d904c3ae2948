//! The caps of a seed. They are tight, and are lifted before the wait for rest, so the rules of rest need not know them.

use serde_json::{Value, json};
use tenon_model::keys;

use super::setup::{MAIN_POOL, drawn_pool};
use crate::engine::cloud::ZONES;
use crate::engine::rng::Rng;
use crate::engine::store::Kind;
use crate::engine::world::World;

/// A CapacityQuota on the Nodes that have these labels.
pub(crate) fn quota(name: &str, labels: Value, resources: Value) -> Value {
    json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityQuota",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "limits": {"resources": resources}},
    })
}

/// A node of 2 cores costs about 8 cents.
fn drawn_dollars(rng: &mut Rng) -> Value {
    json!({keys::MAX_DOLLARS_PER_HOUR: (rng.number(10..=60) as f64 / 100.0).to_string()})
}

pub(super) fn impose(world: &mut World, rng: &mut Rng) {
    world.cloud.any_option_odds = 0.5;
    world.store.create(Kind::Pool, drawn_pool("other", rng));
    if rng.happens(0.4) {
        let annotations = drawn_dollars(rng);
        world.note(format_args!("user: caps the pool at {annotations}"));
        world.store.update(Kind::Pool, MAIN_POOL, |pool| pool["metadata"]["annotations"] = annotations);
    }
    for number in 0..rng.number(1..=2) {
        let labels = match rng.number(0..=3) {
            0 => json!({keys::ZONE: rng.among(ZONES)}),
            1 => json!({keys::CAPACITY_TYPE: rng.among(["spot", "on-demand"])}),
            _ => json!({}),
        };
        let (resource, most) = rng.among([(keys::NODES, 4), (keys::CPU, 14)]);
        let mut quota =
            quota(&format!("q{number}"), labels, json!({resource: rng.number(most / 4..=most).to_string()}));
        if rng.happens(0.3) {
            quota["metadata"]["annotations"] = drawn_dollars(rng);
        }
        world.note(format_args!("user: creates {quota}"));
        world.store.create(Kind::Quota, quota);
    }
}

pub(super) fn lift(world: &mut World) {
    world.note(format_args!("user: lifts all caps"));
    world.store.names(Kind::Quota, |_| true).iter().for_each(|name| world.store.remove(Kind::Quota, name));
    let lifted = json!({"metadata": {"annotations": {keys::MAX_DOLLARS_PER_HOUR: null}}});
    world.store.update(Kind::Pool, MAIN_POOL, |pool| json_patch::merge(pool, &lifted));
}
