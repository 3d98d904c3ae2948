//! The NodePool resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_model::{Catalog, Labels, Limit, Limits, Pool, Scope, keys};

use crate::{
    ClaimResources, Disruption, DurationText, FieldError, Invalid, NodeClaimSpec, NodeClassRef, NodeRequirement,
    ResourceList, schema,
};

/// The nodes that may be launched, and when they may be replaced.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.sh", version = "v1", kind = "NodePool", category = "karpenter")]
#[kube(status = "NodePoolStatus", derive = "PartialEq", derive = "Default")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.nodes"))]
#[kube(doc = "A NodePool says which nodes may be launched for pending pods, how many, and when they may be replaced.")]
#[schemars(transform = schema::static_pool_rules)]
pub struct NodePoolSpec {
    /// What each of the pool's NodeClaims starts from.
    pub template: Template,
    /// When nodes may be removed or replaced by choice, and how many at once.
    #[serde(default)]
    #[schemars(extend("default" = {"consolidateAfter": "0s"}))]
    pub disruption: Disruption,
    /// The most that the capacity of the pool's nodes may add up to, by resource. `nodes` caps their number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<ResourceList>,
    /// Heavier pools are used first. A pool without a weight comes last.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = schema::MAX_WEIGHT))]
    pub weight: Option<i32>,
    /// Makes the pool static: it has this many nodes, whatever the pods need. It cannot be added or removed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
}

/// What each of a pool's NodeClaims starts from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// What is put on each NodeClaim and its Node.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    pub metadata: TemplateMetadata,
    /// The nodes that may be launched.
    pub spec: TemplateSpec,
}

/// What is put on each NodeClaim and its Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels, which pods can select.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::template_labels")]
    pub labels: BTreeMap<String, String>,
    /// Annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub annotations: BTreeMap<String, String>,
}

impl TemplateMetadata {
    fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }
}

/// The nodes that a pool may launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSpec {
    /// The object that holds the cloud's own settings for the nodes. Only its name can be changed.
    #[schemars(transform = schema::fixed_group_and_kind)]
    pub node_class_ref: NodeClassRef,
    /// What each node's labels must meet. On a label that the cloud does not set, a requirement lets pods choose the
    /// value.
    #[schemars(transform = schema::pool_requirements)]
    pub requirements: Vec<NodeRequirement>,
    /// Taints that each node keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::taints", default)]
    pub taints: Option<Vec<Taint>>,
    /// Taints that each node starts with and that something else removes. Pods need not tolerate them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::taints", default)]
    pub startup_taints: Option<Vec<Taint>>,
    /// The age at which a node is drained and removed, or `Never`.
    #[serde(default = "DurationText::default_expiry")]
    #[schemars(pattern(schema::DURATION_OR_NEVER))]
    pub expire_after: DurationText,
    /// The longest that a drain may take before the remaining pods are deleted. Without it, there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(schema::DURATION))]
    pub termination_grace_period: Option<DurationText>,
}

impl Default for TemplateSpec {
    fn default() -> Self {
        Self {
            node_class_ref: NodeClassRef::default(),
            requirements: Vec::new(),
            taints: None,
            startup_taints: None,
            expire_after: DurationText::default_expiry(),
            termination_grace_period: None,
        }
    }
}

impl TemplateSpec {
    /// The spec of a claim made from this template, with its own requirements and requests.
    pub fn claim_spec(&self, requirements: Vec<NodeRequirement>, requests: ResourceList) -> NodeClaimSpec {
        NodeClaimSpec {
            node_class_ref: self.node_class_ref.clone(),
            requirements,
            resources: (!requests.is_empty()).then_some(ClaimResources { requests: Some(requests) }),
            taints: self.taints.clone(),
            startup_taints: self.startup_taints.clone(),
            expire_after: self.expire_after.clone(),
            termination_grace_period: self.termination_grace_period.clone(),
        }
    }
}

/// What the pool has now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The summed capacity of the pool's nodes, apart from those being removed.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub resources: ResourceList,
    /// The number of the pool's nodes.
    #[serde(default)]
    pub nodes: i64,
    /// The generation of the NodeClass that the conditions speak of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_class_observed_generation: Option<i64>,
    /// Whether the pool can launch nodes, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::pool_conditions")]
    pub conditions: Vec<Condition>,
}

impl NodePool {
    /// The pool as the scheduler sees it, launching from `catalog`, if it passes [`Self::validate`]. Whether it should
    /// launch at all (it is ready, not static and not being deleted) is for the caller to decide.
    pub fn to_pool(&self, catalog: Arc<Catalog>) -> Result<Pool, Invalid> {
        self.validate()?;
        let Template { metadata, spec } = &self.spec.template;
        let labels: Labels = metadata.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        Ok(Pool {
            name: self.metadata.name.as_deref().unwrap_or_default().into(),
            weight: self.spec.weight.unwrap_or(0),
            labels: labels.with([(spec.node_class_ref.label_key(), spec.node_class_ref.name.as_str())]),
            requirements: crate::requirements(&spec.requirements)
                .map_err(|error| error.within("spec.template.spec.requirements"))?,
            min_values: crate::min_values(&spec.requirements),
            taints: crate::taints(spec.taints.as_deref().unwrap_or_default())
                .map_err(|error| error.within("spec.template.spec.taints"))?,
            limits: self.limits()?,
            catalog,
            provider_catalog: None,
        })
    }

    /// Its cap in dollars, if it has one.
    pub fn cap(&self) -> Result<Option<Limit>, FieldError> {
        crate::caps::in_dollars(&self.metadata, &Scope::Pool(self.metadata.name.as_deref().unwrap_or_default().into()))
    }

    /// The limits. A limit below zero allows as little as one of zero.
    pub fn limits(&self) -> Result<Limits, FieldError> {
        let Some(list) = &self.spec.limits else { return Ok(Limits::default()) };
        let stated = crate::resources(list).map_err(|error| error.within("spec.limits"))?;
        let resources = stated.iter().filter(|(name, _)| &***name != keys::NODES);
        Ok(Limits {
            resources: resources.map(|(name, amount)| (name.clone(), amount.max(Default::default()))).collect(),
            nodes: stated.stated(keys::NODES).map(|nodes| u64::try_from(nodes.millis() / 1000).unwrap_or(0)),
        })
    }
}
