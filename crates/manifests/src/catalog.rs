//! Catalog files. What a file does not say of its label keys and its types' traits is as on EC2.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use serde::{Deserialize, Serialize};
use tenon_api::devices::{self, DeviceGroup};
use tenon_api::{aws_devices, aws_labels};
use tenon_model::{
    CapacityType, Catalog, CloudLabelKeys, Device, InstanceType, Labels, Offering, Price, PriceGuess, PriceParts,
    Reservation, Resources, Text, keys,
};

use crate::error::{Error, Problem, quoted};
use crate::source::{File, Source};
use crate::suggest;
use crate::tree::{self, Decoder, Strictness, Value};

const VERSION: u32 = 1;
const CAPACITY_TYPES: [&str; 3] = ["on-demand", "spot", "reserved"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CatalogFile {
    version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_keys: Option<LabelKeysEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    guessed_prices: Vec<GuessEntry>,
    instance_types: Vec<TypeEntry>,
}

#[derive(Serialize, Deserialize)]
struct GuessEntry {
    #[serde(default)]
    labels: BTreeMap<String, String>,
    reason: String,
}

#[derive(Serialize, Deserialize)]
struct LabelKeysEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    domain: Option<String>,
    #[serde(default)]
    prefixes: Vec<String>,
    #[serde(rename = "reservationID", skip_serializing_if = "Option::is_none")]
    reservation_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TypeEntry {
    name: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    capacity: BTreeMap<String, QuantityText>,
    allocatable: BTreeMap<String, QuantityText>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    volume_limits: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    devices: Option<Vec<DeviceGroup>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    memory_is_estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    accelerated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metal: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    surcharge: Option<f64>,
    offerings: Vec<OfferingEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfferingEntry {
    zone: String,
    capacity_type: String,
    price: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<bool>,
    #[serde(rename = "reservationID", skip_serializing_if = "Option::is_none")]
    reservation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reservation_capacity: Option<u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
}

/// Reads a catalog file, in YAML or JSON.
pub fn read_catalog(path: &Path) -> Result<Catalog, Error> {
    parse(&Source::Path(path.into()).read()?)
}

pub(crate) fn parse(file: &File) -> Result<Catalog, Error> {
    let mut catalog = None;
    tree::parse(file, &mut |value| {
        let outcome = match catalog {
            _ if value.is_null() => return Ok(()),
            Some(_) => Err(Problem::new("a catalog file must hold one document").at(value.offset)),
            None => convert(&value),
        };
        catalog = Some(outcome.map_err(|problem| file.error(None, problem))?);
        Ok(())
    })?;
    catalog.ok_or_else(|| file.error(None, Problem::new("is empty, and a catalog needs instanceTypes")))
}

pub(crate) fn convert(root: &Value<'_>) -> Result<Catalog, Problem> {
    if root.get("version").is_some_and(|version| version.text() != Some(&VERSION.to_string())) {
        return Err(root.problem("version", format_args!("this release of Tenon reads only version {VERSION}")));
    }
    if root.get("kind").is_some() && root.get("instanceTypes").is_none() {
        let hint = "manifests are given with -f".to_owned();
        return Err(Problem::new("is a Kubernetes object, not a catalog").at(root.offset).hint(hint));
    }
    let decoder = Decoder::new(Strictness::Closed);
    let file: CatalogFile = decoder.decode(root)?;
    // A doubtful price or size would go on to spoil every plan.
    if let Some(problem) = decoder.into_warnings().into_iter().next() {
        return Err(problem);
    }
    if file.instance_types.is_empty() {
        return Err(root.problem("instanceTypes", "must not be empty"));
    }
    let (cloud_keys, reservation_key) = label_keys(file.label_keys)
        .map_err(|EntryError { field, cause, .. }| root.problem(&format!("labelKeys.{field}"), cause))?;
    let mut converter = Converter { reservation_key, ..Converter::default() };
    let types = file.instance_types.into_iter().enumerate().map(|(index, entry)| {
        converter.instance_type(entry).map_err(|EntryError { field, cause, hint }| {
            root.problem(&format!("instanceTypes[{index}].{field}"), cause).hint(hint)
        })
    });
    let guesses = file.guessed_prices.into_iter();
    let guesses = guesses.map(|it| PriceGuess { labels: it.labels.into_iter().collect(), reason: it.reason.into() });
    Ok(Catalog::new(types.collect::<Result<Vec<_>, _>>()?).with_cloud_keys(cloud_keys).with_guesses(guesses))
}

/// The cloud's keys, and the one that names a reservation.
fn label_keys(entry: Option<LabelKeysEntry>) -> Result<(CloudLabelKeys, Text), EntryError> {
    let Some(LabelKeysEntry { domain, prefixes, reservation_id }) = entry else {
        return Ok((aws_labels::cloud_keys(), aws_labels::RESERVATION_ID.into()));
    };
    if let Some(index) = prefixes.iter().position(String::is_empty) {
        return Err(entry_error(format_args!("prefixes[{index}]"), "must not be empty"));
    }
    let reservation_key = reservation_id.as_deref().unwrap_or(aws_labels::RESERVATION_ID);
    tenon_api::check_label_key(reservation_key).map_err(|cause| entry_error("reservationID", cause))?;
    let keys =
        CloudLabelKeys { domain: domain.map(Into::into), prefixes: prefixes.into_iter().map(Into::into).collect() };
    Ok((keys, reservation_key.into()))
}

/// What is wrong with a field of one entry.
struct EntryError {
    field: String,
    cause: String,
    hint: Option<String>,
}

fn entry_error(field: impl Display, cause: impl Display) -> EntryError {
    EntryError { field: field.to_string(), cause: cause.to_string(), hint: None }
}

fn price(field: &str, dollars: f64) -> Result<Price, EntryError> {
    let out_of_range = || entry_error(field, format_args!("must be from 0 to {} dollars", Price::MAX_DOLLARS));
    Price::from_dollars(dollars).ok_or_else(out_of_range)
}

/// For an entry that does not say.
fn is_accelerated(labels: &Labels, allocatable: &Resources, devices: &[Arc<Device>]) -> bool {
    aws_labels::is_accelerated(labels, allocatable) || devices.iter().any(|it| aws_labels::is_accelerator(&it.driver))
}

#[derive(Default)]
struct Converter {
    /// Keys, zones and most values recur in every type.
    texts: HashSet<Text>,
    names: HashSet<Text>,
    reservations: HashMap<Text, u32>,
    reservation_key: Text,
    no_labels: Labels,
}

impl Converter {
    fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    fn word(&mut self, field: &str, text: &str) -> Result<Text, EntryError> {
        if text.is_empty() {
            return Err(entry_error(field, "must not be empty"));
        }
        tenon_api::check_label_value(text).map_err(|cause| entry_error(field, cause))?;
        Ok(self.text(text))
    }

    fn labels(&mut self, labels: &BTreeMap<String, String>) -> Result<Labels, EntryError> {
        if labels.is_empty() {
            return Ok(self.no_labels.clone());
        }
        let convert = |(key, value): (&String, &String)| {
            let fail = |cause| entry_error(format_args!("labels[{}]", quoted(key)), cause);
            if [keys::ZONE, keys::CAPACITY_TYPE, &*self.reservation_key].contains(&key.as_str()) {
                return Err(fail("comes from the fields of an offering, and cannot be a label here".into()));
            }
            tenon_api::check_label_key(key).and_then(|()| tenon_api::check_label_value(value)).map_err(fail)?;
            Ok((self.text(key), self.text(value)))
        };
        labels.iter().map(convert).collect()
    }

    fn resources(&mut self, field: &str, list: &BTreeMap<String, QuantityText>) -> Result<Resources, EntryError> {
        let convert = |(name, amount): (&String, &QuantityText)| match amount.0.parse() {
            Ok(amount) => Ok((self.text(name), amount)),
            Err(cause) => Err(entry_error(format_args!("{field}[{}]", quoted(name)), cause)),
        };
        list.iter().map(convert).collect()
    }

    fn instance_type(&mut self, entry: TypeEntry) -> Result<InstanceType, EntryError> {
        // The name is also a label, so it must be unique and agree with the labels.
        let name = self.word("name", &entry.name)?;
        if !self.names.insert(name.clone()) {
            return Err(entry_error("name", format_args!("{name} is listed twice")));
        }
        if entry.labels.get(keys::INSTANCE_TYPE).is_some_and(|label| *label != entry.name) {
            return Err(entry_error(format_args!("labels[{:?}]", keys::INSTANCE_TYPE), format_args!("must be {name}")));
        }
        // Every pod asks for these three, so a type without one could hold nothing.
        let allocatable = self.resources("allocatable", &entry.allocatable)?;
        if let Some(name) = [keys::CPU, keys::MEMORY, keys::PODS].iter().find(|name| allocatable.stated(name).is_none())
        {
            return Err(entry_error("allocatable", format_args!("needs an amount of {name}")));
        }
        // A resource that has no capacity stated has as much as is allocatable.
        let mut capacity = allocatable.clone();
        self.resources("capacity", &entry.capacity)?
            .iter()
            .for_each(|(name, amount)| capacity.set(name.clone(), amount));
        if let Some(name) = allocatable.first_beyond(&capacity) {
            return Err(entry_error(format_args!("allocatable[{}]", quoted(name)), "is more than the capacity"));
        }
        let labels = self.labels(&entry.labels)?;
        let devices = match &entry.devices {
            Some(groups) => {
                devices::of_groups(groups).map_err(|it| entry_error(format_args!("devices{}", it.field), it.cause))?
            }
            None => aws_devices::of(&labels),
        };
        // A file has the price of the instance, and an offering that of the node.
        let surcharge = price("surcharge", entry.surcharge.unwrap_or_default())?;
        let mut offerings = self.offerings(&entry.offerings)?;
        offerings.iter_mut().for_each(|offering| offering.set_parts(PriceParts { surcharge, ..offering.parts() }));
        Ok(InstanceType {
            is_accelerated: entry.accelerated.unwrap_or_else(|| is_accelerated(&labels, &allocatable, &devices)),
            is_metal: entry.metal.unwrap_or_else(|| aws_labels::is_metal(&name)),
            overlaid: Default::default(),
            name,
            labels,
            capacity,
            allocatable,
            volume_limits: entry.volume_limits.iter().map(|(driver, most)| (self.text(driver), *most)).collect(),
            devices,
            memory_is_estimated: entry.memory_is_estimated,
            offerings,
        })
    }

    fn offerings(&mut self, entries: &[OfferingEntry]) -> Result<Vec<Offering>, EntryError> {
        let mut seen = HashSet::new();
        let convert = |(index, entry)| {
            let within = |entry_error: EntryError| EntryError {
                field: format!("offerings[{index}].{}", entry_error.field),
                ..entry_error
            };
            let offering = self.offering(entry).map_err(within)?;
            if seen.insert((&entry.zone, &entry.capacity_type, &entry.reservation_id, &entry.labels)) {
                Ok(offering)
            } else {
                Err(entry_error(
                    format_args!("offerings[{index}]"),
                    "has the zone and capacity type of an earlier offering",
                ))
            }
        };
        entries.iter().enumerate().map(convert).collect()
    }

    fn offering(&mut self, entry: &OfferingEntry) -> Result<Offering, EntryError> {
        let capacity_type = CapacityType::parse(&entry.capacity_type).ok_or_else(|| EntryError {
            hint: suggest::did_you_mean(&entry.capacity_type, CAPACITY_TYPES),
            ..entry_error("capacityType", format_args!("must be one of {}", CAPACITY_TYPES.join(", ")))
        })?;
        let reservation = match (capacity_type, &entry.reservation_id, entry.reservation_capacity) {
            (CapacityType::Reserved, Some(id), Some(free)) => Some(self.reservation(id, free)?),
            (CapacityType::Reserved, ..) => {
                return Err(entry_error("capacityType", "reserved needs reservationID and reservationCapacity"));
            }
            (_, None, None) => None,
            _ => return Err(entry_error("capacityType", "must be reserved, since the offering has a reservation")),
        };
        Ok(Offering {
            zone: self.word("zone", &entry.zone)?,
            capacity_type,
            price: price("price", entry.price)?,
            adjustments: Default::default(),
            available: entry.available.unwrap_or(true),
            reservation,
            labels: self.labels(&entry.labels)?,
        })
    }

    fn reservation(&mut self, id: &str, free: u32) -> Result<Reservation, EntryError> {
        let id = self.word("reservationID", id)?;
        match *self.reservations.entry(id.clone()).or_insert(free) {
            earlier if earlier == free => {
                Ok(Reservation { id, label_key: self.reservation_key.clone(), free, is_usable: true })
            }
            earlier => {
                Err(entry_error("reservationCapacity", format_args!("is {earlier} in an earlier offering of {id}")))
            }
        }
    }
}

/// A catalog in the form that [`read_catalog`] reads. A file's memory counts as exact, even if it was estimated here.
pub fn catalog_file(catalog: &Catalog) -> impl Serialize + use<> {
    let mut file = exact_file(catalog);
    file.instance_types.iter_mut().for_each(|entry| entry.memory_is_estimated = false);
    file
}

/// A file that reads back as the very same catalog.
pub(crate) fn exact_file(catalog: &Catalog) -> CatalogFile {
    let labels = |labels: &Labels| labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let resources = |resources: &Resources| {
        resources.iter().map(|(name, amount)| (name.to_string(), QuantityText(amount.to_string()))).collect()
    };
    let offering = |offering: &Offering| OfferingEntry {
        zone: offering.zone.to_string(),
        capacity_type: offering.capacity_type.to_string(),
        price: offering.list_price().dollars(),
        available: (!offering.available).then_some(false),
        reservation_id: offering.reservation.as_ref().map(|reservation| reservation.id.to_string()),
        reservation_capacity: offering.reservation.as_ref().map(|reservation| reservation.free),
        labels: labels(&offering.labels),
    };
    let entries = catalog.instance_types().iter().map(|instance_type| TypeEntry {
        name: instance_type.name.to_string(),
        labels: labels(&instance_type.labels),
        capacity: resources(&instance_type.capacity),
        allocatable: resources(&instance_type.allocatable),
        volume_limits: instance_type.volume_limits.iter().map(|(driver, most)| (driver.to_string(), *most)).collect(),
        devices: (instance_type.devices != aws_devices::of(&instance_type.labels))
            .then(|| devices::groups(&instance_type.devices)),
        memory_is_estimated: instance_type.memory_is_estimated,
        accelerated: Some(instance_type.is_accelerated).filter(|stated| {
            *stated != is_accelerated(&instance_type.labels, &instance_type.allocatable, &instance_type.devices)
        }),
        metal: Some(instance_type.is_metal).filter(|stated| *stated != aws_labels::is_metal(&instance_type.name)),
        surcharge: (instance_type.surcharge() > Price::ZERO).then(|| instance_type.surcharge().dollars()),
        offerings: instance_type.offerings.iter().map(offering).collect(),
    });
    // What goes without saying on EC2 is left out.
    let CloudLabelKeys { domain, prefixes } = catalog.cloud_keys();
    let reservation_id = catalog.reservation_key().filter(|key| *key != aws_labels::RESERVATION_ID).map(Into::into);
    let is_as_on_ec2 = *catalog.cloud_keys() == aws_labels::cloud_keys() && reservation_id.is_none();
    let label_keys = (!is_as_on_ec2).then(|| LabelKeysEntry {
        domain: domain.as_deref().map(Into::into),
        prefixes: prefixes.iter().map(ToString::to_string).collect(),
        reservation_id,
    });
    let guesses = catalog.guesses().iter();
    let guessed_prices =
        guesses.map(|it| GuessEntry { labels: labels(&it.labels), reason: it.reason.to_string() }).collect();
    CatalogFile { version: Some(VERSION), label_keys, guessed_prices, instance_types: entries.collect() }
}
