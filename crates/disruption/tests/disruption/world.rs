//! Small clusters of running nodes.

use std::sync::Arc;

use jiff::Timestamp;
use tenon_api::ParsedBudget;
use tenon_disruption::{Blocker, Decision, Scope, Settings};
use tenon_model::disruption::{
    AllowedDisruptions, Candidate, Destination, DisruptionInput, Move, PoolDisruption, Repair, RepairPolicy,
    ReschedulablePod, Target,
};
use tenon_model::{InstanceType, Node, NodeStage, Pod, Pool, Snapshot};
use tenon_testkit::{NodeExt, claim, in_flight, instance_type, pool, workload};

/// Priced by the core, with a little more for the smaller ones.
pub(crate) fn types() -> Vec<InstanceType> {
    let sizes = [("two", 2, 22), ("four", 4, 42), ("eight", 8, 81), ("sixteen", 16, 160)];
    sizes.map(|(name, cores, cents)| instance_type(name, &format!("cpu={cores}"), cents)).into()
}

pub(crate) fn candidate(node: &Node) -> Candidate {
    Candidate {
        reschedulable_pods: (0..node.pods.len()).map(|pod| ReschedulablePod { pod, ..Default::default() }).collect(),
        ..Candidate::default()
    }
}

#[derive(Clone, Default)]
pub(crate) struct World {
    pub(crate) snapshot: Snapshot,
    pub(crate) input: DisruptionInput,
    pub(crate) settings: Settings,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::default().with_pool(pool("main", types()))
    }

    pub(crate) fn with_pool(mut self, pool: Pool) -> Self {
        self.input.pools.insert(pool.name.clone(), PoolDisruption::default());
        self.snapshot.pools.push(Arc::new(pool));
        self
    }

    /// A node of the last pool. `place` is a type and a zone.
    pub(crate) fn node(mut self, place: &str, pods: impl IntoIterator<Item = Pod>) -> Self {
        let (kind, zone) = place.split_once(' ').unwrap_or((place, "a"));
        let mut claim = claim(self.snapshot.pools.last().unwrap(), kind, zone, []);
        claim.capacity_types = vec![claim.offering.capacity_type];
        let node = in_flight(&claim, &format!("n{}", self.input.nodes.len()), NodeStage::Initialized).running(pods);
        self.input.nodes.push(candidate(&node));
        self.snapshot.usage.add(&node);
        self.snapshot.nodes.push(Arc::new(node));
        self
    }

    /// Changes the candidate of the last node.
    pub(crate) fn which(mut self, change: impl FnOnce(&mut Candidate)) -> Self {
        change(self.input.nodes.last_mut().unwrap());
        self
    }

    /// Changes the last node itself.
    pub(crate) fn edited(mut self, change: impl FnOnce(&mut Node)) -> Self {
        let mut nodes = self.snapshot.nodes.clone();
        change(Arc::make_mut(nodes.last_mut().unwrap()));
        self.snapshot = self.snapshot.with_nodes(nodes);
        self
    }

    /// Makes the last node the source of a move under way.
    pub(crate) fn in_move(self) -> Self {
        self.edited(|node| node.in_move = true)
    }

    /// Keeps the last node from going.
    pub(crate) fn kept(self) -> Self {
        self.which(|candidate| candidate.do_not_disrupt = true)
    }

    pub(crate) fn pending(mut self, pods: Vec<Pod>) -> Self {
        self.snapshot.pending.extend(pods);
        self
    }

    pub(crate) fn validate(&self, moves: &[Move]) -> Vec<Result<Vec<String>, Blocker>> {
        let outcomes = tenon_disruption::validate(&self.snapshot, &self.input, &self.settings, moves);
        outcomes.into_iter().map(|outcome| outcome.map(|targets| shown(&targets))).collect()
    }

    pub(crate) fn ruled(mut self, change: impl Fn(&mut PoolDisruption)) -> Self {
        self.input.pools.values_mut().for_each(change);
        self
    }

    /// The decision, which must pass the checker.
    pub(crate) fn decide(&self) -> Decision {
        let decision = tenon_disruption::decide(Scope::Everything, &self.snapshot, &self.input, &self.settings);
        assert_eq!(tenon_check::check_moves(&self.snapshot, &self.input, &self.settings, &decision.moves), []);
        decision
    }

    /// Each move that starts now, as in `n0 n1 > four`.
    pub(crate) fn moves(&self) -> Vec<String> {
        self.decide().moves.iter().map(|made| self.show(made)).collect()
    }

    pub(crate) fn show(&self, made: &Move) -> String {
        let removed = made.remove.iter().map(|&node| &*self.snapshot.nodes[node].name);
        let mut launched: Vec<&str> = made.launch.iter().map(|claim| &*claim.instance_types[0].name).collect();
        launched.sort_unstable();
        removed.chain([">"]).chain(launched).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn blocker(&self, node: usize) -> Blocker {
        tenon_disruption::explain(&self.snapshot, &self.input, &self.settings, node).unwrap_err()
    }
}

pub(crate) fn pods(name: &str, cores: u32, count: usize) -> Vec<Pod> {
    workload(name, &format!("cpu={cores}")).labelled(&format!("app={name}")).times(count)
}

pub(crate) fn budget(nodes: &str) -> AllowedDisruptions {
    tenon_api::allowed_disruptions(&[ParsedBudget::new(nodes, None, None).unwrap()], Timestamp::UNIX_EPOCH, 10, 0, 0)
}

pub(crate) fn drifted(second: i64) -> impl Fn(&mut Candidate) {
    move |candidate| candidate.drifted_since = Timestamp::from_second(second).ok()
}

/// Due for repair since this second.
pub(crate) fn unhealthy(second: i64) -> impl Fn(&mut Candidate) {
    let (policy, turn) = (&RepairPolicy::NOT_READY[0], Timestamp::from_second(second).unwrap());
    move |candidate| candidate.repair = Some(Repair { policy, turn, back_off: None })
}

/// One node that is twice as large as it need be.
pub(crate) fn oversized() -> World {
    World::new().node("eight", pods("web", 1, 4))
}

pub(crate) const NONE: [&str; 0] = [];

/// Each target, as in `web-0 n1`, `web-1 new0` or `web-2 nowhere`.
pub(crate) fn shown(targets: &[Target]) -> Vec<String> {
    let show = |target: &Target| match target.to {
        Some(Destination::Node(node)) => format!("{} n{node}", target.pod.name),
        Some(Destination::Launch(claim)) => format!("{} new{claim}", target.pod.name),
        None => format!("{} nowhere", target.pod.name),
    };
    targets.iter().map(show).collect()
}
