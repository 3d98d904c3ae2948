//! Works out the move of some given nodes: what must be launched, and whether that is safe and pays.

use std::num::NonZeroUsize;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_check::{Violation, check};
use tenon_model::disruption::{DisruptionReason, Move, Strategy};
use tenon_model::{
    HoldMode, LabelSource, Node, Plan, PlannedClaim, Pod, PodShape, Price, ReservationMode, Snapshot, keys,
};
use tenon_pricing::bill::Fleet;
use tenon_scheduler::{Progress, Scheduler};

use crate::bill::RunningBill;
use crate::blocker::Blocker;
use crate::candidates::Candidates;
use crate::evicted::Evicted;
use crate::what_if::{WhatIf, swap_of};

/// How often the new nodes of a move are planned again for the pods that they left without a place.
const RESIZES: usize = 4;
/// The scheduler's effort for each try, as a percentage. Moves are small, and most tries come to nothing.
const EFFORT: u32 = 2;
/// The work that one plan takes beside that for its pods, in the units of [`WhatIf::work`].
const PLAN_WORK: usize = 60_000;
/// So many pending pods stand for all in the question of who gets a replacement, and so many of one kind would fill it.
const MOST_PENDING: usize = 1_000;
const PENDING_OF_A_KIND: usize = 110;

/// Plans the new nodes of moves.
pub(crate) struct ReplacementPlanner {
    scheduler: Scheduler,
    settings: tenon_model::Settings,
    /// One line for each plan that the checker refused for a reason that no plan should give.
    pub(crate) faults: Vec<String>,
}

impl Candidates<'_> {
    /// The move as a record, with no question asked.
    pub(crate) fn move_of(
        &self,
        bill: &RunningBill,
        sources: &[usize],
        reason: DisruptionReason,
        launch: Vec<PlannedClaim>,
    ) -> Move {
        let launch_cost = bill.cost(sources, &launch);
        Move {
            reason,
            strategy: Strategy::LaunchFirst,
            remove: sources.to_vec(),
            saving: self.worth(bill, sources).saturating_sub(launch_cost),
            launch_cost,
            evictions: sources.iter().map(|&node| self.nodes[node].reschedulable_pods.len()).sum(),
            scores: if reason == DisruptionReason::Underutilized {
                self.scores(bill, sources, &launch)
            } else {
                Vec::new()
            },
            launch,
            targets: Vec::new(),
        }
    }

    /// The move that launches nothing, for nodes whose pods fit elsewhere.
    pub(crate) fn deletion(
        &self,
        bill: &RunningBill,
        sources: &[usize],
        reason: DisruptionReason,
    ) -> Result<Move, Blocker> {
        if reason == DisruptionReason::Underutilized {
            self.ceiling(bill, sources, &[])?;
        }
        Ok(self.move_of(bill, sources, reason, Vec::new()))
    }
}

impl ReplacementPlanner {
    pub(crate) fn new(candidates: &Candidates) -> Self {
        let given = &candidates.settings.scheduling;
        let settings = tenon_model::Settings {
            reservations: match given.reservations {
                ReservationMode::Off => ReservationMode::Off,
                ReservationMode::Strict | ReservationMode::Fallback => ReservationMode::Fallback,
            },
            // The replay is the judge of whether a plan survives kube-scheduler.
            hold: HoldMode::Auto,
            effort: EFFORT,
            threads: Some(NonZeroUsize::MIN),
            ..given.clone()
        };
        Self { scheduler: Scheduler::new(settings.clone()), settings, faults: Vec::new() }
    }

    /// The cheapest move of these nodes that is found, if it is safe and worth making.
    pub(crate) fn attempt(
        &mut self,
        what_if: &mut WhatIf,
        sources: &[usize],
        reason: DisruptionReason,
    ) -> Result<Move, Blocker> {
        let deletion = what_if.candidates.deletion(&what_if.bill, sources, reason)?;
        if reason == DisruptionReason::Empty {
            return what_if.check_room_without(sources).map(|()| deletion);
        }
        let Some(evicted) = what_if.first_unplaced(&[swap_of(&deletion)]) else { return Ok(deletion) };
        let found = self.replace(what_if, sources, reason, evicted)?;
        // A broken node is of no use to its pods, so it goes whoever gets its replacement.
        if reason != DisruptionReason::Unhealthy {
            self.check_pending_under_limits(what_if, &found)?;
        }
        Ok(found)
    }

