//! No move waits in a still cluster, so no node stays surplus there unless a pod protects it.

use std::time::Duration;

use serde_json::Value;
use tenon_model::disruption::DisruptionInput;
use tenon_model::keys;
use tokio::time::Instant;

use super::disturbances::Disturbances;
use super::record::MoveRecord;
use super::safety::is_protected;
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::world::World;

/// With a minute for the decision.
const LONGEST_WAIT: Duration = DisruptionInput::STILL_AFTER.saturating_add(Duration::from_mins(1));
/// A pool whose move has failed makes none for up to 30 minutes.
const LONGEST_HALT: Duration = Duration::from_mins(31);

#[derive(Default)]
pub(super) struct Surplus {
    last_change: Option<Instant>,
    last_undo: Option<Instant>,
}

impl Surplus {
    pub(super) fn judge(&mut self, world: &World, step: Step<'_>, calm: &Disturbances) -> Result<(), Violation> {
        match step {
            Step::Pod(..) | Step::Wrote | Step::Fault(_) => self.last_change = Some(Instant::now()),
            Step::Patch(Kind::Claim, old, new) if MoveRecord::of(old).is_some() && MoveRecord::of(new).is_none() => {
                self.last_undo = Some(Instant::now());
            }
            Step::Tick if self.is_overdue(calm) => {
                if let Some(node) = world.store.all(Kind::Node).find(|node| awaits_move(world, node)) {
                    return Err(Violation::Stuck(format!("Node {}", node.name()), "is surplus in a still cluster"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn is_overdue(&self, calm: &Disturbances) -> bool {
        self.last_change.is_some_and(|at| at.elapsed() > LONGEST_WAIT)
            && calm.is_calm_since(Instant::now() - LONGEST_WAIT)
            && self.last_undo.is_none_or(|at| at.elapsed() > LONGEST_HALT)
    }
}

/// Whether it has the last-resort taint, and no protected pod that would explain this.
pub(super) fn awaits_move(world: &World, node: &Value) -> bool {
    let mut pods = world.store.pods_on(node.name()).filter_map(|pod| world.store.get(Kind::Pod, &pod.key));
    node.has_taint(keys::LAST_RESORT_TAINT) && !node.is_deleting() && !pods.any(|pod| is_protected(world, pod))
}
