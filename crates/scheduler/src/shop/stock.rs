//! A catalog laid out for filtering. It is built once for each catalog, and shared by pools and passes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use tenon_model::{Catalog, InstanceType, LabelSource, Offering, Reservation, Text};

use crate::FxIndexSet;
use crate::vector::Lane;

/// Why a type is launched only for pods that need it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Oddity {
    Metal,
    Accelerated,
}

/// Every offering of a catalog, cheapest first. An *offer* is an index into that order.
#[derive(Debug)]
pub(crate) struct Stock {
    pub(crate) catalog: Arc<Catalog>,
    /// Those of its offerings, in the catalog's order.
    pub(crate) reservations: Vec<Reservation>,
    /// The index of each offer's type, and of the offering within it.
    offers: Vec<(u32, u32)>,
    oddities: Vec<Option<Oddity>>,
    resources: BTreeSet<Text>,
    drivers: BTreeSet<Text>,
    columns: Mutex<FxHashMap<Text, Arc<Column>>>,
}

/// One label's value on each offer.
#[derive(Debug)]
pub(super) struct Column {
    pub(super) values: Vec<Option<Text>>,
    /// Indexes into `values`.
    pub(super) of_offer: Vec<u32>,
}

impl Column {
    /// The offers that have one of the values picked, by its index.
    pub(super) fn offers_with(&self, is_picked: impl Fn(usize) -> bool) -> FixedBitSet {
        let picked: Vec<bool> = (0..self.values.len()).map(is_picked).collect();
        let block = |offers: &[u32]| {
            offers.iter().rev().fold(0, |bits, &value| (bits << 1) | usize::from(picked[value as usize]))
        };
        FixedBitSet::with_capacity_and_blocks(
            self.of_offer.len(),
            self.of_offer.chunks(usize::BITS as usize).map(block),
        )
    }
}

impl Stock {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        let types = catalog.instance_types();
        let mut priced = Vec::new();
        let (mut resources, mut drivers) = (BTreeSet::new(), BTreeSet::new());
        for (kind, instance_type) in (0..).zip(types) {
            priced.extend((0..).zip(&instance_type.offerings).map(|(index, offering)| (offering.price, kind, index)));
            for (name, _) in instance_type.allocatable.iter() {
                if !resources.contains(name) {
                    resources.insert(name.clone());
                }
            }
            drivers.extend(instance_type.volume_limits.keys().cloned());
        }
        priced.sort_unstable();
        let offerings = types.iter().flat_map(|instance_type| &instance_type.offerings);
        Self {
            reservations: offerings.filter_map(|offering| offering.reservation.clone()).collect(),
            offers: priced.into_iter().map(|(_, kind, index)| (kind, index)).collect(),
            oddities: types.iter().map(|instance_type| oddity(instance_type)).collect(),
            resources,
            drivers,
            columns: Mutex::default(),
            catalog,
        }
    }

    /// Whether any type has a figure for the lane.
    pub(crate) fn states(&self, lane: &Lane) -> bool {
        match lane {
            Lane::Resource(name) => self.resources.contains(name),
            Lane::Attachments(driver) => self.drivers.contains(driver),
        }
    }

    /// The index of the offer's type in the catalog.
    pub(crate) fn kind(&self, offer: usize) -> usize {
        self.offers[offer].0 as usize
    }

    pub(crate) fn instance_type(&self, offer: usize) -> &Arc<InstanceType> {
        &self.catalog.instance_types()[self.kind(offer)]
    }

    pub(crate) fn offering(&self, offer: usize) -> &Offering {
        &self.instance_type(offer).offerings[self.offers[offer].1 as usize]
    }

    pub(super) fn oddity(&self, offer: usize) -> Option<Oddity> {
        self.oddities[self.kind(offer)]
    }

    pub(super) fn offers_where(&self, holds: impl Fn(&Offering) -> bool) -> FixedBitSet {
        let mut offers = FixedBitSet::with_capacity(self.offers.len());
        offers.extend((0..self.offers.len()).filter(|&offer| holds(self.offering(offer))));
        offers
    }

    pub(super) fn column(&self, key: &str) -> Arc<Column> {
        let mut columns = self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        columns.entry(key.into()).or_insert_with(|| Arc::new(self.read_column(key))).clone()
    }

    fn read_column(&self, key: &str) -> Column {
        let mut values = FxIndexSet::<Option<&str>>::default();
        let mut starts = Vec::new();
        let mut in_catalog_order = Vec::with_capacity(self.offers.len());
        for instance_type in self.catalog.instance_types() {
            starts.push(in_catalog_order.len());
            let mut of_type = None;
            for offering in &instance_type.offerings {
                let value = match offering.label(key) {
                    None => *of_type.get_or_insert_with(|| values.insert_full(instance_type.label(key)).0),
                    value => values.insert_full(value).0,
                };
                in_catalog_order.push(value as u32);
            }
        }
        let value = |&(kind, index): &(u32, u32)| in_catalog_order[starts[kind as usize] + index as usize];
        Column {
            values: values.into_iter().map(|value| value.map(Text::from)).collect(),
            of_offer: self.offers.iter().map(value).collect(),
        }
    }
}

fn oddity(instance_type: &InstanceType) -> Option<Oddity> {
    if instance_type.is_accelerated() {
        Some(Oddity::Accelerated)
    } else {
        instance_type.is_metal().then_some(Oddity::Metal)
    }
}
