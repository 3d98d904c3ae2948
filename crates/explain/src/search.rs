//! Finds what clashes and what to change. Every trial is a real plan, so an explanation cannot stray from the
//! scheduler.

use tenon_model::Reason;

use crate::constraint::Constraint;
use crate::edit::{self, Edit};
use crate::trial_cluster::TrialCluster;
use crate::trial_planner::TrialPlanner;

/// More fixes than this are not worth their time.
const MOST_FIXES: usize = 3;
/// Where more pods than this compete for a limit, any edit of one of them only changes which are left out.
const MANY_PODS: usize = 100;

/// The constraints that clash, and lists of edits that each get the pod a node.
pub(crate) fn search(
    planner: &mut TrialPlanner,
    cluster: &TrialCluster,
    reason: &Reason,
) -> (Vec<Constraint>, Vec<Vec<Edit>>) {
    let all = Constraint::all(cluster, reason);
    let alone = cluster.alone();
    let is_the_limit = |it: &&Constraint| matches!(it, Constraint::Limit(_)) && it.is_named_by(reason);
    let limit: Vec<_> = all.iter().filter(is_the_limit).cloned().collect();
    // Pools compete for a cap too, and a cheaper pool takes the room of another.
    let is_cap = |it: &Constraint| matches!(it, Constraint::Limit(limit) if limit.id.is_cap());
    if !limit.is_empty()
        && (cluster.snapshot.pending.len() > MANY_PODS || limit.iter().any(is_cap))
        && planner.place(&alone).is_some()
        && let Some(fix) = edits(planner, cluster, &limit)
    {
        return (limit, vec![fix]);
    }

    // Alone, a pod would miss the pending pods that it follows and the domains of other pools.
    let fails_alone = matches!(reason, Reason::Refused { .. } | Reason::NamedHost { .. })
        && planner.place(&alone).is_none()
        && cluster.shape().affinities.is_empty();
    let base = if fails_alone { &alone } else { cluster };

    // Remove all that can go while the pod still has no node. What is left is the clash.
    let mut ordered = all.clone();
    ordered.sort_by_key(|constraint| (constraint.is_named_by(reason), !matches!(constraint, Constraint::Request(_))));
    let irrelevant = maximal_subset(&ordered, &mut |relaxed| planner.place(&without(base, relaxed)).is_none());
    let clash: Vec<_> = all.iter().filter(|constraint| !irrelevant.contains(constraint)).cloned().collect();

    // Most often one edit is enough.
    let singles = clash.iter().filter_map(|one| edits(planner, cluster, std::slice::from_ref(one)));
    let mut fixes: Vec<_> = singles.take(MOST_FIXES).collect();
    if fixes.is_empty() {
        fixes.extend(fewest_edits(planner, cluster, &all));
    }
    (clash, fixes)
}

/// For a pod with several things wrong: gives up everything, and takes back as much as leaves it its node.
fn fewest_edits(planner: &mut TrialPlanner, cluster: &TrialCluster, all: &[Constraint]) -> Option<Vec<Edit>> {
    let hardest_first: Vec<_> = all.iter().rev().filter(|constraint| edit::is_editable(constraint)).cloned().collect();
    let rest =
        |kept: &[Constraint]| hardest_first.iter().rev().filter(|it| !kept.contains(it)).cloned().collect::<Vec<_>>();
    planner.place(&without(cluster, &hardest_first))?;
    let kept = maximal_subset(&hardest_first, &mut |kept| planner.place(&without(cluster, &rest(kept))).is_some());
    edits(planner, cluster, &rest(&kept))
}

/// An edit for each constraint, each as small as it can be while those after it are still removed.
fn edits(planner: &mut TrialPlanner, cluster: &TrialCluster, constraints: &[Constraint]) -> Option<Vec<Edit>> {
    let (mut cluster, mut edits) = (cluster.clone(), Vec::new());
    for (index, constraint) in constraints.iter().enumerate() {
        let mut place = |cluster: &TrialCluster| planner.place(&without(cluster, &constraints[index + 1..]));
        let (edited, edit) = edit::smallest(constraint, &cluster, &mut place)?;
        place(&edited)?;
        cluster = edited;
        edits.push(edit);
    }
    (!edits.is_empty()).then_some(edits)
}

fn without(cluster: &TrialCluster, constraints: &[Constraint]) -> TrialCluster {
    let mut cluster = cluster.clone();
    constraints.iter().for_each(|constraint| constraint.remove_from(&mut cluster));
    cluster
}

/// A part of `items` for which `holds` is true and to which none can be added, earlier items first. Whole runs are tried
/// before their halves, since few items matter.
fn maximal_subset<T: Clone>(items: &[T], holds: &mut impl FnMut(&[T]) -> bool) -> Vec<T> {
    let (mut taken, mut runs) = (Vec::new(), vec![items]);
    while let Some(run) = runs.pop() {
        let more = [&taken[..], run].concat();
        if holds(&more) {
            taken = more;
        } else if run.len() > 1 {
            let (first, second) = run.split_at(run.len() / 2);
            runs.extend([second, first]);
        }
    }
    taken
}

#[cfg(test)]
mod tests {
    #[test]
    fn as_many_are_taken_as_can_be_and_the_earlier_of_two_that_conflict() {
        let mut holds = |taken: &[u8]| !(taken.contains(&7) || (taken.contains(&2) && taken.contains(&5)));
        assert_eq!(super::maximal_subset(&[1, 2, 3, 4, 5, 6, 7, 8], &mut holds), [1, 2, 3, 4, 6, 8]);
    }
}
