//! The room that the moves under way count on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{MoveId, Pod, Text};

use crate::uid::Uid;
use crate::workload::Workload;

/// What a move has taken, apart from the places of its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MoveRoom {
    /// The claims that it removes.
    pub sources: Vec<Text>,
    /// Those of them that wait for their turn, and use no budget yet.
    pub waiting: Vec<Text>,
    /// The claims that it launches.
    pub replacements: Vec<Text>,
    /// Whether it would rather be undone than have a node launched. Plans then see its sources as open.
    pub gives_way: bool,
    /// Whether provisioning is to find nodes for those of its pods that have no target.
    pub needs_more_nodes: bool,
    /// The pods that it is evicting now.
    pub awaited: Vec<AwaitedSuccessor>,
    /// Whether their successors are started while they still run.
    pub is_surging: bool,
}

/// The successor of a pod that a move is evicting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwaitedSuccessor {
    /// The evicted pod.
    pub evicted: Uid,
    /// What makes the successor.
    pub workload: Arc<Workload>,
    /// How many bound pods the workload has once the successor has come.
    pub bound: u32,
}

/// Where a moved pod is expected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetNode {
    /// The Node with this name.
    Node(Text),
    /// The node of this claim, which may not have registered yet.
    Claim(Text),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MovedPod {
    pub(crate) uid: Uid,
    /// Under the name of the pod that it follows.
    pub(crate) successor: Pod,
    pub(crate) target: Option<TargetNode>,
}

#[derive(Debug, Default)]
pub(crate) struct MoveEntry {
    pub(crate) room: MoveRoom,
    pub(crate) pods: Vec<MovedPod>,
}

impl MoveEntry {
    pub(crate) fn awaited(&self, pod: &Uid) -> Option<&AwaitedSuccessor> {
        self.room.awaited.iter().find(|awaited| awaited.evicted == *pod)
    }

    /// Whether it shows provisioning any pod as pending.
    pub(crate) fn has_pending(&self) -> bool {
        self.room.needs_more_nodes && self.pods.iter().any(|pod| pod.target.is_none())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Moves {
    entries: BTreeMap<MoveId, MoveEntry>,
    sources: BTreeSet<Text>,
    waiting: BTreeSet<Text>,
    replacements: BTreeSet<Text>,
}

impl Moves {
    /// Sets or removes a move, and returns what it had taken before.
    pub(crate) fn set(&mut self, id: &MoveId, room: Option<MoveRoom>) -> Option<MoveRoom> {
        let (before, pods) = self.entries.remove(id).map(|entry| (entry.room, entry.pods)).unzip();
        if let Some(before) = &before {
            before.sources.iter().for_each(|claim| _ = self.sources.remove(claim));
            before.waiting.iter().for_each(|claim| _ = self.waiting.remove(claim));
            before.replacements.iter().for_each(|claim| _ = self.replacements.remove(claim));
        }
        if let Some(room) = room {
            self.sources.extend(room.sources.iter().cloned());
            self.waiting.extend(room.waiting.iter().cloned());
            self.replacements.extend(room.replacements.iter().cloned());
            self.entries.insert(id.clone(), MoveEntry { room, pods: pods.unwrap_or_default() });
        }
        before
    }

    pub(crate) fn get_mut(&mut self, id: &MoveId) -> Option<&mut MoveEntry> {
        self.entries.get_mut(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&MoveId, &MoveEntry)> {
        self.entries.iter()
    }

    pub(crate) fn removes(&self, claim: &str) -> bool {
        self.sources.contains(claim)
    }

    pub(crate) fn removes_later(&self, claim: &str) -> bool {
        self.waiting.contains(claim)
    }

    pub(crate) fn launches(&self, claim: &str) -> bool {
        self.replacements.contains(claim)
    }
}
