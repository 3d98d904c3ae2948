//! No pod is evicted while it has `do-not-disrupt`.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_api::names::annotation::DO_NOT_DISRUPT;
use tokio::time::Instant;

use super::disturbances::{Disturbances, FAULT_LASTS};
use super::safety::is_protected;
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::Object;
use crate::engine::world::World;

/// An eviction may be on its way when the annotation is added.
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);

/// When each pod that has the annotation was first seen with it.
#[derive(Default)]
pub(super) struct Protections(BTreeMap<String, Instant>);

impl Protections {
    pub(super) fn judge(
        &mut self,
        world: &World,
        step: Step<'_>,
        disturbances: &Disturbances,
    ) -> Result<(), Violation> {
        match step {
            Step::Tick => {
                let annotated = world.store.pods().filter(|pod| pod.has_do_not_disrupt);
                self.0 = annotated
                    .map(|it| (it.name.clone(), self.0.get(&it.name).copied().unwrap_or_else(Instant::now)))
                    .collect();
            }
            Step::Evict(pod) if is_protected(world, pod) => {
                // One that the pod was born with is known to whoever knows the pod.
                let template = world.workloads.get(pod.label("app")).map(|it| it.template.annotation(DO_NOT_DISRUPT));
                let is_from_birth = template == Some(pod.annotation(DO_NOT_DISRUPT));
                let is_known = |added: &Instant| {
                    added.elapsed()
                        >= if disturbances.has_fault_since(*added) { 2 * FAULT_LASTS } else { TIME_TO_NOTICE }
                };
                if is_from_birth || self.0.get(pod.name()).is_some_and(is_known) {
                    return Err(Violation::Unprotected(pod.name().into()));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
