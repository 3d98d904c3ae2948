//! How a workload stands.

use std::process::Command;

use serde_json::{Value, json};

use crate::{json, objects, run, text};

/// A pod of `web` or another workload, as a cluster has it.
pub(crate) fn pod(name: &str, (kind, owner): (&str, &str), node: Option<&str>, cpu: u32) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": owner, "uid": owner, "controller": true});
    let condition = match node {
        Some(_) => json!({"type": "Ready", "status": "True"}),
        None => json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}),
    };
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "uid": name, "labels": {"app": "web", "pod-template-hash": "7d4"}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]},
        "status": {"phase": if node.is_some() { "Running" } else { "Pending" }, "conditions": [condition]},
    })
}

#[test]
fn a_deployment_of_a_snapshot_says_what_runs_what_waits_and_what_is_drifted() {
    let drifted = json!({"type": "Drifted", "status": "True", "reason": "NodePoolDrifted", "message": "", "lastTransitionTime": "2026-01-05T11:00:00Z"});
    let case = json!({
        "replicas": 4, "pool": {"limits": {"cpu": 16}}, "claim": {"status": {"conditions": [drifted]}},
        "node": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "status": {"capacity": {"cpu": 16}}},
    });
    let mut objects = [vec![objects::header()], objects::running(&case)].concat();
    objects[2]["status"] = json!({"replicas": 3});
    let (web, other) = (("ReplicaSet", "web-7d4"), ("ReplicaSet", "web-api-7d4"));
    objects.extend([pod("a", web, Some("node-1"), 7), pod("b", web, Some("node-1"), 7), pod("c", web, None, 7)]);
    objects.push(pod("of-another", other, Some("node-1"), 1));

    let told = json("explain deploy web", &objects);
    assert_eq!((&told["wanted"], &told["running"], &told["nodes"][0]["pods"]), (&json!(4), &json!(2), &json!(2)));
    assert_eq!(
        (&told["waiting"][0]["state"], &told["waiting"][0]["pods"]),
        (&json!("Unschedulable"), &json!(["default/c"]))
    );
    let printed = text("explain deployment/web", &objects);
    for part in [
        "Deployment default/web runs 2 of 4 pods, on 1 node in 1 zone. Waiting: 1 pod, with no node for 1. Drifted: 1 node, 1 blocked.\n",
        "limit",
        "has yet to create 1 pod",
        "node-1 (NodePoolDrifted)\n    It stays because it has the annotation karpenter.sh/do-not-disrupt.",
    ] {
        assert!(printed.contains(part), "{part:?} is not in:\n{printed}");
    }
}

#[test]
fn a_workload_of_a_manifest_says_what_would_be_launched_for_it() {
    for (kind, subject) in [("Deployment", "deployment/db"), ("StatefulSet", "sts/default/db"), ("Job", "job db")] {
        let mut workload = objects::workload(kind, "db", &json!({}));
        if kind == "Job" {
            objects::merge(&mut workload, &json!({"apiVersion": "batch/v1", "spec": {"selector": null}}));
        }
        let told =
            json(&format!("explain {subject}"), &[objects::of(&json!({"replicas": 3})), vec![workload]].concat());
        assert_eq!((&told["wanted"], &told["waiting"][0]["pods"]), (&json!(1), &json!(["default/db-0"])), "{told}");
        assert!(told["waiting"][0]["reason"].as_str().unwrap().starts_with("NodePool default would launch"), "{told}");
    }
}

#[test]
fn a_job_is_known_by_its_pods_and_a_workload_without_any_by_its_object() {
    let mut objects = objects::running(&json!({}));
    objects[1]["spec"]["replicas"] = 0.into();
    objects.push(pod("sync-x", ("Job", "sync"), Some("node-1"), 1));
    assert_eq!(json("explain job/sync", &objects)["reason"], "runs 1 pod, on 1 node in 1 zone.");
    assert_eq!(json("explain deployment/web", &objects)["reason"], "runs 0 of 0 pods.");
}

#[test]
fn a_subject_that_is_not_there_is_an_error_with_a_hint() {
    for (subject, hint) in [
        ("deployment/shop/web", "deployment shop/web is not in the input"),
        ("deploy/we", "try deployment/default/web"),
        ("nodepool/main", "try nodepool/default"),
        ("node/gone", "`tenon history node/gone`"),
        ("service/web", "must be KIND/NAME"),
    ] {
        let output = run(&format!("explain {subject}"), &objects::running(&json!({})));
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && error.contains(hint), "{error}");
    }
}

#[test]
fn the_plug_in_has_kubectls_name_and_needs_no_files() {
    let said = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-tenon"));
        let output = command.env_clear().args(arguments.split(' ')).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(said("--help").contains("Usage: kubectl tenon <COMMAND>"));
    assert!(said("history --help").contains("Usage: kubectl tenon history"));
    for command in ["explain deploy web", "plan", "report", "history"] {
        let error = said(&format!("--kubeconfig /nowhere -n shop {command}"));
        assert!(error.starts_with("error: cannot use the kubeconfig"), "{command}: {error}");
    }
}
