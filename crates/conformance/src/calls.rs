//! Calls a provider as the controller does.

use std::sync::Arc;
use std::time::Duration;

use tenon_api::{NodeClaim, NodeClassRef, NodeRequirement};
use tenon_cloudprovider::{CloudProvider, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays};
use tenon_model::{CapacityType, Catalog, InstanceType, Operator, Text, keys};
use tokio::time::{Instant, sleep};

use crate::test_cloud::TestCloud;

/// A cloud may take its time to show or to end an instance, but not longer than this.
pub(crate) const DEADLINE: Duration = Duration::from_secs(3 * 60);
const POLL: Duration = Duration::from_millis(100);
/// The claims of a batch.
pub(crate) const BATCH_SIZE: usize = 3;

/// Asks until the answer is `Ok`, or gives the last error at the deadline.
pub(crate) async fn eventually<T>(mut ask: impl AsyncFnMut() -> Result<T, String>) -> Result<T, String> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match ask().await {
            Err(_) if Instant::now() < deadline => sleep(POLL).await,
            answer => return answer,
        }
    }
}

/// A provider whose NodeClass is ready.
pub(crate) struct Caller {
    pub(crate) provider: Arc<dyn CloudProvider>,
    class: NodeClassRef,
    /// What is launched, and two zones that sell it on demand.
    pub(crate) instance_type: Text,
    pub(crate) zones: [Text; 2],
    pub(crate) overlays: PoolOverlays,
}

fn catalog(provider: &dyn CloudProvider, class: &NodeClassRef) -> Result<Arc<Catalog>, String> {
    match provider.node_class(class) {
        NodeClassState::Ready { catalog, .. } => Ok(catalog),
        other => Err(format!("the NodeClass is not ready: {other:?}")),
    }
}

fn two_zones(instance_type: &InstanceType) -> Option<[Text; 2]> {
    let on_demand = instance_type.offerings.iter().filter(|offering| offering.capacity_type == CapacityType::OnDemand);
    let mut zones = on_demand.map(|offering| &offering.zone);
    let first = zones.next()?;
    Some([first.clone(), zones.find(|zone| *zone != first)?.clone()])
}

impl Caller {
    /// Restarts the provider. The same catalog always gives the same type and zones.
    pub(crate) async fn restart(cloud: &mut dyn TestCloud) -> Result<Self, String> {
        let (provider, class) = (cloud.restart_provider().await, cloud.node_class());
        let catalog = eventually(async || catalog(&*provider, &class)).await?;
        let found = catalog.instance_types().iter().find_map(|it| Some((it.name.clone(), two_zones(it)?)));
        let (instance_type, zones) = found.ok_or("no instance type is sold on demand in two zones")?;
        Ok(Self { provider, class, instance_type, zones, overlays: PoolOverlays::default() })
    }

    /// Whether the catalog offers the type in a zone; `None` if it does not even list it there.
    pub(crate) fn is_available(&self, zone: &str) -> Result<Option<bool>, String> {
        let catalog = catalog(&*self.provider, &self.class)?;
        let mut offerings = catalog.get(&self.instance_type).into_iter().flat_map(|it| &it.offerings);
        let found = offerings.find(|it| &*it.zone == zone && it.capacity_type == CapacityType::OnDemand);
        Ok(found.map(|offering| offering.available))
    }

    /// A batch of like claims that allow these zones.
    pub(crate) fn claims(&self, token: &str, zones: &[Text]) -> Vec<NodeClaim> {
        let one_of = |key: &str, values: &[Text]| NodeRequirement {
            key: key.into(),
            operator: Operator::In,
            values: Some(values.iter().map(ToString::to_string).collect()),
            min_values: None,
        };
        let mut template = NodeClaim::default();
        template.metadata.labels = Some([(keys::NODE_POOL.into(), "conformance".into())].into());
        template.spec.node_class_ref = self.class.clone();
        template.spec.requirements = vec![
            one_of(keys::INSTANCE_TYPE, std::slice::from_ref(&self.instance_type)),
            one_of(keys::CAPACITY_TYPE, &[CapacityType::OnDemand.as_str().into()]),
            one_of(keys::ZONE, zones),
        ];
        let named = |place| {
            let mut claim = template.clone();
            (claim.metadata.name, claim.metadata.uid) =
                (Some(format!("{token}-{place}")), Some(format!("{token}{place}")));
            claim
        };
        (0..BATCH_SIZE).map(named).collect()
    }

    /// Launches the claims at these places of a batch, and again for as long as the outcome is unknown.
    pub(crate) async fn launch(
        &self,
        token: &str,
        batch: &[NodeClaim],
        places: &[usize],
    ) -> Result<Vec<Result<Instance, LaunchError>>, String> {
        let token = LaunchToken { id: token.into(), size: batch.len(), places: places.into() };
        let claims: Vec<_> = places.iter().map(|place| Arc::new(batch[*place].clone())).collect();
        eventually(async || {
            let answers = self.provider.launch(&token, &claims, &self.overlays).await;
            match answers.iter().find(|answer| matches!(answer, Err(LaunchError::Cloud(_)))) {
                Some(unknown) => Err(format!("a launch keeps failing: {unknown:?}")),
                None => Ok(answers),
            }
        })
        .await
    }

    /// As [`Self::launch`], where each claim must get an instance.
    pub(crate) async fn launched(
        &self,
        token: &str,
        batch: &[NodeClaim],
        places: &[usize],
    ) -> Result<Vec<Instance>, String> {
        let answers = self.launch(token, batch, places).await?;
        if answers.len() != places.len() {
            return Err(format!("{} claims got {} answers", places.len(), answers.len()));
        }
        answers.into_iter().collect::<Result<_, _>>().map_err(|error| format!("a claim got no instance: {error}"))
    }
}
