//! Taking a fleet over from Karpenter, and handing it back.

use std::fs;

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::NodePool;
use tenon_api::names::annotation::{NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use tenon_e2e::{Cluster, Crds, chart, condition, deployment, names, pool, tenon_binary};

use super::{leads, outcome};

const KARPENTERS_VERSION: &str = "v3";

fn tenon(cluster: &Cluster, arguments: &str) -> (i32, String) {
    outcome(cluster.command(tenon_binary()).args(arguments.split(' ')))
}

/// Tenon launches the fleet, and then every trace of that is replaced with what Karpenter writes.
fn karpenters_fleet(cluster: &Cluster) {
    let builder = cluster.tenon().start();
    cluster.apply(format!("{}{}", pool("default"), deployment("web", 3).one_per_node()));
    cluster.wait_for_running("web", 3);
    cluster.wait_for_ready_claims();
    cluster.wait_for_rest();
    builder.kill();
    let stamp = format!("{NODE_POOL_HASH}=6821555240594823858 {NODE_POOL_HASH_VERSION}={KARPENTERS_VERSION}");
    cluster.kubectl(&format!("annotate nodepools,nodeclaims,nodes --all --overwrite {stamp}"));
    cluster.kubectl("annotate nodeclaims --all tenon.sh/launch-token- tenon.sh/planned-pods- tenon.sh/launched-for-");
    assert!(!has_marks(cluster));
}

fn has_marks(cluster: &Cluster) -> bool {
    cluster.kubectl("get nodepools,nodeclaims,nodes --output json").contains("\"tenon.sh/")
}

fn start_karpenter(cluster: &Cluster, namespace: &str) {
    let metadata =
        json!({"name": "karpenter", "namespace": namespace, "labels": {"app.kubernetes.io/name": "karpenter"}});
    let container = json!({"name": "controller", "image": "example.invalid/karpenter"});
    let spec = json!({"nodeName": cluster.nodes()[0].name_any(), "containers": [container]});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
}

/// The claims that Karpenter would take for drifted, by its protocol. When the pool's version is not its own, it gives
/// every claim of another version the pool's hash, unless the claim has the condition Drifted.
fn drifted_for_karpenter(cluster: &Cluster) -> Vec<String> {
    let pool = cluster.get::<NodePool>("default").unwrap();
    let is_restamped = |annotations: &std::collections::BTreeMap<String, String>| {
        annotations[NODE_POOL_HASH_VERSION] != KARPENTERS_VERSION
    };
    assert!(is_restamped(pool.annotations()), "or else no claim would ever drift again");
    let claims = cluster.claims().into_iter();
    let drifted = claims.filter(|claim| condition(claim, "Drifted").is_some() || !is_restamped(claim.annotations()));
    drifted.map(|claim| claim.name_any()).collect()
}

#[test]
fn a_fleet_is_taken_over_once_karpenter_stops_and_handed_back_with_no_node_replaced() {
    let cluster = Cluster::start_with(Crds::karpenters());
    karpenters_fleet(&cluster);
    start_karpenter(&cluster, "kube-system");
    // Anybody could make this one.
    start_karpenter(&cluster, "default");
    let (inherited, earlier) = (names(&cluster.claims()), cluster.requests().len());

    let controller =
        cluster.tenon().without("disable-leader-election").flag("leader-election-namespace", "kube-system");
    let controller = controller.flag("hold", "auto").start();
    cluster.wait_until("Tenon stands by", || controller.metric("tenon_standing_by_for_karpenter") == Some(1.0));
    let has_written = || cluster.requests().iter().skip(earlier).any(|it| it.agent == "tenon" && it.is_write());
    cluster.holds_for(3, "it writes nothing", || !has_written());
    let (code, report) = tenon(&cluster, "doctor");
    assert!(
        code == 1 && report.contains("live: kube-system/karpenter") && report.contains("Add default to"),
        "{report}"
    );
    assert_eq!(tenon(&cluster, "doctor --karpenter-namespaces default").0, 0);

    cluster.kubectl("delete pods --all-namespaces --selector app.kubernetes.io/name=karpenter --field-selector metadata.namespace=kube-system");
    cluster.wait_until("Tenon leads", || leads(&controller));
    cluster.apply(deployment("web", 4).one_per_node());
    cluster.wait_for_running("web", 4);
    cluster.wait_for_rest();
    let fleet = names(&cluster.wait_for_ready_claims());
    assert!(fleet.len() == 4 && fleet.is_superset(&inherited) && has_marks(&cluster));

    cluster.kubectl("delete pod karpenter");
    let (code, refusal) = tenon(&cluster, "handback");
    assert!(code == 2 && refusal.contains("renewing the Lease"), "{refusal}");
    cluster.kubectl("config set-context --current --namespace kube-system");
    assert!(tenon(&cluster, "handback --namespace other").1.contains("renewing the Lease kube-system/"));
    cluster.kubectl("config set-context --current --namespace default");
    start_karpenter(&cluster, "kube-system");
    assert_eq!(controller.wait_for_exit().code(), Some(1));
    assert_eq!(
        cluster.kubectl("get lease karpenter-leader-election -n kube-system -o jsonpath={.spec.holderIdentity}"),
        ""
    );

    // What a crash would have left.
    cluster.kubectl(
        "taint nodes --all tenon.sh/hold=uid:NoSchedule tenon.sh/last-resort:PreferNoSchedule own:PreferNoSchedule",
    );
    let drifted = json!({"type": "Drifted", "status": "True", "reason": "InstanceTypeNotFound", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": drifted}]);
    cluster.kubectl(&format!(
        "patch nodeclaim {} --subresource status --type json --patch {patch}",
        inherited.first().unwrap()
    ));
    assert!(tenon(&cluster, "handback --dry-run").1.contains("would change: 6") && has_marks(&cluster));
    assert!(tenon(&cluster, "handback").1.contains("changed: 6") && !has_marks(&cluster));
    assert!(tenon(&cluster, "handback").1.contains("changed: 0"));
    assert_eq!(cluster.kubectl("get nodes -o jsonpath={.items[*].spec.taints[*].key}"), "own own own own");
    assert_eq!((drifted_for_karpenter(&cluster), names(&cluster.wait_for_ready_claims())), (vec![], fleet));
    let harms = |it: &tenon_e2e::Request| it.verb == "delete" || it.resource == "pods/eviction";
    assert!(!cluster.controller_writes().iter().any(harms));

    // Nobody leads now, so this edit would drift nothing.
    cluster.patch("nodepool/default", "spec: {template: {metadata: {labels: {team: b}}}}");
    cluster.kubectl("annotate nodes --all cluster-autoscaler.kubernetes.io/scale-down-disabled=true");
    let (_, told) = tenon(&cluster, &format!("explain nodeclaim/{} --from-cluster", inherited.first().unwrap()));
    assert!(told.contains("scale-down-disabled"), "{told}");
    let (_, report) = tenon(&cluster, "doctor");
    for finding in ["NodePool default in spec.template.metadata.labels[team]", "keeps Nodes from consolidation"] {
        assert!(report.contains(finding), "{report}");
    }
}

/// A chart that has the CRDs as templates, as `karpenter-crd` does, and a ServiceAccount.
fn owning_chart(cluster: &Cluster) -> String {
    let directory = cluster.directory().join("chart");
    fs::create_dir_all(directory.join("templates")).unwrap();
    fs::write(directory.join("Chart.yaml"), "{apiVersion: v2, name: karpenter, version: 1.0.0}").unwrap();
    let read = |entry: std::io::Result<fs::DirEntry>| fs::read_to_string(entry.unwrap().path()).unwrap();
    let crds = fs::read_dir(chart().join("crds")).unwrap().map(|entry| serde_saphyr::from_str(&read(entry)).unwrap());
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "karpenter"}});
    for (number, mut object) in crds.chain([account]).enumerate() {
        object["metadata"]["annotations"] = Value::from("ANNOTATIONS");
        let text = format!("---\n{object}").replace("\"ANNOTATIONS\"", "{{ toJson .Values.additionalAnnotations }}");
        fs::write(directory.join(format!("templates/{number}.yaml")), text).unwrap();
    }
    directory.display().to_string()
}

