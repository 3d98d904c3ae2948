//! All that one step of a move is decided from.

use std::time::Duration;

use jiff::Timestamp;
use tenon_disruption::Blocker;

use super::undo_reason::UndoReason;
use crate::state::move_state::BatchPod;
use crate::writer::surge::Count;

/// What the controller sees of a move at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    /// Since when every watch has been working. `None` while one is not, and nothing below can be trusted.
    pub(super) current_since: Option<Timestamp>,
    /// The operator's limit on any one wait.
    pub(super) timeout: Duration,
    /// Whether this leader decided on the move, and so can check and create its replacements.
    pub(super) has_plan: bool,
    /// One for each source; `None` once its claim has been deleted.
    pub(super) sources: Vec<Option<Source>>,
    /// Whether a deleted source still counts against its pool's budget.
    pub(super) uses_budget: bool,
    /// The pool of a source whose turn has come, while its budgets have no room for that one.
    pub(super) full_pool: Option<String>,
    /// Whether the move's success has been logged and counted.
    pub(super) is_finished: bool,
    pub(super) replacements: Vec<Replacement>,
    /// The latest replay, and when it ended. A step that changes the state or evicts uses it up.
    pub(super) replay: Option<(Timestamp, Result<(), UndoReason>)>,
    /// The latest reading of the present source from the API server, likewise.
    pub(super) inspection: Option<(Timestamp, Inspection)>,
    /// `None` until a pod of the batch has been evicted.
    pub(super) evicted: Option<Evicted>,
    /// The API server's answer, if it refused the latest eviction.
    pub(super) refusal: Option<Refusal>,
    /// The evicted pods that were Ready, and whose successors are not.
    pub(super) unready: Vec<Unready>,
    /// Whether the sole replicas that are to be surged can be. `None` until their Deployments have been read.
    pub(super) may_surge: Option<Result<(), UndoReason>>,
    pub(super) surging: Surging,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Unready {
    /// The UID of the evicted pod.
    pub(super) evicted: String,
    pub(super) workload: String,
    /// The workload's newest pod that is not Ready, and its node.
    pub(super) pod: String,
    pub(super) node: String,
    /// How long the evicted pod took to become Ready.
    pub(super) start_time: Duration,
}

/// A batch of sole replicas.
#[derive(Clone, Debug, Default)]
pub(super) struct Surging {
    /// Those that have not been evicted.
    pub(super) running: Vec<SurgedPod>,
    /// When their Deployments were read.
    pub(super) read_at: Option<Timestamp>,
    /// Whether each evicted pod's ReplicaSet has made another, and so has seen the eviction.
    pub(super) is_eviction_seen: bool,
    pub(super) scale_refusal: Option<UndoReason>,
    pub(super) is_scaled_back: bool,
    /// Whether a pod that a ReplicaSet has made in place of the evicted one still takes up room.
    pub(super) has_third_pod: bool,
}

#[derive(Clone, Debug)]
pub(super) struct SurgedPod {
    pub(super) deployment: String,
    /// `None` until it has been read.
    pub(super) count: Option<Count>,
    pub(super) min_ready: Duration,
    /// How long it took to become Ready.
    pub(super) start_time: Duration,
    pub(super) second: SecondReplica,
}

#[derive(Clone, Debug)]
pub(super) enum SecondReplica {
    /// It has not been made, or no scheduler has tried it.
    Missing,
    /// kube-scheduler has found no node for the pod with this name.
    Pending(String),
    Starting(Unready),
    ReadySince(Timestamp),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    pub(super) is_tainted: bool,
    pub(super) is_drifted: bool,
    /// Whether its Node is there, and no longer due for repair.
    pub(super) is_healthy: bool,
    /// Whether pods are waiting for it.
    pub(super) is_wanted: bool,
    /// A protection that has come since the decision.
    pub(super) protection: Option<Blocker>,
    /// Whether its drain has a deadline once its claim is deleted, so that no pod can keep it.
    pub(super) can_be_forced: bool,
    /// Whether it has a pod that only that deadline can remove.
    pub(super) needs_force: bool,
    /// Whether it has no pod whose eviction counts.
    pub(super) is_empty: bool,
    /// The pods to evict next. There is none while the first in line is held.
    pub(super) next_batch: Vec<BatchPod>,
    /// Why the pod after those must wait, as a clause.
    pub(super) held: Option<String>,
    /// The pods that are yet to be evicted, those included.
    pub(super) remaining: usize,
    /// A successor that is back on it, and that must not end with it.
    pub(super) came_back: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Replacement {
    pub(super) claim: String,
    pub(super) status: ReplacementStatus,
    /// In dollars an hour, once it is launched.
    pub(super) price: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum ReplacementStatus {
    /// Nothing has tried to create it.
    Draft,
    /// What it has yet to be, such as "initialized".
    Starting(String),
    Ready,
    /// None of its offerings could be had, and the catalog has dropped them.
    SoldOut(String),
    /// What became of it, as a clause that follows its name.
    Gone(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Inspection {
    /// The index has the Node and its pods as the API server does.
    Agrees,
    /// The watch has not shown this pod as it is.
    WatchBehind(String),
    CrdLost(&'static str),
}

/// The pods of the batch that have been evicted.
#[derive(Clone, Debug, Default)]
pub(super) struct Evicted {
    pub(super) count: usize,
    /// When the latest was.
    pub(super) at: Timestamp,
    /// One that the watch still shows as running.
    pub(super) unconfirmed: Option<String>,
    /// When the grace period ends of the last that is still stopping.
    pub(super) stops_by: Option<Timestamp>,
    /// Since when they have all been gone.
    pub(super) stopped_at: Option<Timestamp>,
    /// A workload that has fewer bound pods than before, and wants more.
    pub(super) missing: Option<MissingSuccessor>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct MissingSuccessor {
    /// The evicted pod.
    pub(super) pod: String,
    pub(super) workload: String,
    /// Whether its controller takes its time: a Job backs off, and a StatefulSet starts one pod after another.
    pub(super) is_slow: bool,
    /// A pod of it that kube-scheduler has found no node for, and since when there has been one.
    pub(super) pending: Option<(String, Timestamp)>,
    /// When the workloads were last asked how many pods they want.
    pub(super) asked_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub(super) cause: String,
    /// How many there have been in a row.
    pub(super) count: u32,
    pub(super) retry_at: Timestamp,
}
