//! A cluster on which moves are played out, as kube-scheduler would play them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_model::disruption::{Candidate, DisruptionReason, Move};
use tenon_model::{Node, NodeStage, PlannedClaim, Pod, Price, Snapshot};
use tenon_replay::{Checkpoint, Replay, Schedulability};

use crate::bill::RunningBill;
use crate::blocker::Blocker;
use crate::candidates::Candidates;
use crate::evicted::{Evicted, Made, Origin};
use crate::kept_room::KeptRoom;
use crate::limits::LimitedUsage;
use crate::order::{EVICTION_BATCH, eviction_order, hardest_first};

/// A move that is to start must leave no pod pending in this many orders of arrival. Among many tight moves some pass a
/// few orders by luck.
pub(crate) const FINAL_ORDERS: u64 = 12;
/// One of those.
const BACKWARDS: u64 = FINAL_ORDERS - 1;
/// A successor may come this many places out of turn.
const JITTER: f64 = 6.0;

/// The nodes that a move removes, and those that it launches.
pub(crate) type Swap<'m> = (&'m [usize], &'m [PlannedClaim]);

/// What the moves so far have done to a node.
#[derive(Clone, Default)]
struct NodeChange {
    is_gone: bool,
    arrivals: Vec<(Pod, Origin)>,
}

/// A state to go back to.
pub(crate) struct SavedState(Checkpoint, Vec<NodeChange>, LimitedUsage, RunningBill, KeptRoom);

pub(crate) struct WhatIf<'s, 'a> {
    pub(crate) candidates: &'s Candidates<'a>,
    replay: Replay,
    /// For the snapshot's nodes, and then those that the moves launched.
    changes: Vec<NodeChange>,
    usage: LimitedUsage,
    pub(crate) bill: RunningBill,
    pub(crate) room: KeptRoom,
    /// The pending pods that fit on no node that there is.
    pub(crate) unplaced: Vec<Pod>,
    /// That of a new node during its move.
    new_nodes: Schedulability,
    /// How many nodes a pod may go to.
    reach: usize,
    /// Roughly the number of times that a pod has been weighed against a node.
    pub(crate) work: usize,
    /// Whether the moves that are tried would start now.
    pub(crate) is_final: bool,
    /// In how many orders of arrival a move is tried.
    pub(crate) orders: u64,
}

impl<'s, 'a> WhatIf<'s, 'a> {
    /// The cluster for moves of one reason: [`Self::with_pending`], and then [`Self::open_for`].
    pub(crate) fn new(candidates: &'s Candidates<'a>, reason: DisruptionReason) -> Self {
        let mut what_if = Self::with_pending(candidates, &[]);
        what_if.open_for(reason);
        what_if
    }

    /// The cluster once the pods that need a node anyway have taken their room, on nodes that are starting too. Those
    /// are the pending pods, and any that are still on the sources of moves under way, but for the sources `to_play`.
    pub(crate) fn with_pending(candidates: &'s Candidates<'a>, to_play: &[usize]) -> Self {
        let snapshot = candidates.snapshot;
        let mut what_if = Self {
            candidates,
            replay: Replay::new(snapshot),
            changes: vec![NodeChange::default(); snapshot.nodes.len()],
            usage: LimitedUsage::new(snapshot),
            bill: candidates.bill.clone(),
            room: KeptRoom::default(),
            unplaced: Vec::new(),
            new_nodes: Schedulability::Schedulable,
            reach: snapshot.nodes.len(),
            work: 0,
            is_final: true,
            orders: FINAL_ORDERS,
        };
        // The snapshot's taints leave out the last-resort one, and a move's may not be there yet.
        let mut pending = snapshot.pending.clone();
        for (index, (node, candidate)) in snapshot.nodes.iter().zip(&candidates.input.nodes).enumerate() {
            if to_play.contains(&index) {
                what_if.set_schedulability(index, Schedulability::NoSchedule);
            } else if node.stage == NodeStage::Leaving && node.counted_pods().next().is_some() {
                // The replay has closed it, and counts the pods that stay.
                what_if.changes[index].is_gone = true;
            } else if node.stage == NodeStage::Leaving || node.in_move {
                what_if.set_schedulability(index, Schedulability::Draining);
                what_if.changes[index].is_gone = true;
                pending.extend_from_slice(&candidates.nodes[index].reschedulable_pods);
            } else if candidate.has_last_resort_taint {
                what_if.set_schedulability(index, Schedulability::PreferNoSchedule);
            }
        }
        // Any node's size will do to rank them, and the hardest go first so that as many as can be get their room.
        let typical = snapshot.nodes.first().map(|node| node.allocatable.clone()).unwrap_or_default();
        pending.sort_by_cached_key(|pod| hardest_first(&pod.profile.shape, &typical));
        let targets = what_if.replay.place_in_order(&pending, 0);
        let unplaced = pending.iter().zip(&targets).filter(|(_, target)| target.is_none());
        what_if.unplaced = unplaced.map(|(pod, _)| pod.clone()).collect();
        what_if.record_pending(pending, targets);

        // A drain that has begun is not undone for a placeholder.
        if to_play.is_empty() && !snapshot.demand.is_empty() {
            what_if.room = KeptRoom::new(snapshot, &mut what_if.replay);
        }
        what_if
    }

