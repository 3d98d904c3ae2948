//! The kinds that the API server stores.

/// A kind of object, named as in Kubernetes unless that is long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// NodePool.
    Pool,
    /// NodeClaim.
    Claim,
    /// NodeOverlay.
    Overlay,
    /// Commitment.
    Commitment,
    /// CapacityQuota.
    Quota,
    /// Node.
    Node,
    /// Pod.
    Pod,
    /// Namespace.
    Namespace,
    /// DaemonSet.
    DaemonSet,
    /// ReplicaSet.
    ReplicaSet,
    /// StatefulSet.
    StatefulSet,
    /// Job.
    Job,
    /// Service.
    Service,
    /// PodDisruptionBudget.
    Pdb,
    /// PersistentVolume.
    Volume,
    /// PersistentVolumeClaim.
    Pvc,
    /// StorageClass.
    StorageClass,
    /// CSIDriver.
    CsiDriver,
    /// CSIStorageCapacity.
    StorageCapacity,
    /// CSINode.
    CsiNode,
    /// VolumeAttachment.
    Attachment,
    /// DeviceClass.
    DeviceClass,
    /// ResourceClaim.
    ResourceClaim,
    /// ResourceClaimTemplate.
    ClaimTemplate,
    /// ResourceSlice.
    Slice,
    /// CustomResourceDefinition.
    Crd,
}

impl Kind {
    /// Whether users write its spec to steer the controller, which writes its status.
    pub(crate) fn steers_controller(self) -> bool {
        matches!(self, Self::Pool | Self::Overlay | Self::Commitment | Self::Quota)
    }

    pub(crate) fn named(plural: &str) -> Option<Self> {
        Some(match plural {
            "nodepools" => Self::Pool,
            "nodeclaims" => Self::Claim,
            "nodeoverlays" => Self::Overlay,
            "commitments" => Self::Commitment,
            "capacityquotas" => Self::Quota,
            "nodes" => Self::Node,
            "pods" => Self::Pod,
            "namespaces" => Self::Namespace,
            "daemonsets" => Self::DaemonSet,
            "poddisruptionbudgets" => Self::Pdb,
            "persistentvolumes" => Self::Volume,
            "persistentvolumeclaims" => Self::Pvc,
            "storageclasses" => Self::StorageClass,
            "replicasets" => Self::ReplicaSet,
            "statefulsets" => Self::StatefulSet,
            "jobs" => Self::Job,
            "services" => Self::Service,
            "csidrivers" => Self::CsiDriver,
            "csistoragecapacities" => Self::StorageCapacity,
            "csinodes" => Self::CsiNode,
            "volumeattachments" => Self::Attachment,
            "deviceclasses" => Self::DeviceClass,
            "resourceclaims" => Self::ResourceClaim,
            "resourceclaimtemplates" => Self::ClaimTemplate,
            "resourceslices" => Self::Slice,
            "customresourcedefinitions" => Self::Crd,
            _ => return None,
        })
    }
}
