//! Plans under commitments.

#![cfg(test)]

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_check::check;
use tenon_model::{
    CapacityType, Commitment, HoldMode, Instance, InstanceType, MinValues, NodeStage, Plan, Pod, Pool, Settings,
    Snapshot, keys,
};
use tenon_pricing::bill::{Fleet, Settlement};
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{
    Cluster, NodeExt, for_all, in_flight, instance_type, node, pool, random_commitments, random_families, requirements,
    reserved, reserved_instances, savings_plan, seeds, snapshot, spread, taint, with_spot, workload,
};

fn settings() -> Settings {
    Settings { hold: HoldMode::Auto, ..Settings::default() }
}

fn plan(cluster: &Snapshot) -> Plan {
    let plan = Scheduler::new(settings()).plan(cluster, &Progress::default());
    assert_eq!(check(cluster, &settings(), &plan), []);
    assert_eq!(plan.unplaced, []);
    plan
}

fn settled(cluster: &Snapshot, plan: &Plan) -> Settlement {
    let mut fleet = Fleet::staying(cluster);
    plan.claims.iter().filter_map(Instance::of_claim).for_each(|instance| fleet.add(&instance));
    fleet.settle()
}

/// Each claim as its first type and how that is paid for.
fn launched(cluster: &Snapshot) -> Vec<String> {
    let claims = plan(cluster).claims.into_iter();
    let mut all: Vec<_> =
        claims.map(|it| format!("{} {}", it.instance_types[0].name, it.offering.capacity_type)).collect();
    all.sort();
    all
}

fn main_pool() -> Pool {
    let types = [("m6i.xlarge", 4, 50), ("m6i.2xlarge", 8, 100), ("m6a.xlarge", 4, 40), ("r6a.2xlarge", 8, 120)];
    pool(
        "main",
        types.map(|(name, cores, cents)| with_spot(instance_type(name, &format!("cpu={cores}"), cents), cents / 2)),
    )
}

/// Pods that need a node each.
fn apart(count: usize) -> Vec<Pod> {
    workload("web", "cpu=3").labelled("app=web").avoids("host", "web").times(count)
}

fn under(commitment: Arc<Commitment>, pools: impl IntoIterator<Item = Pool>, pods: Vec<Pod>) -> Snapshot {
    Snapshot { commitments: vec![commitment], ..snapshot(pools, [], pods) }
}

#[test]
fn a_node_that_is_covered_in_part_is_bought_only_if_the_rest_costs_less_than_spot() {
    // An m6a.xlarge takes 20 cents of the plan. What is left uncovered of the second costs 16, 20 and 24 cents.
    for (cents, second) in [(32, "on-demand"), (30, "spot"), (28, "spot")] {
        let cluster = under(savings_plan("plan", cents, "", "50%"), [main_pool()], apart(2));
        assert_eq!(launched(&cluster), ["m6a.xlarge on-demand".into(), format!("m6a.xlarge {second}")], "{cents}");
    }
}

#[test]
fn a_commitment_that_is_large_enough_for_anything_buys_no_larger_node() {
    for (commitment, first) in [
        (savings_plan("plan", 100_000, "", "40%"), "m6a.xlarge on-demand"),
        (savings_plan("plan", 100_000, "", "40% r6a.2xlarge=10"), "r6a.2xlarge on-demand"),
        (reserved_instances("paid-in-full", 0, 1_000, "m6i.2xlarge", ""), "m6i.xlarge on-demand"),
    ] {
        for count in [1, 300] {
            assert_eq!(launched(&under(commitment.clone(), [main_pool()], apart(count))), vec![first; count]);
        }
    }
}

#[test]
fn a_covered_claim_allows_only_what_is_covered_and_any_other_keeps_its_choice() {
    for (zone, types, zones) in [("", "m6i.xlarge m6i.2xlarge", "a b c"), ("b", "m6i.xlarge", "b")] {
        let mut claims =
            plan(&under(reserved_instances("prepaid", 30, 1, "m6i.xlarge", zone), [main_pool()], apart(2))).claims;
        claims.sort_by_key(|claim| claim.offering.capacity_type);
        let names: Vec<_> = claims[1].instance_types.iter().map(|it| &*it.name).collect();
        assert_eq!((&*names.join(" "), &*claims[1].zones.join(" ")), (types, zones));
        assert_eq!(claims[1].capacity_types, [CapacityType::OnDemand]);
        assert_eq!((claims[0].instance_types.len(), claims[0].capacity_types.len()), (4, 2));
    }
}

