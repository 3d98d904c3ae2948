//! Takes a claim from its launch to a Node that is ready for pods, or deletes it when that takes too long.

mod reboot;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::{DISKS_COUNTED, PLACEHOLDERS, REQUESTED_DRA_DRIVERS, REQUESTS};
use tenon_api::names::{DO_NOT_SYNC_TAINTS_LABEL, condition};
use tenon_model::{Quantity, Text, keys};
use tenon_runtime::conditions::{self, ConditionStatus};
use tenon_runtime::{EventType, Queue, Requeue, after, between};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::drafts::purpose;
use crate::error::Error;
use crate::objects::{ClaimExt, NodeExt, ObjectExt, is_same_taint, no_node};
use crate::services::Services;
use crate::state::holds::marks::{self, Mark};
use crate::state::registrations::Outcome;
use crate::state::rollout_memory::FailureKind;
use crate::state::{Subresource, removal};
use crate::token;

/// These are about the claim alone.
const PRIVATE_ANNOTATIONS: [&str; 12] = [
    purpose::ANNOTATION,
    removal::ANNOTATION,
    tenon_api::rollout::IMAGES,
    tenon_api::rollout::UNPROVEN,
    token::ANNOTATION,
    tenon_cluster::PLANNED_PODS,
    tenon_cluster::REPLACES,
    keys::PREFERRED_ZONE,
    DISKS_COUNTED,
    REQUESTED_DRA_DRIVERS,
    PLACEHOLDERS,
    REQUESTS,
];

/// How often a Node is looked at that is past its time to initialize, and is spared for the pods that it runs.
const WORKING_NODE_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct Lifecycle<'a> {
    services: &'a Services,
    /// Claims, by name.
    queue: Queue<String>,
}

impl<'a> Lifecycle<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "nodeclaim", 16, RETRY) }
    }

    pub(crate) fn wake(&self, claim: &str) {
        self.queue.add_unless_failing(claim.into());
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, |name| reconcile(self.services, name)).await;
    }
}

async fn reconcile(services: &Services, name: String) -> Result<Requeue, Error> {
    let claim = services.state.lock().claims.get(&name).cloned();
    let Some(claim) = claim.filter(|claim| !claim.is_deleting() && services.cloud.serves(&claim.spec.node_class_ref))
    else {
        return Ok(Requeue::Never);
    };
    if claim.provider_id().is_none() {
        return enforce(services, &claim, services.settings.launch_timeout, "launch_timeout").await;
    }
    if !claim.has_finalizer() {
        services.writer.edit(&*claim, Subresource::Main, NodeClaim::add_finalizer).await?;
    }
    let nodes = services.state.lock().nodes_of(&name);
    if let Some(end) = reboot::finish(services, &claim, &nodes).await? {
        return Ok(Requeue::After(between(services.clock.now(), end)));
    }
    let joined = join(services, &claim, &nodes).await;
    // The deadline holds even if the Node cannot be written. A Node that has been opened may have pods by now.
    let is_open = services.state.lock().nodes_of(&name).iter().any(|node| node.is_registered());
    let next = if claim.is(condition::REGISTERED) || is_open {
        Requeue::Never
    } else {
        enforce(services, &claim, services.settings.registration_timeout, "registration_timeout").await?
    };
    joined?;
    match services
        .writer
        .newest(&*claim)
        .filter(|claim| claim.is(condition::REGISTERED) && !claim.is(condition::INITIALIZED))
    {
        Some(claim) => await_initialization(services, &claim).await,
        None => Ok(next),
    }
}

/// Deletes a claim whose Node has been starting for too long, or says when it will have been. An inherited one may have
/// served pods in that state for months.
async fn await_initialization(services: &Services, claim: &NodeClaim) -> Result<Requeue, Error> {
    let is_own = claim.annotation(tenon_cluster::PLANNED_PODS).is_some() || services.settings.replace_inherited;
    let [registered, initialized] =
        [condition::REGISTERED, condition::INITIALIZED].map(|kind| conditions::find(claim.conditions(), kind));
    let Some((registered, initialized)) = registered.zip(initialized).filter(|_| is_own) else {
        return Ok(Requeue::Never);
    };
    let timeout = services.settings.initialization_timeout;
    // A reboot makes a Node start again.
    let began = registered.last_transition_time.0.max(initialized.last_transition_time.0);
    let left = between(services.clock.now(), after(began, timeout));
    if !left.is_zero() {
        return Ok(Requeue::After(left));
    }
    if services.state.lock().index.runs_planned_pods(claim.name()) {
        return Ok(Requeue::After(WORKING_NODE_INTERVAL));
    }
    let message = format!("the Node was not initialized within {timeout:?}: {}", initialized.message);
    if services.writer.delete_claim(claim, "initialization_timeout", &format!("as {message}")).await? {
        services.state.lock().note_failed_start(claim, FailureKind::NotStarted, &message);
        services.events.publish(claim.event(EventType::Warning, "TimedOut", message));
    }
    Ok(Requeue::Never)
}

