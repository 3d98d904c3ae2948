//! Manifests from the short form of a case.

use serde_json::{Value, json};

/// As a JSON merge patch, except that a null patch changes nothing.
pub(crate) fn merge(into: &mut Value, patch: &Value) {
    for (key, value) in patch.as_object().into_iter().flatten() {
        match value {
            Value::Null => _ = into.as_object_mut().and_then(|fields| fields.remove(key)),
            Value::Object(_) if into[key].is_object() => merge(&mut into[key], value),
            _ => into[key] = value.clone(),
        }
    }
}

fn class() -> Value {
    json!({"group": "example.com", "kind": "Class", "name": "default"})
}

pub(crate) fn pool(name: &str, case: &Value) -> Value {
    let mut spec = json!({"template": {"spec": {"nodeClassRef": class(), "requirements": []}}});
    merge(&mut spec, &case["pool"]);
    merge(&mut spec["template"]["spec"], &case["template"]);
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn workload(kind: &str, name: &str, case: &Value) -> Value {
    let mut pod = json!({"containers": [{"name": "main"}]});
    merge(&mut pod, &case["pod"]);
    pod["containers"][0]["resources"] = json!({"requests": {"cpu": 1, "memory": "1Gi"}});
    merge(&mut pod["containers"][0]["resources"]["requests"], &case["requests"]);
    let metadata = json!({"labels": {"app": name}, "annotations": case["annotations"]});
    let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"metadata": metadata, "spec": pod}});
    merge(&mut spec, &json!({"replicas": case["replicas"]}));
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The case's pool, its Deployment and its other objects.
pub(crate) fn of(case: &Value) -> Vec<Value> {
    let more =
        case["more"].as_array().into_iter().flatten().map(|one| match (one["kind"].as_str(), one["name"].as_str()) {
            (Some("NodePool"), Some(name)) => pool(name, one),
            (Some(kind), Some(name)) => workload(kind, name, one),
            _ => one.clone(),
        });
    [pool("default", case), workload("Deployment", "web", case)].into_iter().chain(more).collect()
}

pub(crate) fn header() -> Value {
    json!({"apiVersion": "tenon.sh/v1", "kind": "Snapshot", "takenAt": "2026-01-05T12:00:00Z"})
}

/// The same, with the pod on node-1, and that Node and its claim at the end.
pub(crate) fn running(case: &Value) -> Vec<Value> {
    let kind = case["type"].as_str().unwrap_or("large");
    let cores = [("small", 2), ("medium", 4)].iter().find(|(name, _)| *name == kind).map_or(16, |(_, cores)| *cores);
    let room = json!({"cpu": cores, "memory": format!("{}Gi", 4 * cores), "pods": 20});
    let labels = json!({
        "karpenter.sh/nodepool": "default", "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true",
        "karpenter.sh/capacity-type": "on-demand", "node.kubernetes.io/instance-type": kind,
        "topology.kubernetes.io/zone": "zone-a",
    });
    let mut node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1", "labels": labels},
        "spec": {"providerID": "fake://1"},
        "status": {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let mut claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {
            "name": "default-x7k2p", "labels": labels, "creationTimestamp": "2026-01-02T08:00:00Z",
            "annotations": {"tenon.sh/planned-pods": "v1:01=10,02=2"},
        },
        "spec": {"nodeClassRef": class(), "requirements": [], "resources": {"requests": {"cpu": "2", "pods": "12"}}},
        "status": {"providerID": "fake://1", "allocatable": room},
    });
    merge(&mut node, &case["node"]);
    merge(&mut claim, &case["claim"]);
    let mut objects = of(case);
    objects[1]["spec"]["template"]["spec"]["nodeName"] = "node-1".into();
    objects.extend([node, claim]);
    objects
}
