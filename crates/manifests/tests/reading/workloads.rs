//! The pods that workloads stand for.

use std::sync::Arc;

use crate::{WEB, edit, pending, read, snapshot, stream};

const TEMPLATE: &str = "template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main}]}}";

fn object(kind: &str, metadata: &str, rest: &str) -> String {
    let group = if kind.ends_with("Job") { "batch" } else { "apps" };
    format!(
        "{{apiVersion: {group}/v1, kind: {kind}, metadata: {{{metadata}}}, {}}}",
        rest.replace("TEMPLATE", TEMPLATE)
    )
}

/// `owner` is a kind and a name.
fn pod(metadata: &str, [kind, name]: [&str; 2], phase: &str) -> String {
    let metadata = format!("{metadata}, ownerReferences: [{{apiVersion: v, kind: {kind}, name: {name}, uid: u}}]");
    let rest = format!("spec: {{nodeName: n, containers: [{{name: main}}]}}, status: {{phase: {phase}}}");
    format!("{{apiVersion: v1, kind: Pod, metadata: {{{metadata}}}, {rest}}}")
}

#[test]
fn replicas_are_numbered_and_share_one_profile() {
    assert_eq!(pending(WEB), ["default/web-0", "default/web-1"]);
    assert_eq!(pending(edit(WEB, "  replicas: 2\n", "")), ["default/web-0"]);
    let pods = snapshot(WEB).pending;
    assert!(Arc::ptr_eq(&pods[0].profile, &pods[1].profile));
}

#[test]
fn live_pods_in_the_input_count_towards_their_workload() {
    let live = pod("name: web-0, labels: {app: web}", ["ReplicaSet", "web-1"], "Running");
    assert_eq!(pending(stream(&[WEB, &live])), ["default/web-1"]);
    let failed = pod("name: x, labels: {app: web}", ["ReplicaSet", "web-1"], "Failed");
    let elsewhere = pod("name: y, namespace: other, labels: {app: web}", ["ReplicaSet", "web-1"], "Running");
    assert_eq!(pending(stream(&[&failed, &elsewhere, WEB])).len(), 2);
}

#[test]
fn a_job_runs_as_many_pods_as_it_has_work_for() {
    for (rest, pods) in [
        ("spec: {TEMPLATE}", 1),
        ("spec: {parallelism: 5, TEMPLATE}", 5),
        ("spec: {parallelism: 5, completions: 3, TEMPLATE}", 3),
        ("spec: {parallelism: 5, completions: 9, TEMPLATE}, status: {succeeded: 7}", 2),
        ("spec: {suspend: true, TEMPLATE}", 0),
        ("spec: {TEMPLATE}, status: {conditions: [{type: Failed, status: 'True'}]}", 0),
    ] {
        assert_eq!(pending(object("Job", "name: a", rest)).len(), pods, "{rest}");
    }
    let job = object("Job", "name: a", "spec: {parallelism: 2, TEMPLATE}");
    assert_eq!(
        pending(stream(&[&job, &pod("name: x, labels: {job-name: a}", ["Job", "a"], "Running")])),
        ["default/a-0"]
    );
}

#[test]
fn one_workload_stands_for_each_pod() {
    let owned = |kind| format!("name: child, ownerReferences: [{{apiVersion: v, kind: {kind}, name: web, uid: u}}]");
    let replica_set = object("ReplicaSet", &owned("Deployment"), "spec: {TEMPLATE}");
    assert_eq!(pending(replica_set.clone()), ["default/child-0"]);
    assert_eq!(pending(stream(&[&replica_set, WEB])), ["default/web-0", "default/web-1"]);

    let cron_job = object("CronJob", "name: web", "spec: {schedule: '@daily', jobTemplate: {spec: {TEMPLATE}}}");
    assert_eq!(pending(cron_job.clone()), ["default/web-0"]);
    assert_eq!(
        pending(stream(&[&cron_job, &object("Job", &owned("CronJob"), "spec: {TEMPLATE}")])),
        ["default/child-0"]
    );
    assert_eq!(pending(stream(&[WEB, &edit(WEB, "replicas: 2", "replicas: 1")])), ["default/web-0"]);
}

#[test]
fn workloads_that_share_a_name_lose_no_pods() {
    let set = object("StatefulSet", "name: web", "spec: {ordinals: {start: 1}, TEMPLATE}");
    assert_eq!(pending(stream(&[WEB, &set])), ["default/web-0", "default/web-1", "default/web-2"]);
    let generated = object("Job", "generateName: run-", "spec: {TEMPLATE}");
    assert_eq!(pending(stream(&[&generated, &generated])).len(), 2);
}

#[test]
fn each_pod_of_a_stateful_set_has_its_own_claims() {
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast}}]";
    let set = object("StatefulSet", "name: db", &format!("spec: {{replicas: 2, {claims}, TEMPLATE}}"));
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: disk, \
        volumeBindingMode: WaitForFirstConsumer}";
    let pods = snapshot(stream(&[&set, class])).pending;
    let claims: Vec<&str> = pods.iter().map(|pod| &*pod.volumes.as_ref().unwrap().volumes[0].claim).collect();
    assert_eq!(claims, ["data-db-0", "data-db-1"]);
}

#[test]
fn classes_count_wherever_they_are_in_the_input() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {priorityClassName: high, runtimeClassName: vm, \
        containers: [{name: main}]}}";
    let priority = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 7}";
    let runtime = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm, \
        overhead: {podFixed: {cpu: 250m}}}";
    let shape = snapshot(stream(&[pod, priority, runtime])).pending[0].profile.shape.clone();
    assert_eq!((shape.priority, shape.requests.get("cpu").millis()), (7, 250));
}

#[test]
fn a_file_with_nodes_describes_its_workloads_in_any_order_and_edits_only_those_that_it_repeats() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: n}}";
    for kind in ["DaemonSet", "Deployment"] {
        let workload = &*object(kind, "name: a", "spec: {selector: {matchLabels: {app: a}}, TEMPLATE}");
        for (documents, expected) in [
            (vec![node, workload], false),
            (vec![workload, node], false),
            (vec![node, workload, workload], true),
            (vec![workload, node, workload], true),
        ] {
            assert_eq!(read(stream(&documents)).may_have_edits, expected, "{documents:?}");
        }
    }
}
