//! Gives each claim one instance.
//!
//! A claim's token is in the API server before the cloud hears of it, and is never replaced. So whichever step is the
//! process's last, the next one repeats the same call and gets the same instance.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::ResourceExt;
use tenon_api::names::condition;
use tenon_api::{NodeClaim, resource_list};
use tenon_cloudprovider::{Instance, LaunchError, LaunchToken};
use tenon_model::keys;
use tenon_runtime::conditions::ConditionStatus;
use tenon_runtime::{Event, EventType, Limiter, Queue, Rate, Requeue};
use tokio_util::sync::CancellationToken;

use super::queues::{CLOUD_RETRY, queue};
use crate::cloud;
use crate::error::{self, Error};
use crate::objects::{ClaimExt, ObjectExt, no_node, pod_reference};
use crate::records;
use crate::services::Services;
use crate::state::Subresource;
use crate::state::launches::RefusedLaunch;
use crate::token::{self, Batch, TokenAnnotation};
use crate::writer::{claims, limits};

/// Claims that somebody else creates gather for this long, to share a launch.
const GATHERING: Duration = Duration::from_millis(500);
/// For the Events on the pods of claims that are sold out.
const POD_EVENTS: Rate = Rate { per_second: 5, burst: 10 };
/// A burst of launches must leave room in the queue of Events for other news.
const LAUNCH_EVENTS: Rate = Rate { per_second: 10, burst: 100 };
const SOLD_OUT: &str = "InsufficientCapacityError";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// The claims that have no token yet.
    WithoutToken,
    /// The claims with this token.
    Batch(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WithoutToken => f.write_str("NodeClaims without a launch token"),
            Self::Batch(id) => write!(f, "launch {id}"),
        }
    }
}

pub(crate) struct Launch<'a> {
    services: &'a Services,
    queue: Queue<Key>,
    events: EventLimits,
}

struct EventLimits {
    pods: Limiter,
    launches: Limiter,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        let events = EventLimits { pods: Limiter::new(POD_EVENTS), launches: Limiter::new(LAUNCH_EVENTS) };
        // It spends its time waiting for the cloud.
        Self { services, queue: queue(services, "launch", 64, CLOUD_RETRY), events }
    }

    /// For a claim without an instance.
    pub(crate) fn wake(&self, claim: &NodeClaim) {
        match TokenAnnotation::of(claim) {
            Some(annotation) => self.queue.add_unless_failing(Key::Batch(annotation.id.into())),
            None => self.queue.add_after(Key::WithoutToken, GATHERING),
        }
    }

    /// For a token that is now on all its claims.
    pub(crate) fn wake_token(&self, id: &str) {
        self.queue.add(Key::Batch(id.into()));
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let services = self.services;
        let reconcile = async |key| {
            match key {
                Key::WithoutToken => assign_tokens(services).await?,
                Key::Batch(id) => {
                    services.state.lock().launches.in_flight.insert(id.clone());
                    let outcome = launch(services, &id, &self.events).await;
                    services.state.lock().launches.in_flight.remove(&id);
                    outcome?;
                }
            }
            Ok::<_, Error>(Requeue::Never)
        };
        self.queue.run(stop, reconcile).await;
    }
}

