//! What is left of limits and of reservations as moves are made.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    Limit, Limits, Node, PlannedClaim, PoolRefusal, Quantity, Reason, Refusal, Snapshot, Usage, UsageKind,
};

use crate::blocker::Blocker;

/// The nodes that count against their pool's own limits. The source of a move lends its room to replacements.
const COUNTED: [UsageKind; 2] = [UsageKind::Staying, UsageKind::Launching];

/// The usage of only those pools that have limits, since it is copied for each move that is tried.
#[derive(Clone)]
pub(crate) struct LimitedUsage(pub(crate) Usage);

impl LimitedUsage {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        let limited = snapshot.pools.iter().filter(|pool| pool.limits != Limits::default());
        let pools: BTreeMap<_, _> = limited
            .map(|pool| (pool.name.clone(), snapshot.usage.pools.get(&pool.name).cloned().unwrap_or_default()))
            .collect();
        let (caps, pending_slots) = (snapshot.usage.caps.clone(), snapshot.usage.pending_slots.clone());
        let mut usage = Usage { pools, caps, pending_slots };
        // The scheduler would count these.
        snapshot.nodes.iter().filter(|node| node.in_move).for_each(|node| usage.lend(node));
        Self(usage)
    }

    pub(crate) fn add(&mut self, mut node: Node) {
        node.pool.take_if(|pool| !self.0.pools.contains_key(pool));
        self.0.add(&node);
    }

    /// For a node that still runs while its replacements start.
    pub(crate) fn lend(&mut self, node: &Node) {
        self.0.lend(node);
    }

    /// For one that has gone by then.
    pub(crate) fn remove(&mut self, node: &Node) {
        self.0.remove(node);
    }

    /// Adds `node`, which stands for the claim, and fails if a limit or its reservation had no room for it.
    pub(crate) fn admit(&mut self, claim: &PlannedClaim, node: Node, caps: &[Arc<Limit>]) -> Result<(), Blocker> {
        let limits = claim.pool.own_limits().chain(caps.iter().cloned());
        let drawn_on: Vec<_> = limits.filter(|limit| node.charge(&limit.id) > Quantity::ZERO).collect();
        self.add(node);
        let taken = |id| self.0.pending_slots.get(id).copied().unwrap_or(0);
        let has_slot = claim.offering.reservation.as_ref().is_none_or(|it| taken(&it.id) <= it.free);
        let pool = claim.pool.name.clone();
        match drawn_on.into_iter().find(|limit| self.0.against(&limit.id, &COUNTED) > limit.most) {
            None if has_slot => Ok(()),
            Some(cap) if cap.id.is_cap() => {
                let nearest = PoolRefusal { pool, refusal: Refusal::Limit(cap) };
                Err(Blocker::NoReplacement(Reason::Refused { nearest, others: 0 }.into()))
            }
            _ => Err(Blocker::Limit(pool)),
        }
    }
}
