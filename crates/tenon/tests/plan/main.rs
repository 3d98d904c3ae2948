//! Whether a plan can be believed: the pods that it counts, the prices that it uses, and what it says it has left out.
#![cfg(test)]

mod advice;
mod caps;
mod catalogs;
mod commitments;
mod explanations;
mod overlays;
mod pods;
mod prices;
mod static_pools;
mod storage;
mod zones;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.stderr))
    }
}

/// Runs on the objects, with the catalog if it is not empty.
fn tenon(arguments: &str, objects: &[Value], catalog: &str) -> Run {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.json"), serde_json::to_vec_pretty(objects).unwrap()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.env_clear().current_dir(&directory).args(arguments.split_whitespace()).args(["-f", "in.json"]);
    if !catalog.is_empty() {
        fs::write(directory.path().join("catalog.yaml"), catalog).unwrap();
        command.args(["--catalog", "catalog.yaml"]);
    }
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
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
