//! What a pod's volumes ask of a node.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use tenon_model::{Labels, VolumeNeed, keys};

use crate::{DELETED, World, bound, named, node, object, pod};

const MOUNT: &str = "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}";
const EPHEMERAL: &str =
    "spec: {volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: late}}}}]}";
const BOUND: &str = "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: pv}";

fn claim(rest: &str) -> PersistentVolumeClaim {
    named("data", rest)
}

fn late_class(name: &str, rest: &str) -> StorageClass {
    let usual = format!("metadata: {{name: {name}}}, provisioner: {name}, volumeBindingMode: WaitForFirstConsumer");
    object(&[&usual, rest])
}

#[track_caller]
fn need(world: &mut World, mount: &str) -> VolumeNeed {
    world.add(pod("p", mount)).snapshot().pending[0].volumes.as_ref().unwrap().volumes[0].clone()
}

/// Those of the zones `a`, `b` and `c` that one of the terms allows.
fn zones(need: &VolumeNeed) -> String {
    let allows = |zone: &&str| need.terms.iter().any(|term| term.allow(&Labels::from_iter([(keys::ZONE, *zone)])));
    ["a", "b", "c"].into_iter().filter(allows).collect()
}

#[test]
fn a_bound_volume_allows_each_of_its_terms_or_else_the_zones_in_its_labels() {
    let term = |zone| format!("{{matchExpressions: [{{key: {}, operator: In, values: [{zone}]}}]}}", keys::ZONE);
    let terms = format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{}, {}]}}}}", term("a"), term("c"));
    let old = "metadata: {labels: {failure-domain.beta.kubernetes.io/zone: a__b}}";
    for (volume, driver, expected) in [
        (format!("spec: {{csi: {{driver: disk, volumeHandle: h}}, {terms}}}"), "disk", "ac"),
        (format!("{old}, spec: {{awsElasticBlockStore: {{volumeID: h}}}}"), "ebs.csi.aws.com", "ab"),
    ] {
        let need = need(World::live().add(named::<PersistentVolume>("pv", &volume)).add(claim(BOUND)), MOUNT);
        assert_eq!((need.driver.as_deref(), &*zones(&need)), (Some(driver), expected));
    }
}

#[test]
fn an_unbound_claim_allows_each_topology_of_its_class() {
    let term = |zone| format!("{{matchLabelExpressions: [{{key: topology.ebs.csi.aws.com/zone, values: [{zone}]}}]}}");
    let class = late_class("late", &format!("allowedTopologies: [{}, {}]", term("b"), term("c")));
    assert_eq!(zones(&need(World::live().add(class).add(claim("spec: {storageClassName: late}")), MOUNT)), "bc");
}

#[test]
fn a_claim_without_a_class_gets_the_newest_default() {
    let mut world = World::live();
    for (name, year) in [("first", 2001), ("newest", 2003), ("second", 2002)] {
        let mark = "annotations: {storageclass.kubernetes.io/is-default-class: 'true'}";
        world.add(late_class(name, &format!("metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z', {mark}}}")));
    }
    assert_eq!(need(world.add(claim("")), MOUNT).driver.as_deref(), Some("newest"));
}

#[test]
fn a_broken_claim_gets_its_pod_ignored_until_it_is_mended() {
    let mut world = World::live();
    world.add(pod("p", MOUNT)).add(late_class("late", "")).add(named::<StorageClass>("now", "provisioner: disk"));
    assert_eq!(world.only_reason(), "PersistentVolumeClaim data does not exist");
    for (rest, cause) in [
        ("", "no default StorageClass"),
        ("spec: {storageClassName: ''}", "asks for no StorageClass"),
        ("spec: {storageClassName: typo}", "StorageClass typo, which does not exist"),
        ("spec: {storageClassName: now}", "binds at once"),
        ("spec: {volumeName: pv}", "not bound yet"),
        (BOUND, "PersistentVolume pv, which does not exist"),
        ("status: {phase: Lost}", "lost its volume"),
        (&format!("metadata: {{{DELETED}}}, spec: {{storageClassName: late}}"), "being deleted"),
    ] {
        let reason = world.add(claim(rest)).only_reason();
        assert!(reason.contains(cause), "{reason}");
    }
    assert_eq!(world.add(claim("spec: {storageClassName: late}")).pending(), ["p"]);
}

#[test]
fn an_ephemeral_volume_waits_for_its_claim_in_a_cluster_but_not_in_a_file() {
    assert_eq!(&*need(World::files().add(late_class("late", "")), EPHEMERAL).claim, "p-v");
    let reason = World::live().add(late_class("late", "")).add(pod("p", EPHEMERAL)).only_reason();
    assert_eq!(reason, "PersistentVolumeClaim p-v does not exist");
}

#[test]
fn a_shared_volume_is_attached_once_whenever_its_objects_arrive() {
    let mut world = World::live();
    assert!(world.add(node("")).add(bound("a", MOUNT)).add(bound("b", MOUNT)).only_node().attached.is_empty());
    assert!(world.add(claim(BOUND)).only_node().attached.is_empty());
    world.add(named::<PersistentVolume>("pv", "spec: {csi: {driver: disk, volumeHandle: h}}"));
    assert_eq!(world.only_node().attached, [("disk".into(), 1)].into());

    world.add(named::<CSINode>("node", "spec: {drivers: [{name: disk, nodeID: i, allocatable: {count: 3}}]}"));
    assert_eq!(world.only_node().volume_limits, [("disk".into(), 3)].into());
}
