//! The replayed cluster, the changes that can be made to it, and the log that takes them back.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Daemon, Node, NodeStage, PlannedClaim, Pod, Snapshot};

use crate::class::Class;
use crate::node_match::NodeMatches;
use crate::nodes::{Nodes, Schedulability};
use crate::predicates::awaited_daemons;
use crate::profiles::{ProfileId, Profiles};
use crate::tallies::Tallies;
use crate::volumes::VolumeUsers;

/// A cluster on which to try changes. Build it once, and take each trial back with [`Replay::undo`].
///
/// A node goes by its index in `Snapshot::nodes`, and added nodes are numbered on from there. A number that names no
/// node is passed over.
///
/// Building takes time in proportion to the pods. Removing a node, adding one and undoing take time in proportion to
/// the change. Placing a pod looks at each node at most once, and at each pod that its topology rules count, unless
/// the rule is a spread of very many.
#[derive(Clone)]
pub struct Replay {
    daemons: Arc<[Daemon]>,
    pub(crate) nodes: Nodes,
    pub(crate) profiles: Profiles,
    pub(crate) matches: NodeMatches,
    pub(crate) volumes: VolumeUsers,
    /// Must hear of each pod that is bound or unbound, and of each node that comes or goes.
    pub(crate) tallies: Tallies,
    /// The classes that have been worked out and are not in use, and how many profiles there were then.
    classes: (FxHashMap<ProfileId, Class>, usize),
    log: Vec<Change>,
}

/// A moment that a [`Replay`] can go back to, for as long as it has not gone back further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint(usize);

#[derive(Clone, Copy)]
enum Change {
    Added,
    Arrived(usize),
    Removed(usize),
    Bound(usize, ProfileId),
    /// With what it was before.
    Schedulability(usize, Schedulability),
}

