//! Gives nodes other types, and merges them, for as long as that lowers the bill.

use std::rc::Rc;

use super::choices::{Choice, Wanted};
use super::trial::{LEAST_GAIN, Node, Trial};
use crate::progress::Progress;

/// Single nodes are gone through this often at most. The first time does nearly all.
const MOST_ROUNDS: usize = 4;
/// The work of finding the types for a node, in the units of [`Trial::steps`].
const STEPS_PER_LOOK_UP: usize = 300;

/// Pairs of nodes are tried for `steps` of work. A merger must save the share `tolerance` of its price, as the packer has
/// paid up to that for nodes of moderate size.
pub(super) fn mend(trial: &mut Trial, steps: usize, tolerance: f64, progress: &Progress) {
    let mut types: Vec<_> = (0..trial.nodes.len()).map(|node| types_for(trial, node)).collect();
    for _ in 0..MOST_ROUNDS {
        if progress.is_stopped() || !change_singles(trial, &types) {
            break;
        }
    }

    // What is left to gain is at the edge of a stock, so the smallest nodes are tried first.
    let mut order: Vec<usize> = (0..trial.nodes.len()).filter(|&node| !types[node].is_empty()).collect();
    order.sort_by_key(|&node| trial.nodes[node].choice.instance.price);
    let pairs = (0..order.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    let mut spent = 0;
    for pair in pairs.map(|(first, second)| [order[first], order[second]]) {
        if spent > steps || progress.is_stopped() {
            break;
        }
        if pair.iter().all(|&node| !types[node].is_empty()) {
            spent += STEPS_PER_LOOK_UP + trial.steps() * (types[pair[0]].len() + 1) * (types[pair[1]].len() + 1);
            change_pair(trial, pair, &types);
            if merge(trial, pair, tolerance) {
                (types[pair[0]], types[pair[1]]) = (types_for(trial, pair[0]), Vec::new());
            }
        }
    }
    trial.nodes.retain(|node| !node.contents.is_empty());
}

/// None for a reserved node, which stays as it is.
fn types_for(trial: &Trial, node: usize) -> Vec<Rc<Choice>> {
    let Node { choice, contents } = &trial.nodes[node];
    let mut quota_left = trial.quota_left.clone();
    quota_left.refund(&choice.charges);
    let wanted = Wanted { problem: choice.problem, tier: choice.tier, may_be_special: choice.is_special, contents };
    if choice.is_reserved { Vec::new() } else { trial.choices.for_node(wanted, &quota_left) }
}

/// The choice with which the trial costs least, and that cost.
fn best_of(trial: &mut Trial, choices: &[Rc<Choice>]) -> Option<(f64, Rc<Choice>)> {
    let costs = choices.iter().map(|choice| (trial.cost_with(choice), choice));
    costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(cost, choice)| (cost, choice.clone()))
}

/// A better type for the node, and what it would gain.
fn better_type(trial: &mut Trial, node: usize, types: &[Rc<Choice>]) -> Option<(f64, Rc<Choice>)> {
    let (before, own) = (trial.cost(), trial.nodes[node].choice.clone());
    trial.uncount(&own);
    let best = best_of(trial, types);
    trial.count(&own);
    best.map(|(cost, choice)| (before - cost, choice)).filter(|(gain, _)| *gain > LEAST_GAIN)
}

fn set_type(trial: &mut Trial, node: usize, choice: Rc<Choice>) {
    trial.count(&choice);
    let old = std::mem::replace(&mut trial.nodes[node].choice, choice);
    trial.uncount(&old);
}

/// Those that gain most for their size go first, since a stock may not last for all. Says whether any has changed.
fn change_singles(trial: &mut Trial, types: &[Vec<Rc<Choice>>]) -> bool {
    let mut ranked = Vec::new();
    for (node, types) in types.iter().enumerate() {
        let own = trial.nodes[node].choice.instance.effective_price();
        let rank = |(gain, it): (f64, Rc<Choice>)| (gain / own.max(it.instance.effective_price()).dollars(), node);
        ranked.extend(better_type(trial, node, types).map(rank));
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for &(_, node) in &ranked {
        if let Some((_, choice)) = better_type(trial, node, &types[node]) {
            set_type(trial, node, choice);
        }
    }
    !ranked.is_empty()
}

/// One node may have to leave a stock before the other can gain by it.
fn change_pair(trial: &mut Trial, pair: [usize; 2], types: &[Vec<Rc<Choice>>]) {
    let (mut least, mut best) = (trial.cost() - LEAST_GAIN, pair.map(|node| trial.nodes[node].choice.clone()));
    best.iter().for_each(|choice| trial.uncount(choice));
    for first in &types[pair[0]] {
        if trial.quota_left.allows(&first.charges) {
            trial.count(first);
            if let Some((cost, second)) = best_of(trial, &types[pair[1]]).filter(|(cost, _)| *cost < least) {
                (least, best) = (cost, [first.clone(), second]);
            }
            trial.uncount(first);
        }
    }
    for (node, choice) in pair.into_iter().zip(best) {
        trial.count(&choice);
        trial.nodes[node].choice = choice;
    }
}

/// Says whether the first node has taken the pods of the second, which is then empty and no longer counted.
fn merge(trial: &mut Trial, pair: [usize; 2], tolerance: f64) -> bool {
    let [first, second] = pair.map(|node| trial.nodes[node].choice.clone());
    if (first.problem, first.tier) != (second.problem, second.tier) {
        return false;
    }
    let mut contents = pair.map(|node| &trial.nodes[node].contents[..]).concat();
    contents.sort_unstable();
    let contents: Vec<_> =
        contents.chunk_by(|a, b| a.0 == b.0).map(|all| (all[0].0, all.iter().map(|it| it.1).sum())).collect();
    let most = trial.cost() - LEAST_GAIN - tolerance * (first.instance.price + second.instance.price).dollars();
    [&first, &second].into_iter().for_each(|choice| trial.uncount(choice));
    let may_be_special = first.is_special || second.is_special;
    let wanted = Wanted { problem: first.problem, tier: first.tier, may_be_special, contents: &contents };
    let types = trial.choices.for_node(wanted, &trial.quota_left);
    let Some((_, choice)) = best_of(trial, &types).filter(|(cost, _)| *cost < most) else {
        [&first, &second].into_iter().for_each(|choice| trial.count(choice));
        return false;
    };
    trial.count(&choice);
    trial.nodes[pair[0]] = Node { choice, contents };
    trial.nodes[pair[1]].contents.clear();
    true
}
