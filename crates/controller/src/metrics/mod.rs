//! The metrics. Those that describe the present are read from it at each scrape, so none can go stale.

mod disruption;
mod lifecycle;
#[cfg(test)]
mod manual;
pub(crate) mod page;
mod spending;
mod summary;

use std::sync::{Arc, Mutex};

use prometheus::{GaugeVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};
use tenon_runtime::{LabelledMetric, LoopMetrics, MetricBuilder, Reply, lock};
use tenon_scheduler::Progress;
use tokio::time::Instant;

use disruption::DisruptionMetrics;
pub(crate) use disruption::{MoveLabels, TerminationMode, disrupted_labels, reason_label};
use lifecycle::LifecycleMetrics;
use spending::SpendingMetrics;

/// The `controller` label of a provisioning pass.
pub(crate) const PROVISIONER: &str = "provisioner";

pub(crate) struct Metrics {
    registry: Registry,
    solving: Mutex<Option<Solve>>,
    queue_depth: GaugeVec,
    unfinished_work: GaugeVec,
    pub(crate) synced: IntGauge,
    pub(crate) node_count: IntGauge,
    pub(crate) nominated: IntGauge,
    pub(crate) leader: IntGauge,
    pub(crate) hold_enabled: IntGauge,
    pub(crate) held: IntGauge,
    pub(crate) holds_skipped: IntCounterVec,
    pub(crate) holds_lifted: IntCounterVec,
    pub(crate) hold_patches: IntCounterVec,
    pub(crate) scheduling_duration: HistogramVec,
    pub(crate) unschedulable_pods: IntGaugeVec,
    pub(crate) ignored_pods: IntGauge,
    pub(crate) backed_off_pods: IntGauge,
    pub(crate) plan_faults: IntCounter,
    pub(crate) claims_created: IntCounterVec,
    pub(crate) claims_terminated: IntCounterVec,
    pub(crate) nodes_created: IntCounterVec,
    pub(crate) nodes_terminated: IntCounterVec,
    pub(crate) eviction_requests: IntCounterVec,
    pub(crate) cloud_duration: HistogramVec,
    pub(crate) cloud_errors: IntCounterVec,
    pub(crate) termination_halted: IntGauge,
    pub(crate) history_failing: IntGauge,
    pub(crate) orphans_spared: IntGaugeVec,
    pub(crate) orphans_collected: IntCounterVec,
    pub(crate) disruption: DisruptionMetrics,
    pub(crate) lifecycle: LifecycleMetrics,
    pub(crate) spending: SpendingMetrics,
    pub(crate) loops: LoopMetrics,
    /// All of the above that have labels.
    pub(crate) by_pool: Vec<Box<dyn LabelledMetric>>,
}

/// A solve that is under way.
pub(crate) struct Solve {
    pub(crate) id: u64,
    pub(crate) began: Instant,
    pub(crate) progress: Arc<Progress>,
}

