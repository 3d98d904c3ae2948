//! What a buffer does to waits and to the bill.

use serde_json::json;

use crate::{assert_within, deployment, pool, simulate_with};

#[test]
fn a_buffer_takes_the_wait_out_of_a_burst_and_adds_to_the_bill() {
    let spec = json!({"scalableRef": {"kind": "Deployment", "name": "web"}, "replicas": 2});
    let buffer = json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "spare"}, "spec": spec});
    let events = json!({"seconds": 300, "events": [{"at": 1, "scale": "web", "replicas": 4}]});
    let total = |is_on: bool| {
        let flags = format!("-o json --fake-boot-time 40s --feature-gates CapacityBuffer={is_on}");
        simulate_with(&flags, &[pool(), deployment("web", 2, 3.0), buffer.clone()], &events, &[]).json()["total"]
            .clone()
    };
    let (without, with) = (total(false), total(true));
    assert_within(&without["waits"]["max"], 40.0, 50.0);
    assert_within(&with["waits"]["max"], 0.0, 2.0);
    assert_within(&with["meanCostPerHour"], 1.4 * without["meanCostPerHour"].as_f64().unwrap(), 1.3);
}
