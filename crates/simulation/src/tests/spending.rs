//! What the metrics say of money.

use serde_json::json;

use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::story::{Story, pool};

const SAVED: &str = "tenon_saved_dollars_per_hour_total";
const SPENT: &str = "tenon_spent_dollars_total";
const BILL: &str = "tenon_bill_dollars_per_hour";
const BOUND: &str = "tenon_bill_lower_bound_dollars_per_hour";

/// What the cloud charges for the instances that run.
fn charged(story: &Story) -> f64 {
    story.read(|world| world.cloud.running().map(|machine| machine.price.dollars()).sum())
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(expected > 0.0 && (found / expected - 1.0).abs() <= share, "{found} is not {expected}");
}

#[test]
fn nodes_that_come_and_go_with_their_pods_are_spending_and_no_saving() {
    let story = Story::with_pool(pool(&["general-4"]));
    story.consolidate();
    story.deploy(Workload::new("job", 0, 3_000));
    let mut dollars = 0.0;
    for replicas in [2, 0, 1, 0] {
        story.scale("job", replicas);
        for _ in 0..600 {
            story.pass(1);
            dollars += charged(&story) / 3_600.0;
        }
        assert_eq!(story.instances().len(), replicas);
    }
    assert_eq!(story.metric(SAVED, &[]), 0.0);
    assert_near(story.metric(SPENT, &[]), dollars, 0.03);
}

#[test]
fn an_empty_node_that_goes_for_its_drift_is_no_saving_either() {
    let story = Story::half_empty(1, Workload::new("web", 1, 300));
    story.scale("web", 0);
    story.pass(60);
    story.drift();
    story.until("the node is gone", || story.instances().is_empty());
    story.pass(60);
    assert_eq!(story.metric(SAVED, &[]), 0.0);
}

#[test]
fn consolidation_brings_the_bill_down_to_its_bound_and_counts_that_as_saved() {
    let story = Story::half_empty(2, Workload::new("web", 2, 1_800));
    let before = charged(&story);
    assert_near(story.metric(BILL, &[]), before, 1e-9);
    story.within(5, "the scrape is followed by a bound", || story.metric(BOUND, &[]) > 0.0);
    assert_near(story.metric(BOUND, &[]), before / 2.0, 0.1);

    story.consolidate();
    story.settle();
    assert_near(story.metric(BILL, &[]), before / 2.0, 1e-9);
    assert_near(story.metric(SAVED, &[]), before / 2.0, 1e-9);
    assert!(story.metric(BOUND, &[]) <= story.metric(BILL, &[]));
}

#[test]
fn a_commitment_is_in_the_bill_and_its_bound_and_has_series_while_it_lasts() {
    let story = Story::half_empty(1, Workload::new("web", 1, 1_800));
    let spec = json!({"type": "ReservedInstances", "instanceType": "general-4", "count": 4, "dollarsPerHour": "0.40"});
    let metadata = json!({"name": "prepaid"});
    story.create(
        Kind::Commitment,
        json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Commitment", "metadata": metadata, "spec": spec}),
    );
    let of_commitment =
        |part: &str| story.metric(&format!("tenon_commitment_{part}_dollars_per_hour"), &[("commitment", "prepaid")]);
    story.within(120, "the bound knows the commitment", || story.metric(BOUND, &[]) > 0.399);
    assert_eq!([of_commitment("declared"), of_commitment("used"), story.metric(BILL, &[])], [0.4, 0.1, 0.4]);

    story.delete(Kind::Commitment, "prepaid");
    story.within(30, "its series are gone", || of_commitment("declared") == 0.0);
    assert_near(story.metric(BILL, &[]), charged(&story), 1e-9);
}
