//! The rules for what a plan gives to buffers and requests.

use std::collections::HashSet;

use tenon_model::{Demand, DemandRule, Host, NodeStage, Plan, Room, Snapshot, keys};

use crate::fault::{Fault, RoomRule, Subject, Violation};

pub(crate) fn faults(snapshot: &Snapshot, plan: &Plan) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (index, demand) in snapshot.demand.iter().enumerate() {
        let rules = plan.rooms.get(index).map_or(vec![RoomRule::Count], |room| broken(snapshot, plan, demand, room));
        let violation = |rule| Violation::Demand { object: demand.id.to_string(), rule };
        faults.extend(rules.into_iter().map(|rule| Fault { subject: Subject::Plan, violation: violation(rule) }));
    }
    faults
}

/// Whether a rule between pods binds placeholders too. They keep their places while pods come and go, so only what keeps
/// two off one node must hold at every moment.
pub(crate) fn binds_placeholders(fault: &Fault) -> bool {
    matches!(&fault.violation, Violation::AntiAffinity { key, .. } if &**key == keys::HOSTNAME)
}

fn broken(snapshot: &Snapshot, plan: &Plan, demand: &Demand, room: &Room) -> Vec<RoomRule> {
    let placed = |set: usize| room.places.iter().filter(|it| it.set == set).map(|it| u64::from(it.count)).sum::<u64>();
    let sets = || demand.sets.iter().enumerate().map(|(index, set)| (placed(index), u64::from(set.count)));
    let is_whole = sets().all(|(placed, wanted)| placed >= wanted);
    let is_miscounted = sets().any(|(placed, wanted)| placed > wanted)
        || room.places.iter().any(|place| place.set >= demand.sets.len())
        || (!is_whole && room.shortfall.is_none());

    // The pods that wait for a request count as a part of it.
    let names: HashSet<_> = demand.consumers.iter().collect();
    let is_consumer = |&pod: &usize| {
        snapshot
            .pending
            .get(pod)
            .is_some_and(|it| it.profile.namespace == demand.id.namespace && names.contains(&it.name))
    };
    let of_claims = plan.claims.iter().flat_map(|claim| &claim.pods);
    let has_any = !room.places.is_empty()
        || of_claims.chain(plan.assignments.iter().flat_map(|assignment| &assignment.pods)).any(is_consumer);
    let lacks_any = !is_whole || plan.unplaced.iter().flat_map(|group| &group.pods).any(is_consumer);

    let may_launch =
        demand.back_off.is_none() && matches!(demand.rule, DemandRule::AsManyAsFit | DemandRule::AllOrNone);
    let may_use = |host: Host| match host {
        Host::Claim(claim) => may_launch && claim < plan.claims.len(),
        Host::Node(node) => snapshot.nodes.get(node).is_some_and(|node| {
            !node.in_move && (demand.rule != DemandRule::AllOnReadyNodes || node.stage == NodeStage::Initialized)
        }),
    };
    let each = [
        (is_miscounted, RoomRule::Count),
        (demand.is_all_or_none() && has_any && lacks_any, RoomRule::Partial),
        (!room.places.iter().all(|place| may_use(place.host)), RoomRule::Host),
    ];
    each.into_iter().filter_map(|(is_broken, rule)| is_broken.then_some(rule)).collect()
}
