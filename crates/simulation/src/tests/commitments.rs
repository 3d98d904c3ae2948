//! Launches, moves and statuses under commitments. A general-4 lists at $0.184 an hour.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tenon_cluster::MOVE;
use tenon_model::{Price, keys};

use crate::engine::billing::Billing;
use crate::engine::history::Step;
use crate::engine::injector::Interception;
use crate::engine::object::{Object, stamp};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::seeds::commitments::commitment;
use crate::seeds::scenario::FIRST_COMMITMENT_SEED;
use crate::story::{Story, merged, pool};
use crate::{Violation, soak};

const SEEDS: u64 = 30;
const WRITES: &str = "PATCH commitments";

/// A pool of general-4 that may use spot.
fn story() -> Story {
    let mut pool = pool(&["general-4"]);
    pool["spec"]["template"]["spec"]["requirements"][0]["values"] = json!(["on-demand", "spot"]);
    pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "100%"}]);
    Story::with_pool(pool)
}

/// A plan that covers so many nodes.
fn plan(nodes: u32) -> Value {
    let dollars = format!("{:.3}", 0.092 * f64::from(nodes));
    commitment("plan", json!({"type": "ComputeSavingsPlan", "dollarsPerHour": dollars, "discount": "50%"}))
}

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 3_000)
}

/// The Nodes on demand, and those on spot.
fn fleet(story: &Story) -> [usize; 2] {
    ["on-demand", "spot"].map(|kind| story.names_where(Kind::Node, |it| it.label(keys::CAPACITY_TYPE) == kind).len())
}

fn bill(story: &Story) -> Price {
    story.read(|world| Billing::default().bill(world, |_| None).total)
}

/// What is used and unused, and the reason of Ready.
fn status(story: &Story, name: &str) -> Value {
    let object = story.get(Kind::Commitment, name);
    json!([
        object["status"]["usedDollarsPerHour"],
        object["status"]["unusedDollarsPerHour"],
        object.condition("Ready")["reason"]
    ])
}

#[test]
fn launches_use_a_commitment_up_before_spot_and_the_fleet_then_rests_across_a_restart() {
    let story = story();
    story.create(Kind::Commitment, plan(3));
    story.within(30, "it is all unused", || status(&story, "plan") == json!(["0.0000", "0.2760", "Ready"]));
    story.consolidate();
    // Each pass must count the claims of those before it, launched or not.
    story.deploy(web(1));
    for replicas in 2..=5 {
        story.pass(3);
        story.scale("web", replicas);
    }
    story.settle();
    assert_eq!((fleet(&story), story.counters().launches, story.evicted()), ([3, 2], 5, vec![]));
    assert_eq!(status(&story, "plan"), json!(["0.2760", "0.0000", "Ready"]));

    let (instances, writes) = (story.instances(), story.requests(WRITES).len());
    story.restart_controller(|_| {});
    story.settle();
    assert_eq!((story.instances(), story.requests(WRITES).len()), (instances, writes));
}

#[test]
fn spot_nodes_move_onto_a_new_commitment_and_off_it_when_it_ends() {
    let story = story();
    story.run(web(3));
    story.consolidate();
    story.settle();
    let (on_spot, end) = (bill(&story), story.now() + Duration::from_hours(2));
    let at = story.read(|world| stamp(world.clock.now() + Duration::from_hours(2)));
    story.create(Kind::Commitment, merged(plan(2), json!({"spec": {"end": at}})));
    story.settle();
    assert_eq!((fleet(&story), story.evicted().len()), ([2, 1], 2));

    // Nothing but the time tells of the end, and a new leader must wait for it too.
    story.restart_controller(|_| {});
    story.pass_time(end - story.now() - Duration::from_secs(2));
    assert_eq!((fleet(&story), story.tainted_nodes()), ([2, 1], vec![]));
    story.within(30, "a move begins", || !story.tainted_nodes().is_empty());
    story.settle();
    assert_eq!((fleet(&story), story.evicted().len(), bill(&story)), ([0, 3], 4, on_spot));
    assert_eq!(status(&story, "plan"), json!([null, null, "Ended"]));
}

#[test]
fn only_the_nodes_beyond_a_lowered_share_move_to_spot() {
    let story = story();
    story.create(Kind::Commitment, plan(4));
    story.run(web(4));
    story.consolidate();
    story.until_event("Unconsolidatable", "Commitment plan pays for it");
    story.patch(Kind::Commitment, "plan", plan(2));
    story.settle();
    assert_eq!((fleet(&story), story.evicted().len()), ([2, 2], 2));
}

#[test]
fn a_status_follows_a_busy_cluster_at_a_bounded_rate() {
    let story = story();
    story.create(Kind::Commitment, plan(100));
    story.deploy(web(1));
    for replicas in 2..=40 {
        story.pass(5);
        story.scale("web", replicas);
    }
    story.until("all are counted", || status(&story, "plan")[0] == "3.6800");
    let (writes, most) = (story.requests(WRITES).len() as u64, 2 + story.now().as_secs() / 30);
    assert!((4..=most).contains(&writes), "{writes} writes, of {most} at most");
}

#[test]
fn a_bad_commitment_says_so_and_harms_nothing_else() {
    let story = story();
    let typo = json!({"type": "EC2InstanceSavingsPlan", "family": "generl", "dollarsPerHour": "1", "discount": "50%"});
    story.create(Kind::Commitment, commitment("typo", typo.clone()));
    story.create(Kind::Commitment, commitment("free", merged(typo, json!({"family": "general", "discount": "100%"}))));
    story.create(Kind::Commitment, plan(1));
    story.run(web(2));
    story.settle();
    assert_eq!(fleet(&story), [1, 1]);
    assert_eq!(
        [status(&story, "typo"), status(&story, "free")],
        [json!(["0.0000", "1.0000", "UnknownFamily"]), json!([null, null, "Invalid"])]
    );
    assert!(!story.get(Kind::Commitment, "typo").is("Ready"));
}

#[test]
fn the_rule_fails_on_a_move_that_raises_the_bill() {
    let story = story();
    story.create(Kind::Commitment, plan(1));
    story.run(web(1));
    let (source, mut replacement) = (story.claim_of("i-1"), story.claim_of("i-1"));
    story.intercept(|call, _| (!call.is_watch()).then_some(Interception::Hangs));
    story.pass(200);

    // A rogue swaps the covered node for a spot one.
    let record = json!({"id": "1", "reason": "Underutilized", "replacements": ["other"]}).to_string();
    let path = format!("/apis/karpenter.sh/v1/nodeclaims/{}", source.name());
    story.request(Method::PATCH, &path, json!({"metadata": {"annotations": {MOVE: record}}})).unwrap();
    replacement["metadata"] = json!({"name": "other"});
    story.trial.simulation.change(|world| {
        let mut machine = world.cloud.machines.remove("i-1").unwrap();
        machine.instance.labels = machine.instance.labels.with([(keys::CAPACITY_TYPE, "spot")]);
        world.cloud.machines.insert("i-2".into(), machine);
        world.store.remove(Kind::Claim, source.name());
        world.store.create(Kind::Claim, replacement);
        world.publish(Step::Tick);
    });
    assert!(matches!(story.trial.pass(Duration::from_secs(1)), Err(Violation::BillRaised(..))));
}

#[test]
fn seeds_with_commitments_keep_every_rule() {
    let report = soak(FIRST_COMMITMENT_SEED..FIRST_COMMITMENT_SEED + SEEDS).unwrap();
    assert_eq!(report.failures, [], "`make soak SEED=N` replays one");
}
