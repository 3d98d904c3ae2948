//! What decides whether each node may go.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::disruption::{
    AutoscalerProtection, Candidate, DisruptionInput, DisruptionReason, Eviction, PodUnderPdb, PoolDisruption,
    ReschedulablePod,
};
use tenon_model::{DemandKind, Node, NodeStage, PodSource, Snapshot, Text};

use super::pdbs::Pdbs;
use crate::cluster::Cluster;
use crate::nodes::{NodeAndClaim, NodeRecord};
use crate::pods::{PodInfo, PodRecord, Protection, UnsafeToEvict};

/// A node that a move launched counts as a recent replacement for this long.
const RECENT_REPLACEMENT: Duration = Duration::from_secs(30 * 60);
/// A protected pod of this age is taken to go on running.
const LASTING_PROTECTION: Duration = Duration::from_hours(3);

/// Whether a disruption input heeds what only decides how soon its nodes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timers {
    /// As a controller must.
    Heeded,
    /// Every node is past `consolidateAfter`, none is inherited, a recent replacement, drifted or unhealthy, and no pool
    /// has a budget.
    Ignored,
}

impl Cluster {
    /// What goes with a snapshot that was taken at `now`, with no change since, and the next time at which it would be
    /// different though nothing happened.
    pub fn disruption_input(
        &self,
        snapshot: &Snapshot,
        now: Timestamp,
        timers: Timers,
    ) -> (DisruptionInput, Option<Timestamp>) {
        let mut builder = InputBuilder::new(self, now, timers);
        let mut nodes: Vec<_> =
            self.nodes.pairs().zip(&snapshot.nodes).map(|(pair, node)| builder.of_node(pair, node)).collect();
        for place in
            snapshot.kept_places().iter().filter(|it| it.demand.id.kind == DemandKind::Request && it.set.count > 0)
        {
            nodes
                .get_mut(place.node)
                .into_iter()
                .for_each(|node| node.booked_by = Some(place.demand.id.to_string().into()));
        }
        let budgets = if timers == Timers::Heeded { self.pool_budgets(now) } else { BTreeMap::new() };
        let pools = self.pool_disruption.iter().map(|(name, record)| {
            let allowed_disruptions = budgets.get(name).map(|budget| budget.allowed).unwrap_or_default();
            (name.clone(), PoolDisruption { policy: record.policy, allowed_disruptions, ..PoolDisruption::default() })
        });
        let next_change = [builder.next_change, self.next_budget_change(now), self.commitments().next_change(now)]
            .into_iter()
            .flatten()
            .min();
        let mut input =
            DisruptionInput { nodes, pdbs: builder.pdbs.list, pools: pools.collect(), still_in: Duration::ZERO };
        self.halt_mass_repair(snapshot, &mut input);
        (input, next_change)
    }

    /// A pool counts as halted only while that holds a repair up.
    fn halt_mass_repair(&self, snapshot: &Snapshot, input: &mut DisruptionInput) {
        for (name, health) in self.unhealthy_pools() {
            let mut own = snapshot.nodes.iter().zip(&input.nodes).filter(|(node, _)| node.pool.as_ref() == Some(&name));
            let is_waiting = own.any(|(node, candidate)| candidate.repair.is_some() && !node.in_move);
            if let Some(pool) = input.pools.get_mut(&name).filter(|_| is_waiting) {
                pool.halted.insert(DisruptionReason::Unhealthy, format!("in NodePool {name}, {health}").into());
            }
        }
    }

    /// What protects one claim's node, and whether pods are waiting for it. Its lists of pods are of no use without a
    /// snapshot.
    pub fn candidate(&self, claim: &str, now: Timestamp) -> Option<Candidate> {
        let pair = self.nodes.pair(self.nodes.nodes_of(self.nodes.claims.named(claim)?).next()?);
        Some(InputBuilder::new(self, now, Timers::Heeded).candidate(pair, pair.node?))
    }
}

