//! A pod, cut down on arrival.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use tenon_api::names::annotation::{DO_NOT_DISRUPT, SAFE_TO_EVICT};
use tenon_model::{Labels, PodProfile, PodShape, Reason, Requirements, Text, keys};

use super::admission::critical_priority;
use super::cost_mark::stated_cost;
use super::metrics::PodMetrics;
use super::owner::controller;
use super::resource_claims::{PodClaim, Stall};
use super::steering::uses_default_scheduler;
use super::{Admission, CostMark, OwnerKind, PodInfo, Protection, SURGE, Steering, UnsafeToEvict};
use crate::Source;
use crate::convert::{self, FieldErrors, HOLD_TAINT, annotation, fault, items, stated};
use crate::intern::Interner;
use crate::storage::{Mounts, Purpose, Resolved, Storage};
use crate::table::Key;
use crate::workload::Workload;

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// Shared by the pods that are not waiting, which are nearly all.
static UNSTEERED: LazyLock<Arc<Steering>> = LazyLock::new(Arc::default);

/// What the pods of one workload in a file are made from.
#[derive(Clone, Copy, Debug)]
pub struct Replicas<'a> {
    /// The workload's namespace.
    pub namespace: &'a str,
    /// What would control the pods.
    pub owner: OwnerKind,
    /// The pod template.
    pub template: &'a core::PodTemplateSpec,
    /// A StatefulSet's `volumeClaimTemplates`. Template `T` gives pod `P` the claim `T-P`.
    pub claim_templates: &'a [core::PersistentVolumeClaim],
}

/// Orders pods from the oldest. Creation times are whole seconds, and files have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Age {
    pub(super) created: i64,
    pub(super) arrival: u64,
}

/// kube-scheduler's latest word on a waiting pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// A digest of the message, which counts the nodes by what is wrong with each.
    pub(super) wording: u64,
    /// When it was first seen worded so.
    pub(crate) seen: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodRecord {
    pub(crate) info: PodInfo,
    pub(crate) age: Age,
    pub(crate) mounts: Mounts,
    pub(crate) resource_claims: Box<[PodClaim]>,
    pub(crate) stall: Option<Box<Stall>>,
    /// Why no node can be planned for it, its claims aside.
    pub(crate) ignored_reason: Option<Arc<Reason>>,
    /// It is unbound, and only a node is missing.
    pub(crate) is_waiting: bool,
    pub(crate) refusal: Option<Box<Refusal>>,
    /// The node on which kube-scheduler keeps room for it while victims stop or a volume is made.
    pub(crate) nominated_node: Option<Text>,
    /// It has spread constraints of its own, and so gets no default ones.
    pub(crate) states_spread: bool,
    /// Its spec has changed since it was created, so it may have been resized in place.
    pub(crate) was_changed: bool,
    /// It stands for a workload's replica, and was not in the input itself.
    pub(crate) is_replica: bool,
    pub(crate) metrics: PodMetrics,
}

impl PodRecord {
    /// The claims of a pod that is neither bound, nominated nor waiting for a node. kube-scheduler may be waiting for
    /// their volumes.
    pub(crate) fn awaited_claims(&self) -> impl Iterator<Item = Key> {
        let is_in_between =
            self.info.node.is_none() && self.info.is_active() && !self.is_waiting && self.nominated_node.is_none();
        let names = is_in_between.then(|| self.mounts.claim_names(&self.info.name)).into_iter().flatten();
        names.map(|name| Key { namespace: self.info.namespace.clone(), name })
    }

    /// The ResourceClaims that it names, as other pods may.
    pub(crate) fn shareable_claims(&self) -> impl Iterator<Item = Key> {
        let names = self.resource_claims.iter().filter_map(PodClaim::shareable);
        names.map(|name| Key { namespace: self.info.namespace.clone(), name: name.clone() })
    }

    pub(crate) fn volumes(&self, storage: &Storage, purpose: Purpose) -> Resolved {
        storage.resolve((&self.info.namespace, &self.info.name), &self.mounts, purpose)
    }
}

pub(crate) struct PodReader<'a> {
    pub(crate) source: Source,
    pub(crate) now: Timestamp,
    pub(crate) admission: &'a Admission,
    pub(crate) interner: &'a mut Interner,
    pub(crate) errors: &'a mut FieldErrors,
}