    /// Leaves open only the nodes that a move for this reason may count on. None counts on a node that is starting or
    /// waits for other pods, or is unhealthy. Drift avoids drifted nodes, and consolidation those within
    /// `consolidateAfter`.
    pub(crate) fn open_for(&mut self, reason: DisruptionReason) {
        self.room.heed_for(reason);
        self.new_nodes =
            if reason.is_consolidation() { Schedulability::PreferNoSchedule } else { Schedulability::Schedulable };
        self.open_only(|candidate| {
            let is_avoided = match reason {
                DisruptionReason::Unhealthy => false,
                DisruptionReason::Drifted => candidate.drifted_since.is_some(),
                DisruptionReason::Empty | DisruptionReason::Underutilized => candidate.within_consolidate_after,
            };
            !is_avoided && !candidate.is_replacement && candidate.repair.is_none()
        });
    }

    /// Opens the picked ones among the nodes that are ready for any pod, and closes all others.
    pub(crate) fn open_only(&mut self, is_picked: impl Fn(&Candidate) -> bool) {
        let Candidates { snapshot, input, .. } = self.candidates;
        for (index, (node, candidate)) in snapshot.nodes.iter().zip(&input.nodes).enumerate() {
            let is_ready = node.stage == NodeStage::Initialized && !node.in_move && !candidate.is_held;
            let wanted = match is_ready && is_picked(candidate) {
                true if candidate.has_last_resort_taint => Schedulability::PreferNoSchedule,
                true => Schedulability::Schedulable,
                false => Schedulability::NoSchedule,
            };
            if !self.is_gone(index) && self.replay.schedulability(index) != wanted {
                self.set_schedulability(index, wanted);
            }
        }
    }

    pub(crate) fn checkpoint(&self) -> SavedState {
        SavedState(
            self.replay.checkpoint(),
            self.changes.clone(),
            self.usage.clone(),
            self.bill.clone(),
            self.room.clone(),
        )
    }

    pub(crate) fn rewind(&mut self, SavedState(checkpoint, changes, usage, bill, room): &SavedState) {
        self.replay.undo(*checkpoint);
        self.changes.clone_from(changes);
        self.usage.clone_from(usage);
        self.bill.clone_from(bill);
        self.room.clone_from(room);
    }

    /// See [`Replay::confine`].
    pub(crate) fn confine(&mut self, is_picked: impl Fn(usize) -> bool) {
        self.reach = self.replay.confine(is_picked);
    }

    pub(crate) fn set_schedulability(&mut self, node: usize, schedulability: Schedulability) {
        self.replay.set_schedulability(node, schedulability);
    }

    /// Whether moves may count on the node's room.
    pub(crate) fn is_open(&self, node: usize) -> bool {
        matches!(self.replay.schedulability(node), Schedulability::Schedulable | Schedulability::PreferNoSchedule)
    }

    pub(crate) fn is_gone(&self, node: usize) -> bool {
        self.changes[node].is_gone
    }

    /// The pods that would have to leave the node.
    pub(crate) fn reschedulable_pods(&self, node: usize) -> impl Iterator<Item = &Pod> {
        self.candidates.nodes[node].reschedulable_pods.iter().chain(self.arrivals(node))
    }

    fn arrivals(&self, node: usize) -> impl Iterator<Item = &Pod> + Clone {
        self.changes[node].arrivals.iter().map(|(pod, _)| pod)
    }

    /// What the room of those pods is worth, in dollars an hour.
    pub(crate) fn requested_cost(&self, node: usize) -> f64 {
        self.candidates.nodes[node].requested_cost + self.candidates.requested_cost(node, self.arrivals(node))
    }

