//! While pods come and go, a move waits the longer the less it saves for the pods that it evicts.
//!
//! A pod finishes every minute, and the cluster is that much stiller meanwhile, so a wait may end a fifth early.

use std::time::Duration;

use serde_json::json;
use tenon_controller::{NodeRepair, Settings};
use tenon_model::keys;

use crate::Violation;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, PodTimes, Workload};
use crate::story::{Story, merged, pool};

const BATCH: &str = "batch";

/// As [`Story::half_empty`], with the default patience.
pub(super) fn half_empty(nodes: usize, workload: Workload, configure: impl FnOnce(&mut Settings)) -> Story {
    let story = Story::with_pool_and(pool(&["general-4"]), |deployment| {
        deployment.settings.disruption.patience = Settings::default().disruption.patience;
        configure(&mut deployment.settings);
    });
    story.half_fill(nodes, workload);
    story
}

/// From now on a pod finishes every minute, on a node of another pool.
pub(super) fn keep_changing(story: &Story) {
    let template = json!({"spec": {"taints": [{"key": BATCH, "effect": "NoSchedule"}]}});
    let patch = json!({"metadata": {"name": BATCH}, "spec": {"template": template}});
    story.create(Kind::Pool, merged(pool(&["compute-2"]), patch));
    let times = PodTimes { run: Some(Duration::from_mins(1)), ..PodTimes::default() };
    story.run(Workload { times, ..Workload::new(BATCH, 1, 100).selecting(keys::NODE_POOL, BATCH).tolerating(BATCH) });
    story.pass(70);
}

fn changing(nodes: usize, workload: Workload) -> Story {
    let story = half_empty(nodes, workload, |_| {});
    keep_changing(&story);
    story
}

pub(super) fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 50)
}

pub(super) fn surplus(story: &Story) -> Vec<String> {
    story.names_where(Kind::Node, |node| node.has_taint(keys::LAST_RESORT_TAINT))
}

/// Turns consolidation on, and names the one node that becomes surplus. Searches are up to a minute apart.
#[track_caller]
pub(super) fn until_surplus(story: &Story) -> String {
    story.consolidate();
    story.within(70, "a node is surplus", || surplus(story).len() == 1);
    surplus(story).remove(0)
}

fn has_move(story: &Story) -> bool {
    !story.names_where(Kind::Claim, |claim| claim.is("DisruptionReason") || claim.is_deleting()).is_empty()
}

#[track_caller]
fn assert_move_begins(story: &Story, [soonest, latest]: [u64; 2]) {
    if soonest > 0 {
        story.holds_for(soonest, "no move begins", || !has_move(story));
    }
    story.within(latest - soonest, "a move begins", || has_move(story));
}

#[test]
fn a_move_that_saves_more_than_its_pods_cost_waits_less_than_the_patience() {
    let story = changing(2, web(2));
    until_surplus(&story);
    assert_move_begins(&story, [150, 240]);
}

#[test]
fn a_small_waste_waits_and_is_ended_in_the_end() {
    // It saves half of what its pods cost, and needs a launch.
    let story = changing(1, web(4));
    story.allow_types(&["general-2", "general-4"]);
    until_surplus(&story);
    assert_move_begins(&story, [1_030, 1_400]);
    story.until("the node is replaced", || !story.has_instance("i-1") && story.running("web") == 4);
}

#[test]
fn a_disruption_cost_lengthens_the_wait() {
    // Each pod then weighs as much as two.
    let mut workload = web(2);
    workload.template["metadata"]["annotations"]["karpenter.sh/disruption-cost"] = (1 << 27).to_string().into();
    let story = changing(2, workload);
    until_surplus(&story);
    assert_move_begins(&story, [600, 850]);
}

#[test]
fn a_rollout_empties_a_surplus_node_with_no_eviction() {
    let story = changing(2, web(16).owned_by(Owner::Deployment));
    let node = until_surplus(&story);
    story.change(|world| world.workloads.edit("web").unwrap().restart());
    story.within(120, "the node is gone", || !story.has_instance(&node));
    assert_eq!((story.running("web"), story.evicted(), story.counters().launches), (16, vec![], 3));
}

#[test]
fn a_waste_that_passes_causes_no_move() {
    let story = changing(2, web(8));
    until_surplus(&story);
    story.holds_for(120, "the move waits", || !has_move(&story));
    story.scale("filler", 2);
    story.within(90, "no node is surplus", || surplus(&story).is_empty());
    story.holds_for(600, "no move begins", || !has_move(&story));
    assert_eq!((story.running("filler"), story.evicted(), story.counters().launches), (2, vec![], 3));
}

