//! Second tries for pods that must be together. Their first may have taken a place that cannot hold them all.

use tenon_model::{Access, Demand, Node, PlaceholderSet, Unplaced};

use super::draft::{Draft, count};
use super::passes::Passes;

/// Whether the place of one of its pods decides where the others may go.
pub(super) fn binds(demand: &Demand) -> bool {
    let attracts = |set: &PlaceholderSet| {
        let mut terms = set.pod.profile.shape.affinities.iter();
        terms.any(|term| demand.sets.iter().any(|other| term.selector.matches(&other.pod.profile.labels)))
    };
    let shares = |set: &PlaceholderSet| {
        let mut shared = set.pod.volume_needs().iter().filter(|need| !set.own_claims.contains(&need.claim));
        shared.any(|need| matches!(need.access, Access::OneNode | Access::OneZone))
    };
    demand.sets.iter().any(|set| attracts(set) || shares(set))
}

/// As [`Passes::place_on_nodes`]. If that leaves some out, the nodes that have room for all are tried alone.
pub(super) fn place_on_nodes(passes: &mut Passes<'_>, all: &[usize], may_use: impl Fn(&Node) -> bool) -> Vec<usize> {
    let before = passes.draft.clone();
    let left = passes.place_on_nodes(all, &may_use);
    if left.is_empty() || left.len() == all.len() {
        return left;
    }
    let (first_try, sum) = (std::mem::replace(&mut passes.draft, before), passes.pods.requests(all));
    if passes.place_on_nodes(all, |node| may_use(node) && node.room_for(&sum) > 0).is_empty() {
        return Vec::new();
    }
    passes.draft = first_try;
    left
}

/// Goes back to `before` and gives all the pods new nodes, if that leaves fewer out than `unplaced`. Returns those that
/// are left out either way.
pub(super) fn launch(passes: &mut Passes<'_>, before: Draft, all: &[usize], unplaced: Vec<Unplaced>) -> Vec<Unplaced> {
    if unplaced.is_empty() {
        return unplaced;
    }
    let claims = before.claims.clone();
    let first_try = std::mem::replace(&mut passes.draft, before);
    let plan = passes.plan_apart(all, &claims);
    if count(&plan.unplaced) < count(&unplaced) {
        return passes.adopt(plan);
    }
    passes.draft = first_try;
    unplaced
}
