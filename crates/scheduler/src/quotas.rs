//! What new nodes use up together: the limits that bind them and the slots of reservations. Each is a *quota*.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Refusal, Snapshot, Text};

use crate::limits::Limits;
use crate::offerings::{CatalogIndex, Launchable, NodeOption};

/// A quota, by its index, and an amount taken from it.
pub(crate) type Charge = (usize, i64);

/// What is left of each quota.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Remaining(pub(crate) Vec<i64>);

impl Remaining {
    pub(crate) fn allows(&self, charges: &[Charge]) -> bool {
        charges.iter().all(|&(quota, amount)| amount <= self.0[quota])
    }

    pub(crate) fn charge(&mut self, charges: &[Charge]) {
        charges.iter().for_each(|&(quota, amount)| self.0[quota] -= amount);
    }

    pub(crate) fn refund(&mut self, charges: &[Charge]) {
        charges.iter().for_each(|&(quota, amount)| self.0[quota] += amount);
    }
}

/// The quotas, and what is left of them when a pass begins.
#[derive(Debug, Default)]
pub(crate) struct Quotas {
    pub(crate) initial: Remaining,
    /// What to say when each quota runs out.
    refusals: Vec<Refusal>,
    /// For each limit, its quota if it binds.
    of_limits: Vec<Option<usize>>,
    reservations: FxHashMap<Text, usize>,
}

impl Quotas {
    pub(crate) fn new(snapshot: &Snapshot, limits: &Limits, catalog_indexes: &[Arc<CatalogIndex>]) -> Self {
        let mut quotas = Self::default();
        quotas.open_limits(limits);
        quotas.open_reservations(snapshot, catalog_indexes);
        quotas
    }

    fn open(&mut self, amount: i64, refusal: Refusal) -> usize {
        self.initial.0.push(amount.max(0));
        self.refusals.push(refusal);
        self.refusals.len() - 1
    }

    fn open_limits(&mut self, limits: &Limits) {
        for ((limit, binds), room) in limits.all.iter().zip(&limits.room) {
            let quota = binds.then(|| self.open(*room, Refusal::Limit(limit.clone())));
            self.of_limits.push(quota);
        }
    }

    fn open_reservations(&mut self, snapshot: &Snapshot, catalog_indexes: &[Arc<CatalogIndex>]) {
        for reservation in catalog_indexes.iter().flat_map(|catalog_index| &catalog_index.reservations) {
            let free = i64::from(reservation.free);
            match self.reservations.get(&reservation.id) {
                Some(&quota) => self.initial.0[quota] = self.initial.0[quota].min(free),
                None => {
                    let quota = self.open(free, Refusal::ReservationsFull);
                    self.reservations.insert(reservation.id.clone(), quota);
                }
            }
        }
        for (id, &slots) in &snapshot.usage.pending_slots {
            if let Some(&quota) = self.reservations.get(id) {
                self.initial.0[quota] = (self.initial.0[quota] - i64::from(slots)).max(0);
            }
        }
    }

    /// The quota of each limit that binds a template, in the order of [`NodeOption::limit_usage`].
    pub(crate) fn limit_quotas(&self, launchable: &Launchable, template: usize) -> impl Iterator<Item = usize> {
        launchable.binding_limits(template).filter_map(|limit| self.of_limits[limit.index])
    }

    /// The quota of the reservation that an offering uses.
    pub(crate) fn slot_quota(&self, launchable: &Launchable, template: usize, offering_id: usize) -> Option<usize> {
        let reservation = launchable.catalog_index(template).offering(offering_id).reservation.as_ref()?;
        self.reservations.get(&reservation.id).copied()
    }

    pub(crate) fn charges(&self, launchable: &Launchable, template: usize, option: &NodeOption) -> Vec<Charge> {
        let limits = self.limit_quotas(launchable, template).zip(option.limit_usage.iter().copied());
        let slot = option.is_reserved.then(|| self.slot_quota(launchable, template, option.offering_id)).flatten();
        let charges = limits.chain(slot.map(|slot| (slot, 1)));
        charges.filter(|(_, amount)| *amount > 0).collect()
    }

    pub(crate) fn refusal(&self, quota: usize) -> Refusal {
        self.refusals[quota].clone()
    }
}
