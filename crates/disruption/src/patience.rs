//! How long a consolidating move waits before it starts, and which nodes are left to empty meanwhile.
//!
//! A move has a price that is paid once: its evictions, and the boot of its replacements. Its saving lasts only until
//! the cluster changes, and nobody knows when that is. So it starts once its nodes have wasted what it costs. A large
//! waste is then ended soon, a small one in the end, and one that passes never.

use std::time::Duration;

use tenon_model::disruption::{ConsolidationPolicy, DisruptionInput, DisruptionReason, Move};
use tenon_model::{LabelSource, keys};

use crate::candidates::Candidates;
use crate::eligibility::check_stage;
use crate::savings::{LEAST_SHARE, cost};

/// A node that a pod protects is surplus if its pods would fit in this share of it, by price.
const MOST_USE: f64 = 0.85;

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

    /// A move costs what it must save, for as long as the operator's patience.
    fn seconds_to_wait(&self, planned: &Move) -> f64 {
        if planned.reason != DisruptionReason::Underutilized {
            return 0.0;
        }
        let launched = cost(&planned.launch);
        let evictions = self.settings.eviction_cost.dollars() * self.weight(&planned.remove);
        let saving = self.saving(&planned.remove, (planned.launch.len(), launched)).dollars();
        let share = (evictions + LEAST_SHARE * launched.dollars()) / saving.max(f64::MIN_POSITIVE);
        self.settings.patience.as_secs_f64() * share.min(1.0)
    }

    /// The mean over its nodes, by price.
    fn seconds_waited(&self, planned: &Move) -> f64 {
        let weighted = |&node: &usize| self.input.nodes[node].surplus_for.as_secs_f64() * self.price(&[node]).dollars();
        let price = self.price(&planned.remove).dollars();
        planned.remove.iter().map(weighted).sum::<f64>() / price.max(f64::MIN_POSITIVE)
    }

    /// Adds the underused nodes that only a pod's protection keeps from the search. Such pods end, as a batch does, and
    /// kube-scheduler would meanwhile fill their nodes with pods that do not.
    pub(crate) fn add_protected_surplus(&self, surplus: &mut Vec<usize>) {
        let mut is_surplus = vec![false; self.nodes.len()];
        surplus.iter().for_each(|&node| is_surplus[node] = true);
        // The taint outweighs a preferred spread, so each zone of a pool keeps a node without it.
        let zone = |node: usize| (&self.snapshot.nodes[node].pool, self.snapshot.nodes[node].label(keys::ZONE));
        let mut others = rustc_hash::FxHashMap::<_, usize>::default();
        let staying = (0..self.nodes.len()).filter(|&node| !is_surplus[node]);
        let staying: Vec<_> = staying.filter(|&node| check_stage(&self.snapshot.nodes[node], false).is_ok()).collect();
        staying.iter().for_each(|&node| *others.entry(zone(node)).or_default() += 1);

        let mut underused: Vec<_> = staying.into_iter().filter_map(|it| Some((self.protected_use(it)?, it))).collect();
        underused.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, node) in underused.into_iter().filter(|(used, _)| *used <= MOST_USE) {
            if let Some(left) = others.get_mut(&zone(node)).filter(|left| **left > 1) {
                *left -= 1;
                surplus.push(node);
            }
        }
    }

    /// The share of its price that its pods use, if one protects it and its pool would consolidate it.
    fn protected_use(&self, node: usize) -> Option<f64> {
        let (candidate, reason) = (&self.input.nodes[node], DisruptionReason::Underutilized);
        let (_, rules) = self.owner(node, reason)?;
        let consolidates = !matches!(rules.policy, ConsolidationPolicy::Never | ConsolidationPolicy::WhenEmpty)
            && rules.allowed_disruptions.size(reason) > 0;
        let is_protected = candidate.protected_pod.is_some() && !candidate.do_not_disrupt && !candidate.is_held;
        let price = self.nodes[node].price.filter(|_| consolidates && is_protected)?;
        Some(self.nodes[node].requested_cost / price.dollars())
    }
}

fn whole_seconds(seconds: f64) -> Duration {
    Duration::from_secs(seconds.ceil().max(0.0) as u64)
}
