//! What users and the cloud do while a seed runs.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tenon_api::names::annotation::{DO_NOT_DISRUPT, NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use tenon_cluster::{MOVE, PLANNED_PODS, REPLACES};
use tenon_manifests::ImageFlaw;
use tenon_model::keys;

use super::setup::{SPARE_POOL, STATIC_POOL};
use crate::engine::cloud::ZONES;
use crate::engine::injector::Interception;
use crate::engine::object::{Object, stamp, text};
use crate::engine::rng::Rng;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::engine::world::{LONGEST_DELAY, World};
use crate::rules::Violation;
use crate::trial::Trial;

const SECOND: Duration = Duration::from_secs(1);
const WATCHED: [Kind; 4] = [Kind::Pool, Kind::Claim, Kind::Node, Kind::Pod];

/// One thing that a user or the cloud does.
pub(super) fn play_one(trial: &Trial, rng: &mut Rng) -> Result<(), Violation> {
    match rng.number(0..=26) {
        0..=7 => act(trial, |world| scale(world, rng)),
        8..=9 => act(trial, |world| delete(world, Kind::Claim, rng)),
        10..=11 => act(trial, |world| delete(world, Kind::Node, rng)),
        12..=14 => act(trial, |world| edit(world, rng)),
        15..=18 => upset_cloud(trial, rng),
        19 => {
            let kind = rng.among(WATCHED);
            trial.stall_watches(kind, rng.millis(10_000..=120_000));
            act(trial, |_| Some(format!("finds every {kind:?} watch stalled")));
        }
        20 => {
            trial.note_fault(Duration::ZERO);
            act(trial, |_| {
                trial.simulation.leader().map(|leader| leader.stop.cancel()).map(|()| "stops the leader".into())
            });
        }
        21..=23 => during_a_move(trial, rng, |rng| act(trial, |world| scale_up(world, rng)))?,
        24 => during_a_move(trial, rng, |rng| act(trial, |world| protect(world, rng)))?,
        25 => during_a_move(trial, rng, |rng| fail_watches(trial, rng))?,
        _ => take_over(trial)?,
    }
    Ok(())
}

/// Gives a Node a fault that is due for repair within a minute.
pub(super) fn break_node(trial: &Trial, rng: &mut Rng) {
    act(trial, |world| {
        let name = rng.pick(world.store.all(Kind::Node))?.name().to_owned();
        let since = stamp(world.clock.now() - Duration::from_mins(29) - rng.millis(0..=120_000));
        let condition = json!({"type": "KernelReady", "status": "False", "lastTransitionTime": since});
        world.store.update(Kind::Node, &name, |node| node.set_condition(condition));
        Some(format!("finds the kernel of {name} broken since {since}"))
    });
}

fn act(trial: &Trial, deed: impl FnOnce(&mut World) -> Option<String>) {
    trial.act(|world| deed(world).into_iter().for_each(|deed| world.note(format_args!("user: {deed}"))));
}

/// Gives the controller cause for a move, unless one is under way, and plays an event a little after it has begun.
fn during_a_move(trial: &Trial, rng: &mut Rng, event: impl FnOnce(&mut Rng)) -> Result<(), Violation> {
    let has_move = || {
        trial
            .simulation
            .read(|world| world.store.all(Kind::Claim).any(|it| !it.annotation(MOVE).is_empty() && !it.is_deleting()))
    };
    let (cause, delay) = (&mut Rng::new(rng.seed()), rng.among([1_000, 5_000, 30_000]));
    if !has_move() {
        act(trial, |world| if cause.happens(0.5) { scale(world, cause) } else { edit(world, cause) });
    }
    (0..60).take_while(|_| !has_move()).try_for_each(|_| trial.pass(SECOND))?;
    trial.pass(rng.millis(0..=delay))?;
    event(rng);
    Ok(())
}

fn any_workload<'a>(world: &'a mut World, rng: &mut Rng) -> Option<&'a mut Workload> {
    let key = rng.pick(world.workloads.iter().filter(|it| it.owner != Owner::DaemonSet && it.parent.is_none()))?.key();
    world.workloads.edit(&key)
}

fn scale_up(world: &mut World, rng: &mut Rng) -> Option<String> {
    let workload = any_workload(world, rng)?;
    workload.replicas += rng.number(1..=3);
    Some(format!("scales {} up to {}", workload.name, workload.replicas))
}

/// Annotates a pod, on a node that is about to go if there is one.
fn protect(world: &mut World, rng: &mut Rng) -> Option<String> {
    let is_leaving =
        |node: &str| world.store.get(Kind::Node, node).is_some_and(|it| it.has_taint(keys::DISRUPTED_TAINT));
    let pods = world.store.pods().filter(|pod| pod.is_healthy() && !pod.is_daemon);
    let name = rng.pick(pods.clone().filter(|pod| is_leaving(&pod.node))).or_else(|| rng.pick(pods))?.name.clone();
    world.store.update(Kind::Pod, &name, |pod| pod["metadata"]["annotations"][DO_NOT_DISRUPT] = "true".into());
    Some(format!("annotates pod {name} {DO_NOT_DISRUPT}"))
}

/// For less than the 5 minutes after which the liveness probe fails.
fn fail_watches(trial: &Trial, rng: &mut Rng) {
    let refused = |code| Interception::Refused(code);
    let how =
        rng.among([refused(StatusCode::SERVICE_UNAVAILABLE), refused(StatusCode::FORBIDDEN), Interception::Hangs]);
    let (kind, time) = (rng.among(WATCHED), rng.millis(60_000..=200_000));
    if trial.faults().outage.is_none() {
        trial.fail_watches(kind, how, time);
        act(trial, |_| Some(format!("finds that every {kind:?} watch ends, and then {how:?}, for {time:?}")));
    }
}