fn unlaunched(services: &Services, wanted: impl Fn(Option<TokenAnnotation<'_>>) -> bool) -> Vec<Arc<NodeClaim>> {
    let state = services.state.lock();
    let claims = state.launches.unlaunched.iter().filter_map(|name| state.claims.get(name));
    claims
        .filter(|claim| wanted(TokenAnnotation::of(claim)) && services.cloud.serves(&claim.spec.node_class_ref))
        .cloned()
        .collect()
}

async fn assign_tokens(services: &Services) -> Result<(), Error> {
    let new_claims = unlaunched(services, |annotation| annotation.is_none()).into_iter().map(Arc::unwrap_or_clone);
    let stamp = async |stamped: &NodeClaim| {
        let change = |claim: &mut NodeClaim| {
            if let (None, Some(annotation)) = (TokenAnnotation::of(claim), TokenAnnotation::of(stamped)) {
                annotation.record(claim);
            }
        };
        services.writer.edit(stamped, Subresource::Main, change).await
    };
    let mut outcomes = Vec::new();
    for Batch { id, claims } in token::batches(new_claims, &services.random) {
        outcomes.extend(claims::form(&services.writer, &id, join_all(claims.iter().map(stamp))).await);
    }
    error::all(outcomes)
}

async fn launch(services: &Services, id: &str, events: &EventLimits) -> Result<(), Error> {
    if services.state.lock().launches.forming.contains(id) {
        return Ok(());
    }
    let mut claims = unlaunched(services, |annotation| annotation.is_some_and(|annotation| annotation.id == id));
    let place = |claim: &Arc<NodeClaim>| TokenAnnotation::of(claim).map_or(0, |annotation| annotation.place);
    claims.sort_by_key(place);
    claims.dedup_by_key(|claim| place(claim));
    let claims = limits::admit(&services.writer, claims).await?;
    let Some((first, annotation)) = claims.first().and_then(|claim| Some((claim, TokenAnnotation::of(claim)?))) else {
        return Ok(());
    };
    let token = LaunchToken { id: id.into(), size: annotation.size, places: claims.iter().map(place).collect() };
    let catalog = || services.cloud.catalog(&first.spec.node_class_ref);
    let before = catalog();
    let overlays =
        services.state.lock().index.update_overlays(|class| services.cloud.catalog(class)).of_pool(first.pool());
    let answers = services.cloud.launch(&token, &claims, &overlays).await;
    let learnt = before.as_ref().map(Arc::as_ptr) != catalog().as_ref().map(Arc::as_ptr);

    claims.iter().zip(&answers).for_each(|(claim, answer)| tell_pods(services, claim, answer, &events.pods));
    let sold_out = answers.iter().any(|answer| matches!(answer, Err(LaunchError::InsufficientCapacity(_))));
    let settle = async |(claim, answer): (&Arc<NodeClaim>, _)| match answer {
        Ok(instance) => record(services, claim, &instance, &events.launches).await,
        Err(refusal) => fail(services, claim, refusal, learnt).await,
    };
    let outcomes = join_all(claims.iter().zip(answers).map(settle)).await;
    if sold_out && learnt {
        services.state.lock().changes.sold_out = true;
    }
    error::all(outcomes)
}

/// A claim that is sold out is gone in a moment, and its pods are where users look.
fn tell_pods(services: &Services, claim: &NodeClaim, answer: &Result<Instance, LaunchError>, limiter: &Limiter) {
    // The launch will be repeated.
    if matches!(answer, Err(LaunchError::Cloud(_))) {
        return;
    }
    let state = &mut *services.state.lock();
    let planned = state.launches.planned_pods.remove(claim.name()).unwrap_or_default();
    if let Err(refusal @ LaunchError::InsufficientCapacity(_)) = answer {
        let message = format!("nodeclaim/{}, which was planned for the pod, got no instance: {refusal}", claim.name());
        let pods = planned.iter().filter_map(|(namespace, name)| state.index.pod(namespace, name));
        let pending = pods.filter(|pod| pod.node.is_none());
        let events = pending.map(|pod| Event::new(pod_reference(&pod), EventType::Warning, SOLD_OUT, &message));
        services.events.publish_within(limiter, events);
    }
}

/// The provider ID goes last, since it ends the repeating.
async fn record(services: &Services, claim: &NodeClaim, instance: &Instance, events: &Limiter) -> Result<(), Error> {
    // The claim's own labels stand, since the plan counted on them.
    let describe = |claim: &mut NodeClaim| {
        for (key, value) in instance.labels.iter() {
            claim.labels_mut().entry(key.to_string()).or_insert_with(|| value.to_string());
        }
        claim.annotations_mut().extend(instance.annotations.clone());
    };
    // An earlier try may have recorded this instance already, and registration may have gone on from there.
    let identify = |claim: &mut NodeClaim| {
        if claim.provider_id().is_some() {
            return;
        }
        let status = claim.status.get_or_insert_default();
        status.provider_id = Some(instance.provider_id.clone());
        status.image_id = Some(instance.image_id.clone());
        status.capacity = resource_list(&instance.capacity);
        status.allocatable = resource_list(&instance.allocatable);
        services.writer.edit_conditions(claim, |editor| {
            editor.set(condition::LAUNCHED, ConditionStatus::True);
            editor.set(condition::REGISTERED, no_node());
            editor.set(condition::INITIALIZED, no_node());
        });
    };
    services.writer.edit(claim, Subresource::Main, describe).await?;
    if let Some(claim) = services.writer.edit(claim, Subresource::Status, identify).await? {
        let launch = records::launch(&claim, records::instance(services, &services.state.lock(), &claim));
        tracing::info!(
            claim = claim.name(),
            provider_id = instance.provider_id,
            instance_type = claim.label(keys::INSTANCE_TYPE),
            zone = claim.label(keys::ZONE),
            capacity_type = claim.label(keys::CAPACITY_TYPE),
            dollars_an_hour = launch.instance.price_per_hour,
            why = launch.reason,
            "launched an instance"
        );
        services.events.publish_within(events, [claim.event(EventType::Normal, "Launched", launch.reason)]);
    }
    Ok(())
}

/// `learnt` says whether the provider's catalog has changed, so that the next plan will be another.
async fn fail(services: &Services, claim: &NodeClaim, refusal: LaunchError, learnt: bool) -> Result<(), Error> {
    // An earlier try may have recorded an instance by a write that got no answer.
    services.writer.refresh(claim).await?;
    if services.writer.newest(claim).is_some_and(|claim| claim.provider_id().is_some()) {
        return Ok(());
    }
    let message = refusal.to_string();
    let reason = match refusal {
        LaunchError::Cloud(error) => {
            let condition_status = || ConditionStatus::unknown(cloud::reason(&error), &message);
            services.writer.set_conditions(claim, |editor| editor.set(condition::LAUNCHED, condition_status())).await?;
            return Err(error.into());
        }
        LaunchError::InsufficientCapacity(_) => {
            services.events.publish(claim.event(EventType::Warning, SOLD_OUT, &message));
            "insufficient_capacity"
        }
        LaunchError::NodeClassNotReady(_) => "nodeclass_not_ready",
    };
    tracing::warn!(claim = claim.name(), error = message, "the cloud refused a launch");
    let why = format!("as the cloud refused: {message}");
    if !learnt && !claim.pool().is_empty() {
        services.state.lock().launches.failed.insert(claim.name().into(), message.clone());
    }
    if services.state.lock().index.is_move_replacement(claim.name()) {
        let refusal = RefusedLaunch { is_sold_out: learnt && reason == "insufficient_capacity", cause: message };
        services.state.lock().launches.refused_replacements.insert(claim.name().into(), refusal);
    }
    // This call launched nothing. What an earlier one did is for the orphan collector.
    services.state.lock().launches.note_released(claim);
    services.writer.delete_claim(claim, reason, &why).await?;
    services.writer.remove_finalizer(claim).await
}
