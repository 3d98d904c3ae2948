//! Decides which nodes to remove or replace. It is pure: the time is already folded into its input.
//!
//! Evicted pods come back as new pods that nothing can steer, so a move is made only if kube-scheduler, replayed in
//! several orders, finds each of them a place. The replay counts on whoever makes a move to do three things:
//! - evict in [`eviction_order`];
//! - put the last-resort taint on the nodes in [`Decision::next`], so that pods avoid them;
//! - put it on the new nodes of a consolidating move too until that is over. They then get only the pods that fit
//!   nowhere else, which are those that they were planned for.

mod bill;
mod blocker;
mod candidates;
mod disks;
mod drains;
mod eligibility;
mod evicted;
mod forecast;
mod freed_slot;
mod kept_room;
mod limits;
mod needs;
mod order;
mod parallel;
mod partitions;
mod patience;
mod preferences;
mod price_floor;
mod replacement;
mod replacer;
mod savings;
mod search;
mod static_room;
mod validation;
mod wave;
mod what_if;

use std::time::Duration;

pub use tenon_model::disruption::Settings;
use tenon_model::disruption::{DisruptionInput, DisruptionReason, Move, Target};
use tenon_model::{DemandKind, PreferencePolicy, Snapshot};

pub use blocker::Blocker;
pub use drains::Drain;
pub use eligibility::{can_disrupt, check_protections, eligible_reason};
pub use forecast::{Forecast, GATES, Saving};
pub use needs::{Need, Rule};
pub use order::eviction_order;
pub use search::{SearchPhase, SearchResult};
pub use wave::{Decision, Scope};

use candidates::Candidates;
use replacement::ReplacementPlanner;
use replacer::Replacer;
use what_if::WhatIf;

/// The moves to start now. The pods of nodes that are leaving must be among the snapshot's pending ones.
pub fn decide(scope: Scope, snapshot: &Snapshot, input: &DisruptionInput, settings: &Settings) -> Decision {
    wave::decide(&with_buffers(Candidates::new(snapshot, input, settings)), scope)
}

/// How much longer a move that has been found waits before it starts, in a cluster that goes on changing.
pub fn longest_wait(snapshot: &Snapshot, input: &DisruptionInput, settings: &Settings, planned: &Move) -> Duration {
    Candidates::new(snapshot, input, settings).longest_wait(planned)
}

/// The moves that, one after another, reach the cheapest cluster that is found. Drift and repair are left aside.
pub fn consolidate(snapshot: &Snapshot, input: &DisruptionInput, settings: &Settings) -> SearchResult {
    let candidates = with_buffers(Candidates::new(snapshot, input, settings));
    let empty = wave::empty_moves(&candidates);
    let mut result = parallel::consolidate(&candidates, &empty, &candidates.eligible(DisruptionReason::Underutilized));
    result.moves.splice(..0, empty);
    result
}

/// Checks again the moves whose sources have been closed to new pods. For each, its targets or what now keeps it.
///
/// The snapshot must show the sources as they were before the moves: untainted, not in a move and with their pods.
/// Budgets and halts are not judged again. Only a consolidation is refused for a pod that has no place.
pub fn validate(
    snapshot: &Snapshot,
    input: &DisruptionInput,
    settings: &Settings,
    moves: &[Move],
) -> Vec<Result<Vec<Target>, Blocker>> {
    validation::validate(&Candidates::new(snapshot, input, settings), moves)
}

/// Where kube-scheduler would put the pods that each drain has yet to evict, if the drains ran side by side now.
///
/// A strict drain that could leave a pod pending in any order of arrival, its own or another's, gets a target without a
/// destination.
pub fn replay_drains(snapshot: &Snapshot, input: &DisruptionInput, drains: &[Drain]) -> Vec<Vec<Target>> {
    let mut settings = Settings::default();
    settings.scheduling.preferences = PreferencePolicy::Ignore;
    drains::replay(&Candidates::new(snapshot, input, &settings), drains)
}

/// The move that would remove this node alone, or what keeps it.
pub fn explain(
    snapshot: &Snapshot,
    input: &DisruptionInput,
    settings: &Settings,
    node: usize,
) -> Result<Move, Blocker> {
    let candidates = with_buffers(Candidates::new(snapshot, input, settings));
    candidates.nodes.get(node).ok_or(Blocker::Unowned)?;
    let attempt = |reason: DisruptionReason| {
        candidates.check_eligible(node, reason, &input.pdbs)?;
        if reason == DisruptionReason::Empty && WhatIf::with_pending(&candidates, &[]).is_needed_by_pending(&[node]) {
            return Err(Blocker::PodsExpected);
        }
        let mut what_if = WhatIf::new(&candidates, reason);
        let found = match reason.is_consolidation() {
            true => ReplacementPlanner::new(&candidates).attempt(&mut what_if, &[node], reason),
            false => Replacer::new(what_if, reason).attempt(node, &input.pdbs),
        }?;
        let owner = candidates.owner(node, reason).filter(|_| candidates.needs_budget(node));
        let spent = owner.filter(|(_, rules)| rules.allowed_disruptions.free(reason) == 0);
        spent.map_or(Ok(found), |(pool, _)| Err(Blocker::Budget { pool: pool.name.clone(), reason }))
    };
    candidates
        .reasons(node)
        .filter(|reason| candidates.owner(node, *reason).is_some())
        .map(attempt)
        .reduce(|first, next| first.or_else(|blocker| next.or(Err(blocker))))
        .unwrap_or(Err(Blocker::Unowned))
}

/// Marks the nodes that buffers keep, so that the search looks for cheaper ones in their place.
fn with_buffers(mut candidates: Candidates<'_>) -> Candidates<'_> {
    if candidates.snapshot.demand.iter().any(|demand| demand.id.kind == DemandKind::Buffer) {
        for node in wave::needless_nodes(&candidates).1 {
            candidates.nodes.get_mut(node).into_iter().for_each(|cost| cost.keeps_buffer = true);
        }
    }
    candidates
}
