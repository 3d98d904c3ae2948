//! Whether a move pays, and how dear its new nodes may turn out.

use std::collections::BTreeMap;

use tenon_model::disruption::{ConsolidationPolicy, Move, Score};
use tenon_model::{
    CapacityType, Instance, InstanceType, LabelSource, Offering, PlannedClaim, Price, Snapshot, Text, keys,
};

use crate::bill::RunningBill;
use crate::blocker::Blocker;
use crate::candidates::Candidates;

/// A launch must save this share of what it replaces. Prices move by as much, and a swap for the like gains nothing.
const LEAST_SHARE: f64 = 0.03;
/// A node that a recent move launched goes only for this share of its price, as its pods have just been moved.
const RECENT_REPLACEMENT_SHARE: f64 = 0.1;
/// One spot node is swapped for another only with this many cheaper types. With fewer, each swap would lead to a next,
/// down to the type that is cheapest because it is taken back most.
const SPOT_TYPES: usize = 15;

fn from_dollars(dollars: f64) -> Price {
    Price::from_nanos((dollars * 1e9).ceil() as u64)
}

impl Candidates<'_> {
    /// The least that a move of these nodes must save under any policy.
    pub(crate) fn needed(&self, bill: &RunningBill, sources: &[usize], launches: bool) -> Price {
        let recent = sources.iter().filter(|&&node| self.input.nodes[node].is_recent_replacement);
        let recent: f64 = recent.map(|&node| self.worth(bill, &[node]).dollars()).sum();
        let needed = (self.settings.eviction_cost.dollars() * self.weight(sources))
            .max(RECENT_REPLACEMENT_SHARE * recent)
            .max(if launches { LEAST_SHARE * self.worth(bill, sources).dollars() } else { 0.0 });
        from_dollars(needed).max(Price::from_nanos(1))
    }

    /// For each `Balanced` pool of the sources, the dollars that the move must save to score 1.
    fn savings_for_score_one(&self, sources: &[usize]) -> impl Iterator<Item = (&Text, f64)> {
        let mut balanced: BTreeMap<&Text, (f64, f64)> = BTreeMap::new();
        for &node in sources {
            if let Some((pool, _)) =
                self.pool_of(node).filter(|(_, rules)| rules.policy == ConsolidationPolicy::Balanced)
            {
                let (dollars, weight) = balanced.entry(&pool.name).or_default();
                (*dollars, *weight) =
                    (*dollars + self.price(&[node]).dollars(), *weight + 1.0 + self.nodes[node].weight);
            }
        }
        let price = self.price(sources).dollars();
        balanced.into_iter().map(move |(pool, (dollars, weight))| {
            // A pool is credited with the share of the saving that its nodes have of the price.
            let totals = &self.totals[pool];
            (pool, (weight / totals.weight * totals.dollars * price / dollars.max(1e-9)).max(1e-9))
        })
    }

    /// What is saved if so many new nodes that add this much to the bill take the sources' place. Fees count on both sides.
    pub(crate) fn saving(&self, bill: &RunningBill, sources: &[usize], (nodes, cost): (usize, Price)) -> Price {
        let fees = |nodes: usize| self.settings.scheduling.node_fee.nanos().saturating_mul(nodes as u64);
        let before = self.worth(bill, sources).nanos().saturating_add(fees(sources.len()));
        Price::from_nanos(before.saturating_sub(cost.nanos().saturating_add(fees(nodes))))
    }

    /// What is saved if nothing takes the sources' place.
    pub(crate) fn gross_saving(&self, bill: &RunningBill, sources: &[usize]) -> Price {
        self.saving(bill, sources, (0, Price::ZERO))
    }

    /// What is saved if these claims do, at their cheapest options.
    pub(crate) fn saving_with(&self, bill: &RunningBill, sources: &[usize], claims: &[PlannedClaim]) -> Price {
        self.saving(bill, sources, (claims.len(), bill.cost(sources, claims)))
    }

    /// The same for a move that has been worked out.
    pub(crate) fn saving_of(&self, planned: &Move) -> Price {
        let fees = |nodes: usize| self.settings.scheduling.node_fee.nanos().saturating_mul(nodes as u64);
        let gain = planned.saving.nanos().saturating_add(fees(planned.remove.len()));
        Price::from_nanos(gain.saturating_sub(fees(planned.launch.len())))
    }

    pub(crate) fn scores(&self, bill: &RunningBill, sources: &[usize], claims: &[PlannedClaim]) -> Vec<Score> {
        let saving = self.saving_with(bill, sources, claims).dollars();
        self.savings_for_score_one(sources)
            .map(|(pool, for_score_one)| Score { pool: pool.clone(), value: saving / for_score_one })
            .collect()
    }

    /// The most that new nodes for these nodes' pods could cost under any policy, if the move could pay at all.
    pub(crate) fn most_launch_price(&self, bill: &RunningBill, sources: &[usize]) -> Option<Price> {
        let saving = self.saving(bill, sources, (1, Price::ZERO));
        saving.nanos().checked_sub(self.needed(bill, sources, true).nanos()).map(Price::from_nanos)
    }

    /// The most that the prices of the move's new nodes may add up to.
    pub(crate) fn ceiling(
        &self,
        bill: &RunningBill,
        sources: &[usize],
        claims: &[PlannedClaim],
    ) -> Result<Price, Blocker> {
        let cost = cost(claims);
        let uncounted = self.uncounted_disks(sources, claims);
        let (saving, mut needed) =
            (self.saving_with(bill, sources, claims), self.needed(bill, sources, !claims.is_empty()) + uncounted);
        if saving < needed {
            return Err(match bill.paying_for(sources) {
                Some(commitment) => Blocker::Committed { commitment, saving },
                None if saving == Price::ZERO => Blocker::NoCheaperFit(cost),
                None => Blocker::SmallSaving { saving, needed },
            });
        }
        if let Some((commitment, later)) = bill.after_end()
            && self.saving_with(later, sources, claims) < needed
        {
            return Err(Blocker::CommitmentEnds(commitment.clone()));
        }
        for (pool, for_score_one) in self.savings_for_score_one(sources) {
            needed = needed.max(from_dollars(Score::LEAST * for_score_one) + uncounted);
            if saving < needed {
                return Err(Blocker::Unbalanced(Score { pool: pool.clone(), value: saving.dollars() / for_score_one }));
            }
        }
        Ok(cost + Price::from_nanos(saving.nanos() - needed.nanos()))
    }

    /// Takes away each option that could bring the claims past the ceiling together.
    pub(crate) fn restrict(
        &self,
        bill: &RunningBill,
        sources: &[usize],
        claims: &mut [PlannedClaim],
        ceiling: Price,
    ) -> Result<(), Blocker> {
        let spare = ceiling.saturating_sub(cost(claims)).nanos() / claims.len().max(1) as u64;
        let (spot, is_swap) = (count_spot(self.snapshot, sources), is_spot_swap(self.snapshot, sources, claims.len()));
        for claim in claims.iter_mut().filter(|claim| claim.offering.reservation.is_none()) {
            keep_within(claim, is_affordable(bill, sources, claim, Price::from_nanos(spare)));
            if claim.offering.capacity_type == CapacityType::Spot && is_swap {
                self.settings.spot_to_spot.then_some(()).ok_or(Blocker::SpotGate)?;
                if spot == 1 {
                    (claim.instance_types.len() >= SPOT_TYPES).then_some(()).ok_or(Blocker::TooFewInstanceTypes)?;
                    let most = if claim.pool.min_values.is_empty() { SPOT_TYPES } else { usize::MAX };
                    claim.instance_types.truncate(most);
                }
            }
        }
        Ok(())
    }
}