/// Deletes a claim that is older than `timeout`, or says when it will be.
async fn enforce(
    services: &Services,
    claim: &NodeClaim,
    timeout: Duration,
    reason: &'static str,
) -> Result<Requeue, Error> {
    let left = between(services.clock.now(), after(claim.created_at(), timeout));
    if !left.is_zero() {
        return Ok(Requeue::After(left));
    }
    let launch = conditions::find(claim.conditions(), condition::LAUNCHED).filter(|launch| launch.status != "True");
    let (cause, message) = match (claim.provider_id(), launch) {
        (Some(_), _) => ("RegistrationFailed", format!("no Node registered within {timeout:?}")),
        (None, Some(launch)) => (&*launch.reason, format!("no launch within {timeout:?}: {}", launch.message)),
        (None, None) => ("LaunchFailed", format!("no launch within {timeout:?}")),
    };
    let why = format!("as {}{message}", if claim.provider_id().is_some() { "" } else { "there was " });
    if services.writer.delete_claim(claim, reason, &why).await? {
        services.events.publish(claim.event(EventType::Warning, "TimedOut", &message));
        let kind = claim.provider_id().map_or(FailureKind::Lost, |_| FailureKind::NotStarted);
        services.state.lock().note_failed_start(claim, kind, &message);
        note_outcome(services, claim, Outcome::Failed(ConditionStatus::no(cause, message)));
    }
    Ok(Requeue::Never)
}

async fn join(services: &Services, claim: &NodeClaim, nodes: &[Arc<Node>]) -> Result<(), Error> {
    // Only a claim with exactly one Node, which has yet to be synced, has anything to copy.
    let node = match nodes {
        [node] if node.is_deleting() || (claim.is(condition::INITIALIZED) && is_synced(node)) => return Ok(()),
        [node] => node,
        _ if claim.is(condition::REGISTERED) => return Ok(()),
        _ => {
            let names = nodes.iter().map(|node| node.name()).collect::<Vec<_>>().join(", ");
            let several = || ConditionStatus::no("MultipleNodesFound", format!("Nodes {names} have one provider ID"));
            let condition_status = || if nodes.is_empty() { no_node() } else { several() };
            return services
                .writer
                .set_conditions(claim, |editor| editor.set(condition::REGISTERED, condition_status()))
                .await
                .map(drop);
        }
    };
    if !node.is_registered() && !node.has_taint(keys::UNREGISTERED_TAINT) {
        let message = format!("Node {} started without the {} taint", node.name(), keys::UNREGISTERED_TAINT);
        services.events.publish(claim.event(EventType::Warning, "UnregisteredTaintMissing", message));
    }
    let hold = if node.is_registered() { None } else { first_mark(services, claim, node) };
    let known = KnownDevices::of(&services.state.lock().index, node, claim);
    let change = |node: &mut Node| sync(node, claim, &known, hold, services.clock.now());
    let Some(node) = services.writer.edit(&**node, Subresource::Main, change).await? else { return Ok(()) };
    // The Node is written first, so the claim never says more than is true of it.
    let report = |claim: &mut NodeClaim| {
        let initialized =
            if claim.is(condition::INITIALIZED) { ConditionStatus::True } else { initialization(&node, claim, &known) };
        claim.status.get_or_insert_default().node_name = Some(node.name().into());
        services.writer.edit_conditions(claim, |editor| {
            editor.set(condition::REGISTERED, ConditionStatus::True);
            editor.set(condition::INITIALIZED, initialized.clone());
        });
    };
    let Some(now) = services.writer.edit(claim, Subresource::Status, report).await? else { return Ok(()) };
    if !claim.is(condition::REGISTERED) {
        tracing::info!(claim = claim.name(), node = node.name(), "registered a Node");
        services.metrics.nodes_created.with_label_values(&[claim.pool(), claim.label(keys::ZONE)]).inc();
        note_outcome(services, claim, Outcome::Registered);
    }
    if !claim.is(condition::INITIALIZED) && now.is(condition::INITIALIZED) {
        tracing::info!(claim = claim.name(), node = node.name(), "initialized a Node");
    }
    Ok(())
}

fn note_outcome(services: &Services, claim: &NodeClaim, outcome: Outcome) {
    let mut state = services.state.lock();
    state.registrations.note(claim.pool(), outcome);
    state.changes.registrations.insert(claim.pool().into());
}

