//! Whether a plan can be believed: the pods that it counts, the prices that it uses, and what it says it has left out.
#![cfg(test)]

mod advice;
mod caps;
mod catalogs;
mod commitments;
#[cfg(test)]
#[path = "../common/mod.rs"]
mod common;
mod demand;
mod explanations;
mod gates;
mod overlays;
mod pods;
mod prices;
mod static_pools;
mod storage;
mod zones;

use common::{Run, assert_has};
use serde_json::{Value, json};

/// Runs on the objects, with the catalog if it is not empty.
fn tenon(arguments: &str, objects: &[Value], catalog: &str) -> Run {
    let files = [("in.json", format!("{:#}", json!(objects))), ("catalog.yaml", catalog.into())];
    let catalog = if catalog.is_empty() { "" } else { "--catalog catalog.yaml" };
    Run::with_files(&format!("{arguments} -f in.json {catalog}"), &files)
}

/// Each requirement is a key and its values, separated by spaces.
fn pool(name: &str, requirements: &[(&str, &str)]) -> Value {
    let requirements = requirements.iter();
    let requirements = requirements
        .map(|(key, values)| json!({"key": key, "operator": "In", "values": Vec::from_iter(values.split(' '))}));
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": Vec::from_iter(requirements)}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}}}]});
    let spec = json!({"replicas": replicas, "template": {"spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn with_pod_field(mut workload: Value, field: &str, value: Value) -> Value {
    workload["spec"]["template"]["spec"][field] = value;
    workload
}

/// A node of the pool `default`.
fn node(name: &str, [instance_type, capacity_type, zone]: [&str; 3], cores: u32) -> Value {
    let labels = json!({
        "karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": capacity_type,
        "node.kubernetes.io/instance-type": instance_type, "topology.kubernetes.io/zone": zone,
    });
    let status = json!({"allocatable": {"cpu": cores, "memory": "32Gi", "pods": 50}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

/// One field of each claim.
fn of_claims(plan: &Value, field: &str) -> Vec<Value> {
    plan["nodeClaims"].as_array().unwrap().iter().map(|claim| claim[field].clone()).collect()
}
