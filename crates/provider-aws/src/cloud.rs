//! The provider's answers to the controller.

use std::sync::Arc;

use async_trait::async_trait;
use tenon_api::{NodeClaim, NodeClassRef};
use tenon_cloudprovider::{
    CloudError, CloudProvider, Drift, DriftKind, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays,
    RepairPolicy, Termination,
};

use crate::catalogs::NotReady;
use crate::instances::{Ec2Instance, InstanceState, find_drift, image_variant};
use crate::provider::AwsProvider;
use crate::provider_id::ProviderId;

impl AwsProvider {
    /// The ID of a zone that some class has a subnet in.
    fn zone_id(&self, zone: &str) -> Option<String> {
        let objects = self.objects.lock();
        let mut subnets = objects.classes.iter().flat_map(|class| &class.status).flat_map(|status| &status.subnets);
        subnets.find(|subnet| subnet.zone == zone)?.zone_id.clone()
    }

    /// Calls about a zone that is down may hang, and would hold up those about the others.
    fn reachable<'a>(&self, provider_id: &'a str) -> Result<ProviderId<'a>, CloudError> {
        let parsed = ProviderId::parse(provider_id)?;
        let zone_id = self.zone_id(parsed.zone);
        if self.market.lock().is_shifted(zone_id.as_deref()) {
            let message = format!("the instances in {} are left alone during its zonal shift", parsed.zone);
            return Err(CloudError::Failed { reason: "ZonalShiftActive".into(), message });
        }
        Ok(parsed)
    }
}

#[async_trait]
impl CloudProvider for AwsProvider {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn serves(&self, class: &NodeClassRef) -> bool {
        tenon_ec2::serves(class)
    }

    fn node_class(&self, class: &NodeClassRef) -> NodeClassState {
        match self.catalogs.get(&class.name) {
            Ok(ready) => {
                NodeClassState::Ready { catalog: ready.catalog, generation: ready.inputs.class.metadata.generation }
            }
            Err(NotReady::Failed { reason, message }) => NodeClassState::NotReady { reason, message },
            Err(NotReady::Unknown) => NodeClassState::Unknown,
        }
    }

    async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        self.launcher.launch(token, claims, overlays).await
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        let found = self.instances.find(self.reachable(provider_id)?).await?;
        match found.filter(|instance| instance.state() != InstanceState::Terminated) {
            Some(Ec2Instance { described: Some(described), .. }) if !described.is_ours => {
                Err(CloudError::ForeignProviderId(provider_id.into()))
            }
            found => Ok(found.as_ref().map(Ec2Instance::to_instance)),
        }
    }

    async fn instances(&self) -> Result<Vec<Instance>, CloudError> {
        Ok(self.instances.list().await?.iter().map(Ec2Instance::to_instance).collect())
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError> {
        let zone = self.reachable(provider_id)?.zone;
        let outcome = self.instances.terminate(provider_id, self.launcher.states.leading_for()).await;
        if matches!(outcome, Ok(Termination::Gone)) {
            self.market.lock().note_termination();
        }
        outcome.inspect_err(|_| {
            let zone_id = self.zone_id(zone).unwrap_or_default();
            self.metrics.termination_failures.with_label_values(&[zone, &zone_id]).inc();
        })
    }

    async fn drift(&self, claim: &NodeClaim) -> Result<Option<Drift>, CloudError> {
        let reason = find_drift(&self.catalogs, &self.instances, &self.cluster.get().cluster.ca_bundle, claim).await?;
        Ok(reason.map(|reason| Drift { reason: reason.into(), kind: self.drift_kind(reason) }))
    }

    fn drift_kind(&self, reason: &str) -> DriftKind {
        tenon_ec2::drift_kind(reason)
    }

    fn images(&self, class: &NodeClassRef) -> Vec<String> {
        let ready = self.catalogs.get(&class.name).ok();
        ready.iter().flat_map(|ready| &ready.inputs.status().amis).map(|image| image.id.clone()).collect()
    }

    fn image_variant(&self, claim: &NodeClaim) -> Option<String> {
        image_variant(&self.catalogs, &self.cluster.get().cluster.ca_bundle, claim)
    }

    fn repair_policies(&self) -> &'static [RepairPolicy] {
        &tenon_ec2::REPAIR_POLICIES
    }

    fn metric_label_keys(&self) -> &'static [&'static str] {
        &tenon_ec2::METRIC_LABEL_KEYS
    }
}
