//! Asks whether this controller may patch pods, without which no pod can be steered.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tenon_model::HoldMode;
use tenon_runtime::error_chain;

use crate::services::Services;

/// Nothing is launched until the answer is there.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Decides for this term of leadership whether nodes are held.
pub(crate) async fn turn_on_if_allowed(services: &Services, client: &Client) {
    let is_on = services.settings.scheduling.hold == HoldMode::Auto && !is_denied(client).await;
    services.state.lock().holds.is_on = is_on;
    services.metrics.hold_enabled.set(is_on.into());
}

/// With no answer the right is taken as given, since a refused patch ends its hold anyway.
async fn is_denied(client: &Client) -> bool {
    let right = ResourceAttributes { verb: Some("patch".into()), resource: Some("pods".into()), ..Default::default() };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(right), ..Default::default() };
    let (api, review) = (Api::all(client.clone()), SelfSubjectAccessReview { spec, ..Default::default() });
    let error = match tokio::time::timeout(TIMEOUT, api.create(&PostParams::default(), &review)).await {
        Ok(Ok(answer)) if answer.status.as_ref().is_some_and(|status| status.allowed) => return false,
        Ok(Ok(_)) => {
            tracing::warn!("the controller may not patch pods, so it plans and runs as with --hold off");
            return true;
        }
        Ok(Err(error)) => error_chain(&error),
        Err(elapsed) => error_chain(&elapsed),
    };
    tracing::warn!(error, "the API server did not say whether the controller may patch pods, so it will try");
    false
}
