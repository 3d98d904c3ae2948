//! A move under way.

use std::sync::Arc;

use tenon_api::{NodeClaim, NodePool};
use tenon_model::disruption::Move;

use super::move_state::MoveState;

/// What only the leader that decided on a move knows of it.
pub(crate) struct PlannedMove {
    pub(crate) planned: Move,
    /// Its replacements, yet to be created.
    pub(crate) drafts: Vec<NodeClaim>,
    /// The pools of its sources and replacements, as they were when it was decided.
    pub(crate) pools: Vec<Arc<NodePool>>,
}

pub(crate) struct LiveMove {
    pub(crate) state: Arc<MoveState>,
    /// The state that is being written. Other moves count its batch already, or two could take a workload's last pods.
    pub(crate) next: Option<Arc<MoveState>>,
    /// `None` if an earlier leader began it.
    pub(crate) plan: Option<Arc<PlannedMove>>,
}

impl LiveMove {
    pub(crate) fn newest(&self) -> &MoveState {
        self.next.as_ref().unwrap_or(&self.state)
    }
}
