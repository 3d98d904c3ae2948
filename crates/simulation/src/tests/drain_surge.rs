//! The drain of a deleted node gives a sole replica that consents its successor first, as a move does.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;
use tenon_api::names::annotation::DRAIN_NOW;
use tenon_model::keys;

use super::surge::{
    edit_new_pods, is_moved_with_no_downtime, outlives_a_restart_after_any_write, replicas, scalings, until_surging,
    web,
};
use crate::engine::injector::Interception;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::{Startup, Workload};
use crate::story::{Story, merged, pool};

/// A node has room for one such pod.
fn large_web() -> Workload {
    Workload { template: Workload::new("web", 1, 1_500).template, ..web() }.surging()
}

fn running(workload: Workload) -> Story {
    let story = Story::with_pool(pool(&["general-2"]));
    story.run(workload);
    story.pass(60);
    story
}

fn deleted(workload: Workload) -> Story {
    let story = running(workload);
    story.delete(Kind::Node, "i-1");
    story
}

#[test]
fn an_expiry_or_a_deletion_takes_no_sole_replica_down_and_launches_one_node() {
    for workload in [large_web(), large_web().min_available(1)] {
        let spec = json!({"spec": {"template": {"spec": {"expireAfter": "20m"}}}});
        let expiring = Story::with_pool(merged(pool(&["general-2"]), spec));
        expiring.run(workload.clone());
        expiring.pass(19 * 60);
        let is_moved = |story: Story| {
            assert_eq!(story.fewest_ready_until("web", "the node has gone", || !story.has_instance("i-1")), 1);
            story.pass(60);
            assert_eq!((scalings(&story), story.evicted().len(), story.counters().launches), (vec![2, 1], 1, 2));
        };
        is_moved(expiring);
        is_moved(deleted(workload));
    }
}

#[test]
fn the_surge_of_a_drain_outlives_a_restart_after_any_write() {
    outlives_a_restart_after_any_write(|| deleted(large_web().min_available(1)));
}

#[test]
fn a_second_replica_that_became_ready_while_the_drain_stood_still_is_not_given_up() {
    let story = deleted(web().min_available(1));
    until_surging(&story);
    // No drain goes on while the CRDs cannot be read.
    story.intercept(|call, _| {
        (call.kind() == Some(Kind::Crd)).then_some(Interception::Refused(StatusCode::SERVICE_UNAVAILABLE))
    });
    story.until("two are Ready", || story.ready("web") == 2);
    story.pass(20 * 60);
    assert_eq!(story.evicted(), [""; 0]);
    story.intercept(|_, _| None);
    story.kill_controller();
    is_moved_with_no_downtime(&story);
    assert_eq!(story.events("CannotSurge"), [""; 0]);
}

#[test]
fn the_node_for_a_second_replica_that_must_be_in_another_zone_is_launched_there_at_an_expiry() {
    let term = json!({"topologyKey": keys::ZONE, "labelSelector": web().selector()});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let story =
        Story::with_pool(merged(pool(&["general-2"]), json!({"spec": {"template": {"spec": {"expireAfter": "20m"}}}})));
    story.run(web().spec(apart));
    let mut requirements = crate::story::requirements(&["general-2"]);
    requirements[1]["values"] = json!(["fake-1a", "fake-1b"]);
    story.edit_pool(json!({"template": {"spec": {"requirements": requirements}}}));
    story.pass(19 * 60);
    assert_eq!(story.fewest_ready_until("web", "the node has gone", || !story.has_instance("i-1")), 1);
    assert_eq!((story.node_of("web").label(keys::ZONE), story.counters().launches), ("fake-1b", 2));
}

#[test]
fn the_node_goes_in_the_end_though_the_second_replica_never_serves() {
    let story = running(web());
    edit_new_pods(&story, |set| Workload { startup: Startup::NeverReady, ..set });
    story.delete(Kind::Node, "i-1");
    story.holds_for(3 * 60, "it stays up", || story.ready("web") == 1);
    story.until("the node has gone", || !story.has_instance("i-1"));
    assert_eq!((scalings(&story), replicas(&story)), (vec![2, 1], 1));
    assert!(story.has_event("CannotSurge", "has not been available"));
}

#[test]
fn a_pod_that_was_pending_for_long_does_not_make_the_drain_wait_as_long_for_one_that_is_pending_too() {
    let story = Story::with_pool(merged(pool(&["general-2"]), json!({"spec": {"limits": {"nodes": "0"}}})));
    story.deploy(large_web());
    story.pass(40 * 60);
    story.edit_pool(json!({"limits": {"nodes": "1"}}));
    story.until("it is Ready", || story.ready("web") == 1);
    story.edit_pool(json!({"limits": {"nodes": "0"}}));
    story.delete(Kind::Node, "i-1");
    story.within(5 * 60, "it is evicted", || story.evicted().len() == 1);
}

#[test]
fn a_drain_does_not_wait_for_a_second_replica_that_no_node_can_be_launched_for() {
    let story = running(web());
    story.delete(Kind::Pool, "main");
    story.within(120, "the node has gone", || !story.has_instance("i-1"));
    assert_eq!(replicas(&story), 1);
}

#[test]
fn a_drain_does_not_fight_a_tool_that_sets_the_count_back_even_after_a_restart() {
    let story = deleted(web().min_available(1));
    until_surging(&story);
    story.scale("web", 1);
    story.until_event("CannotSurge", "someone else");
    story.kill_controller();
    story.pass(60 * 60);
    assert_eq!((scalings(&story), story.evicted()), (vec![2], vec![]));
}

#[test]
fn an_interruption_does_not_wait_for_a_surge() {
    for has_begun in [false, true] {
        let story = running(web().starting_in(300));
        story.pass(300);
        let claim = story.claim_of("i-1").name().to_owned();
        if has_begun {
            story.delete(Kind::Claim, &claim);
            until_surging(&story);
        }
        story.annotate(Kind::Claim, &claim, DRAIN_NOW, "true");
        story.delete(Kind::Claim, &claim);
        story.within(5, "it is evicted", || story.evicted().len() == 1);
        story.until("the node has gone", || !story.has_instance("i-1"));
        assert_eq!(scalings(&story), if has_begun { vec![2, 1] } else { vec![] });
    }
}

#[test]
fn the_count_is_restored_if_the_pod_is_protected_in_the_middle_of_its_surge() {
    let story = deleted(web());
    let first = story.pods("web");
    until_surging(&story);
    story.annotate(Kind::Pod, &first[0], "karpenter.sh/do-not-disrupt", "true");
    story.pass(60);
    assert_eq!((scalings(&story), story.pods("web")), (vec![2, 1], first));
}

#[test]
fn the_count_is_restored_if_the_machine_dies_in_the_middle_of_a_surge() {
    let story = deleted(web());
    until_surging(&story);
    story.change(|world| world.cloud.shut_down("i-1", Duration::ZERO));
    story.settle();
    assert_eq!((replicas(&story), story.ready("web")), (1, 1));
}

#[test]
fn a_deployment_that_may_not_be_scaled_back_is_told_so() {
    let story = deleted(web());
    until_surging(&story);
    story.intercept(|call, _| {
        (call.kind() == Some(Kind::Deployment)).then_some(Interception::Refused(StatusCode::FORBIDDEN))
    });
    story.until_event("CannotScaleBack", "replicas");
    story.until("the node has gone", || !story.has_instance("i-1"));
    story.scale("web", 1);
}
