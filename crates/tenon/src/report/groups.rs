//! The bill by who uses it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use tenon_model::{LabelSource, Node, Pod, Price, Snapshot};

use crate::prices::dollars;
use crate::split::Split;

/// What pods are grouped by.
#[derive(Clone, Debug)]
pub(super) enum By {
    Namespace,
    Pool,
    Label(String),
}

impl FromStr for By {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "namespace" | "namespaces" | "ns" => Ok(Self::Namespace),
            "nodepool" | "nodepools" | "pool" => Ok(Self::Pool),
            "label" => Err("name the label, as in label:team".into()),
            _ => {
                let key = ["label:", "label="].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
                tenon_api::check_label_key(key).map(|()| Self::Label(key.into()))
            }
        }
    }
}

/// Prints what `--by` reads.
impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace => f.write_str("namespace"),
            Self::Pool => f.write_str("nodepool"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}

impl By {
    /// For a column or a heading.
    pub(super) fn title(&self) -> &str {
        match self {
            Self::Namespace => "namespace",
            Self::Pool => "NodePool",
            Self::Label(key) => key,
        }
    }

    /// Teams label their pods, their namespaces or their nodes, and the nearest counts.
    fn name_of<'s>(&self, pod: &'s Pod, node: &'s Node, snapshot: &'s Snapshot) -> Option<&'s str> {
        match self {
            Self::Namespace => Some(&pod.profile.namespace),
            Self::Pool => node.pool.as_deref(),
            Self::Label(key) => {
                let of_namespace = || snapshot.namespaces.get(&pod.profile.namespace)?.label(key);
                pod.profile.labels.label(key).or_else(of_namespace).or_else(|| node.labels.label(key))
            }
        }
    }
}

/// What a group stands for, in the order in which groups are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
pub(super) enum Kind {
    /// The pods of one namespace, pool or value of the label.
    Workloads,
    /// The pods that have no pool, or not the label.
    Ungrouped,
    Daemons,
    Idle,
    UnusedCommitments,
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Workloads => "workloads",
            Kind::Ungrouped => "ungrouped",
            Kind::Daemons => "daemons",
            Kind::Idle => "idle",
            Kind::UnusedCommitments => "unusedCommitments",
        }
    }
}

/// No namespace, pool or label value has brackets, so these are never a user's.
const UNGROUPED: (Kind, &str) = (Kind::Ungrouped, "(none)");
const DAEMONS: (Kind, &str) = (Kind::Daemons, "(daemons)");
const IDLE: (Kind, &str) = (Kind::Idle, "(idle)");
const UNUSED: (Kind, &str) = (Kind::UnusedCommitments, "(unused commitments)");

#[derive(Clone, Debug, Serialize)]
pub(super) struct Group<'s> {
    pub(super) name: &'s str,
    pub(super) kind: Kind,
    pub(super) pods: usize,
    #[serde(rename = "costPerHour", serialize_with = "dollars")]
    pub(super) cost: Price,
    #[serde(rename = "listPerHour", serialize_with = "dollars")]
    pub(super) list: Price,
}

/// A node with its share of the bill.
pub(super) struct PricedNode<'s> {
    pub(super) node: &'s Node,
    pub(super) cost: Price,
    pub(super) list: Price,
}

#[derive(Default)]
struct Groups<'s>(HashMap<(Kind, &'s str), Group<'s>>);

impl<'s> Groups<'s> {
    fn add(&mut self, (kind, name): (Kind, &'s str), pods: usize, [cost, list]: [Price; 2]) {
        let new = Group { name, kind, pods: 0, cost: Price::ZERO, list: Price::ZERO };
        let group = self.0.entry((kind, name)).or_insert(new);
        (group.pods, group.cost, group.list) = (group.pods + pods, group.cost + cost, group.list + list);
    }
}

/// Their costs add up to those of the nodes and `unused` exactly, and their list prices to those of the nodes. `unused`
/// is what commitments cost that cover nothing, or `None` if there is no commitment.
pub(super) fn of<'s>(
    snapshot: &'s Snapshot,
    nodes: &[PricedNode<'s>],
    unused: Option<Price>,
    by: &By,
) -> Vec<Group<'s>> {
    let mut groups = Groups::default();
    [DAEMONS, IDLE].into_iter().for_each(|always| groups.add(always, 0, [Price::ZERO; 2]));
    unused.into_iter().for_each(|cost| groups.add(UNUSED, 0, [cost, Price::ZERO]));
    for &PricedNode { node, cost, list } in nodes {
        let split = Split::of(node);
        for ((pod, cost), (_, list)) in split.of_pods(cost).zip(split.of_pods(list)) {
            let own = || by.name_of(pod, node, snapshot).map_or(UNGROUPED, |name| (Kind::Workloads, name));
            groups.add(if pod.profile.daemon_set.is_some() { DAEMONS } else { own() }, 1, [cost, list]);
        }
        groups.add(IDLE, 0, [split.idle(cost), split.idle(list)]);
    }
    let mut groups: Vec<_> = groups.0.into_values().collect();
    groups.sort_by_key(|group| (group.kind, Reverse(group.cost), group.name));
    groups
}
