//! The EC2NodeClass resource. The doc comments of its types are also the descriptions in the CRD.

mod block_devices;
mod disk_prices;
mod disks;
mod hash;
mod machine;
pub(crate) mod schema;
mod selectors;
mod status;
mod stored;

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_api::toolkit::{AGE, READY, finish_crd};
use tenon_api::{FieldError, NodeClassRef};

pub use disk_prices::DISK_PRICES;
pub use disks::{BlockDeviceMapping, Ebs};
pub use hash::HASH_VERSION;
pub use machine::{ConnectionTracking, CpuOptions, EnclaveOptions, MetadataOptions, NetworkInterface};
pub use selectors::{AmiTerm, PlacementGroupSelector, ReservationTerm, SecurityGroupTerm, SubnetTerm};
pub use status::{Ami, CapacityReservation, EC2NodeClassStatus, SecurityGroup, Subnet};
pub use stored::StoredClass;

use crate::ami::Alias;
use crate::choices::{AmiFamily, InstanceStorePolicy};
use crate::kubelet::Kubelet;
use crate::names;

/// How instances are set up, and where they are put.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.k8s.aws", version = "v1", kind = "EC2NodeClass", plural = "ec2nodeclasses")]
#[kube(category = "karpenter", shortname = "ec2nc", shortname = "ec2ncs")]
#[kube(status = "EC2NodeClassStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "An EC2NodeClass holds what EC2 needs to know to launch a node: its image, network, disks and identity.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::spec)]
pub struct EC2NodeClassSpec {
    /// The subnets that nodes may be put in: those that match any of the terms.
    #[schemars(transform = schema::subnet_terms)]
    pub subnet_selector_terms: Vec<SubnetTerm>,
    /// The security groups that every node gets: those that match any of the terms.
    #[schemars(transform = schema::security_group_terms)]
    pub security_group_selector_terms: Vec<SecurityGroupTerm>,
    /// The images that nodes may boot: those that match any of the terms. The newest that suits a type is used.
    #[schemars(transform = schema::ami_terms)]
    pub ami_selector_terms: Vec<AmiTerm>,
    /// The kind of image, which decides the user data and the default disks. An alias implies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ami_family: Option<AmiFamily>,
    /// The name of the IAM role that nodes run as. An instance profile is made for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::not_empty)]
    pub role: Option<String>,
    /// The name of an instance profile that you manage yourself, in place of a role.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::not_empty)]
    pub instance_profile: Option<String>,
    /// The capacity reservations that nodes may use: those that match any of the terms.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::reservation_terms)]
    pub capacity_reservation_selector_terms: Vec<ReservationTerm>,
    /// The placement group that nodes are put in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// Tags for instances, their volumes and interfaces, and launch templates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::tags)]
    pub tags: BTreeMap<String, String>,
    /// Fields of the kubelet's configuration file. They also decide how much of a node pods can use. With the feature
    /// gate NodeClassCEL, maxPods and the values of kubeReserved and systemReserved may be expressions. The controller
    /// checks this map, and gives its verdict in the condition ValidationSucceeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<Kubelet>,
    /// A node's volumes. Any entry replaces all of the family's defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::block_devices)]
    pub block_device_mappings: Vec<BlockDeviceMapping>,
    /// RAID0 joins a node's local disks and gives them to pods as ephemeral storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_store_policy: Option<InstanceStorePolicy>,
    /// How a node's metadata service can be reached.
    #[serde(default)]
    pub metadata_options: MetadataOptions,
    /// The interfaces that a node starts with. Without this, it has one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::network_interfaces)]
    pub network_interfaces: Vec<NetworkInterface>,
    /// How long security groups remember idle connections. Only Nitro types can be launched with this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_tracking: Option<ConnectionTracking>,
    /// Whether nodes get a public address. Without this, the subnet decides.
    #[serde(rename = "associatePublicIPAddress", skip_serializing_if = "Option::is_none")]
    pub associate_public_ip_address: Option<bool>,
    /// How many address prefixes a node's interface starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
    /// Settings of the processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options: Option<CpuOptions>,
    /// Settings of Nitro Enclaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enclave_options: Option<EnclaveOptions>,
    /// Whether CloudWatch samples nodes every minute, at a charge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detailed_monitoring: Option<bool>,
    /// Your own user data, in the family's format. What joins the node to the cluster is merged in, except for Custom.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<String>,
    /// Passed to CreateFleet as its Context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// What the stored object has that could not be read. Such a class is never used.
    #[serde(skip)]
    pub unread: Vec<FieldError>,
}

impl EC2NodeClassSpec {
    /// The alias that selects the images, if one does.
    pub fn alias(&self) -> Option<Alias> {
        self.ami_selector_terms.iter().find_map(|term| term.alias.as_ref()?.parse().ok())
    }

    /// Whether nodes are launched with Nitro Enclaves on.
    pub fn has_enclaves(&self) -> bool {
        self.enclave_options.is_some_and(|options| options.enabled)
    }

    /// The family that is stated, or else the alias's.
    pub fn family(&self) -> AmiFamily {
        self.ami_family.or_else(|| self.alias().map(|alias| alias.family())).unwrap_or(AmiFamily::Custom)
    }
}

/// Whether this names an EC2NodeClass.
pub fn serves(class: &NodeClassRef) -> bool {
    class.group == names::GROUP && class.kind == names::KIND
}

/// The definition of EC2NodeClass.
pub fn crd() -> CustomResourceDefinition {
    finish_crd(EC2NodeClass::crd(), &[READY, AGE], &[("Role", "string", ".spec.role")])
}