#[test]
fn min_values_add_only_dearer_types_to_a_covered_claim() {
    let wide = Pool { min_values: vec![MinValues { key: keys::INSTANCE_TYPE.into(), count: 3 }], ..main_pool() };
    let claim = plan(&under(reserved_instances("prepaid", 30, 1, "m6i.xlarge", ""), [wide], apart(1))).claims.remove(0);
    let names: Vec<_> = claim.instance_types.iter().map(|it| &*it.name).collect();
    assert_eq!(
        (names, claim.capacity_types),
        (vec!["m6i.xlarge", "m6i.2xlarge", "r6a.2xlarge"], vec![CapacityType::OnDemand])
    );
}

#[test]
fn claims_in_flight_and_nodes_of_no_pool_use_up_a_commitment() {
    let first = under(reserved_instances("prepaid", 60, 2, "m6i.xlarge", ""), [main_pool()], apart(1));
    let on_its_way = in_flight(&plan(&first).claims[0], "new", NodeStage::Unlaunched).running(apart(1));
    let foreign = node("other", "a", "cpu=1").labelled("type=m6i.xlarge");
    let with =
        |nodes: &[&tenon_model::Node]| first.clone().with_nodes(nodes.iter().map(|&it| it.clone().into()).collect());
    assert_eq!(launched(&with(&[&on_its_way])), ["m6i.xlarge on-demand"]);
    assert_eq!(launched(&with(&[&on_its_way, &foreign])), ["m6a.xlarge spot"]);
}

#[test]
fn a_commitment_goes_to_the_pods_that_cannot_use_spot_whatever_their_pools_weigh() {
    for (count, weight) in [(2, 0), (2, 10), (150, 0), (150, 10)] {
        let steady = Pool {
            name: "steady".into(),
            requirements: requirements("capacity In on-demand"),
            taints: vec![taint("steady:NoSchedule")],
            ..main_pool()
        };
        let db = workload("db", "cpu=3").labelled("app=db").avoids("host", "db").requires("pool In steady");
        let pods = [apart(count), db.tolerates("steady").times(count)].concat();
        let cluster =
            under(savings_plan("plan", 20 * count as u64, "", "50%"), [Pool { weight, ..main_pool() }, steady], pods);
        assert_eq!(launched(&cluster), [vec!["m6a.xlarge on-demand"; count], vec!["m6a.xlarge spot"; count]].concat());
    }
}

#[test]
fn weight_and_a_free_slot_come_before_a_commitment() {
    let plan = || savings_plan("plan", 500, "", "40%");
    let heavy =
        Pool { name: "heavy".into(), weight: 10, requirements: requirements("capacity In spot"), ..main_pool() };
    assert_eq!(launched(&under(plan(), [heavy, main_pool()], apart(1))), ["m6a.xlarge spot"]);

    let mut listed = with_spot(instance_type("m6i.xlarge", "cpu=4", 50), 20);
    listed.offerings.push(reserved("a", "cr-1", 1));
    let found = launched(&under(plan(), [pool("main", [listed])], apart(2)));
    assert_eq!(found, ["m6i.xlarge on-demand", "m6i.xlarge reserved"]);
}

#[test]
fn a_spread_that_leaves_a_choice_takes_the_zone_of_the_reserved_instances() {
    let pods = workload("web", "cpu=3").labelled("app=web").spreads(spread("zone", "web")).times(1);
    let cluster = under(reserved_instances("prepaid", 30, 1, "m6i.xlarge", "c"), [main_pool()], pods);
    assert_eq!(settled(&cluster, &plan(&cluster)).unused, [0.0]);
}

/// Whether some nodes for pods of so many cores give a lower bill, or the same with less commitment on smaller nodes.
fn has_better(fleet: &mut Fleet, types: &[InstanceType], cores: &[i64], found: &Settlement) -> bool {
    let (now, limit, covered) =
        (fleet.settle(), found.dollars, |it: &Settlement| it.covered_dollars.iter().sum::<f64>());
    let Some((first, rest)) = cores.split_first() else {
        let uses_less = now.used_dollars < found.used_dollars - 1e-3 && covered(&now) < covered(found) - 1e-3;
        return now.dollars < limit - 1e-3 || (now.dollars < limit + 1e-9 && uses_less);
    };
    now.dollars < limit + 1e-9
        && (0..1_u32 << rest.len()).any(|picked| {
            let side =
                |is_in: bool| (0..rest.len()).filter(move |bit| (picked >> bit & 1 == 1) == is_in).map(|at| rest[at]);
            let (load, others) = (first + side(true).sum::<i64>(), side(false).collect::<Vec<_>>());
            let fitting = types.iter().filter(|it| it.allocatable.get(keys::CPU).millis() >= load * 1000);
            let all =
                fitting.flat_map(|it| it.offerings.iter().map(move |offering| Instance::of_offering(it, offering)));
            // No commitment is for zone c, and the zone of a spot instance plays no part.
            all.filter(|it| &*it.zone == "a" || (&*it.zone == "b" && it.capacity_type != CapacityType::Spot)).any(
                |it| {
                    fleet.add(&it);
                    let is_better = has_better(fleet, types, &others, found);
                    fleet.remove(&it);
                    is_better
                },
            )
        })
}

