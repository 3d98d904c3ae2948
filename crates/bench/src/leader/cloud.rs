//! A cloud that has a catalog and does not answer calls, so that the cluster stays as it is.

use std::sync::Arc;

use async_trait::async_trait;
use tenon_api::{NodeClaim, NodeClassRef};
use tenon_cloudprovider::{
    CloudError, CloudProvider, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays, Termination,
};
use tenon_model::Catalog;

pub(super) struct Cloud(pub(super) Arc<Catalog>);

fn closed() -> CloudError {
    CloudError::Failed { reason: "Closed".into(), message: "this cloud takes no calls".into() }
}

#[async_trait]
impl CloudProvider for Cloud {
    fn name(&self) -> &'static str {
        "bench"
    }

    fn serves(&self, _: &NodeClassRef) -> bool {
        true
    }

    fn node_class(&self, _: &NodeClassRef) -> NodeClassState {
        NodeClassState::Ready { catalog: self.0.clone(), generation: None }
    }

    async fn launch(
        &self,
        _: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        _: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        vec![Err(closed().into()); claims.len()]
    }

    async fn instance(&self, _: &str) -> Result<Option<Instance>, CloudError> {
        Err(closed())
    }

    async fn instances(&self) -> Result<Vec<Instance>, CloudError> {
        Err(closed())
    }

    async fn terminate(&self, _: &str) -> Result<Termination, CloudError> {
        Err(closed())
    }
}
