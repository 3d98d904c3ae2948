//! A cluster on which moves are tried, as kube-scheduler would play them out.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_check::{Door, Replay, check};
use tenon_model::{Hold, Node, NodeStage, Plan, PlannedClaim, Pod, Price, ReservationMode, Snapshot, keys};
use tenon_scheduler::{Progress, Scheduler};

use crate::survey::Survey;
use crate::{Cause, Keep, Move, eviction_order};

/// A move must leave no pod pending in this many orders of arrival.
const ORDERS: u64 = 3;
/// A successor may come this many places out of turn.
const JITTER: f64 = 6.0;
/// How often the new nodes of a move are planned again for the pods that they left stranded.
const RESIZES: usize = 4;
/// The scheduler's effort for each try, as a percentage. Moves are small, and most tries come to nothing.
const EFFORT: u32 = 2;

/// The work that one plan takes beside that for its pods, in the units of [`Sandbox::work`].
const PLAN_WORK: usize = 60_000;

/// Where each evicted pod would go.
type Homes = Vec<(Pod, Option<usize>)>;

pub(crate) struct Sandbox<'s, 'a> {
    survey: &'s Survey<'a>,
    replay: Replay,
    /// The snapshot's nodes as the moves so far leave them, and then those that the moves launched.
    nodes: Vec<Arc<Node>>,
    /// The pods that earlier moves sent to each node.
    arrivals: Vec<Vec<Pod>>,
    scheduler: Scheduler,
    scheduling: tenon_model::Settings,
    /// Whether a pod that does not move can bar a domain wider than its node, or a pool has limits or reservations.
    needs_all_nodes: bool,
    pod_count: usize,
    /// Roughly the number of times that a pod has been weighed against a node.
    pub(crate) work: usize,
}

impl<'s, 'a> Sandbox<'s, 'a> {
    /// Pending pods take their room first. After that, no move counts on a node that is not settled, and with
    /// `shuns_drifted`, on one that is drifted.
    pub(crate) fn new(survey: &'s Survey<'a>, shuns_drifted: bool) -> Self {
        let snapshot = survey.snapshot;
        let scheduling = tenon_model::Settings {
            reservations: match survey.settings.scheduling.reservations {
                ReservationMode::Off => ReservationMode::Off,
                ReservationMode::Strict | ReservationMode::Fallback => ReservationMode::Fallback,
            },
            hold: Hold::Off,
            effort: EFFORT,
            threads: Some(std::num::NonZeroUsize::MIN),
            ..survey.settings.scheduling.clone()
        };
        let pods = || snapshot.nodes.iter().flat_map(|node| &node.pods);
        let mut terms = pods().flat_map(|pod| &pod.profile.shape.anti_affinities);
        let mut sandbox = Self {
            survey,
            replay: Replay::new(snapshot),
            nodes: snapshot.nodes.clone(),
            arrivals: vec![Vec::new(); snapshot.nodes.len()],
            scheduler: Scheduler::new(scheduling.clone()),
            scheduling,
            needs_all_nodes: terms.any(|term| &*term.topology_key != keys::HOSTNAME)
                || snapshot.pools.iter().any(|pool| pool.limits != Default::default()),
            pod_count: pods().count(),
            work: 0,
        };
        let tenures = || snapshot.nodes.iter().zip(&survey.fleet.nodes).enumerate();
        for (index, (node, tenure)) in tenures() {
            match node.stage {
                NodeStage::Leaving => sandbox.replay.set_door(index, Door::Draining),
                _ if tenure.is_marked => sandbox.replay.set_door(index, Door::Ajar),
                _ => {}
            }
        }
        let mut pending = snapshot.pending.clone();
        let typical = snapshot.nodes.first().map(|node| node.allocatable.clone()).unwrap_or_default();
        pending.sort_by_cached_key(|pod| eviction_order(&pod.profile.shape, &typical));
        let homes = sandbox.replay.place_in_order(&pending, 0);
        sandbox.settle(pending.into_iter().zip(homes).collect());
        for (index, (node, tenure)) in tenures().filter(|(_, (node, _))| node.stage != NodeStage::Leaving) {
            let is_unsettled = node.stage != NodeStage::Initialized || tenure.is_busy;
            if is_unsettled || if shuns_drifted { tenure.drifted_since.is_some() } else { tenure.is_restless } {
                sandbox.replay.set_door(index, Door::Shut);
            }
        }
        sandbox
    }

    pub(crate) fn set_door(&mut self, node: usize, door: Door) {
        self.replay.set_door(node, door);
    }

