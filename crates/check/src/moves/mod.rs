//! The rules for moves that are to start together. Each is judged with those before it in the list counted as made.
//!
//! Whether kube-scheduler will choose the targets is for the replay to say, and so are the rules between pods.

mod bill;
mod buffers;
mod launches;
mod sources;
mod targets;

use std::slice;

use tenon_model::Snapshot;
use tenon_model::disruption::{DisruptionInput, Move, Settings};

use self::bill::Bill;
use self::buffers::Buffers;
use self::launches::Launches;
use self::sources::Sources;
use self::targets::Targets;
use crate::fault::{Fault, Subject, Violation};

/// The ways in which `moves` break the rules; none if all may start now. Any moves may be given, however malformed.
pub fn check_moves(snapshot: &Snapshot, input: &DisruptionInput, settings: &Settings, moves: &[Move]) -> Vec<Fault> {
    judge(snapshot, input, settings, moves, &mut Bill::new(snapshot))
}

fn judge(
    snapshot: &Snapshot,
    input: &DisruptionInput,
    settings: &Settings,
    moves: &[Move],
    bill: &mut Option<Bill>,
) -> Vec<Fault> {
    let mut sources = Sources::new(snapshot, input, settings);
    let mut launches = Launches::new(snapshot, input, settings, moves);
    let mut targets = Targets::new(snapshot, input, moves);
    let mut buffers = Buffers::new(snapshot);
    let known = snapshot.nodes.len().min(input.nodes.len());
    let mut faults = Vec::new();
    for (index, planned) in moves.iter().enumerate() {
        // The other rules index by the sources.
        let violations = match planned.remove.iter().find(|&&node| node >= known) {
            Some(&node) => vec![Violation::UnknownNode(node)],
            None if planned.remove.is_empty() => vec![Violation::NoSources],
            None => [
                sources.judge(planned),
                launches.judge(planned, bill.as_mut()),
                targets.judge(planned),
                buffers.judge(planned),
            ]
            .concat(),
        };
        faults.extend(violations.into_iter().map(|violation| Fault { subject: Subject::Move(index), violation }));
    }
    faults
}

/// The same for moves that are to follow each other. Each is judged alone, by the rules that do not depend on what the
/// moves before it have done. That leaves out targets, limits, reservations and buffers. Only the bill is carried
/// from each to the next.
pub fn check_later_moves(
    snapshot: &Snapshot,
    input: &DisruptionInput,
    settings: &Settings,
    moves: &[Move],
) -> Vec<Fault> {
    let depends_on_earlier_moves = |fault: &Fault| {
        matches!(
            fault.violation,
            Violation::NoTarget(_) | Violation::Limit(_) | Violation::Overdrawn(_) | Violation::RoomLost(_)
        )
    };
    let mut bill = Bill::new(snapshot);
    let alone = |(index, planned)| {
        let faults = judge(snapshot, input, settings, slice::from_ref(planned), &mut bill).into_iter();
        faults
            .filter(|fault| !depends_on_earlier_moves(fault))
            .map(move |fault| Fault { subject: Subject::Move(index), ..fault })
    };
    moves.iter().enumerate().flat_map(alone).collect()
}
