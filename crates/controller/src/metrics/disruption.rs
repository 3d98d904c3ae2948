//! The metrics of disruption and of drains.

use std::collections::BTreeSet;
use std::time::Duration;

use prometheus::{CounterVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts};
use tenon_api::{ConsolidationPolicy, NodeClaim};
use tenon_disruption::{Decision, SearchPhase};
use tenon_model::disruption::{DisruptionReason, Score, TerminateFirst};
use tenon_model::keys;
use tenon_runtime::MetricBuilder;

use crate::objects::{ClaimExt, ObjectExt};

const SCORE_BUCKETS: [f64; 8] = [0.1, 0.25, 0.33, 0.5, 1.0, 2.0, 5.0, 10.0];

pub(crate) struct DisruptionMetrics {
    decisions: IntCounterVec,
    pool_decisions: IntCounterVec,
    failures: IntCounterVec,
    rejections: IntCounterVec,
    timeouts: IntCounterVec,
    scored: IntCounterVec,
    scores: HistogramVec,
    evaluation_duration: HistogramVec,
    pub(crate) eligible: IntGaugeVec,
    pub(crate) allowed: IntGaugeVec,
    pub(crate) consuming: IntGaugeVec,
    pub(crate) halted: IntGaugeVec,
    pub(crate) savings: CounterVec,
    pub(crate) pods_evicted: IntCounterVec,
    pub(crate) pods_drained: IntCounterVec,
    pub(crate) nodes_drained: IntCounterVec,
    pub(crate) claims_disrupted: IntCounterVec,
    pub(crate) pods_disrupted: IntCounterVec,
    pub(crate) surges: IntCounter,
    terminated_first: IntCounterVec,
    repaired: IntCounterVec,
}

/// How long a drain waits for its pods.
#[derive(Clone, Copy)]
pub(crate) enum TerminationMode {
    Graceful,
    Eventual,
    Forceful,
}

impl TerminationMode {
    pub(crate) fn of(longest_drain: Option<Duration>) -> Self {
        longest_drain.map_or(Self::Graceful, |it| if it.is_zero() { Self::Forceful } else { Self::Eventual })
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Graceful => "graceful",
            Self::Eventual => "eventual",
            Self::Forceful => "forceful",
        }
    }
}

/// The labels of a claim that is deleted, and of its pods. `policy` is its pool's, and shows only for a consolidation.
pub(crate) fn disrupted_labels<'a>(
    claim: &'a NodeClaim,
    reason: &'a str,
    policy: Option<ConsolidationPolicy>,
) -> [&'a str; 5] {
    let is_consolidation = DisruptionReason::ALL.iter().any(|it| it.is_consolidation() && reason_label(*it) == reason);
    let policy = match policy.filter(|_| is_consolidation) {
        Some(ConsolidationPolicy::WhenEmpty) => "when_empty",
        Some(ConsolidationPolicy::WhenEmptyOrUnderutilized) => "when_empty_or_underutilized",
        Some(ConsolidationPolicy::Balanced) => "balanced",
        None => "",
    };
    [claim.pool(), claim.label(keys::CAPACITY_TYPE), reason, policy, TerminationMode::of(claim.grace_period()).as_str()]
}

/// The `reason` and `consolidation_type` labels of a move of so many nodes.
fn kind(reason: DisruptionReason, nodes: usize) -> [&'static str; 2] {
    match reason {
        DisruptionReason::Unhealthy => ["unhealthy", ""],
        DisruptionReason::Empty => ["empty", "empty"],
        DisruptionReason::Drifted => ["drifted", ""],
        DisruptionReason::Underutilized => ["underutilized", if nodes > 1 { "multi" } else { "single" }],
    }
}

/// The `reason` label of a move and of its claims.
pub(crate) fn reason_label(reason: DisruptionReason) -> &'static str {
    kind(reason, 0)[0]
}

