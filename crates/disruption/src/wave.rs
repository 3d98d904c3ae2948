//! Picks the moves that start now, within the budgets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenon_model::Text;
use tenon_model::disruption::{AllowedDisruptions, DisruptionReason, Move, Pdb, Score, Strategy};
use tenon_replay::Schedulability;

use crate::candidates::Candidates;
use crate::replacement::ReplacementPlanner;
use crate::replacer::Replacer;
use crate::search::{EXACT_WORK, Effort, SearchPhase, SearchResult, consolidate};
use crate::what_if::WhatIf;

/// Some seconds of looking ahead, which only thousands of nodes take.
const LOOK_AHEAD: usize = 300_000_000;
/// The same for working the first of those moves out as they will start.
const WAVE_WORK: usize = 60_000_000;
/// A wave takes no further move once it evicts this many pods. More would seldom pass the replay together.
const WAVE_EVICTIONS: usize = 1_000;
/// The most drifted or unhealthy nodes of one pool that one decision tries in vain once it has replaced one.
const MOST_FAILURES: usize = 20;

/// Which moves a decision looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All kinds.
    Everything,
    /// All but those of underused nodes, which take a search. The nodes that were surplus stay so.
    WithoutSearch,
}

/// What to do now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// Moves that can run side by side, within every budget.
    pub moves: Vec<Move>,
    /// The surplus nodes, which later moves will remove, in order. With the last-resort taint, they get neither the pods
    /// of other moves nor those of rollouts, and may be empty before their turn comes.
    pub next: Vec<usize>,
    /// When the first of their waits will be over, if any is waiting.
    pub due_in: Option<Duration>,
    /// See [`SearchResult::rejected`].
    pub rejected: Vec<Score>,
    /// See [`SearchResult::cut_short`].
    pub cut_short: Option<SearchPhase>,
    /// One line for each replacement that failed the checker. Each is a fault in Tenon.
    pub faults: Vec<String>,
}

/// What is left of the pools' budgets and the PodDisruptionBudgets.
#[derive(Clone)]
struct RemainingBudgets<'a> {
    pools: BTreeMap<&'a Text, AllowedDisruptions>,
    pdbs: Vec<Pdb>,
    is_taken: Vec<bool>,
}

impl<'a> RemainingBudgets<'a> {
    fn new(candidates: &Candidates<'a>) -> Self {
        let pools = candidates.input.pools.iter().map(|(name, rules)| (name, rules.allowed_disruptions)).collect();
        Self { pools, pdbs: candidates.input.pdbs.clone(), is_taken: vec![false; candidates.nodes.len()] }
    }

    fn allow(&self, candidates: &Candidates, sources: &[usize], reason: DisruptionReason) -> bool {
        let free = |pool: &Text| self.pools.get(pool).map_or(0, |left| left.free(reason));
        let going = going_at_once(candidates, sources);
        (candidates.takes_at_most(going, free) || !going.iter().any(|&node| candidates.needs_budget(node)))
            && sources
                .iter()
                .all(|&node| !self.is_taken[node] && candidates.check_eligible(node, reason, &self.pdbs).is_ok())
    }

    fn spend(&mut self, candidates: &Candidates, sources: &[usize]) {
        for &node in going_at_once(candidates, sources) {
            let pool = candidates.snapshot.nodes[node].pool.as_ref().and_then(|pool| self.pools.get_mut(pool));
            pool.into_iter().for_each(|left| left.take(candidates.needs_budget(node).into()));
        }
        for &node in sources {
            self.is_taken[node] = true;
            for &pdb in candidates.input.nodes[node].pods_under_pdb.iter().flat_map(|under_pdb| &under_pdb.pdbs) {
                self.pdbs.get_mut(pdb).into_iter().for_each(|left| left.allowed = left.allowed.saturating_sub(1));
            }
        }
    }
}

/// The sources whose budget a move needs.
fn going_at_once<'s>(candidates: &Candidates, sources: &'s [usize]) -> &'s [usize] {
    if candidates.take_turns(sources) { &sources[..1] } else { sources }
}

