//! `--hold auto`: pods reach the nodes that were planned for them, and no node stays held.

use std::collections::BTreeSet;
use std::fs;

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use tenon_e2e::{
    Cluster, Manifest, Request, Tenon, TenonCommand, daemon_set, deployment, is_true, names, node_name, pool,
    repository,
};
use tenon_model::keys::INSTANCE_TYPE;

const HOLD: &str = "tenon.sh/hold";
const STARTUP: &str = "example.com/network";
const ACCOUNT: &str = "system:serviceaccount:default:tenon";

fn holding(cluster: &Cluster) -> TenonCommand<'_> {
    cluster.tenon().flag("hold", "auto")
}

/// Its nodes have a little under four cores for pods.
fn small_nodes() -> Manifest {
    pool("default").template(&format!("requirements: [{{key: {INSTANCE_TYPE}, operator: In, values: [general-4]}}]"))
}

/// Its nodes take no pods, and so keep their holds, until [`finish_starting`].
fn slow_nodes() -> Manifest {
    small_nodes().template(&format!("startupTaints: [{{key: {STARTUP}, effect: NoSchedule}}]"))
}

fn finish_starting(cluster: &Cluster) {
    cluster.kubectl(&format!("taint nodes --all {STARTUP}-"));
}

fn hold_of(node: &Node) -> Option<String> {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).find(|taint| taint.key == HOLD)?.value.clone()
}

fn holds_tolerated(pod: &Pod) -> Vec<String> {
    let tolerations = pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    tolerations.filter(|it| it.key.as_deref() == Some(HOLD)).filter_map(|it| it.value.clone()).collect()
}

fn held(cluster: &Cluster) -> usize {
    cluster.nodes().iter().filter_map(hold_of).count()
}

fn counted(tenon: &Tenon, what: &str, reason: &str) -> usize {
    tenon.metric(&format!("tenon_holds_{what}_total{{reason=\"{reason}\"")).unwrap_or(0.0) as usize
}

fn pod_patches(cluster: &Cluster) -> Vec<Request> {
    cluster.controller_writes().into_iter().filter(|write| write.verb == "patch" && write.resource == "pods").collect()
}

#[track_caller]
fn wait_for_held(cluster: &Cluster, nodes: usize, app: &str) {
    cluster.wait_until("the nodes are held and the pods steered", || {
        held(cluster) == nodes && cluster.pods(app).iter().all(|pod| !holds_tolerated(pod).is_empty())
    });
}

#[track_caller]
fn wait_for_no_hold(cluster: &Cluster) {
    let is_marked = |node: &Node| hold_of(node).is_some() || node.annotations().keys().any(|key| key.starts_with(HOLD));
    cluster.wait_until("no node is held", || !cluster.nodes().iter().any(is_marked));
}

/// Every pod of the app runs on the node of the claim that it was last steered to.
#[track_caller]
fn assert_steered_home(cluster: &Cluster, app: &str, count: usize) {
    for pod in cluster.wait_for_running(app, count) {
        let claim = cluster.node_of(&pod).owner_references()[0].uid.clone();
        assert_eq!(holds_tolerated(&pod), [claim], "{}", pod.name_any());
    }
}

