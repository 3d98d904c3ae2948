//! The room on nodes, the pods that must leave them, and the pools that may add more.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use tenon_api::NodePool;
use tenon_model::NodeStage;

use crate::{CLASS, DELETED, NOW, World, amounts, bound, named, node, object, owned_by, taint_keys};

#[test]
fn a_terminating_pod_holds_its_room_and_a_finished_one_does_not() {
    let mut world = World::live();
    world.add(bound("running", "")).add(bound("done", "status: {phase: Succeeded}"));
    let node = world.add(bound("stopping", &format!("metadata: {{{DELETED}}}"))).add(node("")).only_node();
    assert_eq!((node.pods.len(), &node.requested), (1, &amounts("cpu=2 pods=2")));
}

#[test]
fn a_cordoned_or_malformed_node_attracts_no_pods() {
    for (rest, is_valid) in [("spec: {unschedulable: true}", true), ("spec: {taints: [{key: k, effect: Odd}]}", false)]
    {
        let mut world = World::live();
        assert_eq!(world.0.apply(&node(rest)).is_ok(), is_valid);
        assert_eq!(taint_keys(&world.only_node()), ["node.kubernetes.io/unschedulable"], "{rest}");
    }
}

#[test]
fn planning_ignores_a_holds_cordon() {
    let spec = "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}";
    let held = node(&format!("metadata: {{annotations: {{tenon.sh/hold-cordon: uid}}}}, {spec}"));
    assert_eq!(World::live().add(held).only_node().taints, []);
}

#[test]
fn the_disrupted_taint_makes_only_a_pools_node_leave() {
    let stage = |labels| {
        let taints = "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}";
        World::live().add(node(&format!("metadata: {{labels: {{{labels}}}}}, {taints}"))).only_node().stage
    };
    assert_eq!(["karpenter.sh/nodepool: pool", ""].map(stage), [NodeStage::Leaving, NodeStage::Initialized]);
}

#[test]
fn a_leaving_node_gives_up_the_pods_that_will_come_back_elsewhere() {
    let mut world = World::live();
    let budget = "spec: {maxUnavailable: 0, selector: {matchLabels: {app: guarded}}}";
    world.add(node(&format!("metadata: {{{DELETED}}}"))).add(named::<PodDisruptionBudget>("budget", budget));
    for (name, metadata) in [
        ("replica", owned_by("ReplicaSet")),
        ("stopping-member", format!("{DELETED}, {}", owned_by("StatefulSet"))),
        ("stopping-replica", format!("{DELETED}, {}", owned_by("ReplicaSet"))),
        ("daemon", owned_by("DaemonSet")),
        ("protected", "annotations: {karpenter.sh/do-not-disrupt: 'true'}".into()),
        ("guarded", "labels: {app: guarded}".into()),
    ] {
        world.add(bound(name, &format!("metadata: {{{metadata}}}")));
    }
    assert_eq!(world.pending(), ["replica", "stopping-member"]);
    assert_eq!(world.only_node().requested, amounts("cpu=4 pods=4"));
}

#[test]
fn a_timed_protection_runs_from_the_pods_start() {
    let mut world = World::live();
    let metadata = format!("metadata: {{annotations: {{karpenter.sh/do-not-disrupt: 1m30s}}, {}}}", owned_by("Job"));
    let rest = format!("{metadata}, status: {{startTime: '1970-01-01T00:00:00Z'}}");
    world.add(node(&format!("metadata: {{{DELETED}}}"))).add(bound("p", &rest));
    assert_eq!([89, 91].map(|seconds| world.snapshot_after(seconds).pending.len()), [0, 1]);
}

#[test]
fn a_budget_in_a_file_is_worked_out_from_its_pods_and_a_live_one_waits_for_its_status() {
    for (mut world, allowed) in [(World::files(), 1), (World::live(), 0)] {
        world.add(named::<PodDisruptionBudget>("budget", "spec: {minAvailable: 50%, selector: {}}"));
        world.add(bound("a", "")).add(bound("b", "")).add(bound("c", ""));
        assert_eq!(world.0.pdbs_of(&world.0.pod("default", "a").unwrap())[0].allowed, allowed);
    }
}

#[test]
fn a_pool_launches_unless_it_is_static_deleted_unreadable_or_without_a_catalog() {
    let usual = format!("metadata: {{name: pool}}, spec: {{template: {{spec: {{{CLASS}, requirements: []}}}}}}");
    let pool = |rest: &str| object::<NodePool>(&[&usual, rest]);
    let mut world = World::live();
    for rest in ["spec: {replicas: 2}", &format!("metadata: {{{DELETED}}}")] {
        assert_eq!(world.add(pool("")).snapshot().pools.len(), 1);
        assert_eq!(world.add(pool(rest)).snapshot().pools, [], "{rest}");
    }
    assert_eq!(world.add(pool("")).0.snapshot(NOW, |_| None).pools, []);
    world.0.unreadable::<NodePool>(&pool("").metadata, "a field has the wrong type");
    assert_eq!(world.snapshot().pools, []);
}
