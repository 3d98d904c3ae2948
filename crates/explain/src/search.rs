//! Finds what clashes and what to change. The scheduler is the only judge, so an explanation cannot stray from it.

use tenon_model::Reason;

use crate::constraint::Constraint;
use crate::edit::{self, Edit};
use crate::judge::Judge;
use crate::world::World;

/// More ways out than this are not worth their time.
const MOST_FIXES: usize = 3;

/// The constraints that clash, and lists of edits that each get the pod a node.
pub(crate) fn search(judge: &mut Judge, world: &World, reason: &Reason) -> (Vec<Constraint>, Vec<Vec<Edit>>) {
    let all = Constraint::all(world, reason);
    let alone = world.alone();
    // Alone, a pod would miss the pending pods that it follows and the domains of other pools.
    let is_own_fault = matches!(reason, Reason::Refused { .. } | Reason::NamedHost { .. })
        && judge.place(&alone).is_none()
        && world.shape().affinities.is_empty();
    let stage = if is_own_fault { &alone } else { world };

    let mut suspects = all.clone();
    suspects.sort_by_key(|constraint| (constraint.is_named_by(reason), !matches!(constraint, Constraint::Request(_))));
    let innocent = most(&suspects, &mut |lifted| judge.place(&without(stage, lifted)).is_none());
    let clash: Vec<_> = all.iter().filter(|constraint| !innocent.contains(constraint)).cloned().collect();

    let singles = clash.iter().filter_map(|one| edits(judge, world, std::slice::from_ref(one)));
    let mut fixes: Vec<_> = singles.take(MOST_FIXES).collect();
    if fixes.is_empty() {
        fixes.extend(fewest_edits(judge, world, &all));
    }
    (clash, fixes)
}

/// For a pod with several things wrong: gives up everything, and takes back as much as leaves it its node.
fn fewest_edits(judge: &mut Judge, world: &World, all: &[Constraint]) -> Option<Vec<Edit>> {
    let dearest_first: Vec<_> = all.iter().rev().filter(|constraint| edit::is_editable(constraint)).cloned().collect();
    let rest =
        |kept: &[Constraint]| dearest_first.iter().rev().filter(|it| !kept.contains(it)).cloned().collect::<Vec<_>>();
    judge.place(&without(world, &dearest_first))?;
    let kept = most(&dearest_first, &mut |kept| judge.place(&without(world, &rest(kept))).is_some());
    edits(judge, world, &rest(&kept))
}

/// An edit for each constraint, each as small as it can be while those after it are still lifted.
fn edits(judge: &mut Judge, world: &World, constraints: &[Constraint]) -> Option<Vec<Edit>> {
    let (mut world, mut edits) = (world.clone(), Vec::new());
    for (index, constraint) in constraints.iter().enumerate() {
        let mut place = |world: &World| judge.place(&without(world, &constraints[index + 1..]));
        let (edited, edit) = edit::smallest(constraint, &world, &mut place)?;
        place(&edited)?;
        world = edited;
        edits.push(edit);
    }
    (!edits.is_empty()).then_some(edits)
}

fn without(world: &World, constraints: &[Constraint]) -> World {
    let mut world = world.clone();
    constraints.iter().for_each(|constraint| constraint.lift(&mut world));
    world
}

/// A part of `items` for which `holds` is true and to which none can be added, earlier items first. Whole runs are tried
/// before their halves, since few items matter.
fn most<T: Clone>(items: &[T], holds: &mut impl FnMut(&[T]) -> bool) -> Vec<T> {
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
    fn as_many_are_taken_as_can_be_and_the_earlier_of_two_rivals() {
        let mut holds = |taken: &[u8]| !(taken.contains(&7) || (taken.contains(&2) && taken.contains(&5)));
        assert_eq!(super::most(&[1, 2, 3, 4, 5, 6, 7, 8], &mut holds), [1, 2, 3, 4, 6, 8]);
    }
}
