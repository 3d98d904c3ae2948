//! One object of the input, still as a tree.

use serde::de::DeserializeOwned;
use tenon_api::{FieldError, Invalid};

use crate::error::{Error, Problem, Warnings, shortened};
use crate::kinds::Kind;
use crate::source::File;
use crate::suggest;
use crate::tree::{Decoder, Field, Strictness, Value};

/// What makes two objects the same one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) kind: Kind,
    /// Empty for a kind that has none.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

pub(crate) struct Object<'t> {
    pub(crate) file: &'t File,
    pub(crate) value: Value<'t>,
    pub(crate) identity: Identity,
    /// The kind and name, for messages.
    pub(crate) title: String,
}

impl Object<'_> {
    pub(crate) fn error(&self, problem: Problem) -> Error {
        self.file.error(Some(&self.title), problem)
    }

    /// Whether an API server has stored it, so that admission has had its say.
    pub(crate) fn is_created(&self) -> bool {
        let signs = [("metadata", "uid"), ("metadata", "creationTimestamp"), ("spec", "nodeName"), ("status", "phase")];
        signs.iter().filter_map(|(part, field)| self.value.get(part)?.get(field)?.text()).any(|text| !text.is_empty())
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, strictness: Strictness, to: &mut Warnings) -> Result<T, Error> {
        self.read(strictness, to, |root| root.decode())
    }

    /// Runs `read` on the whole object, and gives its problems their file.
    pub(crate) fn read<T>(
        &self,
        strictness: Strictness,
        to: &mut Warnings,
        read: impl FnOnce(&Field<'_>) -> Result<T, Problem>,
    ) -> Result<T, Error> {
        let decoder = Decoder::new(strictness);
        let outcome = read(&Field::root(&self.value, &decoder)).map_err(|problem| self.error(problem))?;
        decoder.into_warnings().into_iter().for_each(|problem| to.add(|| self.error(problem)));
        Ok(outcome)
    }

    /// The first thing that is wrong, at the line of its field.
    pub(crate) fn invalid(&self, invalid: &Invalid) -> Error {
        match invalid.errors().first() {
            Some(error) => self.field_error(error),
            None => self.error(Problem::new(invalid).at(self.value.offset)),
        }
    }

    pub(crate) fn field_error(&self, FieldError { field, cause }: &FieldError) -> Error {
        let amount = self.value.nearest(field).text().filter(|_| field.contains("limits["));
        self.error(self.value.problem(field, cause).hint(amount.and_then(suggest::quantity)))
    }
}

pub(crate) fn title(kind: &str, object: &Value<'_>) -> String {
    let part = |field| object.get("metadata")?.get(field)?.text().filter(|text| !text.is_empty()).map(shortened);
    let kind = shortened(kind);
    match (part("namespace"), part("name").or_else(|| part("generateName"))) {
        (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
        (None, Some(name)) => format!("{kind} {name}"),
        (_, None) => kind,
    }
}
