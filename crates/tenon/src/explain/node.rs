//! Why a node was launched, what it costs, and why it is still there.

use jiff::Timestamp;
use serde::Serialize;
use tenon_api::NodeClaim;
use tenon_api::names::condition::DRIFTED;
use tenon_cluster::{PLANNED_PODS, REPLACES, Timers};
use tenon_disruption::{Blocker, Settings};
use tenon_model::disruption::{Candidate, DisruptionInput, DisruptionReason, Move, Strategy};
use tenon_model::{LabelSource, Node, Text, keys};

use super::text::{TextExplanation, not_found};
use crate::input::Input;
use crate::output::Failure;
use crate::prices::{self, Cost};
use crate::words::{HOURS_PER_MONTH, counted, money, share, span};

const IGNORE_AUTOSCALER: &str = "pass --ignore-cluster-autoscaler-annotations";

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
        return Err(not_found("node", name, nodes.iter().map(|node| node.name.to_string())));
    };
    let node = &*nodes[index];
    let claim = node.claim.as_deref().and_then(|claim| input.manifests.claims.get(claim));
    let mut disruption_input = input.disruption_input(Timers::Heeded);
    if claim.is_none() {
        // Files often leave claims out, and the controller's caution about that would hide every other answer.
        disruption_input.nodes[index] = input.disruption_input(Timers::Ignored).nodes.swap_remove(index);
    }
    for (name, rules) in &mut disruption_input.pools {
        rules.static_pool = input.static_pools.running.get(name).cloned();
    }
    // A drifted or unhealthy node is replaced whatever that costs. For any other, a saving counts only at known prices.
    let candidate = &disruption_input.nodes[index];
    let must_go = candidate.drifted_since.is_some() || candidate.repair.is_some();
    let snapshot = if must_go { input.snapshot.clone() } else { prices::without_guesses(&input.snapshot) };
    let (guesses, price) = (prices::guesses_of_node(input, node), Cost::of_node(input, node));
    let is_priced = price.is_some() && guesses.is_empty();
    let outcome = tenon_disruption::explain(&snapshot, &disruption_input, settings, index);
    let (stays, reason, advice) = match &outcome {
        // An empty node goes whatever it costs.
        Ok(found) if found.reason == DisruptionReason::Empty => (false, described(input, found, is_priced), None),
        Ok(_) | Err(Blocker::Unpriced) if !guesses.is_empty() && !must_go => (
            true,
            format!("no saving can be worked out from a guessed price: {}", guesses.join("; ")),
            Some("Pass --catalog with its real price, which the controller has and may act on.".into()),
        ),
        Ok(found) => (false, described(input, found, is_priced), None),
        Err(Blocker::Unpriced) if let Some((reason, advice)) = missing_offering(input, node) => {
            (true, reason, Some(advice))
        }
        Err(Blocker::Unowned) if let Some(pool) = &node.pool => {
            let (reason, advice) = idle_pool(input, pool);
            (true, reason, advice)
        }
        Err(blocker) => (true, blocker.to_string(), advice(input, blocker)),
    };
    let found = outcome.as_ref().ok().filter(|_| !stays);
    let wait = found.map(|found| tenon_disruption::longest_wait(&snapshot, &disruption_input, settings, found));
    let wait_seconds = wait.unwrap_or_default().as_secs();
    Ok(Explanation {
        wait_seconds,
        waiting: waiting(&disruption_input.nodes[index], wait_seconds),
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

fn waiting(node: &Candidate, seconds: u64) -> Vec<String> {
    let surplus = (!node.surplus_for.is_zero()).then(|| {
        format!(
            "It has been surplus for {}, so new pods go elsewhere while there is room.",
            span(node.surplus_for.as_secs())
        )
    });
    let wait = (seconds > 0).then(|| {
        let still = span(DisruptionInput::STILL_AFTER.as_secs());
        [
            format!(
                "Its move waits up to {} for rollouts and scale-downs to empty it without evictions.",
                span(seconds)
            ),
            format!(
                "The wait ends sooner if no pod leaves a node for {still}, or with a lower --consolidation-patience."
            ),
        ]
    });
    surplus.into_iter().chain(wait.into_iter().flatten()).collect()
}

fn described(input: &Input, found: &Move, has_known_price: bool) -> String {
    let types: Vec<_> = found.launch.iter().filter_map(|claim| Some(&*claim.instance_types.first()?.name)).collect();
    let to = if types.is_empty() { "other nodes".into() } else { format!("a new {}", types.join(" and a new ")) };
    let pods = match found.evictions {
        0 => String::new(),
        count if matches!(found.strategy, Strategy::TerminateFirst(_)) => {
            format!(" and its {} would wait for a new node in its place", counted(count, "pod"))
        }
        count => format!(" and its {} would move to {to}", counted(count, "pod")),
    };
    let reason = found.reason.as_str().to_lowercase();
    if !has_known_price || found.launch.iter().any(|claim| Cost::of_claim(claim).is_guessed) {
        return format!("it is {reason}{pods}");
    }
    let (before, after) = Cost::of_move(input, found);
    let listed = (before.is_adjusted() || after.is_adjusted()).then(|| {
        let [before, after] = [before, after].map(|cost| money(cost.parts.list.dollars(), 4));
        format!("; the list price goes from ${before} to ${after}")
    });
    format!(
        "it is {reason}{pods}, which saves ${} an hour{}",
        money(found.saving.dollars(), 4),
        listed.unwrap_or_default()
    )
}

/// The reason and the advice for a node whose type is in the catalog, though not as the node was launched.
fn missing_offering(input: &Input, node: &Node) -> Option<(String, String)> {
    let instance_type = input.pool_of(node)?.catalog.get(node.label(keys::INSTANCE_TYPE)?)?;
    let (name, offerings) = (&instance_type.name, &instance_type.offerings);
    let no_label =
        |key| (format!("it has no label {key}, so its price is not known"), "Add the label to the Node.".into());
    let Some(zone) = node.label(keys::ZONE) else { return Some(no_label(keys::ZONE)) };
    if offerings.iter().all(|offering| &*offering.zone != zone) {
        let or_zones = if input.catalogs.are_built_in { ", or add it to --zones" } else { "" };
        let advice = format!("Pass --catalog with that zone{or_zones}.");
        return Some((format!("the catalog has no price for {name} in its zone, {zone}"), advice));
    }
    let Some(capacity_type) = node.label(keys::CAPACITY_TYPE) else { return Some(no_label(keys::CAPACITY_TYPE)) };
    Some((
        format!("the catalog has no {capacity_type} price for {name} in {zone}"),
        "Pass --catalog with that offering.".into(),
    ))
}

/// The reason and the advice for a node whose pool consolidates nothing.
fn idle_pool(input: &Input, name: &str) -> (String, Option<String>) {
    let Some(pool) = input.manifests.pools.get(name) else {
        return (format!("its NodePool {name} is not in the input"), Some("Add the NodePool with -f.".into()));
    };
    match pool.spec.replicas {
        _ if pool.metadata.deletion_timestamp.is_some() => {
            (format!("its NodePool {name} is being deleted, and so makes no moves"), None)
        }
        Some(replicas) => (
            format!("its NodePool {name} is static, with spec.replicas {replicas}, and is never consolidated"),
            Some(format!(
                "The controller removes only the nodes beyond spec.replicas of NodePool {name}. Lower it for fewer."
            )),
        ),
        None => (format!("its NodePool {name} cannot launch nodes, and so makes no moves"), None),
    }
}

fn advice(input: &Input, blocker: &Blocker) -> Option<String> {
    Some(match blocker {
        Blocker::Unowned => "Pass --adopt NODEPOOL to see what Tenon would do if it owned the node.".into(),
        Blocker::Protected => "Remove karpenter.sh/do-not-disrupt from the Node's metadata.annotations.".into(),
        Blocker::Booked(request) => format!("Wait until the booking of {request} ends, or delete the request."),
        Blocker::TakesRoom(object) => format!("Make {object} smaller, or delete it."),
        Blocker::ProtectedPod(pod) => format!("Let pod {pod} finish, or remove the annotation from it."),
        Blocker::DoNotRepair => "Remove karpenter.sh/do-not-repair from the Node's metadata.annotations.".into(),
        Blocker::ScaleDownDisabled => format!("Remove the annotation from the Node, or {IGNORE_AUTOSCALER}."),
        Blocker::UnsafeToEvict { pod, .. } => {
            format!("Let pod {pod} finish, remove the annotation from its template, or {IGNORE_AUTOSCALER}.")
        }
        Blocker::PdbNeedsReplacement(pdb) => {
            format!("Loosen spec.minAvailable or spec.maxUnavailable of {pdb}, or make room for a replacement.")
        }
        Blocker::UnownedPod(pod) => format!(
            "Let pod {pod} finish, run it from a Deployment or a Job, or annotate it \
             cluster-autoscaler.kubernetes.io/safe-to-evict=true."
        ),
        Blocker::Leaving => {
            "If it does not go, its NodeClaim's Drained or DisruptionReason condition says what it is waiting for."
                .into()
        }
        Blocker::Pdb { pdb, .. } => {
            format!("Loosen spec.minAvailable or spec.maxUnavailable of {pdb}, or make more of its pods ready.")
        }
        Blocker::SeveralPdbs(_) => "Narrow the budgets' spec.selector so that only one covers the pod.".into(),
        Blocker::Never(pool) => format!("Set spec.disruption.consolidateAfter of NodePool {pool} to a duration."),
        Blocker::ConsolidateAfter => "Wait, or shorten the NodePool's spec.disruption.consolidateAfter.".into(),
        Blocker::NotEmpty(pool) => {
            format!("Set spec.disruption.consolidationPolicy of NodePool {pool} to WhenEmptyOrUnderutilized.")
        }
        Blocker::Budget { pool, reason } => match next_opening(input, pool, *reason) {
            Some(time) => format!("Wait until {time}, or loosen spec.disruption.budgets of NodePool {pool}."),
            None => {
                let users = if reason.counts_unready_nodes() { "going or unready" } else { "going" };
                format!("Loosen spec.disruption.budgets of NodePool {pool}. Nodes that are {users} use them.")
            }
        },
        Blocker::Unpriced => "Pass --catalog with the node's instance type, zone and capacity type.".into(),
        Blocker::Committed { commitment, .. } => {
            format!("Nothing is to be saved. If other accounts could use Commitment {commitment}, lower its share.")
        }
        Blocker::CommitmentEnds(commitment) => format!("If Commitment {commitment} is renewed, set its spec.end."),
        Blocker::SmallSaving { .. } => {
            "A move must save --eviction-cost for each pod, and a few percent of the price if it launches a node."
                .into()
        }
        Blocker::Unbalanced(score) => {
            format!("Set spec.disruption.consolidationPolicy of NodePool {} to WhenEmptyOrUnderutilized.", score.pool)
        }
        Blocker::CheckFailed(_) => "This is a bug in Tenon. Please report it with a `tenon snapshot`.".into(),
        Blocker::Inherited => "Pass --replace-inherited-nodes to the controller.".into(),
        Blocker::SpotGate => "Pass --feature-gates SpotToSpotConsolidation=true.".into(),
        Blocker::TooFewInstanceTypes => {
            "Allow more instance types in the NodePool's spec.template.spec.requirements.".into()
        }
        Blocker::NoCheaperFit(_) => {
            "`tenon plan --consolidate` shows whether it can go together with other nodes.".into()
        }
        _ => return None,
    })
}

/// When the pool's windows next let a node go, all else being as it is.
fn next_opening(input: &Input, pool: &Text, reason: DisruptionReason) -> Option<Timestamp> {
    const MOST_CHANGES: usize = 200;
    let cluster = &input.manifests.cluster;
    let changes = std::iter::successors(Some(input.now), |time| cluster.next_budget_change(*time));
    let is_open =
        |time: &Timestamp| cluster.pool_budgets(*time).get(pool).is_some_and(|it| it.allowed.free(reason) > 0);
    changes.skip(1).take(MOST_CHANGES).find(is_open)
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
