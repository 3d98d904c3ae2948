//! Buffers and requests in random clusters, against the checker.

use rand::Rng;
use rand::rngs::SmallRng;
use tenon_check::{SourceRule, Violation, check, check_moves};
use tenon_model::disruption::{DisruptionReason, Move};
use tenon_model::{Demand, DemandKind, DemandRule, Host, Plan, Snapshot};
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{Cluster, demand, for_all};

use crate::checked::{running, seeded};
use crate::world::{World, pods};

/// Some of the cluster's kinds of pod, as requests and then buffers.
fn drawn(cluster: &Cluster, random: &mut SmallRng) -> Vec<Demand> {
    let rules = [DemandRule::AllOrNone, DemandRule::AllOnReadyNodes, DemandRule::AsManyAsFit, DemandRule::AsManyAsFit];
    let pending = &cluster.snapshot.pending;
    let mut all = Vec::new();
    for (index, rule) in rules.into_iter().enumerate() {
        if !pending.is_empty() && random.random_bool(0.6) {
            let pod = pending[random.random_range(0..pending.len())].clone();
            all.push(demand(&format!("d{index}"), rule, &vec![pod; random.random_range(1..8)]));
        }
    }
    all
}

/// As the index does with the places on nodes that exist.
fn keep_places(snapshot: &mut Snapshot, plan: &Plan) {
    for (demand, room) in snapshot.demand.iter_mut().zip(&plan.rooms) {
        let name =
            |host| if let Host::Node(node) = host { Some(snapshot.nodes[node].stable_name().clone()) } else { None };
        demand.sets[0].places = room.places.iter().filter_map(|it| Some((name(it.host)?, it.count))).collect();
        demand.sets[0].is_planned = true;
    }
}

#[test]
fn every_plan_with_demand_passes_the_checker_and_costs_no_pod_its_place() {
    let mut launched = 0;
    for_all(300, |cluster| {
        let snapshot = Snapshot { demand: drawn(cluster, &mut seeded(cluster)), ..cluster.snapshot.clone() };
        let (mut scheduler, progress) = (Scheduler::new(cluster.settings.clone()), Progress::default());
        let (plan, alone) = (scheduler.plan_with_demand(&snapshot, &progress), scheduler.plan(&snapshot, &progress));
        launched +=
            plan.rooms.iter().flat_map(|room| &room.places).filter(|it| matches!(it.host, Host::Claim(_))).count();
        match check(&snapshot, &cluster.settings, &plan).first() {
            Some(fault) => Err(format!("{fault}\n{:#?}", snapshot.demand)),
            None if plan.unplaced != alone.unplaced => Err("other pods are left out".into()),
            None => Ok(()),
        }
    });
    assert!(launched > 100, "{launched}");
}

#[test]
fn every_decision_beside_buffers_passes_the_checker() {
    let mut moves = 0;
    for_all(200, |cluster| {
        let random = &mut seeded(cluster);
        let mut world = running(cluster, random);
        world.snapshot.demand = drawn(cluster, random);
        world.snapshot.demand.retain(|demand| demand.id.kind == DemandKind::Buffer);
        let plan = Scheduler::new(cluster.settings.clone()).plan_with_demand(&world.snapshot, &Progress::default());
        keep_places(&mut world.snapshot, &plan);
        // This holds the moves to the checker.
        moves += world.decide().moves.len();
        Ok(())
    });
    assert!(moves > 50, "{moves}");
}

#[test]
fn the_checker_faults_a_move_that_takes_a_buffers_last_room_or_a_booked_node() {
    let mut world = World::new().node("two", []);
    let deletion: Vec<Move> = world.decide().moves;
    assert_eq!(deletion[0].reason, DisruptionReason::Empty);
    let faults = |world: &World| {
        let faults = check_moves(&world.snapshot, &world.input, &world.settings, &deletion);
        Vec::from_iter(faults.into_iter().map(|fault| fault.violation))
    };
    world.snapshot.demand = vec![demand("spare", DemandRule::AsManyAsFit, &pods("spare", 1, 1))];
    world.snapshot.demand[0].sets[0].places = vec![(world.snapshot.nodes[0].stable_name().clone(), 1)];
    assert_eq!(faults(&world), [Violation::RoomLost("CapacityBuffer default/spare".into())]);
    assert_eq!(world.decide().moves, []);

    world.snapshot.demand.clear();
    world.input.nodes[0].booked_by = Some("ProvisioningRequest default/train".into());
    assert!(matches!(faults(&world)[..], [Violation::Source { rule: SourceRule::Booked, .. }]));
    assert_eq!(world.decide().moves, []);
}