    /// Pending pods that can get no node of their own are bound to a replacement as soon as it is ready. Only limits
    /// let a move launch where they cannot, since its sources lend their room.
    fn check_pending_under_limits(&mut self, what_if: &mut WhatIf, found: &Move) -> Result<(), Blocker> {
        let limited = found.launch.iter().find(|claim| claim.pool.own_limits().next().is_some());
        let Some(claim) = limited.filter(|_| !what_if.unplaced.is_empty()) else { return Ok(()) };
        let mut of_kind = FxHashMap::<_, usize>::default();
        let is_among_first = |pod: &&Pod| {
            *of_kind.entry(Arc::as_ptr(&pod.profile)).and_modify(|count| *count += 1).or_default() < PENDING_OF_A_KIND
        };
        let pending = what_if.unplaced.iter().filter(is_among_first).take(MOST_PENDING).cloned().collect();
        let snapshot = what_if.scheduler_input(&[], &[], pending);
        what_if.work += PLAN_WORK + 200 * snapshot.pending.len();
        let plan = self.plan_some(&snapshot, what_if.bill.without(&[]).as_ref());
        let left = plan.unplaced.iter().flat_map(|left| &left.pods).filter_map(|&pod| snapshot.pending.get(pod));
        let left: Vec<Pod> = left.cloned().collect();
        if what_if.is_crowded_out(found, &left) { Err(Blocker::RoomWanted(claim.pool.name.clone())) } else { Ok(()) }
    }

    /// The move with new nodes for those of `evicted` that have no target.
    pub(crate) fn replace(
        &mut self,
        what_if: &mut WhatIf,
        sources: &[usize],
        reason: DisruptionReason,
        mut evicted: Vec<Evicted>,
    ) -> Result<Move, Blocker> {
        let (candidates, is_priced) = (what_if.candidates, reason == DisruptionReason::Underutilized);
        if is_priced && sources.iter().any(|&node| candidates.input.nodes[node].is_inherited) {
            return Err(Blocker::Inherited);
        }
        // A pod that could start now is not made to wait for a launch.
        if is_priced && what_if.is_needed_by_pending(sources) {
            return Err(Blocker::PodsExpected);
        }
        let (depends_on_zone, mut sizing) = (evicted.iter().any(|it| depends_on_zone(&it.pod)), Sizing::default());
        for resize in 1..=RESIZES {
            evicted.iter().find(|it| it.is_booked()).map_or(Ok(()), |it| Err(it.blocker()))?;
            // A drifted or unhealthy node must go. Its last try is new nodes for all of its pods, and provisioning will
            // see to any that is scattered out of its place.
            let is_forced = !is_priced && resize == RESIZES;
            // The new nodes are planned for the pods that found no room on those that exist.
            let spare = evicted.iter().rfind(|it| it.target.is_none()).map(|it| it.pod.clone());
            for it in &mut evicted {
                it.target = it.target.filter(|_| !is_forced && what_if.fits_existing_node(it));
            }
            let pending = evicted.iter().filter(|it| it.target.is_none()).map(|it| it.pod.clone()).collect();
            let snapshot = what_if.scheduler_input(sources, &evicted, sizing.padded(pending, spare));
            what_if.work += PLAN_WORK + 200 * snapshot.pending.len();
            let mut plan = self.plan(&snapshot, what_if.bill.without(sources).as_ref())?;
            if is_priced {
                let ceiling = candidates.ceiling(&what_if.bill, sources, &plan.claims)?;
                candidates.restrict(&what_if.bill, sources, &mut plan.claims, ceiling)?;
            }
            if !depends_on_zone {
                let cost = |claims: &[PlannedClaim]| what_if.bill.cost(sources, claims);
                keep_zones(&mut plan.claims, sources.iter().map(|&node| &*candidates.snapshot.nodes[node]), cost);
            }
            // kube-scheduler may pack less tightly than the plan, in which case the next plan is larger.
            if let Some(again) = (!is_forced).then(|| what_if.first_unplaced(&[(sources, &plan.claims)])).flatten() {
                evicted = again;
                continue;
            }
            // Only `minValues` can be broken by taking options away, so a move that is not to start needs no other
            // check.
            let has_floors = plan.claims.iter().any(|claim| !claim.pool.min_values.is_empty());
            if what_if.is_final || has_floors {
                self.check(&snapshot, &plan)?;
            }
            for claim in &mut plan.claims {
                claim.pods.clear();
                // The replay has tried only the zone of the cheapest offering.
                let has_floor = claim.pool.min_values.iter().any(|floor| &*floor.key == keys::ZONE);
                claim.zones.retain(|zone| !depends_on_zone || has_floor || *zone == claim.offering.zone);
            }
            return Ok(candidates.move_of(&what_if.bill, sources, reason, plan.claims));
        }
        let pod = evicted.iter().find(|it| it.target.is_none()).map(|it| it.pod.to_string());
        Err(Blocker::PendingInReplay(pod.unwrap_or_default().into()))
    }

