//! What `tenon plan` says of a file that is laid over a fleet.

use serde_json::{Value, json};

use crate::{
    Run, assert_has, assert_within, deployment, merged, pool, requiring, simulate_with, template, tenon, workload,
};

fn class(image: &str) -> Value {
    let terms = json!([{"tags": {"cluster": "test"}}]);
    let spec = json!({"role": "node", "amiSelectorTerms": [{"alias": image}], "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms});
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": spec})
}

/// A pool of any size and its class, and four small nodes that each have one pod of `web`, of 3 cores.
fn fleet(disruption: Value) -> Vec<Value> {
    let mut objects = vec![wide_pool(disruption), class("al2023@v20260101")];
    for number in 1..=4 {
        let labels = json!({
            "karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand",
            "node.kubernetes.io/instance-type": "small", "topology.kubernetes.io/zone": "a",
        });
        let (name, status) =
            (format!("node-{number}"), json!({"allocatable": {"cpu": 4, "memory": "16Gi", "pods": 20}}));
        objects.push(
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}),
        );
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d4f", "uid": "1", "controller": true});
        let metadata = json!({"name": format!("web-5d4f-{number}"), "labels": {"pod-template-hash": "5d4f"}, "ownerReferences": [owner]});
        objects.push(merged(
            template("web", 3.0),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": name}}),
        ));
    }
    objects
}

fn wide_pool(disruption: Value) -> Value {
    let requirements = [requiring("karpenter.sh/capacity-type", &["on-demand"])];
    let disruption = merged(json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"}), disruption);
    merged(pool(), json!({"spec": {"disruption": disruption, "template": {"spec": {"requirements": requirements}}}}))
}

fn plan_over(fleet: &[Value], edit: &Value, flags: &str) -> Run {
    let files = [("fleet.json", json!(fleet).to_string()), ("edit.json", edit.to_string())];
    tenon(&format!("plan -f fleet.json -f edit.json --catalog catalog.yaml {flags}"), &files)
}

/// The exit code, and the effect.
fn effect(edit: &Value) -> (i32, Value) {
    let run = plan_over(&fleet(json!({})), edit, "-o json");
    (run.code, run.json()["edit"].clone())
}

#[test]
fn a_new_image_replaces_every_node_as_fast_as_the_canary_and_the_budgets_allow() {
    let time = |budgets: Value| {
        let effect =
            &plan_over(&fleet(json!({"budgets": budgets})), &class("al2023@v20260202"), "-o json").json()["edit"];
        assert_eq!((effect["removedNodes"].as_array().unwrap().len(), &effect["replacedPods"]), (4, &json!(4)));
        assert_eq!([&effect["costPerHourBefore"], &effect["costPerHourAfter"]], [0.8, 0.8]);
        effect["seconds"].clone()
    };
    // One node, then two, and then the last.
    assert_within(&time(json!([{"nodes": "4"}])), 120.0, 155.0);
    assert_within(&time(json!([{"nodes": "1"}])), 160.0, 240.0);
    // The clock of manifests starts on a Monday.
    let on_weekdays = json!({"nodes": "0", "schedule": "0 0 * * mon", "duration": "120h"});
    assert_within(&time(json!([{"nodes": "4"}, on_weekdays])), 432_120.0, 432_200.0);
}

#[test]
fn larger_pods_are_priced_and_those_that_fit_no_type_fail_the_plan() {
    let (code, larger) = effect(&deployment("web", 4, 15.0));
    assert_eq!((code, &larger["replacedPods"], &larger["costPerHourAfter"]), (0, &json!(4), &json!(3.2)));
    let (code, huge) = effect(&deployment("web", 4, 30.0));
    assert_eq!((code, &huge["stranded"][0]["workload"]), (1, &json!("Deployment default/web")));
}

#[test]
fn an_edit_gets_no_credit_for_consolidation_that_is_due_anyway() {
    let mut fleet = fleet(json!({"consolidationPolicy": "WhenEmptyOrUnderutilized"}));
    for pod in fleet.iter_mut().filter(|it| it["kind"] == "Pod") {
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!(0.5);
    }
    let run = plan_over(&fleet, &deployment("web", 4, 1.9), "");
    assert_has(&run.stdout, &["take the bill from $0.8000 to $0.2000", "goes from $0.2000 to $0.4000 an hour"]);
}

#[test]
fn a_pool_may_not_turn_to_a_class_that_the_cluster_lacks() {
    let header = json!({"apiVersion": "tenon.sh/v1", "kind": "Snapshot", "takenAt": "2026-01-05T12:00:00Z"});
    let misspelt = json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "defualt"}}}}});
    let run = plan_over(&[fleet(json!({})), vec![header]].concat(), &merged(wide_pool(json!({})), misspelt), "");
    assert_eq!(run.code, 2);
    assert_has(&run.stderr, &["NodePool default: spec.template.spec.nodeClassRef", "EC2NodeClass defualt"]);
}

#[test]
fn an_edit_that_a_budget_holds_up_is_priced_as_it_will_end() {
    let closed = json!({"budgets": [{"nodes": "0"}]});
    let requirements = [requiring("karpenter.sh/capacity-type", &["spot"])];
    let spot =
        merged(wide_pool(closed.clone()), json!({"spec": {"template": {"spec": {"requirements": requirements}}}}));
    let effect = &plan_over(&fleet(closed), &spot, "-o json").json()["edit"];
    assert_eq!((effect["keptNodes"].as_array().unwrap().len(), &effect["costPerHourAfter"]), (4, &json!(0.4)));
}

#[test]
fn fewer_replicas_lower_the_bill() {
    let (code, effect) = effect(&deployment("web", 1, 3.0));
    assert_eq!((code, &effect["costPerHourAfter"]), (0, &json!(0.2)));
}

