//! A sole replica that consents gets its successor before it is evicted.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;
use tenon_model::keys;

use crate::engine::injector::Interception;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::{Startup, Update, Workload};
use crate::story::{Story, pool};

const SET: &str = "ReplicaSet";

pub(super) fn web() -> Workload {
    Workload::new("web", 1, 500).surging().starting_in(20).grace(3)
}

fn moving(workload: Workload) -> Story {
    let story = Story::oversized(workload);
    story.consolidate();
    story
}

pub(super) fn replicas(story: &Story) -> usize {
    story.read(|world| world.workloads.iter().find(|it| it.name == "web").unwrap().replicas)
}

pub(super) fn scalings(story: &Story) -> Vec<u64> {
    let granted = story.requests("PATCH deployments/scale").into_iter().filter(|it| it.code == 200);
    granted.map(|it| it.body["spec"]["replicas"].as_u64().unwrap()).collect()
}

pub(super) fn until_surging(story: &Story) {
    story.until("it has two pods", || story.pods("web").len() == 2);
}

/// The pods of its ReplicaSet that are made from now on.
pub(super) fn edit_new_pods(story: &Story, edit: impl FnOnce(Workload) -> Workload) {
    let set =
        story.read(|world| world.workloads.iter().find(|it| it.kind() == SET && it.parent.is_some()).unwrap().key());
    story.edit_workload(&set, edit);
}

#[track_caller]
pub(super) fn is_moved_with_no_downtime(story: &Story) {
    assert_eq!(story.fewest_ready_until("web", "the node has gone", || !story.has_instance("i-1")), 1);
    story.settle();
    assert_eq!((replicas(story), story.pods("web").len(), story.instances().len()), (1, 1, 1));
}

#[test]
fn a_sole_replica_that_its_budget_keeps_is_moved_and_is_never_down() {
    let story = moving(web().min_available(1));
    is_moved_with_no_downtime(&story);
    assert_eq!((scalings(&story), story.evicted().len(), story.counters().launches), (vec![2, 1], 1, 2));
    assert_eq!((story.metric("tenon_surges_total", &[]), story.events("Surging").len()), (1.0, 1));
}

#[test]
fn without_consent_the_budget_keeps_the_node() {
    let mut workload = web().min_available(1);
    workload.template["metadata"]["annotations"] = json!({});
    let story = moving(workload);
    story.until_event("DisruptionBlocked", "PodDisruptionBudget web/web");
    assert_eq!(scalings(&story), [0_u64; 0]);
}

#[test]
fn the_third_pod_causes_no_launch_though_it_fits_nowhere() {
    let story = moving(Workload { template: Workload::new("web", 1, 1_500).template, ..web() }.surging());
    until_surging(&story);
    story.until("it is evicted", || story.evicted().len() == 1);
    story.kill_controller();
    is_moved_with_no_downtime(&story);
    assert_eq!(story.counters().launches, 2);
}

#[test]
fn a_surge_outlives_a_restart_after_any_write() {
    outlives_a_restart_after_any_write(|| moving(web().min_available(1)));
}

#[track_caller]
pub(super) fn outlives_a_restart_after_any_write(begin: impl Fn() -> Story) {
    let story = begin();
    let before = story.counters().writes;
    story.until("the node has gone", || !story.has_instance("i-1"));
    for writes in 1..=story.counters().writes - before {
        let story = begin();
        story.kill_controller_after(writes);
        is_moved_with_no_downtime(&story);
        assert_eq!((scalings(&story), story.counters().launches), (vec![2, 1], 2), "after write {writes}");
    }
}

#[test]
fn the_count_is_restored_if_the_source_is_deleted_while_nobody_leads() {
    let story = moving(web().min_available(1));
    until_surging(&story);
    story.kill_controller();
    story.delete(Kind::Claim, story.claim_of("i-1").name());
    is_moved_with_no_downtime(&story);
}

#[test]
fn the_old_pod_stays_for_min_ready_seconds() {
    let mut workload = web();
    workload.strategy.min_ready = Duration::from_secs(90);
    let story = moving(workload);
    story.until("two are Ready", || story.ready("web") == 2);
    story.holds_for(88, "nothing is evicted", || story.evicted().is_empty());
    story.within(10, "it is evicted", || story.evicted().len() == 1);
}

#[test]
fn a_second_replica_that_never_serves_undoes_the_move_and_leaves_the_first() {
    type Edit = fn(Workload) -> Workload;
    let cases: [(Edit, &str); 2] = [
        (|set| Workload { startup: Startup::NeverReady, ..set }, "has not become Ready"),
        (|set| Workload { is_refused: true, ..set }, "no second pod has been made"),
    ];
    for (edit, words) in cases {
        let story = Story::oversized(web());
        let first = story.pods("web");
        edit_new_pods(&story, edit);
        story.consolidate();
        story.until_event("DisruptionFailed", words);
        story.pass(10);
        assert_eq!((replicas(&story), story.pods("web")), (1, first));
        assert!(!story.get(Kind::Node, "i-1").has_taint(keys::DISRUPTED_TAINT));
    }
}

#[test]
fn a_tool_that_sets_the_count_back_gets_one_more_try_and_is_not_fought() {
    let story = moving(web());
    for (tries, hours) in [(1, 1), (2, 6)] {
        story.within(2 * 60 * 60, "it is scaled up", || replicas(&story) == 2);
        story.scale("web", 1);
        story.holds_for(60, "it stays up", || story.ready("web") == 1);
        story.pass(hours * 60 * 60);
        assert_eq!((scalings(&story), story.evicted()), (vec![2; tries], vec![]));
    }
    assert!(story.has_event("DisruptionFailed", "as a GitOps tool would do"));
}

