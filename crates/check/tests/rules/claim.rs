use std::sync::Arc;

use tenon_model::{InstanceType, MinValues, MinValuesPolicy, PlannedClaim, Pool, Settings, Snapshot, keys};
use tenon_testkit::{claim, instance_type, labels, offering, pool, requirements, snapshot, workload};

use crate::{broken, broken_under, launching, usual_pool};

fn one_pod_for(pool: Pool) -> Snapshot {
    snapshot([pool], [], workload("web", "cpu=1").times(1))
}

fn judge(cluster: &Snapshot, types: &str, zones: &str) -> String {
    broken(cluster, &launching([claim(&cluster.pools[0], types, zones, [0])]))
}

fn wanting(key: &str, count: usize) -> Snapshot {
    let sized =
        |(name, family): (&str, &str)| InstanceType { labels: labels(family), ..instance_type(name, "cpu=2", 10) };
    let types = [("x1", "family=x"), ("x2", "family=x"), ("y1", "family=y")].map(sized);
    one_pod_for(Pool { min_values: vec![MinValues { key: key.into(), count }], ..pool("main", types) })
}

#[test]
fn a_claim_needs_pods_types_and_a_pool_of_the_snapshot() {
    let cluster = one_pod_for(usual_pool());
    let good = claim(&cluster.pools[0], "small", "a", [0]);
    let stranger = Arc::new(Pool { name: "gone".into(), ..usual_pool() });
    assert_eq!(broken(&cluster, &launching([good.clone()])), "");
    assert_eq!(broken(&cluster, &launching([good.clone(), claim(&cluster.pools[0], "small", "a", [])])), "NoPods");
    assert_eq!(broken(&cluster, &launching([claim(&stranger, "small", "a", [0])])), "UnknownPool");
    assert_eq!(broken(&cluster, &launching([PlannedClaim { instance_types: vec![], ..good }])), "NotCheapest");
}

#[test]
fn a_claim_has_the_labels_that_its_pool_defines_and_no_others() {
    let cluster =
        one_pod_for(Pool { labels: labels("tier=1"), requirements: requirements("team In red"), ..usual_pool() });
    let with = |text| {
        let claim = PlannedClaim { labels: labels(text), ..claim(&cluster.pools[0], "small", "a", [0]) };
        broken(&cluster, &launching([claim]))
    };
    assert_eq!(with("pool=main tier=1 team=red"), "");
    assert_eq!(with("pool=main tier=1 team=blue"), "PoolLabel");
    assert_eq!(with("pool=main tier=1"), "PoolLabel");
    assert_eq!(with("pool=main team=red"), "PoolLabel");
    assert_eq!(with("pool=main tier=1 team=red extra=1"), "PoolLabel");
}

#[test]
fn a_claim_lists_only_types_that_its_pool_allows_and_each_once() {
    let cluster = one_pod_for(Pool { requirements: requirements("type NotIn large"), ..usual_pool() });
    assert_eq!(judge(&cluster, "small", "a"), "");
    assert_eq!(judge(&cluster, "small large", "a"), "StrayType");
    assert_eq!(judge(&cluster, "small small", "a"), "StrayType");
}

#[test]
fn the_offering_is_the_cheapest_that_is_available() {
    let mut offerings = vec![offering("a", 11), offering("b", 10), offering("c", 9)];
    offerings[2].available = false;
    let cluster = one_pod_for(pool("main", [InstanceType { offerings, ..instance_type("small", "cpu=2", 0) }]));
    assert_eq!(judge(&cluster, "small", "b a c"), "");
    assert_eq!(judge(&cluster, "small", "a b"), "NotCheapest");
    assert_eq!(judge(&cluster, "small", "c b"), "NotCheapest");
}

#[test]
fn types_come_cheapest_first() {
    let cluster =
        one_pod_for(pool("main", [10, 20, 30].map(|cents| instance_type(&format!("t{cents}"), "cpu=2", cents))));
    assert_eq!(judge(&cluster, "t10 t20 t30", "a"), "");
    assert_eq!(judge(&cluster, "t10 t30 t20", "a"), "TypeOrder");
}

#[test]
fn only_min_values_may_take_a_list_past_the_cap() {
    let settings = Settings { max_instance_types: 1, ..Settings::default() };
    let judge = |cluster: &Snapshot, types| {
        broken_under(&settings, cluster, &launching([claim(&cluster.pools[0], types, "a", [0])]))
    };
    assert_eq!(judge(&one_pod_for(usual_pool()), "small large"), "TooManyTypes");
    assert_eq!(judge(&wanting("family", 2), "x1 y1"), "");
    assert_eq!(judge(&wanting("family", 2), "x1 x2 y1"), "TooManyTypes");
}

#[test]
fn min_values_counts_distinct_values_and_open_zones() {
    assert_eq!(judge(&wanting("family", 2), "x1 y1", "a"), "");
    assert_eq!(judge(&wanting("family", 2), "x1 x2", "a"), "MinValues");
    assert_eq!(judge(&wanting(keys::ZONE, 2), "x1", "a b"), "");
    assert_eq!(judge(&wanting(keys::ZONE, 2), "x1 y1", "a"), "MinValues");
}

#[test]
fn min_values_may_be_relaxed_only_under_best_effort_and_only_openly() {
    let cluster = wanting("family", 2);
    let lenient = Settings { min_values: MinValuesPolicy::BestEffort, ..Settings::default() };
    let plan = |min_values_relaxed| {
        launching([PlannedClaim { min_values_relaxed, ..claim(&cluster.pools[0], "x1", "a", [0]) }])
    };
    assert_eq!(broken_under(&lenient, &cluster, &plan(true)), "");
    assert_eq!(broken_under(&lenient, &cluster, &plan(false)), "MinValues");
    assert_eq!(broken(&cluster, &plan(true)), "MinValuesRelaxed");
}
