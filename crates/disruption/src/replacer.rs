//! Works out the move of one drifted or unhealthy node. Its replacement comes first wherever it can.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use tenon_model::disruption::{Candidate, DisruptionReason, Eviction, Move, Pdb, Strategy, TerminateFirst};
use tenon_model::{LabelSource, Node, NodeStage, Plan, Pod, Pool, Price, Snapshot, Text, keys};
use tenon_scheduler::plan_static_nodes;

use crate::blocker::Blocker;
use crate::evicted::Evicted;
use crate::freed_slot::{FreedSlots, is_in};
use crate::replacement::ReplacementPlanner;
use crate::static_room::StaticRoom;
use crate::what_if::WhatIf;

/// The moves that one decision has started in a pool.
#[derive(Clone, Copy, Default)]
struct Started {
    launching: usize,
    terminating_first: usize,
}

pub(crate) struct Replacer<'s, 'a> {
    what_if: WhatIf<'s, 'a>,
    reason: DisruptionReason,
    pub(crate) planner: ReplacementPlanner,
    /// By pool.
    started: BTreeMap<Option<Text>, Started>,
    freed_slots: FreedSlots,
}

impl<'s, 'a> Replacer<'s, 'a> {
    pub(crate) fn new(what_if: WhatIf<'s, 'a>, reason: DisruptionReason) -> Self {
        let planner = ReplacementPlanner::new(what_if.candidates);
        Self { what_if, reason, planner, started: BTreeMap::new(), freed_slots: FreedSlots::default() }
    }

    /// `pdbs` have what the moves so far have left of them.
    pub(crate) fn attempt(&mut self, node: usize, pdbs: &[Pdb]) -> Result<Move, Blocker> {
        let (candidates, reason) = (self.what_if.candidates, self.reason);
        let (pool, _) = candidates.owner(node, reason).ok_or(Blocker::Unowned)?;
        let may_terminate_first = candidates.settings.terminate_first.contains(&reason);
        let (why, missing) = match candidates.static_pool_of(node) {
            Some((fixed, _)) => {
                let room = StaticRoom::of(fixed, candidates.snapshot);
                let launching = self.started_in_pool_of(node).launching;
                if room.spare > launching {
                    self.check_caps(&fixed.pool, room.missing + launching + 1)?;
                    return Ok(self.without_plan(node, Strategy::Static));
                } else if !room.is_full() {
                    let others = || self.others_in_pool(node).map(|(other, _)| other);
                    let going = others().find(|it| it.stage == NodeStage::Leaving || it.in_move);
                    return Err(wait_for(going.or_else(|| others().find(|it| is_starting(it))), pool));
                }
                let why = room.freed_by_one().filter(|_| may_terminate_first);
                let blocker = if room.is_at_limit { Blocker::StaticAtLimit } else { Blocker::Limit };
                let why = why.ok_or_else(|| blocker(pool.name.clone()))?;
                if !fixed.has_offering_without(&candidates.snapshot.nodes[node]) {
                    return Err(Blocker::NoOffering(pool.name.clone()));
                }
                (why, room.missing)
            }
            None => match self.planner.attempt(&mut self.what_if, &[node], reason) {
                Err(blocker @ Blocker::Unschedulable { .. }) if may_terminate_first => {
                    self.check_freed_slot(node, blocker)?;
                    (TerminateFirst::NoReservedCapacity, 0)
                }
                outcome => return outcome,
            },
        };
        self.check_turn(node, pool, missing)?;
        self.check_drain_can_end(node, pdbs)?;
        Ok(self.without_plan(node, Strategy::TerminateFirst(why)))
    }

    /// Makes a move that [`Self::attempt`] has found, and gives it its targets.
    pub(crate) fn start(&mut self, found: Move) -> Move {
        for &node in &found.remove {
            let started = self.started.entry(self.what_if.candidates.snapshot.nodes[node].pool.clone()).or_default();
            started.launching += usize::from(found.strategy == Strategy::Static || !found.launch.is_empty());
            started.terminating_first += usize::from(matches!(found.strategy, Strategy::TerminateFirst(_)));
        }
        Move { targets: self.what_if.start(&found), ..found }
    }

