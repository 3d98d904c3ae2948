//! CapacityBuffers.

use http::StatusCode;
use serde_json::{Value, json};
use tenon_model::{HoldMode, keys};

use crate::engine::injector::Interception;
use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::seeds::demand::{buffer, template};
use crate::seeds::scenario::FIRST_DEMAND_SEED;
use crate::story::{Story, merged, pool};
use crate::{Trace, run};

const SEEDS: u64 = 30;

fn story_with(pool: Value) -> Story {
    Story::with_pool_and(pool, |deployment| deployment.settings.serves_buffers = true)
}

fn keep_room(story: &Story, replicas: usize, millicores: i64) {
    story.create(Kind::Template, template("spare", millicores));
    story.create(Kind::Buffer, buffer("spare", replicas));
}

fn until_ready(story: &Story, pods: usize) {
    let ready = || story.metric("tenon_capacity_buffer_pods", &[("state", "ready")]);
    story.within(120, "the buffer is ready", || ready() == pods as f64);
}

fn reason(story: &Story, name: &str, condition: &str) -> String {
    text(&story.get(Kind::Buffer, name).condition(condition)["reason"]).into()
}

fn types(story: &Story) -> Vec<String> {
    story.all(Kind::Node).iter().map(|node| node.label(keys::INSTANCE_TYPE).to_owned()).collect()
}

#[test]
fn seeds_with_buffers_and_requests_keep_every_rule() {
    let (mut granted, mut broken) = (0, Vec::new());
    for seed in FIRST_DEMAND_SEED..FIRST_DEMAND_SEED + SEEDS {
        let outcome = run(seed, Trace::Kept).unwrap();
        broken.extend(outcome.verdict.err().map(|violation| (seed, violation)));
        granted += u64::from(outcome.trace.iter().any(|line| line.contains("CapacityIsProvisioned")));
    }
    assert_eq!(broken, [], "`make soak SEED=N` replays one");
    assert!(granted >= SEEDS / 3, "only {granted} seeds had a request provisioned");
}

#[test]
fn a_burst_takes_a_buffers_room_at_once_and_the_buffer_refills_and_frees_its_nodes_when_it_goes() {
    for hold in [HoldMode::Off, HoldMode::Auto] {
        let story = Story::with_pool_and(pool(&["general-4"]), |it| {
            (it.settings.serves_buffers, it.settings.scheduling.hold) = (true, hold);
        });
        story.consolidate();
        keep_room(&story, 2, 3_000);
        until_ready(&story, 2);
        story.settle();
        assert_eq!((story.instances().len(), story.counters().launches), (2, 2));
        let status = &story.get(Kind::Buffer, "spare")["status"];
        assert_eq!((&status["replicas"], &status["podTemplateRef"]["name"]), (&json!(2), &json!("spare")));
        assert_eq!(reason(&story, "spare", "Provisioning"), "FitsExistingCapacity");

        story.deploy(Workload::new("web", 2, 3_000));
        story.within(5, "the burst runs", || story.running("web") == 2);
        story.within(15, "the buffer is bought again", || story.instances().len() == 4);
        until_ready(&story, 2);
        story.delete(Kind::Buffer, "spare");
        story.settle();
        assert_eq!((story.instances().len(), story.counters().launches, story.evicted().len()), (2, 4, 0));
    }
}

#[test]
fn a_restart_neither_buys_a_tight_packing_again_nor_removes_it() {
    let story = story_with(pool(&["general-4"]));
    story.consolidate();
    for (name, replicas, millicores) in [("large", 3, 1_900), ("medium", 3, 1_100), ("small", 3, 800)] {
        story.create(Kind::Template, template(name, millicores));
        story.create(Kind::Buffer, buffer(name, replicas));
    }
    story.until("they boot", || !story.instances().is_empty());
    story.restart_controller(|_| {});
    until_ready(&story, 9);
    let before = story.instances();
    story.restart_controller(|_| {});
    story.settle();
    assert_eq!((story.instances(), story.counters().launches), (before.clone(), before.len()));
}

#[test]
fn consolidation_buys_a_buffers_room_cheaper_before_it_removes_the_dear_node() {
    let story = story_with(pool(&["compute-8"]));
    keep_room(&story, 1, 1_500);
    until_ready(&story, 1);
    story.allow_types(&["general-2", "compute-8"]);
    story.consolidate();
    story.until("the dear node has gone", || {
        assert!(story.all(Kind::Claim).iter().any(|claim| claim.is("Initialized") && !claim.is_deleting()));
        types(&story) == ["general-2"]
    });
    story.settle();
    assert_eq!(story.counters().launches, 2);
}

#[test]
fn no_move_sends_pods_into_a_buffers_room_only_to_buy_it_again() {
    let story = story_with(pool(&["general-4"]));
    story.half_fill(2, Workload::new("web", 2, 1_500));
    keep_room(&story, 1, 3_500);
    until_ready(&story, 1);
    story.consolidate();
    story.settle();
    // Only a merge onto a new node leaves the buffer its room. A deletion would end with three nodes again.
    assert_eq!((story.counters().launches, story.instances().len()), (4, 2));
}

