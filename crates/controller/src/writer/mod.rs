//! Every request to the API server but the watches, and the safeguards that several loops pass on the way there.

pub(crate) mod claims;
pub(crate) mod crds;
pub(crate) mod drain;
mod handle;
pub(crate) mod history;
pub(crate) mod last_resort;
pub(crate) mod limits;
mod objects;
mod removals;
mod statuses;
pub(crate) mod surge;

pub(crate) use handle::{Outputs, Writer};
