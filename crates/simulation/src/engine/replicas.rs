//! The controller's processes: a leader, perhaps a standby, and a successor for each that ends.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use prometheus::Registry;
use tenon_controller::{Controller, Dependencies, HistoryStore, Settings};
use tenon_history::Size;
use tenon_model::HoldMode;
use tenon_runtime::{BlockingPool, Leadership, Priority, Random, Rate, Recorder, lock, rate_limited};
use tokio::task::spawn_local;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::engine::api;
use crate::engine::history::Failure;
use crate::engine::provider::Provider;
use crate::engine::world::{LONGEST_DELAY, Shared};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
const MINUTE: Duration = Duration::from_secs(60);
/// Small pages, so that short runs fill some of them.
const HISTORY_SIZE: Size = Size { pages: 8, page_bytes: 16 << 10 };

/// How the controller is deployed.
#[derive(Clone, Debug)]
pub struct Deployment {
    /// Its flags.
    pub settings: Settings,
    /// Its limit on requests to the API server.
    pub rate: Rate,
    /// Whether a second replica follows the cluster, ready to lead.
    pub has_standby: bool,
    /// Its limit on patches of pods.
    pub steering_rate: Rate,
    /// The milliseconds that a plan or a search for moves takes. Each process draws one of them.
    pub solve_millis: [u64; 3],
}

impl Deployment {
    /// One replica with these settings and the default limits on requests, that has a core to itself.
    pub fn healthy(settings: Settings) -> Self {
        let (rate, steering_rate) = (Rate { per_second: 200, burst: 300 }, Rate { per_second: 1_000, burst: 1_000 });
        Self { settings, rate, has_standby: false, steering_rate, solve_millis: [50; 3] }
    }

    /// One replica. It has the defaults, but for shorter waits on machines that never come up, static pools on, and
    /// a small history.
    pub fn new(hold: HoldMode) -> Self {
        Self { solve_millis: [1, 50, 1_500], ..Self::healthy(settings(hold)) }
    }
}

fn settings(hold: HoldMode) -> Settings {
    let scheduling = tenon_model::Settings { hold, threads: Some(NonZeroUsize::MIN), ..Default::default() };
    Settings {
        disruption: tenon_disruption::Settings {
            scheduling: scheduling.clone(),
            patience: Duration::ZERO,
            ..Default::default()
        },
        scheduling,
        launch_timeout: MINUTE * 3,
        registration_timeout: MINUTE * 5,
        initialization_timeout: MINUTE * 5,
        move_timeout: MINUTE * 4,
        static_capacity: true,
        history: Some(HistoryStore { namespace: "kube-system".into(), size: HISTORY_SIZE }),
        ..Settings::default()
    }
}

#[derive(Clone)]
pub(crate) struct Replica {
    pub(crate) controller: Controller,
    registry: Registry,
    /// Cancelling it is a crash.
    pub(crate) life: CancellationToken,
    /// Cancelling it is a SIGTERM.
    pub(crate) stop: CancellationToken,
}

impl Replica {
    /// A process that follows the cluster.
    fn start(world: &Shared, deployment: &Deployment) -> prometheus::Result<Self> {
        let (life, registry, leadership) = (CancellationToken::new(), Registry::new(), Leadership::uncontested());
        let connect = |rate| rate_limited(api::client(world, &life), rate, leadership.clone());
        let (clock, seed, solve_time) = {
            let world = &mut *lock(world);
            (world.clock, world.rng.seed(), Duration::from_millis(world.rng.among(deployment.solve_millis)))
        };
        let clients = connect(deployment.rate);
        let (events, send_events) = Recorder::new(clients.get(Priority::Report), "karpenter", clock);
        let controller = Controller::new(Dependencies {
            clients,
            steering_client: connect(deployment.steering_rate).get(Priority::Launch),
            provider: Arc::new(Provider { world: world.clone(), life: life.clone() }),
            leadership,
            events: Arc::new(events),
            registry: registry.clone(),
            clock,
            random: Random::new(seed),
            blocking_pool: BlockingPool::InPlace(solve_time),
            settings: deployment.settings.clone(),
        })?;
        let follower = controller.clone();
        let tasks = [
            spawn_local(life.clone().run_until_cancelled_owned(send_events)),
            spawn_local(life.clone().run_until_cancelled_owned(async move { follower.follow().await })),
        ];
        let world = world.clone();
        spawn_local(async move {
            if try_join_all(tasks).await.is_err() {
                lock(&world).fail(Failure::Panic);
            }
        });
        Ok(Self { controller, registry, life, stop: CancellationToken::new() })
    }

    async fn lead(&self) {
        let grace = async {
            self.stop.cancelled().await;
            sleep(SHUTDOWN_GRACE).await;
        };
        tokio::select! {
            biased;
            () = self.life.cancelled() => {}
            () = grace => {}
            () = self.controller.lead(&self.stop) => {}
        }
        self.life.cancel();
    }

    /// What a scrape gives now.
    pub(crate) fn metrics(&self) -> String {
        self.controller.metrics(true).into_parts().collect()
    }

    /// What the controller itself knows to be wrong: a stalled loop, a plan that breaks a rule, or a solve that panicked.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.controller.health().map_err(Failure::Unhealthy)?;
        for family in self.registry.gather() {
            for metric in family.get_metric().iter().filter(|metric| metric.get_counter().get_value() > 0.0) {
                let solves = metric.get_label().iter().any(|it| ["provisioner", "disruption"].contains(&it.value()));
                let is_panic = family.name() == "controller_runtime_reconcile_errors_total" && solves;
                if is_panic || family.name() == "tenon_plan_faults_total" {
                    return Err(Failure::Unhealthy(format!("{} has risen", family.name())));
                }
            }
        }
        Ok(())
    }
}

/// Keeps a replica leading, and in `leader`. It stands in for the Lease, which keeps two from leading at once.
pub(crate) async fn supervise(
    world: &Shared,
    deployment: &RefCell<Deployment>,
    leader: &RefCell<Option<Replica>>,
) -> prometheus::Result<()> {
    let mut standby = None;
    loop {
        let deployment = deployment.borrow().clone();
        let replica = standby.take().map_or_else(|| Replica::start(world, &deployment), Ok)?;
        standby = deployment.has_standby.then(|| Replica::start(world, &deployment)).transpose()?;
        lock(world).note(format_args!("controller: a replica leads"));
        leader.replace(Some(replica.clone()));
        replica.lead().await;
        leader.take();
        let (verdict, pause) = (replica.check(), lock(world).rng.millis(1..=15_000));
        drop(replica);
        verdict.unwrap_or_else(|failure| lock(world).fail(failure));
        lock(world).counters.restarts += 1;
        sleep(LONGEST_DELAY + pause).await;
    }
}
