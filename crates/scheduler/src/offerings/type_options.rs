//! The instance types that one claim may list.
//!
//! A claim names types, zones and capacity types, and the cloud may launch any combination of them. So a type may be
//! listed only if all of its offerings in those zones and capacity types suit the pods.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_model::{LabelSource, Text, keys};

use super::launchable::Launchable;
use super::options::{Shortfall, TypeOption, TypeOptions};
use super::sets::{OfferingBits, TemplateOfferings};

impl Launchable {
    /// The types that may be listed with every zone and capacity type that the part has.
    pub(crate) fn type_options(&mut self, part: TemplateOfferings) -> Arc<TypeOptions> {
        let key = (self.templates[part.template].group, part.bits);
        if let Some(known) = self.cache.type_options.get(&key) {
            return known.clone();
        }
        let type_options = Arc::new(self.read_type_options(part));
        self.cache.type_options.insert(key, type_options.clone());
        type_options
    }

    /// The part's offerings that have the zone and capacity type of this one.
    pub(crate) fn same_zone_and_capacity_type(
        &mut self,
        part: TemplateOfferings,
        offering_id: usize,
    ) -> TemplateOfferings {
        let spanned = self.spanned_by(part.template, &[offering_id]);
        let spanned = self.sets.intern(spanned);
        TemplateOfferings { bits: self.sets.both(part.bits, spanned), ..part }
    }

    /// What a claim would allow if it named the zones and capacity types of these offerings.
    pub(super) fn spanned_by(&self, template: usize, offering_ids: &[usize]) -> FixedBitSet {
        let mut spanned = self.sets.bitset(self.templates[template].bits).clone();
        for key in [keys::ZONE, keys::CAPACITY_TYPE] {
            let column = self.catalog_index(template).column(key);
            let mut is_named = vec![false; column.values.len()];
            offering_ids.iter().for_each(|&offering_id| is_named[column.of_offering[offering_id] as usize] = true);
            spanned.intersect_with(&column.offerings_with(|value| is_named[value]));
        }
        spanned
    }

    fn read_type_options(&self, TemplateOfferings { template, bits }: TemplateOfferings) -> TypeOptions {
        let (catalog_index, suitable) = (self.catalog_index(template), self.sets.bitset(bits));

        // Drop each type that the claim could launch in a zone or capacity type where it does not suit.
        let paid: Vec<usize> =
            suitable.ones().filter(|&offering_id| catalog_index.offering(offering_id).reservation.is_none()).collect();
        let mut by_type = vec![Vec::new(); catalog_index.catalog.instance_types().len()];
        self.spanned_by(template, &paid)
            .ones()
            .for_each(|offering_id| by_type[catalog_index.type_index(offering_id)].push(offering_id));
        by_type.retain(|offering_ids| {
            !offering_ids.is_empty() && offering_ids.iter().all(|&offering_id| suitable.contains(offering_id))
        });

        // A type has the least room of its offerings, and brings the label values of all of them to `minValues`.
        let min_values = &self.group(template).min_values;
        let decided = min_values.iter().enumerate().filter(|(_, (.., own))| own.is_none());
        let columns: Vec<_> = decided.map(|(minimum, (key, ..))| (minimum, catalog_index.column(key))).collect();
        let type_option = |offering_ids: Vec<usize>| {
            let offering_id =
                offering_ids.iter().copied().find(|&offering_id| catalog_index.offering(offering_id).available)?;
            let room =
                offering_ids.iter().map(|&offering_id| self.room(template, offering_id)).reduce(|a, b| a.least(&b))?;
            let mut values = Vec::new();
            for (minimum, column) in &columns {
                let found = offering_ids.iter().map(|&offering_id| column.of_offering[offering_id]);
                values.extend(found.filter(|&at| column.values[at as usize].is_some()).map(|at| (*minimum, at)));
            }
            values.sort_unstable();
            values.dedup();
            Some(TypeOption {
                offering_id,
                offering_ids,
                room,
                is_special: catalog_index.special_hardware(offering_id).is_some(),
                values,
            })
        };

        // Offering IDs rise with the price, so this puts the cheapest first.
        let mut types: Vec<TypeOption> = by_type.into_iter().filter_map(type_option).collect();
        types.sort_unstable_by_key(|type_option| type_option.offering_id);
        let minimum = |(key, wanted, own): &(Text, usize, Option<usize>)| Shortfall {
            key: key.clone(),
            wanted: *wanted,
            found: own.unwrap_or(0),
        };
        TypeOptions { types, min_values: min_values.iter().map(minimum).collect() }
    }

    /// An offering of each type that a claim pinned to this reservation must list for the sake of `minValues`, its own
    /// first. The others are never launched. `None` if there are too few.
    pub(crate) fn padding(&self, template: usize, reserved: usize) -> Option<Vec<usize>> {
        let catalog_index = self.catalog_index(template);
        let mut listed = vec![reserved];
        for (key, wanted, own) in &self.group(template).min_values {
            let value = |offering_id: usize| catalog_index.instance_type(offering_id).label(key);
            if own.is_some_and(|found| found >= *wanted) || catalog_index.offering(reserved).label(key).is_some() {
                continue;
            }
            let mut seen: Vec<&str> = listed.iter().filter_map(|&offering_id| value(offering_id)).collect();
            seen.sort_unstable();
            seen.dedup();
            let mut others = self.sets.bitset(self.templates[template].bits).ones();
            while seen.len() < *wanted {
                let other =
                    others.find(|&offering_id| value(offering_id).is_some_and(|value| !seen.contains(&value)))?;
                seen.extend(value(other));
                listed.push(other);
            }
        }
        Some(listed)
    }

    pub(crate) fn has_min_values(&self, template: usize) -> bool {
        !self.group(template).min_values.is_empty()
    }

    /// Whether every offering of `inner` is one of `outer`.
    pub(crate) fn is_within(&mut self, inner: OfferingBits, outer: OfferingBits) -> bool {
        self.sets.both(inner, outer) == inner
    }
}