    /// Whether the pod would go to a node that is there before its move.
    pub(crate) fn fits_existing_node(&self, evicted: &Evicted) -> bool {
        evicted.target.is_some_and(|node| node < self.changes.len())
    }

    /// A node's pods in the order of their eviction.
    fn in_eviction_order(&self, node: usize) -> Vec<(Pod, Origin)> {
        let bound = self.candidates.nodes[node].reschedulable_pods.iter().map(|pod| (pod.clone(), Origin::Bound(node)));
        let mut pods: Vec<_> = bound.chain(self.changes[node].arrivals.iter().cloned()).collect();
        if !self.changes[node].arrivals.is_empty() {
            let room = &self.candidates.snapshot.nodes[node].allocatable;
            pods.sort_by_cached_key(|(pod, _)| eviction_order(&pod.profile.shape, room));
        }
        pods
    }

    /// Drains these nodes, each for the move at that index. The moves run side by side, so their pods arrive interleaved.
    fn drain(&mut self, nodes: &[(usize, usize)], order: u64, jitter: &mut dyn FnMut(usize) -> f64) -> Vec<Evicted> {
        let mut line = Vec::new();
        for of_move in nodes.chunk_by(|a, b| a.0 == b.0) {
            let first = line.len();
            for &(of, node) in of_move {
                for (place, pod) in self.in_eviction_order(node).into_iter().enumerate() {
                    line.push(((line.len() - first) as f64 + jitter(place), of, pod));
                }
                self.replay.set_schedulability(node, Schedulability::Draining);
            }
        }
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (tags, pods): (Vec<_>, Vec<Pod>) =
            line.into_iter().map(|(_, of, (pod, origin))| ((of, origin), pod)).unzip();
        self.work += pods.len() * (self.reach.min(1000) + 50);
        let targets = self.replay.place_in_order(&pods, order);
        let placed = pods.into_iter().zip(tags).zip(targets);
        placed.map(|((pod, (of, origin)), target)| Evicted { pod, origin, of, target }).collect()
    }

    /// Makes the moves side by side, those that wait for new nodes after the others. The replay is left as they leave
    /// it.
    pub(crate) fn play(&mut self, moves: &[Swap], order: u64) -> Vec<Evicted> {
        // Every source is tainted before the first pod is evicted.
        moves
            .iter()
            .flat_map(|(sources, _)| *sources)
            .for_each(|&node| self.replay.set_schedulability(node, Schedulability::NoSchedule));
        let (mut evicted, mut random) = (Vec::new(), SmallRng::seed_from_u64(order));
        let mut jitter = |place: usize| match order {
            0 => 0.0,
            // Each batch backwards. Small pods that come first strand the most, and chance seldom draws that order.
            BACKWARDS => -2.0 * (place % EVICTION_BATCH) as f64,
            _ => JITTER * random.random::<f64>(),
        };
        for launches in [false, true] {
            let group = || moves.iter().enumerate().filter(|(_, it)| it.1.is_empty() != launches);
            for claim in group().flat_map(|(_, (_, claims))| *claims) {
                let added = self.replay.add(claim);
                self.replay.set_schedulability(added, self.new_nodes);
            }
            // A move drains one source at a time, and the pods on the later ones still count in spreads meanwhile. The
            // shuffled orders mix the sources all the same, which keeps out the merges that only just fit.
            let is_shuffled = !matches!(order, 0 | BACKWARDS);
            let mut turns = BTreeMap::<usize, Vec<_>>::new();
            for (of, (sources, _)) in group() {
                for (turn, &node) in sources.iter().enumerate() {
                    turns.entry(if is_shuffled { 0 } else { turn }).or_default().push((of, node));
                }
            }
            turns.values().for_each(|nodes| evicted.append(&mut self.drain(nodes, order, &mut jitter)));
        }
        if !self.room.is_empty() {
            let sources = moves.iter().enumerate().flat_map(|(of, it)| it.0.iter().map(move |&node| (node, of)));
            let touched: BTreeMap<_, _> =
                evicted.iter().filter_map(|it| Some((it.target?, it.of))).chain(sources).collect();
            let (displaced, looked_at) = self.room.displaced(&mut self.replay, &touched, order);
            self.work += 10 * looked_at + displaced.len() * (self.reach.min(1000) + 50);
            evicted.extend(displaced);
        }
        evicted
    }

