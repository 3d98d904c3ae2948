//! One thing that has happened to a node.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How many workloads a sentence spells out.
const NAMED: usize = 3;

/// A number of pods for each [`workload_name`].
pub type Workloads = BTreeMap<String, u32>;

/// What happened. Records of the same second are in this order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    /// A claim got its instance.
    #[default]
    Launched,
    /// A claim was deleted before it had one.
    NotLaunched,
    /// A claim has been deleted, and its instance still runs. The record becomes `Removed`.
    Removing,
    /// Pods were evicted from a node.
    Evicted,
    /// A move of the node was undone.
    MoveUndone,
    /// The instance has ended.
    Removed,
    /// One that a later release has written.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(name) => f.write_str(name),
            known => write!(f, "{known:?}"),
        }
    }
}

/// One line of a page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The same in every version of the record. It comes first, so that a writer finds it without parsing the line.
    pub id: String,
    /// Grows with each line that is written. Of two versions, the higher counts.
    #[serde(default)]
    pub serial: u64,
    /// When it happened.
    pub time: Timestamp,
    /// What happened.
    pub action: Action,
    /// Why, in one word, such as `PendingPods` or `Underutilized`.
    #[serde(default)]
    pub cause: String,
    /// All of it in a sentence.
    pub reason: String,
    /// The node that it happened to.
    #[serde(flatten)]
    pub instance: Instance,
    /// The ID of the move that it was a part of.
    #[serde(rename = "move", default, skip_serializing_if = "Option::is_none")]
    pub move_id: Option<String>,
    /// For a removal, when the claim was deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
    /// Those that a node was launched for, that it ran when it was deleted, or that were evicted.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workloads: Workloads,
    /// The evicted pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<EvictedPod>,
    /// The fields that a later release has written.
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

/// A node's names, and what it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Instance {
    /// The Node's name, once it has registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Its claim's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_claim: Option<String>,
    /// Its pool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_pool: Option<String>,
    /// The cloud's name for it.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// Its type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    /// How it is paid for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_type: Option<String>,
    /// Its zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Its list price in dollars, when the record was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
}

impl Instance {
    /// As in `m6a.large spot in us-east-1a, at $0.0400 an hour`, with as much as is known.
    pub fn describe(&self) -> String {
        let kind: Vec<_> =
            [&self.instance_type, &self.capacity_type].into_iter().flatten().map(String::as_str).collect();
        let kind = if kind.is_empty() { "an instance".into() } else { kind.join(" ") };
        let zone = self.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
        let price = self.price_per_hour.map(|price| format!(", at ${price:.4} an hour")).unwrap_or_default();
        format!("{kind}{zone}{price}")
    }
}

/// A pod that was evicted, and what is known of the one that took its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct EvictedPod {
    /// Its name, in its workload's namespace.
    pub name: String,
    /// A [`workload_name`].
    pub workload: String,
    /// When the API server accepted the eviction.
    pub evicted_at: Timestamp,
    /// The successor's name, once that is bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
    /// The successor's Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// From the eviction until the successor was seen to be Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_seconds: Option<u64>,
}

impl EvictedPod {
    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.workload.split('/').nth(1).unwrap_or_default()
    }
}

/// As in `deployment/shop/api`. A pod without an owner is its own workload.
pub fn workload_name(kind: &str, namespace: &str, name: &str) -> String {
    format!("{}/{namespace}/{name}", kind.to_ascii_lowercase())
}

/// As in `deployment/shop/api (6 pods), job/shop/sync (1 pod) and 2 more`, the largest first.
pub fn describe_workloads(workloads: &Workloads) -> String {
    let mut all: Vec<_> = workloads.iter().collect();
    all.sort_by_key(|(_, pods)| Reverse(**pods));
    let describe =
        |(name, pods): &(&String, &u32)| format!("{name} ({pods} pod{})", if **pods == 1 { "" } else { "s" });
    let named = all.iter().take(NAMED).map(describe).collect::<Vec<_>>().join(", ");
    if all.len() > NAMED { format!("{named} and {} more", all.len() - NAMED) } else { named }
}
