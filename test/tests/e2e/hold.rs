//! The hold: pods reach the nodes that were planned for them, and no node stays held.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use tenon_e2e::{Cluster, Manifest, Request, Tenon, TenonCommand, daemon_set, deployment, is_true, pool, repository};
use tenon_model::keys::INSTANCE_TYPE;

const HOLD: &str = "tenon.sh/hold";
const CORDON: &str = "tenon.sh/hold-cordon";
pub(crate) const STARTUP: &str = "example.com/network";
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

pub(crate) fn finish_starting(cluster: &Cluster) {
    cluster.kubectl(&format!("taint nodes --all {STARTUP}-"));
}

pub(crate) fn hold_of(node: &Node) -> Option<String> {
    let taint = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).find(|taint| taint.key == HOLD);
    taint.and_then(|taint| taint.value.clone()).or(node.annotations().get(CORDON).cloned())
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
pub(crate) fn wait_for_held(cluster: &Cluster, nodes: usize, app: &str) {
    cluster.wait_until("the nodes are held and the pods steered", || {
        held(cluster) == nodes && cluster.pods(app).iter().all(|pod| !holds_tolerated(pod).is_empty())
    });
}

#[track_caller]
pub(crate) fn wait_for_no_hold(cluster: &Cluster) {
    let is_marked = |node: &Node| hold_of(node).is_some() || node.annotations().keys().any(|key| key.starts_with(HOLD));
    cluster.wait_until("no node is held", || !cluster.nodes().iter().any(is_marked));
}

/// Every pod of the app runs on the node of the claim that it was last steered to.
#[track_caller]
pub(crate) fn assert_steered_home(cluster: &Cluster, app: &str, count: usize) {
    for pod in cluster.wait_for_running(app, count) {
        let claim = cluster.node_of(&pod).owner_references()[0].uid.clone();
        assert_eq!(holds_tolerated(&pod), [claim], "{}", pod.name_any());
    }
}

fn apply_policy(cluster: &Cluster, values: &str) {
    let mut helm = cluster.command("helm");
    helm.args(["template", "tenon", "--set", "settings.clusterName=test", "--show-only", "templates/hold-policy.yaml"]);
    helm.args(["--set", values, "--kube-version", "1.34.0"]).arg(repository().join("charts/tenon"));
    let output = helm.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    cluster.apply(String::from_utf8(output.stdout).unwrap());
}

/// Applies the chart's policy for the ServiceAccount `default/tenon`, which has every right that the fake cloud needs.
fn install_policy(cluster: &Cluster) {
    apply_policy(cluster, "settings.hold=auto");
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
fn a_daemon_with_no_toleration_gets_its_room_first_even_beside_pods_that_mount_from_the_node() {
    let cluster = Cluster::start();
    // A node fits the daemon and three pods, or else four pods.
    let mounting = deployment("web", 9).requests("cpu: 900m").template("volumes: [{name: v, hostPath: {path: /v}}]");
    cluster.apply(format!("{}{mounting}", daemon_set("logs").requests("cpu: 900m")));
    cluster.wait_for_unschedulable("web", 9);
    let tenon = holding(&cluster).start();
    cluster.apply(slow_nodes());
    let registered = || cluster.claims().iter().filter(|claim| is_true(claim, "Registered")).count();
    cluster.wait_until("every node is registered", || registered() == 3);

    // The pods of the nodes that are still starting wait in kube-scheduler's queue, ahead of the daemon's.
    let bound = |app| cluster.pods(app).iter().filter(|pod| is_true(pod, "PodScheduled")).count();
    let nodes = cluster.nodes();
    for (index, node) in nodes.iter().enumerate() {
        cluster.kubectl(&format!("taint node {} {STARTUP}-", node.name_any()));
        cluster.wait_until("the node has its pods", || bound("web") >= 3 * (index + 1));
        assert_eq!((bound("logs"), bound("web")), (index + 1, 3 * (index + 1)));
    }
    wait_for_no_hold(&cluster);
    assert_eq!((counted(&tenon, "lifted", "no_pods"), tenon.metric("tenon_holds_skipped_total")), (3, None));
    assert!(cluster.nodes().iter().all(|node| node.spec.as_ref().unwrap().unschedulable.is_none()));
    assert_eq!((cluster.claims().len(), tenon.metric("tenon_hold_enabled")), (3, Some(1.0)));
}

#[test]
fn the_charts_policy_allows_nothing_but_three_holds_and_tenons_deletion_cost() {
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
    check_deletion_cost_policy(&cluster);
}

fn check_deletion_cost_policy(cluster: &Cluster) {
    const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    const GATE: &str = "settings.featureGates.podDeletionCostManagement=true";
    cluster.kubectl("run web --image example.invalid/app --overrides {\"spec\":{\"schedulerName\":\"none\"}}");
    let allows = |operations: &[&serde_json::Value]| {
        let line = format!("patch pod web --as {ACCOUNT} --dry-run=server --type json --patch {}", json!(operations));
        cluster.try_kubectl(&line).inspect_err(|error| assert!(error.contains("Tenon may"), "{error}")).is_ok()
    };
    let add = |path: &str, value: serde_json::Value| json!({"op": "add", "path": path, "value": value});
    let annotate = |annotations| add("/metadata/annotations", annotations);
    let (own, none) = (annotate(json!({COST: "-83666"})), annotate(json!({})));
    let hold =
        add("/spec/tolerations/-", json!({"key": HOLD, "operator": "Equal", "value": "a", "effect": "NoSchedule"}));
    assert!(!allows(&[&own]));

    apply_policy(cluster, GATE);
    cluster.wait_until("the gate allows Tenon's cost", || allows(&[&own]));
    assert!(allows(&[&hold]));
    for other in [
        annotate(json!({COST: "-1"})),
        annotate(json!({COST: "-83666", "a": "b"})),
        add("/metadata/labels/a", json!("b")),
        add("/spec/containers/0/image", json!("example.invalid/other")),
        hold.clone(),
    ] {
        assert!(!allows(&[&own, &other]), "{other}");
    }

    apply_policy(cluster, &format!("{GATE},settings.hold=off"));
    cluster.wait_until("no toleration is allowed without the hold", || !allows(&[&hold]));
    assert!(allows(&[&own]));
    cluster.kubectl(&format!("annotate pod web {COST}=-83666"));
    assert!(allows(&[&none]));
    cluster.kubectl(&format!("annotate pod web --overwrite {COST}=5"));
    assert!(!allows(&[&none]) && !allows(&[&own]));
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
