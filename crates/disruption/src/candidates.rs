//! What is worked out once about each node: its price, its pods, and how much of that price they account for.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::disruption::{
    AllowedDisruptions, DisruptionInput, DisruptionReason, PoolDisruption, Settings, StaticPool, price_of,
};
use tenon_model::{Node, NodeStage, Pod, Pool, PreferencePolicy, Price, Resources, Snapshot, Text};

use crate::bill::RunningBill;
use crate::order::eviction_order;
use crate::preferences::PreferencePinner;

/// A resource's share of the price rises with this power of its use, so that the scarcest gets nearly all.
const SCARCITY: i32 = 4;

#[derive(Debug, Default)]
pub(crate) struct CandidateCost {
    pub(crate) price: Option<Price>,
    /// The successors of its pods, in the order of eviction.
    pub(crate) reschedulable_pods: Vec<Pod>,
    /// What their evictions count for.
    pub(crate) weight: f64,
    /// What their room is worth, in dollars an hour.
    pub(crate) requested_cost: f64,
    /// Whether a buffer needs it even once the empty nodes have gone. It can then be underused without any pod.
    pub(crate) keeps_buffer: bool,
}

/// A pool's sums.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) dollars: f64,
    /// Each node counts for one more than its evictions.
    pub(crate) weight: f64,
    /// Those that a move would have to find a place for.
    pub(crate) pods: usize,
    allocatable: Resources,
    requested: Resources,
}

impl Totals {
    fn add(&mut self, node: &Node, cost: &CandidateCost) {
        self.dollars += cost.price.unwrap_or_default().dollars();
        self.weight += 1.0 + cost.weight;
        self.pods += cost.reschedulable_pods.len();
        self.allocatable.add(&node.allocatable);
        self.requested.add(&node.requested);
    }

    /// In dollars an hour for each unit.
    fn unit_prices(&self) -> Vec<(Text, f64)> {
        let there = self.allocatable.iter().filter(|(_, amount)| amount.as_f64() > 0.0);
        let uses = there
            .map(|(name, all)| (name, all.as_f64(), (self.requested.get(name).as_f64() / all.as_f64()).powi(SCARCITY)));
        let uses: Vec<_> = uses.collect();
        let sum: f64 = uses.iter().map(|(.., used)| used).sum();
        uses.into_iter()
            .map(|(name, all, used)| (name.clone(), self.dollars * used / sum.max(f64::MIN_POSITIVE) / all))
            .collect()
    }
}

pub(crate) struct Candidates<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) input: &'a DisruptionInput,
    pub(crate) settings: &'a Settings,
    /// For each node that the input describes.
    pub(crate) nodes: Vec<CandidateCost>,
    /// Before any move.
    pub(crate) bill: RunningBill,
    pub(crate) totals: BTreeMap<&'a Text, Totals>,
    has_moves: bool,
    unit_prices: BTreeMap<&'a Text, Vec<(Text, f64)>>,
    pools: FxHashMap<&'a str, (&'a Arc<Pool>, &'a PoolDisruption)>,
}