struct InputBuilder<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    timers: Timers,
    has_pending: bool,
    pdbs: Pdbs<'a>,
    next_change: Option<Timestamp>,
}

impl<'a> InputBuilder<'a> {
    fn new(cluster: &'a Cluster, now: Timestamp, timers: Timers) -> Self {
        Self { cluster, now, timers, has_pending: cluster.has_pending(), pdbs: Pdbs::new(cluster), next_change: None }
    }

    /// Whether `end` is yet to come, in which case it is a time of change.
    fn is_before(&mut self, end: Timestamp) -> bool {
        if self.now < end {
            self.next_change = Some(self.next_change.map_or(end, |next| next.min(end)));
        }
        self.now < end
    }

    fn is_within(&mut self, span: Duration, start: Option<Timestamp>) -> bool {
        !span.is_zero() && start.is_some_and(|start| self.is_before(start.checked_add(span).unwrap_or(Timestamp::MAX)))
    }

    fn of_node(&mut self, pair: NodeAndClaim<'a>, node: &Node) -> Candidate {
        let Some(record) = pair.node else { return Candidate::default() };
        let pods = || self.cluster.pods.on(&record.name).filter(|pod| pod.info.is_active());
        let (is_leaving, pods) = (node.stage == NodeStage::Leaving, pods());
        if (is_leaving || node.in_move) && !self.cluster.is_kept_for_ever(pair) {
            // Its drain will use up budgets, so no other move may count on them.
            pods.filter(|pod| pod.info.is_drained()).for_each(|pod| self.pdbs.reserve(&pod.info));
        }
        if is_leaving {
            return Candidate::default();
        }
        let mut candidate = self.candidate(pair, record);
        candidate.is_nominated |= node.expected.iter().any(|expected| expected.source != PodSource::Plan);
        // The snapshot has taken some of a move's pods off its source, so the others have moved up.
        if node.in_move {
            let bound: Vec<_> = self.cluster.pods.on(&record.name).filter(|it| it.info.is_active()).collect();
            candidate.reschedulable_pods.retain_mut(|listed| {
                let PodInfo { namespace, name, .. } = &bound[listed.pod].info;
                let place = node.pods.iter().position(|it| it.name == *name && it.profile.namespace == *namespace);
                place.inspect(|place| listed.pod = *place).is_some()
            });
        }
        candidate
    }

    fn candidate(&mut self, pair: NodeAndClaim<'a>, node: &'a NodeRecord) -> Candidate {
        let cluster = self.cluster;
        let mut candidate = Candidate {
            do_not_disrupt: node.flags.do_not_disrupt,
            autoscaler_protection: node.flags.is_scale_down_disabled.then_some(AutoscalerProtection::Node),
            is_nominated: !cluster.pods_coming_to(&node.name).is_empty(),
            ..Candidate::default()
        };
        // A move that is under way outlives its pool, and must still see the pods.
        let rules = pair.pool().and_then(|pool| cluster.pool_disruption.named(pool));
        if rules.is_none() && !cluster.is_going(pair) {
            return candidate;
        }
        let pods = cluster.pods.on(&node.name).filter(|pod| pod.info.is_active());
        pods.enumerate().for_each(|(index, pod)| self.add_pod(index, pod, &mut candidate));
        if self.timers == Timers::Ignored {
            return candidate;
        }
        (candidate.has_last_resort_taint, candidate.is_held) = (node.flags.has_last_resort_taint, node.is_held);
        // A move is recorded on the claim, so a Node without one cannot be moved.
        let Some(claim) = pair.claim else { return Candidate { do_not_disrupt: true, ..candidate } };
        let nomination = cluster.nominations.end(&claim.name, self.now).filter(|_| self.has_pending);
        let last_pod_event = claim.flags.last_pod_event.max(cluster.pod_events.last(&node.name));
        let consolidate_after = rules.map_or(Duration::ZERO, |rules| rules.consolidate_after);
        let surplus_for = node.flags.surplus_since.map(|since| self.now.duration_since(since));
        cluster.faults(node).for_each(|(_, due)| _ = self.is_before(due));
        Candidate {
            is_kept_with_fault: cluster.is_kept_with_fault(node, claim),
            repair: cluster.due_repair(node, claim, self.now),
            is_nominated: candidate.is_nominated || nomination.is_some_and(|end| self.is_before(end)),
            is_replacement: cluster.moves.launches(&claim.name),
            within_consolidate_after: self.is_within(consolidate_after, last_pod_event) || self.awaits_successor(node),
            is_inherited: claim.flags.is_inherited,
            is_planned_without_disks: claim.flags.is_planned_without_disks,
            surplus_for: surplus_for.and_then(|it| it.try_into().ok()).unwrap_or_default(),
            is_recent_replacement: self.is_within(RECENT_REPLACEMENT, claim.flags.replaced_at),
            drifted_since: claim.flags.drifted_since,
            has_termination_grace_period: claim.flags.has_termination_grace_period,
            ..candidate
        }
    }

