//! `tenon simulate`, and the edits that `tenon plan` plays out.
#![cfg(test)]

mod buffers;
mod commitments;
#[cfg(test)]
#[path = "../common/mod.rs"]
mod common;
mod devices;
mod edits;
mod events;
mod refusals;
mod variants;
mod workloads;

use common::{Run, assert_has};
use serde_json::{Value, json};

/// A node of 4 cores costs $0.20 an hour on demand, and one of 16 costs $0.80.
const CATALOG: &str = include_str!("catalog.yaml");

/// Runs in a directory that has these files, and the catalog.
fn tenon(arguments: &str, files: &[(&str, String)]) -> Run {
    Run::with_files(arguments, &[&[("catalog.yaml", CATALOG.into())], files].concat())
}

/// With the objects in `in.json`, and the events in `events.json`. Nodes boot in 40 s.
fn simulate_with(flags: &str, objects: &[Value], events: &Value, more: &[(&str, String)]) -> Run {
    let files = [&[("in.json", json!(objects).to_string()), ("events.json", format!("{events:#}"))], more].concat();
    let usual = "simulate -f in.json --events events.json --catalog catalog.yaml --fake-boot-time 40s";
    tenon(&format!("{usual} {flags}"), &files)
}

/// The JSON for one round of so many seconds.
#[track_caller]
fn simulate(objects: &[Value], seconds: u64, events: Value) -> Value {
    let run = simulate_with("-o json", objects, &json!({"seconds": seconds, "events": events}), &[]);
    assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
    run.json()
}

#[track_caller]
fn assert_within(figure: &Value, least: f64, most: f64) {
    assert!(figure.as_f64().is_some_and(|it| (least..=most).contains(&it)), "{figure} is not from {least} to {most}");
}

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn requiring(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// It launches nodes of 4 cores, of this capacity type.
fn pool_of(capacity_type: &str) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let requirements = [
        requiring("karpenter.sh/capacity-type", &[capacity_type]),
        requiring("node.kubernetes.io/instance-type", &["small"]),
    ];
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec})
}

fn pool() -> Value {
    pool_of("on-demand")
}

fn template(name: &str, cores: f64) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": cores}}});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

/// A Deployment, a StatefulSet or a DaemonSet.
fn workload(kind: &str, name: &str, replicas: Option<u32>, cores: f64) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, cores)});
    let spec = merged(spec, json!({"replicas": replicas}));
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn deployment(name: &str, replicas: u32, cores: f64) -> Value {
    workload("Deployment", name, Some(replicas), cores)
}
