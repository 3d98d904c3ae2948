//! Nodes that no longer match their pool are replaced before they are drained.

use serde_json::json;
use tenon_model::keys;

use crate::engine::injector::Fault;
use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::story::{Story, merged, pool};

fn is_halted(story: &Story) -> bool {
    story.metric("tenon_disruption_halted", &[("nodepool", "main"), ("reason", "Drifted")]) == 1.0
}

/// The reason and the message.
fn until_drifted(story: &Story, node: &str) -> [String; 2] {
    story.until("the claim drifts", || story.claim_of(node).is("Drifted"));
    ["reason", "message"].map(|field| text(&story.claim_of(node).condition("Drifted")[field]).into())
}

#[test]
fn a_replacement_that_never_becomes_ready_halts_the_pool_until_it_is_mended() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.run(Workload::new("web", 2, 600).one_per_node());
    let (pods, old) = (story.pods("web"), story.instances());
    story.set_odds(Fault::FailedBoot, 1.0);
    story.drift();
    let [reason, message] = until_drifted(&story, "i-1");
    assert!(reason == "NodePoolDrifted" && message.contains("spec.template.metadata.labels[edition]"), "{message}");

    story.until_event("DisruptionHalted", "was not initialized");
    story.within(20, "the move is undone", || {
        story.instances() == old && story.tainted_nodes().iter().all(|it| !old.contains(it))
    });
    story.within(120, "the Node of the replacement is gone", || story.tainted_nodes().is_empty());
    assert!(is_halted(&story) && story.pods("web") == pods);

    story.set_odds(Fault::FailedBoot, 0.0);
    story.drift();
    story.within(10, "the edit ends the halt", || !story.tainted_nodes().is_empty());
    story.settle();
    assert_eq!((story.instances(), story.running("web")), (vec!["i-4".into(), "i-5".into()], 2));
    assert_eq!(story.metric("karpenter_nodeclaims_created_total", &[("reason", "provisioned")]), 2.0);
}

#[test]
fn drift_by_requirements_can_be_taken_back_and_a_grace_period_lets_it_past_a_protected_pod() {
    let budget = |nodes| json!({"budgets": [{"nodes": nodes, "reasons": ["Drifted"]}]});
    let spec = json!({"disruption": budget("0"), "template": {"spec": {"terminationGracePeriod": "60s"}}});
    let story = Story::with_pool(merged(pool(&["compute-2"]), json!({"spec": spec})));
    story.run(Workload::new("web", 1, 600).do_not_disrupt("true"));

    story.allow_types(&["general-2"]);
    let [reason, message] = until_drifted(&story, "i-1");
    assert!(reason == "RequirementsDrifted" && message.contains(keys::INSTANCE_TYPE), "{message}");
    story.until_event("DisruptionBlocked", "allow no more Drifted nodes");
    story.allow_types(&["general-2", "compute-2"]);
    story.within(5, "the claim matches again", || !story.claim_of("i-1").is("Drifted"));

    story.allow_types(&["general-2"]);
    story.edit_pool(json!({"disruption": budget("1")}));
    story.settle();
    assert_eq!((story.instances(), story.node_of("web").label(keys::INSTANCE_TYPE)), (vec!["i-2".into()], "general-2"));
}

fn four_nodes() -> Story {
    let story = Story::with_pool(merged(
        pool(&["compute-2"]),
        json!({"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}}),
    ));
    story.run(Workload::new("web", 4, 600).one_per_node());
    story
}

#[test]
fn a_new_image_replaces_every_node_but_an_inherited_one_until_the_flag_allows_that() {
    let story = four_nodes();
    story.disown("i-1");
    story.change(|world| world.cloud.image += 1);
    let [reason, message] = until_drifted(&story, "i-1");
    assert!(reason == "AMIDrift" && message.contains("no longer matches"), "{message}");
    story.until_event("DisruptionBlocked", "replaced for AMIDrift only with --replace-inherited-nodes");
    story.settle();
    assert_eq!(story.instances(), ["i-1", "i-5", "i-6", "i-7"]);

    story.restart_controller(|deployment| deployment.settings.replace_inherited = true);
    story.within(120, "the inherited node is replaced", || story.instances() == ["i-5", "i-6", "i-7", "i-8"]);
}

#[test]
fn unexplained_drift_of_most_of_a_pool_replaces_nothing_until_that_is_allowed() {
    let story = four_nodes();
    let old = story.instances();
    story.change(|world| (world.cloud.image, world.cloud.drift_reason) = (2, "SubnetDrift"));
    story.until_event("MassDrift", "4 of 4 nodes");
    story.holds_for(600, "no node is replaced", || story.instances() == old && story.tainted_nodes().is_empty());
    assert!(is_halted(&story));

    story.annotate(Kind::Pool, "main", "tenon.sh/allow-mass-drift", "true");
    story.settle();
    assert_eq!((story.instances(), story.running("web")), (["i-5", "i-6", "i-7", "i-8"].map(String::from).into(), 4));
}

#[test]
fn the_moves_of_a_static_pool_and_of_the_planner_share_one_pdb() {
    let story = Story::with_pool(pool(&["compute-2"]));
    story.create(
        Kind::Pool,
        merged(pool(&["compute-2"]), json!({"metadata": {"name": "fixed"}, "spec": {"replicas": 1}})),
    );
    story.pass(60);
    story.run(Workload::new("web", 2, 600).one_per_node().max_unavailable(1));
    story.kill_controller();
    story.change(|world| world.cloud.image += 1);
    story.settle();
    assert_eq!((story.evicted().len(), story.metric("tenon_plan_faults_total", &[])), (2, 0.0));
}

#[test]
fn no_replacement_is_launched_that_pods_which_a_limit_keeps_pending_would_take() {
    let story = Story::with_pool(pool(&["general-2"]));
    story.edit_pool(json!({"limits": {"nodes": "2"}}));
    story.run(Workload::new("web", 2, 1_500));
    story.scale("web", 3);
    story.pass(30);
    story.drift();
    story.until_event("DisruptionBlocked", "pending");
    story.pass(30 * 60);
    assert_eq!((story.counters().launches, story.evicted()), (2, vec![]));

    // A pending pod that would not fit on it holds nothing up.
    story.scale("web", 2);
    story.deploy(Workload::new("large", 1, 3_000));
    story.until("both are replaced", || story.instances() == ["i-3", "i-4"]);
}
