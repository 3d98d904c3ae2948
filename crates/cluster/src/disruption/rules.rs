//! A pool's `spec.disruption`.

use std::time::Duration;

use jiff::Timestamp;
use tenon_api::{ConsolidationPolicy, Disruption, DisruptionReason, NodePool};
use tenon_disruption::{Allowance, Budget, Cause, Policy};

#[derive(Debug)]
pub(crate) struct RulesRecord {
    stated: Disruption,
    pub(super) policy: Policy,
    pub(super) consolidate_after: Duration,
    /// Or the field that cannot be read, and why.
    pub(super) budgets: Result<Vec<Budget>, String>,
}

impl PartialEq for RulesRecord {
    fn eq(&self, other: &Self) -> bool {
        self.stated == other.stated
    }
}

impl RulesRecord {
    pub(crate) fn read(pool: &NodePool) -> Self {
        let stated = pool.spec.disruption.clone();
        let consolidate_after = stated.consolidate_after.duration().ok().flatten();
        let read =
            |(index, stated)| budget(stated).map_err(|cause| format!("spec.disruption.budgets[{index}].{cause}"));
        Self {
            policy: match stated.consolidation_policy {
                _ if consolidate_after.is_none() => Policy::Never,
                ConsolidationPolicy::WhenEmpty => Policy::WhenEmpty,
                ConsolidationPolicy::WhenEmptyOrUnderutilized => Policy::WhenEmptyOrUnderutilized,
                ConsolidationPolicy::Balanced => Policy::Balanced,
            },
            consolidate_after: consolidate_after.unwrap_or_default(),
            budgets: stated.budgets.iter().enumerate().map(read).collect(),
            stated,
        }
    }

    /// One budget that cannot be read allows nothing, as it may have been meant to.
    pub(super) fn allowance(&self, now: Timestamp, nodes: usize, used: usize) -> Allowance {
        self.budgets.as_ref().map_or(Allowance::NONE, |budgets| Allowance::new(budgets, now, nodes, used))
    }

    /// When the next window opens or closes.
    pub(super) fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.budgets.iter().flatten().filter_map(|budget| budget.next_change(now)).min()
    }
}

fn budget(stated: &tenon_api::Budget) -> Result<Budget, String> {
    let cause = |reason: &DisruptionReason| match reason {
        DisruptionReason::Empty => Cause::Empty,
        DisruptionReason::Drifted => Cause::Drifted,
        DisruptionReason::Underutilized => Cause::Underutilized,
    };
    let duration = stated.duration.as_ref().map(|text| text.duration()).transpose();
    let window = match (stated.schedule.as_deref(), duration.map_err(|cause| format!("duration: {cause}"))?.flatten()) {
        (Some(_), None) => return Err("duration: a schedule needs one".into()),
        (schedule, duration) => schedule.zip(duration),
    };
    let causes = stated.reasons.as_ref().map(|reasons| reasons.iter().map(cause).collect());
    Budget::new(&stated.nodes, causes, window).map_err(|cause| cause.to_string())
}
