//! Shadow mode: says what Tenon would launch and save while another autoscaler does the work.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus::{Gauge, GaugeVec, Opts, Registry};
use tenon_cluster::Timers;
use tenon_disruption::{Forecast, GATES, Saving};
use tenon_model::disruption::offering_of;
use tenon_model::{Node, NodeStage, Plan, Price, Snapshot};
use tenon_runtime::lock;
use tenon_scheduler::{Progress, Scheduler};
use tokio::task::JoinError;
use tokio::time::{Instant, sleep};

use super::controller::Controller;
use super::watches::Watches;
use crate::services::Services;

/// However short the batch window is.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Searches for savings are this many pauses apart, and take at most a tenth of the time.
const PAUSES_PER_SEARCH: u32 = 6;
const REST_PER_WORK: u32 = 10;

/// Plans on a replica that never leads.
pub struct Shadow {
    services: Arc<Services>,
    watches: Arc<Watches>,
    scheduler: Arc<Mutex<Scheduler>>,
    launch: [Gauge; 4],
    savings: [Gauge; 4],
    gated: GaugeVec,
}

impl Shadow {
    /// It fails only if the registry already has one of its metrics.
    pub fn new(controller: &Controller, registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name: &str, help: &str| {
            let gauge = Gauge::new(format!("tenon_shadow_{name}"), help)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let gated = Opts::new("gated_saving_dollars_per_hour", "What more a feature gate would save.");
        let (gated, services) =
            (GaugeVec::new(gated.namespace("tenon").subsystem("shadow"), &["gate"])?, controller.services.clone());
        registry.register(Box::new(gated.clone()))?;
        Ok(Self {
            launch: [
                gauge("launch_nodes", "Nodes that Tenon would launch for the pending pods.")?,
                gauge("launch_dollars_per_hour", "The price of the nodes that Tenon would launch.")?,
                gauge("starting_dollars_per_hour", "The price of the nodes that are starting.")?,
                gauge("unschedulable_pods", "Pending pods for which Tenon would find no node.")?,
            ],
            savings: [
                gauge("fleet_dollars_per_hour", "The price of the NodePools' nodes.")?,
                gauge("saving_dollars_per_hour", "What Tenon's consolidation would take off that price.")?,
                gauge("evictions", "The evictions that the saving would take.")?,
                gauge("empty_dollars_per_hour", "What removing the empty nodes would take off that price besides.")?,
            ],
            gated,
            scheduler: Arc::new(Scheduler::new(services.settings.scheduling.clone()).into()),
            watches: controller.watches.clone(),
            services,
        })
    }

    /// Never returns. The controller must be following the cluster.
    pub async fn run(&self) {
        self.watches.until_synced(&self.services).await;
        tracing::info!("the cluster has been read; planning in shadow mode, which changes nothing");
        let pause = self.services.settings.batch_max.max(SHORTEST_PAUSE);
        let mut next_search = Instant::now();
        loop {
            let mut outcome = self.plan().await;
            let began = Instant::now();
            if began >= next_search {
                outcome = outcome.and(self.search().await);
                next_search = began + (pause * PAUSES_PER_SEARCH).max(began.elapsed() * REST_PER_WORK);
            }
            if let Err(error) = outcome {
                tracing::error!(%error, "planning failed");
            }
            sleep(pause).await;
        }
    }

    fn snapshot(&self) -> Snapshot {
        let Services { clock, cloud, .. } = &*self.services;
        self.services.state.lock().index.snapshot(clock.now(), |class| cloud.catalog(class))
    }

    /// The nodes that are starting are the other autoscaler's answer to the same pods, so Tenon's leaves them out.
    async fn plan(&self) -> Result<(), JoinError> {
        let mut snapshot = self.snapshot();
        let is_starting = |node: &Node| matches!(node.stage, NodeStage::Booting | NodeStage::Unlaunched);
        let starting_per_hour = price(&snapshot, is_starting);
        snapshot.nodes.retain(|node| !is_starting(node));
        snapshot.usage = tenon_model::Usage::of(&snapshot.nodes);
        let (scheduler, pods) = (self.scheduler.clone(), snapshot.pending.len());
        let plan = self.services.blocking_pool.run(move || {
            let is_idle = pods == 0 && snapshot.demand.is_empty();
            if is_idle { Plan::default() } else { lock(&scheduler).plan_with_demand(&snapshot, &Progress::default()) }
        });
        let plan = plan.await?;
        let (nodes, per_hour) = (plan.claims.len(), plan.parts().list.dollars());
        let unschedulable: usize = plan.unplaced.iter().map(|group| group.pods.len()).sum();
        if set(&self.launch, [nodes as f64, per_hour, starting_per_hour, unschedulable as f64]) && pods > 0 {
            tracing::info!(pods, nodes, per_hour, starting_per_hour, unschedulable, "would launch");
            for claim in &plan.claims {
                let instance_type = claim.instance_types.first().map(|listed| &*listed.name);
                let (pool, zone, pods) = (&*claim.pool.name, &*claim.offering.zone, claim.pods.len());
                tracing::debug!(pool, instance_type, zone, pods, "would launch a node");
            }
        }
        Ok(())
    }

    async fn search(&self) -> Result<(), JoinError> {
        let (snapshot, settings) = (self.snapshot(), self.services.settings.disruption.clone());
        // Nothing is awaited since the snapshot, so the index is as it was then.
        let fleet =
            self.services.state.lock().index.disruption_input(&snapshot, self.services.clock.now(), Timers::Ignored).0;
        let fleet_per_hour = price(&snapshot, |node| node.stage != NodeStage::Leaving);
        let found = self.services.blocking_pool.run(move || {
            let search = tenon_disruption::consolidate(&snapshot, &fleet, &settings);
            let forecast = Forecast { snapshot: &snapshot, untimed: &fleet, present: &fleet, settings: &settings };
            (Vec::from_iter(search.moves.iter().map(|one| forecast.of_move(one))), forecast.with_gates(&search))
        });
        let (moves, gated) = found.await?;
        for gate in GATES {
            let more = gated.iter().find(|(own, _)| *own == gate).map_or(0.0, |(_, it)| it.per_hour.dollars());
            if set(&[self.gated.with_label_values(&[gate.as_str()])], [more]) {
                tracing::info!(gate = gate.as_str(), saving_per_hour = more, "a feature gate would add to the saving");
            }
        }
        let (empty, others): (Vec<_>, Vec<_>) = moves.into_iter().partition(|one| one.is_of_empty_nodes);
        let per_hour = |moves: &[Saving]| moves.iter().map(|one| one.per_hour).sum::<Price>().dollars();
        let (saving_per_hour, empty_per_hour) = (per_hour(&others), per_hour(&empty));
        let evictions: usize = others.iter().map(|one| one.evictions).sum();
        if set(&self.savings, [fleet_per_hour, saving_per_hour, evictions as f64, empty_per_hour]) {
            let moves = others.len();
            tracing::info!(moves, saving_per_hour, fleet_per_hour, evictions, empty_per_hour, "would save");
        }
        Ok(())
    }
}

/// The list price of the nodes that are picked and have one, in dollars an hour.
fn price(snapshot: &Snapshot, is_picked: impl Fn(&Node) -> bool) -> f64 {
    let pool_of = |node: &Node| snapshot.pools.iter().find(|pool| node.pool.as_ref() == Some(&pool.name));
    let picked = snapshot.nodes.iter().filter(|node| is_picked(node));
    picked.filter_map(|node| Some(offering_of(&**node, &pool_of(node)?.catalog)?.list_price())).sum::<Price>().dollars()
}

/// Returns whether any has changed.
fn set<const N: usize>(gauges: &[Gauge; N], values: [f64; N]) -> bool {
    let has_changed = gauges.each_ref().map(Gauge::get) != values;
    gauges.iter().zip(values).for_each(|(gauge, value)| gauge.set(value));
    has_changed
}
