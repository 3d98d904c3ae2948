//! Picks the moves that start now, within the budgets.

use std::collections::BTreeMap;

use tenon_check::Door;
use tenon_model::Text;

use crate::sandbox::Sandbox;
use crate::search::consolidate;
use crate::survey::Survey;
use crate::{Allowance, Cause, Decision, Move};

/// About a second of looking ahead. A large cluster gets through its moves over several decisions.
const LOOK_AHEAD: usize = 40_000_000;
/// The most drifted nodes of one pool that one decision tries beyond those that it replaces.
const DRIFT_FAILURES: usize = 20;

/// What is left of the pools' budgets and the PodDisruptionBudgets.
#[derive(Clone)]
struct Purse<'a> {
    pools: BTreeMap<&'a Text, Allowance>,
    allowed: Vec<u32>,
    is_taken: Vec<bool>,
}

impl<'a> Purse<'a> {
    fn new(survey: &Survey<'a>) -> Self {
        let pools = survey.fleet.pools.iter().map(|(name, rules)| (name, rules.allowance)).collect();
        Self { pools, allowed: survey.allowed(), is_taken: vec![false; survey.nodes.len()] }
    }

    fn affords(&self, survey: &Survey, sources: &[usize], cause: Cause) -> bool {
        sources.iter().all(|&node| {
            let pool = &survey.snapshot.nodes[node].pool;
            let count = sources.iter().filter(|&&other| survey.snapshot.nodes[other].pool == *pool).count();
            !self.is_taken[node]
                && pool.as_ref().and_then(|pool| self.pools.get(pool)).is_some_and(|left| count <= left.free(cause))
                && survey.bar(node, cause, &self.allowed).is_ok()
        })
    }

    fn pay(&mut self, survey: &Survey, sources: &[usize]) {
        for &node in sources {
            self.is_taken[node] = true;
            let pool = survey.snapshot.nodes[node].pool.as_ref().and_then(|pool| self.pools.get_mut(pool));
            pool.into_iter().for_each(|left| left.take(1));
            for &guard in survey.fleet.nodes[node].guarded.iter().flat_map(|guarded| &guarded.guards) {
                self.allowed.get_mut(guard).into_iter().for_each(|left| *left = left.saturating_sub(1));
            }
        }
    }
}

/// The nodes that may go for this cause, budgets apart.
pub(crate) fn candidates(survey: &Survey, cause: Cause) -> Vec<usize> {
    let allowed = survey.allowed();
    let may_go =
        |&node: &usize| survey.causes(node).any(|own| own == cause) && survey.bar(node, cause, &allowed).is_ok();
    (0..survey.nodes.len()).filter(may_go).collect()
}

/// The dearest first, each as a move of its own.
pub(crate) fn empty_moves(survey: &Survey) -> Vec<Move> {
    let mut nodes = candidates(survey, Cause::Empty);
    nodes.sort_by_key(|&node| std::cmp::Reverse(survey.nodes[node].price));
    let removal = |node: usize| Move {
        cause: Cause::Empty,
        remove: vec![node],
        launch: Vec::new(),
        saving: survey.price(&[node]),
        evictions: survey.nodes[node].tenants.len(),
    };
    nodes.into_iter().map(removal).collect()
}

pub(crate) fn decide(survey: &Survey) -> Decision {
    let (mut purse, mut decision) = (Purse::new(survey), Decision::default());
    for found in empty_moves(survey) {
        if purse.affords(survey, &found.remove, Cause::Empty) {
            purse.pay(survey, &found.remove);
            decision.moves.push(found);
        } else {
            decision.next.extend(found.remove);
        }
    }
    let started = decision.moves.len();
    replace_drifted(survey, &mut purse, &mut decision);
    // Consolidation would only move pods onto nodes that drift is about to empty.
    if decision.moves.len() == started {
        shrink(survey, &mut purse, &mut decision);
    }
    decision.next.retain(|&node| !purse.is_taken[node]);
    decision.next.sort_unstable();
    decision.next.dedup();
    decision
}

