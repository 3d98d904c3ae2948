//! Where the pools' disruption budgets stand.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tenon_model::disruption::AllowedDisruptions;
use tenon_model::{NodeStage, Text};

use crate::cluster::Cluster;
use crate::nodes::{NodeAndClaim, NodeCounts};
use crate::pods::{PodInfo, Protection};

/// Where a pool's disruption budgets stand.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolBudget {
    /// What they allow, and what uses that up.
    pub allowed: AllowedDisruptions,
    /// Why the budgets cannot be read, and so allow nothing.
    pub fault: Option<String>,
}

impl Cluster {
    /// Each pool's budgets at `now`. It looks only at the pods of deleted nodes.
    pub fn pool_budgets(&self, now: Timestamp) -> BTreeMap<Text, PoolBudget> {
        let mut counts = BTreeMap::<&Text, NodeCounts>::new();
        let is_rebooting = |pair: &NodeAndClaim<'_>| pair.claim.is_some_and(|claim| claim.flags.is_rebooting);
        for pair in self.nodes.pairs().filter(|pair| pair.is_initialized() || is_rebooting(pair)) {
            let (Some(pool), Some(node)) = (pair.pool(), pair.node) else { continue };
            if !pair.claim.is_some_and(|claim| claim.flags.is_terminating) {
                let is_waiting = pair.stage() != NodeStage::Leaving
                    && pair.claim.is_some_and(|it| self.moves.removes_later(&it.name));
                let is_going = (self.is_going(pair) && !is_waiting) || is_rebooting(&pair);
                let counts = counts.entry(pool).or_default();
                counts.all += 1;
                counts.going += usize::from(is_going && !self.is_kept_for_ever(pair));
                counts.unready += usize::from(!is_going && !node.flags.is_ready);
            }
        }
        let budgets = self.pool_disruption.iter().map(|(name, record)| {
            let allowed = record.allowed_disruptions(now, counts.get(name).copied().unwrap_or_default());
            (name.clone(), PoolBudget { allowed, fault: record.budgets.as_ref().err().cloned() })
        });
        budgets.collect()
    }

    /// Whether a deleted node has only pods left that no drain will evict. It disrupts nothing more, and would
    /// otherwise stop a small pool's moves for good.
    pub(super) fn is_kept_for_ever(&self, pair: NodeAndClaim<'_>) -> bool {
        let has_deadline =
            pair.claim.is_some_and(|it| it.flags.has_termination_grace_period || it.flags.is_under_repair);
        let node = pair.node.filter(|_| pair.stage() == NodeStage::Leaving && !has_deadline);
        let pods = node.into_iter().flat_map(|node| self.pods.on(&node.name)).map(|pod| &pod.info);
        let mut left = pods.filter(|pod| pod.is_reschedulable()).peekable();
        let stays =
            |pod: &PodInfo| pod.is_unowned || pod.protection == Protection::Always || self.is_never_evicted(pod);
        left.peek().is_some() && left.all(stays)
    }

    /// When the next window of any pool's budgets opens or closes.
    pub fn next_budget_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.pool_disruption.iter().filter_map(|(_, record)| record.next_change(now)).min()
    }
}
