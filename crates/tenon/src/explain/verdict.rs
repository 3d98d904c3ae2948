//! Whether a node can go, and if not, what keeps it and what to do about that.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tenon_cluster::Timers;
use tenon_controller::halt_condition;
use tenon_disruption::{Blocker, PossibleMove, Settings, explain_each};
use tenon_model::disruption::{DisruptionInput, DisruptionReason, Move, Strategy};
use tenon_model::{LabelSource, Node, Text, keys};
use tenon_runtime::conditions;

use super::rollout;
use crate::input::Input;
use crate::prices::{self, Cost};
use crate::words::{counted, money};

const IGNORE_AUTOSCALER: &str = "pass --ignore-cluster-autoscaler-annotations";

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) stays: bool,
    /// What keeps it, or the move that would remove it.
    pub(super) reason: String,
    /// The same for all nodes whose reasons differ only in their pods and their figures.
    pub(super) category: String,
    pub(super) advice: Option<String>,
    /// How much longer its move may wait.
    pub(super) wait: Duration,
    pub(super) surplus_for: Duration,
}

/// What the controller has halted in a pool, by the pool's conditions.
pub(super) fn halts(input: &Input, pool: &str) -> BTreeMap<DisruptionReason, Text> {
    let status = input.manifests.pools.get(pool).and_then(|pool| pool.status.as_ref());
    let halt = |reason| {
        let found = conditions::find(&status?.conditions, &halt_condition(reason)).filter(|it| it.status == "True")?;
        Some((reason, Text::from(&*found.message)))
    };
    DisruptionReason::ALL.into_iter().filter_map(halt).collect()
}

/// For each of these places in the snapshot.
pub(super) fn of_each(input: &Input, settings: &Settings, nodes: &[usize]) -> Vec<Verdict> {
    let rules = rules(input, nodes);
    // A drifted or unhealthy node is replaced whatever that costs. For any other, a saving counts only at known prices.
    let must_go = |node: usize| rules.nodes[node].drifted_since.is_some() || rules.nodes[node].repair.is_some();
    let (forced, optional): (Vec<usize>, Vec<usize>) = nodes.iter().partition(|&&node| must_go(node));
    let mut outcomes = BTreeMap::new();
    if !forced.is_empty() {
        outcomes.extend(forced.iter().zip(explain_each(&input.snapshot, &rules, settings, &forced)));
    }
    if !optional.is_empty() {
        let snapshot = prices::without_guesses(&input.snapshot);
        outcomes.extend(optional.iter().zip(explain_each(&snapshot, &rules, settings, &optional)));
    }
    let verdict = |place: &usize| {
        let (node, candidate) = (&input.snapshot.nodes[*place], &rules.nodes[*place]);
        let outcome = outcomes.remove(place).unwrap_or(Err(Blocker::Unowned));
        Verdict { surplus_for: candidate.surplus_for, ..judge(input, node, &outcome, must_go(*place)) }
    };
    nodes.iter().map(verdict).collect()
}

fn rules(input: &Input, nodes: &[usize]) -> DisruptionInput {
    let mut rules = input.disruption_input(Timers::Heeded);
    // Files often leave claims out, and the controller's caution about that would hide every other answer.
    let mut untimed = None;
    for &place in nodes {
        if input.snapshot.nodes[place].claim.as_deref().is_none_or(|claim| !input.manifests.claims.contains_key(claim))
        {
            let untimed = untimed.get_or_insert_with(|| input.disruption_input(Timers::Ignored));
            rules.nodes[place] = std::mem::take(&mut untimed.nodes[place]);
        }
    }
    for (name, pool) in &mut rules.pools {
        pool.static_pool = input.static_pools.running.get(name).cloned();
        pool.halted.extend(halts(input, name));
    }
    rollout::add_halts(input, &mut rules);
    rules
}