impl Metrics {
    pub(crate) fn new(registry: Registry) -> prometheus::Result<Self> {
        let make = MetricBuilder::new(&registry);
        let per_solve = |name, help| make.add(GaugeVec::new(Opts::new(name, help), &["controller", "scheduling_id"]));
        let metrics = Self {
            solving: Mutex::default(),
            queue_depth: per_solve("karpenter_scheduler_queue_depth", "Pods that the solve has yet to place.")?,
            unfinished_work: per_solve("karpenter_scheduler_unfinished_work_seconds", "The age of the solve.")?,
            synced: make.gauge("karpenter_cluster_state_synced", "Whether every kind has been listed.")?,
            node_count: make.gauge("karpenter_cluster_state_node_count", "Nodes, present or on their way.")?,
            nominated: make.gauge("tenon_nodeclaims_nominated", "NodeClaims that pending pods are waiting for.")?,
            leader: make.gauge("tenon_leader", "Whether this replica is reconciling.")?,
            hold_enabled: make.gauge("tenon_hold_enabled", "Whether this replica leads and holds new nodes.")?,
            held: make.gauge("tenon_nodes_held", "Nodes that are held for their planned pods.")?,
            holds_skipped: make.counters("tenon_holds_skipped_total", "Nodes registered unheld.", &["reason"])?,
            holds_lifted: make.counters("tenon_holds_lifted_total", "Holds lifted.", &["reason"])?,
            hold_patches: make.counters("tenon_hold_patches_total", "Patches of pods.", &["outcome"])?,
            scheduling_duration: make.durations(
                "karpenter_scheduler_scheduling_duration_seconds",
                "The time that a solve took.",
                &["controller"],
            )?,
            unschedulable_pods: make.gauges(
                "karpenter_scheduler_unschedulable_pods_count",
                "Pods that the last pass found no place for.",
                &["controller"],
            )?,
            ignored_pods: make.gauge("karpenter_scheduler_ignored_pods_count", "Pods that no node can help.")?,
            backed_off_pods: make.gauge("tenon_scheduler_backed_off_pods", "Pods whose launches are on hold.")?,
            plan_faults: make.register(IntCounter::new("tenon_plan_faults_total", "Rules that plans have broken."))?,
            claims_created: make.counters(
                "karpenter_nodeclaims_created_total",
                "NodeClaims created.",
                &["reason", "nodepool", "min_values_relaxed"],
            )?,
            claims_terminated: make.counters(
                "karpenter_nodeclaims_terminated_total",
                "NodeClaims whose termination has ended.",
                &["nodepool", "capacity_type", "zone"],
            )?,
            nodes_created: make.counters(
                "karpenter_nodes_created_total",
                "Nodes registered.",
                &["nodepool", "zone"],
            )?,
            nodes_terminated: make.counters(
                "karpenter_nodes_terminated_total",
                "Nodes ended.",
                &["nodepool", "zone"],
            )?,
            eviction_requests: make.counters(
                "karpenter_pods_eviction_requests_total",
                "Evictions tried.",
                &["code"],
            )?,
            cloud_duration: make.durations(
                "karpenter_cloudprovider_duration_seconds",
                "The time that a call to the cloud took.",
                &["controller", "method", "provider"],
            )?,
            cloud_errors: make.counters(
                "karpenter_cloudprovider_errors_total",
                "Calls to the cloud that failed.",
                &["controller", "method", "provider", "error", "nodepool"],
            )?,
            termination_halted: make.gauge("tenon_termination_halted", "Whether a CRD is going or gone.")?,
            history_failing: make.gauge("tenon_history_failing", "Whether the history cannot be kept.")?,
            orphans_spared: make.gauges("tenon_orphans_spared", "Orphans that the breaker protects.", &["kind"])?,
            orphans_collected: make.counters("tenon_orphans_collected_total", "Orphans collected.", &["kind"])?,
            disruption: DisruptionMetrics::new(&make)?,
            lifecycle: LifecycleMetrics::new(&registry)?,
            spending: SpendingMetrics::default(),
            loops: LoopMetrics::new(&registry)?,
            by_pool: make.into_labelled(),
            registry,
        };
        // So that the first pass shows as a rise.
        metrics.scheduling_duration.with_label_values(&[PROVISIONER]);
        metrics.unschedulable_pods.with_label_values(&[PROVISIONER]);
        Ok(metrics)
    }

    pub(crate) fn begin(&self, solve: Solve) {
        *lock(&self.solving) = Some(solve);
    }

    pub(crate) fn end_solve(&self) {
        *lock(&self.solving) = None;
    }

    /// The stored series, with those of the solve that is under way.
    pub(crate) fn gather(&self) -> Reply {
        let solving = lock(&self.solving);
        self.queue_depth.reset();
        self.unfinished_work.reset();
        if let Some(Solve { id, began, progress }) = &*solving {
            let labels = [PROVISIONER, &id.to_string()];
            self.queue_depth.with_label_values(&labels).set(progress.queue_depth() as f64);
            self.unfinished_work.with_label_values(&labels).set(began.elapsed().as_secs_f64());
        }
        Reply::metrics(&self.registry)
    }
}

pub(crate) fn count(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_solve_has_series_only_while_it_runs() {
        let metrics = Metrics::new(Registry::new()).unwrap();
        let series = || format!("{:?}", metrics.gather()).matches("scheduling_id=").count();
        metrics.begin(Solve { id: 1, began: Instant::now(), progress: Arc::default() });
        assert_eq!(series(), 2);
        metrics.end_solve();
        assert_eq!(series(), 0);
    }
}
