//! Collects instances that have no claim, and claims that have lost their instance or their Node.
//!
//! Many orphans at once are more likely a fault than a fact: the wrong account, two clusters with one name, a restored
//! etcd. So a breaker spares them all, apart from those for which there is a second piece of evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use tenon_api::NodeClaim;
use tenon_api::names::condition;
use tenon_cloudprovider::Instance;
use tenon_cluster::PodInfo;
use tenon_runtime::{EventType, between, error_chain};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::error::{self, Error};
use crate::metrics::count;
use crate::objects::{ClaimExt, NodeExt, ObjectExt};
use crate::records;
use crate::services::Services;
use crate::state::{Subresource, history};
use crate::token::TokenAnnotation;
use crate::writer::crds;

const CONTROLLER: &str = "nodeclaim.garbagecollection";
/// So many orphans are believed however small the fleet.
const ALWAYS_BELIEVED: usize = 3;
/// The first searches come sooner, since a crash is what leaves orphans.
const FIRST_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_SEARCHES: usize = 6;
const PAGE_SIZE: u32 = 250;
const RECORD_POLL: Duration = Duration::from_millis(250);

pub(crate) async fn run(services: &Services, stop: &CancellationToken) {
    let interval = services.settings.orphan_interval;
    let first = std::iter::repeat_n(interval.min(FIRST_INTERVAL), FIRST_SEARCHES);
    let searches = async {
        for wait in first.chain(std::iter::repeat(interval)) {
            sleep(wait).await;
            if let Err(error) = services.metrics.loops.step("orphans", search(services)).await {
                tracing::error!(error = error_chain(&error), "the search for orphans failed");
            }
        }
    };
    stop.run_until_cancelled(searches).await;
}

async fn search(services: &Services) -> Result<(), Error> {
    if crds::read(&services.writer, Instant::now()).await?.lost.is_some() || !services.state.is_synced() {
        return Ok(());
    }
    // The instances come first: any claim that one was launched for is then already known.
    let instances = services.cloud.instances(CONTROLLER).await?;
    error::all(vec![collect_instances(services, &instances).await, collect_claims(services, &instances).await])
}

/// What the claims lay claim to.
#[derive(Default)]
struct Owned {
    provider_ids: BTreeSet<String>,
    /// The names and tokens of claims whose instance is not recorded yet.
    awaited: BTreeSet<String>,
    tokens: BTreeSet<String>,
}

impl Owned {
    fn add(&mut self, claim: &NodeClaim) {
        let token = TokenAnnotation::of(claim).map(|annotation| annotation.id.to_owned());
        match claim.provider_id() {
            Some(id) => drop(self.provider_ids.insert(id.into())),
            None => self.awaited.extend(token.clone().into_iter().chain([claim.name().into()])),
        }
        self.tokens.extend(token);
    }

    fn covers(&self, instance: &Instance) -> bool {
        self.provider_ids.contains(&instance.provider_id)
            || instance.claim.iter().chain(&instance.token).any(|name| self.awaited.contains(name))
    }

    /// Whether an orphan is surely this cluster's, and has never run its pods.
    fn is_surplus(&self, instance: &Instance, node: Option<&Node>) -> bool {
        match node {
            Some(node) => node.taints().iter().any(|taint| taint.key == tenon_model::keys::UNREGISTERED_TAINT),
            None => instance.token.as_ref().is_some_and(|token| self.tokens.contains(token)),
        }
    }
}

/// Straight from the API server. A claim that cannot be read fails the listing, as it might own any instance.
async fn list_owned(services: &Services) -> Result<Owned, Error> {
    let (api, mut params) = (Api::<NodeClaim>::all(services.writer.client()), ListParams::default().limit(PAGE_SIZE));
    let mut owned = Owned::default();
    loop {
        let page = api.list(&params).await.map_err(|error| Error::api::<NodeClaim>("list", "objects", error))?;
        page.items.iter().for_each(|claim| owned.add(claim));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(owned);
        }
    }
}

fn is_old(services: &Services, since: Timestamp) -> bool {
    between(since, services.clock.now()) >= services.settings.orphan_grace_period
}

