//! An unhealthy node is replaced first and within its pool's budgets, and its drain has a deadline.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_controller::NodeRepair;
use tenon_model::keys;

use crate::engine::injector::Fault;
use crate::engine::object::{Object, stamp};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::story::{Story, merged, pool};

const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";

/// One node for each replica.
fn fleet(spec: Value, workload: Workload) -> Story {
    let pool = merged(pool(&["compute-2"]), json!({"spec": spec}));
    let story = Story::with_pool_and(pool, |deployment| deployment.settings.node_repair = NodeRepair::Budgeted);
    story.run(workload.one_per_node());
    story.pass(30);
    story
}

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 600)
}

fn set_condition(story: &Story, node: &str, [kind, status, reason]: [&str; 3], minutes_ago: u64) {
    story.change(|world| {
        let since = stamp(world.clock.now() - Duration::from_mins(minutes_ago));
        let condition = json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": since});
        world.store.update(Kind::Node, node, |node| node.set_condition(condition))
    });
}

fn break_kernel(story: &Story, node: &str, minutes_ago: u64) {
    set_condition(story, node, ["KernelReady", "False", "SoftLockup"], minutes_ago);
}

fn mend_kernel(story: &Story, node: &str) {
    set_condition(story, node, ["KernelReady", "True", "KernelIsReady"], 0);
}

fn budget(nodes: &str) -> Value {
    json!({"disruption": {"budgets": [{"nodes": nodes, "reasons": ["Unhealthy"]}]}})
}

#[test]
fn the_replacement_is_ready_before_a_pod_leaves_an_unhealthy_node() {
    let story = fleet(json!({}), web(2));
    break_kernel(&story, "i-1", 25);
    story.holds_for(290, "the condition is tolerated", || story.tainted_nodes().is_empty());
    let downtime = story.downtime_until("web", "the node is gone", || !story.has_instance("i-1"));
    assert!(downtime.longest_seconds < 5, "{downtime:?}");
    story.settle();
    assert_eq!(story.instances(), ["i-2", "i-3"]);

    assert!(story.has_event("NodeRepair", "KernelReady"));
    let repaired = [("condition", "kernel_ready"), ("termination_mode", "eventual")];
    assert_eq!(story.metric("karpenter_nodeclaims_unhealthy_disrupted_total", &repaired), 1.0);
    assert_eq!(story.metric("karpenter_pods_disruption_initiated_total", &[("reason", "unhealthy")]), 1.0);
}

#[test]
fn a_node_that_is_not_ready_does_not_use_up_the_budget_of_its_own_repair() {
    let story = fleet(json!({}), web(2));
    story.change(|world| world.cloud.kill_kubelet("i-1"));
    story.pass(29 * 60);
    story.within(300, "the node is gone", || !story.has_instance("i-1"));
    story.settle();
    assert_eq!((story.instances(), story.running("web")), (vec!["i-2".into(), "i-3".into()], 2));
}

#[test]
fn a_budget_holds_repairs_back_and_the_longest_overdue_goes_first() {
    let story = fleet(budget("0"), web(6));
    break_kernel(&story, "i-2", 40);
    break_kernel(&story, "i-5", 90);
    story.until_event("DisruptionBlocked", "allow no more Unhealthy nodes");
    story.holds_for(120, "no node goes", || story.tainted_nodes().is_empty());

    story.edit_pool(budget("1"));
    story.within(30, "the first repair begins", || story.tainted_nodes() == ["i-5"]);
    story.settle();
    assert!(!story.has_instance("i-2") && !story.has_instance("i-5") && story.running("web") == 6);
}

#[test]
fn protections_hold_a_repairs_drain_until_its_deadline_and_the_replacement_waits_for_them() {
    let template = json!({"spec": {"terminationGracePeriod": "3m"}});
    for (workload, template, seconds) in
        [(web(1).max_unavailable(0), json!({}), 600), (web(1).do_not_disrupt("true"), template, 180)]
    {
        let story = fleet(json!({"template": template, "disruption": {"consolidateAfter": "0s"}}), workload);
        story.annotate(Kind::Node, "i-1", "karpenter.sh/do-not-disrupt", "true");
        let pods = story.pods("web");
        break_kernel(&story, "i-1", 30);
        story.within(90, "its claim is deleted", || story.claim_of("i-1").is_deleting());
        story.kill_controller();
        story.holds_for(seconds - 5, "the pod stays", || story.pods("web") == pods);
        story.within(60, "the node is gone", || !story.has_instance("i-1"));
        story.settle();
        assert_eq!((story.instances(), story.running("web")), (vec!["i-2".into()], 1));
    }
}

#[test]
fn do_not_repair_keeps_a_node_for_as_long_as_it_is_true() {
    let story = fleet(json!({}), web(1));
    story.annotate(Kind::Node, "i-1", DO_NOT_REPAIR, "true");
    break_kernel(&story, "i-1", 60);
    story.holds_for(300, "the node stays", || story.instances() == ["i-1"] && story.tainted_nodes().is_empty());
    assert!(story.has_event("DisruptionBlocked", DO_NOT_REPAIR));
    story.annotate(Kind::Node, "i-1", DO_NOT_REPAIR, "false");
    story.within(120, "the node is gone", || story.instances() == ["i-2"]);
}

#[test]
fn a_repair_is_undone_if_the_node_recovers_or_is_annotated_before_its_replacement_is_ready() {
    let changes: [fn(&Story); 2] =
        [|story| mend_kernel(story, "i-1"), |story| story.annotate(Kind::Node, "i-1", DO_NOT_REPAIR, "true")];
    for change in changes {
        let story = fleet(json!({}), web(1));
        break_kernel(&story, "i-1", 60);
        story.until("the replacement is launched", || story.has_instance("i-2"));
        change(&story);
        story.settle();
        assert_eq!((story.instances(), story.evicted()), (vec!["i-1".into()], vec![]));
    }
}

