//! What nodes have used of limits and of capacity reservations.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::limit::{LimitId, Measure};
use crate::node::{Node, NodeStage};
use crate::quantity::Quantity;
use crate::resources::Resources;
use crate::text::Text;

/// The kinds of node that are counted apart, so that each reader names those that it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageKind {
    /// Initialized, and not about to go.
    Staying,
    /// Booting or not launched yet.
    Launching,
    /// A move under way is about to remove it.
    InMove,
    /// On its way out.
    Leaving,
}

impl UsageKind {
    /// The kind of this node.
    pub fn of(node: &Node) -> Self {
        match node.stage {
            NodeStage::Leaving => Self::Leaving,
            _ if node.in_move => Self::InMove,
            NodeStage::Booting | NodeStage::Unlaunched => Self::Launching,
            NodeStage::Initialized => Self::Staying,
        }
    }
}

/// A number of nodes and the sum of their capacity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// The number.
    pub nodes: usize,
    /// The sum.
    pub capacity: Resources,
}

/// One pool's nodes, summed for each [`UsageKind`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolUsage([Amount; 4]);

impl PoolUsage {
    /// Counts a node with this capacity.
    pub fn add(&mut self, kind: UsageKind, capacity: &Resources) {
        let amount = &mut self.0[kind as usize];
        amount.nodes += 1;
        amount.capacity.add(capacity);
    }

    /// Takes back an [`Self::add`].
    pub fn remove(&mut self, kind: UsageKind, capacity: &Resources) {
        let amount = &mut self.0[kind as usize];
        amount.nodes = amount.nodes.saturating_sub(1);
        for (name, quantity) in capacity.iter() {
            amount.capacity.set(name.clone(), amount.capacity.get(name) - quantity);
        }
    }

    /// The sum over these kinds.
    pub fn total(&self, kinds: &[UsageKind]) -> Amount {
        let mut total = Amount::default();
        for amount in kinds.iter().map(|&kind| &self.0[kind as usize]) {
            total.nodes += amount.nodes;
            total.capacity.add(&amount.capacity);
        }
        total
    }
}

/// The sums over a cluster's nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// By the pool's name. A pool that has no node may be absent.
    pub pools: BTreeMap<Text, PoolUsage>,
    /// What all nodes count against each cap. One that none draws on may be absent.
    pub caps: BTreeMap<LimitId, Quantity>,
    /// For each reservation, the slots that unlaunched claims are about to take.
    pub pending_slots: BTreeMap<Text, u32>,
}

impl Usage {
    /// The sums over these nodes.
    pub fn of(nodes: &[Arc<Node>]) -> Self {
        let mut usage = Self::default();
        nodes.iter().for_each(|node| usage.add(node));
        usage
    }

    /// Counts a node.
    pub fn add(&mut self, node: &Node) {
        for (cap, amount) in &node.cap_charges {
            let used = self.caps.entry(cap.clone()).or_default();
            *used = *used + *amount;
        }
        if let Some(pool) = &node.pool {
            self.pools.entry(pool.clone()).or_default().add(UsageKind::of(node), &node.capacity);
        }
        if let Some(id) = &node.pending_reservation {
            *self.pending_slots.entry(id.clone()).or_default() += 1;
        }
    }

    /// Takes back an [`Self::add`].
    pub fn remove(&mut self, node: &Node) {
        self.lend(node);
        for (cap, amount) in &node.cap_charges {
            self.caps.get_mut(cap).into_iter().for_each(|used| *used = *used - *amount);
        }
    }

    /// Gives a node's room to its replacements while it still runs. Its room under caps is not lent.
    pub fn lend(&mut self, node: &Node) {
        if let Some(pool) = node.pool.as_ref().and_then(|pool| self.pools.get_mut(pool)) {
            pool.remove(UsageKind::of(node), &node.capacity);
        }
        if let Some(slots) = node.pending_reservation.as_ref().and_then(|id| self.pending_slots.get_mut(id)) {
            *slots = slots.saturating_sub(1);
        }
    }

    /// What counts against a limit: for a pool's own, these kinds of node, and for a cap all.
    pub fn against(&self, limit: &LimitId, kinds: &[UsageKind]) -> Quantity {
        let of_pool = || self.total(limit.scope.object().1, kinds);
        match &limit.measure {
            Measure::Resource(name) if !limit.is_cap() => of_pool().capacity.get(name),
            Measure::Nodes if !limit.is_cap() => Quantity::from_units(of_pool().nodes as i64),
            _ => self.caps.get(limit).copied().unwrap_or_default(),
        }
    }

    /// The sum over these kinds of a pool's nodes.
    pub fn total(&self, pool: &str, kinds: &[UsageKind]) -> Amount {
        self.pools.get(pool).map(|usage| usage.total(kinds)).unwrap_or_default()
    }
}
