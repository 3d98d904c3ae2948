//! The simulated provider keeps the rules of every provider, so what the seeds show holds for the real ones too.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tenon_api::NodeClassRef;
use tenon_cloudprovider::CloudProvider;
use tenon_conformance::TestCloud;
use tenon_runtime::{Clock, lock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Provider;
use crate::engine::call::Call;
use crate::engine::history::Trace;
use crate::engine::injector::{Fault, Injector, Interception};
use crate::engine::rng::Rng;
use crate::engine::store::{Kind, Store};
use crate::engine::world::{Shared, World};

/// Loses every answer of the cloud.
struct LostAnswers;

impl Injector for LostAnswers {
    fn strikes(&mut self, fault: Fault, _: &mut Rng) -> bool {
        fault == Fault::LostCloudReply
    }

    fn intercept(&mut self, _: &Call, _: &Store) -> Option<Interception> {
        None
    }

    fn stalled_until(&self, _: Kind) -> Option<Instant> {
        None
    }
}

struct SimulatedCloud(Shared);

#[async_trait(?Send)]
impl TestCloud for SimulatedCloud {
    fn node_class(&self) -> NodeClassRef {
        NodeClassRef::default()
    }

    async fn restart_provider(&mut self) -> Arc<dyn CloudProvider> {
        Arc::new(Provider { world: self.0.clone(), life: CancellationToken::new() })
    }

    fn instance_count(&self) -> usize {
        lock(&self.0).cloud.running().count()
    }

    fn publish_image(&mut self) {
        lock(&self.0).cloud.publish_image(None);
    }

    fn sell_out(&mut self, zone: &str) {
        lock(&self.0).cloud.sold_out.push(zone.into());
    }

    fn break_listing(&mut self) {
        lock(&self.0).injector = Some(Arc::new(Mutex::new(LostAnswers)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_simulated_provider_keeps_every_rule() {
    let world = Arc::new(Mutex::new(World::new(1, Trace::Off, Clock::SYSTEM)));
    assert_eq!(tenon_conformance::check(&mut SimulatedCloud(world)).await, []);
}
