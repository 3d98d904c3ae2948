//! How what a controller is told is for sale differs from what is listed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tenon_model::{CapacityType, Catalog, InstanceType, Offering, Text};
use tokio::time::Instant;

/// An offering that has been found short shows as unavailable for this long.
const UNAVAILABLE_FOR: Duration = Duration::from_secs(60);

/// An instance type, a zone and a capacity type.
pub(crate) type OfferingName = (Text, Text, CapacityType);

#[derive(Default)]
pub(super) struct Shortages {
    /// Until when.
    unavailable: BTreeMap<OfferingName, Instant>,
    /// The slots of each reservation that have been taken since it was listed, less those that have been freed.
    taken: BTreeMap<Text, i64>,
    /// Each listed catalog that has been asked about, and the answer.
    known: Vec<[Arc<Catalog>; 2]>,
}

impl Shortages {
    pub(super) fn mark(&mut self, offering: OfferingName) {
        if self.unavailable.insert(offering, Instant::now() + UNAVAILABLE_FOR).is_none() {
            self.known.clear();
        }
    }

    pub(super) fn end(&mut self) {
        self.unavailable.clear();
        self.known.clear();
    }

    pub(super) fn take_slots(&mut self, reservation: &Text, slots: i64) {
        *self.taken.entry(reservation.clone()).or_default() += slots;
        self.known.clear();
    }

    /// The same allocation for as long as nothing changes.
    pub(super) fn applied_to(&mut self, listed: &Arc<Catalog>) -> Arc<Catalog> {
        let before = self.unavailable.len();
        self.unavailable.retain(|_, until| Instant::now() < *until);
        if self.unavailable.len() < before {
            self.known.clear();
        }
        if self.unavailable.is_empty() && self.taken.is_empty() {
            return listed.clone();
        }
        if let Some([_, known]) = self.known.iter().find(|[other, _]| Arc::ptr_eq(other, listed)) {
            return known.clone();
        }
        let marked = |kind: &Arc<InstanceType>| {
            let offerings: Vec<_> = kind.offerings.iter().map(|it| self.offering(kind, it)).collect();
            if offerings == kind.offerings {
                kind.clone()
            } else {
                Arc::new(InstanceType { offerings, ..(**kind).clone() })
            }
        };
        let known = Arc::new(listed.with_types(listed.instance_types().iter().map(marked)));
        self.known.push([listed.clone(), known.clone()]);
        known
    }

    /// Whether it is no reservation, or one with a slot left.
    pub(super) fn has_slot(&self, offering: &Offering) -> bool {
        offering
            .reservation
            .as_ref()
            .is_none_or(|it| self.taken.get(&it.id).is_none_or(|taken| i64::from(it.free) > *taken))
    }

    fn offering(&self, kind: &InstanceType, listed: &Offering) -> Offering {
        let mut offering = listed.clone();
        if let Some(reservation) = &mut offering.reservation
            && let Some(taken) = self.taken.get(&reservation.id)
        {
            reservation.free = u32::try_from(i64::from(reservation.free) - taken).unwrap_or(0);
            offering.available = reservation.is_usable && reservation.free > 0;
        }
        offering.available &=
            !self.unavailable.contains_key(&(kind.name.clone(), listed.zone.clone(), listed.capacity_type));
        offering
    }
}
