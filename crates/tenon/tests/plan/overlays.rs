//! What NodeOverlays and disks do to a plan, and how it shows them beside the list prices.

use serde_json::{Value, json};

use crate::{assert_has, deployment, node, of_claims, pool, tenon, with_pod_field};

const GATE: &str = "--feature-gates NodeOverlay=true";
const TYPE: &str = "node.kubernetes.io/instance-type";
const CATALOG: &str = "\
instanceTypes:
- name: cheap
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.25}]
- name: dear
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.5}]
- name: large
  allocatable: {cpu: 8, memory: 32Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 1.125}]
";

fn overlay(name: &str, (key, value): (&str, &str), mut spec: Value) -> Value {
    spec["requirements"] = json!([{"key": key, "operator": "In", "values": [value]}]);
    json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
}

fn discount() -> Value {
    overlay("discount", (TYPE, "dear"), json!({"priceAdjustment": "-75%"}))
}

/// Its one volume costs $0.08 an hour.
fn class() -> Value {
    let disk = json!({"deviceName": "/dev/xvda", "ebs": {"volumeSize": "730Gi", "volumeType": "gp3"}});
    let spec = json!({
        "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}], "blockDeviceMappings": [disk],
        "subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}],
    });
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": spec})
}

#[test]
fn a_plan_chooses_by_the_overlaid_price_and_keeps_the_list_price() {
    let objects = [pool("default", &[]), deployment("web", 2, "2"), discount()];
    let plan = tenon(&format!("plan -o json {GATE}"), &objects, CATALOG).json();
    assert_eq!(of_claims(&plan, "instanceType"), ["dear"; 2]);
    let claim = &plan["nodeClaims"][0];
    assert_eq!([&claim["pricePerHour"], &claim["effectivePricePerHour"]], [0.5, 0.125]);
    assert_eq!([&plan["costPerHour"], &plan["effectiveCostPerHour"]], [1.0, 0.25]);
    let lines =
        ["EFFECTIVE $/HOUR", "2 pods: $1.0000 an hour", "With overlays, the effective price is $0.2500 an hour"];
    assert_has(&tenon(&format!("plan {GATE}"), &objects, CATALOG).stdout, &lines);
    let told = tenon(&format!("explain pod/web-0 {GATE}"), &objects, CATALOG);
    assert_has(&told.stdout, &["at $0.5000 an hour, or $0.1250 an hour with overlays"]);
}

#[test]
fn an_overlay_is_matched_for_each_pool_and_holds_in_a_static_one() {
    let mut fixed = pool("fixed", &[]);
    (fixed["spec"]["replicas"], fixed["spec"]["template"]["metadata"]) = (json!(1), json!({"labels": {"team": "a"}}));
    let mut of_team = discount();
    of_team["spec"]["requirements"].as_array_mut().unwrap().push(json!({"key": "team", "operator": "Exists"}));
    let objects = [pool("default", &[]), fixed, deployment("web", 2, "2"), of_team];
    let plan = tenon(&format!("plan -o json {GATE}"), &objects, CATALOG).json();
    let mut found: Vec<_> = of_claims(&plan, "nodePool").into_iter().zip(of_claims(&plan, "instanceType")).collect();
    found.sort_by_key(|(pool, _)| pool.to_string());
    assert_eq!(json!(found), json!([["default", "cheap"], ["fixed", "dear"]]));
}