#[test]
fn an_unhealthy_node_stays_while_its_pods_fit_nowhere() {
    let story = fleet(json!({}), web(1).selecting(keys::INSTANCE_TYPE, "compute-2"));
    story.allow_types(&["general-2"]);
    break_kernel(&story, "i-1", 60);
    story.holds_for(300, "the pod runs", || story.running("web") == 1 && story.instances() == ["i-1"]);
    assert!(story.has_event("DisruptionBlocked", "nowhere to go"));
}

#[test]
fn no_node_is_repaired_while_over_a_fifth_of_its_pool_is_unhealthy_however_briefly() {
    let story = fleet(json!({}), web(5));
    break_kernel(&story, "i-2", 0);
    break_kernel(&story, "i-1", 60);
    story.holds_for(300, "none is repaired", || story.tainted_nodes().is_empty());
    for object in ["i-1", story.claim_of("i-1").name(), "main"] {
        assert!(story.has_event("NodeRepairBlocked", &format!("{object}: ")), "{object}");
    }
    mend_kernel(&story, "i-2");
    story.within(120, "the other is repaired", || !story.has_instance("i-1"));
}

#[test]
fn only_a_known_gpu_error_shortens_the_wait() {
    for (reason, minutes) in [("NvidiaXID79Error", 10), ("NvidiaXID13Error", 30)] {
        let story = fleet(json!({}), web(1));
        set_condition(&story, "i-1", ["AcceleratedHardwareReady", "False", reason], minutes - 2);
        story.holds_for(110, "the node stays", || story.tainted_nodes().is_empty());
        story.within(120, "the node is gone", || !story.has_instance("i-1"));
    }
}

#[test]
fn a_node_that_never_initialized_needs_no_budget() {
    let story = fleet(budget("0"), web(0));
    story.scale("web", 1);
    story.until("an instance is launched", || story.has_instance("i-1"));
    story.change(|world| world.cloud.kill_kubelet("i-1"));
    story.until("its Node registers", || story.claim_of("i-1").is("Registered"));
    break_kernel(&story, "i-1", 60);
    story.within(90, "the node is gone", || !story.has_instance("i-1"));
    story.until_running("web", 1);
}

#[test]
fn a_static_pool_gets_its_replacement_first_too_whenever_the_leader_stops() {
    for writes in [2, 5, 8, 11] {
        let story = fleet(json!({"replicas": 1}), web(1));
        break_kernel(&story, "i-1", 60);
        story.kill_controller_after(writes);
        let downtime = story.downtime_until("web", "the node is gone", || !story.has_instance("i-1"));
        assert!(downtime.longest_seconds < 5, "{downtime:?}");
        story.settle();
        assert_eq!((story.instances().len(), story.running("web")), (1, 1));
    }
}

#[test]
fn a_replacement_that_does_not_start_leaves_the_unhealthy_node_its_pods() {
    let story = fleet(json!({}), web(1));
    story.set_odds(Fault::FailedBoot, 1.0);
    break_kernel(&story, "i-1", 60);
    story.until_event("DisruptionHalted", "no Unhealthy node is moved");
    assert_eq!(story.running("web"), 1);
    story.set_odds(Fault::FailedBoot, 0.0);
    story.until("the node is gone", || !story.has_instance("i-1"));
}

#[test]
fn do_not_repair_keeps_a_node_from_every_move_but_only_while_it_shows_a_fault() {
    for (minutes_ago, is_drifted) in [(0, false), (60, false), (60, true)] {
        let story = fleet(json!({}), web(1));
        story.annotate(Kind::Node, "i-1", DO_NOT_REPAIR, "true");
        break_kernel(&story, "i-1", minutes_ago);
        if is_drifted {
            story.drift();
        } else {
            story.scale("web", 0);
            story.consolidate();
        }
        story.holds_for(120, "the node stays", || story.instances() == ["i-1"]);
        assert!(story.has_event("DisruptionBlocked", DO_NOT_REPAIR));
        mend_kernel(&story, "i-1");
        story.within(120, "the node is gone", || !story.has_instance("i-1"));
    }
}

#[test]
fn a_pod_with_resource_claims_does_not_hold_a_repair_up() {
    let story = fleet(json!({}), web(1));
    story.create(Kind::ResourceClaim, json!({"metadata": {"name": "gpu", "namespace": "train"}, "spec": {}}));
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    story.run(Workload::new("train", 1, 600).spec(json!({"resourceClaims": claims})));
    break_kernel(&story, "i-1", 60);
    story.within(180, "the node is replaced", || story.instances() == ["i-2"] && story.running("train") == 1);
}

#[test]
fn a_deleted_node_that_turns_unhealthy_gets_the_deadline_of_a_repair() {
    for template in [json!({}), json!({"spec": {"terminationGracePeriod": "48h"}})] {
        let story = fleet(json!({"template": template}), web(1).max_unavailable(0));
        let pods = story.pods("web");
        story.annotate(Kind::Node, "i-1", DO_NOT_REPAIR, "true");
        story.delete(Kind::Claim, story.claim_of("i-1").name());
        break_kernel(&story, "i-1", 60);
        story.pass(120);
        story.annotate(Kind::Node, "i-1", DO_NOT_REPAIR, "false");
        story.pass(10);
        story.kill_controller();
        story.holds_for(580, "the pod stays", || story.pods("web") == pods);
        story.within(60, "the node is gone", || !story.has_instance("i-1"));
        assert!(story.has_event("NodeRepair", "KernelReady"));
    }
}
