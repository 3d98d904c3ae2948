//! Each rule fails on a fault that is planted from outside: a rogue makes requests in the controller's name.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tenon_api::names::annotation::{DO_NOT_DISRUPT, TERMINATION_TIMESTAMP};
use tenon_cluster::MOVE;
use tenon_model::keys;

use crate::Violation;
use crate::engine::history::Step;
use crate::engine::injector::Interception;
use crate::engine::object::{Object, stamp};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::seeds::events;
use crate::story::{Story, pool};

const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

/// Half-empty nodes under every rule, and a controller none of whose requests gets through any more.
fn without_controller(nodes: usize, workload: Workload) -> Story {
    let story = Story::half_empty(nodes, workload);
    story.trial.judge().judges_efficiency = true;
    story.intercept(|call, _| (!call.is_watch()).then_some(Interception::Hangs));
    story.pass(10);
    story
}

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 300)
}

fn set_taints(story: &Story, node: &str, taints: Value) {
    story.request(Method::PATCH, &format!("/api/v1/nodes/{node}"), json!({"spec": {"taints": taints}})).unwrap();
}

fn begin_move(story: &Story, node: &str, reason: &str) {
    let record = json!({"id": node, "reason": reason, "replacements": []}).to_string();
    let path = format!("{CLAIMS}/{}", story.claim_of(node).name());
    story.request(Method::PATCH, &path, json!({"metadata": {"annotations": {MOVE: record}}})).unwrap();
    set_taints(story, node, json!([{"key": keys::DISRUPTED_TAINT, "effect": "NoSchedule"}]));
}

fn delete_claim(story: &Story, node: &str) {
    story.request(Method::DELETE, &format!("{CLAIMS}/{}", story.claim_of(node).name()), Value::Null).unwrap();
}

fn evict_from(story: &Story, node: &str) {
    story.evict(&story.pods_on(node)[0]).unwrap();
}

fn verdict(story: &Story) -> Result<(), Violation> {
    story.trial.judge().verdict()
}

#[test]
fn undoing_a_move_after_an_eviction_is_seen_unless_a_user_has_acted_since() {
    for (has_acted, expected) in [(false, Err(Violation::UndoneAfterEviction("i-1".into()))), (true, Ok(()))] {
        let story = without_controller(2, web(4));
        begin_move(&story, "i-1", "Underutilized");
        evict_from(&story, "i-1");
        if has_acted {
            story.scale("web", 5);
        }
        set_taints(&story, "i-1", json!([]));
        assert_eq!(verdict(&story), expected);
    }
}

#[test]
fn a_launch_for_a_pod_that_fitted_a_deleted_node_is_seen() {
    for (millicores, is_seen) in [(3_000, true), (5_000, false)] {
        let story = without_controller(1, web(0));
        begin_move(&story, "i-1", "Empty");
        story.deploy(Workload::new("job", 1, millicores));
        story.pass(6);
        delete_claim(&story, "i-1");
        story.request(Method::POST, CLAIMS, json!({"metadata": {"name": "again"}})).unwrap();
        assert_eq!(matches!(verdict(&story), Err(Violation::BoughtBack { .. })), is_seen);
    }
}

#[test]
fn a_pod_that_gets_no_claim_in_time_is_seen() {
    let story = without_controller(1, web(1));
    story.deploy(Workload::new("job", 1, 3_800));
    story.pass(12);
    assert_eq!(story.trial.pass(Duration::from_secs(60)), Err(Violation::Slow("job".into())));
}

#[test]
fn an_eviction_or_a_deletion_by_choice_while_a_watch_is_failing_is_seen() {
    for disrupt in [evict_from, delete_claim] {
        let story = without_controller(2, web(4));
        begin_move(&story, "i-1", "Underutilized");
        story.fail_watches(Kind::Pod, Interception::Refused(StatusCode::SERVICE_UNAVAILABLE), 120);
        story.pass(60);
        disrupt(&story, "i-1");
        assert!(matches!(verdict(&story), Err(Violation::DisruptedInOutage(_))));
    }
}

#[test]
fn evicting_a_workload_again_and_again_is_seen() {
    let story = without_controller(1, web(1).tolerating(""));
    begin_move(&story, "i-1", "Underutilized");
    let evict_again = |_| {
        evict_from(&story, "i-1");
        story.trial.pass(Duration::from_secs(3))
    };
    assert!(matches!((0..10).try_for_each(evict_again), Err(Violation::Churn(..))));
}

#[test]
fn a_bill_far_above_that_of_a_fresh_plan_is_seen() {
    let story = Story::half_empty(4, web(4));
    story.trial.judge().judges_efficiency = true;
    story.consolidate();
    assert_eq!(story.trial.converged(), Err(Violation::Costly(400)));
    story.settle();
}

