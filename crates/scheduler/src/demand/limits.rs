//! Buffers give up their share of a limit to pods that cannot use their nodes.

use std::sync::Arc;

use tenon_model::{DemandKind, Limit, Node, NodeStage, Quantity, Reason, Refusal, Text};

use super::passes::Passes;

/// No buffer may use these nodes or launch others, so consolidation finds them empty and the limit is freed.
pub(super) struct GivenUp {
    pub(super) nodes: Vec<usize>,
    pub(super) cause: Text,
}

/// `None` unless a limit holds pods back, and would not without some nodes that run no pod.
pub(super) fn given_up_to_pods(passes: &mut Passes<'_>) -> Option<GivenUp> {
    let held_back = passes.draft.unplaced.iter().filter_map(|group| Some((limit_of(&group.reason)?, &group.pods)));
    let (limits, groups): (Vec<_>, Vec<_>) = held_back.unzip();
    let (kind, name) = limits.first()?.id.scope.object();
    let cause = format!("it gives way to pending pods that a limit of {kind} {name} holds back").into();
    let pods: Vec<usize> = groups.into_iter().flatten().copied().collect();

    // Empty nodes that no buffer uses are about to go anyway, so they are taken first.
    let snapshot = passes.snapshot;
    let is_charged = |node: &Node| limits.iter().any(|limit| node.charge(&limit.id) > Quantity::ZERO);
    let is_idle = |node: &Node| {
        node.stage != NodeStage::Leaving
            && node.pods.iter().all(|pod| pod.profile.daemon_set.is_some())
            && snapshot.pools.iter().any(|pool| node.pool.as_ref() == Some(&pool.name))
    };
    let charged = passes.draft.nodes.iter().enumerate().filter(|(_, node)| is_charged(node));
    let mut idle: Vec<usize> = charged.filter(|(_, node)| is_idle(node)).map(|(index, _)| index).collect();
    let of_buffers = || passes.kept.iter().filter(|place| place.demand.id.kind == DemandKind::Buffer);
    idle.sort_by_cached_key(|&node| of_buffers().any(|place| place.node == node));

    // A node that is going still counts against a cap, and no second one is given up in its place.
    let mut view = passes.view(&pods, &passes.draft.claims);
    let going = snapshot.nodes.iter().filter(|node| node.stage == NodeStage::Leaving || node.in_move);
    going.for_each(|node| view.usage.remove(node));
    let usage = view.usage.clone();
    let mut placed_without = |nodes: &[usize]| -> usize {
        view.usage = usage.clone();
        nodes.iter().for_each(|&node| view.usage.remove(&snapshot.nodes[node]));
        passes.plan_new_nodes(&view).claims.iter().map(|claim| claim.pods.len()).sum()
    };
    let most = Some(placed_without(&idle)).filter(|pods| *pods > 0)?;
    let fewest = Vec::from_iter(0..idle.len()).partition_point(|&count| placed_without(&idle[..count]) < most);
    idle.truncate(fewest);
    Some(GivenUp { nodes: idle, cause })
}

fn limit_of(reason: &Reason) -> Option<Arc<Limit>> {
    match reason {
        Reason::Refused { nearest, .. } | Reason::PartnerAtLimit { refusal: nearest, .. } => match &nearest.refusal {
            Refusal::Limit(limit) | Refusal::LimitByMinValues { limit, .. } => Some(limit.clone()),
            _ => None,
        },
        _ => None,
    }
}
