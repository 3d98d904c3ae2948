//! The nodes worth packing: those for which no other is as cheap and as large.

use std::sync::Arc;

use tenon_model::{CapacityType, MinValuesPolicy, Price, ReservationMode};

use super::catalog_index::SpecialHardware;
use super::launchable::Launchable;
use super::options::{NodeOption, Pricing, TypeOption, TypeOptions};
use super::sets::TemplateOfferings;
use crate::vector::Vector;

/// EC2 may pick any option of a spot claim, so spot is valued at the mean of this many offerings.
const SPOT_OPTIONS: usize = 10;
/// An option costlier than this many times the cheapest is seldom picked, and counts as that much.
const SPOT_SPREAD: f64 = 1.3;

impl Launchable {
    pub(crate) fn node_options(&mut self, part: TemplateOfferings) -> Arc<[NodeOption]> {
        let key = (self.templates[part.template].group, part.bits);
        if let Some(known) = self.cache.node_options.get(&key) {
            return known.clone();
        }

        // Under `minValues` the cloud may launch any of several types, so a node has only the room that all of them
        // have.
        let mut kept = Vec::new();
        let has_min_values = self.has_min_values(part.template) && self.pricing == Pricing::WithMargins;
        if has_min_values {
            // With every zone and capacity type it may draw on a cap that has no room, so narrower claims are tried too.
            for narrowed_to in std::iter::once(None).chain(self.pieces_by_caps(part).into_iter().map(Some)) {
                let type_options =
                    self.type_options(TemplateOfferings { bits: narrowed_to.unwrap_or(part.bits), ..part });
                let rooms = type_options.types.iter().map(|type_option| &type_option.room);
                let covered = rooms.filter_map(|room| self.covered(part.template, &type_options, room));
                covered.for_each(|option| keep(&mut kept, NodeOption { narrowed_to, ..option }));
            }
        }

        // Each offering is also an option by itself, unless a setting bars it.
        let catalog_index = self.catalog_index(part.template);
        for offering_id in
            self.sets.bitset(part.bits).ones().filter(|&offering_id| catalog_index.offering(offering_id).available)
        {
            let mut option = self.node_option(part.template, offering_id);
            option.meets_min_values =
                !has_min_values || (option.is_reserved && self.padding(part.template, offering_id).is_some());
            let is_barred = (option.is_reserved && self.settings.reservations == ReservationMode::Off)
                || (!option.meets_min_values && self.settings.min_values == MinValuesPolicy::Strict);
            if !is_barred {
                keep(&mut kept, option);
            }
        }

        // Margins are added last, since the one for spot is slow to work out.
        kept.iter_mut().for_each(|option| self.set_cost(part, option));
        kept.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let node_options: Arc<[NodeOption]> = kept.into();
        self.cache.node_options.insert(key, node_options.clone());
        node_options
    }

    /// Under `minValues`, an option for a pod that enough types can hold, although no one type's room is matched by
    /// enough others.
    pub(crate) fn sized_option(&mut self, part: TemplateOfferings, size: &Vector) -> Option<NodeOption> {
        if !self.has_min_values(part.template) || self.pricing == Pricing::Listed {
            return None;
        }
        if self.node_options(part).iter().any(|option| option.meets_min_values && size.fits(&option.room)) {
            return None;
        }
        let type_options = self.type_options(part);
        let mut option = self.covered(part.template, &type_options, size)?;
        self.set_cost(part, &mut option);
        Some(option)
    }

    /// The cheapest node with at least this room that leaves as much choice as `minValues` asks.
    pub(super) fn covered(&self, template: usize, type_options: &TypeOptions, room: &Vector) -> Option<NodeOption> {
        let plain = type_options.cover(|type_option| !type_option.is_special && room.fits(&type_option.room));
        let cover = plain.or_else(|_| type_options.cover(|type_option| room.fits(&type_option.room))).ok()?;
        let as_option = |type_option: &TypeOption| NodeOption {
            room: type_option.room,
            limit_usage: self
                .binding_limits(template)
                .map(|it| self.largest_usage(template, it, type_option))
                .collect(),
            ..self.node_option(template, type_option.offering_id)
        };
        cover.into_iter().map(|index| as_option(&type_options.types[index])).reduce(|first, other| NodeOption {
            room: first.room.least(&other.room),
            limit_usage: first.limit_usage.iter().zip(&other.limit_usage).map(|(a, b)| *a.max(b)).collect(),
            is_special: first.is_special || other.is_special,
            ..first
        })
    }

    pub(super) fn node_option(&self, template: usize, offering_id: usize) -> NodeOption {
        let catalog_index = self.catalog_index(template);
        let offering = catalog_index.offering(offering_id);
        let is_reserved = offering.reservation.is_some();
        NodeOption {
            offering_id,
            room: self.room(template, offering_id),
            cost: offering.price.dollars(),
            worth: offering.price.dollars(),
            limit_usage: self.limit_usage(template, offering_id).collect(),
            narrowed_to: None,
            is_reserved,
            // Reserved metal is paid for already, but a reserved accelerator is best kept for pods that use it.
            is_special: catalog_index
                .special_hardware(offering_id)
                .is_some_and(|special_hardware| !is_reserved || special_hardware == SpecialHardware::Accelerated),
            meets_min_values: true,
        }
    }

    fn set_cost(&self, part: TemplateOfferings, option: &mut NodeOption) {
        let catalog_index = self.catalog_index(part.template);
        if option.is_reserved {
            let prices =
                catalog_index.instance_type(option.offering_id).offerings.iter().map(|offering| offering.price);
            // A type that is only ever reserved has no list price. Any figure ranks its pods by their size.
            option.worth = prices.max().filter(|&price| price > Price::ZERO).map_or(1.0, Price::dollars);
        }
        if self.pricing == Pricing::Listed {
            return;
        }
        let fee = self.settings.node_fee.dollars();
        if catalog_index.offering(option.offering_id).capacity_type == CapacityType::Spot {
            option.cost = self.mean_spot_price(part, option);
            option.worth = option.cost;
        }
        let is_free = option.is_reserved && self.settings.reservations == ReservationMode::Strict;
        option.cost = if is_free { 0.0 } else { option.cost + fee };
        option.worth += fee;
    }

    fn mean_spot_price(&self, part: TemplateOfferings, option: &NodeOption) -> f64 {
        let catalog_index = self.catalog_index(part.template);
        let is_option = |&offering_id: &usize| {
            let offering = catalog_index.offering(offering_id);
            offering.available
                && offering.capacity_type == CapacityType::Spot
                && (option.is_special || catalog_index.special_hardware(offering_id).is_none())
                && option.room.fits(&self.room(part.template, offering_id))
        };
        let ceiling = option.cost * SPOT_SPREAD;
        let costlier = self.sets.bitset(part.bits).ones().skip_while(|&offering_id| offering_id < option.offering_id);
        let price = |offering_id: usize| catalog_index.offering(offering_id).price.dollars();
        let near = costlier.take_while(|&offering_id| price(offering_id) <= ceiling).filter(is_option).map(price);
        near.chain(std::iter::repeat(ceiling)).take(SPOT_OPTIONS).sum::<f64>() / SPOT_OPTIONS as f64
    }
}

/// Options come cheapest first, so the latest that were kept are the likeliest to dominate the next.
fn keep(kept: &mut Vec<NodeOption>, option: NodeOption) {
    if !kept.iter().rev().any(|known| known.cost <= option.cost && known.dominates(&option)) {
        kept.push(option);
    }
}
