//! A node as the cloud bills it.

use std::sync::Arc;

use crate::catalog::{CapacityType, Catalog, InstanceType, Offering};
use crate::disruption::offering_of;
use crate::keys;
use crate::labels::LabelSource;
use crate::node::Node;
use crate::plan::PlannedClaim;
use crate::pool::Pool;
use crate::price::Price;
use crate::text::Text;

const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
/// The labels that mark a spot node.
const SPOT_LABELS: [(&str, &str); 4] = [
    (keys::CAPACITY_TYPE, "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("node.kubernetes.io/lifecycle", "spot"),
    ("node-lifecycle", "spot"),
];
/// The families whose Reserved Instances cover only the size that was bought.
const FIXED_SIZE_FAMILIES: [&str; 15] = [
    "g4ad", "g4dn", "g5", "g5g", "g6", "g6e", "g6f", "gr6", "gr6f", "hpc7a", "inf1", "inf2", "p5", "u7i-6tb", "u7i-8tb",
];
/// The size of an `xlarge`, counted in instances of the size `nano`.
const XLARGE: u32 = 32;

/// All that decides what one node adds to the bill.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instance {
    /// The name of its type.
    pub instance_type: Text,
    /// Its type's family.
    pub family: Text,
    /// See [`Self::size_of`].
    pub size: Option<u32>,
    /// Its zone.
    pub zone: Text,
    /// How it is paid for. Commitments cover only on-demand instances.
    pub capacity_type: CapacityType,
    /// Whether it runs Linux on shared hardware, as Reserved Instances ask.
    pub is_shared_linux: bool,
    /// What the catalog says that the instance costs.
    pub list_price: Price,
    /// The same after overlays. This is what a commitment can cover.
    pub price: Price,
    /// What no commitment covers: its disks, and its type's surcharge.
    pub extras: Price,
}

impl Instance {
    /// What a launch of this offering gives.
    pub fn of_offering(instance_type: &InstanceType, offering: &Offering) -> Self {
        let parts = offering.parts();
        Self {
            instance_type: instance_type.name.clone(),
            family: Self::family_of(instance_type),
            size: Self::size_of(instance_type),
            zone: offering.zone.clone(),
            capacity_type: offering.capacity_type,
            is_shared_linux: is_shared_linux(&(offering, instance_type)),
            list_price: parts.list,
            price: parts.instance,
            extras: parts.surcharge + parts.disks,
        }
    }

    /// At its cheapest offering.
    pub fn of_claim(claim: &PlannedClaim) -> Option<Self> {
        Some(Self::of_offering(claim.instance_types.first()?, &claim.offering))
    }

    /// `None` unless one of the pools' catalogs has its type. A claim that is not launched yet counts as its likeliest
    /// option. A node of none of these pools has the list price, and no extras.
    pub fn of_node(node: &Node, pools: &[Arc<Pool>]) -> Option<Self> {
        let labels = node.likely_labels.as_ref().unwrap_or(&node.labels);
        let own = pools.iter().find(|pool| node.pool.as_ref() == Some(&pool.name));
        let listed = |pool: &Arc<Pool>| Self::sold_as(labels, &pool.catalog);
        own.and_then(listed).or_else(|| {
            let found = pools.iter().find_map(listed)?;
            Some(Self { price: found.list_price, extras: Price::ZERO, ..found })
        })
    }

    fn sold_as(labels: &impl LabelSource, catalog: &Catalog) -> Option<Self> {
        let instance_type = &**catalog.get(labels.label(keys::INSTANCE_TYPE)?)?;
        let zone = labels.label(keys::ZONE).unwrap_or_default();
        // Another tool's node may lack the capacity type's label, or be in a zone that no pool uses.
        let offering = offering_of(labels, catalog).or_else(|| {
            let is_spot = SPOT_LABELS.iter().any(|(key, value)| labels.label(key) == Some(value));
            let kind = if is_spot { CapacityType::Spot } else { CapacityType::OnDemand };
            let sold = instance_type.offerings.iter().filter(|it| it.capacity_type == kind);
            sold.min_by_key(|it| (*it.zone != *zone, it.price))
        })?;
        let instance = Self::of_offering(instance_type, offering);
        let zone = if *instance.zone == *zone { instance.zone.clone() } else { zone.into() };
        Some(Self { zone, is_shared_linux: is_shared_linux(&(labels, (offering, instance_type))), ..instance })
    }

    /// What it costs if no commitment covers it.
    pub fn effective_price(&self) -> Price {
        self.price + self.extras
    }

    /// The type's label `karpenter.k8s.aws/instance-family`, or else its name without the size.
    pub fn family_of(instance_type: &InstanceType) -> Text {
        let name = &instance_type.name;
        let by_name = || name.split_once('.').or_else(|| name.rsplit_once('-')).map_or(&**name, |parts| parts.0).into();
        instance_type.labels.get(FAMILY).cloned().unwrap_or_else(by_name)
    }

    /// How many instances of the size `nano` it counts for. `None` if Reserved Instances of the family's other sizes do
    /// not cover it.
    pub fn size_of(instance_type: &InstanceType) -> Option<u32> {
        let Some(family) = instance_type.name.strip_suffix(".metal") else {
            return Self::size_by_name(&instance_type.name);
        };
        // A metal type counts as the virtual size with its cores, four to an xlarge. Only i3.metal has more than that.
        let cores = if family == "i3" { 64 } else { instance_type.capacity.get(keys::CPU).millis() / 1000 };
        let size = u32::try_from(cores).ok()?.checked_mul(XLARGE / 4)?;
        (size > 0 && !FIXED_SIZE_FAMILIES.contains(&family)).then_some(size)
    }

    /// The same, for a type whose name tells it.
    pub fn size_by_name(name: &str) -> Option<u32> {
        let (_, size) = name.split_once('.').filter(|(family, _)| !FIXED_SIZE_FAMILIES.contains(family))?;
        let named = ["nano", "micro", "small", "medium", "large", "xlarge"].iter().position(|known| *known == size);
        named.map(|doublings| 1 << doublings).or_else(|| {
            let times = size.strip_suffix("xlarge").or_else(|| size.strip_prefix("metal-")?.strip_suffix("xl"))?;
            times.parse::<u32>().ok()?.checked_mul(XLARGE).filter(|size| *size > 0)
        })
    }
}

fn is_shared_linux(labels: &impl LabelSource) -> bool {
    labels.label(keys::OS) != Some("windows") && labels.label(TENANCY) != Some("dedicated")
}
