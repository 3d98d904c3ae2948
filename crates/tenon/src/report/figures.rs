//! What a report holds. Scripts rely on these fields: add to them, and change none.

use std::collections::BTreeSet;

use serde::Serialize;
use tenon_manifests::NotCounted;
use tenon_model::Price;

use super::fleet::Unpriced;
use super::groups::{By, Group};
use super::savings::Row;
use crate::headroom::Headroom;
use crate::prices::dollars;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'s> {
    #[serde(serialize_with = "dollars")]
    pub(super) bill_per_hour: Price,
    #[serde(rename = "billAtListPricesPerHour", serialize_with = "dollars")]
    pub(super) list_per_hour: Price,
    /// What the moves of `plan --consolidate` take off the bill.
    #[serde(serialize_with = "dollars")]
    pub(super) saving_per_hour: Price,
    /// Those that have a price.
    pub(super) nodes: usize,
    /// Those among them whose price is a guess.
    pub(super) guessed_nodes: usize,
    #[serde(serialize_with = "text")]
    pub(super) by: &'s By,
    pub(super) groups: Vec<Group<'s>>,
    pub(super) commitments: Vec<Commitment<'s>>,
    pub(super) savings: Vec<Row>,
    pub(super) unpriced_nodes: &'s [Unpriced<'s>],
    pub(super) pending: Pending,
    /// A part of the idle room.
    #[serde(flatten)]
    pub(super) headroom: Headroom,
    pub(super) price_notes: Vec<String>,
    pub(super) not_counted: &'s BTreeSet<NotCounted>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Commitment<'s> {
    pub(super) name: &'s str,
    #[serde(serialize_with = "dollars")]
    pub(super) declared_per_hour: Price,
    #[serde(serialize_with = "dollars")]
    pub(super) used_per_hour: Price,
    #[serde(serialize_with = "dollars")]
    pub(super) unused_per_hour: Price,
}

/// The pods that have no node yet, and so no part in the bill.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pending {
    pub(super) pods: usize,
    /// Those among them that would get none.
    pub(super) unschedulable: usize,
    pub(super) new_nodes: usize,
    /// What those nodes would add to the bill.
    #[serde(serialize_with = "dollars")]
    pub(super) bill_per_hour: Price,
}

fn text<S: serde::Serializer>(by: &By, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(by)
}
