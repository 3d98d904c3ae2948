//! The surges that the drain of a deleted node makes. They are written on its claim, so any leader can end them.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The annotation on a deleted NodeClaim whose drain surges sole replicas. It holds [`DrainSurges`] as JSON.
pub const SURGES: &str = "tenon.sh/surges";

/// A Deployment that a move or a drain scales from one replica to two, as it was before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Surge {
    /// The Deployment's namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its `metadata.generation`.
    pub generation: i64,
    /// Its `spec.minReadySeconds`.
    pub min_ready_seconds: u64,
}

/// Prints `Deployment namespace/name`.
impl fmt::Display for Surge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Deployment {}/{}", self.namespace, self.name)
    }
}

/// The surges of one drain, by the UID of the sole replica.
pub type DrainSurges = BTreeMap<String, DrainSurge>;

/// The record of one surge. It is written before the Deployment is scaled up, and removed after that is scaled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainSurge {
    /// What is scaled.
    pub deployment: Surge,
    /// The UID of the pod's owner.
    pub replica_set: String,
    /// When it was written.
    pub began: Timestamp,
    /// When it was given up. It then stays, so that no leader tries again at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<Timestamp>,
}

impl DrainSurge {
    /// Those in a claim's annotations.
    pub fn all_in(annotations: &BTreeMap<String, String>) -> DrainSurges {
        annotations.get(SURGES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Those of them that have not been given up, and so may have a Deployment at two replicas.
    pub fn under_way(annotations: &BTreeMap<String, String>) -> DrainSurges {
        Self::all_in(annotations).into_iter().filter(|(_, surge)| surge.failed_at.is_none()).collect()
    }
}
