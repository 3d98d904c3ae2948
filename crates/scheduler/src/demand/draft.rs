//! A plan that grows pass by pass, over pending pods and placeholders alike.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use tenon_model::{
    Assignment, DemandKind, Host, Limit, Node, NodeStage, Place, PlaceholderSet, Plan, PlannedClaim, Pod, Quantity,
    Resources, Room, Snapshot, Text, Unplaced,
};

/// Numbers the pending pods, and after them the placeholders of each set. A placeholder is made only when a pass needs it.
pub(super) struct Pods<'a> {
    snapshot: &'a Snapshot,
    /// For each set in turn: the indexes of its demand and of itself, and its pods.
    sets: Vec<(usize, usize, Range<usize>)>,
    /// For each demand, its consumers and its placeholders.
    of_demand: Vec<(Vec<usize>, Range<usize>)>,
    consumers: HashSet<usize>,
}

impl<'a> Pods<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let has_consumers = snapshot.demand.iter().any(|demand| !demand.consumers.is_empty());
        let pending = if has_consumers { &snapshot.pending[..] } else { &[] };
        let by_name: HashMap<_, _> = pending.iter().map(|pod| (&pod.profile.namespace, &pod.name)).zip(0..).collect();
        let (mut next, mut sets, mut of_demand) = (snapshot.pending.len(), Vec::new(), Vec::new());
        for (index, demand) in snapshot.demand.iter().enumerate() {
            let first = next;
            for (number, set) in demand.sets.iter().enumerate() {
                sets.push((index, number, next..next + set.count as usize));
                next += set.count as usize;
            }
            let names = demand.consumers.iter().filter(|_| demand.is_all_or_none());
            let mut own: Vec<usize> =
                names.filter_map(|name| by_name.get(&(&demand.id.namespace, name)).copied()).collect();
            own.sort_unstable();
            of_demand.push((own, first..next));
        }
        let consumers = of_demand.iter().flat_map(|(own, _)| own).copied().collect();
        Self { snapshot, sets, of_demand, consumers }
    }

    pub(super) fn get(&self, pod: usize) -> Pod {
        self.snapshot.pending.get(pod).cloned().unwrap_or_else(|| self.set(pod).placeholder(pod))
    }

    /// The pod, or one that asks for the same.
    pub(super) fn sample(&self, pod: usize) -> &'a Pod {
        self.snapshot.pending.get(pod).unwrap_or_else(|| &self.set(pod).pod)
    }

    pub(super) fn requests(&self, pods: &[usize]) -> Resources {
        let mut sum = Resources::default();
        pods.iter().for_each(|&pod| sum.add(&self.sample(pod).profile.shape.requests));
        sum
    }

    pub(super) fn is_placeholder(&self, pod: usize) -> bool {
        pod >= self.snapshot.pending.len()
    }

    /// Whether it is a placeholder or a consumer.
    pub(super) fn is_of_demand(&self, pod: usize) -> bool {
        self.is_placeholder(pod) || self.consumers.contains(&pod)
    }

    pub(super) fn is_of_request(&self, pod: usize) -> bool {
        let kind = self.is_placeholder(pod).then(|| self.snapshot.demand[self.demand_of(pod)].id.kind);
        kind == Some(DemandKind::Request) || self.consumers.contains(&pod)
    }

    pub(super) fn placeholders(&self, demand: usize) -> Range<usize> {
        self.of_demand[demand].1.clone()
    }

    /// The pending pods that wait for a request. Once it is granted, they are pods like any other.
    pub(super) fn consumers(&self, demand: usize) -> &[usize] {
        &self.of_demand[demand].0
    }

    /// The index of a placeholder's demand.
    pub(super) fn demand_of(&self, pod: usize) -> usize {
        self.set_of(pod).0
    }

    fn set(&self, pod: usize) -> &'a PlaceholderSet {
        let (demand, set) = self.set_of(pod);
        &self.snapshot.demand[demand].sets[set]
    }

    fn set_of(&self, pod: usize) -> (usize, usize) {
        let (demand, set, _) = self.sets[self.sets.partition_point(|(.., pods)| pods.end <= pod)];
        (demand, set)
    }
}

/// A claim of a draft.
#[derive(Clone)]
pub(super) struct NewNode {
    pub(super) claim: Arc<PlannedClaim>,
    /// The claim as later passes see it: with its pods, and with no room for more.
    pub(super) node: Arc<Node>,
}

impl NewNode {
    pub(super) fn of(claim: PlannedClaim, caps: &[Arc<Limit>], pods: &Pods<'_>) -> Self {
        let mut node = Node { stage: NodeStage::Unlaunched, ..claim.launched() };
        node.allocatable = node.allocatable.iter().map(|(name, _)| (name.clone(), Quantity::ZERO)).collect();
        // Any of its options may be launched, unless it is pinned to a reservation.
        node.cap_charges = claim.largest_charges(caps);
        let options = claim.instance_types.iter().filter(|_| claim.offering.reservation.is_none());
        options.for_each(|option| node.capacity.raise_to(&option.capacity));
        occupy(&mut node, &claim.pods, pods);
        Self { claim: claim.into(), node: node.into() }
    }
}

/// Its pods go by their numbers in [`Pods`].
#[derive(Clone)]
pub(super) struct Draft {
    /// The snapshot's nodes, with the pods that have been given to them.
    pub(super) nodes: Vec<Arc<Node>>,
    /// Those pods, by node.
    pub(super) assigned: BTreeMap<usize, Vec<usize>>,
    pub(super) claims: Vec<NewNode>,
    /// Real pods only.
    pub(super) unplaced: Vec<Unplaced>,
    pub(super) empty_pools: Vec<Text>,
}

impl Draft {
    /// Keeps later passes off a node.
    pub(super) fn close(&mut self, node: usize) {
        close(&mut self.nodes[node]);
    }

    pub(super) fn assign(&mut self, assignments: Vec<Assignment>, pods: &Pods<'_>) {
        for Assignment { node, pods: added } in assignments {
            occupy(Arc::make_mut(&mut self.nodes[node]), &added, pods);
            self.assigned.entry(node).or_default().extend(added);
        }
    }

    /// Takes the placeholders out of the lists of pods, and counts them by node. `shortfalls` has one for each demand.
    pub(super) fn into_plan(self, pods: &Pods<'_>, shortfalls: Vec<Option<Text>>) -> Plan {
        let Self { assigned, claims, unplaced, empty_pools, .. } = self;
        let mut claims: Vec<_> = claims.into_iter().map(|new| Arc::unwrap_or_clone(new.claim)).collect();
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
        Plan { claims, assignments, unplaced, empty_pools, rooms, awaited: Vec::new() }
    }
}

pub(super) fn close(node: &mut Arc<Node>) {
    Arc::make_mut(node).stage = NodeStage::Leaving;
}

/// Counts pods on a node as if they were bound there.
pub(super) fn occupy(node: &mut Node, added: &[usize], pods: &Pods<'_>) {
    let mut claims = HashSet::new();
    for pod in added.iter().map(|&pod| pods.get(pod)) {
        node.requested.add(&pod.profile.shape.requests);
        let namespace = &pod.profile.namespace;
        let new = pod.volume_needs().iter().filter(|need| claims.insert((namespace.clone(), need.claim.clone())));
        new.filter_map(|need| need.driver.clone()).for_each(|driver| *node.attached.entry(driver).or_default() += 1);
        node.pods.push(pod);
    }
}

/// The number of pods in these groups.
pub(super) fn count(unplaced: &[Unplaced]) -> usize {
    unplaced.iter().map(|group| group.pods.len()).sum()
}
