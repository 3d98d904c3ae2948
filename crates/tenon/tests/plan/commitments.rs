//! What `plan` and `explain` make of Commitments.

use serde_json::{Value, json};

use crate::{assert_has, deployment, node, of_claims, pool, tenon};

const CATALOG: &str = "
instanceTypes:
- name: m6i.xlarge
  allocatable: {cpu: 4, memory: 16Gi, pods: 20}
  offerings:
  - {zone: zone-a, capacityType: on-demand, price: 0.5}
  - {zone: zone-b, capacityType: on-demand, price: 0.5}
  - {zone: zone-a, capacityType: spot, price: 0.2}
- name: m6a.xlarge
  allocatable: {cpu: 4, memory: 16Gi, pods: 20}
  offerings:
  - {zone: zone-a, capacityType: on-demand, price: 0.4}
";

fn commitment(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": name}, "spec": spec})
}

/// A plan for m6i that covers two nodes, with a merge patch.
fn plan(patch: Value) -> Value {
    let mut spec =
        json!({"type": "EC2InstanceSavingsPlan", "family": "m6i", "dollarsPerHour": "0.60", "discount": "40%"});
    spec.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
    spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    commitment("plan", spec)
}

fn reserved(instance_type: &str, zone: &str) -> Value {
    let spec = json!({"type": "ReservedInstances", "instanceType": instance_type, "count": 1, "zone": zone, "dollarsPerHour": "0.3"});
    commitment("reserved", spec)
}

