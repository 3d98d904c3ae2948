//! When something last happened that excuses a controller for being slow or for changing its mind.

use std::time::Duration;

use tokio::time::Instant;

use super::record;
use crate::engine::history::Step;
use crate::engine::injector::Fault;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::world::World;

/// A watch may be this far behind, and a request that hangs may follow.
pub(super) const FAULT_LASTS: Duration = Duration::from_secs(150);
/// The registration timeout, and then the initialization timeout.
const FAILED_BOOT_LASTS: Duration = Duration::from_secs(11 * 60);
/// For Kubernetes' own controllers to follow a change, and a watch to show that.
const USER_ACTION_LASTS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Disturbances {
    faulty_until: Option<Instant>,
    changing_until: Option<Instant>,
    /// For an image with a flaw.
    flawed_until: Option<Instant>,
}

impl Disturbances {
    pub(super) fn observe(&mut self, world: &World, step: Step<'_>) {
        if !world.cloud.flaws.is_empty() {
            self.flawed_until = Some(Instant::now() + FAILED_BOOT_LASTS + FAULT_LASTS);
        }
        match step {
            Step::Fault(Fault::FailedBoot) => self.note_fault(FAILED_BOOT_LASTS),
            Step::Fault(_) => self.note_fault(Duration::ZERO),
            // A deleted node's pods may leave long after the deletion, and take room as a scale-up does.
            Step::Evict(pod) | Step::Delete(Kind::Pod, pod) if record::source(world, pod.node_name()).is_none() => {
                self.note_user_action();
            }
            _ if !world.cloud.sold_out.is_empty() || !world.cloud.is_class_ready => self.note_fault(Duration::ZERO),
            _ => {}
        }
    }

    /// One that begins now, and goes on for `time`.
    pub(super) fn note_fault(&mut self, time: Duration) {
        self.faulty_until = self.faulty_until.max(Some(Instant::now() + time + FAULT_LASTS));
    }

    pub(super) fn note_user_action(&mut self) {
        self.changing_until = Some(Instant::now() + USER_ACTION_LASTS);
    }

    pub(super) fn has_fault_since(&self, time: Instant) -> bool {
        self.faulty_until.max(self.flawed_until) > Some(time)
    }

    /// With no fault and no user action.
    pub(super) fn is_calm_since(&self, time: Instant) -> bool {
        self.flawed_until <= Some(time) && self.is_in_view_since(time)
    }

    /// The same but for the flaws of images, which hide nothing from the controller.
    pub(super) fn is_in_view_since(&self, time: Instant) -> bool {
        self.faulty_until.max(self.changing_until) <= Some(time)
    }
}
