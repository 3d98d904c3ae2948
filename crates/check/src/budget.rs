//! What claims draw on together: limits and the slots of reservations. The claims that come after the
//! budget is spent are the ones at fault.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Limit, LimitId, Node, NodeStage, PlannedClaim, Quantity, ReservationMode, Settings, Snapshot};

use crate::fault::{Fault, Violation};
use crate::placements::{NewNode, Placements};

pub(crate) fn faults(placements: &Placements, settings: &Settings) -> Vec<Fault> {
    let claims = placements.claims.iter().map(|new| new.claim);
    let mut usage = Usage::new(placements.snapshot, claims, |node| node.stage != NodeStage::Leaving);
    let mut slots = slots_about_to_be_taken(placements.snapshot);
    placements
        .judge_claims(|new| [usage.admit(new), has_a_slot(new, &mut slots, settings), reserves_only_when_pinned(new)])
}

/// What counts against the limits that some claims may draw on.
pub(crate) struct Usage<'a> {
    caps: &'a [Arc<Limit>],
    /// Those of each of the claims' pools.
    own_limits: FxHashMap<&'a str, Vec<Arc<Limit>>>,
    used: FxHashMap<LimitId, Quantity>,
}

impl<'a> Usage<'a> {
    /// Every node counts against caps, and those that `is_counted` picks against their pools' own limits.
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        claims: impl Iterator<Item = &'a PlannedClaim>,
        is_counted: fn(&Node) -> bool,
    ) -> Self {
        let mut usage = Self { caps: &snapshot.caps, own_limits: FxHashMap::default(), used: FxHashMap::default() };
        for claim in claims {
            usage.own_limits.entry(&claim.pool.name).or_insert_with(|| claim.pool.own_limits().collect());
        }
        let is_needed = usage.own_limits.values().any(|own| !own.is_empty() || !usage.caps.is_empty());
        for node in if is_needed { &snapshot.nodes[..] } else { &[] } {
            let own = if is_counted(node) { usage.own_charges(node) } else { Vec::new() };
            own.iter().chain(&node.cap_charges).for_each(|(limit, amount)| usage.add(limit, *amount));
        }
        usage
    }

    fn own_charges(&self, node: &Node) -> Vec<(LimitId, Quantity)> {
        let limits = node.pool.as_deref().and_then(|pool| self.own_limits.get(pool)).into_iter().flatten();
        limits.map(|limit| (limit.id.clone(), node.charge(&limit.id))).collect()
    }

    fn add(&mut self, limit: &LimitId, amount: Quantity) {
        let used = self.used.entry(limit.clone()).or_default();
        *used = *used + amount;
    }

    /// Gives a node's room under its pool's own limits to replacements.
    pub(crate) fn lend(&mut self, node: &Node) {
        self.own_charges(node).iter().for_each(|(limit, amount)| self.add(limit, Quantity::ZERO - *amount));
    }

    /// Counts the claim, unless one of its options would pass a limit.
    pub(crate) fn admit(&mut self, new: &NewNode) -> Option<Violation> {
        let limits = self.own_limits.get(&*new.claim.pool.name).into_iter().flatten().chain(self.caps);
        let charges: Vec<_> = limits.map(|limit| (limit.clone(), largest_charge(new, limit))).collect();
        let passes = |(limit, charge): &&(Arc<Limit>, Quantity)| {
            *charge > Quantity::ZERO && self.used.get(&limit.id).copied().unwrap_or_default() + *charge > limit.most
        };
        if let Some((limit, _)) = charges.iter().find(passes) {
            return Some(Violation::Limit(limit.clone()));
        }
        charges.iter().for_each(|(limit, charge)| self.add(&limit.id, *charge));
        None
    }
}

fn largest_charge(new: &NewNode, limit: &Limit) -> Quantity {
    let charges = new.types.iter().flat_map(|option| {
        let nodes = option.possible_nodes().zip(&option.offerings);
        let selected = nodes.filter(|(node, _)| limit.selects(Some(&new.claim.pool.name), node));
        selected.map(|(_, offering)| limit.id.measure.of(&option.instance_type.capacity, offering.list_price()))
    });
    charges.max().unwrap_or_default()
}

pub(crate) fn slots_about_to_be_taken(snapshot: &Snapshot) -> FxHashMap<&str, u64> {
    let mut taken = FxHashMap::default();
    for id in snapshot.nodes.iter().filter_map(|node| node.pending_reservation.as_deref()) {
        *taken.entry(id).or_default() += 1;
    }
    taken
}

pub(crate) fn has_a_slot<'a>(
    new: &NewNode<'a>,
    taken: &mut FxHashMap<&'a str, u64>,
    settings: &Settings,
) -> Option<Violation> {
    let reservation = new.claim.offering.reservation.as_ref()?;
    let taken = taken.entry(&reservation.id).or_default();
    *taken += 1;
    let is_refused = settings.reservations == ReservationMode::Off || *taken > u64::from(reservation.free);
    is_refused.then(|| Violation::Overdrawn(reservation.id.clone()))
}

fn reserves_only_when_pinned(new: &NewNode) -> Option<Violation> {
    let mut offerings = new.types.iter().flat_map(|option| &option.offerings);
    (!new.is_pinned() && offerings.any(|offering| offering.reservation.is_some()))
        .then_some(Violation::LooseReservation)
}
