//! What NVIDIA's driver is expected to publish on an EC2 instance, going by the labels of its type.

use std::sync::Arc;

use tenon_model::{Attribute, Device, LabelSource, Labels, Quantity};

use crate::devices::MOST_DEVICES;

const DRIVER: &str = "gpu.nvidia.com";
/// The driver sees less memory than EC2 sells. A T4 lacks most, at 6.25%.
const PERCENT_OF_MEMORY_SEEN: i64 = 93;

/// EC2's name of a GPU and its MiB, and then the driver's name, architecture and compute capability for it.
const MODELS: [(&str, i64, [&str; 3]); 11] = [
    ("a100", 40_960, ["NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0"]),
    ("a100", 81_920, ["NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0"]),
    ("a10g", 22_888, ["NVIDIA A10G", "Ampere", "8.6.0"]),
    ("b200", 183_359, ["NVIDIA B200", "Blackwell", "10.0.0"]),
    ("h100", 81_920, ["NVIDIA H100 80GB HBM3", "Hopper", "9.0.0"]),
    ("h200", 144_384, ["NVIDIA H200", "Hopper", "9.0.0"]),
    ("l4", 22_888, ["NVIDIA L4", "Ada Lovelace", "8.9.0"]),
    ("l40s", 45_776, ["NVIDIA L40S", "Ada Lovelace", "8.9.0"]),
    ("t4", 16_384, ["Tesla T4", "Turing", "7.5.0"]),
    ("t4g", 16_384, ["NVIDIA T4G", "Turing", "7.5.0"]),
    ("v100", 32_768, ["Tesla V100-SXM2-32GB", "Volta", "7.0.0"]),
];

/// The MiB that the driver is known to report, by its name for the GPU.
const MEMORY_SEEN: [(&str, i64); 6] = [
    ("NVIDIA A100-SXM4-40GB", 40_320),
    ("NVIDIA A10G", 23_028),
    ("NVIDIA H100 80GB HBM3", 81_152),
    ("NVIDIA L4", 23_034),
    ("NVIDIA L40S", 46_068),
    ("Tesla T4", 15_360),
];

/// An entry for each whole NVIDIA GPU. Of a model that is not listed, only the type and the memory are predicted.
pub fn of(labels: &Labels) -> Vec<Arc<Device>> {
    let label = |name: &str| labels.label(&format!("karpenter.k8s.aws/instance-gpu-{name}"));
    let count = label("count").and_then(|count| count.parse::<usize>().ok()).filter(|count| *count <= MOST_DEVICES);
    let Some(count) = count.filter(|_| label("manufacturer") == Some("nvidia")) else { return Vec::new() };
    let sold = label("memory").and_then(|mib| mib.parse::<u32>().ok()).map(i64::from);

    // EC2 has stated the memory of some models in other ways, so the nearest figure decides.
    let named = MODELS.iter().filter(|(name, ..)| label("name") == Some(*name));
    let model = named.min_by_key(|(_, mib, _)| mib.abs_diff(sold.unwrap_or(0))).map(|(.., model)| model);
    let seen = MEMORY_SEEN.iter().find(|(product, _)| model.is_some_and(|[own, ..]| own == product));
    let mib = seen.map(|(_, mib)| *mib).or(sold.map(|sold| sold * PERCENT_OF_MEMORY_SEEN / 100));

    let mut attributes = vec![("type", Attribute::String("gpu".into()))];
    attributes.extend(["brand", "cudaDriverVersion", "driverVersion"].map(|name| (name, Attribute::Unknown)));
    // Which of several GPUs share a root is not known.
    attributes.extend((count == 1).then_some(("resource.kubernetes.io/pcieRoot", Attribute::Unknown)));
    if let Some(&[product, architecture, capability]) = model {
        attributes.push(("productName", Attribute::String(product.into())));
        attributes.push(("architecture", Attribute::String(architecture.into())));
        attributes.push(("cudaComputeCapability", Attribute::Version(capability.into())));
    }
    let device = Device {
        driver: DRIVER.into(),
        attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        capacity: mib.map(|mib| ("memory".into(), Quantity::from_units(mib << 20))).into_iter().collect(),
        is_divided: false,
    };
    std::iter::repeat_n(Arc::new(device), count).collect()
}
