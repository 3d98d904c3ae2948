//! Launches and terminates.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tenon_api::{NodeClaim, rollout};
use tenon_cloudprovider::{Instance, LaunchError, PoolOverlays, Termination};
use tenon_manifests::ImageFlaw;
use tenon_model::keys;
use tokio::time::Instant;

use crate::engine::cloud::Machine;
use crate::engine::history::Step;
use crate::engine::injector::Fault;
use crate::engine::world::World;

/// One image serves every type.
pub(super) const IMAGE_VARIANT: &str = "any";
/// A token is honoured for this long after its instance has gone.
const TOKEN_MEMORY: Duration = Duration::from_secs(20 * 60);

/// A repeated launch gives the first one's instance, even if that has gone.
pub(super) fn launch(
    world: &mut World,
    token: &str,
    place: usize,
    claim: &NodeClaim,
    overlays: &PoolOverlays,
) -> Result<Instance, LaunchError> {
    let World { cloud, rng, .. } = world;
    cloud.machines.retain(|_, machine| machine.gone_at.is_none_or(|end| end.elapsed() < TOKEN_MEMORY));
    let is_repeat = |machine: &&Machine| machine.instance.token.as_deref() == Some(token) && machine.place == place;
    if let Some(machine) = cloud.machines.values().find(is_repeat) {
        return Ok(machine.describe());
    }
    if !cloud.is_class_ready {
        return Err(LaunchError::NodeClassNotReady("it is out of order".into()));
    }
    // As with spot capacity, any option may be the one that is launched.
    let options = cloud.options_in_stock(claim, overlays);
    let choice = if rng.happens(cloud.any_option_odds) { rng.pick(options) } else { options.into_iter().next() };
    let (kind, offering) = choice.ok_or_else(|| LaunchError::InsufficientCapacity("all is sold out".into()))?;

    let [name, uid] = [&claim.metadata.name, &claim.metadata.uid].map(|text| text.as_deref().unwrap_or_default());
    if world.cloud.options(claim, overlays).iter().flatten().any(|(_, other)| other.price < offering.price) {
        world.publish(Step::DearerOption);
    }
    world.publish(Step::Launch(name, uid));
    world.counters.launches += 1;
    let mut provider_id = format!("i-{}", world.counters.launches);
    // A node that was there from the start may have any name.
    while world.cloud.machines.contains_key(&provider_id) {
        provider_id += "a";
    }
    let good_image = rollout::images_of(claim).remove(IMAGE_VARIANT);
    let instance = Instance {
        provider_id,
        claim: Some(name.into()),
        token: Some(token.into()),
        image_id: good_image.unwrap_or_else(|| world.cloud.image_id_of(&claim.spec.node_class_ref)),
        labels: kind.node_labels(&offering),
        annotations: BTreeMap::new(),
        capacity: kind.capacity.clone(),
        allocatable: kind.allocatable.clone(),
        launched_at: world.clock.now(),
        terminating: false,
    };
    let machine =
        boot(world, Machine { place, ..Machine::running(instance.clone(), uid, Some((&kind, &offering))) }, claim);
    world.note(format_args!(
        "cloud: {} is a {} in {} for {name}, token {token}",
        instance.provider_id, kind.name, offering.zone
    ));
    world.cloud.add_launched(machine);
    world.store.wake_controllers.notify_one();
    Ok(instance)
}

fn boot(world: &mut World, mut machine: Machine, claim: &NodeClaim) -> Machine {
    let unregistered = json!({"key": keys::UNREGISTERED_TAINT, "effect": "NoExecute"});
    let taints: Vec<_> = claim.spec.taints.iter().flatten().map(|taint| json!(taint)).chain([unregistered]).collect();
    let class = world.cloud.classes.get(&claim.spec.node_class_ref);
    let gained = class.and_then(|class| class.gained_labels.get(claim.metadata.labels.as_ref()?.get(keys::NODE_POOL)?));
    let mut labels = gained.cloned().unwrap_or_default();
    json_patch::merge(&mut labels, &json!(claim.metadata.labels));
    // EC2 names the claim in a second call, which may never be made.
    if world.strikes(Fault::LostCloudReply) {
        machine.instance.claim = None;
    }
    let (fails, is_late) = (world.strikes(Fault::FailedBoot), world.strikes(Fault::CloudError));
    let fails = fails || world.cloud.flaw_of(&machine) == Some(ImageFlaw::NodesNeverReady);
    let (now, World { rng, cloud, .. }) = (Instant::now(), world);
    let registers_at = now + rng.millis(cloud.boot_millis.clone());
    Machine {
        user_data: json!({"labels": labels, "taints": taints, "startupTaints": claim.spec.startup_taints}),
        listed_at: now + rng.millis(0..=if is_late { 20_000 } else { 0 }),
        registers_at: (!fails || rng.happens(0.5)).then_some(registers_at),
        ready_at: (!fails)
            .then(|| registers_at + rng.millis(0..=cloud.boot_millis.end() * cloud.readiness_percent / 100)),
        ..machine
    }
}

pub(super) fn terminate(world: &mut World, provider_id: &str) -> Termination {
    if world.cloud.machines.get(provider_id).is_some_and(Machine::is_running) {
        world.note(format_args!("cloud: {provider_id} is terminated"));
        world.publish(Step::Terminate(provider_id));
        world.cloud.shut_down(provider_id, Duration::from_secs(world.rng.among(world.cloud.shutdown_seconds)));
        world.store.wake_controllers.notify_one();
    }
    if world.cloud.machines.get(provider_id).is_some_and(Machine::exists) {
        Termination::InProgress
    } else {
        Termination::Gone
    }
}
