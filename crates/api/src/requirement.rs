//! Requirements as pools and claims spell them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tenon_model::{Expression, MinValues, Operator, Requirement, Requirements, keys};

use crate::{FieldError, schema};

/// A condition on one of a node's labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRequirement {
    /// The label's key.
    #[schemars(length(max = schema::MAX_KEY_LENGTH), pattern(schema::QUALIFIED_NAME))]
    pub key: String,
    /// How the label is compared with the values.
    #[serde(serialize_with = "write_operator", deserialize_with = "read_operator")]
    #[schemars(schema_with = "schema::operator")]
    pub operator: Operator,
    /// A list for `In` and `NotIn`, one integer for `Gt`, `Lt`, `Gte` and `Lte`, and otherwise nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::requirement_values)]
    pub values: Option<Vec<String>>,
    /// The fewest different values of this label among the instance types that a launch may choose from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::min_values", default)]
    pub min_values: Option<i64>,
}

impl NodeRequirement {
    /// The values, of which there may be none.
    pub fn values(&self) -> &[String] {
        self.values.as_deref().unwrap_or_default()
    }
}

fn write_operator<S: Serializer>(operator: &Operator, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(operator)
}

fn read_operator<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Operator, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

/// What the entries require together, with deprecated keys read as the stable ones. An error's field starts with the
/// entry's index in brackets.
pub fn requirements(entries: &[NodeRequirement]) -> Result<Requirements, FieldError> {
    let convert = |entry: &NodeRequirement| Requirement::new(entry.operator, entry.values().iter().map(String::as_str));
    entries
        .iter()
        .enumerate()
        .map(|(index, entry)| match convert(entry) {
            Ok(requirement) => Ok((keys::canonical(&entry.key), requirement)),
            Err(cause) => Err(FieldError::new(format!("[{index}].values"), cause)),
        })
        .collect()
}

/// The largest `minValues` that the entries state for each key, in key order.
pub fn min_values(entries: &[NodeRequirement]) -> Vec<MinValues> {
    let mut largest = BTreeMap::<&str, usize>::new();
    for entry in entries {
        if let Some(count) = entry.min_values.and_then(|count| usize::try_from(count).ok()) {
            let known = largest.entry(keys::canonical(&entry.key)).or_default();
            *known = count.max(*known);
        }
    }
    largest.into_iter().map(|(key, count)| MinValues { key: key.into(), count }).collect()
}

/// The entries of a claim that has these requirements. What no claim may state is left out: the host name, restricted
/// keys and bounds below zero. `minValues` is held to the length of its list, as the CRD demands.
pub fn claim_requirements(requirements: &Requirements, min_values: &[MinValues]) -> Vec<NodeRequirement> {
    let mut entries = Vec::new();
    for (key, requirement) in requirements.iter() {
        if &**key == keys::NODE_NAME_FIELD || crate::is_restricted(key) {
            continue;
        }
        let wanted = min_values.iter().filter(|stated| stated.key == *key).map(|stated| stated.count).max();
        for Expression { operator, values } in requirement.expressions().into_iter().map(without_negative_bound) {
            let most = if operator == Operator::In { values.len() } else { usize::MAX };
            let count = wanted.and_then(|count| i64::try_from(count.min(most)).ok()).filter(|count| *count > 0);
            entries.push(NodeRequirement {
                key: key.to_string(),
                operator,
                values: (!values.is_empty()).then(|| values.iter().map(ToString::to_string).collect()),
                min_values: count.map(|count| count.min(schema::MAX_MIN_VALUES)),
            });
        }
    }
    entries
}

/// No label value is negative, so a bound below zero says the same as one at zero.
fn without_negative_bound(expression: Expression) -> Expression {
    let is_negative = expression.values.first().is_some_and(|value| value.starts_with('-'));
    match expression.operator {
        Operator::Gte if is_negative => Expression { operator: Operator::Gte, values: vec!["0".into()] },
        Operator::Lte if is_negative => Expression { operator: Operator::Lt, values: vec!["0".into()] },
        _ => expression,
    }
}
