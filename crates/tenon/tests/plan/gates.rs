//! What `plan --consolidate` says of the savings that a feature gate hides.

use serde_json::{Value, json};

use crate::{assert_has, deployment, node, pool, tenon, with_pod_field};

/// A type of 16 cores at $1 an hour, and so many of 2 cores from $0.10 up. All are sold only as spot.
fn spot_catalog(small_types: u32) -> String {
    let kind = |name: String, cores: u32, cents: u32| {
        let offering = json!({"zone": "zone-a", "capacityType": "spot", "price": f64::from(cents) / 100.0});
        json!({"name": name, "allocatable": {"cpu": cores, "memory": "32Gi", "pods": 50}, "offerings": [offering]})
    };
    let small = (0..small_types).map(|index| kind(format!("small-{index}"), 2, 10 + index));
    json!({"instanceTypes": Vec::from_iter(small.chain([kind("large".into(), 16, 100)]))}).to_string()
}

fn oversized(capacity_type: &str) -> [Value; 3] {
    let web = with_pod_field(deployment("web", 1, "1"), "nodeName", "busy".into());
    [pool("default", &[]), node("busy", ["large", capacity_type, "zone-a"], 16), web]
}

#[test]
fn a_plan_says_what_more_it_would_save_with_the_spot_gate() {
    let run = |flags: &str| tenon(&format!("plan --consolidate {flags}"), &oversized("spot"), &spot_catalog(15));
    assert_has(&run("").stdout, &["No move would", "$657.00 a month more with SpotToSpotConsolidation=true"]);
    let gated = json!([{"gate": "SpotToSpotConsolidation", "savingPerHour": 0.9, "nodes": 1, "evictions": 1}]);
    assert_eq!(run("-o json").json()["gatedSavings"], gated);

    let open = run("-o json --feature-gates SpotToSpotConsolidation=true").json();
    assert_eq!((&open["moves"][0]["savingPerHour"], &open["gatedSavings"]), (&json!(0.9), &json!([])));
}

#[test]
fn a_gate_that_would_not_be_enough_is_not_named() {
    let plan = tenon("plan --consolidate -o json", &oversized("spot"), &spot_catalog(14)).json();
    assert_eq!(plan["gatedSavings"], json!([]));
}

#[test]
fn only_what_a_gate_adds_to_the_plans_own_saving_is_put_down_to_it() {
    let catalog = "instanceTypes:
- {name: large, allocatable: {cpu: 16, memory: 32Gi, pods: 50}, offerings: [{zone: zone-a, capacityType: on-demand, price: 1}]}
- name: small
  allocatable: {cpu: 2, memory: 32Gi, pods: 50}
  offerings:
  - {zone: zone-a, capacityType: on-demand, price: 0.25}
  - {zone: zone-a, capacityType: reserved, price: 0, reservationID: cr-1, reservationCapacity: 1}
";
    let flags = "plan --consolidate -o json --feature-gates ReservedCapacity=false";
    let plan = tenon(flags, &oversized("on-demand"), catalog).json();
    let gated = json!([{"gate": "ReservedCapacity", "savingPerHour": 0.25, "nodes": 0, "evictions": 0}]);
    assert_eq!((&plan["moves"][0]["savingPerHour"], &plan["gatedSavings"]), (&json!(0.75), &gated));
}
