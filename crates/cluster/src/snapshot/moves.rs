//! Lays the moves under way over a snapshot. A move's pod counts on its target and not on its source, so the planners
//! and the checker keep its room with no rule of their own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tenon_model::{Effect, Expected, MoveId, Node, NodeStage, Pod, PodSource, Resources, Taint, Text, keys};

use crate::cluster::Cluster;
use crate::expected::{MoveEntry, MovedPod, TargetNode};
use crate::nodes::AWAITING_TURN;
use crate::workload::Workload;

/// The moves that a snapshot is taken to replay. The pods that they have yet to evict are on their sources.
#[derive(Clone, Copy, Debug, Default)]
pub enum Replaying<'a> {
    /// None.
    #[default]
    Nothing,
    /// These, as if they had not begun: their sources are open, and their replacements are not there.
    FromTheStart(&'a [MoveId]),
    /// The rest of the drains of these.
    Drains(&'a [MoveId]),
}

/// A snapshot's nodes, and what the moves do to its pending pods.
pub(super) struct MovesOverlay<'a> {
    cluster: &'a Cluster,
    nodes: &'a mut [Arc<Node>],
    /// How many successors of each workload have room kept for them.
    awaited: BTreeMap<&'a Workload, u32>,
    /// Pods that a move needs more nodes for.
    unplaced: Vec<Pod>,
    /// The pods that are to count on their targets: those that still run, each with its Node, and those that are evicted.
    running: Vec<(OfMove<'a>, &'a str)>,
    evicted: Vec<OfMove<'a>>,
}

#[derive(Clone, Copy)]
struct OfMove<'a> {
    id: &'a MoveId,
    entry: &'a MoveEntry,
    moved: &'a MovedPod,
}

impl<'a> MovesOverlay<'a> {
    /// `nodes` has every Node by name, and then every claim that has none.
    pub(super) fn apply(cluster: &'a Cluster, nodes: &'a mut [Arc<Node>], pending: &mut Vec<Pod>, mode: Replaying<'_>) {
        let (awaited, unplaced, running, evicted) = Default::default();
        let mut overlay = Self { cluster, nodes, awaited, unplaced, running, evicted };
        for (id, entry) in cluster.moves.iter() {
            match mode {
                Replaying::FromTheStart(ids) if ids.contains(id) => overlay.leave_out(entry),
                Replaying::Drains(ids) if ids.contains(id) => overlay.add(id, entry, false),
                _ => overlay.add(id, entry, true),
            }
        }
        overlay.fill_targets();
        overlay.take_successors(pending);
        pending.append(&mut overlay.unplaced);
    }

    fn leave_out(&mut self, entry: &MoveEntry) {
        for claim in &entry.room.sources {
            self.edit(claim, |node| {
                node.in_move = false;
                open(node);
            });
        }
        for claim in &entry.room.replacements {
            self.edit(claim, |node| {
                (node.stage, node.pending_reservation) = (NodeStage::Leaving, None);
                // Caps count a leaving node, and the replay charges the replacement again.
                node.cap_charges = Default::default();
            });
        }
    }

    fn add(&mut self, id: &'a MoveId, entry: &'a MoveEntry, moves_running_pods: bool) {
        for claim in &entry.room.sources {
            self.edit(claim, |node| {
                node.in_move = true;
                open(node);
                if !entry.room.gives_way {
                    let (key, value) = (keys::DISRUPTED_TAINT.into(), Text::default());
                    node.taints.push(Taint { key, value, effect: Effect::NoSchedule });
                }
            });
        }
        for moved in &entry.pods {
            let Pod { name, profile, .. } = &moved.successor;
            let pod = self.cluster.pods.table.get(&profile.namespace, name).map(|record| &record.info);
            match pod.filter(|pod| pod.uid == moved.uid && pod.is_active()).and_then(|pod| pod.node.as_ref()) {
                Some(source) if entry.room.is_surging && entry.awaited(&moved.uid).is_some() => {
                    self.of_node(source).into_iter().for_each(|source| self.take_off(moved, source));
                    self.evicted.push(OfMove { id, entry, moved });
                }
                Some(source) if moves_running_pods => self.running.push((OfMove { id, entry, moved }, source)),
                Some(_) => {}
                None => self.evicted.push(OfMove { id, entry, moved }),
            }
        }
    }

    /// The successors of evicted pods come first, and the pods that still run get the room that is left.
    fn fill_targets(&mut self) {
        let (running, mut evicted) = (std::mem::take(&mut self.running), std::mem::take(&mut self.evicted));
        let mut wanted = BTreeMap::<Option<usize>, Resources>::new();
        for (OfMove { moved, .. }, _) in &running {
            wanted.entry(self.target(moved)).or_default().add(&moved.successor.profile.shape.requests);
        }
        // Successors are bound in any order, so a target that is full has had its own.
        evicted.sort_by_cached_key(|it| !self.has_room(it.moved, wanted.get(&self.target(it.moved))));
        evicted.into_iter().for_each(|pod| self.add_evicted(pod));
        running.into_iter().for_each(|(pod, source)| self.add_running(pod, source));
    }

