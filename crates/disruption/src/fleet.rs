//! What disruption must know of a cluster beyond its snapshot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tenon_model::{LabelSource, Node, Pod, Pool, Price, Reason, Text, keys};

use crate::budget::Allowance;

/// Goes with one snapshot.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// One for each of the snapshot's nodes.
    pub nodes: Vec<Tenure>,
    /// The PodDisruptionBudgets that cover any pod.
    pub guards: Vec<Guard>,
    /// By name. The nodes of a pool that is missing here, or from the snapshot, are left alone.
    pub pools: BTreeMap<Text, Rules>,
}

/// What decides whether one node may go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tenure {
    /// Whether the Node has `karpenter.sh/do-not-disrupt`.
    pub is_protected: bool,
    /// Whether pending pods are expected here.
    pub is_nominated: bool,
    /// Whether it is the replacement of a move that has not finished, or is held for its planned pods.
    pub is_busy: bool,
    /// Whether a pod came or went less than `consolidateAfter` ago.
    pub is_restless: bool,
    /// Whether another controller launched it, and the operator has not let Tenon replace such nodes.
    pub is_inherited: bool,
    /// Whether a recent move launched it.
    pub is_fresh: bool,
    /// Whether it is marked as one of the next to go.
    pub is_marked: bool,
    /// Since when it has been drifted.
    pub drifted_since: Option<Timestamp>,
    /// Whether its claim has a `terminationGracePeriod`, so that no pod can hold drift up.
    pub has_deadline: bool,
    /// The pods that need another node if it goes.
    pub tenants: Vec<Tenant>,
    /// A pod whose `karpenter.sh/do-not-disrupt` is in force, as `namespace/name`.
    pub protected_pod: Option<Text>,
    /// A pod that no new node could be planned for, as `namespace/name`, and why.
    pub immovable_pod: Option<(Text, Reason)>,
    /// The pods whose eviction a PodDisruptionBudget would have to allow.
    pub guarded: Vec<Guarded>,
}

/// A pod that needs another node if its own goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenant {
    /// An index into the node's pods.
    pub pod: usize,
    /// Its `controller.kubernetes.io/pod-deletion-cost`.
    pub deletion_cost: i32,
}

impl Tenant {
    /// What its eviction counts for; 1 for an ordinary pod.
    pub(crate) fn weight(self, pod: &Pod) -> f64 {
        let priority = f64::from(pod.profile.shape.priority) / 2_f64.powi(25);
        (1.0 + f64::from(self.deletion_cost) / 2_f64.powi(27) + priority).clamp(0.0, 10.0)
    }
}

/// A pod and the PodDisruptionBudgets that cover it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guarded {
    /// As `namespace/name`.
    pub pod: Text,
    /// Indexes into [`Fleet::guards`].
    pub guards: Vec<usize>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    /// As `namespace/name`.
    pub name: Text,
    /// The evictions that it allows now, less those that moves under way are about to ask for.
    pub allowed: u32,
}

/// Which of a pool's nodes may be consolidated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// None: `consolidateAfter` is `Never`.
    Never,
    /// Those without pods.
    WhenEmpty,
    /// Any whose pods would cost less elsewhere.
    #[default]
    WhenEmptyOrUnderutilized,
    /// Those where the pool's share of money saved is at least half its share of pods moved.
    Balanced,
}

/// Why a node goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// It has no pod that counts.
    Empty,
    /// It no longer matches its pool or class.
    Drifted,
    /// Its pods cost less elsewhere.
    Underutilized,
}

impl Cause {
    /// All of them, in the order in which they are acted on.
    pub const ALL: [Self; 3] = [Self::Empty, Self::Drifted, Self::Underutilized];

    /// The name that budgets and conditions use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Drifted => "Drifted",
            Self::Underutilized => "Underutilized",
        }
    }
}

/// One pool's rules as they stand now. By default nothing limits them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// See [`Policy`].
    pub policy: Policy,
    /// What its budgets allow.
    pub allowance: Allowance,
}

/// What a node costs now, by its labels. A reservation that has ended leaves it on demand.
pub fn price_of(node: &Node, pool: &Pool) -> Option<Price> {
    let offerings = &pool.catalog.get(node.label(keys::INSTANCE_TYPE)?)?.offerings;
    let here = || offerings.iter().filter(|offering| node.label(keys::ZONE) == Some(&offering.zone));
    let sold_as =
        |kind: &str| here().filter(|offering| offering.capacity_type.as_str() == kind).map(|it| it.price).min();
    let kind = node.label(keys::CAPACITY_TYPE)?;
    sold_as(kind).or_else(|| (kind == "reserved").then(|| sold_as("on-demand"))?)
}
