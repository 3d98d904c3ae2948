//! What a cloud sells.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::device::Device;
use crate::keys;
use crate::labels::{LabelSource, Labels};
use crate::price::{Adjustments, Price, PriceParts};
use crate::requirement::Requirements;
use crate::resources::Resources;
use crate::text::Text;

/// How a node is paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CapacityType {
    /// A slot of a capacity reservation.
    Reserved,
    /// Spare capacity that can be taken back.
    Spot,
    /// The list price.
    OnDemand,
}

impl CapacityType {
    /// The type that this label value names.
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Reserved, Self::Spot, Self::OnDemand].into_iter().find(|known| known.as_str() == text)
    }

    /// The label value.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A capacity reservation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    /// Its ID, the same in every catalog that has it.
    pub id: Text,
    /// The key of the label that has this ID on a node that uses the reservation.
    pub label_key: Text,
    /// The slots that no instance uses.
    pub free: u32,
    /// Whether a free slot could be launched into. It could not if the reservation has ended, or its zone is closed.
    pub is_usable: bool,
}

impl Reservation {
    /// Whether a launch into it would work once an instance had given its slot back, and not before.
    pub fn is_only_full(&self) -> bool {
        self.is_usable && self.free == 0
    }
}

/// One way to buy an instance type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offering {
    /// The zone.
    pub zone: Text,
    /// How it is paid for.
    pub capacity_type: CapacityType,
    /// The effective price, which every choice goes by: the list price after overlays, plus any surcharge and disks.
    pub price: Price,
    /// What makes `price` differ from the list price. [`Self::set_parts`] keeps the two in step.
    pub adjustments: Adjustments,
    /// Whether a launch is expected to succeed now.
    pub available: bool,
    /// Set exactly when the capacity type is reserved.
    pub reservation: Option<Reservation>,
    /// Labels that follow from the zone or the reservation, such as a zone ID.
    pub labels: Labels,
}

impl Offering {
    /// Its price by what is paid for.
    pub fn parts(&self) -> PriceParts {
        self.adjustments.split(self.price)
    }

    /// What the catalog says for the instance.
    pub fn list_price(&self) -> Price {
        self.parts().list
    }

    /// Gives it the price that these add up to.
    pub fn set_parts(&mut self, parts: PriceParts) {
        (self.price, self.adjustments) = (parts.effective(), Adjustments::of(parts));
    }
}

impl LabelSource for Offering {
    fn label(&self, key: &str) -> Option<&str> {
        match key {
            keys::ZONE => Some(&self.zone),
            keys::CAPACITY_TYPE => Some(self.capacity_type.as_str()),
            _ => match &self.reservation {
                Some(reservation) if *reservation.label_key == *key => Some(&reservation.id),
                _ => self.labels.label(key),
            },
        }
    }
}

/// A kind of machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceType {
    /// The name, which is also its instance type label.
    pub name: Text,
    /// The node's labels, apart from those of the offering.
    pub labels: Labels,
    /// What the node has. Limits count this.
    pub capacity: Resources,
    /// What pods may use.
    pub allocatable: Resources,
    /// The most volumes that each CSI driver can attach. A driver that is absent has no limit.
    pub volume_limits: BTreeMap<Text, u32>,
    /// What its drivers will publish in ResourceSlices, with an entry for each device.
    pub devices: Vec<Arc<Device>>,
    /// Whether `allocatable` memory is an estimate, so that a plan should leave a little unused.
    pub memory_is_estimated: bool,
    /// Whether it has a GPU or another accelerator. Such a type is launched only for a pod that needs it.
    pub is_accelerated: bool,
    /// Whether it runs without a hypervisor. Such a type is launched only for a pod that fits no other.
    pub is_metal: bool,
    /// What NodeOverlays have changed. A provider leaves it at its default.
    pub overlaid: Overlaid,
    /// The ways to buy it.
    pub offerings: Vec<Offering>,
}

/// Which of a type's figures come from a NodeOverlay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlaid {
    /// The price of some offering.
    pub price: bool,
    /// The amount of some resource.
    pub capacity: bool,
}

impl LabelSource for InstanceType {
    fn label(&self, key: &str) -> Option<&str> {
        if key == keys::INSTANCE_TYPE { Some(&self.name) } else { self.labels.label(key) }
    }
}

impl InstanceType {
    /// What a node costs beyond its instance and its disks. All of a type's offerings have the same.
    pub fn surcharge(&self) -> Price {
        self.offerings.first().map_or(Price::ZERO, |offering| offering.parts().surcharge)
    }

    /// The type with the price of each offering changed. `None` if that changes nothing.
    pub fn repriced(&self, change: impl Fn(PriceParts) -> PriceParts) -> Option<Self> {
        self.offerings.iter().any(|it| change(it.parts()) != it.parts()).then(|| {
            let mut changed = self.clone();
            changed.offerings.iter_mut().for_each(|it| it.set_parts(change(it.parts())));
            changed
        })
    }

    /// Every label that a node bought through `offering` gets from the cloud.
    pub fn node_labels(&self, offering: &Offering) -> Labels {
        let reservation = offering.reservation.as_ref().map(|reservation| &*reservation.label_key);
        let fixed = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].into_iter().chain(reservation);
        let source = (offering, self);
        let fixed = fixed.filter_map(|key| Some((Text::from(key), Text::from(source.label(key)?))));
        self.labels.with(offering.labels.iter().map(|(key, value)| (key.clone(), value.clone())).chain(fixed))
    }
}

