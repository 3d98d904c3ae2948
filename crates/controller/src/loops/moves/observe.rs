//! Gathers what the state and this leader's memory show of a move.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use tenon_api::NodeClaim;
use tenon_api::names::condition::{DISRUPTION_REASON, DRIFTED, INITIALIZED, INSTANCE_TERMINATING};
use tenon_cluster::{AwaitedSuccessor, PdbInfo, PodInfo, ReadyCount, Workload};
use tenon_disruption::check_protections;
use tenon_model::disruption::DisruptionReason;
use tenon_model::{Resources, keys};

use super::memory::{BatchMemory, Memory};
use super::observed::{Evicted, MissingSuccessor, Observed, Refusal, Replacement, ReplacementStatus, Source};
use super::readiness::{Batcher, awaits_ready, describe, short_owner};
use super::{surges, workloads};
use crate::objects::{ClaimExt, NodeExt, ObjectExt};
use crate::services::Services;
use crate::state::State;
use crate::state::move_state::{BatchPod, MovePhase, MoveState};
use crate::writer::drain::{self, Policy, Step};

/// All but the replay, which is made elsewhere.
pub(super) fn observe(services: &Services, moved: &MoveState, memory: &mut Memory) -> Observed {
    let mut state = services.state.lock();
    state.index.update_overlays(|class| services.cloud.catalog(class));
    let (state, now) = (&*state, services.clock.now());
    let observer = Observer { services, state, moved, now };
    let uses_budget = |name: &String| state.claims.get(name).is_some_and(|claim| !claim.is(INSTANCE_TERMINATING));
    let is_launching = moved.phase == MovePhase::Launching;
    let replacements = moved.replacements.iter().filter(|_| is_launching);
    let refusal = moved.batch().iter().find_map(|pod| memory.batch.evictor.refusal(&pod.uid()));
    let refusal = refusal.map(|it| Refusal { cause: it.cause.clone(), count: it.count, retry_at: it.retry_at });
    let source = |name: &String| Some(observer.source(&*state.not_deleting(name)?, memory));
    let sources = moved.sources.iter().map(source).collect();
    let unready = unready(state, moved, &memory.batch).map(|(pod, workload, _)| describe(state, &workload, pod));
    Observed {
        unready: unready.collect(),
        may_surge: surges::may_surge(state, moved, memory),
        surging: surges::observe(state, moved, memory, |pod, batch| is_evicted(state, pod, batch), now),
        current_since: state.watches.current_since(),
        timeout: services.settings.move_timeout,
        has_plan: state.moves.get(&moved.id).is_some_and(|live| live.plan.is_some()),
        sources,
        uses_budget: moved.sources.iter().any(uses_budget),
        full_pool: observer.full_pool(),
        is_finished: memory.is_finished,
        replacements: replacements.map(|name| observer.replacement(name, memory.has_created)).collect(),
        replay: None,
        inspection: memory.inspection.clone(),
        evicted: observer.evicted(&mut memory.batch),
        refusal,
    }
}

/// The successors of the batch's evicted pods whose workloads have fewer bound pods than they had and want, each with
/// the pod that it follows.
pub(super) fn missing<'a>(
    state: &State,
    moved: &'a MoveState,
    memory: &BatchMemory,
) -> Vec<(&'a BatchPod, AwaitedSuccessor)> {
    let evicted = moved.batch().iter().filter(|pod| pod.surge.is_none() && is_evicted(state, pod, memory));
    let awaited = evicted.filter_map(|pod| {
        let successor = pod.successor()?;
        let wanted = memory.wanted.get(&successor.workload).map_or(successor.bound, |it| successor.bound.min(*it));
        Some((pod, AwaitedSuccessor { bound: wanted, ..successor }))
    });
    awaited.filter(|(_, successor)| state.index.bound_pods(&successor.workload) < successor.bound).collect()
}

/// The evicted pods that were Ready and whose workloads have not got back to what they had, each with both of those.
pub(super) fn unready<'a>(
    state: &State,
    moved: &'a MoveState,
    memory: &BatchMemory,
) -> impl Iterator<Item = (&'a BatchPod, Arc<Workload>, ReadyCount)> {
    let evicted = moved.batch().iter().filter(|pod| is_evicted(state, pod, memory)).chain(awaits_ready(moved));
    evicted.filter_map(|pod| short_owner(state, pod).map(|(workload, before)| (pod, workload, before)))
}

