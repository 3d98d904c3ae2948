//! Questions that most tests ask about pods, claims and nodes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde::Serialize;
use tenon_api::NodeClaim;

use crate::Cluster;

impl Cluster {
    /// Every NodeClaim.
    pub fn claims(&self) -> Vec<NodeClaim> {
        self.list()
    }

    /// Every Node.
    pub fn nodes(&self) -> Vec<Node> {
        self.list()
    }

    /// The pods with the label `app=NAME` that are not being deleted.
    pub fn pods(&self, app: &str) -> Vec<Pod> {
        let pods = self.select::<Pod>(&format!("app={app}"));
        pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect()
    }

    /// The Node that a pod is bound to.
    #[track_caller]
    pub fn node_of(&self, pod: &Pod) -> Node {
        self.get(node_name(pod).expect("the pod is bound")).expect("the pod's Node exists")
    }

    /// The Events that Tenon has recorded with this reason.
    pub fn events(&self, reason: &str) -> Vec<Event> {
        let is_tenons = |event: &Event| event.managed_fields().iter().any(|f| f.manager.as_deref() == Some("tenon"));
        self.list().into_iter().filter(|event| is_tenons(event) && event.reason.as_deref() == Some(reason)).collect()
    }

    /// Waits until an app has exactly so many pods, all of them Ready.
    #[track_caller]
    pub fn wait_for_running(&self, app: &str, count: usize) -> Vec<Pod> {
        self.wait_for(&format!("{count} pods of {app} run"), || {
            Some(self.pods(app)).filter(|pods| pods.len() == count && pods.iter().all(|pod| is_true(pod, "Ready")))
        })
    }

    /// Waits until kube-scheduler has found no node for so many pods of an app.
    #[track_caller]
    pub fn wait_for_unschedulable(&self, app: &str, count: usize) {
        let is_refused = |pod: &&Pod| condition(*pod, "PodScheduled").is_some_and(|found| found.status == "False");
        let refused = || self.pods(app).iter().filter(is_refused).count();
        self.wait_until(&format!("{count} pods of {app} are unschedulable"), || refused() == count);
    }

    /// Waits until there are claims, all Ready and none being deleted.
    #[track_caller]
    pub fn wait_for_ready_claims(&self) -> Vec<NodeClaim> {
        let is_ready = |claim: &NodeClaim| is_true(claim, "Ready") && claim.metadata.deletion_timestamp.is_none();
        self.wait_for("every claim is Ready", || {
            Some(self.claims()).filter(|claims| !claims.is_empty() && claims.iter().all(is_ready))
        })
    }
}

/// A condition in the status of an object of any kind.
pub fn condition(object: &impl Serialize, name: &str) -> Option<Condition> {
    let object = serde_json::to_value(object).unwrap();
    let found = object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)?;
    Some(serde_json::from_value(found.clone()).unwrap())
}

/// Whether an object has this condition with the status True.
pub fn is_true(object: &impl Serialize, name: &str) -> bool {
    condition(object, name).is_some_and(|found| found.status == "True")
}

/// The value of a label, which is empty if the object lacks it.
pub fn label<'a>(object: &'a impl ResourceExt, key: &str) -> &'a str {
    object.labels().get(key).map_or("", String::as_str)
}

/// The objects' names.
pub fn names(objects: &[impl ResourceExt]) -> BTreeSet<String> {
    objects.iter().map(ResourceExt::name_any).collect()
}

/// The name of the Node that a pod is bound to.
pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}
