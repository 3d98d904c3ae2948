//! Warnings and notes on a plan that may not be the one that its reader has in mind.

use std::collections::HashMap;

use tenon_disruption::SearchResult;
use tenon_manifests::Printable;
use tenon_model::{NodeStage, Plan, Pod, Quantity, Snapshot, WorkloadKey, keys};

use crate::input::{Input, SUPPLY_A_POOL};
use crate::prices::Cost;
use crate::words::counted;
use crate::zones::ForeignZones;
use crate::{consolidation, output};

pub(super) fn tell_of_plan(input: &Input, plan: &Plan) {
    let snapshot = &input.snapshot;
    let pools = || snapshot.pools.iter().chain(&input.static_pools.pools);
    for pool in pools() {
        if let Some(foreign) = ForeignZones::of_pool(input, pool) {
            output::warn(Printable(&foreign.to_string()));
        } else if plan.empty_pools.contains(&pool.name) {
            output::warn(format_args!(
                "NodePool {} has no instance type that meets its requirements",
                Printable(&pool.name)
            ));
        }
    }
    // One pod is enough to point to the cause.
    let mut unplaced = plan.unplaced.iter().filter_map(|group| snapshot.pending.get(*group.pods.first()?));
    if let Some(foreign) = unplaced.find_map(|pod| ForeignZones::of_pod(input, pod)) {
        output::warn(Printable(&foreign.to_string()));
    }
    if input.has_assumed_pool && !plan.unplaced.is_empty() {
        output::warn(SUPPLY_A_POOL);
    }

    let asks_for_nothing =
        |pod: &&Pod| [keys::CPU, keys::MEMORY].iter().all(|it| pod.profile.shape.requests.get(it) == Quantity::ZERO);
    let mut bare = snapshot.pending.iter().filter(asks_for_nothing);
    if let Some(first) = bare.next() {
        let (pods, first) = (counted(1 + bare.count(), "pod"), first.to_string());
        output::note(format_args!(
            "no CPU or memory is requested by {pods}, such as {}, so none is planned for them",
            Printable(&first)
        ));
    }

    let whole = on_one_node(snapshot, plan);
    if let Some((pod, replicas)) = whole.first() {
        let others = (whole.len() > 1).then(|| format!(", and so for {}", counted(whole.len() - 1, "more workload")));
        output::warn(format_args!(
            "one node would hold all {replicas} replicas of the workload of pod {}{}; a spread over {} would part them",
            Printable(&pod.to_string()),
            others.unwrap_or_default(),
            keys::HOSTNAME,
        ));
    }
}

/// A pending pod and the number of replicas, for each workload that has several and ends with them all on one node.
/// Those that ask to be together are left out. The largest comes first.
fn on_one_node<'s>(snapshot: &'s Snapshot, plan: &Plan) -> Vec<(&'s Pod, usize)> {
    let asks_for_company =
        |pod: &Pod| pod.profile.shape.affinities.iter().any(|it| &*it.topology_key == keys::HOSTNAME);
    // New nodes are numbered on from the snapshot's.
    let on_new = (snapshot.nodes.len()..).zip(plan.claims.iter().map(|claim| &claim.pods));
    let placed = on_new.chain(plan.assignments.iter().map(|assignment| (assignment.node, &assignment.pods)));
    let mut workloads = HashMap::<WorkloadKey, (usize, Vec<usize>)>::new();
    for (node, &index) in placed.flat_map(|(node, pods)| pods.iter().map(move |pod| (node, pod))) {
        let pod = &snapshot.pending[index];
        if let Some(key) = pod.profile.workload().filter(|_| !asks_for_company(pod)) {
            workloads.entry(key).or_insert((index, Vec::new())).1.push(node);
        }
    }
    let staying = snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage != NodeStage::Leaving);
    for (node, pod) in staying.flat_map(|(index, node)| node.pods.iter().map(move |pod| (index, pod))) {
        if let Some((_, nodes)) = pod.profile.workload().and_then(|key| workloads.get_mut(&key)) {
            nodes.push(node);
        }
    }
    let mut whole: Vec<_> = workloads.into_values().collect();
    whole.retain(|(_, nodes)| nodes.len() > 1 && nodes.iter().all(|node| *node == nodes[0]));
    whole.sort_by_key(|(pod, nodes)| (std::cmp::Reverse(nodes.len()), *pod));
    whole.into_iter().map(|(pod, nodes)| (&snapshot.pending[pod], nodes.len())).collect()
}

pub(super) fn tell_of_search(input: &Input, search: &SearchResult) {
    consolidation::tell_of_reach(input, search);
    let owned = input.snapshot.nodes.iter().filter(|node| input.has_node(node) && node.pool.is_some());
    let unpriced = owned.filter(|node| Cost::of_node(input, node).is_none()).count();
    if unpriced > 0 {
        let nodes = counted(unpriced, "node");
        let or_zones = if input.catalogs.are_built_in { ", or --zones with their zones" } else { "" };
        output::warn(format_args!(
            "no price is known for {nodes}; pass --catalog with their instance types and zones{or_zones}"
        ));
    }
}