    /// Whether the caps have room for so many more nodes of a static pool.
    fn check_caps(&mut self, pool: &Pool, count: usize) -> Result<(), Blocker> {
        let candidates = self.what_if.candidates;
        if !candidates.snapshot.may_cap(pool) {
            return Ok(());
        }
        let cluster = self.what_if.scheduler_input(&[], &[], Vec::new());
        let plan = plan_static_nodes(&Arc::new(pool.clone()), count, &cluster, &candidates.settings.scheduling);
        plan.unplaced.into_iter().next().map_or(Ok(()), |left| Err(Blocker::NoReplacement(left.reason.into())))
    }

    /// Another loop launches the replacement, so the move saves nothing.
    fn without_plan(&self, node: usize, strategy: Strategy) -> Move {
        Move {
            strategy,
            saving: Price::ZERO,
            ..self.what_if.candidates.move_of(&self.what_if.bill, &[node], self.reason, Vec::new())
        }
    }

    fn started_in_pool_of(&self, node: usize) -> Started {
        self.started.get(&self.what_if.candidates.snapshot.nodes[node].pool).copied().unwrap_or_default()
    }

    /// The node's pods, where they would go if it were deleted now.
    fn evicted(&mut self, node: usize) -> Vec<Evicted> {
        self.what_if.first_unplaced(&[(&[node], &[])]).unwrap_or_default()
    }

    /// Whether the node's own reserved slot would give its pods a place. If not, `blocker` stands.
    fn check_freed_slot(&mut self, node: usize, blocker: Blocker) -> Result<(), Blocker> {
        let candidates = self.what_if.candidates;
        let key = candidates.pool_of(node).and_then(|(pool, _)| pool.catalog.reservation_key());
        let own = &candidates.snapshot.nodes[node];
        let is_reserved = own.label(keys::CAPACITY_TYPE) == Some("reserved");
        let Some(reservation) = key.and_then(|key| own.labels.get(key)).filter(|_| is_reserved) else {
            return Err(blocker);
        };
        let takes_slot = |plan: &Plan| plan.claims.iter().any(|claim| is_in(&claim.offering, reservation));

        let evicted = self.evicted(node);
        let unplaced = evicted.iter().filter(|it| it.target.is_none()).map(|it| it.pod.clone()).collect();
        let plan = self.plan_with_slot((node, reservation), &evicted, unplaced);
        if !plan.unplaced.is_empty() || !takes_slot(&plan) {
            return Err(blocker);
        }

        // Provisioning serves the oldest pods first. Only a node that is broken anyway is given up to them.
        let mut kinds = HashSet::new();
        let rivals = candidates.snapshot.pending.iter().filter(|pod| kinds.insert(Arc::as_ptr(&pod.profile)));
        let rivals: Vec<Pod> = rivals.filter(|_| self.reason == DisruptionReason::Drifted).cloned().collect();
        let is_wanted = !rivals.is_empty() && takes_slot(&self.plan_with_slot((node, reservation), &[], rivals));
        if is_wanted { Err(Blocker::SlotWanted) } else { Ok(()) }
    }

    fn plan_with_slot(&mut self, (node, reservation): (usize, &Text), evicted: &[Evicted], pods: Vec<Pod>) -> Plan {
        let snapshot = self.what_if.scheduler_input(&[node], evicted, pods);
        self.planner.plan_some(
            &Snapshot { pools: self.freed_slots.pools(&snapshot.pools, reservation), ..snapshot },
            self.what_if.bill.without(&[node]).as_ref(),
        )
    }

