//! One replica of the autoscaler.

use std::sync::Arc;

use futures::future::join;
use kube::Client;
use tenon_api::{CapacityQuota, OptionalKind};
use tenon_cloudprovider::{CloudProvider, CountDisruption};
use tenon_runtime::{BlockingPool, Clients, Clock, Leadership, Random, Recorder, Reply};
use tokio_util::sync::CancellationToken;

use super::karpenter;
use super::lead::Loops;
use super::scrape::Scraper;
use super::watches::{self, Watches};
use crate::cloud::Cloud;
use crate::loops::hold;
use crate::metrics::Metrics;
use crate::services::Services;
use crate::settings::{NodeRepair, Settings};
use crate::state::{SharedState, State};
use crate::writer::{Outputs, Writer};

/// All that the controller has of the outside world.
pub struct Dependencies {
    /// The API server, by priority.
    pub clients: Clients,
    /// A client for patching pods. Its limits are its own, so that thousands of patches delay nothing else.
    pub steering_client: Client,
    /// The cloud.
    pub provider: Arc<dyn CloudProvider>,
    /// Asked before each launch and termination.
    pub leadership: Leadership,
    /// Where Events go.
    pub events: Arc<Recorder>,
    /// Where metrics go. All that it holds is served, the provider's included.
    pub registry: prometheus::Registry,
    /// Wall time.
    pub clock: Clock,
    /// For names and launch tokens, so its seed must differ between processes.
    pub random: Random,
    /// Where plans are made.
    pub blocking_pool: BlockingPool,
    /// The operator's choices.
    pub settings: Settings,
}

/// One replica of the autoscaler.
#[derive(Clone)]
pub struct Controller {
    pub(super) services: Arc<Services>,
    pub(super) watches: Arc<Watches>,
    scraper: Arc<Scraper>,
    steering_client: Client,
}

impl Controller {
    /// A controller that knows nothing yet. It fails only if the registry already has one of its metrics.
    pub fn new(dependencies: Dependencies) -> Result<Self, prometheus::Error> {
        let Dependencies { clients, steering_client, events, clock, random, blocking_pool, settings, .. } =
            dependencies;
        let metrics = Arc::new(Metrics::new(dependencies.registry)?);
        let cloud = Arc::new(Cloud::new(dependencies.provider, dependencies.leadership, &metrics));
        let mut state = State::new(watches::kinds(&settings));
        let (registration, initialization) = (settings.registration_timeout, settings.initialization_timeout);
        state.index.set_start_timeouts(tenon_cluster::StartTimeouts { registration, initialization });
        state.index.set_default_spreads(settings.default_spreads.clone());
        state.holds.owners.clone_from(&settings.hold_owners);
        (state.rollouts.patience, state.rollouts.replaces_inherited) =
            (settings.move_timeout, settings.replace_inherited);
        if settings.plans_devices {
            state.index.enable_devices();
        }
        if settings.applies_overlays {
            state.index.enable_overlays();
        }
        if settings.serves_buffers {
            state.index.enable_buffers();
        }
        if settings.node_repair == NodeRepair::Budgeted {
            state.index.set_repair_policies(cloud.repair_policies());
        }
        let state = Arc::new(SharedState::new(state));
        let outputs = Outputs { clients, events: events.clone(), metrics: metrics.clone() };
        let writer = Writer::new(outputs, state.clone(), cloud.clone(), clock);
        let services = Services { state, writer, cloud, events, metrics, clock, random, blocking_pool, settings };
        Ok(Self { services: services.into(), watches: Arc::default(), scraper: Scraper::new().into(), steering_client })
    }

    /// Follows the cluster for ever. A standby does so too, to be ready to lead.
    pub async fn follow(&self) {
        self.watches.follow(&self.services).await;
    }

    /// Reconciles until `stop`, and then finishes the steps that have begun. Only the leader may call it.
    pub async fn lead(&self, stop: &CancellationToken) {
        let hold = hold::turn_on_if_allowed(&self.services, &self.steering_client);
        if stop.run_until_cancelled(join(self.watches.relist(&self.services), hold)).await.is_some() {
            tracing::info!(provider = self.services.cloud.name(), "the cluster has been read; reconciling");
            Loops::new(&self.services, self.steering_client.clone()).run(stop).await;
        }
    }

    /// Whether every kind has been listed, which needs the CRDs but not leadership.
    pub fn readiness(&self) -> Result<(), String> {
        let state = self.services.state.lock();
        // This replica would launch nothing, so a rolling update must not go on to replace those that can.
        let forbidden = state.index.quotas().is_forbidden().then_some(CapacityQuota::KIND);
        let kinds: Vec<&str> = state.watches.unlisted().chain(forbidden).collect();
        if kinds.is_empty() { Ok(()) } else { Err(format!("waiting to list {}", kinds.join(", "))) }
    }

    /// For a provider that deletes some claims itself.
    pub fn disrupted_claims(&self) -> CountDisruption {
        let services = self.services.clone();
        Arc::new(move |claim, reason| services.writer.note_interruption(claim, reason))
    }

    /// For a provider's own loops.
    pub fn loop_metrics(&self) -> tenon_runtime::LoopMetrics {
        self.services.metrics.loops.clone()
    }

    /// Whether no loop is stuck, and no watch keeps failing.
    pub fn health(&self) -> Result<(), String> {
        self.services.metrics.loops.health().and(self.services.state.lock().watches.health(self.services.clock.now()))
    }

    /// A pod of Karpenter's that is live in one of these namespaces, as `namespace/name`.
    pub fn live_karpenter(&self, namespaces: &[String]) -> Option<String> {
        karpenter::find(&self.services, namespaces)
    }

    /// The metrics as they are now, with or without the series of each Node and each pod.
    pub fn metrics(&self, with_objects: bool) -> Reply {
        self.scraper.scrape(&self.services, with_objects)
    }
}
