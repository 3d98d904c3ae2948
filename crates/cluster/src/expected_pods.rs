//! How provisioning and moves write to the account of expected pods.

use jiff::Timestamp;
use tenon_model::{MoveId, Pod, Text};

use crate::cluster::Cluster;
use crate::devices::Resolver;
use crate::expected::{MoveRoom, MovedPod, TargetNode, runs_planned_pods};

impl Cluster {
    /// Stops expecting planned pods on the new nodes that kube-scheduler is done with, and says whether there is no
    /// node left to wait for.
    pub fn update_scheduler_progress(&mut self, now: Timestamp) -> bool {
        let records = Resolver { nodes: &self.nodes, pods: &self.pods, devices: &self.devices };
        let (changed, is_over) = self.scheduler_progress.update(records, &self.storage, now);
        changed.iter().for_each(|node| self.cache.forget(node));
        is_over
    }

    /// Whether kube-scheduler has done nothing anywhere since this claim's node opened, by the latest update.
    pub fn is_scheduler_stopped_for(&self, claim: &str) -> bool {
        self.scheduler_progress.is_stopped_for(claim)
    }

    /// Whether the claim's Node runs pods that it was planned for, and no other such pod is still waiting for it.
    pub fn runs_planned_pods(&self, claim: &str) -> bool {
        self.nodes.claims.named(claim).is_some_and(|claim| {
            let runs = |node: &Text| runs_planned_pods(node, &claim.planned_pods, &self.pods, &self.storage);
            self.nodes.nodes_of(claim).any(|node| runs(&node.name))
        })
    }

    /// Keeps these claims' nodes from moves until `until`, as a plan has given them pending pods.
    pub fn nominate(&mut self, claims: impl IntoIterator<Item = Text>, now: Timestamp, until: Timestamp) {
        self.nominations.add(claims, now, until);
    }

    /// Makes the nominations that stand last until `until`.
    pub fn renew_nominations(&mut self, now: Timestamp, until: Timestamp) {
        self.nominations.renew(now, until);
    }

    /// The number of nominated claims.
    pub fn nomination_count(&self, now: Timestamp) -> usize {
        self.nominations.count(now)
    }

    /// Says what a move has taken. Its pods keep their targets.
    pub fn set_move(&mut self, id: &MoveId, room: MoveRoom) {
        let before = self.moves.set(id, Some(room.clone()));
        if before.is_none() {
            // One that is left from pods that are no longer pending must not pass for a wish to have the node back.
            room.sources.iter().for_each(|claim| self.nominations.remove(claim));
        }
        if before.as_ref() != Some(&room) {
            self.room_changed(before.filter(|_| room.awaited.is_empty()));
        }
    }

    /// Gives back all that a move has taken.
    pub fn end_move(&mut self, id: &MoveId) {
        let before = self.moves.set(id, None);
        self.room_changed(before);
    }

    /// Says where a move's pods are expected. Each is given as its successor, under its own name. Those that have been
    /// evicted and are still awaited keep their places.
    pub fn set_move_targets(&mut self, id: &MoveId, targets: impl IntoIterator<Item = (Pod, Option<TargetNode>)>) {
        let Some(entry) = self.moves.get_mut(id) else { return };
        let known = targets.into_iter().filter_map(|(successor, target)| {
            let uid = self.pods.table.get(&successor.profile.namespace, &successor.name)?.info.uid.clone();
            Some(MovedPod { uid, successor, target })
        });
        let mut pods: Vec<_> = known.collect();
        let is_awaited = |old: &&MovedPod| entry.awaited(&old.uid).is_some() && pods.iter().all(|it| it.uid != old.uid);
        let awaited: Vec<_> = entry.pods.iter().filter(is_awaited).cloned().collect();
        pods.extend(awaited);
        if entry.pods != pods {
            entry.pods = pods;
            self.changes.capacity = true;
            self.changes.new_pending |= entry.has_pending();
        }
    }

    /// `ended` is the room of a move that awaits no successor any more.
    fn room_changed(&mut self, ended: Option<MoveRoom>) {
        self.changes.capacity = true;
        // A successor that is still pending has been hidden from provisioning until now.
        self.changes.new_pending |= ended.is_some_and(|room| !room.awaited.is_empty()) && self.pods.waiting().len() > 0;
    }
}