fn is_evicted(state: &State, pod: &BatchPod, memory: &BatchMemory) -> bool {
    memory.evictor.has_removed(&pod.uid()) || !state.pod_of(pod).is_some_and(|pod| pod.is_active())
}

struct Observer<'a> {
    services: &'a Services,
    state: &'a State,
    moved: &'a MoveState,
    now: Timestamp,
}

impl Observer<'_> {
    fn source(&self, claim: &NodeClaim, memory: &Memory) -> Source {
        let (state, reason) = (self.state, self.moved.reason);
        let can_be_forced = reason == DisruptionReason::Drifted && claim.spec.termination_grace_period.is_some();
        let source = Source { is_drifted: claim.is(DRIFTED), can_be_forced, ..Source::default() };
        // A Node that is gone or being deleted has nothing left for a move to do.
        let node = state.nodes_of(claim.name()).into_iter().find(|node| !node.is_deleting());
        let Some((node, candidate)) = node.zip(state.index.candidate(claim.name(), self.now)) else {
            return Source { is_tainted: true, is_empty: true, ..source };
        };

        let pods = state.index.pods_on(node.name());
        let began = self.moved.drain.as_ref().map(|drain| drain.began);
        let steps = drain::next_steps(&pods, Policy::InBatches { allocatable: &allocatable(&node), began }, self.now);
        let of_step = |wanted: Step| steps.iter().filter(move |(_, step)| *step == wanted).map(|(pod, _)| *pod);
        let came_back: Vec<_> = of_step(Step::CameBack).collect();
        let (next_batch, held) =
            Batcher { state, moved: self.moved, memory, now: self.now }.next_batch(of_step(Step::Evict));
        // The condition is the last write of the tainting.
        let needs_condition = self.moved.is_beginning() || self.moved.is_closing();
        Source {
            is_tainted: match self.moved.is_waiting(claim.name()) {
                true => node.is_closed(),
                false => node.has_taint(keys::DISRUPTED_TAINT) && (!needs_condition || claim.is(DISRUPTION_REASON)),
            },
            is_healthy: candidate.repair.is_none(),
            is_wanted: candidate.is_nominated,
            protection: check_protections(&candidate, reason, &self.services.settings.disruption)
                .err()
                .or_else(|| super::rollout::blocker(state, self.moved, claim)),
            needs_force: can_be_forced && (candidate.protected_pod.is_some() || candidate.unowned_pod.is_some()),
            is_empty: !pods.iter().any(|pod| pod.is_reschedulable() && pod.is_active() && pod.has_weight()),
            next_batch,
            held,
            remaining: steps.len() - came_back.len(),
            came_back: self.would_be_lost(&came_back).map(ToString::to_string),
            ..source
        }
    }

    fn full_pool(&self) -> Option<String> {
        let MovePhase::AwaitingBudget { source } = self.moved.phase else { return None };
        let claim = self.state.not_deleting(self.moved.sources.get(source)?)?;
        let allowed = self.state.index.pool_budgets(self.now).get(claim.pool())?.allowed;
        // Such sources of other moves count as going too. If the budget has shrunk, the oldest move goes first.
        let waits_behind = |other: &&Arc<MoveState>| {
            let MovePhase::AwaitingBudget { source } = other.phase else { return false };
            let next = other.sources.get(source).and_then(|name| self.state.not_deleting(name));
            next.is_some_and(|it| it.pool() == claim.pool())
                && (other.began, &other.id) > (self.moved.began, &self.moved.id)
        };
        let behind = self.state.moves.values().map(|live| &live.state).filter(waits_behind).count();
        (allowed.excess(self.moved.reason) > behind).then(|| claim.pool().into())
    }

    /// Pods that tolerate the taint can only be deleted together, once their Node is gone, so their budgets must spare
    /// them all. Any other pod is back because it names the node.
    fn would_be_lost<'p>(&self, came_back: &[&'p PodInfo]) -> Option<&'p PodInfo> {
        // A budget's status may not have caught up with the last eviction's successor.
        let can_spare = |pdb: &PdbInfo| pdb.allowed.max(u32::from(!pdb.never_allows));
        let pinned = came_back.iter().copied().find(|pod| !pod.tolerates_disruption());
        pinned.or_else(|| Some(self.state.index.first_beyond_pdbs(came_back.iter().copied(), can_spare)?.0))
    }

    fn replacement(&self, name: &str, has_created: bool) -> Replacement {
        let claim = self.state.replacements_of(self.moved).into_iter().find(|claim| claim.name() == name);
        let status = match (&claim, self.state.launches.refused_replacements.get(name)) {
            (Some(claim), _) => self.awaited_of(claim).map_or(ReplacementStatus::Ready, ReplacementStatus::Starting),
            (None, Some(refusal)) if refusal.is_sold_out => ReplacementStatus::SoldOut(refusal.cause.clone()),
            (None, Some(refusal)) => ReplacementStatus::Gone(format!("could not be launched: {}", refusal.cause)),
            (None, None) if !has_created && self.state.claims.get(name).is_none() => ReplacementStatus::Draft,
            (None, None) => ReplacementStatus::Gone("could not be created, or has been deleted".into()),
        };
        let price = claim.and_then(|claim| self.services.price(self.state, &claim)).map(|it| it.effective().dollars());
        Replacement { claim: name.into(), status, price }
    }

    /// What a replacement has yet to be before the sources' pods can run on it.
    fn awaited_of(&self, replacement: &NodeClaim) -> Option<String> {
        let index = &self.state.index;
        let Some(target) = index.nodes_of_claim(replacement.name()).pop().filter(|_| replacement.is(INITIALIZED))
        else {
            return Some("initialized".into());
        };
        let mut sources = self.moved.sources.iter().flat_map(|claim| index.nodes_of_claim(claim));
        sources.find_map(|source| index.missing_volume_support(&source, &target)).map(|what| format!("given {what}"))
    }

    fn evicted(&self, memory: &mut BatchMemory) -> Option<Evicted> {
        let (state, now) = (self.state, self.now);
        let evicted: Vec<_> = self.moved.batch().iter().filter(|pod| is_evicted(state, pod, memory)).collect();
        let left: Vec<_> = evicted.iter().filter_map(|pod| state.pod_of(pod)).filter(|pod| !pod.finished).collect();
        if evicted.is_empty() {
            return None;
        }
        let at = memory.evicted.filter(|(count, _)| *count == evicted.len()).map_or(now, |(_, at)| at);
        memory.evicted = Some((evicted.len(), at));
        memory.stopped_at = left.is_empty().then(|| memory.stopped_at.unwrap_or(now));

        // Of several workloads, one with a pending pod has the nearest deadline.
        let missing = missing(state, self.moved, memory);
        let waiting = |workload: &Arc<Workload>| state.index.waiting_pod(workload).map(ToString::to_string);
        let described = missing.iter().map(|(pod, successor)| (pod, &successor.workload, waiting(&successor.workload)));
        let first = described.min_by_key(|(_, workload, pending)| (pending.is_none(), workloads::is_slow(workload)));
        let has_pending = first.as_ref().is_some_and(|(.., pending)| pending.is_some());
        memory.pending_since = has_pending.then(|| memory.pending_since.unwrap_or(now));
        Some(Evicted {
            count: evicted.len(),
            at,
            unconfirmed: left.iter().find(|pod| pod.is_active()).map(ToString::to_string),
            stops_by: left.iter().filter_map(|pod| pod.deleted_at).max(),
            stopped_at: memory.stopped_at,
            missing: first.map(|(pod, workload, pending)| MissingSuccessor {
                pod: format!("{}/{}", pod.namespace, pod.name),
                workload: workload.to_string(),
                is_slow: workloads::is_slow(workload),
                pending: pending.zip(memory.pending_since),
                asked_at: memory.asked_at,
            }),
        })
    }
}

fn allocatable(node: &Node) -> Resources {
    let stated = node.status.iter().flat_map(|status| status.allocatable.iter().flatten());
    stated.filter_map(|(name, amount)| Some((name.as_str(), amount.0.parse().ok()?))).collect()
}
