//! Provisioning and moves share one account of the pods that are expected on nodes.

use k8s_openapi::api::core::v1::{Node, Pod};
use tenon_api::NodeClaim;
use tenon_cluster::{AwaitedSuccessor, MoveRoom, Replaying, TargetNode, Timers};
use tenon_model::{MoveId, NodeStage, Snapshot, UsageKind, keys};

use crate::claims::{LAUNCHED, claim, reached};
use crate::{CATALOG, NOW, World, bound, named, node, owned_by, pod, taint_keys};

fn id() -> MoveId {
    MoveId("move".into())
}

fn replica() -> String {
    format!("metadata: {{{}}}", owned_by("ReplicaSet"))
}

fn room() -> MoveRoom {
    MoveRoom { sources: vec!["claim".into()], replacements: vec!["new".into()], ..MoveRoom::default() }
}

/// A move takes the pod `web` from the Node `node` to the Node `other`.
fn moving(target: Option<TargetNode>) -> World {
    let mut world = World::live();
    world.add(claim(&[LAUNCHED, &reached("Initialized")])).add(node("")).add(bound("web", &replica()));
    world.add(named::<Node>("other", "status: {allocatable: {cpu: '4', pods: '9'}}"));
    let web = world.snapshot().nodes[0].pods[0].clone();
    world.0.set_move(&id(), room());
    world.0.set_move_targets(&id(), [(web, target)]);
    world
}

fn to_other() -> Option<TargetNode> {
    Some(TargetNode::Node("other".into()))
}

fn evict(world: &mut World) {
    let web = world.0.pod("default", "web").unwrap();
    let awaited = vec![AwaitedSuccessor { evicted: web.uid, workload: web.workload.unwrap(), bound: 1 }];
    world.0.set_move(&id(), MoveRoom { awaited, ..room() });
    world.0.delete::<Pod>(&bound("web", "").metadata);
}

/// Each node's pods, and the cores that are asked of it.
fn loads(snapshot: &Snapshot) -> Vec<(usize, i64)> {
    snapshot.nodes.iter().map(|node| (node.pods.len(), node.requested.get(keys::CPU).millis() / 1000)).collect()
}

#[test]
fn a_moves_pod_counts_on_its_target_and_holds_its_room_on_the_source_until_the_move_ends() {
    let mut world = moving(to_other());
    let snapshot = world.snapshot();
    assert_eq!(loads(&snapshot), [(0, 1), (1, 1)]);
    assert_eq!((taint_keys(&snapshot.nodes[0]), snapshot.pending.len()), (vec![keys::DISRUPTED_TAINT], 0));
    assert_eq!(snapshot.usage.total("pool", &[UsageKind::InMove]).nodes, 1);
    world.0.end_move(&id());
    assert_eq!(loads(&world.snapshot()), [(1, 1), (0, 0)]);
}

#[test]
fn a_moves_pod_stays_on_its_source_while_other_pods_have_its_room() {
    let mut world = moving(to_other());
    let on_other = |name| pod(name, "spec: {nodeName: other}");
    world.add(on_other("a")).add(on_other("b")).add(on_other("c"));
    assert_eq!(loads(&world.snapshot()), [(0, 1), (4, 4)]);
    world.add(on_other("d"));
    assert_eq!(loads(&world.snapshot()), [(1, 1), (4, 4)]);
    world.0.set_move(&id(), MoveRoom { needs_more_nodes: true, ..room() });
    assert!(world.pending().is_empty(), "only a replay can say that it needs a new node");
}

#[test]
fn an_evicted_pod_has_the_last_room_on_a_target_before_one_that_still_runs() {
    let mut world = moving(to_other());
    let pods = world.add(bound("later", "")).snapshot().nodes[0].pods.clone();
    let later = pods.into_iter().find(|pod| &*pod.name == "later").unwrap();
    let web = world.snapshot().nodes[1].pods[0].clone();
    world.0.set_move_targets(&id(), [(later, to_other()), (web, to_other())]);
    evict(&mut world);
    for name in ["a", "b", "c"] {
        world.add(pod(name, "spec: {nodeName: other}"));
    }
    assert_eq!(loads(&world.snapshot()), [(1, 1), (4, 4)]);
}

#[test]
fn a_source_lists_those_of_its_pods_that_count_on_no_target() {
    let mut world = moving(to_other());
    let snapshot = world.add(bound("early", &replica())).add(bound("worker", &replica())).snapshot();
    let (input, _) = world.0.disruption_input(&snapshot, NOW, Timers::Heeded);
    let listed: Vec<_> = input.nodes[0].pods(&snapshot.nodes[0]).map(|(_, pod)| &*pod.name).collect();
    assert_eq!(listed, ["early", "worker"]);
}

