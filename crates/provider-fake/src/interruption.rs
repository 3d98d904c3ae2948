//! What the warning of a spot interruption does to a claim. It is what the AWS provider does.

use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::DRAIN_NOW;
use tenon_cloudprovider::CountDisruption;
use tenon_runtime::{Event, EventType, Recorder, status_code};

use crate::FakeError;
use crate::api_client::ApiClient;

/// The label of the metrics.
const REASON: &str = "spot_interrupted";

pub(crate) struct Drainer<'a> {
    pub(crate) client: &'a ApiClient,
    pub(crate) events: &'a Recorder,
    pub(crate) disrupted: CountDisruption,
}

impl Drainer<'_> {
    /// Deletes a claim with no regard to disruption budgets. It may be repeated, and the claim may have gone.
    pub(crate) async fn drain(&self, claim: &str) -> Result<(), FakeError> {
        match self.delete_and_mark(claim).await {
            Err(error) if status_code(&error) != Some(404) => Err(FakeError::api("drain a NodeClaim")(error)),
            _ => Ok(()),
        }
    }

    async fn delete_and_mark(&self, name: &str) -> kube::Result<()> {
        let (client, claims) = (self.client, self.client.all::<NodeClaim>());
        let claim = client.call(claims.get(name)).await?;
        if claim.metadata.deletion_timestamp.is_none() {
            let same_claim = Preconditions { uid: claim.uid(), resource_version: None };
            client.call(claims.delete(name, &DeleteParams::default().preconditions(same_claim))).await?;
            tracing::info!(claim = name, reason = REASON, "deleted a NodeClaim");
            self.warn(&claim, "SpotInterrupted", "the fake cloud is taking the instance back".into());
            self.warn(
                &claim,
                "TerminatingOnInterruption",
                format!("the node is drained and removed because of {REASON}"),
            );
            (self.disrupted)(&claim, REASON);
        }
        // The claim may have been deleted before, as by expiry, and its drain may be waiting for replacements.
        let patch = Patch::Merge(json!({"metadata": {"uid": claim.uid(), "annotations": {DRAIN_NOW: "true"}}}));
        client.call(claims.patch(name, &PatchParams::default(), &patch)).await.map(drop)
    }

    fn warn(&self, claim: &NodeClaim, reason: &'static str, message: String) {
        self.events.publish(Event::new(claim.object_ref(&()), EventType::Warning, reason, message));
    }
}
