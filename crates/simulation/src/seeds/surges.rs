//! Pods that take time to become Ready, and sole replicas that consent to a surge.

use std::time::Duration;

use crate::engine::rng::Rng;
use crate::engine::workload::Workload;
use crate::engine::world::World;

/// Two seeds in five get both.
pub(super) fn furnish(world: &mut World, seed: u64) {
    // Apart from the seed's own, which then tells the same story with these or without.
    let rng = &mut Rng::new(seed.rotate_left(32));
    if !rng.happens(0.4) {
        return;
    }
    for workload in world.workloads.by_key.values_mut() {
        workload.times.start = Duration::from_secs(rng.among([0, 5, 40]));
    }
    for index in 0..rng.number(1..=3) {
        let sole = Workload::new(&format!("sole{index}"), 1, rng.among([250, 900, 1_700])).surging();
        let sole = sole.starting_in(rng.among([0, 5, 40])).grace(rng.among([0, 30]));
        let sole = if rng.happens(0.2) { sole.min_available(1) } else { sole };
        world.note(format_args!("user: creates 1 of {}, with PDB {:?}", sole.template, sole.pdb));
        world.workloads.push(sole);
    }
}
