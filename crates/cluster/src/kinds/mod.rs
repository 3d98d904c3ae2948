//! The kinds that are indexed, and how an object of each becomes a record.

mod demand;
mod devices;
mod kind;
mod nodes;
mod optional;
mod pods;
mod storage;

pub use kind::Indexed;