/// How a claim's Node, which is about to be registered, is to be held, if at all.
fn first_mark(services: &Services, claim: &NodeClaim, node: &Node) -> Option<Mark> {
    let outcome = services.state.lock().first_mark(claim, node, &services.cloud, services.clock.now())?;
    if let Err(skip_reason) = &outcome {
        tracing::info!(claim = claim.name(), node = node.name(), cause = %skip_reason, "a Node is not held");
        services.metrics.holds_skipped.with_label_values(&[skip_reason.reason()]).inc();
    }
    outcome.ok()
}

fn is_synced(node: &Node) -> bool {
    node.is_registered() && node.label(keys::INITIALIZED) == "true"
}

/// Registers, holds and initializes in one write where all are due.
fn sync(node: &mut Node, claim: &NodeClaim, known: &KnownDevices, hold: Option<Mark>, now: Timestamp) {
    if !node.is_registered() {
        register(node, claim);
        if let Some((uid, mark)) = claim.metadata.uid.as_ref().zip(hold) {
            marks::place(node, uid, mark);
        }
    }
    if node.label(keys::INITIALIZED) != "true" && openness(node, claim) == ConditionStatus::True {
        marks::start_clock(node, now);
        if devices(node, claim, known) == ConditionStatus::True {
            node.labels_mut().insert(keys::INITIALIZED.into(), "true".into());
        }
    }
}

fn register(node: &mut Node, claim: &NodeClaim) {
    node.add_finalizer();
    if !node.owner_references().iter().any(|owner| Some(&owner.uid) == claim.metadata.uid.as_ref()) {
        node.owner_references_mut().extend(claim.as_owner());
    }
    // The label is about the claim's taints, which the kubelet has been given itself. It says nothing about a hold.
    if node.label(DO_NOT_SYNC_TAINTS_LABEL) != "true" {
        // Whatever removes a startup taint may do so only once.
        let startup = claim.spec.startup_taints.iter().filter(|_| !claim.is(condition::REGISTERED));
        claim.spec.taints.iter().chain(startup).flatten().for_each(|taint| node.add_taint(taint));
    }
    node.remove_taint(keys::UNREGISTERED_TAINT);
    let shared = claim.annotations().iter().filter(|(key, _)| !PRIVATE_ANNOTATIONS.contains(&key.as_str()));
    node.annotations_mut().extend(shared.map(|(key, value)| (key.clone(), value.clone())));
    node.labels_mut().extend(claim.labels().clone());
    node.labels_mut().insert(keys::REGISTERED.into(), "true".into());
}

/// Whether a registered Node is ready for ordinary pods, or what it is waiting for.
fn openness(node: &Node, claim: &NodeClaim) -> ConditionStatus {
    if !node.is_ready() {
        return ConditionStatus::unknown("NodeNotReady", "the Node is not Ready");
    }
    let still = |taint: &Taint| format!("the Node still has the taint {}:{}", taint.key, taint.effect);
    let mut startup = claim.spec.startup_taints.iter().flatten();
    if let Some(taint) = startup.find(|startup| node.taints().iter().any(|taint| is_same_taint(taint, startup))) {
        return ConditionStatus::unknown("StartupTaintsExist", still(taint));
    }
    let is_ephemeral = |taint: &&Taint| {
        tenon_api::taints(std::slice::from_ref(taint)).is_ok_and(|read| read.iter().any(|taint| taint.is_ephemeral()))
    };
    let ephemeral = node.taints().iter().find(is_ephemeral);
    ephemeral.map_or(ConditionStatus::True, |taint| ConditionStatus::unknown("KnownEphemeralTaintsExist", still(taint)))
}

/// The same, for the pods that need its devices too.
fn initialization(node: &Node, claim: &NodeClaim, known: &KnownDevices) -> ConditionStatus {
    if node.label(keys::INITIALIZED) == "true" {
        return ConditionStatus::True;
    }
    match openness(node, claim) {
        ConditionStatus::True => devices(node, claim, known),
        waiting => waiting,
    }
}

/// What the index knows of a Node's devices, and the Node itself does not say.
#[derive(Default)]
struct KnownDevices {
    /// A driver that the claim was launched for, and that has yet to publish.
    awaited_driver: Option<Text>,
    /// The resources of the claim that pods get there, whatever its allocatable says.
    served: Vec<String>,
}

impl KnownDevices {
    fn of(index: &tenon_cluster::Cluster, node: &Node, claim: &NodeClaim) -> Self {
        let requested = claim.spec.requests().into_iter().flatten().map(|(name, _)| name);
        let served = requested.filter(|name| index.serves_resource(node.name(), name)).cloned().collect();
        Self { awaited_driver: index.awaited_driver(claim.name(), node.name()), served }
    }
}

