//! Faults that are aimed, where seeds would meet them only now and then.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tenon_api::names::annotation::DO_NOT_DISRUPT;
use tenon_model::keys;

use crate::Violation;
use crate::engine::injector::{Fault, Interception};
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::engine::world::World;
use crate::seeds::setup::{self, MAIN_POOL};
use crate::story::{Story, merged};

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 500)
}

fn start(workload: Workload, has_standby: bool, pool_spec: Value) -> Story {
    let story = Story::empty();
    story.create(Kind::Pool, merged(setup::pool(MAIN_POOL), json!({"spec": pool_spec})));
    story.deploy(workload);
    story.start_controller(|deployment| deployment.has_standby = has_standby);
    // The controller has read the cluster, and its first batch is still open.
    story.pass_time(Duration::from_millis(500));
    story
}

fn one_node_at_most() -> Value {
    json!({"limits": {"nodes": "1"}})
}

fn patch_all(story: &Story, kind: Kind, patch: Value) {
    story.names(kind).iter().for_each(|name| story.patch(kind, name, patch.clone()));
}

fn delete_claims(story: &Story) {
    story.names(Kind::Claim).iter().for_each(|name| story.delete(Kind::Claim, name));
}

fn tokens(world: &World) -> BTreeSet<String> {
    world.cloud.running().filter_map(|machine| machine.instance.token.clone()).collect()
}

fn keep_from_registering(world: &mut World) {
    world.cloud.machines.values_mut().for_each(|machine| machine.registers_at = None);
}

#[test]
fn a_claim_that_loses_its_token_is_seen_to_get_a_second_instance() {
    let story = start(web(1), false, json!({}));
    story.set_odds(Fault::LostCloudReply, 1.0);
    story.until("a launch", || story.counters().launches == 1);
    // Faults must not end before its answer has been lost.
    story.pass_time(std::time::Duration::from_millis(100));
    patch_all(&story, Kind::Claim, json!({"metadata": {"annotations": {"tenon.sh/launch-token": ""}}}));
    assert!(matches!(story.trial.settle(), Err(Violation::Doubled { .. })));
}

#[test]
fn the_rules_see_each_kind_of_damage() {
    type Damage = fn(&Story);
    let cases: [(Damage, &str); 5] = [
        (|story| patch_all(story, Kind::Claim, json!({"status": null})), "has no NodeClaim"),
        (delete_claims, "has a finalizer"),
        (|story| patch_all(story, Kind::Node, json!({"spec": {"taints": [{"key": "tenon.sh/hold"}]}})), "is held"),
        (|story| story.edit_pool(json!({"limits": {"cpu": "1"}})), "over its limits"),
        (|story| story.create(Kind::Pod, web(1).pod(0)), "is pending"),
    ];
    for (damage, complaint) in cases {
        let story = start(web(1), false, json!({}));
        story.settle();
        damage(&story);
        assert!(story.trial.converged().unwrap_err().to_string().contains(complaint), "{complaint}");
    }
}

#[test]
fn a_released_token_is_not_used_again_and_its_instances_are_collected() {
    // More instances than the orphan breaker would believe in, none of which has a Node or its claim's name.
    let story = start(web(5).one_per_node(), false, json!({}));
    story.set_odds(Fault::LostCloudReply, 1.0);
    story.until("five launches", || story.counters().launches == 5);
    story.change(keep_from_registering);
    delete_claims(&story);
    let released = story.read(tokens);
    story.settle();
    assert_eq!((story.counters().launches, story.instances().len()), (10, 5));
    assert!(story.read(tokens).is_disjoint(&released));
}

#[test]
fn a_new_node_waits_for_its_pods_while_the_rest_of_its_plan_is_still_being_created() {
    let story = start(web(2).one_per_node(), false, json!({}));
    // The pod of another size makes the two claims unlike, so that each is launched by itself.
    story.deploy(Workload::new("odd", 1, 100));
    story.intercept(|call, store| {
        let is_creation = call.method == Method::POST && call.kind() == Some(Kind::Claim);
        (is_creation && store.all(Kind::Claim).count() >= 1).then_some(Interception::Hangs)
    });
    story.until("a launch", || story.counters().launches == 1);
    story.change(|world| world.control_plane.is_scheduler_paused = true);
    story.pass(110);
    let claims: Vec<_> = story.all(Kind::Claim).iter().map(|it| (it.is("Initialized"), it.is_deleting())).collect();
    assert_eq!((claims, story.counters().launches), (vec![(true, false)], 1));
    story.change(|world| world.control_plane.is_scheduler_paused = false);
    story.settle();
}

