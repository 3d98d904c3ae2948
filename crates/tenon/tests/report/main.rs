//! `tenon report`.
#![cfg(test)]

#[cfg(test)]
#[path = "../common/mod.rs"]
mod common;
mod groups;
mod savings;
mod sums;

use common::{Run, assert_has};
use serde_json::{Value, json};

/// CPU and memory each make half the price of `small` and `large`.
const CATALOG: &str = "\
instanceTypes:
- name: small
  allocatable: {cpu: 2, memory: 20Gi, pods: 50}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.1}, {zone: zone-a, capacityType: spot, price: 0.0371}]
- name: large
  allocatable: {cpu: 16, memory: 160Gi, pods: 50}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 1}, {zone: zone-a, capacityType: spot, price: 0.333333}]
- name: gpu
  allocatable: {cpu: 16, memory: 160Gi, pods: 50, nvidia.com/gpu: 4}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 10}]
";

fn tenon(arguments: &str, objects: &[Value]) -> Run {
    let files = [("in.json", json!(objects).to_string()), ("catalog.yaml", CATALOG.into())];
    Run::with_files(&format!("{arguments} -f in.json --catalog catalog.yaml"), &files)
}

#[track_caller]
fn report(flags: &str, objects: &[Value]) -> Value {
    tenon(&format!("report -o json {flags}"), objects).json()
}

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// It launches on demand.
fn pool(name: &str) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let requirements = json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]);
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

/// An on-demand node of the pool `default`.
fn node(name: &str, instance_type: &str) -> Value {
    let labels = json!({
        "karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand", "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": instance_type, "topology.kubernetes.io/zone": "zone-a",
    });
    let (cores, cards) = (if instance_type == "small" { 2 } else { 16 }, (instance_type == "gpu").then_some(4));
    let room = json!({"cpu": cores, "memory": format!("{}Gi", cores * 10), "pods": 50});
    let room = merged(room, json!({"nvidia.com/gpu": cards}));
    let status = json!({"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

/// A ReplicaSet's pod, whose name is given as `NAMESPACE/NAME`.
fn pod(name: &str, node: &str, requests: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    let metadata =
        json!({"namespace": namespace, "name": name, "labels": {"app": name}, "ownerReferences": owner("ReplicaSet")});
    let spec = json!({"nodeName": node, "containers": [{"name": "main", "resources": {"requests": requests}}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}})
}

fn owner(kind: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": "1", "controller": true}])
}

fn with_metadata(object: Value, field: &str, value: Value) -> Value {
    merged(object, json!({"metadata": {field: value}}))
}

fn commitment(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": name}, "spec": spec})
}

/// Each group as `NAME=COST`.
fn costs(report: &Value) -> Vec<String> {
    let groups = report["groups"].as_array().unwrap().iter();
    groups.map(|group| format!("{}={}", group["name"].as_str().unwrap(), group["costPerHour"])).collect()
}