impl<'a> Candidates<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, input: &'a DisruptionInput, settings: &'a Settings) -> Self {
        let ruled = snapshot.pools.iter().filter_map(|pool| Some((&*pool.name, (pool, input.pools.get(&pool.name)?))));
        let mut candidates = Self {
            snapshot,
            input,
            settings,
            nodes: Vec::new(),
            bill: RunningBill::new(snapshot),
            totals: BTreeMap::new(),
            has_moves: snapshot.nodes.iter().any(|node| node.in_move),
            unit_prices: BTreeMap::new(),
            pools: ruled.collect(),
        };
        let mut pinner = PreferencePinner::default();
        for (index, (node, candidate)) in snapshot.nodes.iter().zip(&input.nodes).enumerate() {
            if node.stage == NodeStage::Leaving {
                candidates.nodes.push(CandidateCost::default());
                continue;
            }
            let pool = candidates.pool_of(index).filter(|_| !node.in_move).map(|(pool, _)| pool);
            // Only consolidation keeps preferences. Any other node must go even if one is lost.
            let pins = settings.scheduling.preferences == PreferencePolicy::Respect
                && pool.is_some()
                && candidate.drifted_since.is_none()
                && candidate.repair.is_none();
            let mut pods: Vec<_> = candidate.pods(node).map(|(listed, pod)| (pod, listed.successor_of(pod))).collect();
            pods.sort_by_cached_key(|(_, successor)| eviction_order(&successor.profile.shape, &node.allocatable));
            let pinned = |(pod, successor)| if pins { pinner.pin(successor, pod, node, snapshot) } else { successor };
            let cost = CandidateCost {
                price: pool.and_then(|pool| price_of(node, pool)),
                reschedulable_pods: pods.into_iter().map(pinned).collect(),
                weight: candidate.eviction_weight(node),
                requested_cost: 0.0,
                keeps_buffer: false,
            };
            if let Some(pool) = pool {
                candidates.totals.entry(&pool.name).or_default().add(node, &cost);
            }
            candidates.nodes.push(cost);
        }
        // What a core or a byte is worth is known only once the whole pool has been summed.
        candidates.unit_prices = candidates.totals.iter().map(|(pool, totals)| (*pool, totals.unit_prices())).collect();
        for node in 0..candidates.nodes.len() {
            candidates.nodes[node].requested_cost =
                candidates.requested_cost(node, candidates.nodes[node].reschedulable_pods.iter());
        }
        candidates
    }

    /// What the room of these pods is worth in the node's pool, in dollars an hour.
    pub(crate) fn requested_cost<'p>(&self, node: usize, pods: impl Iterator<Item = &'p Pod> + Clone) -> f64 {
        let prices = self.snapshot.nodes[node].pool.as_ref().and_then(|pool| self.unit_prices.get(pool));
        let asked = |name: &Text| pods.clone().map(|pod| pod.profile.shape.requests.get(name).as_f64()).sum::<f64>();
        prices.into_iter().flatten().map(|(name, price)| price * asked(name)).sum()
    }

    pub(crate) fn pool_of(&self, node: usize) -> Option<(&'a Arc<Pool>, &'a PoolDisruption)> {
        self.pools.get(self.snapshot.nodes[node].pool.as_deref()?).copied()
    }

    pub(crate) fn static_pool_of(&self, node: usize) -> Option<(&'a StaticPool, &'a PoolDisruption)> {
        let rules = self.input.pools.get(self.snapshot.nodes[node].pool.as_ref()?)?;
        Some((rules.static_pool.as_ref()?, rules))
    }

    /// The pool that may remove the node for this reason. A static one never consolidates.
    pub(crate) fn owner(&self, node: usize, reason: DisruptionReason) -> Option<(&'a Pool, &'a PoolDisruption)> {
        let fixed = self.static_pool_of(node).filter(|_| !reason.is_consolidation());
        fixed.map(|(fixed, rules)| (&fixed.pool, rules)).or(self.pool_of(node).map(|(pool, rules)| (&**pool, rules)))
    }

    /// Budgets count only initialized nodes.
    pub(crate) fn needs_budget(&self, node: usize) -> bool {
        self.snapshot.nodes[node].stage == NodeStage::Initialized
    }

    /// Why the node would go, the first choice first.
    pub(crate) fn reasons(&self, node: usize) -> impl Iterator<Item = DisruptionReason> + use<> {
        let (is_empty, is_drifted) = (self.nodes[node].weight <= 0.0, self.input.nodes[node].drifted_since.is_some());
        let (is_unhealthy, keeps_buffer) = (self.input.nodes[node].repair.is_some(), self.nodes[node].keeps_buffer);
        DisruptionReason::ALL.into_iter().filter(move |reason| match reason {
            DisruptionReason::Unhealthy => is_unhealthy,
            DisruptionReason::Empty => is_empty,
            DisruptionReason::Drifted => is_drifted,
            DisruptionReason::Underutilized => !is_empty || keeps_buffer,
        })
    }

    /// Whether any pod may need a node though no further move is made.
    pub(crate) fn has_pending(&self) -> bool {
        !self.snapshot.pending.is_empty() || self.has_moves
    }

    /// Whether these nodes take no more from any pool than `most` says.
    pub(crate) fn takes_at_most(&self, nodes: &[usize], most: impl Fn(&Text) -> usize) -> bool {
        let pools = || nodes.iter().map(|&node| self.snapshot.nodes[node].pool.as_ref());
        pools().all(|pool| pool.is_some_and(|name| pools().filter(|other| *other == pool).count() <= most(name)))
    }

    /// Whether one consolidation may have all these nodes count against their budgets. The budget that moves use is about to be free again,
    /// but a node that is unready or slow to drain may keep its share for long.
    pub(crate) fn may_go_together(&self, nodes: &[usize]) -> bool {
        self.takes_at_most(nodes, |pool| {
            let allowed = self.input.pools.get(pool).map_or(AllowedDisruptions::NONE, |it| it.allowed_disruptions);
            let reason = DisruptionReason::Underutilized;
            if self.has_moves { allowed.size(reason) } else { allowed.free(reason).max(1) }
        })
    }

    /// Whether they are too many for that, and can be drained one after another instead.
    pub(crate) fn take_turns(&self, nodes: &[usize]) -> bool {
        nodes.len() > 1 && is_one_pool(self.snapshot, nodes) && !self.may_go_together(nodes)
    }

    /// Their prices, whatever commitments cover.
    pub(crate) fn price(&self, nodes: &[usize]) -> Price {
        nodes.iter().filter_map(|&node| self.nodes[node].price).sum()
    }

    /// What the bill would lose with them.
    pub(crate) fn worth(&self, bill: &RunningBill, nodes: &[usize]) -> Price {
        bill.worth(nodes, self.price(nodes))
    }

    pub(crate) fn weight(&self, nodes: &[usize]) -> f64 {
        nodes.iter().map(|&node| self.nodes[node].weight).sum()
    }
}

/// Only nodes of one pool can take turns, since each hands its share of the budget to the next.
pub(crate) fn is_one_pool(snapshot: &Snapshot, nodes: &[usize]) -> bool {
    nodes.windows(2).all(|pair| snapshot.nodes[pair[0]].pool == snapshot.nodes[pair[1]].pool)
}
