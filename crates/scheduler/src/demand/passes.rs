//! The kinds of pass that add pods to a draft.

use std::collections::HashSet;
use std::sync::Arc;

use tenon_model::{
    Expected, Instance, KeptPlace, Node, NodeStage, Plan, PlannedClaim, Pod, PodSource, Price, Quantity, Snapshot,
    Unplaced,
};
use tenon_pricing::bill::Fleet;

use super::draft::{Draft, Pods, occupy};
use crate::{Progress, Scheduler};

/// Nodes that earlier passes have planned are planned again only for this many pods. With more, the last node of each
/// pass, which is all that can be saved, is little beside the time.
const MOST_REPACKED_PODS: usize = 2_000;

pub(super) struct Passes<'a> {
    scheduler: &'a mut Scheduler,
    progress: &'a Progress,
    pub(super) snapshot: &'a Snapshot,
    pub(super) pods: &'a Pods<'a>,
    pub(super) kept: Vec<KeptPlace<'a>>,
    pub(super) draft: Draft,
}

impl<'a> Passes<'a> {
    /// Begins with an ordinary plan for the `first` pods.
    pub(super) fn after_pods(
        scheduler: &'a mut Scheduler,
        snapshot: &'a Snapshot,
        pods: &'a Pods<'a>,
        first: &[usize],
        progress: &'a Progress,
    ) -> Self {
        let view = Snapshot { pending: pending(pods, first), demand: Vec::new(), ..snapshot.clone() };
        let Plan { claims, assignments, unplaced, empty_pools, .. } =
            renumbered(scheduler.plan(&view, progress), first);
        let mut draft = Draft { nodes: view.nodes, assigned: Default::default(), claims, unplaced, empty_pools };
        draft.assign(assignments, pods);
        // A move has found other room for the placeholders of its sources, and must not be given new ones.
        draft.nodes.iter_mut().filter(|node| node.in_move).for_each(close);
        Self { scheduler, progress, snapshot, pods, kept: snapshot.kept_places(), draft }
    }

    /// Gives pods the room that is free on those nodes that `may_use` picks, each where it was before if it still fits
    /// there. Returns the others.
    ///
    /// The pass sees no pool, as kube-scheduler sees none. A preference or a spread therefore buys no node while the pod
    /// would be bound without one, and the replay of a move comes to the same verdict.
    pub(super) fn place_on_nodes(&mut self, pods: &[usize], may_use: impl Fn(usize, &Node) -> bool) -> Vec<usize> {
        let mut view = Snapshot { pools: Vec::new(), commitments: Vec::new(), ..self.view(pods, &self.draft.claims) };
        let nodes = &mut view.nodes[..self.draft.nodes.len()];
        nodes.iter_mut().enumerate().filter(|(index, node)| !may_use(*index, node)).for_each(|(_, node)| close(node));
        if pods.is_empty() || nodes.iter().all(|node| node.stage == NodeStage::Leaving) {
            return pods.to_vec();
        }
        self.expect(nodes, &view.pending);

        // The caller's scheduler would forget its catalogs.
        let plan = renumbered(Scheduler::new(self.scheduler.settings.clone()).plan(&view, self.progress), pods);
        self.draft.assign(plan.assignments, self.pods);
        let mut left: Vec<usize> = plan.unplaced.into_iter().flat_map(|group| group.pods).collect();
        left.sort_unstable();
        left
    }

    /// A pass trusts what is expected on a node that is not launched, so no more is expected than still fits.
    fn expect(&self, nodes: &mut [Arc<Node>], pending: &[Pod]) {
        let profiles: HashSet<_> = pending.iter().map(|pod| Arc::as_ptr(&pod.profile)).collect();
        let mut filled = self.draft.nodes.clone();
        for place in self.kept.iter().filter(|place| profiles.contains(&Arc::as_ptr(&place.set.pod.profile))) {
            let requests = &place.set.pod.profile.shape.requests;
            let count = place.count.min(filled[place.node].room_for(requests));
            Arc::make_mut(&mut filled[place.node]).requested.add_times(requests, count);
            let expected = Expected { profile: place.set.key(), count, source: PodSource::Plan };
            Arc::make_mut(&mut nodes[place.node]).expected.push(expected);
        }
    }

    /// Plans new nodes for as many of the pods as can have one, and returns the others. The nodes of earlier passes
    /// are planned again with them, if that is better and leaves none of their pods out.
    pub(super) fn launch_for(&mut self, pods: &[usize]) -> Vec<Unplaced> {
        if pods.is_empty() {
            return Vec::new();
        }
        let mut best = self.plan(pods, &self.draft.claims.clone());
        best.claims.splice(..0, self.draft.claims.iter().cloned());

        let earlier: Vec<usize> = self.draft.claims.iter().flat_map(|claim| claim.pods.iter().copied()).collect();
        if self.may_repack(&earlier, pods) {
            let mut all = [&earlier, pods].concat();
            all.sort_unstable();
            let together = self.plan(&all, &[]);
            let on_claims: HashSet<_> = together.claims.iter().flat_map(|claim| &claim.pods).collect();
            if earlier.iter().all(|pod| on_claims.contains(pod)) && self.rank(&together) < self.rank(&best) {
                best = together;
            }
        }
        self.draft.claims = best.claims;
        self.draft.assign(best.assignments, self.pods);
        best.unplaced
    }