/// The empty nodes that no pending pod and no placeholder needs, the dearest first. With them, the nodes that have
/// placeholders once those have gone.
pub(crate) fn needless_nodes(candidates: &Candidates) -> (Vec<usize>, Vec<usize>) {
    let mut nodes = candidates.eligible(DisruptionReason::Empty);
    nodes.sort_by_key(|&node| Reverse(candidates.nodes[node].price));
    if !nodes.is_empty() && candidates.has_pending() {
        let mut what_if = WhatIf::with_pending(candidates, &[]);
        nodes.retain(|&node| what_if.remove_unless_needed(&[node]));
    }
    if candidates.snapshot.demand.is_empty() {
        return (nodes, Vec::new());
    }
    // Of two nodes with one price, the placeholders keep the one that they have.
    let mut what_if = WhatIf::new(candidates, DisruptionReason::Empty);
    let used: BTreeSet<usize> = what_if.room.nodes().collect();
    nodes.sort_by_key(|node| (Reverse(candidates.nodes[*node].price), used.contains(node)));
    let deletion = |node| candidates.move_of(&candidates.bill, &[node], DisruptionReason::Empty, Vec::new());
    nodes.retain(|&node| what_if.remove_unless_room_is_lost(&deletion(node)).is_ok());
    (nodes, what_if.room.nodes().collect())
}

/// Each of those nodes as a move of its own.
pub(crate) fn empty_moves(candidates: &Candidates) -> Vec<Move> {
    let (nodes, _) = needless_nodes(candidates);
    let mut bill = candidates.bill.clone();
    let deletion = |node: usize| {
        let found = candidates.move_of(&bill, &[node], DisruptionReason::Empty, Vec::new());
        bill.make(&found.remove, &[]);
        found
    };
    nodes.into_iter().map(deletion).collect()
}

pub(crate) fn decide(candidates: &Candidates, scope: Scope) -> Decision {
    let (mut budgets, mut decision) = (RemainingBudgets::new(candidates), Decision::default());
    replace_in_turn(candidates, DisruptionReason::Unhealthy, &mut budgets, &mut decision);
    // Repairs start alone, since their pods may need nodes that other moves would remove.
    let has_searched = decision.moves.is_empty() && move_healthy_nodes(candidates, scope, &mut budgets, &mut decision);

    let tainted = (0..candidates.nodes.len()).filter(|&node| candidates.input.nodes[node].has_last_resort_taint);
    let passed_over: Vec<_> = tainted.filter(|&node| !has_searched || candidates.stays_surplus(node)).collect();
    if has_searched && !passed_over.is_empty() {
        decision.due_in = decision.due_in.into_iter().chain([candidates.input.still_in]).min();
    }
    decision.next.extend(passed_over);
    if has_searched && !candidates.settings.patience.is_zero() {
        candidates.add_protected_surplus(&mut decision.next);
    }
    decision.next.retain(|&node| !budgets.is_taken[node]);
    decision.next.sort_unstable();
    decision.next.dedup();
    decision
}

/// Says whether it has searched for the moves of underused nodes.
fn move_healthy_nodes(
    candidates: &Candidates,
    scope: Scope,
    budgets: &mut RemainingBudgets,
    decision: &mut Decision,
) -> bool {
    for found in empty_moves(candidates) {
        if budgets.allow(candidates, &found.remove, DisruptionReason::Empty) {
            budgets.spend(candidates, &found.remove);
            decision.moves.push(found);
        } else {
            decision.next.extend(found.remove);
        }
    }
    let started = decision.moves.len();
    replace_in_turn(candidates, DisruptionReason::Drifted, budgets, decision);
    // Consolidation would only move pods onto nodes that drift is about to empty.
    let searches = scope == Scope::Everything && decision.moves.len() == started;
    if searches {
        consolidate_wave(candidates, budgets, decision);
    }
    searches
}

