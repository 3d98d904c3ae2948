//! Buffers give up their share of a limit to pods that cannot use their nodes, and leave it free while those pods wait.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use tenon_model::{
    AwaitedNode, DemandKind, Limit, Node, NodeStage, PlannedClaim, Pod, Quantity, Reason, Refusal, Text,
};

use super::draft::occupy;
use super::passes::Passes;

/// Closes the nodes that must go for the pods that a limit holds back, so that consolidation finds them empty. From here
/// on, the nodes that pods await count against the limits. Returns all that are awaited.
///
/// A pod's launch may fail once the room is free, as when its type is sold out. A buffer that took the room back then
/// would have to give it up again at the next try, so the nodes of earlier plans count too.
pub(super) fn give_way(passes: &mut Passes<'_>) -> Vec<AwaitedNode> {
    let (snapshot, fresh) = (passes.snapshot, give_up_nodes(passes));
    let renewed: HashSet<_> = fresh.iter().flat_map(|it| &it.node.pods).map(name).collect();
    let earlier = snapshot.awaited.iter().filter(|it| !it.node.pods.iter().any(|pod| renewed.contains(&name(pod))));
    let all: Vec<_> = earlier.chain(&fresh).cloned().collect();
    if !all.is_empty() {
        // The node of a pod that has a place counts already.
        let left: HashSet<usize> = passes.draft.unplaced.iter().flat_map(|group| &group.pods).copied().collect();
        let placed = snapshot.pending.iter().enumerate().filter(|(index, _)| !left.contains(index));
        let placed: HashSet<_> = placed.map(|(_, pod)| name(pod)).collect();
        let is_missed = |it: &&AwaitedNode| it.node.pods.iter().any(|pod| !placed.contains(&name(pod)));
        passes.awaited = all.iter().filter(is_missed).cloned().collect();
    }
    all
}

/// What to tell a buffer that gets no node for this reason, if that is for the sake of pods.
pub(super) fn cause_of_giving_way(passes: &Passes<'_>, reason: &Reason) -> Option<Text> {
    let limit = limit_of(reason)?;
    passes.awaited.iter().find(|it| it.node.charge(&limit.id) > Quantity::ZERO).map(|it| it.cause.clone())
}

fn name(pod: &Pod) -> (&Text, &Text) {
    (&pod.profile.namespace, &pod.name)
}

/// Returns the nodes that the pods would get in place of those that are closed.
fn give_up_nodes(passes: &mut Passes<'_>) -> Vec<AwaitedNode> {
    let held_back = passes.draft.unplaced.iter().filter_map(|group| Some((limit_of(&group.reason)?, &group.pods)));
    let (limits, groups): (Vec<_>, Vec<_>) = held_back.unzip();
    let pods: Vec<usize> = groups.into_iter().flatten().copied().collect();
    if pods.is_empty() {
        return Vec::new();
    }
    let (snapshot, mut idle) = (passes.snapshot, idle_nodes(passes, &limits));

    // A node that is going still counts against a cap, and no second one is given up in its place.
    let mut view = passes.view(&pods, &passes.draft.claims);
    let going = snapshot.nodes.iter().filter(|node| node.stage == NodeStage::Leaving || node.in_move);
    going.for_each(|node| view.usage.remove(node));
    let usage = view.usage.clone();
    let mut claims_without = |nodes: &[usize]| {
        view.usage = usage.clone();
        nodes.iter().for_each(|&node| view.usage.remove(&snapshot.nodes[node]));
        passes.plan_new_nodes(&view).claims
    };
    let placed = |claims: Vec<PlannedClaim>| claims.iter().map(|claim| claim.pods.len()).sum::<usize>();
    let most = placed(claims_without(&idle));
    if most == 0 {
        return Vec::new();
    }
    let fewest = Vec::from_iter(0..idle.len()).partition_point(|&count| placed(claims_without(&idle[..count])) < most);
    idle.truncate(fewest);
    // A pool may be under a limit whose pods cannot be helped.
    let pools: BTreeSet<_> = idle.iter().map(|&node| &snapshot.nodes[node].pool).collect();
    for pool in pools.iter().filter(|_| pools.len() > 1) {
        let others: Vec<usize> = idle.iter().copied().filter(|&node| snapshot.nodes[node].pool != **pool).collect();
        if placed(claims_without(&others)) >= most {
            idle = others;
        }
    }

    let claims = claims_without(&idle);
    idle.into_iter().for_each(|node| passes.draft.close(node));
    let awaited = |claim: PlannedClaim| {
        let mut node = Node { cap_charges: claim.planned_charges(&snapshot.caps), ..claim.launched() };
        occupy(&mut node, &Vec::from_iter(claim.pods.iter().map(|&pod| pods[pod])), passes.pods);
        let limit = limits.iter().find(|limit| node.charge(&limit.id) > Quantity::ZERO).unwrap_or(&limits[0]);
        let (kind, name) = limit.id.scope.object();
        let cause = format!("it gives way to pending pods that a limit of {kind} {name} has held back").into();
        AwaitedNode { node: node.into(), cause }
    };
    claims.into_iter().map(awaited).collect()
}

/// The nodes that count against one of the limits, and that would go if no buffer used them. Those that none uses are
/// about to go anyway, so they are first.
fn idle_nodes(passes: &Passes<'_>, limits: &[Arc<Limit>]) -> Vec<usize> {
    let snapshot = passes.snapshot;
    let is_idle = |&index: &usize| {
        let node = &passes.draft.nodes[index];
        node.stage != NodeStage::Leaving
            && limits.iter().any(|limit| node.charge(&limit.id) > Quantity::ZERO)
            && node.pods.iter().all(|pod| pod.profile.daemon_set.is_some())
            && snapshot.pools.iter().any(|pool| node.pool.as_ref() == Some(&pool.name))
            && snapshot.never_consolidated.binary_search(&index).is_err()
    };
    let mut idle: Vec<usize> = (0..snapshot.nodes.len()).filter(is_idle).collect();
    let of_buffers = passes.kept.iter().filter(|place| place.demand.id.kind == DemandKind::Buffer);
    let used: HashSet<usize> = of_buffers.map(|place| place.node).collect();
    idle.sort_by_key(|node| used.contains(node));
    idle
}

pub(super) fn limit_of(reason: &Reason) -> Option<Arc<Limit>> {
    match reason {
        Reason::Refused { nearest, .. } | Reason::PartnerAtLimit { refusal: nearest, .. } => match &nearest.refusal {
            Refusal::Limit(limit) | Refusal::LimitByMinValues { limit, .. } => Some(limit.clone()),
            _ => None,
        },
        _ => None,
    }
}