async fn collect_instances(services: &Services, instances: &[Instance]) -> Result<(), Error> {
    let mut owned = Owned::default();
    services.state.lock().claims.iter().for_each(|claim| owned.add(claim));
    let is_candidate = |instance: &&Instance| !instance.terminating && is_old(services, instance.launched_at);
    let mut orphans: Vec<_> =
        instances.iter().filter(is_candidate).filter(|instance| !owned.covers(instance)).collect();
    if !orphans.is_empty() {
        owned = list_owned(services).await?;
        orphans.retain(|instance| !owned.covers(instance));
    }
    owned.tokens.extend(services.state.lock().launches.released());
    let by_id = |node: &Arc<Node>| Some((node.provider_id()?.to_owned(), node.clone()));
    let nodes: BTreeMap<_, _> = services.state.lock().nodes.iter().filter_map(by_id).collect();
    let node_of = |instance: &Instance| nodes.get(&instance.provider_id).map(Arc::as_ref);
    orphans.retain(|instance| node_of(instance).is_none_or(|node| !node.is_deleting() || !node.has_finalizer()));
    let (mut collected, doubtful): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|instance| owned.is_surplus(instance, node_of(instance)));
    collected.extend(breaker(services, "instance", doubtful, instances.len()));
    record(services, collected.iter().map(|instance| (*instance, node_of(instance)))).await;

    let mut outcomes = Vec::new();
    for instance in collected {
        outcomes.push(collect_instance(services, instance, node_of(instance)).await);
    }
    error::all(outcomes)
}

fn has_pods(services: &Services, node: &Node) -> bool {
    services.state.lock().index.pods_on(node.name()).iter().any(PodInfo::is_drained)
}

/// Nothing shows afterwards that an orphan was there, so its record goes first. Termination records one that it drains.
async fn record<'a>(services: &Services, orphans: impl Iterator<Item = (&'a Instance, Option<&'a Node>)>) {
    let needs_drain = |node: &Node| node.has_finalizer() || has_pods(services, node);
    let mut ticket = None;
    for (instance, node) in orphans.filter(|(_, node)| !node.is_some_and(needs_drain)) {
        let mut state = services.state.lock();
        state.note_record(records::orphan(&instance.provider_id, node, services.clock.now()));
        ticket = Some(state.history.await_all());
    }
    let began = Instant::now();
    while ticket.is_some_and(|it| !services.state.lock().history.is_stored(it))
        && began.elapsed() < history::LONGEST_WAIT
    {
        sleep(RECORD_POLL).await;
    }
}

async fn collect_instance(services: &Services, instance: &Instance, node: Option<&Node>) -> Result<(), Error> {
    // Deleting a Node that has the finalizer drains it first, and then ends the instance.
    let mut is_drained = node.is_some_and(Node::has_finalizer);
    if let Some(node) = node.filter(|node| !is_drained && has_pods(services, node)) {
        is_drained = services
            .writer
            .edit(node, Subresource::Main, Node::add_finalizer)
            .await?
            .is_some_and(|it| it.has_finalizer());
    }
    if !is_drained {
        services.cloud.terminate(CONTROLLER, "", &instance.provider_id).await?;
    }
    if let Some(node) = node {
        services.writer.delete(node).await?;
    }
    tracing::info!(provider_id = instance.provider_id, "collected an instance that has no NodeClaim");
    services.metrics.orphans_collected.with_label_values(&["instance"]).inc();
    Ok(())
}

async fn collect_claims(services: &Services, instances: &[Instance]) -> Result<(), Error> {
    let running: BTreeSet<&str> =
        instances.iter().filter(|instance| !instance.terminating).map(|instance| &*instance.provider_id).collect();
    let is_candidate = |claim: &&Arc<NodeClaim>| {
        let is_live = claim.is(condition::REGISTERED) && !claim.is_deleting();
        is_live && is_old(services, claim.created_at()) && services.cloud.serves(&claim.spec.node_class_ref)
    };
    let (fleet, mut orphans): (usize, Vec<_>) = {
        let state = services.state.lock();
        (state.claims.iter().count(), state.claims.iter().filter(is_candidate).cloned().collect())
    };
    orphans.retain(|claim| {
        let nodes = services.state.lock().nodes_of(claim.name());
        let has_instance = claim.provider_id().is_some_and(|id| running.contains(id));
        nodes.is_empty() || !(has_instance || nodes.iter().any(|node| node.is_ready()))
    });
    // A Node that is not Ready bears the cloud out, and the wrong account would not make it so. A lost zone or a wave of
    // spot reclaims can take any share of the fleet.
    let (mut lost, doubtful): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|claim| !services.state.lock().nodes_of(claim.name()).is_empty());
    lost.extend(breaker(services, "nodeclaim", doubtful, fleet));
    let mut outcomes = Vec::new();
    for claim in lost {
        outcomes.push(collect_claim(services, &claim).await);
    }
    error::all(outcomes)
}

