//! What counts as a change, and that neither relists nor earlier snapshots leave anything stale.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tenon_api::NodeClaim;
use tenon_cluster::{Changes, Cluster, Indexed};

use crate::{CLASS, DELETED, World, bound, node, object, pod};

#[test]
fn a_relist_removes_what_it_did_not_show_but_only_when_it_ends() {
    let mut world = World::live();
    world.add(pod("kept", "")).add(pod("gone", "")).add(node(""));
    world.0.start_list::<Pod>();
    assert_eq!(world.add(pod("kept", "")).add(pod("new", "")).pending(), ["kept", "gone", "new"]);
    world.0.end_list::<Pod>();
    assert_eq!(world.pending(), ["kept", "new"]);
    assert_eq!(world.0.node_count(), 1);
}

#[test]
fn a_relist_that_starts_again_forgets_what_its_first_try_showed() {
    let mut world = World::live();
    world.0.start_list::<Pod>();
    world.add(pod("gone", "")).0.start_list::<Pod>();
    world.add(pod("kept", "")).0.end_list::<Pod>();
    assert_eq!(world.pending(), ["kept"]);
}

#[test]
fn a_heartbeat_or_an_identical_relist_is_no_change() {
    let mut world = World::live();
    let before = world.add(node("status: {conditions: [{type: Ready, status: 'True'}]}")).add(pod("p", "")).only_node();
    world.0.take_changes();
    world.add(node("status: {conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '2001-01-01T00:00:00Z'}]}"));
    world.0.start_list::<Pod>();
    world.add(pod("p", "metadata: {resourceVersion: '2'}")).0.end_list::<Pod>();
    assert_eq!(world.0.take_changes(), Changes::default());
    assert!(Arc::ptr_eq(&before, &world.only_node()));
}

#[test]
fn changes_tell_a_new_need_for_a_node_from_freed_room() {
    let news = |world: &mut World| {
        let changes = world.0.take_changes();
        (changes.new_pending, changes.capacity)
    };
    let mut world = World::live();
    assert_eq!(news(world.add(node(""))), (false, true));
    assert_eq!(news(world.add(pod("p", ""))), (true, false));
    assert_eq!(news(world.add(bound("p", ""))), (false, false));
    assert_eq!(news(world.add(bound("p", "status: {phase: Succeeded}"))), (false, true));
    assert_eq!(news(world.add(node(&format!("metadata: {{{DELETED}}}")))), (true, true));
}

/// Applies or deletes one version of an object in each of the clusters.
fn step<K: Indexed>(versions: &[K], clusters: [&mut Cluster; 2], random: &mut SmallRng) {
    let (version, deletes) = (versions.choose(random).unwrap(), random.random_ratio(1, 4));
    for cluster in clusters {
        if deletes { cluster.delete::<K>(version.meta()) } else { cluster.apply(version).unwrap() }
    }
}

#[test]
fn a_snapshot_is_the_same_whether_or_not_others_were_taken_before_it() {
    let deleted = format!("metadata: {{{DELETED}}}");
    let pods = ["a", "b"].map(|name| [pod(name, ""), bound(name, ""), bound(name, &deleted)]).concat();
    let nodes: [Node; 4] = ["", &deleted, "metadata: {name: twin}", "spec: {providerID: other}"].map(node);
    let usual = format!("metadata: {{name: claim}}, spec: {{{CLASS}, requirements: []}}");
    let launched = "status: {providerID: id}";
    let claims: [NodeClaim; 4] = [["", ""], [launched, ""], [launched, &deleted], [launched, "metadata: {name: node}"]]
        .map(|[first, second]| object(&[&usual, first, second]));
    for seed in 0..500 {
        let (mut random, mut watched, mut fresh) = (SmallRng::seed_from_u64(seed), World::live(), World::live());
        for _ in 0..random.random_range(1..30) {
            let clusters = [&mut watched.0, &mut fresh.0];
            match random.random_range(0..3) {
                0 => step(&pods, clusters, &mut random),
                1 => step(&nodes, clusters, &mut random),
                _ => step(&claims, clusters, &mut random),
            }
            watched.snapshot();
        }
        let (watched, fresh) = (watched.snapshot(), fresh.snapshot());
        assert_eq!((watched.nodes, watched.pending), (fresh.nodes, fresh.pending), "seed {seed}");
    }
}
