//! What the operator can set.

use std::time::Duration;

use super::budget::DisruptionReason;
use crate::price::Price;
use crate::snapshot;

/// The operator's choices that shape moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// For new nodes.
    pub scheduling: snapshot::Settings,
    /// What a move must save for each pod that it evicts.
    pub eviction_cost: Price,
    /// How long a move waits that saves as much as its evicted pods cost. For twice the saving it waits a quarter as long.
    pub patience: Duration,
    /// Whether spot nodes may be swapped for other spot nodes.
    pub spot_to_spot: bool,
    /// Whether Cluster Autoscaler's annotations keep a node from consolidation.
    pub heeds_autoscaler_annotations: bool,
    /// The reasons for which a node may be deleted before its replacement, if none can come first.
    pub terminate_first: Vec<DisruptionReason>,
}

impl Settings {
    /// No move waits longer, however little it saves.
    pub fn longest_wait(&self) -> Duration {
        self.patience.saturating_mul(24)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scheduling: snapshot::Settings::default(),
            eviction_cost: Price::from_nanos(3_000_000),
            patience: Duration::from_mins(5),
            spot_to_spot: false,
            heeds_autoscaler_annotations: true,
            terminate_first: Vec::new(),
        }
    }
}
