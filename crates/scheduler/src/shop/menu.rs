//! The instance types that one claim may list.
//!
//! A claim names types, zones and capacity types, and the cloud may launch any combination of them. So a type is on a
//! menu only if all of its offers in those zones and capacity types suit the pods.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_model::{LabelSource, Text, keys};

use super::{Offers, Part, Shop};
use crate::vector::Vector;

/// One instance type on a menu.
#[derive(Debug)]
pub(crate) struct Dish {
    /// Its cheapest offer that is available.
    pub(crate) offer: usize,
    /// All of its offers that the claim would allow.
    pub(crate) offers: Vec<usize>,
    /// What is left for pods whichever of them is launched.
    pub(crate) room: Vector,
    pub(crate) is_exotic: bool,
    /// The values that it brings to each floor, as indexes of both.
    values: Vec<(usize, u32)>,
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
pub(crate) struct Menu {
    pub(crate) dishes: Vec<Dish>,
    floors: Vec<Shortfall>,
}

impl Menu {
    /// The first dish that suits, and the next cheapest that bring what `minValues` asks for; as indexes.
    pub(crate) fn cover(&self, suits: impl Fn(&Dish) -> bool) -> Result<Vec<usize>, Option<Shortfall>> {
        let mut floors = self.floors.clone();
        let (mut cover, mut seen) = (Vec::new(), Vec::new());
        for (index, dish) in self.dishes.iter().enumerate().filter(|(_, dish)| suits(dish)) {
            let is_new = |value: &(usize, u32), seen: &[(usize, u32)]| !seen.contains(value);
            let is_wanted = |&(floor, _): &(usize, u32)| floors[floor].found < floors[floor].wanted;
            if cover.is_empty() || dish.values.iter().any(|value| is_wanted(value) && is_new(value, &seen)) {
                cover.push(index);
                for value in &dish.values {
                    if is_new(value, &seen) {
                        seen.push(*value);
                        floors[value.0].found += 1;
                    }
                }
            }
            if floors.iter().all(|floor| floor.found >= floor.wanted) {
                return Ok(cover);
            }
        }
        Err(floors.into_iter().find(|floor| !cover.is_empty() && floor.found < floor.wanted))
    }
}

impl Shop {
    /// The menu over every zone and capacity type that the part has.
    pub(crate) fn menu(&mut self, part: Part) -> Arc<Menu> {
        let key = (self.templates[part.template].family, part.offers);
        if let Some(known) = self.memo.menus.get(&key) {
            return known.clone();
        }
        let menu = Arc::new(self.read_menu(part));
        self.memo.menus.insert(key, menu.clone());
        menu
    }

    /// The part's offers that have the zone and capacity type of this one.
    pub(crate) fn beside(&mut self, part: Part, offer: usize) -> Part {
        let spanned = self.spanned_by(part.template, &[offer]);
        let spanned = self.regions.intern(spanned);
        Part { offers: self.regions.both(part.offers, spanned), ..part }
    }

    /// What a claim would allow if it named the zones and capacity types of these offers.
    fn spanned_by(&self, template: usize, offers: &[usize]) -> FixedBitSet {
        let mut spanned = self.regions.bits(self.templates[template].offers).clone();
        for key in [keys::ZONE, keys::CAPACITY_TYPE] {
            let column = self.stock(template).column(key);
            let mut is_named = vec![false; column.values.len()];
            offers.iter().for_each(|&offer| is_named[column.of_offer[offer] as usize] = true);
            spanned.intersect_with(&column.offers_with(|value| is_named[value]));
        }
        spanned
    }

    fn read_menu(&self, Part { template, offers }: Part) -> Menu {
        let (stock, suitable) = (self.stock(template), self.regions.bits(offers));
        let paid: Vec<usize> = suitable.ones().filter(|&offer| stock.offering(offer).reservation.is_none()).collect();
        let mut by_kind = vec![Vec::new(); stock.catalog.instance_types().len()];
        self.spanned_by(template, &paid).ones().for_each(|offer| by_kind[stock.kind(offer)].push(offer));
        by_kind.retain(|offers| !offers.is_empty() && offers.iter().all(|&offer| suitable.contains(offer)));

        let floors = &self.family(template).floors;
        let decided = floors.iter().enumerate().filter(|(_, (.., own))| own.is_none());
        let columns: Vec<_> = decided.map(|(floor, (key, ..))| (floor, stock.column(key))).collect();
        let dish = |offers: Vec<usize>| {
            let offer = offers.iter().copied().find(|&offer| stock.offering(offer).available)?;
            let room = offers.iter().map(|&offer| self.room(template, offer)).reduce(|a, b| a.least(&b))?;
            let mut values = Vec::new();
            for (floor, column) in &columns {
                let found = offers.iter().map(|&offer| column.of_offer[offer]);
                values.extend(found.filter(|&at| column.values[at as usize].is_some()).map(|at| (*floor, at)));
            }
            values.sort_unstable();
            values.dedup();
            Some(Dish { offer, offers, room, is_exotic: stock.oddity(offer).is_some(), values })
        };
        let mut dishes: Vec<Dish> = by_kind.into_iter().filter_map(dish).collect();
        dishes.sort_unstable_by_key(|dish| dish.offer);
        let floor = |(key, wanted, own): &(Text, usize, Option<usize>)| Shortfall {
            key: key.clone(),
            wanted: *wanted,
            found: own.unwrap_or(0),
        };
        Menu { dishes, floors: floors.iter().map(floor).collect() }
    }

    /// An offer of each type that a claim pinned to this reservation must list for the sake of `minValues`, its own
    /// first. The others are never launched. `None` if there are too few.
    pub(crate) fn padding(&self, template: usize, reserved: usize) -> Option<Vec<usize>> {
        let stock = self.stock(template);
        let mut listed = vec![reserved];
        for (key, wanted, own) in &self.family(template).floors {
            let value = |offer: usize| stock.instance_type(offer).label(key);
            if own.is_some_and(|found| found >= *wanted) || stock.offering(reserved).label(key).is_some() {
                continue;
            }
            let mut seen: Vec<&str> = listed.iter().filter_map(|&offer| value(offer)).collect();
            seen.sort_unstable();
            seen.dedup();
            let mut others = self.regions.bits(self.templates[template].offers).ones();
            while seen.len() < *wanted {
                let other = others.find(|&offer| value(offer).is_some_and(|value| !seen.contains(&value)))?;
                seen.extend(value(other));
                listed.push(other);
            }
        }
        Some(listed)
    }

    pub(crate) fn has_floors(&self, template: usize) -> bool {
        !self.family(template).floors.is_empty()
    }

    /// Whether every offer of `inner` is one of `outer`.
    pub(crate) fn is_within(&mut self, inner: Offers, outer: Offers) -> bool {
        self.regions.both(inner, outer) == inner
    }
}