fn what_if_after<'s, 'a>(
    candidates: &'s Candidates<'a>,
    decision: &Decision,
    reason: DisruptionReason,
) -> WhatIf<'s, 'a> {
    let mut what_if = WhatIf::new(candidates, reason);
    decision.moves.iter().for_each(|made| _ = what_if.make(made));
    // The nodes that wait for the budget are not to be filled.
    what_if.close(&decision.next);
    what_if
}

/// The drifted or the unhealthy nodes that may go, in the order in which they do.
fn in_turn(candidates: &Candidates, reason: DisruptionReason) -> Vec<usize> {
    let mut nodes = candidates.eligible(reason);
    let (input, costs) = (&candidates.input.nodes, &candidates.nodes);
    if reason == DisruptionReason::Unhealthy {
        let turn = |node: usize| input[node].repair.as_ref().map(|repair| repair.turn);
        nodes.sort_by_key(|&node| (turn(node), costs[node].weight.to_bits(), &candidates.snapshot.nodes[node].name));
    } else {
        nodes.sort_by_key(|&node| (!costs[node].reschedulable_pods.is_empty(), input[node].drifted_since));
    }
    // The sort is stable, so ranking each node within its pool makes the pools take turns.
    let mut turns: BTreeMap<_, usize> = BTreeMap::new();
    nodes.sort_by_cached_key(|&node| {
        *turns.entry(&candidates.snapshot.nodes[node].pool).and_modify(|turn| *turn += 1).or_default()
    });
    nodes
}

/// One move for each drifted or unhealthy node, as far as the budgets allow.
fn replace_in_turn(
    candidates: &Candidates,
    reason: DisruptionReason,
    budgets: &mut RemainingBudgets,
    decision: &mut Decision,
) {
    let nodes = in_turn(candidates, reason);
    if nodes.is_empty() {
        return;
    }
    let mut replacer = Replacer::new(what_if_after(candidates, decision, reason), reason);
    // Failures count only once a pool has a move, so that nodes that cannot go hold up no other.
    let mut failures: BTreeMap<_, Option<usize>> = BTreeMap::new();
    for node in nodes {
        let failed = failures.entry(&candidates.snapshot.nodes[node].pool).or_default();
        if *failed >= Some(MOST_FAILURES) || !budgets.allow(candidates, &[node], reason) {
            decision.next.push(node);
        } else if let Ok(found) = replacer.attempt(node, &budgets.pdbs) {
            budgets.spend(candidates, &found.remove);
            decision.moves.push(replacer.start(found));
            failed.get_or_insert(0);
        } else {
            *failed = failed.map(|count| count + 1);
        }
    }
    decision.faults.append(&mut replacer.planner.faults);
}

