//! Who is charged for what.

use serde_json::{Value, json};

use crate::{Run, assert_has, commitment, costs, merged, node, owner, pod, pool, report, tenon, with_metadata};

fn shop() -> Vec<Value> {
    vec![
        pool("default"),
        node("a", "large"),
        pod("shop/web", "a", json!({"cpu": 8, "memory": "40Gi"})),
        pod("idle/cron", "a", json!({"memory": "32Gi"})),
        with_metadata(pod("kube-system/logs", "a", json!({"cpu": 2})), "ownerReferences", owner("DaemonSet")),
    ]
}

#[test]
fn a_pod_pays_for_its_share_of_each_resource_and_a_namespace_named_idle_is_not_idle_room() {
    assert_eq!(costs(&report("", &shop())), ["shop=0.375", "idle=0.1", "(daemons)=0.0625", "(idle)=0.4625"]);
}

#[test]
fn accelerators_carry_most_of_the_price_and_unused_ones_are_idle() {
    let mut objects = vec![pool("default"), node("a", "gpu"), pod("shop/web", "a", json!({"cpu": 16}))];
    assert_eq!(costs(&report("", &objects)), ["shop=1.5", "(daemons)=0.0", "(idle)=8.5"]);
    objects.push(pod("ml/train", "a", json!({"nvidia.com/gpu": 3})));
    assert_eq!(costs(&report("", &objects)), ["ml=5.25", "shop=1.5", "(daemons)=0.0", "(idle)=3.25"]);
}

#[test]
fn pods_that_request_more_than_there_is_share_the_price_and_pay_no_more() {
    let pods = [("a/a", 6), ("b/b", 2)].map(|(name, cores)| pod(name, "a", json!({"cpu": cores})));
    let objects = [&[pool("default"), node("a", "small")][..], &pods].concat();
    assert_eq!(costs(&report("", &objects)), ["a=0.0375", "b=0.0125", "(daemons)=0.0", "(idle)=0.05"]);
}

#[test]
fn a_label_is_the_pods_or_else_its_namespaces_or_else_its_nodes() {
    let team = |object, name: &str| with_metadata(object, "labels", json!({"team": name}));
    let cores = |cores: u32| json!({"cpu": cores});
    let objects = [
        pool("default"),
        team(node("a", "large"), "of-node"),
        node("b", "large"),
        team(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}), "of-namespace"),
        team(pod("shop/a", "a", cores(8)), "of-pod"),
        pod("shop/b", "a", cores(4)),
        pod("other/c", "a", cores(2)),
        pod("other/d", "b", cores(16)),
    ];
    for by in ["label:team", "team"] {
        let found = costs(&report(&format!("--by {by}"), &objects));
        assert_eq!(found[..4], ["of-pod=0.25", "of-namespace=0.125", "of-node=0.0625", "(none)=0.5"]);
    }
    assert_eq!(costs(&report("--by nodepool", &objects))[0], "default=0.9375");
    assert_has(&tenon("report --by taem", &objects).stderr, &["no pod has the label taem"]);
    let refused = tenon("report --by 'a team'", &objects);
    assert_eq!((refused.code, refused.stderr.contains("is not a valid key")), (2, true));
}

#[test]
fn covered_nodes_cost_what_they_use_of_a_commitment_and_the_rest_of_it_stands_apart() {
    let spec = json!({"type": "ReservedInstances", "instanceType": "large", "count": 3, "dollarsPerHour": "1.80"});
    let objects = [shop(), vec![commitment("prepaid", spec)]].concat();
    let found = report("", &objects);
    let expected = ["shop=0.225", "idle=0.06", "(daemons)=0.0375", "(idle)=0.2775", "(unused commitments)=1.2"];
    assert_eq!(costs(&found), expected);
    assert_eq!(
        [&found["billPerHour"], &found["billAtListPricesPerHour"], &found["groups"][0]["listPerHour"]],
        [1.8, 1.0, 0.375]
    );
    let used = json!([{"name": "prepaid", "declaredPerHour": 1.8, "usedPerHour": 0.6, "unusedPerHour": 1.2}]);
    assert_eq!((&found["commitments"], &found["savingPerHour"]), (&used, &json!(0.0)));
}

