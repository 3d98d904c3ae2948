//! Kubelets, and the controllers that notice when one has gone.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::resource_list;
use tenon_model::keys;
use tenon_runtime::between;
use tokio::time::Instant;

use super::alarm::{Alarms, Subject};
use crate::engine::cloud::Machine;
use crate::engine::history::Step;
use crate::engine::object::{Object, entries, items, stamp, text};
use crate::engine::store::{Kind, PodSummary, Store};
use crate::engine::workload::{PodTimes, Startup};
use crate::engine::world::World;

/// A startup taint that an agent lifts when the Node is Ready.
pub const STARTUP_TAINT: &str = "example.com/starting";
pub(super) const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
/// From an instance's end until the cloud controller manager deletes its Node.
const NOTICE: Duration = Duration::from_secs(45);

pub(super) fn sync_node(world: &mut World, name: &str, alarms: &mut Alarms) {
    let mut has_come = |time| alarms.has_come(time, || Subject::Machine(name.into()));
    let now = stamp(world.clock.now());
    let ready = |status| json!({"type": "Ready", "status": status, "lastTransitionTime": now});
    if let Some(machine) = world.cloud.machines.get_mut(name).filter(|it| it.is_running() && has_come(it.registers_at))
    {
        machine.registers_at = None;
        world.store.create(Kind::Node, node(machine, ready("False")));
        world.note(format_args!("kubelet: Node {name} is created"));
        world.publish(Step::Registered);
    }
    let World { store, cloud, control_plane, .. } = world;
    let Some(node) = store.get(Kind::Node, name) else { return };
    let (is_ready, is_deleting, is_cordoned) =
        (node.is("Ready"), node.is_deleting(), node["spec"]["unschedulable"] == true);

    // A cordon has a taint that follows it.
    if is_cordoned != node.has_taint(CORDON_TAINT) {
        store.update(Kind::Node, name, |node| {
            if is_cordoned { node.add_taint(CORDON_TAINT, "NoSchedule") } else { node.remove_taint(CORDON_TAINT) }
        });
    }
    let Some(machine) = cloud.machines.get(name) else { return };
    if machine.is_running() && !is_ready && has_come(machine.ready_at) {
        let of_agents =
            items(&machine.user_data["startupTaints"]).iter().filter(|_| control_plane.lifts_startup_taints);
        let lifted =
            of_agents.map(|taint| text(&taint["key"])).chain([NOT_READY_TAINT, UNREACHABLE_TAINT, STARTUP_TAINT]);
        store.update(Kind::Node, name, |node| {
            node.set_condition(ready("True"));
            lifted.for_each(|key| node.remove_taint(key));
        });
    } else if is_ready && (machine.ready_at.is_none() || has_come(machine.gone_at)) {
        mark_unreachable(store, name, &ready("Unknown"));
    } else if !is_deleting && !control_plane.keeps_dead_nodes && has_come(machine.gone_at.map(|end| end + NOTICE)) {
        store.delete(Kind::Node, name, None);
    }
}

fn mark_unreachable(store: &mut Store, node: &str, unknown: &Value) {
    store.update(Kind::Node, node, |node| {
        node.set_condition(unknown.clone());
        node.add_taint(UNREACHABLE_TAINT, "NoSchedule");
    });
    let ready: Vec<_> = store.pods_on(node).filter(|pod| pod.is_ready).map(|pod| pod.key.clone()).collect();
    for key in ready {
        store.change_pod(&key, |pod| pod.set_condition(json!({"type": "Ready", "status": "False"})));
    }
}

fn node(machine: &Machine, ready: Value) -> Value {
    let Machine { instance, user_data, .. } = machine;
    let mut labels: BTreeMap<&str, &str> = instance.labels.iter().map(|(key, value)| (&**key, &**value)).collect();
    labels.extend(entries(&user_data["labels"]).map(|(key, value)| (key, text(value))));
    labels.insert(keys::HOSTNAME, &instance.provider_id);
    let mut taints = [items(&user_data["taints"]), items(&user_data["startupTaints"])].concat();
    taints.push(json!({"key": NOT_READY_TAINT, "effect": "NoSchedule"}));
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": instance.provider_id, "labels": labels},
        "spec": {"providerID": instance.provider_id, "taints": taints},
        "status": {
            "capacity": resource_list(&instance.capacity),
            "allocatable": resource_list(&instance.allocatable),
            "conditions": [ready],
        },
    })
}

/// Starts a bound pod, makes it ready, finishes it or stops it. Without a kubelet, none of that happens.
pub(super) fn sync_pod(world: &mut World, key: &str, alarms: &mut Alarms) {
    let Some(pod) = world.store.pod(key).filter(|pod| pod.is_bound()).cloned() else { return };
    if world.store.get(Kind::Node, &pod.node).is_none() {
        return world.store.remove(Kind::Pod, key);
    }
    let Some(machine) = world.cloud.machines.get(&pod.node).filter(|it| it.is_running()) else { return };
    let mut has_come = |time| alarms.has_come(time, || Subject::Pod(key.into()));
    let owner = world.workloads.by_key.get(&pod.owner);
    let (startup, times) = owner.map_or((Startup::Ready, world.control_plane.pod_times), |it| (it.startup, it.times));
    if pod.is_deleting {
        if (machine.ready_at.is_some() || !pod.has_started) && has_come(stops_at(world, &pod, times)) {
            world.store.remove(Kind::Pod, key);
        }
        return;
    }
    if startup == Startup::NeverStarts || !has_come(machine.ready_at) {
        return;
    }
    let started_at = pod.started_at.unwrap_or_else(Instant::now);
    let can_be_ready = startup == Startup::Ready && world.cloud.flaw_of(machine).is_none();
    let becomes_ready = pod.ready_at.is_none() && can_be_ready && has_come(Some(started_at + times.start));
    if !pod.has_started || becomes_ready {
        let now = stamp(world.clock.now());
        world.store.change_pod(key, |object| {
            let status = if becomes_ready { "True" } else { "False" };
            object.set_condition(json!({"type": "Ready", "status": status, "lastTransitionTime": now}));
            if !pod.has_started {
                (object["status"]["phase"], object["status"]["startTime"]) = ("Running".into(), now);
            }
        });
    } else if has_come(times.run.map(|run| started_at + run)) {
        // A finished pod holds nothing, so it need not be kept.
        world.store.remove(Kind::Pod, key);
        if let Some(job) = world.workloads.edit(&pod.owner) {
            (job.status.succeeded, job.status.filled) = (job.status.succeeded + 1, job.status.filled.saturating_sub(1));
        }
    }
}

/// When its process ends, or is killed at the end of its grace period.
fn stops_at(world: &World, pod: &PodSummary, times: PodTimes) -> Option<Instant> {
    let deadline = text(&world.store.get(Kind::Pod, &pod.key)?["metadata"]["deletionTimestamp"]).parse().ok()?;
    let killed_at = Instant::now() + between(world.clock.now(), deadline);
    Some(pod.deleted_at.zip(times.stop).map_or(killed_at, |(deleted_at, stop)| killed_at.min(deleted_at + stop)))
}