#[test]
fn a_move_counts_the_overlaid_saving_and_shows_what_becomes_of_the_list_price() {
    let web = with_pod_field(deployment("web", 1, "1"), "nodeName", "busy".into());
    let mut busy = node("busy", ["cheap", "on-demand", "zone-a"], 2);
    busy["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    let objects = [pool("default", &[]), busy, web, discount()];
    let found = tenon(&format!("plan --consolidate -o json {GATE}"), &objects, CATALOG).json()["moves"][0].take();
    assert_eq!([&found["savingPerHour"], &found["listSavingPerHour"]], [0.125, -0.25]);
    let lines = ["$0.1250 an hour in place of $0.2500", "instances would cost $0.5000 an hour in place of $0.2500"];
    assert_has(&tenon(&format!("plan --consolidate {GATE}"), &objects, CATALOG).stdout, &lines);
    let told = tenon(&format!("explain node/busy {GATE}"), &objects, CATALOG);
    assert_has(&told.stdout, &["saves $0.1250 an hour; the list price goes from $0.2500 to $0.5000"]);
}

#[test]
fn a_simulation_launches_by_the_overlay_and_gives_both_prices() {
    let objects = [pool("default", &[]), deployment("web", 1, "2"), discount(), class()];
    let total = tenon(&format!("simulate --duration 1m -o json {GATE}"), &objects, CATALOG).json()["total"].take();
    assert_eq!([&total["meanCostPerHour"], &total["meanEffectiveCostPerHour"]], [0.5, 0.205]);
}

#[test]
fn an_overlay_that_is_not_applied_is_named_with_its_reason() {
    let rival = overlay("rival", (TYPE, "dear"), json!({"price": "9"}));
    let typo = overlay("typo", (TYPE, "daer"), json!({"price": "0"}));
    let objects = [pool("default", &[]), deployment("web", 1, "2"), discount(), rival, typo];
    let run = tenon(&format!("plan -o json {GATE}"), &objects, CATALOG);
    let reason = "NodeOverlay rival has the same weight, and also sets the price of dear in NodePool default";
    assert_eq!(run.json()["notCounted"], json!([{"kind": "NodeOverlay", "name": "discount", "reason": reason}]));
    assert_eq!(of_claims(&run.json(), "instanceType"), ["cheap"]);
    assert_has(&run.stderr, &["NodeOverlay typo matches no offering"]);

    let without_gate = tenon("plan", &objects[..3], CATALOG).stdout;
    assert_has(&without_gate, &["cheap", "NodeOverlay discount\n    the feature gate NodeOverlay is off"]);
}

#[test]
fn an_invalid_overlay_gets_its_field_and_the_cause() {
    for (spec, message) in [
        (json!({"priceAdjustment": "-150%"}), "spec.priceAdjustment: \"-150%\" is neither"),
        (json!({"price": "1000000"}), "spec.price: \"1000000\" is not a number of dollars"),
        (json!({"price": "1", "priceAdjustment": "+1"}), "cannot have both"),
        (json!({"capacity": Value::from_iter((0..101).map(|it| (format!("a/{it}"), 1)))}), "at most 100"),
        (json!({"weight": 0}), "spec.weight: must be from 1 to 10000"),
        (json!({"capacity": {"cpu": 1}}), "comes from the instance type"),
        (json!({"capacity": {"example.com/key": "-1"}}), "negative"),
    ] {
        let run =
            tenon(&format!("plan {GATE}"), &[pool("default", &[]), overlay("odd", (TYPE, "dear"), spec)], CATALOG);
        assert_eq!(run.code, 2, "{message}");
        assert_has(&run.stderr, &["NodeOverlay odd", message]);
    }
}

#[test]
fn disks_make_one_large_node_cheaper_than_many_small_ones() {
    let mut objects = vec![pool("default", &[]), deployment("web", 4, "2")];
    assert_eq!(of_claims(&tenon("plan -o json", &objects, CATALOG).json(), "instanceType"), ["cheap"; 4]);
    objects.push(class());
    let plan = tenon("plan -o json", &objects, CATALOG).json();
    assert_eq!(of_claims(&plan, "instanceType"), ["large"]);
    assert_eq!([&plan["costPerHour"], &plan["disksPerHour"], &plan["effectiveCostPerHour"]], [1.125, 0.08, 1.205]);
    let lines = ["With disks, the effective price is $1.2050", "EBS's list prices in us-east-1"];
    assert_has(&tenon("plan", &objects, CATALOG).stdout, &lines);
}
