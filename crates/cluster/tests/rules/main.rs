//! The rules by which Kubernetes objects become a snapshot.
#![cfg(test)]

mod caps;
mod changes;
mod claims;
mod disruption;
mod expected;
mod learnt;
mod nodes;
mod observe;
mod pods;
mod requests;
mod scheduler_progress;
mod volumes;

use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_cluster::{Cluster, Indexed, Source};
use tenon_model::{CapacityType, Catalog, InstanceType, Offering, PodShape, Price, Resources, Snapshot};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const DELETED: &str = "deletionTimestamp: '1970-01-01T00:00:00Z'";
const CLASS: &str = "nodeClassRef: {group: example.com, kind: Class, name: default}";

/// Two amd64 types, each sold on demand in zones `a` and `b`.
static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let offering = |zone: &str| Offering {
        zone: zone.into(),
        capacity_type: CapacityType::OnDemand,
        price: Price::ZERO,
        adjustments: Default::default(),
        available: true,
        reservation: None,
        labels: Default::default(),
    };
    let types = [("small", "cpu=2 memory=16Gi", 8), ("large", "cpu=8 memory=8Gi", 24)];
    Arc::new(Catalog::new(types.map(|(name, size, volumes)| InstanceType {
        name: name.into(),
        labels: [("kubernetes.io/arch", "amd64")].into_iter().collect(),
        capacity: amounts(size),
        allocatable: amounts(size),
        volume_limits: [("disk".into(), volumes)].into(),
        devices: Vec::new(),
        memory_is_estimated: false,
        is_accelerated: false,
        is_metal: false,
        overlaid: Default::default(),
        offerings: vec![offering("a"), offering("b")],
    })))
});

/// Reads `cpu=1 memory=2Gi`.
fn amounts(text: &str) -> Resources {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, amount)| (name, amount.parse().unwrap())).collect()
}

/// An object made of YAML flow maps, written without their braces. Later ones are merged into earlier ones.
fn object<K: DeserializeOwned>(layers: &[&str]) -> K {
    fn merge(base: &mut Value, layer: Value) {
        match (base, layer) {
            (Value::Object(base), Value::Object(layer)) => {
                layer.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
            }
            (base, layer) => *base = layer,
        }
    }
    let mut object = json!({});
    for layer in layers {
        let text = format!("{{{}}}", layer.replace('\n', " "));
        merge(&mut object, serde_saphyr::from_str(&text).unwrap_or_else(|error| panic!("{text}: {error}")));
    }
    serde_json::from_value(object).unwrap()
}

fn named<K: DeserializeOwned>(name: &str, rest: &str) -> K {
    object(&[&format!("metadata: {{name: {name}}}"), rest])
}

/// A pod that asks for one core, and that kube-scheduler has found no node for.
fn pod(name: &str, rest: &str) -> Pod {
    let usual = "spec: {containers: [{name: main, resources: {requests: {cpu: '1'}}}]},
        status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}";
    object(&[&format!("metadata: {{name: {name}, uid: {name}}}"), usual, rest])
}

/// The same pod, running on node `node`.
fn bound(name: &str, rest: &str) -> Pod {
    let mut pod = pod(name, rest);
    pod.spec.as_mut().unwrap().node_name = Some("node".into());
    pod
}

/// The Node `node`, with four cores and the provider ID `id`.
fn node(rest: &str) -> Node {
    object(&["metadata: {name: node}, spec: {providerID: id}, status: {allocatable: {cpu: '4'}}", rest])
}

fn owned_by(kind: &str) -> String {
    format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: owner, uid: u, controller: true}}]")
}

struct World(Cluster);

impl World {
    fn live() -> Self {
        Self(Cluster::new(Source::Live))
    }

    fn files() -> Self {
        Self(Cluster::new(Source::Files))
    }

    #[track_caller]
    fn add(&mut self, object: impl Indexed) -> &mut Self {
        self.0.apply(&object).unwrap();
        self
    }

    fn snapshot_after(&mut self, seconds: i64) -> Snapshot {
        self.0.snapshot(NOW + SignedDuration::from_secs(seconds), |_| Some(CATALOG.clone()))
    }

    fn snapshot(&mut self) -> Snapshot {
        self.snapshot_after(0)
    }

    fn pending(&mut self) -> Vec<String> {
        self.snapshot().pending.iter().map(|pod| pod.name.to_string()).collect()
    }

    #[track_caller]
    fn only_node(&mut self) -> Arc<tenon_model::Node> {
        let [node] = self.snapshot().nodes.try_into().unwrap();
        node
    }

    #[track_caller]
    fn only_reason(&mut self) -> String {
        let [ignored] = self.snapshot().ignored.try_into().unwrap();
        ignored.reason.to_string()
    }

    #[track_caller]
    fn shape(&mut self, rest: &str) -> Arc<PodShape> {
        self.add(pod("p", rest)).snapshot().pending[0].profile.shape.clone()
    }
}

fn taint_keys(node: &tenon_model::Node) -> Vec<&str> {
    node.taints.iter().map(|taint| &*taint.key).collect()
}
