//! The Commitment resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{OptionalKind, schema};

/// What has been paid for, and which instances it covers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tenon.sh", version = "v1alpha1", kind = "Commitment")]
#[kube(status = "CommitmentStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A Commitment declares this cluster's share of a Savings Plan or of Reserved Instances.")]
#[serde(rename_all = "camelCase")]
pub struct CommitmentSpec {
    /// ComputeSavingsPlan, EC2InstanceSavingsPlan or ReservedInstances.
    #[serde(rename = "type")]
    pub type_: String,
    /// What the whole share costs, used or not, as a decimal.
    pub dollars_per_hour: String,
    /// For a plan, how far its rates are below list prices, such as 40%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discount: Option<String>,
    /// For a plan, its exact rate for each instance type, in dollars an hour.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rates: BTreeMap<String, String>,
    /// For an EC2 Instance Savings Plan, the instance family.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// For Reserved Instances, their type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    /// For Reserved Instances, their number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i64>,
    /// For Reserved Instances, their zone. Without one they are regional.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// An RFC 3339 time, after which it covers and costs nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
}

/// How much of the commitment the cluster's nodes use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentStatus {
    /// The part of dollarsPerHour that covers nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_dollars_per_hour: Option<String>,
    /// The part that covers none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused_dollars_per_hour: Option<String>,
    /// Whether the commitment counts, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::pool_conditions")]
    pub conditions: Vec<Condition>,
}

impl OptionalKind for Commitment {
    const KIND: &'static str = "Commitment";
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
}