/// Listings and watches can lag, so the instance and the Node are each asked for by name first.
async fn collect_claim(services: &Services, claim: &NodeClaim) -> Result<(), Error> {
    let node = claim.status.as_ref().and_then(|status| status.node_name.as_deref());
    let (Some(id), Some(node)) = (claim.provider_id(), node) else { return Ok(()) };
    let is_running = services.cloud.is_running(CONTROLLER, id).await?;
    let cause = match services.writer.fetch::<Node>(node).await? {
        None => "its Node is gone",
        Some(node) if !is_running && !node.is_ready() => "its instance has ended, and its Node is not Ready",
        Some(_) => return Ok(()),
    };
    if services.writer.delete_claim(claim, "garbage_collected", &format!("as {cause}")).await? {
        services.events.publish(claim.event(
            EventType::Warning,
            "GarbageCollected",
            format!("it is deleted, as {cause}"),
        ));
        services.metrics.orphans_collected.with_label_values(&["nodeclaim"]).inc();
    }
    Ok(())
}

/// All of the orphans, or none.
fn breaker<T>(services: &Services, kind: &str, orphans: Vec<T>, fleet: usize) -> Vec<T> {
    let spared =
        if is_believable(orphans.len(), fleet, services.settings.orphan_limit_percent) { 0 } else { orphans.len() };
    services.metrics.orphans_spared.with_label_values(&[kind]).set(count(spared));
    if spared == 0 {
        return orphans;
    }
    let advice = "if they are really lost, delete them or raise --orphan-limit-percent";
    tracing::error!(
        kind,
        orphans = spared,
        fleet,
        "too much of the fleet looks orphaned, so none is collected; {advice}"
    );
    Vec::new()
}

fn is_believable(orphans: usize, fleet: usize, percent: u8) -> bool {
    orphans <= ALWAYS_BELIEVED || orphans * 100 <= fleet * usize::from(percent)
}

#[cfg(test)]
mod tests {
    use tenon_runtime::Random;

    use super::*;
    use crate::token;

    fn instance(provider_id: &str, token: &str) -> Instance {
        Instance {
            provider_id: provider_id.into(),
            claim: None,
            token: Some(token.into()),
            image_id: String::new(),
            labels: Default::default(),
            annotations: BTreeMap::new(),
            capacity: Default::default(),
            allocatable: Default::default(),
            launched_at: Timestamp::UNIX_EPOCH,
            terminating: false,
        }
    }

    #[test]
    fn an_instance_is_owned_from_before_its_claim_records_it() {
        let mut batch = token::batches([NodeClaim::new("claim", Default::default())], &Random::new(1)).remove(0);
        let (own, spare, stranger) = (instance("a", &batch.id), instance("b", &batch.id), instance("c", "other"));
        let mut owned = Owned::default();
        owned.add(&batch.claims[0]);
        assert_eq!([&own, &spare, &stranger].map(|instance| owned.covers(instance)), [true, true, false]);

        batch.claims[0].status.get_or_insert_default().provider_id = Some("a".into());
        owned = Owned::default();
        owned.add(&batch.claims[0]);
        assert_eq!([&own, &spare, &stranger].map(|instance| owned.covers(instance)), [true, false, false]);
        assert!(owned.is_surplus(&spare, None));
        assert!(!owned.is_surplus(&stranger, None) && !owned.is_surplus(&spare, Some(&Node::default())));
    }

    #[test]
    fn a_few_orphans_or_a_small_share_are_believed() {
        let cases = [(3, 3), (4, 4), (20, 100), (21, 100)];
        assert_eq!(cases.map(|(orphans, fleet)| is_believable(orphans, fleet, 20)), [true, false, true, false]);
        assert!(is_believable(100, 100, 100));
    }
}