#[test]
fn an_unregistered_node_is_drained_when_its_claim_is_deleted() {
    let story = start(web(2), false, json!({}));
    story.until("a claim is launched", || story.all(Kind::Claim).iter().any(|claim| claim.is("Launched")));
    story.change(|world| world.cloud.machines.values_mut().for_each(|it| it.user_data["taints"] = json!([])));
    story.set_odds(Fault::DroppedRequest, 1.0);
    story.until_running("web", 2);
    delete_claims(&story);
    story.pass(40);
    story.set_odds(Fault::DroppedRequest, 0.0);
    story.until("the node is drained or gone", || !story.has_instance("i-1") || story.counters().evictions == 2);
    assert_eq!(story.get(Kind::Node, "i-1").name(), "i-1");
    assert_eq!((story.get(Kind::Node, "i-1").label(keys::REGISTERED), story.counters().evictions), ("", 2));
    story.settle();
}

#[test]
fn a_pod_that_the_watch_has_not_shown_is_drained_all_the_same() {
    let story = start(web(1), false, json!({"disruption": {"consolidateAfter": "Never"}}));
    story.settle();
    story.scale("web", 0);
    story.pass(5);
    story.stall_watches(Kind::Pod, 120);
    story.scale("web", 1);
    story.until_running("web", 1);
    delete_claims(&story);
    story.settle();
    assert_eq!(story.counters().evictions, 1);
}

#[test]
fn a_standby_whose_watch_is_behind_does_not_repeat_the_last_leaders_launch() {
    let story = start(web(1), true, one_node_at_most());
    story.stall_watches(Kind::Claim, 120);
    story.until("a launch", || story.counters().launches == 1);
    story.change(keep_from_registering);
    story.kill_controller();
    story.pass(60);
    assert_eq!((story.counters().restarts, story.names(Kind::Claim).len()), (1, 1));
}

#[test]
fn claims_whose_creation_got_no_answer_are_not_launched_past_a_limit() {
    let story = start(web(1), false, one_node_at_most());
    story.stall_watches(Kind::Claim, 120);
    story.set_odds(Fault::LostReply, 1.0);
    story.until("two claims", || story.names(Kind::Claim).len() == 2);
    story.settle();
    assert_eq!(story.counters().launches, 1);
}

/// A pool of one node at most, whose drift move is undone when the replacement has a pod.
fn undo_half_way(workload: Workload) -> Story {
    let story = start(workload.max_unavailable(1), false, one_node_at_most());
    story.settle();
    story.change(|world| world.cloud.image += 1);
    story.until("the replacement has a pod", || !story.pods_on("i-2").is_empty());
    story.annotate(Kind::Node, "i-1", DO_NOT_DISRUPT, "true");
    story
}

#[test]
fn undoing_a_move_leaves_the_pool_within_its_limits() {
    let story = undo_half_way(web(3));
    story.settle();
    assert_eq!(story.names(Kind::Node), ["i-1"]);
}

#[test]
fn undoing_a_move_spares_a_protected_replacement_though_that_breaks_the_limit() {
    let story = undo_half_way(web(3).do_not_disrupt("120s"));
    story.pass(100);
    assert_eq!(story.names_where(Kind::Claim, |claim| !claim.is_deleting()).len(), 2);
}

#[test]
fn a_budget_that_is_used_up_just_after_the_decision_stops_the_move() {
    let story = start(web(2).one_per_node(), false, json!({}));
    story.settle();
    story.change(|world| world.cloud.image += 1);
    story.until("a Node is tainted", || !story.tainted_nodes().is_empty());
    let other = story.names_where(Kind::Node, |node| !node.has_taint(keys::DISRUPTED_TAINT)).remove(0);
    story.change(|world| world.cloud.kill_kubelet(&other));
    let launches = story.counters().launches;
    story.holds_for(30, "nothing is launched", || story.counters().launches == launches);
}