#[test]
fn a_node_without_a_price_is_named_in_every_format() {
    let objects = [shop(), vec![node("odd-one", "retired"), pod("shop/old", "odd-one", json!({"cpu": 1}))]].concat();
    let (found, reason) = (report("", &objects), "the catalog has no instance type retired");
    assert_eq!(found["unpricedNodes"], json!([{"name": "odd-one", "pods": 1, "reason": reason}]));
    assert_eq!(found["billPerHour"], 1.0);
    for format in ["table", "html"] {
        assert_has(&tenon(&format!("report -o {format}"), &objects).stdout, &["odd-one", reason, "1 node with 1 pod"]);
    }
    assert_has(&tenon("report -o csv", &objects).stderr, &["odd-one", reason]);
}

#[test]
fn a_cluster_with_no_pool_has_a_bill_and_a_guessed_price_is_marked() {
    let labels = json!({"karpenter.sh/nodepool": null, "karpenter.sh/capacity-type": null});
    let unowned = with_metadata(node("a", "m5.large"), "labels", labels);
    let run = |node: &Value| Run::with_files("report -f in.json", &[("in.json", node.to_string())]);
    assert_has(&run(&unowned).stdout, &["The bill is $0.0960 an hour", "may differ in zone-a"]);
    assert_has(&run(&unowned).stderr, &["--adopt"]);
    let spot = with_metadata(unowned, "labels", json!({"eks.amazonaws.com/capacityType": "SPOT"}));
    assert_has(&run(&spot).stdout, &["The bill is ~$0.0960 an hour", "spot is priced as on-demand"]);
}

#[test]
fn pending_pods_are_not_in_the_bill_and_one_with_no_place_gives_exit_code_1() {
    let pending = |name, cores: u32| {
        merged(pod(name, "", json!({"cpu": cores})), json!({"spec": {"nodeName": null}, "status": null}))
    };
    let mut objects = vec![pool("default"), pending("shop/web", 1)];
    assert_eq!(tenon("report", &objects).code, 0);
    objects.push(pending("shop/huge", 64));
    let run = tenon("report -o json", &objects);
    let expected = json!({"pods": 2, "unschedulable": 1, "newNodes": 1, "billPerHour": 0.1});
    assert_eq!((run.code, &run.json()["billPerHour"], &run.json()["pending"]), (1, &json!(0.0), &expected));
}

#[test]
fn a_labels_text_stays_text_in_every_format() {
    let values = ["<script>alert(1)</script>", "=1+1", "\u{1b}[2J", "(idle)", "TOTAL", "007"];
    let labelled = |(index, value)| {
        with_metadata(pod(&format!("shop/{index}"), "a", json!({"cpu": 1})), "labels", json!({"team": value}))
    };
    let objects =
        [vec![pool("default"), node("a", "large")], values.iter().enumerate().map(labelled).collect()].concat();
    let print = |format: &str| tenon(&format!("report --by team -o {format}"), &objects).stdout;
    let (table, csv, page) = (print("table"), print("csv"), print("html"));
    assert_has(&table, &["\n\"(idle)\" ", "\n(idle) ", "\n\"TOTAL\" ", "\\u{1b}[2J"]);
    assert_has(
        &csv,
        &["\n\"'=1+1\",workloads,", "\n\"'007\",workloads,", "\n\"'(idle)\",workloads,", "\n(idle),idle,"],
    );
    assert_has(&page, &["&#60;script&#62;alert(1)"]);
    assert!(!page.contains("<script") && ![table, csv, page].concat().contains('\u{1b}'));
    let groups = report("--by team", &objects)["groups"].take();
    let is_named = |value| groups.as_array().unwrap().iter().any(|it| it["name"] == value && it["kind"] == "workloads");
    assert!(values.into_iter().all(is_named), "{groups}");
}
