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
mod explainer;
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

pub use tenon_model::disruption::Settings;
use tenon_model::disruption::{DisruptionInput, DisruptionReason, Move, Target};
use tenon_model::{DemandKind, PreferencePolicy, Snapshot};

pub use blocker::Blocker;
pub use drains::Drain;
pub use eligibility::{can_disrupt, check_protections, eligible_reason};
pub use explainer::PossibleMove;
pub use forecast::{Forecast, GATES, Saving};
pub use needs::{Need, Rule};
pub use order::{EVICTION_BATCH, eviction_order};
pub use search::{SearchPhase, SearchResult};
pub use wave::{Decision, Scope};

use candidates::Candidates;
use explainer::Explainer;

/// The moves to start now. The pods of nodes that are leaving must be among the snapshot's pending ones.
pub fn decide(scope: Scope, snapshot: &Snapshot, input: &DisruptionInput, settings: &Settings) -> Decision {
    wave::decide(&with_buffers(Candidates::new(snapshot, input, settings)), scope)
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

/// The move that would remove this node, alone or with other surplus nodes, or what keeps it.
pub fn explain(
    snapshot: &Snapshot,
    input: &DisruptionInput,
    settings: &Settings,
    node: usize,
) -> Result<Move, Blocker> {
    let verdict = explain_each(snapshot, input, settings, &[node]).pop();
    verdict.unwrap_or(Err(Blocker::Unowned)).map(|found| found.planned)
}

/// The same for each of several nodes. What they share is worked out once.
pub fn explain_each(
    snapshot: &Snapshot,
    input: &DisruptionInput,
    settings: &Settings,
    nodes: &[usize],
) -> Vec<Result<PossibleMove, Blocker>> {
    let candidates = with_buffers(Candidates::new(snapshot, input, settings));
    let mut explainer = Explainer::new(&candidates);
    nodes.iter().map(|&node| explainer.explain(node)).collect()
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
