//! Replays moves that are about to start, side by side, and finds each evicted pod its target.

use tenon_model::disruption::{DisruptionReason, Move, Target};
use tenon_replay::Schedulability;

use crate::blocker::Blocker;
use crate::candidates::Candidates;
use crate::evicted::Made;
use crate::what_if::{Swap, WhatIf, swap_of};

/// A move's targets, or why it must not start.
pub(crate) type Outcome = Result<Vec<Target>, Blocker>;

pub(crate) fn validate(candidates: &Candidates, moves: &[Move]) -> Vec<Outcome> {
    // Pods may have landed on the sources, and annotations been added, since the moves were planned.
    let check_sources =
        |planned: &Move| planned.remove.iter().try_for_each(|&node| check_source(candidates, planned, node));
    let mut outcomes: Vec<Outcome> = moves.iter().map(|planned| check_sources(planned).map(|()| Vec::new())).collect();
    let left = |outcomes: &[Outcome], reason: DisruptionReason| -> Vec<usize> {
        (0..moves.len()).filter(|&index| moves[index].reason == reason && outcomes[index].is_ok()).collect()
    };
    if outcomes.iter().all(Result::is_err) {
        return outcomes;
    }

    // Only a drifted or unhealthy node goes although a pending pod could start on it now.
    let mut what_if = WhatIf::with_pending(candidates, &[]);
    let before = what_if.checkpoint();
    for index in [left(&outcomes, DisruptionReason::Empty), left(&outcomes, DisruptionReason::Underutilized)].concat() {
        if !what_if.remove_unless_needed(&moves[index].remove) {
            outcomes[index] = Err(Blocker::PodsExpected);
        }
    }
    what_if.rewind(&before);

    // Each reason has its own nodes to count on, and none counts on another's sources.
    for reason in DisruptionReason::ALL {
        let indexes = left(&outcomes, reason);
        what_if.open_for(reason);
        let others = moves.iter().zip(&outcomes).filter(|(other, outcome)| other.reason != reason && outcome.is_ok());
        others.for_each(|(other, _)| what_if.close(&other.remove));
        let played: Vec<&Move> = indexes.iter().map(|&index| &moves[index]).collect();
        match reason {
            DisruptionReason::Empty => {
                // No source takes the placeholders of another.
                played.iter().for_each(|planned| what_if.close(&planned.remove));
                for (index, planned) in indexes.into_iter().zip(played) {
                    outcomes[index] = what_if.remove_unless_room_is_lost(planned).map(|()| Vec::new());
                }
            }
            _ => indexes.into_iter().zip(what_if.start_together(&played)).for_each(|(index, it)| outcomes[index] = it),
        }
    }
    outcomes
}

fn check_source(candidates: &Candidates, planned: &Move, node: usize) -> Result<(), Blocker> {
    let (cost, pdbs) = (candidates.nodes.get(node).ok_or(Blocker::Leaving)?, &candidates.input.pdbs);
    candidates.check_policy(node, planned.reason, pdbs)?;
    if planned.reason == DisruptionReason::Empty && cost.weight > 0.0 { Err(Blocker::ConsolidateAfter) } else { Ok(()) }
}

impl WhatIf<'_, '_> {
    /// Keeps pods off these nodes.
    pub(crate) fn close(&mut self, nodes: &[usize]) {
        for &node in nodes {
            if self.is_open(node) {
                self.set_schedulability(node, Schedulability::NoSchedule);
            }
        }
    }

    /// Makes the move of an empty node, unless a placeholder would be left without room.
    pub(crate) fn remove_unless_room_is_lost(&mut self, planned: &Move) -> Result<(), Blocker> {
        self.check_room_without(&planned.remove).map(|()| _ = self.make(planned))
    }

    /// Makes a move that runs beside others, which cannot count on its new nodes. Returns its targets.
    pub(crate) fn start(&mut self, planned: &Move) -> Vec<Target> {
        let made = self.make(planned);
        self.targets_of(&made)
    }

    fn targets_of(&mut self, made: &Made) -> Vec<Target> {
        made.added.clone().for_each(|added| self.set_schedulability(added, Schedulability::NoSchedule));
        made.evicted.iter().filter_map(|it| it.to_target(self.candidates, &made.added)).collect()
    }

    /// [`Self::start_together`], for moves that were each priced after those before it. Under commitments, a move may pay
    /// only because of an earlier one, so none outlasts one that fails.
    pub(crate) fn start_wave(&mut self, moves: &[Move]) -> Vec<Outcome> {
        let mut outcomes = self.start_together(&moves.iter().collect::<Vec<_>>());
        if let Some(first) = outcomes.iter().position(Result::is_err).filter(|_| self.bill.has_commitments()) {
            let failed = outcomes[first].clone();
            outcomes[first..].fill(failed);
        }
        outcomes
    }

    /// Makes those of the moves that hold beside each other.
    pub(crate) fn start_together(&mut self, moves: &[&Move]) -> Vec<Outcome> {
        let blockers = self.replay_together(moves);
        // Together they could use each other's new nodes, so the targets come from one move at a time.
        let left = moves.iter().zip(&blockers).filter(|(_, blocker)| blocker.is_none());
        left.for_each(|(planned, _)| self.close(&planned.remove));
        let start = |(planned, blocker): (&&Move, Option<Blocker>)| {
            let made = blocker.map_or_else(|| self.make_if_valid(planned), Err)?;
            Ok(self.targets_of(&made))
        };
        moves.iter().zip(blockers).map(start).collect()
    }

    /// For each move, what keeps it if it is made beside those of the others that strand no pod. Only consolidation is
    /// kept by one that is stranded.
    fn replay_together(&mut self, moves: &[&Move]) -> Vec<Option<Blocker>> {
        let mut blockers = vec![None; moves.len()];
        loop {
            let is_left = |&index: &usize| blockers[index].is_none() && moves[index].reason.is_consolidation();
            let left: Vec<usize> = (0..moves.len()).filter(is_left).collect();
            let swaps: Vec<Swap> = left.iter().map(|&index| swap_of(moves[index])).collect();
            let Some(evicted) = self.first_unplaced(&swaps) else { return blockers };
            let mut failed: Vec<_> = evicted.into_iter().filter(|it| it.target.is_none()).collect();
            failed.sort_by_key(|it| it.of);
            failed.dedup_by_key(|it| it.of);
            // The earlier ones may hold once the later have made way.
            let spared = failed.len() / 2;
            failed.into_iter().skip(spared).for_each(|it| blockers[left[it.of]] = Some(it.blocker()));
        }
    }
}