#[test]
fn deleting_more_empty_nodes_than_the_budget_allows_is_seen() {
    let story = without_controller(2, web(0));
    ["i-1", "i-2"].iter().for_each(|node| {
        begin_move(&story, node, "Empty");
        story.pass(1);
    });
    delete_claim(&story, "i-2");
    assert_eq!(verdict(&story), Err(Violation::OverBudget("main".into())));
}

#[test]
fn a_budget_is_a_share_of_the_pool_as_it_is_and_not_as_it_once_was() {
    let story = Story::half_empty(4, web(2));
    story.edit_pool(json!({"disruption": {"budgets": [{"nodes": "50%"}], "consolidationPolicy": "WhenEmpty"}}));
    story.consolidate();
    story.settle();
    for node in story.instances() {
        begin_move(&story, &node, "Underutilized");
    }
    evict_from(&story, &story.instances()[1]);
    assert_eq!(verdict(&story), Err(Violation::OverBudget("main".into())));
}

#[test]
fn only_a_deadline_that_has_passed_excuses_a_termination_under_a_pod() {
    for (seconds, is_seen) in [(5, true), (15, false)] {
        let story = without_controller(1, web(1));
        let deadline = story.read(|world| stamp(tenon_runtime::after(world.clock.now(), Duration::from_secs(10))));
        story.annotate(Kind::Claim, story.claim_of("i-1").name(), TERMINATION_TIMESTAMP, deadline.as_str().unwrap());
        story.pass(seconds);
        story.read(|world| world.publish(Step::Terminate("i-1")));
        assert_eq!(matches!(verdict(&story), Err(Violation::Undrained(_))), is_seen);
    }
}

#[test]
fn evicting_a_pod_that_was_protected_later_is_seen_once_a_watch_could_have_shown_that() {
    for (seconds, is_seen) in [(0, false), (10, true)] {
        let story = without_controller(1, web(1));
        story.annotate(Kind::Pod, &story.pods("web")[0], DO_NOT_DISRUPT, "true");
        story.pass(seconds);
        evict_from(&story, "i-1");
        assert_eq!(matches!(verdict(&story), Err(Violation::Unprotected(_))), is_seen);
    }
}

#[test]
fn a_drifted_node_is_excused_only_by_a_pdb_that_allows_nothing_or_by_a_limit_that_leaves_no_room() {
    let crowd = Workload::new("web", 5, 1_000);
    for (workload, is_excused) in
        [(web(2), false), (web(2).max_unavailable(1), false), (web(2).max_unavailable(0), true), (crowd, true)]
    {
        let story = Story::with_pool(pool(&["general-4"]));
        story.edit_pool(json!({"limits": {"nodes": "1"}}));
        story.deploy(workload);
        story.settle();
        story.drift();
        assert_eq!(story.trial.converged().is_ok(), is_excused, "{:?}", story.trial.converged());
    }
}

#[test]
fn replacing_an_inherited_node_for_its_image_is_seen() {
    let story = without_controller(1, web(1));
    story.change(events::leave_as_karpenter_would);
    begin_move(&story, "i-1", "Drifted");
    assert!(matches!(verdict(&story), Err(Violation::InheritedReplaced(_))));
}

#[test]
fn taking_down_a_sole_replica_that_has_consented_is_seen_and_so_is_a_second_replica_that_is_left() {
    let story = without_controller(1, web(1).surging());
    let pod = story.pods("web").remove(0);
    begin_move(&story, "i-1", "Underutilized");
    story.pass(200);
    evict_from(&story, "i-1");
    assert_eq!(verdict(&story), Err(Violation::TakenDown(pod)));

    let story = without_controller(1, web(1).surging());
    let version = &story.get(Kind::Deployment, "web")["metadata"]["resourceVersion"];
    let path = "/apis/apps/v1/namespaces/web/deployments/web/scale?fieldManager=tenon-surge";
    story
        .request(Method::PATCH, path, json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": 2}}))
        .unwrap();
    let at_rest = story.read(|world| story.trial.judge().converged(world));
    assert_eq!(at_rest, Err(Violation::Stuck("Deployment web".into(), "has a surge's second replica")));
}

#[test]
fn a_second_drift_move_before_any_new_node_has_started_is_seen() {
    let story = without_controller(2, web(4));
    story.drift();
    story.pass(10);
    begin_move(&story, "i-1", "Drifted");
    assert_eq!(verdict(&story), Ok(()));
    begin_move(&story, "i-2", "Drifted");
    assert_eq!(verdict(&story), Err(Violation::NoCanary("main".into())));
}

#[test]
fn a_drift_move_in_a_pause_is_seen() {
    let story = without_controller(1, web(2));
    let paused = json!({"status": {"conditions": [{"type": "RolloutPaused", "status": "True"}]}});
    story.request(Method::PATCH, "/apis/karpenter.sh/v1/nodepools/main/status", paused).unwrap();
    story.pass(10);
    begin_move(&story, "i-1", "Drifted");
    assert_eq!(verdict(&story), Err(Violation::MovedInPause(story.claim_of("i-1").name().into())));
}
