//! From a claim to a node that is ready, whatever goes wrong on the way.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_e2e::{Cluster, Crds, condition, deployment, is_true, label, names, pool, repository};
use tenon_model::keys::{CAPACITY_TYPE, INITIALIZED, INSTANCE_TYPE, NODE_POOL, REGISTERED};

fn only(instance_type: &str) -> String {
    format!("requirements: [{{key: {INSTANCE_TYPE}, operator: In, values: [{instance_type}]}}]")
}

/// How many claims or instances there have ever been.
fn created(cluster: &Cluster, agent: &str, resource: &str) -> usize {
    let requests = cluster.requests().into_iter();
    requests.filter(|r| r.agent == agent && r.verb == "create" && r.resource == resource && r.code == 201).count()
}

#[track_caller]
fn assert_only_ever_one_instance_per_claim(cluster: &Cluster, count: usize) {
    let claims = cluster.wait_for_ready_claims();
    let launched_for: BTreeSet<_> = cluster.instances().into_iter().map(|instance| instance.claim).collect();
    assert_eq!(launched_for, names(&claims));
    assert_eq!(claims.len(), count);
    assert_eq!((created(cluster, "tenon", "nodeclaims"), created(cluster, "tenon-fake", "configmaps")), (count, count));
}

#[test]
fn a_node_gets_its_claims_marks_and_is_initialized_once_its_startup_taint_is_gone() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    let template = pool("default").template_metadata("{labels: {team: blue}, annotations: {owner: ops}}");
    cluster.apply(template.template("startupTaints: [{key: example.com/network, effect: NoSchedule}]"));
    cluster.apply(deployment("web", 1));

    let claim = cluster.wait_for("a claim registers", || cluster.claims().pop().filter(|c| is_true(c, "Registered")));
    let node: Node = cluster.get(claim.status.as_ref().unwrap().node_name.as_ref().unwrap()).unwrap();
    assert_eq!([NODE_POOL, REGISTERED, "team"].map(|key| label(&node, key)), ["default", "true", "blue"]);
    assert_eq!(label(&claim, INSTANCE_TYPE), label(&node, INSTANCE_TYPE));
    assert_eq!(node.annotations()["owner"], "ops");
    assert_eq!([claim.finalizers(), node.finalizers()], [["karpenter.sh/termination"]; 2]);
    assert_eq!([&claim.owner_references()[0].name, &node.owner_references()[0].name], ["default", &claim.name_any()]);

    let blocker = || condition(&cluster.claims()[0], "Initialized").map(|found| found.reason);
    cluster.wait_until("the claim names its blocker", || blocker().as_deref() == Some("StartupTaintsExist"));
    cluster.holds_for(3, "the pod waits for its node", || cluster.claims().len() == 1);
    cluster.kubectl("taint nodes --all example.com/network-");
    cluster.wait_for_running("web", 1);
    assert_only_ever_one_instance_per_claim(&cluster, 1);
    assert_eq!(label(&cluster.nodes()[0], INITIALIZED), "true");
    cluster.wait_until("the pod was nominated", || !cluster.events("Nominated").is_empty());
}

#[test]
fn pods_that_arrive_while_nodes_boot_cause_no_duplicate_capacity() {
    let cluster = Cluster::start();
    let start = || cluster.tenon().flag("fake-boot-time", "35s").start();
    // Three pods fit a node.
    let scale = |replicas, claims| {
        cluster.apply(deployment("web", replicas).requests("cpu: '1'"));
        cluster.wait_for_unschedulable("web", replicas);
        cluster.wait_until("the instances are launched", || cluster.instances().len() >= claims);
        cluster.holds_for(2, "no claim is added", || cluster.claims().len() == claims);
    };
    let tenon = start();
    cluster.apply(pool("default").template(&only("general-4")));
    scale(4, 2);
    scale(6, 2);
    scale(7, 3);
    tenon.kill();
    let _tenon = start();
    scale(9, 3);

    cluster.wait_for_running("web", 9);
    assert_only_ever_one_instance_per_claim(&cluster, 3);
}

