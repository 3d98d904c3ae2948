//! An instance of the fake cloud, as it is stored.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};
use tenon_api::devices::{self, DeviceGroup};
use tenon_cloudprovider::Instance;
use tenon_model::{Catalog, Labels, Resources, Text};

use crate::Machine;
use crate::faults::{FIRST_IMAGE, Faults};

const SCHEME: &str = "tenon-fake://";
const NAME_PREFIX: &str = "fake-";
const PRICE_ANNOTATION: &str = "fake.tenon.sh/price-per-hour";

/// Prints as the name of both the instance's ConfigMap and its Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct InstanceId(u64);

impl InstanceId {
    /// The API server refuses a second object of one name, which makes a launch safe to repeat. As in a real cloud,
    /// another token gives another instance, so a controller that loses its token is found out.
    pub(crate) fn for_launch(token: &str, claim: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(format!("{token}/{claim}").as_bytes()))
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let id = Self(u64::from_str_radix(name.strip_prefix(NAME_PREFIX)?, 16).ok()?);
        (id.to_string() == name).then_some(id)
    }

    /// `None` for an ID that this cloud cannot have issued.
    pub(crate) fn from_provider_id(provider_id: &str) -> Option<Self> {
        Self::from_name(provider_id.strip_prefix(SCHEME)?)
    }

    fn provider_id(self) -> String {
        format!("{SCHEME}{self}")
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{NAME_PREFIX}{:016x}", self.0)
    }
}

/// All that is needed to describe and boot an instance, even after its type has left the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) claim: String,
    pub(crate) token: String,
    #[serde(default = "first_image")]
    pub(crate) image: String,
    pub(crate) launched_at: Timestamp,
    pub(crate) boots_at: Timestamp,
    #[serde(rename = "fate")]
    pub(crate) boot_outcome: BootOutcome,
    pub(crate) price_per_hour: f64,
    /// From the instance type and the offering.
    pub(crate) labels: BTreeMap<Text, Text>,
    pub(crate) claim_labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
    #[serde(with = "quantities")]
    pub(crate) capacity: Resources,
    #[serde(with = "quantities")]
    pub(crate) allocatable: Resources,
    pub(crate) volume_limits: BTreeMap<Text, u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) devices: Vec<DeviceGroup>,
    /// When it ends, once it has had the warning of an interruption. It is stored apart, as the rest never changes.
    #[serde(skip)]
    pub(crate) ends_at: Option<Timestamp>,
}

fn first_image() -> String {
    FIRST_IMAGE.into()
}

/// How the boot ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BootOutcome {
    Ready,
    PodsNeverReady,
    NeverReady,
    NeverRegisters,
}

impl BootOutcome {
    pub(crate) fn drawn_from(faults: &mut Faults, image: &str) -> Self {
        if faults.unregistered_nodes.happens() {
            Self::NeverRegisters
        } else if faults.unready_nodes.happens() || faults.images_with_unready_nodes.contains(image) {
            Self::NeverReady
        } else if faults.unready_pods_on_new_nodes.happens() || faults.images_with_unready_pods.contains(image) {
            Self::PodsNeverReady
        } else {
            Self::Ready
        }
    }
}

impl Record {
    pub(crate) fn reservation(&self, catalog: &Catalog) -> Option<&Text> {
        self.labels.get(catalog.reservation_key()?)
    }

    pub(crate) fn instance(&self, id: InstanceId) -> Instance {
        Instance {
            provider_id: id.provider_id(),
            claim: Some(self.claim.clone()),
            token: Some(self.token.clone()),
            image_id: self.image.clone(),
            labels: self.labels.clone().into_iter().collect(),
            annotations: [(PRICE_ANNOTATION.to_owned(), self.price_per_hour.to_string())].into(),
            capacity: self.capacity.clone(),
            allocatable: self.allocatable.clone(),
            launched_at: self.launched_at,
            terminating: false,
        }
    }

    /// What its kubelet runs on, unless that never starts.
    pub(crate) fn machine(&self, id: InstanceId) -> Option<Machine> {
        (self.boot_outcome != BootOutcome::NeverRegisters).then(|| Machine {
            name: id.to_string(),
            provider_id: id.provider_id(),
            labels: Labels::from_iter(self.labels.clone()).with(self.claim_labels.clone()),
            taints: self.taints.clone(),
            capacity: self.capacity.clone(),
            allocatable: self.allocatable.clone(),
            volume_limits: self.volume_limits.clone(),
            devices: devices::of_groups(&self.devices).unwrap_or_default(),
            boots_at: self.boots_at,
            becomes_ready: self.boot_outcome != BootOutcome::NeverReady,
            pods_become_ready: self.boot_outcome != BootOutcome::PodsNeverReady,
        })
    }
}

mod quantities {
    use std::collections::BTreeMap;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use tenon_model::{Quantity, Resources};

    pub(super) fn serialize<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(resources.iter().map(|(name, amount)| (name, amount.to_string())))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
        let parse =
            |(name, amount): (String, String)| Ok((name, amount.parse::<Quantity>().map_err(D::Error::custom)?));
        BTreeMap::deserialize(deserializer)?.into_iter().map(parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_that_this_cloud_issues_are_its_own() {
        let id = InstanceId::for_launch("token", "claim");
        assert_eq!(InstanceId::from_provider_id(&id.provider_id()), Some(id));
        for foreign in ["", "aws:///us-east-1a/i-1", "tenon-fake://coredns", "tenon-fake://fake-1", &id.to_string()] {
            assert_eq!(InstanceId::from_provider_id(foreign), None, "{foreign}");
        }
    }
}
