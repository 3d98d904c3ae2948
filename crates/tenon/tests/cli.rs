//! The command line, as a script or a person meets it.
#![cfg(test)]

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const CATALOG: &str = "\
instanceTypes:
- name: small
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.1}]
- name: large
  allocatable: {cpu: 16, memory: 64Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 2}]
";

const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: []}}}
";

const NODE: &str = "---
apiVersion: v1
kind: Node
metadata: {name: node-1, labels: {disk: ssd}}
status: {allocatable: {cpu: 1, memory: 4Gi, pods: 20}, conditions: [{type: Ready, status: 'True'}]}
";

/// `more` is for the pod's spec.
fn deployment(name: &str, replicas: u32, cpu: &str, more: &str) -> String {
    let pod = format!("{{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}, memory: 2Gi}}}}}}], {more}}}");
    let spec = format!("{{replicas: {replicas}, template: {{spec: {pod}}}}}");
    format!("---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {spec}}}\n")
}

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Runs `tenon` in a directory that has catalog.yaml and pool.yaml.
struct Shell(tempfile::TempDir);

impl Shell {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("catalog.yaml"), CATALOG).unwrap();
        fs::write(directory.path().join("pool.yaml"), POOL).unwrap();
        Self(directory)
    }

    /// Words of the form NAME=VALUE are variables.
    fn start(&self, line: &str) -> Child {
        let words = line.split_whitespace();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.current_dir(&self.0).env_clear().envs(words.clone().filter_map(|word| word.split_once('=')));
        command.args(words.filter(|word| !word.contains('=')));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

fn finish(mut child: Child, input: &str) -> Run {
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn tenon(line: &str, input: &str) -> Run {
    let shell = Shell::new();
    finish(shell.start(line), input)
}

const PLAN: &str = "plan --catalog catalog.yaml -f pool.yaml -f -";

fn plan(flags: &str, input: &str) -> Run {
    tenon(&format!("{PLAN} {flags}"), input)
}

fn timeless(mut plan: Value) -> Value {
    assert!(plan.as_object_mut().unwrap().remove("solveSeconds").unwrap().is_f64());
    plan
}

fn mixed() -> String {
    let workloads = [("web", 1, "1500m", ""), ("near", 1, "1", "nodeSelector: {disk: ssd}"), ("big", 5, "99", "")];
    NODE.to_owned() + &workloads.map(|(name, replicas, cpu, more)| deployment(name, replicas, cpu, more)).concat()
}

#[test]
fn json_has_the_fields_that_scripts_rely_on() {
    let run = plan("-o json", &deployment("web", 1, "1500m", ""));
    let mut found = timeless(serde_json::from_str(&run.stdout).unwrap());
    let bound = found.as_object_mut().unwrap().remove("lowerBoundPerHour").unwrap().as_f64().unwrap();
    assert_eq!(found.as_object_mut().unwrap().remove("lowerBoundWithSurchargePerHour"), Some(json!(bound)));
    assert_eq!(found.as_object_mut().unwrap().remove("billLowerBoundPerHour"), Some(json!(bound)));
    let claim = json!({
        "nodePool": "default", "instanceType": "small", "zone": "zone-a", "zoneOptions": ["zone-a"], "capacityType": "on-demand",
        "reservationID": null, "pricePerHour": 0.1, "requests": {"cpu": "1500m", "memory": "2Gi", "pods": "1"},
        "instanceTypeOptions": ["small", "large"], "pods": ["default/web-0"],
        "surchargePerHour": 0.0, "disksPerHour": 0.0, "effectivePricePerHour": 0.1, "priceIsGuessed": false,
    });
    let expected = json!({
        "nodeClaims": [claim], "existingNodes": [], "unschedulable": [], "moves": [], "drifted": [], "costPerHour": 0.1,
        "surchargePerHour": 0.0, "costIsGuessed": false, "priceNotes": [], "notCounted": [], "autoscaled": [],
        "disksPerHour": 0.0, "effectiveCostPerHour": 0.1,
        "billPerHour": 0.1, "billAtListPricesPerHour": 0.1, "commitments": [],
    });
    assert_eq!((run.code, found, run.stderr), (Some(0), expected, String::new()));
    assert!(bound > 0.0 && bound <= 0.1, "{bound}");
}

#[test]
fn consolidate_says_what_each_move_needs_and_splits_the_saving() {
    let node = |name: &str, claim: &str| {
        let labels = "karpenter.sh/nodepool: default, node.kubernetes.io/instance-type: large, karpenter.sh/initialized: 'true', \
            karpenter.sh/registered: 'true', topology.kubernetes.io/zone: zone-a, karpenter.sh/capacity-type: on-demand";
        format!(
            "---
{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{{labels}}}}}, spec: {{providerID: 'x://{name}'}},
  status: {{allocatable: {{cpu: 16, memory: 64Gi, pods: 9}}, conditions: [{{type: Ready, status: 'True'}}]}}}}
---
{{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {{name: {name}, labels: {{{labels}}}}},
  spec: {{nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}, requirements: []}},
  status: {{providerID: 'x://{name}', {claim}}}}}