    /// Options that are too dear have been taken out of the plan, so it may fall short of `minValues`. Anything else
    /// is a fault.
    fn check(&mut self, snapshot: &Snapshot, plan: &Plan) -> Result<(), Blocker> {
        let faults = check(snapshot, &self.settings, plan);
        match faults.iter().find(|fault| !matches!(fault.violation, Violation::MinValues { .. })) {
            Some(fault) => {
                self.faults.push(fault.to_string());
                Err(Blocker::CheckFailed(fault.to_string().into()))
            }
            None if faults.is_empty() => Ok(()),
            None => Err(Blocker::TooFewInstanceTypes),
        }
    }

    /// New nodes for as many of the pending pods as can have one.
    pub(crate) fn plan_some(&mut self, snapshot: &Snapshot, fleet: Option<&Fleet>) -> Plan {
        self.scheduler.plan_new_nodes_beside(snapshot, fleet, &Progress::default())
    }

    fn plan(&mut self, snapshot: &Snapshot, fleet: Option<&Fleet>) -> Result<Plan, Blocker> {
        let plan = self.plan_some(snapshot, fleet);
        match plan.unplaced.first().and_then(|left| Some((snapshot.pending.get(*left.pods.first()?)?, &left.reason))) {
            Some((pod, reason)) => {
                Err(Blocker::Unschedulable { pod: pod.to_string().into(), reason: Box::new(reason.clone()) })
            }
            None => Ok(plan),
        }
    }
}

/// Where costs tie, new nodes take the zones of those that they replace, so that moves do not gather a fleet in one.
fn keep_zones<'n>(
    claims: &mut [PlannedClaim],
    sources: impl Iterator<Item = &'n Node> + Clone,
    cost: impl Fn(&[PlannedClaim]) -> Price,
) {
    let planned = cost(claims);
    for (index, source) in sources.cycle().take(claims.len()).enumerate() {
        let in_its_zone = claims[index].tied_offerings().find(|it| source.label(keys::ZONE) == Some(&it.zone)).cloned();
        let Some(offering) = in_its_zone else { continue };
        let before = std::mem::replace(&mut claims[index].offering, offering);
        if cost(claims) > planned {
            claims[index].offering = before;
        }
    }
}

/// Whether the zone of a new node could decide where the pod goes.
fn depends_on_zone(pod: &Pod) -> bool {
    let PodShape { node_selector, node_terms, spreads, affinities, anti_affinities, .. } = &*pod.profile.shape;
    let spread = spreads.iter().filter(|spread| spread.required).map(|spread| &spread.topology_key);
    let mut between_pods = spread.chain(affinities.iter().chain(anti_affinities).map(|term| &term.topology_key));
    let mut selected = node_terms.iter().chain([node_selector]).flat_map(|term| term.iter());
    pod.volumes.is_some()
        || between_pods.any(|key| &**key != keys::HOSTNAME)
        || selected.any(|(key, _)| key.contains("/zone"))
}

/// Makes each plan for a move larger than the last.
#[derive(Default)]
struct Sizing {
    pods: usize,
    padding: Vec<Pod>,
}

impl Sizing {
    /// If the new nodes were planned for all these pods already, kube-scheduler packs less well than the plan did. They
    /// then get room for `spare`, the smallest stranded pod, a second time.
    fn padded(&mut self, mut pods: Vec<Pod>, spare: Option<Pod>) -> Vec<Pod> {
        if pods.len() <= self.pods {
            self.padding.extend(spare.map(without_free_volumes));
        }
        self.pods = self.pods.max(pods.len());
        pods.extend(self.padding.iter().cloned());
        pods
    }
}

/// A pod that stands only for room takes no PersistentVolume from the pod that it copies.
fn without_free_volumes(mut pod: Pod) -> Pod {
    if let Some(needs) = &mut pod.volumes {
        Arc::make_mut(needs).volumes.iter_mut().for_each(|need| need.free_volumes = None);
    }
    pod
}
