//! Pure functions from Kubernetes' wire types to the model. An error's field is relative to what the function was given.

mod affinity;
mod requests;
mod selectors;
mod shape;

use std::collections::BTreeMap;
use std::fmt::Display;

pub use affinity::default_spread;
use k8s_openapi::apimachinery::pkg::api::resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use selectors::selector;
pub(crate) use selectors::{node_selector, node_terms};
pub(crate) use shape::{shape, tolerations};
use tenon_api::toolkit::quoted;
use tenon_api::{FieldError, Invalid};
use tenon_model::{Quantity, Resources, keys};

/// The key of the taint that holds a new node for its planned pods.
pub const HOLD_TAINT: &str = "tenon.sh/hold";
/// The annotation that marks a Node's cordon as a hold's, which lets daemons in first. Its value is the claim's UID.
pub const HOLD_CORDON: &str = "tenon.sh/hold-cordon";
/// The taint that goes with `spec.unschedulable`.
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// The key itself, if it is an alias of another label's.
pub(crate) fn label_alias(key: &str) -> Option<&'static str> {
    keys::ALIASES.iter().map(|(alias, _)| *alias).find(|alias| *alias == key)
}

/// The first thing wrong with an object. Conversion goes on without the part at fault, since a running pod holds its
/// room and a node counts against its pool whatever else is wrong with them.
#[derive(Debug, Default)]
pub struct FieldErrors(Option<Invalid>);

impl FieldErrors {
    /// The part at `field`, or an empty one if it is at fault.
    pub(crate) fn salvage<T: Default>(&mut self, field: &str, part: Result<T, FieldError>) -> T {
        part.unwrap_or_else(|error| {
            self.add(under(field, error));
            T::default()
        })
    }

    pub(crate) fn add(&mut self, error: impl Into<Invalid>) {
        self.0.get_or_insert(error.into());
    }

    /// Moves what has been found so far under `parent`.
    pub(crate) fn nest_under(&mut self, parent: &str) {
        self.0 = self.first().map(|error| under(parent, error.clone()).into());
    }

    pub(crate) fn first(&self) -> Option<&FieldError> {
        self.0.as_ref()?.errors().first()
    }

    pub(crate) fn into_result(self) -> Result<(), Invalid> {
        self.0.map_or(Ok(()), Err)
    }
}

/// An error at `field`, which is empty for the value itself.
pub(crate) fn fault(field: &str, cause: impl Display) -> FieldError {
    FieldError { field: field.into(), cause: cause.to_string() }
}

/// The same error, seen from the object that holds the value at `parent`.
pub(crate) fn under(parent: &str, error: FieldError) -> FieldError {
    if error.field.is_empty() { fault(parent, error.cause) } else { error.within(parent) }
}

pub(crate) fn not_one_of(field: &str, value: &str, known: &str) -> FieldError {
    fault(field, format!("{} is not one of {known}", quoted(value)))
}

pub(crate) fn items<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

/// Kubernetes makes no difference between an empty text and none.
pub(crate) fn stated(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Converts each item of a list. An error's field starts with the item's index in brackets.
pub(crate) fn each<'a, T, U>(
    list: &'a [T],
    mut convert: impl FnMut(&'a T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let mut converted = Vec::with_capacity(list.len());
    for (index, item) in list.iter().enumerate() {
        converted.push(convert(item).map_err(|error| under(&format!("[{index}]"), error))?);
    }
    Ok(converted)
}

pub(crate) fn resources(list: Option<&BTreeMap<String, resource::Quantity>>) -> Result<Resources, FieldError> {
    let convert = |(name, text): (&String, &resource::Quantity)| {
        let at = |cause: String| fault(&format!("[{}]", quoted(name)), cause);
        match text.0.parse::<Quantity>() {
            Ok(amount) if amount < Quantity::ZERO => Err(at(format!("{} is below zero", quoted(&text.0)))),
            Ok(amount) => Ok((tenon_model::Text::from(name.as_str()), amount)),
            Err(cause) => Err(at(cause.to_string())),
        }
    };
    list.into_iter().flatten().map(convert).collect()
}