"
        )
    };
    let pool = |disruption: &str| POOL.replacen("spec: {", &format!("spec: {{disruption: {{{disruption}}}, "), 1);
    let run = |flags: &str, disruption: &str, claim: &str| {
        let nodes = node("busy", claim) + &node("idle", "") + &deployment("web", 2, "500m", "nodeName: busy");
        tenon(&format!("plan --catalog catalog.yaml -f - {flags}"), &(pool(disruption) + &nodes)).stdout
    };
    let report = |disruption, claim| {
        let found: Value = serde_json::from_str(&run("--consolidate -o json", disruption, claim)).unwrap();
        json!([found["moves"][0]["needs"], found["moves"][1]["needs"], found["savingPerHour"]])
    };
    let inherited = "--replace-inherited-nodes";
    assert_eq!(
        report("consolidateAfter: 0s", ""),
        json!([[], [inherited], {"now": 0.0, "ifAllowed": 1.9, "emptyNodes": 2.0}])
    );
    assert_eq!(
        report(
            "consolidateAfter: 1h, budgets: [{nodes: '0', reasons: [Empty]}]",
            "lastPodEventTime: '2999-01-01T00:00:00Z'"
        ),
        json!([["budgets"], [inherited, "consolidateAfter"], {"now": 0.0, "ifAllowed": 1.9, "emptyNodes": 2.0}])
    );

    let expected = "\
REASON         REMOVE  LAUNCH                 EVICTIONS  SAVES $/HOUR   $/MONTH  NEEDS
Empty          idle    -                              0        2.0000  1,460.00  -
Underutilized  busy    1 × small (on-demand)          2        1.9000  1,387.00  --replace-inherited-nodes

No pod is waiting for a node.
2 moves would remove 2 nodes, launch 1 and evict 2 pods.
The nodes would cost $0.1000 an hour in place of $4.0000. Besides the $1,460.00 of empty nodes, that saves $1,387.00 a month.
A controller would save $0.00 of that now, and $1,387.00 if allowed by --replace-inherited-nodes.
";
    assert_eq!(run("--consolidate", "consolidateAfter: 0s", ""), expected);
}

#[test]
fn consolidate_prints_the_moves_that_repay_their_evictions() {
    let labels = "karpenter.sh/nodepool: default, node.kubernetes.io/instance-type: large, \
        topology.kubernetes.io/zone: zone-a, karpenter.sh/capacity-type: on-demand";
    let input = NODE.replace("disk: ssd", labels).replace("cpu: 1, memory: 4Gi", "cpu: 16, memory: 64Gi")
        + &deployment("web", 2, "500m", "nodeName: node-1");
    let moves = |flags: &str| serde_json::from_str::<Value>(&plan(flags, &input).stdout).unwrap()["moves"].take();
    let found = moves("-o json --consolidate");
    assert_eq!((&found[0]["reason"], &found[0]["remove"]), (&json!("Underutilized"), &json!(["node-1"])));
    assert_eq!((&found[0]["launch"][0]["instanceType"], &found[0]["savingPerHour"]), (&json!("small"), &json!(1.9)));
    assert_eq!([moves("-o json"), moves("-o json --consolidate --eviction-cost 1")], [json!([]), json!([])]);

    let expected = "\
REASON         REMOVE  LAUNCH                 EVICTIONS  SAVES $/HOUR   $/MONTH
Underutilized  node-1  1 × small (on-demand)          2        1.9000  1,387.00

No pod is waiting for a node.
1 move would remove 1 node, launch 1 and evict 2 pods.
The nodes would cost $0.1000 an hour in place of $2.0000, which saves $1,387.00 a month.
";
    assert_eq!(plan("--consolidate", &input).stdout, expected);
}

#[test]
fn pods_that_are_left_out_give_exit_code_1_and_still_a_plan() {
    let broken = deployment("db", 1, "1", "volumes: [{name: a, persistentVolumeClaim: {claimName: lost}}]");
    let run = plan("-o json", &(mixed() + &broken));
    let found: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((run.code, &found["costPerHour"]), (Some(1), &json!(0.1)));
    assert_eq!(found["existingNodes"], json!([{"name": "node-1", "pods": ["default/near-0"]}]));
    let left_out = found["unschedulable"].as_array().unwrap();
    assert_eq!((left_out.len(), &left_out[5]["pod"]), (6, &json!("default/db-0")));
    assert!(left_out[5]["reason"].as_str().unwrap().contains("lost"));
}

