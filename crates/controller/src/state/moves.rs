//! The moves under way. Each change to one also changes the index's account of expected pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::NodeClaim;
use tenon_cluster::{PodInfo, REPLACES, TargetNode};
use tenon_model::disruption::{Destination, Target};
use tenon_model::{Node, Snapshot};

use super::cluster_state::State;
use super::live_move::{LiveMove, PlannedMove};
use super::move_state::{BatchPod, MovePhase, MoveState};
use crate::objects::ObjectExt;

impl State {
    /// Its replacements count as nodes on their way from here on.
    pub(crate) fn begin_move(&mut self, state: MoveState, plan: Option<PlannedMove>) {
        plan.iter().flat_map(|plan| &plan.drafts).for_each(|draft| self.add_draft(draft));
        self.index.set_move(&state.id(), state.room());
        self.moves.insert(state.id.clone(), LiveMove { state: Arc::new(state), next: None, plan: plan.map(Arc::new) });
    }

    /// See [`LiveMove::next`].
    pub(crate) fn set_next_state(&mut self, id: &str, next: Option<Arc<MoveState>>) {
        self.moves.get_mut(id).into_iter().for_each(|live| live.next.clone_from(&next));
    }

    pub(crate) fn update_move(&mut self, state: Arc<MoveState>) {
        let Some(live) = self.moves.get_mut(&state.id) else { return };
        self.index.set_move(&state.id(), state.room());
        if state.phase == MovePhase::Undoing {
            self.index.set_move_targets(&state.id(), []);
        }
        live.state = state;
    }

    pub(crate) fn end_move(&mut self, id: &str) {
        let Some(LiveMove { state, plan, .. }) = self.moves.remove(id) else { return };
        plan.iter().flat_map(|plan| &plan.drafts).for_each(|draft| self.drop_draft(draft));
        state.replacements.iter().for_each(|claim| drop(self.launches.refused_replacements.remove(claim)));
        self.index.end_move(&state.id());
        self.changes.move_ended = true;
    }

    /// Keeps room for a move's pods where a replay of `snapshot` has put them.
    pub(crate) fn set_targets(&mut self, state: &MoveState, snapshot: &Snapshot, targets: Vec<Target>) {
        let of_node =
            |node: &Arc<Node>| node.claim.clone().map_or(TargetNode::Node(node.name.clone()), TargetNode::Claim);
        let named = targets.into_iter().map(|Target { pod, to, .. }| {
            let target = to.and_then(|to| match to {
                Destination::Node(node) => snapshot.nodes.get(node).map(of_node),
                Destination::Launch(new) => state.replacements.get(new).map(|it| TargetNode::Claim(it.as_str().into())),
            });
            (pod, target)
        });
        self.index.set_move_targets(&state.id(), named);
    }

    /// Takes up the moves that earlier leaders have written on these claims.
    pub(crate) fn resume_moves(&mut self, is_served: impl Fn(&NodeClaim) -> bool) {
        let claims = self.claims.iter().filter(|claim| !claim.is_deleting() && is_served(claim));
        let mut found = BTreeMap::<String, Vec<_>>::new();
        for (claim, state) in claims.filter_map(|claim| Some((claim.name().to_owned(), MoveState::of(claim)?))) {
            found.entry(state.id.clone()).or_default().push((claim, state));
        }
        for records in found.into_values() {
            // Sources are written in order, so the first has the newest record.
            let place = |(claim, state): &&(String, MoveState)| state.sources.iter().position(|it| it == claim);
            let Some((_, mut state)) = records.iter().min_by_key(place).cloned() else { continue };
            // A source without the record was never part of the move, or has been opened again.
            let has_record = |source: &String| records.iter().any(|(claim, _)| claim == source);
            if state.sources.iter().any(|source| self.not_deleting(source).is_some() && !has_record(source)) {
                state.sources.retain(has_record);
                state.phase = MovePhase::Undoing;
            }
            tracing::info!(id = state.id, claims = ?state.sources, phase = ?state.phase, "found a move that was under way");
            self.begin_move(state, None);
        }
    }

    /// The very pod, and not a later one of its name.
    pub(crate) fn pod_of(&self, pod: &BatchPod) -> Option<PodInfo> {
        self.index.pod(&pod.namespace, &pod.name).filter(|found| found.uid == pod.uid())
    }

    /// The sources that have not been deleted yet.
    pub(crate) fn sources_of(&self, state: &MoveState) -> Vec<Arc<NodeClaim>> {
        state.sources.iter().filter_map(|name| self.not_deleting(name)).collect()
    }

    /// Those of them whose turn has come.
    pub(crate) fn present_sources_of(&self, state: &MoveState) -> Vec<Arc<NodeClaim>> {
        self.sources_of(state).into_iter().filter(|claim| !state.is_waiting(claim.name())).collect()
    }

    /// The replacements that exist, and are known to be this move's.
    pub(crate) fn replacements_of(&self, state: &MoveState) -> Vec<Arc<NodeClaim>> {
        let claims = state.replacements.iter().filter_map(|name| self.not_deleting(name));
        let is_source = |replaced: &str| replaced.split(',').any(|claim| state.sources.iter().any(|it| it == claim));
        claims.filter(|claim| claim.annotation(REPLACES).is_some_and(is_source)).collect()
    }
}
