//! The commitments of a seed. Each covers one to four small nodes, so that a fleet is often at the edge of one.

use std::time::Duration;

use serde_json::{Value, json};

use crate::engine::cloud::ZONES;
use crate::engine::object::stamp;
use crate::engine::rng::Rng;
use crate::engine::store::Kind;
use crate::engine::world::World;

pub(crate) fn commitment(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": name}, "spec": spec})
}

pub(super) fn declare(world: &mut World, rng: &mut Rng) {
    for number in 0..rng.number(1..=3) {
        let (dollars, discount) = ((rng.number(5..=25) as f64 / 100.0).to_string(), rng.among(["25%", "40%"]));
        let (instance_type, count) = (rng.among(["general-2", "general-4", "compute-4"]), rng.number(1..=2));
        let mut spec = match rng.number(0..=4) {
            0 => json!({"type": "ReservedInstances", "instanceType": instance_type, "count": count}),
            1 => {
                json!({"type": "ReservedInstances", "instanceType": instance_type, "count": count, "zone": rng.among(ZONES)})
            }
            2 => {
                json!({"type": "EC2InstanceSavingsPlan", "family": rng.among(["general", "memory"]), "discount": discount})
            }
            3 => json!({"type": "ComputeSavingsPlan", "discount": discount, "rates": {instance_type: "0.045"}}),
            _ => json!({"type": "ComputeSavingsPlan", "discount": discount}),
        };
        spec["dollarsPerHour"] = dollars.into();
        if rng.happens(0.4) {
            // Some end while the seed's events go on, and some begin to end soon then.
            let minutes = rng.number(1..=12) + rng.among([0, 60]);
            spec["end"] = stamp(world.clock.now() + Duration::from_mins(minutes as u64));
        }
        let object = commitment(&format!("c{number}"), spec);
        world.note(format_args!("user: creates {object}"));
        world.store.create(Kind::Commitment, object);
    }
}
