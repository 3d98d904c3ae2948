//! Cluster Autoscaler's CapacityQuota resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_model::{Limit, Requirements, Scope};

use crate::{FieldError, Invalid, OptionalKind, ResourceList, caps, schema};

/// Which Nodes count, and the most that they may add up to.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.x-k8s.io", version = "v1beta1", kind = "CapacityQuota", plural = "capacityquotas")]
#[kube(shortname = "cq", status = "CapacityQuotaStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A CapacityQuota caps the nodes that it selects, whichever pool they are in. It never removes a node.")]
pub struct CapacityQuotaSpec {
    /// The labels of the Nodes that count. Without it, all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::label_selector", default)]
    pub selector: Option<LabelSelector>,
    /// The most that those Nodes may add up to.
    pub limits: QuotaLimits,
}

/// The most that some Nodes may add up to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaLimits {
    /// Whole amounts of capacity, by resource. `nodes` caps their number.
    #[schemars(transform = schema::quota_resources)]
    pub resources: ResourceList,
}

/// What some Nodes add up to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaUsage {
    /// The amount of each resource that has a limit.
    pub resources: ResourceList,
}

/// How full the quota is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityQuotaStatus {
    /// What the selected Nodes add up to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<QuotaUsage>,
    /// The generation that was counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Whether the quota can be read, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::pool_conditions")]
    pub conditions: Vec<Condition>,
}

impl OptionalKind for CapacityQuota {
    const KIND: &'static str = "CapacityQuota";
    const VERSIONS: &'static [&'static str] = &["v1beta1", "v1alpha1"];

    fn validate(&self) -> Result<(), Invalid> {
        Ok(self.caps().map(drop)?)
    }
}

impl CapacityQuota {
    /// What the labels of its Nodes meet.
    pub fn selector(&self) -> Result<Requirements, FieldError> {
        caps::selected(self.spec.selector.as_ref())
    }

    /// Its limits, with the cap in dollars last.
    pub fn caps(&self) -> Result<Vec<Limit>, FieldError> {
        let (scope, selector) =
            (Scope::Quota(self.metadata.name.as_deref().unwrap_or_default().into()), self.selector()?);
        let resources = caps::on_resources(&self.spec.limits.resources, &scope)?;
        let all = resources.into_iter().chain(caps::in_dollars(&self.metadata, &scope)?);
        Ok(all.map(|limit| Limit { selector: selector.clone(), ..limit }).collect())
    }
}
