//! The cloud provider, with a deadline and metrics on every call. Only the leader may change anything.

use std::sync::Arc;
use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec};
use tenon_api::names::drift;
use tenon_api::{NodeClaim, NodeClassRef};
use tenon_cloudprovider::{
    CloudError, CloudProvider, Drift, DriftKind, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays,
    RepairPolicy, Termination,
};
use tenon_model::Catalog;
use tenon_runtime::Leadership;
use tokio::time::{Instant, timeout};

use crate::metrics::Metrics;
use crate::objects::ObjectExt;

const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// A call's `controller`, `method` and `nodepool` labels, which are Karpenter's. A call may be for no pool.
type Call<'a> = [&'a str; 3];

pub(crate) struct Cloud {
    provider: Arc<dyn CloudProvider>,
    leadership: Leadership,
    durations: HistogramVec,
    errors: IntCounterVec,
}

fn failed(reason: &str, message: String) -> CloudError {
    CloudError::Failed { reason: reason.into(), message }
}

impl Cloud {
    pub(crate) fn new(provider: Arc<dyn CloudProvider>, leadership: Leadership, metrics: &Metrics) -> Self {
        Self { provider, leadership, durations: metrics.cloud_duration.clone(), errors: metrics.cloud_errors.clone() }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.provider.name()
    }

    pub(crate) fn serves(&self, class: &NodeClassRef) -> bool {
        self.provider.serves(class)
    }

    pub(crate) fn node_class(&self, class: &NodeClassRef) -> NodeClassState {
        self.provider.node_class(class)
    }

    /// What a NodeClass can launch, if it is this provider's and ready.
    pub(crate) fn catalog(&self, class: &NodeClassRef) -> Option<Arc<Catalog>> {
        match self.serves(class).then(|| self.node_class(class))? {
            NodeClassState::Ready { catalog, .. } => Some(catalog),
            NodeClassState::NotReady { .. } | NodeClassState::Unknown => None,
        }
    }

    /// What causes the drift whose `Drifted` condition has this reason, be it the controller's or the provider's.
    pub(crate) fn drift_kind(&self, reason: &str) -> DriftKind {
        match reason {
            drift::NODE_POOL | drift::REQUIREMENTS => DriftKind::Edit,
            _ => self.provider.drift_kind(reason),
        }
    }

    pub(crate) fn images(&self, class: &NodeClassRef) -> Vec<String> {
        self.provider.images(class)
    }

    pub(crate) fn image_variant(&self, claim: &NodeClaim) -> Option<String> {
        self.provider.image_variant(claim)
    }

    pub(crate) fn repair_policies(&self) -> &'static [RepairPolicy] {
        self.provider.repair_policies()
    }

    pub(crate) fn metric_label_keys(&self) -> &'static [&'static str] {
        self.provider.metric_label_keys()
    }

    /// One answer for each claim.
    pub(crate) async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        let call = ["nodeclaim.lifecycle", "Create", claims.first().map_or("", |claim| claim.pool())];
        let launch = async {
            self.as_leader()?;
            let answers = self.provider.launch(token, claims, overlays).await;
            if answers.len() != claims.len() {
                let message = format!("the provider gave {} answers for {} claims", answers.len(), claims.len());
                return Err(failed("LaunchFailed", message));
            }
            answers.iter().filter_map(|answer| answer.as_ref().err()).for_each(|error| match error {
                LaunchError::InsufficientCapacity(_) => self.count(call, "InsufficientCapacityError"),
                LaunchError::NodeClassNotReady(_) => self.count(call, "NodeClassNotReadyError"),
                LaunchError::Cloud(error) => self.count(call, reason(error)),
            });
            Ok(answers)
        };
        self.call(call, launch).await.unwrap_or_else(|error| vec![Err(error.into()); claims.len()])
    }

    /// Whether the instance exists and is not shutting down.
    pub(crate) async fn is_running(&self, controller: &'static str, provider_id: &str) -> Result<bool, CloudError> {
        let instance = self.call([controller, "Get", ""], self.provider.instance(provider_id)).await?;
        Ok(instance.is_some_and(|instance| !instance.terminating))
    }

    pub(crate) async fn instances(&self, controller: &'static str) -> Result<Vec<Instance>, CloudError> {
        self.call([controller, "List", ""], self.provider.instances()).await
    }

    pub(crate) async fn drift(&self, claim: &NodeClaim) -> Result<Option<Drift>, CloudError> {
        self.call(["nodeclaim.disruption", "IsDrifted", claim.pool()], self.provider.drift(claim)).await
    }

    pub(crate) async fn terminate(
        &self,
        controller: &'static str,
        pool: &str,
        provider_id: &str,
    ) -> Result<Termination, CloudError> {
        self.as_leader()?;
        self.call([controller, "Delete", pool], self.provider.terminate(provider_id)).await
    }

    fn as_leader(&self) -> Result<(), CloudError> {
        let refusal = || failed("NotLeader", "this replica is not the leader, so it may not call the cloud".into());
        self.leadership.is_held().then_some(()).ok_or_else(refusal)
    }

    async fn call<T>(
        &self,
        call: Call<'_>,
        work: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let (began, [controller, method, _]) = (Instant::now(), call);
        let silence = |_| Err(failed("Timeout", format!("the cloud did not answer {method} within {CALL_TIMEOUT:?}")));
        let outcome = timeout(CALL_TIMEOUT, work).await.unwrap_or_else(silence);
        self.durations.with_label_values(&[controller, method, self.name()]).observe(began.elapsed().as_secs_f64());
        outcome.inspect_err(|error| self.count(call, reason(error)))
    }

    fn count(&self, [controller, method, pool]: Call<'_>, error: &str) {
        self.errors.with_label_values(&[controller, method, self.name(), error, pool]).inc();
    }
}

/// For a condition or a metric.
pub(crate) fn reason(error: &CloudError) -> &str {
    match error {
        CloudError::ForeignProviderId(_) => "ForeignProviderID",
        CloudError::Failed { reason, .. } => reason,
    }
}
