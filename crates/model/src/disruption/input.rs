//! What disruption must know of a cluster beyond its snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::budget::{AllowedDisruptions, DisruptionReason};
use super::repair::Repair;
use super::static_pool::StaticPool;
use crate::catalog::{Catalog, Offering};
use crate::keys;
use crate::labels::LabelSource;
use crate::node::Node;
use crate::pod::Pod;
use crate::pool::Pool;
use crate::price::Price;
use crate::reason::Reason;
use crate::text::Text;

/// Goes with one snapshot.
#[derive(Clone, Debug, Default)]
pub struct DisruptionInput {
    /// One for each of the snapshot's nodes.
    pub nodes: Vec<Candidate>,
    /// The PodDisruptionBudgets that cover any pod.
    pub pdbs: Vec<Pdb>,
    /// By name. The nodes of a pool that is missing here, or from the snapshot, are left alone.
    pub pools: BTreeMap<Text, PoolDisruption>,
    /// The time until the cluster counts as still, should no pod leave meanwhile. No move waits in a still one.
    pub still_in: Duration,
}

impl DisruptionInput {
    /// A cluster is still once no pod has left a node of its own accord for this long.
    pub const STILL_AFTER: Duration = Duration::from_mins(5);
}

/// What decides whether one node may go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidate {
    /// Whether the Node has `karpenter.sh/do-not-disrupt`.
    pub do_not_disrupt: bool,
    /// Whether it shows a fault, for however short a time, and has `karpenter.sh/do-not-repair`. No move takes it then.
    pub is_kept_with_fault: bool,
    /// An annotation of Cluster Autoscaler's that asks for it to stay.
    pub autoscaler_protection: Option<AutoscalerProtection>,
    /// Its repair, once that is due.
    pub repair: Option<Repair>,
    /// Whether pods are expected here that are nominated to it, or that a move evicts.
    pub is_nominated: bool,
    /// A ProvisioningRequest that has room here, as `Kind namespace/name`.
    pub booked_by: Option<Text>,
    /// Whether it is held for its planned pods.
    pub is_held: bool,
    /// Whether it is the replacement of a move that has not finished.
    pub is_replacement: bool,
    /// Why it is left alone for a while after a failed move, as a clause that follows "it stays because".
    pub back_off: Option<Text>,
    /// Whether a pod came or went less than `consolidateAfter` ago.
    pub within_consolidate_after: bool,
    /// Whether another controller launched it, and the operator has not let Tenon replace such nodes.
    pub is_inherited: bool,
    /// Whether Tenon launched it by prices that left out its disks. What they cost is then no reason to move it.
    pub is_planned_without_disks: bool,
    /// Whether a recent move launched it.
    pub is_recent_replacement: bool,
    /// Whether it has the taint `tenon.sh/last-resort`, as the nodes that go next do.
    pub has_last_resort_taint: bool,
    /// How long it has had that taint as a surplus node.
    pub surplus_for: Duration,
    /// Since when it has been drifted.
    pub drifted_since: Option<Timestamp>,
    /// Whether its claim has a `terminationGracePeriod`, so that no pod can hold drift up.
    pub has_termination_grace_period: bool,
    /// The pods that need another node if it goes.
    pub reschedulable_pods: Vec<ReschedulablePod>,
    /// A pod whose `karpenter.sh/do-not-disrupt` is in force, as `namespace/name`.
    pub protected_pod: Option<Text>,
    /// Whether such a pod has run for hours, and so is not expected to end soon.
    pub has_lasting_protection: bool,
    /// A pod that nothing would make again, as `namespace/name`.
    pub unowned_pod: Option<Text>,
    /// A pod that no new node could be planned for, as `namespace/name`, and why.
    pub immovable_pod: Option<(Text, Reason)>,
    /// The pods whose eviction a PodDisruptionBudget would have to allow.
    pub pods_under_pdb: Vec<PodUnderPdb>,
    /// A pod whose eviction is [`Eviction::NotYet`], as `namespace/name`.
    pub last_ready_pod: Option<Text>,
}

impl Candidate {
    /// Each reschedulable pod, with the pod itself from the candidate's node.
    pub fn pods<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a ReschedulablePod, &'a Pod)> {
        self.reschedulable_pods.iter().filter_map(|listed| Some((listed, node.pods.get(listed.pod)?)))
    }

    /// What the evictions from the candidate's node count for together. A node with 0 is empty.
    pub fn eviction_weight(&self, node: &Node) -> f64 {
        self.pods(node).map(|(listed, pod)| listed.weight(pod)).sum()
    }
}