/// Looks ahead to all the nodes that will go. Then it tries the first of them again as they will really be moved:
/// together, and with the others tainted.
fn consolidate_wave(candidates: &Candidates, budgets: &mut RemainingBudgets, decision: &mut Decision) {
    let mut nodes = candidates.eligible(DisruptionReason::Underutilized);
    nodes.retain(|&node| !budgets.is_taken[node]);
    if nodes.is_empty() {
        return;
    }
    let (mut what_if, mut planner) =
        (what_if_after(candidates, decision, DisruptionReason::Underutilized), ReplacementPlanner::new(candidates));
    let before = what_if.checkpoint();
    let SearchResult { moves: ahead, rejected, cut_short, .. } =
        consolidate(&mut what_if, &mut planner, &nodes, Effort { enough: LOOK_AHEAD, exact_until: None });
    (decision.rejected, decision.cut_short) = (rejected, cut_short);
    what_if.rewind(&before);

    // The nodes that will go get the last-resort taint before the first eviction, and all others lose it.
    let to_remove: BTreeSet<usize> =
        ahead.iter().flat_map(|found| &found.remove).chain(&decision.next).copied().collect();
    for node in 0..candidates.nodes.len() {
        if what_if.is_open(node) {
            what_if.set_schedulability(
                node,
                if to_remove.contains(&node) { Schedulability::PreferNoSchedule } else { Schedulability::Schedulable },
            );
        }
    }
    let is_allowed = |found: &Move| budgets.allow(candidates, &found.remove, DisruptionReason::Underutilized);
    let (mut wave, mut due_in) = first_wave(&mut what_if, &mut planner, &ahead, budgets);
    let mut next = Vec::from_iter(to_remove);
    // The moves ahead may hold only in a few orders or with the taints that there are, and hide others that do hold.
    if wave.is_empty() && due_in.is_none() && ahead.iter().any(is_allowed) {
        what_if.rewind(&before);
        let effort = Effort { enough: what_if.work + WAVE_WORK, exact_until: Some(what_if.work + EXACT_WORK) };
        let exact = consolidate(&mut what_if, &mut planner, &nodes, effort).moves;
        what_if.rewind(&before);
        (wave, due_in) = first_wave(&mut what_if, &mut planner, &exact, budgets);
        // Moves that start count on the taints as they are.
        let is_tainted = |&node: &usize| candidates.input.nodes[node].has_last_resort_taint;
        next = match wave.is_empty() {
            true => exact.iter().filter(|_| due_in.is_some()).flat_map(|found| found.remove.clone()).collect(),
            false => (0..candidates.nodes.len()).filter(is_tainted).collect(),
        };
    }
    decision.due_in = decision.due_in.into_iter().chain(due_in).min();
    decision.next.extend(next);
    wave.iter().for_each(|found| budgets.spend(candidates, &found.remove));
    decision.moves.extend(wave);
    decision.faults.append(&mut planner.faults);
}

/// As many of the moves ahead as have waited long enough and the budgets allow, worked out afresh, and the time until the
/// next of the others is due. Budgets count nodes, so those that save most for each node go first.
fn first_wave(
    what_if: &mut WhatIf,
    planner: &mut ReplacementPlanner,
    ahead: &[Move],
    budgets: &RemainingBudgets,
) -> (Vec<Move>, Option<Duration>) {
    let candidates = what_if.candidates;
    let mut due_in = None;
    let mut is_due = |found: &Move| {
        let wait = candidates.wait(found);
        due_in = due_in.into_iter().chain([wait]).filter(|wait| !wait.is_zero()).min();
        wait.is_zero()
    };
    let mut ahead: Vec<&Move> = ahead.iter().filter(|found| is_due(found)).collect();
    ahead.sort_by_key(|found| Reverse(found.saving.nanos() / found.remove.len() as u64));
    let (before, mut left, mut wave) = (what_if.checkpoint(), budgets.clone(), Vec::new());
    let (until, mut evictions) = (what_if.work + WAVE_WORK, 0);
    // Without the moves that the budgets put off, a move may need other nodes than it did in the search.
    for planned in ahead {
        if evictions >= WAVE_EVICTIONS || (evictions > 0 && what_if.work > until) {
            break;
        }
        if left.allow(candidates, &planned.remove, DisruptionReason::Underutilized)
            && let Ok(found) = planner.attempt(what_if, &planned.remove, DisruptionReason::Underutilized)
            && is_due(&found)
        {
            left.spend(candidates, &found.remove);
            evictions += found.evictions;
            let strategy = if candidates.take_turns(&found.remove) { Strategy::InTurn } else { found.strategy };
            wave.push(Move { strategy, targets: what_if.start(&found), ..found });
        }
    }
    what_if.rewind(&before);
    // Each was tried after those before it, but they will run side by side.
    let outcomes = what_if.start_wave(&wave);
    what_if.rewind(&before);
    if outcomes.iter().all(Result::is_err) {
        // The first was tried alone.
        wave.truncate(1);
        return (wave, due_in);
    }
    (
        wave.into_iter().zip(outcomes).filter_map(|(found, it)| Some(Move { targets: it.ok()?, ..found })).collect(),
        due_in,
    )
}
