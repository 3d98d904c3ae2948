//! The bill of a fleet: worked cases, and seeded fleets beside a plain implementation.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use tenon_model::{CapacityType, Commitment, Coverage, Instance, InstanceType, Node, NodeStage, Price, Snapshot};
use tenon_pricing::bill::{Bill, Fleet};
use tenon_testkit::{
    NodeExt, claim, in_flight, instance_type, node, pool, random_commitments, random_families, reserved_instances,
    savings_plan, seeds, snapshot, with_spot,
};

fn types() -> Vec<InstanceType> {
    let sizes = [("m6i.large", 2, 25), ("m6i.xlarge", 4, 50), ("m6i.2xlarge", 8, 100), ("m6i.metal", 128, 1600)];
    let others = [("m6id.xlarge", 4, 60), ("c6a.2xlarge", 8, 100), ("g5.xlarge", 4, 100), ("g5.2xlarge", 8, 120)];
    let listed = |(name, cores, cents): (&str, u64, u64)| instance_type(name, &format!("cpu={cores}"), cents);
    sizes.into_iter().chain(others).map(|it| with_spot(listed(it), it.2 * 2 / 5)).collect()
}

/// A node of the pool in zone `a`, on demand unless more labels say otherwise.
fn running(text: &str) -> Node {
    let labelled = node("n", "a", "").labelled(&format!("capacity=on-demand type={text}"));
    Node { pool: Some("main".into()), ..labelled }
}

fn cluster(commitments: &[Arc<Commitment>], nodes: impl IntoIterator<Item = Node>) -> Snapshot {
    Snapshot { commitments: commitments.to_vec(), ..snapshot([pool("main", types())], nodes, []) }
}

fn dollars(commitments: &[Arc<Commitment>], nodes: &[&str]) -> f64 {
    Bill::of(&cluster(commitments, nodes.iter().map(|text| running(text)))).total.dollars()
}

#[test]
fn a_plan_is_paid_whether_used_or_not_and_covers_no_spot() {
    let (plan, listed, spot) = ([savings_plan("p", 60, "", "40%")], "m6i.xlarge", "m6i.xlarge capacity=spot");
    let fleets: [&[&str]; 5] = [&[], &[listed; 2], &[listed; 3], &[listed, listed, spot], &[listed, spot, spot]];
    assert_eq!(fleets.map(|nodes| dollars(&plan, nodes)), [0.6, 0.6, 1.1, 0.8, 1.0]);
}

#[test]
fn the_deepest_discount_is_covered_first_and_pushes_others_out() {
    let (plan, a, b) = ([savings_plan("p", 100, "", "m6i.2xlarge=50 c6a.2xlarge=80")], "m6i.2xlarge", "c6a.2xlarge");
    assert_eq!([dollars(&plan, &[b, a]), dollars(&plan, &[b, a, a])], [1.375, 2.0]);
    assert_eq!(dollars(&plan, &["m6i.large"]), 1.25, "a type without a rate is not covered");
}

#[test]
fn reserved_instances_cover_what_aws_lets_them() {
    let rules = [
        ("m6i.xlarge", "a", "m6i.xlarge", 0.0),
        ("m6i.xlarge", "b", "m6i.xlarge", 0.5),
        ("m6i.xlarge", "a", "m6i.large", 0.25),
        ("m6i.xlarge", "", "m6i.large zone=c", 0.0),
        ("m6i.xlarge", "", "m6i.2xlarge", 0.5),
        ("m6i.xlarge", "", "m6id.xlarge", 0.6),
        ("m6i.16xlarge", "", "m6i.metal", 8.0),
        ("m6i.metal", "", "m6i.2xlarge", 0.0),
        ("g5.2xlarge", "", "g5.xlarge", 1.0),
        ("g5.2xlarge", "", "g5.2xlarge zone=b", 0.0),
        ("m6i.xlarge", "", "m6i.xlarge kubernetes.io/os=windows", 0.5),
        ("m6i.xlarge", "a", "m6i.xlarge karpenter.k8s.aws/instance-tenancy=dedicated", 0.5),
    ];
    for (reserved, zone, node, left) in rules {
        assert_eq!(
            dollars(&[reserved_instances("r", 0, 1, reserved, zone)], &[node]),
            left,
            "{reserved} {zone} {node}"
        );
    }
}

#[test]
fn the_narrowest_commitment_is_used_first() {
    let all = [
        savings_plan("compute", 30, "", "40%"),
        savings_plan("family", 30, "m6i", "40%"),
        reserved_instances("regional", 30, 1, "m6i.xlarge", ""),
        reserved_instances("zonal", 30, 1, "m6i.xlarge", "a"),
    ];
    for count in 0..=4 {
        let bill = Bill::of(&cluster(&all, vec![running("m6i.xlarge"); count]));
        let used: Vec<_> = bill.commitments.iter().rev().map(|it| it.used.dollars()).collect();
        assert_eq!(used, [vec![0.3; count], vec![0.0; 4 - count]].concat());
    }
}