impl PodReader<'_> {
    pub(crate) fn pod(&mut self, key: &Key, pod: &core::Pod) -> PodRecord {
        let metrics = (self.source == Source::Live).then(|| PodMetrics::read(&key.namespace, pod, self.interner));
        let record = self.read(key, &pod.metadata, pod.spec.as_ref(), pod.status.as_ref());
        PodRecord { metrics: metrics.unwrap_or_default(), ..record }
    }

    /// The record that each replica has but for its name.
    pub(crate) fn replica(&mut self, key: &Key, replicas: &Replicas) -> PodRecord {
        let Replicas { template, owner, claim_templates, .. } = *replicas;
        let mut record =
            self.read(key, template.metadata.as_ref().unwrap_or(&ObjectMeta::default()), template.spec.as_ref(), None);
        let volumes = template.spec.as_ref().map_or(&[][..], |spec| items(&spec.volumes));
        record.mounts = Mounts::read(volumes, claim_templates, self.interner);
        record.info.owner = owner;
        record.info.is_unowned &= owner == OwnerKind::None;
        record.is_replica = true;
        record
    }

    /// Nothing says whether such a pod is pending, so it is reported as if it were.
    pub(crate) fn unreadable(&mut self, key: &Key, metadata: &ObjectMeta, cause: &str) -> PodRecord {
        self.errors.add(fault("spec or status", cause));
        let record = self.read(key, metadata, None, None);
        PodRecord { is_waiting: record.info.is_reschedulable(), ..record }
    }

    pub(crate) fn shape(
        &mut self,
        identity: (&Text, &Labels),
        spec: Option<&core::PodSpec>,
        status: Option<&core::PodStatus>,
    ) -> PodShape {
        let Some(spec) = spec else {
            self.errors.add(fault("spec", "it is missing"));
            return PodShape::default();
        };
        let mut shape = convert::shape(identity, spec, status, self.errors);
        self.admission.admit(spec, &mut shape);
        shape
    }

    fn read(
        &mut self,
        key: &Key,
        metadata: &ObjectMeta,
        spec: Option<&core::PodSpec>,
        status: Option<&core::PodStatus>,
    ) -> PodRecord {
        let mut info = self.info(key, metadata, spec, status);
        let is_unbound = info.node.is_none() && info.is_active() && !info.owner.is_tied_to_node();
        let nominated_node = status.and_then(|status| stated(&status.nominated_node_name)).filter(|_| is_unbound);
        // No controller has tried the pods of a file, so any that has no node needs one. A gate may never be lifted.
        let is_gated = spec.is_some_and(|spec| !items(&spec.scheduling_gates).is_empty());
        let needs_node = !is_gated && (self.source == Source::Files || is_unschedulable(status));
        let is_waiting = is_unbound && nominated_node.is_none() && needs_node;
        let mut refusal = None;
        if let Some(spec) = spec.filter(|_| is_waiting && self.source == Source::Live) {
            info.steering = Arc::new(Steering::read(info.owner, metadata, spec, self.interner));
            let message = condition(status, "PodScheduled").map(|scheduled| &scheduled.message);
            let wording = BuildHasherDefault::<DefaultHasher>::new().hash_one(message);
            refusal = Some(Box::new(Refusal { wording, seen: self.now }));
        }
        let resource_claims = PodClaim::all(spec, status, self.interner);
        let may_stall = is_unbound && !is_gated && !needs_node && nominated_node.is_none();
        PodRecord {
            stall: (may_stall && !resource_claims.is_empty()).then(|| stall(status)).flatten().map(Box::new),
            resource_claims,
            is_waiting,
            refusal,
            nominated_node: nominated_node.map(|name| self.interner.text(name)),
            states_spread: !info.profile.shape.spreads.is_empty(),
            was_changed: was_changed(metadata, spec).unwrap_or(self.source == Source::Files),
            is_replica: false,
            metrics: PodMetrics::default(),
            age: Age { created: info.created_at.as_second(), arrival: 0 },
            mounts: Mounts::read(spec.map_or(&[], |spec| items(&spec.volumes)), &[], self.interner),
            ignored_reason: self.ignored_reason(&info.profile.shape).map(Arc::new),
            info,
        }
    }

    fn info(
        &mut self,
        key: &Key,
        metadata: &ObjectMeta,
        spec: Option<&core::PodSpec>,
        status: Option<&core::PodStatus>,
    ) -> PodInfo {
        let owner = OwnerKind::of(metadata);
        let labels = self.interner.labels(metadata.labels.as_ref());
        let mut shape = self.shape((&key.namespace, &labels), spec, status);
        if owner.is_tied_to_node() {
            // Each daemon pod names its own node here, which would give each a shape of its own.
            shape.node_terms = Vec::new();
        }
        let node = spec.and_then(|spec| stated(&spec.node_name)).map(|name| self.interner.text(name));
        let daemon_set = match owner {
            OwnerKind::DaemonSet => controller(metadata).map(|owner| self.interner.text(&owner.name)),
            OwnerKind::Node => node.as_ref().map(|node| self.interner.text(&static_pod_name(&key.name, node))),
            _ => None,
        };
        let profile =
            PodProfile { namespace: key.namespace.clone(), labels, shape: self.interner.shape(shape), daemon_set };
        let grace = spec.and_then(|spec| spec.termination_grace_period_seconds).unwrap_or(DEFAULT_GRACE_SECONDS);
        let started = status.and_then(|status| status.start_time.as_ref()).map(|time| time.0);
        let phase = status.and_then(|status| stated(&status.phase));
        // An owner that is not a controller only has the pod collected along with itself.
        let is_controlled = controller(metadata).is_some_and(|it| it.controller == Some(true));
        let is_made_again = is_controlled || !matches!(owner, OwnerKind::None | OwnerKind::Other);
        PodInfo {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            owner,
            workload: controller(metadata).filter(|_| !owner.is_tied_to_node()).map(|it| self.workload(key, it)),
            is_unowned: !is_made_again && annotation(metadata, SAFE_TO_EVICT) != Some("true"),
            created_at: metadata.creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0),
            profile: self.interner.profile(profile),
            uses_default_scheduler: spec.is_none_or(uses_default_scheduler),
            critical: spec.and_then(critical_priority).is_some(),
            finished: matches!(phase, Some("Succeeded" | "Failed")),
            has_not_started: phase == Some("Pending"),
            ready: match condition(status, "Ready") {
                Some(ready) => ready.status == "True",
                None => self.source == Source::Files && node.is_some(),
            },
            node,
            deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            // Kubernetes reads a negative period as one second.
            grace_period: Duration::from_secs(u64::try_from(grace).unwrap_or(1)),
            deletion_cost: stated_cost(metadata),
            cost_mark: CostMark::of(metadata),
            unsafe_to_evict: UnsafeToEvict::of(metadata),
            protection: Protection::read(annotation(metadata, DO_NOT_DISRUPT), started),
            consents_to_surge: annotation(metadata, SURGE) == Some("true"),
            steering: UNSTEERED.clone(),
        }
    }

    fn workload(&mut self, key: &Key, owner: &OwnerReference) -> Arc<Workload> {
        let [api_version, kind, name] = [&owner.api_version, &owner.kind, &owner.name].map(|it| self.interner.text(it));
        let (namespace, uid) = (key.namespace.clone(), owner.uid.as_str().into());
        self.interner.workload(Workload { api_version, kind, namespace, name, uid })
    }

    fn ignored_reason(&self, shape: &PodShape) -> Option<Reason> {
        if let Some(error) = self.errors.first() {
            return Some(Reason::Invalid { field: error.field.as_str().into(), cause: error.cause.as_str().into() });
        }
        // A pod in a file has not been tried by kube-scheduler, and may yet fit a node that no pool owns.
        let is_opted_out = !shape.node_terms.is_empty() && shape.node_terms.iter().all(shuns_pools);
        (is_opted_out && self.source == Source::Live).then_some(Reason::OptedOut)
    }
}

