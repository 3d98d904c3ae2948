//! What holds for the plan of any cluster under any caps, tried on random ones.

#![cfg(test)]

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_check::check;
use tenon_model::{
    Labels, Limit, Measure, Node, Plan, PlannedClaim, Price, Quantity, Reason, Refusal, Scope, Settings, Snapshot,
    cap_charges,
};
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{
    Cluster, describe_plan, pool, random_cluster, random_commitments, random_families, requirements, seeds, snapshot,
    workload,
};

const SEEDS: u64 = 600;
const SELECTORS: [&str; 7] =
    ["", "", "zone In a", "zone NotIn a", "capacity In spot", "capacity In on-demand; zone In b c", "team In red"];
/// What each node that runs is taken to cost.
const RUNNING: Price = Price::from_nanos(50_000_000);

/// The most that a claim could take of a cap, by trying all that it allows.
fn worst_case(claim: &PlannedClaim, cap: &Limit) -> Quantity {
    let (allowed, mut most) = (claim.requirements(), Quantity::ZERO);
    for kind in &claim.instance_types {
        for offering in &kind.offerings {
            let cloud: Labels = kind.node_labels(offering);
            let labels = claim.labels.with(cloud.iter().map(|(key, value)| (key.clone(), value.clone())));
            if allowed.allow(&labels) && cap.selects(Some(&claim.pool.name), &labels) {
                most = most.max(cap.id.measure.of(&kind.capacity, offering.list_price()));
            }
        }
    }
    most
}

fn taken(plan: &Plan, cap: &Limit) -> Quantity {
    plan.claims.iter().fold(Quantity::ZERO, |sum, claim| sum + worst_case(claim, cap))
}

fn with_caps(snapshot: &Snapshot, caps: &[Limit]) -> Snapshot {
    let caps: Vec<_> = caps.iter().cloned().map(Arc::new).collect();
    let charged = |node: &Arc<Node>| {
        let charge = |cap: &Limit| {
            cap.selects(node.pool.as_deref(), &node.labels).then(|| cap.id.measure.of(&node.capacity, RUNNING))
        };
        Arc::new(Node { cap_charges: cap_charges(&caps, charge), ..Node::clone(node) })
    };
    let nodes = snapshot.nodes.iter().map(charged).collect();
    Snapshot { caps, ..snapshot.clone() }.with_nodes(nodes)
}

/// One to three caps, each with room for so many hundredths of what the plan without caps could take.
fn capped(seed: u64, snapshot: &Snapshot, free: &Plan, percents: &[i64]) -> Snapshot {
    let cap = |number: u64| {
        let draw = |salt: u64, count: usize| ((seed * 3 + number).wrapping_mul(salt) >> 40) as usize % count;
        let measure = [Measure::Nodes, Measure::named("cpu"), Measure::Dollars][draw(0x9e37_79b9_7f4a_7c15, 3)].clone();
        let is_on_pool = number == 0 && measure == Measure::Dollars;
        let scope = if is_on_pool { Scope::Pool("p0".into()) } else { Scope::Quota(format!("q{number}").into()) };
        let selector = requirements(SELECTORS[draw(0xc2b2_ae3d_27d4_eb4f, SELECTORS.len())]);
        let cap = Limit { selector, ..Limit::new(scope, measure, Quantity::ZERO) };
        let room = taken(free, &cap).millis() * percents[draw(0xd6e8_feb8_6659_fd93, percents.len())] / 100;
        let used = with_caps(snapshot, std::slice::from_ref(&cap)).usage.against(&cap.id, &[]);
        Limit { most: used + Quantity::from_millis(room), ..cap }
    };
    with_caps(snapshot, &(0..=seed % 3).map(cap).collect::<Vec<_>>())
}

#[test]
fn no_choice_of_options_passes_a_cap() {
    let mut held_back = 0;
    for seed in seeds(0..SEEDS) {
        let Cluster { snapshot, settings } = random_cluster(seed);
        let plan_for = |snapshot: &Snapshot| Scheduler::new(settings.clone()).plan(snapshot, &Progress::default());
        let snapshot = capped(seed, &snapshot, &plan_for(&snapshot), &[0, 15, 30, 50, 75, 100]);
        let plan = plan_for(&snapshot);
        let story = || format!("seed {seed}: {:?}\n{}", snapshot.caps, describe_plan(&snapshot, &plan));
        assert_eq!(check(&snapshot, &settings, &plan), [], "{}", story());
        for cap in &snapshot.caps {
            assert!(snapshot.usage.against(&cap.id, &[]) + taken(&plan, cap) <= cap.most, "{}", story());
        }
        let names_a_cap = |reason: &Reason| matches!(reason, Reason::Refused { nearest, .. } if matches!(&nearest.refusal, Refusal::Limit(it) if it.id.is_cap()));
        held_back += u64::from(plan.unplaced.iter().any(|left| names_a_cap(&left.reason)));
    }
    assert!(held_back >= SEEDS / 10, "only {held_back} plans met a cap");
}

#[test]
fn a_commitment_makes_no_room_under_a_cap() {
    for seed in seeds(0..SEEDS / 4) {
        let mut random = SmallRng::seed_from_u64(seed);
        let (types, commitments) = (random_families(&mut random), random_commitments(&mut random, 24));
        let service = |index| workload(&format!("s{index}"), &format!("cpu={}", random.random_range(1..8))).times(3);
        let cluster = Snapshot { commitments, ..snapshot([pool("p0", types)], [], (0..=seed % 4).flat_map(service)) };
        let plan_for = |snapshot: &Snapshot| Scheduler::new(Settings::default()).plan(snapshot, &Progress::default());
        let cluster = capped(seed, &cluster, &plan_for(&cluster), &[0, 30, 50, 75, 100]);
        let plan = plan_for(&cluster);
        assert_eq!(check(&cluster, &Settings::default(), &plan), [], "seed {seed}");
        assert!(cluster.caps.iter().all(|cap| taken(&plan, cap) <= cap.most), "seed {seed}");
    }
}

#[test]
fn a_cap_that_is_far_from_full_changes_no_plan() {
    for seed in seeds(0..SEEDS / 3) {
        let Cluster { snapshot, settings } = random_cluster(seed);
        let plan_for = |snapshot: &Snapshot| Scheduler::new(settings.clone()).plan(snapshot, &Progress::default());
        let free = plan_for(&snapshot);
        let mut far = capped(seed, &snapshot, &free, &[100]);
        far.caps.iter_mut().for_each(|cap| Arc::make_mut(cap).most = Quantity::from_units(1 << 40));
        assert!(plan_for(&far) == free, "seed {seed}");
    }
}

#[test]
fn the_checker_faults_a_plan_exactly_when_it_could_pass_a_cap() {
    for seed in seeds(0..SEEDS / 3) {
        let Cluster { snapshot, settings } = random_cluster(seed);
        let free = Scheduler::new(settings.clone()).plan(&snapshot, &Progress::default());
        let snapshot = capped(seed, &snapshot, &free, &[99, 100, 100]);
        let is_passed = |cap: &Arc<Limit>| snapshot.usage.against(&cap.id, &[]) + taken(&free, cap) > cap.most;
        assert_eq!(!check(&snapshot, &settings, &free).is_empty(), snapshot.caps.iter().any(is_passed), "seed {seed}");
    }
}
