//! Carries out the planner's moves in the way that it counts on, with no controller.

use std::sync::Arc;

use tenon_disruption::{Scope, Settings, decide, eviction_order};
use tenon_model::disruption::{Candidate, DisruptionInput, Move, PoolDisruption, ReschedulablePod};
use tenon_model::{Node, NodeStage, Pod, Text};
use tenon_testkit::in_flight;

use super::comparison::Comparison;

/// The pods that a drain evicts before it waits for their successors.
const BATCH: usize = 5;

/// Makes the moves that would start now, and returns whether there were any.
pub(super) fn make_wave(comparison: &mut Comparison, wave: usize) -> bool {
    let snapshot = comparison.cluster.snapshot.clone().with_nodes(comparison.cluster.snapshot.nodes.clone());
    let settings = Settings { scheduling: comparison.cluster.settings.clone(), ..Settings::default() };
    let input = DisruptionInput {
        nodes: snapshot.nodes.iter().map(|node| candidate(node, comparison.last_resort.contains(&node.name))).collect(),
        pools: snapshot.pools.iter().map(|pool| (pool.name.clone(), PoolDisruption::default())).collect(),
        ..DisruptionInput::default()
    };
    let decision = decide(Scope::Everything, &snapshot, &input, &settings);

    // The nodes of later moves become a last resort, and those of this wave are closed.
    for (index, node) in snapshot.nodes.iter().enumerate() {
        if decision.next.contains(&index) != comparison.last_resort.contains(&node.name) {
            comparison.set_last_resort(&node.name, decision.next.contains(&index));
        }
    }
    let sources = |planned: &Move| planned.remove.iter().map(|&node| snapshot.nodes[node].clone()).collect::<Vec<_>>();
    decision.moves.iter().flat_map(sources).for_each(|node| comparison.taint_disrupted(&node.name));

    // Moves that launch nothing are under way while the others' nodes still boot.
    let (deleting, replacing): (Vec<&Move>, Vec<&Move>) = decision.moves.iter().partition(|it| it.launch.is_empty());
    let mut pending = drain(comparison, deleting.into_iter().map(sources).collect(), Vec::new());
    for (index, claim) in replacing.iter().flat_map(|planned| &planned.launch).enumerate() {
        let mut only_first = claim.clone();
        only_first.instance_types.truncate(1);
        comparison.add_node(in_flight(&only_first, &format!("new{wave}-{index}"), NodeStage::Initialized), true);
    }
    pending = drain(comparison, replacing.into_iter().map(sources).collect(), pending);

    comparison.counts.left_pending += pending.len();
    if !pending.is_empty() {
        let moves: Vec<Vec<Text>> =
            decision.moves.iter().map(|it| sources(it).iter().map(|node| node.name.clone()).collect()).collect();
        comparison.report(&format!("the drains of {moves:?} have left {} pending", pending.len()), pending);
    }
    decision.moves.iter().flat_map(sources).for_each(|node| comparison.delete_node(&node.name));
    !decision.moves.is_empty()
}

fn candidate(node: &Node, has_last_resort_taint: bool) -> Candidate {
    let movable = (0..node.pods.len()).filter(|&pod| node.pods[pod].profile.daemon_set.is_none());
    let reschedulable_pods = movable.map(|pod| ReschedulablePod { pod, ..Default::default() }).collect();
    Candidate { reschedulable_pods, has_last_resort_taint, ..Candidate::default() }
}

/// Drains the sources of several moves side by side, and returns the successors that are still pending.
fn drain(comparison: &mut Comparison, moves: Vec<Vec<Arc<Node>>>, mut pending: Vec<Pod>) -> Vec<Pod> {
    let queues: Vec<Vec<(Pod, Text)>> =
        moves.iter().map(|nodes| nodes.iter().flat_map(|node| evictions(node)).collect()).collect();
    comparison.counts.moves += queues.iter().filter(|queue| !queue.is_empty()).count();
    for turn in 0..queues.iter().map(|queue| queue.len().div_ceil(BATCH)).max().unwrap_or(0) {
        for batch in queues.iter().filter_map(|queue| queue.chunks(BATCH).nth(turn)) {
            batch.iter().for_each(|(pod, node)| comparison.delete_pod(pod, node));
            comparison.counts.evicted += batch.len();
            pending.extend(batch.iter().map(|(pod, _)| pod.clone()).filter(|pod| !comparison.schedule(pod)));
        }
    }
    // kube-scheduler would try a pending pod again after each binding that might help it.
    loop {
        let before = pending.len();
        pending.retain(|pod| !comparison.schedule(pod));
        if pending.len() == before {
            return pending;
        }
    }
}

/// A node's pods in the order of their eviction, each with the node's name.
fn evictions(node: &Node) -> Vec<(Pod, Text)> {
    let mut pods: Vec<&Pod> = node.pods.iter().filter(|pod| pod.profile.daemon_set.is_none()).collect();
    pods.sort_by_cached_key(|pod| eviction_order(&pod.profile.shape, &node.allocatable));
    pods.into_iter().map(|pod| (pod.clone(), node.name.clone())).collect()
}
