//! What a step of a move asks for.

use std::time::Duration;

use jiff::Timestamp;
use tenon_runtime::between;

use super::undo_reason::UndoReason;
use crate::state::move_state::{MovePhase, MoveState};

/// Each is safe to repeat.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum MoveAction {
    /// Close the sources to new pods.
    Taint,
    /// Replay the move against the cluster as it is now.
    Validate,
    /// Log and count the move, which has passed its validation.
    Announce,
    /// Create the replacements.
    Create,
    /// Put the last-resort taint on the replacements, so that they get only the pods that fit nowhere else.
    TaintReplacements,
    /// Say what the move is waiting for, with an Event on this replacement.
    AwaitReplacement { claim: String, message: String },
    /// Say what holds up the drain of the source at this index.
    ReportBlocker { source: usize, message: String },
    /// Read the source at this index, its pods and the CRDs from the API server.
    Inspect(usize),
    /// Evict the batch from the source at this index.
    Evict(usize),
    /// Ask the evicted pods' workloads how many pods they want.
    AskWorkloads,
    /// Read the Deployments of the sole replicas that are to be surged, or are being.
    ReadDeployments,
    /// Give the batch's Deployments their second replica.
    ScaleUp,
    /// Take that away again.
    ScaleBack,
    /// Delete the claim of the source at this index.
    Delete(usize),
    /// Open the replacements, and log and count the success.
    Finish,
    /// Say why the move is undone, and back off.
    Abandon(UndoReason),
    /// Scale back, delete the replacements that have no pods, and open the sources again.
    Untaint,
    /// Forget the move.
    End,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct MoveStep {
    /// The state to write before the actions, if it changes.
    pub(super) next: Option<MoveState>,
    pub(super) actions: Vec<MoveAction>,
    /// When to step again if nothing changes.
    pub(super) requeue: Option<Duration>,
}

impl MoveStep {
    /// Acts, and steps again at once.
    pub(super) fn act(action: MoveAction) -> Self {
        Self { next: None, actions: vec![action], requeue: Some(Duration::ZERO) }
    }

    pub(super) fn wait_until(time: Timestamp, now: Timestamp) -> Self {
        Self { requeue: Some(between(now, time)), ..Self::default() }
    }

    pub(super) fn to(next: MoveState) -> Self {
        Self { next: Some(next), actions: Vec::new(), requeue: Some(Duration::ZERO) }
    }

    pub(super) fn enter(state: &MoveState, phase: MovePhase, now: Timestamp) -> Self {
        Self::to(MoveState { phase, since: now, ..state.clone() })
    }

    pub(super) fn undo(state: &MoveState, reason: UndoReason, now: Timestamp) -> Self {
        Self::enter(state, MovePhase::Undoing, now).and(MoveAction::Abandon(reason))
    }

    pub(super) fn and(mut self, action: MoveAction) -> Self {
        self.actions.push(action);
        self
    }
}
