//! How long a consolidating move waits before it starts, and which nodes are left to empty meanwhile.
//!
//! A move has a price that is paid once: its evictions, and the boot of its replacements. Its saving lasts only until
//! the cluster changes, and nobody knows when that is. So the less it saves for what it disturbs, the longer it waits.
//! A large waste is then ended at once, a small one in the end, and one that passes never.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::disruption::{ConsolidationPolicy, DisruptionInput, DisruptionReason, Move};
use tenon_model::{LabelSource, keys};

use crate::blocker::Blocker;
use crate::candidates::Candidates;
use crate::eligibility::check_stage;

/// A node that a pod protects is surplus if the pods that will outlast that one would fit in this share of it, by price.
const MOST_USE: f64 = 0.85;
/// The taint outweighs a preferred spread, so one in this many of a pool's nodes gets it for that reason at most.
const ONE_IN: usize = 4;
/// A replacement is paid for while it boots, which counts for this share of its price.
const LAUNCH_SHARE: f64 = 0.1;

impl Candidates<'_> {
    /// The time until the move's nodes will have wasted what it costs, if the cluster goes on changing.
    pub(crate) fn longest_wait(&self, planned: &Move) -> Duration {
        whole_seconds(self.seconds_to_wait(planned) - self.seconds_waited(planned))
    }

    /// The same if no pod leaves from now on. Nothing will empty the nodes then, so the wait runs out with
    /// [`DisruptionInput::still_in`].
    pub(crate) fn wait(&self, planned: &Move) -> Duration {
        let shrinking = self.seconds_to_wait(planned) / DisruptionInput::STILL_AFTER.as_secs_f64();
        let left = shrinking * self.input.still_in.as_secs_f64() - self.seconds_waited(planned);
        whole_seconds(left / (1.0 + shrinking))
    }

    /// The square spends evictions where they save most: with a wait in proportion, large wastes last too long and
    /// small ones take most of the evictions.
    fn seconds_to_wait(&self, planned: &Move) -> f64 {
        if planned.reason != DisruptionReason::Underutilized {
            return 0.0;
        }
        let evicted: f64 = planned.remove.iter().map(|&node| self.nodes[node].weight * self.pod_price(node)).sum();
        let saving = self.saving_of(planned).dollars();
        let ratio = (evicted + LAUNCH_SHARE * planned.launch_cost.dollars()) / saving.max(1e-9);
        (self.settings.patience.as_secs_f64() * ratio.powi(2)).min(self.settings.longest_wait().as_secs_f64())
    }

    /// What a pod costs on average in the cluster, so that waits are alike on spot nodes and on GPUs. It is twice the
    /// average of the node's pool at most, or a few GPUs would hold up the moves of all other pools.
    fn pod_price(&self, node: usize) -> f64 {
        let (dollars, pods) =
            self.totals.values().fold((0.0, 0), |sum, pool| (sum.0 + pool.dollars, sum.1 + pool.pods));
        let own = self.pool_of(node).and_then(|(pool, _)| self.totals.get(&pool.name));
        own.map_or(0.0, |own| 2.0 * own.dollars / own.pods.max(1) as f64).min(dollars / pods.max(1) as f64)
    }

    /// The mean over its nodes, by price.
    fn seconds_waited(&self, planned: &Move) -> f64 {
        let weighted = |&node: &usize| self.input.nodes[node].surplus_for.as_secs_f64() * self.price(&[node]).dollars();
        let price = self.price(&planned.remove).dollars();
        planned.remove.iter().map(weighted).sum::<f64>() / price.max(f64::MIN_POSITIVE)
    }

    /// Whether a surplus node that the search had to leave out keeps its taint. A budget that is used up for a moment
    /// would otherwise start its wait again, each time. In a still cluster there is no wait to keep.
    pub(crate) fn stays_surplus(&self, node: usize) -> bool {
        use Blocker::{Budget, ConsolidateAfter, LastReadyPod, Pdb, PodsExpected, PoolHalted};
        let blocker = self.check_eligible(node, DisruptionReason::Underutilized, &self.input.pdbs).err();
        matches!(
            blocker,
            Some(PoolHalted(_) | ConsolidateAfter | PodsExpected | LastReadyPod(_) | Pdb { .. } | Budget { .. })
        ) && !self.input.still_in.is_zero()
            && self.input.nodes[node].surplus_for < self.settings.longest_wait().saturating_mul(2)
    }

    /// Adds the nodes that only new pods' protection keeps from the search, and that are underused without those. Such pods
    /// mostly end, as a batch does, and kube-scheduler would fill their nodes with pods that do not before the next search.
    pub(crate) fn add_protected_surplus(&self, surplus: &mut Vec<usize>) {
        let (nodes, marked) = (&self.snapshot.nodes, FxHashSet::from_iter(surplus.iter().copied()));
        let zone = |node: usize| (&nodes[node].pool, nodes[node].label(keys::ZONE));
        let (mut of_pool, mut unmarked_in_zone) = (FxHashMap::<_, usize>::default(), FxHashMap::<_, usize>::default());
        let mut underused = Vec::new();
        for node in (0..nodes.len()).filter(|&node| check_stage(&nodes[node], false).is_ok()) {
            *of_pool.entry(&nodes[node].pool).or_default() += 1;
            if !marked.contains(&node) {
                *unmarked_in_zone.entry(zone(node)).or_default() += 1;
                let uses = self.protected_use(node).filter(|[_, lasting]| *lasting <= MOST_USE);
                underused.extend(uses.map(|[now, lasting]| (now + lasting, node)));
            }
        }
        // Those go first that have most room now and once the batch has ended. Each zone keeps a node for a preferred spread over zones.
        underused.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, node) in underused {
            let (left, unmarked) =
                (of_pool.entry(zone(node).0).or_default(), unmarked_in_zone.entry(zone(node)).or_default());
            if *left > 0 && *unmarked > 1 {
                (*left, *unmarked) = (left.saturating_sub(ONE_IN), *unmarked - 1);
                surplus.push(node);
            }
        }
    }

    /// The shares of its price that all its pods and the lasting ones use, if only new pods protect it and its pool would
    /// consolidate it.
    fn protected_use(&self, node: usize) -> Option<[f64; 2]> {
        let (candidate, reason) = (&self.input.nodes[node], DisruptionReason::Underutilized);
        let (_, rules) = self.owner(node, reason)?;
        let consolidates = !matches!(rules.policy, ConsolidationPolicy::Never | ConsolidationPolicy::WhenEmpty)
            && rules.allowed_disruptions.size(reason) > 0;
        let is_protected = candidate.protected_pod.is_some()
            && !candidate.has_lasting_protection
            && !candidate.do_not_disrupt
            && !candidate.is_held;
        let price = self.nodes[node].price.filter(|_| consolidates && is_protected)?;
        let pods = candidate.pods(&self.snapshot.nodes[node]);
        let lasting: Vec<_> = pods.filter(|(listed, _)| !listed.is_always_protected).map(|(_, pod)| pod).collect();
        Some(
            [self.nodes[node].requested_cost, self.requested_cost(node, lasting.into_iter())]
                .map(|it| it / price.dollars()),
        )
    }
}

fn whole_seconds(seconds: f64) -> Duration {
    Duration::from_secs(seconds.ceil().max(0.0) as u64)
}
