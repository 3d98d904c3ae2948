//! Plays out the edits of a fleet, until it is at rest again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tenon_api::names::condition::DRIFTED;

use super::cluster::Cluster;
use super::input::{Edit, Error, Setup};
use super::meter::{Unplaced, list_cost, rounded};
use crate::engine::object::{Object, items};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::engine::world::World;

const STEP: Duration = Duration::from_secs(30);
/// A cluster in which nothing comes or goes for this long is at rest. It is longer than any of the controller's periods.
const REST: Duration = Duration::from_mins(6);
/// The same while a drifted node is left, since a failed move halts its pool for up to half an hour.
const REST_WITH_DRIFT: Duration = Duration::from_mins(35);
/// A budget's schedule is waited for through a whole week, and no edit is followed for longer than four.
const WEEK: Duration = Duration::from_hours(7 * 24);

/// What some edits do to a fleet.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    /// What differs.
    pub edits: Vec<Edit>,
    /// Until the last pod or node came or went.
    pub seconds: u64,
    /// The bill of the pools' nodes in the input.
    pub cost_per_hour_before: f64,
    /// The bill at rest without the edits.
    pub cost_per_hour_unedited: f64,
    /// The bill at rest with them, once the kept nodes have gone too.
    pub cost_per_hour_after: f64,
    /// What all nodes cost at rest without the edits, with the commitments applied.
    pub bill_per_hour_unedited: f64,
    /// The same with them.
    pub bill_per_hour_after: f64,
    /// Whether a commitment is in force, with the edits or without.
    #[serde(skip)]
    pub has_commitments: bool,
    /// Those of the input that go.
    pub removed_nodes: Vec<NodeFate>,
    /// Those that drift and stay, with what keeps each.
    pub kept_nodes: Vec<NodeFate>,
    /// The Nodes that are new and stay.
    pub new_nodes: usize,
    /// The input's pods that go, apart from the daemons of nodes that go.
    pub replaced_pods: usize,
    /// The pods that have no place, or would have none once the kept nodes went.
    pub stranded: Vec<Unplaced>,
}

/// A node, and why it goes or stays.
#[derive(Debug, Serialize)]
pub struct NodeFate {
    /// Its name.
    pub node: String,
    /// A move's reason, or a sentence.
    pub reason: String,
}

/// `None` if the input edits nothing. `progress` is told how much time has been simulated.
pub fn play_edits(setup: &Setup, progress: &dyn Fn(Duration)) -> Result<Option<Effect>, Error> {
    let cluster = Cluster::new(setup)?;
    if cluster.edits.is_empty() {
        return Ok(None);
    }
    let (before, pods, waited) = cluster.simulation.read(|world| {
        let bound = world.store.pods().filter(|pod| pod.is_bound());
        let pods: Vec<_> =
            bound.filter_map(|it| Some((it.clone(), world.store.get(Kind::Pod, &it.key)?.uid().to_owned()))).collect();
        (list_cost(world), pods, cluster.meter().unplaced(world))
    });
    // Consolidation that is due anyway would otherwise hide what the edit costs.
    let unedited = come_to_rest(&Cluster::unedited(setup)?, setup, progress)?;
    let after = come_to_rest(&cluster, setup, progress)?;
    let quiet = cluster.quiet_for();
    let mut effect = cluster.simulation.read(|world| {
        let (meter, has_node) = (cluster.meter(), |name: &str| world.store.get(Kind::Node, name).is_some());
        let entry = |node: &str, reason: Option<&String>, usual: &str| NodeFate {
            node: node.into(),
            reason: reason.map_or(usual, |it| it).into(),
        };
        let removed = meter.removals.iter().filter(|(node, _)| !has_node(node));
        let kept = drifted(world)
            .map(|claim| entry(claim.provider_id(), meter.told.get(claim.provider_id()), "no move replaces it"));
        let is_gone = |key: &str, uid: &str| world.store.get(Kind::Pod, key).is_none_or(|pod| pod.uid() != uid);
        Effect {
            edits: cluster.edits.clone(),
            seconds: world.age().saturating_sub(quiet).as_secs(),
            cost_per_hour_before: rounded(before.dollars()),
            cost_per_hour_unedited: unedited.at_list_prices,
            cost_per_hour_after: after.at_list_prices,
            bill_per_hour_unedited: unedited.bill,
            bill_per_hour_after: after.bill,
            has_commitments: unedited.has_commitments || after.has_commitments,
            removed_nodes: removed.map(|(node, reason)| entry(node, reason.as_ref(), "Deleted")).collect(),
            kept_nodes: kept.collect(),
            new_nodes: world.store.all(Kind::Node).filter(|node| !meter.removals.contains_key(node.name())).count(),
            replaced_pods: pods
                .iter()
                .filter(|(pod, uid)| is_gone(&pod.key, uid) && (!pod.is_daemon || has_node(&pod.node)))
                .count(),
            stranded: Vec::new(),
        }
    });

    // A drifted node goes in the end, if only by expiry, so its pods must have a place without it.
    let at_rest = cluster.simulation.read(|world| cluster.meter().unplaced(world));
    cluster.simulation.change(remove_drifted);
    cluster.pass(STEP)?;
    cluster.wait_for_pods(setup, &|| true)?;
    cluster.pass(STEP)?;
    let running: BTreeSet<_> = pods.iter().map(|(pod, _)| &*pod.owner).collect();
    effect.stranded = cluster.simulation.read(|world| {
        let all = at_rest.into_iter().chain(cluster.meter().unplaced(world)).chain(refused(world));
        let most: BTreeMap<_, _> = all.map(|it| (it.key.clone(), it)).collect();
        most.into_values().filter(|it| is_due_to_edit(world, it, &cluster.edits, (&running, &waited))).collect()
    });
    if !effect.kept_nodes.is_empty() && effect.stranded.is_empty() {
        let last = Cost::of(&cluster);
        (effect.cost_per_hour_after, effect.bill_per_hour_after) = (last.at_list_prices, last.bill);
    }
    Ok(Some(effect))
}

