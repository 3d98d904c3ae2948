//! Snapshot files, and files laid over them.

use serde_json::{Value, json};
use tenon_manifests::{Files, LISTINGS, Manifests, Options, SnapshotFile, Source};
use tenon_model::{InstanceType, PriceGuess};

use crate::{CATALOG, POOL, WEB, assert_mentions, catalogs, edit, error, read, snapshot_of, stream};

fn file(kind: &str, objects: Vec<Value>) -> SnapshotFile {
    let mut file = SnapshotFile::new("2026-01-05T12:00:00Z".parse().unwrap());
    file.add(LISTINGS.iter().find(|listing| listing.kind == kind).unwrap(), objects);
    file
}

fn text(file: &SnapshotFile) -> String {
    let mut bytes = Vec::new();
    file.write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn pod(name: &str, reason: &str) -> Value {
    let container = json!({
        "name": "main", "image": "SECRET", "command": ["SECRET"], "args": ["SECRET"], "newField": "SECRET",
        "env": [{"name": "A", "value": "SECRET"}], "resources": {"requests": {"cpu": "2"}},
        "livenessProbe": {"exec": {"command": ["SECRET"]}},
    });
    json!({
        "metadata": {"name": name, "labels": {"app": "web"}, "annotations": {"last-applied": "SECRET"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "u"}]},
        "spec": {
            "containers": [container], "initContainers": [container],
            "volumes": [{"name": "v", "secret": {"secretName": "SECRET"}}],
        },
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason, "message": "SECRET"}]},
    })
}

#[test]
fn only_what_decides_a_plan_is_kept() {
    let pods = text(&file("Pod", vec![pod("stuck", "Unschedulable")]));
    assert!(!pods.contains("SECRET"));
    assert_eq!(snapshot_of(read(pods)).pending[0].profile.shape.requests.get("cpu").units(), 2);
}