impl Replay {
    /// The snapshot's nodes and their pods. A leaving node counts as gone unless a pod stays on it, and pending pods are not placed.
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut replay = Self {
            daemons: snapshot.daemons.as_slice().into(),
            nodes: Nodes::new(),
            profiles: Profiles::new(snapshot.namespaces.clone()),
            matches: NodeMatches::default(),
            volumes: VolumeUsers::default(),
            tallies: Tallies::default(),
            classes: Default::default(),
            log: Vec::new(),
        };
        for node in &snapshot.nodes {
            replay.add_node(node.clone());
        }
        replay.nodes.interleave_zones();
        replay.log = Vec::new();
        replay
    }

    /// The present moment.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.log.len())
    }

    /// Takes back every change made since `checkpoint`. Changes that are never undone are kept.
    pub fn undo(&mut self, checkpoint: Checkpoint) {
        while self.log.len() > checkpoint.0
            && let Some(change) = self.log.pop()
        {
            match change {
                Change::Added => self.nodes.pop(),
                Change::Arrived(node) => self.set_present(node, false),
                Change::Removed(node) => self.set_present(node, true),
                Change::Schedulability(node, schedulability) => {
                    self.nodes.schedulability[node] = schedulability;
                    self.nodes.generation += 1;
                }
                Change::Bound(node, profile_id) => {
                    self.nodes.unbind_last(node).iter().for_each(|pod| self.volumes.remove_last(pod));
                    self.profiles.forget_last(profile_id);
                    self.tallies.count_pod(&self.nodes, profile_id, node, -1);
                }
            }
        }
    }

    /// Takes a node away, and returns the pods that need another: all but daemons.
    pub fn remove(&mut self, node: usize) -> Vec<Pod> {
        let evicted = self.pods_on(node).filter(|pod| pod.profile.daemon_set.is_none()).cloned().collect();
        self.mark_gone(node);
        evicted
    }

    /// Whether a node takes pods.
    pub fn schedulability(&self, node: usize) -> Schedulability {
        self.nodes.schedulability.get(node).copied().unwrap_or(Schedulability::NoSchedule)
    }

    /// Changes whether a node takes pods.
    pub fn set_schedulability(&mut self, node: usize, schedulability: Schedulability) {
        if let Some(known) = self.nodes.schedulability.get_mut(node) {
            self.log.push(Change::Schedulability(node, std::mem::replace(known, schedulability)));
            self.nodes.generation += 1;
        }
        if schedulability == Schedulability::Draining {
            self.mark_gone(node);
        }
    }

    /// Adds the node that the claim's cheapest offering would give, with its daemons and none of its planned pods.
    pub fn add(&mut self, claim: &PlannedClaim) -> usize {
        self.add_node(Arc::new(claim.launched()))
    }

    /// Puts a pod on a node and asks no questions, as for one that is steered there or expected there.
    pub fn bind(&mut self, pod: &Pod, node: usize) {
        if self.nodes.is_present(node) {
            let profile_id = self.profiles.intern(&pod.profile);
            self.bind_interned(pod, profile_id, node);
        }
    }

    /// The pods on a node, daemons included; none if it is gone.
    pub fn pods_on(&self, node: usize) -> impl Iterator<Item = &Pod> {
        self.nodes.is_present(node).then(|| self.nodes.infos[node].pods()).into_iter().flatten()
    }

    /// From now on only the nodes that are picked, and those added later, are looked at for a pod. The pods of the
    /// others still count. This is not undone, and replaces any earlier choice. Returns how many were picked.
    pub fn confine(&mut self, is_picked: impl Fn(usize) -> bool) -> usize {
        self.nodes.search_order = self.nodes.order.iter().copied().filter(|&node| is_picked(node)).collect();
        self.nodes.search_order.len()
    }

    /// Adds a node with its pods, and returns its number.
    pub fn add_node(&mut self, node: Arc<Node>) -> usize {
        let index = self.nodes.push(node.clone());
        self.log.push(Change::Added);
        let is_leaving = node.stage == NodeStage::Leaving;
        if is_leaving && node.counted_pods().next().is_none() {
            return index;
        }
        self.mark_present(index);
        for pod in node.counted_pods() {
            let profile_id = self.profiles.intern(&pod.profile);
            self.profiles.record(profile_id, index);
            self.volumes.add(&self.nodes, pod, index);
        }
        if is_leaving {
            self.set_schedulability(index, Schedulability::NoSchedule);
            return index;
        }
        for pod in &node.terminating {
            let profile_id = self.profiles.intern(&pod.profile);
            self.profiles.record_terminating(profile_id, index);
        }
        for daemon in awaited_daemons(&self.daemons, &node) {
            let Daemon { name, profile } = self.daemons[daemon].clone();
            self.bind(&Pod { name, profile, volumes: None }, index);
        }
        index
    }

    fn set_present(&mut self, node: usize, present: bool) {
        // A node's pods count only while it is present, so just one of these has any effect.
        self.tallies.count_node(&self.nodes, &self.profiles, node, -1);
        self.nodes.set_present(node, present);
        self.tallies.count_node(&self.nodes, &self.profiles, node, 1);
    }

    pub(crate) fn mark_present(&mut self, node: usize) {
        self.set_present(node, true);
        self.log.push(Change::Arrived(node));
    }

    /// Whether the node was present.
    pub(crate) fn mark_gone(&mut self, node: usize) -> bool {
        let was_present = self.nodes.is_present(node);
        if was_present {
            self.set_present(node, false);
            self.log.push(Change::Removed(node));
        }
        was_present
    }

    pub(crate) fn bind_interned(&mut self, pod: &Pod, profile_id: ProfileId, node: usize) {
        self.nodes.bind(node, pod);
        self.volumes.add(&self.nodes, pod, node);
        self.profiles.record(profile_id, node);
        self.tallies.count_pod(&self.nodes, profile_id, node, 1);
        self.log.push(Change::Bound(node, profile_id));
    }

    /// Every profile that will be placed must have been interned by now, and none may be until the class is given back.
    pub(crate) fn take_class(&mut self, profile_id: ProfileId) -> Class {
        let Self { nodes, profiles, matches, tallies, classes: (known, profile_count), .. } = self;
        // A new profile may match the terms of any class.
        if std::mem::replace(profile_count, profiles.count()) != profiles.count() {
            known.clear();
            *tallies = Tallies::default();
        }
        let profile = profiles.profile(profile_id).clone();
        let class = known.remove(&profile_id).unwrap_or_else(|| {
            let mut class = Class::new(&profile, nodes, profiles, matches);
            tallies.attach(&mut class, nodes, profiles);
            class
        });
        matches.refresh(class.matches, &profile.shape, nodes);
        class
    }

    pub(crate) fn give_back(&mut self, class: Class) {
        self.classes.0.insert(class.profile_id, class);
    }
}
