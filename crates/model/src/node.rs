//! Nodes that exist or are on their way.

use std::collections::BTreeMap;
use std::fmt;

use crate::keys;
use crate::labels::{LabelSource, Labels};
use crate::limit::{CapCharges, LimitId};
use crate::pod::{Pod, PodShape, ProfileKey};
use crate::price::Price;
use crate::quantity::Quantity;
use crate::resources::Resources;
use crate::taint::Taint;
use crate::text::Text;

/// How far a node has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodeStage {
    /// Ready for pods. Nodes that no pool owns are always here.
    #[default]
    Initialized,
    /// The instance exists, and its claim stands in for what the Node does not say yet.
    Booting,
    /// Only the claim exists. Its labels are those that all of its options share, its allocatable is the least of
    /// theirs and its capacity the most.
    Unlaunched,
    /// On its way out: it takes no pods and does not count against its pool's own limits.
    Leaving,
}

/// Names a move.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MoveId(pub Text);

impl fmt::Display for MoveId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Why pods are expected on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodSource {
    /// An earlier plan put them there. They are among the snapshot's pending pods, and not on the node.
    Plan,
    /// Their `status.nominatedNodeName` names the node. They are among its pods already.
    Nomination,
    /// This move evicts them, and counts on the node for their successors. They are among its pods already.
    Move(MoveId),
}

/// Room on a node that is meant for pods that are not bound there yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    /// Which pods.
    pub profile: ProfileKey,
    /// How many of them, less those that have been bound here since.
    pub count: u32,
    /// Why they are expected.
    pub source: PodSource,
}

/// A Node, a NodeClaim, or the two together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// The Node's name, or the claim's until there is a Node.
    pub name: Text,
    /// The claim's name, if there is one.
    pub claim: Option<Text>,
    /// The pool that owns it.
    pub pool: Option<Text>,
    /// How far it has come.
    pub stage: NodeStage,
    /// Whether a move under way is about to remove it. Its stage stays as it was.
    pub in_move: bool,
    /// Whether it is starting, or has only just started, so that its daemons may yet add labels, volumes and pods.
    pub is_new: bool,
    /// Its labels under canonical keys, with those that registration and initialization are yet to add.
    pub labels: Labels,
    /// For a claim that is not launched yet, the labels that the cloud gives its likeliest option.
    pub likely_labels: Option<Labels>,
    /// Its taints, less those that it will shed while starting. A cordon is here as its taint.
    pub taints: Vec<Taint>,
    /// What it has.
    pub capacity: Resources,
    /// What pods may use.
    pub allocatable: Resources,
    /// The most volumes that each CSI driver can attach. A driver that is absent has no limit.
    pub volume_limits: BTreeMap<Text, u32>,
    /// The pods bound here that are neither finished nor terminating. A pod that is nominated, or that a move has a
    /// target for, counts on the node that it is going to.
    pub pods: Vec<Pod>,
    /// The pods that are stopping. Until they are gone they hold their room and their host ports, and count for pod
    /// affinity and anti-affinity. They do not count for spread.
    pub terminating: Vec<Pod>,
    /// The requests of `pods` and `terminating`.
    pub requested: Resources,
    /// The distinct volumes that those same pods use or that are still attached, by CSI driver.
    pub attached: BTreeMap<Text, u32>,
    /// The pods that are on their way here.
    pub expected: Vec<Expected>,
    /// The reservation that an unlaunched claim is about to use, which the cloud still counts as free.
    pub pending_reservation: Option<Text>,
    /// What it counts against the snapshot's caps. Until it is launched, that is the most that it could.
    pub cap_charges: CapCharges,
}

impl Node {
    /// A name that it has all its life: its claim's, if it has one.
    pub fn stable_name(&self) -> &Text {
        self.claim.as_ref().unwrap_or(&self.name)
    }

    /// How many more pods with these requests its resources would hold.
    pub fn room_for(&self, requests: &Resources) -> u32 {
        let each = requests
            .iter()
            .filter_map(|(name, amount)| (self.allocatable.get(name) - self.requested.get(name)).times_holding(amount));
        each.min().map_or(u32::MAX, |count| count.try_into().unwrap_or(u32::MAX))
    }

    /// What it counts against a limit, at any stage.
    pub fn charge(&self, limit: &LimitId) -> Quantity {
        if limit.is_cap() {
            self.cap_charges.iter().find(|(cap, _)| cap == limit).map_or(Quantity::ZERO, |(_, amount)| *amount)
        } else if self.pool.as_ref() == Some(limit.scope.object().1) {
            limit.measure.of(&self.capacity, Price::ZERO)
        } else {
            Quantity::ZERO
        }
    }

    /// The pending pods that earlier plans put here.
    pub fn planned(&self) -> impl Iterator<Item = &Expected> {
        self.expected.iter().filter(|entry| entry.source == PodSource::Plan)
    }

    /// The pods that rules between pods count. Of a leaving node's, those that will be replaced are among the pending
    /// pods, and its daemons go with it. The rest, such as a protected pod, may be there for hours.
    pub fn counted_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| self.stage != NodeStage::Leaving || pod.profile.daemon_set.is_none())
    }

    /// Whether the pod asks for an extended resource that the node has had time to advertise, and has not.
    pub fn lacks_device_of(&self, pod: &PodShape) -> bool {
        let mut devices = pod.requests.iter().filter(|(name, amount)| name.contains('/') && *amount > Quantity::ZERO);
        self.stage == NodeStage::Initialized
            && !self.is_new
            && devices.any(|(name, _)| self.allocatable.stated(name).is_none())
    }
}

impl LabelSource for Node {
    fn label(&self, key: &str) -> Option<&str> {
        match key {
            keys::NODE_NAME_FIELD => Some(&self.name),
            keys::NEW_NODE_FIELD => self.is_new.then_some("true"),
            _ => self.labels.label(key),
        }
    }
}