#[test]
fn yaml_says_what_json_says() {
    let yaml: Value = serde_saphyr::from_str(&plan("-o yaml", &mixed()).stdout).unwrap();
    assert_eq!(timeless(yaml), timeless(serde_json::from_str(&plan("-o json", &mixed()).stdout).unwrap()));
}

#[test]
fn the_table_groups_nodes_and_reasons() {
    let run = plan("", &(mixed() + &deployment("api", 2, "16", "")));
    let expected = "\
POOL     TYPE   CAPACITY   ZONE    NODES  PODS  CPU            MEMORY         $/HOUR   $/MONTH
default  large  on-demand  zone-a      2     2  ████████ 100%  ░░░░░░░░   3%  4.0000  2,920.00
default  small  on-demand  zone-a      1     1  ██████░░  75%  ██░░░░░░  25%  0.1000     73.00
TOTAL                      zone-a      3     3  ████████  99%  ░░░░░░░░   4%  4.1000  2,993.00

On existing nodes
  node-1: default/near-0

Unschedulable
  default/big-0, default/big-1, default/big-2 and 2 more
    NodePool default has no instance type with room for the pod's 99 of cpu (the most that the pod could get is 16)

3 new nodes for 3 pods: $4.1000 an hour, $2,993.00 a month. 1 pod placed on existing nodes. 5 pods left unschedulable.
That is ";
    assert!(run.stdout.starts_with(expected), "{}{}", run.stdout, run.stderr);
    assert_eq!(plan("", "").stdout, "No pod is waiting for a node.\n");
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let run = plan("", &deployment(r#""a\e[2J\nb""#, 1, "99", ""));
    assert!(run.stdout.contains(r"default/a\u{1b}[2J\nb-0") && !run.stdout.contains('\u{1b}'), "{}", run.stdout);
}

#[test]
fn a_flag_beats_its_variable() {
    let options = |flags| {
        let found: Value = serde_json::from_str(&plan(flags, &deployment("web", 1, "1", "")).stdout).unwrap();
        found["nodeClaims"][0]["instanceTypeOptions"].as_array().unwrap().len()
    };
    assert_eq!(options("-o json MAX_INSTANCE_TYPES=1"), 1);
    assert_eq!(options("-o json MAX_INSTANCE_TYPES=1 --max-instance-types 2"), 2);
}

#[test]
fn the_built_in_catalog_is_the_default() {
    let run = tenon("plan -f pool.yaml -f -", &deployment("web", 3, "1", ""));
    assert!(run.code == Some(0) && run.stdout.contains("for 3 pods"), "{}{}", run.stdout, run.stderr);
}

#[test]
fn bad_input_and_bad_usage_give_exit_code_2_and_no_plan() {
    for (run, message) in [
        (plan("", &deployment("web", 1, "2cores", "")), "error: standard input:2: Deployment web: spec.template"),
        (tenon("plan -f nowhere.yaml", ""), "error: nowhere.yaml: cannot be read"),
        (tenon("plan -f pool.yaml --catalog pool.yaml", ""), "not a catalog"),
        (tenon("plan -f - -f -", ""), "only once"),
        (tenon("plan", ""), "--filename"),
        (tenon("plan -f pool.yaml -o xml", ""), "table, json, yaml"),
    ] {
        assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{message}");
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
}

#[test]
fn warnings_stay_out_of_the_plan() {
    let run = plan("-o json", &deployment("web", 1, "1", "colour: blue"));
    assert!(run.stderr.starts_with("warning: standard input:2: Deployment web: spec.template.spec.colour"));
    assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap()["costPerHour"], 0.1);
}

#[test]
fn a_closed_pipe_is_no_error() {
    for format in ["table", "json", "yaml"] {
        let shell = Shell::new();
        let mut child = shell.start(&format!("{PLAN} -o {format}"));
        drop(child.stdout.take());
        let run = finish(child, &deployment("web", 3, "1", ""));
        assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""), "{format}");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(tenon(&format!("completions {shell}"), "").stdout.contains("min-values-policy"), "{shell}");
    }
}

#[test]
fn the_chart_has_the_crds_that_the_types_give() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/tenon/crds");
    let files = fs::read_dir(directory).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    let mut in_chart: Vec<String> = files.collect();
    let mut printed: Vec<String> =
        tenon("crds", "").stdout.split("---\n").skip(1).map(|crd| format!("---\n{crd}")).collect();
    in_chart.sort();
    printed.sort();
    assert!(in_chart == printed, "charts/tenon/crds is stale; run `make crds`");
}

#[test]
fn explain_and_rollout_status_turn_to_the_cluster_when_they_are_given_no_file() {
    for command in ["explain node/a", "rollout status"] {
        let run = tenon(&format!("{command} --kubeconfig nowhere.yaml"), "");
        assert!(run.code == Some(2) && run.stderr.contains("nowhere.yaml"), "{}", run.stderr);
    }
}
