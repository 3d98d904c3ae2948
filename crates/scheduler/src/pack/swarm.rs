//! A *swarm* is a plan of very many nodes that hold few pods each, as on a cluster of small GPU machines. Each node runs
//! every daemon and adds to the control plane's load, so a swarm is slow to start, and fewer nodes are worth a little.

use rustc_hash::FxHashMap;

use super::problem::{PackProblem, PackedNode};

/// A swarm has more nodes than this, and fewer units than this for each.
const MANY_NODES: usize = 100;
const FEW_UNITS: usize = 8;
/// Doing without this share of the nodes is worth one step of the shape tolerance.
const SHARE_FOR_TOLERANCE: f64 = 0.25;
/// The fees to pack with, as multiples of what a node is worth. The packer goes node by node, and takes to another kind
/// of packing only when that wins clearly.
const FEE_MULTIPLES: [f64; 2] = [4.0, 1.0];
/// If a fee leaves this share of the nodes, a lower one would gain nothing.
const HARDLY_FEWER: f64 = 0.9;

/// Fewer nodes for the same pods, if these are a swarm and fewer are worth their price. `repack` packs everything with a
/// fee for each node, or fails.
pub(super) fn thinned(
    problems: &[PackProblem],
    nodes: Vec<PackedNode>,
    tolerance: f64,
    repack: impl Fn(f64) -> Option<Vec<PackedNode>>,
) -> Vec<PackedNode> {
    let units: usize = problems.iter().flat_map(|problem| &problem.items).map(|item| item.count as usize).sum();
    let count = nodes.len() as f64;
    if tolerance <= 0.0
        || nodes.len() <= MANY_NODES
        || units >= FEW_UNITS * nodes.len()
        || problems.iter().map(fewest_nodes).sum::<f64>() > HARDLY_FEWER * count
    {
        return nodes;
    }
    let cost = |nodes: &[PackedNode]| nodes.iter().map(|node| node.option.cost).sum::<f64>();
    let worth = tolerance * cost(&nodes) / (SHARE_FOR_TOLERANCE * count);
    for multiple in FEE_MULTIPLES {
        let Some(fewer) = repack(multiple * worth).filter(|it| it.len() as f64 <= HARDLY_FEWER * count) else { break };
        if cost(&fewer) - cost(&nodes) <= worth * (count - fewer.len() as f64) {
            return fewer;
        }
    }
    nodes
}

/// What the rules between pods need at the least.
fn fewest_nodes(problem: &PackProblem) -> f64 {
    let mut needs = FxHashMap::<usize, f64>::default();
    for item in &problem.items {
        item.capped_groups().for_each(|(it, share)| *needs.entry(it).or_default() += share * f64::from(item.count));
    }
    needs.into_values().fold(1.0, f64::max)
}
