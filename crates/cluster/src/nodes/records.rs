//! Nodes and NodeClaims, cut down on arrival. A heartbeat leaves a record as it was.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::names::annotation::{PLACEHOLDERS, REQUESTED_DRA_DRIVERS};
use tenon_api::names::condition;
use tenon_api::{NodeClaim, NodeClassRef, ResourceList};
use tenon_model::{Effect, Expected, Labels, Requirements, Resources, Taint, Text, keys};

use super::flags::{ClaimFlags, NodeFlags};
use super::planned_pods::{self, PLANNED_PODS};
use crate::Source;
use crate::convert::{self, CORDON_TAINT, FieldErrors, HOLD_CORDON, HOLD_TAINT, annotation, items, stated};
use crate::intern::Interner;

#[derive(Debug, PartialEq)]
pub(crate) struct NodeRecord {
    pub(crate) name: Text,
    pub(super) provider_id: Option<Text>,
    pub(super) pool: Option<Text>,
    pub(crate) labels: Labels,
    /// The aliases among its own label keys.
    pub(crate) label_aliases: Vec<&'static str>,
    /// Without the hold and its cordon.
    pub(super) taints: Vec<Taint>,
    pub(crate) capacity: Resources,
    pub(crate) allocatable: Resources,
    pub(crate) is_held: bool,
    /// When its taints or its allocatable were last seen to change.
    pub(crate) unchanged_since: Timestamp,
    pub(super) is_deleting: bool,
    pub(crate) flags: NodeFlags,
}

impl NodeRecord {
    pub(crate) fn read(node: &core::Node, source: Source, interner: &mut Interner, errors: &mut FieldErrors) -> Self {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let mut taints = errors.salvage("spec.taints", tenon_api::taints(spec.map_or(&[], |spec| items(&spec.taints))));
        let has_own_cordon = annotation(&node.metadata, HOLD_CORDON).is_some();
        let is_held = has_own_cordon || taints.iter().any(|taint| &*taint.key == HOLD_TAINT);
        taints.retain(|taint| &*taint.key != HOLD_TAINT);
        taints.retain(|taint| &*taint.key != keys::LAST_RESORT_TAINT);
        for key in implied_taints(node, source) {
            add_taint(&mut taints, &Taint { key: key.into(), value: "".into(), effect: Effect::NoSchedule });
        }
        taints.retain(|taint| !(has_own_cordon && &*taint.key == CORDON_TAINT));
        let (capacity, allocatable) =
            status.map_or((None, None), |status| (status.capacity.as_ref(), status.allocatable.as_ref()));
        let labels = node_labels(&node.metadata, interner);
        Self {
            name: interner.text(node.metadata.name.as_deref().unwrap_or_default()),
            provider_id: spec.and_then(|spec| stated(&spec.provider_id)).map(|id| interner.text(id)),
            pool: labels.get(keys::NODE_POOL).cloned(),
            labels,
            label_aliases: node
                .metadata
                .labels
                .iter()
                .flatten()
                .filter_map(|(key, _)| convert::label_alias(key))
                .collect(),
            allocatable: interner.resources(&errors.salvage(
                if allocatable.is_some() { "status.allocatable" } else { "status.capacity" },
                convert::resources(allocatable.or(capacity)),
            )),
            capacity: interner
                .resources(&errors.salvage("status.capacity", convert::resources(capacity.or(allocatable)))),
            // With its taints unknown, the node must attract no pods.
            taints: if errors.first().is_some() { vec![cordon()] } else { taints },
            is_held,
            unchanged_since: Timestamp::default(),
            is_deleting: node.metadata.deletion_timestamp.is_some(),
            flags: NodeFlags::read(node, interner),
        }
    }

    /// The record as it follows `earlier` at `now`.
    pub(crate) fn dated(self, earlier: Option<&Arc<Self>>, now: Timestamp) -> Self {
        let same = earlier.filter(|earlier| earlier.taints == self.taints && earlier.allocatable == self.allocatable);
        Self { unchanged_since: same.map_or(now, |earlier| earlier.unchanged_since), ..self }
    }

    pub(super) fn is_labelled(&self, key: &str) -> bool {
        self.labels.get(key).is_some_and(|value| &**value == "true")
    }
}

fn cordon() -> Taint {
    Taint { key: CORDON_TAINT.into(), value: "".into(), effect: Effect::NoSchedule }
}

/// The taints that the node controller derives from other fields. kube-scheduler heeds a cordon without waiting for
/// its taint, but readiness only through one.
fn implied_taints(node: &core::Node, source: Source) -> impl Iterator<Item = &'static str> {
    let conditions =
        node.status.as_ref().filter(|_| source == Source::Files).map_or(&[][..], |status| items(&status.conditions));
    let unready =
        conditions.iter().filter_map(|condition| match (condition.type_.as_str(), condition.status.as_str()) {
            ("Ready", "False") => Some("node.kubernetes.io/not-ready"),
            ("Ready", "Unknown") => Some("node.kubernetes.io/unreachable"),
            _ => None,
        });
    unready.chain(node.spec.as_ref().filter(|spec| spec.unschedulable == Some(true)).map(|_| CORDON_TAINT))
}

