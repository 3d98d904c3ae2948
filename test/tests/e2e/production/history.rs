//! The history, kept with no more rights on ConfigMaps than the chart gives, and read from outside the cluster.

use std::os::unix::fs::symlink;

use serde_json::Value;
use tenon_e2e::{Cluster, Crds, RELEASE, deployment, names, pool, tenon_binary};

use super::outcome;

/// What the fake cloud and its kubelets need. It also keeps its instances in ConfigMaps of kube-system.
const FAKE_CLOUD: &str = "[
  {apiGroups: [''], resources: [nodes, nodes/status, pods, pods/status, events], verbs: ['*']},
  {apiGroups: [coordination.k8s.io, storage.k8s.io, resource.k8s.io], resources: ['*'], verbs: ['*']}]";

#[test]
fn a_node_that_has_gone_is_told_of_after_a_restart() {
    let cluster = Cluster::start_with(Crds::None);
    cluster.deploy(&format!(
        "{{settings: {{clusterName: test, cloudProvider: fake}}, additionalClusterRoleRules: {FAKE_CLOUD}}}"
    ));
    cluster.kubectl("create rolebinding cloud -n kube-system --clusterrole cluster-admin --serviceaccount tenon:tenon");
    let start = || cluster.tenon_as_deployed().flag("fake-boot-time", "1s").start();
    let tenon = start();
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 1));
    cluster.wait_for_running("web", 1);
    let claim = names(&cluster.wait_for_ready_claims()).pop_first().unwrap();
    let node = names(&cluster.nodes()).pop_first().unwrap();
    cluster.delete(&format!("node/{node}"));
    cluster.wait_until("the claim has gone", || !names(&cluster.claims()).contains(&claim));
    cluster.wait_for_running("web", 1);
    tenon.signal("TERM");
    assert!(tenon.wait_for_exit().success());
    let _tenon = start();

    let printed = |arguments: &str| {
        let output = cluster.command(tenon_binary()).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let records = |arguments: &str| {
        let mut all: Value = serde_json::from_str(&printed(&format!("history {arguments} -o json"))).unwrap();
        all["records"].take()
    };
    let told = cluster.wait_for("the successor is recorded", || {
        Some(records(&format!("node/{node}"))).filter(|it| it[1]["pods"][0]["readySeconds"].is_u64())
    });
    let actions: Vec<_> = told.as_array().unwrap().iter().map(|record| record["action"].as_str().unwrap()).collect();
    assert_eq!(actions, ["Launched", "Evicted", "Removed"]);
    assert!(told[0]["reason"].as_str().unwrap().starts_with("launched for deployment/default/web (1 pod)"), "{told}");
    assert!(told[0]["pricePerHour"].is_f64() && told[2]["cause"] == "NodeDeleted", "{told}");
    let snapshot = cluster.file("snapshot.json", printed("snapshot"));
    assert_eq!(records(&format!("nodeclaim/{claim} -f {}", snapshot.display())), told);

    // kubectl finds the plug-in by its name.
    symlink(tenon_binary().canonicalize().unwrap(), cluster.directory().join("kubectl-tenon")).unwrap();
    let kubectl = |arguments: &str| {
        outcome(cluster.command("kubectl").env("PATH", plugin_path(&cluster)).args(arguments.split(' '))).1
    };
    assert!(
        kubectl("tenon -n default explain deploy web").contains("Deployment default/web runs 1 of 1 pod, on 1 node")
    );
    assert!(kubectl("tenon explain nodepool/default").contains("NodePool default has 1 node"));
    assert!(kubectl("tenon history deploy web").contains("Removed"));

    let may = |question: &str| {
        let account = format!("--namespace {RELEASE} --as system:serviceaccount:{RELEASE}:{RELEASE}");
        cluster.try_kubectl(&format!("auth can-i {question} {account}")).is_ok()
    };
    assert_eq!(
        ["patch configmaps/tenon-history-31", "create configmaps", "get configmaps/other"].map(may),
        [true, false, false]
    );
    let doctor = || outcome(cluster.command(tenon_binary()).args(["doctor", "--namespace", RELEASE])).1;
    assert!(!doctor().contains("no history is kept"));
    cluster.kubectl(&format!("delete role {RELEASE} --namespace {RELEASE}"));
    cluster.wait_until("the doctor misses the right", || doctor().contains("no history is kept"));
}

/// The cluster's directory, before the directories that the programs are found in.
fn plugin_path(cluster: &Cluster) -> String {
    let command = cluster.command("kubectl");
    let usual = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value).unwrap_or_default();
    format!("{}:{}", cluster.directory().display(), usual.display())
}
