//! Finds the move that would remove one node alone, or what keeps that node.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_model::disruption::{DisruptionReason, Move};

use crate::blocker::Blocker;
use crate::candidates::Candidates;
use crate::replacement::ReplacementPlanner;
use crate::replacer::Replacer;
use crate::what_if::WhatIf;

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
}

impl<'s, 'a> Explainer<'s, 'a> {
    pub(crate) fn new(candidates: &'s Candidates<'a>) -> Self {
        Self { candidates, with_pending: None, consolidations: BTreeMap::new(), replacers: BTreeMap::new() }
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
        let what_if = || WhatIf::new(candidates, reason);
        let found = if reason.is_consolidation() {
            let both = || (what_if(), ReplacementPlanner::new(candidates));
            let (what_if, planner) = self.consolidations.entry(reason).or_insert_with(both);
            planner.attempt(what_if, &[node], reason)
        } else {
            self.replacers.entry(reason).or_insert_with(|| Replacer::new(what_if(), reason)).attempt(node, pdbs)
        }?;
        let owner = candidates.owner(node, reason).filter(|_| candidates.needs_budget(node));
        let spent = owner.filter(|(_, rules)| rules.allowed_disruptions.free(reason) == 0);
        spent.map_or(Ok(found), |(pool, _)| Err(Blocker::Budget { pool: pool.name.clone(), reason }))
    }
}
