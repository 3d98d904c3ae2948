//! The order in which a node's pods are evicted.
//!
//! Nothing can steer their successors, but those that come first have their pick of the room. So the hardest to place
//! go first, and the small ones fill what is left.

use std::cmp::Reverse;

use tenon_model::{PodShape, Resources, keys};

/// A move evicts at most this many pods at once, so their successors come out of turn by no more.
pub const EVICTION_BATCH: usize = 5;
/// A pod that only some nodes can take goes as early as one this many times its size.
const CONSTRAINED_FACTOR: f64 = 2.0;
/// The priority of `system-cluster-critical`.
const SYSTEM_CRITICAL: i32 = 2_000_000_000;

/// Pods with lower keys are evicted first from a node with this allocatable. System-critical pods go last, since the
/// others may need them.
pub fn eviction_order(shape: &PodShape, allocatable: &Resources) -> impl Ord + use<> {
    (shape.priority >= SYSTEM_CRITICAL, hardest_first(shape, allocatable))
}

/// Pods with lower keys are harder to place.
pub(crate) fn hardest_first(shape: &PodShape, allocatable: &Resources) -> impl Ord + use<> {
    let asked = shape.requests.iter().filter(|(name, _)| &***name != keys::PODS);
    let shares = asked.map(|(name, amount)| amount.as_f64() / allocatable.get(name).as_f64().max(f64::MIN_POSITIVE));
    let is_free = shape.node_selector.is_empty()
        && shape.node_terms.is_empty()
        && shape.spreads.is_empty()
        && shape.affinities.is_empty()
        && shape.anti_affinities.is_empty()
        && shape.host_ports.is_empty();
    let hardness = shares.fold(0.0, f64::max) * if is_free { 1.0 } else { CONSTRAINED_FACTOR };
    // A pod that follows others must wait until they have moved.
    (!shape.affinities.is_empty(), Reverse(hardness.to_bits()))
}
