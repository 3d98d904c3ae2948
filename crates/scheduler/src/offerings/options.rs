//! What a new node offers to pods, and what a claim for it may list.

use tenon_model::{Price, Text};

use super::sets::OfferingBits;
use crate::vector::Vector;

/// What counts in the cost and the room of an offering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pricing {
    /// For plans: with `minValues`, the fee, and margins for spot and for estimates.
    WithMargins,
    /// For bounds: each offering as it is listed.
    Listed,
}

/// A node that pods can be packed into.
#[derive(Clone, Debug)]
pub(crate) struct NodeOption {
    pub(crate) offering_id: usize,
    pub(crate) room: Vector,
    /// What the packing minimises, in dollars an hour.
    pub(crate) cost: f64,
    /// What such room costs without a reservation.
    pub(crate) worth: f64,
    /// The most that it may count against each limit that binds.
    pub(crate) limit_usage: Vec<i64>,
    /// Under `minValues`, the only offerings that its claim may allow if it is to count for no more than that.
    pub(crate) narrowed_to: Option<OfferingBits>,
    pub(crate) is_reserved: bool,
    /// Whether it is metal or has accelerators, and so is launched only for pods that need that.
    pub(crate) is_special: bool,
    pub(crate) meets_min_values: bool,
}

impl NodeOption {
    /// Whether it makes `costlier` pointless. A reservation runs out, so it never does.
    pub(super) fn dominates(&self, costlier: &Self) -> bool {
        costlier.room.fits(&self.room)
            && !self.is_reserved
            && !costlier.is_reserved
            && self.is_special <= costlier.is_special
            && self.meets_min_values >= costlier.meets_min_values
            && self.limit_usage.iter().zip(&costlier.limit_usage).all(|(own, other)| own <= other)
    }
}

/// A node that a stock of commitments covers.
#[derive(Clone, Debug)]
pub(crate) struct CoveredOption {
    /// At its price without the commitments.
    pub(crate) option: NodeOption,
    /// What it takes of the stock.
    pub(crate) draw: f64,
    /// The part of its price that is paid all the same.
    pub(crate) extras: Price,
}

/// What the stocks of commitments cover of one catalog.
#[derive(Debug)]
pub(super) struct Coverage {
    /// For each stock.
    pub(super) bits: Vec<OfferingBits>,
    /// For each stock, what each offering takes of it.
    pub(super) draws: Vec<Vec<f64>>,
    /// For each on-demand offering.
    pub(super) extras: Vec<Price>,
}

/// One instance type that a claim may list.
#[derive(Debug)]
pub(crate) struct TypeOption {
    /// Its cheapest offering that is available.
    pub(crate) offering_id: usize,
    /// All of its offerings that the claim would allow.
    pub(crate) offering_ids: Vec<usize>,
    /// What is left for pods whichever of them is launched.
    pub(crate) room: Vector,
    pub(crate) is_special: bool,
    /// The label values that it brings to each `minValues`, as indexes of both.
    pub(super) values: Vec<(usize, u32)>,
}

/// A `minValues` that is not met.
#[derive(Clone, Debug)]
pub(crate) struct Shortfall {
    pub(crate) key: Text,
    pub(crate) wanted: usize,
    pub(crate) found: usize,
}

/// Types that are paid for by the hour, cheapest first.
#[derive(Debug)]
pub(crate) struct TypeOptions {
    pub(crate) types: Vec<TypeOption>,
    pub(super) min_values: Vec<Shortfall>,
}

impl TypeOptions {
    /// The first type that suits, and the next cheapest that bring what `minValues` asks for; as indexes.
    pub(crate) fn cover(&self, suits: impl Fn(&TypeOption) -> bool) -> Result<Vec<usize>, Option<Shortfall>> {
        let mut min_values = self.min_values.clone();
        let (mut cover, mut seen) = (Vec::new(), Vec::new());
        for (index, type_option) in self.types.iter().enumerate().filter(|(_, type_option)| suits(type_option)) {
            let is_new = |value: &(usize, u32), seen: &[(usize, u32)]| !seen.contains(value);
            let is_wanted = |&(minimum, _): &(usize, u32)| min_values[minimum].found < min_values[minimum].wanted;
            if cover.is_empty() || type_option.values.iter().any(|value| is_wanted(value) && is_new(value, &seen)) {
                cover.push(index);
                for value in &type_option.values {
                    if is_new(value, &seen) {
                        seen.push(*value);
                        min_values[value.0].found += 1;
                    }
                }
            }
            if min_values.iter().all(|minimum| minimum.found >= minimum.wanted) {
                return Ok(cover);
            }
        }
        Err(min_values.into_iter().find(|minimum| !cover.is_empty() && minimum.found < minimum.wanted))
    }
}
