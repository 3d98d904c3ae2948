//! NodeOverlays in a running cluster.

use serde_json::{Value, json};
use tenon_api::names::annotation::{CAPACITY_OVERLAY_APPLIED, DISKS_COUNTED, PRICE_OVERLAY_APPLIED};
use tenon_model::{Price, PriceParts, keys};

use crate::engine::object::{Object, text};
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::story::{Story, merged, pool};

const DEVICE: &str = "example.com/device";

/// Of the pool's two types, `compute-2` has the lower list price.
fn story() -> Story {
    Story::with_pool_and(pool(&["compute-2", "general-2"]), |deployment| deployment.settings.applies_overlays = true)
}

fn overlay(name: &str, family: &str, spec: Value) -> Value {
    let requirements = json!([{"key": "fake.tenon.sh/family", "operator": "In", "values": [family]}]);
    let spec = merged(json!({"requirements": requirements}), spec);
    json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
}

fn types(story: &Story) -> Vec<String> {
    story.all(Kind::Node).iter().map(|node| node.label(keys::INSTANCE_TYPE).into()).collect()
}

fn reason(story: &Story, overlay: &str) -> String {
    text(&story.get(Kind::Overlay, overlay).condition("ValidationSucceeded")["reason"]).into()
}

#[test]
fn running_nodes_move_to_a_family_that_an_overlay_makes_cheaper_and_back_once_it_goes() {
    let story = story();
    story.run(Workload::new("web", 2, 1_500));
    story.consolidate();
    story.settle();
    assert_eq!(types(&story), ["compute-2"; 2]);

    // The replacements have the higher list price, so every check of the move must go by the overlay.
    story.create(Kind::Overlay, overlay("contract", "general", json!({"priceAdjustment": "-70%"})));
    story.settle();
    assert_eq!(types(&story), ["general-2"; 2]);
    assert!(story.has_event("ConsolidationCandidate", "; the list price goes from $0.0760 to $0.0920"));
    assert_eq!(story.counters().launches, 4);
    for claim in story.all(Kind::Claim) {
        assert_eq!([PRICE_OVERLAY_APPLIED, CAPACITY_OVERLAY_APPLIED].map(|key| claim.annotation(key)), ["true", ""]);
    }

    story.restart_controller(|_| {});
    story.settle();
    assert_eq!((story.counters().launches, story.requests("PATCH nodeoverlays").len()), (4, 1));
    story.delete(Kind::Overlay, "contract");
    story.until("the nodes have moved back", || types(&story) == ["compute-2"; 2]);
}

#[test]
fn a_pod_gets_the_resource_that_an_overlay_adds_and_no_node_drifts_for_it() {
    let story = story();
    story.run(Workload::new("web", 1, 1_500));
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "100m", DEVICE: "1"}}});
    story.deploy(Workload::new("encode", 2, 100).spec(json!({"containers": [container]})));
    story.holds_for(60, "no type has the resource", || story.instances().len() == 1);

    story.create(Kind::Overlay, overlay("devices", "general", json!({"capacity": {DEVICE: 2}})));
    story.until_running("encode", 2);
    let claim = story.claim_of(story.node_of("encode").name());
    assert_eq!([claim.label(keys::INSTANCE_TYPE), claim.annotation(CAPACITY_OVERLAY_APPLIED)], ["general-2", "true"]);

    story.patch(Kind::Overlay, "devices", json!({"spec": {"requirements": [], "capacity": {DEVICE: 4}}}));
    story.settle();
    assert_eq!(story.counters().launches, 2);
    assert!(story.all(Kind::Claim).iter().all(|claim| !claim.is("Drifted")));
}

#[test]
fn a_static_pool_launches_by_the_overlaid_prices() {
    let story = Story::empty();
    story.create(Kind::Overlay, overlay("licence", "compute", json!({"priceAdjustment": "+200%"})));
    story.create(Kind::Pool, merged(pool(&["compute-2", "general-2"]), json!({"spec": {"replicas": 1}})));
    story.start_controller(|it| (it.settings.applies_overlays, it.settings.static_capacity) = (true, true));
    story.until("the node is there", || !types(&story).is_empty());
    assert_eq!(types(&story), ["general-2"]);
    assert_eq!(story.all(Kind::Claim)[0].annotation(PRICE_OVERLAY_APPLIED), "true");
}

#[test]
fn an_overlay_that_is_not_applied_says_why() {
    let story = story();
    let reasons = || ["a", "b", "c"].map(|name| reason(&story, name));
    story.create(Kind::Overlay, overlay("a", "general", json!({"price": "0.01"})));
    story.create(Kind::Overlay, overlay("b", "general", json!({"price": "9"})));
    story.create(Kind::Overlay, overlay("c", "general", json!({"capacity": {"vpc.amazonaws.com/efa": 1}})));
    story.run(Workload::new("web", 1, 1_500));
    assert_eq!(reasons(), ["Conflict", "ValidationSucceeded", "RuntimeValidation"]);
    assert_eq!(types(&story), ["compute-2"]);
    assert_eq!(["a", "b"].map(|name| story.get(Kind::Overlay, name).is("Ready")), [false, true]);

    story.patch(Kind::Overlay, "b", json!({"spec": {"weight": 1}}));
    story.within(5, "the conflict is over", || reason(&story, "a") == "ValidationSucceeded");
    story.restart_controller(|deployment| deployment.settings.applies_overlays = false);
    story.until("the gate shows", || reasons() == ["FeatureGateOff", "FeatureGateOff", "RuntimeValidation"]);
    story.settle();
}

#[test]
fn disks_merge_only_the_nodes_that_were_planned_with_them() {
    for (is_upgrade, expected) in [(true, &["compute-2"; 2][..]), (false, &["compute-4"])] {
        let story = Story::with_pool(pool(&["compute-2"]));
        let count_disks = || {
            story.change(|world| {
                let (listed, disks) = (world.cloud.listed.clone(), Price::from_nanos(50_000_000));
                let types =
                    listed.instance_types().iter().filter_map(|it| it.repriced(|parts| PriceParts { disks, ..parts }));
                world.cloud.sell(listed.with_types(types));
            });
        };
        (!is_upgrade).then(count_disks);
        story.run(Workload::new("web", 2, 1_500));
        assert!(story.all(Kind::Claim).iter().all(|claim| claim.annotation(DISKS_COUNTED).is_empty() == is_upgrade));
        is_upgrade.then(count_disks);
        story.allow_types(&["compute-2", "compute-4"]);
        story.edit_pool(json!({"disruption": {"budgets": [{"nodes": "100%"}]}}));
        story.consolidate();
        story.settle();
        assert_eq!(types(&story), expected);
    }
}
