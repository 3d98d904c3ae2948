//! Which of a source's pods a move may take next without leaving a workload short of Ready pods.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::{PodInfo, ReadyCount, Workload};
use tenon_model::disruption::Eviction;
use tenon_runtime::between;

use super::memory::Memory;
use super::observed::Unready;
use crate::state::State;
use crate::state::move_state::{BatchPod, MoveState, ReadyBefore};
use crate::state::slow_start;
use crate::writer::surge::Eligibility;

/// A pod that has had no node, or no running container, for longer than this is taken to be broken.
const LONGEST_PENDING: Duration = Duration::from_mins(5);

/// A pod's owner and what that had before the eviction, if the pod was Ready.
fn before(pod: &BatchPod) -> Option<(Arc<Workload>, ReadyCount)> {
    Some((pod.successor()?.workload, pod.ready.as_ref()?.count()))
}

/// The same, if the owner has not got back to that.
pub(super) fn short_owner(state: &State, pod: &BatchPod) -> Option<(Arc<Workload>, ReadyCount)> {
    before(pod).filter(|(workload, before)| state.index.ready_count(workload).is_short_of(*before))
}

/// The workload of a pod that was Ready, and its newest pod that is not.
pub(super) fn describe(state: &State, workload: &Workload, evicted: &BatchPod) -> Unready {
    let pod = state.index.starting_pod(workload).or_else(|| state.index.waiting_pod(workload));
    Unready {
        evicted: evicted.uid.clone(),
        workload: workload.to_string(),
        pod: pod.map_or_else(|| format!("{}/{}", evicted.namespace, evicted.name), ToString::to_string),
        node: pod.and_then(|pod| pod.node.as_deref()).unwrap_or("(none)").into(),
        start_time: evicted.start_time(),
    }
}

/// Makes a move's next batch.
pub(super) struct Batcher<'a> {
    pub(super) state: &'a State,
    pub(super) moved: &'a MoveState,
    pub(super) memory: &'a Memory,
    pub(super) now: Timestamp,
}

impl Batcher<'_> {
    /// The start of `line` up to the first pod that must wait, and why that must. The replay has assumed this order.
    pub(super) fn next_batch<'p>(&self, line: impl Iterator<Item = &'p PodInfo>) -> (Vec<BatchPod>, Option<String>) {
        let (mut batch, mut held) = (Vec::new(), None);
        for pod in line {
            held = self.why_held(pod, &batch);
            if held.is_some() {
                break;
            }
            batch.push(self.record(pod));
        }
        // The room of the other pods would not be known any more by the time that a second replica is Ready.
        if batch.iter().any(|pod| pod.surge.is_some()) {
            batch.retain(|pod| pod.surge.is_some());
        }
        (batch, held)
    }

    /// What the other moves have taken, or are about to.
    fn others(&self) -> impl Iterator<Item = &MoveState> {
        self.state.moves.values().map(|live| live.newest()).filter(|other| other.id != self.moved.id)
    }

    fn why_held(&self, pod: &PodInfo, batch: &[BatchPod]) -> Option<String> {
        let index = &self.state.index;
        let workload = pod.workload.as_ref().filter(|_| pod.ready)?;
        let is_replica = |other: &&BatchPod| match other.ready.as_ref().map(|it| it.deployment.as_deref()) {
            None => false,
            Some(None) => other.successor().is_some_and(|it| it.workload == *workload),
            Some(deployment) => *other.namespace == *pod.namespace && deployment == pod.deployment(),
        };
        let is_short = |other: &&BatchPod| short_owner(self.state, other).is_some();
        let awaited = |moved| awaits_ready(moved).iter().filter(is_replica).filter(is_short).count();
        let has_shortfall = self.state.backoffs.shortfalls.get(workload).is_some_and(|it| it.lasts(workload, index));
        if awaited(self.moved) > 0 || has_shortfall {
            return Some(format!("the pods of {workload} that were moved before are not Ready"));
        }
        match index.eviction_of(pod) {
            Eviction::NotYet => return Some(format!("pod {pod} is the last Ready one of its Deployment")),
            Eviction::OfSoleReplica if self.has_starting_replica(pod, workload) => {
                return Some(format!("pod {pod} is the last Ready one of {workload}, and another is starting"));
            }
            _ => {}
        }

        // All moves together take half of a workload's Ready pods at most, or one.
        let in_batches: Vec<_> = self.others().flat_map(MoveState::batch).chain(batch).filter(is_replica).collect();
        let is_still_ready = |other: &&&BatchPod| self.state.pod_of(other).is_some_and(|it| it.ready && it.is_active());
        let taken = in_batches.len() + self.others().map(awaited).sum::<usize>();
        let left =
            (index.ready_replicas(workload) as usize).saturating_sub(in_batches.iter().filter(is_still_ready).count());
        (taken >= ((left + taken) / 2).max(1)).then(|| format!("other pods of {workload} are being moved"))
    }

    /// Whether another of the workload's pods is too young to be Ready, as after an interruption or an expiry.
    fn has_starting_replica(&self, pod: &PodInfo, workload: &Workload) -> bool {
        let index = &self.state.index;
        let usual = slow_start::allowance(index.start_time(pod));
        index.starting_pod(workload).into_iter().chain(index.waiting_pod(workload)).any(|other| {
            let is_pending = other.node.is_none() || other.has_not_started;
            between(other.created_at, self.now) < if is_pending { usual.max(LONGEST_PENDING) } else { usual }
        })
    }

    /// Other moves may be waiting for pods of the same workload, which count as its own already.
    fn record(&self, pod: &PodInfo) -> BatchPod {
        let index = &self.state.index;
        let bound = |workload: &Workload| {
            let awaited = self.others().flat_map(MoveState::batch).filter_map(BatchPod::successor);
            let awaited = awaited.filter(|successor| *successor.workload == *workload).map(|successor| successor.bound);
            awaited.fold(index.bound_pods(workload), u32::max)
        };
        let ready = pod.workload.as_ref().filter(|_| pod.ready).map(|workload| {
            let awaited = self.others().flat_map(MoveState::taken).filter_map(before);
            let awaited = awaited.filter(|(other, _)| other == workload).map(|(_, count)| count);
            let ReadyCount { ready, unready } = awaited.fold(index.ready_count(workload), ReadyCount::stricter);
            let deployment = pod.deployment().map(Into::into);
            ReadyBefore { ready, unready, start_seconds: index.start_time(pod).as_secs(), deployment }
        });
        let surge = match self.memory.eligibility.get(&pod.uid) {
            Some(Eligibility::Eligible(surge)) if index.eviction_of(pod) == Eviction::AfterSurge => Some(surge.clone()),
            _ => None,
        };
        BatchPod { ready, surge, ..BatchPod::of(pod, bound) }
    }
}

pub(super) fn awaits_ready(moved: &MoveState) -> &[BatchPod] {
    moved.drain.as_ref().map_or(&[], |drain| &drain.awaits_ready)
}
