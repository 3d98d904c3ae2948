//! What holds moves back after a failure. A restart forgets it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::{Cluster, ReadyCount, Workload};
use tenon_model::disruption::DisruptionReason;
use tenon_runtime::{Backoff, after};

pub(crate) const POOL_BACKOFF: Backoff = Backoff { first: Duration::from_secs(30), most: Duration::from_mins(30) };
pub(crate) const NODE_BACKOFF: Backoff = Backoff { first: Duration::from_secs(10), most: Duration::from_hours(12) };

/// The generations of a pool and of its NodeClass. An edit to either may be the cure for a failure.
pub(crate) type Generations = [Option<i64>; 2];

#[derive(Default)]
pub(crate) struct Backoffs {
    pools: BTreeMap<(String, DisruptionReason), (Penalty, Generations)>,
    /// Why each pool's last halt for a reason was called, as a clause.
    pub(crate) causes: BTreeMap<(String, DisruptionReason), String>,
    /// For each claim, that of its repairs and that of its other moves.
    claims: BTreeMap<String, [Penalty; 2]>,
    pub(crate) shortfalls: BTreeMap<Arc<Workload>, Shortfall>,
}

/// A workload that had fewer bound or Ready pods when a move was undone than before it. Until it has them again, nothing
/// shows that another eviction would not be a loss too.
pub(crate) struct Shortfall {
    /// The bound pods that it must have.
    pub(crate) bound: u32,
    pub(crate) ready: ReadyCount,
    pub(crate) since: Timestamp,
    /// The pools that make no move meanwhile, for as long as the longest halt.
    pub(crate) halted_pools: Vec<String>,
}

impl Shortfall {
    /// Whether the workload is still short, as far as its pods show.
    pub(crate) fn lasts(&self, workload: &Workload, index: &Cluster) -> bool {
        index.bound_pods(workload) < self.bound || index.ready_count(workload).is_short_of(self.ready)
    }
}

#[derive(Clone, Copy, Default)]
struct Penalty {
    failures: u32,
    until: Timestamp,
}

impl Penalty {
    fn add(&mut self, failures: u32, backoff: Backoff, now: Timestamp) {
        self.failures = self.failures.saturating_add(failures);
        self.until = after(now, backoff.after(self.failures));
    }

    fn end(self, now: Timestamp) -> Option<Timestamp> {
        Some(self.until).filter(|until| *until > now)
    }
}

/// A consolidation that has failed for hours must not delay the node's repair.
fn place(reason: DisruptionReason) -> usize {
    usize::from(reason != DisruptionReason::Unhealthy)
}

impl Backoffs {
    /// Halts a pool's moves for one reason, and says until when. Moves that fail together count once.
    pub(crate) fn halt(&mut self, pool: &str, reason: DisruptionReason, at: Generations, now: Timestamp) -> Timestamp {
        let (penalty, known) = self.pools.entry((pool.into(), reason)).or_default();
        if std::mem::replace(known, at) != at {
            *penalty = Penalty::default();
        }
        if penalty.end(now).is_none() {
            penalty.add(1, POOL_BACKOFF, now);
        }
        penalty.until
    }

    /// A success starts the count afresh, but does not lift a halt that another move has called for.
    pub(crate) fn succeed(&mut self, pool: &str, reason: DisruptionReason) {
        self.pools.entry((pool.into(), reason)).and_modify(|(penalty, _)| penalty.failures = 0);
    }

    pub(crate) fn halted_until(
        &self,
        pool: &str,
        reason: DisruptionReason,
        at: Generations,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.pools.get(&(pool.into(), reason)).filter(|(_, known)| *known == at)?.0.end(now)
    }

    /// Leaves a claim out of moves for a time, so that the pool's other nodes get their turn.
    pub(crate) fn back_off(&mut self, claim: &str, reason: DisruptionReason, failures: u32, now: Timestamp) {
        if failures > 0 {
            self.claims.entry(claim.into()).or_default()[place(reason)].add(failures, NODE_BACKOFF, now);
        }
    }

    pub(crate) fn backs_off_until(&self, claim: &str, reason: DisruptionReason, now: Timestamp) -> Option<Timestamp> {
        self.claims.get(claim)?[place(reason)].end(now)
    }

    pub(crate) fn forget_pool(&mut self, pool: &str) {
        self.pools.retain(|(name, _), _| name != pool);
        self.causes.retain(|(name, _), _| name != pool);
    }

    pub(crate) fn forget_claim(&mut self, claim: &str) {
        self.claims.remove(claim);
    }
}

#[cfg(test)]
mod tests {
    use DisruptionReason::{Drifted, Empty};

    use super::*;

    const FIRST: Generations = [Some(1), None];

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_halt_doubles_with_each_wave_that_fails_and_ends_with_an_edit() {
        let mut backoffs = Backoffs::default();
        let ends = [0, 1, 30, 90].map(|second| backoffs.halt("pool", Drifted, FIRST, at(second)).as_second());
        assert_eq!(ends, [30, 30, 90, 210]);
        assert_eq!(backoffs.halted_until("pool", Drifted, FIRST, at(100)), Some(at(210)));
        assert_eq!(backoffs.halted_until("pool", Empty, FIRST, at(100)), None);
        assert_eq!(backoffs.halted_until("pool", Drifted, [Some(1), Some(2)], at(100)), None);
        backoffs.succeed("pool", Drifted);
        assert_eq!(backoffs.halt("pool", Drifted, FIRST, at(300)), at(330));
    }
}