    /// Whether its target has room for it, and for what other pods want there `besides`.
    fn has_room(&self, moved: &MovedPod, besides: Option<&Resources>) -> bool {
        self.target(moved).map(|target| &self.nodes[target]).is_some_and(|node| {
            let taken = |name| node.requested.get(name) + besides.map(|it| it.get(name)).unwrap_or_default();
            let mut requests = moved.successor.profile.shape.requests.iter();
            requests.all(|(name, amount)| taken(name) + amount <= node.allocatable.get(name))
        })
    }

    fn add_running(&mut self, OfMove { id, entry, moved }: OfMove, source: &str) {
        // The pods of a source that has begun to leave are pending already.
        let Some(source) = self.staying(self.of_node(source)) else { return };
        match self.target(moved) {
            // Other pods have taken its room. On its source, it counts as a pod that other moves must leave a place for.
            Some(target) if self.nodes[target].stage == NodeStage::Initialized && !self.has_room(moved, None) => return,
            Some(target) => self.expect(id, moved, target),
            None if entry.room.needs_more_nodes => self.unplaced.push(moved.successor.clone()),
            None => return,
        }
        self.take_off(moved, source);
    }

    /// The pod holds its room on the source until it has stopped, so the source's sums stay.
    fn take_off(&mut self, moved: &MovedPod, source: usize) {
        let Pod { name, profile, .. } = &moved.successor;
        Arc::make_mut(&mut self.nodes[source])
            .pods
            .retain(|it| it.name != *name || it.profile.namespace != profile.namespace);
    }

    /// Room is kept for as many successors as the workload still lacks.
    fn add_evicted(&mut self, OfMove { id, entry, moved }: OfMove<'a>) {
        let Some(awaited) = entry.awaited(&moved.uid) else { return };
        let missing = awaited.bound.saturating_sub(self.cluster.pods.workloads.bound(&awaited.workload));
        let kept = self.awaited.entry(&awaited.workload).or_default();
        if *kept < missing {
            *kept += 1;
            self.target(moved).into_iter().for_each(|target| self.expect(id, moved, target));
        }
    }

    fn expect(&mut self, id: &MoveId, moved: &MovedPod, target: usize) {
        add_expected(Arc::make_mut(&mut self.nodes[target]), moved.successor.clone(), PodSource::Move(id.clone()));
    }

    /// Each awaited successor stands for one pending pod of its workload, the newest first. Others are a scale-up.
    fn take_successors(&mut self, pending: &mut Vec<Pod>) {
        if self.awaited.values().all(|count| *count == 0) {
            return;
        }
        let mut successors = HashSet::new();
        for pod in self.cluster.pods.waiting().rev().map(|record| &record.info) {
            if let Some(count @ 1..) = pod.workload.as_deref().and_then(|workload| self.awaited.get_mut(workload)) {
                *count -= 1;
                successors.insert((&*pod.namespace, &*pod.name));
            }
        }
        pending.retain(|pod| !successors.contains(&(&*pod.profile.namespace, &*pod.name)));
    }

    fn edit(&mut self, claim: &str, change: impl FnOnce(&mut Node)) {
        if let Some(node) = self.staying(self.of_claim(claim)) {
            change(Arc::make_mut(&mut self.nodes[node]));
        }
    }

    fn target(&self, moved: &MovedPod) -> Option<usize> {
        self.staying(match moved.target.as_ref()? {
            TargetNode::Node(name) => self.of_node(name),
            TargetNode::Claim(name) => self.of_claim(name),
        })
    }

    fn staying(&self, node: Option<usize>) -> Option<usize> {
        node.filter(|&node| self.nodes[node].stage != NodeStage::Leaving)
    }

    fn of_node(&self, name: &str) -> Option<usize> {
        self.nodes[..self.cluster.nodes.records.len()].binary_search_by(|node| (*node.name).cmp(name)).ok()
    }

    fn of_claim(&self, name: &str) -> Option<usize> {
        let index = &self.cluster.nodes;
        if let Some(node) = index.nodes_of(index.claims.named(name)?).next() {
            return self.of_node(&node.name);
        }
        let first = index.records.len();
        Some(first + self.nodes[first..].binary_search_by(|node| (*node.name).cmp(name)).ok()?)
    }
}

/// Takes a move's taints off its source.
fn open(node: &mut Node) {
    node.taints.retain(|taint| ![keys::DISRUPTED_TAINT, AWAITING_TURN].contains(&&*taint.key));
}

/// Counts a pod on a node that it is not bound to yet.
pub(super) fn add_expected(node: &mut Node, pod: Pod, source: PodSource) {
    node.expected.push(Expected { profile: pod.profile.key().with_volumes(&pod), count: 1, source });
    node.requested.add(&pod.profile.shape.requests);
    let neighbours = || node.pods.iter().filter(|other| other.profile.namespace == pod.profile.namespace);
    let is_attached = |claim: &Text| neighbours().flat_map(Pod::volume_needs).any(|other| other.claim == *claim);
    for driver in pod.volume_needs().iter().filter(|need| !is_attached(&need.claim)).filter_map(|it| it.driver.clone())
    {
        *node.attached.entry(driver).or_default() += 1;
    }
    node.pods.push(pod);
}