/// Applies the chart's policy for the ServiceAccount `default/tenon`, which has every right that the fake cloud needs.
fn install_policy(cluster: &Cluster) {
    let chart = cluster.directory().join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: policy, version: 1.0.0}").unwrap();
    fs::write(chart.join("templates/_name.tpl"), r#"{{ define "tenon.serviceAccountName" }}tenon{{ end }}"#).unwrap();
    fs::copy(repository().join("charts/tenon/templates/hold-policy.yaml"), chart.join("templates/policy.yaml"))
        .unwrap();
    let render = |mode: &str| {
        let mut helm = cluster.command("helm");
        let output = helm.args(["template", "--set", &format!("settings.hold={mode}")]).arg(&chart).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(render("off").trim(), "");
    cluster.apply(render("auto"));
    cluster.kubectl("create serviceaccount tenon");
    cluster.kubectl("create clusterrolebinding tenon --clusterrole cluster-admin --serviceaccount default:tenon");
    cluster.kubectl("run probe --image example.invalid/app --overrides {\"spec\":{\"schedulerName\":\"none\"}}");
    let label = format!("label pod probe a=b --dry-run=server --as {ACCOUNT}");
    cluster.wait_until("the policy is in force", || cluster.try_kubectl(&label).is_err_and(|it| it.contains("Tenon")));
}

#[test]
fn a_tight_plan_needs_one_round_under_the_charts_policy() {
    let cluster = Cluster::start();
    install_policy(&cluster);
    // Each node fits one large pod and three small ones, and scattered small pods would strand a large one.
    let apps = [("small", 12, "cpu: 400m"), ("large", 4, "cpu: 2400m")];
    for (app, count, requests) in apps {
        cluster.apply(deployment(app, count).requests(requests));
        cluster.wait_for_unschedulable(app, count);
    }
    let tenon = holding(&cluster).env("KUBECONFIG", cluster.kubeconfig_of("default", "tenon")).start();
    cluster.apply(slow_nodes());

    apps.iter().for_each(|(app, ..)| wait_for_held(&cluster, 4, app));
    assert!(cluster.claims().iter().all(|claim| !serde_json::to_string(&claim.spec).unwrap().contains(HOLD)));
    finish_starting(&cluster);
    apps.iter().for_each(|(app, count, _)| drop(cluster.wait_for_running(app, *count)));
    assert_steered_home(&cluster, "large", 4);
    wait_for_no_hold(&cluster);
    assert_eq!((cluster.claims().len(), pod_patches(&cluster).len()), (4, 16));
    assert_eq!(counted(&tenon, "lifted", "stalled"), 0);
    let writes = cluster.wait_for_rest();
    cluster.holds_for(3, "nothing more is written", || cluster.controller_writes().len() == writes);
}

#[test]
fn the_charts_policy_allows_nothing_but_appending_three_holds() {
    let cluster = Cluster::start();
    install_policy(&cluster);
    let patch = |operations: serde_json::Value| {
        cluster.try_kubectl(&format!("patch pod probe --as {ACCOUNT} --type json --patch {operations}"))
    };
    let add = |path: &str, value: serde_json::Value| json!({"op": "add", "path": path, "value": value});
    let hold = |key: &str, uid: &str| json!({"key": key, "operator": "Equal", "value": uid, "effect": "NoSchedule"});
    let append = |toleration| add("/spec/tolerations/-", toleration);
    let beside = |operation| json!([append(hold(HOLD, "a")), operation]);
    for operations in [
        json!([append(hold("other", "a"))]),
        json!([append(json!({"key": HOLD, "operator": "Exists", "effect": "NoSchedule"}))]),
        json!([append(json!({"key": HOLD, "operator": "Equal", "value": "a"}))]),
        json!([add("/spec/tolerations/0", hold(HOLD, "a"))]),
        beside(append(hold(HOLD, "b"))),
        beside(add("/spec/tolerations/0/tolerationSeconds", json!(1))),
        beside(add("/spec/containers/0/image", json!("example.invalid/other"))),
        beside(add("/spec/activeDeadlineSeconds", json!(1))),
        beside(add("/metadata/annotations", json!({"a": "b"}))),
        beside(add("/metadata/finalizers", json!(["example.com/a"]))),
        beside(json!({"op": "remove", "path": "/metadata/labels"})),
    ] {
        assert!(patch(operations.clone()).is_err_and(|error| error.contains("Tenon may")), "{operations}");
    }
    let outcomes = ["a", "b", "c", "d"].map(|uid| patch(json!([append(hold(HOLD, uid))])).is_ok());
    assert_eq!(outcomes, [true, true, true, false]);
    cluster.kubectl("label pod probe others=may");
}

const LOCKED_NAMESPACE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: locked}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: locked}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]}
  validations: [{expression: request.namespace != 'locked', message: pods are locked}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: locked}
spec: {policyName: locked, validationActions: [Deny]}
";