/// What keeps a node from Cluster Autoscaler's scale-down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AutoscalerProtection {
    /// The Node has `scale-down-disabled: "true"`.
    Node,
    /// A pod's `safe-to-evict` says that it is not.
    Pod {
        /// As `namespace/name`.
        pod: Text,
        /// The annotation's value.
        value: &'static str,
    },
}

/// A pod that needs another node if its own goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReschedulablePod {
    /// An index into the node's pods.
    pub pod: usize,
    /// Its `karpenter.sh/disruption-cost`, or else its `controller.kubernetes.io/pod-deletion-cost`.
    pub deletion_cost: i32,
    /// Its successor, under its own name, if that differs: after a resize in place, with ephemeral volumes, or in a surge.
    pub successor: Option<Pod>,
    /// What its eviction means to its workload.
    pub eviction: Eviction,
    /// Whether it has `karpenter.sh/do-not-disrupt: "true"`, and so leaves its node only by ending.
    pub is_always_protected: bool,
}

/// What a pod's eviction by a move means to its workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Eviction {
    /// Other replicas stay Ready, or the pod serves nobody.
    #[default]
    Plain,
    /// The workload is down until the successor is Ready.
    OfSoleReplica,
    /// The successor is started first.
    AfterSurge,
    /// The workload has consented to a surge, and is rolling or scaling. Its last Ready pod stays until that is over.
    NotYet,
}

impl ReschedulablePod {
    /// How many times as much the eviction of a sole replica weighs.
    const SOLE_REPLICA_FACTOR: f64 = 10.0;

    /// The successor of `pod`, under its name.
    pub fn successor_of(&self, pod: &Pod) -> Pod {
        self.successor.as_ref().unwrap_or(pod).clone()
    }

    /// What its eviction counts for; 1 for an ordinary pod.
    pub fn weight(&self, pod: &Pod) -> f64 {
        let factor = if self.eviction == Eviction::OfSoleReplica { Self::SOLE_REPLICA_FACTOR } else { 1.0 };
        factor * Self::plain_weight(pod.profile.shape.priority, self.deletion_cost)
    }

    /// The same for a pod that is no sole replica.
    pub fn plain_weight(priority: i32, deletion_cost: i32) -> f64 {
        (1.0 + f64::from(deletion_cost) / 2_f64.powi(27) + f64::from(priority) / 2_f64.powi(25)).clamp(0.0, 10.0)
    }
}

/// A pod and the PodDisruptionBudgets that cover it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodUnderPdb {
    /// As `namespace/name`.
    pub pod: Text,
    /// Indexes into [`DisruptionInput::pdbs`].
    pub pdbs: Vec<usize>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pdb {
    /// As `namespace/name`.
    pub name: Text,
    /// The evictions that it allows now, less those that moves under way are about to ask for.
    pub allowed: u32,
}

/// Which of a pool's nodes may be consolidated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConsolidationPolicy {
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

/// One pool's rules as they stand now. By default nothing limits them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolDisruption {
    /// See [`ConsolidationPolicy`].
    pub policy: ConsolidationPolicy,
    /// What its budgets allow.
    pub allowed_disruptions: AllowedDisruptions,
    /// The reasons for which no move may start now, each with a clause that follows "it stays because".
    pub halted: BTreeMap<DisruptionReason, Text>,
    /// Set if it is static and can launch. Such a pool is not among the snapshot's.
    pub static_pool: Option<StaticPool>,
}

/// The offering that a node runs as, by its labels. A reservation that has ended leaves it on demand.
pub fn offering_of<'a>(node: &impl LabelSource, catalog: &'a Catalog) -> Option<&'a Offering> {
    let offerings = &catalog.get(node.label(keys::INSTANCE_TYPE)?)?.offerings;
    let here = || offerings.iter().filter(|offering| node.label(keys::ZONE) == Some(&offering.zone));
    // An overlay may tell apart offerings that differ only in their tenancy or their reservation.
    let differences = |offering: &Offering| {
        let reservation = offering.reservation.iter().map(|it| (&it.label_key, &it.id));
        let labels = offering.labels.iter().chain(reservation);
        labels.map(|(key, value)| if node.label(key) == Some(value) { -1 } else { 1 }).sum::<i32>()
    };
    let sold_as =
        |kind: &str| here().filter(|it| it.capacity_type.as_str() == kind).min_by_key(|it| (differences(it), it.price));
    let kind = node.label(keys::CAPACITY_TYPE)?;
    sold_as(kind).or_else(|| (kind == "reserved").then(|| sold_as("on-demand"))?)
}

/// A node's effective price now.
pub fn price_of(node: &Node, pool: &Pool) -> Option<Price> {
    offering_of(node, &pool.catalog).map(|offering| offering.price)
}