/// In dollars an hour.
struct Cost {
    at_list_prices: f64,
    bill: f64,
    has_commitments: bool,
}

impl Cost {
    fn of(cluster: &Cluster) -> Self {
        let (listed, bill) = cluster.simulation.read(|world| (list_cost(world), cluster.meter().bill(world).clone()));
        let [at_list_prices, total] = [listed, bill.total].map(|price| rounded(price.dollars()));
        Self { at_list_prices, bill: total, has_commitments: !bill.commitments.is_empty() }
    }
}

fn come_to_rest(cluster: &Cluster, setup: &Setup, progress: &dyn Fn(Duration)) -> Result<Cost, Error> {
    cluster.start_controller(setup)?;
    while !is_at_rest(cluster, setup) {
        cluster.pass(STEP)?;
        progress(cluster.simulation.read(World::age));
    }
    Ok(Cost::of(cluster))
}

fn drifted(world: &World) -> impl Iterator<Item = &Value> {
    world.store.all(Kind::Claim).filter(|claim| claim.is(DRIFTED))
}

fn is_at_rest(cluster: &Cluster, setup: &Setup) -> bool {
    let quiet = cluster.quiet_for().saturating_sub(setup.timing.boot);
    cluster.simulation.read(|world| {
        let has_window =
            |pool: &Value| items(&pool["spec"]["disruption"]["budgets"]).iter().any(|it| !it["schedule"].is_null());
        let delay =
            |pool: &Value| tenon_api::parse_go_duration(pool["spec"]["disruption"]["consolidateAfter"].as_str()?);
        let needed = match drifted(world).next() {
            Some(_) if world.store.all(Kind::Pool).any(has_window) => WEEK,
            Some(_) => REST_WITH_DRIFT,
            None => REST + world.store.all(Kind::Pool).filter_map(delay).max().unwrap_or_default().min(WEEK),
        };
        quiet >= needed || world.age() > WEEK * 4
    })
}

fn remove_drifted(world: &mut World) {
    let claims: Vec<_> = drifted(world).map(|claim| [claim.name(), claim.provider_id()].map(String::from)).collect();
    for [claim, node] in claims {
        world.store.remove(Kind::Node, &node);
        world.cloud.shut_down(&node, Duration::ZERO);
        world.store.remove(Kind::Claim, &claim);
    }
}

/// The workloads whose new pods are never made.
fn refused(world: &World) -> impl Iterator<Item = Unplaced> {
    world.workloads.iter().filter(|it| it.is_refused && it.parent.is_none()).map(|it| Unplaced {
        workload: format!("{} {}/{}", it.kind(), it.namespace(), it.name),
        pods: it.replicas,
        reason: "a LimitRange refuses its new pods".into(),
        key: it.key(),
    })
}

/// Whether the workload is edited, or ran before and has more pods waiting now. `before` is the keys of the owners of
/// the pods that ran, and the pods that waited.
fn is_due_to_edit(world: &World, now: &Unplaced, edits: &[Edit], before: (&BTreeSet<&str>, &[Unplaced])) -> bool {
    let (running, waited) = before;
    let ran = |it: &Workload| it.status.children.iter().chain([&now.key]).any(|key| running.contains(&**key));
    edits.iter().any(|edit| edit.object == now.workload)
        || (world.workloads.get(&now.key).is_some_and(ran)
            && waited.iter().all(|it| it.key != now.key || it.pods < now.pods))
}