    /// A StatefulSet's next pod is created only once the last has gone, and will want its room. One that is stuck goes
    /// only with its node.
    fn awaits_successor(&mut self, node: &NodeRecord) -> bool {
        let stopping = self.cluster.pods.on(&node.name).filter(|pod| pod.info.is_reschedulable());
        stopping.filter_map(|pod| pod.info.stuck_at()).max().is_some_and(|stuck_at| self.is_before(stuck_at))
    }

    /// `index` is the pod's place among those of the snapshot's node.
    fn add_pod(&mut self, index: usize, record: &'a PodRecord, candidate: &mut Candidate) {
        let pod = &record.info;
        let name = || Text::from(pod.to_string());
        let eviction = self.cluster.eviction_of(pod);
        if pod.is_reschedulable() {
            let mut successor = self.cluster.differing_successor(record);
            if eviction == Eviction::AfterSurge {
                let like = successor.unwrap_or_else(|| self.cluster.like_successor(record));
                successor = Some(self.cluster.surged_successor(pod, like));
            }
            let (deletion_cost, is_always_protected) = (pod.deletion_cost, pod.protection == Protection::Always);
            candidate.reschedulable_pods.push(ReschedulablePod {
                pod: index,
                deletion_cost,
                successor,
                eviction,
                is_always_protected,
            });
        }
        if eviction == Eviction::NotYet {
            candidate.last_ready_pod = Some(name());
        }
        let is_protected = match pod.protection {
            Protection::Always => true,
            Protection::Until(end) => self.is_before(end),
            Protection::None | Protection::Invalid => false,
        };
        if is_protected {
            candidate.protected_pod.get_or_insert_with(name);
            candidate.has_lasting_protection |= !self.is_within(LASTING_PROTECTION, Some(pod.created_at));
        }
        if let Some(value) = pod.unsafe_to_evict.filter(|_| pod.is_reschedulable()).map(UnsafeToEvict::as_str) {
            candidate.autoscaler_protection.get_or_insert_with(|| AutoscalerProtection::Pod { pod: name(), value });
        }
        if pod.is_unowned {
            candidate.unowned_pod.get_or_insert_with(name);
        }
        // No node can be planned for a pod that planning ignores, so nothing says that it would find one.
        if let Some(reason) = self.cluster.why_immovable(record).filter(|_| pod.is_reschedulable()) {
            candidate.immovable_pod = Some((name(), reason));
        }
        let pdbs = self.pdbs.of(pod);
        let is_freed = || eviction == Eviction::AfterSurge && self.cluster.surge_meets_pdb(pod);
        if !pdbs.is_empty() && pod.is_drained() && !is_freed() {
            candidate.pods_under_pdb.push(PodUnderPdb { pod: name(), pdbs });
        }
    }
}
