//! Reads single fields of an object whose other fields are of no interest, as those of an operator's kind are.

use std::fmt::Display;

use serde::de::DeserializeOwned;

use super::decode::Decoder;
use super::value::{Data, Value};
use crate::error::{Problem, quoted, shortened};

/// A field that may be absent, with its path for messages.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    /// A fault on the way to the field is reported when the field is read.
    value: Result<Option<Value<'a>>, Problem>,
    pub(crate) path: String,
    /// That of the nearest value that is there.
    pub(crate) offset: u32,
    decoder: &'a Decoder,
}

impl<'a> Field<'a> {
    pub(crate) fn root(value: &Value<'a>, decoder: &'a Decoder) -> Self {
        Self { value: Ok(Some(value.clone())), path: String::new(), offset: value.offset, decoder }
    }

    /// The field at a path such as `spec.replicas`. One that is absent beside a misspelling of it is a fault.
    pub(crate) fn at(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |parent, key| {
            let own_path =
                |key: &str| if parent.path.is_empty() { key.into() } else { format!("{}.{key}", parent.path) };
            let mut child = parent.child(key, own_path(key));
            let is_slip = |other: &str| {
                other != key
                    && other.len().abs_diff(key.len()) <= 1
                    && strsim::osa_distance(&other.to_ascii_lowercase(), &key.to_ascii_lowercase()) <= 1
            };
            if let (Ok(None), Ok(Some(value))) = (&child.value, &parent.value)
                && let Some(slip) = value.entries().iter().find(|entry| is_slip(&entry.key))
            {
                let problem =
                    Problem::new("is not a known field").at(slip.offset).in_field(own_path(&shortened(&slip.key)));
                child.value = Err(problem.hint(format!("did you mean {key}?")));
            }
            child
        })
    }

    /// The value of a key in a mapping whose keys the user chooses, such as annotations.
    pub(crate) fn entry(&self, key: &str) -> Self {
        self.child(key, format!("{}[{}]", self.path, quoted(key)))
    }

    fn child(&self, key: &str, path: String) -> Self {
        let value = match &self.value {
            Ok(Some(value)) if matches!(value.data, Data::Map(_)) => Ok(value.get(key).cloned()),
            Ok(Some(value)) => Err(self.problem(format_args!("must be a mapping, not {}", value.describe()))),
            other => other.clone(),
        };
        let offset = value.iter().flatten().next().map_or(self.offset, |value| value.offset);
        Self { value, path, offset, decoder: self.decoder }
    }

    /// This field if it is there, and otherwise the other.
    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_present() { self } else { other }
    }

    /// A field at fault counts as present, so that reading it reports the fault.
    pub(crate) fn is_present(&self) -> bool {
        !matches!(self.value, Ok(None))
    }

    /// The same mapping, less a key that the type to be read does not have.
    pub(crate) fn without(&self, key: &str) -> Self {
        let mut copy = self.clone();
        if let Ok(Some(Value { data: Data::Map(entries), .. })) = &mut copy.value {
            *entries = entries.iter().filter(|entry| entry.key != key).cloned().collect();
        }
        copy
    }

    /// Those of a mapping.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.value.iter().flatten().flat_map(Value::entries).map(|entry| entry.key.to_string()).collect()
    }

    pub(crate) fn items(&self) -> Result<Vec<Self>, Problem> {
        let item = |(index, item): (usize, &Value<'a>)| Self {
            value: Ok(Some(item.clone())),
            path: format!("{}[{index}]", self.path),
            offset: item.offset,
            decoder: self.decoder,
        };
        match self.value.clone()? {
            Some(Value { data: Data::List(items), .. }) => Ok(items.iter().enumerate().map(item).collect()),
            Some(value) => Err(self.problem(format_args!("must be a list, not {}", value.describe()))),
            None => Ok(Vec::new()),
        }
    }

    pub(crate) fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        self.value.clone()?.map(|value| self.decoder.decode_at(&value, &self.path)).transpose()
    }

    /// For a field that must be there.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.get()?.ok_or_else(|| self.problem("is missing"))
    }

    pub(crate) fn or_default<T: DeserializeOwned + Default>(&self) -> Result<T, Problem> {
        Ok(self.get()?.unwrap_or_default())
    }

    /// A number of replicas or the like.
    pub(crate) fn count(&self) -> Result<Option<u64>, Problem> {
        self.get::<i32>()?.map(|count| self.not_negative(count)).transpose()
    }

    /// For a count that was worked out from this field.
    pub(crate) fn not_negative(&self, count: i32) -> Result<u64, Problem> {
        u64::try_from(count).map_err(|_| self.problem("must not be negative"))
    }

    pub(crate) fn problem(&self, cause: impl Display) -> Problem {
        Problem::new(cause).in_field(&self.path).at(self.offset)
    }
}
