//! How some nodes stand: which are drifted, which can go, and what keeps the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tenon_api::names::condition::DRIFTED;
use tenon_disruption::Settings;
use tenon_model::{LabelSource, NodeStage, Text, keys};
use tenon_runtime::conditions;

use super::verdict::{self, Verdict};
use crate::columns::some;
use crate::input::Input;
use crate::output::StatusLine;
use crate::prices::Cost;
use crate::words::counted;

/// How many groups one section of the text has at most.
pub(super) const MOST_GROUPS: usize = 12;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeStanding {
    pub(super) node: Text,
    pub(super) node_pool: Option<Text>,
    pub(super) instance_type: Option<String>,
    pub(super) capacity_type: Option<String>,
    pub(super) zone: Option<String>,
    pub(super) price_per_hour: Option<f64>,
    /// `Running`, `Starting` or `Leaving`.
    pub(super) state: &'static str,
    /// Those of the workload, or all that a pool's node has.
    pub(super) pods: usize,
    /// The reason of its claim's condition.
    pub(super) drifted: Option<String>,
    stays: bool,
    reason: String,
    advice: Option<String>,
    #[serde(skip)]
    category: String,
}

pub(super) const STARTING: &str = "Starting";
pub(super) const LEAVING: &str = "Leaving";

/// For each of these places in the snapshot, with the number of pods to give it.
pub(super) fn of_each(input: &Input, settings: &Settings, nodes: &[(usize, usize)]) -> Vec<NodeStanding> {
    let status = StatusLine::new();
    status.show("trying moves");
    let verdicts = verdict::of_each(input, settings, &nodes.iter().map(|(place, _)| *place).collect::<Vec<_>>());
    let standing = |(&(place, pods), verdict): (&(usize, usize), Verdict)| {
        let Verdict { stays, reason, category, advice, .. } = verdict;
        let node = &*input.snapshot.nodes[place];
        let claim = node.claim.as_deref().and_then(|claim| input.manifests.claims.get(claim));
        let drift = claim.and_then(|claim| conditions::find(&claim.status.as_ref()?.conditions, DRIFTED));
        let label = |key| node.label(key).map(str::to_owned);
        NodeStanding {
            node: node.name.clone(),
            node_pool: node.pool.clone(),
            instance_type: label(keys::INSTANCE_TYPE),
            capacity_type: label(keys::CAPACITY_TYPE),
            zone: label(keys::ZONE),
            price_per_hour: Cost::of_node(input, node).map(|cost| cost.parts.list.dollars()),
            state: match node.stage {
                _ if node.in_move => LEAVING,
                NodeStage::Leaving => LEAVING,
                NodeStage::Booting | NodeStage::Unlaunched => STARTING,
                NodeStage::Initialized => "Running",
            },
            pods,
            drifted: drift.filter(|it| it.status == "True").map(|it| it.reason.clone()),
            stays,
            reason,
            advice,
            category,
        }
    };
    nodes.iter().zip(verdicts).map(standing).collect()
}

/// As in `6 are drifted, and 3 of those are blocked.` Empty if none is.
pub(super) fn drift_sentence(nodes: &[NodeStanding]) -> String {
    let drifted = || nodes.iter().filter(|node| node.drifted.is_some());
    match (drifted().count(), drifted().filter(|node| node.stays && node.state != LEAVING).count()) {
        (0, _) => String::new(),
        (all, 0) => format!(" Drifted: {}.", counted(all, "node")),
        (all, blocked) => format!(" Drifted: {}, {blocked} blocked.", counted(all, "node")),
    }
}

pub(super) fn sections(nodes: &[NodeStanding]) -> [(String, Vec<String>); 3] {
    let section = |heading: &str, is_picked: fn(&NodeStanding) -> bool| {
        (heading.into(), grouped(nodes.iter().filter(|it| is_picked(it))))
    };
    [
        section("Drifted", |node| node.drifted.is_some()),
        section("Nodes that can go, if no other move comes first", |node| node.drifted.is_none() && !node.stays),
        section("Nodes that stay", |node| node.drifted.is_none() && node.stays),
    ]
}

/// The first node of each group speaks for it. The largest group comes first.
fn grouped<'a>(nodes: impl Iterator<Item = &'a NodeStanding>) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<&NodeStanding>>::new();
    nodes.for_each(|node| groups.entry((&node.drifted, &node.category)).or_default().push(node));
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    let mut lines = Vec::new();
    for group in groups.iter().take(MOST_GROUPS) {
        let (first, names) = (group[0], group.iter().map(|node| &node.node).collect::<Vec<_>>());
        lines.push(format!(
            "{}{}",
            some(&names),
            first.drifted.as_ref().map(|it| format!(" ({it})")).unwrap_or_default()
        ));
        let subject =
            if group.iter().all(|node| node.reason == first.reason) { "It" } else { &format!("Node {}", first.node) };
        let verb = if first.stays { "stays because" } else { "can go:" };
        lines.push(format!("  {subject} {verb} {}.", first.reason));
        lines.extend(first.advice.as_ref().map(|advice| format!("  {advice}")));
    }
    let rest: usize = groups.iter().skip(MOST_GROUPS).map(Vec::len).sum();
    lines.extend((rest > 0).then(|| format!("{} for other reasons, which -o json gives.", counted(rest, "more node"))));
    lines
}

/// A line for each kind of node: how many there are, and their pods.
pub(super) fn kinds(nodes: &[NodeStanding]) -> Vec<String> {
    let mut groups = BTreeMap::<String, Vec<&NodeStanding>>::new();
    for node in nodes {
        let what: Vec<_> =
            [&node.instance_type, &node.capacity_type, &node.zone].into_iter().flatten().map(String::as_str).collect();
        groups
            .entry(if what.is_empty() { String::new() } else { format!(" ({})", what.join(", ")) })
            .or_default()
            .push(node);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, group)| Reverse(group.len()));
    let line = |(what, group): &(String, Vec<&NodeStanding>)| {
        let (pods, names) =
            (group.iter().map(|node| node.pods).sum(), group.iter().map(|it| &it.node).collect::<Vec<_>>());
        format!("{} on {}{what}: {}", counted(pods, "pod"), counted(group.len(), "node"), some(&names))
    };
    let rest: usize = groups.iter().skip(MOST_GROUPS).map(|(_, group)| group.len()).sum();
    let rest = (rest > 0).then(|| format!("{} of other kinds, which -o json gives.", counted(rest, "more node")));
    groups.iter().take(MOST_GROUPS).map(line).chain(rest).collect()
}
