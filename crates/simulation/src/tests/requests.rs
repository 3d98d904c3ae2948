//! ProvisioningRequests.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::RequestClass::{AtomicScaleUp, CheckCapacity};
use tenon_api::names::annotation::CONSUME_REQUEST;
use tenon_model::keys;

use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::seeds::demand::{request, template};
use crate::story::{Story, merged, pool};

/// The template `job` fills a node.
fn story_with(pool: Value) -> Story {
    let story = Story::with_pool(pool);
    story.create(Kind::Template, template("job", 3_000));
    story.pass(10);
    story
}

fn ask(story: &Story, name: &str, count: usize) {
    story.create(Kind::Request, request(name, AtomicScaleUp, &[("job", count)]));
}

fn is(story: &Story, name: &str, condition: &str) -> bool {
    story.get(Kind::Request, name).is(condition)
}

fn reason(story: &Story, name: &str, condition: &str) -> String {
    text(&story.get(Kind::Request, name).condition(condition)["reason"]).into()
}

fn consumers(request: &str, count: usize) -> Workload {
    let mut workload = Workload::new("default", count, 3_000);
    workload.template["metadata"]["annotations"] = json!({CONSUME_REQUEST: request});
    workload
}

/// Two nodes that are in stock, and one that is not.
fn ask_for_a_sold_out_node(story: &Story) {
    let selecting = |name: &str, kind: &str| {
        merged(template(name, 3_000), json!({"template": {"spec": {"nodeSelector": {keys::INSTANCE_TYPE: kind}}}}))
    };
    story.change(|world| world.cloud.sold_out.push("compute-4".into()));
    story.create(Kind::Template, selecting("worker", "general-4"));
    story.create(Kind::Template, selecting("head", "compute-4"));
    story.create(Kind::Request, request("train", AtomicScaleUp, &[("worker", 2), ("head", 1)]));
}

#[test]
fn a_request_is_provisioned_once_all_its_nodes_are_ready_and_its_pods_need_no_further_launch() {
    let story = story_with(pool(&["general-4"]));
    story.consolidate();
    ask(&story, "train", 3);
    story.within(5, "it is accepted", || is(&story, "train", "Accepted"));
    story.within(60, "it is provisioned", || is(&story, "train", "Provisioned"));
    assert_eq!(story.names_where(Kind::Claim, |claim| claim.is("Initialized")).len(), 3);
    story.holds_for(300, "its nodes stay", || story.instances().len() == 3 && story.tainted_nodes().is_empty());

    story.deploy(consumers("train", 3));
    story.within(5, "its pods run", || story.running("default") == 3);
    story.within(15, "the booking ends", || reason(&story, "train", "BookingExpired") == "CapacityBookingConsumed");
    story.settle();
    assert_eq!(story.counters().launches, 3);
}

#[test]
fn a_booking_keeps_its_nodes_from_drift_until_it_ends_unused_and_later_pods_still_get_nodes() {
    let story = story_with(pool(&["general-4"]));
    story.consolidate();
    ask(&story, "train", 2);
    story.until("it is provisioned", || is(&story, "train", "Provisioned"));
    story.drift();
    story.restart_controller(|_| {});
    story.holds_for(540, "its nodes stay", || story.instances() == ["i-1", "i-2"]);
    story.within(180, "they have gone", || story.instances().is_empty());
    assert_eq!(reason(&story, "train", "BookingExpired"), "CapacityReservationTimeExpired");
    story.run(consumers("train", 2));
    story.settle();
}

#[test]
fn a_request_whose_last_node_is_sold_out_leaves_no_node_behind_and_is_tried_again() {
    // The pool never consolidates, so only the request can remove them.
    let story = story_with(pool(&["general-4", "compute-4"]));
    ask_for_a_sold_out_node(&story);
    story.within(30, "it is refused", || reason(&story, "train", "Provisioned") == "CapacityIsNotFound");
    story.within(40, "its nodes have gone", || story.all(Kind::Claim).is_empty() && story.instances().is_empty());
    assert_eq!(story.counters().launches, 2);
    story.change(|world| world.cloud.restock());
    story.until("it is provisioned", || is(&story, "train", "Provisioned"));
    assert_eq!(story.instances().len(), 3);
}

#[test]
fn a_crash_after_any_write_neither_doubles_a_request_nor_leaks_its_nodes() {
    for writes in (1..30).step_by(2) {
        let story = story_with(pool(&["general-4"]));
        story.kill_controller_after(writes);
        ask(&story, "train", 3);
        story.until("it is provisioned", || is(&story, "train", "Provisioned"));
        story.pass(60);
        assert_eq!((story.instances().len(), story.counters().launches), (3, 3), "after {writes} writes");
    }
    for writes in (1..16).step_by(2) {
        let story = story_with(pool(&["general-4", "compute-4"]));
        story.kill_controller_after(writes);
        ask_for_a_sold_out_node(&story);
        story.pass(4);
        story.delete(Kind::Request, "train");
        story.settle();
        assert_eq!(story.instances(), [""; 0], "after {writes} writes");
    }
}