fn devices(node: &Node, claim: &NodeClaim, known: &KnownDevices) -> ConditionStatus {
    if let Some(driver) = &known.awaited_driver {
        let message = format!("driver {driver} has yet to publish the Node's ResourceSlices");
        return ConditionStatus::unknown("DRADriverPoolsNotPublished", message);
    }
    let allocatable = |name: &str| node.status.as_ref()?.allocatable.as_ref()?.get(name)?.0.parse::<Quantity>().ok();
    let is_some = |amount: Option<Quantity>| amount.is_some_and(|amount| amount > Quantity::ZERO);
    let mut requests = claim.spec.requests().into_iter().flatten().filter(|(name, _)| !known.served.contains(name));
    match requests.find(|(name, amount)| is_some(amount.quantity().ok()) && !is_some(allocatable(name))) {
        Some((name, _)) => {
            ConditionStatus::unknown("ResourceNotRegistered", format!("the Node has no allocatable {name} yet"))
        }
        None => ConditionStatus::True,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn claim() -> NodeClaim {
        let claim = json!({
            "metadata": {"name": "c", "uid": "u", "labels": {"team": "a"}, "annotations": {"note": "x", token::ANNOTATION: "t"}},
            "spec": {
                "nodeClassRef": {"group": "g", "kind": "K", "name": "n"},
                "requirements": [],
                "resources": {"requests": {"gpu": "1", "unwanted": "0"}},
                "taints": [{"key": "lasting", "effect": "NoSchedule"}],
                "startupTaints": [{"key": "startup", "effect": "NoSchedule"}],
            },
        });
        serde_json::from_value(claim).unwrap()
    }

    fn node(ready: &str, taints: &[&str], gpus: &str) -> Node {
        let taints: Vec<Value> = taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let status = json!({"conditions": [{"type": "Ready", "status": ready}], "allocatable": {"gpu": gpus}});
        serde_json::from_value(json!({"metadata": {"name": "n"}, "spec": {"taints": taints}, "status": status}))
            .unwrap()
    }

    fn taint_keys(node: &Node) -> Vec<&str> {
        node.taints().iter().map(|taint| &*taint.key).collect()
    }

    #[test]
    fn the_claim_is_copied_to_its_node_once() {
        let mut node = node("True", &[keys::UNREGISTERED_TAINT, "lasting"], "1");
        sync(&mut node, &claim(), &KnownDevices::default(), None, Timestamp::UNIX_EPOCH);
        assert_eq!(taint_keys(&node), ["lasting", "startup"]);
        assert_eq!((node.label("team"), node.annotations().len(), node.owner_references().len()), ("a", 1, 1));
        assert!(node.has_finalizer() && node.is_registered() && !is_synced(&node));

        node.spec = None;
        sync(&mut node, &claim(), &KnownDevices::default(), None, Timestamp::UNIX_EPOCH);
        assert!(taint_keys(&node).is_empty() && is_synced(&node));
    }

    #[test]
    fn a_holds_clock_starts_once_and_does_not_wait_for_devices() {
        let (mut node, mut claim) = (node("True", &[keys::UNREGISTERED_TAINT], "0"), claim());
        claim.spec.startup_taints = None;
        for second in [0, 30] {
            sync(
                &mut node,
                &claim,
                &KnownDevices::default(),
                Some(Mark::Taint),
                Timestamp::from_second(second).unwrap(),
            );
            assert_eq!(node.annotation("tenon.sh/hold-deadline"), Some("1970-01-01T00:15:00Z"));
        }
        assert!(!is_synced(&node));
    }

    #[test]
    fn a_node_can_decline_the_taints() {
        let mut node = node("True", &[keys::UNREGISTERED_TAINT], "1");
        node.labels_mut().insert(DO_NOT_SYNC_TAINTS_LABEL.into(), "true".into());
        sync(&mut node, &claim(), &KnownDevices::default(), None, Timestamp::UNIX_EPOCH);
        assert!(taint_keys(&node).is_empty() && is_synced(&node));
    }

    #[test]
    fn initialization_names_what_it_waits_for() {
        for (node, expected) in [
            (node("False", &[], "1"), "NodeNotReady"),
            (node("True", &["startup"], "1"), "StartupTaintsExist"),
            (node("True", &["node.kubernetes.io/not-ready"], "1"), "KnownEphemeralTaintsExist"),
            (node("True", &[], "0"), "ResourceNotRegistered"),
        ] {
            assert!(
                matches!(initialization(&node, &claim(), &KnownDevices::default()), ConditionStatus::Unknown(reason, _) if reason == expected)
            );
        }
        assert_eq!(
            initialization(&node("True", &["lasting"], "1"), &claim(), &KnownDevices::default()),
            ConditionStatus::True
        );
    }
}
