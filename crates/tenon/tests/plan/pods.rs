//! The pods that manifests stand for. The cases are in the YAML files beside this one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{assert_has, deployment, of_claims, pool, tenon, with_pod_field};

/// A node takes one pod, so that each claim shows the requests of one.
const CATALOG: &str = "\
instanceTypes:
- name: single
  labels: {kubernetes.io/os: linux}
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 1}
  accelerated: false
  offerings: [{zone: zone-a, capacityType: on-demand, price: 1}, {zone: zone-b, capacityType: on-demand, price: 2}]
";

/// For each name less its number: how many pods have it, their requests, and their zone unless it is the cheaper one.
fn pods(plan: &Value) -> BTreeMap<String, String> {
    let mut counts = BTreeMap::<(String, String), usize>::new();
    for claim in plan["nodeClaims"].as_array().unwrap() {
        let name = claim["pods"][0].as_str().unwrap().trim_start_matches("default/");
        let stem =
            name.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(stem, _)| stem);
        let requests = claim["requests"].as_object().unwrap().iter().filter(|(name, _)| *name != "pods");
        let zone = claim["zone"].as_str().filter(|zone| *zone != "zone-a");
        let words: String =
            requests.filter_map(|(_, amount)| amount.as_str()).chain(zone).map(|word| format!(" {word}")).collect();
        *counts.entry((stem.into(), words)).or_default() += 1;
    }
    let mut found = BTreeMap::<String, String>::new();
    for ((stem, words), count) in counts {
        let text = format!("{count} x{words}");
        found.entry(stem).and_modify(|known| *known += &format!(", {text}")).or_insert(text);
    }
    found
}

/// Describes each case of the file that gives another result than it states.
fn failures(file: &str) -> Vec<String> {
    let path = format!("{}/tests/plan/{file}", env!("CARGO_MANIFEST_DIR"));
    let document: Value = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let failure = |case: &Value| {
        let objects = [&[pool("default", &[])], &case["objects"].as_array().unwrap()[..]].concat();
        let run = tenon("plan -o json", &objects, CATALOG);
        let name = case["name"].as_str().unwrap();
        if let Some(error) = case["error"].as_str() {
            return (run.code != 2 || !run.stderr.contains(error)).then(|| format!("{name}: {}", run.stderr));
        }
        let Ok(plan) = serde_json::from_str::<Value>(&run.stdout) else {
            return Some(format!("{name}: {}", run.stderr));
        };
        let each = |list: &str, entry: fn(&Value) -> String| {
            Vec::from_iter(plan[list].as_array().into_iter().flatten().map(entry))
        };
        let found = json!({
            "pods": pods(&plan),
            "unschedulable": each("unschedulable", |it| it["reason"].as_str().unwrap().into()),
            "notCounted": each("notCounted", |it| format!("{} {}", it["kind"], it["name"]).replace('"', "")),
            "autoscaled": each("autoscaled", |it| {
                format!("{} {} to {}", it["name"], it["pods"], it["maxPods"]).replace('"', "")
            }),
        });
        let stated = |field: &str| case.get(field).cloned().unwrap_or(json!([]));
        let is_right = found.as_object().unwrap().iter().all(|(field, value)| *value == stated(field));
        (!is_right || run.stderr.contains("in.json")).then(|| format!("{name}: {found} {}", run.stderr))
    };
    document["cases"].as_array().unwrap().iter().filter_map(failure).collect()
}

#[track_caller]
fn check(file: &str) {
    let failures = failures(file);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_limit_range_acts_as_its_admission_plug_in_does() {
    check("limit_ranges.yaml");
}

#[test]
fn a_workload_has_the_replicas_that_its_autoscaler_and_its_own_pods_leave_it() {
    check("replicas.yaml");
}

#[test]
fn an_operators_kind_stands_for_the_pods_that_the_operator_makes() {
    check("operators.yaml");
}

#[test]
fn whatever_may_stand_for_pods_is_counted_or_named() {
    check("not_counted.yaml");
}

#[test]
fn a_stateful_sets_pods_have_their_own_labels_if_a_rule_selects_by_them() {
    let nodes = |expression: Value, replicas| {
        let term =
            json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchExpressions": [expression]}});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let mut set = with_pod_field(deployment("db", replicas, "1m"), "affinity", affinity);
        set["kind"] = "StatefulSet".into();
        let run = tenon("plan -o json", &[pool("default", &[]), set], &CATALOG.replace("pods: 1", "pods: 5000"));
        (of_claims(&run.json(), "pods").len(), run.stderr.contains("which at most 2000 pods get"))
    };
    let any_name = json!({"key": "statefulset.kubernetes.io/pod-name", "operator": "Exists"});
    assert_eq!(nodes(any_name.clone(), 3), (3, false));
    assert_eq!(nodes(json!({"key": "apps.kubernetes.io/pod-index", "operator": "In", "values": ["1"]}), 3), (2, false));
    assert_eq!(nodes(any_name, 2001), (1, true));
}

#[test]
fn a_daemon_gets_the_defaults_of_its_namespace_and_an_agent_can_be_one() {
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "d"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "300m"}}]}});
    let daemon = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "logs"},
        "spec": {"template": {"spec": {"containers": [{"name": "main"}]}}}});
    let agent = json!({"apiVersion": "monitoring.coreos.com/v1alpha1", "kind": "PrometheusAgent",
        "metadata": {"name": "a"}, "spec": {"mode": "DaemonSet", "resources": {"requests": {"cpu": "200m"}}}});
    let objects = [pool("default", &[]), daemon, agent, deployment("web", 1, "1"), range];
    let plan = tenon("plan -o json", &objects, &CATALOG.replace("pods: 1", "pods: 9")).json();
    assert_eq!(of_claims(&plan, "requests"), [json!({"cpu": "1510m", "memory": "114Mi", "pods": "3"})]);
}

#[test]
fn the_table_and_the_page_end_with_what_was_not_counted() {
    let buffer = json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "<b>"}, "spec": {}});
    let objects = [pool("default", &[]), deployment("web", 1, "1"), buffer];
    let table = tenon("plan", &objects, CATALOG);
    assert!(table.stdout.ends_with("Not counted: 1 CapacityBuffer.\n"), "{}", table.stdout);
    assert_has(&table.stdout, &["  CapacityBuffer default/<b>\n"]);
    assert_has(&table.stderr, &["warning: not counted: 1 CapacityBuffer"]);
    assert_has(
        &tenon("plan -o html", &objects, CATALOG).stdout,
        &["<h2>Not counted", "CapacityBuffer default/&#60;b&#62;"],
    );
}

#[test]
fn pods_that_request_nothing_get_a_note() {
    let bare = with_pod_field(deployment("bare", 3, "1"), "containers", json!([{"name": "main"}]));
    let run = tenon("plan", &[pool("default", &[]), bare, deployment("web", 1, "1")], CATALOG);
    assert_has(&run.stderr, &["no CPU or memory is requested by 3 pods, such as default/bare-0"]);
}