#[test]
fn a_count_that_someone_else_sets_meanwhile_is_left_alone() {
    let story = moving(web());
    until_surging(&story);
    story.scale("web", 3);
    story.pass(1);
    story.scale("web", 2);
    story.settle();
    assert_eq!((replicas(&story), scalings(&story)), (2, vec![2]));
}

#[test]
fn a_rollout_in_the_middle_of_a_surge_ends_with_one_replica_and_no_downtime() {
    let story = moving(web());
    until_surging(&story);
    story.edit_workload("web", |mut web| {
        web.restart();
        web
    });
    is_moved_with_no_downtime(&story);
}

#[test]
fn a_deployment_that_cannot_be_surged_is_told_why_and_is_never_scaled() {
    type Obstacle = fn(&Story);
    let autoscaler: Obstacle = |story| {
        let spec = json!({"maxReplicas": 1, "scaleTargetRef": {"kind": "Deployment", "name": "web"}});
        let metadata = json!({"name": "load", "namespace": "web"});
        let kind = "HorizontalPodAutoscaler";
        story.create(
            Kind::Hpa,
            json!({"apiVersion": "autoscaling/v2", "kind": kind, "metadata": metadata, "spec": spec}),
        );
    };
    fn set(story: &Story, update: Update, max_surge: &str) {
        story.edit_workload("web", |mut web| {
            (web.strategy.update, web.strategy.max_surge) = (update, max_surge.into());
            web
        });
    }
    let forbidden: Obstacle = |story| {
        story.intercept(|call, _| {
            (call.kind() == Some(Kind::Deployment)).then_some(Interception::Refused(StatusCode::FORBIDDEN))
        })
    };
    let cases: [(Obstacle, &str); 4] = [
        (autoscaler, "is scaled by HorizontalPodAutoscaler load"),
        (|story| set(story, Update::Recreate, "25%"), "has the strategy Recreate"),
        (|story| set(story, Update::Rolling, "0%"), "has a maxSurge of 0"),
        (forbidden, "lacks the rights"),
    ];
    for (obstacle, words) in cases {
        let story = Story::oversized(web().min_available(1));
        obstacle(&story);
        story.consolidate();
        story.until_event("CannotSurge", words);
        story.pass(60);
        let writes = story.counters().writes;
        story.pass(60 * 60);
        assert_eq!((scalings(&story), story.counters().launches, story.counters().writes), (vec![], 1, writes));

        story.intercept(|_, _| None);
        story.change(|world| world.store.remove(Kind::Hpa, "load"));
        set(&story, Update::Rolling, "25%");
        is_moved_with_no_downtime(&story);
    }
}

#[test]
fn a_pod_with_a_volume_for_one_node_is_evicted_without_a_surge() {
    let story = Story::with_pool(pool(&["general-4"]));
    story.create_volume("web", "data");
    story.patch(Kind::Pvc, "data", json!({"spec": {"accessModes": ["ReadWriteOnce"]}}));
    story.run(web().mounting("data"));
    story.pass(30);
    story.drift();
    story.until_event("CannotSurge", "its volume data is for one node at a time");
    story.settle();
    assert_eq!((scalings(&story), story.evicted().len()), (vec![], 1));
}

#[test]
fn a_second_replica_that_must_be_in_another_zone_gets_its_node_there() {
    let term = json!({"topologyKey": keys::ZONE, "labelSelector": web().selector()});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let story = Story::oversized(web().spec(apart));
    let mut requirements = crate::story::requirements(&["general-2", "general-4"]);
    requirements[1]["values"] = json!(["fake-1a", "fake-1b"]);
    story.edit_pool(json!({"template": {"spec": {"requirements": requirements}}}));
    story.consolidate();
    is_moved_with_no_downtime(&story);
    assert_eq!((story.node_of("web").label(keys::ZONE), story.counters().launches), ("fake-1b", 2));
}

#[test]
fn a_deployment_that_cannot_get_the_replicas_it_wants_is_tried_ever_less_often() {
    let story = Story::oversized(web());
    edit_new_pods(&story, |set| Workload { is_refused: true, ..set });
    story.scale("web", 2);
    story.pass(5);
    let before = story.requests("PATCH nodes").len();
    story.drift();
    story.pass(30 * 60);
    let writes = story.requests("PATCH nodes").len() - before;
    assert!((1..40).contains(&writes) && story.evicted().is_empty(), "{writes} writes to its node");
}

#[test]
fn a_second_replica_may_take_longer_than_the_timeout_to_be_available() {
    for (start, min_ready) in [(720, 0), (20, 700)] {
        let mut workload = web().starting_in(start);
        workload.strategy.min_ready = Duration::from_secs(min_ready);
        let story = Story::oversized(workload);
        story.pass(720);
        story.consolidate();
        is_moved_with_no_downtime(&story);
        assert_eq!(scalings(&story), [2, 1]);
    }
}

#[test]
fn a_pod_that_is_protected_in_the_middle_of_its_surge_causes_no_flood_of_requests() {
    let spec = json!({"spec": {"template": {"spec": {"terminationGracePeriod": "1h"}}}});
    let story = Story::with_pool(crate::story::merged(pool(&["general-4"]), spec));
    story.run(web());
    story.pass(60);
    let first = story.pods("web").remove(0);
    story.drift();
    until_surging(&story);
    story.annotate(Kind::Pod, &first, "karpenter.sh/do-not-disrupt", "true");
    story.pass(90);
    let reads = story.requests("GET deployments").len();
    assert!((1..100).contains(&reads) && story.evicted().is_empty(), "{reads} reads");
}
