//! Prices that are guessed, and what a node costs beyond its instance.

use serde_json::{Value, json};

use crate::{assert_has, deployment, node, of_claims, pool, tenon, with_pod_field};

const TYPE: &str = "node.kubernetes.io/instance-type";
const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// A large node with one small pod, and an empty one.
fn fleet(capacity_type: &str) -> Vec<Value> {
    let nodes = ["busy", "idle"].map(|name| node(name, ["m6i.4xlarge", capacity_type, "us-east-1a"], 16));
    let web = with_pod_field(deployment("web", 1, "1"), "nodeName", "busy".into());
    [pool("default", &[(TYPE, "m6i.large m6i.4xlarge")]), web].into_iter().chain(nodes).collect()
}

#[test]
fn no_move_removes_a_node_whose_price_is_a_guess() {
    let plan = tenon("plan --consolidate -o json", &fleet("spot"), "").json();
    assert_eq!((&plan["moves"], &plan["nodesWithGuessedPrices"]), (&json!([]), &json!(["busy", "idle"])));
    let table = tenon("plan --consolidate", &fleet("spot"), "").stdout;
    assert_has(&table, &["leaves out 2 nodes with a guessed price", "spot is priced as on-demand"]);
    let told = tenon("explain node/busy -o json", &fleet("spot"), "").json();
    assert_eq!((&told["stays"], &told["priceIsGuessed"]), (&json!(true), &json!(true)));
    assert_has(told["reason"].as_str().unwrap(), &["guessed price"]);
}

#[test]
fn an_empty_node_can_go_with_no_figure_if_its_price_is_guessed_or_unknown() {
    for offering in [["m5.large", "spot", "us-east-1a"], ["retired", "on-demand", "us-east-1a"]] {
        let told = tenon("explain node/idle -o json", &[pool("default", &[]), node("idle", offering, 2)], "").json();
        assert_eq!((&told["stays"], &told["reason"]), (&json!(false), &json!("it is empty")));
    }
}

#[test]
fn the_saving_on_a_node_without_a_price_is_unknown() {
    let mut objects = vec![pool("default", &[]), node("old", ["retired", "on-demand", "zone-a"], 2)];
    let table = tenon("plan --consolidate", &objects, BURSTABLE).stdout;
    assert!(
        table.contains("unknown  unknown") && table.contains("saving is unknown") && !table.contains("0.00"),
        "{table}"
    );
    assert_eq!(tenon("plan --consolidate -o json", &objects, BURSTABLE).json()["moves"][0]["savingIsUnknown"], true);
    objects.push(node("new", ["steady", "on-demand", "zone-a"], 2));
    assert_has(
        &tenon("plan --consolidate", &objects, BURSTABLE).stdout,
        &["the $182.50 a month of empty nodes", "and save more"],
    );
}

#[test]
fn a_node_that_may_be_spot_is_not_passed_off_as_on_demand() {
    let has_note = |allowed, selector| {
        let web = with_pod_field(deployment("web", 1, "1"), "nodeSelector", selector);
        let plan = tenon("plan -o json", &[pool("default", &[(TYPE, "m5.large"), (CAPACITY_TYPE, allowed)]), web], "");
        plan.json()["priceNotes"].to_string().contains("may be spot")
    };
    assert!(has_note("spot on-demand", json!({})));
    assert!(!has_note("on-demand", json!({})));
    assert!(!has_note("spot on-demand", json!({CAPACITY_TYPE: "on-demand"})));
}

#[test]
fn no_move_launches_a_node_whose_price_is_a_guess() {
    let mut objects = fleet("on-demand");
    let plan = tenon("plan --consolidate -o json", &objects, "").json();
    assert_eq!(plan["moves"][1]["launch"][0]["capacityType"], "on-demand", "{plan}");
    objects[0] = pool("default", &[(TYPE, "m6i.large m6i.4xlarge"), (CAPACITY_TYPE, "spot")]);
    objects.pop();
    assert_eq!(tenon("plan --consolidate -o json", &objects, "").json()["moves"], json!([]));
    assert_eq!(tenon("explain node/busy -o json", &objects, "").json()["stays"], true);
}

