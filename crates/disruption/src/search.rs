//! Looks for consolidating moves, those that save most for each eviction first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;
use tenon_model::disruption::{DisruptionReason, Move, Score};
use tenon_model::{LabelSource, Pod, Price, Taint, keys};

use crate::blocker::Blocker;
use crate::candidates::{Candidates, is_one_pool};
use crate::evicted::Evicted;
use crate::partitions::Partitions;
use crate::price_floor::PriceFloor;
use crate::replacement::ReplacementPlanner;
use crate::what_if::{FINAL_ORDERS, WhatIf};

/// No search does more work than this, which is about half a minute's.
pub(crate) const MOST_WORK: usize = 2_000_000_000;
/// A search that is to agree with what can start tries every order of arrival for this much work, which covers some
/// hundreds of nodes.
pub(crate) const EXACT_WORK: usize = 20_000_000;
/// Otherwise a move is tried in this many orders.
const QUICK_ORDERS: u64 = 2;
/// The most nodes that one move removes.
const MOST_SOURCES: usize = 5;
/// Among this many of the most wasteful nodes of a group, every pair and triple is tried.
const CROSSED: usize = 5;
/// Nodes that kube-scheduler fills cost this much more than the least that would hold their pods.
const LOOSENESS: f64 = 1.04;
/// The work for sets, which the partitions share. Sets cost much and add little to what single nodes save, and only a
/// cluster of many hundreds of nodes has more of them than this covers.
const SETS_WORK: usize = 80_000_000;
/// Sets are formed anew for as long as a round removes one in this many of the nodes that are left.
const ROUND_YIELD: usize = 20;
/// A node with the last-resort taint has been kept from new pods, and its wait is lost if another takes its place.
const TAINTED_BONUS: f64 = 2.0;

/// Nodes to remove together. Until they have been tried, their rank is the most that it could be.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct QueuedSet {
    /// The bits of a float that is not negative.
    rank: u64,
    /// Of equals, the nodes that come first.
    sources: Reverse<Vec<usize>>,
    is_tried: bool,
}

/// The part of a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchPhase {
    /// Each node is tried alone.
    Singles,
    /// Nodes are tried together.
    Sets,
}

/// What a search has found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SearchResult {
    /// Moves that can be made one after another. No node that one of them launches is removed by another.
    pub moves: Vec<Move>,
    /// The moves that would have paid, but that a `Balanced` pool refuses.
    pub rejected: Vec<Score>,
    /// Whether a move that would have paid was refused as a swap of spot nodes. If not, that gate would change nothing.
    pub has_met_spot_gate: bool,
    /// Where the search reached its limit of work, if it did.
    pub cut_short: Option<SearchPhase>,
}

/// How far a search goes, in the units of [`WhatIf::work`].
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    /// The work after which any move is enough.
    pub(crate) enough: usize,
    /// Up to this work, and for its first move in any case, it tries as many orders as a move that is to start.
    pub(crate) exact_until: Option<usize>,
}

struct Search<'x, 's, 'a> {
    what_if: &'x mut WhatIf<'s, 'a>,
    planner: &'x mut ReplacementPlanner,
    price_floor: PriceFloor<'a>,
    effort: Effort,
    tried: BTreeSet<Vec<usize>>,
    result: SearchResult,
}

/// Leaves the what-if with the moves made. The search goes on past [`Effort::enough`] until it has a move, or nodes far down
/// its queue would never be tried.
pub(crate) fn consolidate(
    what_if: &mut WhatIf,
    planner: &mut ReplacementPlanner,
    eligible: &[usize],
    effort: Effort,
) -> SearchResult {
    let (price_floor, partitions) =
        (PriceFloor::new(what_if.candidates.snapshot), Partitions::new(what_if.candidates.snapshot));
    what_if.is_final = false;
    let mut search =
        Search { what_if, planner, price_floor, effort, tried: BTreeSet::new(), result: SearchResult::default() };
    for partition in 0..partitions.count() {
        let nodes: Vec<usize> = eligible.iter().copied().filter(|&node| partitions.of(node) == partition).collect();
        if !nodes.is_empty() {
            search.what_if.confine(|node| partitions.serves(node, partition));
            search.search_partition(nodes, SETS_WORK / partitions.count());
        }
    }
    search.what_if.confine(|_| true);
    (search.what_if.is_final, search.what_if.orders) = (true, FINAL_ORDERS);
    search.result
}

