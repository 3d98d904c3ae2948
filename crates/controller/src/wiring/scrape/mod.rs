//! The metrics that describe the cluster and the process. They are read from the state at each scrape, so none can go
//! stale.

mod caps;
mod demand;
mod devices;
mod objects;
mod pools;
mod rollouts;

use std::sync::{Arc, Mutex};

use tenon_runtime::{Reply, lock};
use tokio::time::Instant;

use crate::metrics::count;
use crate::metrics::page::{LabelText, Page};
use crate::services::Services;
use crate::state::State;
use crate::state::holds::marks::holder;
use objects::Cursor;

pub(super) struct Scraper {
    /// When the state was last known to be whole, or else when the process began.
    synced_at: Mutex<Instant>,
}

impl Scraper {
    pub(super) fn new() -> Self {
        Self { synced_at: Instant::now().into() }
    }

    /// Every metric. A standby reports no pool, Node or pod, so that a sum over the replicas counts each once.
    pub(super) fn scrape(&self, services: &Arc<Services>, with_objects: bool) -> Reply {
        let (state, mut page) = (services.state.lock(), Page::default());
        self.write_process(&mut page, &state);
        services.metrics.lifecycle.write(&mut page);
        if state.leading {
            services.metrics.spending.write(&mut page);
            pools::write(&mut page, &state, |class| services.cloud.catalog(class));
            rollouts::write(&mut page, &state);
            caps::write(&mut page, &state.cap_usage);
            devices::write(&mut page, &state.index);
            demand::write(&mut page, &state);
        }
        set_gauges(services, &state);
        let mut cursor = (state.leading && with_objects).then(|| Cursor::new(services.cloud.metric_label_keys()));
        let (stored, services) = (services.metrics.gather(), services.clone());
        let objects =
            std::iter::from_fn(move || cursor.as_mut()?.next_part(&services.state.lock(), services.clock.now()));
        stored.followed_by(std::iter::once(page.0).chain(objects))
    }

    fn write_process(&self, page: &mut Page, state: &State) {
        let none = LabelText::default();
        let build = LabelText::default().with("version", env!("CARGO_PKG_VERSION")).with("goarch", go_architecture());
        let build = build.with("commit", option_env!("TENON_COMMIT").unwrap_or_default());
        page.gauge("karpenter_build_info", "Tenon's version.", &build, 1.0);

        let (mut synced_at, now) = (lock(&self.synced_at), Instant::now());
        if state.watches.is_synced() {
            *synced_at = now;
        }
        let (name, unsynced) = ("karpenter_cluster_state_unsynced_time_seconds", (now - *synced_at).as_secs_f64());
        page.gauge(name, "How long a kind has been unlisted.", &none, unsynced);
        page.gauge("tenon_pods_pending", "Pods that lack only a node.", &none, state.index.waiting_count() as f64);
    }
}

fn set_gauges(services: &Services, state: &State) {
    let metrics = &services.metrics;
    metrics.synced.set(state.watches.is_synced().into());
    metrics.leader.set(state.leading.into());
    metrics.held.set(count(state.nodes.iter().filter(|node| holder(node).is_some()).count()));
    metrics.node_count.set(count(state.index.node_count()));
    metrics.nominated.set(count(state.index.nomination_count(services.clock.now())));
}

fn go_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