#[test]
fn a_small_plan_has_the_lowest_bill_of_all_and_of_those_uses_least_commitment() {
    for seed in seeds(0..300) {
        let mut random = SmallRng::seed_from_u64(seed);
        let (types, commitments) = (random_families(&mut random), random_commitments(&mut random, 12));
        let cores: Vec<i64> = (0..random.random_range(1..=4)).map(|_| random.random_range(1..=7)).collect();
        let pods =
            cores.iter().enumerate().flat_map(|(at, it)| workload(&format!("w{at}"), &format!("cpu={it}")).times(1));
        let running = (0..random.random_range(0..3)).map(|at| {
            node(&format!("n{at}"), "a", "cpu=0").labelled(&format!("type={}", types[random.random_range(0..6)].name))
        });
        let cluster = Snapshot { commitments, ..snapshot([pool("main", types.clone())], running, pods) };

        let found = settled(&cluster, &plan(&cluster));
        let is_beaten = has_better(&mut Fleet::staying(&cluster), &types, &cores, &found);
        assert!(!is_beaten, "seed {seed}: {cores:?} got {:?} under {:?}", launched(&cluster), cluster.commitments);
    }
}

#[test]
fn a_large_plan_uses_up_its_commitments_and_is_about_as_close_to_its_bound_as_without_them() {
    for seed in seeds(0..12) {
        let mut random = SmallRng::seed_from_u64(seed);
        let (types, commitments) = (random_families(&mut random), random_commitments(&mut random, 80));
        let service = |index| {
            let size = format!("cpu={}m", 250 * random.random_range(1..8));
            workload(&format!("s{index}"), &size).times(random.random_range(10..40))
        };
        let cluster = Snapshot { commitments, ..snapshot([pool("main", types)], [], (0..20).flat_map(service)) };
        let (plan, declared) = (plan(&cluster), Fleet::staying(&cluster).stocks().cost().dollars());
        let (found, bound) =
            (settled(&cluster, &plan), Scheduler::new(settings()).lower_bound_of_bill(&cluster, &plan));
        // Less than the smallest node takes may be left of each.
        let rest = 0.2 * cluster.commitments.len() as f64;
        assert!(
            found.used_dollars >= declared - rest,
            "seed {seed}: {found:?} of {declared} under {:?}",
            cluster.commitments
        );
        // Some catalogs keep a plan well above its bound without commitments too.
        let plain = Snapshot { commitments: Vec::new(), ..cluster.clone() };
        let blind = self::plan(&plain);
        let usual = blind.cost().dollars() - Scheduler::new(settings()).lower_bound(&plain, &blind).dollars();
        let gap = found.dollars - bound.dollars();
        assert!((-1e-6..usual + 0.02 * found.dollars).contains(&gap), "seed {seed}: {gap} against {usual}");
    }
}

#[test]
fn commitments_break_no_rule_and_no_bill_is_below_its_bound() {
    let mut lowered = 0;
    for_all(400, |Cluster { snapshot, settings }| {
        let commitments = vec![
            savings_plan("compute", 10, "", ["40%", "30% t0=2 t2=5"][snapshot.pending.len() % 2]),
            reserved_instances("regional", 10, 2, "t1", ""),
            reserved_instances("zonal", 5, 1, "t0", "b"),
        ];
        let (cluster, mut scheduler) = (Snapshot { commitments, ..snapshot.clone() }, Scheduler::new(settings.clone()));
        let [blind, plan] = [snapshot, &cluster].map(|it| scheduler.plan(it, &Progress::default()));
        let (bill, bound) =
            (settled(&cluster, &plan).dollars, scheduler.lower_bound_of_bill(&cluster, &plan).dollars());
        lowered += usize::from(bill < settled(&cluster, &blind).dollars - 1e-6);
        match check(&cluster, settings, &plan).first() {
            Some(fault) => Err(fault.to_string()),
            None if bound > bill + 1e-6 => Err(format!("a bill of {bill}, and a bound of {bound}")),
            None => Ok(()),
        }
    });
    assert!(lowered > 40, "{lowered}");
}