#[test]
fn an_evicted_pod_keeps_its_room_and_stands_for_one_pending_pod_until_its_workload_is_whole() {
    let mut world = moving(to_other());
    evict(&mut world);
    assert_eq!(loads(&world.snapshot()), [(0, 0), (1, 1)]);
    world.add(pod("scale-up", &replica())).add(pod("successor", &replica())).add(pod("stranger", ""));
    assert_eq!(world.pending(), ["scale-up", "stranger"]);

    let on_other = format!("{}, spec: {{nodeName: other}}", replica());
    world.add(pod("successor", &on_other));
    assert_eq!(loads(&world.snapshot()), [(0, 0), (1, 1)]);
    assert_eq!(world.pending(), ["scale-up", "stranger"]);
}

#[test]
fn provisioning_is_woken_for_a_successor_that_a_move_gives_up_on() {
    let mut world = moving(to_other());
    evict(&mut world);
    world.add(pod("successor", &replica())).0.take_changes();
    world.0.set_move(&id(), room());
    assert!(world.0.take_changes().new_pending);
    assert_eq!(world.pending(), ["successor"]);
}

#[test]
fn a_pod_with_no_target_is_pending_only_if_its_move_needs_more_nodes() {
    let mut world = moving(None);
    assert!(world.pending().is_empty() && !world.0.has_pending());
    world.0.set_move(&id(), MoveRoom { needs_more_nodes: true, ..room() });
    assert!(world.pending() == ["web"] && world.0.has_pending());
}

#[test]
fn a_move_that_gives_way_shows_its_source_as_open() {
    let mut world = moving(to_other());
    world.add(node(&format!("spec: {{taints: [{{key: {}, effect: NoSchedule}}]}}", keys::DISRUPTED_TAINT)));
    world.add(claim(&[LAUNCHED, &reached("Initialized"), "metadata: {annotations: {tenon.sh/move: x}}"]));
    world.0.set_move(&id(), MoveRoom { gives_way: true, ..room() });
    assert!(taint_keys(&world.snapshot().nodes[0]).is_empty());
}

#[test]
fn a_second_look_sees_the_cluster_as_it_was_before_the_move() {
    let mut world = moving(Some(TargetNode::Claim("new".into())));
    let mut replacement: NodeClaim = claim(&[]);
    replacement.metadata.name = Some("new".into());
    assert_eq!(loads(&world.add(replacement).snapshot()), [(0, 1), (0, 0), (1, 1)]);
    let before = world.0.snapshot_replaying(Replaying::FromTheStart(&[id()]), NOW, |_| Some(CATALOG.clone()));
    assert_eq!(loads(&before), [(1, 1), (0, 0), (0, 0)]);
    assert_eq!((before.nodes[0].in_move, before.nodes[2].stage), (false, NodeStage::Leaving));
}

#[test]
fn a_nominated_pod_counts_on_its_node_and_keeps_it_and_is_pending_once_that_is_gone() {
    let mut world = World::live();
    world.add(claim(&[LAUNCHED])).add(node("")).add(pod("urgent", "status: {nominatedNodeName: node}"));
    assert_eq!((loads(&world.snapshot()), world.0.has_pending()), (vec![(1, 1)], false));
    assert!(world.0.candidate("claim", NOW).unwrap().is_nominated);
    world.0.delete::<Node>(&node("").metadata);
    assert!(world.pending() == ["urgent"] && world.0.has_pending());
}

#[test]
fn a_workloads_bound_pods_are_counted_by_owner_whatever_their_labels() {
    let mut world = moving(None);
    let workload = world.0.pod("default", "web").unwrap().workload.unwrap();
    world.add(bound("labelled", &format!("metadata: {{labels: {{{}: a}}, {}}}", keys::ZONE, owned_by("ReplicaSet"))));
    world.add(bound("stranger", "")).add(pod("unbound", &replica()));
    assert_eq!(world.0.bound_pods(&workload), 2);
    assert_eq!(&*world.0.waiting_pod(&workload).unwrap().name, "unbound");
}

#[test]
fn a_missing_successor_is_expected_on_the_target_that_still_has_room() {
    let mut world = moving(to_other());
    world.add(bound("first", &replica())).add(named::<Node>("small", "status: {allocatable: {cpu: '1', pods: '9'}}"));
    let pods = world.snapshot().nodes.iter().flat_map(|node| node.pods.clone()).collect::<Vec<_>>();
    let targets = [Some(TargetNode::Node("small".into())), to_other()];
    world.0.set_move_targets(&id(), pods.into_iter().zip(targets));
    let await_successor = |name| {
        let pod = world.0.pod("default", name).unwrap();
        AwaitedSuccessor { evicted: pod.uid, workload: pod.workload.unwrap(), bound: 2 }
    };
    let awaited = ["first", "web"].map(await_successor).into();
    world.0.set_move(&id(), MoveRoom { awaited, ..room() });
    ["first", "web"].iter().for_each(|name| world.0.delete::<Pod>(&bound(name, "").metadata));

    world.add(pod("successor", &format!("{}, spec: {{nodeName: small}}", replica())));
    assert_eq!(loads(&world.snapshot()), [(0, 0), (1, 1), (1, 1)]);
}
