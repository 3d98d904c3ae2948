//! `tenon commitments`, through the SDK and over HTTP. It needs no control plane.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use tenon_e2e::{deployment, program, tenon_binary};
use tenon_ec2_standin::{Purchases, REGION, StandIn};
use tokio::runtime::Runtime;

use super::ec2_pool;

const RIGHTS: [&str; 3] = ["DescribeReservedInstances", "DescribeSavingsPlans", "DescribeSavingsPlanRates"];
const END: &str = "2999-01-01T00:00:00Z";

fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// Each instance costs $0.05 an hour up front, and $0.01 as it goes.
fn reserved(id: &str, fields: Value) -> Value {
    let usual = json!({
        "reservedInstancesId": id, "state": "active", "instanceType": "m5.large", "instanceCount": 3, "scope": "Region",
        "productDescription": "Linux/UNIX", "instanceTenancy": "default", "end": END, "duration": 31_536_000,
        "fixedPrice": 438.0, "usagePrice": 0.0, "recurringCharges": [{"frequency": "Hourly", "amount": 0.01}],
    });
    with(usual, fields)
}

fn rate([instance_type, region, system, usage]: [&str; 4], dollars: &str) -> Value {
    let properties =
        [("instanceType", instance_type), ("region", region), ("productDescription", system), ("tenancy", "shared")];
    let properties = properties.map(|(name, value)| json!({"name": name, "value": value}));
    let usage = format!("{usage}:{instance_type}");
    json!({"rate": dollars, "productType": "EC2", "usageType": usage, "operation": "RunInstances", "properties": properties})
}

fn savings_plan(id: &str, fields: Value) -> (Value, Vec<Value>) {
    let usual = json!({"savingsPlanId": id, "state": "active", "savingsPlanType": "Compute", "commitment": "1.50000000", "end": END});
    let rates = vec![
        rate(["m5.large", REGION, "Linux/UNIX", "BoxUsage"], "0.0710000000"),
        rate(["m5.xlarge", REGION, "Linux/UNIX", "BoxUsage"], "0.141"),
        rate(["m5.large", REGION, "Linux/UNIX", "UnusedBox"], "7"),
        rate(["m5.large", REGION, "Windows", "BoxUsage"], "8"),
        rate(["m5.large", "eu-west-1", "Linux/UNIX", "BoxUsage"], "9"),
    ];
    (with(usual, fields), rates)
}

fn purchases(allowed: &[&'static str]) -> Purchases {
    let of_family = |region| json!({"savingsPlanType": "EC2Instance", "ec2InstanceFamily": "m5", "region": region});
    Purchases {
        allowed: allowed.into(),
        reserved_instances: vec![
            reserved("regional", json!({})),
            reserved(
                "zonal",
                json!({"scope": "Availability Zone", "availabilityZone": "us-east-1b", "instanceCount": 1}),
            ),
            reserved("windows", json!({"productDescription": "Windows (Amazon VPC)"})),
            reserved("over", json!({"state": "retired"})),
        ],
        savings_plans: vec![
            savings_plan("compute", json!({})),
            savings_plan("family", of_family(REGION)),
            savings_plan("abroad", of_family("eu-west-1")),
            savings_plan("models", json!({"savingsPlanType": "SageMaker"})),
            savings_plan("odd\nname", json!({})),
            savings_plan("over", json!({"state": "retired"})),
        ],
    }
}

/// The exit code, the output and the messages.
fn run(allowed: &[&'static str], format: &str) -> (i32, String, String) {
    let runtime = Runtime::new().unwrap();
    let stand_in = runtime.block_on(StandIn::start()).unwrap();
    stand_in.world().purchases = purchases(allowed);
    stand_in.world().page_size = 1;
    let output =
        program(tenon_binary()).envs(stand_in.environment()).args(["commitments", "-o", format]).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// By name.
fn specs(output: &str) -> Value {
    let list: Value = serde_json::from_str(output).unwrap();
    let items = list["items"].as_array().unwrap().iter();
    items.map(|it| (it["metadata"]["name"].as_str().unwrap(), it["spec"].clone())).collect()
}

#[test]
fn each_active_purchase_that_can_cover_nodes_becomes_a_commitment() {
    let (code, output, messages) = run(&RIGHTS, "json");
    let rates = json!({"m5.large": "0.071", "m5.xlarge": "0.141"});
    let plan = json!({"type": "ComputeSavingsPlan", "dollarsPerHour": "1.5", "rates": rates, "end": END});
    let instances = json!({"type": "ReservedInstances", "instanceType": "m5.large", "end": END});
    let expected = json!({
        "ri-regional": with(instances.clone(), json!({"dollarsPerHour": "0.18", "count": 3})),
        "ri-zonal": with(instances, json!({"dollarsPerHour": "0.06", "count": 1, "zone": "us-east-1b"})),
        "sp-family": with(plan.clone(), json!({"type": "EC2InstanceSavingsPlan", "family": "m5"})),
        "sp-compute": plan,
    });
    assert_eq!((code, specs(&output)), (0, expected), "{messages}");
    for part in
        ["windows is left out", "abroad is left out", "models is left out", r"odd\nname is left out", "whole amount"]
    {
        assert!(messages.contains(part), "{part}: {messages}");
    }
}

#[test]
fn a_plan_reads_what_is_printed() {
    let (_, suggested, _) = run(&RIGHTS, "yaml");
    let mut command = program(tenon_binary());
    command.args(["plan", "-o", "json", "-f", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut plan = command.spawn().unwrap();
    write!(plan.stdin.take().unwrap(), "{}{}{suggested}", ec2_pool("default"), deployment("web", 1)).unwrap();
    let output = plan.wait_with_output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && !messages.contains("warning"), "{messages}");
    assert_eq!(suggested.matches("kind: Commitment").count(), 4);
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["notCounted"], json!([]));
}

#[test]
fn what_one_service_gives_is_printed_when_the_other_refuses() {
    for (allowed, printed, right) in [
        (&RIGHTS[1..], ["sp-compute", "sp-family"], "ec2:DescribeReservedInstances"),
        (&RIGHTS[..1], ["ri-regional", "ri-zonal"], "savingsplans:DescribeSavingsPlans"),
        (&RIGHTS[..2], ["ri-regional", "ri-zonal"], "savingsplans:DescribeSavingsPlanRates"),
    ] {
        let (code, output, messages) = run(allowed, "json");
        assert!(code == 1 && specs(&output).as_object().unwrap().keys().eq(printed), "{output}{messages}");
        assert!(messages.contains(&format!("it needs the right {right}\n")), "{messages}");
    }
    let (code, output, messages) = run(&[], "yaml");
    assert_eq!((code, &*output, messages.matches("it needs the right").count()), (2, "", 2), "{messages}");
}