/// At their cheapest options.
fn cost(claims: &[PlannedClaim]) -> Price {
    claims.iter().map(|claim| claim.offering.price).sum()
}

/// Whether spot nodes among so many launches would only take the place of others. Spot nodes may merge with others into
/// one node. Among several new ones, a swap could hide.
pub(crate) fn is_spot_swap(snapshot: &Snapshot, sources: &[usize], launches: usize) -> bool {
    let spot = count_spot(snapshot, sources);
    spot > 0 && (spot == sources.len() || launches > 1)
}

fn count_spot(snapshot: &Snapshot, nodes: &[usize]) -> usize {
    nodes.iter().filter(|&&node| snapshot.nodes[node].label(keys::CAPACITY_TYPE) == Some("spot")).count()
}

/// Whether a launch of an offering would add no more than `spare` to the bill beyond what the claim's cheapest does.
fn is_affordable<'b>(
    bill: &'b RunningBill,
    sources: &[usize],
    claim: &PlannedClaim,
    spare: Price,
) -> impl Fn(&InstanceType, &Offering) -> bool + use<'b> {
    let (planned, most) = (Instance::of_claim(claim), claim.offering.price + spare);
    let most_uncovered = bill.cost(sources, std::slice::from_ref(claim)) + spare;
    move |listed, offering| {
        let is_covered = |planned| bill.covers_as_well(&Instance::of_offering(listed, offering), planned);
        offering.price <= most_uncovered || (offering.price <= most && planned.as_ref().is_some_and(is_covered))
    }
}

fn keep_within(claim: &mut PlannedClaim, is_affordable: impl Fn(&InstanceType, &Offering) -> bool) {
    let kind = claim.offering.capacity_type;
    let price = |listed: &InstanceType, zone: &Text| {
        let mut offerings = listed.offerings.iter().filter(|offering| offering.available);
        offerings
            .find(|offering| offering.capacity_type == kind && offering.zone == *zone)
            .map(|offering| (offering.price, is_affordable(listed, offering)))
    };
    claim.capacity_types = vec![kind];
    let Some(first) = claim.instance_types.first().cloned() else { return };
    claim.zones.retain(|zone| price(&first, zone).is_none_or(|(_, is_affordable)| is_affordable));
    let prices = |listed: &InstanceType| claim.zones.iter().filter_map(|zone| price(listed, zone)).collect::<Vec<_>>();
    let mut types = std::mem::take(&mut claim.instance_types);
    types.retain(|listed| prices(listed).into_iter().map(|(_, is_affordable)| is_affordable).min() == Some(true));
    types.sort_by_cached_key(|listed| prices(listed).into_iter().min());
    claim.instance_types = types;
}
