//! Searches the partitions of a large cluster in two halves, on any number of threads.
//!
//! Each half has its own copy of the cluster, and so misses what the other does to spread, limits and shared nodes. The
//! moves of the second are therefore made again on the first's copy, and the nodes of those that no longer hold are
//! searched anew.

use std::num::NonZeroUsize;

use tenon_model::disruption::{DisruptionReason, Move};
use tenon_scheduler::in_parallel;

use crate::candidates::Candidates;
use crate::partitions::Partitions;
use crate::replacement::ReplacementPlanner;
use crate::search::{self, EXACT_WORK, Effort, MOST_WORK, SearchResult};
use crate::what_if::WhatIf;

/// With fewer, making the moves again takes more time than a second thread saves.
const LEAST_PARTITIONS: usize = 4;

/// The moves that follow `first`.
pub(crate) fn consolidate(candidates: &Candidates, first: &[Move], eligible: &[usize]) -> SearchResult {
    let start = || {
        let mut what_if = WhatIf::new(candidates, DisruptionReason::Underutilized);
        what_if.is_final = false;
        first.iter().for_each(|made| _ = what_if.make(made));
        what_if
    };
    let search = |what_if: &mut WhatIf, nodes: &[usize]| {
        search::consolidate(
            what_if,
            &mut ReplacementPlanner::new(candidates),
            nodes,
            Effort { enough: MOST_WORK, exact_until: Some(EXACT_WORK) },
        )
    };
    let partitions = Partitions::new(candidates.snapshot);
    // Both halves would count on the same unused commitments.
    if partitions.count() < LEAST_PARTITIONS || candidates.bill.has_commitments() {
        return search(&mut start(), eligible);
    }
    let search_half = |&half: &usize| {
        let nodes: Vec<_> = eligible.iter().copied().filter(|&node| partitions.of(node) % 2 == half).collect();
        let mut what_if = start();
        (search(&mut what_if, &nodes), what_if)
    };
    let threads = candidates.settings.scheduling.threads.map_or(2, NonZeroUsize::get);
    let Ok([(mut result, mut what_if), (other, _)]) = <[_; 2]>::try_from(in_parallel(&[0, 1], threads, search_half))
    else {
        unreachable!("two halves give two results")
    };
    // The second half's moves are made again after the first's, each among the nodes that it was found with.
    let mut invalid = Vec::new();
    what_if.is_final = false;
    let partition_of = |made: &Move| partitions.of(made.remove[0]);
    for moves in other.moves.chunk_by(|a, b| partition_of(a) == partition_of(b)) {
        what_if.confine(|node| partitions.serves(node, partition_of(&moves[0])));
        for made in moves {
            if what_if.make_if_valid(made).is_ok() {
                result.moves.push(made.clone())
            } else {
                invalid.extend(&made.remove)
            }
        }
    }
    // The nodes of those that no longer hold may still have another move.
    let last = search(&mut what_if, &invalid);
    result.moves.extend(last.moves);
    result.rejected.extend(other.rejected.into_iter().chain(last.rejected));
    result.has_met_spot_gate |= other.has_met_spot_gate || last.has_met_spot_gate;
    result.cut_short = result.cut_short.or(other.cut_short).or(last.cut_short);
    result
}
