//! Makes the plan: settle domains, pack, and go round again if the quotas fell short of what was counted on.

use std::sync::Arc;

use tenon_model::{Assignment, Plan, Pod, Reason, Unplaced};

use crate::assign::{NewNodeCaps, Placement, Placements, assign};
use crate::collections::FxIndexMap;
use crate::host_skew::HostCounts;
use crate::limits::PassedCaps;
use crate::pack_input::{PackInput, PackedNodeWithPods};
use crate::parting::{self, Splits};
use crate::pass::Pass;
use crate::progress::FEW_PODS;
use crate::quotas::Remaining;
use crate::replicas::Replicas;
use crate::topology::ALWAYS;
use crate::unplaced::UnplacedByPriority;
use crate::{claims, diagnose, pack};

/// The search for room for more spread pods plans at most this many pods in all, however often each.
const MOST_REPLANNED_PODS: usize = 40_000;

/// The numbers of pods beyond its skew with which a spread over host names is tried on each new node.
const HOST_EXCESSES: [u32; 14] = [1, 2, 3, 4, 5, 6, 7, 9, 11, 15, 23, 31, 63, 109];

/// What a plan is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To place the pods, on nodes that exist or on new ones.
    Provisioning,
    /// The same for the pods of a request. They are of use only together, so they are not parted.
    Request,
    /// To learn which new nodes would hold them.
    Sizing,
}

/// Where the pods have ended up.
struct Outcome {
    placements: Placements,
    new_nodes: Vec<PackedNodeWithPods>,
    /// The pods of each class that have no place.
    left: Vec<Vec<usize>>,
    /// For each class, the pods that new nodes hold.
    packed: Vec<u32>,
    /// For each class, more pods than new nodes could hold. It is `packed` unless a quota was short.
    most_packed: Vec<u32>,
    /// How often the pods were assigned and packed.
    rounds: usize,
    splits: Splits,
}

