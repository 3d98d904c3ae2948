//! NodePools, and what the controller leaves alone.

use kube::ResourceExt;
use tenon_api::NodePool;
use tenon_e2e::{Cluster, condition, daemon_set, deployment, is_true, pool};

fn node_count(cluster: &Cluster) -> Option<u64> {
    serde_json::to_value(cluster.get::<NodePool>("default")).unwrap()["status"]["nodes"].as_u64()
}

fn bring_up_three_nodes(cluster: &Cluster) {
    cluster.apply(pool("default"));
    cluster.apply(daemon_set("agent"));
    cluster.apply(deployment("web", 3).one_per_node());
    cluster.wait_for_running("web", 3);
    cluster.wait_for_running("agent", 3);
    cluster.wait_for_ready_claims();
    cluster.wait_until("the pool counts its nodes", || node_count(cluster) == Some(3));
}

#[test]
fn a_cluster_at_rest_makes_no_writes_even_across_a_restart() {
    let cluster = Cluster::start();
    let start = || cluster.tenon().flag("orphan-interval", "2s").flag("orphan-grace-period", "5s").start();
    let tenon = start();
    bring_up_three_nodes(&cluster);
    let writes = cluster.wait_for_rest();
    assert!(writes > 0, "the audit log shows the controller's writes");

    // Longer than a kubelet's heartbeat, and than the longest batch.
    cluster.holds_for(22, "the controller is healthy", || tenon.probe("/healthz"));
    assert_eq!(cluster.controller_writes()[writes..], []);

    tenon.signal("TERM");
    assert!(tenon.wait_for_exit().success());
    let _tenon = start();
    cluster.wait_for_rest();
    assert_eq!(cluster.controller_writes()[writes..], []);
}

#[test]
fn editing_a_pools_limits_or_weight_touches_no_claim_or_node() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    bring_up_three_nodes(&cluster);
    let writes = cluster.wait_for_rest();
    let fleet = || (cluster.claims(), cluster.nodes());
    let before = fleet();

    for edit in ["spec: {weight: 50}", "spec: {limits: {cpu: 1000}}", "spec: {limits: {cpu: 1, nodes: 1}}"] {
        cluster.patch("nodepool/default", edit);
        cluster.wait_until("the controller has seen the edit", || {
            let pool: NodePool = cluster.get("default").unwrap();
            condition(&pool, "Ready").unwrap().observed_generation == pool.metadata.generation
        });
    }
    cluster.wait_for_rest();
    assert_eq!(fleet(), before);
    let mut later = cluster.controller_writes().split_off(writes);
    later.retain(|write| write.resource != "nodepools/status");
    assert_eq!(later, []);
}

#[test]
fn a_limit_is_never_overshot_and_the_pods_beyond_it_are_reported_until_it_is_raised() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    let unschedulable = || tenon.metric("karpenter_scheduler_unschedulable_pods_count");
    cluster.apply(pool("default").spec("limits: {nodes: 2}"));
    cluster.apply(deployment("web", 5).one_per_node());

    cluster.wait_until("two pods run", || cluster.pods("web").iter().filter(|pod| is_true(pod, "Ready")).count() == 2);
    cluster.wait_until("three pods count as unschedulable", || unschedulable() == Some(3.0));
    let event = cluster.wait_for("a pod is told why it waits", || cluster.events("FailedScheduling").pop());
    assert!(event.message.as_ref().unwrap().contains("limit"), "{event:?}");
    assert_eq!(cluster.claims().len(), 2);

    cluster.patch("nodepool/default", "spec: {limits: {nodes: 5}}");
    cluster.wait_for_running("web", 5);
    cluster.wait_until("no pod counts as unschedulable", || unschedulable().unwrap_or_default() == 0.0);
    cluster.wait_until("the pool counts its nodes", || node_count(&cluster) == Some(5));
    assert!(tenon.metric("karpenter_scheduler_scheduling_duration_seconds_count") >= Some(2.0));
}

#[test]
fn a_pool_that_can_launch_nothing_says_so_and_stops_no_other() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    let twice = "taints: [{key: a, effect: NoSchedule}]\nstartupTaints: [{key: a, effect: NoSchedule}]";
    let on_mars = "requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [mars]}]";
    cluster.apply(pool("invalid").spec("weight: 90").template(twice));
    cluster.apply(pool("empty").spec("weight: 80").template(on_mars));
    cluster.apply(pool("default"));
    cluster.apply(deployment("web", 1).template("tolerations: [{key: a, operator: Exists}]"));

    cluster.wait_for_running("web", 1);
    assert!(cluster.claims().iter().all(|claim| claim.name_any().starts_with("default-")));
    let validation = || condition(&cluster.get::<NodePool>("invalid"), "ValidationSucceeded");
    cluster.wait_until("the invalid pool says so", || validation().is_some_and(|found| found.status == "False"));
    let event = cluster.wait_for("the empty pool says so", || cluster.events("NoCompatibleInstanceTypes").pop());
    assert_eq!(event.involved_object.name.as_deref(), Some("empty"));
}