#[test]
fn a_request_beyond_a_limit_gets_no_node_and_holds_up_no_later_one() {
    let story = story_with(merged(pool(&["general-4"]), json!({"spec": {"limits": {"cpu": "16"}}})));
    ask(&story, "a-large", 5);
    ask(&story, "b-small", 2);
    story.deploy(consumers("a-large", 1).selecting(keys::CAPACITY_TYPE, "spot"));
    story.until("the small one is provisioned", || is(&story, "b-small", "Provisioned"));
    assert_eq!((story.instances().len(), reason(&story, "a-large", "Provisioned")), (2, "CapacityIsNotFound".into()));
    story.until_event("FailedScheduling", "waits for ProvisioningRequest default/a-large");
}

#[test]
fn pods_that_come_before_their_request_is_provisioned_are_not_bought_twice() {
    let story = story_with(pool(&["general-4"]));
    ask(&story, "train", 3);
    story.pass(8);
    story.run(consumers("train", 2));
    story.until("it is provisioned", || is(&story, "train", "Provisioned"));
    story.settle();
    assert_eq!(story.counters().launches, 3);
}

#[test]
fn two_checks_do_not_book_the_same_room_and_neither_launches() {
    let story = story_with(pool(&["general-4"]));
    story.run(Workload::new("filler", 1, 3_000));
    story.scale("filler", 0);
    story.pass(10);
    let check = |name| request(name, CheckCapacity, &[("job", 1)]);
    story.create(Kind::Request, check("first"));
    story.create(Kind::Request, check("second"));
    story.create(Kind::Request, merged(check("third"), json!({"spec": {"parameters": {"noRetry": "true"}}})));
    story.within(5, "the first has the room", || reason(&story, "first", "Provisioned") == "CapacityIsFound");
    story.within(5, "the second has not", || reason(&story, "second", "Provisioned") == "CapacityIsNotFound");
    story.restart_controller(|_| {});
    story.holds_for(500, "the second waits", || reason(&story, "second", "Provisioned") == "CapacityIsNotFound");
    story.within(120, "the second has it", || is(&story, "second", "Provisioned"));
    assert!(is(&story, "first", "BookingExpired") && is(&story, "third", "Failed"));
    assert_eq!(story.counters().launches, 1);
}

#[test]
fn no_move_sends_pods_into_booked_room() {
    let story = Story::half_empty(2, Workload::new("web", 2, 1_500));
    story.create(Kind::Template, template("job", 3_000));
    ask(&story, "train", 1);
    story.until("it is provisioned", || is(&story, "train", "Provisioned"));
    story.consolidate();
    story.holds_for(540, "nothing is evicted", || story.evicted().is_empty());
    story.settle();
    assert_eq!(story.instances().len(), 1);
}

#[test]
fn an_attempt_whose_nodes_never_become_ready_is_given_back() {
    let story = Story::with_pool_and(pool(&["general-4"]), |deployment| {
        (deployment.settings.registration_timeout, deployment.settings.initialization_timeout) =
            (Duration::from_mins(2), Duration::from_mins(1));
    });
    story.create(Kind::Template, template("job", 3_000));
    ask(&story, "train", 2);
    story.until("both boot", || story.instances().len() == 2);
    story.change(|world| world.cloud.boot_millis = 3_600_000..=3_600_000);
    story.delete(Kind::Claim, &story.names(Kind::Claim)[0]);
    story.within(240, "it is refused", || reason(&story, "train", "Provisioned") == "CapacityIsNotFound");
    story.within(50, "its nodes have gone", || story.all(Kind::Claim).is_empty());
}

#[test]
fn a_bad_request_is_told_so_at_once_and_one_of_another_class_is_left_alone() {
    let story = story_with(pool(&["general-4"]));
    ask(&story, "huge", 2_000_000_000);
    let lost = |name| request(name, AtomicScaleUp, &[("missing", 1)]);
    story.create(Kind::Request, lost("lost"));
    story.create(Kind::Request, merged(lost("brief"), json!({"spec": {"parameters": {"ValidUntilSeconds": "60"}}})));
    story
        .create(Kind::Request, merged(lost("other"), json!({"spec": {"provisioningClassName": "queued.example.com"}})));
    story.pass(3);
    assert_eq!(reason(&story, "huge", "Failed"), "FailedToCreatePods");
    assert_eq!(reason(&story, "lost", "Provisioned"), "FailedToCheckCapacity");
    story.settle();
    assert_eq!(reason(&story, "brief", "Failed"), "Expired");
    assert!(story.get(Kind::Request, "other")["status"].is_null() && story.instances().is_empty());

    story.create(Kind::Template, template("missing", 1_000));
    story.within(60, "it is provisioned", || is(&story, "lost", "Provisioned"));
}

#[test]
fn a_controller_that_ignores_requests_neither_reads_nor_serves_them() {
    let story = Story::with_pool_and(pool(&["general-4"]), |deployment| deployment.settings.serves_requests = false);
    story.create(Kind::Template, template("job", 3_000));
    ask(&story, "train", 3);
    story.run(consumers("train", 1));
    story.settle();
    assert_eq!((story.instances().len(), story.requests("GET provisioningrequests").len()), (1, 0));
    assert!(!is(&story, "train", "Accepted"));
}
