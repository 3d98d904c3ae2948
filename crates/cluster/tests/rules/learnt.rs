//! What a pool's running nodes show is applied to its next ones.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::CSINode;
use tenon_api::{NodeOverlay, NodePool};
use tenon_model::{InstanceType, LabelSource, Snapshot, keys};

use crate::claims::{LAUNCHED, claim, reached};
use crate::{CATALOG, CLASS, World, bound, named, node, object};

const HOUR: i64 = 3600;

fn world() -> World {
    let mut world = World::live();
    world.add(named::<NodePool>("pool", &format!("spec: {{template: {{spec: {{{CLASS}, requirements: []}}}}}}")));
    world
}

/// A Node of the pool and of type `small`.
fn small(name: &str, zone: &str, rest: &str) -> Node {
    let labels = format!("{}: pool, {}: small, {}: {zone}", keys::NODE_POOL, keys::INSTANCE_TYPE, keys::ZONE);
    object(&[&format!("metadata: {{name: {name}, labels: {{{labels}}}}}"), rest])
}

fn driver(node: &str, rest: &str) -> CSINode {
    named(node, &format!("spec: {{drivers: [{{nodeID: i, {rest}}}]}}"))
}

fn types(snapshot: &Snapshot) -> [Arc<InstanceType>; 2] {
    ["small", "large"].map(|name| snapshot.pools[0].catalog.get(name).unwrap().clone())
}

fn storage(snapshot: &Snapshot) -> [String; 2] {
    types(snapshot).map(|it| it.allocatable.get(keys::EPHEMERAL_STORAGE).to_string())
}

const DISK: &str = "status: {allocatable: {ephemeral-storage: 16Gi}}";

#[test]
fn nodes_that_agree_with_the_catalog_leave_it_the_providers() {
    let mut world = world();
    let snapshot =
        world.add(small("one", "a", "")).add(driver("one", "name: disk, allocatable: {count: 8}")).snapshot();
    assert!(Arc::ptr_eq(&snapshot.pools[0].catalog, &CATALOG) && snapshot.pools[0].provider_catalog.is_none());
}

#[test]
fn a_figure_is_learnt_for_the_types_of_which_the_catalog_says_the_same() {
    let mut world = world();
    world.add(small("one", "a", DISK)).add(driver("one", "name: disk, allocatable: {count: 5}"));
    world.add(small("two", "a", "")).add(driver("two", "name: disk, allocatable: {count: 6}"));
    let snapshot = world.snapshot();
    assert_eq!(types(&snapshot).map(|it| it.volume_limits["disk"]), [5, 24]);
    assert_eq!(storage(&snapshot), ["16Gi", "16Gi"]);
    assert!(Arc::ptr_eq(&world.add(small("three", "a", DISK)).snapshot().pools[0], &snapshot.pools[0]));
}

#[test]
fn a_node_that_lacks_an_overlays_resource_does_not_take_it_from_the_next() {
    let mut world = world();
    world.0.enable_overlays();
    world.add(small("one", "a", DISK)).snapshot();
    world.add(named::<NodeOverlay>("keys", "spec: {requirements: [], price: '2', capacity: {example.com/key: 3}}"));
    let snapshot = world.snapshot();
    let found =
        types(&snapshot).map(|it| (it.allocatable.get("example.com/key").units(), it.offerings[0].price.dollars()));
    assert_eq!((found, storage(&snapshot)), ([(3, 2.0); 2], ["16Gi", "16Gi"].map(String::from)));
    assert!(Arc::ptr_eq(&world.snapshot().pools[0], &snapshot.pools[0]));
}

#[test]
fn what_a_node_has_shown_outlives_it_for_an_hour() {
    let (mut world, node) = (world(), small("one", "a", DISK));
    world.add(node.clone()).snapshot();
    world.0.delete::<Node>(&node.metadata);
    assert_eq!(
        [0, HOUR - 1, HOUR].map(|second| storage(&world.snapshot_after(second))[0].clone()),
        ["16Gi", "16Gi", "0"]
    );
}

#[test]
fn a_change_of_the_catalogs_figure_makes_what_was_learnt_moot() {
    let mut world = world();
    world.add(small("one", "a", DISK)).snapshot();
    let with_disk = CATALOG
        .instance_types()
        .iter()
        .map(|it| InstanceType { allocatable: crate::amounts("ephemeral-storage=90Gi"), ..InstanceType::clone(it) });
    let edited = Arc::new(CATALOG.with_types(with_disk));
    assert_eq!(storage(&world.0.snapshot(crate::NOW, |_| Some(edited.clone()))), ["90Gi", "90Gi"]);
}

