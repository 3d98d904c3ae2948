//! What the pools' instances cost with their overlays, disks and surcharges.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use tenon_api::NodeOverlay;
use tenon_cloudprovider::PoolOverlays;
use tenon_model::{Labels, Overlay, PriceParts, keys};

use crate::engine::cloud::Machine;
use crate::engine::object::{Object, entries, text};
use crate::engine::store::Kind;
use crate::engine::world::World;

/// It is asked every second, so it keeps each instance's price until an overlay changes.
#[derive(Default)]
pub(super) struct EffectivePrices {
    /// The objects that the controller says it applies, and their meanings.
    objects: Vec<Value>,
    overlays: Vec<Overlay>,
    /// By provider ID.
    known: HashMap<String, PriceParts>,
}

impl EffectivePrices {
    pub(super) fn sum(&mut self, world: &World) -> PriceParts {
        self.follow_overlays(world);
        world.cloud.running().filter_map(|machine| self.of(world, machine)).sum()
    }

    pub(super) fn follow_overlays(&mut self, world: &World) {
        let applied = || world.store.all(Kind::Overlay).filter(|overlay| overlay.is("Ready"));
        if !applied().eq(&self.objects) {
            let overlays = applied().filter_map(|it| NodeOverlay::deserialize(it).ok()?.to_overlay().ok()).collect();
            *self = Self { objects: applied().cloned().collect(), overlays, known: HashMap::new() };
        }
    }

    /// Under the overlays that were last followed.
    pub(super) fn of(&mut self, world: &World, machine: &Machine) -> Option<PriceParts> {
        let (sold_as, id) = (machine.sold_as.as_ref()?, &machine.instance.provider_id);
        if self.overlays.is_empty() {
            return Some(sold_as.offerings.first()?.parts());
        }
        if !self.known.contains_key(id) {
            let overlays = PoolOverlays::new(self.overlays.clone(), &pool_labels(world, machine));
            self.known.insert(id.clone(), overlays.apply_to_type(sold_as).offerings.first()?.parts());
        }
        self.known.get(id).copied()
    }
}

fn pool_labels(world: &World, machine: &Machine) -> Labels {
    let of_launch = machine.user_data["labels"][keys::NODE_POOL].as_str();
    let name = of_launch.or(machine.instance.labels.get(keys::NODE_POOL).map(|it| &**it)).unwrap_or_default();
    let pool = world.store.get(Kind::Pool, name).into_iter();
    let of_template = pool.flat_map(|pool| entries(&pool["spec"]["template"]["metadata"]["labels"]));
    of_template.map(|(key, value)| (key, text(value))).chain([(keys::NODE_POOL, name)]).collect()
}
