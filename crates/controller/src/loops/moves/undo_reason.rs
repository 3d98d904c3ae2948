//! Why a move is undone.

use std::time::Duration;

use tenon_disruption::Blocker;

/// Each prints as a clause that follows "the move is undone because".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum UndoReason {
    #[error("its node must now stay: {0}")]
    Blocked(Blocker),
    #[error("{0} has changed")]
    Outdated(String),
    #[error("the controller stopped before it had launched any replacement, or all of them")]
    Interrupted,
    #[error("pod {0} would have no place any more")]
    NoRoom(String),
    #[error("replacement {claim} is sold out: {cause}")]
    SoldOut { claim: String, cause: String },
    #[error("replacement {claim} {cause}")]
    ReplacementGone { claim: String, cause: String },
    #[error("replacement {claim} was not {awaited} within {within:?}")]
    ReplacementLate { claim: String, awaited: String, within: Duration },
    #[error("its replacements cost ${real:.4} an hour, which is no less than the ${replaced:.4} that they replace")]
    TooExpensive { real: f64, replaced: f64 },
    #[error("pod {0} stays pending")]
    SuccessorPending(String),
    /// Most of the pods have found a place, so the next move of the node evicts few and saves nearly as much.
    #[error("pod {0} stays pending")]
    PartlyDrained(String),
    #[error("no successor of pod {pod} has been bound: {workload} has not made one, or no scheduler has tried it")]
    SuccessorMissing { pod: String, workload: String },
    #[error("pod {pod} of {workload} has not become Ready on node {node} within {within:?}")]
    NotReady { pod: String, workload: String, node: String, within: Duration },
    #[error("pod {pod} cannot be surged: {cause}")]
    CannotSurge { pod: String, cause: String },
    /// That can last, as under a full ResourceQuota.
    #[error("pod {0} is the only one of its Deployment, whose pods have yet to follow its spec")]
    Unsettled(String),
    #[error("{0} has been set back to one replica, as a GitOps tool would do")]
    SurgeReset(String),
    #[error("the surge of {deployment} has failed: {cause}")]
    SurgeFailed { deployment: String, cause: String },
    #[error("pod {0} has come back to the node, and would be lost with it")]
    CameBack(String),
    #[error("it has been waiting for {waited:?}: {cause}")]
    Stalled { cause: String, waited: Duration },
    #[error("the CRD {0} is being deleted or is missing")]
    CrdLost(&'static str),
    #[error("its check failed, which is a fault of Tenon's; see the log")]
    CheckFailed,
}

impl UndoReason {
    /// For a pool whose budgets no longer have room for the move.
    pub(super) fn of_budgets(pool: &str) -> Self {
        Self::Outdated(format!("what the budgets of NodePool {pool} allow"))
    }

    /// As opposed to a change of mind.
    pub(super) fn is_failure(&self) -> bool {
        !matches!(
            self,
            Self::Blocked(_)
                | Self::Outdated(_)
                | Self::Interrupted
                | Self::NoRoom(_)
                | Self::CannotSurge { .. }
                | Self::Unsettled(_)
        )
    }

    /// Whether it says something about the pool's other moves too. The catalog has dropped what is sold out, so the next
    /// move will be another.
    pub(super) fn halts_pool(&self) -> bool {
        self.is_failure()
            && !matches!(
                self,
                Self::PartlyDrained(_)
                    | Self::SoldOut { .. }
                    | Self::CameBack(_)
                    | Self::SurgeReset(_)
                    | Self::SurgeFailed { .. }
            )
    }

    /// How heavily it counts against trying the same nodes again. Those that cost evictions count most.
    pub(super) fn failures(&self) -> u32 {
        match self {
            Self::Outdated(_)
            | Self::Interrupted
            | Self::SoldOut { .. }
            | Self::ReplacementGone { .. }
            | Self::ReplacementLate { .. }
            | Self::CannotSurge { .. }
            | Self::CrdLost(_) => 0,
            Self::Blocked(_) | Self::NoRoom(_) | Self::PartlyDrained(_) | Self::Unsettled(_) | Self::CheckFailed => 1,
            Self::TooExpensive { .. }
            | Self::SuccessorPending(_)
            | Self::SuccessorMissing { .. }
            | Self::NotReady { .. }
            | Self::Stalled { .. } => 4,
            Self::CameBack(_) | Self::SurgeFailed { .. } => 8,
            // One reset may be a person's. After two, each further try would be one more round of a fight.
            Self::SurgeReset(_) => 10,
        }
    }
}