#[test]
fn a_refused_patch_means_no_hold_and_a_back_off_for_its_namespace_alone() {
    let cluster = Cluster::start();
    cluster.apply(LOCKED_NAMESPACE);
    let locked = |app, count| deployment(app, count).requests("cpu: '3'").at("/metadata", "namespace: locked");
    cluster.apply(locked("first", 2));
    cluster.wait_for_unschedulable("first", 2);
    let label = "label pods --all a=b --namespace locked --dry-run=server";
    cluster.wait_until("the policy is in force", || cluster.try_kubectl(label).is_err());
    let _tenon = holding(&cluster).start();
    cluster.apply(slow_nodes());

    let event = cluster.wait_for("the pod is told", || cluster.events("HoldRefused").pop());
    assert!(event.message.as_ref().unwrap().contains("pods are locked"), "{event:?}");
    cluster.apply(locked("second", 1).to_string() + &deployment("free", 1).requests("cpu: '3'").to_string());
    let registered = || cluster.claims().iter().filter(|claim| is_true(claim, "Registered")).count();
    cluster.wait_until("every node is registered", || registered() == 4);
    wait_for_held(&cluster, 1, "free");
    assert!(!pod_patches(&cluster).iter().any(|patch| patch.name.starts_with("second")));

    finish_starting(&cluster);
    [("first", 2), ("second", 1), ("free", 1)]
        .iter()
        .for_each(|(app, count)| drop(cluster.wait_for_running(app, *count)));
    wait_for_no_hold(&cluster);
    assert_eq!(cluster.claims().len(), 4);
}

#[test]
fn a_node_is_not_held_if_it_or_its_pods_need_a_daemon_that_does_not_tolerate_the_hold() {
    let cluster = Cluster::start();
    let tenon = holding(&cluster).start();
    cluster.apply(small_nodes());
    cluster.apply(daemon_set("agent").requests("cpu: 100m"));
    let run = |workload: Manifest, app| {
        cluster.apply(workload.requests("cpu: '3'"));
        let pod = cluster.wait_for_running(app, 1).remove(0);
        cluster.wait_for_running("agent", cluster.nodes().len());
        wait_for_no_hold(&cluster);
        (holds_tolerated(&pod).len(), counted(&tenon, "skipped", "daemon"))
    };
    assert_eq!(run(deployment("plain", 1), "plain"), (1, 0));
    let secrets = "volumes: [{name: secrets, csi: {driver: secrets.example.com}}]";
    assert_eq!(run(deployment("mounting", 1).template(secrets), "mounting"), (0, 1));

    let early = "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]";
    cluster.apply(daemon_set("network").requests("cpu: 100m").template(early));
    cluster.wait_for_running("network", 2);
    assert_eq!(run(deployment("later", 1), "later"), (0, 2));
    let names_it = |event: &Event| event.message.as_ref().unwrap().contains("default/network");
    cluster.wait_until("the pool is told which daemon", || cluster.events("NotHeld").iter().any(names_it));
}

#[test]
fn a_pending_pod_of_higher_priority_lifts_a_hold_on_a_node_that_it_fits() {
    let cluster = Cluster::start();
    cluster.kubectl("create priorityclass urgent --value 1000");
    let tenon = holding(&cluster).start();
    cluster.apply(slow_nodes().to_string() + &deployment("web", 1).to_string());
    wait_for_held(&cluster, 1, "web");

    let urgent = |app| deployment(app, 1).template("priorityClassName: urgent");
    cluster.apply(deployment("equal", 1).to_string() + &urgent("huge").requests("cpu: '100'").to_string());
    ["equal", "huge"].iter().for_each(|app| cluster.wait_for_unschedulable(app, 1));
    cluster.holds_for(3, "the node is held", || held(&cluster) == 1);

    cluster.apply(urgent("urgent"));
    wait_for_no_hold(&cluster);
    cluster.wait_until("the lift is counted", || counted(&tenon, "lifted", "priority") == 1);
    finish_starting(&cluster);
    ["urgent", "web", "equal"].iter().for_each(|app| drop(cluster.wait_for_running(app, 1)));
}

