//! What new nodes draw on together: their pools' limits and the slots of reservations.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{NodeStage, Quantity, Refusal, Resources, Snapshot, Text, keys};

use crate::shop::{Choice, Shop, Stock};
use crate::vector::UNIT;

/// An amount taken from an account.
pub(crate) type Draw = (usize, i64);

/// What is left in each account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Funds(pub(crate) Vec<i64>);

impl Funds {
    pub(crate) fn afford(&self, draws: &[Draw]) -> bool {
        draws.iter().all(|&(account, amount)| amount <= self.0[account])
    }

    pub(crate) fn pay(&mut self, draws: &[Draw]) {
        draws.iter().for_each(|&(account, amount)| self.0[account] -= amount);
    }

    pub(crate) fn refund(&mut self, draws: &[Draw]) {
        draws.iter().for_each(|&(account, amount)| self.0[account] += amount);
    }
}

#[derive(Debug, Default)]
struct PoolAccounts {
    /// In the order of the pool's limits.
    resources: Vec<usize>,
    nodes: Option<usize>,
}

/// The accounts, and what they hold when a pass begins.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    pub(crate) funds: Funds,
    /// What to say when each account runs out.
    refusals: Vec<Refusal>,
    pools: Vec<PoolAccounts>,
    reservations: FxHashMap<Text, usize>,
}

impl Budget {
    pub(crate) fn new(snapshot: &Snapshot, stocks: &[Arc<Stock>]) -> Self {
        let mut budget = Self::default();
        budget.open_limits(snapshot);
        budget.open_reservations(snapshot, stocks);
        budget
    }

    fn open(&mut self, amount: i64, refusal: Refusal) -> usize {
        self.funds.0.push(amount.max(0));
        self.refusals.push(refusal);
        self.refusals.len() - 1
    }

    fn open_limits(&mut self, snapshot: &Snapshot) {
        let limited = snapshot.pools.iter().filter(|pool| pool.limits != Default::default());
        let mut usage: FxHashMap<&str, (i64, Resources)> =
            limited.map(|pool| (&*pool.name, Default::default())).collect();
        for node in snapshot.nodes.iter().filter(|node| node.stage != NodeStage::Leaving) {
            if let Some((nodes, capacity)) = node.pool.as_deref().and_then(|pool| usage.get_mut(pool)) {
                *nodes += 1;
                capacity.add(&node.capacity);
            }
        }
        for pool in &snapshot.pools {
            let (nodes, capacity) = usage.remove(&*pool.name).unwrap_or_default();
            let mut open = |resource: Text, limit: Quantity, used: Quantity| {
                self.open((limit - used).millis(), Refusal::Limit { resource, limit })
            };
            let limits = pool.limits.resources.iter();
            let resources = limits.map(|(name, limit)| open(name.clone(), limit, capacity.get(name))).collect();
            let nodes = pool.limits.nodes.map(|limit| {
                let limit = Quantity::from_units(i64::try_from(limit).unwrap_or(i64::MAX));
                open(keys::NODES.into(), limit, Quantity::from_units(nodes))
            });
            self.pools.push(PoolAccounts { resources, nodes });
        }
    }

    fn open_reservations(&mut self, snapshot: &Snapshot, stocks: &[Arc<Stock>]) {
        for reservation in stocks.iter().flat_map(|stock| &stock.reservations) {
            let free = i64::from(reservation.free);
            match self.reservations.get(&reservation.id) {
                Some(&account) => self.funds.0[account] = self.funds.0[account].min(free),
                None => {
                    let account = self.open(free, Refusal::ReservationsFull);
                    self.reservations.insert(reservation.id.clone(), account);
                }
            }
        }
        for id in snapshot.nodes.iter().filter_map(|node| node.pending_reservation.as_ref()) {
            if let Some(&account) = self.reservations.get(id) {
                self.funds.0[account] = (self.funds.0[account] - 1).max(0);
            }
        }
    }

    /// The account of each of the pool's resource limits.
    pub(crate) fn resource_accounts(&self, pool: usize) -> &[usize] {
        &self.pools[pool].resources
    }

    /// The accounts of all the pool's limits.
    pub(crate) fn limit_accounts(&self, pool: usize) -> impl Iterator<Item = usize> {
        self.pools[pool].resources.iter().copied().chain(self.pools[pool].nodes)
    }

    /// The account of the reservation that an offer uses.
    pub(crate) fn slot_account(&self, shop: &Shop, template: usize, offer: usize) -> Option<usize> {
        let reservation = shop.stock(template).offering(offer).reservation.as_ref()?;
        self.reservations.get(&reservation.id).copied()
    }

    pub(crate) fn draws(&self, shop: &Shop, template: usize, choice: &Choice) -> Vec<Draw> {
        let accounts = &self.pools[shop.templates[template].pool];
        let resources = accounts.resources.iter().copied().zip(choice.charge.iter().copied());
        let slot = choice.is_reserved.then(|| self.slot_account(shop, template, choice.offer)).flatten();
        let draws = resources.chain(accounts.nodes.map(|account| (account, UNIT))).chain(slot.map(|slot| (slot, 1)));
        draws.filter(|(_, amount)| *amount > 0).collect()
    }

    pub(crate) fn refusal(&self, account: usize) -> Refusal {
        self.refusals[account].clone()
    }
}
