//! The NodeOverlay resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_model::{Operator, Overlay, Price, PriceChange, Resources, keys};

use crate::error::quoted;
use crate::schema::{MAX_OVERLAY_WEIGHT, MAX_REQUIREMENTS, OWN_RESOURCES};
use crate::validation::Findings;
use crate::{FieldError, Invalid, NodeRequirement, OptionalKind, ResourceList, check_label_key, is_restricted, schema};

/// Each is copied to every type that the overlay selects.
const MAX_RESOURCES: usize = 100;
/// A launch on EC2 goes by the type's own figures for these, so another figure would plan nodes that cannot be had.
const EC2_RESOURCES: [&str; 5] = [
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
    "vpc.amazonaws.com/efa",
    "vpc.amazonaws.com/pod-eni",
];

/// Which offerings change, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "karpenter.sh", version = "v1alpha1", kind = "NodeOverlay", category = "karpenter")]
#[kube(shortname = "overlays", status = "NodeOverlayStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A NodeOverlay changes the prices or the resources of some instance types.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::one_price_rule)]
pub struct NodeOverlaySpec {
    /// What an offering's labels must meet, with those of its type and its NodePool's template. An empty list selects every offering.
    #[schemars(transform = schema::overlay_requirements)]
    pub requirements: Vec<NodeRequirement>,
    /// Dollars an hour, in place of the list price.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(schema::OVERLAY_PRICE))]
    pub price: Option<String>,
    /// A change to the list price, with a sign: an amount such as -0.5, or a percentage such as +10%.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(schema::PRICE_ADJUSTMENT))]
    pub price_adjustment: Option<String>,
    /// Extended resources that the nodes will report. An amount takes the place of any that the type has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::overlay_capacity)]
    pub capacity: Option<ResourceList>,
    /// Of the overlays that select an offering, the heaviest counts. Without a weight, an overlay is the lightest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_OVERLAY_WEIGHT))]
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

    fn validate(&self) -> Result<(), Invalid> {
        self.to_overlay().map(drop)
    }
}

impl NodeOverlay {
    /// Its meaning, if it keeps the rules of its CRD and those that a CRD cannot state.
    pub fn to_overlay(&self) -> Result<Overlay, Invalid> {
        let (spec, mut findings) = (&self.spec, Findings::default());
        let in_range = spec.weight.is_none_or(|weight| (1..=MAX_OVERLAY_WEIGHT).contains(&weight));
        findings.require("spec.weight", in_range, format_args!("must be from 1 to {MAX_OVERLAY_WEIGHT}"));
        findings.at_most("spec.requirements", spec.requirements.len(), MAX_REQUIREMENTS);
        for (index, requirement) in spec.requirements.iter().enumerate() {
            check_requirement(&mut findings, &format!("spec.requirements[{index}]"), requirement);
        }
        let (price, capacity) = (spec.price_change(), spec.resources());
        findings.add(price.as_ref().err().into_iter().chain(capacity.as_ref().err()).cloned());
        findings.finish()?;
        Ok(Overlay {
            name: self.metadata.name.as_deref().unwrap_or_default().into(),
            weight: spec.weight.unwrap_or(0),
            requirements: crate::requirements(&spec.requirements).map_err(|it| it.within("spec.requirements"))?,
            price: price?,
            capacity: capacity?,
        })
    }
}

