//! CapacityQuotas on a real API server: their CRD, their rights, and a controller that is killed.

use std::fs;

use serde_json::{Value, json};
use tenon_api::CapacityQuota;
use tenon_e2e::{Cluster, chart, deployment, is_true, pool};

const CRD: &str = "capacityquotas.autoscaling.x-k8s.io";

fn quota(version: &str, resources: Value) -> Value {
    let spec = json!({"limits": {"resources": resources}});
    json!({"apiVersion": format!("autoscaling.x-k8s.io/{version}"), "kind": "CapacityQuota", "metadata": {"name": "all"}, "spec": spec})
}

fn has_event(cluster: &Cluster, words: &str) -> bool {
    cluster.events("FailedScheduling").iter().any(|event| event.message.as_ref().is_some_and(|it| it.contains(words)))
}

#[test]
fn a_quota_holds_across_two_pools_while_the_controller_is_killed() {
    let cluster = Cluster::start();
    for bad in [json!({"cpu": "500m"}), json!({"nodes": -1}), json!({"cpu": "lots"})] {
        let file = cluster.file("quota.json", quota("v1beta1", bad));
        let refusal = cluster.try_kubectl(&format!("apply -f {}", file.display())).unwrap_err();
        assert!(refusal.contains("spec.limits.resources"), "{refusal}");
    }
    cluster.apply(quota("v1beta1", json!({"nodes": 5, "memory": "1Ti"})));
    for name in ["first", "second"] {
        let selector = format!("nodeSelector: {{karpenter.sh/nodepool: {name}}}");
        cluster.apply(format!("{}{}", pool(name), deployment(name, 4).one_per_node().template(&selector)));
    }
    let instances = || {
        let count = cluster.instances().len();
        assert!(count <= 5, "{count} instances are past the quota");
        count
    };

    // One controller dies with its first claim, and the next with its first instance.
    let start = || cluster.tenon().flag("fake-boot-time", "3s").spawn();
    let tenon = start();
    cluster.wait_until("a claim exists", || !cluster.claims().is_empty());
    tenon.kill();
    let tenon = start();
    cluster.wait_until("an instance exists", || instances() > 0);
    tenon.kill();
    let _tenon = start();
    let used = || json!(cluster.get::<CapacityQuota>("all"))["status"]["used"]["resources"]["nodes"].clone();
    cluster.wait_until("the quota is used", || instances() == 5 && cluster.nodes().len() == 5 && used() == "5");
    cluster.wait_until("a pod is told", || instances() == 5 && has_event(&cluster, "5 on nodes in CapacityQuota all"));
    assert!(is_true(&cluster.get::<CapacityQuota>("all"), "Reconciled"));

    let snapshot = cluster.command(tenon_e2e::tenon_binary()).arg("snapshot").output().unwrap();
    assert!(String::from_utf8_lossy(&snapshot.stdout).contains(r#""resources":{"memory":"1Ti","nodes":5}"#));

    cluster.patch("capacityquota/all", "spec: {limits: {resources: {nodes: 8}}}");
    ["first", "second"].into_iter().for_each(|app| drop(cluster.wait_for_running(app, 4)));
}

/// As in an upgrade of the image alone, which is followed by an older CRD of Cluster Autoscaler's and then by the right.
#[test]
fn the_controller_needs_neither_the_optional_crds_nor_their_rights_and_heeds_a_quota_that_comes_later() {
    let cluster = Cluster::start();
    cluster.kubectl(&format!("delete crd {CRD} commitments.tenon.sh"));
    let grant = |role: &str, rules: Value| {
        let metadata = json!({"name": role});
        cluster.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules}));
        cluster
            .kubectl(&format!("create clusterrolebinding {role} --clusterrole {role} --serviceaccount default:tenon"));
    };
    let groups = ["", "apps", "batch", "policy", "storage.k8s.io", "coordination.k8s.io", "apiextensions.k8s.io"];
    let own = ["nodepools", "nodepools/status", "nodeclaims", "nodeclaims/status"];
    let all_of =
        |groups: &[&str], resources: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": ["*"]});
    cluster.kubectl("create serviceaccount tenon");
    grant("old", json!([all_of(&groups, &["*"]), all_of(&["karpenter.sh"], &own)]));
    let tenon = cluster.tenon().env("KUBECONFIG", cluster.kubeconfig_of("default", "tenon")).start();
    cluster.apply(format!("{}{}", pool("default"), deployment("web", 1).one_per_node()));
    cluster.wait_for_running("web", 1);

    let file = fs::read_to_string(chart().join("crds/autoscaling.x-k8s.io_capacityquotas.yaml")).unwrap();
    let mut crd: Value = serde_saphyr::from_str(&file).unwrap();
    crd["spec"]["versions"] = json!([crd["spec"]["versions"][0]]);
    crd["spec"]["versions"][0]["name"] = "v1alpha1".into();
    cluster.apply(crd);
    cluster.wait_until("it is not ready", || !tenon.probe("/readyz"));
    cluster.apply(quota("v1alpha1", json!({"nodes": 2})));
    cluster.apply(deployment("web", 3).one_per_node());
    cluster.wait_until("a pod is told", || has_event(&cluster, "may not list CapacityQuotas"));
    assert_eq!(cluster.claims().len(), 1);

    grant("new", json!([all_of(&["autoscaling.x-k8s.io"], &["*"])]));
    let used = || cluster.kubectl("get capacityquota all --output jsonpath={.status.used.resources.nodes}");
    cluster.wait_until("the quota is used", || used() == "2" && tenon.probe("/readyz"));
    assert_eq!(cluster.claims().len(), 2);
}
