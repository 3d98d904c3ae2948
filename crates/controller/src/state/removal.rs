//! Why a node is removed. Its log line, its Events and its record are all made from this.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_api::NodeClaim;
use tenon_api::names::condition::DRIFTED;
use tenon_model::disruption::DisruptionReason;
use tenon_runtime::{conditions, printable};

use super::move_state::MoveState;
use crate::objects::{ClaimExt, ObjectExt};

/// On a claim: a [`Removal`] in JSON. It is written just before the deletion, so that the next leader knows the reason.
pub(crate) const ANNOTATION: &str = "tenon.sh/removal";
/// A deletion that comes later than this is somebody else's: the one that was meant has failed.
const VALID_FOR: Duration = Duration::from_mins(2);
const MOST_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Removal {
    /// One word, such as `Expired`.
    pub(crate) cause: String,
    /// What follows "it is removed", such as `as it has reached its expireAfter of 720h`.
    pub(crate) why: String,
    #[serde(skip)]
    pub(crate) move_id: Option<String>,
    /// When it was decided.
    pub(crate) at: Timestamp,
}

impl Removal {
    /// `label` is a metric's, such as `launch_timeout`.
    pub(crate) fn new(label: &str, why: &str, at: Timestamp) -> Self {
        let letters = label.split('_').flat_map(|word| {
            word.chars().enumerate().map(|(place, it)| if place == 0 { it.to_ascii_uppercase() } else { it })
        });
        Self { cause: letters.collect(), why: printable(why, MOST_BYTES), move_id: None, at }
    }

    /// For a node that has no claim.
    pub(crate) fn of_orphan(at: Timestamp) -> Self {
        Self::new("orphaned", "as it had no NodeClaim", at)
    }

    /// For one of the move's sources.
    pub(crate) fn of_move(moved: &MoveState, claim: &NodeClaim, at: Timestamp) -> Self {
        let drift = conditions::find(claim.conditions(), DRIFTED).filter(|_| moved.reason == DisruptionReason::Drifted);
        let detail = moved.repair.as_ref().map(|repair| &repair.fault).or(drift.map(|drift| &drift.reason));
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        let replacement = match &moved.replacements[..] {
            _ if moved.terminates_first => ", before its replacement can be launched".into(),
            [] => String::new(),
            claims => format!(", with {} in its place", claims.join(", ")),
        };
        let why = format!("as {}{detail} in move {}{replacement}", moved.reason.as_str(), moved.id);
        Self { move_id: Some(moved.id.clone()), ..Self::new(moved.reason.as_str(), &why, at) }
    }

    pub(crate) fn stated_on(claim: &NodeClaim) -> Option<Self> {
        serde_json::from_str(claim.annotation(ANNOTATION)?).ok()
    }

    /// Whether it is the reason of a deletion at that time.
    pub(crate) fn explains(&self, deleted_at: Timestamp) -> bool {
        deleted_at.duration_since(self.at).unsigned_abs() <= VALID_FOR
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_explains_only_a_deletion_that_follows_soon() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let removal = Removal::new("launch_timeout", "as it is late", at(1_000));
        assert_eq!(removal.cause, "LaunchTimeout");
        assert_eq!([999, 1_030, 2_000].map(|second| removal.explains(at(second))), [true, true, false]);
    }
}
