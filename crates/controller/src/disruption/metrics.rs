//! The metrics of disruption and of drains.

use std::collections::BTreeSet;
use std::sync::Arc;

use prometheus::{CounterVec, HistogramVec, IntCounterVec, IntGaugeVec, Opts};
use tenon_api::NodeClaim;
use tenon_disruption::Cause;

use super::Record;
use super::setback::Setback;
use crate::metrics::Maker;
use crate::objects::ObjectExt;

pub(crate) struct DisruptionMetrics {
    decisions: IntCounterVec,
    pool_decisions: IntCounterVec,
    failures: IntCounterVec,
    rejections: IntCounterVec,
    pub(super) evaluation_duration: HistogramVec,
    pub(super) eligible: IntGaugeVec,
    pub(super) allowed: IntGaugeVec,
    pub(super) consuming: IntGaugeVec,
    pub(super) halted: IntGaugeVec,
    pub(super) savings: CounterVec,
    pub(crate) pods_evicted: IntCounterVec,
    pub(crate) pods_drained: IntCounterVec,
    pub(crate) nodes_drained: IntCounterVec,
    pub(crate) repaired: IntCounterVec,
}

/// The `reason` and `consolidation_type` labels of a move of so many nodes.
pub(super) fn kind(cause: Cause, nodes: usize) -> [&'static str; 2] {
    match cause {
        Cause::Empty => ["empty", "empty"],
        Cause::Drifted => ["drifted", ""],
        Cause::Underutilized => ["underutilized", if nodes > 1 { "multi" } else { "single" }],
    }
}

fn labels(record: &Record) -> [&'static str; 3] {
    let [reason, kind] = kind(record.cause, record.sources.len());
    [if record.replacements.is_empty() { "delete" } else { "replace" }, reason, kind]
}

impl DisruptionMetrics {
    pub(crate) fn new(make: &Maker) -> prometheus::Result<Self> {
        const MOVE: [&str; 3] = ["decision", "reason", "consolidation_type"];
        const POOL: [&str; 2] = ["nodepool", "reason"];
        let savings = Opts::new("tenon_saved_dollars_per_hour_total", "What moves have taken off the hourly bill.");
        Ok(Self {
            decisions: make.counters("karpenter_voluntary_disruption_decisions_total", "Moves begun.", &MOVE)?,
            pool_decisions: make.counters(
                "karpenter_voluntary_disruption_decisions_by_nodepool_total",
                "Moves begun, for each pool that they remove from.",
                &[&MOVE[..], &["nodepool"]].concat(),
            )?,
            failures: make.counters("karpenter_voluntary_disruption_queue_failures_total", "Moves failed.", &MOVE)?,
            rejections: make.counters(
                "karpenter_voluntary_disruption_failed_validations_total",
                "Moves that a second look cancelled.",
                &MOVE[2..],
            )?,
            evaluation_duration: make.durations(
                "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
                "The time that a decision took.",
                &MOVE[1..],
            )?,
            eligible: make.gauges("karpenter_voluntary_disruption_eligible_nodes", "Nodes free to go.", &POOL[1..])?,
            allowed: make.gauges("karpenter_nodepools_allowed_disruptions", "The size of the budget.", &POOL)?,
            consuming: make.gauges("karpenter_nodepools_nodes_consuming_budgets", "Nodes that use it.", &POOL)?,
            halted: make.gauges("tenon_disruption_halted", "Whether a failure or the breaker stops moves.", &POOL)?,
            savings: make.add(CounterVec::new(savings, &POOL))?,
            pods_evicted: make.counters("tenon_pods_evicted_total", "Evictions that were accepted.", &POOL)?,
            pods_drained: make.counters("karpenter_pods_drained_total", "Pods evicted or deleted.", &POOL[1..])?,
            nodes_drained: make.counters("karpenter_nodes_drained_total", "Drains that have ended.", &POOL[..1])?,
            repaired: make.counters(
                "karpenter_nodeclaims_unhealthy_disrupted_total",
                "NodeClaims that repair deleted.",
                &["condition", "nodepool", "capacity_type", "image_id"],
            )?,
        })
    }

    pub(super) fn count_decision(&self, record: &Record, sources: &[Arc<NodeClaim>]) {
        let [decision, reason, kind] = labels(record);
        self.decisions.with_label_values(&[decision, reason, kind]).inc();
        for pool in sources.iter().map(|claim| claim.pool()).collect::<BTreeSet<_>>() {
            self.pool_decisions.with_label_values(&[decision, reason, kind, pool]).inc();
        }
    }

    pub(super) fn count_setback(&self, record: &Record, setback: &Setback) {
        let labels = labels(record);
        if setback.is_failure() {
            self.failures.with_label_values(&labels).inc();
        } else {
            self.rejections.with_label_values(&labels[2..]).inc();
        }
    }
}
