//! Keeps the record of each pool's rollout, and deals with the new nodes of one that is paused.

mod bad_nodes;
mod report;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::rollout::{PauseReason, REQUEST, Request, Rollout, STATE, UNPROVEN};
use tenon_api::{NodeClaim, NodePool};
use tenon_runtime::{Queue, Requeue, after, lock};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::Error;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::rollouts::Assessment;
use crate::state::{State, Subresource};
use crate::writer::drain::Evictor;

/// Changes gather for this long, which is less than a move takes to its first eviction.
const GATHERING: Duration = Duration::from_millis(500);
/// For what depends on pods or on the time, neither of which wakes this loop.
const RECHECK: Duration = Duration::from_secs(5);
const IDLE_RECHECK: Duration = Duration::from_mins(1);
/// The last old node may go before its replacement is launched, and that may still be the canary.
const LAST_LAUNCH_WITHIN: Duration = Duration::from_mins(1);
/// The pods of all old nodes are looked at no more often than this.
const FULL_LOOK_EVERY: Duration = Duration::from_mins(1);

pub(crate) struct Rollouts<'a> {
    services: &'a Services,
    /// Pools, by name.
    queue: Queue<String>,
    /// Of the paused ones.
    evictors: Mutex<BTreeMap<String, Evictor>>,
}

impl<'a> Rollouts<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "rollout", 4, RETRY), evictors: Mutex::default() }
    }

    pub(crate) fn wake(&self, pool: &str) {
        self.queue.add_after(pool.into(), GATHERING);
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, |name| self.reconcile(name)).await;
    }

    async fn reconcile(&self, name: String) -> Result<Requeue, Error> {
        let (services, now) = (self.services, self.services.clock.now());
        if !services.state.is_current() {
            return Ok(Requeue::After(RECHECK));
        }
        let mut evictor = lock(&self.evictors).remove(&name).unwrap_or_default();
        let pool = services.state.lock().pools.get(&name).filter(|pool| !pool.is_deleting()).cloned();
        let Some(pool) = pool else {
            services.state.lock().rollouts.memories.remove(&name);
            return Ok(Requeue::Never);
        };
        let Some(mut seen) = Assessment::of(&services.state.lock(), &services.cloud, &pool, now) else {
            return Ok(Requeue::Never);
        };
        if remember(&mut services.state.lock(), &pool, &seen, now) {
            seen.rollout = None;
        }
        record(services, &pool, &seen).await?;
        report::set_condition(services, &pool, seen.rollout.as_ref()).await?;
        let has_work = bad_nodes::reconcile(services, &pool, &seen, &mut evictor).await?;
        if has_work {
            lock(&self.evictors).insert(name, evictor);
        }
        Ok(match &seen.rollout {
            None => Requeue::Never,
            Some(rollout) if has_work || rollout.in_flight > 0 || rollout.remaining == 0 => Requeue::After(RECHECK),
            Some(_) => Requeue::After(IDLE_RECHECK),
        })
    }
}

/// Brings the memory up to date, and says whether the rollout is over.
fn remember(state: &mut State, pool: &NodePool, seen: &Assessment, now: Timestamp) -> bool {
    let State { rollouts, index, .. } = state;
    let Some(rollout) = &seen.rollout else {
        rollouts.memories.remove(pool.name());
        return true;
    };
    let (patience, memory) = (rollouts.patience, rollouts.memories.entry(pool.name().into()).or_default());
    let starts_afresh =
        rollout.pause.is_none() && (!seen.proven.is_empty() || Request::of(pool) == Some(Request::Resume));
    memory.failures.retain(|failure| failure.target == rollout.target.id && !starts_afresh);

    // A pod that is only starting has not failed, unless its node is about to go.
    let (first, last) = memory.before.looks.unwrap_or((now, Timestamp::MIN));
    let is_full = now >= after(last, FULL_LOOK_EVERY);
    memory.before.looks = Some((first, if is_full { now } else { last }));
    for claim in &seen.old {
        let is_going = claim.is_deleting() || index.is_move_source(claim.name());
        for node in index.nodes_of_claim(claim.name()).iter().filter(|_| is_full || is_going) {
            let pods = index.pods_on(node).into_iter().filter(|pod| pod.is_active());
            for pod in pods {
                let patience = memory.before.allowance(&pod).unwrap_or_default().max(patience);
                if pod.ready || is_going || now >= after(pod.created_at, patience) {
                    memory.before.note(&pod, index.start_time(&pod));
                }
            }
        }
    }
    let is_idle = rollout.pause.is_none() && rollout.remaining == 0 && rollout.in_flight == 0;
    memory.idle_since = is_idle.then(|| memory.idle_since.unwrap_or(now));
    memory.idle_since.is_some_and(|since| !rollout.awaits_canary() || now >= after(since, LAST_LAUNCH_WITHIN))
}

/// A claim loses its mark before the pool counts it, so that a crash cannot make one node count twice.
async fn record(services: &Services, pool: &NodePool, seen: &Assessment) -> Result<(), Error> {
    let rollout = seen.rollout.as_ref();
    if rollout.and_then(|it| it.pause.as_ref()).is_some_and(|it| it.reason == PauseReason::StateUnreadable) {
        return Ok(());
    }
    let marked = if rollout.is_some() { &seen.proven } else { &seen.others };
    for claim in marked.iter().filter(|claim| claim.annotation(UNPROVEN).is_some()) {
        let unmark = |claim: &mut NodeClaim| drop(claim.annotations_mut().remove(UNPROVEN));
        services.writer.edit(&**claim, Subresource::Main, unmark).await?;
    }
    let (text, request) = (rollout.map(serde_json::to_string).transpose()?, Request::of(pool));
    // An earlier write may have got no answer, so the record may be newer than the one that was assessed.
    let write = |newest: &mut NodePool| {
        if newest.annotation(STATE) != pool.annotation(STATE) {
            return;
        }
        if request.is_some() && Request::of(newest) == request {
            newest.annotations_mut().remove(REQUEST);
        }
        match &text {
            Some(text) => _ = newest.annotations_mut().insert(STATE.into(), text.clone()),
            None => newest.metadata.annotations.iter_mut().for_each(|all| _ = all.remove(STATE)),
        }
    };
    let written = services.writer.edit(pool, Subresource::Main, write).await?;
    if written.is_some_and(|written| written.annotation(STATE) == text.as_deref()) {
        report::publish(services, pool, Rollout::of(pool).ok().flatten().as_ref(), rollout);
    }
    Ok(())
}