#[test]
fn claims_in_flight_and_nodes_of_no_pool_count_and_leaving_nodes_count_only_now() {
    let main = Arc::new(pool("main", types()));
    let unlaunched = in_flight(&claim(&main, "m6i.xlarge m6i.2xlarge", "a b", []), "new", NodeStage::Unlaunched);
    let foreign = |more: &str| node("other", "d", "").labelled(&format!("type=m6i.xlarge {more}"));
    let leaving = Node { stage: NodeStage::Leaving, ..running("m6i.xlarge") };
    let nodes = [unlaunched, foreign(""), foreign("eks.amazonaws.com/capacityType=SPOT"), leaving, running("unknown")];
    let cluster = cluster(&[savings_plan("p", 120, "", "40%")], nodes);
    let bill = Bill::of(&cluster);
    let shares: Vec<_> = bill.shares.iter().map(|share| share.as_ref().map(|it| it.cost.dollars())).collect();
    assert_eq!(shares, [Some(0.3), Some(0.3), Some(0.2), Some(0.3), None]);
    assert_eq!([bill.total, bill.at_list_prices, bill.unused()].map(Price::dollars), [1.4, 1.7, 0.3]);
    assert!((Fleet::staying(&cluster).settle().used_dollars - 0.6).abs() < 1e-9);
}

/// What an instance takes of a commitment, of how much, and in which turn: AWS's step, and then its order within that.
fn plain_draw(commitment: &Commitment, instance: &Instance) -> Option<([f64; 3], f64, f64)> {
    let units = |name: &str| [4.0, 8.0, 16.0][usize::from(name.ends_with("xlarge")) + usize::from(name.contains(".2"))];
    let (name, price) = (&*instance.instance_type, instance.price.dollars());
    match &commitment.coverage {
        _ if instance.capacity_type != CapacityType::OnDemand => None,
        Coverage::ReservedInstances { instance_type, count, zone: Some(zone) } => {
            (**instance_type == *name && *zone == instance.zone).then_some(([1.0, 0.0, 0.0], 1.0, f64::from(*count)))
        }
        Coverage::ReservedInstances { instance_type, count, zone: None } => (instance_type[..3] == name[..3])
            .then(|| ([2.0, units(name), 0.0], units(name), units(instance_type) * f64::from(*count))),
        Coverage::SavingsPlan { family, rates } => {
            let by_discount = price * (1.0 - f64::from(rates.discount?) / 1e6);
            let rate = rates.exact.get(name).map_or(by_discount, |rate| rate.dollars());
            let turn = [if family.is_some() { 3.0 } else { 4.0 }, (1e9 * rate / price).round(), rate];
            family.as_ref().is_none_or(|it| **it == name[..3]).then_some((turn, rate, commitment.cost.dollars()))
        }
    }
}

/// One instance and one commitment at a time, with nothing pooled.
fn plain_bill(commitments: &[Arc<Commitment>], instances: &[Instance]) -> f64 {
    let mut pairs = Vec::new();
    for (node, instance) in instances.iter().enumerate() {
        let draws = commitments.iter().enumerate().filter_map(|(at, it)| Some((at, plain_draw(it, instance)?)));
        pairs.extend(draws.map(|(at, (turn, takes, whole))| ((turn, instance, at), node, takes / whole)));
    }
    pairs.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
    let (mut uncovered, mut unused) = (vec![1.0_f64; instances.len()], vec![1.0; commitments.len()]);
    for ((.., commitment), node, share) in pairs {
        let part = uncovered[node].min(unused[commitment] / share);
        uncovered[node] -= part;
        unused[commitment] -= part * share;
    }
    let paid = instances.iter().zip(uncovered).map(|(it, part)| part * it.price.dollars() + it.extras.dollars());
    paid.chain(commitments.iter().map(|it| it.cost.dollars())).sum()
}

#[test]
fn seeded_fleets_cost_what_a_plain_implementation_says_and_their_shares_add_up() {
    for seed in seeds(0..2000) {
        let mut random = SmallRng::seed_from_u64(seed);
        let (types, commitments) = (random_families(&mut random), random_commitments(&mut random, 40));
        let count = random.random_range(0..25);
        let any = |_| {
            let listed = &types[random.random_range(0..types.len())];
            let extras = Price::from_nanos(random.random_range(0..2) * 2_191_781);
            let offering = &listed.offerings[random.random_range(0..listed.offerings.len())];
            Instance { extras, ..Instance::of_offering(listed, offering) }
        };
        let mut instances: Vec<Instance> = (0..count).map(any).collect();
        let cluster = Snapshot { commitments, ..snapshot([pool("main", types)], [], []) };
        let bill_of = |all: &[Instance]| Bill::of_instances(&cluster, &Vec::from_iter(all.iter().cloned().map(Some)));

        let (bill, plain) = (bill_of(&instances), plain_bill(&cluster.commitments, &instances));
        assert!((bill.total.dollars() - plain).abs() < 1e-7, "seed {seed}: {bill:?} against {plain}");
        assert_eq!(bill.unused() + bill.shares.iter().flatten().map(|it| it.cost).sum(), bill.total, "seed {seed}");

        // Neither the order of the nodes nor one that has come and gone plays a part.
        instances.shuffle(&mut random);
        let mut fleet = Fleet::staying(&cluster);
        instances.iter().chain(instances.first()).for_each(|instance| fleet.add(instance));
        instances.first().into_iter().for_each(|instance| fleet.remove(instance));
        assert!((fleet.settle().dollars - plain).abs() < 1e-7, "seed {seed}");

        let values = fleet.unit_values(&Vec::from_iter(fleet.stocks().all().map(|_| random.random_range(0.0..2.0))));
        assert!(fleet.dollars_if_traded(&values) <= plain + 1e-7, "seed {seed}");
    }
}
