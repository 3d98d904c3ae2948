//! Tries every packing of a few units, by the bill. A node never lowers the bill, so a packing is given up as soon as its
//! first nodes cost more than the best so far.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::choices::{Choice, Contents, Wanted};
use super::trial::{LEAST_GAIN, Node, Trial};
use crate::best_single_node::Tier;
use crate::pack::subsets::Subsets;

/// Seven distinct pods have this many subsets.
const MOST_SUBSETS: usize = 128;

/// A subset of the units, and its type by its place among the subset's.
type Pick = (usize, usize);

struct Search<'s, 't> {
    trial: &'s mut Trial<'t>,
    subsets: Subsets,
    /// For each subset.
    types: Vec<Vec<Rc<Choice>>>,
    picks: Vec<Pick>,
    least: f64,
    best: Option<Vec<Pick>>,
    steps_left: usize,
}

/// Says whether the trial is now the best of all packings. Reserved and special nodes keep their pods, and every pod
/// keeps its tier.
pub(super) fn improve(trial: &mut Trial, steps: usize) -> bool {
    let is_fixed = |node: &Node| node.choice.is_reserved || node.choice.is_special;
    let mut units = BTreeMap::<(usize, Tier, usize), u32>::new();
    for Node { choice, contents } in trial.nodes.iter().filter(|node| !is_fixed(node)) {
        contents
            .iter()
            .for_each(|&(item, count)| *units.entry((choice.problem, choice.tier, item)).or_default() += count);
    }
    let Some(subsets) = Subsets::of(units.values().copied()).filter(|it| it.count <= MOST_SUBSETS) else {
        return false;
    };

    // Start from the nodes that stay, and find the types for each subset of the others' units.
    let least = trial.cost() - LEAST_GAIN;
    let (fixed, mut others): (Vec<Node>, Vec<Node>) = std::mem::take(&mut trial.nodes).into_iter().partition(is_fixed);
    others.iter().for_each(|node| trial.uncount(&node.choice));
    let present = |subset: usize| units.keys().zip(subsets.counts(subset)).filter(|(_, count)| *count > 0);
    let contents: Vec<Contents> =
        (0..subsets.count).map(|subset| present(subset).map(|(key, count)| (key.2, count)).collect()).collect();
    let types_of = |subset: usize| {
        let (&(problem, tier, _), _) = present(subset).next()?;
        let wanted = Wanted { problem, tier, may_be_special: false, contents: &contents[subset] };
        present(subset)
            .all(|(key, _)| (key.0, key.1) == (problem, tier))
            .then(|| trial.choices.for_node(wanted, &trial.quota_left))
    };
    let types = (0..subsets.count).map(|subset| types_of(subset).unwrap_or_default()).collect();

    let all = subsets.count - 1;
    let mut search = Search { trial, subsets, types, picks: Vec::new(), least, best: None, steps_left: steps };
    search.extend(all);
    let Search { best, types, steps_left, .. } = search;
    if let Some(picks) = best {
        let node =
            |(subset, index): Pick| Node { choice: types[subset][index].clone(), contents: contents[subset].clone() };
        others = picks.into_iter().map(node).collect();
    }
    others.iter().for_each(|node| trial.count(&node.choice));
    let has_free_hand = fixed.is_empty();
    trial.nodes = fixed.into_iter().chain(others).collect();
    steps_left > 0 && has_free_hand
}

impl Search<'_, '_> {
    /// Tries each way to pack the units of `rest` after the nodes picked so far.
    fn extend(&mut self, rest: usize) {
        self.steps_left = self.steps_left.saturating_sub(self.trial.steps());
        let cost = self.trial.cost();
        if cost >= self.least {
            return;
        } else if rest == 0 {
            (self.least, self.best) = (cost - LEAST_GAIN, Some(self.picks.clone()));
            return;
        }
        for subset in self.subsets.first_nodes(rest).into_iter().rev() {
            for index in 0..self.types[subset].len() {
                // Nodes that start with the same item come in one order only, or each packing would be tried many times.
                let is_out_of_turn = self.picks.last().is_some_and(|&last| {
                    self.subsets.first_entry(last.0) == self.subsets.first_entry(subset) && last < (subset, index)
                });
                let choice = self.types[subset][index].clone();
                if self.steps_left > 0 && !is_out_of_turn && self.trial.quota_left.allows(&choice.charges) {
                    self.trial.count(&choice);
                    self.picks.push((subset, index));
                    self.extend(rest - subset);
                    self.picks.pop();
                    self.trial.uncount(&choice);
                }
            }
        }
    }
}
