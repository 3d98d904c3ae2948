//! The nodes worth packing: those for which no other is as cheap and as large.

use std::sync::Arc;

use tenon_model::{CapacityType, MinValuesPolicy, Price, ReservationMode};

use super::stock::Oddity;
use super::{Dish, Menu, Part, Shop};
use crate::vector::Vector;

/// EC2 may pick any option of a spot claim, so spot is valued at the mean of this many offerings.
const SPOT_OPTIONS: usize = 10;
/// An option dearer than this many times the cheapest is seldom picked, and counts as that much.
const SPOT_SPREAD: f64 = 1.3;

/// How a shop looks at what it sells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Valuation {
    /// For plans: with `minValues`, the fee, and margins for spot and for estimates.
    Prudent,
    /// For bounds: each offering as it is listed.
    Literal,
}

/// A node that pods can be packed into.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub(crate) offer: usize,
    pub(crate) room: Vector,
    /// What the packing minimises, in dollars an hour.
    pub(crate) cost: f64,
    /// What such room costs without a reservation.
    pub(crate) worth: f64,
    /// The most that it may count against each resource limit of its pool.
    pub(crate) charge: Vec<i64>,
    pub(crate) is_reserved: bool,
    pub(crate) is_exotic: bool,
    pub(crate) meets_min_values: bool,
}

impl Choice {
    /// Whether it makes `dearer` pointless. A reservation runs out, so it never does.
    fn beats(&self, dearer: &Self) -> bool {
        dearer.room.fits(&self.room)
            && !self.is_reserved
            && !dearer.is_reserved
            && self.is_exotic <= dearer.is_exotic
            && self.meets_min_values >= dearer.meets_min_values
            && self.charge.iter().zip(&dearer.charge).all(|(own, other)| own <= other)
    }
}

impl Shop {
    pub(crate) fn choices(&mut self, part: Part) -> Arc<[Choice]> {
        let key = (self.templates[part.template].family, part.offers);
        if let Some(known) = self.memo.choices.get(&key) {
            return known.clone();
        }
        let mut kept = Vec::new();
        let has_floors = self.has_floors(part.template) && self.valuation == Valuation::Prudent;
        if has_floors {
            let menu = self.menu(part);
            let covered = menu.dishes.iter().filter_map(|dish| self.covered(part.template, &menu, &dish.room));
            covered.for_each(|choice| keep(&mut kept, choice));
        }
        let stock = self.stock(part.template);
        for offer in self.regions.bits(part.offers).ones().filter(|&offer| stock.offering(offer).available) {
            let mut choice = self.choice(part.template, offer);
            choice.meets_min_values =
                !has_floors || (choice.is_reserved && self.padding(part.template, offer).is_some());
            let is_barred = (choice.is_reserved && self.settings.reservations == ReservationMode::Off)
                || (!choice.meets_min_values && self.settings.min_values == MinValuesPolicy::Strict);
            if !is_barred {
                keep(&mut kept, choice);
            }
        }
        kept.iter_mut().for_each(|choice| self.appraise(part, choice));
        kept.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let choices: Arc<[Choice]> = kept.into();
        self.memo.choices.insert(key, choices.clone());
        choices
    }

    /// A choice for a pod that enough types can hold, although no one type's room is matched by enough others.
    pub(crate) fn tailored(&mut self, part: Part, size: &Vector) -> Option<Choice> {
        if !self.has_floors(part.template) || self.valuation == Valuation::Literal {
            return None;
        }
        if self.choices(part).iter().any(|choice| choice.meets_min_values && size.fits(&choice.room)) {
            return None;
        }
        let menu = self.menu(part);
        let mut choice = self.covered(part.template, &menu, size)?;
        self.appraise(part, &mut choice);
        Some(choice)
    }

    /// The cheapest node with at least this room that leaves as much choice as `minValues` asks.
    fn covered(&self, template: usize, menu: &Menu, room: &Vector) -> Option<Choice> {
        let plain = menu.cover(|dish| !dish.is_exotic && room.fits(&dish.room));
        let cover = plain.or_else(|_| menu.cover(|dish| room.fits(&dish.room))).ok()?;
        let as_choice = |dish: &Dish| Choice { room: dish.room, ..self.choice(template, dish.offer) };
        cover.into_iter().map(|index| as_choice(&menu.dishes[index])).reduce(|first, other| Choice {
            room: first.room.least(&other.room),
            charge: first.charge.iter().zip(&other.charge).map(|(a, b)| *a.max(b)).collect(),
            is_exotic: first.is_exotic || other.is_exotic,
            ..first
        })
    }

    /// What a node counts against each resource limit of its pool.
    pub(crate) fn charge(&self, template: usize, offer: usize) -> impl Iterator<Item = i64> {
        let capacity = &self.stock(template).instance_type(offer).capacity;
        self.family(template).limited.iter().map(|name| capacity.get(name).millis().max(0))
    }

    fn choice(&self, template: usize, offer: usize) -> Choice {
        let stock = self.stock(template);
        let offering = stock.offering(offer);
        let is_reserved = offering.reservation.is_some();
        Choice {
            offer,
            room: self.room(template, offer),
            cost: offering.price.dollars(),
            worth: offering.price.dollars(),
            charge: self.charge(template, offer).collect(),
            is_reserved,
            // Reserved metal is paid for already, but a reserved accelerator is best kept for pods that use it.
            is_exotic: stock.oddity(offer).is_some_and(|oddity| !is_reserved || oddity == Oddity::Accelerated),
            meets_min_values: true,
        }
    }

    fn appraise(&self, part: Part, choice: &mut Choice) {
        let stock = self.stock(part.template);
        if choice.is_reserved {
            let prices = stock.instance_type(choice.offer).offerings.iter().map(|offering| offering.price);
            // A type that is only ever reserved has no list price. Any figure ranks its pods by their size.
            choice.worth = prices.max().filter(|&price| price > Price::ZERO).map_or(1.0, Price::dollars);
        }
        if self.valuation == Valuation::Literal {
            return;
        }
        let fee = self.settings.node_fee.dollars();
        if stock.offering(choice.offer).capacity_type == CapacityType::Spot {
            choice.cost = self.mean_spot_price(part, choice);
            choice.worth = choice.cost;
        }
        let is_free = choice.is_reserved && self.settings.reservations == ReservationMode::Strict;
        choice.cost = if is_free { 0.0 } else { choice.cost + fee };
        choice.worth += fee;
    }

    fn mean_spot_price(&self, part: Part, choice: &Choice) -> f64 {
        let stock = self.stock(part.template);
        let is_option = |&offer: &usize| {
            let offering = stock.offering(offer);
            offering.available
                && offering.capacity_type == CapacityType::Spot
                && (choice.is_exotic || stock.oddity(offer).is_none())
                && choice.room.fits(&self.room(part.template, offer))
        };
        let ceiling = choice.cost * SPOT_SPREAD;
        let dearer = self.regions.bits(part.offers).ones().skip_while(|&offer| offer < choice.offer);
        let price = |offer: usize| stock.offering(offer).price.dollars();
        let near = dearer.take_while(|&offer| price(offer) <= ceiling).filter(is_option).map(price);
        near.chain(std::iter::repeat(ceiling)).take(SPOT_OPTIONS).sum::<f64>() / SPOT_OPTIONS as f64
    }
}

/// Candidates come cheapest first, so the latest that were kept are the likeliest to beat the next.
fn keep(kept: &mut Vec<Choice>, choice: Choice) {
    if !kept.iter().rev().any(|known| known.cost <= choice.cost && known.beats(&choice)) {
        kept.push(choice);
    }
}
