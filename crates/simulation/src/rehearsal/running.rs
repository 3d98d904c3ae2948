//! Takes the input's pods into the engine, and works out the workloads that keep them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_manifests::{Objects, WorkloadManifest};
use tenon_model::Selector;
use tenon_model::keys::{POD_TEMPLATE_HASH, ROLLOUT_TEMPLATE_HASH};

use super::input::Timing;
use super::templates;
use crate::engine::object::{LabelsOf, Object, items, key, owner_key, stamp, text};
use crate::engine::store::{Kind, REVISION};
use crate::engine::workload::{Owner, PodTimes, Workload};
use crate::engine::world::World;

/// The template of each workload's ReplicaSet or StatefulSet, where the input has that, by the workload's key.
pub(super) type Declared = BTreeMap<String, Value>;

/// A workload's kind, namespace and name.
type Name<'a> = [&'a str; 3];

fn controller(pod: &Value) -> Option<&Value> {
    let references = items(&pod["metadata"]["ownerReferences"]);
    let is_built_in = |it: &&Value| Owner::named(text(&it["kind"])) != Owner::Other || it["kind"] == "Node";
    references.iter().find(|it| it["controller"] == true).or(references.iter().find(is_built_in))
}

/// The Nodes must be there. A pod that has ended, is stopping or is on no known Node is left out.
pub(super) fn install(world: &mut World, objects: &Objects, timing: Timing) -> Declared {
    let of_kind = |kinds: &'static [&str]| {
        objects.stored.iter().map(|it| &it.object).filter(|it| kinds.contains(&text(&it["kind"])))
    };
    let controllers: BTreeMap<_, _> = of_kind(&["ReplicaSet", "StatefulSet"])
        .map(|it| ([text(&it["kind"]), it.namespace(), it.name()], it))
        .collect();
    let claimants: BTreeMap<Name<'_>, &WorkloadManifest> = (objects.workloads.iter())
        .flat_map(|it| it.owners.iter().map(move |[kind, name]| ([&**kind, &it.namespace, name], it)))
        .collect();
    let mut groups = BTreeMap::<Option<Name<'_>>, Vec<&Value>>::new();
    for pod in of_kind(&["Pod"]) {
        let has_ended = ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"])) || pod.is_deleting();
        if !has_ended && (pod.node_name().is_empty() || world.store.get(Kind::Node, pod.node_name()).is_some()) {
            groups.entry(workload_of(pod, &claimants, objects)).or_default().push(pod);
        }
    }
    let mut declared = Declared::new();
    for (name, pods) in groups {
        let newest = pods.iter().max_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]));
        let Some((name, newest)) = name.zip(newest) else {
            pods.iter().for_each(|pod| add_pod(world, pod, None));
            continue;
        };
        let owner = controller(newest).unwrap_or(&Value::Null);
        let stored = controllers
            .get(&[text(&owner["kind"]), name[1], text(&owner["name"])])
            .filter(|it| !it["status"].is_null());
        declared.extend(stored.map(|it| (owner_key(name[0], name[1], name[2]), it["spec"]["template"].clone())));
        let keeper = add_workload(world, name, (newest, &pods), timing);
        pods.iter().for_each(|pod| add_pod(world, pod, Some(&keeper)));
    }
    declared
}

