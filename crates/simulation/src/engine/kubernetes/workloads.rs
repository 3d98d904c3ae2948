//! The objects of workloads, and the controller that each kind has.

use serde_json::json;
use tenon_runtime::between;
use tokio::time::Instant;

use super::alarm::{Alarms, Subject};
use super::{deployments, replica_sets, stateful_sets};
use crate::engine::object::key;
use crate::engine::store::{Kind, Store};
use crate::engine::workload::{Owner, Workload, count_set_by};
use crate::engine::world::World;

pub(super) fn sync(world: &mut World, key: &str, alarms: &mut Alarms) {
    match world.workloads.by_key.get(key).map(|workload| workload.owner) {
        Some(Owner::Deployment) => deployments::sync(world, key, alarms),
        Some(Owner::StatefulSet) => stateful_sets::sync(world, key, alarms),
        Some(Owner::CronJob) => _ = sync_cron_job(world, key, alarms),
        Some(Owner::ReplicaSet | Owner::Job | Owner::Other | Owner::None) => replica_sets::sync(world, key, alarms),
        Some(Owner::DaemonSet) | None => {}
    }
}

fn sync_cron_job(world: &mut World, key: &str, alarms: &mut Alarms) -> Option<()> {
    let (now, cron_job) = (world.clock.now(), world.workloads.by_key.get_mut(key)?);
    let runs = cron_job.runs.as_ref()?;
    let is_due = cron_job.status.next_run.is_some_and(|time| time <= now);
    if is_due || cron_job.status.next_run.is_none() {
        cron_job.status.next_run = runs.schedule.next_after(now);
        let wait = cron_job.status.next_run.map(|next| Instant::now() + between(now, next));
        alarms.has_come(wait, || Subject::Workload(key.into()));
    }
    let may_start = is_due && (runs.may_overlap || cron_job.status.children.is_empty());
    let job = may_start.then(|| cron_job.run(now.as_second().unsigned_abs() / 60))?;
    world.workloads.push(job);
    Some(())
}

/// Those of its objects that the autoscaler reads.
pub(super) fn write_objects(store: &mut Store, workload: &Workload) {
    let (namespace, key) = (workload.namespace(), key(workload.namespace(), &workload.name));
    if store.get(Kind::Namespace, namespace).is_none() {
        store
            .create(Kind::Namespace, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    }
    if let Some(kind) = workload.owner.stored_kind() {
        let mut object = workload.object();
        if let Some(known) = store.get(kind, &key) {
            object["metadata"] = known["metadata"].clone();
            if kind == Kind::Deployment && object["spec"]["replicas"] != known["spec"]["replicas"] {
                object["metadata"]["managedFields"] = count_set_by("user");
            }
            store.replace(kind, object);
        } else {
            store.restore(kind, object);
        }
    }
    if let Some(spec) = &workload.pdb {
        let metadata = json!({"name": workload.name, "namespace": namespace});
        let mut pdb =
            json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec});
        pdb["spec"]["selector"] = workload.selector();
        store.create(Kind::Pdb, pdb);
    }
}

/// A workload that was alone in a namespace of its own name takes that with it.
pub(super) fn delete_objects(world: &mut World, workload: &Workload) {
    let World { store, workloads, .. } = world;
    let (namespace, key) = (workload.namespace(), key(workload.namespace(), &workload.name));
    let pods: Vec<_> = store.pods_of(&workload.key()).map(|pod| pod.key.clone()).collect();
    pods.iter().for_each(|pod| _ = store.delete(Kind::Pod, pod, None));
    let kinds = workload.owner.stored_kind().into_iter().chain(workload.pdb.as_ref().map(|_| Kind::Pdb));
    kinds.for_each(|kind| store.remove(kind, &key));
    if namespace == workload.name && workloads.iter().all(|other| other.namespace() != namespace) {
        store.remove(Kind::Namespace, namespace);
    }
}
