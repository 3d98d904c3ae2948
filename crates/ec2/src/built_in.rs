//! The catalog that needs no account: EC2's types in one region, at list prices.
//!
//! `hack/ec2-catalog.py` writes the files under `data/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use tenon_model::{CapacityType, Catalog, Labels, Offering, Price, Text};

use crate::names::label;
use crate::{
    AmiTerm, Architecture, Device, EC2NodeClass, EC2NodeClassSpec, FeatureGates, InstanceSpec, SecurityGroupTerm,
    ShapeSettings, Shaper, Subnet, SubnetTerm, Unusable, image_for,
};

const FORMAT: u32 = 1;

/// The catalog that is built into the program.
pub fn built_in() -> &'static BuiltIn {
    static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(|| {
        let file = serde_json::from_str::<File>(include_str!("../data/catalog.json")).ok();
        file.filter(|file| file.format == FORMAT).map(BuiltIn::from).unwrap_or_default()
    });
    &BUILT_IN
}

/// EC2's types and their on-demand list prices, in one region on one day.
#[derive(Debug, Default)]
pub struct BuiltIn {
    region: String,
    date: String,
    zones: Vec<Text>,
    /// In name order.
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    spec: InstanceSpec,
    /// Bit `n` is set if zone `n` has the type.
    zones: u32,
    price: Option<Price>,
}

/// The tenancies to make offerings for. Few pools want dedicated ones, and they double a catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenancies {
    /// Shared hardware.
    Default,
    /// That and dedicated hardware, at the same price.
    DefaultAndDedicated,
}

impl Tenancies {
    /// Dedicated hardware is offered only where some pool has a requirement or a label on the tenancy.
    pub fn for_pools(any_names_tenancy: bool) -> Self {
        if any_names_tenancy { Self::DefaultAndDedicated } else { Self::Default }
    }
}

/// A zone that a class can launch in.
struct Zone {
    name: Text,
    /// Its bit in [`Entry::zones`]. A zone of another region is taken to have every type.
    mask: u32,
    /// The labels of its offerings, for each tenancy.
    labels: Vec<Labels>,
}

impl BuiltIn {
    /// The region that the prices and zones are from.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// The day that the prices are from, as in `2026-07-06`.
    pub fn date(&self) -> &str {
        &self.date
    }

    /// Every type, with a price or not, in name order.
    pub fn specs(&self) -> impl Iterator<Item = &InstanceSpec> {
        self.entries.iter().map(|entry| &entry.spec)
    }

    /// The on-demand price of a type, with Linux on shared hardware.
    pub fn price(&self, name: &str) -> Option<Price> {
        self.entries.get(self.entries.binary_search_by(|entry| entry.spec.name.as_str().cmp(name)).ok()?)?.price
    }

    /// What a class can launch; without one, what the latest AL2023 can with default settings.
    ///
    /// A class that has a status is held to the zones and images in it. Spot costs the on-demand price, which it
    /// does not exceed, and there are no reserved offerings.
    pub fn catalog(&self, class: Option<&EC2NodeClass>, tenancies: Tenancies) -> Result<Catalog, Unusable> {
        self.catalog_with(class, tenancies, FeatureGates::default())
    }

    /// Like [`Self::catalog`], with some feature gates on.
    pub fn catalog_with(
        &self,
        class: Option<&EC2NodeClass>,
        tenancies: Tenancies,
        gates: FeatureGates,
    ) -> Result<Catalog, Unusable> {
        let spec = class.map_or_else(EC2NodeClassSpec::plain, |class| class.spec.clone());
        let status = class.and_then(|class| class.status.clone()).unwrap_or_default();
        let region = status.subnets.iter().find_map(|subnet| region_of(&subnet.zone)).unwrap_or(&self.region);
        let shaper = Shaper::new(&spec, &ShapeSettings { gates, ..ShapeSettings::in_region(region) })?;
        let zones = self.zones(&status.subnets, tenancies);
        let images = match spec.alias() {
            Some(alias) if status.amis.is_empty() => alias.expected_images(),
            _ => status.amis,
        };
        let types =
            self.entries.iter().filter(|entry| shaper.incompatibility(&entry.spec).is_none()).filter_map(|entry| {
                let offerings = entry.offerings(&zones, entry.price?);
                (!offerings.is_empty()).then(|| shaper.instance_type(&entry.spec, None, offerings))
            });
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let bootable = types.into_iter().filter(|one| images.is_empty() || image_for(&images, one).is_some());
        Ok(Catalog::new(bootable).with_cloud_keys(tenon_api::aws_labels::cloud_keys()))
    }

    fn zones(&self, subnets: &[Subnet], tenancies: Tenancies) -> Vec<Zone> {
        let ids: BTreeMap<Text, Option<&str>> = match subnets {
            [] => self.zones.iter().map(|name| (name.clone(), None)).collect(),
            _ => subnets.iter().map(|subnet| (subnet.zone.as_str().into(), subnet.zone_id.as_deref())).collect(),
        };
        let zone = |(name, id): (Text, Option<&str>)| {
            let shared: Labels = id.map(|id| (label::ZONE_ID, id)).into_iter().collect();
            let wants_dedicated = tenancies == Tenancies::DefaultAndDedicated;
            let dedicated = wants_dedicated.then(|| shared.with([(label::TENANCY, "dedicated")]));
            let mask = self.zones.iter().position(|known| *known == name).map_or(u32::MAX, |index| 1 << index);
            Zone { name, mask, labels: [shared].into_iter().chain(dedicated).collect() }
        };
        ids.into_iter().map(zone).collect()
    }
}

