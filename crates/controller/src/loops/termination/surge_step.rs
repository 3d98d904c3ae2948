//! Decides what a drain does next for a sole replica that consents to a surge.
//!
//! The steps are those of a move's surge. But the node must go, so a surge that fails leaves the pod to be evicted as
//! any other is.

use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::{DrainSurge, PodInfo};
use tenon_model::disruption::Eviction;
use tenon_runtime::{after, between};

use super::memory::SurgeMemory;
use crate::writer::surge::{Count, Eligibility, READ_INTERVAL, REFUSAL_RECHECK};

/// Between an eviction and the scaling back, in either order. A ReplicaSet that had seen only the second would remove the
/// other pod too.
pub(super) const CHANGE_SEEN: Duration = Duration::from_secs(2);
/// For a pod that its PodDisruptionBudget still keeps. To try sooner would be to fight a GitOps tool.
const RETRY_AFTER: Duration = Duration::from_hours(12);

/// The first two end the pod's turn. Each of the others leads to a further step.
pub(super) enum SurgeStep {
    Evict,
    /// Why the pod is not evicted yet, in a sentence.
    Wait(String),
    /// Tells the pod why it gets no surge, with the cause that the index has if this has none.
    Refuse(Option<String>),
    ReadEligibility,
    /// Writes the surge on the claim, so that any leader can end it.
    Record(DrainSurge),
    ReadCount(DrainSurge),
    ScaleUp(DrainSurge),
    /// With the cause, as a clause.
    GiveUp(DrainSurge, String),
}

/// What is known of a pod whose turn it is to be evicted.
pub(super) struct Observed<'a> {
    pub(super) pod: &'a PodInfo,
    /// What the claim has for this pod.
    pub(super) record: Option<DrainSurge>,
    pub(super) memory: SurgeMemory,
    /// `NotYet` too while a move surges the pod.
    pub(super) eviction: Eviction,
    /// Whether the node can wait for a surge.
    pub(super) has_time: bool,
    /// How long a second replica may take to be Ready.
    pub(super) timeout: Duration,
    pub(super) now: Timestamp,
}

impl Observed<'_> {
    pub(super) fn first_step(&self) -> SurgeStep {
        match self.current_record().cloned() {
            Some(DrainSurge { failed_at: Some(at), .. }) if self.is_within(Some(at), CHANGE_SEEN) => {
                self.after_giving_up()
            }
            Some(DrainSurge { failed_at: Some(_), .. }) => SurgeStep::Evict,
            Some(surge) if self.is_overdue() => {
                let patience = self.patience();
                let cause =
                    format!("its second replica has not been available, or its eviction allowed, within {patience:?}");
                SurgeStep::GiveUp(surge, cause)
            }
            _ if !self.has_time => SurgeStep::Evict,
            Some(surge) => self.follow(surge),
            None => self.begin(),
        }
    }

    fn begin(&self) -> SurgeStep {
        match self.eviction {
            Eviction::Plain => SurgeStep::Evict,
            Eviction::OfSoleReplica => SurgeStep::Refuse(None),
            Eviction::NotYet => self.await_deployment(),
            // A pod that its budget keeps is asked about every second, for as long as that lasts.
            Eviction::AfterSurge if self.is_within(self.memory.refused_at, REFUSAL_RECHECK) => SurgeStep::Evict,
            Eviction::AfterSurge if self.is_within(self.memory.read_at, READ_INTERVAL) => self.await_deployment(),
            Eviction::AfterSurge => SurgeStep::ReadEligibility,
        }
    }

    /// The count is read once more when the second replica has become available.
    fn follow(&self, surge: DrainSurge) -> SurgeStep {
        let read_at = self.memory.read_at;
        if self.is_within(read_at, READ_INTERVAL) && read_at >= self.available_since(&surge) {
            return self.await_second(&surge);
        }
        SurgeStep::ReadCount(surge)
    }

    pub(super) fn after_eligibility(&self, eligibility: Eligibility) -> SurgeStep {
        match eligibility {
            Eligibility::Changing => self.await_deployment(),
            Eligibility::Refused(cause) => SurgeStep::Refuse(Some(cause)),
            Eligibility::Eligible(deployment) => {
                let replica_set = self.pod.workload.as_ref().map(|it| it.uid.to_string()).unwrap_or_default();
                SurgeStep::Record(DrainSurge { deployment, replica_set, began: self.now, failed_at: None })
            }
        }
    }

    /// Whoever else changes the count has the last word.
    pub(super) fn after_count(&self, surge: DrainSurge, count: Count) -> SurgeStep {
        match count {
            Count::Unscaled if self.needs_second(&surge) => SurgeStep::ScaleUp(surge),
            Count::Unscaled | Count::Scaled | Count::Edited => self.await_second(&surge),
            Count::Reset | Count::Foreign => {
                let cause = format!("someone else has changed {}", surge.deployment);
                SurgeStep::GiveUp(surge, cause)
            }
        }
    }

    pub(super) fn after_giving_up(&self) -> SurgeStep {
        SurgeStep::Wait(format!("the surge of pod {} is being given up", self.pod))
    }

    pub(super) fn after_error(&self) -> SurgeStep {
        self.wait_unless_overdue(format!("waiting to surge pod {}", self.pod))
    }

    pub(super) fn await_second(&self, surge: &DrainSurge) -> SurgeStep {
        if !self.needs_second(surge) {
            return SurgeStep::Evict;
        }
        let (deployment, pod) = (&surge.deployment, self.pod);
        SurgeStep::Wait(format!("waiting for a second replica of {deployment} before pod {pod} is evicted"))
    }

    /// A pod that has waited for its Deployment in vain may still get its surge later.
    fn await_deployment(&self) -> SurgeStep {
        let pod = self.pod;
        self.wait_unless_overdue(format!(
            "pod {pod} is the last Ready one of its Deployment, which is rolling or scaling"
        ))
    }

    fn wait_unless_overdue(&self, why: String) -> SurgeStep {
        if self.is_overdue() { SurgeStep::Evict } else { SurgeStep::Wait(why) }
    }

    /// A pod that is no longer Ready has no service to keep up.
    fn needs_second(&self, surge: &DrainSurge) -> bool {
        self.pod.ready && self.available_since(surge).is_none()
    }

    fn available_since(&self, surge: &DrainSurge) -> Option<Timestamp> {
        let min_ready = Duration::from_secs(surge.deployment.min_ready_seconds);
        self.memory.second_ready_since.map(|since| after(since, min_ready)).filter(|at| *at <= self.now)
    }

    fn current_record(&self) -> Option<&DrainSurge> {
        self.record.as_ref().filter(|it| it.failed_at.is_none() || self.is_within(it.failed_at, RETRY_AFTER))
    }

    fn patience(&self) -> Duration {
        let min_ready_seconds = self.current_record().map_or(0, |it| it.deployment.min_ready_seconds);
        self.timeout.saturating_add(Duration::from_secs(min_ready_seconds))
    }

    /// A second replica that is Ready gets the time for an eviction, however long no controller has run.
    fn is_overdue(&self) -> bool {
        let since = match self.current_record() {
            Some(surge) => self.memory.second_ready_since.map_or(surge.began, |ready| ready.max(surge.began)),
            None => self.memory.asked_at,
        };
        self.now >= after(since, self.patience())
    }

    fn is_within(&self, at: Option<Timestamp>, span: Duration) -> bool {
        at.is_some_and(|at| between(at, self.now) < span)
    }
}
