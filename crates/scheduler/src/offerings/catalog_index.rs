//! A catalog laid out for filtering. It is built once for each catalog, and shared by pools and passes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use tenon_model::{Catalog, InstanceType, LabelSource, Offering, Reservation, Text};

use crate::collections::FxIndexSet;
use crate::vector::Dimension;

/// Why a type is launched only for pods that need it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SpecialHardware {
    Metal,
    Accelerated,
}

/// Every offering of a catalog, cheapest first. An *offering ID* is an index into that order.
#[derive(Debug)]
pub(crate) struct CatalogIndex {
    pub(crate) catalog: Arc<Catalog>,
    /// Those of its offerings, in the catalog's order.
    pub(crate) reservations: Vec<Reservation>,
    /// For each offering ID, the index of its type and of the offering within that.
    by_price: Vec<(u32, u32)>,
    special_hardware: Vec<Option<SpecialHardware>>,
    resources: BTreeSet<Text>,
    drivers: BTreeSet<Text>,
    columns: Mutex<FxHashMap<Text, Arc<LabelColumn>>>,
}

/// One label's value on each offering.
#[derive(Debug)]
pub(super) struct LabelColumn {
    pub(super) values: Vec<Option<Text>>,
    /// Indexes into `values`.
    pub(super) of_offering: Vec<u32>,
}

impl LabelColumn {
    /// The offerings that have one of the values picked, by its index.
    pub(super) fn offerings_with(&self, is_picked: impl Fn(usize) -> bool) -> FixedBitSet {
        let picked: Vec<bool> = (0..self.values.len()).map(is_picked).collect();
        let block = |values: &[u32]| {
            values.iter().rev().fold(0, |bits, &value| (bits << 1) | usize::from(picked[value as usize]))
        };
        FixedBitSet::with_capacity_and_blocks(
            self.of_offering.len(),
            self.of_offering.chunks(usize::BITS as usize).map(block),
        )
    }
}

impl CatalogIndex {
    /// The catalog's index, which is made only if no scheduler has it. Each search for moves has a scheduler of its own,
    /// and would otherwise take longer to index the catalog than to plan.
    pub(crate) fn of(catalog: &Arc<Catalog>) -> Arc<Self> {
        static IN_USE: Mutex<Vec<Weak<CatalogIndex>>> = Mutex::new(Vec::new());
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let known = in_use.iter().filter_map(Weak::upgrade).find(|index| Arc::ptr_eq(&index.catalog, catalog));
        known.unwrap_or_else(|| {
            let index = Arc::new(Self::new(catalog.clone()));
            in_use.retain(|known| known.strong_count() > 0);
            in_use.push(Arc::downgrade(&index));
            index
        })
    }

    fn new(catalog: Arc<Catalog>) -> Self {
        let types = catalog.instance_types();
        let mut priced = Vec::new();
        let (mut resources, mut drivers) = (BTreeSet::new(), BTreeSet::new());
        for (type_index, instance_type) in (0..).zip(types) {
            priced.extend(
                (0..).zip(&instance_type.offerings).map(|(index, offering)| (offering.price, type_index, index)),
            );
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
            by_price: priced.into_iter().map(|(_, type_index, index)| (type_index, index)).collect(),
            special_hardware: types.iter().map(|instance_type| special_hardware(instance_type)).collect(),
            resources,
            drivers,
            columns: Mutex::default(),
            catalog,
        }
    }

    /// Whether any type has a figure for the dimension.
    pub(crate) fn states(&self, dimension: &Dimension) -> bool {
        match dimension {
            Dimension::Resource(name) => self.resources.contains(name),
            Dimension::Attachments(driver) => self.drivers.contains(driver),
        }
    }

    /// The index of the offering's type in the catalog.
    pub(crate) fn type_index(&self, offering_id: usize) -> usize {
        self.by_price[offering_id].0 as usize
    }

    pub(crate) fn instance_type(&self, offering_id: usize) -> &Arc<InstanceType> {
        &self.catalog.instance_types()[self.type_index(offering_id)]
    }

    pub(crate) fn offering(&self, offering_id: usize) -> &Offering {
        &self.instance_type(offering_id).offerings[self.by_price[offering_id].1 as usize]
    }

    pub(super) fn special_hardware(&self, offering_id: usize) -> Option<SpecialHardware> {
        self.special_hardware[self.type_index(offering_id)]
    }

    /// Those whose IDs pass the test.
    pub(super) fn offerings_where(&self, holds: impl Fn(usize) -> bool) -> FixedBitSet {
        let mut bits = FixedBitSet::with_capacity(self.by_price.len());
        bits.extend((0..self.by_price.len()).filter(|&offering_id| holds(offering_id)));
        bits
    }

    pub(super) fn column(&self, key: &str) -> Arc<LabelColumn> {
        let mut columns = self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        columns.entry(key.into()).or_insert_with(|| Arc::new(self.read_column(key))).clone()
    }

    fn read_column(&self, key: &str) -> LabelColumn {
        let mut values = FxIndexSet::<Option<&str>>::default();
        let mut starts = Vec::new();
        let mut in_catalog_order = Vec::with_capacity(self.by_price.len());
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
        let value = |&(type_index, index): &(u32, u32)| in_catalog_order[starts[type_index as usize] + index as usize];
        LabelColumn {
            values: values.into_iter().map(|value| value.map(Text::from)).collect(),
            of_offering: self.by_price.iter().map(value).collect(),
        }
    }
}

fn special_hardware(instance_type: &InstanceType) -> Option<SpecialHardware> {
    if instance_type.is_accelerated {
        Some(SpecialHardware::Accelerated)
    } else {
        instance_type.is_metal.then_some(SpecialHardware::Metal)
    }
}
