//! With the gate `PodDeletionCostManagement`, scale-downs take the pods of surplus nodes first.

use std::time::Duration;

use http::{Method, StatusCode};
use tenon_api::names::annotation::{DO_NOT_DISRUPT, POD_DELETION_COST};
use tenon_cluster::CostMark;

use super::patience::{half_empty, keep_changing, surplus, until_surplus, web};
use crate::engine::injector::Interception;
use crate::engine::object::Object;
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Workload};
use crate::story::Story;

/// Two nodes, of which one is enough.
fn changing(workload: Workload) -> Story {
    let story = half_empty(2, workload, |settings| settings.manages_deletion_costs = true);
    keep_changing(&story);
    story
}

fn marked(story: &Story) -> Vec<String> {
    story.names_where(Kind::Pod, |pod| pod.annotation(POD_DELETION_COST) == CostMark::VALUE)
}

#[track_caller]
fn until_marked(story: &Story) -> String {
    let node = until_surplus(story);
    story.within(15, "its pods have the cost, and no others", || marked(story) == story.pods_on(&node));
    node
}

#[test]
fn a_scale_down_empties_the_surplus_node_with_no_eviction() {
    let story = changing(web(16));
    let node = until_marked(&story);
    story.pass(120);
    story.scale("web", 8);
    story.within(60, "the node is gone", || !story.has_instance(&node));
    story.until_running("web", 8);
    assert_eq!((story.evicted(), story.requests("PATCH pods").len()), (vec![], 8));
}

#[test]
fn no_cost_is_written_without_the_gate_or_on_pods_that_no_replica_set_keeps() {
    for (is_on, owner) in [(false, Owner::ReplicaSet), (true, Owner::StatefulSet)] {
        let story = half_empty(2, web(8).owned_by(owner), |settings| settings.manages_deletion_costs = is_on);
        until_surplus(&story);
        story.pass(30);
        assert_eq!((surplus(&story).len(), story.requests("PATCH pods").len()), (1, 0));
    }
}

#[test]
fn the_cost_is_removed_when_the_node_is_needed_again() {
    let story = changing(web(16));
    until_marked(&story);
    story.scale("filler", 2);
    story.within(90, "no pod has the cost", || marked(&story).is_empty());
}

#[test]
fn the_cost_is_removed_when_the_controller_stops_or_else_by_the_next() {
    let story = changing(web(16));
    until_marked(&story);
    story.stop_controller();
    story.within(2, "no pod has the cost", || marked(&story).is_empty());

    story.within(60, "the next leader writes it again", || !marked(&story).is_empty());
    story.kill_controller();
    story.scale("filler", 2);
    story.within(60, "the next leader removes it", || marked(&story).is_empty());
}

#[test]
fn a_users_value_stays_even_if_the_watch_has_yet_to_show_it() {
    let story = changing(web(16));
    let node = until_surplus(&story);
    let pods = story.pods_on(&node);
    story.stall_watches(Kind::Pod, 20);
    story.annotate(Kind::Pod, &pods[0], POD_DELETION_COST, "7");
    story.within(15, "the other pods have the cost", || marked(&story) == pods[1..]);

    story.annotate(Kind::Pod, &pods[1], POD_DELETION_COST, "-9");
    story.stop_controller();
    story.within(2, "no pod has the cost", || marked(&story).is_empty());
    let cost = |pod: &str| story.get(Kind::Pod, pod).annotation(POD_DELETION_COST).to_owned();
    assert_eq!([cost(&pods[0]), cost(&pods[1])], ["7", "-9"]);
    assert!(story.requests("PATCH pods").iter().all(|it| it.body["metadata"]["resourceVersion"].is_string()));
}

#[test]
fn a_pod_that_asks_not_to_be_disrupted_loses_the_cost_and_a_cluster_at_rest_gets_no_write() {
    let story = half_empty(2, web(16), |settings| settings.manages_deletion_costs = true);
    let node = until_marked(&story);
    let pods = story.pods_on(&node);
    let other = story.pods("web").into_iter().find(|pod| !pods.contains(pod)).unwrap();
    [&pods[0], &other].into_iter().for_each(|pod| story.annotate(Kind::Pod, pod, DO_NOT_DISRUPT, "true"));
    story.settle();
    let mut expected = story.pods_on(&surplus(&story)[0]);
    expected.retain(|pod| ![&pods[0], &other].contains(&pod));
    assert_eq!((marked(&story), expected.len()), (expected, 7));
}

#[test]
fn the_writes_come_a_few_at_a_time_and_none_is_spent_on_pods_that_a_move_evicts() {
    let story = half_empty(2, Workload::new("web", 56, 20).mebibytes(16), |it| it.manages_deletion_costs = true);
    let node = until_marked(&story);
    story.until("the node is gone", || !story.has_instance(&node));
    let patches = story.requests("PATCH pods");
    assert_eq!((patches.len(), story.evicted().len()), (28, 28));
    assert!(patches[25].at - patches[24].at >= Duration::from_millis(500));
}

#[test]
fn without_the_right_to_patch_pods_it_tries_once_and_the_move_goes_ahead() {
    let story = changing(web(4));
    let (sender, attempts) = std::sync::mpsc::channel();
    story.intercept(move |call, _| {
        let is_patch = call.method == Method::PATCH && call.kind() == Some(Kind::Pod);
        is_patch.then(|| sender.send(())).map(|_| Interception::Refused(StatusCode::FORBIDDEN))
    });
    let node = until_surplus(&story);
    story.pass(30);
    story.annotate(Kind::Pod, &story.pods_on(&node)[0], "karpenter.sh/disruption-cost", "1");
    story.within(400, "the node is gone", || !story.has_instance(&node));
    assert_eq!((attempts.try_iter().count(), story.evicted().len()), (2, 2));
}
