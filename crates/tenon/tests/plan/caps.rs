//! Caps that cannot be read, and what `tenon explain` says of those that are full.

use serde_json::{Value, json};
use tenon_model::keys::MAX_DOLLARS_PER_HOUR;

use crate::{assert_has, deployment, node, pool, tenon};

const CATALOG: &str = "instanceTypes: [{name: m, allocatable: {cpu: 4, memory: 8Gi, pods: 20}, \
    offerings: [{zone: a, capacityType: on-demand, price: 0.405}]}]";

fn quota(spec: Value) -> Value {
    json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityQuota", "metadata": {"name": "all"}, "spec": spec})
}

fn limiting(resources: Value) -> Value {
    quota(json!({"limits": {"resources": resources}}))
}

fn capped(mut object: Value, dollars: &str) -> Value {
    object["metadata"]["annotations"] = json!({MAX_DOLLARS_PER_HOUR: dollars});
    object
}

fn selecting(expression: Value) -> Value {
    quota(json!({"selector": {"matchExpressions": [expression]}, "limits": {"resources": {"nodes": 9}}}))
}

/// Each with the field at fault.
fn unreadable_quotas() -> Vec<(Value, &'static str)> {
    let limits = ["500m", "-1", "lots"].map(|most| (limiting(json!({"cpu": most})), "spec.limits.resources"));
    let others = [
        (capped(limiting(json!({})), "$5"), MAX_DOLLARS_PER_HOUR),
        (selecting(json!({"key": "a", "operator": "Gt", "values": ["1"]})), "matchExpressions[0].operator"),
        (selecting(json!({"key": "a", "operator": "In"})), "matchExpressions[0].values"),
        (quota(json!({})), "limits"),
        (quota(json!({"limits": {"resources": [1]}})), "spec.limits.resources"),
    ];
    limits.into_iter().chain(others).collect()
}

#[test]
fn a_cap_in_a_file_that_cannot_be_read_is_an_error_that_names_its_field() {
    for (quota, field) in unreadable_quotas() {
        let run = tenon("plan", &[pool("default", &[]), quota], CATALOG);
        assert_eq!(run.code, 2, "{field}");
        assert_has(&run.stderr, &["in.json", "CapacityQuota all", field]);
    }
    for dollars in ["", "ten", "-1", "NaN", "inf", "1e3", "1,5", "100001"] {
        let run = tenon("plan", &[capped(pool("default", &[]), dollars)], CATALOG);
        assert_eq!(run.code, 2, "{dollars}");
        assert_has(&run.stderr, &["NodePool default", MAX_DOLLARS_PER_HOUR, "not a number of dollars"]);
    }
    assert_has(&tenon("plan", &[limiting(json!({"node": 1}))], CATALOG).stderr, &["did you mean nodes?"]);
}

#[test]
fn a_quota_in_a_cluster_that_cannot_be_read_allows_no_node() {
    let header = json!({"apiVersion": "tenon.sh/v1", "kind": "Snapshot", "takenAt": "2026-01-01T00:00:00Z"});
    for (quota, field) in unreadable_quotas() {
        let objects = [pool("default", &[]), deployment("web", 1, "1"), header.clone(), quota];
        let run = tenon("plan -o json", &objects, CATALOG);
        assert_eq!((run.code, &run.json()["nodeClaims"]), (1, &json!([])), "{field}");
        assert_has(
            run.json()["unschedulable"][0]["reason"].as_str().unwrap(),
            &["CapacityQuota all cannot be read", field],
        );
    }
}

#[test]
fn a_pod_that_a_cap_holds_back_is_told_what_to_raise_it_to() {
    let (web, plain) = (deployment("web", 3, "3"), pool("default", &[]));
    for (objects, kind, field, value) in [
        (vec![capped(plain.clone(), "0.9")], "NodePool", "metadata.annotations", json!({MAX_DOLLARS_PER_HOUR: "1.22"})),
        (
            vec![plain.clone(), limiting(json!({"cpu": 9}))],
            "CapacityQuota",
            "spec.limits.resources",
            json!({"cpu": "12"}),
        ),
    ] {
        let told = tenon("explain pod/web-2 -o json", &[objects, vec![web.clone()]].concat(), CATALOG).json();
        let fix = &told["fixes"][0][0];
        assert_eq!(
            (&fix["object"]["kind"], &fix["field"], &fix["value"]),
            (&json!(kind), &json!(field), &value),
            "{told}"
        );
    }
}

#[test]
fn a_cap_in_dollars_counts_a_static_pools_nodes() {
    let mut fixed = capped(pool("default", &[]), "0.9");
    fixed["spec"]["replicas"] = 4.into();
    let plan = tenon("plan -o json", &[fixed, node("n", ["m", "on-demand", "a"], 4)], CATALOG).json();
    assert_eq!(plan["nodeClaims"].as_array().unwrap().len(), 1);
    assert_has(plan["notCounted"][0]["reason"].as_str().unwrap(), &["lack 2 nodes", MAX_DOLLARS_PER_HOUR]);
}
