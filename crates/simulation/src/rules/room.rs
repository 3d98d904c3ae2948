//! What a node has room for, worked out plainly and apart from the engine's scheduler.
//!
//! A pod's anti-affinity always selects its own workload, by host name.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::engine::object::{Object, amounts, entries, millis};
use crate::engine::store::{Kind, PodSummary, Store};

/// What a pod takes up.
#[derive(Clone)]
pub(super) struct Footprint {
    app: String,
    /// Thousandths of cores and of bytes.
    requests: [i64; 2],
}

impl Footprint {
    pub(super) fn of(pod: &Value) -> Self {
        Self { app: pod.label("app").into(), requests: amounts(&pod["spec"]["containers"][0]["resources"]["requests"]) }
    }

    pub(super) fn of_stored<'a>(store: &Store, pods: impl Iterator<Item = &'a PodSummary>) -> Vec<Self> {
        pods.filter_map(|pod| store.get(Kind::Pod, &pod.key)).map(Self::of).collect()
    }
}

pub(super) struct Room<'a> {
    node: &'a Value,
    /// Thousandths of cores and of bytes.
    free: [i64; 2],
    free_slots: i64,
    apps: BTreeSet<String>,
}

impl<'a> Room<'a> {
    /// A launched claim does as well as a Node.
    pub(super) fn on(node: &'a Value, pods: &[Footprint]) -> Self {
        let list = &node["status"]["allocatable"];
        let mut room =
            Self { node, free: amounts(list), free_slots: millis(&list["pods"]) / 1000, apps: BTreeSet::new() };
        pods.iter().for_each(|pod| room.add(pod));
        room
    }

    fn add(&mut self, pod: &Footprint) {
        self.free = [0, 1].map(|index| self.free[index] - pod.requests[index]);
        self.free_slots -= 1;
        self.apps.insert(pod.app.clone());
    }

    /// But for taints, volumes and spread.
    pub(super) fn fits(&self, pod: &Value) -> bool {
        let Footprint { app, requests } = Footprint::of(pod);
        self.free_slots > 0
            && requests.iter().zip(self.free).all(|(wanted, free)| *wanted <= free)
            && entries(&pod["spec"]["nodeSelector"]).all(|(key, value)| value == self.node.label(key))
            && (pod["spec"]["affinity"].is_null() || !self.apps.contains(&app))
    }

    /// How many such pods it could take.
    pub(super) fn places(mut self, pod: &Value) -> usize {
        let footprint = Footprint::of(pod);
        std::iter::from_fn(|| self.fits(pod).then(|| self.add(&footprint))).count()
    }
}
