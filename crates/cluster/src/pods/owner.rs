//! The object that controls a pod.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::convert::{annotation, items};

/// The kind of object that controls a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    /// Nothing does.
    None,
    /// A ReplicaSet, and so perhaps a Deployment.
    ReplicaSet,
    /// A StatefulSet.
    StatefulSet,
    /// A DaemonSet.
    DaemonSet,
    /// A Job, and so perhaps a CronJob.
    Job,
    /// A kubelet: this is the mirror of a static pod.
    Node,
    /// Anything else.
    Other,
}

impl OwnerKind {
    pub(super) fn of(metadata: &ObjectMeta) -> Self {
        if annotation(metadata, "kubernetes.io/config.mirror").is_some() {
            return Self::Node;
        }
        let Some(owner) = controller(metadata) else { return Self::None };
        match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet") => Self::ReplicaSet,
            ("apps/v1", "StatefulSet") => Self::StatefulSet,
            // Look-alikes from other groups pin their pods to nodes in the same way.
            (_, "DaemonSet") => Self::DaemonSet,
            ("batch/v1", "Job") => Self::Job,
            ("v1", "Node") => Self::Node,
            _ => Self::Other,
        }
    }

    /// Whether its pods belong to their node, and have no successor elsewhere.
    pub fn is_tied_to_node(self) -> bool {
        matches!(self, Self::DaemonSet | Self::Node)
    }

    /// Whether it makes all its pods from one template.
    pub(crate) fn has_template(self) -> bool {
        matches!(self, Self::ReplicaSet | Self::StatefulSet | Self::Job)
    }
}

pub(super) fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    let owners = items(&metadata.owner_references);
    owners.iter().find(|owner| owner.controller == Some(true)).or(owners.first())
}
