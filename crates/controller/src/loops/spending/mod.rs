//! Keeps the metrics of money current. It changes nothing in the cluster.

mod bound;

use std::time::Duration;

use futures::future::join;
use tenon_model::{Instance, NodeStage, Snapshot};
use tenon_pricing::bill::Bill;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::services::Services;

/// The bill is worked out no more often than this, however often nodes come and go.
const BILL_PAUSE: Duration = Duration::from_secs(5);
/// It is worked out at least this often, since some prices change with no event.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
const BOUND_PAUSE: Duration = Duration::from_mins(1);
/// In a large cluster the pauses are longer, so that each of the two takes at most 1% of a core.
const REST_PER_WORK: u32 = 100;

pub(crate) struct Spending<'a> {
    services: &'a Services,
    changed: Notify,
}

impl<'a> Spending<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, changed: Notify::new() }
    }

    /// Nodes, prices or commitments may have changed.
    pub(crate) fn wake(&self) {
        self.changed.notify_one();
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        stop.run_until_cancelled(join(self.follow_bill(), self.follow_bound())).await;
    }

    async fn follow_bill(&self) {
        loop {
            let began = Instant::now();
            self.services.metrics.spending.set_bill(self.bill());
            sleep(BILL_PAUSE.max(began.elapsed() * REST_PER_WORK)).await;
            _ = timeout(LONGEST_PAUSE, self.changed.notified()).await;
        }
    }

    /// The bound takes a plan for every pod and steers nothing, so it is worked out only while somebody reads it.
    async fn follow_bound(&self) {
        let Services { metrics, blocking_pool, settings, .. } = self.services;
        loop {
            metrics.spending.until_scraped().await;
            let (began, snapshot, settings) = (Instant::now(), self.snapshot(), settings.scheduling.clone());
            match blocking_pool.run(move || bound::of(snapshot, &settings)).await {
                Ok(bound) => metrics.spending.set_bound(bound),
                Err(error) => tracing::error!(%error, "working out the bill's lower bound failed"),
            }
            sleep(BOUND_PAUSE.max(began.elapsed() * REST_PER_WORK)).await;
        }
    }

    fn snapshot(&self) -> Snapshot {
        let Services { state, clock, cloud, .. } = self.services;
        state.lock().index.snapshot(clock.now(), |class| cloud.catalog(class))
    }

    /// A claim that has no instance yet costs nothing.
    fn bill(&self) -> Bill {
        let services = self.services;
        let cluster = services.priced_cluster(&mut services.state.lock(), services.clock.now());
        let running = cluster.nodes.iter().filter(|node| node.stage != NodeStage::Unlaunched);
        Bill::of_instances(&cluster, &running.map(|node| Instance::of_node(node, &cluster.pools)).collect::<Vec<_>>())
    }
}
