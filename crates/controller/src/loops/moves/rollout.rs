//! What a drift move and its pool's rollout tell each other.

use tenon_api::NodeClaim;
use tenon_disruption::Blocker;
use tenon_model::disruption::DisruptionReason;

use super::undo_reason::UndoReason;
use crate::objects::{ClaimExt, ObjectExt};
use crate::state::State;
use crate::state::move_state::MoveState;
use crate::state::rollout_memory::FailureKind;

/// For a move that is undone. Capacity that cannot be had, a protection or a lack of room is no fault of the new nodes.
pub(super) fn note_undone(state: &mut State, moved: &MoveState, undone: &UndoReason) {
    let source = moved.sources.first().and_then(|name| state.claims.get(name));
    let Some(pool) = source.filter(|_| moved.reason == DisruptionReason::Drifted).map(|it| it.pool().to_owned()) else {
        return;
    };
    let is_launched = |claim: &str| state.claims.get(claim).is_some_and(|it| it.provider_id().is_some());
    let (kind, claim) = match undone {
        UndoReason::NotReady { node, .. } => {
            (FailureKind::PodsNotReady, state.index.claim_of_node(node).map(|it| it.to_string()))
        }
        UndoReason::ReplacementLate { claim, .. } if is_launched(claim) => {
            (FailureKind::NotStarted, Some(claim.clone()))
        }
        UndoReason::ReplacementLate { claim, .. } | UndoReason::ReplacementGone { claim, .. }
            if !state.launches.refused_replacements.contains_key(claim) =>
        {
            (FailureKind::Lost, Some(claim.clone()))
        }
        _ => return,
    };
    state.note_failed_move(&pool, claim.as_deref(), kind, undone.to_string());
}

/// A pause stops the drift moves that have yet to evict a pod.
pub(super) fn blocker(state: &State, moved: &MoveState, source: &NodeClaim) -> Option<Blocker> {
    let has_evicted = moved.drain.as_ref().is_some_and(|drain| drain.moved > 0 || !drain.batch.is_empty());
    let may_stop = moved.reason == DisruptionReason::Drifted && !has_evicted;
    let pause = may_stop.then(|| state.rollout_of(source.pool())?.pause)??;
    Some(Blocker::PoolHalted(pause.blocker(source.pool()).into()))
}