    /// Whether moves may count on the node's room.
    pub(crate) fn is_open(&self, node: usize) -> bool {
        matches!(self.replay.door(node), Door::Open | Door::Ajar)
    }

    pub(crate) fn is_gone(&self, node: usize) -> bool {
        self.nodes[node].stage == NodeStage::Leaving
    }

    /// Evicts the sources' pods, a node at a time, with the claims launched. The replay is left as they leave it.
    fn play(&mut self, sources: &[usize], claims: &[PlannedClaim], order: u64) -> Homes {
        sources.iter().for_each(|&node| self.replay.set_door(node, Door::Shut));
        claims.iter().for_each(|claim| _ = self.replay.add(claim));
        let (mut homes, mut random) = (Vec::new(), SmallRng::seed_from_u64(order));
        for &node in sources {
            let mut pods = [&self.survey.nodes[node].tenants[..], &self.arrivals[node]].concat();
            if !self.arrivals[node].is_empty() {
                pods.sort_by_cached_key(|pod| eviction_order(&pod.profile.shape, &self.nodes[node].allocatable));
            }
            if order > 0 {
                let mut turns = (0_u32..).map(|turn| f64::from(turn) + JITTER * random.random::<f64>());
                pods.sort_by_cached_key(|_| turns.next().map(f64::to_bits));
            }
            self.replay.set_door(node, Door::Draining);
            self.work += pods.len() * (self.nodes.len().min(1000) + 50);
            let placed = self.replay.place_in_order(&pods, order);
            homes.extend(pods.into_iter().zip(placed));
        }
        homes
    }

    /// The first order of arrival that strands a pod, if any does.
    fn stranding(&mut self, sources: &[usize], claims: &[PlannedClaim]) -> Option<Homes> {
        (0..ORDERS).find_map(|order| {
            let mark = self.replay.mark();
            let homes = self.play(sources, claims, order);
            self.replay.undo(mark);
            homes.iter().any(|(_, home)| home.is_none()).then_some(homes)
        })
    }

    /// Whether the move strands no pod as things are.
    pub(crate) fn confirm(&mut self, sources: &[usize], claims: &[PlannedClaim]) -> Result<(), Keep> {
        self.stranding(sources, claims).map_or(Ok(()), |homes| Err(stranded(&homes)))
    }

    /// The cheapest move of these nodes that is found, if it is safe and worth making.
    pub(crate) fn attempt(&mut self, sources: &[usize], cause: Cause) -> Result<Move, Keep> {
        let survey = self.survey;
        let is_priced = cause == Cause::Underutilized;
        if is_priced {
            survey.ceiling(sources, &[])?;
        }
        let found = |launch: Vec<PlannedClaim>| {
            let cost = launch.iter().map(|claim| claim.offering.price.nanos()).sum();
            let evictions = sources.iter().map(|&node| survey.nodes[node].tenants.len()).sum();
            let saving = Price::from_nanos(survey.price(sources).nanos().saturating_sub(cost));
            Move { cause, remove: sources.to_vec(), launch, saving, evictions }
        };
        // Pods that count for nothing are not waited for.
        let Some(mut homes) = self.stranding(sources, &[]).filter(|_| cause != Cause::Empty) else {
            return Ok(found(Vec::new()));
        };
        if is_priced && sources.iter().any(|&node| survey.fleet.nodes[node].is_inherited) {
            return Err(Keep::Inherited);
        }
        let (mut refusal, mut sizing) = (stranded(&homes), Sizing::default());
        for resize in 0..RESIZES {
            if !is_priced && resize + 1 == RESIZES {
                homes.iter_mut().for_each(|(_, home)| *home = None);
            }
            let (what_if, mut plan) = self.plan(sources, &homes, &mut sizing)?;
            if is_priced {
                let ceiling = survey.ceiling(sources, &plan.claims)?;
                survey.restrict(sources, &mut plan.claims, ceiling)?;
            }
            match self.stranding(sources, &plan.claims) {
                // A drifted node must go, and provisioning will see to any pod that is scattered out of its place.
                Some(again) if is_priced || resize + 1 < RESIZES => (refusal, homes) = (stranded(&again), again),
                _ if check(&what_if, &self.scheduling, &plan).is_empty() => {
                    plan.claims.iter_mut().for_each(|claim| claim.pods.clear());
                    return Ok(found(plan.claims));
                }
                _ => return Err(Keep::LittleChoice),
            }
        }
        Err(refusal)
    }

