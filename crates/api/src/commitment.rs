//! The Commitment resource.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenon_model::{Coverage, PlanRates, Price, Text};

use crate::error::quoted;
use crate::validation::Findings;
use crate::{Invalid, OptionalKind, check_label_value, schema};

const COMPUTE: &str = "ComputeSavingsPlan";
const INSTANCE: &str = "EC2InstanceSavingsPlan";
const RESERVED: &str = "ReservedInstances";
const TYPES: [&str; 3] = [COMPUTE, INSTANCE, RESERVED];

/// The fields that only some types have: those that may have each, and whether they must.
const FIELDS: [(&str, &[&str], bool); 6] = [
    ("discount", &[COMPUTE, INSTANCE], false),
    ("rates", &[COMPUTE, INSTANCE], false),
    ("family", &[INSTANCE], true),
    ("instanceType", &[RESERVED], true),
    ("count", &[RESERVED], true),
    ("zone", &[RESERVED], false),
];
const NEEDS_RATES: &str = "a Savings Plan needs discount, rates or both";

const DECIMAL: &str = r"^[0-9]+(\.[0-9]+)?$";
const ABOVE_ZERO: &str = r"^([0-9]*[1-9][0-9]*(\.[0-9]+)?|[0-9]+\.[0-9]*[1-9][0-9]*)$";
const PERCENTAGE: &str = r"^[0-9]{1,2}(\.[0-9]{1,4})?%$";
const LABEL_VALUE: &str = "^([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$";
const MAX_DIGITS: usize = 32;
const MAX_COUNT: i64 = 1_000_000;
const MAX_RATES: usize = 2000;

/// What has been paid for, and which instances it covers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tenon.sh", version = "v1alpha1", kind = "Commitment")]
#[kube(status = "CommitmentStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A Commitment declares this cluster's share of a Savings Plan or of Reserved Instances.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = spec_rules)]
pub struct CommitmentSpec {
    /// ComputeSavingsPlan, EC2InstanceSavingsPlan or ReservedInstances.
    #[serde(rename = "type")]
    pub type_: String,
    /// What the whole share costs, used or not, as a decimal.
    pub dollars_per_hour: String,
    /// For a plan, how far its rates are below list prices, such as 40%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discount: Option<String>,
    /// For a plan, its exact rates by instance type, in dollars an hour. Other types have the discount, if there is one.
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

    fn validate(&self) -> Result<(), Invalid> {
        self.to_commitment().map(drop)
    }
}

/// The rules that [`Commitment::to_commitment`] checks, for the API server.
fn spec_rules(schema: &mut Schema) {
    let rule = |rule: String, message: String| json!({"rule": rule, "message": message});
    let mut rules = Vec::new();
    for (field, types, is_needed) in FIELDS {
        let (is_of_type, names) = (format!("self.type in {types:?}"), types.join(" and "));
        rules.push(rule(format!("!has(self.{field}) || {is_of_type}"), format!("{field} is only for {names}")));
        rules.extend(
            is_needed.then(|| rule(format!("has(self.{field}) || !({is_of_type})"), format!("{names} needs {field}"))),
        );
    }
    let has_rates =
        format!("self.type == {RESERVED:?} || has(self.discount) || (has(self.rates) && size(self.rates) > 0)");
    rules.push(rule(has_rates, NEEDS_RATES.into()));
    schema.insert("x-kubernetes-validations".into(), rules.into());

    let most = Price::MAX_DOLLARS;
    let at_most = rule(format!("double(self) <= {most:?}"), format!("must be a number of dollars from 0 to {most}"));
    let name = json!({"maxLength": schema::MAX_VALUE_LENGTH, "pattern": LABEL_VALUE});
    let rate = json!({"type": "string", "maxLength": MAX_DIGITS, "pattern": ABOVE_ZERO});
    let more = [
        ("type", json!({"enum": TYPES})),
        ("dollarsPerHour", json!({"maxLength": MAX_DIGITS, "pattern": DECIMAL, "x-kubernetes-validations": [at_most]})),
        ("discount", json!({"pattern": PERCENTAGE})),
        ("rates", json!({"maxProperties": MAX_RATES, "additionalProperties": rate})),
        ("family", name.clone()),
        ("instanceType", name.clone()),
        ("count", json!({"minimum": 1, "maximum": MAX_COUNT})),
        ("zone", name),
        ("end", json!({"format": "date-time"})),
    ];
    for (field, keywords) in more {
        let known = schema.pointer_mut(&format!("/properties/{field}")).and_then(|it| it.as_object_mut());
        known.into_iter().for_each(|known| known.extend(keywords.as_object().cloned().unwrap_or_default()));
    }
}

