//! CapacityQuotas and caps in dollars. The rule that no launch passes one holds in every story.

use http::StatusCode;
use serde_json::{Value, json};
use tenon_model::keys;

use crate::engine::injector::Interception;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::rules::Violation;
use crate::seeds::caps::quota;
use crate::seeds::scenario::FIRST_CAPPED_SEED;
use crate::story::{Story, merged, pool};
use crate::{Trace, run};

const SEEDS: u64 = 30;

fn on_nodes(most: usize) -> Value {
    quota("all", json!({}), json!({"nodes": most.to_string()}))
}

fn set_nodes(story: &Story, most: usize) {
    story.patch(Kind::Quota, "all", json!({"spec": on_nodes(most)["spec"]}));
}

fn named(name: &str, spec: Value) -> Value {
    merged(pool(&["compute-2", "compute-8"]), json!({"metadata": {"name": name}, "spec": spec}))
}

fn apart(name: &str, replicas: usize) -> Workload {
    Workload::new(name, replicas, 1_500).one_per_node()
}

/// Two pools with three pods each, under a quota of four nodes.
fn burst() -> Story {
    let story = Story::with_pool(named("main", json!({})));
    story.create(Kind::Pool, named("other", json!({})));
    story.create(Kind::Quota, on_nodes(4));
    story.pass(10);
    ["main", "other"].into_iter().for_each(|pool| story.deploy(apart(pool, 3).selecting(keys::NODE_POOL, pool)));
    story
}

fn running(story: &Story) -> usize {
    story.running("main") + story.running("other")
}

#[test]
fn seeds_with_caps_keep_every_rule() {
    let mut held_back = 0;
    for seed in FIRST_CAPPED_SEED..FIRST_CAPPED_SEED + SEEDS {
        let outcome = run(seed, Trace::Kept).unwrap();
        assert_eq!(outcome.verdict, Ok(()), "`make soak SEED={seed}` replays it");
        let names_a_cap = |line: &String| line.contains("in CapacityQuota") || line.contains("on tenon.sh/max-dollars");
        held_back += u64::from(outcome.trace.iter().any(names_a_cap));
    }
    assert!(held_back >= SEEDS / 3, "only {held_back} seeds met a cap");
}

#[test]
fn a_launch_past_a_cap_is_seen() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.pass(10);
    story.stall_watches(Kind::Quota, 600);
    story.create(Kind::Quota, on_nodes(1));
    story.deploy(apart("web", 2));
    assert_eq!(
        story.trial.pass(std::time::Duration::from_secs(30)),
        Err(Violation::OverCap("CapacityQuota all".into()))
    );
}

#[test]
fn a_quota_holds_across_pools_says_what_is_used_and_lets_pods_in_when_it_is_raised() {
    let story = burst();
    story.pass(120);
    let status = &story.get(Kind::Quota, "all")["status"];
    assert_eq!((running(&story), &status["used"]["resources"]), (4, &json!({"nodes": "4"})));
    assert_eq!(
        (&status["observedGeneration"], &status["conditions"][0]["reason"]),
        (&json!(1), &json!("ReconciliationSucceeded"))
    );
    assert!(story.has_event("FailedScheduling", "in CapacityQuota all, raise nodes to at least 6"));
    let labels = [("kind", "CapacityQuota"), ("name", "all"), ("resource_type", "nodes")];
    assert_eq!(["tenon_cap_limit", "tenon_cap_usage"].map(|name| story.metric(name, &labels)), [4.0, 4.0]);

    set_nodes(&story, 1);
    story.holds_for(60, "a quota removes no node", || story.instances().len() == 4);
    set_nodes(&story, 6);
    story.within(45, "all pods run", || running(&story) == 6);
    story.settle();
}

#[test]
fn a_quota_holds_whichever_write_is_a_leaders_last() {
    for writes in 1..=20 {
        let story = burst();
        story.kill_controller_after(writes);
        story.within(300, "the quota is used", || running(&story) == 4);
        story.pass(30);
        assert_eq!((story.counters().restarts, story.counters().launches), (1, 4), "after write {writes}");
    }
}

#[test]
fn a_claim_whose_room_has_been_taken_since_its_plan_is_not_launched() {
    let story = burst();
    story.intercept(|call, _| {
        (call.target()[0] == "nodeclaims" && call.method == "POST")
            .then_some(Interception::Refused(StatusCode::INTERNAL_SERVER_ERROR))
    });
    story.until("a claim is asked for", || {
        story.read(|world| world.lines.iter().any(|it| it.contains("POST /apis/karpenter.sh/v1/nodeclaims")))
    });
    set_nodes(&story, 2);
    story.intercept(|_, _| None);
    story.pass(120);
    assert_eq!(story.instances().len(), 2);
    assert!(story.has_event("OverLimit", "CapacityQuota all"));
}