#[test]
fn the_doctor_names_what_an_uninstall_would_delete_and_what_tenon_lacks() {
    let cluster = Cluster::start_with(Crds::None);
    let (code, report) = tenon(&cluster, "doctor");
    assert!(code == 0 && report.matches("is missing").count() == 3, "{report}");

    let release = format!("karpenter {} --namespace kube-system", owning_chart(&cluster));
    cluster.helm(&format!("install {release}"));
    cluster.kubectl("annotate serviceaccount karpenter --namespace kube-system helm.sh/resource-policy=keep");
    let (code, report) = tenon(&cluster, "doctor --service-account karpenter");
    assert!(code == 1 && report.matches("release karpenter would delete").count() == 4, "{report}");
    assert!(report.contains("may not get nodepools"), "{report}");

    cluster.helm(&format!(r"upgrade {release} --set additionalAnnotations.helm\.sh/resource-policy=keep"));
    assert_eq!(tenon(&cluster, "doctor").0, 0);
    cluster.helm("uninstall karpenter --namespace kube-system");
    assert_eq!(cluster.kubectl("get crds --output name").lines().count(), 8);

    cluster.apply(include_str!("unsupported.yaml"));
    cluster.apply(pool("odd").template("taints: [{key: twice, effect: NoSchedule}, {key: twice, effect: NoSchedule}]"));
    let (code, report) = tenon(&cluster, "doctor");
    assert_eq!(code, 1);
    for finding in ["allocation: default/accelerated", "NodePool odd would launch nothing"] {
        assert!(report.contains(finding), "{report}");
    }
}
