//! Where prices tie, a plan takes the zones in turn and parts a workload's replicas. Very many small nodes are avoided.

#![cfg(test)]

use std::collections::BTreeSet;

use tenon_check::check;
use tenon_model::{HoldMode, InstanceType, Limits, Plan, Pool, Settings, Snapshot};
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{NodeExt, instance_type, node, offering, pool, snapshot, workload};

fn plan_under(shape_tolerance: u32, cluster: &Snapshot) -> Plan {
    let settings = Settings { hold: HoldMode::Auto, shape_tolerance, ..Settings::default() };
    let plan = Scheduler::new(settings.clone()).plan(cluster, &Progress::default());
    assert_eq!(check(cluster, &settings, &plan), []);
    assert_eq!(plan.unplaced, []);
    plan
}

fn plan(cluster: &Snapshot) -> Plan {
    plan_under(Settings::default().shape_tolerance, cluster)
}

/// Types of 4 and 8 cores, of which the first costs 40 cents.
fn family(cents_for_eight: u64) -> Pool {
    pool("main", [instance_type("four", "cpu=4", 40), instance_type("eight", "cpu=8", cents_for_eight)])
}

fn zones(plan: &Plan) -> Vec<&str> {
    let mut zones: Vec<&str> = plan.claims.iter().map(|claim| &*claim.offering.zone).collect();
    zones.sort_unstable();
    zones
}

/// The replicas of a workload on each new node, the fewest first.
fn replicas(cluster: &Snapshot, plan: &Plan, name: &str) -> Vec<usize> {
    let own = |pods: &[usize]| pods.iter().filter(|&&pod| cluster.pending[pod].name.starts_with(name)).count();
    let mut counts: Vec<usize> = plan.claims.iter().map(|claim| own(&claim.pods)).collect();
    counts.sort_unstable();
    counts
}

#[test]
fn nodes_take_the_zones_in_turn_and_still_allow_them_all() {
    let plan = plan(&snapshot([family(90)], [], workload("web", "cpu=3").times(6)));
    assert_eq!(zones(&plan), ["a", "a", "b", "b", "c", "c"]);
    assert!(plan.claims.iter().all(|claim| claim.zones.len() == 3 && claim.preferred_zone().is_some()));
}

#[test]
fn a_node_goes_where_its_workload_is_not_and_then_where_nodes_are_few() {
    let web = workload("web", "cpu=3");
    let full = |name: &str, zone: &str| node(name, zone, "cpu=0");
    let nodes = [node("own", "a", "cpu=3").running(web.times(1)), full("x", "b"), full("y", "b"), full("z", "b")];
    let nodes = nodes.into_iter().chain([full("v", "c"), full("w", "c")]);
    assert_eq!(zones(&plan(&snapshot([family(90)], nodes, web.times(1)))), ["c"]);
}

#[test]
fn no_zone_is_taken_at_a_higher_price() {
    let offerings = vec![offering("a", 41), offering("b", 40), offering("c", 41)];
    let kind = InstanceType { offerings, ..instance_type("four", "cpu=4", 0) };
    let plan = plan(&snapshot([pool("main", [kind])], [], workload("web", "cpu=3").times(3)));
    assert_eq!(zones(&plan), ["b", "b", "b"]);
    assert_eq!(plan.claims[0].preferred_zone(), None);
}

#[test]
fn a_node_with_most_of_a_workload_is_split_only_if_that_is_free() {
    let pods = [workload("web", "cpu=950m").times(12), workload("login", "cpu=100m").times(3)].concat();
    let tied = snapshot([family(80)], [], pods.clone());
    let parted = plan(&tied);
    assert_eq!((replicas(&tied, &parted, "web"), replicas(&tied, &parted, "login")), (vec![4; 3], vec![1; 3]));
    assert_eq!(zones(&parted), ["a", "b", "c"]);

    let cheaper = snapshot([family(79)], [], pods.clone());
    assert_eq!(replicas(&cheaper, &plan(&cheaper), "web"), [4, 8]);
    let limited = snapshot([Pool { limits: Limits { nodes: Some(2), ..Limits::default() }, ..family(80) }], [], pods);
    assert_eq!(plan(&limited).claims.len(), 2);
}

#[test]
fn replicas_change_places_with_other_pods_on_full_nodes() {
    let pods = [workload("big", "cpu=2 memory=1Gi").times(2), workload("other", "cpu=2 memory=2Gi").times(2)].concat();
    let cluster = snapshot([family(90)], [], pods);
    let plan = plan(&cluster);
    assert_eq!((replicas(&cluster, &plan, "big"), replicas(&cluster, &plan, "other")), (vec![1, 1], vec![1, 1]));
}

#[test]
fn pods_that_must_share_a_node_and_the_pods_of_a_job_stay_together() {
    let job = workload("job", "cpu=1").labelled("batch.kubernetes.io/job-name=job");
    for together in [workload("pair", "cpu=1").joins("host", "pair"), job] {
        assert_eq!(plan(&snapshot([family(80)], [], together.times(8))).claims.len(), 1);
    }
}

#[test]
fn very_many_small_nodes_give_way_to_fewer_that_cost_a_little_more() {
    let types_for = |pods: usize, cents_for_eight: u64, shape_tolerance: u32| {
        let kinds = [instance_type("one", "cpu=4 gpu=1", 100), instance_type("eight", "cpu=32 gpu=8", cents_for_eight)];
        let cluster = snapshot([pool("gpu", kinds)], [], workload("train", "cpu=3 gpu=1").times(pods));
        let claims = plan_under(shape_tolerance, &cluster).claims;
        Vec::from_iter(claims.iter().map(|claim| claim.instance_types[0].name.to_string()).collect::<BTreeSet<_>>())
    };
    assert_eq!(types_for(400, 820, 100), ["eight"]);
    // Too dear, too few to matter, and turned off.
    assert_eq!([types_for(400, 840, 100), types_for(80, 820, 100), types_for(400, 820, 0)], [["one"]; 3]);
}
