use tenon_model::{CapacityType, Limits, Node, NodeStage, PlannedClaim, Pool, ReservationMode, Settings, Snapshot};
use tenon_testkit::{claim, instance_type, node, pool, reserved, resources, snapshot, workload};

use crate::{broken, broken_under, launching, one_each, usual_pool};

fn owned(stage: NodeStage) -> Node {
    Node { pool: Some("main".into()), stage, ..node("n", "a", "cpu=4") }
}

#[test]
fn a_claim_is_charged_its_largest_option_on_top_of_the_nodes_that_stay() {
    let limited = Pool { limits: Limits { resources: resources("cpu=10"), nodes: None }, ..usual_pool() };
    let judge = |stage, types| {
        let cluster = snapshot([limited.clone()], [owned(stage)], workload("web", "cpu=1").times(1));
        broken(&cluster, &launching([claim(&cluster.pools[0], types, "a", [0])]))
    };
    assert_eq!(judge(NodeStage::Booting, "small"), "");
    assert_eq!(judge(NodeStage::Booting, "small large"), "Limit");
    assert_eq!(judge(NodeStage::Leaving, "small large"), "");
}

#[test]
fn the_claims_of_one_plan_add_up() {
    let judge = |text, nodes| {
        let limited = Pool { limits: Limits { resources: resources(text), nodes }, ..usual_pool() };
        let cluster = snapshot([limited], [owned(NodeStage::Initialized)], workload("web", "cpu=1").times(2));
        broken(&cluster, &one_each(&cluster, &["a", "a"]))
    };
    assert_eq!(judge("cpu=8", Some(3)), "");
    assert_eq!(judge("cpu=7", None), "Limit");
    assert_eq!(judge("", Some(2)), "Limit");
}

/// Two pools that share one reservation, and a pod for each.
fn sharing(free: u32, nodes: Vec<Node>) -> Snapshot {
    let mut small = instance_type("small", "cpu=2", 10);
    small.offerings.push(reserved("b", "cr", free));
    snapshot(["one", "two"].map(|name| pool(name, [small.clone()])), nodes, workload("web", "cpu=1").times(2))
}

fn pinned(cluster: &Snapshot, index: usize) -> PlannedClaim {
    let claim = claim(&cluster.pools[index], "small", "b", [index]);
    let offering = claim.instance_types[0].offerings[3].clone();
    PlannedClaim { offering, capacity_types: vec![CapacityType::Reserved], ..claim }
}

#[test]
fn a_reservation_is_shared_by_all_pools_and_by_unlaunched_claims() {
    let judge = |cluster: Snapshot| broken(&cluster, &launching([pinned(&cluster, 0), pinned(&cluster, 1)]));
    let unlaunched = Node { pending_reservation: Some("cr".into()), ..owned(NodeStage::Unlaunched) };
    assert_eq!(judge(sharing(2, vec![])), "");
    assert_eq!(judge(sharing(1, vec![])), "Overdrawn");
    assert_eq!(judge(sharing(2, vec![unlaunched])), "Overdrawn");
}

#[test]
fn no_slot_is_taken_when_reservations_are_off() {
    let (cluster, off) = (sharing(2, vec![]), Settings { reservations: ReservationMode::Off, ..Settings::default() });
    let plan = launching([pinned(&cluster, 0), claim(&cluster.pools[1], "small", "b", [1])]);
    assert_eq!(broken_under(&off, &cluster, &plan), "Overdrawn");
}

#[test]
fn a_claim_that_is_not_pinned_must_rule_reservations_out() {
    let cluster = sharing(2, vec![]);
    let mut loose = claim(&cluster.pools[0], "small", "b", [0, 1]);
    loose.capacity_types.push(CapacityType::Reserved);
    assert_eq!(broken(&cluster, &launching([loose])), "NotCheapest LooseReservation");
}
