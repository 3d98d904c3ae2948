//! Nodes that go outside any budget.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tenon_e2e::{Cluster, deployment};

use super::*;

#[test]
fn a_node_expires_whatever_the_budget_and_one_that_never_initializes_times_out() {
    let cluster = Cluster::start();
    cluster.set_faults("unready-nodes=1");
    let _tenon = cluster.tenon().flag("initialization-timeout", "8s").start();
    cluster.apply(pool_of("compute-2").template("expireAfter: 25s").spec("disruption: {budgets: [{nodes: '0'}]}"));
    cluster.apply(deployment("web", 1));
    wait_for_event(&cluster, "TimedOut", "not initialized within 8s: the Node is not Ready");

    let node = cluster.node_of(&cluster.wait_for_running("web", 1)[0]).name_any();
    cluster.wait_until("the node is gone", || cluster.get::<Node>(&node).is_none());
    wait_for_event(&cluster, "Expired", "25s");
}

#[test]
fn an_unhealthy_node_is_repaired_past_a_pod_budget_unless_too_many_are_unhealthy() {
    let cluster = Cluster::start();
    let start = || cluster.tenon().flag("feature-gates", "NodeRepair=true").start();
    let tenon = start();
    cluster.apply(pool_of("compute-2"));
    cluster.apply(deployment("web", 2).one_per_node());
    cluster.wait_for_running("web", 2);
    cluster.kubectl("create poddisruptionbudget web --selector app=web --max-unavailable 0");
    let nodes: Vec<_> = cluster.nodes().iter().map(ResourceExt::name_any).collect();
    let set_kernel = |node: &str, status: &str| {
        let condition =
            format!(r#"{{"type":"KernelReady","status":"{status}","lastTransitionTime":"2020-01-01T00:00:00Z"}}"#);
        cluster.kubectl(&format!(
            r#"patch node {node} --subresource status --patch {{"status":{{"conditions":[{condition}]}}}}"#
        ));
    };
    tenon.kill();
    nodes.iter().for_each(|node| set_kernel(node, "False"));
    let tenon = start();
    wait_for_event(&cluster, "NodeRepairBlocked", "KernelReady");
    assert!(!is_any_closed(&cluster));

    set_kernel(&nodes[1], "True");
    cluster.wait_until("the unhealthy node is gone", || cluster.get::<Node>(&nodes[0]).is_none());
    cluster.wait_for_running("web", 2);
    assert!(cluster.get::<Node>(&nodes[1]).is_some());
    assert_eq!(
        tenon.metric(
            r#"karpenter_nodeclaims_unhealthy_disrupted_total{capacity_type="on-demand",condition="kernel_ready""#
        ),
        Some(1.0)
    );
}
