//! The annotations, finalizer and condition types that have a fixed meaning. Label keys are in [`tenon_model::keys`].

/// The API group of both resources.
pub const GROUP: &str = "karpenter.sh";
/// Holds a NodeClaim or a Node until its instance is gone.
pub const TERMINATION_FINALIZER: &str = "karpenter.sh/termination";
/// A Node label: when `true`, the claim's taints are not copied to the Node.
pub const DO_NOT_SYNC_TAINTS_LABEL: &str = "karpenter.sh/do-not-sync-taints";
/// The taint of a Node that Karpenter is rebooting.
pub const REBOOTING_TAINT: &str = "karpenter.sh/rebooting";

/// Annotation keys.
pub mod annotation {
    pub use tenon_model::keys::MAX_DOLLARS_PER_HOUR;

    /// On a pod or a Node: no voluntary disruption.
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    /// On a Node, or on a claim that has not registered: when `true`, no repair.
    pub const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";
    /// On a pod: a 32-bit integer that makes its eviction count for more or less.
    pub const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";
    /// On a pod: a 32-bit integer. A ReplicaSet that scales down takes the pods with the lowest first.
    pub const POD_DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    /// On a pod, from Cluster Autoscaler: `true` if it may be lost, `false` or `on-completion` if it must not be evicted.
    pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    /// On a Node, from Cluster Autoscaler: when `true`, no consolidation.
    pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    /// On a claim that Karpenter is rebooting: its Node's boot ID before the reboot.
    pub const REBOOT_PRE_BOOT_ID: &str = "karpenter.sh/reboot-pre-boot-id";
    /// On such a claim: the longest that the drain before the reboot may take.
    pub const REBOOT_GRACE_PERIOD: &str = "karpenter.sh/reboot-termination-grace-period";
    /// On a pool or a claim: the hash of the pool's template.
    pub const NODE_POOL_HASH: &str = "karpenter.sh/nodepool-hash";
    /// On a pool or a claim: how that hash was computed.
    pub const NODE_POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
    /// On a claim: when its drain must end.
    pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
    /// On a claim that is being deleted: `true` if its instance is about to go, so that its drain must wait for nothing.
    pub const DRAIN_NOW: &str = "tenon.sh/drain-now";
    /// On a claim: whether it leaves less choice than `minValues` asks.
    pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
    /// On a claim: `true` if a NodeOverlay priced one of its types.
    pub const PRICE_OVERLAY_APPLIED: &str = "karpenter.sh/price-overlay-applied";
    /// On a claim: `true` if a NodeOverlay gave one of its types a resource.
    pub const CAPACITY_OVERLAY_APPLIED: &str = "karpenter.sh/capacity-overlay-applied";
    /// On a claim: the drivers, between commas, whose devices its Node must publish before it is initialized.
    pub const REQUESTED_DRA_DRIVERS: &str = "karpenter.sh/requested-dra-drivers";
    /// On a pod: the name of the ProvisioningRequest whose room it is to take.
    pub const CONSUME_REQUEST: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
    /// The same under its first name.
    pub const OLD_CONSUME_REQUEST: &str = "cluster-autoscaler.kubernetes.io/consume-provisioning-request";
    /// On a claim: the placeholders that it was launched for.
    pub const PLACEHOLDERS: &str = "tenon.sh/placeholders";
    /// On a claim: the ProvisioningRequests that it was launched for, for as long as it may have to be given back.
    pub const REQUESTS: &str = "tenon.sh/provisioning-requests";
    /// On a claim: `true` if the price of its disks was a part of its plan.
    pub const DISKS_COUNTED: &str = "tenon.sh/disks-counted";
}

/// Condition types.
pub mod condition {
    /// A pool or a claim: the conditions that it depends on are all true.
    pub const READY: &str = "Ready";
    /// A pool: it passes [`NodePool::validate`](crate::NodePool::validate).
    pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";
    /// A pool: its NodeClass is ready.
    pub const NODE_CLASS_READY: &str = "NodeClassReady";
    /// A pool: its recent nodes have registered.
    pub const NODE_REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
    /// A claim: its instance exists.
    pub const LAUNCHED: &str = "Launched";
    /// A claim: its Node exists and has the claim's labels and taints.
    pub const REGISTERED: &str = "Registered";
    /// A claim: its Node is ready for ordinary pods.
    pub const INITIALIZED: &str = "Initialized";
    /// A claim: it has been quiet for `consolidateAfter`.
    pub const CONSOLIDATABLE: &str = "Consolidatable";
    /// A claim: it no longer matches its pool or NodeClass.
    pub const DRIFTED: &str = "Drifted";
    /// A claim: it has been picked for voluntary disruption.
    pub const DISRUPTION_REASON: &str = "DisruptionReason";
    /// A claim: Karpenter has begun to reboot its node.
    pub const REBOOTING: &str = "Rebooting";
    /// A claim: no pod is left to wait for.
    pub const DRAINED: &str = "Drained";
    /// A claim: no volume is left to wait for.
    pub const VOLUMES_DETACHED: &str = "VolumesDetached";
    /// A claim: the cloud has been told to delete its instance.
    pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
    /// A claim: its Node has the resources that were expected.
    pub const CONSISTENT_STATE_FOUND: &str = "ConsistentStateFound";
}

/// The reasons of a claim's `Drifted` condition that hold in any cloud. A provider adds its own.
pub mod drift {
    /// The pool's template has changed, apart from its requirements.
    pub const NODE_POOL: &str = "NodePoolDrifted";
    /// The claim's labels fail the pool's requirements.
    pub const REQUIREMENTS: &str = "RequirementsDrifted";
    /// The claim's type is no longer offered in its zone and capacity type.
    pub const INSTANCE_TYPE_NOT_FOUND: &str = "InstanceTypeNotFound";
}

/// The condition types of a CapacityBuffer.
pub mod buffer {
    /// Its pods and their number are known.
    pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
    /// All of them have room, on nodes that exist or are on their way.
    pub const PROVISIONING: &str = "Provisioning";
    /// A ResourceQuota makes it smaller.
    pub const LIMITED_BY_QUOTAS: &str = "LimitedByQuotas";
}

/// The condition types of a ProvisioningRequest.
pub mod request {
    /// A controller serves it.
    pub const ACCEPTED: &str = "Accepted";
    /// All its pods have room on nodes that are ready.
    pub const PROVISIONED: &str = "Provisioned";
    /// That room is no longer kept.
    pub const BOOKING_EXPIRED: &str = "BookingExpired";
    /// It will not be tried again.
    pub const FAILED: &str = "Failed";
    /// Its nodes have been taken back, which Tenon never says.
    pub const CAPACITY_REVOKED: &str = "CapacityRevoked";
}
