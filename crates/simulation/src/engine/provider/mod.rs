//! The cloud as a controller reaches it: calls take time, fail, and lose their answers.

#[cfg(test)]
mod conformance;
mod instances;

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use tenon_api::{NodeClaim, NodeClassRef};
use tenon_cloudprovider::{
    CloudError, CloudProvider, Drift, DriftKind, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays,
    RepairPolicy, Termination,
};
use tenon_runtime::lock;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::engine::cloud::Machine;
use crate::engine::injector::Fault;
use crate::engine::world::{Shared, World, latency};

pub(crate) struct Provider {
    pub(crate) world: Shared,
    /// That of the process which calls.
    pub(crate) life: CancellationToken,
}

impl Provider {
    async fn read<T>(&self, answer: impl FnOnce(&World) -> T) -> Result<T, CloudError> {
        self.send().await?;
        sleep(latency(&self.world)).await;
        let answer = answer(&lock(&self.world));
        self.receive().await.map(|()| answer)
    }

    /// A call that is on its way arrives, whatever becomes of its caller.
    async fn write<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T, CloudError> {
        self.send().await?;
        let (world, life) = (self.world.clone(), self.life.clone());
        let delivery = tenon_runtime::spawn_joinable(async move {
            sleep(latency(&world)).await;
            let world = &mut *lock(&world);
            let answer = act(world);
            world.wrote(&life);
            answer
        });
        let answer = delivery.await.map_err(|error| failed(error.to_string()))?;
        self.receive().await.map(|()| answer)
    }

    async fn send(&self) -> Result<(), CloudError> {
        if self.life.is_cancelled() {
            return pending().await;
        }
        let is_dropped = lock(&self.world).strikes(Fault::CloudError);
        if is_dropped { self.fail("a call to the cloud is dropped").await } else { Ok(()) }
    }

    async fn receive(&self) -> Result<(), CloudError> {
        sleep(latency(&self.world)).await;
        let is_lost = lock(&self.world).strikes(Fault::LostCloudReply);
        if is_lost { self.fail("an answer of the cloud is lost").await } else { Ok(()) }
    }

    async fn fail(&self, how: &str) -> Result<(), CloudError> {
        lock(&self.world).note(format_args!("fault: {how}"));
        let hangs = lock(&self.world).rng.happens(0.1);
        if hangs { pending().await } else { Err(failed(how.into())) }
    }
}

fn failed(message: String) -> CloudError {
    CloudError::Failed { reason: "SimulatedFault".into(), message }
}

fn refuse_foreign(provider_id: &str) -> Result<(), CloudError> {
    if provider_id.contains("://") { Err(CloudError::ForeignProviderId(provider_id.into())) } else { Ok(()) }
}

#[async_trait]
impl CloudProvider for Provider {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn serves(&self, _: &NodeClassRef) -> bool {
        true
    }

    fn node_class(&self, class: &NodeClassRef) -> NodeClassState {
        let cloud = &mut lock(&self.world).cloud;
        if cloud.is_class_ready {
            NodeClassState::Ready { catalog: cloud.catalog(class), generation: cloud.edition(class).try_into().ok() }
        } else {
            NodeClassState::NotReady { reason: "OutOfOrder".into(), message: "it is out of order".into() }
        }
    }

    async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        let (id, orders): (_, Vec<_>) = (token.id.clone(), token.places.iter().copied().zip(claims.to_vec()).collect());
        let overlays = overlays.clone();
        let launch = move |world: &mut World| {
            orders.iter().map(|(place, claim)| instances::launch(world, &id, *place, claim, &overlays)).collect()
        };
        self.write(launch).await.unwrap_or_else(|error| vec![Err(error.into()); claims.len()])
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        refuse_foreign(provider_id)?;
        self.read(|world| world.cloud.machines.get(provider_id).filter(|it| it.exists()).map(Machine::describe)).await
    }

    async fn instances(&self) -> Result<Vec<Instance>, CloudError> {
        let is_listed =
            |machine: &&Machine| machine.exists() && machine.has_claim() && machine.listed_at <= Instant::now();
        self.read(|world| world.cloud.machines.values().filter(is_listed).map(Machine::describe).collect()).await
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError> {
        refuse_foreign(provider_id)?;
        let provider_id = provider_id.to_owned();
        self.write(move |world| instances::terminate(world, &provider_id)).await
    }

    async fn drift(&self, claim: &NodeClaim) -> Result<Option<Drift>, CloudError> {
        let image = claim.status.as_ref().and_then(|status| status.image_id.as_ref());
        let drift = |reason: &str| Drift { reason: reason.into(), kind: self.drift_kind(reason) };

        let class = &claim.spec.node_class_ref;
        self.read(|World { cloud, .. }| {
            let reason = cloud.drift_reason_of(class);
            image.filter(|image| **image != cloud.image_id_of(class)).map(|_| drift(reason))
        })
        .await
    }

    fn drift_kind(&self, reason: &str) -> DriftKind {
        tenon_ec2::drift_kind(reason)
    }

    fn images(&self, class: &NodeClassRef) -> Vec<String> {
        vec![lock(&self.world).cloud.image_id_of(class)]
    }

    /// An image here stands for every change of a class, and only a change of the image itself can be fallen back from.
    fn image_variant(&self, claim: &NodeClaim) -> Option<String> {
        let reason = lock(&self.world).cloud.drift_reason_of(&claim.spec.node_class_ref);
        (self.drift_kind(reason) == DriftKind::Image).then(|| instances::IMAGE_VARIANT.into())
    }

    fn repair_policies(&self) -> &'static [RepairPolicy] {
        &tenon_ec2::REPAIR_POLICIES
    }

    fn metric_label_keys(&self) -> &'static [&'static str] {
        &tenon_ec2::METRIC_LABEL_KEYS
    }
}
