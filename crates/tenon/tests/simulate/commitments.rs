//! The bill of a simulation under commitments.

use serde_json::{Value, json};

use crate::{assert_has, assert_within, deployment, pool, simulate, simulate_with};

/// A node of 4 cores takes $0.10 of it.
pub(crate) fn plan(dollars: &str) -> Value {
    let spec = json!({"type": "ComputeSavingsPlan", "dollarsPerHour": dollars, "discount": "50%"});
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": "plan"}, "spec": spec})
}

#[test]
fn a_simulation_gives_the_bill_and_the_use_of_each_commitment() {
    let objects = [pool(), plan("0.3"), deployment("web", 2, 3.0)];
    let total = &simulate(&objects, 600, json!([{"at": 300, "scale": "web", "replicas": 4}]))["total"];
    assert_within(&total["meanCostPerHour"], 0.59, 0.6);
    assert_within(&total["meanBillPerHour"], 0.39, 0.4);
    assert_eq!(
        (&total["commitments"][0]["name"], &total["commitments"][0]["declaredPerHour"]),
        (&json!("plan"), &json!(0.3))
    );
    assert_within(&total["commitments"][0]["unusedPerHour"], 0.05, 0.055);

    let run = simulate_with("", &objects, &json!({"seconds": 60, "events": []}), &[]);
    assert_has(&run.stdout, &["With commitments, $/hour", "Of Commitment plan, $0.2000 of $0.3000 an hour is used"]);
}