#[test]
fn a_deleted_pods_place_goes_to_its_replacement_and_a_hold_ends_with_its_last_pod() {
    let cluster = Cluster::start();
    let tenon = holding(&cluster).start();
    cluster.apply(deployment("kept", 2).requests("cpu: 1500m"));
    cluster.wait_for_unschedulable("kept", 2);
    cluster.apply(slow_nodes());
    wait_for_held(&cluster, 1, "kept");
    cluster.apply(deployment("dropped", 1).requests("cpu: '3'"));
    wait_for_held(&cluster, 2, "dropped");

    let first = cluster.pods("kept").remove(0);
    cluster.delete(&format!("pod/{}", first.name_any()));
    cluster.wait_until("the replacement is steered to the same node", || {
        let is_beside = |pod: &&Pod| pod.uid() != first.uid() && holds_tolerated(pod) == holds_tolerated(&first);
        cluster.pods("kept").iter().filter(is_beside).count() == 2
    });

    cluster.delete("deployment/dropped");
    cluster.wait_until("the other node's hold is lifted", || counted(&tenon, "lifted", "no_pods") == 1);
    assert_eq!(cluster.nodes().iter().filter_map(hold_of).collect::<Vec<_>>(), holds_tolerated(&first));
    finish_starting(&cluster);
    cluster.wait_for_running("kept", 2);
    wait_for_no_hold(&cluster);
    assert_eq!(cluster.claims().len(), 2);
}

#[test]
fn holds_are_swept_after_a_kill_in_both_modes_and_at_shutdown() {
    let cluster = Cluster::start();
    cluster.apply(slow_nodes());
    let hold_for = |app| {
        let tenon = holding(&cluster).start();
        cluster.apply(deployment(app, 2).requests("cpu: '3'"));
        wait_for_held(&cluster, 2, app);
        tenon
    };
    for mode in ["off", "auto"] {
        hold_for(mode).kill();
        assert_eq!(held(&cluster), 2);
        let tenon = cluster.tenon().flag("hold", mode).start();
        wait_for_no_hold(&cluster);
        cluster.wait_until("both lifts are counted", || counted(&tenon, "lifted", "swept") == 2);
    }
    let tenon = hold_for("last");
    tenon.signal("TERM");
    assert!(tenon.wait_for_exit().success());
    assert_eq!(held(&cluster), 0);

    let _tenon = holding(&cluster).start();
    finish_starting(&cluster);
    ["off", "auto", "last"].iter().for_each(|app| drop(cluster.wait_for_running(app, 2)));
    assert_eq!((cluster.claims().len(), held(&cluster)), (6, 0));
}

#[test]
fn a_hold_has_its_deadline_once_the_node_is_ready_and_ends_if_nothing_is_bound() {
    let cluster = Cluster::start();
    let tenon = holding(&cluster).start();
    cluster.apply(slow_nodes().to_string() + &deployment("web", 1).to_string());
    wait_for_held(&cluster, 1, "web");
    let name = cluster.nodes()[0].name_any();
    let has_deadline = || cluster.get::<Node>(&name).unwrap().annotations().contains_key("tenon.sh/hold-deadline");
    assert!(!has_deadline());

    cluster.patch("nodepool/default", "spec: {template: {spec: {startupTaints: []}}}");
    cluster.kubectl(&format!("cordon {name}"));
    finish_starting(&cluster);
    cluster.wait_until("the deadline is on the Node", has_deadline);
    cluster.wait_until("the hold is given up", || counted(&tenon, "lifted", "stalled") == 1);
    let pod = cluster.wait_for_running("web", 1).remove(0);
    assert_ne!(node_name(&pod), Some(&*name));
    wait_for_no_hold(&cluster);
}

#[test]
fn pods_that_may_not_be_steered_are_never_patched_and_still_run() {
    let cluster = Cluster::start();
    let _tenon = holding(&cluster).start();
    let spread = "{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, \
        nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: honoring}}}";
    cluster.apply(deployment("honoring", 1).template(&format!("topologySpreadConstraints: [{spread}]")));
    cluster.apply(deployment("queued", 1).template_metadata("labels: {kueue.x-k8s.io/queue-name: main}"));
    cluster.apply(deployment("web", 1));
    cluster.kubectl("run bare --image example.invalid/app --labels app=bare");
    let apps = ["honoring", "queued", "web", "bare"];
    apps.iter().for_each(|app| cluster.wait_for_unschedulable(app, 1));
    cluster.apply(small_nodes());

    apps.iter().for_each(|app| drop(cluster.wait_for_running(app, 1)));
    assert_steered_home(&cluster, "web", 1);
    let patched: BTreeSet<_> = pod_patches(&cluster).into_iter().map(|patch| patch.name).collect();
    assert_eq!(patched, names(&cluster.pods("web")));
    wait_for_no_hold(&cluster);
}
