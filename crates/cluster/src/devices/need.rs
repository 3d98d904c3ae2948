//! What some pods' claims ask for, and what they would get on each instance type.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tenon_devices::{AllocationError, DeviceRequests, Pick};
use tenon_model::{Device, InstanceType, Quantity, Requirement, Requirements, Resources, Text, keys};

use super::inventory::Inventory;

/// The value of a need's label on a node where one of its selectors fails.
pub(super) const FAILS: &str = "fails";

pub(super) fn resource(name: impl fmt::Display) -> Text {
    format!("{}{name}", keys::CLAIMED_DEVICES).into()
}

pub(super) fn units(count: usize) -> Quantity {
    Quantity::from_units(count.try_into().unwrap_or(i64::MAX))
}

/// One way in which a need is met: the number of devices for each alternative that is used, by driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Variant(pub(super) BTreeMap<(usize, Text), usize>);

impl Variant {
    fn of(picks: &[Pick], inventory: &Inventory) -> Self {
        let mut variant = Self::default();
        for pick in picks {
            *variant.0.entry((pick.alternative, inventory.devices[pick.device].driver.clone())).or_default() += 1;
        }
        variant
    }

    /// Reads the value of a need's label.
    pub(super) fn parse(value: &str) -> Option<Self> {
        let entry = |text: &str| match text.split(':').collect::<Vec<_>>()[..] {
            [alternative, driver, count] => Some(((alternative.parse().ok()?, driver.into()), count.parse().ok()?)),
            _ => None,
        };
        value.split_terminator(',').map(entry).collect::<Option<_>>().map(Self)
    }

    /// The variant that the claims' author prefers has the lowest.
    pub(super) fn rank(&self) -> Vec<usize> {
        self.0.keys().map(|(alternative, _)| *alternative).collect()
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|((alternative, driver), count)| write!(f, "{alternative}:{driver}:{count},"))
    }
}

/// An instance type that has the devices of a need.
#[derive(Debug)]
pub(super) struct Offer {
    pub(super) variant: Variant,
    pub(super) pool: Text,
    pub(super) instance_type: Arc<InstanceType>,
    /// Whether the pool's requirements allow the type.
    pub(super) is_allowed: bool,
}

#[derive(Debug)]
pub(super) struct Need {
    pub(super) label: Text,
    pub(super) requests: DeviceRequests,
    /// For each alternative, the counts of only some of a driver's devices that its own are always among.
    pub(super) subsets: Vec<Vec<Text>>,
    /// Set if a constraint parts some node's devices into groups. It counts the pods that still find a group.
    pub(super) groups: Option<Text>,
    pub(super) offers: Vec<Offer>,
    /// Why some type makes no offer, if there is more to say than that it lacks the devices.
    pub(super) obstacle: Option<Text>,
}

impl Need {
    pub(super) fn new(digest: u64, requests: DeviceRequests, inventories: &[&Inventory]) -> Self {
        let has_groups = requests.alternatives.iter().any(|alternative| {
            alternative.constraints.iter().map(|&index| &requests.matched_attributes[index]).any(|name| {
                inventories.iter().any(|inventory| {
                    let matching = inventory.devices.iter().filter(|device| alternative.matches(device) == Ok(true));
                    let mut values = matching.map(|device| device.attribute(name));
                    values.next().is_some_and(|first| values.any(|value| value != first))
                })
            })
        });
        Self {
            label: format!("{}{digest:016x}", keys::DEVICES_FIELD).into(),
            groups: has_groups.then(|| resource(format_args!("groups:{digest:016x}"))),
            subsets: vec![Vec::new(); requests.alternatives.len()],
            requests,
            offers: Vec::new(),
            obstacle: None,
        }
    }

    pub(super) fn variant_on(&self, inventory: &Inventory) -> Result<Option<Variant>, AllocationError> {
        Ok(inventory.allocate(&self.requests)?.map(|picks| Variant::of(&picks, inventory)))
    }

    /// How many pods in a row would get this variant.
    pub(super) fn pods_on(&self, inventory: &Inventory, variant: &Variant) -> usize {
        let mut left = inventory.clone();
        let next = || {
            let picks = left.allocate(&self.requests).ok()??;
            left.take(&picks);
            (!picks.is_empty() && Variant::of(&picks, &left) == *variant).then_some(())
        };
        std::iter::from_fn(next).count()
    }

    pub(super) fn passes(&self, alternative: usize, device: &Device) -> bool {
        self.requests.alternatives[alternative].matches(device) == Ok(true)
    }

    /// What a pod takes for those of its claims that `is_counted` accepts, by their numbers.
    pub(super) fn amounts(&self, variant: &Variant, is_counted: impl Fn(usize) -> bool) -> Resources {
        let mut amounts = Resources::default();
        for ((alternative, driver), count) in &variant.0 {
            if self.requests.alternatives.get(*alternative).is_some_and(|it| is_counted(it.claim)) {
                let names = self.subsets[*alternative].iter().cloned().chain([resource(driver)]);
                amounts.add(&names.map(|name| (name, units(*count))).collect());
                self.groups.iter().for_each(|name| amounts.set(name.clone(), units(1)));
            }
        }
        amounts
    }

    /// Met by the nodes on which it gets this variant. With none, no node meets it.
    pub(super) fn term(&self, variant: Option<&Variant>) -> Requirements {
        [(self.label.clone(), Requirement::one_of(variant.map(Variant::to_string)))].into_iter().collect()
    }

    /// The variants that some pool's requirements allow, the preferred one first.
    pub(super) fn launchable(&self) -> Vec<&Variant> {
        let mut variants: Vec<_> = self.offers.iter().filter(|it| it.is_allowed).map(|it| &it.variant).collect();
        variants.sort();
        variants.dedup();
        variants
    }
}