fn running(name: &str, capacity_type: &str) -> [Value; 2] {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
    let spec = json!({"nodeName": name, "containers": [{"name": "main", "resources": {"requests": {"cpu": 3}}}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec});
    [node(name, ["m6i.xlarge", capacity_type, "zone-a"], 4), pod]
}

#[test]
fn a_plan_gives_the_bill_beside_list_prices_and_the_use_of_each_commitment() {
    let objects = [
        pool("default", &[]),
        plan(json!({"dollarsPerHour": "0.70"})),
        reserved("m6i.xlarge", "zone-b"),
        deployment("web", 4, "3"),
    ];
    let found = tenon("plan -o json", &objects, CATALOG).json();
    assert_eq!([&found["costPerHour"], &found["billAtListPricesPerHour"], &found["billPerHour"]], [1.7, 1.7, 1.2]);
    let row = |name, declared, used, unused| json!({"name": name, "declaredPerHour": declared, "usedPerHour": used, "unusedPerHour": unused, "warnings": []});
    assert_eq!(found["commitments"], json!([row("plan", 0.7, 0.6, 0.1), row("reserved", 0.3, 0.3, 0.0)]));
    assert!((1.0..=1.2).contains(&found["billLowerBoundPerHour"].as_f64().unwrap()), "{found}");
    assert!(of_claims(&found, "zoneOptions").contains(&json!(["zone-b"])), "{found}");

    let parts = [
        "plan        0.7000  0.6000  0.1000",
        "the bill for all nodes is $1.2000 an hour",
        "$0.1000 an hour is unused",
    ];
    assert_has(&tenon("plan", &objects, CATALOG).stdout, &parts);
}

#[test]
fn a_commitment_counts_only_until_its_end() {
    for (end, capacity_type) in [("2020-01-01T00:00:00Z", "spot"), ("2999-01-01T02:00:00+02:00", "on-demand")] {
        let run = tenon(
            "plan -o json",
            &[pool("default", &[]), plan(json!({"end": end})), deployment("web", 1, "3")],
            CATALOG,
        );
        assert_eq!(of_claims(&run.json(), "capacityType"), [capacity_type]);
        assert_eq!(run.stderr.contains("Commitment plan ended at 2020"), capacity_type == "spot", "{}", run.stderr);
    }
}

#[test]
fn moves_fill_a_commitment_and_explain_names_the_one_that_keeps_a_node() {
    let nodes = [running("covered", "on-demand"), running("one", "spot"), running("two", "spot")].concat();
    let objects = [&[pool("default", &[]), plan(json!({}))], &nodes[..]].concat();
    let found = tenon("plan --consolidate -o json", &objects, CATALOG).json();
    assert_eq!(
        [&found["billPerHour"], &found["moves"][0]["savingPerHour"], &found["afterMoves"]["billPerHour"]],
        [1.0, 0.2, 0.8]
    );
    assert_has(&tenon("plan --consolidate", &objects, CATALOG).stdout, &["$0.8000 an hour in place of $1.0000"]);
    assert_has(&tenon("explain node/covered", &objects, CATALOG).stdout, &["Commitment plan pays for it"]);
}

#[test]
fn what_the_catalog_lacks_is_named_and_the_commitment_is_still_paid() {
    let rules = [
        (plan(json!({"family": "m6z"})), r#"Commitment plan: spec.family: no NodePool's catalog has the family "m6z""#),
        (reserved("m6i.huge", "zone-a"), r#"spec.instanceType: no NodePool's catalog has the type "m6i.huge""#),
        (
            reserved("m6a.xlarge", "zone-b"),
            r#"spec.zone: no NodePool's catalog has that type on demand in the zone "zone-b""#,
        ),
        (
            plan(json!({"rates": {"m6a.xlarge": "0.1", "m6i.tiny": "0.1"}})),
            r#"can cover no type "m6a.xlarge", nor 1 more"#,
        ),
        (plan(json!({"rates": {"m6i.xlarge": "3"}})), r#"the rate for "m6i.xlarge" is above its list price"#),
        (reserved("m6i.xlarge", "zone-b"), "no NodePool may launch an on-demand node that it covers"),
    ];
    for (object, warning) in rules {
        let run =
            tenon("plan -o json", &[pool("default", &[("topology.kubernetes.io/zone", "zone-a")]), object], CATALOG);
        assert_has(&run.stderr, &[warning]);
        let found = run.json();
        assert_eq!((run.code, &found["billPerHour"]), (0, &found["commitments"][0]["unusedPerHour"]));
        assert_eq!(found["commitments"][0]["warnings"].as_array().map(Vec::len), Some(1), "{found}");
    }
}

#[test]
fn a_plan_is_applied_to_overlaid_prices_and_a_discount_that_may_count_twice_is_named() {
    for (adjustment, used) in [("-20%", 0.24), ("+20%", 0.36)] {
        let spec = json!({"requirements": [], "priceAdjustment": adjustment});
        let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "all"}, "spec": spec});
        let objects = [pool("default", &[]), plan(json!({})), overlay, deployment("web", 1, "3")];
        let run = tenon("plan -o json --feature-gates NodeOverlay=true", &objects, CATALOG);
        assert_eq!(run.json()["commitments"][0]["usedPerHour"], used);
        assert_eq!(
            run.stderr.contains(r#"a NodeOverlay lowers the price of "m6i.xlarge""#),
            used < 0.3,
            "{}",
            run.stderr
        );
    }
}

#[test]
fn an_invalid_commitment_is_refused_with_its_field() {
    let rules = [
        (json!({"discount": "100%"}), "spec.discount"),
        (json!({"discount": "-5%"}), "spec.discount"),
        (json!({"discount": "0.4"}), "spec.discount"),
        (json!({"discount": null}), "needs discount, rates or both"),
        (json!({"dollarsPerHour": "1e3"}), "spec.dollarsPerHour"),
        (json!({"dollarsPerHour": "NaN"}), "spec.dollarsPerHour"),
        (json!({"dollarsPerHour": "100001"}), "spec.dollarsPerHour"),
        (json!({"rates": {"m6i.xlarge": "0"}}), r#"spec.rates["m6i.xlarge"]: must be more than 0"#),
        (json!({"type": "SageMaker"}), "spec.type"),
        (json!({"type": "ComputeSavingsPlan"}), "spec.family: is only for EC2InstanceSavingsPlan"),
        (json!({"family": null}), "spec.family: is needed for EC2InstanceSavingsPlan"),
        (json!({"zone": "zone-a"}), "spec.zone: is only for ReservedInstances"),
        (
            json!({"type": "ReservedInstances", "family": null, "discount": null, "instanceType": "a", "count": 0}),
            "spec.count",
        ),
        (json!({"end": "next year"}), "spec.end"),
    ];
    for (patch, error) in rules {
        let run = tenon("plan", &[pool("default", &[]), plan(patch)], CATALOG);
        assert_has(&run.stderr, &["in.json", "Commitment", error]);
        assert_eq!(run.code, 2, "{error}");
    }
}

#[test]
fn regional_instances_of_a_size_that_the_catalog_lacks_cover_its_family_even_with_no_pool() {
    let spec = json!({"type": "ReservedInstances", "instanceType": "m6i.large", "count": 2, "dollarsPerHour": "0.3"});
    for pools in [vec![pool("default", &[])], Vec::new()] {
        let objects = [pools, vec![commitment("halves", spec.clone())], running("a", "on-demand").into()].concat();
        let used = &tenon("plan -o json", &objects, CATALOG).json()["commitments"][0];
        assert_eq!((&used["usedPerHour"], &used["warnings"]), (&json!(0.3), &json!([])));
    }
}
