//! Room that is wanted for pods that do not exist yet, and where a plan finds it.
//!
//! A *placeholder* stands for one such pod. It exists only in plans, so kube-scheduler gives its room to any real pod.

use std::fmt;
use std::sync::Arc;

use crate::node::Node;
use crate::pod::{Pod, ProfileKey};
use crate::text::Text;
use crate::volume::NUMBER_MARK;

/// A kind of object that asks for room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DemandKind {
    /// A ProvisioningRequest.
    Request,
    /// A CapacityBuffer.
    Buffer,
}

impl fmt::Display for DemandKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Request { "ProvisioningRequest" } else { "CapacityBuffer" })
    }
}

/// Names such an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DemandId {
    /// Its kind.
    pub kind: DemandKind,
    /// Its namespace.
    pub namespace: Text,
    /// Its name.
    pub name: Text,
    /// Its UID; empty if a file gives none.
    pub uid: Text,
}

/// Prints `Kind namespace/name`.
impl fmt::Display for DemandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// How room is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DemandRule {
    /// For as many placeholders as can have it, on any nodes or new ones.
    AsManyAsFit,
    /// For all or for none, on any nodes or new ones.
    AllOrNone,
    /// For all or for none, on nodes that are ready.
    AllOnReadyNodes,
    /// It has been granted. What is left of it is kept, and nothing is launched.
    Booked,
}

/// What one object asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    /// The object.
    pub id: DemandId,
    /// Its generation.
    pub generation: Option<i64>,
    /// See [`DemandRule`].
    pub rule: DemandRule,
    /// Its placeholders. There are none if it has a fault.
    pub sets: Vec<PlaceholderSet>,
    /// The names of the pending pods that consume a request. Each has taken the place of one placeholder.
    pub consumers: Vec<Text>,
    /// Why it cannot be served.
    pub fault: Option<DemandFault>,
    /// Why no node is launched for it now, as when launches have failed or none would have its devices.
    /// A request then gets no room at all.
    pub back_off: Option<Text>,
    /// The ResourceQuota that makes a buffer smaller than it asks to be.
    pub limited_by: Option<Text>,
}

impl Demand {
    /// The most placeholders of one object.
    pub const MOST_PODS: u64 = 10_000;
    /// The most of all objects together that get room.
    pub const MOST_PODS_IN_ALL: u64 = 50_000;

    /// The number of its placeholders.
    pub fn count(&self) -> u32 {
        self.sets.iter().map(|set| set.count).sum()
    }

    /// Whether it is a request that has not been granted.
    pub fn is_all_or_none(&self) -> bool {
        matches!(self.rule, DemandRule::AllOrNone | DemandRule::AllOnReadyNodes)
    }
}

/// Like placeholders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlaceholderSet {
    /// What they have in common, under their object's name. No other set has the same profile.
    pub pod: Pod,
    /// Those of its claims of which each placeholder has one of its own.
    pub own_claims: Vec<Text>,
    /// How many there are.
    pub count: u32,
    /// The generation of the PodTemplate that they are made from, if any.
    pub template_generation: Option<i64>,
    /// Where they were last put: each node's [stable name](crate::Node::stable_name), and how many.
    pub places: Vec<(Text, u32)>,
    /// Whether a plan has been made for them. If not, `places` has only the nodes that were launched for them.
    pub is_planned: bool,
}

impl PlaceholderSet {
    /// Names the set on a claim, and from one plan to the next.
    pub fn key(&self) -> ProfileKey {
        self.pod.profile.key().with_volumes(&self.pod)
    }

    /// One of them. Pods are seen to share a claim only if their names differ, so no two placeholders in a plan may
    /// have the same `number`.
    pub fn placeholder(&self, number: usize) -> Pod {
        let (mut pod, numbered) = (self.pod.clone(), |name: &Text| Text::from(format!("{name}{NUMBER_MARK}{number}")));
        if let Some(needs) = &mut pod.volumes {
            pod.name = numbered(&pod.name);
            if !self.own_claims.is_empty() {
                let own = Arc::make_mut(needs).volumes.iter_mut().filter(|need| self.own_claims.contains(&need.claim));
                own.for_each(|need| need.claim = numbered(&need.claim));
            }
        }
        pod
    }
}

/// A node that pending pods would get, and for which buffers have made room under a limit. While those pods have no
/// place, it counts against the limits that buffers launch under.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwaitedNode {
    /// The node, with its pods.
    pub node: Arc<Node>,
    /// What a buffer is told that lacks room for its sake.
    pub cause: Text,
}

/// Why an object gets no room, whatever the nodes are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DemandFault {
    /// A kind that it depends on is still being read.
    #[error("the {0}s have not been listed yet")]
    Unlisted(&'static str),
    /// Such a kind cannot be read.
    #[error("the controller may not list {0}s; add them to its ClusterRole")]
    Forbidden(&'static str),
    /// Its template is missing.
    #[error("PodTemplate {0} does not exist")]
    NoTemplate(Text),
    /// Its workload is missing.
    #[error("{0} {1} does not exist")]
    NoWorkload(&'static str, Text),
    /// Its spec or its pod cannot be planned for.
    #[error("{0}")]
    Invalid(Text),
    /// It asks for too much.
    #[error("it asks for {0} pods, and the limit is {most}", most = Demand::MOST_PODS)]
    TooMany(u64),
}

/// What a plan gives one [`Demand`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Room {
    /// Where its placeholders are.
    pub places: Vec<Place>,
    /// Why some have no place, if any has none.
    pub shortfall: Option<Text>,
}

impl Room {
    /// The number of placeholders that have a place.
    pub fn count(&self) -> u32 {
        self.places.iter().map(|place| place.count).sum()
    }
}

/// Like placeholders on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The node.
    pub host: Host,
    /// An index into [`Demand::sets`].
    pub set: usize,
    /// How many.
    pub count: u32,
}

/// A node of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    /// An index into `Snapshot::nodes`.
    Node(usize),
    /// An index into `Plan::claims`.
    Claim(usize),
}
