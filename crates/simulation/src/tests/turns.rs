//! A merge of more nodes than the budget allows at once drains them one after another.

use serde_json::json;
use tenon_model::keys;

use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::story::{Story, pool};

/// Three nodes with one pod each, under a budget of 1. Only all three together can be replaced by a cheaper node.
fn three_small_nodes() -> Story {
    let story = Story::with_pool(pool(&["general-2"]));
    story.run(Workload::new("web", 3, 1_000));
    story.pass(180);
    story.allow_types(&["general-2", "general-4"]);
    set_budget(&story, "1");
    story
}

fn set_budget(story: &Story, nodes: &str) {
    story.edit_pool(json!({"disruption": {"budgets": [{"nodes": nodes}]}}));
}

/// The nodes that a budget counts as going.
fn going(story: &Story) -> usize {
    let is_closed = |node: &str| story.tainted_nodes().iter().any(|it| it == node);
    let claims = story.all(Kind::Claim).into_iter().filter(|claim| story.has_instance(claim.provider_id()));
    claims.filter(|claim| claim.is_deleting() || claim.is("DisruptionReason") || is_closed(claim.provider_id())).count()
}

#[track_caller]
fn are_merged_one_at_a_time(story: &Story) {
    story.until("one node is left", || {
        let (going, ready) = (going(story), story.ready("web"));
        assert!(going <= 1 && ready >= 2, "{going} nodes are going, and {ready} pods are Ready");
        story.instances().len() == 1
    });
    story.settle();
    assert_eq!(story.node_of("web").label(keys::INSTANCE_TYPE), "general-4");
}

#[test]
fn nodes_that_pay_only_together_are_merged_under_a_budget_of_one() {
    let story = three_small_nodes();
    story.consolidate();
    are_merged_one_at_a_time(&story);
    assert_eq!((story.evicted().len(), story.counters().launches), (3, 4));
}

#[test]
fn the_turns_outlive_a_restart_after_any_write() {
    let begin = || {
        let story = three_small_nodes();
        story.consolidate();
        story.until("a pod is evicted", || !story.evicted().is_empty());
        story
    };
    let story = begin();
    let before = story.counters().writes;
    story.until("a second pod is evicted", || story.evicted().len() == 2);
    for writes in 1..=story.counters().writes - before {
        let story = begin();
        story.kill_controller_after(writes);
        are_merged_one_at_a_time(&story);
        assert_eq!((story.evicted().len(), story.counters().launches), (3, 4), "after write {writes}");
    }
}

#[test]
fn no_pod_goes_to_a_node_that_waits_for_its_turn_though_that_is_emptier_than_the_replacement() {
    // Each node has 4 of its 12 pods and one that fits on no other. The replacement ends nearly full.
    let story = Story::with_pool(pool(&["general-2"]));
    story.run(Workload::new("large", 3, 1_000));
    story.run(Workload::new("web", 12, 70));
    story.pass(180);
    story.allow_types(&["general-2", "general-4"]);
    set_budget(&story, "1");
    let pods = [story.pods("large"), story.pods("web")].concat();
    story.consolidate();
    are_merged_one_at_a_time(&story);
    assert_eq!(story.evicted().iter().filter(|pod| !pods.contains(pod)).count(), 0);
}

#[test]
fn two_moves_that_take_turns_go_on_one_after_the_other_when_the_budget_shrinks() {
    let story = Story::with_pool(pool(&["general-2"]));
    story.run(Workload::new("web", 6, 1_000));
    story.pass(180);
    story.allow_types(&["general-2", "general-4"]);
    set_budget(&story, "2");
    story.consolidate();
    story.until("two nodes are closed", || going(&story) == 2);
    story.until("a pod is evicted", || !story.evicted().is_empty());
    set_budget(&story, "1");
    story.within(180, "two nodes are left", || story.instances().len() == 2);
    assert_eq!((story.events("ConsolidationRejected"), story.evicted().len()), (vec![], 6));
}

#[test]
fn no_further_node_is_drained_once_the_budget_has_closed() {
    let story = three_small_nodes();
    story.consolidate();
    story.until("a pod is evicted", || !story.evicted().is_empty());
    set_budget(&story, "0");
    story.until("its node has gone", || story.instances().len() == 3);
    story.holds_for(15 * 60, "no other is drained", || going(&story) == 0);
    assert!(story.all(Kind::Node).iter().all(|node| node.taints().is_empty()));
    assert!(story.has_event("ConsolidationRejected", "budget") && story.evicted().len() == 1);

    set_budget(&story, "1");
    story.settle();
    assert_eq!(story.instances().len(), 1);
}

#[test]
fn nodes_that_wait_for_their_turn_lend_their_room_under_a_limit_until_the_move_is_undone() {
    for is_undone in [false, true] {
        let story = three_small_nodes();
        story.edit_pool(json!({"limits": {"cpu": "6"}}));
        story.consolidate();
        story.until("a pod is evicted", || !story.evicted().is_empty());
        if is_undone {
            set_budget(&story, "0");
            story.until_event("OverLimit", "cpu");
        }
        story.settle();
        assert_eq!((story.instances().len(), story.running("web")), (if is_undone { 3 } else { 1 }, 3));
    }
}

#[test]
fn a_drain_that_a_pod_disruption_budget_holds_for_ever_leaves_the_budget_to_others() {
    let story = Story::with_pool(pool(&["general-2"]));
    story.run(Workload::new("sole", 1, 1_000).min_available(1));
    story.run(Workload::new("web", 1, 1_000));
    set_budget(&story, "1");
    story.delete(Kind::Node, "i-1");
    story.consolidate();
    story.scale("web", 0);
    story.within(600, "the empty node has gone", || story.instances() == ["i-1"]);
}
