//! The NodeOverlay resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{NodeRequirement, OptionalKind, ResourceList, schema};

/// Which offerings change, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.sh", version = "v1alpha1", kind = "NodeOverlay", category = "karpenter")]
#[kube(shortname = "overlays", status = "NodeOverlayStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A NodeOverlay changes the prices or the resources of some instance types.")]
#[serde(rename_all = "camelCase")]
pub struct NodeOverlaySpec {
    /// What an offering's labels must meet. An empty list selects every offering.
    pub requirements: Vec<NodeRequirement>,
    /// Dollars an hour, in place of the list price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<String>,
    /// A change to the list price, with a sign: an amount such as -0.5, or a percentage such as +10%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_adjustment: Option<String>,
    /// Extended resources that the nodes will report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<ResourceList>,
    /// Of the overlays that select an offering, the heaviest counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
}

/// Whether the overlay is applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverlayStatus {
    /// Whether it is valid and free of conflicts, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::pool_conditions")]
    pub conditions: Vec<Condition>,
}

impl OptionalKind for NodeOverlay {
    const KIND: &'static str = "NodeOverlay";
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
}