fn rank(what_if: &WhatIf, sources: &[usize], launched: Price) -> u64 {
    let (candidates, launched) = (what_if.candidates, launched.dollars());
    let requested_cost: f64 = sources.iter().map(|&node| what_if.requested_cost(node)).sum();
    let price = candidates.worth(&what_if.bill, sources).dollars();
    // Pods that go into spare room use up what a later move could have used, so that is no gain.
    // A full node still ranks by its price, so that ranks stay apart.
    let gain = (price - launched - (requested_cost - launched).max(0.0)).max(0.01 * (price - launched)).max(0.0);
    let bonus = if sources.iter().all(|&node| candidates.input.nodes[node].has_last_resort_taint) {
        TAINTED_BONUS
    } else {
        1.0
    };
    (gain * bonus / (1.0 + candidates.weight(sources))).to_bits()
}

impl Search<'_, '_, '_> {
    /// Tries each node alone, and then those that are left in sets for as long as `sets_work` lasts.
    fn search_partition(&mut self, mut nodes: Vec<usize>, sets_work: usize) {
        self.try_in_order(nodes.iter().map(|&node| vec![node]).collect(), SearchPhase::Singles, usize::MAX);
        let until = self.what_if.work + sets_work;
        nodes.retain(|&node| !self.what_if.is_gone(node));
        while self.result.cut_short.is_none() && self.what_if.work < until {
            let (before, sets) = (nodes.len(), self.sets(&nodes));
            self.try_in_order(sets, SearchPhase::Sets, until);
            nodes.retain(|&node| !self.what_if.is_gone(node));
            if before - nodes.len() <= before / ROUND_YIELD {
                break;
            }
        }
    }

    /// Makes each move that holds, the best first, until the work reaches `until`.
    fn try_in_order(&mut self, sets: Vec<Vec<usize>>, phase: SearchPhase, until: usize) {
        let candidates = self.what_if.candidates;
        let queued = |what_if: &WhatIf, sources: Vec<usize>, launched, is_tried| QueuedSet {
            rank: rank(what_if, &sources, launched),
            sources: Reverse(sources),
            is_tried,
        };
        // Some would not repay their evictions even with nothing launched.
        let bill = &self.what_if.bill;
        let sets =
            sets.into_iter().filter(|it| candidates.needed(bill, it, false) <= candidates.gross_saving(bill, it));
        let mut queue: BinaryHeap<QueuedSet> =
            sets.map(|sources| queued(self.what_if, sources, Price::ZERO, false)).collect();
        while let Some(QueuedSet { sources: Reverse(sources), is_tried, .. }) = queue.pop()
            && self.what_if.work < until
        {
            if sources.iter().any(|&node| self.what_if.is_gone(node)) {
                continue;
            }
            if self.what_if.work > if self.result.moves.is_empty() { MOST_WORK } else { self.effort.enough } {
                self.result.cut_short.get_or_insert(phase);
                return;
            }
            let is_exact = |until: usize| self.what_if.work < until || self.result.moves.is_empty();
            self.what_if.orders =
                if self.effort.exact_until.is_some_and(is_exact) { FINAL_ORDERS } else { QUICK_ORDERS };
            // A deletion is tried first, as it needs no plan.
            let found = match self.what_if.first_unplaced(&[(&sources, &[])]) {
                None => candidates.deletion(&self.what_if.bill, &sources, DisruptionReason::Underutilized),
                Some(evicted) => {
                    let Some(least) = self.least_launch_price(&sources, &evicted) else { continue };
                    // A launch lowers the rank, so the set waits behind any that may now be better.
                    let tried = queued(self.what_if, sources.clone(), least, true);
                    if !is_tried && queue.peek().is_some_and(|next| next.rank > tried.rank) {
                        queue.push(tried);
                        continue;
                    }
                    self.planner.replace(self.what_if, &sources, DisruptionReason::Underutilized, evicted)
                }
            };
            match found {
                Ok(found) => {
                    self.what_if.make(&found);
                    self.result.moves.push(found);
                }
                Err(Blocker::Unbalanced(score)) => self.result.rejected.push(score),
                Err(Blocker::SpotGate) => self.result.has_met_spot_gate = true,
                Err(_) => {}
            }
        }
    }

    /// The least that nodes for the pods with no target could cost, unless that is too much.
    fn least_launch_price(&mut self, sources: &[usize], evicted: &[Evicted]) -> Option<Price> {
        let most = self.what_if.candidates.most_launch_price(&self.what_if.bill, sources)?;
        let stranded: Vec<&Pod> = evicted.iter().filter(|it| it.target.is_none()).map(|it| &it.pod).collect();
        Some(self.price_floor.least_on(&self.what_if.bill, sources, &stranded, most)).filter(|least| *least <= most)
    }

    /// Sets of nodes that might merge, and that have not been tried.
    fn sets(&mut self, nodes: &[usize]) -> Vec<Vec<usize>> {
        let (candidates, mut sets) = (self.what_if.candidates, Vec::new());
        for mut group in groups(candidates, nodes) {
            group.sort_by_cached_key(|&node| Reverse(rank(self.what_if, &[node], Price::ZERO)));
            // The most wasteful nodes are tried in every pair and triple, and the rest only with their neighbours in rank.
            let top = &group[..group.len().min(CROSSED)];
            let crossed = (0_u32..1 << top.len()).filter(|picked| (2..=3).contains(&picked.count_ones()));
            let crossed = crossed.map(|picked| (0..top.len()).filter(move |bit| (picked >> bit) & 1 == 1));
            let crossed = crossed.map(|picked| (picked.map(|bit| top[bit]).collect(), true));
            let runs = (2..=MOST_SOURCES).flat_map(|size| group.chunks_exact(size)).map(|run| (run.to_vec(), false));
            for (mut set, may_spill) in crossed.chain(runs) {
                set.sort_unstable();
                if (is_one_pool(candidates.snapshot, &set) || candidates.may_go_together(&set))
                    && self.tried.insert(set.clone())
                    && (may_spill || self.may_pay(&set))
                {
                    sets.push(set);
                }
            }
        }
        sets
    }

    /// The spare room of other nodes has been tried for each node alone, so a set must find its saving in its own
    /// waste.
    fn may_pay(&mut self, sources: &[usize]) -> bool {
        let Some(most) = self.what_if.candidates.most_launch_price(&self.what_if.bill, sources) else { return false };
        let pods: Vec<&Pod> = sources.iter().flat_map(|&node| self.what_if.reschedulable_pods(node)).collect();
        self.price_floor.least_on(&self.what_if.bill, sources, &pods, most).dollars() * LOOSENESS <= most.dollars()
    }
}

/// Nodes can trade pods only if they have the same taints, and most easily within a zone.
fn groups(candidates: &Candidates, nodes: &[usize]) -> Vec<Vec<usize>> {
    let mut kinds: FxHashMap<&[Taint], usize> = FxHashMap::default();
    let mut groups: BTreeMap<(usize, Option<&str>), Vec<usize>> = BTreeMap::new();
    for &index in nodes {
        let (node, next) = (&candidates.snapshot.nodes[index], kinds.len());
        let kind = *kinds.entry(&node.taints).or_insert(next);
        groups.entry((kind, None)).or_default().push(index);
        groups.entry((kind, Some(node.label(keys::ZONE).unwrap_or_default()))).or_default().push(index);
    }
    groups.into_values().collect()
}
