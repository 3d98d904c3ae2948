//! Puts a pool's consolidation off while it launches nodes for pending pods, since its pods have yet to settle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::disruption::{Candidate, DisruptionReason};
use tenon_model::{Node, NodeStage, PodSource, Text};
use tenon_runtime::after;

use crate::state::decision_input::DecisionInput;

/// A pool that is launching nodes all the time must still be consolidated.
pub(super) const LONGEST: Duration = Duration::from_secs(120);

/// Since when each pool has been launching.
#[derive(Default)]
pub(super) struct Deferrals(BTreeMap<Text, Timestamp>);

impl Deferrals {
    pub(super) fn apply(&mut self, input: &mut DecisionInput, now: Timestamp, longest: Duration) {
        // What a move launches, and the room that it keeps, are no sign of a scale-up.
        let is_launching = |(node, candidate): &(&Arc<Node>, &Candidate)| {
            let is_move_target = node.expected.iter().any(|it| matches!(it.source, PodSource::Move(_)));
            let is_starting = matches!(node.stage, NodeStage::Booting | NodeStage::Unlaunched);
            let is_planned = node.claim.as_ref().is_some_and(|claim| !input.replacements.contains(claim));
            is_planned && (is_starting || candidate.is_held || (candidate.is_nominated && !is_move_target))
        };
        let nodes = input.snapshot.nodes.iter().zip(&input.disruption.nodes).filter(is_launching);
        let launching = nodes.filter_map(|(node, _)| node.pool.clone()).collect();
        for (pool, until) in self.update(launching, now, longest) {
            input.halt(
                &pool,
                DisruptionReason::Underutilized,
                format!("NodePool {pool} is launching nodes for pending pods"),
            );
            input.changes_at(until);
        }
    }

    /// The pools that wait, and until when at most.
    fn update(&mut self, launching: BTreeSet<Text>, now: Timestamp, longest: Duration) -> Vec<(Text, Timestamp)> {
        self.0 = launching.into_iter().map(|pool| (pool.clone(), self.0.get(&pool).copied().unwrap_or(now))).collect();
        self.0
            .iter()
            .map(|(pool, since)| (pool.clone(), after(*since, longest)))
            .filter(|(_, end)| *end > now)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_defer_consolidation_but_not_for_ever() {
        let mut deferrals = Deferrals::default();
        let story = [(0, true), (119, true), (120, true), (130, false), (140, true)];
        let deferred = story.map(|(second, is_launching)| {
            let launching = is_launching.then(|| "pool".into()).into_iter().collect();
            deferrals
                .update(launching, Timestamp::from_second(second).unwrap(), LONGEST)
                .pop()
                .map(|(_, end)| end.as_second())
        });
        assert_eq!(deferred, [Some(120), Some(120), None, None, Some(260)]);
    }
}
