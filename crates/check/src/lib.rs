//! Judges plans and moves by plainly written rules, with none of the planners' code.
//!
//! A plan is valid if its pods can be bound in some order, whichever of the offerings that a claim allows is launched.
//! Preferences and the price of the whole plan are not judged. Claims that are faulted do not get launched, so where a
//! snapshot leaves a question open, the plan has the benefit of the doubt.
//!
//! kube-scheduler knows nothing of a plan. The `tenon-replay` crate shows where it would really put the pods.

mod budget;
mod claim;
mod fault;
mod fit;
mod moves;
mod placements;
mod rooms;
mod topology;
mod type_option;

use tenon_model::{Plan, Settings, Snapshot};

pub use fault::{Fault, RoomRule, SourceRule, Subject, Violation};
pub use moves::{check_later_moves, check_moves};
use placements::Placements;

/// The ways in which `plan` breaks the rules; none for a valid plan. Any plan may be given, however malformed.
pub fn check(snapshot: &Snapshot, settings: &Settings, plan: &Plan) -> Vec<Fault> {
    let (placements, mut faults) = Placements::read(snapshot, plan);
    if plan.rooms.is_empty() {
        faults.extend(of_nodes(&placements, settings));
    } else {
        // Placeholders must fit beside the pods. No pod's own rules may count on them, since kube-scheduler sees none.
        let (whole, whole_plan) = snapshot.with_placeholders(plan);
        let (with_placeholders, _) = Placements::read(&whole, &whole_plan);
        faults.extend(rooms::faults(snapshot, plan));
        faults.extend(of_nodes(&with_placeholders, settings));
        faults.extend(topology::faults(&with_placeholders).into_iter().filter(rooms::binds_placeholders));
    }
    faults.extend(topology::faults(&placements));
    faults
}

fn of_nodes(placements: &Placements, settings: &Settings) -> Vec<Fault> {
    [claim::faults(placements, settings), fit::faults(placements), budget::faults(placements, settings)].concat()
}
