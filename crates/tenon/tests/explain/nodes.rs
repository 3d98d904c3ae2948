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
fn a_node_is_found_by_its_claim_and_judged_without_one() {
    let mut objects = objects::running(&json!({}));
    for kind in ["nodeclaim", "nodeclaim.karpenter.sh"] {
        assert_eq!(json(&format!("explain {kind}/default-x7k2p"), &objects)["node"], "node-1");
    }
    objects.pop();
    let told = json("explain node/node-1", &objects);
    assert_eq!((&told["stays"], &told["pricePerHour"]), (&json!(false), &json!(0.8)));
}
