//! The few fields of a Pod, Node or NodeClaim that the simulation reads. The rest is skipped without being allocated.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use k8s_openapi::api::core::v1::PodReadinessGate;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta, Time};
use kube::Resource;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// Part of a `K`. A field that the kind lacks stays empty.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "")]
pub(crate) struct PartialObject<K> {
    #[serde(deserialize_with = "identity")]
    pub(crate) metadata: ObjectMeta,
    #[serde(default)]
    pub(crate) spec: Spec,
    #[serde(default)]
    pub(crate) status: Status,
    #[serde(skip)]
    resource: PhantomData<K>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) node_name: String,
    #[serde(rename = "providerID")]
    provider_id: String,
    pub(crate) taints: Vec<Taint>,
    pub(crate) readiness_gates: Vec<PodReadinessGate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Taint {
    pub(crate) key: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) phase: Phase,
    pub(crate) start_time: Option<Time>,
    #[serde(rename = "providerID")]
    provider_id: String,
    conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Running,
    #[serde(other)]
    Finished,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: String,
    status: Truth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Truth {
    True,
    False,
    #[serde(other)]
    Unknown,
}

impl<K> PartialObject<K> {
    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// A Node has it in its spec, a NodeClaim in its status.
    pub(crate) fn provider_id(&self) -> Option<&str> {
        [&self.spec.provider_id, &self.status.provider_id].into_iter().map(String::as_str).find(|id| !id.is_empty())
    }

    /// A condition, unless it is absent or Unknown.
    pub(crate) fn condition(&self, name: &str) -> Option<bool> {
        let found = self.status.conditions.iter().find(|condition| condition.r#type == name)?;
        (found.status != Truth::Unknown).then_some(found.status == Truth::True)
    }

    pub(crate) fn ready(&self) -> Option<bool> {
        self.condition("Ready")
    }

    /// The field managers that gave the Ready condition its status. No other is kept in the metadata.
    pub(crate) fn ready_managers(&self) -> impl Iterator<Item = &str> {
        self.metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_deref())
    }
}

/// An entry of `managedFields`.
#[derive(Deserialize)]
struct Manager {
    manager: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Option<OwnedFields>,
}

/// A level of the fields that a manager owns, with only the keys that lead to the status of the Ready condition.
#[derive(Deserialize)]
struct OwnedFields<Status = OwnedStatus> {
    #[serde(rename = "f:status")]
    status: Option<Status>,
}

#[derive(Deserialize)]
struct OwnedStatus {
    #[serde(rename = "f:conditions")]
    conditions: Option<OwnedConditions>,
}

#[derive(Deserialize)]
struct OwnedConditions {
    #[serde(rename = r#"k:{"type":"Ready"}"#)]
    ready: Option<OwnedFields<IgnoredAny>>,
}

impl Manager {
    fn if_of_ready(self) -> Option<ManagedFieldsEntry> {
        self.fields?.status?.conditions?.ready?.status?;
        Some(ManagedFieldsEntry { manager: self.manager, ..ManagedFieldsEntry::default() })
    }
}

fn identity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Identity {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        labels: Option<BTreeMap<String, String>>,
        managed_fields: Option<Vec<Manager>>,
        finalizers: Option<Vec<String>>,
        deletion_timestamp: Option<Time>,
        deletion_grace_period_seconds: Option<i64>,
    }
    let read = Identity::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: read.name,
        namespace: read.namespace,
        uid: read.uid,
        resource_version: read.resource_version,
        labels: read.labels,
        managed_fields: read.managed_fields.map(|all| all.into_iter().filter_map(Manager::if_of_ready).collect()),
        finalizers: read.finalizers,
        deletion_timestamp: read.deletion_timestamp,
        deletion_grace_period_seconds: read.deletion_grace_period_seconds,
        ..ObjectMeta::default()
    })
}

impl<K: Resource<DynamicType = ()>> Resource for PartialObject<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(fixed: &()) -> Cow<'_, str> {
        K::kind(fixed)
    }

    fn group(fixed: &()) -> Cow<'_, str> {
        K::group(fixed)
    }

    fn version(fixed: &()) -> Cow<'_, str> {
        K::version(fixed)
    }

    fn plural(fixed: &()) -> Cow<'_, str> {
        K::plural(fixed)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