#[test]
fn a_still_cluster_is_consolidated_within_five_minutes_and_then_gets_no_write() {
    let story = half_empty(2, web(42), |_| {});
    story.scale("web", 40);
    until_surplus(&story);
    assert_move_begins(&story, [100, 200]);
    story.until("one node is left", || story.names(Kind::Claim).len() == 1 && story.running("web") == 40);
    story.pass(60);
    let writes = story.counters().writes;
    story.pass(3 * 3_600);
    assert_eq!((story.counters().writes, surplus(&story)), (writes, vec![]));
}

#[test]
fn an_underused_node_with_a_protected_pod_is_surplus_unless_it_is_the_last_of_its_zone() {
    let story = half_empty(2, web(2).do_not_disrupt("true"), |_| {});
    story.edit_pool(json!({"template": {"spec": {"requirements": [
        {"key": keys::CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]},
        {"key": keys::INSTANCE_TYPE, "operator": "In", "values": ["general-4"]},
    ]}}}));
    story.run(Workload::new("far", 1, 50).selecting(keys::ZONE, "fake-1b").do_not_disrupt("true"));
    story.pass(60);
    let node = until_surplus(&story);
    story.settle();
    assert_eq!(story.get(Kind::Node, &node).label(keys::ZONE), "fake-1a");
    assert_eq!((surplus(&story), story.instances().len(), story.evicted()), (vec![node], 3, vec![]));

    story.edit_pool(json!({"disruption": {"consolidationPolicy": "WhenEmpty"}}));
    story.within(70, "a pool that keeps underused nodes has no surplus one", || surplus(&story).is_empty());
}

#[test]
fn empty_drifted_and_unhealthy_nodes_do_not_wait() {
    let break_kernel = |story: &Story| {
        let condition = json!({"type": "KernelReady", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        story.change(|world| world.store.update(Kind::Node, "i-1", |node| node.set_condition(condition)));
    };
    let causes: [fn(&Story); 3] = [|story| story.scale("web", 0), Story::drift, break_kernel];
    for cause in causes {
        let story = half_empty(2, web(16), |settings| settings.node_repair = NodeRepair::Budgeted);
        keep_changing(&story);
        until_surplus(&story);
        cause(&story);
        assert_move_begins(&story, [0, 15]);
    }
}

#[test]
fn consolidate_after_still_holds_a_move() {
    let story = half_empty(2, web(4), |_| {});
    story.edit_pool(json!({"disruption": {"consolidateAfter": "15m"}}));
    // The last pod left 3 minutes ago.
    assert_move_begins(&story, [700, 750]);
}

#[test]
fn a_budget_still_holds_a_move_that_has_waited_long_enough() {
    let story = changing(2, web(2));
    let set_budget = |nodes| story.edit_pool(json!({"disruption": {"budgets": [{"nodes": nodes}]}}));
    until_surplus(&story);
    set_budget("0");
    story.holds_for(600, "no move begins", || !has_move(&story));
    set_budget("1");
    assert_move_begins(&story, [0, 240]);
}

#[test]
fn the_rules_catch_a_node_that_stays_surplus_in_a_still_cluster() {
    let story = Story::empty();
    story.trial.judge().judges_efficiency = true;
    let spec = json!({"taints": [{"key": keys::LAST_RESORT_TAINT, "effect": "PreferNoSchedule"}]});
    story.create(Kind::Node, json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "spec": spec}));
    story.deploy(web(1));
    story.pass(330);
    let verdict = story.trial.pass(Duration::from_mins(1));
    assert_eq!(verdict, Err(Violation::Stuck("Node a".into(), "is surplus in a still cluster")));
}

#[test]
fn nodes_that_wait_to_be_merged_are_not_said_to_stay() {
    let story = Story::with_pool_and(pool(&["general-2"]), |deployment| {
        deployment.settings.disruption.patience = Settings::default().disruption.patience;
    });
    story.run(Workload::new("web", 3, 1_000));
    keep_changing(&story);
    story.allow_types(&["general-2", "general-4"]);
    story.consolidate();
    story.within(70, "the three nodes are surplus", || surplus(&story).len() == 3);
    story.pass(120);
    assert!(story.evicted().is_empty() && !story.has_event("Unconsolidatable", "it stays"));
}