/// The label keys that belong to a cloud, whether or not a type of one catalog has them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudLabelKeys {
    /// The domain, before the slash, of the labels that the provider sets. No pool is advised to define one of them.
    pub domain: Option<Text>,
    /// The prefixes of the keys that follow from a node's type and offering. With these, a catalog that has no GPUs
    /// does not let a pool invent the GPU labels.
    pub prefixes: Vec<Text>,
}

/// Says that some of a catalog's prices only stand in for ones that are not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriceGuess {
    /// It holds for the nodes that have all of these labels.
    pub labels: Labels,
    /// What stands in, as a clause: "spot is priced as on-demand".
    pub reason: Text,
}

/// The instance types that a NodeClass can launch. A provider keeps one `Arc` for as long as nothing changes, since the
/// scheduler indexes each allocation once.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    instance_types: Vec<Arc<InstanceType>>,
    /// The keys that some type or offering has.
    keys: BTreeSet<Text>,
    cloud_keys: CloudLabelKeys,
    reservation_key: Option<Text>,
    guesses: Vec<PriceGuess>,
}

impl Catalog {
    /// A catalog of these types, whose names must differ.
    pub fn new<T: Into<Arc<InstanceType>>>(instance_types: impl IntoIterator<Item = T>) -> Self {
        let mut instance_types: Vec<Arc<InstanceType>> = instance_types.into_iter().map(Into::into).collect();
        instance_types.sort_by(|a, b| a.name.cmp(&b.name));
        let mut keys: BTreeSet<Text> = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(Text::from).into();
        for instance_type in &instance_types {
            let offered = instance_type.offerings.iter().flat_map(|offering| offering.labels.iter());
            keys.extend(instance_type.labels.iter().chain(offered).map(|(key, _)| key.clone()));
        }
        let mut offerings = instance_types.iter().flat_map(|instance_type| &instance_type.offerings);
        let reservation_key = offerings.find_map(|offering| Some(offering.reservation.as_ref()?.label_key.clone()));
        keys.extend(reservation_key.clone());
        Self { instance_types, keys, cloud_keys: CloudLabelKeys::default(), reservation_key, guesses: Vec::new() }
    }

    /// The same types, in a cloud that has these label keys.
    pub fn with_cloud_keys(self, cloud_keys: CloudLabelKeys) -> Self {
        Self { cloud_keys, ..self }
    }

    /// A catalog of the same cloud with other types.
    pub fn with_types<T: Into<Arc<InstanceType>>>(&self, instance_types: impl IntoIterator<Item = T>) -> Self {
        Self::new(instance_types).with_cloud_keys(self.cloud_keys.clone()).with_guesses(self.guesses.clone())
    }

    /// The same catalog, in which these prices are guesses too.
    pub fn with_guesses(mut self, guesses: impl IntoIterator<Item = PriceGuess>) -> Self {
        self.guesses.extend(guesses);
        self
    }

    /// Which of its prices are guesses.
    pub fn guesses(&self) -> &[PriceGuess] {
        &self.guesses
    }

    /// Why the price of a node with these labels is a guess. Empty if the price is known.
    pub fn guesses_for(&self, node: &impl LabelSource) -> Vec<&str> {
        let holds = |guess: &&PriceGuess| guess.labels.iter().all(|(key, value)| node.label(key) == Some(value));
        self.guesses.iter().filter(holds).map(|guess| &*guess.reason).collect()
    }

    /// The label keys that belong to its cloud.
    pub fn cloud_keys(&self) -> &CloudLabelKeys {
        &self.cloud_keys
    }

    /// The key of the label that names a node's reservation, if the catalog has reservations. They all share one.
    pub fn reservation_key(&self) -> Option<&str> {
        self.reservation_key.as_deref()
    }

    /// The types, in name order.
    pub fn instance_types(&self) -> &[Arc<InstanceType>] {
        &self.instance_types
    }

    /// The type with this name.
    pub fn get(&self, name: &str) -> Option<&Arc<InstanceType>> {
        let index = self.instance_types.binary_search_by(|known| (*known.name).cmp(name)).ok()?;
        self.instance_types.get(index)
    }

    /// Whether the cloud decides this label. Any other label is on a new node only if its pool puts it there.
    pub fn decides(&self, key: &str) -> bool {
        self.cloud_keys.prefixes.iter().any(|prefix| key.starts_with(&**prefix)) || self.keys.contains(key)
    }

    /// Those of the requirements that the cloud decides, and that an offering must therefore meet.
    pub fn decided(&self, requirements: &Requirements) -> Requirements {
        let decided = requirements.iter().filter(|(key, _)| self.decides(key));
        decided.map(|(key, requirement)| (key.clone(), requirement.clone())).collect()
    }

    /// Whether this label is in the provider's own domain.
    pub fn is_providers(&self, key: &str) -> bool {
        key.split_once('/').is_some_and(|(domain, _)| self.cloud_keys.domain.as_deref() == Some(domain))
    }
}