/// A key and an effect identify a taint.
pub(super) fn has_taint(taints: &[Taint], taint: &Taint) -> bool {
    taints.iter().any(|known| known.key == taint.key && known.effect == taint.effect)
}

pub(super) fn add_taint(taints: &mut Vec<Taint>, taint: &Taint) {
    if !has_taint(taints, taint) {
        taints.push(taint.clone());
    }
}

/// Labels under canonical keys. A stable key wins over its alias.
fn node_labels(metadata: &ObjectMeta, interner: &mut Interner) -> Labels {
    let labels = || metadata.labels.iter().flatten();
    let aliases = labels().filter(|(key, _)| keys::canonical(key) != *key);
    let stable = labels().filter(|(key, _)| keys::canonical(key) == *key);
    aliases.chain(stable).map(|(key, value)| (interner.text(keys::canonical(key)), interner.text(value))).collect()
}

/// What a claim asks of the cloud.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LaunchRequest {
    pub(super) requirements: Requirements,
    pub(super) requests: Resources,
}

#[derive(Debug, PartialEq)]
pub(crate) struct ClaimRecord {
    pub(crate) name: Text,
    pub(crate) class: NodeClassRef,
    pub(super) provider_id: Option<Text>,
    pub(super) pool: Option<Text>,
    pub(crate) labels: Labels,
    pub(super) taints: Vec<Taint>,
    pub(super) startup_taints: Vec<Taint>,
    /// Kept only until launch, since its list of instance types is most of a claim.
    pub(super) launch_request: Option<LaunchRequest>,
    pub(super) capacity: Resources,
    pub(super) allocatable: Resources,
    pub(crate) planned_pods: Vec<Expected>,
    /// Those that it was launched for.
    pub(crate) placeholders: Vec<Expected>,
    /// The drivers whose devices it was launched for.
    pub(crate) requested_drivers: Vec<Text>,
    /// Whether a missing Node is one that has gone, as opposed to one that is yet to come.
    pub(super) had_node: bool,
    pub(super) created_at: Option<Timestamp>,
    pub(crate) registered_at: Option<Timestamp>,
    pub(crate) initialized_at: Option<Timestamp>,
    pub(super) is_deleting: bool,
    pub(crate) flags: ClaimFlags,
}

impl ClaimRecord {
    pub(crate) fn read(claim: &NodeClaim, source: Source, interner: &mut Interner, errors: &mut FieldErrors) -> Self {
        let (spec, status) = (&claim.spec, claim.status.as_ref());
        let true_since = |kind: &str| {
            let found =
                status?.conditions.iter().find(|condition| condition.type_ == kind && condition.status == "True");
            Some(found?.last_transition_time.0)
        };
        let provider_id = status.and_then(|status| stated(&status.provider_id)).map(|id| interner.text(id));
        let labels = node_labels(&claim.metadata, interner);
        let mut amounts = |field: &str, list: Option<&ResourceList>| {
            interner.resources(&errors.salvage(field, list.map_or(Ok(Resources::default()), tenon_api::resources)))
        };
        let requests = amounts("spec.resources.requests", spec.requests());
        let capacity = amounts("status.capacity", status.map(|status| &status.capacity));
        let allocatable = amounts("status.allocatable", status.map(|status| &status.allocatable));
        let launch_request = provider_id.is_none().then(|| LaunchRequest {
            requirements: errors.salvage("spec.requirements", tenon_api::requirements(&spec.requirements)),
            requests,
        });
        let mut taints = errors.salvage("spec.taints", tenon_api::taints(items(&spec.taints)));
        let startup_taints = errors.salvage("spec.startupTaints", tenon_api::taints(items(&spec.startup_taints)));
        if errors.first().is_some() {
            // It may never launch, so no pod should wait for it.
            add_taint(&mut taints, &cordon());
        }
        let drivers = annotation(&claim.metadata, REQUESTED_DRA_DRIVERS).unwrap_or_default().split(',').map(str::trim);
        Self {
            name: interner.text(claim.metadata.name.as_deref().unwrap_or_default()),
            class: spec.node_class_ref.clone(),
            provider_id,
            pool: labels.get(keys::NODE_POOL).cloned(),
            labels,
            taints,
            startup_taints,
            launch_request,
            capacity,
            allocatable,
            planned_pods: annotation(&claim.metadata, PLANNED_PODS).map(planned_pods::read).unwrap_or_default(),
            placeholders: annotation(&claim.metadata, PLACEHOLDERS).map(planned_pods::read).unwrap_or_default(),
            requested_drivers: drivers.filter(|name| !name.is_empty()).map(|name| interner.text(name)).collect(),
            had_node: source == Source::Live && true_since(condition::REGISTERED).is_some(),
            created_at: claim.metadata.creation_timestamp.as_ref().map(|time| time.0),
            registered_at: true_since(condition::REGISTERED),
            initialized_at: true_since(condition::INITIALIZED),
            is_deleting: claim.metadata.deletion_timestamp.is_some()
                || true_since(condition::INSTANCE_TERMINATING).is_some(),
            flags: ClaimFlags::read(claim),
        }
    }
}
