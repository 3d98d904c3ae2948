//! The caps that CapacityQuotas and NodePools state.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta};
use tenon_model::{Limit, Measure, Operator, Price, Quantity, Requirement, Requirements, Scope, keys};

use crate::amount::{Amount, ResourceList};
use crate::error::{FieldError, quoted};
use crate::schema::{MAX_QUOTA_RESOURCES, MAX_VALUE_LENGTH};
use crate::syntax::{check_label_key, check_label_value};

/// A Node with this label and value stands for no machine, and is in no quota.
const VIRTUAL_NODE: (&str, &str) = ("type", "virtual-kubelet");

/// The cap in an object's annotation, if it has one.
pub(crate) fn in_dollars(metadata: &ObjectMeta, scope: &Scope) -> Result<Option<Limit>, FieldError> {
    let Some(text) = metadata.annotations.as_ref().and_then(|all| all.get(keys::MAX_DOLLARS_PER_HOUR)) else {
        return Ok(None);
    };
    // A float may also be spelt with a sign, an exponent or as a word.
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let price = text.parse().ok().filter(|_| is_decimal).and_then(Price::from_dollars).ok_or_else(|| {
        let field = format!("metadata.annotations[{}]", quoted(keys::MAX_DOLLARS_PER_HOUR));
        let (text, most) = (quoted(text), Price::MAX_DOLLARS);
        FieldError::new(field, format_args!("{text} is not a number of dollars from 0 to {most}, such as 12.50"))
    })?;
    Ok(Some(Limit::new(scope.clone(), Measure::Dollars, Measure::dollars(price))))
}

/// A quota's limits on resources and on nodes.
pub(crate) fn on_resources(list: &ResourceList, scope: &Scope) -> Result<Vec<Limit>, FieldError> {
    const FIELD: &str = "spec.limits.resources";
    if list.len() > MAX_QUOTA_RESOURCES {
        let cause = format_args!("has {} entries, and may have at most {MAX_QUOTA_RESOURCES}", list.len());
        return Err(FieldError::new(FIELD, cause));
    }
    let limit = |(name, amount): (&String, &Amount)| {
        let at = |cause: String| FieldError::new(format!("{FIELD}[{}]", quoted(name)), cause);
        let most = amount.quantity().map_err(|cause| at(cause.to_string()))?;
        if name.len() > MAX_VALUE_LENGTH {
            Err(at(format!("a resource's name may have at most {MAX_VALUE_LENGTH} characters")))
        } else if most < Quantity::ZERO || most != Quantity::from_units(most.units()) {
            Err(at(format!("{most} is not a whole number from 0 up")))
        } else {
            Ok(Limit::new(scope.clone(), Measure::named(name), most))
        }
    };
    list.iter().map(limit).collect()
}

/// What a quota's Nodes meet, with deprecated keys read as the stable ones.
pub(crate) fn selected(selector: Option<&LabelSelector>) -> Result<Requirements, FieldError> {
    let mut all = Requirements::default();
    Requirement::new(Operator::NotIn, [VIRTUAL_NODE.1]).into_iter().for_each(|real| all.add(VIRTUAL_NODE.0, real));
    for (key, value) in selector.iter().flat_map(|selector| selector.match_labels.iter().flatten()) {
        let at = |cause| FieldError::new(format!("spec.selector.matchLabels[{}]", quoted(key)), cause);
        check_label_key(key).and_then(|()| check_label_value(value)).map_err(at)?;
        all.add(keys::canonical(key), Requirement::one_of([value.as_str()]));
    }
    for (index, entry) in selector.iter().flat_map(|selector| selector.match_expressions.iter().flatten()).enumerate() {
        let wanted = expression(entry).map_err(|it| it.within(&format!("spec.selector.matchExpressions[{index}]")))?;
        all.add(keys::canonical(&entry.key), wanted);
    }
    Ok(all)
}

fn expression(entry: &LabelSelectorRequirement) -> Result<Requirement, FieldError> {
    let values = entry.values.as_deref().unwrap_or_default();
    check_label_key(&entry.key).map_err(|cause| FieldError::new("key", cause))?;
    values.iter().try_for_each(|value| check_label_value(value)).map_err(|cause| FieldError::new("values", cause))?;
    match (entry.operator.parse(), values.is_empty()) {
        (Ok(Operator::In | Operator::NotIn), true) => Err(FieldError::new("values", "needs at least one value")),
        (Ok(Operator::Exists | Operator::DoesNotExist), false) => Err(FieldError::new("values", "must be left out")),
        (Ok(operator @ (Operator::In | Operator::NotIn | Operator::Exists | Operator::DoesNotExist)), _) => {
            Requirement::new(operator, values.iter().map(String::as_str)).map_err(|it| FieldError::new("values", it))
        }
        _ => {
            let cause = format_args!("{} is not one of In, NotIn, Exists and DoesNotExist", quoted(&entry.operator));
            Err(FieldError::new("operator", cause))
        }
    }
}