    /// Plans nodes for the pods that have no home among those that exist.
    fn plan(&mut self, sources: &[usize], homes: &Homes, sizing: &mut Sizing) -> Result<(Snapshot, Plan), Keep> {
        let is_housed = |home: &Option<usize>| home.is_some_and(|node| node < self.nodes.len());
        let pending: Vec<Pod> = homes.iter().filter(|(_, home)| !is_housed(home)).map(|(pod, _)| pod.clone()).collect();
        let pending = sizing.padded(pending, homes);
        let has_domains = |pod: &Pod| {
            let shape = &pod.profile.shape;
            let mut keys = (shape.spreads.iter().map(|spread| &spread.topology_key))
                .chain(shape.anti_affinities.iter().map(|term| &term.topology_key));
            !shape.affinities.is_empty() || keys.any(|key| &**key != keys::HOSTNAME)
        };
        let mut nodes = Vec::new();
        if self.needs_all_nodes || pending.iter().any(has_domains) {
            nodes.clone_from(&self.nodes);
            for (pod, node) in
                homes.iter().filter(|(_, home)| is_housed(home)).filter_map(|(pod, home)| Some((pod, (*home)?)))
            {
                admit(&mut nodes[node], pod);
            }
            sources.iter().for_each(|&node| nodes[node] = emptied(&nodes[node]));
            self.work += 2 * self.pod_count;
        } else {
            let launched = self.nodes.iter().filter(|node| node.pending_reservation.is_some());
            nodes.extend(launched.map(|node| {
                Arc::new(Node { pending_reservation: node.pending_reservation.clone(), ..Node::default() })
            }));
        }
        let Snapshot { pools, daemons, namespaces, .. } = self.survey.snapshot;
        let (pools, daemons, namespaces) = (pools.clone(), daemons.clone(), namespaces.clone());
        let what_if = Snapshot { pools, nodes, pending, ignored: Vec::new(), daemons, namespaces };
        self.work += PLAN_WORK + 200 * what_if.pending.len();
        let plan = self.scheduler.plan_new_nodes(&what_if, &Progress::default());
        match plan.unplaced.first().and_then(|left| Some((what_if.pending.get(*left.pods.first()?)?, &left.reason))) {
            Some((pod, reason)) => {
                Err(Keep::Homeless { pod: pod.to_string().into(), reason: Box::new(reason.clone()) })
            }
            None => Ok((what_if, plan)),
        }
    }

    /// Makes the move for good. Returns the nodes that it adds.
    pub(crate) fn make(&mut self, made: &Move) -> std::ops::Range<usize> {
        let (homes, before) = (self.play(&made.remove, &made.launch, 0), self.nodes.len());
        self.nodes.extend(made.launch.iter().map(|claim| Arc::new(claim.launched())));
        self.arrivals.resize(self.nodes.len(), Vec::new());
        made.remove.iter().for_each(|&node| self.nodes[node] = emptied(&self.nodes[node]));
        self.settle(homes);
        before..self.nodes.len()
    }

    fn settle(&mut self, homes: Homes) {
        for (pod, node) in homes.into_iter().filter_map(|(pod, home)| Some((pod, home?))) {
            admit(&mut self.nodes[node], &pod);
            self.arrivals[node].push(pod);
        }
    }
}

/// Makes each plan for a move larger than the last.
#[derive(Default)]
struct Sizing {
    pods: usize,
    padding: Vec<Pod>,
}

impl Sizing {
    /// If the new nodes were planned for all these pods already, kube-scheduler packs less well than the plan did. They
    /// then get room for the smallest stranded pod a second time.
    fn padded(&mut self, mut pods: Vec<Pod>, homes: &Homes) -> Vec<Pod> {
        if pods.len() <= self.pods {
            self.padding.extend(homes.iter().rfind(|(_, home)| home.is_none()).map(|(pod, _)| pod.clone()));
        }
        self.pods = self.pods.max(pods.len());
        pods.extend(self.padding.iter().cloned());
        pods
    }
}

fn stranded(homes: &Homes) -> Keep {
    let pod = homes.iter().find(|(_, home)| home.is_none()).map(|(pod, _)| pod.to_string());
    Keep::Stranded(pod.unwrap_or_default().into())
}

fn admit(node: &mut Arc<Node>, pod: &Pod) {
    let node = Arc::make_mut(node);
    node.requested.add(&pod.profile.shape.requests);
    node.pods.push(pod.clone());
}

fn emptied(node: &Node) -> Arc<Node> {
    Arc::new(Node { name: node.name.clone(), stage: NodeStage::Leaving, ..Node::default() })
}
