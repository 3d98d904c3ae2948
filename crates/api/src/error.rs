//! What is wrong with an object, field by field.

use std::fmt;

/// One field and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct FieldError {
    /// The path to the field, as in `spec.template.spec.taints[0].key`.
    pub field: String,
    /// What is wrong.
    pub cause: String,
}

impl FieldError {
    pub(crate) fn new(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { field: field.to_string(), cause: cause.to_string() }
    }

    /// The same error, seen from the object that holds its field under `parent`.
    pub fn within(self, parent: &str) -> Self {
        let dot = if self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), cause: self.cause }
    }
}

/// Everything that is wrong with an object. It prints short enough for a condition's message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid(pub(crate) Vec<FieldError>);

impl Invalid {
    /// The errors, of which there is at least one.
    pub fn errors(&self) -> &[FieldError] {
        &self.0
    }
}

impl From<FieldError> for Invalid {
    fn from(error: FieldError) -> Self {
        Self(vec![error])
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        for (index, error) in self.0.iter().take(SHOWN).enumerate() {
            write!(f, "{}{error}", if index == 0 { "" } else { "; " })?;
        }
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

/// A user's text in quotes, with control characters escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 100;
    let shown: String = text.chars().take(SHOWN).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
