//! What would come off the bill, and what is in the way.

use serde_json::{Value, json};

use crate::{CATALOG, Run, assert_has, merged, node, pod, pool, report, tenon, with_metadata};

fn rows(objects: &[Value]) -> Vec<String> {
    rows_of(&tenon("report", objects).stdout)
}

/// The table's rows of savings, with single spaces.
fn rows_of(table: &str) -> Vec<String> {
    let rows = table.lines().skip_while(|line| !line.starts_with("OFF THE BILL")).skip(1);
    rows.take_while(|line| !line.is_empty()).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

/// A large node whose pod would fit a small one, with a patch for each of the three.
fn oversized(of_pool: Value, of_node: Value, of_pod: Value) -> Vec<Value> {
    let web = pod("shop/web", "a", json!({"cpu": 1}));
    vec![merged(pool("default"), of_pool), merged(node("a", "large"), of_node), merged(web, of_pod)]
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn disruption(rules: Value) -> Value {
    json!({"spec": {"disruption": rules}})
}

fn pdb(name: &str, app: &str, most_unavailable: u32) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": app}}, "maxUnavailable": most_unavailable});
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
}

#[test]
fn each_thing_that_keeps_a_node_is_named_with_what_it_costs() {
    let none = || json!({});
    let (of_pool, of_node, of_pod) =
        (|it| oversized(it, none(), none()), |it| oversized(none(), it, none()), |it| oversized(none(), none(), it));
    let with = |more: &[Value]| [&of_pool(none()), more].concat();
    let [protection, disabled, unsafe_to_evict] = [
        "karpenter.sh/do-not-disrupt",
        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "cluster-autoscaler.kubernetes.io/safe-to-evict",
    ];
    let cases = [
        (of_pool(disruption(json!({"budgets": [{"nodes": "0"}]}))), "budgets of NodePool default".into()),
        (of_pool(disruption(json!({"consolidateAfter": "Never"}))), "consolidateAfter of NodePool default".into()),
        (
            of_pool(disruption(json!({"consolidationPolicy": "WhenEmpty"}))),
            "consolidationPolicy of NodePool default".into(),
        ),
        (of_node(annotated(protection, "true")), format!("{protection} on Node a")),
        (of_node(annotated(disabled, "true")), format!("{disabled} on Node a")),
        (of_pod(annotated(protection, "true")), format!("{protection} on Pod shop/web")),
        (of_pod(annotated(unsafe_to_evict, "false")), format!("{unsafe_to_evict} on Pod shop/web")),
        (of_pod(json!({"metadata": {"ownerReferences": null}})), "no owner of Pod shop/web".into()),
        (with(&[pdb("web", "web", 0)]), "PodDisruptionBudget shop/web".into()),
        (with(&[pdb("a", "web", 1), pdb("b", "web", 1)]), "PodDisruptionBudget shop/a, shop/b".into()),
    ];
    assert_eq!(rows(&with(&[pdb("web", "web", 1)])), ["now 1 1 0.9000 657.00 -"]);
    for (objects, obstacle) in cases {
        assert_eq!(rows(&objects), [format!("if allowed 1 1 0.9000 657.00 {obstacle}")]);
    }
}

#[test]
fn a_cap_that_has_no_room_for_a_replacement_is_named() {
    let (key, none) = ("tenon.sh/max-dollars-per-hour", || json!({}));
    let capped = |dollars| oversized(annotated(key, dollars), none(), none());
    let under_quota = |patch| {
        let quota = json!({
            "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityQuota", "metadata": {"name": "team"},
            "spec": {"limits": {"resources": {"nodes": 9}}},
        });
        [oversized(none(), none(), none()), vec![merged(quota, patch)]].concat()
    };
    assert_eq!(rows(&capped("2")), ["now 1 1 0.9000 657.00 -"]);
    for (objects, obstacle) in [
        (capped("1"), format!("{key} on NodePool default")),
        (under_quota(annotated(key, "1")), format!("{key} on CapacityQuota team")),
        (under_quota(json!({"spec": {"limits": {"resources": {"nodes": 1}}}})), "limits of CapacityQuota team".into()),
    ] {
        assert_eq!(rows(&objects), [format!("if allowed 1 1 0.9000 657.00 {obstacle}")]);
    }
}

#[test]
fn a_node_that_two_things_keep_is_counted_once_and_names_both() {
    let never = disruption(json!({"consolidateAfter": "Never"}));
    let objects = [oversized(never, json!({}), json!({})), vec![pdb("web", "web", 0)]].concat();
    let needs = json!([
        {"setting": "consolidateAfter", "kind": "NodePool", "name": "default"},
        {"setting": "disruptionsAllowed", "kind": "PodDisruptionBudget", "name": "shop/web"},
    ]);
    let expected = json!([{"kind": "ifAllowed", "needs": needs, "perHour": 0.9, "nodes": 1, "evictions": 1}]);
    assert_eq!(report("", &objects)["savings"], expected);
}

#[test]
fn room_that_one_saving_uses_is_not_promised_to_another() {
    // Any two of the three pods fit one node, so only one node can go, whichever of them may.
    let mut objects = vec![pool("default")];
    for name in ["a", "b", "c"] {
        objects.extend([node(name, "large"), pod(&format!("shop/{name}"), name, json!({"cpu": 8}))]);
    }
    objects.push(pdb("c", "c", 0));
    assert_eq!(rows(&objects), ["now 1 1 1.0000 730.00 -"]);
}

#[test]
fn a_protected_node_that_was_empty_is_not_free_to_go_once_pods_are_moved_onto_it() {
    let spare = merged(node("spare", "small"), annotated("karpenter.sh/do-not-disrupt", "true"));
    let objects = [oversized(json!({}), json!({}), json!({})), vec![spare]].concat();
    assert_eq!(rows(&objects), ["now 1 1 1.0000 730.00 -"]);
}

#[test]
fn the_spot_gate_is_named_alone_and_beside_a_protection() {
    let cheap = |cents: u32| {
        let offering = format!("{{zone: zone-a, capacityType: spot, price: 0.{cents}}}");
        format!(
            "- {{name: cheap-{cents}, allocatable: {{cpu: 9, memory: 9Gi, pods: 9}}, offerings: [{offering}]}}
"
        )
    };
    let mut objects = vec![merged(pool("default"), json!({"spec": {"template": {"spec": {"requirements": []}}}}))];
    for name in ["a", "b"] {
        let spot = with_metadata(node(name, "large"), "labels", json!({"karpenter.sh/capacity-type": "spot"}));
        objects.extend([spot, pod(&format!("shop/{name}"), name, json!({"cpu": 9}))]);
    }
    objects.push(pdb("b", "b", 0));
    let catalog = CATALOG.to_owned() + &(10..25).map(cheap).collect::<String>();
    let rows = |objects: &[Value]| {
        let files = [("in.json", json!(objects).to_string()), ("catalog.yaml", catalog.clone())];
        rows_of(&Run::with_files("report -f in.json --catalog catalog.yaml", &files).stdout)
    };
    let expected = [
        "if allowed 1 1 0.2334 170.34 SpotToSpotConsolidation=false",
        "if allowed 1 1 0.2333 170.33 SpotToSpotConsolidation=false; PodDisruptionBudget shop/b",
    ];
    assert_eq!(rows(&objects), expected);
    // Without the node `a`, no search meets the gate until the budget is lifted.
    objects.drain(1..3);
    assert_eq!(rows(&objects), expected[1..]);
}

#[test]
fn empty_nodes_stand_apart_from_the_saving() {
    let objects = [pool("default"), node("spare", "large")];
    assert_eq!(rows(&objects), ["empty nodes 1 0 1.0000 730.00 -"]);
    assert_has(
        &tenon("report", &objects).stdout,
        &["would save nothing now.", "1 empty node could go too, at $730.00"],
    );
    let kept = [merged(pool("default"), disruption(json!({"consolidateAfter": "Never"}))), node("spare", "large")];
    assert_eq!(rows(&kept), ["empty nodes 1 0 1.0000 730.00 consolidateAfter of NodePool default"]);
}