    /// Whether every placeholder would still have room without these nodes, whose own pods are not waited for.
    pub(crate) fn check_room_without(&mut self, sources: &[usize]) -> Result<(), Blocker> {
        let evicted = if self.room.is_empty() { Vec::new() } else { self.try_out(&[(sources, &[])], 0) };
        evicted.iter().find(|it| it.is_placeholder() && it.target.is_none()).map_or(Ok(()), |it| Err(it.blocker()))
    }

    /// [`Self::play`], taken back afterwards.
    pub(crate) fn try_out(&mut self, moves: &[Swap], order: u64) -> Vec<Evicted> {
        let checkpoint = self.replay.checkpoint();
        let evicted = self.play(moves, order);
        self.replay.undo(checkpoint);
        evicted
    }

    /// [`Self::try_out`], where the first `stalled` moves evict nothing until the others have ended.
    pub(crate) fn try_out_overtaking(&mut self, moves: &[Swap], stalled: usize) -> Vec<Evicted> {
        let checkpoint = self.replay.checkpoint();
        let mut evicted = self.play(&moves[stalled..], 0);
        evicted.iter_mut().for_each(|it| it.of += stalled);
        evicted.append(&mut self.play(&moves[..stalled], 0));
        self.replay.undo(checkpoint);
        evicted
    }

    /// The first order of arrival that strands a pod, if any does.
    pub(crate) fn first_unplaced(&mut self, moves: &[Swap]) -> Option<Vec<Evicted>> {
        (0..self.orders).find_map(|order| {
            let evicted = self.try_out(moves, order);
            evicted.iter().any(|it| it.target.is_none()).then_some(evicted)
        })
    }

    /// Whether a pod of the move would have no place if these pending pods got to its new nodes first.
    pub(crate) fn is_crowded_out(&mut self, planned: &Move, pending: &[Pod]) -> bool {
        let checkpoint = self.replay.checkpoint();
        for claim in &planned.launch {
            let added = self.replay.add(claim);
            self.replay.set_schedulability(added, self.new_nodes);
        }
        let has_taken = self.replay.place_in_order(pending, 0).iter().any(Option::is_some);
        let is_crowded_out = has_taken && self.play(&[(&planned.remove, &[])], 0).iter().any(|it| it.target.is_none());
        self.replay.undo(checkpoint);
        is_crowded_out
    }

    /// Takes the nodes away, and finds the pending pods that had their place there another. `None` if one has none.
    fn displace_pending(&mut self, sources: &[usize]) -> Option<(Vec<Pod>, Vec<Option<usize>>)> {
        let arrivals = sources.iter().flat_map(|&node| &self.changes[node].arrivals);
        let pods: Vec<Pod> =
            arrivals.filter(|(_, origin)| *origin == Origin::Pending).map(|(pod, _)| pod.clone()).collect();
        sources.iter().for_each(|&node| self.set_schedulability(node, Schedulability::Draining));
        let targets = if pods.is_empty() { Vec::new() } else { self.replay.place_in_order(&pods, 0) };
        targets.iter().all(Option::is_some).then_some((pods, targets))
    }

    /// Whether a pending pod has a place with these nodes, and none without them.
    pub(crate) fn is_needed_by_pending(&mut self, sources: &[usize]) -> bool {
        let checkpoint = self.replay.checkpoint();
        let is_needed = self.displace_pending(sources).is_none();
        self.replay.undo(checkpoint);
        is_needed
    }

    /// Takes the nodes away with their own pods, unless a pending pod needs them. Says whether it did.
    pub(crate) fn remove_unless_needed(&mut self, sources: &[usize]) -> bool {
        let checkpoint = self.replay.checkpoint();
        let Some((pods, targets)) = self.displace_pending(sources) else {
            self.replay.undo(checkpoint);
            return false;
        };
        self.record_removal(sources);
        self.record_pending(pods, targets);
        true
    }

