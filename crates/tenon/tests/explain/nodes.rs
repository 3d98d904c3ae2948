//! Why a node stays.

use serde_json::json;

use crate::{assert_pinned, cases, json, objects, text};

#[test]
fn each_kept_node_has_its_explanation() {
    assert_pinned("nodes.txt", &cases("nodes.yaml"), |case| {
        text("explain node/node-1", &[objects::running(case), vec![objects::header()]].concat())
    });
}

#[test]
fn the_time_that_a_node_has_been_surplus_is_taken_off_its_wait() {
    let taken_at: jiff::Timestamp = objects::header()["takenAt"].as_str().unwrap().parse().unwrap();
    let since = taken_at - std::time::Duration::from_secs(40);
    let taint = json!({"key": "tenon.sh/last-resort", "effect": "PreferNoSchedule", "timeAdded": since});
    let objects = [objects::running(&json!({"node": {"spec": {"taints": [taint]}}})), vec![objects::header()]].concat();
    let wait = |flag: &str| json(&format!("explain node/node-1 {flag}"), &objects)["waitSeconds"].clone();
    assert_eq!(["", "--consolidation-patience 0s"].map(wait), [362, 0]);
    assert!(text("explain node/node-1", &objects).contains("It has been surplus for 40s"));
}

#[test]
fn a_leaving_node_says_that_it_waits_for_its_turn_or_for_a_surge() {
    let taint = json!({"key": "tenon.sh/awaiting-turn", "effect": "NoSchedule"});
    let deployment = json!({"namespace": "shop", "name": "web", "uid": "d", "generation": 1, "minReadySeconds": 0});
    let surges = json!({"pod": {"deployment": deployment, "replicaSet": "r", "began": "2026-01-02T09:00:00Z"}});
    let claim = json!({"metadata": {"annotations": {"tenon.sh/surges": surges.to_string()}}});
    for (case, words) in [
        (json!({"node": {"spec": {"taints": [taint]}}}), "It uses no budget until its turn"),
        (json!({"claim": claim}), "Deployment shop/web has a second replica"),
    ] {
        assert!(text("explain node/node-1", &objects::running(&case)).contains(words), "{case}");
    }
}

#[test]
fn a_node_is_found_by_its_claim_and_judged_without_one() {
    let mut objects = objects::running(&json!({}));
    for kind in ["nodeclaim", "nodeclaim.karpenter.sh"] {
        assert_eq!(json(&format!("explain {kind}/default-x7k2p"), &objects)["node"], "node-1");
    }
    objects.pop();
    let told = json("explain node/node-1", &objects);
    assert_eq!((&told["stays"], &told["pricePerHour"]), (&json!(false), &json!(0.8)));
}

#[test]
fn cluster_autoscalers_annotations_keep_a_node_from_a_plan_unless_a_flag_ignores_them() {
    let of_node =
        json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}});
    let of_pod = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"});
    for case in [json!({"node": of_node}), json!({"annotations": of_pod})] {
        let moves = |flag| {
            let plan = json(&format!("plan --consolidate {flag}"), &objects::running(&case));
            plan["moves"].as_array().map_or(0, Vec::len)
        };
        assert_eq!(["", "--ignore-cluster-autoscaler-annotations"].map(moves), [0, 1], "{case}");
    }
}

#[test]
fn a_node_is_unhealthy_only_with_the_gate_and_stays_if_it_is_not_to_be_repaired() {
    let fault = json!({"type": "KernelReady", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let reason = |flag: &str, forbidden: &str| {
        let metadata =
            json!({"annotations": {"karpenter.sh/do-not-repair": forbidden, "karpenter.sh/do-not-disrupt": "true"}});
        let case = json!({"node": {"metadata": metadata, "status": {"conditions": [fault]}}});
        json(&format!("explain node/node-1 {flag}"), &objects::running(&case))["reason"].to_string()
    };
    let gate = "--feature-gates NodeRepair=true";
    assert!(reason("", "false").contains("do-not-disrupt"));
    assert!(reason(gate, "false").contains("it is unhealthy and its 1 pod would move"));
    assert!(reason(gate, "true").contains("do-not-repair"));
}
