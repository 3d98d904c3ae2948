//! Quantities as a custom resource holds them: an integer or a string.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use tenon_model::{Quantity, QuantityError, Resources};

use crate::FieldError;
use crate::error::quoted;

/// A quantity, spelt as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Amount {
    /// A bare integer.
    Integer(i64),
    /// Anything else, such as `500m`.
    Text(String),
}

/// Resource names and their amounts.
pub type ResourceList = BTreeMap<String, Amount>;

impl Amount {
    /// The exact amount.
    pub fn quantity(&self) -> Result<Quantity, QuantityError> {
        match self {
            Self::Integer(units) => Ok(Quantity::from_units(*units)),
            Self::Text(text) => text.parse(),
        }
    }
}

impl From<Quantity> for Amount {
    fn from(quantity: Quantity) -> Self {
        Self::Text(quantity.to_string())
    }
}

/// The amounts in a list. An error's field is the resource's name in brackets.
pub fn resources(list: &ResourceList) -> Result<Resources, FieldError> {
    list.iter()
        .map(|(name, amount)| match amount.quantity() {
            Ok(quantity) => Ok((name.as_str(), quantity)),
            Err(cause) => Err(FieldError::new(format!("[{}]", quoted(name)), cause)),
        })
        .collect()
}

/// The list that states these amounts.
pub fn resource_list(resources: &Resources) -> ResourceList {
    resources.iter().map(|(name, quantity)| (name.to_string(), quantity.into())).collect()
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl de::Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity, such as 500m, 2 or 1.5Gi")
    }

    fn visit_i64<E: de::Error>(self, units: i64) -> Result<Amount, E> {
        Ok(Amount::Integer(units))
    }

    fn visit_u64<E: de::Error>(self, units: u64) -> Result<Amount, E> {
        Ok(i64::try_from(units).map_or_else(|_| Amount::Text(units.to_string()), Amount::Integer))
    }

    fn visit_f64<E: de::Error>(self, units: f64) -> Result<Amount, E> {
        Ok(Amount::Text(units.to_string()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
        Ok(Amount::Text(text.into()))
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "pattern": crate::schema::QUANTITY,
            "x-kubernetes-int-or-string": true,
        })
    }
}