/// The `decision`, `reason` and `consolidation_type` labels of a move.
#[derive(Clone, Copy)]
pub(crate) struct MoveLabels([&'static str; 3]);

impl MoveLabels {
    pub(crate) fn new(decision: &'static str, reason: DisruptionReason, sources: usize) -> Self {
        let [reason, kind] = kind(reason, sources);
        Self([decision, reason, kind])
    }
}

impl DisruptionMetrics {
    pub(crate) fn new(make: &MetricBuilder) -> prometheus::Result<Self> {
        const MOVE: [&str; 3] = ["decision", "reason", "consolidation_type"];
        const POOL: [&str; 2] = ["nodepool", "reason"];
        const SCORED: [&str; 3] = ["decision", "nodepool", "policy"];
        const DISRUPTED: [&str; 5] =
            ["nodepool", "capacity_type", "reason", "consolidation_policy", "termination_mode"];
        let scores = HistogramOpts::new("karpenter_consolidation_score", "The scores of moves in Balanced pools.");
        let savings =
            Opts::new("tenon_saved_dollars_per_hour_total", "What moves of pods have taken off the hourly bill.");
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
                "Moves that their validation, an edit or a restart cancelled.",
                &MOVE[2..],
            )?,
            timeouts: make.counters(
                "karpenter_voluntary_disruption_consolidation_timeouts_total",
                "Searches that reached their limit of work.",
                &MOVE[2..],
            )?,
            scored: make.counters("karpenter_consolidation_moves_total", "Moves that Balanced has judged.", &SCORED)?,
            scores: make.add(HistogramVec::new(scores.buckets(SCORE_BUCKETS.into()), &SCORED))?,
            evaluation_duration: make.durations(
                "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
                "The time that a decision took.",
                &MOVE[1..],
            )?,
            surges: make
                .register(IntCounter::new("tenon_surges_total", "Deployments scaled up to move a sole replica."))?,
            eligible: make.gauges("karpenter_voluntary_disruption_eligible_nodes", "Nodes free to go.", &POOL[1..])?,
            allowed: make.gauges("karpenter_nodepools_allowed_disruptions", "The size of the budget.", &POOL)?,
            consuming: make.gauges("karpenter_nodepools_nodes_consuming_budgets", "Nodes that use it.", &POOL)?,
            halted: make.gauges("tenon_disruption_halted", "Whether a failure or the breaker stops moves.", &POOL)?,
            savings: make.add(CounterVec::new(savings, &POOL))?,
            pods_evicted: make.counters("tenon_pods_evicted_total", "Evictions that were accepted.", &POOL)?,
            pods_drained: make.counters("karpenter_pods_drained_total", "Pods evicted or deleted.", &POOL[1..])?,
            nodes_drained: make.counters("karpenter_nodes_drained_total", "Drains that have ended.", &POOL[..1])?,
            claims_disrupted: make.counters(
                "karpenter_nodeclaims_disrupted_total",
                "NodeClaims that the controller chose to delete.",
                &DISRUPTED,
            )?,
            pods_disrupted: make.counters(
                "karpenter_pods_disruption_initiated_total",
                "The pods of those NodeClaims that need another node.",
                &DISRUPTED,
            )?,
            terminated_first: make.counters(
                "karpenter_voluntary_disruption_terminate_first_decisions_total",
                "Moves begun that delete a node before its replacement.",
                &["nodepool", "reason", "terminate_first_reason"],
            )?,
            repaired: make.counters(
                "karpenter_nodeclaims_unhealthy_disrupted_total",
                "NodeClaims that repair deleted.",
                &["condition", "nodepool", "capacity_type", "image_id", "termination_mode"],
            )?,
        })
    }

    pub(crate) fn count_search(&self, decision: &Decision, seconds: f64) {
        let labels = decision.moves.first().map_or(["", ""], |first| kind(first.reason, first.remove.len()));
        self.evaluation_duration.with_label_values(&labels).observe(seconds);
        decision.rejected.iter().for_each(|score| self.count_score("rejected", score));
        for (phase, label) in [(SearchPhase::Singles, "single"), (SearchPhase::Sets, "multi")] {
            self.timeouts.with_label_values(&[label]).inc_by((decision.cut_short == Some(phase)).into());
        }
    }

    pub(crate) fn count_score(&self, decision: &str, score: &Score) {
        let labels = [decision, &score.pool, "Balanced"];
        self.scored.with_label_values(&labels).inc();
        self.scores.with_label_values(&labels).observe(score.value);
    }

    /// `pools` are those of its sources.
    pub(crate) fn count_decision(&self, MoveLabels([decision, reason, kind]): MoveLabels, pools: BTreeSet<&str>) {
        self.decisions.with_label_values(&[decision, reason, kind]).inc();
        pools.iter().for_each(|pool| self.pool_decisions.with_label_values(&[decision, reason, kind, pool]).inc());
    }

    pub(crate) fn count_terminate_first(&self, pool: &str, reason: DisruptionReason, why: TerminateFirst) {
        self.terminated_first.with_label_values(&[pool, reason_label(reason), why.as_str()]).inc();
    }

    pub(crate) fn count_repair(&self, claim: &NodeClaim, condition: &str, mode: TerminationMode) {
        let image = claim.status.as_ref().and_then(|status| status.image_id.as_deref()).unwrap_or_default();
        let labels = [condition, claim.pool(), claim.label(keys::CAPACITY_TYPE), image, mode.as_str()];
        self.repaired.with_label_values(&labels).inc();
    }

    pub(crate) fn count_undo(&self, MoveLabels(labels): MoveLabels, is_failure: bool) {
        if is_failure {
            self.failures.with_label_values(&labels).inc();
        } else {
            self.rejections.with_label_values(&labels[2..]).inc();
        }
    }
}
