//! The generator's promises.

#![cfg(test)]

use clap::ValueEnum;
use tenon_bench::scenario::{Kind, Name, Scenario, catalog_beside};
use tenon_model::{CapacityType, HoldMode, Instance, Settings, keys};
use tenon_pricing::bill::Bill;
use tenon_scheduler::{Progress, Scheduler};

const SIZE: usize = 100;

fn generate(kind: Kind, seed: u64) -> Scenario {
    Scenario::generate(Name { kind, size: SIZE }, seed).unwrap()
}

#[test]
fn the_seed_alone_decides_a_scenario() {
    for &kind in Kind::value_variants() {
        let first = generate(kind, 1);
        assert!(first == generate(kind, 1), "{kind}");
        assert!(first.manifests != generate(kind, 2).manifests, "{kind}");
    }
}

#[test]
fn every_pod_gets_a_node_in_a_plan_that_passes_the_checker() {
    for &kind in Kind::value_variants().iter().filter(|kind| **kind != Kind::HalfEmpty) {
        for (seed, hold) in [(1, HoldMode::Off), (2, HoldMode::Auto)] {
            let (snapshot, settings) =
                (generate(kind, seed).snapshot().unwrap(), Settings { hold, ..Settings::default() });
            let mut scheduler = Scheduler::new(settings.clone());
            let plan = scheduler.plan(&snapshot, &Progress::default());
            assert_eq!(plan.claims.iter().map(|claim| claim.pods.len()).sum::<usize>(), SIZE, "{kind}");
            assert_eq!(tenon_check::check(&snapshot, &settings, &plan), [], "{kind}");
            assert!(scheduler.lower_bound(&snapshot, &plan) <= plan.cost(), "{kind}");
            let is_reserved = plan.claims.iter().any(|claim| claim.offering.capacity_type == CapacityType::Reserved);
            assert_eq!(is_reserved, kind == Kind::Reserved, "{kind}");
        }
    }
}

#[test]
fn commitments_for_half_of_the_services_are_used_and_the_bill_is_close_to_its_bound() {
    let snapshot = Scenario::generate(Name { kind: Kind::Committed, size: 1000 }, 1).unwrap().snapshot().unwrap();
    let mut scheduler = Scheduler::new(Settings { hold: HoldMode::Auto, ..Settings::default() });
    let plan = scheduler.plan(&snapshot, &Progress::default());
    let bill = Bill::of_instances(&snapshot, &plan.claims.iter().map(Instance::of_claim).collect::<Vec<_>>());
    let declared: f64 = bill.commitments.iter().map(|it| it.declared.dollars()).sum();
    let gap = bill.total.dollars() / scheduler.lower_bound_of_bill(&snapshot, &plan).dollars();
    assert!(bill.unused().dollars() <= 0.02 * declared && (1.0..1.04).contains(&gap), "{:?}, {gap}", bill.commitments);
    assert!(plan.claims.iter().any(|claim| claim.offering.capacity_type == CapacityType::Spot));
}

#[test]
fn a_half_empty_cluster_is_about_half_used_and_waits_for_nothing() {
    let snapshot = generate(Kind::HalfEmpty, 1).snapshot().unwrap();
    assert_eq!((snapshot.nodes.len(), snapshot.pending.len()), (SIZE, 0));
    assert!(snapshot.nodes.iter().all(|node| node.requested.first_beyond(&node.allocatable).is_none()));
    let shares = snapshot.nodes.iter().map(|node| {
        let share = |name| node.requested.get(name).as_f64() / node.allocatable.get(name).as_f64();
        share(keys::CPU).max(share(keys::MEMORY))
    });
    let mean = shares.sum::<f64>() / SIZE as f64;
    assert!((0.4..0.65).contains(&mean), "{mean}");
}

#[test]
fn each_scenario_in_a_directory_finds_its_own_catalog() {
    let directory = tempfile::tempdir().unwrap();
    let scenarios = [Kind::Services, Kind::Reserved].map(|kind| generate(kind, 1));
    let paths = scenarios.each_ref().map(|scenario| scenario.write(directory.path()).unwrap());
    for (scenario, path) in scenarios.iter().zip(paths) {
        assert!(std::fs::read_to_string(&path).unwrap() == scenario.manifests);
        assert!(tenon_manifests::read_catalog(&catalog_beside(&path, None)).unwrap() == *scenario.catalog);
    }
}

#[test]
fn a_name_is_a_kind_and_a_size_within_limits() {
    for name in ["services-200", "half-empty-5k"] {
        assert_eq!(name.parse::<Name>().unwrap().to_string(), name);
    }
    for name in ["services", "services-0", "services-k", "half-empty-100k", "other-5", "gpu-18446744073709551615k"] {
        assert!(name.parse::<Name>().is_err(), "{name}");
    }
}