    /// A node stops using the budget when its instance ends, which here is long before its pods run again. So each wave
    /// waits until the last has gone, and the nodes that are yet to start use the budget in their place.
    fn check_turn(&self, index: usize, pool: &Pool, missing: usize) -> Result<(), Blocker> {
        let (candidates, started) = (self.what_if.candidates, self.started_in_pool_of(index));
        // A pod that is still on a leaving node is one that no drain will evict, so that node is not waited for.
        let will_make_room = |(node, candidate): &(&Node, &Candidate)| {
            let is_ending = node.stage == NodeStage::Leaving && node.pods.iter().all(is_daemon);
            is_ending || node.in_move || candidate.is_replacement
        };
        let changing = self.others_in_pool(index).find(will_make_room).map(|(node, _)| node);
        if started.launching > 0 || changing.is_some() {
            return Err(wait_for(changing, pool));
        }
        let starting = || self.others_in_pool(index).map(|(node, _)| node).filter(|node| is_starting(node));
        let down = starting().count() + missing + started.terminating_first;
        let free = candidates.owner(index, self.reason).map_or(0, |(_, it)| it.allowed_disruptions.free(self.reason));
        if down < free || !candidates.needs_budget(index) { Ok(()) } else { Err(wait_for(starting().next(), pool)) }
    }

    fn others_in_pool(&self, index: usize) -> impl Iterator<Item = (&'a Node, &'a Candidate)> + use<'a> {
        let (nodes, input) = (&self.what_if.candidates.snapshot.nodes, self.what_if.candidates.input);
        let (own, all) = (&nodes[index], nodes.iter().map(|node| &**node).zip(&input.nodes));
        all.filter(move |(it, _)| it.pool == own.pool && it.name != own.name)
    }

    /// A pod with no place stays pending until the node has gone, and keeps its share of a PodDisruptionBudget for that
    /// long. If the budget then refuses another of the node's pods, only a deadline would end the drain.
    fn check_drain_can_end(&mut self, node: usize, pdbs: &[Pdb]) -> Result<(), Blocker> {
        let candidate = &self.what_if.candidates.input.nodes[node];
        if self.reason == DisruptionReason::Unhealthy || candidate.has_termination_grace_period {
            return Ok(());
        }
        let mut pods = candidate.pods(&self.what_if.candidates.snapshot.nodes[node]);
        if let Some((_, pod)) = pods.find(|(listed, _)| listed.eviction == Eviction::AfterSurge) {
            return Err(Blocker::SurgeNeedsReplacement(pod.to_string().into()));
        }
        drop(pods);
        let evicted = self.evicted(node);
        let unplaced: BTreeSet<_> =
            evicted.iter().filter(|it| it.target.is_none()).map(|it| it.pod.to_string()).collect();
        let mut asked = BTreeMap::<usize, [u32; 2]>::new();
        for covered in &candidate.pods_under_pdb {
            for &pdb in &covered.pdbs {
                let [all, pending] = asked.entry(pdb).or_default();
                (*all, *pending) = (*all + 1, *pending + u32::from(unplaced.contains(&*covered.pod)));
            }
        }
        let mut asked = asked.into_iter().filter_map(|(pdb, counts)| Some((pdbs.get(pdb)?, counts)));
        let spent = asked.find(|(pdb, [all, pending])| *all > pdb.allowed && *pending >= pdb.allowed);
        spent.map_or(Ok(()), |(pdb, _)| Err(Blocker::PdbNeedsReplacement(pdb.name.clone())))
    }
}

/// Names the node that is waited for, if there is one.
fn wait_for(node: Option<&Node>, pool: &Pool) -> Blocker {
    match node {
        Some(node) => Blocker::WaitsForNode {
            node: node.name.clone(),
            is_starting: node.stage != NodeStage::Leaving && !node.in_move,
        },
        None => Blocker::PoolChanging(pool.name.clone()),
    }
}

fn is_starting(node: &Node) -> bool {
    matches!(node.stage, NodeStage::Booting | NodeStage::Unlaunched)
}

fn is_daemon(pod: &Pod) -> bool {
    pod.profile.daemon_set.is_some()
}