#[test]
fn a_guess_is_marked_in_every_output() {
    let objects = |capacity_type| {
        [pool("default", &[(TYPE, "m5.large"), (CAPACITY_TYPE, capacity_type)]), deployment("web", 1, "1")]
    };
    for (capacity_type, is_guessed) in [("spot", true), ("on-demand", false)] {
        let run = |format: &str| tenon(&format!("plan -o {format}"), &objects(capacity_type), "");
        let plan = run("json").json();
        assert_eq!([&plan["costIsGuessed"], &plan["nodeClaims"][0]["priceIsGuessed"]], [is_guessed; 2]);
        assert_eq!(plan["priceNotes"].to_string().contains("spot is priced"), is_guessed);
        assert_eq!(
            [run("table").stdout.contains("~0.0960"), run("html").stdout.contains("~$0.0960/h")],
            [is_guessed; 2]
        );
    }
}

#[test]
fn a_guess_stays_one_in_a_printed_catalog_and_in_a_snapshot_that_does_not_say_so() {
    let printed =
        std::process::Command::new(env!("CARGO_BIN_EXE_tenon")).args(["catalog", "--built-in", "-o", "json"]).output();
    let mut catalog: Value = serde_json::from_slice(&printed.unwrap().stdout).unwrap();
    catalog["instanceTypes"].as_array_mut().unwrap().retain(|it| it["name"].as_str().unwrap().starts_with("m6i."));
    let moves =
        |objects: &[Value], catalog: &str| tenon("plan --consolidate -o json", objects, catalog).json()["moves"].take();
    assert_eq!(moves(&fleet("spot"), &catalog.to_string()), json!([]));

    catalog.as_object_mut().unwrap().remove("guessedPrices");
    assert_ne!(moves(&fleet("spot"), &catalog.to_string()), json!([]));
    let stored = json!({"apiVersion": "tenon.sh/v1", "kind": "Catalog", "nodeClass": "default", "catalog": catalog});
    assert_eq!(moves(&[fleet("spot"), vec![stored]].concat(), ""), json!([]));
}

/// With its credits, the burstable type is the dearer of the two small ones.
const BURSTABLE: &str = "\
instanceTypes:
- name: burstable
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  surcharge: 0.5
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.125}]
- name: steady
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.25}]
";

#[test]
fn credits_steer_the_choice_and_are_printed_apart_from_the_price() {
    let web = deployment("web", 2, "2");
    let plan = tenon("plan -o json", &[pool("default", &[]), web.clone()], BURSTABLE).json();
    assert_eq!(of_claims(&plan, "instanceType"), ["steady"; 2]);
    // Burstable nodes would cost less for their instances alone, and the bound on those says so.
    let bounds =
        ["lowerBoundPerHour", "lowerBoundWithSurchargePerHour"].map(|it| (plan[it].as_f64().unwrap() * 100.0).round());
    assert_eq!(bounds, [25.0, 50.0]);

    let objects = [pool("default", &[(TYPE, "burstable")]), web];
    let plan = tenon("plan -o json", &objects, BURSTABLE).json();
    let claim = &plan["nodeClaims"][0];
    let found = [&claim["pricePerHour"], &claim["surchargePerHour"], &plan["costPerHour"], &plan["surchargePerHour"]];
    assert_eq!(found, [0.125, 0.5, 0.25, 1.0]);
    let lines = ["2 pods: $0.2500 an hour", "CPU credits add up to $1.0000 an hour", "With them, that is 0.0% above"];
    assert_has(&tenon("plan", &objects, BURSTABLE).stdout, &lines);
}

#[test]
fn a_saving_has_the_credits_on_both_sides() {
    let web = with_pod_field(deployment("web", 1, "1"), "nodeName", "busy".into());
    let objects = [pool("default", &[]), node("busy", ["burstable", "on-demand", "zone-a"], 2), web];
    let found = tenon("plan --consolidate -o json", &objects, BURSTABLE).json()["moves"][0].take();
    assert_eq!([&found["savingPerHour"], &found["surchargeSavingPerHour"]], [0.375, 0.5]);
    let lines = ["$0.2500 an hour in place of $0.6250", "CPU credits: up to $0.0000 an hour in place of $0.5000"];
    assert_has(&tenon("plan --consolidate", &objects, BURSTABLE).stdout, &lines);
    let told = tenon("explain node/busy -o json", &objects, BURSTABLE).json();
    assert_eq!([&told["pricePerHour"], &told["surchargePerHour"]], [0.125, 0.5]);
}
