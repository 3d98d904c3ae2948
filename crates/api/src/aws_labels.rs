//! The labels under `karpenter.k8s.aws`, which the CRDs validate, and what they say of an instance type.
//!
//! EC2's catalogs go by these rules, and so does a catalog file that states none of its own.

use tenon_model::{CloudLabelKeys, Labels, Resources};

/// The domain of the labels.
pub const DOMAIN: &str = "karpenter.k8s.aws";
/// The capacity reservation that a node uses.
pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
/// The CRDs admit this key, but it is still restricted.
pub(crate) const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
/// The well-known labels under [`DOMAIN`].
pub(crate) const WELL_KNOWN: [&str; 27] = [
    "capacity-reservation-id",
    "capacity-reservation-interruptible",
    "capacity-reservation-type",
    "instance-accelerator-count",
    "instance-accelerator-manufacturer",
    "instance-accelerator-name",
    "instance-capability-flex",
    "instance-category",
    "instance-cpu",
    "instance-cpu-manufacturer",
    "instance-cpu-sustained-clock-speed-mhz",
    "instance-ebs-bandwidth",
    "instance-encryption-in-transit-supported",
    "instance-family",
    "instance-generation",
    "instance-gpu-count",
    "instance-gpu-manufacturer",
    "instance-gpu-memory",
    "instance-gpu-name",
    "instance-hypervisor",
    "instance-local-nvme",
    "instance-memory",
    "instance-network-bandwidth",
    "instance-size",
    "instance-tenancy",
    "placement-group-id",
    "placement-group-partition",
];

/// The keys that belong to EC2 in every catalog.
pub fn cloud_keys() -> CloudLabelKeys {
    let prefixes = ["karpenter.k8s.aws/instance-", "karpenter.k8s.aws/capacity-reservation-"];
    CloudLabelKeys { domain: Some(DOMAIN.into()), prefixes: prefixes.map(Into::into).into() }
}

/// Whether a type has a GPU or another accelerator. A share of a GPU, an FPGA and a video card show only in labels.
pub fn is_accelerated(labels: &Labels, allocatable: &Resources) -> bool {
    let counts = ["karpenter.k8s.aws/instance-gpu-count", "karpenter.k8s.aws/instance-accelerator-count"];
    allocatable.iter().any(|(name, amount)| amount.millis() > 0 && is_accelerator(name))
        || counts.iter().any(|key| labels.get(key).is_some())
        || labels.get("karpenter.k8s.aws/instance-category").is_some_and(|category| ["f", "vt"].contains(&&**category))
}

/// Whether a resource or a driver with this name is for a GPU or another accelerator.
pub fn is_accelerator(resource: &str) -> bool {
    ["gpu", "neuron", "gaudi"].iter().any(|word| resource.contains(word))
}

/// Whether the type with this name runs without a hypervisor.
pub fn is_metal(name: &str) -> bool {
    name.contains(".metal")
}

#[cfg(test)]
mod tests {
    use tenon_model::Quantity;

    use super::*;

    #[test]
    fn a_device_or_a_label_makes_a_type_accelerated() {
        let has = |device, count| Resources::from_iter([(device, Quantity::from_units(count))]);
        let devices = [has("nvidia.com/gpu", 1), has("nvidia.com/gpu", 0), has("cpu", 1)];
        assert_eq!(devices.map(|devices| is_accelerated(&Labels::default(), &devices)), [true, false, false]);
        let labels = [("gpu-count", "0"), ("category", "vt"), ("category", "m")]
            .map(|(name, value)| Labels::from_iter([(format!("{DOMAIN}/instance-{name}"), value)]));
        assert_eq!(labels.map(|labels| is_accelerated(&labels, &Resources::default())), [true, true, false]);
    }
}