fn judge(input: &Input, node: &Node, outcome: &Result<PossibleMove, Blocker>, must_go: bool) -> Verdict {
    let guesses = prices::guesses_of_node(input, node);
    let is_priced = Cost::of_node(input, node).is_some() && guesses.is_empty();
    let goes = |found: &PossibleMove| Verdict {
        reason: described(input, node, &found.planned, is_priced),
        category: found.planned.reason.as_str().into(),
        wait: found.longest_wait,
        ..Verdict::default()
    };
    let stays = |(reason, advice): (String, Option<String>)| Verdict {
        stays: true,
        category: reason.clone(),
        reason,
        advice,
        ..Verdict::default()
    };
    match outcome {
        // An empty node goes whatever it costs.
        Ok(found) if found.planned.reason == DisruptionReason::Empty => goes(found),
        Ok(_) | Err(Blocker::Unpriced) if !guesses.is_empty() && !must_go => stays((
            format!("no saving can be worked out from a guessed price: {}", guesses.join("; ")),
            Some("Pass --catalog with its real price, which the controller has and may act on.".into()),
        )),
        Ok(found) => goes(found),
        Err(Blocker::Unpriced) if let Some((reason, advice)) = missing_offering(input, node) => {
            stays((reason, Some(advice)))
        }
        Err(Blocker::Unowned) if let Some(pool) = &node.pool => stays(idle_pool(input, pool)),
        Err(blocker @ (Blocker::PoolHalted(_) | Blocker::BackOff(_)))
            if let Some(advice) = node.pool.as_ref().and_then(|pool| rollout::advice(input, pool)) =>
        {
            Verdict { category: category(blocker), ..stays((blocker.to_string(), Some(advice))) }
        }
        Err(blocker) => Verdict { category: category(blocker), ..stays((blocker.to_string(), advice(input, blocker))) },
    }
}

fn category(blocker: &Blocker) -> String {
    match blocker {
        Blocker::Pdb { pdb, .. } => format!("Pdb {pdb}"),
        Blocker::ProtectedPod(_) => "ProtectedPod".into(),
        Blocker::UnsafeToEvict { .. } => "UnsafeToEvict".into(),
        Blocker::UnownedPod(_) => "UnownedPod".into(),
        Blocker::SeveralPdbs(_) => "SeveralPdbs".into(),
        Blocker::Unschedulable { .. } => "Unschedulable".into(),
        Blocker::PendingInReplay(_) => "PendingInReplay".into(),
        Blocker::NoCheaperFit(_) => "NoCheaperFit".into(),
        Blocker::SmallSaving { .. } => "SmallSaving".into(),
        Blocker::Unbalanced(_) => "Unbalanced".into(),
        Blocker::Committed { commitment, .. } => format!("Committed {commitment}"),
        other => other.to_string(),
    }
}

fn described(input: &Input, node: &Node, found: &Move, has_known_price: bool) -> String {
    let types: Vec<_> = found.launch.iter().filter_map(|claim| Some(&*claim.instance_types.first()?.name)).collect();
    let to = if types.is_empty() { "other nodes".into() } else { format!("a new {}", types.join(" and a new ")) };
    let sources = found.remove.iter().map(|&source| &*input.snapshot.nodes[source].name);
    let others: Vec<&str> = sources.filter(|name| *name != &*node.name).collect();
    let pods = match found.evictions {
        0 => String::new(),
        count if matches!(found.strategy, Strategy::TerminateFirst(_)) => {
            format!(" and its {} would wait for a new node in its place", counted(count, "pod"))
        }
        count if others.is_empty() => format!(" and its {} would move to {to}", counted(count, "pod")),
        count => {
            format!(" together with {}, and their {} would move to {to}", others.join(" and "), counted(count, "pod"))
        }
    };
    let reason = found.reason.as_str().to_lowercase();
    // A node that must go anyway is not moved for a saving.
    let saves_nothing = !found.reason.is_consolidation() && found.saving.nanos() == 0;
    if saves_nothing || !has_known_price || found.launch.iter().any(|claim| Cost::of_claim(claim).is_guessed) {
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
            format!(
                "Loosen spec.minAvailable or spec.maxUnavailable of {pdb}, or make more of its pods ready. A \
                 Deployment with one replica can consent to a surge, with tenon.sh/surge=true in its pod template."
            )
        }
        Blocker::SeveralPdbs(_) => "Narrow the budgets' spec.selector so that only one covers the pod.".into(),
        Blocker::Never(pool) => format!("Set spec.disruption.consolidateAfter of NodePool {pool} to a duration."),
        Blocker::PoolHalted(_) => "`tenon explain nodepool/NAME` and `tenon history nodepool/NAME` say more.".into(),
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
