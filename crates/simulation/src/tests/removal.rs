//! Nodes that go outside any budget, and what is left over on either side.

use std::time::Duration;

use serde_json::json;

use crate::engine::injector::Fault;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::story::{Story, merged, pool};

fn is_gone(story: &Story, node: &str) -> bool {
    story.claim_of(node).is_null() && story.get(Kind::Node, node).is_null() && !story.has_instance(node)
}

#[test]
fn a_drain_waits_for_a_pdb_and_goes_on_after_a_restart() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.run(Workload::new("web", 1, 600).max_unavailable(0));
    let pods = story.pods("web");
    story.delete(Kind::Node, "i-1");
    story.within(5, "the Node is tainted", || story.tainted_nodes() == ["i-1"]);
    story.holds_for(600, "the pod and its instance stay", || story.pods("web") == pods && story.has_instance("i-1"));

    story.kill_controller();
    story.delete(Kind::Pdb, "web");
    story.within(90, "the node is gone", || is_gone(&story, "i-1"));
    story.until_running("web", 1);
    assert_eq!(story.evicted(), pods);
}

#[test]
fn orphans_on_either_side_are_collected_and_nothing_else_is() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.run(Workload::new("web", 4, 600).one_per_node());
    story.change(|world| {
        world.control_plane.keeps_dead_nodes = true;
        world.cloud.shut_down("i-1", Duration::ZERO);
    });
    story.within(300, "the claim of the dead instance is gone", || is_gone(&story, "i-1"));
    story.within(120, "its pod has a new node", || story.has_instance("i-5") && story.running("web") == 4);

    // With its Node's owner reference gone too, only the cloud's listing can lead to this instance.
    story.kill_controller();
    story.set_odds(Fault::CloudError, 1.0);
    let claim = story.claim_of("i-2");
    story.patch(Kind::Node, "i-2", json!({"metadata": {"ownerReferences": null, "finalizers": null}}));
    story.patch(Kind::Claim, claim.name(), json!({"metadata": {"finalizers": null}}));
    story.delete(Kind::Claim, claim.name());
    story.holds_for(600, "a failed listing ends nothing", || story.instances() == ["i-2", "i-3", "i-4", "i-5"]);

    story.settle();
    assert_eq!(story.instances(), ["i-3", "i-4", "i-5", "i-6"]);
}

#[test]
fn a_claim_whose_node_never_initializes_times_out_and_says_what_it_waited_for() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.deploy(Workload::new("web", 1, 600));
    story.until("an instance is launched", || story.has_instance("i-1"));
    story.change(|world| world.cloud.kill_kubelet("i-1"));
    story.until_event("TimedOut", "not initialized within 300s: the Node is not Ready");
    story.settle();
    assert_eq!((story.instances(), story.running("web")), (vec!["i-2".into()], 1));
}

#[test]
fn a_node_expires_whatever_the_budget_and_an_event_says_so() {
    let spec = json!({"template": {"spec": {"expireAfter": "10m"}}, "disruption": {"budgets": [{"nodes": "0"}]}});
    let story = Story::with_pool(merged(pool(&["compute-2"]), json!({"spec": spec})));
    story.run(Workload::new("web", 1, 600));
    story.holds_for(560, "the node stays", || story.instances() == ["i-1"]);
    story.within(150, "the node is gone", || is_gone(&story, "i-1"));
    assert!(story.has_event("Expired", "10m"));
}

#[test]
fn legacy_repair_deletes_a_node_past_a_pdb_unless_too_many_are_unhealthy() {
    let story = Story::with_pool_and(pool(&["compute-2"]), |deployment| {
        deployment.settings.node_repair = tenon_controller::NodeRepair::Legacy
    });
    story.run(Workload::new("web", 2, 600).one_per_node().max_unavailable(0));
    let set_kernel = |node, status| {
        let condition = json!({"type": "KernelReady", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        story.change(|world| world.store.update(Kind::Node, node, |node| node.set_condition(condition)));
    };
    story.kill_controller();
    ["i-1", "i-2"].into_iter().for_each(|node| set_kernel(node, "False"));
    story.until_event("NodeRepairBlocked", "KernelReady");
    story.holds_for(300, "neither is repaired", || story.tainted_nodes().is_empty());
    assert!(story.requests("GET nodes").len() < 50, "each is read about twice a minute");

    set_kernel("i-2", "True");
    story.settle();
    assert_eq!((story.instances(), story.running("web")), (vec!["i-2".into(), "i-3".into()], 2));
    let labels = [("capacity_type", "on-demand"), ("condition", "kernel_ready")];
    assert_eq!(story.metric("karpenter_nodeclaims_unhealthy_disrupted_total", &labels), 1.0);
}

#[test]
fn no_node_is_bought_for_a_pod_that_its_budget_can_never_spare_unless_its_own_ends_anyway() {
    for (is_interrupted, launches) in [(false, 1), (true, 2)] {
        let story = Story::with_pool(pool(&["general-4"]));
        story.run(Workload::new("web", 1, 500).min_available(1));
        story.pass(30);
        let claim = story.claim_of("i-1");
        if is_interrupted {
            story.annotate(Kind::Claim, claim.name(), tenon_api::names::annotation::DRAIN_NOW, "true");
        }
        story.delete(Kind::Claim, claim.name());
        story.pass(120);
        assert_eq!(story.counters().launches, launches);
    }
}