#[test]
fn a_share_follows_its_workload_down_to_none() {
    let story = story_with(pool(&["general-4"]));
    story.consolidate();
    story.run(Workload::new("web", 4, 3_000).owned_by(Owner::Deployment));
    let spec = json!({
        "podTemplateRef": null, "replicas": null, "percentage": 30, "limits": {"cpu": "100"},
        "scalableRef": {"kind": "Deployment", "name": "web"},
    });
    story.create(Kind::Buffer, merged(buffer("spare", 0), json!({"metadata": {"namespace": "web"}, "spec": spec})));
    for (replicas, spare) in [(4, 2), (1, 1), (0, 0)] {
        story.scale("web", replicas);
        story.settle();
        assert_eq!(story.get(Kind::Buffer, "spare")["status"]["replicas"], spare);
        assert_eq!(story.instances().len(), replicas + spare);
    }
    assert_eq!(reason(&story, "spare", "Provisioning"), "BufferEmpty");
}

#[test]
fn a_buffer_gives_its_share_of_a_limit_to_a_pod_that_cannot_use_its_node() {
    let story = story_with(merged(pool(&["general-4", "compute-4"]), json!({"spec": {"limits": {"cpu": "12"}}})));
    story.consolidate();
    keep_room(&story, 3, 3_000);
    until_ready(&story, 3);
    story.run(Workload::new("web", 1, 3_000).selecting(keys::INSTANCE_TYPE, "general-4"));
    story.settle();
    assert_eq!((story.instances().len(), story.counters().launches), (3, 4));
    assert_eq!(reason(&story, "spare", "Provisioning"), "RequiresNewCapacity");
}

#[test]
fn a_buffer_does_not_take_its_room_back_while_the_pod_that_it_gave_way_to_waits_for_a_sold_out_type() {
    let story = story_with(merged(pool(&["general-4", "compute-4"]), json!({"spec": {"limits": {"cpu": "12"}}})));
    story.consolidate();
    keep_room(&story, 3, 3_000);
    until_ready(&story, 3);
    story.change(|world| world.cloud.sold_out.push("general-4".into()));
    story.deploy(Workload::new("web", 1, 3_000).selecting(keys::INSTANCE_TYPE, "general-4"));
    story.until("the buffer has given way", || story.instances().len() == 2);
    let kept = story.instances();
    story.holds_for(1800, "it buys nothing and gives up no more", || story.instances() == kept);
    assert!(text(&story.get(Kind::Buffer, "spare").condition("Provisioning")["message"]).contains("2 of 3 pods"));

    story.scale("web", 0);
    until_ready(&story, 3);
}

#[test]
fn a_quota_bounds_a_buffer_and_one_that_cannot_be_listed_allows_none() {
    let story = Story::empty();
    story.create(Kind::Pool, pool(&["general-4"]));
    let (metadata, spec) = (json!({"name": "team", "namespace": "default"}), json!({"hard": {"requests.cpu": "7"}}));
    story.create(
        Kind::ResourceQuota,
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}),
    );
    story.intercept(|call, _| {
        (call.kind() == Some(Kind::ResourceQuota)).then_some(Interception::Refused(StatusCode::FORBIDDEN))
    });
    keep_room(&story, 2_000_000_000, 3_000);
    story.start_controller(|deployment| deployment.settings.serves_buffers = true);
    story.run(Workload::new("web", 1, 3_000));
    let buffer = story.get(Kind::Buffer, "spare");
    assert!(text(&buffer.condition("ReadyForProvisioning")["message"]).contains("may not list ResourceQuotas"));
    assert_eq!(story.instances().len(), 1);

    story.settle();
    assert!(story.get(Kind::Buffer, "spare").is("LimitedByQuotas"));
    assert_eq!(story.instances().len(), 3);
}

#[test]
fn a_bad_buffer_is_told_so_at_once_and_harms_nothing_else() {
    let story = story_with(pool(&["general-4"]));
    story.pass(10);
    story.create(Kind::Buffer, buffer("lost", 1));
    story.create(Kind::Template, template("huge", 100));
    story.create(Kind::Buffer, buffer("huge", 2_000_000_000));
    keep_room(&story, 1, 3_000);
    story.pass(3);
    let reasons = ["lost", "huge", "spare"].map(|name| reason(&story, name, "ReadyForProvisioning"));
    assert_eq!(reasons, ["PodTemplateNotFound", "ResolutionFailed", "Resolved"]);
    story.settle();
    assert_eq!(story.instances().len(), 1);
}

#[test]
fn launches_back_off_when_a_buffers_nodes_cannot_take_its_pods() {
    let story = story_with(pool(&["general-4"]));
    keep_room(&story, 1, 3_000);
    for _ in 0..300 {
        let taints = json!({"spec": {"taints": [{"key": "surprise", "effect": "NoSchedule"}]}});
        let ready = story
            .names_where(Kind::Node, |node| node.label(keys::INITIALIZED) == "true" && !node.has_taint("surprise"));
        ready.iter().for_each(|node| story.patch(Kind::Node, node, taints.clone()));
        story.pass(1);
    }
    assert!((2..=3).contains(&story.counters().launches), "{:?}", story.counters());
}

#[test]
fn without_the_gate_or_any_request_nothing_more_is_read_or_launched() {
    let story = Story::with_pool(pool(&["general-4"]));
    keep_room(&story, 1, 3_000);
    story.settle();
    assert_eq!((story.instances().len(), story.requests("GET podtemplates").len()), (0, 0));
}
