//! Dynamic resource allocation, put in terms that the planners already have.
//!
//! ```text
//! ResourceSlice, catalog ─▶ Inventory ─┬─▶ a node's or a type's allocatable, and a label for each Need
//! ResourceClaim, template, class ─▶ Need ─┴─▶ a pod's requests, and a term on that label
//! ```
//!
//! A [`Need`](need::Need) is allocated once on each inventory. The label's value says which devices it got there, so a
//! pod that requires one value takes a fixed number of devices on whichever node it is given.

mod choice;
mod claims;
mod counting;
mod index;
mod inventory;
mod need;
mod predictions;
mod resolve;
mod slices;
mod specs;

pub(crate) use choice::Chooser;
pub(crate) use claims::{DeviceClassRecord, ResourceClaimRecord};
pub(crate) use counting::Counting;
pub(crate) use index::Devices;
pub(crate) use resolve::{Resolver, with_needs};
pub(crate) use slices::SliceRecord;
pub(crate) use specs::ClaimSpec;
