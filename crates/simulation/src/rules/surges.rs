//! A surge keeps its Deployment up, and leaves it as it found it.

use std::time::Duration;

use tenon_cluster::SURGE;
use tokio::time::Instant;

use super::disturbances::Disturbances;
use super::record;
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::world::World;

/// The other replica may have been lost this shortly before an eviction, unseen.
const UNSEEN: Duration = Duration::from_secs(10);

pub(super) fn judge(world: &World, step: Step<'_>, disturbances: &Disturbances) -> Result<(), Violation> {
    let Step::Evict(pod) = step else { return Ok(()) };
    let is_other_ready =
        || world.store.pods().any(|it| it.app == pod.label("app") && it.name != pod.name() && it.is_healthy());
    let is_taken_down = pod.annotation(SURGE) == "true"
        && pod.is("Ready")
        && record::disrupted(world, step).is_some()
        && !is_other_ready()
        && Instant::now().checked_sub(UNSEEN).is_some_and(|since| disturbances.is_calm_since(since));
    if is_taken_down { Err(Violation::TakenDown(pod.name().into())) } else { Ok(()) }
}

pub(super) fn converged(world: &World) -> Result<(), Violation> {
    let mut deployments = world.store.all(Kind::Deployment);
    let left = deployments
        .find(|it| it["spec"]["replicas"] == 2 && it["metadata"]["managedFields"][0]["manager"] == "tenon-surge");
    left.map_or(Ok(()), |it| Err(Violation::Stuck(format!("Deployment {}", it.name()), "has a surge's second replica")))
}
