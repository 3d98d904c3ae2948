//! What draining and reporting need to know of a pod.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::names::annotation::SAFE_TO_EVICT;
use tenon_model::disruption::ReschedulablePod;
use tenon_model::{Effect, LabelSource, PodProfile, Taint, Text, keys};

use super::{CostMark, OwnerKind, Steering};
use crate::convert::annotation;
use crate::uid::Uid;
use crate::workload::Workload;

/// On a pod: when `true`, its Deployment may be scaled from one replica to two before the pod is evicted.
pub const SURGE: &str = "tenon.sh/surge";
/// A pod that is this far past its deletion time is stuck, and is no longer waited for.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(60);

static DISRUPTED: LazyLock<Taint> =
    LazyLock::new(|| Taint { key: keys::DISRUPTED_TAINT.into(), value: "".into(), effect: Effect::NoSchedule });

/// A pod, in any phase.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodInfo {
    /// Its namespace.
    pub namespace: Text,
    /// Its name.
    pub name: Text,
    /// Its UID; empty if a file gives none.
    pub uid: Uid,
    /// What controls it.
    pub owner: OwnerKind,
    /// What would make its successor. A daemon's or a static pod has none.
    pub workload: Option<Arc<Workload>>,
    /// Whether nothing would make it again, and its author has not said that it may be evicted all the same.
    pub is_unowned: bool,
    /// When it was created.
    pub created_at: Timestamp,
    /// Its labels, priority, tolerations and the rest of what it shares with its replicas.
    pub profile: Arc<PodProfile>,
    /// The node that it is bound to.
    pub node: Option<Text>,
    /// Whether kube-scheduler places it.
    pub uses_default_scheduler: bool,
    /// Whether its priority class is one of the two that Kubernetes reserves for itself.
    pub critical: bool,
    /// Whether it has succeeded or failed.
    pub finished: bool,
    /// Whether its phase is `Pending`.
    pub has_not_started: bool,
    /// Whether it is ready.
    pub ready: bool,
    /// Its deletion timestamp, which is when its grace period ends.
    pub deleted_at: Option<Timestamp>,
    /// Its `terminationGracePeriodSeconds`.
    pub grace_period: Duration,
    /// Its `karpenter.sh/disruption-cost`, or else its `controller.kubernetes.io/pod-deletion-cost` unless that is Tenon's.
    pub deletion_cost: i32,
    /// Whether it is Tenon's.
    pub cost_mark: CostMark,
    /// What its `karpenter.sh/do-not-disrupt` annotation says.
    pub protection: Protection,
    /// Whether it has asked Cluster Autoscaler not to evict it.
    pub unsafe_to_evict: Option<UnsafeToEvict>,
    /// Whether it has `tenon.sh/surge: "true"`.
    pub consents_to_surge: bool,
    /// Whether and where it is steered.
    pub steering: Arc<Steering>,
}

impl PodInfo {
    /// Whether `karpenter.sh/do-not-disrupt` forbids evicting the pod at `now`.
    pub fn is_protected(&self, now: Timestamp) -> bool {
        self.is_active()
            && match self.protection {
                Protection::Always => true,
                Protection::Until(end) => now < end,
                Protection::None | Protection::Invalid => false,
            }
    }

    /// Whether a drain evicts the pod and waits for it. A daemon that tolerates the disrupted taint would only come
    /// back.
    pub fn is_drained(&self) -> bool {
        match self.owner {
            _ if self.finished => false,
            OwnerKind::Node => false,
            OwnerKind::DaemonSet => !self.tolerates_disruption(),
            _ => true,
        }
    }

    /// Whether the disrupted taint lets the pod, and so its successor, onto a node.
    pub fn tolerates_disruption(&self) -> bool {
        DISRUPTED.is_tolerated_by(&self.profile.shape.tolerations)
    }

    /// Whether it should have stopped long ago, as when its kubelet is dead.
    pub fn is_stuck(&self, now: Timestamp) -> bool {
        self.stuck_at().is_some_and(|at| now > at)
    }

    pub(crate) fn stuck_at(&self) -> Option<Timestamp> {
        self.deleted_at?.checked_add(STUCK_AFTER).ok()
    }

    /// Whether the pod needs another node when its own goes. A StatefulSet replaces a pod only once it is gone, so a
    /// terminating pod still stands for its successor.
    pub fn is_reschedulable(&self) -> bool {
        !self.owner.is_tied_to_node() && !self.finished && (self.is_active() || self.owner == OwnerKind::StatefulSet)
    }

    /// Whether its eviction counts for anything.
    pub fn has_weight(&self) -> bool {
        ReschedulablePod::plain_weight(self.profile.shape.priority, self.deletion_cost) > 0.0
    }

    /// The name of its Deployment, which names each of its ReplicaSets after itself and the template's hash.
    pub fn deployment(&self) -> Option<&str> {
        let set = self.workload.as_ref().filter(|_| self.owner == OwnerKind::ReplicaSet)?;
        set.name.strip_suffix(self.profile.labels.label(keys::POD_TEMPLATE_HASH)?)?.strip_suffix('-')
    }

    /// The kind and the name of its workload as users know it: a Deployment in place of its ReplicaSet, and the pod
    /// itself if it has no owner.
    pub fn top_owner(&self) -> (&str, &str) {
        let Some(owner) = &self.workload else { return ("Pod", &self.name) };
        self.deployment().map_or((&owner.kind, &owner.name), |name| ("Deployment", name))
    }

    /// Neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        !self.finished && self.deleted_at.is_none()
    }
}

/// Prints `namespace/name`.
impl fmt::Display for PodInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What a pod's `karpenter.sh/do-not-disrupt` annotation says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// There is none.
    None,
    /// It is `true`, or a duration for a pod that has not started.
    Always,
    /// It is a duration, which ends then.
    Until(Timestamp),
    /// It is anything else, which protects nothing and deserves a warning.
    Invalid,
}

impl Protection {
    pub(super) fn read(value: Option<&str>, started: Option<Timestamp>) -> Self {
        match value {
            None => Self::None,
            Some("true") => Self::Always,
            Some(text) => match tenon_api::parse_go_duration(text).filter(|duration| !duration.is_zero()) {
                None => Self::Invalid,
                Some(duration) => {
                    started.and_then(|at| at.checked_add(duration).ok()).map_or(Self::Always, Self::Until)
                }
            },
        }
    }
}

/// The values of `cluster-autoscaler.kubernetes.io/safe-to-evict` that keep a pod's node for as long as the pod runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnsafeToEvict {
    /// `false`.
    False,
    /// `on-completion`.
    OnCompletion,
}

impl UnsafeToEvict {
    /// From a pod's metadata.
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        let value = annotation(metadata, SAFE_TO_EVICT)?;
        [Self::False, Self::OnCompletion].into_iter().find(|known| known.as_str() == value)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::False => "false",
            Self::OnCompletion => "on-completion",
        }
    }
}
