//! Puts an instance type together, and rules out those that a class cannot launch.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Mutex, PoisonError};

use tenon_api::{aws_devices, aws_labels};
use tenon_model::{InstanceType, Offering, Price, PriceParts, Quantity, Resources, Text, keys};

use crate::kubelet::{ComputedReservations, Expressions, KubeletSettings, Variables};
use crate::names::reason;
use crate::{
    AmiFamily, EC2NodeClassSpec, FeatureGates, InstanceSpec, InterfaceType, NetworkInterface, Toggle, Unusable,
};

const EBS_DRIVER: &str = "ebs.csi.aws.com";

/// The controller's settings that bear on every class.
#[derive(Clone, Debug, PartialEq)]
pub struct ShapeSettings {
    /// The region that nodes are in.
    pub region: String,
    /// The fraction of a type's memory that its operating system is expected not to see.
    pub vm_memory_overhead: f64,
    /// How many of a node's interfaces have no addresses for pods.
    pub reserved_enis: u32,
    /// What a dollar is in the currency of the offerings' prices.
    pub dollar: f64,
    /// The feature gates.
    pub gates: FeatureGates,
}

impl ShapeSettings {
    /// The default settings in a region.
    pub fn in_region(region: &str) -> Self {
        Self {
            region: region.into(),
            vm_memory_overhead: 0.075,
            reserved_enis: 0,
            dollar: 1.0,
            gates: FeatureGates::default(),
        }
    }
}

/// Turns EC2's specifications into instance types, for one class.
#[derive(Debug)]
pub struct Shaper {
    pub(super) class: EC2NodeClassSpec,
    pub(super) family: AmiFamily,
    pub(super) settings: ShapeSettings,
    pub(super) kubelet: KubeletSettings,
    pub(super) reserved_cpus: BTreeSet<u32>,
    expressions: Expressions,
    /// A thousand types have a few dozen keys and a few hundred values between them.
    texts: Mutex<HashSet<Text>>,
}

impl Shaper {
    /// A shaper for a class, if its spec is valid.
    pub fn new(class: &EC2NodeClassSpec, settings: &ShapeSettings) -> Result<Self, Unusable> {
        let (kubelet, expressions) = class.checked(settings.gates)?;
        Ok(Self {
            class: class.clone(),
            family: class.family(),
            settings: settings.clone(),
            reserved_cpus: kubelet.reserved_cpus().unwrap_or_default(),
            kubelet,
            expressions,
            texts: Mutex::default(),
        })
    }

    /// A type's pod limit, and what the class's expressions reserve on it.
    pub fn kubelet_limits(&self, spec: &InstanceSpec) -> Result<(u32, ComputedReservations), Unusable> {
        let failed = Unusable::because(reason::KUBELET_EXPRESSION_EVALUATION_FAILED);
        let variables = |max_pods| Variables {
            instance_type: &spec.name,
            vcpus: spec.vcpus,
            memory_mib: spec.memory_mib,
            default_enis: spec.default_card_interfaces(),
            ips_per_eni: spec.ipv4_per_interface,
            max_pods,
        };
        // `maxPods` sees the limit that would hold without it, and the reservations see its result.
        let computed = self.expressions.max_pods(variables(self.pods(spec, None))).map_err(&failed)?;
        let pods = self.pods(spec, computed.or(self.kubelet.fixed_max_pods().map(i32::unsigned_abs)));
        Ok((pods, self.expressions.reservations(variables(pods)).map_err(failed)?))
    }

