//! Watches that outlive errors, missing CRDs and malformed objects.
//!
//! kube's `watcher` does not say when a watch is established, and takes a cut or silent connection for a normal end.

mod follow;
mod optional;
mod parsed;
#[cfg(test)]
mod tests;

pub use follow::{Change, Watched, watch};
pub use optional::{Access, watch_optional};
pub use parsed::Malformed;
