//! What a pool means in the model, on its claims, and for drift.
#![cfg(test)]

use serde_json::{Value, json};
use tenon_api::{NodePool, NodeRequirement, claim_requirements, min_values, requirements};
use tenon_model::{Labels, Quantity, keys};

/// A pool whose spec has these values, each under its JSON pointer.
fn pool(changes: &[(&str, Value)]) -> NodePool {
    let class = json!({"group": "example.com", "kind": "MachineClass", "name": "base"});
    let mut spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}});
    for (pointer, value) in changes {
        *pointer.split('/').fold(&mut spec, |parent, key| &mut parent[key]) = value.clone();
    }
    serde_json::from_value(json!({"metadata": {"name": "default"}, "spec": spec})).unwrap()
}

fn entries(list: Value) -> Vec<NodeRequirement> {
    serde_json::from_value(list).unwrap()
}

#[test]
fn a_pool_labels_its_nodes_with_its_class_and_limits_nodes_apart_from_resources() {
    let changes = [("limits", json!({"cpu": "1k", "nodes": 3})), ("template/metadata/labels/team", json!("a"))];
    let pool = pool(&changes).to_pool(Default::default()).unwrap();
    assert_eq!(pool.labels, Labels::from_iter([("example.com/machineclass", "base"), ("team", "a")]));
    assert_eq!(pool.limits.resources, [(keys::CPU, Quantity::from_units(1000))].into_iter().collect());
    assert_eq!(pool.limits.nodes, Some(3));
}

#[test]
fn validation_names_every_field_at_fault() {
    let changes = [("weight", json!(0)), ("template/spec/expireAfter", json!("30d"))];
    let invalid = pool(&changes).validate().unwrap_err();
    let fields: Vec<&str> = invalid.errors().iter().map(|error| error.field.as_str()).collect();
    assert_eq!(fields, ["spec.weight", "spec.template.spec.expireAfter"]);
}

#[test]
fn a_claim_states_only_what_its_crd_admits() {
    let stated = entries(json!([
        {"key": "beta.kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"], "minValues": 2},
        {"key": keys::ARCH, "operator": "NotIn", "values": ["arm64"]},
        {"key": keys::HOSTNAME, "operator": "Exists"},
        {"key": "size", "operator": "Gt", "values": ["2"]},
        {"key": "size", "operator": "Lt", "values": ["9"]},
    ]));
    let expected = entries(json!([
        {"key": keys::ARCH, "operator": "In", "values": ["amd64"], "minValues": 1},
        {"key": "size", "operator": "Gte", "values": ["3"]},
        {"key": "size", "operator": "Lte", "values": ["8"]},
    ]));
    assert_eq!(claim_requirements(&requirements(&stated).unwrap(), &min_values(&stated)), expected);
}

#[test]
fn the_hash_changes_only_with_what_a_node_is_made_from() {
    let hash = |pointer, value| pool(&[(pointer, value)]).template_hash();
    let base = pool(&[]).template_hash();
    let (a, b) = (json!({"key": "a", "effect": "NoSchedule"}), json!({"key": "b", "effect": "NoSchedule"}));
    for (pointer, value) in [
        ("weight", json!(5)),
        ("limits/cpu", json!(5)),
        ("disruption/consolidateAfter", json!("1h")),
        ("template/spec/requirements", json!([{"key": "a", "operator": "Exists"}])),
        ("template/spec/expireAfter", json!("43200m")),
        ("template/spec/taints", json!([])),
    ] {
        assert_eq!(hash(pointer, value), base, "{pointer}");
    }
    assert_eq!(hash("template/spec/taints", json!([a, b])), hash("template/spec/taints", json!([b, a])));

    let changed = [
        base,
        hash("template/metadata/labels/a", json!("b")),
        hash("template/metadata/annotations/a", json!("b")),
        hash("template/spec/taints", json!([a])),
        hash("template/spec/startupTaints", json!([a])),
        hash("template/spec/expireAfter", json!("Never")),
        hash("template/spec/terminationGracePeriod", json!("720h")),
        hash("template/spec/nodeClassRef/name", json!("other")),
    ];
    assert_eq!(changed.iter().collect::<std::collections::BTreeSet<_>>().len(), changed.len());
}

/// A different hash under the same version would replace every node of every cluster that upgrades.
#[test]
fn the_hash_is_fixed_for_its_version() {
    let taints = json!([{"key": "a", "value": "b", "effect": "NoSchedule"}]);
    let pool = pool(&[("template/spec/taints", taints), ("template/metadata/labels/a", json!("b"))]);
    assert_eq!((tenon_api::HASH_VERSION, pool.template_hash().as_str()), ("tenon-v1", "15111543778490988108"));
}
