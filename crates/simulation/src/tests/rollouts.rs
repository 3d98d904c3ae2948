//! Drift starts with one node, and pauses if new nodes or their pods fail.

use serde_json::{Value, json};
use tenon_api::rollout::{CONDITION, REQUEST, STATE, TAINT};
use tenon_manifests::ImageFlaw::{self, NodesNeverReady, PodsNeverReady};

use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::{Startup, Workload};
use crate::story::{Story, merged, pool};

fn with_spec(spec: Value) -> Value {
    merged(
        merged(pool(&["compute-2"]), json!({"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}})),
        json!({"spec": spec}),
    )
}

/// So many nodes, each with one pod of `web`, and budgets that hold nothing back.
fn fleet(nodes: usize, spec: Value) -> Story {
    let story = Story::with_pool(with_spec(spec));
    story.run(Workload::new("web", nodes, 1_200));
    story.pass(60);
    story
}

fn publish(story: &Story, flaw: Option<ImageFlaw>) {
    story.change(|world| world.cloud.publish_image(flaw));
}

fn condition(story: &Story) -> Value {
    story.get(Kind::Pool, "main").condition(CONDITION).clone()
}

#[track_caller]
fn until_paused(story: &Story, reason: &str) -> String {
    story.until("the rollout is paused", || condition(story)["status"] == "True");
    assert_eq!(condition(story)["reason"], reason);
    text(&condition(story)["message"]).into()
}

/// The instances that run the image with this number.
fn on_image(story: &Story, image: usize) -> usize {
    story.read(|world| world.cloud.running().filter(|it| it.instance.image_id == format!("image-{image}")).count())
}

fn ready(story: &Story, app: &str) -> usize {
    story.pods_where(|pod| pod.app == app && pod.is_ready && !pod.is_deleting).len()
}

fn closed(story: &Story) -> Vec<String> {
    story.names_where(Kind::Node, |node| node.has_taint(TAINT) && !node.is_deleting())
}

#[test]
fn a_good_image_replaces_one_node_and_then_twice_as_many_at_each_step() {
    let story = fleet(7, json!({}));
    publish(&story, None);
    story.until("all are replaced", || on_image(&story, 1) == 0);
    // The launches of one step come together, and a boot takes 20 s.
    let launches: Vec<_> = story.requests("POST nodeclaims").into_iter().skip(7).map(|it| it.at.as_secs()).collect();
    let steps: Vec<_> = launches.chunk_by(|a, b| b - a < 20).map(<[_]>::len).collect();
    assert!(steps[..2] == [1, 2] && steps.len() == 3, "{launches:?}");
    story.settle();
    assert_eq!((story.get(Kind::Pool, "main").annotation(STATE), condition(&story)), ("", Value::Null));
    assert_eq!(["RolloutStarted", "CanaryProven", "RolloutCompleted"].map(|it| story.events(it).len()), [1; 3]);
}

#[test]
fn an_image_whose_pods_fail_costs_one_node_and_the_pause_outlasts_a_restart_until_a_rollback() {
    let story = fleet(4, json!({"disruption": {"consolidateAfter": "0s"}}));
    publish(&story, Some(PodsNeverReady));
    story.until("a pod is on the canary", || !story.pods_on("i-5").is_empty());
    story.deploy(Workload::new("early", 1, 1_200));
    story.within(60, "a scale-up before the verdict has a working node", || ready(&story, "early") == 1);
    let message = until_paused(&story, "PodsNotReady");
    assert!(message.contains("i-5") && message.contains("Other launches use image-1"), "{message}");
    story.within(90, "the moved pod is Ready again", || ready(&story, "web") == 4);
    assert!(story.get(Kind::Pool, "main").is("Ready") && story.has_event("RolloutPaused", "i-5"));

    story.restart_controller(|_| {});
    story.scale("web", 7);
    story.within(120, "the scale-up has working nodes", || ready(&story, "web") == 7);
    story.pass(600);
    let writes = story.counters().writes;
    story.holds_for(3600, "the canary is kept, closed and alone", || {
        on_image(&story, 2) == 1 && closed(&story) == ["i-5"]
    });
    assert_eq!(
        (story.counters().writes, story.metric("tenon_rollout_paused", &[("reason", "PodsNotReady")])),
        (writes, 1.0)
    );

    let evictions = story.evicted().len();
    story.change(|world| world.cloud.image = 1);
    story.within(120, "the rollback ends the pause", || on_image(&story, 2) == 0 && condition(&story).is_null());
    assert_eq!((story.evicted().len(), story.metric("tenon_rollout_paused", &[])), (evictions, 0.0));
}

#[test]
fn a_later_image_is_a_new_rollout_that_falls_back_to_the_same_good_one() {
    let story = fleet(3, json!({}));
    publish(&story, Some(PodsNeverReady));
    until_paused(&story, "PodsNotReady");
    publish(&story, Some(NodesNeverReady));
    story.within(5, "the pause is over", || condition(&story)["status"] == "False");
    assert!(until_paused(&story, "NodesNotStarted").contains("Other launches use image-1"));
    publish(&story, None);
    story.until("all are replaced", || story.instances().len() == on_image(&story, 4) && ready(&story, "web") == 3);
}

#[test]
fn a_resumed_rollout_tries_a_new_canary_and_an_operator_can_pause_one() {
    let story = fleet(3, json!({}));
    publish(&story, Some(PodsNeverReady));
    until_paused(&story, "PodsNotReady");
    story.within(90, "the moved pod is Ready again", || ready(&story, "web") == 3);
    story.change(|world| world.cloud.flaws.clear());
    story.annotate(Kind::Pool, "main", REQUEST, "resume");
    story.until_event("CanaryProven", "");
    assert!(!story.has_instance("i-4") && story.get(Kind::Pool, "main").annotation(REQUEST).is_empty());

    story.annotate(Kind::Pool, "main", REQUEST, "pause");
    until_paused(&story, "Requested");
    story.holds_for(600, "the other nodes stay", || on_image(&story, 1) == 2 && closed(&story).is_empty());
    story.settle();
}

#[test]
fn pods_that_fail_after_an_operator_has_paused_are_brought_back_too() {
    let story = fleet(2, json!({}));
    publish(&story, Some(PodsNeverReady));
    story.until("a pod is on the canary", || !story.pods_on("i-3").is_empty());
    story.annotate(Kind::Pool, "main", REQUEST, "pause");
    until_paused(&story, "Requested");
    story.within(400, "the moved pod is Ready again", || ready(&story, "web") == 2);
    assert_eq!((&condition(&story)["reason"], closed(&story)), (&json!("PodsNotReady"), vec!["i-3".into()]));
}

#[test]
fn an_edit_whose_pods_fail_pauses_too_and_its_pods_go_back() {
    let story = fleet(3, json!({}));
    // An edit that is not of the image has none to fall back to.
    story.change(|world| {
        world.cloud.drift_reason = "NodeClassDrift";
        world.cloud.publish_image(Some(PodsNeverReady));
    });
    assert!(!until_paused(&story, "PodsNotReady").contains("Other launches"));
    story.within(90, "the moved pod is Ready again", || ready(&story, "web") == 3);
    story.holds_for(900, "no more is launched", || story.counters().launches == 4);
}

#[test]
fn a_static_pool_keeps_its_old_node_and_gives_up_the_canary() {
    let story = Story::with_pool(with_spec(json!({"replicas": 2})));
    story.run(Workload::new("web", 2, 1_200));
    publish(&story, Some(PodsNeverReady));
    until_paused(&story, "PodsNotReady");
    story.within(120, "service is back", || story.instances() == ["i-1", "i-2"] && ready(&story, "web") == 2);
    story.holds_for(900, "no more is launched", || story.counters().launches == 3);
}

#[test]
fn a_pool_of_one_that_terminates_first_gets_its_good_image_back() {
    let story = Story::with_pool_and(with_spec(json!({"replicas": 1, "limits": {"nodes": "1"}})), |deployment| {
        deployment.settings.disruption.terminate_first = vec![tenon_model::disruption::DisruptionReason::Drifted];
    });
    story.run(Workload::new("web", 1, 1_200));
    publish(&story, Some(PodsNeverReady));
    until_paused(&story, "PodsNotReady");
    story.within(180, "service is back", || ready(&story, "web") == 1);
    assert_eq!((story.instances(), on_image(&story, 1)), (vec!["i-3".into()], 1));
}

#[test]
fn nodes_with_only_daemons_prove_an_image_by_those() {
    for flaw in [None, Some(PodsNeverReady)] {
        let story = Story::with_pool(with_spec(json!({"replicas": 4})));
        story.deploy(Workload::daemon_set("agent"));
        story.until_running("agent", 4);
        publish(&story, flaw);
        if flaw.is_some() {
            until_paused(&story, "PodsNotReady");
            story.within(120, "all have the good image", || on_image(&story, 1) == 4 && on_image(&story, 2) == 0);
            assert_eq!(story.counters().launches, 6);
        } else {
            story.within(200, "all are replaced", || on_image(&story, 1) == 0);
        }
    }
}

#[test]
fn where_budgets_allow_no_drift_one_launch_is_the_canary() {
    for (flaw, launched) in [(None, 3), (Some(PodsNeverReady), 1)] {
        let story = fleet(2, json!({"disruption": {"budgets": [{"nodes": "0"}]}}));
        publish(&story, flaw);
        story.pass(90);
        story.scale("web", 5);
        story.until("the scale-up is served", || ready(&story, "web") == 5);
        assert_eq!(on_image(&story, 2), 1);
        story.pass(30);
        story.scale("web", 7);
        story.within(120, "the next is served", || ready(&story, "web") == 7);
        assert_eq!((on_image(&story, 2), condition(&story)["status"] == "True"), (launched, flaw.is_some()));
    }
}

#[test]
fn empty_nodes_go_together_and_prove_nothing() {
    let story = fleet(6, json!({}));
    story.scale("web", 3);
    story.pass(120);
    publish(&story, Some(PodsNeverReady));
    story.within(15, "the empty nodes are gone", || on_image(&story, 1) == 3);
    until_paused(&story, "PodsNotReady");
    assert_eq!((on_image(&story, 2), story.counters().launches), (1, 7));
}

#[test]
fn neither_a_shortage_nor_a_pod_that_was_never_ready_pauses_a_rollout() {
    let story = fleet(3, json!({}));
    story.run(Workload { startup: Startup::NeverReady, ..Workload::new("broken", 3, 100).one_per_node() });
    story.change(|world| world.cloud.sold_out.push("compute-2".into()));
    publish(&story, None);
    story.pass(1800);
    story.change(|world| world.cloud.restock());
    story.until("all are replaced", || on_image(&story, 1) == 0 && condition(&story).is_null());
    assert_eq!(story.events("RolloutPaused"), [""; 0]);
}

#[test]
fn a_state_that_cannot_be_read_is_a_pause_until_it_is_resumed() {
    let story = fleet(2, json!({}));
    story.annotate(Kind::Pool, "main", STATE, r#"{"version": 9}"#);
    publish(&story, None);
    assert!(until_paused(&story, "StateUnreadable").contains("it has version 9"));
    story.scale("web", 3);
    story.holds_for(600, "nothing gets the new image", || on_image(&story, 2) == 0);
    assert_eq!((story.events("RolloutPaused").len(), on_image(&story, 1)), (1, 3));
    story.settle();
}

#[test]
fn pods_that_always_start_slowly_do_not_pause_a_good_image() {
    // In a move, and on a canary that a scale-up launches.
    for (budget, replicas) in [("100%", 2), ("0", 3)] {
        let story = Story::with_pool(with_spec(json!({"disruption": {"budgets": [{"nodes": budget}]}})));
        story.run(Workload::new("web", 2, 1_200).starting_in(720));
        story.pass(780);
        publish(&story, None);
        story.pass(90);
        story.scale("web", replicas);
        story.until_event("CanaryProven", "");
        assert_eq!([story.events("RolloutPaused"), story.events("DisruptionFailed")].concat(), [""; 0]);
    }
}

#[test]
fn an_image_that_breaks_only_a_daemon_costs_one_node() {
    let story = Story::with_pool(with_spec(json!({})));
    story.deploy(Workload::daemon_set("agent"));
    story.run(Workload::new("web", 3, 1_200));
    story.pass(60);
    story.edit_workload("agent", |agent| Workload { startup: Startup::NeverReady, ..agent });
    publish(&story, None);
    assert!(until_paused(&story, "PodsNotReady").contains("agent"));
    assert_eq!((on_image(&story, 2), ready(&story, "web")), (1, 3));
}

#[test]
fn a_canary_whose_pods_have_never_run_elsewhere_is_not_followed_by_another() {
    let story = fleet(2, json!({"disruption": {"budgets": [{"nodes": "0"}]}}));
    publish(&story, Some(PodsNeverReady));
    story.pass(90);
    story.run(Workload::new("first", 1, 1_200));
    story.pass(900);
    story.deploy(Workload::new("second", 1, 1_200));
    story.within(120, "the next launch works", || ready(&story, "second") == 1);
    assert_eq!(on_image(&story, 2), 1);
}

#[test]
fn a_pause_leaves_the_proven_nodes_of_a_static_pool_open() {
    let story = Story::with_pool(with_spec(json!({"replicas": 2})));
    story.run(Workload::new("web", 2, 1_200));
    publish(&story, None);
    story.until_event("CanaryProven", "");
    story.edit_workload("web", |web| Workload { startup: Startup::NeverReady, ..web });
    until_paused(&story, "PodsNotReady");
    story.pass(120);
    story.deploy(Workload::new("other", 2, 100).one_per_node());
    story.within(120, "both nodes take pods", || ready(&story, "other") == 2);
}

#[test]
fn proven_nodes_are_opened_again_for_pods_that_a_limit_keeps_waiting() {
    let story = fleet(2, json!({"limits": {"cpu": "6"}}));
    publish(&story, None);
    story.until_event("CanaryProven", "");
    story.edit_workload("web", |web| Workload { startup: Startup::NeverReady, ..web });
    until_paused(&story, "PodsNotReady");
    story.deploy(Workload::new("other", 3, 100).one_per_node());
    story.within(900, "all three nodes take pods", || ready(&story, "other") == 3);
}