#[test]
fn what_decides_a_surge_is_kept() {
    let status = json!({"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    let budget = text(&file("PodDisruptionBudget", vec![json!({"metadata": {"name": "web"}, "status": status})]));
    assert_mentions(&budget, &["currentHealthy", "desiredHealthy"]);
    let annotations = json!({"tenon.sh/surges": "{}", "tenon.sh/drain-now": "true"});
    let claim = text(&file("NodeClaim", vec![json!({"metadata": {"name": "old", "annotations": annotations}})]));
    assert_mentions(&claim, &["tenon.sh/surges", "tenon.sh/drain-now"]);
}

#[test]
fn a_file_is_laid_over_pods_that_keep_the_meaning_they_had_in_the_cluster() {
    let base = file("Pod", vec![pod("stuck", "Unschedulable"), pod("gated", "SchedulingGated")]);
    let overlay = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&overlay, stream(&[POOL, &edit(WEB, "replicas: 2", "replicas: 3")])).unwrap();
    let files = Files::of_snapshot(&base).unwrap().with(&[Source::Path(overlay.path().into())]).unwrap();
    let manifests = Manifests::of(&[&files], &Options::default()).unwrap();
    let names: Vec<_> = snapshot_of(manifests).pending.iter().map(|pod| pod.name.to_string()).collect();
    assert_eq!(names, ["stuck", "web-0"]);
}

#[test]
fn a_catalog_comes_back_exactly() {
    let listed = catalogs::parse(edit(CATALOG, "  offerings:", "  surcharge: 0.07\n  offerings:")).unwrap();
    let types = listed.instance_types().iter();
    let estimated =
        listed.with_types(types.map(|it| InstanceType { memory_is_estimated: true, ..InstanceType::clone(it) }));
    let estimated =
        estimated.with_guesses([PriceGuess { labels: [("a", "b")].into_iter().collect(), reason: "c".into() }]);
    let mut file = file("Pod", Vec::new());
    file.add_catalog(Some("default"), &estimated);
    assert_eq!(*read(text(&file)).catalogs[&Some("default".into())], estimated);
}

#[test]
fn a_bad_object_of_a_cluster_is_a_warning_and_another_version_an_error() {
    let text = text(&file("Pod", vec![pod("stuck", "Unschedulable")]));
    assert_eq!(read(text.replace("\"cpu\":\"2\"", "\"cpu\":\"two\"")).warnings.iter().count(), 1);
    assert_mentions(&error(text.replace("tenon.sh/v1", "tenon.sh/v2")), &["reads only tenon.sh/v1"]);
}

#[test]
fn a_clusters_limit_range_holds_for_new_pods_only() {
    let listing = |kind| LISTINGS.iter().find(|listing| listing.kind == kind).unwrap();
    let limits = json!([{"type": "Container", "defaultRequest": {"ephemeral-storage": "1Gi"}}]);
    let mut base = file("Pod", vec![pod("stuck", "Unschedulable")]);
    base.add(listing("LimitRange"), vec![json!({"metadata": {"name": "a"}, "spec": {"limits": limits}})]);
    let manifests =
        Manifests::of(&[&Files::of_snapshot(&base).unwrap().with_text("in.yaml", WEB).unwrap()], &Options::default())
            .unwrap();
    let pending = snapshot_of(manifests).pending;
    let storage = pending.iter().map(|pod| pod.profile.shape.requests.get("ephemeral-storage").to_string());
    assert_eq!(Vec::from_iter(storage), ["0", "1Gi"]);
}

#[test]
fn a_snapshot_holds_the_optional_kinds_and_one_that_is_malformed_or_has_only_a_name_harms_no_other() {
    let listing = |kind| LISTINGS.iter().find(|listing| listing.kind == kind).unwrap();
    let object = |name: &str, spec| json!({"metadata": {"name": name}, "spec": spec});
    let mut base =
        file("Commitment", vec![object("plan", json!({"type": "ComputeSavingsPlan", "dollarsPerHour": "1"}))]);
    base.add(
        listing("NodeOverlay"),
        vec![object("all", json!({"requirements": []})), json!({"metadata": {"name": "old"}})],
    );
    let quotas = [("good", json!({"limits": {"resources": {"nodes": 3}}})), ("bad", json!({"limits": []}))];
    base.add(listing("CapacityQuota"), quotas.map(|(name, spec)| object(name, spec)).into());

    let Manifests { cluster, not_counted, .. } =
        Manifests::of(&[&Files::of_snapshot(&base).unwrap()], &Options::default()).unwrap();
    assert!(not_counted.is_empty());
    assert!(cluster.commitments().get("plan").is_some() && cluster.overlays().get("all").is_some());
    assert!(cluster.quotas().get("good").is_some());
    assert_eq!(Vec::from_iter(cluster.quotas().unreadable().map(|(name, _)| &**name)), ["bad"]);
}

#[test]
fn a_buffer_in_a_file_follows_a_deployment_of_a_snapshot_within_the_snapshots_quota() {
    let listing = |kind| LISTINGS.iter().find(|listing| listing.kind == kind).unwrap();
    let container =
        json!({"name": "main", "env": [{"name": "A", "value": "hunter2"}], "resources": {"requests": {"cpu": "2"}}});
    let template = json!({"spec": {"containers": [container], "nodeSelector": {"team": "shop"}}});
    let spec = json!({"replicas": 10, "selector": {}, "template": template});
    let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": {"cpu": "27"}}, "status": {"used": {"cpu": "20"}}});
    let mut base =
        file("Deployment", vec![json!({"metadata": {"name": "web"}, "spec": spec, "status": {"replicas": 10}})]);
    base.add(listing("ResourceQuota"), vec![quota]);
    assert!(!text(&base).contains("hunter2"));

    let buffer = "{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, \
        spec: {scalableRef: {kind: Deployment, name: web}, percentage: 50}}";
    let files = Files::of_snapshot(&base).unwrap().with_text("in.yaml", buffer).unwrap();
    let mut manifests = Manifests::of(&[&files], &Options::default()).unwrap();
    manifests.cluster.enable_buffers();
    let snapshot = snapshot_of(manifests);
    let demand = &snapshot.demand[0];
    assert_eq!((snapshot.pending.len(), demand.count(), demand.limited_by.as_deref()), (0, 3, Some("q")));
    assert!(demand.sets[0].pod.profile.shape.node_selector.get("team").is_some());
}
