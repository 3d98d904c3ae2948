//! The search for moves that `plan --consolidate` and `report` share.

use tenon_check::Fault;
use tenon_cluster::Timers;
use tenon_disruption::{Forecast, SearchResult, Settings};
use tenon_model::Snapshot;
use tenon_model::disruption::DisruptionInput;

use crate::input::Input;
use crate::output;
use crate::prices;
use crate::scheduling::SchedulingArgs;

/// The input as a search sees it.
pub(crate) struct Consolidation {
    snapshot: Snapshot,
    untimed: DisruptionInput,
    present: DisruptionInput,
    settings: Settings,
}

impl Consolidation {
    /// No move may launch or remove a node whose price is a guess, since what it saves would be one too.
    pub(crate) fn of(input: &Input, scheduling: &SchedulingArgs) -> Self {
        let mut untimed = input.disruption_input(Timers::Ignored);
        for (node, candidate) in input.snapshot.nodes.iter().zip(&mut untimed.nodes) {
            if !prices::guesses_of_node(input, node).is_empty() {
                candidate.back_off = Some("its price is a guess".into());
            }
        }
        let (snapshot, present) = (prices::without_guesses(&input.snapshot), input.disruption_input(Timers::Heeded));
        Self { snapshot, untimed, present, settings: scheduling.disruption() }
    }

    pub(crate) fn search(&self) -> SearchResult {
        tenon_disruption::consolidate(&self.snapshot, &self.untimed, &self.settings)
    }

    pub(crate) fn check(&self, search: &SearchResult) -> Vec<Fault> {
        tenon_check::check_later_moves(&self.snapshot, &self.untimed, &self.settings, &search.moves)
    }

    pub(crate) fn forecast(&self) -> Forecast<'_> {
        Forecast { snapshot: &self.snapshot, untimed: &self.untimed, present: &self.present, settings: &self.settings }
    }
}

/// Without this, a saving of nothing would look like a verdict on the cluster.
pub(crate) fn tell_of_reach(input: &Input, search: &SearchResult) {
    let mut nodes = input.snapshot.nodes.iter().filter(|node| input.has_node(node)).peekable();
    if nodes.peek().is_some() && nodes.all(|node| node.pool.is_none()) {
        output::note("no node belongs to a NodePool; --adopt NODEPOOL shows what Tenon would save if they did");
    }
    if search.cut_short.is_some() {
        output::note("the search for moves reached its limit of work, so there may be more to save");
    }
}
