//! What a plan says of zones, of replicas on one node, of dear preferences and of limits.

use serde_json::{Value, json};

use crate::{assert_has, deployment, of_claims, pool, tenon, with_pod_field};

fn service(name: &str, replicas: u32, cpu: &str) -> Value {
    let mut service = deployment(name, replicas, cpu);
    service["spec"]["template"]["metadata"] = json!({"labels": {"app": name}});
    service
}

fn compute_pool() -> Value {
    pool("default", &[("karpenter.k8s.aws/instance-family", "c6a"), ("karpenter.sh/capacity-type", "on-demand")])
}

#[test]
fn an_open_zone_prints_as_any_and_the_json_names_the_preferred_one() {
    let objects = [compute_pool(), service("web", 12, "950m")];
    assert_has(&tenon("plan", &objects, "").stdout, &["on-demand  any "]);
    let plan = tenon("plan -o json", &objects, "").json();
    let zones = of_claims(&plan, "zone");
    assert!(zones.len() > 1 && zones[0] != zones[1], "{zones:?}");
    assert!(of_claims(&plan, "zoneOptions")[0].as_array().unwrap().len() > 2);
}

#[test]
fn a_workload_that_is_whole_on_one_node_gets_a_warning() {
    let warning = "warning: one node would hold all 3 replicas of the workload of pod default/login-0";
    assert_has(&tenon("plan", &[compute_pool(), service("login", 3, "100m")], "").stderr, &[warning]);
    assert!(!tenon("plan", &[compute_pool(), service("login", 3, "1500m")], "").stderr.contains("one node would"));
}

#[test]
fn only_a_preference_that_multiplies_the_bill_is_named_with_its_price() {
    let soft = |key: &str| {
        let selector = json!({"matchLabels": {"app": "web"}});
        json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector})
    };
    let spreads = json!([soft("kubernetes.io/hostname"), soft("kubernetes.io/arch")]);
    let objects = [compute_pool(), with_pod_field(service("web", 10, "100m"), "topologySpreadConstraints", spreads)];
    let said = tenon("plan", &objects, "").stderr;
    assert_has(&said, &["the ScheduleAnyway spread over kubernetes.io/hostname of 10 pods", "from $0.0765 to $0.7650"]);
    assert!(!said.contains("kubernetes.io/arch"), "{said}");
    assert!(!tenon("plan --preference-policy Ignore", &objects, "").stderr.contains("ScheduleAnyway"));
}

#[test]
fn the_limit_that_explain_names_holds_the_whole_batch() {
    let under = |cores: u32| {
        let mut limited = compute_pool();
        limited["spec"]["limits"] = json!({"cpu": cores});
        [limited, service("small", 20, "900m"), service("large", 5, "3")]
    };
    let explanation = tenon("explain pod/large-0 -o json", &under(8), "").json();
    let fixes = explanation["fixes"].as_array().unwrap();
    let raised = fixes.iter().find_map(|edits| edits[0]["value"]["cpu"].as_str()).unwrap().parse().unwrap();
    assert_eq!([raised, raised + 3].map(|cores| tenon("plan", &under(cores), "").code), [0, 0]);
}
