//! A plan that grows pass by pass, over pending pods and placeholders alike.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use tenon_model::{Assignment, Host, Node, Place, Plan, PlannedClaim, Pod, Room, Snapshot, Text, Unplaced};

/// The pending pods, and after them the placeholders of each set.
pub(super) struct Pods<'a> {
    snapshot: &'a Snapshot,
    pub(super) all: Vec<Pod>,
    /// For each set in turn: the indexes of its demand and of itself, and its pods.
    sets: Vec<(usize, usize, Range<usize>)>,
}

impl<'a> Pods<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let (mut all, mut sets) = (snapshot.pending.clone(), Vec::new());
        for (index, demand) in snapshot.demand.iter().enumerate() {
            for (number, set) in demand.sets.iter().enumerate() {
                sets.push((index, number, all.len()..all.len() + set.count as usize));
                all.extend(std::iter::repeat_n(set.pod.clone(), set.count as usize));
            }
        }
        Self { snapshot, all, sets }
    }

    pub(super) fn is_placeholder(&self, pod: usize) -> bool {
        pod >= self.snapshot.pending.len()
    }

    pub(super) fn placeholders(&self, demand: usize) -> impl Iterator<Item = usize> {
        self.sets.iter().filter(move |(of, ..)| *of == demand).flat_map(|(.., pods)| pods.clone())
    }

    /// The pending pods that wait for a request. Once it is granted, they are pods like any other.
    pub(super) fn consumers(&self, demand: usize) -> impl Iterator<Item = usize> {
        let demand = &self.snapshot.demand[demand];
        let names: HashSet<&Text> = demand.consumers.iter().filter(|_| demand.is_all_or_none()).collect();
        let pending = if names.is_empty() { &[] } else { &self.snapshot.pending[..] };
        let is_own = move |pod: &Pod| pod.profile.namespace == demand.id.namespace && names.contains(&pod.name);
        (0..pending.len()).filter(move |&pod| is_own(&pending[pod]))
    }

    /// The index of a placeholder's demand.
    pub(super) fn demand_of(&self, pod: usize) -> usize {
        self.set_of(pod).0
    }

    fn set_of(&self, pod: usize) -> (usize, usize) {
        let (demand, set, _) = self.sets[self.sets.partition_point(|(.., pods)| pods.end <= pod)];
        (demand, set)
    }
}

/// Its pods are indexes into [`Pods::all`].
#[derive(Clone)]
pub(super) struct Draft {
    /// The snapshot's nodes, with the pods that have been given to them.
    pub(super) nodes: Vec<Arc<Node>>,
    /// Those pods, by node.
    pub(super) assigned: BTreeMap<usize, Vec<usize>>,
    pub(super) claims: Vec<PlannedClaim>,
    /// Real pods only.
    pub(super) unplaced: Vec<Unplaced>,
    pub(super) empty_pools: Vec<Text>,
}

impl Draft {
    pub(super) fn assign(&mut self, assignments: Vec<Assignment>, pods: &Pods<'_>) {
        for Assignment { node, pods: added } in assignments {
            occupy(Arc::make_mut(&mut self.nodes[node]), &added, pods);
            self.assigned.entry(node).or_default().extend(added);
        }
    }

    /// Takes the placeholders out of the lists of pods, and counts them by node. `shortfalls` has one for each demand.
    pub(super) fn into_plan(self, pods: &Pods<'_>, shortfalls: Vec<Option<Text>>) -> Plan {
        let Self { assigned, mut claims, unplaced, empty_pools, .. } = self;
        let mut counts = BTreeMap::<_, u32>::new();
        let mut take_placeholders = |host: Host, list: &mut Vec<usize>| {
            for &pod in list.iter().filter(|&&pod| pods.is_placeholder(pod)) {
                *counts.entry((pods.set_of(pod), host)).or_default() += 1;
            }
            list.retain(|&pod| !pods.is_placeholder(pod));
        };
        let mut assignments: Vec<_> = assigned.into_iter().map(|(node, pods)| Assignment { node, pods }).collect();
        assignments.iter_mut().for_each(|it| take_placeholders(Host::Node(it.node), &mut it.pods));
        assignments.retain(|assignment| !assignment.pods.is_empty());
        claims.iter_mut().enumerate().for_each(|(index, it)| take_placeholders(Host::Claim(index), &mut it.pods));

        let mut rooms: Vec<_> =
            shortfalls.into_iter().map(|shortfall| Room { places: Vec::new(), shortfall }).collect();
        for (((demand, set), host), count) in counts {
            rooms[demand].places.push(Place { host, set, count });
        }
        Plan { claims, assignments, unplaced, empty_pools, rooms }
    }
}

/// Counts pods on a node as if they were bound there.
pub(super) fn occupy(node: &mut Node, added: &[usize], pods: &Pods<'_>) {
    let mut claims = HashSet::new();
    for pod in added.iter().map(|&pod| &pods.all[pod]) {
        node.requested.add(&pod.profile.shape.requests);
        let new = pod.volume_needs().iter().filter(|need| claims.insert((&pod.profile.namespace, &need.claim)));
        new.filter_map(|need| need.driver.clone()).for_each(|driver| *node.attached.entry(driver).or_default() += 1);
        node.pods.push(pod.clone());
    }
}
