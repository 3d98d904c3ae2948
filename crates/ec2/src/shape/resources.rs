//! What a node has, and how much of it the kubelet leaves to pods.

use std::collections::BTreeMap;

use tenon_model::{Quantity, Resources, keys};

use super::Shaper;
use super::published::published;
use crate::class::Threshold;
use crate::names::resource;
use crate::{AmiFamily, Architecture, InstanceSpec, Kubelet};

/// Graviton's firmware keeps this much.
const ARM_FIRMWARE_MIB: u64 = 64;
const WINDOWS_PODS: u32 = 110;
/// The kubelet's own default for `nodefs.available`: 10%.
const DISK_THRESHOLD: Threshold = Threshold::Share(1000);

fn bytes(count: u64, unit: u64) -> Quantity {
    Quantity::from_units(count.saturating_mul(unit).try_into().unwrap_or(i64::MAX))
}

fn mib(count: u64) -> Quantity {
    bytes(count, 1 << 20)
}

fn count(count: u32) -> Quantity {
    Quantity::from_units(count.into())
}

impl Shaper {
    pub(super) fn capacity(&self, spec: &InstanceSpec) -> Vec<(&'static str, Quantity)> {
        let local_disks = spec.local_disk_gb.filter(|_| self.class.instance_store_policy.is_some());
        let storage = local_disks.map_or_else(|| self.class.data_volume_size(), |gb| bytes(gb, 1_000_000_000));
        let mut capacity = vec![
            (keys::CPU, count(spec.vcpus)),
            (keys::MEMORY, self.estimated_memory(spec)),
            (keys::PODS, count(self.pods(spec))),
            (keys::EPHEMERAL_STORAGE, storage),
        ];
        let extended = self.extended(spec).into_iter().filter(|(_, amount)| *amount > 0);
        capacity.extend(extended.map(|(name, amount)| (name, count(amount))));
        capacity
    }

    fn estimated_memory(&self, spec: &InstanceSpec) -> Quantity {
        let firmware = if spec.architecture == Architecture::Arm64 { ARM_FIRMWARE_MIB } else { 0 };
        let sold = spec.memory_mib.saturating_sub(firmware);
        mib(sold.saturating_sub((sold as f64 * self.settings.vm_memory_overhead).ceil() as u64))
    }

    fn extended(&self, spec: &InstanceSpec) -> [(&'static str, u32); 8] {
        let gpus = |maker: &str| {
            spec.gpus.iter().filter(|gpu| gpu.manufacturer == maker).map(|gpu| gpu.count).fold(0, u32::saturating_add)
        };
        let efa = if self.class.network_interfaces.is_empty() { spec.efa_interfaces } else { self.efa_only(|_| true) };
        let addresses = if self.family.is_windows() { spec.ipv4_per_interface.saturating_sub(1) } else { 0 };
        [
            (resource::NVIDIA_GPU, gpus("NVIDIA")),
            (resource::AMD_GPU, gpus("AMD")),
            (resource::GAUDI, gpus("Habana")),
            (resource::NEURON, spec.neuron.iter().map(|chip| chip.count).fold(0, u32::saturating_add)),
            (resource::NEURON_CORE, spec.neuron.first().map_or(0, |chip| chip.count.saturating_mul(chip.cores))),
            (resource::EFA, efa),
            (resource::POD_ENI, published(&spec.name).map_or(0, |known| known.branch_interfaces)),
            (resource::PRIVATE_IPV4_ADDRESS, addresses),
        ]
    }

    /// The limit that the user data gives the kubelet, which is how `podsPerCore` also holds on Bottlerocket.
    fn pods(&self, spec: &InstanceSpec) -> u32 {
        let stated =
            |field: fn(&Kubelet) -> Option<i32>| self.class.kubelet.as_ref().and_then(field).map(i32::unsigned_abs);
        let pods = match stated(|kubelet| kubelet.max_pods) {
            Some(pods) => pods,
            None if self.family.is_windows() => WINDOWS_PODS,
            None => self.addressable_pods(spec, self.settings.reserved_enis),
        };
        let per_core = stated(|kubelet| kubelet.pods_per_core).filter(|per_core| *per_core > 0);
        per_core.map_or(pods, |per_core| pods.min(per_core.saturating_mul(spec.vcpus)))
    }

    /// Each interface keeps an address for itself. Two pods on every node use the host's network.
    fn addressable_pods(&self, spec: &InstanceSpec, reserved: u32) -> u32 {
        let slots = spec.card_interfaces.get(spec.default_card).copied().unwrap_or(0);
        match slots.saturating_sub(reserved).saturating_sub(self.efa_only(|card| card == 0)) {
            0 => 0,
            interfaces => interfaces.saturating_mul(spec.ipv4_per_interface.saturating_sub(1)).saturating_add(2),
        }
    }

    pub(super) fn allocatable(&self, spec: &InstanceSpec, capacity: &Resources) -> Resources {
        // Amazon Linux sizes its reservation by the interfaces, whatever limit the kubelet is given.
        let follows_limit = self.family == AmiFamily::Bottlerocket || self.family.is_windows();
        let pods = if follows_limit { self.pods(spec) } else { self.addressable_pods(spec, 0) };
        let defaults = [
            (keys::CPU, reserved_cpu(spec.vcpus), None),
            (keys::MEMORY, mib(255 + 11 * u64::from(pods)), Some(("memory.available", Threshold::Amount(mib(100))))),
            (keys::EPHEMERAL_STORAGE, mib(1024), Some(("nodefs.available", DISK_THRESHOLD))),
        ];
        let mut allocatable = capacity.clone();
        for (name, for_kubelet, eviction) in defaults {
            let whole = capacity.get(name);
            let for_kubelet = self.setting(|kubelet| &kubelet.kube_reserved, name).unwrap_or(for_kubelet);
            let for_system = self.setting(|kubelet| &kubelet.system_reserved, name).unwrap_or(Quantity::ZERO);
            let for_eviction = eviction.map_or(Quantity::ZERO, |(signal, threshold)| {
                self.setting(|kubelet| &kubelet.eviction_hard, signal).unwrap_or(threshold).of(whole)
            });
            allocatable.set(name, (whole - for_kubelet - for_system - for_eviction).max(Quantity::ZERO));
        }
        allocatable
    }

    fn setting<T: std::str::FromStr>(&self, map: fn(&Kubelet) -> &BTreeMap<String, String>, key: &str) -> Option<T> {
        map(self.class.kubelet.as_ref()?).get(key)?.parse().ok()
    }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(vcpus: u32) -> Quantity {
    let band = |from: u32, to: u32, basis_points: i64| i64::from(vcpus.clamp(from, to) - from) * basis_points / 10;
    Quantity::from_millis(band(0, 1, 600) + band(1, 2, 100) + band(2, 4, 50) + band(4, u32::MAX, 25))
}
