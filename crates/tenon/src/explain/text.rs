//! What all explanations share.

use serde::Serialize;
use tenon_manifests::Printable;

use crate::output::Failure;

/// An explanation as people read it.
pub(super) trait TextExplanation: Serialize {
    fn headline(&self) -> String;
    /// Each heading and its lines. A heading without lines is not printed.
    fn sections(&self) -> Vec<(String, Vec<String>)>;
}

/// The error for a subject that is not there, with the names among `known` that are most like it.
pub(super) fn not_found(kind: &str, name: &str, known: impl Iterator<Item = String>) -> Failure {
    let bare = name.rsplit('/').next().unwrap_or(name);
    let (alike, others): (Vec<_>, Vec<_>) = known.partition(|other| other.contains(bare));
    let some: Vec<_> = alike.iter().chain(&others).take(3).map(|other| format!("{kind}/{other}")).collect();
    let hint = if some.is_empty() { String::new() } else { format!("\n  hint: try {}", Printable(&some.join(", "))) };
    Failure::Input(format!("{kind} {} is not in the input{hint}", Printable(name)))
}