fn shuns_pools(term: &Requirements) -> bool {
    term.get(keys::NODE_POOL)
        .is_some_and(|pool| pool.allows(None) && pool.listed().is_some_and(|names| names.is_empty()))
}

fn condition<'a>(status: Option<&'a core::PodStatus>, kind: &str) -> Option<&'a core::PodCondition> {
    items(&status?.conditions).iter().find(|condition| condition.type_ == kind)
}

/// kube-scheduler has found no node for the pod.
fn is_unschedulable(status: Option<&core::PodStatus>) -> bool {
    condition(status, "PodScheduled").is_some_and(|scheduled| stated(&scheduled.reason) == Some("Unschedulable"))
}

fn stall(status: Option<&core::PodStatus>) -> Option<Stall> {
    let Some(scheduled) = condition(status, "PodScheduled") else { return Some(Stall::Untried) };
    let message = stated(&scheduled.message).unwrap_or("see the pod's PodScheduled condition");
    (stated(&scheduled.reason) == Some("SchedulerError")).then(|| Stall::Failed(message.into()))
}

/// A hold's toleration is one change that says nothing about a resize.
fn was_changed(metadata: &ObjectMeta, spec: Option<&core::PodSpec>) -> Option<bool> {
    let is_hold = |toleration: &core::Toleration| stated(&toleration.key) == Some(HOLD_TAINT);
    let is_steered = spec.is_some_and(|spec| items(&spec.tolerations).iter().any(is_hold));
    Some(metadata.generation? > 1 + i64::from(is_steered))
}

/// The name that the mirrors of one static pod share, and that no DaemonSet can have.
fn static_pod_name(mirror: &str, node: &str) -> String {
    format!("{} (static pod)", mirror.strip_suffix(node).and_then(|name| name.strip_suffix('-')).unwrap_or(mirror))
}
