//! Simulated kubelets. They know nothing of any cloud: whoever owns the machines switches them on and off.

mod heartbeats;
mod machine;
mod node;
mod pod_status;
mod pods;
mod registration;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::watcher;
use tenon_runtime::{TaskError, Tasks, lock};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::FakeError;
use crate::api_client::{ApiClient, watch_applied};
use crate::faults::PodFaults;
use crate::partial_object::PartialObject;
use heartbeats::HeartbeatPacer;
use machine::Controls;
pub use machine::Machine;
use pod_status::Host;

/// Any number of kubelets that share one client and two watches. Dropping it stops them and leaves their Nodes.
pub struct Kubelets {
    client: ApiClient,
    running: Mutex<HashMap<String, Arc<Controls>>>,
    pod_faults: Mutex<PodFaults>,
    pacer: Arc<HeartbeatPacer>,
    tasks: Tasks,
}

impl Kubelets {
    /// Kubelets for the cluster that `config` names, with no machines yet.
    pub fn new(config: kube::Config) -> Result<Self, FakeError> {
        ApiClient::new(config).map(Self::on)
    }

    pub(crate) fn on(client: ApiClient) -> Self {
        Self {
            client,
            running: Mutex::default(),
            pod_faults: Mutex::default(),
            pacer: Arc::default(),
            tasks: Tasks::default(),
        }
    }

    /// Boots a machine, unless one of that name is on. A Node that exists already is taken over, as after a restart.
    ///
    /// Like [`Self::power_off`], this must be called within a Tokio runtime.
    pub fn power_on(&self, machine: Machine) {
        let mut running = lock(&self.running);
        running.entry(machine.name.clone()).or_insert_with(|| {
            let controls = Arc::new(Controls {
                becomes_ready: machine.becomes_ready,
                pods_become_ready: machine.pods_become_ready,
                power_off: CancellationToken::new(),
                node_needs_repair: Notify::new(),
                pacer: self.pacer.clone(),
            });
            self.tasks.spawn("runs a kubelet", node::run(self.client.clone(), machine, controls.clone()));
            controls
        });
        self.pacer.set_kubelet_count(running.len());
    }

    /// Stops a machine. Its Node becomes NotReady or, if no finalizer holds it, is deleted, as a cloud controller
    /// manager would see to.
    pub fn power_off(&self, name: &str) {
        let mut running = lock(&self.running);
        match running.remove(name) {
            Some(controls) => controls.power_off.cancel(),
            None => self.tasks.spawn("retires a Node", node::retire(self.client.clone(), name.to_owned())),
        }
        self.pacer.set_kubelet_count(running.len());
    }

    /// Runs the pods of the machines that are on, and repairs their Nodes' status. It returns only if a kubelet has
    /// panicked.
    ///
    /// Pods are not remembered, so switch on the machines that already have some before calling this.
    pub async fn run(&self) -> TaskError {
        let next_step = |pod: &PartialObject<Pod>| {
            let Controls { becomes_ready, pods_become_ready, .. } = *self.controls(&pod.spec.node_name)?;
            let host = Host { is_ready: becomes_ready, pods_become_ready };
            Some(pod_status::next_step(pod, host, &lock(&self.pod_faults), Timestamp::now()))
        };
        let repair_nodes = async {
            let mut nodes = watch_applied(self.client.all::<PartialObject<Node>>(), watcher::Config::default());
            while let Some(seen) = nodes.next().await {
                if let Some(controls) = self.controls(seen.name())
                    && node::needs_repair(&seen, controls.becomes_ready)
                {
                    if seen.ready().is_none() {
                        self.pacer.note_missed();
                    }
                    controls.node_needs_repair.notify_one();
                }
            }
        };
        tokio::select! {
            error = self.tasks.failure() => error,
            _ = async { tokio::join!(pods::run(&self.client, next_step), repair_nodes) } => TaskError::Ended("watches for the kubelets"),
        }
    }

    pub(crate) fn set_pod_faults(&self, faults: PodFaults) {
        *lock(&self.pod_faults) = faults;
    }

    fn controls(&self, name: &str) -> Option<Arc<Controls>> {
        lock(&self.running).get(name).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_kubelet_that_panics_ends_the_run() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
        let kubelets = Kubelets::new(config).unwrap();
        kubelets.tasks.spawn("runs a kubelet", async { panic!("planted") });
        let outcome = tokio::time::timeout(Duration::from_secs(1), kubelets.run()).await;
        assert_eq!(outcome, Ok(TaskError::Panicked("runs a kubelet")));
    }
}
