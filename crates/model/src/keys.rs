//! The label keys, taint keys and resource names that have a fixed meaning.

/// The NodePool that a node belongs to.
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
/// `on-demand`, `spot` or `reserved`.
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// `true` once a Node has been matched with its claim.
pub const REGISTERED: &str = "karpenter.sh/registered";
/// `true` once a Node is ready for ordinary pods.
pub const INITIALIZED: &str = "karpenter.sh/initialized";
/// A node's zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// A node's region.
pub const REGION: &str = "topology.kubernetes.io/region";
/// A node's instance type.
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// A node's processor architecture.
pub const ARCH: &str = "kubernetes.io/arch";
/// A node's operating system.
pub const OS: &str = "kubernetes.io/os";
/// A Windows node's build number.
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
/// A node's host name, which nobody knows before the node exists.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The label in which a Deployment puts the suffix of a ReplicaSet's name.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// The same for an Argo Rollout.
pub const ROLLOUT_TEMPLATE_HASH: &str = "rollouts-pod-template-hash";
/// Stands for a node selector's `matchFields` on the node's name. No label can have this key in practice.
pub const NODE_NAME_FIELD: &str = "field:metadata.name";
/// `true` on a node that is planned or [new](crate::Node::is_new). No label can have this key in practice.
pub const NEW_NODE_FIELD: &str = "field:new-node";
/// Starts each key whose value says how a node's devices would serve some resource claims. No label can have one.
pub const DEVICES_FIELD: &str = "field:devices-";

/// Keeps pods off a Node until it is registered.
pub const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
/// Keeps pods off a Node that is on its way out.
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
/// The `PreferNoSchedule` taint on a node that evicted pods should take only if no other has room.
pub const LAST_RESORT_TAINT: &str = "tenon.sh/last-resort";

/// The annotation of a NodeClaim that names the zone to take among those with one price.
pub const PREFERRED_ZONE: &str = "tenon.sh/preferred-zone";
/// The annotation of a NodePool or a CapacityQuota that caps the sum of its nodes' list prices.
pub const MAX_DOLLARS_PER_HOUR: &str = "tenon.sh/max-dollars-per-hour";

/// Processor time, in cores.
pub const CPU: &str = "cpu";
/// Memory, in bytes.
pub const MEMORY: &str = "memory";
/// Pod slots.
pub const PODS: &str = "pods";
/// Scratch disk, in bytes.
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// The number of nodes, in a pool's limits and status.
pub const NODES: &str = "nodes";

/// Starts the name of each resource that counts claimed devices. No Kubernetes object has such a resource.
pub const CLAIMED_DEVICES: &str = "resource.k8s.io/";

/// Whether the resource counts claimed devices.
pub fn counts_claimed_devices(resource: &str) -> bool {
    resource.starts_with(CLAIMED_DEVICES)
}

/// The driver whose devices the resource counts, if it counts all of them. The names of other counts have a colon.
pub fn driver_counted_by(resource: &str) -> Option<&str> {
    resource.strip_prefix(CLAIMED_DEVICES).filter(|driver| !driver.contains(':'))
}

/// Stands for a planned node's name. It is not a valid label value, so no pod can ask for it.
pub(crate) const UNKNOWN_NAME: &str = "(not yet named)";

/// The value that every planned node will have for this key by the time that it takes pods.
pub fn implied(key: &str) -> Option<&'static str> {
    match key {
        HOSTNAME | NODE_NAME_FIELD => Some(UNKNOWN_NAME),
        REGISTERED | INITIALIZED | NEW_NODE_FIELD => Some("true"),
        _ => None,
    }
}

/// Deprecated and driver-specific keys, each with the stable key that it stands for. Nodes get them from the kubelet,
/// the cloud controller manager and the CSI driver, and pods still select by them.
pub const ALIASES: [(&str, &str); 6] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("beta.kubernetes.io/os", OS),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
];

/// The stable key that one of [`ALIASES`] stands for; any other key is its own.
pub fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, stable)| stable)
}
