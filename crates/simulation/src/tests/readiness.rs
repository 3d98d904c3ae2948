//! A move takes more of a workload only once the pods that it has moved are Ready.

use serde_json::json;

use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Startup, Workload};
use crate::story::{Story, pool};

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 150).starting_in(40)
}

fn allow_all_at_once(story: &Story) {
    story.edit_pool(json!({"disruption": {"budgets": [{"nodes": "100%"}]}}));
}

fn fewest_ready_until_gone(story: &Story, nodes: &[&str]) -> usize {
    story.fewest_ready_until("web", "the nodes have gone", || nodes.iter().all(|node| !story.has_instance(node)))
}

#[test]
fn half_of_a_workload_stays_ready_while_its_only_node_is_replaced() {
    for (replicas, owner, least) in
        [(2, Owner::Deployment, 1), (3, Owner::ReplicaSet, 2), (8, Owner::ReplicaSet, 4), (2, Owner::StatefulSet, 1)]
    {
        let story = Story::oversized(web(replicas).owned_by(owner));
        story.consolidate();
        assert_eq!(fewest_ready_until_gone(&story, &["i-1"]), least, "{replicas} of a {owner:?}");
        assert_eq!((story.ready("web"), story.evicted().len()), (replicas, replicas));
    }
}

#[test]
fn moves_that_run_side_by_side_do_not_take_a_workloads_last_ready_pod() {
    let story = Story::half_empty(2, web(2).one_per_node());
    story.allow_types(&["general-2", "general-4"]);
    allow_all_at_once(&story);
    story.consolidate();
    story.until("both move", || story.tainted_nodes().len() == 2);
    assert_eq!(fewest_ready_until_gone(&story, &["i-1", "i-2"]), 1);
}

#[test]
fn a_new_leader_goes_on_waiting() {
    let story = Story::oversized(web(2).starting_in(120));
    story.consolidate();
    story.until("one is moved", || story.pods_on("i-2").len() == 1);
    story.pass(5);
    story.kill_controller();
    assert_eq!(fewest_ready_until_gone(&story, &["i-1"]), 1);
}

#[test]
fn a_pod_that_was_not_ready_holds_nothing_up() {
    let story = Story::oversized(Workload { startup: Startup::NeverReady, ..web(7) });
    story.consolidate();
    story.within(60, "the node is deleted", || story.claim_of("i-1").is_deleting() || !story.has_instance("i-1"));

    // Nor does it hold up the move of its Ready replicas.
    let story = Story::oversized(web(3).starting_in(0));
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    story.patch(Kind::Pod, &story.pods("web")[0], unready);
    story.consolidate();
    story.within(60, "the node is deleted", || story.claim_of("i-1").is_deleting() || !story.has_instance("i-1"));
}

#[test]
fn a_workload_whose_new_pods_never_become_ready_loses_one_pod_and_no_more() {
    let story = Story::oversized(web(2));
    story.edit_workload("web", |web| Workload { startup: Startup::NeverReady, ..web });
    story.consolidate();
    story.until_event("DisruptionBlocked", "to be Ready");
    story.until_event("DisruptionFailed", "of ReplicaSet web/web has not become Ready on node i-2");
    story.holds_for(2 * 60 * 60, "the other pod stays", || story.ready("web") == 1);

    story.edit_workload("web", |web| Workload { startup: Startup::Ready, ..web });
    assert_eq!(fewest_ready_until_gone(&story, &["i-1"]), 1);
}

#[test]
fn a_scale_down_that_takes_the_successor_ends_the_wait() {
    let story = Story::oversized(web(2).starting_in(170));
    story.consolidate();
    story.until("one is moved", || story.pods_on("i-2").len() == 1);
    story.scale("web", 1);
    story.within(20, "the other is evicted", || story.evicted().len() == 2);
}

#[test]
fn a_sole_replica_is_not_taken_down_for_a_saving_that_would_move_one_of_several() {
    for (replicas, is_moved) in [(1, false), (2, true)] {
        // Half of the node's price of $0.184 pays for two evictions at this cost, and not for ten.
        let cost = tenon_model::Price::from_nanos(20_000_000);
        let story = Story::with_pool_and(pool(&["general-4"]), |it| it.settings.disruption.eviction_cost = cost);
        story.half_fill(1, web(replicas));
        story.allow_types(&["general-2", "general-4"]);
        story.consolidate();
        story.pass(600);
        assert_eq!(!story.has_instance("i-1"), is_moved, "{replicas} replicas");
    }
}

#[test]
fn the_last_ready_pod_stays_while_a_replica_that_something_else_has_taken_is_starting() {
    let story = Story::half_empty(2, web(2).starting_in(90).one_per_node());
    story.allow_types(&["general-2", "general-4"]);
    story.run(Workload::new("anchor", 1, 100).selecting(tenon_model::keys::HOSTNAME, "i-2").do_not_disrupt("true"));
    let other = story.pods_where(|pod| pod.app == "web" && pod.node == "i-2").remove(0);
    story.delete(Kind::Pod, &other);
    story.pass(2);
    story.drift();
    assert_eq!(fewest_ready_until_gone(&story, &["i-1"]), 1);
}
