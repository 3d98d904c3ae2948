//! What a story can look at: objects, Events, metrics and the controller's requests.

use std::time::Duration;

use serde_json::Value;
use tenon_model::keys;

use super::Story;
use crate::engine::history::{Counters, Request};
use crate::engine::object::{Object, text};
use crate::engine::store::{Kind, PodSummary};
use crate::engine::world::World;

impl Story {
    /// For what has no method of its own.
    pub fn read<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        self.trial.simulation.read(look)
    }

    /// Since the story began.
    pub fn now(&self) -> Duration {
        self.read(World::age)
    }

    /// How much has happened.
    pub fn counters(&self) -> Counters {
        self.read(|world| world.counters)
    }

    /// Null if there is none.
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.read(|world| world.store.get(kind, name).cloned().unwrap_or_default())
    }

    /// In the order of their names.
    pub fn all(&self, kind: Kind) -> Vec<Value> {
        self.read(|world| world.store.all(kind).cloned().collect())
    }

    /// In order.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        self.names_where(kind, |_| true)
    }

    /// Of those that are wanted.
    pub fn names_where(&self, kind: Kind, is_wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        self.read(|world| world.store.names(kind, is_wanted))
    }

    /// Null if the Node has none.
    pub fn claim_of(&self, node: &str) -> Value {
        self.read(|world| world.store.all(Kind::Claim).find(|it| it.provider_id() == node).cloned().unwrap_or_default())
    }

    /// The Nodes that have `karpenter.sh/disrupted`.
    pub fn tainted_nodes(&self) -> Vec<String> {
        self.names_where(Kind::Node, |node| node.has_taint(keys::DISRUPTED_TAINT))
    }

    /// The Node of a workload's first pod.
    pub fn node_of(&self, workload: &str) -> Value {
        self.get(Kind::Node, self.get(Kind::Pod, &self.pods(workload)[0]).node_name())
    }

    /// The provider IDs of those that run.
    pub fn instances(&self) -> Vec<String> {
        self.read(|world| world.cloud.running().map(|machine| machine.instance.provider_id.clone()).collect())
    }

    /// Whether an instance runs.
    pub fn has_instance(&self, provider_id: &str) -> bool {
        self.instances().iter().any(|id| id == provider_id)
    }

    /// The names of the pods that are wanted.
    pub fn pods_where(&self, is_wanted: impl Fn(&PodSummary) -> bool) -> Vec<String> {
        self.read(|world| world.store.pods().filter(|pod| is_wanted(pod)).map(|pod| pod.name.clone()).collect())
    }

    /// The names of a workload's pods, less those that are stopping.
    pub fn pods(&self, workload: &str) -> Vec<String> {
        self.pods_where(|pod| pod.app == workload && !pod.is_deleting)
    }

    /// The same for a Node, less daemons.
    pub fn pods_on(&self, node: &str) -> Vec<String> {
        self.pods_where(|pod| pod.node == node && !pod.is_deleting && !pod.is_daemon)
    }

    /// With those that are stopping.
    pub fn count_pods(&self, workload: &str) -> usize {
        self.read(|world| world.store.pods().filter(|pod| pod.app == workload).count())
    }

    /// How many of a workload's pods have started and are not stopping.
    pub fn running(&self, workload: &str) -> usize {
        self.read(|world| {
            world.store.pods().filter(|it| it.app == workload && it.has_started && !it.is_deleting).count()
        })
    }

    /// How many of those are Ready.
    pub fn ready(&self, workload: &str) -> usize {
        self.pods_where(|pod| pod.app == workload && pod.is_healthy()).len()
    }

    /// Waits as `until` does, and says how few Ready pods a workload had at any time meanwhile.
    #[track_caller]
    pub fn fewest_ready_until(&self, workload: &str, what: &str, mut has_happened: impl FnMut() -> bool) -> usize {
        let mut fewest = usize::MAX;
        self.until(what, || {
            fewest = fewest.min(self.ready(workload));
            has_happened()
        });
        fewest
    }

    /// The controller's, in order, whose action starts with this: `DELETE`, `PATCH nodes`, `POST pods/eviction`.
    pub fn requests(&self, action: &str) -> Vec<Request> {
        self.read(|world| world.requests.iter().filter(|it| it.action.starts_with(action)).cloned().collect())
    }

    /// The pods whose eviction was granted, in order.
    pub fn evicted(&self) -> Vec<String> {
        self.requests("POST pods/eviction").into_iter().filter(|it| it.code == 200).map(|it| it.name).collect()
    }

    /// Each as `OBJECT: MESSAGE`, in order.
    pub fn events(&self, reason: &str) -> Vec<String> {
        self.read(|world| {
            let events = world.requests.iter().filter(|it| it.action == "POST events" && it.body["reason"] == reason);
            events
                .map(|it| format!("{}: {}", text(&it.body["involvedObject"]["name"]), text(&it.body["message"])))
                .collect()
        })
    }

    /// Whether one of those has these words.
    pub fn has_event(&self, reason: &str, words: &str) -> bool {
        self.events(reason).iter().any(|event| event.contains(words))
    }

    /// The sum of the leader's series of this name that have these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let is_wanted = |series: &str| {
            series.split('{').next() == Some(name)
                && labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
        };
        let page = self.trial.simulation.metrics();
        let samples = page.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(series, _)| is_wanted(series));
        samples.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }
}