    /// The instance type. `observed_memory` is the memory capacity that a real node of this type and image has reported.
    /// The `offerings` have the instance's price, to which any surcharge is added.
    pub fn instance_type(
        &self,
        spec: &InstanceSpec,
        observed_memory: Option<Quantity>,
        offerings: Vec<Offering>,
    ) -> Result<InstanceType, Unusable> {
        let (pods, computed) = self.kubelet_limits(spec)?;
        let mut texts = self.texts.lock().unwrap_or_else(PoisonError::into_inner);
        let mut shared = |text: &str| {
            texts.get(text).cloned().unwrap_or_else(|| {
                let text = Text::from(text);
                texts.insert(text.clone());
                text
            })
        };
        // A real node's figure replaces the estimate before the allocatable is worked out from it.
        let mut capacity: Resources =
            self.capacity(spec, pods).into_iter().map(|(key, all)| (shared(key), all)).collect();
        if let Some(memory) = observed_memory {
            capacity.set(keys::MEMORY, memory);
        }
        let labels = self.labels(spec).iter().map(|(key, value)| (shared(key), shared(value))).collect();
        let allocatable = self.allocatable(spec, &capacity, &computed);
        let surcharge = self.credits(spec, allocatable.get(keys::CPU));
        Ok(InstanceType {
            name: shared(&spec.name),
            is_accelerated: aws_labels::is_accelerated(&labels, &allocatable),
            is_metal: aws_labels::is_metal(&spec.name),
            overlaid: Default::default(),
            devices: aws_devices::of(&labels),
            labels,
            allocatable,
            capacity,
            volume_limits: self.volume_limit(spec, pods).map(|limit| (shared(EBS_DRIVER), limit)).into_iter().collect(),
            memory_is_estimated: observed_memory.is_none(),
            offerings: with_surcharge(offerings, surcharge),
        })
    }

    /// Why the class cannot launch this type, if it cannot. Whether it has an image for it is not judged here.
    pub fn incompatibility(&self, spec: &InstanceSpec) -> Option<&'static str> {
        let nested = self.class.cpu_options.and_then(|options| options.nested_virtualization);
        let is_nitro = spec.hypervisor == "nitro" || spec.bare_metal;
        if self.family.is_windows() && !spec.runs_windows() {
            Some("it does not run Windows")
        } else if self.family == AmiFamily::Al2023 && spec.name.starts_with("a1.") {
            Some("AL2023 does not run on the first Graviton")
        } else if self.class.connection_tracking.is_some() && !is_nitro {
            Some("connectionTracking needs a Nitro type")
        } else if nested == Some(Toggle::Enabled) && !spec.nested_virtualization {
            Some("it has no nested virtualization")
        } else if self.class.has_enclaves() && !spec.nitro_enclaves {
            Some("it has no Nitro Enclaves")
        } else if self.reserved_cpus.last().is_some_and(|last| *last >= spec.vcpus) {
            Some("it lacks some of the reservedSystemCPUs")
        } else if !self.has_room_for_interfaces(spec) {
            Some("it cannot have the networkInterfaces")
        } else {
            None
        }
    }

    fn has_room_for_interfaces(&self, spec: &InstanceSpec) -> bool {
        let has_slot = |one: &NetworkInterface| {
            let slots = usize::try_from(one.network_card_index).ok().and_then(|card| spec.card_interfaces.get(card));
            let suits_card = one.interface_type != InterfaceType::EfaOnly
                || one.network_card_index.unsigned_abs() >= spec.first_efa_card();
            spec.ena && suits_card && slots.is_some_and(|slots| one.device_index.unsigned_abs() < *slots)
        };
        self.class.network_interfaces.iter().all(has_slot) && self.efa_only(|_| true) <= spec.efa_interfaces
    }

    /// The class's efa-only interfaces on the cards that `on_card` picks.
    pub(super) fn efa_only(&self, on_card: fn(i32) -> bool) -> u32 {
        let interfaces = self.class.network_interfaces.iter();
        interfaces
            .map(|one| u32::from(one.interface_type == InterfaceType::EfaOnly && on_card(one.network_card_index)))
            .sum()
    }
}

/// Offerings at their instance's price, with a type's surcharge added to each.
pub fn with_surcharge(mut offerings: Vec<Offering>, surcharge: Price) -> Vec<Offering> {
    offerings.iter_mut().for_each(|offering| offering.set_parts(PriceParts { surcharge, ..offering.parts() }));
    offerings
}
