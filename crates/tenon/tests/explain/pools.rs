//! How a NodePool stands.

use serde_json::{Value, json};

use crate::workloads::pod;
use crate::{json, objects, text};

/// A snapshot of a pool whose nodes each have a pod with this many cores.
fn fleet(cores: &[u32], pool: Value) -> Vec<Value> {
    let model = objects::running(&json!({"pool": pool, "node": {"status": {"capacity": {"cpu": 16}}}}));
    let mut objects = vec![objects::header(), model[0].clone()];
    for (index, cpu) in cores.iter().enumerate() {
        let (mut node, mut claim, name) = (model[2].clone(), model[3].clone(), format!("node-{index}"));
        let id = format!("fake://{index}");
        objects::merge(&mut node, &json!({"metadata": {"name": name}, "spec": {"providerID": id}}));
        objects::merge(
            &mut claim,
            &json!({"metadata": {"name": format!("claim-{index}")}, "status": {"providerID": id}}),
        );
        objects.extend([node, claim, pod(&format!("web-{index}"), ("ReplicaSet", "web-7d4"), Some(&name), *cpu)]);
    }
    objects
}

#[test]
fn each_node_of_a_pool_gets_the_verdict_that_it_gets_alone() {
    let objects = fleet(&[15, 1, 15, 9, 3, 14], json!({"limits": {"cpu": 200}}));
    let told = json("explain nodepool/default", &objects);
    assert!(told["reason"].as_str().unwrap().starts_with("has 6 nodes, at $4.8000 an hour"), "{told}");
    assert_eq!(told["limits"], json!([{"of": "NodePool default", "measure": "cpu", "used": 96.0, "most": 200.0}]));
    assert_eq!(told["budgets"]["Drifted"], 1);
    let nodes = told["nodes"].as_array().unwrap();
    for node in nodes {
        let alone = json(&format!("explain node/{}", node["node"].as_str().unwrap()), &objects);
        assert_eq!((&node["stays"], &node["reason"]), (&alone["stays"], &alone["reason"]));
    }
    assert!([true, false].iter().all(|stays| nodes.iter().any(|node| node["stays"] == *stays)));
}

#[test]
fn a_halt_and_any_other_condition_with_a_message_are_shown() {
    let mut objects = fleet(&[1, 1], json!({}));
    let condition = |kind: &str, message: &str| json!({"type": kind, "status": "True", "reason": kind, "message": message, "lastTransitionTime": "2026-01-05T11:00:00Z"});
    let conditions = [
        condition("UnderutilizedMovesHalted", "spot is sold out"),
        condition("Paused", "a pod is not Ready"),
        condition("NodeClassReady", ""),
    ];
    objects[1]["status"] = json!({"conditions": conditions});
    let printed = text("explain nodepool default", &objects);
    for part in [
        "Halted: Underutilized.\n\nHalted\n  Underutilized: spot is sold out\n\nConditions\n  Paused is True: a pod is not Ready\n\n",
        "node-0, node-1\n    It stays because spot is sold out.",
    ] {
        assert!(printed.contains(part), "{part:?} is not in:\n{printed}");
    }
    assert_eq!(json("explain node/node-0", &objects)["reason"], "spot is sold out");
}
