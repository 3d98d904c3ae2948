//! Moves that save money.

use kube::ResourceExt;
use tenon_e2e::{Cluster, deployment, names, node_name};
use tenon_model::keys::{DISRUPTED_TAINT, LAST_RESORT_TAINT};

use super::*;

#[test]
fn half_empty_nodes_merge_once_a_pod_budget_allows_and_no_pod_moves_twice() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-4"));
    vacate(&cluster, (3, 3), deployment("web", 7), 7);
    let pods = names(&cluster.pods("web"));
    cluster.kubectl("create poddisruptionbudget web --selector app=web --max-unavailable 0");
    consolidate(&cluster, "");
    wait_for_event(&cluster, "DisruptionBlocked", "PodDisruptionBudget default/web");
    assert!(!is_any_tainted(&cluster) && evicted(&cluster).is_empty());

    cluster.patch("poddisruptionbudget/web", "spec: {maxUnavailable: 1}");
    cluster.wait_until("one node is left", || {
        let nodes = cluster.nodes();
        assert!(nodes.iter().filter(|node| has_taint(node, DISRUPTED_TAINT)).count() <= 1, "the budget is one node");
        nodes.len() == 1
    });
    cluster.wait_for_running("web", 7);
    assert!(evicted(&cluster).iter().all(|pod| pods.contains(pod)));

    let writes = cluster.wait_for_rest();
    cluster.holds_for(5, "nothing is written", || cluster.controller_writes().len() == writes);
    assert!(!has_taint(&cluster.nodes()[0], LAST_RESORT_TAINT));
    assert_eq!(tenon.metric("karpenter_nodeclaims_created_total"), Some(3.0));
    assert_eq!(tenon.metric("tenon_pods_evicted_total"), Some(evicted(&cluster).len() as f64));
    assert!((tenon.metric("tenon_saved_dollars_per_hour_total").unwrap() - 2.0 * 4.0 * 0.038).abs() < 1e-6);
}

#[test]
fn three_nodes_that_pay_only_together_take_turns_under_the_default_budget() {
    let cluster = Cluster::start();
    let _tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-2"));
    cluster.apply(deployment("web", 3).requests("cpu: 1"));
    cluster.wait_for_running("web", 3);
    cluster.apply(pool_of("compute-2, compute-4"));
    consolidate(&cluster, "");
    cluster.wait_until("one node is left", || {
        let nodes = cluster.nodes();
        assert!(nodes.iter().filter(|node| has_taint(node, DISRUPTED_TAINT)).count() <= 1, "the budget is one node");
        nodes.len() == 1
    });
    cluster.wait_for_running("web", 3);
    assert_eq!(evicted(&cluster).len(), 3);
}

#[test]
fn a_move_stops_and_is_undone_when_a_successor_stays_pending() {
    let cluster = Cluster::start();
    let tenon = cluster.tenon().start();
    cluster.apply(pool_of("compute-2, compute-16"));
    cluster.apply(deployment("filler", 1).requests("cpu: 12"));
    let source = node_name(&cluster.wait_for_running("filler", 1)[0]).unwrap().to_owned();
    cluster.apply(deployment("web", 8).requests("cpu: 100m").at("", "kind: ReplicaSet"));
    cluster.wait_for_running("web", 8);
    cluster.delete("deployment/filler");
    // The running pods do not show what their successors will ask for.
    cluster.kubectl(&format!("label node {source} only=here"));
    cluster.patch("replicaset/web", "spec: {template: {spec: {nodeSelector: {only: here}}}}");
    consolidate(&cluster, "");

    wait_for_event(&cluster, "DisruptionFailed", "stays pending");
    cluster.wait_for_running("web", 8);
    assert!((1..8).contains(&evicted(&cluster).len()));
    cluster.wait_until("only the source is left", || names(&cluster.nodes()) == [source.clone()].into());
    assert_eq!(tenon.metric("karpenter_voluntary_disruption_queue_failures_total"), Some(1.0));
    assert!(!cluster.nodes()[0].labels().contains_key("node.kubernetes.io/exclude-from-external-load-balancers"));
}
