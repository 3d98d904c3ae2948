//! The CapacityBuffer resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::validation::Findings;
use crate::{Invalid, OptionalKind, ResourceList, resources, schema};

/// Which pods to keep room for, and how many.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.x-k8s.io", version = "v1beta1", kind = "CapacityBuffer", plural = "capacitybuffers")]
#[kube(namespaced, shortname = "cb", category = "autoscaling", status = "CapacityBufferStatus")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "A CapacityBuffer keeps room on nodes for pods that do not exist yet. Any real pod may take that room.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::buffer_rules)]
pub struct CapacityBufferSpec {
    /// The PodTemplate that describes the pods. It needs `replicas` or `limits`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_ref: Option<TemplateRef>,
    /// The workload whose pods they would be, in place of a PodTemplate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scalable_ref: Option<ScalableRef>,
    /// The number of pods. Beside `percentage`, the larger counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// The number of pods as a percentage of the workload's replicas, rounded up.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub percentage: Option<i32>,
    /// The most that the pods' requests may add up to. Without `replicas` and `percentage`, this sets their number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<ResourceList>,
    /// How the room is kept. Tenon keeps running nodes, whatever this says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = CapacityBuffer::ACTIVE_STRATEGY))]
    pub provisioning_strategy: Option<String>,
}

/// A PodTemplate in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateRef {
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// A workload in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalableRef {
    /// Its API group, which is `apps` if it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// `Deployment`, `StatefulSet` or `ReplicaSet`.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// What the buffer comes to, and whether it has its room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityBufferStatus {
    /// The number of pods that room is wanted for, within `limits` and the namespace's ResourceQuotas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The PodTemplate that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_ref: Option<TemplateRef>,
    /// Its generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_generation: Option<i64>,
    /// The strategy in the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_strategy: Option<String>,
    /// `ReadyForProvisioning`, `Provisioning` and `LimitedByQuotas`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::pool_conditions")]
    pub conditions: Vec<Condition>,
}

impl CapacityBuffer {
    /// The strategy of a buffer that names none.
    pub const ACTIVE_STRATEGY: &'static str = "buffer.x-k8s.io/active-capacity";
}

impl ScalableRef {
    /// The kinds that a buffer can follow.
    pub const KINDS: [&'static str; 3] = ["Deployment", "StatefulSet", "ReplicaSet"];

    /// Its kind, if that is one of those.
    pub fn known_kind(&self) -> Option<&'static str> {
        let is_in_apps = matches!(self.api_group.as_deref(), None | Some("" | "apps"));
        Self::KINDS.into_iter().find(|kind| is_in_apps && *kind == self.kind)
    }
}

impl OptionalKind for CapacityBuffer {
    const KIND: &'static str = "CapacityBuffer";
    const VERSIONS: &'static [&'static str] = &["v1beta1"];
    const IS_NAMESPACED: bool = true;

    fn validate(&self) -> Result<(), Invalid> {
        let (spec, mut findings) = (&self.spec, Findings::default());
        for (field, count) in [("spec.replicas", spec.replicas), ("spec.percentage", spec.percentage)] {
            findings.require(field, count.is_none_or(|count| count >= 0), "must not be negative");
        }
        if spec.pod_template_ref.is_some() {
            findings.require("spec.scalableRef", spec.scalable_ref.is_none(), "cannot be set beside podTemplateRef");
            let has_size = spec.replicas.is_some() || spec.limits.is_some();
            findings.require("spec.podTemplateRef", has_size, "needs replicas or limits beside it");
        }
        findings.add(spec.limits.iter().filter_map(|list| Some(resources(list).err()?.within("spec.limits"))));
        findings.finish()
    }

    fn means_the_same(&self, other: &Self) -> bool {
        let life = |it: &Self| (it.metadata.uid.clone(), it.metadata.deletion_timestamp.is_some());
        self.spec == other.spec && life(self) == life(other)
    }
}