#[test]
fn a_new_daemon_fails_the_plan_if_it_has_no_room_and_cannot_take_any() {
    let agent = |cores, spec| {
        merged(workload("DaemonSet", "agent", None, cores), json!({"spec": {"template": {"spec": spec}}}))
    };
    assert_eq!(effect(&agent(0.5, json!({}))).0, 0);
    let run = plan_over(&fleet(json!({})), &agent(1.5, json!({})), "");
    assert_eq!(run.code, 1);
    assert_has(&run.stdout, &["DaemonSet default/agent: 4 pods", "It leaves 4 pods with no place."]);
    let (code, critical) = effect(&agent(1.5, json!({"priorityClassName": "system-node-critical"})));
    assert_eq!((code, &critical["replacedPods"]), (0, &json!(4)));
}

#[test]
fn a_taint_that_no_pod_tolerates_fails_the_plan_though_no_node_can_be_replaced() {
    let taints = json!({"spec": {"template": {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}}});
    let (code, effect) = effect(&merged(wide_pool(json!({})), taints));
    assert_eq!(
        (code, effect["keptNodes"].as_array().unwrap().len(), &effect["stranded"][0]["pods"]),
        (1, 4, &json!(4))
    );
}

#[test]
fn a_node_that_a_protected_pod_keeps_is_named_and_fails_nothing() {
    let mut fleet = fleet(json!({}));
    fleet[3]["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    let run = plan_over(&fleet, &class("al2023@v20260202"), "");
    assert_eq!(run.code, 0);
    assert_has(&run.stdout, &["Drifted, and not replaced\n  node-1\n", "do-not-disrupt", "removes 3 nodes"]);
}

#[test]
fn what_the_fleet_already_runs_is_no_edit() {
    for same in
        [deployment("web", 4, 3.0), wide_pool(json!({})), class("al2023@v20260101"), deployment("other", 1, 1.0)]
    {
        assert_eq!(effect(&same), (0, Value::Null), "{same}");
    }
}

#[test]
fn an_edit_whose_effect_only_the_cloud_knows_gets_a_warning() {
    let moved = merged(
        class("al2023@v20260101"),
        json!({"spec": {"subnetSelectorTerms": [{"id": "subnet-0123456789abcdef0"}]}}),
    );
    assert_has(&plan_over(&fleet(json!({})), &moved, "").stderr, &["EC2NodeClass default", "is not played out"]);
}

#[test]
fn an_edit_of_a_commitment_is_told_by_the_bill() {
    let fleet = [fleet(json!({})), vec![crate::commitments::plan("0.1")]].concat();
    let run = plan_over(&fleet, &crate::commitments::plan("0.4"), "");
    // No commitment covers the disks.
    assert_has(&run.stdout, &["the bill goes from $0.7088 to $0.4088 an hour"]);
}

fn snapshot_of(fleet: Vec<Value>) -> Value {
    let header = json!({"apiVersion": "tenon.sh/v1", "kind": "Snapshot", "takenAt": "2026-01-05T12:00:00Z"});
    json!({"apiVersion": "v1", "kind": "List", "items": ([vec![header], fleet].concat())})
}

#[test]
fn an_edit_is_the_same_in_the_fleets_file_as_in_one_of_its_own() {
    let agent = |name, cores| workload("DaemonSet", name, None, cores);
    let described = [vec![agent("logs", 0.1), deployment("web", 4, 3.0)], fleet(json!({}))].concat();
    let (manifests, snapshot) = (json!(described), snapshot_of(described));
    for (fleet, edit) in [
        (&manifests, deployment("web", 1, 3.0)),
        (&manifests, agent("logs", 1.5)),
        (&snapshot, deployment("web", 1, 3.0)),
        (&snapshot, agent("logs", 1.5)),
        (&snapshot, agent("new", 1.5)),
    ] {
        let files = [("fleet", fleet.to_string()), ("edit", edit.to_string()), ("both", format!("{fleet}\n{edit}"))];
        let [apart, joined] = ["-f fleet -f edit", "-f both"].map(|input| {
            let run = tenon(&format!("plan {input} --catalog catalog.yaml -o json"), &files);
            (run.code, run.json()["edit"].clone())
        });
        assert!(apart.1.is_object(), "{edit}");
        assert_eq!(joined, apart, "{edit}");
    }
}

#[test]
fn a_replaced_buffer_or_resource_quota_is_an_edit() {
    let buffer = |replicas: u32| {
        let spec = json!({"scalableRef": {"kind": "Deployment", "name": "web"}, "replicas": replicas});
        json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "a"}, "spec": spec})
    };
    let quota = |pods: u32| {
        let spec = json!({"hard": {"pods": pods.to_string()}});
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "a"}, "spec": spec})
    };
    for (before, after, name) in [(buffer(1), buffer(2), "CapacityBuffer a"), (quota(8), quota(9), "ResourceQuota a")] {
        let fleet = [fleet(json!({})), vec![deployment("web", 4, 3.0), before]].concat();
        let run = plan_over(&fleet, &after, "-o json --feature-gates CapacityBuffer=true");
        assert_eq!(run.json()["edit"]["edits"][0]["object"], name);
    }
}

#[test]
fn an_applied_file_is_an_edit_though_it_has_a_node() {
    let node = fleet(json!({})).into_iter().find(|it| it["kind"] == "Node");
    let files = [("edit.json", json!([deployment("web", 4, 15.0), node]).to_string())];
    let events = json!({"seconds": 900, "events": [{"at": 10, "apply": "edit.json"}]});
    let run = simulate_with("-o json", &fleet(json!({})), &events, &files);
    assert_eq!(run.json()["total"]["launched"], 4);
}