/// The leader dies, and the next one finds the claims as Karpenter leaves them after a new image.
fn take_over(trial: &Trial) -> Result<(), Violation> {
    let Some(leader) = trial.simulation.leader() else { return Ok(()) };
    trial.note_fault(Duration::ZERO);
    trial.act(|_| leader.life.cancel());
    trial.pass(LONGEST_DELAY)?;
    act(trial, |world| {
        world.cloud.image += 1;
        leave_as_karpenter_would(world);
        Some("takes over from Karpenter, with a new image".into())
    });
    Ok(())
}

/// Rewrites the pools, and the claims that are at rest, with Karpenter's hashes and its view of their drift.
pub(crate) fn leave_as_karpenter_would(world: &mut World) {
    let hash =
        |edition: &Value| json!({NODE_POOL_HASH: text(edition), NODE_POOL_HASH_VERSION: "v3", PLANNED_PODS: null});
    let edition = |pool: &Value| pool["spec"]["template"]["metadata"]["labels"]["edition"].clone();
    let is_at_rest = |it: &Value| it.is("Initialized") && !it.is_deleting() && it.annotation(MOVE).is_empty();
    let replaces_nothing =
        |it: &Value| it.annotation(REPLACES).split(',').all(|old| world.store.get(Kind::Claim, old).is_none());
    for name in world.store.names(Kind::Claim, |claim| is_at_rest(claim) && replaces_nothing(claim)) {
        let pool =
            world.store.get(Kind::Claim, &name).and_then(|it| world.store.get(Kind::Pool, it.label(keys::NODE_POOL)));
        let (wanted, image, now) = (pool.map(edition), world.cloud.image_id(), stamp(world.clock.now()));
        world.store.update(Kind::Claim, &name, |claim| {
            let own = claim["metadata"]["labels"]["edition"].clone();
            json_patch::merge(&mut claim["metadata"]["annotations"], &hash(&own));
            let has_old_image = claim["status"]["imageID"] != image;
            if let Some(reason) = if wanted == Some(own) { has_old_image.then_some("AMIDrift") } else { Some("NodePoolDrifted") } {
                claim.set_condition(json!({"type": "Drifted", "status": "True", "reason": reason, "message": reason, "lastTransitionTime": now}));
            }
        });
    }
    for name in world.store.names(Kind::Pool, |_| true) {
        world.store.update(Kind::Pool, &name, |pool| {
            let annotations = hash(&edition(pool));
            json_patch::merge(&mut pool["metadata"]["annotations"], &annotations);
        });
    }
}

fn scale(world: &mut World, rng: &mut Rng) -> Option<String> {
    let workload = any_workload(world, rng)?;
    let most = if workload.replicas > 20 {
        200
    } else if workload.template["spec"]["affinity"].is_null() {
        7
    } else {
        4
    };
    workload.replicas = rng.number(0..=most);
    Some(format!("scales {} to {}", workload.name, workload.replicas))
}

pub(crate) fn delete(world: &mut World, kind: Kind, rng: &mut Rng) -> Option<String> {
    let name = rng.pick(world.store.names(kind, |object| !object.is_deleting()))?;
    world.store.delete(kind, &name, None);
    Some(format!("deletes {kind:?} {name}"))
}

fn edit(world: &mut World, rng: &mut Rng) -> Option<String> {
    let name = rng.pick(world.store.names(Kind::Pool, |_| true))?;
    if name == STATIC_POOL && rng.happens(0.6) {
        let replicas = rng.number(0..=3);
        world.store.update(Kind::Pool, &name, |pool| pool["spec"]["replicas"] = replicas.into());
        return Some(format!("scales NodePool {name} to {replicas}"));
    }
    if name == SPARE_POOL && rng.happens(0.3) {
        world.store.delete(Kind::Pool, &name, None);
        return Some(format!("deletes NodePool {name}"));
    }
    let edition = world.store.version.to_string();
    world
        .store
        .update(Kind::Pool, &name, |it| it["spec"]["template"]["metadata"]["labels"]["edition"] = edition.into());
    Some(format!("edits the template of NodePool {name}"))
}

fn upset_cloud(trial: &Trial, rng: &mut Rng) {
    let instances = || trial.simulation.read(|world| world.cloud.running().count());
    let before = instances();
    act(trial, |world| change_cloud(world, rng));
    if instances() < before {
        trial.note_fault(Duration::ZERO);
    }
}

fn change_cloud(world: &mut World, rng: &mut Rng) -> Option<String> {
    Some(match rng.number(0..=7) {
        0..=1 => {
            let id = rng.pick(world.cloud.running())?.instance.provider_id.clone();
            world.cloud.shut_down(&id, Duration::from_secs(rng.among([0, 4, 20])));
            format!("loses instance {id}")
        }
        2..=3 => {
            let zones = &ZONES[rng.number(0..=2)..];
            world.cloud.sold_out.extend(zones.iter().map(|zone| (*zone).into()));
            format!("finds {zones:?} sold out")
        }
        4 => {
            world.cloud.restock();
            "finds all zones in stock".into()
        }
        5 => {
            world.cloud.is_class_ready ^= true;
            format!("finds the NodeClass ready: {}", world.cloud.is_class_ready)
        }
        _ => {
            let flaw = rng.among([None, None, Some(ImageFlaw::PodsNeverReady), Some(ImageFlaw::NodesNeverReady)]);
            world.cloud.publish_image(flaw);
            format!("publishes a new image, with the flaw {flaw:?}")
        }
    })
}