#[test]
fn killing_the_controller_during_launches_leaves_exactly_one_instance_per_claim() {
    let cluster = Cluster::start();
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 20).one_per_node());
    cluster.wait_for_unschedulable("web", 20);
    cluster.set_faults("launch-delay=1h");

    // Among the creation of the claims; among the launches; and with every instance made but no reply heard.
    let moments: [&dyn Fn() -> bool; 3] =
        [&|| !cluster.claims().is_empty(), &|| !cluster.instances().is_empty(), &|| cluster.instances().len() >= 20];
    for has_come in moments {
        let tenon = cluster.tenon().flag("kube-client-qps", 20).flag("kube-client-burst", 5).spawn();
        cluster.wait_until("it is time to kill the controller", has_come);
        tenon.kill();
    }
    assert!(!cluster.claims().iter().any(|claim| is_true(claim, "Launched")));

    cluster.set_faults("");
    let _tenon = cluster.tenon().start();
    cluster.wait_for_running("web", 20);
    assert_only_ever_one_instance_per_claim(&cluster, 20);
}

#[test]
fn failed_launches_and_lost_replies_are_repeated_without_a_second_instance() {
    let cluster = Cluster::start();
    cluster.set_faults("failed-launches=3 lost-replies=3");
    let _tenon = cluster.tenon().start();
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 4).one_per_node());
    cluster.wait_for_running("web", 4);
    assert_only_ever_one_instance_per_claim(&cluster, 4);
}

#[test]
fn insufficient_capacity_falls_through_to_other_offerings_and_other_pools() {
    let cluster = Cluster::start();
    cluster.set_faults("sold-out=general-2/*/* sold-out=*/*/spot");
    let _tenon = cluster.tenon().start();
    cluster.apply(pool("first").spec("weight: 10").template(&only("general-2")));
    cluster.apply(pool("second"));
    cluster.wait_until("both pools are Ready", || {
        cluster.list::<tenon_api::NodePool>().iter().all(|pool| is_true(pool, "Ready"))
    });
    cluster.apply(deployment("web", 1));

    let node = cluster.node_of(&cluster.wait_for_running("web", 1)[0]);
    assert_eq!([NODE_POOL, CAPACITY_TYPE].map(|key| label(&node, key)), ["second", "on-demand"]);
    assert_eq!(cluster.wait_for_ready_claims().len(), 1);
    assert!(created(&cluster, "tenon", "nodeclaims") > 1, "the heavier pool is tried first");
    assert_eq!(created(&cluster, "tenon-fake", "configmaps"), 1);
}

#[test]
fn reservations_are_filled_before_anything_is_paid_for() {
    let cluster = Cluster::start();
    let catalog = "
instanceTypes:
- name: only
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: '2', memory: 8Gi, pods: '10'}
  offerings:
  - {zone: a, capacityType: on-demand, price: 0.1}
  - {zone: b, capacityType: reserved, price: 0, reservationID: cr-1, reservationCapacity: 3}
";
    let _tenon = cluster.tenon().flag("catalog", cluster.file("catalog.yaml", catalog).display()).start();
    cluster.apply(pool("default"));
    for (replicas, reserved) in [(2, 2), (5, 3)] {
        cluster.apply(deployment("web", replicas).one_per_node());
        cluster.wait_for_running("web", replicas);
        assert_eq!(cluster.select::<Node>("karpenter.sh/capacity-type=reserved").len(), reserved);
    }
    assert_only_ever_one_instance_per_claim(&cluster, 5);
}

#[test]
fn a_claim_whose_node_never_registers_is_replaced_and_its_instance_ended() {
    let cluster = Cluster::start();
    cluster.set_faults("unregistered-nodes=1");
    let _tenon = cluster.tenon().flag("registration-timeout", "10s").start();
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 1));

    let stuck = cluster.wait_for("an instance is launched", || cluster.instances().pop());
    cluster.wait_for_running("web", 1);
    cluster.wait_until("the stuck claim is gone", || cluster.get::<NodeClaim>(&stuck.claim).is_none());
    assert!(!cluster.instances().contains(&stuck));
    assert_eq!(cluster.wait_for_ready_claims().len(), 1);
}

#[test]
fn the_controller_also_runs_on_karpenters_own_crds() {
    let upstream = repository().join("../shared/data/upstream/crds");
    if !upstream.exists() {
        return eprintln!("skipped: {} does not exist", upstream.display());
    }
    let cluster = Cluster::start_with(Crds::From(upstream));
    let _tenon = cluster.tenon().start();
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 2).one_per_node());
    cluster.wait_for_running("web", 2);
    assert_only_ever_one_instance_per_claim(&cluster, 2);
}
