//! Devices as catalog files and ResourceSlices spell them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::resource::v1 as resource;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use tenon_model::{Attribute, Device, Quantity, Text};

use crate::error::{FieldError, quoted};

/// The most devices of an instance type.
pub const MOST_DEVICES: usize = 1024;
/// Kubernetes' limits on a slice and on a device.
const MOST_IN_A_SLICE: usize = 128;
const MOST_NAMES: usize = 32;
const MOST_TEXT_BYTES: usize = 64;

/// Devices that are all alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceGroup {
    driver: String,
    count: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, resource::DeviceAttribute>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    capacity: BTreeMap<String, QuantityText>,
}

fn fault(field: impl Into<String>, cause: impl ToString) -> FieldError {
    FieldError { field: field.into(), cause: cause.to_string() }
}

/// An entry for each device of the groups. An error's field starts with the group's index in brackets.
pub fn of_groups(groups: &[DeviceGroup]) -> Result<Vec<Arc<Device>>, FieldError> {
    let mut devices = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let within = |error: FieldError| fault(format!("[{index}].{}", error.field), error.cause);
        if group.count == 0 || group.count as usize > MOST_DEVICES - devices.len() {
            let cause = format!("must be at least 1, and a type may have at most {MOST_DEVICES} devices");
            return Err(within(fault("count", cause)));
        }
        check_driver(&group.driver).map_err(within)?;
        let device = read(&group.driver, group.attributes.iter(), group.capacity.iter()).map_err(within)?;
        devices.extend(std::iter::repeat_n(Arc::new(device), group.count as usize));
    }
    Ok(devices)
}

/// The groups that [`of_groups`] reads as these devices.
pub fn groups(devices: &[Arc<Device>]) -> Vec<DeviceGroup> {
    let group = |alike: &[Arc<Device>]| DeviceGroup {
        driver: alike[0].driver.to_string(),
        count: alike.len() as u32,
        attributes: alike[0].attributes.iter().map(|(name, value)| (name.to_string(), spell(value))).collect(),
        capacity: alike[0].capacity.iter().map(|(name, it)| (name.to_string(), QuantityText(it.to_string()))).collect(),
    };
    devices.chunk_by(|a, b| a == b).map(group).collect()
}

/// Fails unless this can be the name of a driver.
pub fn check_driver(name: &str) -> Result<(), FieldError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-';
    let is_valid = !name.is_empty() && name.len() < MOST_TEXT_BYTES && name.chars().all(is_allowed);
    is_valid.then_some(()).ok_or_else(|| fault("driver", format!("{} is not a DNS name", quoted(name))))
}

/// A device of a ResourceSlice. It lacks the attributes whose values are lists.
pub fn of_slice(driver: &str, device: &resource::Device) -> Result<Device, FieldError> {
    let is_single = |it: &resource::DeviceAttribute| {
        it.bools.is_none() && it.ints.is_none() && it.strings.is_none() && it.versions.is_none()
    };
    let attributes = device.attributes.iter().flatten().filter(|(_, value)| is_single(value));
    let capacity = device.capacity.iter().flatten().map(|(name, capacity)| (name, &capacity.value));
    let has_counters = device.consumes_counters.as_ref().is_some_and(|counters| !counters.is_empty());
    let is_divided = has_counters || device.allow_multiple_allocations == Some(true);
    Ok(Device { is_divided, ..read(driver, attributes, capacity)? })
}

fn read<'a>(
    driver: &str,
    attributes: impl Iterator<Item = (&'a String, &'a resource::DeviceAttribute)>,
    capacity: impl Iterator<Item = (&'a String, &'a QuantityText)>,
) -> Result<Device, FieldError> {
    let mut device = Device { driver: driver.into(), ..Device::default() };
    for (name, value) in attributes {
        let value = attribute(value).map_err(|cause| fault(format!("attributes[{}]", quoted(name)), cause))?;
        device.attributes.insert(name.as_str().into(), value);
    }
    for (name, text) in capacity {
        let amount = text.0.parse::<Quantity>().map_err(|cause| fault(format!("capacity[{}]", quoted(name)), cause))?;
        device.capacity.insert(name.as_str().into(), amount);
    }
    if device.attributes.len() + device.capacity.len() > MOST_NAMES {
        return Err(fault("attributes", format!("a device may have at most {MOST_NAMES} attributes and capacities")));
    }
    Ok(device)
}

fn attribute(value: &resource::DeviceAttribute) -> Result<Attribute, String> {
    if value.string.iter().chain(&value.version).any(|text| text.len() > MOST_TEXT_BYTES) {
        return Err(format!("may have at most {MOST_TEXT_BYTES} bytes"));
    }
    match (value.bool, value.int, value.string.as_deref(), value.version.as_deref()) {
        _ if *value == resource::DeviceAttribute::default() => Ok(Attribute::Unknown),
        (Some(value), None, None, None) => Ok(Attribute::Bool(value)),
        (None, Some(value), None, None) => Ok(Attribute::Int(value)),
        (None, None, Some(text), None) => Ok(Attribute::String(text.into())),
        (None, None, None, Some(text)) if semver::Version::parse(text).is_ok() => Ok(Attribute::Version(text.into())),
        (None, None, None, Some(text)) => Err(format!("{} is not a semantic version, such as 7.5.0", quoted(text))),
        _ => Err("must have only one of bool, int, string and version".into()),
    }
}

fn spell(value: &Attribute) -> resource::DeviceAttribute {
    let mut spelt = resource::DeviceAttribute::default();
    match value {
        Attribute::Bool(value) => spelt.bool = Some(*value),
        Attribute::Int(value) => spelt.int = Some(*value),
        Attribute::String(text) => spelt.string = Some(text.to_string()),
        Attribute::Version(text) => spelt.version = Some(text.to_string()),
        Attribute::Unknown => {}
    }
    spelt
}

/// What simulated drivers publish for a node with these devices: one pool for each driver.
pub fn slices(node: &str, devices: &[Arc<Device>]) -> Vec<resource::ResourceSlice> {
    let mut by_driver = BTreeMap::<&Text, Vec<resource::Device>>::new();
    for device in devices {
        let own = by_driver.entry(&device.driver).or_default();
        own.push(published(format!("device-{}", own.len()), device));
    }
    let mut slices = Vec::new();
    for (driver, devices) in by_driver {
        let resource_slice_count = devices.len().div_ceil(MOST_IN_A_SLICE) as i64;
        for part in devices.chunks(MOST_IN_A_SLICE) {
            let spec = resource::ResourceSliceSpec {
                driver: driver.to_string(),
                node_name: Some(node.into()),
                pool: resource::ResourcePool { name: node.into(), generation: 1, resource_slice_count },
                devices: Some(part.to_vec()),
                ..Default::default()
            };
            let metadata = ObjectMeta { name: Some(format!("{node}-{}", slices.len())), ..ObjectMeta::default() };
            slices.push(resource::ResourceSlice { metadata, spec });
        }
    }
    slices
}

fn published(name: String, device: &Device) -> resource::Device {
    let attribute = |value: &Attribute| match value {
        Attribute::Unknown => spell(&Attribute::String("unknown".into())),
        known => spell(known),
    };
    let capacity =
        |amount: &Quantity| resource::DeviceCapacity { value: QuantityText(amount.to_string()), request_policy: None };
    resource::Device {
        name,
        attributes: Some(device.attributes.iter().map(|(name, it)| (name.to_string(), attribute(it))).collect()),
        capacity: Some(device.capacity.iter().map(|(name, it)| (name.to_string(), capacity(it))).collect()),
        ..Default::default()
    }
}