    /// The same with nothing but further new nodes.
    pub(super) fn launch_apart_for(&mut self, pods: &[usize]) -> Vec<Unplaced> {
        let plan = self.plan_new_nodes(&self.view(pods, &self.draft.claims));
        let Plan { claims, unplaced, .. } = renumbered(plan, pods);
        self.draft.claims.extend(claims);
        unplaced
    }

    pub(super) fn plan_new_nodes(&mut self, view: &Snapshot) -> Plan {
        self.scheduler.plan_new_nodes(view, self.progress)
    }

    fn plan(&mut self, pods: &[usize], claims: &[PlannedClaim]) -> Plan {
        let mut view = self.view(pods, claims);
        // The pods that were expected have had their places.
        let expecting = view.nodes.iter_mut().filter(|node| node.planned().next().is_some());
        expecting.for_each(|node| Arc::make_mut(node).expected.retain(|entry| entry.source != PodSource::Plan));
        renumbered(self.scheduler.plan(&view, self.progress), pods)
    }

    /// Not if a pod's place rests on another's, or if a real pod's spread would count placeholders. Nor for a pod with
    /// volumes, since a later pass does not know which free ones an earlier pass has handed out.
    fn may_repack(&self, earlier: &[usize], pods: &[usize]) -> bool {
        let placeholders = || self.snapshot.demand.iter().flat_map(|demand| &demand.sets).map(|set| &set.pod.profile);
        let mut seen = HashSet::new();
        let mut kinds = self.snapshot.pending.iter().map(|pod| &pod.profile).filter(|it| seen.insert(Arc::as_ptr(it)));
        !earlier.is_empty()
            && earlier.len() + pods.len() <= MOST_REPACKED_PODS
            && earlier.iter().all(|&pod| self.pods.all[pod].volume_needs().is_empty())
            && placeholders().all(|profile| profile.shape.affinities.is_empty())
            && kinds.all(|real| {
                let mut near = placeholders().filter(|other| other.namespace == real.namespace);
                real.shape.affinities.is_empty()
                    && !near.any(|other| real.shape.spreads.iter().any(|it| it.selector.matches(&other.labels)))
            })
    }

    /// Lower is better.
    fn rank(&self, plan: &Plan) -> (usize, Price) {
        let fees = plan.claims.iter().map(|_| self.scheduler.settings.node_fee).sum::<Price>();
        let bill = if self.snapshot.commitments.is_empty() {
            plan.cost()
        } else {
            let mut fleet = Fleet::staying(self.snapshot);
            plan.claims.iter().filter_map(Instance::of_claim).for_each(|instance| fleet.add(&instance));
            fleet.settle().total()
        };
        (plan.unplaced.iter().map(|group| group.pods.len()).sum(), bill + fees)
    }

    /// The cluster with these pods pending, and with these claims as nodes that take no more pods.
    pub(super) fn view(&self, pods: &[usize], claims: &[PlannedClaim]) -> Snapshot {
        let Snapshot { pools, caps, daemons, namespaces, commitments, usage, .. } = self.snapshot;
        let (mut nodes, mut usage) = (self.draft.nodes.clone(), usage.clone());
        for claim in claims {
            let mut node = Node { stage: NodeStage::Unlaunched, ..claim.launched() };
            node.allocatable = node.allocatable.iter().map(|(name, _)| (name.clone(), Quantity::ZERO)).collect();
            // Any of its options may be launched, unless it is pinned to a reservation.
            node.cap_charges = claim.largest_charges(caps);
            let options = claim.instance_types.iter().filter(|_| claim.offering.reservation.is_none());
            options.for_each(|option| node.capacity.raise_to(&option.capacity));
            occupy(&mut node, &claim.pods, self.pods);
            usage.add(&node);
            nodes.push(Arc::new(node));
        }
        Snapshot {
            pools: pools.clone(),
            caps: caps.clone(),
            nodes,
            pending: pending(self.pods, pods),
            daemons: daemons.clone(),
            namespaces: namespaces.clone(),
            commitments: commitments.clone(),
            usage,
            ..Snapshot::default()
        }
    }
}

fn close(node: &mut Arc<Node>) {
    Arc::make_mut(node).stage = NodeStage::Leaving;
}

fn pending(pods: &Pods<'_>, picked: &[usize]) -> Vec<Pod> {
    picked.iter().map(|&pod| pods.all[pod].clone()).collect()
}

/// Turns a plan's indexes into `picked` into what those stand for.
fn renumbered(mut plan: Plan, picked: &[usize]) -> Plan {
    let pods = (plan.claims.iter_mut().map(|claim| &mut claim.pods))
        .chain(plan.assignments.iter_mut().map(|assignment| &mut assignment.pods))
        .chain(plan.unplaced.iter_mut().map(|unplaced| &mut unplaced.pods));
    pods.flatten().for_each(|pod| *pod = picked[*pod]);
    plan
}
