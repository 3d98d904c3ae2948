//! The ProvisioningRequest resource.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::quoted;
use crate::names::request::{BOOKING_EXPIRED, CAPACITY_REVOKED, FAILED, PROVISIONED};
use crate::validation::Findings;
use crate::{FieldError, Invalid, OptionalKind, TemplateRef, schema};

const MAX_POD_SETS: usize = 32;
/// A request that has not been granted fails at this age, unless it names a lower one.
const LONGEST_WAIT: Duration = Duration::from_hours(7 * 24);
const VALID_UNTIL: &str = "ValidUntilSeconds";

/// The pods that need room together. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.x-k8s.io", version = "v1", kind = "ProvisioningRequest", plural = "provisioningrequests")]
#[kube(namespaced, shortname = "provreq", shortname = "provreqs", status = "ProvisioningRequestStatus")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "A ProvisioningRequest asks for room for a group of pods before they are created: for all, or for none.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::request_rules)]
pub struct ProvisioningRequestSpec {
    /// Each kind of pod, and how many there will be.
    #[schemars(length(min = 1, max = MAX_POD_SETS))]
    pub pod_sets: Vec<RequestedPods>,
    /// `best-effort-atomic-scale-up.autoscaling.x-k8s.io` launches the nodes that are missing, and
    /// `check-capacity.autoscaling.x-k8s.io` launches none. Tenon leaves any other class alone.
    #[schemars(length(max = 253))]
    pub provisioning_class_name: String,
    /// Settings of the class, such as `noRetry` and `ValidUntilSeconds`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100, "additionalProperties" = {"type": "string", "maxLength": 255}))]
    pub parameters: BTreeMap<String, String>,
}

/// Like pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestedPods {
    /// What they look like.
    pub pod_template_ref: TemplateRef,
    /// How many there will be.
    #[schemars(range(min = 1))]
    pub count: i32,
}

/// How far the request has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningRequestStatus {
    /// `Accepted`, `Provisioned`, `BookingExpired` and `Failed`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::pool_conditions")]
    pub conditions: Vec<Condition>,
    /// What another class's controller has to say. Tenon writes nothing here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub provisioning_class_details: BTreeMap<String, String>,
}

/// A class that Tenon serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequestClass {
    /// It books room that is free, and launches nothing.
    CheckCapacity,
    /// It launches all the nodes that are missing, or none.
    AtomicScaleUp,
}

impl RequestClass {
    /// Its `provisioningClassName`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::CheckCapacity => "check-capacity.autoscaling.x-k8s.io",
            Self::AtomicScaleUp => "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
        }
    }
}

/// How far a request has come, by its conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequestPhase {
    /// It has not been granted.
    Waiting,
    /// It has, and its room is kept.
    Booked,
    /// It has failed, its booking has ended, or it is being deleted.
    Over,
}

impl ProvisioningRequest {
    /// `None` if it is for another controller.
    pub fn class(&self) -> Option<RequestClass> {
        let names_processor = self.spec.parameters.get("processorInstance").is_some_and(|name| !name.is_empty());
        let known = [RequestClass::CheckCapacity, RequestClass::AtomicScaleUp];
        known.into_iter().find(|class| !names_processor && class.as_str() == self.spec.provisioning_class_name)
    }

    /// The condition of this type, whatever its status is.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Whether the condition of this type is true.
    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    /// See [`RequestPhase`].
    pub fn phase(&self) -> RequestPhase {
        let has_ended = [FAILED, BOOKING_EXPIRED, CAPACITY_REVOKED].into_iter().any(|kind| self.is(kind));
        match self.is(PROVISIONED) {
            _ if has_ended || self.metadata.deletion_timestamp.is_some() => RequestPhase::Over,
            true => RequestPhase::Booked,
            false => RequestPhase::Waiting,
        }
    }

    /// Whether it fails the first time that there is no room.
    pub fn is_tried_once(&self) -> bool {
        self.class() == Some(RequestClass::CheckCapacity)
            && self.spec.parameters.get("noRetry").is_some_and(|value| value == "true")
    }

    /// How long after its creation it may still be granted.
    pub fn lifetime(&self) -> Result<Duration, FieldError> {
        let Some(text) = self.spec.parameters.get(VALID_UNTIL) else { return Ok(LONGEST_WAIT) };
        let cause = format_args!("{} is not a whole number of seconds", quoted(text));
        let seconds =
            text.parse().map_err(|_| FieldError::new(format_args!("spec.parameters.{VALID_UNTIL}"), cause))?;
        Ok(Duration::from_secs(seconds).min(LONGEST_WAIT))
    }
}

impl OptionalKind for ProvisioningRequest {
    const KIND: &'static str = "ProvisioningRequest";
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1"];
    const IS_NAMESPACED: bool = true;

    fn validate(&self) -> Result<(), Invalid> {
        let (sets, mut findings) = (&self.spec.pod_sets, Findings::default());
        findings.require("spec.podSets", !sets.is_empty(), "must not be empty");
        findings.at_most("spec.podSets", sets.len(), MAX_POD_SETS);
        for (index, set) in sets.iter().enumerate().take(MAX_POD_SETS) {
            findings.require(format_args!("spec.podSets[{index}].count"), set.count > 0, "must be at least 1");
        }
        findings.add(self.class().and(self.lifetime().err()));
        findings.finish()
    }

    /// Its status says whether it still asks for room.
    fn means_the_same(&self, other: &Self) -> bool {
        (&self.spec, &self.metadata.uid, self.phase()) == (&other.spec, &other.metadata.uid, other.phase())
    }
}