#[test]
fn a_full_cap_stops_drift_and_says_so_until_there_is_room_for_a_replacement() {
    let story = Story::with_pool(pool(&["compute-2"]));
    // Each node costs 0.076.
    story.annotate(Kind::Pool, "main", keys::MAX_DOLLARS_PER_HOUR, "0.2");
    story.run(apart("web", 2));
    story.edit_pool(json!({"disruption": {"budgets": [{"nodes": "100%"}]}}));
    story.drift();
    story.until_event("DisruptionBlocked", "its limit of 0.2 on tenon.sh/max-dollars-per-hour");
    assert_eq!(story.metric("tenon_cap_usage", &[("resource_type", "dollars_per_hour")]), 0.152);
    story.annotate(Kind::Pool, "main", keys::MAX_DOLLARS_PER_HOUR, "0.23");
    story.settle();
    assert_eq!(story.instances(), ["i-3", "i-4"]);
}

#[test]
fn a_static_pool_stays_within_a_quota_and_is_replaced_once_that_has_room() {
    let story = Story::empty();
    let cores = |most: &str| quota("all", json!({}), json!({"cpu": most}));
    story.change(|world| world.cloud.any_option_odds = 1.0);
    story.create(Kind::Quota, cores("4"));
    story.create(Kind::Pool, named("main", json!({"replicas": 3})));
    story.start_controller(|_| {});
    story.until_event("BelowReplicas", "CapacityQuota all");
    story.pass(60);
    assert_eq!(story.instances().len(), 2);

    story.patch(Kind::Quota, "all", json!({"spec": cores("6")["spec"]}));
    story.within(30, "it has its replicas", || story.instances().len() == 3);
    story.pass(60);
    story.drift();
    story.until_event("DisruptionBlocked", "can get no replacement");
    story.patch(Kind::Quota, "all", json!({"spec": cores("8")["spec"]}));
    story.settle();
    assert_eq!(story.instances(), ["i-4", "i-5", "i-6"]);
}

#[test]
fn an_expired_node_makes_way_for_its_successor_under_a_full_quota() {
    let story = Story::with_pool(named("main", json!({"template": {"spec": {"expireAfter": "1h"}}})));
    story.create(Kind::Quota, on_nodes(1));
    story.run(apart("web", 1));
    story.pass(80 * 60);
    assert_eq!((story.instances(), story.running("web")), (vec!["i-2".to_owned()], 1));
}

#[test]
fn a_cap_that_cannot_be_read_allows_no_node_and_its_status_says_why() {
    let bad_selector = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    let bad_dollars = json!({"metadata": {"annotations": {keys::MAX_DOLLARS_PER_HOUR: "lots"}}});
    for (kind, name, condition, patch, cause) in [
        (Kind::Quota, "all", "Reconciled", json!({"spec": {"selector": bad_selector}}), "matchExpressions[0]"),
        (Kind::Quota, "all", "Reconciled", json!({"spec": {"limits": {"resources": 7}}}), "invalid type"),
        (Kind::Quota, "all", "Reconciled", bad_dollars.clone(), "not a number of dollars"),
        (Kind::Pool, "main", "ValidationSucceeded", bad_dollars, "not a number of dollars"),
    ] {
        let story = Story::with_pool(pool(&["compute-2"]));
        story.create(Kind::Quota, on_nodes(9));
        story.pass(10);
        story.patch(kind, name, patch);
        story.deploy(apart("web", 1));
        story.pass(30);
        let (found, writes) = (story.get(kind, name).condition(condition).clone(), story.counters().writes);
        assert!(found["status"] == "False" && found["message"].to_string().contains(cause), "{found}");
        story.pass(60);
        assert_eq!((story.counters().launches, story.counters().writes), (0, writes), "{cause}");
        assert_eq!(story.metric("tenon_cap_unreadable", &[("name", name)]), 1.0);
    }
}

fn refusing(kinds: &'static [Kind], code: StatusCode) -> Story {
    let story = Story::empty();
    story.create(Kind::Pool, pool(&["compute-2"]));
    story.intercept(move |call, _| call.kind().filter(|it| kinds.contains(it)).map(|_| Interception::Refused(code)));
    story.start_controller(|_| {});
    story
}

#[test]
fn nodes_come_and_go_without_the_optional_crds_and_a_quota_counts_once_its_crd_is_there() {
    let story = refusing(&[Kind::Overlay, Kind::Commitment, Kind::Quota], StatusCode::NOT_FOUND);
    story.run(apart("web", 2));
    story.scale("web", 1);
    story.consolidate();
    story.within(120, "the empty node is gone", || story.names(Kind::Claim).len() == 1);

    story.intercept(|_, _| None);
    story.create(Kind::Quota, on_nodes(2));
    story.pass(6);
    story.scale("web", 4);
    story.pass(90);
    assert_eq!((story.running("web"), story.counters().restarts), (2, 0));
}

#[test]
fn only_quotas_that_may_not_be_listed_stop_launches() {
    refusing(&[Kind::Overlay, Kind::Commitment], StatusCode::FORBIDDEN).run(apart("web", 1));

    let story = refusing(&[Kind::Quota], StatusCode::FORBIDDEN);
    story.deploy(apart("web", 1));
    story.until_event("FailedScheduling", "may not list CapacityQuotas");
    story.pass(400);
    assert_eq!((story.counters().launches, story.counters().restarts), (0, 0));
    story.intercept(|_, _| None);
    story.within(60, "the pod runs", || story.running("web") == 1);
}