impl Pass<'_> {
    /// `None` if the pass is given up.
    pub(crate) fn plan(&mut self, purpose: Purpose) -> Option<Result<Plan, PassedCaps>> {
        let Outcome { placements, mut new_nodes, left, splits, .. } = self.best_outcome()?;
        let unplaced = self.unplaced(&placements, &new_nodes, left);
        let replicas =
            (purpose != Purpose::Sizing && !new_nodes.is_empty()).then(|| Replicas::count(self, &placements));
        if let Some(replicas) = replicas.as_ref().filter(|_| purpose == Purpose::Provisioning) {
            parting::part(self, &placements, replicas, &mut new_nodes, splits);
        }
        let mut claims = match claims::write(self, new_nodes) {
            Ok(claims) => claims,
            Err(passed) => return Some(Err(passed)),
        };
        if let Some(replicas) = replicas {
            replicas.take_zones_in_turn(&mut claims);
        }
        let mut assigned: Vec<(usize, usize)> = Vec::new();
        for (pod, placement) in placements.of_pod.iter().enumerate() {
            assigned.extend(if let Placement::Existing(node) = placement { Some((*node, pod)) } else { None });
        }
        assigned.sort_unstable();
        let assignment =
            |pods: &[(usize, usize)]| Assignment { node: pods[0].0, pods: pods.iter().map(|at| at.1).collect() };
        let pools = self.snapshot.pools.iter().enumerate();
        let empty = pools.filter(|(pool, _)| self.launchable.templates.iter().all(|template| template.pool != *pool));
        Some(Ok(Plan {
            empty_pools: empty.map(|(_, pool)| pool.name.clone()).collect(),
            assignments: assigned.chunk_by(|a, b| a.0 == b.0).map(assignment).collect(),
            claims,
            unplaced,
            ..Plan::default()
        }))
    }

    /// What the plan would leave of each quota.
    pub(crate) fn quota_left(&mut self) -> Remaining {
        let new_nodes = self.best_outcome().map(|outcome| outcome.new_nodes).unwrap_or_default();
        self.quota_after(&new_nodes)
    }

    /// Preferences are kept unless more pods get a place without them.
    fn best_outcome(&mut self) -> Option<Outcome> {
        let with_preferences = self.with_fuller_hosts(&NewNodeCaps::default())?;
        let to_relax = self.classes_to_relax(&with_preferences);
        if to_relax.is_empty() || self.progress.is_stopped() {
            return Some(with_preferences);
        }
        let without_preferences = self.with_fuller_hosts(&NewNodeCaps::without_preferences(self, &to_relax));
        let places_more = |other: &Outcome| self.count_unplaced(other) < self.count_unplaced(&with_preferences);
        Some(without_preferences.filter(places_more).unwrap_or(with_preferences))
    }

    /// Lets new nodes hold more and more pods of a spread over host names, and keeps the best plan whose skews hold.
    fn with_fuller_hosts(&mut self, caps: &NewNodeCaps) -> Option<Outcome> {
        let mut best = self.fullest(caps)?;
        if !self.host_counts(&best).iter().any(HostCounts::invite_fuller_nodes) {
            return Some(best);
        }
        for excess in HOST_EXCESSES.into_iter().take(MOST_REPLANNED_PODS / self.snapshot.pending.len().max(1)) {
            if self.progress.is_stopped() {
                break;
            }
            let Some(outcome) = self.run_rounds(caps.with_host_excess(excess)) else { break };
            let counts = self.host_counts(&outcome);
            if counts.iter().all(HostCounts::are_within_skew) && self.rank(&outcome) < self.rank(&best) {
                // One more node would be a host without those pods, and the skews would no longer hold.
                best = Outcome { splits: Splits::Barred, ..outcome };
            }
            if counts.iter().all(|spread| spread.excess() < excess || spread.is_beyond_existing_hosts()) {
                break;
            }
        }
        Some(best)
    }

    fn host_counts(&self, outcome: &Outcome) -> Vec<HostCounts> {
        HostCounts::of(self, &outcome.placements, &outcome.new_nodes, &outcome.left).collect()
    }

    /// Lower is better.
    fn rank(&self, outcome: &Outcome) -> (UnplacedByPriority, [f64; 2]) {
        let nodes = || outcome.new_nodes.iter().map(|node| &node.packed);
        let bill = self.fleet.clone().map(|mut fleet| {
            nodes().for_each(|it| fleet.add(&self.launchable.instance(it.part.template, it.option.offering_id)));
            let settlement = fleet.settle();
            [settlement.dollars, settlement.used_dollars]
        });
        (self.count_unplaced(outcome), bill.unwrap_or_else(|| [nodes().map(|node| node.option.cost).sum(), 0.0]))
    }

    /// The rounds only ever lower a spread's total, and may go too far: whole nodes seldom match an even share. So this
    /// bisects between the totals that they end with and the most that the limits might hold.
    fn fullest(&mut self, caps: &NewNodeCaps) -> Option<Outcome> {
        let mut best = self.run_rounds(caps.clone())?;
        let short = (0..self.classes.len()).filter(|&class| self.topology.of_class[class].spreads_over_domains(ALWAYS));
        let ranges: Vec<_> = short.map(|class| (class, best.packed[class], best.most_packed[class])).collect();
        let span: u64 = ranges.iter().map(|&(_, least, most)| u64::from(most.saturating_sub(least))).sum();
        let (mut low, mut high) = (0_u64, span + 1);
        let (mut rounds_left, usual_rounds) = (MOST_REPLANNED_PODS / self.snapshot.pending.len().max(1), best.rounds);
        while rounds_left >= usual_rounds {
            let more = low.midpoint(high);
            if more == low || self.progress.is_stopped() {
                break;
            }
            let share = |gap: u32| (u64::from(gap) * more).div_ceil(span) as u32;
            let totals =
                || ranges.iter().map(|&(class, least, most)| (class, least + share(most.saturating_sub(least))));
            let Some(outcome) = self.run_rounds(caps.with_totals(self, totals())) else { break };
            rounds_left = rounds_left.saturating_sub(outcome.rounds);
            if totals().all(|(class, total)| outcome.packed[class] >= total) {
                low = more;
            } else {
                high = more;
            }
            if self.count_unplaced(&outcome) < self.count_unplaced(&best) {
                best = outcome;
            }
        }
        Some(best)
    }

    /// Assigns and packs again and again, until every pod that another pod's place rests on has its node.
    fn run_rounds(&mut self, mut caps: NewNodeCaps) -> Option<Outcome> {
        let (mut most_packed, mut rounds) = (None, 0);
        let (placements, new_nodes) = loop {
            rounds += 1;
            let mut placements = Some(assign(self, &caps)).filter(|_| !self.progress.gives_up())?;
            let input = PackInput::new(std::mem::take(&mut placements.batches));
            self.progress.set_queue_depth(input.pods());
            let packed_nodes = pack::pack(
                &input.specs,
                &mut self.launchable,
                &self.quotas,
                self.fleet.as_ref(),
                self.settings,
                self.progress,
            );
            let new_nodes = input.assign_pods(packed_nodes);
            if new_nodes.iter().map(|node| node.pods.len()).sum::<usize>() == input.pods() {
                break (placements, new_nodes);
            }
            if self.progress.gives_up() {
                return None;
            }
            let mut is_packed = packed_pods(&new_nodes, placements.of_pod.len());
            // Rounding up to whole nodes in each domain wastes some of a quota, but hardly half.
            most_packed.get_or_insert_with(|| self.count_by_class(&is_packed).iter().map(|pods| 2 * pods).collect());
            // The first pod of a group might have had a node alone, so only those that joined it count as left out.
            input.first_of_each_group().for_each(|pod| is_packed[pod] = true);
            let new_placements =
                placements.of_pod.iter().zip(is_packed).filter_map(|(placement, is_packed)| match placement {
                    Placement::New(placement) => Some((*placement, is_packed)),
                    Placement::None | Placement::Existing(_) => None,
                });
            if !caps.tighten(self, new_placements) {
                break (placements, new_nodes);
            }
        };
        let is_packed = packed_pods(&new_nodes, placements.of_pod.len());
        let is_left = |&pod: &usize| !is_packed[pod] && !matches!(placements.of_pod[pod], Placement::Existing(_));
        let left = self.classes.iter().map(|class| class.pods.iter().copied().filter(is_left).collect()).collect();
        let packed = self.count_by_class(&is_packed);
        let most_packed = most_packed.unwrap_or_else(|| packed.clone());
        Some(Outcome { placements, new_nodes, left, packed, most_packed, rounds, splits: Splits::Allowed })
    }

    fn count_by_class(&self, is_counted: &[bool]) -> Vec<u32> {
        self.classes.iter().map(|class| class.pods.iter().filter(|&&pod| is_counted[pod]).count() as u32).collect()
    }

    fn count_unplaced(&self, outcome: &Outcome) -> UnplacedByPriority {
        self.classes.iter().zip(&outcome.left).map(|(class, left)| (class.shape().priority, left.len())).collect()
    }

    /// The classes whose preferences may have used up the limits or slots that other pods were left without.
    fn classes_to_relax(&mut self, outcome: &Outcome) -> Vec<usize> {
        let mut is_short = vec![false; self.launchable.pools.len()];
        for class in (0..self.classes.len()).filter(|&class| !outcome.left[class].is_empty()) {
            let Some(step) = self.relaxations[class].last() else { continue };
            let offerings = step.offerings(&self.classes[class], &mut self.launchable);
            if self.best_nodes.get(&mut self.launchable, &self.quotas, offerings, &self.sizes[class]).is_some() {
                let parts = self.launchable.sets.parts(offerings);
                parts.iter().for_each(|part| is_short[self.launchable.templates[part.template].pool] = true);
            }
        }
        let mut uses_short_quota = vec![false; self.snapshot.pending.len()];
        for PackedNodeWithPods { packed, pods, .. } in &outcome.new_nodes {
            if !packed.charges.is_empty() && is_short[self.launchable.templates[packed.part.template].pool] {
                pods.iter().for_each(|&pod| uses_short_quota[pod] = true);
            }
        }
        let should_relax = |&class: &usize| {
            self.relaxations[class].last().is_some_and(|step| step.dropped > 0)
                && self.classes[class].pods.iter().any(|&pod| uses_short_quota[pod])
        };
        (0..self.classes.len()).filter(should_relax).collect()
    }

    fn quota_after(&self, new_nodes: &[PackedNodeWithPods]) -> Remaining {
        let mut quota_left = self.quotas.initial.clone();
        new_nodes.iter().for_each(|node| quota_left.charge(&node.packed.charges));
        quota_left
    }

    fn unplaced(
        &mut self,
        placements: &Placements,
        new_nodes: &[PackedNodeWithPods],
        left: Vec<Vec<usize>>,
    ) -> Vec<Unplaced> {
        let quota_left = self.quota_after(new_nodes);
        // Replicas that differ only in their labels are refused alike.
        let mut reasons = FxIndexMap::default();
        let mut unplaced = Vec::new();
        for (class, pods) in left.into_iter().enumerate() {
            let Some(&last) = pods.last() else { continue };
            if unplaced.len() >= FEW_PODS && self.progress.is_stopped() {
                unplaced.push(Unplaced { pods, reason: Reason::OutOfTime });
                continue;
            }
            let sample = self.classes[class].sample;
            // A limit that splits partners says most, then a rule between pods, and last the nearest pool's refusal.
            let obstacle = placements.obstacles[class].clone().filter(|_| placements.of_pod[last] == Placement::None);
            let reason =
                diagnose::partner_at_limit(self, class, new_nodes, &quota_left).or(obstacle).unwrap_or_else(|| {
                    let pod_topology = &self.topology.of_class[class];
                    let kind = (
                        Arc::as_ptr(&sample.profile.shape),
                        &sample.volumes,
                        pod_topology.updates(usize::MAX),
                        pod_topology.repelled_by.clone(),
                    );
                    reasons.entry(kind).or_insert_with(|| diagnose::reason(self, class, &quota_left)).clone()
                });
            unplaced.extend(self.naming_own_claims(sample, Unplaced { pods, reason }));
        }
        unplaced
    }

    /// A reason that names a claim of the class's sample is given to each pod with that pod's claim.
    fn naming_own_claims(&self, sample: &Pod, mut left: Unplaced) -> Vec<Unplaced> {
        let named = left.reason.claim_mut().cloned();
        let Some(place) = sample.volume_needs().iter().position(|volume| named.as_ref() == Some(&volume.claim)) else {
            return vec![left];
        };
        let claim_of = |pod: usize| &self.snapshot.pending[pod].volume_needs()[place].claim;
        let with_claim = |pods: &[usize]| {
            let mut reason = left.reason.clone();
            reason.claim_mut().into_iter().for_each(|claim| claim.clone_from(claim_of(pods[0])));
            Unplaced { pods: pods.to_vec(), reason }
        };
        left.pods.chunk_by(|&a, &b| claim_of(a) == claim_of(b)).map(with_claim).collect()
    }
}

fn packed_pods(new_nodes: &[PackedNodeWithPods], pods: usize) -> Vec<bool> {
    let mut is_packed = vec![false; pods];
    new_nodes.iter().flat_map(|node| &node.pods).for_each(|&pod| is_packed[pod] = true);
    is_packed
}