impl Entry {
    fn offerings(&self, zones: &[Zone], price: Price) -> Vec<Offering> {
        let ways = [(CapacityType::OnDemand, self.spec.on_demand), (CapacityType::Spot, self.spec.spot)];
        let mut offerings = Vec::new();
        for (capacity_type, _) in ways.into_iter().filter(|(_, is_sold)| *is_sold) {
            for zone in zones.iter().filter(|zone| zone.mask & self.zones != 0) {
                offerings.extend(zone.labels.iter().map(|labels| Offering {
                    zone: zone.name.clone(),
                    capacity_type,
                    price,
                    adjustments: Default::default(),
                    available: true,
                    reservation: None,
                    labels: labels.clone(),
                }));
            }
        }
        offerings
    }
}

/// A zone's name is its region's up to the first number, as in `us-west-2b` and `us-west-2-lax-1a`.
fn region_of(zone: &str) -> Option<&str> {
    let number = zone.find(|c: char| c.is_ascii_digit())?;
    zone.get(..number + zone[number..].bytes().take_while(u8::is_ascii_digit).count())
}

impl EC2NodeClassSpec {
    /// The latest AL2023 with default settings.
    pub fn plain() -> Self {
        let any = || BTreeMap::from([("karpenter.sh/discovery".into(), "*".into())]);
        Self {
            role: Some("node".into()),
            subnet_selector_terms: vec![SubnetTerm { tags: any(), ..SubnetTerm::default() }],
            security_group_selector_terms: vec![SecurityGroupTerm { tags: any(), ..SecurityGroupTerm::default() }],
            ami_selector_terms: vec![AmiTerm { alias: Some("al2023@latest".into()), ..AmiTerm::default() }],
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct File<'a> {
    format: u32,
    region: String,
    date: String,
    zones: Vec<Text>,
    #[serde(borrow)]
    types: Vec<Row<'a>>,
}

/// One type, as an array of these fields in this order.
#[derive(Deserialize)]
struct Row<'a> {
    name: String,
    price: Option<f64>,
    zones: u32,
    /// One letter for each thing that is true of the type.
    flags: &'a str,
    vcpus: u32,
    memory_mib: u64,
    cpu_manufacturer: Option<String>,
    clock_mhz: u32,
    hypervisor: String,
    local_disk_gb: Option<u64>,
    ebs_bandwidth_mbps: Option<u32>,
    ebs_attachments: Option<u32>,
    card_interfaces: Vec<u32>,
    default_card: usize,
    ipv4_per_interface: u32,
    efa_interfaces: u32,
    baseline_bandwidth_mbps: Option<u32>,
    #[serde(default)]
    gpus: Vec<Device>,
    #[serde(default)]
    neuron: Vec<Device>,
    #[serde(default)]
    inference: Vec<Device>,
}

impl From<File<'_>> for BuiltIn {
    fn from(file: File<'_>) -> Self {
        let entries = file.types.into_iter().map(Entry::from).collect();
        Self { region: file.region, date: file.date, zones: file.zones, entries }
    }
}

impl From<Row<'_>> for Entry {
    fn from(row: Row<'_>) -> Self {
        // Each flag is one letter, which keeps the embedded file small.
        let has = |flag: char| row.flags.contains(flag);
        let strategies = [('C', "cluster"), ('P', "partition"), ('S', "spread")];
        let spec = InstanceSpec {
            name: row.name,
            architecture: if has('a') { Architecture::Arm64 } else { Architecture::Amd64 },
            vcpus: row.vcpus,
            memory_mib: row.memory_mib,
            cpu_manufacturer: row.cpu_manufacturer,
            clock_mhz: row.clock_mhz,
            hypervisor: row.hypervisor,
            bare_metal: has('m'),
            nested_virtualization: has('v'),
            nitro_enclaves: has('E'),
            on_demand: has('o'),
            spot: has('s'),
            encryption_in_transit: has('t'),
            ena: has('e'),
            local_disk_gb: row.local_disk_gb,
            local_nvme: has('n'),
            ebs_bandwidth_mbps: row.ebs_bandwidth_mbps,
            ebs_attachments: row.ebs_attachments,
            ebs_attachments_shared: has('h'),
            card_interfaces: row.card_interfaces,
            default_card: row.default_card,
            ipv4_per_interface: row.ipv4_per_interface,
            efa_interfaces: row.efa_interfaces,
            baseline_bandwidth_mbps: row.baseline_bandwidth_mbps,
            gpus: row.gpus,
            neuron: row.neuron,
            inference: row.inference,
            placement_strategies: strategies.iter().filter(|one| has(one.0)).map(|one| one.1.into()).collect(),
        };
        Self { spec, zones: row.zones, price: row.price.and_then(Price::from_dollars) }
    }
}