#[test]
fn a_drifted_node_teaches_nothing() {
    let mut world = world();
    let labels = format!("metadata: {{labels: {{{}: 'true'}}}}, spec: {{providerID: id}}, {DISK}", keys::INITIALIZED);
    assert_eq!(storage(&world.add(small("one", "a", &labels)).add(claim(&[LAUNCHED])).snapshot())[0], "16Gi");
    assert_eq!(storage(&world.add(claim(&[LAUNCHED, &reached("Drifted")])).snapshot())[0], "0");
}

#[test]
fn a_label_is_learnt_for_a_type_once_two_of_its_nodes_have_it_and_none_lacks_it() {
    let (mut world, fast) = (world(), "metadata: {labels: {disk: fast}}");
    let mut after =
        |name, rest| types(&world.add(small(name, "a", rest)).snapshot()).map(|it| it.label("disk").is_some());
    assert_eq!([after("one", fast), after("two", fast), after("three", "")], [[false; 2], [true, false], [false; 2]]);
}

#[test]
fn a_drivers_label_is_learnt_where_it_follows_from_the_zone() {
    let in_b = |nodes: &[(&str, &str, &str)]| {
        let mut world = world();
        for (name, zone, value) in nodes {
            world.add(small(name, zone, &format!("metadata: {{labels: {{place: {value}}}}}")));
            world.add(driver(name, "name: other, topologyKeys: [place]"));
        }
        types(&world.snapshot())[1].offerings[1].label("place").map(String::from)
    };
    assert_eq!(in_b(&[("one", "a", "a")]).as_deref(), Some("b"));
    assert_eq!(in_b(&[("one", "a", "z1"), ("two", "a", "z1"), ("three", "b", "z2")]).as_deref(), Some("z2"));
    assert_eq!(in_b(&[("one", "a", "id1"), ("three", "b", "id2")]), None);
    assert_eq!(in_b(&[("one", "b", "id1"), ("three", "b", "id2")]), None);
}

#[test]
fn a_new_node_is_taken_to_have_what_it_is_about_to_gain_until_it_has_settled() {
    let mut world = world();
    world
        .add(small("old", "a", "metadata: {labels: {place: a}}"))
        .add(driver("old", "name: other, topologyKeys: [place]"));
    world.add(small("new", "b", "spec: {providerID: id}")).add(claim(&[LAUNCHED, &reached("Initialized")]));
    let place = |second| world.snapshot_after(second).nodes[0].label("place").map(String::from);
    assert_eq!([119, 120].map(place), [Some("b".into()), None]);
}

#[test]
fn the_static_pods_of_most_nodes_are_daemons_of_the_pools_new_nodes() {
    let mut world = world();
    let mirror = bound("proxy-node", "metadata: {annotations: {kubernetes.io/config.mirror: x}}");
    let snapshot = world.add(small("node", "a", "")).add(mirror).snapshot();
    let [daemon] = &snapshot.daemons[..] else { panic!("{:?}", snapshot.daemons) };
    assert_eq!(snapshot.nodes[0].pods[0].profile.daemon_set.as_ref(), Some(&daemon.name));
    let selects = |node: &tenon_model::Node| daemon.profile.shape.node_selector.allow(node);
    assert!(
        !selects(&snapshot.nodes[0]) && selects(&tenon_model::Node { is_new: true, ..(*snapshot.nodes[0]).clone() })
    );
    assert_eq!(world.add(small("other", "a", "")).snapshot().daemons, []);
}

#[test]
fn a_node_that_has_had_its_time_to_start_is_no_room() {
    let created = "metadata: {creationTimestamp: '1970-01-01T00:00:00Z'}";
    let mut world = World::live();
    world.add(claim(&[LAUNCHED, created]));
    let mut cores = |minutes: i64| world.snapshot_after(60 * minutes).nodes[0].allocatable.get(keys::CPU).units();
    assert_eq!([cores(14), cores(15)], [3, 0]);

    let unready = "spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}";
    world.add(node(unready)).add(claim(&[LAUNCHED, created, &reached("Registered")]));
    assert_eq!([29, 30].map(|minutes| world.snapshot_after(60 * minutes).nodes[0].taints.len()), [0, 1]);
}
