//! What a user, the cloud or a failing cluster does in a story.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tenon_cluster::PLANNED_PODS;
use tokio_util::sync::CancellationToken;

use super::{Story, requirements};
use crate::engine::api;
use crate::engine::call::{Answer, Call};
use crate::engine::injector::{Fault, Interception};
use crate::engine::kubernetes::{CSI_DRIVER, CSI_ZONE};
use crate::engine::object::Object;
use crate::engine::replicas::Deployment;
use crate::engine::store::{Kind, Store};
use crate::engine::workload::Workload;
use crate::engine::world::World;
use crate::seeds::setup::MAIN_POOL;

impl Story {
    /// For what has no method of its own, such as `world.cloud` and `world.control_plane`.
    pub fn change<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        self.trial.act(act)
    }

    fn act(&self, what: String, act: impl FnOnce(&mut World) -> bool) {
        let is_done = self.change(|world| {
            world.note(format_args!("user: {what}"));
            act(world)
        });
        assert!(is_done, "the user cannot do this: {what}");
    }

    /// The name must be free.
    pub fn create(&self, kind: Kind, object: Value) {
        self.act(format!("creates {object}"), |world| world.store.create(kind, object).is_some());
    }

    /// With a merge patch, which may reach the status too.
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) {
        self.act(format!("patches {kind:?} {name} with {patch}"), |world| {
            world.store.update(kind, name, |object| json_patch::merge(object, &patch)).is_some()
        });
    }

    /// Sets one annotation.
    pub fn annotate(&self, kind: Kind, name: &str, key: &str, value: &str) {
        self.patch(kind, name, json!({"metadata": {"annotations": {key: value}}}));
    }

    /// As `kubectl delete --wait=false` does.
    pub fn delete(&self, kind: Kind, name: &str) {
        self.act(format!("deletes {kind:?} {name}"), |world| world.store.delete(kind, name, None).is_some());
    }

    /// Patches the spec of the pool `main`.
    pub fn edit_pool(&self, spec: Value) {
        self.patch(Kind::Pool, MAIN_POOL, json!({"spec": spec}));
    }

    /// Sets its `consolidateAfter` to 0.
    pub fn consolidate(&self) {
        self.edit_pool(json!({"disruption": {"consolidateAfter": "0s"}}));
    }

    /// Sets the instance types that it may launch.
    pub fn allow_types(&self, types: &[&str]) {
        self.edit_pool(json!({"template": {"spec": {"requirements": requirements(types)}}}));
    }

    /// Edits a label of its template, so that all its nodes drift.
    pub fn drift(&self) {
        let edition = self.read(|world| world.store.version).to_string();
        self.edit_pool(json!({"template": {"metadata": {"labels": {"edition": edition}}}}));
    }

    /// Makes a Node look as if another controller had launched it.
    pub fn disown(&self, node: &str) {
        self.patch(Kind::Claim, self.claim_of(node).name(), json!({"metadata": {"annotations": {PLANNED_PODS: null}}}));
    }

    /// Takes a taint off every Node.
    pub fn untaint_nodes(&self, key: &str) {
        self.act(format!("lifts the taint {key}"), |world| {
            let nodes = world.store.names(Kind::Node, |node| node.has_taint(key));
            nodes.iter().for_each(|name| _ = world.store.update(Kind::Node, name, |node| node.remove_taint(key)));
            !nodes.is_empty()
        });
    }

    /// Its pods are created within a second.
    pub fn deploy(&self, workload: Workload) {
        self.act(format!("deploys {} of {}", workload.replicas, workload.name), |world| {
            world.workloads.push(workload);
            true
        });
    }

    /// Deploys, and waits until all its pods run.
    #[track_caller]
    pub fn run(&self, workload: Workload) {
        let (name, replicas) = (workload.name.clone(), workload.replicas);
        self.deploy(workload);
        self.until_running(&name, replicas);
    }

    /// The pods that it has stay as they are.
    pub fn edit_workload(&self, name: &str, edit: impl FnOnce(Workload) -> Workload) {
        self.act(format!("edits {name}"), |world| {
            world.workloads.edit(name).map(|it| *it = edit(it.clone())).is_some()
        });
    }

    /// Sets a workload's replicas.
    pub fn scale(&self, name: &str, replicas: usize) {
        self.edit_workload(name, |workload| Workload { replicas, ..workload });
    }

    /// A PersistentVolume in the first zone, and a claim of the same name that is bound to it. Starts the CSI driver.
    pub fn create_volume(&self, namespace: &str, name: &str) {
        self.change(|world| _ = world.control_plane.csi_driver_delay.get_or_insert_default());
        let term = json!({"matchExpressions": [{"key": CSI_ZONE, "operator": "In", "values": ["fake-1a"]}]});
        let spec = json!({
            "csi": {"driver": CSI_DRIVER, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        let metadata = json!({"name": name});
        self.create(
            Kind::Volume,
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}),
        );
        let claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": name, "storageClassName": ""},
            "status": {"phase": "Bound"},
        });
        self.create(Kind::Pvc, claim);
    }

    /// Another leads 4 to 19 s later.
    pub fn kill_controller(&self) {
        self.change(|_| self.trial.simulation.leader().unwrap().life.cancel());
    }

    /// The same, by SIGTERM.
    pub fn stop_controller(&self) {
        self.change(|_| self.trial.simulation.leader().unwrap().stop.cancel());
    }

    /// Kills it, and waits until one with other flags leads.
    #[track_caller]
    pub fn restart_controller(&self, configure: impl FnOnce(&mut Deployment)) {
        self.trial.simulation.edit_deployment(configure);
        let restarts = self.counters().restarts;
        self.kill_controller();
        self.until("another leads", || self.counters().restarts > restarts && self.trial.simulation.leader().is_some());
    }

    /// Kills it straight after this many more writes to the API server or the cloud.
    pub fn kill_controller_after(&self, writes: usize) {
        self.trial.faults().writes_until_crash = Some(writes);
    }

    /// In place of the odds that it had.
    pub fn set_odds(&self, fault: Fault, odds: f64) {
        let faults = &mut self.trial.faults();
        faults.odds.retain(|(other, _)| *other != fault);
        faults.odds.push((fault, odds));
    }

    /// Asks this about every request, in place of what was asked before.
    pub fn intercept(&self, ask: impl FnMut(&Call, &Store) -> Option<Interception> + Send + 'static) {
        self.trial.faults().interceptor = Some(Box::new(ask));
    }

    /// Every watch on the kind stays open and shows nothing.
    pub fn stall_watches(&self, kind: Kind, seconds: u64) {
        self.trial.stall_watches(kind, Duration::from_secs(seconds));
    }

    /// Every watch on the kind ends, and none can start.
    pub fn fail_watches(&self, kind: Kind, how: Interception, seconds: u64) {
        self.trial.fail_watches(kind, how, Duration::from_secs(seconds));
    }

    /// A request to the API server, which is recorded and judged as if the controller had made it.
    pub fn request(&self, method: Method, path: &str, body: Value) -> Answer {
        let call = Call { method, uri: path.parse().unwrap(), body };
        self.trial.simulation.change(|world| api::serve(world, &CancellationToken::new(), &call))
    }

    /// The same, to the Eviction API.
    pub fn evict(&self, pod: &str) -> Answer {
        let namespace = self.get(Kind::Pod, pod).namespace().to_owned();
        self.request(Method::POST, &format!("/api/v1/namespaces/{namespace}/pods/{pod}/eviction"), Value::Null)
    }
}
