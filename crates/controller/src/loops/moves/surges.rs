//! What a move sees of the surge of its sole replicas, and the requests that it makes for that.

use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::PodInfo;
use tenon_model::disruption::Eviction;
use tenon_runtime::Requeue;

use super::memory::{BatchMemory, Memory};
use super::observed::{SecondReplica, SurgedPod, Surging};
use super::readiness;
use super::undo_reason::UndoReason;
use crate::error::Error;
use crate::services::Services;
use crate::state::State;
use crate::state::move_state::{BatchPod, MovePhase, MoveState};
use crate::writer::surge::{self, Eligibility, REFUSAL_RECHECK};

/// The sole replicas that the move has yet to surge: those of all its sources before it begins, and then those of one.
fn to_surge(state: &State, moved: &MoveState) -> Vec<PodInfo> {
    let sources = match moved.phase {
        MovePhase::Validating if !moved.skips_drain() => &moved.sources[..],
        MovePhase::Draining { source } => moved.sources.get(source..=source).unwrap_or_default(),
        _ => &[],
    };
    let nodes = sources.iter().flat_map(|claim| state.index.nodes_of_claim(claim));
    let pods = nodes.flat_map(|node| state.index.pods_on(&node));
    pods.filter(|pod| pod.consents_to_surge && state.index.eviction_of(pod) == Eviction::AfterSurge).collect()
}

/// See [`Observed::may_surge`](super::observed::Observed::may_surge).
pub(super) fn may_surge(state: &State, moved: &MoveState, memory: &Memory) -> Option<Result<(), UndoReason>> {
    if let Some(refusal) = &memory.surge_refusal {
        return Some(Err(refusal.clone()));
    }
    for pod in to_surge(state, moved) {
        if *memory.eligibility.get(&pod.uid)? == Eligibility::Changing {
            return Some(Err(UndoReason::Unsettled(pod.to_string())));
        }
    }
    Some(Ok(()))
}

/// `is_evicted` tells the pods of the batch that have been.
pub(super) fn observe(
    state: &State,
    moved: &MoveState,
    memory: &mut Memory,
    is_evicted: impl Fn(&BatchPod, &BatchMemory) -> bool,
    now: Timestamp,
) -> Surging {
    let mut surging = Surging {
        read_at: memory.counts.as_ref().map(|(at, _)| *at),
        is_eviction_seen: true,
        scale_refusal: memory.batch.scale_refusal.clone(),
        is_scaled_back: memory.batch.is_scaled_back,
        ..Surging::default()
    };
    for (place, pod) in moved.batch().iter().enumerate() {
        let Some((surge, successor)) = pod.surge.as_ref().zip(pod.successor()) else { continue };
        let (workload, pods) = (&successor.workload, state.index.ready_count(&successor.workload));
        if is_evicted(pod, &memory.batch) {
            surging.is_eviction_seen &= pods.ready + pods.unready > 1;
            surging.has_third_pod |= surging.is_scaled_back
                && (state.index.bound_pods(workload) > 1 || state.index.has_other_stopping_pod(workload, &pod.uid()));
            continue;
        }
        let since = &mut memory.batch.second_ready_since;
        let second = if pods.ready > 1 {
            SecondReplica::ReadySince(*since.entry(pod.uid()).or_insert(now))
        } else {
            since.remove(&pod.uid());
            match (state.index.waiting_pod(workload), state.index.starting_pod(workload)) {
                (Some(pending), _) => SecondReplica::Pending(pending.to_string()),
                (None, Some(_)) => SecondReplica::Starting(readiness::describe(state, workload, pod)),
                (None, None) => SecondReplica::Missing,
            }
        };
        let count = memory.counts.as_ref().and_then(|(_, counts)| counts.get(place).copied());
        let min_ready = Duration::from_secs(surge.min_ready_seconds);
        let start_time = pod.start_time();
        surging.running.push(SurgedPod { deployment: surge.to_string(), count, min_ready, start_time, second });
    }
    surging
}

/// Reads the batch's Deployments, or those of the pods that are yet to be surged.
pub(super) async fn read(services: &Services, moved: &MoveState, memory: &mut Memory) -> Result<(), Error> {
    let (client, began, mut counts) = (services.writer.client(), services.clock.now(), Vec::new());
    for surge in moved.surges() {
        counts.push(surge::count(&services.writer, surge).await?);
    }
    memory.counts = Some((began, counts));
    let pods = to_surge(&services.state.lock(), moved);
    for pod in pods {
        let eligibility = surge::eligibility(&client, &pod).await?;
        if let Some((workload, Eligibility::Refused(cause))) = pod.workload.as_ref().zip(Some(&eligibility)) {
            // The move was weighed with a surge, so it is decided again without one.
            services.state.lock().index.set_surge_refusal(workload, Some(cause.clone()));
            surge::report_refusal(&services.writer, &pod, cause);
            memory.surge_refusal = Some(UndoReason::CannotSurge { pod: pod.to_string(), cause: cause.clone() });
        }
        memory.eligibility.insert(pod.uid, eligibility);
    }
    Ok(())
}

pub(super) async fn scale_up(services: &Services, moved: &MoveState, memory: &mut Memory) -> Result<(), Error> {
    memory.counts = None;
    for (pod, surge) in moved.batch().iter().filter_map(|pod| Some((pod, pod.surge.as_ref()?))) {
        let found = services.state.lock().pod_of(pod);
        if let Err(cause) = surge::scale_up(&services.writer, surge, found.as_ref()).await? {
            memory.batch.scale_refusal = Some(UndoReason::SurgeFailed { deployment: surge.to_string(), cause });
            break;
        }
    }
    Ok(())
}

/// Forgets the refusals that no longer hold, as after an autoscaler was removed or the rights were granted.
pub(super) async fn recheck_refusals(services: &Services) -> Result<Requeue, Error> {
    let refused = services.state.lock().index.refused_surges();
    for (workload, pod) in &refused {
        let eligibility = match pod {
            Some(pod) => Some(surge::eligibility(&services.writer.client(), pod).await?),
            None => None,
        };
        let cause = if let Some(Eligibility::Refused(cause)) = eligibility { Some(cause) } else { None };
        services.state.lock().index.set_surge_refusal(workload, cause);
    }
    Ok(if refused.is_empty() { Requeue::Never } else { Requeue::After(REFUSAL_RECHECK) })
}
