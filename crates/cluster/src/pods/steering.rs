//! What decides whether a pending pod may be steered to a held node.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PodSpec, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_model::Text;

use super::OwnerKind;
use super::owner::controller;
use crate::convert::{HOLD_TAINT, items, stated};
use crate::intern::Interner;

const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// Kueue takes a pod whose tolerations have changed for another workload than the one that it admitted.
const KUEUE_PREFIX: &str = "kueue.x-k8s.io/";
/// The keys of the tolerations that a pod gets without asking.
const ADDED_TOLERATIONS: [&str; 3] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", HOLD_TAINT];

pub(super) fn uses_default_scheduler(spec: &PodSpec) -> bool {
    stated(&spec.scheduler_name).is_none_or(|name| name == DEFAULT_SCHEDULER)
}

/// What the hold needs to know of a pod. It is empty unless the pod is waiting for a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Steering {
    /// Whether kube-scheduler places the pod, and Kueue has no say in it.
    pub is_allowed: bool,
    /// Whether what made the pod is known not to mind an added toleration.
    pub has_safe_owner: bool,
    /// Whether its spec has a list of tolerations to append to.
    pub has_tolerations: bool,
    /// Orders pods as kube-scheduler last tried them, and so as it will next. It is the resource version, since the
    /// last write to a waiting pod is as a rule its refusal.
    pub turn: u64,
    /// The UIDs of the claims whose holds it tolerates.
    pub holds: Arc<[Text]>,
}

impl Steering {
    pub(super) fn read(owner: OwnerKind, metadata: &ObjectMeta, spec: &PodSpec, interner: &mut Interner) -> Self {
        let mut marks = metadata.labels.iter().chain(&metadata.annotations).flatten();
        let is_hold = |toleration: &&Toleration| stated(&toleration.key) == Some(HOLD_TAINT);
        let holds = items(&spec.tolerations).iter().filter(is_hold).filter_map(|hold| stated(&hold.value));
        Self {
            is_allowed: uses_default_scheduler(spec) && !marks.any(|(key, _)| key.starts_with(KUEUE_PREFIX)),
            has_safe_owner: is_safe(owner, metadata, spec),
            has_tolerations: !items(&spec.tolerations).is_empty(),
            turn: stated(&metadata.resource_version).and_then(|version| version.parse().ok()).unwrap_or(0),
            holds: holds.map(|uid| interner.text(uid)).collect(),
        }
    }
}

/// Kubernetes' own controllers never compare a pod with its template. An operator may, and replace a pod that differs.
fn is_safe(owner: OwnerKind, metadata: &ObjectMeta, spec: &PodSpec) -> bool {
    let is_added = |toleration: &Toleration| stated(&toleration.key).is_some_and(|it| ADDED_TOLERATIONS.contains(&it));
    match owner {
        // Applying a manifest again replaces the list of tolerations if it has one, and a pod cannot lose any.
        OwnerKind::None => items(&spec.tolerations).iter().all(is_added),
        OwnerKind::Other => {
            controller(metadata).is_some_and(|it| it.api_version == "v1" && it.kind == "ReplicationController")
        }
        _ => owner.has_template(),
    }
}
