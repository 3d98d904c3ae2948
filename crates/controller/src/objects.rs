//! Short ways to read the objects that the reconcilers work on.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use kube::{Resource, ResourceExt};
use tenon_api::NodeClaim;
use tenon_api::names::TERMINATION_FINALIZER;
use tenon_model::{Labels, keys};
use tenon_runtime::conditions::ConditionStatus;
use tenon_runtime::{Event, EventType, conditions};

/// A label and its value.
pub(crate) const OUT_OF_LOAD_BALANCERS: (&str, &str) =
    ("node.kubernetes.io/exclude-from-external-load-balancers", "karpenter");

pub(crate) fn disrupted_taint() -> Taint {
    Taint { key: keys::DISRUPTED_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() }
}

/// The status of `Registered` and `Initialized` from a claim's launch until its Node comes.
pub(crate) fn no_node() -> ConditionStatus {
    ConditionStatus::unknown("NodeNotFound", "no Node has the claim's provider ID yet")
}

pub(crate) trait ObjectExt: Resource<DynamicType = ()> + Sized {
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// The label's value, or nothing if it is missing.
    fn label(&self, key: &str) -> &str {
        self.labels().get(key).map_or("", String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn pool(&self) -> &str {
        self.label(keys::NODE_POOL)
    }

    fn created_at(&self) -> Timestamp {
        self.meta().creation_timestamp.as_ref().map_or(Timestamp::MAX, |time| time.0)
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == TERMINATION_FINALIZER)
    }

    /// The API server refuses a new finalizer on an object that is being deleted.
    fn add_finalizer(&mut self) {
        if !self.has_finalizer() && !self.is_deleting() {
            self.finalizers_mut().push(TERMINATION_FINALIZER.into());
        }
    }

    fn as_owner(&self) -> Option<OwnerReference> {
        self.owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: Some(true), ..owner })
    }

    fn event(&self, event_type: EventType, reason: &'static str, message: impl Into<String>) -> Event {
        Event::new(self.object_ref(&()), event_type, reason, message)
    }
}

impl<K: Resource<DynamicType = ()>> ObjectExt for K {}

pub(crate) trait ClaimExt {
    fn provider_id(&self) -> Option<&str>;

    fn image_id(&self) -> Option<&str>;

    fn conditions(&self) -> &[Condition];

    fn model_labels(&self) -> Labels;

    /// Its `terminationGracePeriod`.
    fn grace_period(&self) -> Option<Duration>;

    fn is(&self, condition: &str) -> bool {
        conditions::is_true(self.conditions(), condition)
    }
}

impl ClaimExt for NodeClaim {
    fn provider_id(&self) -> Option<&str> {
        self.status.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    fn image_id(&self) -> Option<&str> {
        self.status.as_ref()?.image_id.as_deref().filter(|id| !id.is_empty())
    }

    fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    fn model_labels(&self) -> Labels {
        self.labels().iter().map(|(key, value)| (keys::canonical(key), value.as_str())).collect()
    }

    fn grace_period(&self) -> Option<Duration> {
        self.spec.termination_grace_period.as_ref()?.duration().ok()?
    }
}

pub(crate) trait NodeExt {
    fn provider_id(&self) -> Option<&str>;

    fn taints(&self) -> &[Taint];

    /// Adds a taint unless one with its key and effect is there.
    fn add_taint(&mut self, taint: &Taint);

    fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint.key == key)
    }

    fn remove_taint(&mut self, key: &str);

    /// Whether it has either taint that a move gives its sources.
    fn is_closed(&self) -> bool {
        self.has_taint(keys::DISRUPTED_TAINT) || self.has_taint(tenon_cluster::AWAITING_TURN)
    }

    fn is_ready(&self) -> bool;

    fn is_registered(&self) -> bool;
}

impl NodeExt for Node {
    fn provider_id(&self) -> Option<&str> {
        self.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    fn taints(&self) -> &[Taint] {
        self.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn add_taint(&mut self, taint: &Taint) {
        if !self.taints().iter().any(|known| is_same_taint(known, taint)) {
            self.spec.get_or_insert_default().taints.get_or_insert_default().push(taint.clone());
        }
    }

    fn remove_taint(&mut self, key: &str) {
        self.spec
            .iter_mut()
            .flat_map(|spec| &mut spec.taints)
            .for_each(|taints| taints.retain(|taint| taint.key != key));
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    fn is_registered(&self) -> bool {
        self.label(keys::REGISTERED) == "true"
    }
}

pub(crate) fn is_same_taint(a: &Taint, b: &Taint) -> bool {
    a.key == b.key && a.effect == b.effect
}

/// The name of the pod's workload in the history.
pub(crate) fn workload_of(pod: &tenon_cluster::PodInfo) -> String {
    let (kind, name) = pod.top_owner();
    tenon_history::workload_name(kind, &pod.namespace, name)
}

pub(crate) fn pod_reference(pod: &tenon_cluster::PodInfo) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.namespace.to_string()),
        name: Some(pod.name.to_string()),
        uid: Some(pod.uid.to_string()),
        ..ObjectReference::default()
    }
}
