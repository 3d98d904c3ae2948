//! Whether a move pays, and how dear its new nodes may turn out.

use std::collections::BTreeMap;

use tenon_model::{CapacityType, InstanceType, LabelSource, PlannedClaim, Price, Text, keys};

use crate::survey::Survey;
use crate::{Keep, Policy};

/// A launch must save this share of what it replaces. Prices move by as much, and a swap for the like gains nothing.
const LEAST_SHARE: f64 = 0.03;
/// A node that a recent move launched goes only for this share of its price, which means that its pods have changed.
const FRESH_SHARE: f64 = 0.25;
/// `Balanced` asks for a share of money saved that is at least this much of the share of pods moved.
const BALANCE: f64 = 0.5;
/// One spot node is swapped for another only with this many cheaper types. With fewer, each swap would lead to a next,
/// down to the type that is cheapest because it is taken back most.
const SPOT_TYPES: usize = 15;

impl Survey<'_> {
    /// The least that a move of these nodes must save.
    pub(crate) fn needed(&self, sources: &[usize], launches: bool) -> Price {
        let price = self.price(sources).dollars();
        let fresh = sources.iter().filter(|&&node| self.fleet.nodes[node].is_fresh);
        let fresh: f64 = fresh.map(|&node| self.price(&[node]).dollars()).sum();
        let mut needed = (self.settings.eviction_cost.dollars() * self.weight(sources))
            .max(FRESH_SHARE * fresh)
            .max(if launches { LEAST_SHARE * price } else { 0.0 });
        let mut balanced: BTreeMap<&Text, (f64, f64)> = BTreeMap::new();
        for &node in sources {
            if let Some((pool, _)) = self.pool_of(node).filter(|(_, rules)| rules.policy == Policy::Balanced) {
                let (dollars, weight) = balanced.entry(&pool.name).or_default();
                (*dollars, *weight) =
                    (*dollars + self.price(&[node]).dollars(), *weight + 1.0 + self.nodes[node].weight);
            }
        }
        for (pool, (dollars, weight)) in balanced {
            // A pool is credited with the share of the saving that its nodes have of the price.
            let totals = &self.totals[pool];
            needed = needed.max(BALANCE * weight / totals.weight * totals.dollars * price / dollars.max(1e-9));
        }
        Price::from_nanos(((needed * 1e9).ceil() as u64).max(1))
    }

    /// The most that the move's new nodes may cost together. Fees count on both sides.
    pub(crate) fn ceiling(&self, sources: &[usize], claims: &[PlannedClaim]) -> Result<Price, Keep> {
        let fees =
            |nodes: usize| Price::from_nanos(self.settings.scheduling.node_fee.nanos().saturating_mul(nodes as u64));
        let cost: Price = claims.iter().map(|claim| claim.offering.price).sum();
        let saving =
            (self.price(sources) + fees(sources.len())).nanos().saturating_sub((cost + fees(claims.len())).nanos());
        let needed = self.needed(sources, !claims.is_empty());
        match saving.checked_sub(needed.nanos()) {
            Some(spare) => Ok(cost + Price::from_nanos(spare)),
            None if saving == 0 => Err(Keep::NoCheaperFit(cost)),
            None => Err(Keep::SmallSaving { saving: Price::from_nanos(saving), needed }),
        }
    }

    /// Takes away each option that could bring the claims past the ceiling together.
    pub(crate) fn restrict(&self, sources: &[usize], claims: &mut [PlannedClaim], ceiling: Price) -> Result<(), Keep> {
        let cost: u64 = claims.iter().map(|claim| claim.offering.price.nanos()).sum();
        let spare = ceiling.nanos().saturating_sub(cost) / claims.len().max(1) as u64;
        let is_spot = |&node: &usize| self.snapshot.nodes[node].label(keys::CAPACITY_TYPE) == Some("spot");
        for claim in claims.iter_mut().filter(|claim| claim.offering.reservation.is_none()) {
            keep_within(claim, claim.offering.price + Price::from_nanos(spare));
            if claim.offering.capacity_type == CapacityType::Spot && sources.iter().all(is_spot) {
                self.settings.spot_to_spot.then_some(()).ok_or(Keep::SpotGate)?;
                if sources.len() == 1 {
                    (claim.instance_types.len() >= SPOT_TYPES).then_some(()).ok_or(Keep::LittleChoice)?;
                    let most = if claim.pool.min_values.is_empty() { SPOT_TYPES } else { usize::MAX };
                    claim.instance_types.truncate(most);
                }
            }
        }
        Ok(())
    }
}

fn keep_within(claim: &mut PlannedClaim, most: Price) {
    let kind = claim.offering.capacity_type;
    let price = |listed: &InstanceType, zone: &Text| {
        let mut offerings = listed.offerings.iter().filter(|offering| offering.available);
        offerings
            .find(|offering| offering.capacity_type == kind && offering.zone == *zone)
            .map(|offering| offering.price)
    };
    claim.capacity_types = vec![kind];
    let Some(first) = claim.instance_types.first().cloned() else { return };
    claim.zones.retain(|zone| price(&first, zone).is_none_or(|price| price <= most));
    let prices = |listed: &InstanceType| claim.zones.iter().filter_map(|zone| price(listed, zone)).collect::<Vec<_>>();
    let mut types = std::mem::take(&mut claim.instance_types);
    types.retain(|listed| prices(listed).into_iter().max().is_some_and(|dearest| dearest <= most));
    types.sort_by_cached_key(|listed| prices(listed).into_iter().min());
    claim.instance_types = types;
}
