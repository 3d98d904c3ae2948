//! Looks for consolidating moves, those that save most for each eviction first.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;
use tenon_model::{LabelSource, Taint, keys};

use crate::sandbox::Sandbox;
use crate::survey::Survey;
use crate::{Cause, Move};

/// The most nodes that one move removes.
const MOST_SOURCES: usize = 5;
/// Among this many of the most wasteful nodes of a group, every pair and triple is tried.
const CROSSED: usize = 5;
/// New nodes waste some room too.
const WASTE_MARGIN: f64 = 1.5;
/// Among so few nodes the average says little about what room is worth, and every set is tried.
const FEW_NODES: usize = 8;
/// A node that is marked has been kept from new pods, so it stays ahead of one that is a little better.
const MARK_BONUS: f64 = 1.2;

/// Nodes to remove together. Until they have been tried, their merit is the most that it could be.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    /// The bits of a float that is not negative.
    merit: u64,
    /// Of equals, the nodes that come first.
    sources: std::cmp::Reverse<Vec<usize>>,
    is_tried: bool,
}

/// Moves that can be made one after another. No node that one of them launches is removed by another.
pub(crate) fn consolidate(survey: &Survey, sandbox: &mut Sandbox, candidates: &[usize], most_work: usize) -> Vec<Move> {
    let mut moves = Vec::new();
    let singles = candidates.iter().map(|&node| vec![node]).collect();
    drain(survey, sandbox, singles, most_work, &mut moves);
    let mut tried = BTreeSet::new();
    loop {
        let before = moves.len();
        let left: Vec<usize> = candidates.iter().copied().filter(|&node| !sandbox.is_gone(node)).collect();
        let sets = groups(survey, &left).into_iter().filter(|set| tried.insert(set.clone())).collect();
        drain(survey, sandbox, sets, most_work, &mut moves);
        if moves.len() == before {
            return moves;
        }
    }
}

fn merit(survey: &Survey, sources: &[usize], launched: f64) -> u64 {
    let worth: f64 = sources.iter().map(|&node| survey.nodes[node].worth).sum();
    let price = survey.price(sources).dollars();
    // Pods that go into spare room use up what a later move could have used, so that is no gain.
    // A full node still ranks by its price, so that merits stay apart.
    let gain = (price - launched - (worth - launched).max(0.0)).max(0.01 * (price - launched)).max(0.0);
    let bonus = if sources.iter().all(|&node| survey.fleet.nodes[node].is_marked) { MARK_BONUS } else { 1.0 };
    (gain * bonus / (1.0 + survey.weight(sources))).to_bits()
}

fn drain(survey: &Survey, sandbox: &mut Sandbox, sets: Vec<Vec<usize>>, most_work: usize, moves: &mut Vec<Move>) {
    let prospect = |sources: Vec<usize>, launched, is_tried| Prospect {
        merit: merit(survey, &sources, launched),
        sources: std::cmp::Reverse(sources),
        is_tried,
    };
    let mut queue: BinaryHeap<Prospect> = sets.into_iter().map(|sources| prospect(sources, 0.0, false)).collect();
    while let Some(Prospect { sources: std::cmp::Reverse(sources), is_tried, .. }) = queue.pop() {
        if sandbox.work > most_work {
            return;
        }
        if sources.iter().any(|&node| sandbox.is_gone(node)) {
            continue;
        }
        let Ok(found) = sandbox.attempt(&sources, Cause::Underutilized) else { continue };
        let tried = prospect(sources, found.launch.iter().map(|claim| claim.offering.price.dollars()).sum(), true);
        if is_tried || queue.peek().is_none_or(|next| next.merit <= tried.merit) {
            sandbox.make(&found);
            moves.push(found);
        } else {
            queue.push(tried);
        }
    }
}

/// Sets of nodes that might merge. Nodes can trade pods only if they have the same taints, and most easily within a zone.
fn groups(survey: &Survey, nodes: &[usize]) -> Vec<Vec<usize>> {
    let mut kinds: FxHashMap<&[Taint], usize> = FxHashMap::default();
    let mut groups: BTreeMap<(usize, Option<&str>), Vec<usize>> = BTreeMap::new();
    for &index in nodes {
        let (node, next) = (&survey.snapshot.nodes[index], kinds.len());
        let kind = *kinds.entry(&node.taints).or_insert(next);
        groups.entry((kind, None)).or_default().push(index);
        groups.entry((kind, Some(node.label(keys::ZONE).unwrap_or_default()))).or_default().push(index);
    }
    let mut sets = Vec::new();
    for mut group in groups.into_values() {
        group.sort_by_cached_key(|&node| std::cmp::Reverse(merit(survey, &[node], 0.0)));
        for size in 2..=MOST_SOURCES {
            sets.extend(group.chunks_exact(size).map(<[usize]>::to_vec));
        }
        let top = &group[..group.len().min(CROSSED)];
        for picked in (0_u32..1 << top.len()).filter(|picked| (2..=3).contains(&picked.count_ones())) {
            sets.push((0..top.len()).filter(|bit| (picked >> bit) & 1 == 1).map(|bit| top[bit]).collect());
        }
    }
    sets.iter_mut().for_each(|set: &mut Vec<usize>| set.sort_unstable());
    sets.sort_unstable();
    sets.dedup();
    // The spare room of other nodes has been tried for each node alone, so a set must find its saving in its own waste.
    let waste =
        |set: &[usize]| survey.price(set).dollars() - set.iter().map(|&node| survey.nodes[node].worth).sum::<f64>();
    let is_spare = |set: &[usize]| waste(set) >= WASTE_MARGIN * survey.needed(set, true).dollars();
    sets.retain(|set| survey.fits_a_budget(set) && (nodes.len() <= FEW_NODES || is_spare(set)));
    sets
}

impl Survey<'_> {
    /// Whether the budgets could ever let these nodes go at once.
    fn fits_a_budget(&self, sources: &[usize]) -> bool {
        sources.iter().all(|&node| {
            let pool = &self.snapshot.nodes[node].pool;
            let count = sources.iter().filter(|&&other| self.snapshot.nodes[other].pool == *pool).count();
            self.pool_of(node).is_some_and(|(_, rules)| count <= rules.allowance.size(Cause::Underutilized))
        })
    }
}