fn sandbox_after<'s, 'a>(survey: &'s Survey<'a>, decision: &Decision, shuns_drifted: bool) -> Sandbox<'s, 'a> {
    let mut sandbox = Sandbox::new(survey, shuns_drifted);
    decision.moves.iter().for_each(|made| _ = sandbox.make(made));
    // Empty nodes that wait for the budget are not to be filled.
    decision
        .next
        .iter()
        .filter(|&&node| survey.nodes[node].weight <= 0.0)
        .for_each(|&node| sandbox.set_door(node, Door::Shut));
    sandbox
}

/// Pools take turns. Within one, nodes without pods go first, and then those that have been drifted longest.
fn replace_drifted(survey: &Survey, purse: &mut Purse, decision: &mut Decision) {
    let mut nodes = candidates(survey, Cause::Drifted);
    if nodes.is_empty() {
        return;
    }
    nodes.sort_by_key(|&node| (!survey.nodes[node].tenants.is_empty(), survey.fleet.nodes[node].drifted_since));
    let mut turns: BTreeMap<_, usize> = BTreeMap::new();
    nodes.sort_by_cached_key(|&node| {
        *turns.entry(&survey.snapshot.nodes[node].pool).and_modify(|turn| *turn += 1).or_default()
    });
    let mut sandbox = sandbox_after(survey, decision, true);
    let mut failures: BTreeMap<_, usize> = BTreeMap::new();
    for node in nodes {
        let failed = failures.entry(&survey.snapshot.nodes[node].pool).or_default();
        if *failed >= DRIFT_FAILURES || !purse.affords(survey, &[node], Cause::Drifted) {
            decision.next.push(node);
        } else if let Ok(found) = sandbox.attempt(&[node], Cause::Drifted) {
            start(survey, &mut sandbox, found, purse, decision);
        } else {
            *failed += 1;
        }
    }
}

/// Moves that run side by side cannot count on each other's new nodes.
fn start(survey: &Survey, sandbox: &mut Sandbox, found: Move, purse: &mut Purse, decision: &mut Decision) {
    sandbox.make(&found).for_each(|added| sandbox.set_door(added, Door::Shut));
    purse.pay(survey, &found.remove);
    decision.moves.push(found);
}

/// Looks ahead to all the nodes that will go. Then it tries the first of them again as they will really be moved:
/// together, and with the others marked.
fn shrink(survey: &Survey, purse: &mut Purse, decision: &mut Decision) {
    let mut nodes = candidates(survey, Cause::Underutilized);
    nodes.retain(|&node| !purse.is_taken[node]);
    if nodes.is_empty() {
        return;
    }
    let ahead = consolidate(survey, &mut sandbox_after(survey, decision, false), &nodes, LOOK_AHEAD);
    let mut trial = purse.clone();
    let mut is_afforded = |found: &&Move| {
        trial.affords(survey, &found.remove, Cause::Underutilized) && {
            trial.pay(survey, &found.remove);
            true
        }
    };
    let wave: Vec<&Move> = ahead.iter().filter(&mut is_afforded).collect();
    let doomed: Vec<usize> = ahead.iter().flat_map(|found| found.remove.iter().copied()).collect();
    if let Some(first) = wave.first() {
        let (mut sandbox, started) = (sandbox_after(survey, decision, false), decision.moves.len());
        let settled = (0..survey.nodes.len()).filter(|&node| sandbox.is_open(node)).collect::<Vec<_>>();
        let marked = |node: &usize| doomed.contains(node) || decision.next.contains(node);
        settled
            .into_iter()
            .for_each(|node| sandbox.set_door(node, if marked(&node) { Door::Ajar } else { Door::Open }));
        wave.iter().flat_map(|found| &found.remove).for_each(|&node| sandbox.set_door(node, Door::Shut));
        for planned in &wave {
            if let Ok(found) = sandbox.attempt(&planned.remove, Cause::Underutilized) {
                start(survey, &mut sandbox, found, purse, decision);
            }
        }
        // The first move ahead was tried on the cluster as it is, so it holds alone and with the marks that there are.
        if decision.moves.len() == started && std::ptr::eq(*first, &ahead[0]) {
            purse.pay(survey, &first.remove);
            decision.moves.push((*first).clone());
            decision.next.extend((0..survey.nodes.len()).filter(|&node| survey.fleet.nodes[node].is_marked));
            return;
        }
    }
    decision.next.extend(doomed);
}