    /// What the scheduler needs in order to plan new nodes for `pending`, once the others of `evicted` have moved.
    pub(crate) fn scheduler_input(&mut self, sources: &[usize], evicted: &[Evicted], pending: Vec<Pod>) -> Snapshot {
        let checkpoint = self.replay.checkpoint();
        sources.iter().for_each(|&node| self.replay.set_schedulability(node, Schedulability::Draining));
        for it in evicted {
            it.target.into_iter().for_each(|node| self.replay.bind(&it.pod, node));
        }
        let peers = self.replay.peers(&pending);
        self.work += 5 * peers.iter().map(|node| node.pods.len()).sum::<usize>();
        let mut usage = self.usage.clone();
        sources.iter().for_each(|&node| usage.lend(&self.candidates.snapshot.nodes[node]));
        let nodes = peers.into_iter().map(Arc::new).collect();
        self.replay.undo(checkpoint);
        let Snapshot { pools, caps, daemons, namespaces, commitments, .. } = self.candidates.snapshot;
        let (pools, caps, daemons, namespaces) = (pools.clone(), caps.clone(), daemons.clone(), namespaces.clone());
        let commitments = commitments.clone();
        Snapshot {
            pools,
            caps,
            nodes,
            pending,
            daemons,
            namespaces,
            commitments,
            usage: usage.0,
            ..Snapshot::default()
        }
    }

    /// Makes the move for good.
    pub(crate) fn make(&mut self, made: &Move) -> Made {
        let evicted = self.play(&[swap_of(made)], 0);
        self.record(made, evicted)
    }

    /// Makes a move that was found under other conditions, unless it breaks a limit here, or is a consolidation that
    /// strands a pod or no longer lowers the bill.
    pub(crate) fn make_if_valid(&mut self, made: &Move) -> Result<Made, Blocker> {
        let is_priced = made.reason == DisruptionReason::Underutilized && self.bill.has_commitments();
        if is_priced && self.candidates.saving_with(&self.bill, &made.remove, &made.launch) == Price::ZERO {
            self.candidates.ceiling(&self.bill, &made.remove, &made.launch)?;
        }
        let mut usage = self.usage.clone();
        made.remove.iter().for_each(|&node| usage.lend(&self.candidates.snapshot.nodes[node]));
        let caps = &self.candidates.snapshot.caps;
        made.launch.iter().try_for_each(|claim| usage.admit(claim, self.counted_node(claim), caps))?;
        let checkpoint = self.replay.checkpoint();
        let evicted = self.play(&[swap_of(made)], 0);
        if let Some(stranded) = evicted.iter().find(|it| it.target.is_none() && made.reason.is_consolidation()) {
            self.replay.undo(checkpoint);
            return Err(stranded.blocker());
        }
        Ok(self.record(made, evicted))
    }

    /// What a claim counts for under limits. Moves that start together may each get their largest option. Of moves
    /// that follow each other, each has launched before the next is planned.
    fn counted_node(&self, claim: &PlannedClaim) -> Node {
        let (mut node, caps) = (claim.launched(), &self.candidates.snapshot.caps);
        node.cap_charges = if self.is_final { claim.largest_charges(caps) } else { claim.planned_charges(caps) };
        if self.is_final && claim.offering.reservation.is_none() {
            claim.instance_types.iter().for_each(|option| node.capacity.raise_to(&option.capacity));
        }
        node
    }

    fn record(&mut self, made: &Move, evicted: Vec<Evicted>) -> Made {
        let before = self.changes.len();
        self.changes.resize(before + made.launch.len(), NodeChange::default());
        for (added, claim) in (before..).zip(&made.launch) {
            self.replay.set_schedulability(added, Schedulability::Schedulable);
            self.usage.add(self.counted_node(claim));
        }
        self.record_removal(&made.remove);
        self.bill.make(&made.remove, &made.launch);
        self.room.record(&made.remove, &evicted);
        for it in evicted.iter().filter(|it| !it.is_placeholder()) {
            let origin = if it.origin == Origin::Pending { Origin::Pending } else { Origin::Moved };
            it.target.into_iter().for_each(|node| self.changes[node].arrivals.push((it.pod.clone(), origin)));
        }
        Made { added: before..self.changes.len(), evicted }
    }

    fn record_removal(&mut self, sources: &[usize]) {
        for &node in sources {
            self.changes[node] = NodeChange { is_gone: true, arrivals: Vec::new() };
            // Moves that start together overlap, so none has the room that another frees under a cap.
            let source = &self.candidates.snapshot.nodes[node];
            if self.is_final { self.usage.lend(source) } else { self.usage.remove(source) }
        }
    }

    fn record_pending(&mut self, pods: Vec<Pod>, targets: Vec<Option<usize>>) {
        for (pod, node) in pods.into_iter().zip(targets).filter_map(|(pod, target)| Some((pod, target?))) {
            self.changes[node].arrivals.push((pod, Origin::Pending));
        }
    }
}

pub(crate) fn swap_of(planned: &Move) -> Swap<'_> {
    (&planned.remove, &planned.launch)
}
