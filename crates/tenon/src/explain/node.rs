//! Why a node was launched, what it costs, and why it is still there.

use std::time::Duration;

use serde::Serialize;
use tenon_api::NodeClaim;
use tenon_api::names::condition::DRIFTED;
use tenon_cluster::{AWAITING_TURN, PLANNED_PODS, REPLACES};
use tenon_controller::surges_in;
use tenon_disruption::Settings;
use tenon_manifests::Printable;
use tenon_model::disruption::DisruptionInput;
use tenon_model::{LabelSource, Node, Text, keys};

use super::text::{TextExplanation, not_found};
use super::verdict::{self, Verdict};
use crate::input::Input;
use crate::output::Failure;
use crate::prices::{self, Cost};
use crate::words::{HOURS_PER_MONTH, counted, money, share, span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    node: Text,
    node_pool: Option<Text>,
    stays: bool,
    /// What keeps it, or the move that would remove it.
    reason: String,
    advice: Option<String>,
    /// How much longer that move may wait.
    wait_seconds: u64,
    #[serde(skip)]
    waiting: Vec<String>,
    launch: Vec<String>,
    price_per_hour: Option<f64>,
    surcharge_per_hour: Option<f64>,
    disks_per_hour: Option<f64>,
    effective_price_per_hour: Option<f64>,
    price_is_guessed: bool,
    #[serde(skip)]
    cost: Vec<String>,
}

pub(super) fn explain(input: &Input, settings: &Settings, name: &str) -> Result<Explanation, Failure> {
    let nodes = &input.snapshot.nodes;
    let Some(index) = nodes.iter().position(|node| &*node.name == name || node.claim.as_deref() == Some(name)) else {
        let missing = not_found("node", name, nodes.iter().map(|node| node.name.to_string()));
        let hint = format!("if it has gone, `tenon history node/{}` tells why", Printable(name));
        return Err(Failure::Input(format!("{missing}\n  hint: {hint}")));
    };
    let node = &*nodes[index];
    let claim = node.claim.as_deref().and_then(|claim| input.manifests.claims.get(claim));
    let verdict = verdict::of_each(input, settings, &[index]).pop();
    let Verdict { stays, reason, advice, wait, surplus_for, .. } = verdict.unwrap_or_default();
    let (guesses, price) = (prices::guesses_of_node(input, node), Cost::of_node(input, node));
    let wait_seconds = wait.as_secs();
    Ok(Explanation {
        wait_seconds,
        waiting: [waiting(surplus_for, wait_seconds), leaving(node, claim)].concat(),
        node: node.name.clone(),
        node_pool: node.pool.clone(),
        stays,
        reason,
        advice,
        launch: claim.map_or_else(|| vec![without_claim(node).into()], launch),
        price_per_hour: price.map(|price| price.parts.list.dollars()),
        surcharge_per_hour: price.map(|price| price.parts.surcharge.dollars()),
        disks_per_hour: price.map(|price| price.parts.disks.dollars()),
        effective_price_per_hour: price.map(|price| price.total().dollars()),
        price_is_guessed: !guesses.is_empty(),
        cost: cost(input, node),
    })
}

fn waiting(surplus_for: Duration, seconds: u64) -> Vec<String> {
    let surplus = (!surplus_for.is_zero()).then(|| {
        format!(
            "It has been surplus for {}, so new pods go elsewhere while there is room.",
            span(surplus_for.as_secs())
        )
    });
    let wait = (seconds > 0).then(|| {
        let still = span(DisruptionInput::STILL_AFTER.as_secs());
        [
            format!(
                "Its move waits up to {} for rollouts and scale-downs to empty it without evictions, and then up to a minute for the next search.",
                span(seconds)
            ),
            format!(
                "The wait ends sooner if no pod leaves a node for {still}, or with a lower --consolidation-patience."
            ),
        ]
    });
    surplus.into_iter().chain(wait.into_iter().flatten()).collect()
}