/// `None` for a pod that nothing would replace.
fn workload_of<'a>(
    pod: &'a Value,
    claimants: &BTreeMap<Name<'a>, &'a WorkloadManifest>,
    objects: &'a Objects,
) -> Option<Name<'a>> {
    let named = |it: &'a WorkloadManifest| [it.kind, &*it.namespace, &*it.name];
    let Some(owner) = controller(pod) else {
        let selects = |selector: &Selector| matches!(selector, Selector::Matching(it) if it.allow(&LabelsOf(pod)));
        let adopts = |it: &&WorkloadManifest| {
            it.namespace == pod.namespace()
                && it.owners.contains(&[String::new(), String::new()])
                && it.selector.as_ref().is_some_and(selects)
        };
        return claimants
            .contains_key(&["", pod.namespace(), ""])
            .then(|| objects.workloads.iter().find(adopts).map(named))?;
    };
    let own @ [kind, namespace, name] = [text(&owner["kind"]), pod.namespace(), text(&owner["name"])];
    let stem = |label: &&str| {
        Some(pod.label(label)).filter(|it| !it.is_empty()).and_then(|it| name.strip_suffix(it)?.strip_suffix('-'))
    };
    let deployment = [POD_TEMPLATE_HASH, ROLLOUT_TEMPLATE_HASH]
        .iter()
        .find_map(stem)
        .filter(|_| kind == "ReplicaSet")
        .map(|stem| ["Deployment", namespace, stem]);
    (kind != "Node").then(|| claimants.get(&own).copied().map(named).or(deployment).unwrap_or(own))
}

/// Returns the workload that is to own the pods: a Deployment's one ReplicaSet, or the workload itself.
fn add_workload(
    world: &mut World,
    [kind, namespace, name]: Name<'_>,
    (newest, pods): (&Value, &[&Value]),
    timing: Timing,
) -> Workload {
    let mut template = templates::of(newest);
    templates::prepare(&mut template, namespace);
    let mut workload = Workload::of(Owner::named(kind), name, template);
    let owner = controller(newest).unwrap_or(&Value::Null);
    let run = timing.job_run.filter(|_| workload.owner == Owner::Job);
    workload.times = PodTimes { start: timing.pod_start, stop: Some(timing.pod_stop), run };
    (workload.replicas, workload.revision) = (pods.len(), "running".into());
    match workload.owner {
        Owner::Other => workload.custom_kind = Some([text(&owner["apiVersion"]).into(), kind.into()]),
        // Each of its pods names its own node there.
        Owner::DaemonSet => json_patch::merge(&mut workload.template["spec"], &json!({"affinity": null})),
        Owner::StatefulSet => {
            let ordinals = pods.iter().filter_map(|pod| pod.name().rsplit_once('-')?.1.parse().ok());
            workload.strategy.first_ordinal = ordinals.min().unwrap_or(0);
            let template = |volume: &Value| {
                let claim = text(&volume["persistentVolumeClaim"]["claimName"]);
                let spec = &world.store.get(Kind::Pvc, &key(namespace, claim))?["spec"];
                let spec = json!({"accessModes": spec["accessModes"], "resources": spec["resources"], "storageClassName": spec["storageClassName"]});
                (claim == format!("{}-{}", text(&volume["name"]), newest.name()))
                    .then(|| json!({"metadata": {"name": volume["name"]}, "spec": spec}))
            };
            workload.claim_templates = items(&newest["spec"]["volumes"]).iter().filter_map(template).collect();
        }
        _ => {}
    }
    workload.status.scaled_to = workload.replicas;
    let set = (workload.owner == Owner::Deployment).then(|| Workload {
        replicas: workload.replicas,
        ..workload.child(Owner::ReplicaSet, text(&owner["name"]), &[])
    });
    let keeper = set.clone().unwrap_or_else(|| workload.clone());
    [Some(workload), set].into_iter().flatten().for_each(|workload| world.workloads.push(workload));
    keeper
}

/// One that is bound runs and is ready.
fn add_pod(world: &mut World, written: &Value, keeper: Option<&Workload>) {
    let mut pod = written.clone();
    templates::prepare(&mut pod, written.namespace());
    if let Some(keeper) = keeper {
        pod["metadata"]["ownerReferences"] = keeper.references();
        if matches!(keeper.owner, Owner::StatefulSet | Owner::DaemonSet) {
            pod["metadata"]["labels"][REVISION] = keeper.revision.as_str().into();
        }
    }
    let ready = json!({"type": "Ready", "status": "True"});
    let running = json!({"phase": "Running", "startTime": stamp(world.clock.now()), "conditions": [ready]});
    pod["status"] = if pod.node_name().is_empty() { json!({"phase": "Pending"}) } else { running };
    world.store.create(Kind::Pod, pod);
}
