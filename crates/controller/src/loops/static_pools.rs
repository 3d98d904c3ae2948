//! Keeps a static pool at its `replicas`, whatever the pods need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tenon_api::names::condition::DRIFTED;
use tenon_api::{NodeClaim, NodePool};
use tenon_runtime::{Backoff, EventType, Queue, Random, Requeue, after, between, lock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::drafts::StaticPool;
use crate::error::{self, Error};
use crate::objects::{ClaimExt, ObjectExt};
use crate::services::Services;
use crate::state::move_state::MoveState;
use crate::writer::claims;

/// More are created once these have their instances, so a mistyped count can be taken back.
const MOST_UNLAUNCHED: usize = 200;
const AT_ONCE: usize = 8;
/// For claims that come to nothing, as those that are sold out do at once.
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(2), most: Duration::from_secs(120) };
/// A pool that a cap keeps short looks for room this often, and says so this often.
const CAP_RECHECK: Duration = Duration::from_secs(10);
const REPEAT_AFTER: Duration = Duration::from_mins(15);

/// The claims that were last created for a pool.
struct Round {
    claims: Vec<String>,
    at: Instant,
    failures: u32,
}

pub(crate) struct StaticPools<'a> {
    services: &'a Services,
    /// Pools, by name.
    queue: Queue<String>,
    rounds: Mutex<BTreeMap<String, Round>>,
    random: Random,
}

impl<'a> StaticPools<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self {
            services,
            queue: queue(services, "static", 4, RETRY),
            rounds: Mutex::default(),
            random: services.random.split(),
        }
    }

    pub(crate) fn wake_after(&self, pool: &str, wait: Duration) {
        self.queue.add_after(pool.into(), wait);
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let remembering = async |name: String| {
            let mut round = lock(&self.rounds).remove(&name);
            let next = reconcile(self.services, &name, &mut round, &self.random).await;
            lock(&self.rounds).extend(round.map(|round| (name, round)));
            next
        };
        self.queue.run(stop, remembering).await;
    }
}

async fn reconcile(
    services: &Services,
    name: &str,
    round: &mut Option<Round>,
    random: &Random,
) -> Result<Requeue, Error> {
    if !services.state.is_synced() {
        return Ok(Requeue::After(BACKOFF.most));
    }
    let object = services.state.lock().pools.get(name).cloned();
    let Some((object, pool)) = object.as_deref().and_then(|it| Some((it, StaticPool::of(services, it)?))) else {
        *round = None;
        return Ok(Requeue::Never);
    };
    let replicas = pool.replicas();
    let is_own = |claim: &&Arc<NodeClaim>| claim.pool() == name && !claim.is_deleting();
    let mut own: BTreeMap<_, _> = services
        .state
        .lock()
        .claims
        .iter()
        .filter(is_own)
        .map(|claim| (claim.name().to_owned(), claim.clone()))
        .collect();
    let existing: BTreeSet<_> = own.keys().cloned().collect();
    let unlaunched = own.values().filter(|claim| claim.provider_id().is_none()).count();
    // A drifted node and its replacement count as one, and are the move's to remove.
    let in_move = |moved: &&MoveState| {
        let names = moved.sources.iter().chain(&moved.replacements);
        names.filter(|claim| own.remove(*claim).is_some()).count() > 0
    };
    let moving = services.state.lock().moves.values().map(|live| &*live.state).filter(in_move).count();
    let present = own.len() + moving;
    // Which nodes cost least to lose is not known while a watch is failing.
    if present > replicas && !services.state.is_current() {
        return Ok(Requeue::After(BACKOFF.first));
    }
    if present > replicas {
        return shrink(services, own.into_values().collect(), present - replicas).await.map(|()| Requeue::Never);
    }
    let wanted = (replicas - present).min(pool.room()).min(MOST_UNLAUNCHED.saturating_sub(unlaunched));
    if wanted == 0 {
        return Ok(Requeue::Never);
    }
    let has_failed = |last: &&Round| {
        last.at.elapsed() < BACKOFF.most * 2 && last.claims.iter().any(|claim| !existing.contains(claim))
    };
    let (failures, since) =
        round.as_ref().filter(has_failed).map_or((0, Duration::MAX), |it| (it.failures + 1, it.at.elapsed()));
    if let Some(wait) = BACKOFF.after(failures).checked_sub(since).filter(|wait| !wait.is_zero()) {
        return Ok(Requeue::After(wait));
    }
    let drafts = drafts(services, (object, &pool), wanted, random);
    if drafts.is_empty() {
        return Ok(Requeue::After(CAP_RECHECK));
    }
    tracing::info!(pool = name, claims = drafts.len(), replicas, "launching for a static pool");
    let claims = claims::submit(&services.writer, drafts, random, "provisioned").await;
    *round = Some(Round { claims, at: Instant::now(), failures });
    Ok(Requeue::After(BACKOFF.first))
}

/// As many of the `wanted` claims as the caps have room for. An Event says why there are fewer.
fn drafts(
    services: &Services,
    (object, pool): (&NodePool, &StaticPool),
    wanted: usize,
    random: &Random,
) -> Vec<NodeClaim> {
    let cluster = {
        let index = &mut services.state.lock().index;
        index.has_caps().then(|| index.snapshot(services.clock.now(), |class| services.cloud.catalog(class)))
    };
    let plan = cluster.and_then(|cluster| pool.plan_within_caps(wanted, &cluster));
    if let Some(left) = plan.as_ref().and_then(|plan| plan.unplaced.first()) {
        let message = format!("it has fewer nodes than its replicas: {}", left.reason);
        services.events.publish(object.event(EventType::Warning, "BelowReplicas", message).dedupe_for(REPEAT_AFTER));
    }
    let mut drafts = Vec::<NodeClaim>::new();
    for planned in plan.as_ref().map_or_else(|| vec![None; wanted], |plan| plan.claims.iter().map(Some).collect()) {
        drafts.push(pool.draft(planned, random, |name| drafts.iter().any(|it| it.name() == name)));
    }
    drafts
}

async fn shrink(services: &Services, mut claims: Vec<Arc<NodeClaim>>, surplus: usize) -> Result<(), Error> {
    let now = services.clock.now();
    claims.sort_by_cached_key(|claim| loss(services, claim, now));
    let why = "as its static NodePool had more nodes than its replicas";
    let deletions = claims.iter().take(surplus).map(|claim| services.writer.delete_claim(claim, "scaled_down", why));
    error::all(stream::iter(deletions).buffer_unordered(AT_ONCE).collect().await)
}

/// The least goes first: a new node that has failed its rollout, a claim with no instance, a drifted node, an empty one,
/// the fewest pods weighed by the share of life that is left, and last a node with a protection.
fn loss(services: &Services, claim: &NodeClaim, now: Timestamp) -> impl Ord + use<> {
    let state = services.state.lock();
    let nodes = state.nodes_of(claim.name());
    let pods: Vec<_> = nodes.iter().flat_map(|node| state.index.pods_on(node.name())).collect();
    let rank = (claim.provider_id().is_some(), state.is_protected(claim.name(), now), !claim.is(DRIFTED));
    let lifetime = claim.spec.expire_after.duration().ok().flatten().filter(|lifetime| !lifetime.is_zero());
    let left = lifetime.map_or(1.0, |all| between(now, after(claim.created_at(), all)).div_duration_f64(all));
    let moved = pods.iter().filter(|pod| pod.is_reschedulable()).count();
    (!state.has_failed_rollout(claim), rank, moved > 0, (moved as f64 * left).to_bits(), !nodes.is_empty())
}
