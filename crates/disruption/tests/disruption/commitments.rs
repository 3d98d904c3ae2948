//! Moves under commitments.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_check::{Violation, check_later_moves, check_moves};
use tenon_disruption::{Blocker, consolidate};
use tenon_model::disruption::Move;
use tenon_model::{CapacityType, Commitment, Instance, Pod, Price};
use tenon_pricing::bill::Fleet;
use tenon_testkit::{
    NodeExt, instance_type, pool, random_commitments, random_families, reserved_instances, savings_plan, seeds,
    with_spot,
};

use crate::world::{NONE, World, drifted, pods};

/// An m6i.xlarge takes 30 cents of a plan with a discount of 40%.
fn under(commitment: Arc<Commitment>) -> World {
    let types = [("m6i.xlarge", 4, 50), ("m6i.2xlarge", 8, 100), ("m6id.xlarge", 4, 55)];
    let types =
        types.map(|(name, cores, cents)| with_spot(instance_type(name, &format!("cpu={cores}"), cents), cents * 2 / 5));
    let mut world = World::default().with_pool(pool("main", types));
    world.snapshot.commitments = vec![commitment];
    world
}

fn plan(cents: u64) -> World {
    under(savings_plan("plan", cents, "m6i", "40%"))
}

impl World {
    /// With so many more nodes of the type m6i.xlarge, each with a pod that needs one to itself.
    fn full(self, count: usize, capacity: &str) -> Self {
        (0..count).fold(self, |world, _| {
            let pod = tenon_testkit::workload(&format!("w{}", world.input.nodes.len()), "cpu=3").listens(80).times(1);
            world.sold_as("m6i.xlarge", capacity, pod)
        })
    }

    fn sold_as(self, place: &str, capacity: &str, pods: Vec<Pod>) -> Self {
        self.node(place, pods).edited(|node| *node = node.clone().labelled(&format!("capacity={capacity}")))
    }
}

fn savings(moves: &[Move]) -> Vec<f64> {
    moves.iter().map(|found| found.saving.dollars()).collect()
}

#[test]
fn of_moves_that_would_each_pay_alone_only_those_start_that_pay_together() {
    let world = plan(60).full(3, "on-demand");
    let moves = world.decide().moves;
    assert_eq!((savings(&moves), moves[0].launch[0].offering.capacity_type), (vec![0.3], CapacityType::Spot));

    // The checker refuses the same move for a second node.
    let second = Move { remove: vec![(moves[0].remove[0] + 1) % 3], targets: Vec::new(), ..moves[0].clone() };
    let faults = check_later_moves(&world.snapshot, &world.input, &world.settings, &[moves[0].clone(), second]);
    assert_eq!(
        faults.iter().map(|it| (it.move_index(), &it.violation)).collect::<Vec<_>>(),
        [(Some(1), &Violation::Saving)]
    );
}

#[test]
fn a_move_under_way_counts_as_made() {
    assert_eq!(
        plan(60).full(1, "spot").edited(|node| node.pods.clear()).kept().full(3, "on-demand").in_move().moves(),
        NONE
    );
}

#[test]
fn a_covered_node_is_worth_no_eviction_and_its_commitment_is_named() {
    let world = plan(90).node("m6i.xlarge", pods("a", 1, 1)).node("m6i.2xlarge", pods("b", 1, 1));
    assert_eq!(world.moves(), NONE);
    assert_eq!(
        world.blocker(1).to_string(),
        "Commitment plan pays for it, so moving its pods would take nothing off the bill"
    );
}

#[test]
fn an_empty_node_goes_though_it_saves_nothing() {
    let world = plan(30).node("m6i.xlarge", []).node("m6i.xlarge", []);
    assert_eq!(savings(&world.decide().moves), [0.5, 0.0]);
}

