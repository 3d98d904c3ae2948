//! Finds the move that would remove one node, or what keeps that node.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_model::disruption::{DisruptionReason, Move};

use crate::blocker::Blocker;
use crate::candidates::Candidates;
use crate::replacement::ReplacementPlanner;
use crate::replacer::Replacer;
use crate::search::{Effort, consolidate};
use crate::what_if::WhatIf;

/// The search among the surplus nodes ends after this much work, about a second, once it has found a move.
const MERGE_WORK: usize = 60_000_000;

/// A move that nothing blocks.
#[derive(Clone, Debug)]
pub struct PossibleMove {
    /// The move.
    pub planned: Move,
    /// How much longer it waits before it starts, in a cluster that goes on changing.
    pub longest_wait: Duration,
}

/// Each attempt is taken back, so one replay for each reason serves every node. It is made when it is first needed.
pub(crate) struct Explainer<'s, 'a> {
    candidates: &'s Candidates<'a>,
    with_pending: Option<WhatIf<'s, 'a>>,
    consolidations: BTreeMap<DisruptionReason, (WhatIf<'s, 'a>, ReplacementPlanner)>,
    replacers: BTreeMap<DisruptionReason, Replacer<'s, 'a>>,
    surplus_moves: Option<Vec<Move>>,
}

impl<'s, 'a> Explainer<'s, 'a> {
    pub(crate) fn new(candidates: &'s Candidates<'a>) -> Self {
        Self {
            candidates,
            with_pending: None,
            consolidations: BTreeMap::new(),
            replacers: BTreeMap::new(),
            surplus_moves: None,
        }
    }

    /// If no reason gives a move, what blocks the first.
    pub(crate) fn explain(&mut self, node: usize) -> Result<PossibleMove, Blocker> {
        let (candidates, mut first) = (self.candidates, None);
        candidates.nodes.get(node).ok_or(Blocker::Unowned)?;
        for reason in candidates.reasons(node).filter(|reason| candidates.owner(node, *reason).is_some()) {
            match self.attempt(node, reason) {
                Ok(planned) => return Ok(PossibleMove { longest_wait: candidates.longest_wait(&planned), planned }),
                Err(blocker) => _ = first.get_or_insert(blocker),
            }
        }
        Err(first.unwrap_or(Blocker::Unowned))
    }

    fn attempt(&mut self, node: usize, reason: DisruptionReason) -> Result<Move, Blocker> {
        let (candidates, pdbs) = (self.candidates, &self.candidates.input.pdbs);
        candidates.check_eligible(node, reason, pdbs)?;
        if reason == DisruptionReason::Empty {
            let with_pending = self.with_pending.get_or_insert_with(|| WhatIf::with_pending(candidates, &[]));
            if with_pending.is_needed_by_pending(&[node]) {
                return Err(Blocker::PodsExpected);
            }
        }
        let found = match self.move_of(&[node], reason) {
            Err(alone)
                if reason == DisruptionReason::Underutilized && candidates.input.nodes[node].has_last_resort_taint =>
            {
                self.check_budgets(&[node], reason)?;
                // The search tries few orders of arrival, and counts on its earlier moves.
                self.merged_with(node).and_then(|sources| self.move_of(&sources, reason).ok()).ok_or(alone)
            }
            alone => alone,
        }?;
        self.check_budgets(&found.remove, reason).map(|()| found)
    }

    /// Only a consolidation has more than one source.
    fn move_of(&mut self, sources: &[usize], reason: DisruptionReason) -> Result<Move, Blocker> {
        let candidates = self.candidates;
        let what_if = || WhatIf::new(candidates, reason);
        if let (&[node], false) = (sources, reason.is_consolidation()) {
            let replacer = self.replacers.entry(reason).or_insert_with(|| Replacer::new(what_if(), reason));
            return replacer.attempt(node, &candidates.input.pdbs);
        }
        let both = || (what_if(), ReplacementPlanner::new(candidates));
        let (what_if, planner) = self.consolidations.entry(reason).or_insert_with(both);
        planner.attempt(what_if, sources, reason)
    }

    fn check_budgets(&self, sources: &[usize], reason: DisruptionReason) -> Result<(), Blocker> {
        let counted = sources.iter().filter(|&&node| self.candidates.needs_budget(node));
        let mut owners = counted.filter_map(|&node| self.candidates.owner(node, reason));
        let spent = owners.find(|(_, rules)| rules.allowed_disruptions.free(reason) == 0);
        spent.map_or(Ok(()), |(pool, _)| Err(Blocker::Budget { pool: pool.name.clone(), reason }))
    }

    /// The sources of the merge that a surplus node waits for.
    fn merged_with(&mut self, node: usize) -> Option<Vec<usize>> {
        let (candidates, reason) = (self.candidates, DisruptionReason::Underutilized);
        let is_surplus = |node: &usize| candidates.input.nodes[*node].has_last_resort_taint;
        let moves = self.surplus_moves.get_or_insert_with(|| {
            let nodes: Vec<usize> = candidates.eligible(reason).into_iter().filter(is_surplus).collect();
            let (mut what_if, mut planner) = (WhatIf::new(candidates, reason), ReplacementPlanner::new(candidates));
            consolidate(&mut what_if, &mut planner, &nodes, Effort { enough: MERGE_WORK, exact_until: None }).moves
        });
        moves.iter().map(|found| &found.remove).find(|sources| sources.len() > 1 && sources.contains(&node)).cloned()
    }
}
