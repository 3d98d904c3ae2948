//! Deletes claims, and leaves word of why.

use std::time::Duration;

use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_runtime::{after, error_chain};
use tokio::time::timeout;

use super::handle::Writer;
use crate::error::Error;
use crate::objects::{ClaimExt, ObjectExt};
use crate::state::Subresource;
use crate::state::removal::{self, Removal};

/// The longest that a deletion waits for its reason to be written.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A deletion that keeps failing writes its reason no more often than this.
const RESTATED_AFTER: Duration = Duration::from_secs(30);

impl Writer {
    /// Deletes a claim on the controller's own account. `label` is a metric's, and `why` follows "it is removed".
    pub(crate) async fn delete_claim(&self, claim: &NodeClaim, label: &str, why: &str) -> Result<bool, Error> {
        self.delete_counted(claim, label, Removal::new(label, why, self.clock.now())).await
    }

    /// The same, for a reason that has been put together.
    pub(crate) async fn delete_counted(&self, claim: &NodeClaim, label: &str, removal: Removal) -> Result<bool, Error> {
        let (node, why) = (self.state.lock().node_name_of(claim), removal.why.clone());
        let deleted = self.delete_for(claim, removal).await?;
        if deleted {
            tracing::info!(claim = claim.name(), node, pool = claim.pool(), reason = label, why, "deleted a NodeClaim");
            self.count_disruption(claim, label);
        }
        Ok(deleted)
    }

    /// Deletes a claim, and says whether this call was the one to do so. An earlier deletion keeps its reason.
    pub(crate) async fn delete_for(&self, claim: &NodeClaim, removal: Removal) -> Result<bool, Error> {
        let Some(claim) = self.newest(claim).filter(|claim| !claim.is_deleting()) else { return Ok(false) };
        // A move is on its claims already, and a claim without an instance is gone in a moment.
        if removal.move_id.is_none() && claim.provider_id().is_some() && self.state.lock().history.is_on() {
            self.state_reason(&claim, &removal).await;
        }
        if self.newest(&*claim).is_some_and(|claim| !claim.is_deleting()) {
            self.state.lock().removals.insert(claim.name_any(), removal);
        }
        self.delete(&*claim).await
    }

    /// It serves only the history, so a failure stops nothing.
    async fn state_reason(&self, claim: &NodeClaim, removal: &Removal) {
        let is_recent =
            |stated: Removal| stated.cause == removal.cause && removal.at < after(stated.at, RESTATED_AFTER);
        let text = serde_json::to_string(removal).unwrap_or_default();
        let annotate = |claim: &mut NodeClaim| {
            if !claim.is_deleting() && !Removal::stated_on(claim).is_some_and(is_recent) {
                claim.annotations_mut().insert(removal::ANNOTATION.into(), text.clone());
            }
        };
        if let Ok(Err(error)) = timeout(LONGEST_WAIT, self.edit(claim, Subresource::Main, annotate)).await {
            tracing::debug!(error = error_chain(&error), "the reason of a deletion was not written");
        }
    }

    /// For a claim that the provider has deleted. `label` is a metric's, such as `spot_interrupted`.
    pub(crate) fn note_interruption(&self, claim: &NodeClaim, label: &str) {
        self.count_disruption(claim, label);
        let removal = Removal::new(label, &format!("as the cloud gave notice of {label}"), self.clock.now());
        let state = &mut *self.state.lock();
        if state.claims.get(claim.name()).is_some() {
            state.removals.insert(claim.name_any(), removal);
            // The watch may have shown the deletion first.
            state.changes.claims.insert(claim.name_any());
        }
    }
}
