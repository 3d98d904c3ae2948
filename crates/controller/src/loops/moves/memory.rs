//! What this leader has found out about one move. A restart loses it, and the next leader finds it out again.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tenon_cluster::{Uid, Workload};

use super::observed::Inspection;
use super::undo_reason::UndoReason;
use crate::writer::drain::Evictor;
use crate::writer::surge::{Count, Eligibility};

#[derive(Default)]
pub(super) struct Memory {
    /// Whether its replacements have been asked for.
    pub(super) has_created: bool,
    pub(super) is_finished: bool,
    /// The pools of the sources that this leader has deleted.
    pub(super) pools: Vec<String>,
    /// How many of its evictions have been counted along with a deleted source.
    pub(super) counted_evictions: usize,
    pub(super) inspection: Option<(Timestamp, Inspection)>,
    /// Whether each sole replica that is to be surged can be, by the pod's UID.
    pub(super) eligibility: BTreeMap<Uid, Eligibility>,
    /// Set if one cannot.
    pub(super) surge_refusal: Option<UndoReason>,
    /// The batch's Deployments, in its order, and when they were read.
    pub(super) counts: Option<(Timestamp, Vec<Count>)>,
    /// What the move was last said to be waiting for.
    pub(super) reported: String,
    pub(super) batch: BatchMemory,
}

/// What has happened to the present batch, and when it was first seen.
#[derive(Default)]
pub(super) struct BatchMemory {
    pub(super) evictor: Evictor,
    /// How many of its pods have been evicted, and since when that many.
    pub(super) evicted: Option<(usize, Timestamp)>,
    pub(super) stopped_at: Option<Timestamp>,
    pub(super) pending_since: Option<Timestamp>,
    /// How many pods the workloads want, where they have said.
    pub(super) wanted: BTreeMap<Arc<Workload>, u32>,
    pub(super) asked_at: Option<Timestamp>,
    /// For each surged pod, since when a second replica has been Ready.
    pub(super) second_ready_since: BTreeMap<Uid, Timestamp>,
    /// Why a Deployment could not be scaled up.
    pub(super) scale_refusal: Option<UndoReason>,
    pub(super) is_scaled_back: bool,
}