impl NodeOverlaySpec {
    fn price_change(&self) -> Result<Option<PriceChange>, FieldError> {
        let most = Price::MAX_DOLLARS;
        match (&self.price, &self.price_adjustment) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err(FieldError::new("spec", "cannot have both price and priceAdjustment")),
            (Some(text), None) => {
                let price = dollars(text).filter(|_| !text.starts_with('.'));
                let cause = || format!("{} is not a number of dollars from 0 to {most}, such as 0.25", quoted(text));
                Ok(Some(PriceChange::Set(price.ok_or_else(|| FieldError::new("spec.price", cause()))?)))
            }
            (None, Some(text)) => adjustment(text).map(Some).ok_or_else(|| {
                let cause = format_args!(
                    "{} is neither a signed amount of at most {most} dollars, such as -0.5, nor a signed percentage \
                     from -100%, such as +10%",
                    quoted(text)
                );
                FieldError::new("spec.priceAdjustment", cause)
            }),
        }
    }

    fn resources(&self) -> Result<Resources, FieldError> {
        let Some(list) = &self.capacity else { return Ok(Resources::default()) };
        if list.len() > MAX_RESOURCES {
            return Err(FieldError::new("spec.capacity", format_args!("may have at most {MAX_RESOURCES} entries")));
        }
        let resources = crate::resources(list).map_err(|error| error.within("spec.capacity"))?;
        for (name, amount) in resources.iter() {
            let fail = |cause: String| FieldError::new(format_args!("spec.capacity[{}]", quoted(name)), cause);
            check_label_key(name).map_err(fail)?;
            if OWN_RESOURCES.iter().chain(&EC2_RESOURCES).chain([&keys::NODES]).any(|own| **own == **name) {
                return Err(fail("comes from the instance type, and an overlay cannot set it".into()));
            }
            if amount.millis() < 0 {
                return Err(fail("must not be negative".into()));
            }
        }
        Ok(resources)
    }
}

fn check_requirement(findings: &mut Findings, field: &str, requirement: &NodeRequirement) {
    let NodeRequirement { key, operator, min_values, .. } = requirement;
    findings.check(format_args!("{field}.key"), check_label_key(key));
    let cause = format_args!("{} is restricted, so no offering has it", quoted(key));
    findings.require(format_args!("{field}.key"), !is_restricted(key), cause);
    findings.requirement_values(field, requirement);
    let has_values = *operator != Operator::NotIn || !requirement.values().is_empty();
    findings.require(format_args!("{field}.values"), has_values, "operator NotIn needs at least one value");
    findings.require(format_args!("{field}.minValues"), min_values.is_none(), "has no meaning in an overlay");
}

/// Digits with at most one point, which is not last.
fn decimal(text: &str) -> Option<f64> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && !text.ends_with('.');
    text.parse().ok().filter(|_| is_plain)
}

fn dollars(text: &str) -> Option<Price> {
    Price::from_dollars(decimal(text)?)
}

fn adjustment(text: &str) -> Option<PriceChange> {
    // A factor that is too large saturates, as does the price that it gives.
    let scale = |percent: f64| PriceChange::Scale(((100.0 + percent) * 1e7).round() as u64);
    match (text.split_at_checked(1)?, text.get(1..)?.strip_suffix('%')) {
        (("+", amount), None) => dollars(amount).map(PriceChange::Add),
        (("-", amount), None) => dollars(amount).map(PriceChange::Subtract),
        (("+", _), Some(percent)) => decimal(percent).map(scale),
        (("-", _), Some(percent)) => {
            let whole_digits = percent.find('.').unwrap_or(percent.len());
            decimal(percent).filter(|_| percent == "100" || (1..=2).contains(&whole_digits)).map(|it| scale(-it))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_adjustment_is_a_signed_amount_or_percentage() {
        let half_a_dollar = |text| adjustment(text).map(|it| it.apply(Price::from_nanos(500_000_000)).dollars());
        for (text, expected) in [("+.25", 0.75), ("-0.1", 0.4), ("-2", 0.0), ("+10%", 0.55), ("-12.5%", 0.4375)] {
            assert_eq!(half_a_dollar(text), Some(expected), "{text}");
        }
        let huge = format!("+{}%", "9".repeat(400));
        assert_eq!([half_a_dollar("-100%"), half_a_dollar(&huge)], [Some(0.0), Some(Price::MAX_DOLLARS)]);
        for text in ["", "10%", "0.5", "+", "+%", "-101%", "-.5%", "+1.", "+1e3", "+inf", "+-1", "é1", "+100001"] {
            assert_eq!(adjustment(text), None, "{text}");
        }
    }
}
