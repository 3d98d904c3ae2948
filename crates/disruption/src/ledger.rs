//! Sums that stand for the cluster when new nodes are planned for a move. With all its nodes, each plan would take time
//! in proportion to them.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use tenon_model::{Limits, Node, NodeStage, PlannedClaim, Resources, Snapshot, Text};

/// What the nodes that stay have used of the pools' limits, and of the slots of reservations.
#[derive(Clone)]
pub(crate) struct Ledger<'a> {
    /// For each pool with limits.
    accounts: BTreeMap<&'a Text, Account>,
    slots: Vec<Text>,
}

#[derive(Clone, Default)]
struct Account {
    /// `None` unless their number is limited.
    nodes: Option<usize>,
    capacity: Resources,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        let limited = snapshot.pools.iter().filter(|pool| pool.limits != Limits::default());
        let open = |limits: &Limits| Account { nodes: limits.nodes.map(|_| 0), ..Account::default() };
        let accounts = limited.map(|pool| (&pool.name, open(&pool.limits))).collect();
        let mut ledger = Self { accounts, slots: Vec::new() };
        snapshot.nodes.iter().filter(|node| node.stage != NodeStage::Leaving).for_each(|node| ledger.add(node));
        ledger
    }

    fn account(&mut self, node: &Node) -> Option<&mut Account> {
        self.accounts.get_mut(node.pool.as_ref()?)
    }

    pub(crate) fn add(&mut self, node: &Node) {
        self.slots.extend(node.pending_reservation.clone());
        if let Some(Account { nodes, capacity }) = self.account(node) {
            *nodes = nodes.map(|count| count + 1);
            capacity.add(&node.capacity);
        }
    }

    /// Adds the claim's node, and says whether its pool and its reservation had room for it.
    pub(crate) fn admit(&mut self, claim: &PlannedClaim) -> bool {
        self.add(&claim.launched());
        let (limits, slots) = (&claim.pool.limits, claim.offering.reservation.as_ref());
        let is_within = |account: &Account| {
            account.nodes.zip(limits.nodes).is_none_or(|(nodes, most)| nodes as u64 <= most)
                && limits.resources.iter().all(|(name, most)| account.capacity.get(name) <= most)
        };
        self.accounts.get(&claim.pool.name).is_none_or(is_within)
            && slots.is_none_or(|slots| self.slots.iter().filter(|id| **id == slots.id).count() <= slots.free as usize)
    }

    pub(crate) fn remove(&mut self, node: &Node) {
        if let Some(Account { nodes, capacity }) = self.account(node) {
            *nodes = nodes.map(|count| count.saturating_sub(1));
            node.capacity.iter().for_each(|(name, amount)| capacity.set(name.clone(), capacity.get(name) - amount));
        }
    }

    /// Blank nodes that use as much.
    pub(crate) fn into_nodes(self) -> Vec<Arc<Node>> {
        let slot = |id| Arc::new(Node { pending_reservation: Some(id), ..Node::default() });
        let mut nodes: Vec<_> = self.slots.into_iter().map(slot).collect();
        for (pool, account) in self.accounts {
            let blank = Node { pool: Some(pool.clone()), ..Node::default() };
            let whole = Arc::new(Node { capacity: account.capacity, ..blank.clone() });
            nodes.extend(iter::once(whole).chain(iter::repeat(Arc::new(blank))).take(account.nodes.unwrap_or(1)));
        }
        nodes
    }
}
