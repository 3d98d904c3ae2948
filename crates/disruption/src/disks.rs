//! Keeps the price of disks from moving a node that was planned without it, as an upgrade would otherwise do.

use tenon_model::disruption::offering_of;
use tenon_model::{PlannedClaim, Price};

use crate::candidates::Candidates;

impl Candidates<'_> {
    /// What a move saves in the disks of such nodes. It must save so much more than it would have to.
    pub(crate) fn uncounted_disks(&self, sources: &[usize], claims: &[PlannedClaim]) -> Price {
        let disks = |&node: &usize| {
            let (pool, _) = self.pool_of(node)?;
            Some(offering_of(&*self.snapshot.nodes[node], &pool.catalog)?.parts().disks)
        };
        let uncounted = sources.iter().filter(|&&node| self.input.nodes[node].is_planned_without_disks);
        let uncounted: Price = uncounted.filter_map(disks).sum();
        if uncounted == Price::ZERO {
            return uncounted;
        }
        let before: Price = sources.iter().filter_map(disks).sum();
        let after: Price = claims.iter().map(|claim| claim.offering.parts().disks).sum();
        uncounted.min(before.saturating_sub(after))
    }
}
