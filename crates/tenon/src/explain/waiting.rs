//! What a plan makes of the pods that wait.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::{NodeStage, Settings, Text};
use tenon_scheduler::{Progress, Scheduler};

use super::standing::MOST_GROUPS;
use crate::columns::some;
use crate::input::Input;
use crate::output::StatusLine;
use crate::words::counted;

pub(super) const UNSCHEDULABLE: &str = "Unschedulable";
const PLANNED: &str = "Planned";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fate {
    /// `Unschedulable`, `Planned` or `NotWaiting`.
    pub(super) state: &'static str,
    pub(super) reason: String,
    /// The pool of the node that the pod would get.
    pub(super) node_pool: Option<Text>,
}

/// Pods that wait for one reason.
#[derive(Serialize)]
pub(super) struct Waiting {
    #[serde(flatten)]
    pub(super) fate: Fate,
    /// Each as `namespace/name`.
    pub(super) pods: Vec<String>,
}

/// By `namespace/name`. All pods are planned, since one may be what takes another's room.
pub(super) fn fates(input: &Input, settings: &Settings) -> BTreeMap<String, Fate> {
    let (snapshot, status) = (&input.snapshot, StatusLine::new());
    let unschedulable = |reason: String| Fate { state: UNSCHEDULABLE, reason, node_pool: None };
    let ignored = snapshot.ignored.iter();
    let mut fates: BTreeMap<_, _> =
        ignored.map(|pod| (format!("{}/{}", pod.namespace, pod.name), unschedulable(pod.reason.to_string()))).collect();
    if snapshot.pending.is_empty() {
        return fates;
    }
    status.show("planning");
    let plan = Scheduler::new(settings.clone()).plan_with_demand(snapshot, &Progress::default());
    let mut add = |pods: &[usize], fate: Fate| {
        fates.extend(pods.iter().filter_map(|pod| Some((snapshot.pending.get(*pod)?.to_string(), fate.clone()))));
    };
    plan.unplaced.iter().for_each(|unplaced| add(&unplaced.pods, unschedulable(unplaced.reason.to_string())));
    for claim in &plan.claims {
        let kind = claim.instance_types.first().map_or("node", |kind| &kind.name);
        let reason = format!("NodePool {} would launch {kind} ({})", claim.pool.name, claim.offering.capacity_type);
        add(&claim.pods, Fate { state: PLANNED, reason, node_pool: Some(claim.pool.name.clone()) });
    }
    for assignment in &plan.assignments {
        let node = &snapshot.nodes[assignment.node];
        let reason = match input.static_pools.launches.get(&node.name) {
            Some(claim) => format!("there is room on a node that static NodePool {} would launch", claim.pool.name),
            None if node.stage == NodeStage::Initialized => "there is room on a node that is running".into(),
            None => "there is room on a node that is starting".into(),
        };
        add(&assignment.pods, Fate { state: PLANNED, reason, node_pool: node.pool.clone() });
    }
    fates
}

/// Those that get no node come first, and then the largest group.
pub(super) fn grouped(pods: impl IntoIterator<Item = (String, Fate)>) -> Vec<Waiting> {
    let mut groups = BTreeMap::<Fate, Vec<String>>::new();
    pods.into_iter().for_each(|(pod, fate)| groups.entry(fate).or_default().push(pod));
    let mut groups: Vec<_> = groups.into_iter().map(|(fate, pods)| Waiting { fate, pods }).collect();
    groups.sort_by_key(|group| (group.fate.state != UNSCHEDULABLE, Reverse(group.pods.len())));
    groups
}

/// As in `Waiting: 3 pods, of which 2 get no node.` Empty if none waits.
pub(super) fn sentence(groups: &[Waiting]) -> String {
    let count = |is_counted: fn(&&Waiting) -> bool| groups.iter().filter(is_counted).map(|it| it.pods.len()).sum();
    match (count(|_| true), count(|group| group.fate.state == UNSCHEDULABLE)) {
        (0, _) => String::new(),
        (all, 0) => format!(" Waiting: {}.", counted(all, "pod")),
        (all, stuck) => format!(" Waiting: {}, with no node for {stuck}.", counted(all, "pod")),
    }
}

pub(super) fn section(groups: &[Waiting]) -> (String, Vec<String>) {
    let mut lines = Vec::new();
    for Waiting { fate, pods } in groups.iter().take(MOST_GROUPS) {
        lines.extend([some(pods), format!("  {}: {}.", fate.state, fate.reason)]);
        let first = pods.first().filter(|_| fate.state == UNSCHEDULABLE);
        lines.extend(first.map(|pod| format!("  `tenon explain pod/{pod}` looks for an edit that places it.")));
    }
    let rest: usize = groups.iter().skip(MOST_GROUPS).map(|group| group.pods.len()).sum();
    lines.extend((rest > 0).then(|| format!("{} for other reasons, which -o json gives.", counted(rest, "more pod"))));
    ("Waiting".into(), lines)
}
