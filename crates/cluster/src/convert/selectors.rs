//! Selectors of nodes, pods and namespaces.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use tenon_api::FieldError;
use tenon_model::{Operator, Requirement, Requirements, Selector, Text, keys};

use super::{each, fault, items, not_one_of, under};

/// The meaning of a label selector. One that is left out matches nothing, and an empty one everything.
pub fn selector(selector: Option<&LabelSelector>) -> Result<Selector, FieldError> {
    let Some(selector) = selector else { return Ok(Selector::Nothing) };
    let expressions = each(items(&selector.match_expressions), |expression| match expression.operator.as_str() {
        "In" | "NotIn" | "Exists" | "DoesNotExist" => {
            Ok((expression.key.as_str(), requirement(&expression.operator, items(&expression.values))?))
        }
        other => Err(not_one_of("operator", other, "In, NotIn, Exists and DoesNotExist")),
    });
    let expressions = expressions.map_err(|error| under("matchExpressions", error))?;
    Ok(Selector::Matching(equalities(selector.match_labels.as_ref()).chain(expressions).collect()))
}

pub(crate) fn node_selector(labels: Option<&BTreeMap<String, String>>) -> Requirements {
    equalities(labels).map(|(key, requirement)| (keys::canonical(key), requirement)).collect()
}

/// The terms, one of which must hold; none if there is no selector.
pub(crate) fn node_terms(selector: Option<&NodeSelector>) -> Result<Vec<Requirements>, FieldError> {
    let Some(selector) = selector else { return Ok(Vec::new()) };
    if selector.node_selector_terms.is_empty() {
        return Err(fault("nodeSelectorTerms", "there must be at least one term"));
    }
    let mut terms =
        each(&selector.node_selector_terms, node_term).map_err(|error| under("nodeSelectorTerms", error))?;
    // In Kubernetes an empty term matches no node.
    terms.retain(|term| !term.is_empty());
    if terms.is_empty() {
        terms.push([(keys::NODE_NAME_FIELD, Requirement::one_of::<Text>([]))].into_iter().collect());
    }
    Ok(terms)
}

pub(super) fn node_term(term: &NodeSelectorTerm) -> Result<Requirements, FieldError> {
    let labels = each(items(&term.match_expressions), |expression| {
        Ok((keys::canonical(&expression.key), requirement(&expression.operator, items(&expression.values))?))
    });
    let fields = each(items(&term.match_fields), |field| match field.key.as_str() {
        "metadata.name" => Ok((keys::NODE_NAME_FIELD, requirement(&field.operator, items(&field.values))?)),
        _ => Err(fault("key", "the only field that can be selected is metadata.name")),
    });
    let labels = labels.map_err(|error| under("matchExpressions", error))?;
    Ok(labels.into_iter().chain(fields.map_err(|error| under("matchFields", error))?).collect())
}

fn equalities(labels: Option<&BTreeMap<String, String>>) -> impl Iterator<Item = (&str, Requirement)> {
    labels.into_iter().flatten().map(|(key, value)| (key.as_str(), Requirement::one_of([value.as_str()])))
}

fn requirement(operator: &str, values: &[String]) -> Result<Requirement, FieldError> {
    let known =
        operator.parse().map_err(|_| not_one_of("operator", operator, "In, NotIn, Exists, DoesNotExist, Gt and Lt"));
    match known? {
        Operator::In | Operator::NotIn if values.is_empty() => {
            Err(fault("values", format!("operator {operator} needs at least one value")))
        }
        Operator::Exists | Operator::DoesNotExist if !values.is_empty() => {
            Err(fault("values", format!("operator {operator} takes no values")))
        }
        known => Requirement::new(known, values.iter().map(String::as_str)).map_err(|cause| fault("values", cause)),
    }
}