#[test]
fn spot_and_uncovered_nodes_move_onto_what_is_unused_and_no_further() {
    let moves = plan(60).full(3, "spot").decide().moves;
    assert_eq!(savings(&moves), [0.2, 0.2]);
    for found in &moves {
        let types: Vec<_> = found.launch[0].instance_types.iter().map(|it| &*it.name).collect();
        assert_eq!((types, &found.launch[0].capacity_types[..]), (vec!["m6i.xlarge"], &[CapacityType::OnDemand][..]));
        assert_eq!(found.launch_cost, Price::ZERO);
    }
    let elsewhere = under(reserved_instances("zonal", 30, 1, "m6i.xlarge", "b")).node("m6id.xlarge a", pods("a", 3, 1));
    let found = elsewhere.decide().moves.remove(0);
    assert_eq!((found.saving.dollars(), &*found.launch[0].zones), (0.55, &["b".into()][..]));
}

#[test]
fn the_checker_refuses_an_option_that_the_commitment_does_not_cover() {
    let world = plan(60).full(1, "spot");
    let mut moves = world.decide().moves;
    moves[0].launch[0].instance_types.extend(world.snapshot.pools[0].catalog.get("m6id.xlarge").cloned());
    let faults = check_moves(&world.snapshot, &world.input, &world.settings, &moves);
    assert!(faults.iter().any(|fault| fault.violation == Violation::Saving), "{faults:?}");
}

#[test]
fn a_drifted_node_is_replaced_under_the_commitment_that_it_frees() {
    let moves = plan(30).full(1, "on-demand").which(drifted(1)).decide().moves;
    assert_eq!(moves[0].launch[0].capacity_types, [CapacityType::OnDemand]);
}

#[test]
fn nothing_moves_onto_or_off_a_commitment_that_is_about_to_end() {
    let mut world = plan(60).full(1, "spot").full(1, "on-demand");
    Arc::make_mut(&mut world.snapshot.commitments[0]).ends_soon = true;
    assert_eq!((world.moves(), world.blocker(0)), (Vec::new(), Blocker::CommitmentEnds("plan".into())));
}

#[test]
fn the_second_look_refuses_a_move_whose_commitment_has_been_taken_meanwhile() {
    let world = plan(30).full(1, "spot");
    let moves = world.decide().moves;
    assert!(world.validate(&moves)[0].is_ok());
    assert!(matches!(world.full(1, "on-demand").validate(&moves)[..], [Err(Blocker::NoCheaperFit(_))]));
}

#[test]
fn each_move_of_a_seeded_cluster_takes_off_the_bill_what_it_says() {
    let mut found = 0;
    for seed in seeds(0..150) {
        let mut random = SmallRng::seed_from_u64(seed);
        let types = random_families(&mut random);
        let mut world = World::default().with_pool(pool("main", types.clone()));
        world.snapshot.commitments = random_commitments(&mut random, 20);
        for index in 0..random.random_range(2..10) {
            let listed = &types[random.random_range(0..types.len())];
            let offering = &listed.offerings[random.random_range(0..listed.offerings.len())];
            let count = random.random_range(0..=listed.allocatable.get("cpu").millis() as usize / 1000);
            let place = format!("{} {}", listed.name, offering.zone);
            world = world.sold_as(&place, offering.capacity_type.as_str(), pods(&format!("w{index}"), 1, count));
        }
        assert_eq!(world.decide().faults, NONE, "seed {seed}");
        let moves = consolidate(&world.snapshot, &world.input, &world.settings).moves;
        assert_eq!(check_later_moves(&world.snapshot, &world.input, &world.settings, &moves), [], "seed {seed}");
        let (mut fleet, snapshot) = (Fleet::staying(&world.snapshot), &world.snapshot);
        for made in &moves {
            let before = fleet.settle().dollars;
            made.remove
                .iter()
                .flat_map(|&it| Instance::of_node(&snapshot.nodes[it], &snapshot.pools))
                .for_each(|it| fleet.remove(&it));
            made.launch.iter().flat_map(Instance::of_claim).for_each(|it| fleet.add(&it));
            assert!(
                (before - fleet.settle().dollars - made.saving.dollars()).abs() < 1e-8,
                "seed {seed}: {}",
                world.show(made)
            );
            found += usize::from(made.launch.iter().map(|it| it.offering.price).sum::<Price>() > made.launch_cost);
        }
    }
    assert!(found > 50, "{found}");
}