/// What a node that is on its way out is waiting for, as far as a snapshot tells.
fn leaving(node: &Node, claim: Option<&NodeClaim>) -> Vec<String> {
    let awaits_turn = node.taints.iter().any(|taint| &*taint.key == AWAITING_TURN);
    let turn = awaits_turn
        .then(|| "Its move drains other nodes first, one at a time. It uses no budget until its turn.".into());
    let surges = claim.iter().flat_map(|claim| &claim.metadata.annotations).flat_map(surges_in);
    let surges = surges.map(|surge| format!("{surge} has a second replica until its pod here has been evicted."));
    turn.into_iter().chain(surges).collect()
}

fn without_claim(node: &Node) -> &'static str {
    match node.pool {
        Some(_) => "Its NodeClaim is not in the input. The controller removes only nodes that have one.",
        None => "No NodePool launched it.",
    }
}

fn launch(claim: &NodeClaim) -> Vec<String> {
    let metadata = &claim.metadata;
    let annotation = |key: &str| metadata.annotations.as_ref()?.get(key);
    let planned = annotation(PLANNED_PODS).map(|list| {
        let counts = list.split(',').filter_map(|entry| entry.split_once('=')?.1.parse::<u32>().ok());
        counts.map(|count| count as usize).sum::<usize>()
    });
    let purpose = match (annotation(REPLACES), planned) {
        (Some(replaced), _) => format!("to replace {replaced}"),
        (None, Some(0)) => "for no pod in particular".into(),
        (None, Some(pods)) => format!("for {}", counted(pods, "pending pod")),
        (None, None) => "by another controller".into(),
    };
    let when = metadata.creation_timestamp.as_ref().map(|time| format!(" at {}", time.0)).unwrap_or_default();
    let mut lines =
        vec![format!("NodeClaim {} was made{when} {purpose}.", metadata.name.as_deref().unwrap_or_default())];
    if let Some(requests) = claim.spec.requests().and_then(|list| tenon_api::resources(list).ok()) {
        let each: Vec<_> = requests.iter().map(|(name, amount)| format!("{name} {amount}")).collect();
        lines.push(format!("It asked for {}, DaemonSets included.", each.join(", ")));
    }
    let conditions = claim.status.iter().flat_map(|status| &status.conditions);
    let drift = conditions.filter(|condition| condition.type_ == DRIFTED && condition.status == "True");
    lines.extend(drift.map(|it| format!("It has been drifted since {} ({}).", it.last_transition_time.0, it.reason)));
    lines
}

fn cost(input: &Input, node: &Node) -> Vec<String> {
    let what: Vec<_> =
        [keys::INSTANCE_TYPE, keys::CAPACITY_TYPE, keys::ZONE].iter().filter_map(|key| node.label(key)).collect();
    let what = if what.is_empty() { String::new() } else { format!(" ({})", what.join(", ")) };
    let price = match Cost::of_node(input, node) {
        Some(cost) => {
            let (mark, hourly, more) = (cost.mark(), cost.parts.list.dollars(), cost.effective_clause());
            format!("{mark}${} an hour, {mark}${} a month{more}", money(hourly, 4), money(hourly * HOURS_PER_MONTH, 2))
        }
        None => "No price is known".into(),
    };
    let [cpu, memory] = [keys::CPU, keys::MEMORY].map(|name| share(&node.requested, &node.allocatable, name) * 100.0);
    let pods = counted(node.pods.len(), "pod");
    let guesses = prices::guesses_of_node(input, node).into_iter().map(|reason| format!("~ is a guess: {reason}."));
    let region = prices::region_note(input, node.label(keys::ZONE).into_iter());
    let lines = [
        format!("{price}{what}."),
        format!("With {pods}, {cpu:.0}% of its CPU and {memory:.0}% of its memory are requested."),
    ];
    lines.into_iter().chain(guesses).chain(region).collect()
}

impl TextExplanation for Explanation {
    fn headline(&self) -> String {
        format!("Node {} {} {}.", self.node, if self.stays { "stays because" } else { "can go:" }, self.reason)
    }

    fn sections(&self) -> Vec<(String, Vec<String>)> {
        let sections = [
            ("What to do", self.advice.iter().cloned().collect()),
            ("Waiting", self.waiting.clone()),
            ("Launch", self.launch.clone()),
            ("Cost", self.cost.clone()),
        ];
        sections.into_iter().map(|(heading, lines)| (heading.into(), lines)).collect()
    }
}
