//! The room of buffers and requests.

use std::sync::Arc;

use tenon_check::{RoomRule, Violation, check};
use tenon_model::{DemandRule, Host, NodeStage, Place, Plan, Room, Settings, Snapshot, keys};
use tenon_testkit::{claim, demand, node, snapshot, workload};

use crate::{assigning, broken, launching, usual_pool};

/// A node of 4 cores, and two placeholders of one core.
fn cluster(rule: DemandRule) -> Snapshot {
    let demand = vec![demand("spare", rule, &workload("spare", "cpu=1").times(2))];
    Snapshot { demand, ..snapshot([usual_pool()], [node("n", "a", "cpu=4")], []) }
}

fn with_room(plan: Plan, host: Host, count: u32, shortfall: Option<&str>) -> Plan {
    let places = Vec::from_iter((count > 0).then_some(Place { host, set: 0, count }));
    Plan { rooms: vec![Room { places, shortfall: shortfall.map(Into::into) }], ..plan }
}

fn rules(snapshot: &Snapshot, plan: &Plan) -> Vec<RoomRule> {
    let rule = |violation| if let Violation::Demand { rule, .. } = violation { rule } else { panic!("{violation}") };
    check(snapshot, &Settings::default(), plan).into_iter().map(|fault| rule(fault.violation)).collect()
}

#[test]
fn a_request_gets_all_its_room_or_none_and_a_buffer_any_part_with_a_reason() {
    let on_node = |count, shortfall| with_room(Plan::default(), Host::Node(0), count, shortfall);
    let (buffer, request) = (cluster(DemandRule::AsManyAsFit), cluster(DemandRule::AllOrNone));
    assert_eq!(rules(&buffer, &on_node(1, Some("full"))), []);
    assert_eq!(rules(&buffer, &on_node(1, None)), [RoomRule::Count]);
    assert_eq!(rules(&buffer, &on_node(3, None)), [RoomRule::Count]);
    assert_eq!(rules(&request, &on_node(2, None)), []);
    assert_eq!(rules(&request, &on_node(0, Some("full"))), []);
    assert_eq!(rules(&request, &on_node(1, Some("full"))), [RoomRule::Partial]);
}

#[test]
fn a_check_uses_only_nodes_that_are_ready_and_a_booking_launches_nothing() {
    for (rule, expected) in [
        (DemandRule::AllOrNone, &[][..]),
        (DemandRule::AllOnReadyNodes, &[RoomRule::Host]),
        (DemandRule::Booked, &[RoomRule::Host]),
    ] {
        let cluster = cluster(rule);
        let plan = launching([claim(&cluster.pools[0], "small", "a", [])]);
        assert_eq!(rules(&cluster, &with_room(plan, Host::Claim(0), 2, None)), expected, "{rule:?}");
    }
    let mut starting = cluster(DemandRule::AllOnReadyNodes);
    Arc::make_mut(&mut starting.nodes[0]).stage = NodeStage::Booting;
    assert_eq!(rules(&starting, &with_room(Plan::default(), Host::Node(0), 2, None)), [RoomRule::Host]);
}

#[test]
fn placeholders_must_fit_beside_the_pods_and_no_pod_may_count_on_them() {
    let beside = |pod: tenon_testkit::Workload| {
        let cluster = Snapshot { pending: pod.times(1), ..cluster(DemandRule::AsManyAsFit) };
        broken(&cluster, &with_room(assigning(&[0]), Host::Node(0), 2, None))
    };
    assert_eq!(beside(workload("web", "cpu=2")), "");
    assert_eq!(beside(workload("web", "cpu=3")), "Room");
    assert_eq!(beside(workload("web", "cpu=1").avoids(keys::HOSTNAME, "spare")), "AntiAffinity");
    assert_eq!(beside(workload("web", "cpu=1").joins(keys::HOSTNAME, "spare")), "Affinity");
}
