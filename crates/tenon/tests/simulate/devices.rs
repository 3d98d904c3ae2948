//! Pods that claim devices.

use serde_json::{Value, json};

use crate::{assert_has, deployment, merged, pool, tenon};

const CATALOG: &str = "\
instanceTypes:
- name: small
  allocatable: {cpu: 4, memory: 16Gi, pods: 20}
  devices: [{driver: gpu.example.com, count: 2}]
  offerings: [{zone: a, capacityType: on-demand, price: 1}]
";
const INPUT: &str = "-f in.json --catalog gpus.yaml --ignore-dra-requests=false";

fn files(count: usize, pool: Value) -> [(&'static str, String); 3] {
    let object = |kind, spec| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "gpu"}, "spec": spec});
    let requests = json!([{"name": "a", "exactly": {"deviceClassName": "gpu", "count": count}}]);
    let template = object("ResourceClaimTemplate", json!({"spec": {"devices": {"requests": requests}}}));
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
    let train = merged(deployment("train", 2, 0.1), json!({"spec": {"template": {"spec": claims}}}));
    let events = json!({"seconds": 300, "events": [{"at": 10, "scale": "train", "replicas": 5}]});
    let objects = json!([pool, object("DeviceClass", json!({})), template, train]);
    [("in.json", objects.to_string()), ("events.json", events.to_string()), ("gpus.yaml", CATALOG.into())]
}

#[test]
fn nodes_are_launched_as_the_devices_run_out() {
    let report = tenon(&format!("simulate {INPUT} --events events.json -o json"), &files(1, pool())).json();
    let round = &report["rounds"][0];
    assert_eq!([&round["launched"], &round["waits"]["pods"], &round["pending"]], [2, 3, 0]);
}

#[test]
fn explain_names_the_claim_that_no_type_can_meet() {
    let run = tenon(&format!("explain pod/train-0 {INPUT}"), &files(3, pool()));
    assert_has(&run.stdout, &["ResourceClaimTemplate gpu", "spec.resourceClaims"]);
}
