//! While neither users nor the cloud change anything, moves evict each workload only so many times over.

use std::collections::{BTreeMap, BTreeSet};

use super::bounds::{MOST_EVICTIONS_PER_REPLICA, Peaks};
use super::record::{self, MoveRecord};
use super::violation::Violation;
use crate::engine::history::Step;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::world::World;

/// Since the last change.
#[derive(Default)]
pub(super) struct Evictions {
    /// The IDs of the moves that have begun.
    moves: BTreeSet<String>,
    /// Their evictions, by workload.
    counts: BTreeMap<String, usize>,
}

impl Evictions {
    pub(super) fn judge(&mut self, world: &World, step: Step<'_>, peaks: &mut Peaks) -> Result<(), Violation> {
        match step {
            // That node is worth replacing, through no fault of the controller's.
            Step::DearerOption => *self = Self::default(),
            Step::Patch(Kind::Claim, before, after) if MoveRecord::of(before).is_none() => {
                self.moves.extend(MoveRecord::of(after).map(|record| record.id));
            }
            Step::Evict(pod) => return self.count(world, step, pod.label("app"), peaks),
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, world: &World, step: Step<'_>, app: &str, peaks: &mut Peaks) -> Result<(), Violation> {
        let record = record::disrupted(world, step).and_then(MoveRecord::of).filter(|it| self.moves.contains(&it.id));
        let Some(workload) = record.and(world.workloads.get(app)) else { return Ok(()) };
        let count = self.counts.entry(workload.name.clone()).or_default();
        *count += 1;
        let ratio = *count as f64 / workload.replicas.max(1) as f64;
        peaks.evictions_per_replica = peaks.evictions_per_replica.max(ratio);
        if ratio <= MOST_EVICTIONS_PER_REPLICA { Ok(()) } else { Err(Violation::Churn(workload.name.clone(), *count)) }
    }
}
