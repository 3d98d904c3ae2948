//! The surges that the drain of a deleted node makes. They are written on its claim, so any leader can end them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_cluster::{MOVE, SURGES};

use super::move_state::{MoveState, Surge};

/// The value of [`SURGES`], by the UID of the sole replica.
pub(crate) type DrainSurges = BTreeMap<String, DrainSurge>;

/// It is written before the Deployment is scaled up, and removed after that is scaled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DrainSurge {
    pub(crate) deployment: Surge,
    /// The UID of the pod's owner.
    pub(crate) replica_set: String,
    pub(crate) began: Timestamp,
    /// When it was given up. It then stays, so that no leader tries again at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) failed_at: Option<Timestamp>,
}

/// From a claim's annotations.
pub(crate) fn of(annotations: &BTreeMap<String, String>) -> DrainSurges {
    annotations.get(SURGES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Those that have not been given up, and so may have a Deployment at two replicas.
pub(crate) fn under_way(annotations: &BTreeMap<String, String>) -> DrainSurges {
    of(annotations).into_iter().filter(|(_, surge)| surge.failed_at.is_none()).collect()
}

impl Surge {
    /// Those of the move and of the drain that a claim's annotations record.
    pub fn all_in(annotations: &BTreeMap<String, String>) -> Vec<Self> {
        let moved = annotations.get(MOVE).and_then(|text| serde_json::from_str::<MoveState>(text).ok());
        let of_drain = under_way(annotations).into_values().map(|it| it.deployment);
        moved.iter().flat_map(MoveState::surges).cloned().chain(of_drain).collect()
    }
}
