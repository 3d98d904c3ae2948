//! Drops the series of pools that have gone, which would otherwise pile up where pools come and go.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use tokio::time::{Instant, sleep};

use crate::context::Context;
use crate::objects::ObjectExt;

const LABEL: &str = "nodepool";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// So that a pool's last counts are scraped.
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

/// A metric that may have a series for each pool.
pub(crate) trait ByPool: Send + Sync {
    fn retain_pools(&self, is_kept: &mut dyn FnMut(&str) -> bool);
}

impl<T: MetricVecBuilder> ByPool for MetricVec<T> {
    fn retain_pools(&self, is_kept: &mut dyn FnMut(&str) -> bool) {
        if !self.desc().iter().any(|desc| desc.variable_labels.iter().any(|label| label == LABEL)) {
            return;
        }
        for series in self.collect().iter().flat_map(|family| family.get_metric()) {
            let labels: HashMap<_, _> = series.get_label().iter().map(|pair| (pair.name(), pair.value())).collect();
            if labels.get(LABEL).is_some_and(|pool| !is_kept(pool)) {
                _ = self.remove(&labels);
            }
        }
    }
}

/// Never returns.
pub(crate) async fn sweep(context: &Context) {
    let mut missing_since = BTreeMap::<String, Instant>::new();
    loop {
        sleep(SWEEP_INTERVAL).await;
        let in_use: BTreeSet<String> = {
            let state = context.state();
            let owners = state.claims.iter().map(|it| it.pool()).chain(state.nodes.iter().map(|it| it.pool()));
            owners.chain(state.pools.iter().map(|pool| pool.name())).map(str::to_owned).collect()
        };
        let before = std::mem::take(&mut missing_since);
        let mut is_kept = |pool: &str| {
            let since = || before.get(pool).copied().unwrap_or_else(Instant::now);
            in_use.contains(pool) || missing_since.entry(pool.into()).or_insert_with(since).elapsed() < KEPT_FOR
        };
        context.metrics.by_pool.iter().for_each(|metric| metric.retain_pools(&mut is_kept));
        context.observer.lives.retain_pools(&mut is_kept);
    }
}
