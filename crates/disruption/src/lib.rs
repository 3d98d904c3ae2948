//! Decides which nodes to remove or replace. It is pure: the time is already folded into its input.
//!
//! Evicted pods come back as new pods that nothing can steer, so a move is made only if kube-scheduler, replayed in
//! several orders, finds each of them a place. Two things improve those odds, and whoever makes a move must do both:
//! evict in [`eviction_order`], and mark the nodes in [`Decision::next`] so that pods avoid them.

mod budget;
mod fleet;
mod keep;
mod order;
mod sandbox;
mod search;
mod survey;
mod wave;
mod wishes;
mod worth;

use tenon_model::{PlannedClaim, Price, Snapshot};

pub use budget::{Allowance, Budget, BudgetError};
pub use fleet::{Cause, Fleet, Guard, Guarded, Policy, Rules, Tenant, Tenure, price_of};
pub use keep::Keep;
pub use order::eviction_order;

use sandbox::Sandbox;
use survey::Survey;

/// The operator's choices that shape moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// For new nodes.
    pub scheduling: tenon_model::Settings,
    /// What a move must save for each pod that it evicts.
    pub eviction_cost: Price,
    /// Whether spot nodes may be swapped for other spot nodes.
    pub spot_to_spot: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let eviction_cost = Price::from_nanos(3_000_000);
        Self { scheduling: tenon_model::Settings::default(), eviction_cost, spot_to_spot: false }
    }
}

/// Some nodes go, and others may come for their pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// Why.
    pub cause: Cause,
    /// Indexes into the snapshot's nodes, in the order in which they are drained.
    pub remove: Vec<usize>,
    /// The nodes to launch first. They list no pods, since kube-scheduler decides who goes where. Unless the cause is
    /// drift, the move pays whichever of their options are launched.
    pub launch: Vec<PlannedClaim>,
    /// What it saves at the cheapest options; zero if it costs more.
    pub saving: Price,
    /// The pods that it evicts, daemons apart.
    pub evictions: usize,
}

/// What to do now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// Moves that can run side by side, within every budget.
    pub moves: Vec<Move>,
    /// The nodes that later moves will remove, in order. These, and no others, should be marked with a
    /// `PreferNoSchedule` taint, or pods would be evicted onto them and then evicted again.
    pub next: Vec<usize>,
}

/// The moves to start now. The pods of nodes that are leaving must be among the snapshot's pending ones.
pub fn decide(snapshot: &Snapshot, fleet: &Fleet, settings: &Settings) -> Decision {
    wave::decide(&Survey::new(snapshot, fleet, settings))
}

/// The moves that, one after another, reach the cheapest cluster that is found. Drift is left aside.
pub fn consolidate(snapshot: &Snapshot, fleet: &Fleet, settings: &Settings) -> Vec<Move> {
    /// Some seconds of work.
    const WHOLE: usize = 250_000_000;
    let survey = Survey::new(snapshot, fleet, settings);
    let (mut moves, mut sandbox) = (wave::empty_moves(&survey), Sandbox::new(&survey, false));
    moves.iter().for_each(|made| _ = sandbox.make(made));
    moves.extend(search::consolidate(&survey, &mut sandbox, &wave::candidates(&survey, Cause::Underutilized), WHOLE));
    moves
}

/// A second look at a move whose nodes have been closed to new pods but are not yet leaving: whether a pod that has
/// landed since protects one of them, and whether all their pods still have a place. Budgets are not judged again.
pub fn confirm(snapshot: &Snapshot, fleet: &Fleet, settings: &Settings, planned: &Move) -> Result<(), Keep> {
    let survey = Survey::new(snapshot, fleet, settings);
    for &node in &planned.remove {
        survey.nodes.get(node).ok_or(Keep::Leaving)?;
        match survey.bar(node, planned.cause, &survey.allowed()) {
            Ok(()) | Err(Keep::Budget { .. }) => {}
            Err(keep) => return Err(keep),
        }
    }
    match planned.cause {
        Cause::Empty if survey.weight(&planned.remove) > 0.0 => Err(Keep::Restless),
        Cause::Empty | Cause::Drifted => Ok(()),
        Cause::Underutilized => Sandbox::new(&survey, false).confirm(&planned.remove, &planned.launch),
    }
}

/// The move that would remove this node alone, or what keeps it.
pub fn explain(snapshot: &Snapshot, fleet: &Fleet, settings: &Settings, node: usize) -> Result<Move, Keep> {
    let survey = Survey::new(snapshot, fleet, settings);
    survey.nodes.get(node).ok_or(Keep::Unowned)?;
    let attempt = |cause: Cause| {
        survey.bar(node, cause, &survey.allowed())?;
        let found = Sandbox::new(&survey, cause == Cause::Drifted).attempt(&[node], cause)?;
        let spent = survey.pool_of(node).filter(|(_, rules)| rules.allowance.free(cause) == 0);
        spent.map_or(Ok(found), |(pool, _)| Err(Keep::Budget { pool: pool.name.clone(), cause }))
    };
    survey
        .causes(node)
        .map(attempt)
        .reduce(|first, next| first.or_else(|keep| next.or(Err(keep))))
        .unwrap_or(Err(Keep::Unowned))
}
