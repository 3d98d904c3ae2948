//! The catalog that the fake cloud sells unless it is given another. Names, shapes and prices are invented.

use std::sync::Arc;

use tenon_model::{
    Attribute, CapacityType, Catalog, Device, InstanceType, Labels, Offering, Price, Quantity, Resources, keys,
};

const REGION: &str = "fake-1";
const ZONES: [&str; 3] = ["fake-1a", "fake-1b", "fake-1c"];
const CSI_DRIVER: &str = "disk.fake.tenon.sh";
const GPU: &str = "nvidia.com/gpu";
const CORES_PER_GPU: i64 = 8;
const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

// Billionths of a dollar an hour.
const CORE_PRICE: i64 = 30_000_000;
const GIB_PRICE: i64 = 4_000_000;
const GPU_PRICE: i64 = 600_000_000;

struct Family {
    name: &'static str,
    arch: &'static str,
    gib_per_core: i64,
    has_gpus: bool,
    /// Of the price that its parts add up to.
    price_percent: i64,
    cores: &'static [i64],
}

const fn family(name: &'static str, arch: &'static str, gib_per_core: i64, price_percent: i64) -> Family {
    Family { name, arch, gib_per_core, has_gpus: false, price_percent, cores: &[2, 4, 8, 16, 32, 64] }
}

const FAMILIES: [Family; 7] = [
    family("compute", "amd64", 2, 100),
    family("general", "amd64", 4, 100),
    family("memory", "amd64", 8, 100),
    family("compute-arm", "arm64", 2, 82),
    family("general-arm", "arm64", 4, 82),
    family("memory-arm", "arm64", 8, 82),
    Family { has_gpus: true, cores: &[8, 16, 32, 64], ..family("gpu", "amd64", 8, 100) },
];

/// Forty instance types in seven families, each sold on demand and as spot in three zones.
pub fn built_in_catalog() -> Catalog {
    let types = FAMILIES.iter().flat_map(|family| family.cores.iter().map(|cores| instance_type(family, *cores)));
    // Pools that were written for EC2 are run here too, and must not be able to invent its labels.
    Catalog::new(types).with_cloud_keys(tenon_api::aws_labels::cloud_keys())
}

fn instance_type(family: &Family, cores: i64) -> InstanceType {
    let name = format!("{}-{cores}", family.name);
    let gib = cores * family.gib_per_core;
    let gpus = if family.has_gpus { cores / CORES_PER_GPU } else { 0 };
    let pods = (cores * 15).min(110);

    let mut capacity = Resources::from_iter([
        (keys::CPU, Quantity::from_units(cores)),
        (keys::MEMORY, Quantity::from_units(gib * GIB)),
        (keys::PODS, Quantity::from_units(pods)),
        (keys::EPHEMERAL_STORAGE, Quantity::from_units(100 * GIB)),
    ]);
    if gpus > 0 {
        capacity.set(GPU, Quantity::from_units(gpus));
    }
    // As on a real node, the system takes a share that grows with the cores and the pods.
    let mut allocatable = capacity.clone();
    allocatable.set(keys::CPU, Quantity::from_millis(cores * 995 - 70));
    allocatable.set(keys::MEMORY, Quantity::from_units(gib * GIB - (400 + 8 * pods) * MIB));
    allocatable.set(keys::EPHEMERAL_STORAGE, Quantity::from_units(90 * GIB));

    let labels = Labels::from_iter([
        (keys::INSTANCE_TYPE, name.clone()),
        (keys::ARCH, family.arch.into()),
        (keys::OS, "linux".into()),
        (keys::REGION, REGION.into()),
        ("fake.tenon.sh/family", family.name.into()),
        ("fake.tenon.sh/cpu", cores.to_string()),
        ("fake.tenon.sh/memory-gib", gib.to_string()),
        ("fake.tenon.sh/gpus", gpus.to_string()),
    ]);
    // Prices add up from the parts, so that no size is a bargain.
    let list_price = (cores * CORE_PRICE + gib * GIB_PRICE + gpus * GPU_PRICE) * family.price_percent / 100;
    InstanceType {
        offerings: offerings(&name, list_price.unsigned_abs()),
        name: name.into(),
        labels,
        capacity,
        allocatable,
        volume_limits: [(CSI_DRIVER.into(), if cores <= 4 { 8 } else { 24 })].into(),
        devices: std::iter::repeat_n(Arc::new(gpu()), gpus as usize).collect(),
        memory_is_estimated: false,
        is_accelerated: gpus > 0,
        is_metal: false,
        overlaid: Default::default(),
    }
}

fn gpu() -> Device {
    let attributes = [("type", "gpu"), ("productName", "Fake GPU")];
    Device {
        driver: "gpu.nvidia.com".into(),
        attributes: attributes.into_iter().map(|(name, it)| (name.into(), Attribute::String(it.into()))).collect(),
        capacity: [("memory".into(), Quantity::from_units(24 * GIB))].into_iter().collect(),
        is_divided: false,
    }
}

fn offerings(instance_type: &str, list_price: u64) -> Vec<Offering> {
    let offering = |zone: &str, capacity_type, nanos| Offering {
        zone: zone.into(),
        capacity_type,
        price: Price::from_nanos(nanos),
        adjustments: Default::default(),
        available: true,
        reservation: None,
        labels: Labels::default(),
    };
    let in_zone = |zone| {
        // Spot prices differ by type and zone with no pattern, as in a real market.
        let percent = 32 + xxhash_rust::xxh3::xxh3_64(format!("{instance_type}/{zone}").as_bytes()) % 14;
        [
            offering(zone, CapacityType::OnDemand, list_price),
            offering(zone, CapacityType::Spot, list_price * percent / 100),
        ]
    };
    ZONES.into_iter().flat_map(in_zone).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_keeps_something_for_the_system_and_is_cheaper_as_spot() {
        let catalog = built_in_catalog();
        assert_eq!(catalog.instance_types().len(), 40);
        for instance_type in catalog.instance_types() {
            for resource in [keys::CPU, keys::MEMORY] {
                let allocatable = instance_type.allocatable.get(resource);
                assert!(Quantity::ZERO < allocatable && allocatable < instance_type.capacity.get(resource));
            }
            let prices = |wanted| {
                instance_type.offerings.iter().filter(move |offering| offering.capacity_type == wanted).map(|o| o.price)
            };
            assert_eq!(prices(CapacityType::Spot).count(), ZONES.len());
            assert!(prices(CapacityType::Spot).max() < prices(CapacityType::OnDemand).min());
        }
    }
}
