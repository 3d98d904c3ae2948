//! Every node that the pools could launch, and the questions that a pass asks about them.
//!
//! A *template* is a pool with one set of its own labels. A new node is a template and an offering of its pool's
//! catalog.

mod catalog_index;
mod covered;
mod labelling;
mod launchable;
mod limit_usage;
mod node_options;
mod options;
mod sets;
mod source;
mod type_options;

pub(crate) use catalog_index::CatalogIndex;
pub(crate) use labelling::contradiction;
pub(crate) use launchable::{Launchable, TemplateLimit};
pub(crate) use options::{CoveredOption, NodeOption, Pricing, Shortfall, TypeOption};
pub(crate) use sets::{OfferingBits, OfferingSet, Operation, TemplateOfferings};
pub(crate) use source::LaunchableSource;