impl Commitment {
    /// Its meaning while it is in force.
    pub fn to_commitment(&self) -> Result<tenon_model::Commitment, Invalid> {
        let (spec, mut findings) = (&self.spec, Findings::default());
        spec.check_fields(&mut findings);
        let cost = dollars(&spec.dollars_per_hour);
        findings.check("spec.dollarsPerHour", cost.as_ref());
        let mut name = |field: &str, value: &Option<String>| {
            let value = value.as_deref()?;
            findings.check(format_args!("spec.{field}"), check_label_value(value));
            findings.require(format_args!("spec.{field}"), !value.is_empty(), "must be left out, not empty");
            Some(Text::from(value))
        };
        let (family, zone) = (name("family", &spec.family), name("zone", &spec.zone));
        let coverage = match name("instanceType", &spec.instance_type) {
            Some(instance_type) => {
                let count = spec.count.unwrap_or(1);
                findings.require(
                    "spec.count",
                    (1..=MAX_COUNT).contains(&count),
                    format_args!("must be from 1 to {MAX_COUNT}"),
                );
                Coverage::ReservedInstances { instance_type, count: count.try_into().unwrap_or(0), zone }
            }
            None => Coverage::SavingsPlan { family, rates: spec.plan_rates(&mut findings) },
        };
        if let Some(text) = &spec.end {
            let cause = format_args!("{} is not an RFC 3339 time, such as 2030-01-31T00:00:00Z", quoted(text));
            findings.require("spec.end", self.end().is_some(), cause);
        }
        findings.finish()?;
        let name = self.metadata.name.as_deref().unwrap_or_default().into();
        Ok(tenon_model::Commitment { name, cost: cost.unwrap_or_default(), coverage, ends_soon: false })
    }

    /// When it ends, if it says so in a way that can be read.
    pub fn end(&self) -> Option<Timestamp> {
        let text = self.spec.end.as_deref()?;
        // The last day of 9999 often stands for "never". The CRD accepts it, but a timestamp cannot hold it.
        let is_never = |it: Pieces<'_>| it.date().year() == 9999 && it.time().is_some() && it.offset().is_some();
        text.parse().ok().or_else(|| Pieces::parse(text).is_ok_and(is_never).then_some(Timestamp::MAX))
    }
}

impl CommitmentSpec {
    fn check_fields(&self, findings: &mut Findings) {
        let kind = self.type_.as_str();
        if !TYPES.contains(&kind) {
            return findings.require(
                "spec.type",
                false,
                format_args!("{} is none of {}", quoted(kind), TYPES.join(", ")),
            );
        }
        let is_set = |field: &str| match field {
            "discount" => self.discount.is_some(),
            "rates" => !self.rates.is_empty(),
            "family" => self.family.is_some(),
            "instanceType" => self.instance_type.is_some(),
            "count" => self.count.is_some(),
            _ => self.zone.is_some(),
        };
        for (field, types, is_needed) in FIELDS {
            let (path, belongs) = (format!("spec.{field}"), types.contains(&kind));
            findings.require(&path, belongs || !is_set(field), format_args!("is only for {}", types.join(" and ")));
            findings.require(&path, is_set(field) || !(belongs && is_needed), format_args!("is needed for {kind}"));
        }
        findings.require("spec", kind == RESERVED || is_set("discount") || is_set("rates"), NEEDS_RATES);
    }

    fn plan_rates(&self, findings: &mut Findings) -> PlanRates {
        let mut rates = PlanRates { discount: self.discount.as_deref().and_then(millionths), ..PlanRates::default() };
        if let Some(text) = &self.discount {
            let cause =
                format_args!("{} is not a percentage below 100% with at most four decimals, such as 40%", quoted(text));
            findings.require("spec.discount", rates.discount.is_some(), cause);
        }
        findings.at_most("spec.rates", self.rates.len(), MAX_RATES);
        for (name, text) in self.rates.iter().take(MAX_RATES) {
            match dollars(text) {
                Ok(rate) if rate > Price::ZERO => _ = rates.exact.insert(name.as_str().into(), rate),
                other => {
                    let cause = other.err().unwrap_or_else(|| "must be more than 0".into());
                    findings.require(format_args!("spec.rates[{}]", quoted(name)), false, cause);
                }
            }
        }
        rates
    }
}

/// Digits, and after a point at least one more. The counts are the most that each side may have.
fn decimal(text: &str, [whole, fraction]: [usize; 2]) -> Option<f64> {
    let are_digits = |part: &str, most| (1..=most).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_digit());
    let (before, after) = text.split_once('.').unwrap_or((text, "0"));
    text.parse().ok().filter(|_| are_digits(before, whole) && are_digits(after, fraction))
}

fn dollars(text: &str) -> Result<Price, String> {
    let price = decimal(text, [MAX_DIGITS; 2]).and_then(Price::from_dollars);
    price.ok_or_else(|| {
        format!("{} is not a number of dollars from 0 to {}, such as 0.60", quoted(text), Price::MAX_DOLLARS)
    })
}

fn millionths(percentage: &str) -> Option<u32> {
    Some((decimal(percentage.strip_suffix('%')?, [2, 4])? * f64::from(PlanRates::WHOLE) / 100.0).round() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_day_of_9999_is_an_end_if_it_has_a_time_and_an_offset() {
        let end =
            |text: &str| Commitment::new("c", CommitmentSpec { end: Some(text.into()), ..Default::default() }).end();
        assert_eq!(end("9999-12-31T23:59:59Z"), Some(Timestamp::MAX));
        assert_eq!(end("1970-01-01T01:00:00+01:00"), Some(Timestamp::UNIX_EPOCH));
        assert_eq!(["9999-12-31", "9999-12-31T23:59:59", "9999-12-32T00:00:00Z", "never"].map(end), [None; 4]);
    }
}
