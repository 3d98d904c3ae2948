//! The kinds of pass that add pods to a draft.

use std::collections::HashSet;
use std::sync::Arc;

use tenon_model::{
    AwaitedNode, Expected, Instance, KeptPlace, Node, NodeStage, Plan, PlannedClaim, Pod, PodSource, Price, Snapshot,
    Unplaced,
};
use tenon_pricing::bill::Fleet;

use super::draft::{Draft, NewNode, Pods, close};
use crate::plan::Purpose;
use crate::{Progress, Scheduler};

pub(super) struct Passes<'a> {
    scheduler: &'a mut Scheduler,
    progress: &'a Progress,
    pub(super) snapshot: &'a Snapshot,
    pub(super) pods: &'a Pods<'a>,
    pub(super) kept: Vec<KeptPlace<'a>>,
    pub(super) draft: Draft,
    /// Nodes that count against limits though no pass has planned them.
    pub(super) awaited: Vec<AwaitedNode>,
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
        let claims = claims.into_iter().map(|claim| NewNode::of(claim, &snapshot.caps, pods)).collect();
        let mut draft = Draft { nodes: view.nodes, assigned: Default::default(), claims, unplaced, empty_pools };
        draft.assign(assignments, pods);
        // A move has found other room for the placeholders of its sources, and must not be given new ones.
        draft.nodes.iter_mut().filter(|node| node.in_move).for_each(close);
        Self { scheduler, progress, snapshot, pods, kept: snapshot.kept_places(), draft, awaited: Vec::new() }
    }

    /// Gives pods the room that is free on those nodes that `may_use` picks, each where it was before if it still fits
    /// there. Returns the others.
    ///
    /// The pass sees no pool, as kube-scheduler sees none. A preference or a spread therefore buys no node while the pod
    /// would be bound without one, and the replay of a move comes to the same verdict.
    pub(super) fn place_on_nodes(&mut self, pods: &[usize], may_use: impl Fn(&Node) -> bool) -> Vec<usize> {
        let mut view = Snapshot { pools: Vec::new(), commitments: Vec::new(), ..self.view(pods, &self.draft.claims) };
        let nodes = &mut view.nodes[..self.draft.nodes.len()];
        nodes.iter_mut().filter(|node| !may_use(node)).for_each(close);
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

    /// Adds the claims and the assignments of a plan to the draft, and returns the pods that it leaves out.
    pub(super) fn adopt(&mut self, plan: Plan) -> Vec<Unplaced> {
        let new = plan.claims.into_iter().map(|claim| NewNode::of(claim, &self.snapshot.caps, self.pods));
        self.draft.claims.extend(new);
        self.draft.assign(plan.assignments, self.pods);
        plan.unplaced
    }

    /// A plan for these pods that gives none of them a node that exists.
    pub(super) fn plan_apart(&mut self, pods: &[usize], claims: &[NewNode]) -> Plan {
        renumbered(self.plan_new_nodes(&self.view(pods, claims)), pods)
    }

    pub(super) fn plan_new_nodes(&mut self, view: &Snapshot) -> Plan {
        self.scheduler.plan_new_nodes(view, self.progress)
    }

    pub(super) fn plan(&mut self, pods: &[usize], claims: &[NewNode]) -> Plan {
        let mut view = self.view(pods, claims);
        // The pods that were expected have had their places.
        let expecting = view.nodes.iter_mut().filter(|node| node.planned().next().is_some());
        expecting.for_each(|node| Arc::make_mut(node).expected.retain(|entry| entry.source != PodSource::Plan));
        let purpose =
            if pods.iter().all(|&pod| self.pods.is_of_request(pod)) { Purpose::Request } else { Purpose::Provisioning };
        renumbered(self.scheduler.run(&view, None, self.progress, purpose), pods)
    }

    pub(super) fn node_fee(&self) -> Price {
        self.scheduler.settings.node_fee
    }

    /// What these claims would cost, with their fees.
    pub(super) fn price_of<'c>(&self, claims: impl Iterator<Item = &'c PlannedClaim> + Clone) -> Price {
        let fees = claims.clone().map(|_| self.node_fee()).sum::<Price>();
        if self.snapshot.commitments.is_empty() {
            return fees + claims.map(|claim| claim.offering.price).sum();
        }
        let mut fleet = Fleet::staying(self.snapshot);
        claims.filter_map(Instance::of_claim).for_each(|instance| fleet.add(&instance));
        fees + fleet.settle().total()
    }

    /// The cluster with these pods pending, and with these claims as nodes that take no more pods.
    pub(super) fn view(&self, pods: &[usize], claims: &[NewNode]) -> Snapshot {
        let Snapshot { pools, caps, daemons, namespaces, commitments, usage, .. } = self.snapshot;
        let (mut nodes, mut usage) = (self.draft.nodes.clone(), usage.clone());
        nodes.extend(claims.iter().map(|new| new.node.clone()));
        let counted = claims.iter().map(|new| &new.node).chain(self.awaited.iter().map(|it| &it.node));
        counted.for_each(|node| usage.add(node));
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

fn pending(pods: &Pods<'_>, picked: &[usize]) -> Vec<Pod> {
    picked.iter().map(|&pod| pods.get(pod)).collect()
}

/// Turns a plan's indexes into `picked` into what those stand for.
fn renumbered(mut plan: Plan, picked: &[usize]) -> Plan {
    let pods = (plan.claims.iter_mut().map(|claim| &mut claim.pods))
        .chain(plan.assignments.iter_mut().map(|assignment| &mut assignment.pods))
        .chain(plan.unplaced.iter_mut().map(|unplaced| &mut unplaced.pods));
    pods.flatten().for_each(|pod| *pod = picked[*pod]);
    plan
}
