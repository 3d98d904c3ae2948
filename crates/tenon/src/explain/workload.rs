//! Where a workload's pods run, why others wait, and what is to become of their nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tenon_cluster::PodInfo;

use super::pod::not_waiting;
use super::standing::{self, NodeStanding};
use super::text::{TextExplanation, not_found};
use super::waiting::{self, Fate, Waiting};
use crate::columns::some;
use crate::input::Input;
use crate::output::Failure;
use crate::scheduling::SchedulingArgs;
use crate::words::{counted, grouped};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    kind: &'static str,
    /// As `namespace/name`.
    workload: String,
    /// The first line of the text, less the name.
    reason: String,
    /// `None` if only its pods are in the input.
    wanted: Option<u64>,
    /// The pods that are bound, and neither finished nor terminating.
    running: usize,
    /// Those of them that are not Ready.
    not_ready: Vec<String>,
    waiting: Vec<Waiting>,
    nodes: Vec<NodeStanding>,
    /// Why the input's object stands for fewer pods than it asks for.
    not_counted: Vec<String>,
}

pub(super) fn explain(
    input: &Input,
    scheduling: &SchedulingArgs,
    kind: &'static str,
    [namespace, name]: [&str; 2],
) -> Result<Explanation, Failure> {
    let manifests = &input.manifests;
    let wanted = manifests.wanted.get(&(kind, namespace.into(), name.into()));
    let made: BTreeSet<&str> = wanted.iter().flat_map(|wanted| &wanted.made).map(String::as_str).collect();
    let is_own = |pod: &&PodInfo| made.contains(&*pod.name) || is_owned_by(pod, kind, name);
    let mut pods: Vec<_> = manifests.cluster.pods_in_namespace(namespace).filter(is_own).collect();
    let left_out = manifests.not_counted.iter().filter(|it| (&*it.kind, &*it.name) == (kind, name));
    let left_out = left_out.filter(|it| it.namespace.as_ref().is_none_or(|it| it == namespace));
    let not_counted: Vec<_> = left_out.map(|object| object.reason.to_string()).collect();
    if wanted.is_none() && pods.is_empty() && not_counted.is_empty() {
        let known = manifests.wanted.keys().filter(|(other, ..)| *other == kind);
        let known = known.map(|(_, namespace, name)| format!("{namespace}/{name}"));
        return Err(not_found(&kind.to_lowercase(), &format!("{namespace}/{name}"), known));
    }

    pods.retain(|pod| pod.is_active());
    let (bound, unbound): (Vec<&PodInfo>, Vec<_>) = pods.into_iter().partition(|pod| pod.node.is_some());
    // A pod that a file has made has no status.
    let not_ready = bound.iter().filter(|pod| !pod.ready && !made.contains(&*pod.name)).map(ToString::to_string);
    let nodes = nodes_of(input, scheduling, &bound);
    let mut explanation = Explanation {
        kind,
        workload: format!("{namespace}/{name}"),
        reason: String::new(),
        wanted: wanted.map(|wanted| wanted.count),
        running: bound.len(),
        not_ready: not_ready.collect(),
        waiting: fates_of(input, scheduling, &unbound),
        nodes,
        not_counted,
    };
    explanation.reason = explanation.summary();
    Ok(explanation)
}

/// A file that somebody wrote may lack the label by which a ReplicaSet's name gives its Deployment's.
fn is_owned_by(pod: &PodInfo, kind: &str, name: &str) -> bool {
    match pod.top_owner() {
        ("ReplicaSet", set) if kind == "Deployment" => set.rsplit_once('-').is_some_and(|(stem, _)| stem == name),
        owner => owner == (kind, name),
    }
}

fn nodes_of(input: &Input, scheduling: &SchedulingArgs, bound: &[&PodInfo]) -> Vec<NodeStanding> {
    let mut counts = BTreeMap::<&str, usize>::new();
    bound.iter().filter_map(|pod| pod.node.as_deref()).for_each(|node| *counts.entry(node).or_default() += 1);
    let nodes = input.snapshot.nodes.iter().enumerate();
    let nodes: Vec<_> = nodes.filter_map(|(place, node)| Some((place, *counts.get(&*node.name)?))).collect();
    standing::of_each(input, &scheduling.disruption(), &nodes)
}

fn fates_of(input: &Input, scheduling: &SchedulingArgs, unbound: &[&PodInfo]) -> Vec<Waiting> {
    let mut fates = if unbound.is_empty() { BTreeMap::new() } else { waiting::fates(input, &scheduling.settings()) };
    waiting::grouped(unbound.iter().map(|pod| {
        let other = || Fate { state: "NotWaiting", reason: not_waiting(pod), node_pool: None };
        (pod.to_string(), fates.remove(&pod.to_string()).unwrap_or_else(other))
    }))
}

impl Explanation {
    fn summary(&self) -> String {
        let running = match self.wanted {
            Some(wanted) => format!("{} of {}", grouped(self.running), counted(wanted as usize, "pod")),
            None => counted(self.running, "pod"),
        };
        let zones = self.nodes.iter().filter_map(|node| node.zone.as_ref()).collect::<BTreeSet<_>>().len();
        let place = match (self.nodes.len(), zones) {
            (0, _) => String::new(),
            (nodes, 0) => format!(", on {}", counted(nodes, "node")),
            (nodes, zones) => format!(", on {} in {}", counted(nodes, "node"), counted(zones, "zone")),
        };
        let not_ready =
            (!self.not_ready.is_empty()).then(|| format!(" Not Ready: {}.", counted(self.not_ready.len(), "pod")));
        let (waiting, drift) = (waiting::sentence(&self.waiting), standing::drift_sentence(&self.nodes));
        format!("runs {running}{place}.{}{waiting}{drift}", not_ready.unwrap_or_default())
    }

    /// For the pods that it wants, and that do not exist.
    fn missing(&self) -> Vec<String> {
        let present = self.running + self.waiting.iter().map(|group| group.pods.len()).sum::<usize>();
        let missing = (self.wanted.unwrap_or(0) as usize).saturating_sub(present);
        let unknown = (missing > 0 && self.not_counted.is_empty()).then(|| {
            format!(
                "Its controller has yet to create {}. No node is launched for those; its Events may name a quota or a webhook.",
                counted(missing, "pod")
            )
        });
        self.not_counted.iter().map(|reason| format!("It is left out, since {reason}.")).chain(unknown).collect()
    }
}

impl TextExplanation for Explanation {
    fn headline(&self) -> String {
        format!("{} {} {}", self.kind, self.workload, self.reason)
    }

    fn sections(&self) -> Vec<(String, Vec<String>)> {
        let first = [
            waiting::section(&self.waiting),
            ("Missing".into(), self.missing()),
            ("Not Ready".into(), Vec::from_iter((!self.not_ready.is_empty()).then(|| some(&self.not_ready)))),
            ("Running".into(), standing::kinds(&self.nodes)),
        ];
        first.into_iter().chain(standing::sections(&self.nodes)).collect()
    }
}
