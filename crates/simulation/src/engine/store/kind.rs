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
    /// CapacityBuffer.
    Buffer,
    /// ProvisioningRequest.
    Request,
    /// PodTemplate.
    Template,
    /// ResourceQuota, which holds back no pod here.
    ResourceQuota,
    /// LimitRange.
    LimitRange,
    /// PriorityClass.
    PriorityClass,
    /// RuntimeClass.
    RuntimeClass,
    /// Deployment.
    Deployment,
    /// HorizontalPodAutoscaler, which scales nothing here.
    Hpa,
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
    /// Whether users write its spec to steer the controller, and its status is not theirs.
    pub(crate) fn steers_controller(self) -> bool {
        matches!(self, Self::Pool | Self::Overlay | Self::Commitment | Self::Quota | Self::Buffer | Self::ResourceQuota)
    }

    pub(crate) fn named(plural: &str) -> Option<Self> {
        Some(match plural {
            "nodepools" => Self::Pool,
            "nodeclaims" => Self::Claim,
            "nodeoverlays" => Self::Overlay,
            "commitments" => Self::Commitment,
            "capacityquotas" => Self::Quota,
            "capacitybuffers" => Self::Buffer,
            "provisioningrequests" => Self::Request,
            "podtemplates" => Self::Template,
            "resourcequotas" => Self::ResourceQuota,
            "limitranges" => Self::LimitRange,
            "priorityclasses" => Self::PriorityClass,
            "runtimeclasses" => Self::RuntimeClass,
            "deployments" => Self::Deployment,
            "horizontalpodautoscalers" => Self::Hpa,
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
