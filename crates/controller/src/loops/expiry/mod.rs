//! What falls due for a claim with time: its expiry, its legacy repair and the record of its last pod event.

mod legacy_repair;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tenon_api::NodeClaim;
use tenon_api::names::condition::INITIALIZED;
use tenon_runtime::{EventType, Queue, Requeue, after, between, conditions};
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64;

use super::queues::{RETRY, queue};
use crate::error::Error;
use crate::objects::{ClaimExt, ObjectExt};
use crate::services::Services;
use crate::state::Subresource;

/// A claim's `lastPodEventTime` is written no more often than this.
const POD_EVENT_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_HEAD_START: Duration = Duration::from_mins(20);
/// How often an expiry that is held is looked at, and told of.
const RECHECK: Duration = Duration::from_secs(30);
const EVENT_REPEAT: Duration = Duration::from_mins(15);

pub(crate) struct Expiry<'a> {
    services: &'a Services,
    /// Claims, by name.
    queue: Queue<String>,
}

impl<'a> Expiry<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "upkeep", 8, RETRY) }
    }

    pub(crate) fn wake(&self, claim: &str) {
        self.queue.add_unless_failing(claim.into());
    }

    pub(crate) fn wake_after(&self, claim: &str, wait: Duration) {
        self.queue.add_after(claim.into(), wait);
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, |name| reconcile(self.services, name)).await;
    }
}

async fn reconcile(services: &Services, name: String) -> Result<Requeue, Error> {
    let claim = services.state.lock().claims.get(&name).cloned();
    let Some(claim) = claim.filter(|claim| services.cloud.serves(&claim.spec.node_class_ref)) else {
        return Ok(Requeue::Never);
    };
    let mut due = legacy_repair::reconcile(services, &claim).await?;
    if services.writer.newest(&*claim).is_some_and(|claim| !claim.is_deleting()) {
        due =
            [due, note_pod_event(services, &claim).await?, expire(services, &claim).await?].into_iter().flatten().min();
    }
    Ok(due.map_or(Requeue::Never, |due| Requeue::After(between(services.clock.now(), due))))
}

/// Deletes a claim that is past its own `expireAfter`, or says when it will be.
async fn expire(services: &Services, claim: &NodeClaim) -> Result<Option<Timestamp>, Error> {
    let Ok(Some(lifetime)) = claim.spec.expire_after.duration() else { return Ok(None) };
    let end = after(claim.created_at(), lifetime - head_start(claim, lifetime));
    if services.clock.now() < end {
        return Ok(Some(end));
    }
    if would_strand_pods(services, claim) {
        let message = format!(
            "it is past its expireAfter, but stays until NodePool {} is valid and can launch a node for its pods",
            claim.pool()
        );
        services.events.publish(claim.event(EventType::Warning, "DisruptionBlocked", message).dedupe_for(EVENT_REPEAT));
        return Ok(Some(after(services.clock.now(), RECHECK)));
    }
    let message = format!("it has reached its expireAfter of {}", claim.spec.expire_after);
    if services.writer.delete_claim(claim, "expired", &format!("as {message}")).await? {
        services.events.publish(claim.event(EventType::Normal, "Expired", message));
    }
    Ok(None)
}

/// Whether the claim's node has pods to move, and its pool is one that Tenon cannot use. Such a pool would lose its
/// nodes one by one, for what may be only a field of a newer Karpenter.
fn would_strand_pods(services: &Services, claim: &NodeClaim) -> bool {
    let is_current = services.state.is_current();
    let state = services.state.lock();
    let has_pods = |node: &str| state.index.pods_on(node).iter().any(|pod| pod.is_active() && pod.is_reschedulable());
    state.unusable_pools.contains_key(claim.pool())
        && (!is_current || state.index.nodes_of_claim(claim.name()).iter().any(|node| has_pods(node)))
}

/// How much sooner than `lifetime` a claim expires. A drain with a deadline may have no time to wait for its turn, so
/// such claims of one batch must not all expire in the same second.
fn head_start(claim: &NodeClaim, lifetime: Duration) -> Duration {
    let most = claim.spec.termination_grace_period.as_ref().map(|_| LONGEST_HEAD_START.min(lifetime / 100));
    most.unwrap_or_default().mul_f64(xxh3_64(claim.name().as_bytes()) as f64 / u64::MAX as f64)
}

/// So that `consolidateAfter` outlasts a restart. A pool that does not wait has no use for it.
async fn note_pod_event(services: &Services, claim: &NodeClaim) -> Result<Option<Timestamp>, Error> {
    let seen = {
        let state = services.state.lock();
        let wait =
            state.pools.get(claim.pool()).and_then(|pool| pool.spec.disruption.consolidate_after.duration().ok()?);
        let nodes = state.index.nodes_of_claim(claim.name());
        nodes.first().filter(|_| wait.is_some_and(|wait| !wait.is_zero())).and_then(|it| state.index.last_pod_event(it))
    };
    let initialized = conditions::find(claim.conditions(), INITIALIZED).filter(|found| found.status == "True");
    let Some((seen, initialized)) = seen.zip(initialized) else { return Ok(None) };
    let written = claim.status.as_ref().and_then(|status| status.last_pod_event_time.as_ref());
    if seen.as_second() <= written.unwrap_or(&initialized.last_transition_time).0.as_second() {
        return Ok(None);
    }
    let next = written.map(|written| after(written.0, POD_EVENT_INTERVAL)).filter(|next| services.clock.now() < *next);
    if next.is_none() {
        let change =
            |claim: &mut NodeClaim| claim.status.get_or_insert_default().last_pod_event_time = Some(Time(seen));
        services.writer.edit(claim, Subresource::Status, change).await?;
    }
    Ok(next)
}
