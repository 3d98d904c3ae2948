//! A controller takes over from version 0.1.0 in the middle of a move.
//!
//! `upgrade.jsonl` has what that version wrote in the simulation, and is never to be written anew. For each kind of
//! move it has a line with the workloads. Then come, for each stage, the objects that have changed or gone, and a line
//! with the instances. The pool `main` has the move, and the pool `batch` has two Nodes that are held.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_cloudprovider::Instance;
use tenon_cluster::HOLD_TAINT;
use tenon_model::{HoldMode, keys};
use tokio::time::Instant;

use crate::engine::cloud::Machine;
use crate::engine::object::{Object, items, text};
use crate::engine::replicas::Deployment;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::engine::world::World;
use crate::story::Story;

#[derive(Clone, Default)]
struct Capture {
    workloads: Value,
    objects: BTreeMap<(Kind, String), Value>,
    stage: Value,
}

fn captures(kind_of_move: &str) -> Vec<Capture> {
    let lines = include_str!("upgrade.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut lines = lines.skip_while(|line| line["move"] != kind_of_move);
    let mut now = Capture { workloads: lines.next().unwrap()["workloads"].take(), ..Capture::default() };
    let mut captures = Vec::new();
    for mut line in lines.take_while(|line| line["move"].is_null()) {
        match Kind::named(text(&line["resource"])).map(|kind| (kind, text(&line["name"]).to_owned())) {
            Some(key) if line["object"].is_null() => _ = now.objects.remove(&key),
            Some(key) => _ = now.objects.insert(key, line["object"].take()),
            None => captures.push(Capture { stage: line, ..now.clone() }),
        }
    }
    captures
}

/// An instance that has no Node yet gets it in 20 s, and one whose Node is not Ready is so in 25 s.
fn machine(world: &World, captured: &Value) -> Machine {
    let (id, claim) = (text(&captured["id"]), world.store.get(Kind::Claim, text(&captured["claim"])).unwrap());
    let labelled = json!({"metadata": {"labels": captured["labels"]}});
    let (kind, offering) = world.cloud.offering_of(&labelled).unwrap();
    let (node, after) = (world.store.get(Kind::Node, id), |seconds| Instant::now() + Duration::from_secs(seconds));
    let unregistered = json!({"key": keys::UNREGISTERED_TAINT, "effect": "NoExecute"});
    let instance = Instance {
        provider_id: id.into(),
        claim: Some(claim.name().into()),
        token: Some(text(&captured["token"]).into()),
        image_id: world.cloud.image_id(),
        labels: kind.node_labels(offering),
        annotations: BTreeMap::new(),
        capacity: kind.capacity.clone(),
        allocatable: kind.allocatable.clone(),
        launched_at: text(&claim["metadata"]["creationTimestamp"]).parse().unwrap(),
        terminating: false,
    };
    Machine {
        place: captured["place"].as_u64().unwrap() as usize,
        user_data: json!({"labels": claim["metadata"]["labels"], "taints": [unregistered]}),
        registers_at: node.is_none().then(|| after(20)),
        ready_at: Some(after(if node.is_some_and(|node| node.is("Ready")) { 0 } else { 25 })),
        ..Machine::running(instance, claim.uid(), Some((kind, offering)))
    }
}

fn restore(Capture { workloads, objects, stage }: &Capture) -> Story {
    let story = Story::empty();
    story.pass_time(Duration::from_millis(stage["millis"].as_u64().unwrap()));
    story.change(|world| {
        world.note(format_args!("user: upgrades when {}", stage["stage"]));
        world.store.version = stage["version"].as_u64().unwrap();
        objects.iter().for_each(|((kind, _), object)| _ = world.store.restore(*kind, object.clone()));
        for it in items(workloads) {
            let workload = Workload::new(text(&it["name"]), it["replicas"].as_u64().unwrap() as usize, 0);
            world.workloads.push(Workload { template: it["template"].clone(), ..workload });
        }
        for captured in items(&stage["instances"]) {
            world.cloud.add(machine(world, captured));
            world.counters.launches += 1;
        }
    });
    story
}

/// `launches` counts from the cluster's beginning. `evictions` is the number of pods that the move's source began with.
fn upgrade_at_each_stage(kind_of_move: &str, stages: usize, (launches, evictions): (usize, usize), last_type: &str) {
    let captures = captures(kind_of_move);
    assert_eq!(captures.len(), stages);
    for capture in captures {
        let story = restore(&capture);
        let in_pool = |kind, pool: &str| story.names_where(kind, |it| it.label(keys::NODE_POOL) == pool);
        let bystanders = in_pool(Kind::Claim, "batch");
        assert_eq!(story.names_where(Kind::Node, |node| node.has_taint(HOLD_TAINT)).len(), 2);

        story.start_controller(|deployment| *deployment = Deployment::new(HoldMode::Auto));
        story.settle();
        let [node] = &in_pool(Kind::Node, "main")[..] else { panic!("the move has not been finished") };
        assert_eq!(story.get(Kind::Node, node).label(keys::INSTANCE_TYPE), last_type);
        assert_eq!((in_pool(Kind::Claim, "batch"), story.counters().launches), (bystanders, launches));
        assert!(story.counters().evictions <= evictions, "{:?}", story.evicted());
        assert!(story.all(Kind::Node).iter().all(|node| node.taints().is_empty()));
        assert!(story.all(Kind::Claim).iter().all(|claim| !claim.is("Drifted")));
        for workload in items(&capture.workloads) {
            assert_eq!(workload["replicas"], story.running(text(&workload["name"])));
        }
    }
}

#[test]
fn an_upgrade_finishes_the_removal_of_an_empty_node_and_touches_no_other() {
    upgrade_at_each_stage("empty", 3, (4, 0), "general-4");
}

#[test]
fn an_upgrade_finishes_a_move_that_only_deletes_and_touches_no_other_node() {
    upgrade_at_each_stage("delete", 6, (4, 7), "general-4");
}

#[test]
fn an_upgrade_finishes_a_move_to_a_cheaper_node_and_touches_no_other() {
    upgrade_at_each_stage("replace", 11, (4, 7), "general-2");
}

#[test]
fn an_upgrade_finishes_the_replacement_of_a_drifted_node_and_touches_no_other() {
    upgrade_at_each_stage("drift", 11, (4, 7), "general-4");
}
