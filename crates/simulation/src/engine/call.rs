//! A request to the API server, and its answer.

use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::object::key;
use super::store::Kind;

/// The text of an object, or why there is none.
pub type Answer = Result<String, Refusal>;

/// A request.
pub struct Call {
    /// Its HTTP method.
    pub method: Method,
    /// Its path and query.
    pub uri: Uri,
    /// Null if it has none.
    pub body: Value,
}

impl Call {
    /// The plural, the name and the subresource, of which the last two may be empty.
    pub fn target(&self) -> [&str; 3] {
        let path = self.uri.path();
        let mut parts: Vec<_> = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
        if let ["namespaces", _, _, ..] = parts[..] {
            parts.drain(..2);
        }
        [0, 1, 2].map(|index| parts.get(index).copied().unwrap_or_default())
    }

    /// The key of the object that it names.
    pub(crate) fn key(&self) -> String {
        key(self.namespace().unwrap_or_default(), self.target()[1])
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        Some(self.uri.path().split_once("/namespaces/")?.1.split_once('/')?.0)
    }

    /// `None` for Events and reviews, which are not stored.
    pub fn kind(&self) -> Option<Kind> {
        Kind::named(self.target()[0])
    }

    /// Whether it starts a watch.
    pub fn is_watch(&self) -> bool {
        self.parameter("watch") == Some("true")
    }

    pub(crate) fn parameter(&self, key: &str) -> Option<&str> {
        self.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}

/// An answer that is an error.
#[derive(Debug)]
pub struct Refusal {
    pub(crate) code: StatusCode,
    pub(crate) status: Value,
}

impl From<StatusCode> for Refusal {
    fn from(code: StatusCode) -> Self {
        Self { code, status: status(code) }
    }
}

pub(crate) fn status(code: StatusCode) -> Value {
    let (outcome, reason) = (if code.is_success() { "Success" } else { "Failure" }, code.canonical_reason());
    json!({
        "kind": "Status", "apiVersion": "v1", "status": outcome, "code": code.as_u16(),
        "reason": reason.unwrap_or_default().replace(' ', ""), "message": reason,
    })
}
