//! Whether the nodes that consolidation leaves have the resources for each buffer that has room now.
//!
//! Each buffer is judged alone and by resources only, so this finds a loss that no packing could mend.

use std::sync::Arc;

use tenon_model::disruption::{Destination, Move};
use tenon_model::{DemandKind, KeptPlace, Node, NodeStage, Snapshot};

use crate::fault::Violation;

pub(super) struct Buffers<'a> {
    snapshot: &'a Snapshot,
    kept: Vec<KeptPlace<'a>>,
    /// As the moves so far leave them.
    nodes: Vec<Arc<Node>>,
}

impl<'a> Buffers<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        // Pods that need a node anyway may take a buffer's room, whatever a move does.
        let is_settled = snapshot.pending.is_empty() && snapshot.nodes.iter().all(|node| !node.in_move);
        let mut kept = snapshot.kept_places();
        kept.retain(|place| is_settled && place.demand.id.kind == DemandKind::Buffer);
        Self { snapshot, nodes: if kept.is_empty() { Vec::new() } else { snapshot.nodes.clone() }, kept }
    }

    pub(super) fn judge(&mut self, planned: &Move) -> Vec<Violation> {
        if self.kept.is_empty() || !planned.reason.is_consolidation() {
            return Vec::new();
        }
        let first_new = self.nodes.len();
        self.nodes.extend(planned.launch.iter().map(|claim| Arc::new(claim.launched())));
        planned.remove.iter().for_each(|&node| Arc::make_mut(&mut self.nodes[node]).stage = NodeStage::Leaving);
        for target in &planned.targets {
            let index = target.to.map(|to| match to {
                Destination::Node(node) => node,
                Destination::Launch(claim) => first_new.saturating_add(claim),
            });
            if let Some(node) = index.and_then(|index| self.nodes.get_mut(index)) {
                Arc::make_mut(node).requested.add(&target.pod.profile.shape.requests);
            }
        }

        let is_short = |places: &&[KeptPlace]| {
            let set = places[0].set;
            let room = |node: &Node| match node.stage {
                NodeStage::Leaving => 0,
                _ => u64::from(node.room_for(&set.pod.profile.shape.requests)),
            };
            let before: u64 = places.iter().map(|it| room(&self.snapshot.nodes[it.node]).min(it.count.into())).sum();
            self.nodes.iter().map(|node| room(node)).sum::<u64>() < before.min(set.count.into())
        };
        let by_set = self.kept.chunk_by(|a, b| std::ptr::eq(a.set, b.set));
        by_set.filter(is_short).map(|places| Violation::RoomLost(places[0].demand.id.to_string())).collect()
    }
}
