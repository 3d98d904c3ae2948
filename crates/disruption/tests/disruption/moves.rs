//! Which moves are made, and what keeps a node.

use std::sync::Arc;

use tenon_disruption::{Blocker, consolidate, eligible_reason, validate};
use tenon_model::disruption::{Candidate, ConsolidationPolicy, DisruptionReason, Pdb, PodUnderPdb, Score, Strategy};
use tenon_model::{
    CapacityType, InstanceType, Limits, MinValues, NodeStage, Offering, Pool, Preferred, Price, Quantity, keys,
};
use tenon_testkit::{NodeExt, instance_type, offering, pool, requirements, reserved, spread, term, workload};

use crate::world::{NONE, World, budget, candidate, drifted, oversized, pods, types};

#[test]
fn a_node_is_deleted_replaced_merged_or_split() {
    assert_eq!(World::new().node("four", pods("a", 1, 3)).node("four", pods("b", 1, 1)).moves(), ["n1 >"]);
    assert_eq!(oversized().moves(), ["n0 > four"]);
    assert_eq!(World::new().node("four", pods("a", 3, 1)).node("four", pods("b", 3, 1)).moves(), ["n0 n1 > eight"]);
    assert_eq!(World::new().node("sixteen", pods("web", 2, 5)).moves(), ["n0 > eight two"]);
}

#[test]
fn three_nodes_become_two() {
    let kinds = [instance_type("old", "cpu=6", 60), instance_type("new", "cpu=8", 75)];
    let world = World::default().with_pool(pool("main", kinds));
    // One or two of them alone would need a new node each.
    let world = world.node("old", pods("a", 1, 5)).node("old", pods("b", 1, 5)).node("old", pods("c", 1, 5));
    let moves = consolidate(&world.snapshot, &world.input, &world.settings).moves;
    assert_eq!(moves.iter().map(|made| world.show(made)).collect::<Vec<_>>(), ["n0 n1 n2 > new new"]);
}

#[test]
fn a_move_must_repay_its_evictions() {
    let mut world = oversized();
    world.settings.eviction_cost = Price::from_dollars(0.0975).unwrap();
    assert_eq!(world.moves(), ["n0 > four"]);
    world.settings.eviction_cost = Price::from_dollars(0.1).unwrap();
    assert!(matches!(world.blocker(0), Blocker::SmallSaving { .. }));
}

#[test]
fn a_node_is_not_swapped_for_its_like() {
    let kinds = [instance_type("old", "cpu=4", 100), instance_type("new", "cpu=4", 99)];
    assert_eq!(World::default().with_pool(pool("main", kinds)).node("old", pods("web", 4, 1)).moves(), NONE);
    assert!(matches!(World::new().node("four", pods("web", 4, 1)).blocker(0), Blocker::NoCheaperFit(_)));
}

#[test]
fn no_option_of_a_replacement_would_cost_the_saving() {
    let options =
        oversized().decide().moves[0].launch[0].instance_types.iter().map(|kind| kind.name.clone()).collect::<Vec<_>>();
    assert_eq!(options, ["four".into()]);
}

#[test]
fn a_replacement_keeps_min_values() {
    let min_values = vec![MinValues { key: keys::INSTANCE_TYPE.into(), count: 2 }];
    let world = World::default().with_pool(Pool { min_values, ..pool("main", types()) });
    assert_eq!(world.node("eight", pods("web", 4, 1)).blocker(0), Blocker::TooFewInstanceTypes);
}

#[test]
fn each_protection_keeps_its_node() {
    let pdb = |allowed| Pdb { name: "default/pdb".into(), allowed };
    let under = |pdbs: &[usize]| vec![PodUnderPdb { pod: "default/web-0".into(), pdbs: pdbs.into() }];
    let cases: [(Candidate, &str); 11] = [
        (Candidate { do_not_disrupt: true, ..Candidate::default() }, "it has the annotation"),
        (Candidate { protected_pod: Some("default/web-0".into()), ..Candidate::default() }, "pod default/web-0 has"),
        (Candidate { pods_under_pdb: under(&[0]), ..Candidate::default() }, "default/pdb allows no"),
        (Candidate { pods_under_pdb: under(&[1, 2]), ..Candidate::default() }, "more than one"),
        (Candidate { unowned_pod: Some("default/web-0".into()), ..Candidate::default() }, "web-0 has no owner"),
        (Candidate { back_off: Some("its last move failed".into()), ..Candidate::default() }, "its last move failed"),
        (Candidate { is_replacement: true, ..Candidate::default() }, "expected"),
        (Candidate { is_nominated: true, ..Candidate::default() }, "expected"),
        (Candidate { is_held: true, ..Candidate::default() }, "expected"),
        (Candidate { within_consolidate_after: true, ..Candidate::default() }, "consolidateAfter"),
        (Candidate { is_inherited: true, ..Candidate::default() }, "another controller"),
    ];
    for (kept, because) in cases {
        let mut world = oversized().which(|candidate| {
            *candidate = Candidate { reschedulable_pods: candidate.reschedulable_pods.clone(), ..kept }
        });
        world.input.pdbs = vec![pdb(0), pdb(1), pdb(1)];
        assert_eq!(world.moves(), NONE, "{because}");
        assert!(world.blocker(0).to_string().contains(because), "{}", world.blocker(0));
    }
}

#[test]
fn a_halted_pool_says_so_and_starts_moves_for_other_reasons() {
    let halted = [(DisruptionReason::Underutilized, "the pool is halted".into())];
    let world = oversized().node("two", []).ruled(|rules| rules.halted = halted.clone().into());
    assert_eq!(world.moves(), ["n1 >"]);
    assert_eq!(world.blocker(0), Blocker::PoolHalted("the pool is halted".into()));
}

#[test]
fn the_eligible_reason_goes_by_the_policy_and_a_static_pool_has_only_drift() {
    use DisruptionReason::{Drifted, Empty, Underutilized};
    let mut world = oversized().node("two", []).node("two", []).which(drifted(1)).node("two", []).in_move();
    let reasons = |world: &World| [0, 1, 2, 3].map(|node| eligible_reason(&world.snapshot, &world.input, node));
    assert_eq!(reasons(&world), [Some(Underutilized), Some(Empty), Some(Drifted), None]);
    world.snapshot.pools.clear();
    assert_eq!(reasons(&world), [None, None, Some(Drifted), None]);
}

#[test]
fn the_policy_decides_which_nodes_go() {
    let moves = |policy| oversized().node("two", []).ruled(|rules| rules.policy = policy).moves();
    assert_eq!(moves(ConsolidationPolicy::Never), NONE);
    assert_eq!(moves(ConsolidationPolicy::WhenEmpty), ["n1 >"]);
    assert_eq!(moves(ConsolidationPolicy::WhenEmptyOrUnderutilized), ["n1 >", "n0 > four"]);
}

#[test]
fn balanced_weighs_the_saving_against_the_share_of_pods_moved() {
    let world = |cores| {
        World::new().node("sixteen", pods("web", 1, cores)).ruled(|rules| rules.policy = ConsolidationPolicy::Balanced)
    };
    let shown = |scores: &[Score]| scores.iter().map(|it| format!("{} {:.3}", it.pool, it.value)).collect::<Vec<_>>();
    assert_eq!(world(3).moves(), ["n0 > four"]);
    assert_eq!(shown(&world(8).decide().rejected), ["main 0.494"]);
    assert_eq!(shown(&world(2).decide().moves[0].scores), [format!("main {:.3}", 1.38 / 1.6)]);
    assert_eq!(world(8).moves(), NONE);
    assert!(matches!(world(8).blocker(0), Blocker::Unbalanced(_)));
}

#[test]
fn a_pod_of_no_cost_leaves_its_node_empty() {
    let world = oversized().which(|candidate| {
        candidate.reschedulable_pods.iter_mut().for_each(|reschedulable| reschedulable.deletion_cost = i32::MIN)
    });
    assert_eq!(world.decide().moves.iter().map(|made| made.reason).collect::<Vec<_>>(), [DisruptionReason::Empty]);
}

#[test]
fn a_budget_paces_moves_and_the_nodes_to_come_are_listed() {
    let world = (0..6).fold(World::new(), |world, index| world.node("eight", pods(&format!("w{index}"), 1, 2)));
    let decision = world.clone().ruled(|rules| rules.allowed_disruptions = budget("2")).decide();
    assert_eq!(decision.moves.iter().map(|made| made.remove.len()).sum::<usize>(), 2);
    assert!(decision.next.len() >= 2 && decision.moves.iter().all(|made| !decision.next.contains(&made.remove[0])));
    assert_eq!(world.ruled(|rules| rules.allowed_disruptions = budget("0")).decide(), Default::default());
}

#[test]
fn nodes_that_merge_take_turns_only_if_the_budget_has_no_room_for_all() {
    let world = World::new().node("four", pods("a", 3, 1)).node("four", pods("b", 3, 1));
    let strategies = |size, going| {
        let mut allowed = budget(size);
        allowed.take(going);
        let moves = world.clone().ruled(|rules| rules.allowed_disruptions = allowed).decide().moves;
        moves.iter().map(|made| made.strategy).collect::<Vec<_>>()
    };
    assert_eq!(strategies("2", 0), [Strategy::LaunchFirst]);
    assert_eq!([strategies("1", 0), strategies("2", 1)], [[Strategy::InTurn]; 2]);
    assert_eq!([strategies("0", 0), strategies("1", 1)], [[]; 2]);
}

#[test]
fn a_last_resort_taint_is_not_kept_once_no_move_is_left() {
    let world = World::new().node("four", pods("web", 4, 1)).which(|candidate| candidate.has_last_resort_taint = true);
    assert_eq!(world.decide(), Default::default());
}

#[test]
fn of_the_nodes_that_will_go_the_dearest_goes_first() {
    let world = World::new().node("four", pods("a", 2, 1)).node("sixteen", pods("b", 1, 8));
    let world = world.node("sixteen", pods("kept", 1, 1)).which(|candidate| candidate.do_not_disrupt = true);
    assert_eq!(world.ruled(|rules| rules.allowed_disruptions = budget("1")).moves(), ["n1 >"]);
}

#[test]
fn moves_side_by_side_do_not_share_one_allowed_eviction() {
    let under_pdb = |candidate: &mut Candidate| {
        candidate.pods_under_pdb = vec![PodUnderPdb { pod: "default/web".into(), pdbs: vec![0] }]
    };
    let mut world = World::new().node("sixteen", pods("big", 9, 1)).which(|candidate| candidate.do_not_disrupt = true);
    world = world.node("two", pods("a", 1, 1)).which(under_pdb).node("two", pods("b", 1, 1)).which(under_pdb);
    let moves = |allowed| {
        let mut world = world.clone();
        world.input.pdbs = vec![Pdb { name: "default/pdb".into(), allowed }];
        world.moves().len()
    };
    assert_eq!([0, 1, 2].map(moves), [0, 1, 2]);
}

#[test]
fn room_that_pending_pods_need_or_that_is_still_starting_is_not_counted_on() {
    let world = World::new()
        .node("four", pods("a", 2, 1))
        .which(|candidate| candidate.do_not_disrupt = true)
        .node("two", pods("b", 2, 1));
    assert_eq!(world.moves(), ["n1 >"]);
    let (mut wanted, mut starting) = (world.clone(), world);
    wanted.snapshot.pending = pods("c", 1, 1);
    Arc::make_mut(&mut starting.snapshot.nodes[0]).stage = NodeStage::Booting;
    assert_eq!((wanted.moves(), starting.moves()), (vec![], vec![]));
}

#[test]
fn the_last_node_of_a_zone_stays_for_a_spread() {
    let web = workload("web", "cpu=100m").labelled("app=web").spreads(spread("zone", "web")).times(3);
    let zones = ["two a", "two b", "two c"].into_iter().zip(web);
    assert_eq!(zones.fold(World::new(), |world, (place, pod)| world.node(place, [pod])).moves(), NONE);
}

#[test]
fn a_preference_that_is_met_is_not_given_up_for_a_saving() {
    let apart = |shape: &mut tenon_model::PodShape| {
        shape.preferred_anti_affinities = vec![Preferred { weight: 1, term: term("host", "web") }]
    };
    let web = workload("web", "cpu=100m").labelled("app=web").with(apart).times(2);
    let mut world = web.into_iter().fold(World::new(), |world, pod| world.node("two", [pod]));
    assert_eq!(world.moves(), NONE);
    world.settings.scheduling.preferences = tenon_model::PreferencePolicy::Ignore;
    assert_eq!(world.moves().len(), 1);
}

#[test]
fn spot_is_swapped_for_spot_only_through_the_gate_and_with_fifteen_types() {
    let world = |cheaper: u64, spot_to_spot| {
        let spot = |name: &str, cents| {
            let offerings = vec![Offering { capacity_type: CapacityType::Spot, ..offering("a", cents) }];
            InstanceType { offerings, ..instance_type(name, "cpu=4", cents) }
        };
        let kinds = (0..cheaper).map(|index| spot(&format!("t{index}"), 10 + index)).chain([spot("dear", 100)]);
        let mut world = World::default().with_pool(pool("main", kinds)).node("dear", pods("web", 4, 1));
        world.settings.spot_to_spot = spot_to_spot;
        world
    };
    assert_eq!(world(20, false).blocker(0), Blocker::SpotGate);
    assert_eq!(world(14, true).blocker(0), Blocker::TooFewInstanceTypes);
    assert_eq!(world(20, true).decide().moves[0].launch[0].instance_types.len(), 15);
}

#[test]
fn an_on_demand_node_that_is_only_swapped_for_its_like_does_not_open_the_spot_gate() {
    let spot = |name: &str, cents| {
        let offerings = vec![Offering { capacity_type: CapacityType::Spot, ..offering("a", cents) }];
        InstanceType { offerings, ..instance_type(name, "cpu=4", cents) }
    };
    let kinds = [spot("dear", 100), spot("cheap", 10), instance_type("steady", "cpu=4", 150)];
    let database = tenon_testkit::workload("database", "cpu=4").requires("type In steady").times(1);
    let mut world =
        World::default().with_pool(pool("main", kinds)).node("dear", pods("web", 4, 1)).node("steady", database);
    assert_eq!(world.moves(), NONE);
    world.settings.spot_to_spot = true;
    assert_eq!(world.moves(), NONE, "nor does it excuse too little choice");
}

#[test]
fn pods_move_into_a_free_slot_and_no_slot_is_taken_twice() {
    let mut kinds = types();
    kinds[1].offerings.push(reserved("b", "cr-1", 1));
    let world =
        World::default().with_pool(pool("main", kinds)).node("four", pods("a", 4, 1)).node("four", pods("b", 4, 1));
    let moves = world.decide().moves;
    assert_eq!(
        moves.iter().flat_map(|made| &made.launch).map(|claim| claim.offering.price).collect::<Vec<_>>(),
        [Price::ZERO]
    );
}

#[test]
fn a_node_that_a_move_just_launched_goes_only_for_a_large_saving() {
    let moves = |cores: usize| {
        World::new()
            .node("sixteen", pods("web", 2, cores / 2))
            .which(|candidate| candidate.is_recent_replacement = true)
            .moves()
            .len()
    };
    assert_eq!([14, 8].map(moves), [0, 1]);
}

#[test]
fn a_protected_pod_or_a_lost_place_cancels_a_move() {
    let world = World::new().node("four", pods("a", 1, 3)).node("four", pods("b", 1, 1));
    let planned = world.decide().moves;
    let confirmed =
        |world: &World| validate(&world.snapshot, &world.input, &world.settings, &planned).remove(0).map(drop);
    assert_eq!(confirmed(&world), Ok(()));
    let protected = world.clone().which(|candidate| candidate.protected_pod = Some("default/late".into()));
    assert_eq!(confirmed(&protected), Err(Blocker::ProtectedPod("default/late".into())));
    let mut full = world;
    full.snapshot.nodes[0] = Arc::new((*full.snapshot.nodes[0]).clone().running(pods("late", 1, 1)));
    full.input.nodes[0] = candidate(&full.snapshot.nodes[0]);
    assert_eq!(confirmed(&full), Err(Blocker::PendingInReplay("default/b-0".into())));
}

#[test]
fn a_replacement_is_sized_for_the_pods_that_fit_nowhere_else() {
    let kept = World::new().node("eight", pods("big", 7, 1)).which(|candidate| candidate.do_not_disrupt = true);
    assert_eq!(kept.node("eight", [pods("web", 2, 1), pods("api", 1, 1)].concat()).moves(), ["n1 > two"]);
}

#[test]
fn every_partition_of_a_large_cluster_is_searched() {
    let world = (0..240).fold(World::new(), |world, index| world.node("sixteen", pods(&format!("w{index}"), 8, 1)));
    let result = consolidate(&world.snapshot, &world.input, &world.settings);
    let mut removed: Vec<usize> = result.moves.iter().flat_map(|made| made.remove.clone()).collect();
    removed.sort_unstable();
    assert!(removed.is_sorted_by(|a, b| a < b) && result.cut_short.is_none());
    let saving: Price = result.moves.iter().map(|made| made.saving).sum();
    assert!((115.0 * 1.6..=120.0 * 1.6).contains(&saving.dollars()), "{saving:?}");
}

#[test]
fn partitions_share_a_reservation_and_give_the_same_moves_on_one_thread() {
    let mut kinds = types();
    kinds[3].offerings.push(tenon_testkit::reserved("a", "prepaid", 3));
    let world = World::default().with_pool(pool("main", kinds));
    let mut world = (0..200).fold(world, |world, index| world.node("eight", pods(&format!("w{index}"), 8, 1)));
    let result = consolidate(&world.snapshot, &world.input, &world.settings);
    let launched = result.moves.iter().flat_map(|made| &made.launch);
    assert_eq!(launched.filter(|claim| claim.offering.reservation.is_some()).count(), 3);
    world.settings.scheduling.threads = Some(std::num::NonZeroUsize::MIN);
    assert_eq!(consolidate(&world.snapshot, &world.input, &world.settings), result);
}

#[test]
fn moves_are_confirmed_together_and_only_those_that_break_the_rest_are_refused() {
    let roomy = World::new().node("eight", pods("big", 2, 1)).which(|candidate| candidate.do_not_disrupt = true);
    let mut world = (1..=3).fold(roomy, |world, index| world.node("two", pods(&format!("w{index}"), 2, 1)));
    let planned = world.decide().moves;
    world.snapshot.nodes[0] = Arc::new((*world.snapshot.nodes[0]).clone().running(pods("late", 2, 1)));
    let verdicts = validate(&world.snapshot, &world.input, &world.settings, &planned);
    let verdicts: Vec<_> = verdicts.into_iter().map(|it| it.map(drop)).collect();
    assert_eq!(verdicts, [Ok(()), Ok(()), Err(Blocker::PendingInReplay("default/w3-0".into()))]);
}

#[test]
fn a_replacement_keeps_to_the_zone_that_was_replayed_if_any_evicted_pod_minds_zones() {
    let zones = |world: World| world.decide().moves[0].launch[0].zones.len();
    assert_eq!(zones(oversized()), 3);
    let web = workload("web", "cpu=1").labelled("app=web").spreads(spread("zone", "web")).times(1);
    assert_eq!(zones(World::new().node("eight", web)), 1);
}

#[test]
fn a_replacement_goes_to_the_zone_that_the_pods_of_other_nodes_leave_it() {
    let db = || workload("db", "cpu=2").labelled("app=db").avoids("zone", "db").times(1);
    let world = World::new().node("two a", db()).node("two b", db()).node("eight c", db());
    assert_eq!(world.moves(), ["n2 > two"]);
    assert_eq!(world.decide().moves[0].launch[0].zones, ["c".into()]);
}

#[test]
fn the_nodes_that_stay_count_against_the_limits_of_a_replacement() {
    let moves = |limits: Limits| {
        let world = World::default().with_pool(Pool { limits, ..pool("main", types()) });
        let stay =
            |world: World, name| world.node("two", pods(name, 2, 1)).which(|candidate| candidate.do_not_disrupt = true);
        ["a", "b"].into_iter().fold(world, stay).node("sixteen", pods("web", 2, 5)).moves()
    };
    let nodes = |count| Limits { nodes: Some(count), ..Limits::default() };
    let cores =
        |count| Limits { resources: [(keys::CPU, Quantity::from_units(count))].into_iter().collect(), nodes: None };
    assert_eq!([nodes(4), cores(14)].map(moves), [["n2 > eight two"]; 2]);
    assert_eq!([nodes(3), cores(13)].map(moves), [NONE; 2]);
}

#[test]
fn a_drifted_node_is_replaced_at_any_price_and_not_by_another_drifted_one() {
    let narrowed = Pool { requirements: requirements("type In sixteen"), ..pool("main", types()) };
    let world = World::default()
        .with_pool(narrowed)
        .node("two", pods("a", 1, 1))
        .which(drifted(2))
        .node("two", pods("b", 1, 1));
    let world = world.which(drifted(1)).ruled(|rules| rules.allowed_disruptions = budget("1"));
    assert_eq!((world.moves(), world.decide().next), (vec!["n1 > sixteen".to_owned()], vec![0]));
}

#[test]
fn pools_take_turns_at_drift() {
    let mut world =
        World::new().node("two", pods("a", 2, 1)).which(drifted(1)).node("two", pods("b", 2, 1)).which(drifted(2));
    world = world.with_pool(pool("other", types())).node("two", pods("c", 2, 1)).which(drifted(3));
    assert_eq!(world.moves(), ["n0 > two", "n2 > two", "n1 > two"]);
}

#[test]
fn only_a_grace_period_lets_drift_past_a_protected_pod_and_nothing_past_a_protected_node() {
    let world = oversized().which(drifted(1)).which(|candidate| candidate.protected_pod = Some("default/web-0".into()));
    assert_eq!(world.moves(), NONE);
    let world = world.which(|candidate| candidate.has_termination_grace_period = true);
    assert_eq!(world.moves(), ["n0 > four"]);
    assert_eq!(world.which(|candidate| candidate.do_not_disrupt = true).moves(), NONE);
}

#[test]
fn a_drifted_node_stays_while_its_pod_has_nowhere_to_go() {
    let narrowed = Pool { requirements: requirements("type In two"), ..pool("main", types()) };
    let world = World::default().with_pool(narrowed).node("eight", pods("big", 6, 1)).which(drifted(1));
    assert!(matches!(world.blocker(0), Blocker::Unschedulable { .. }));
    assert_eq!(world.moves(), NONE);
    let crowded = (0..30).fold(world, |world, _| world.node("eight", pods("big", 6, 1)).which(drifted(1)));
    assert_eq!(
        crowded.node("two", pods("small", 1, 1)).which(drifted(2)).moves(),
        ["n31 > two"],
        "and holds up no other"
    );
}

/// `n0` could go if its large pod always came first. If the small one does, it takes the only room for the large one.
fn tight() -> World {
    let world = World::new().node("sixteen", [pods("large", 3, 1), pods("small", 1, 1)].concat());
    let world = world.which(|candidate| candidate.is_inherited = true);
    world.node("four", pods("a", 1, 1)).kept().node("two", pods("b", 1, 1)).kept()
}

#[test]
fn the_search_lists_no_move_that_would_not_start() {
    let world = tight();
    assert_eq!(world.moves(), NONE);
    assert_eq!(consolidate(&world.snapshot, &world.input, &world.settings).moves, []);
}

#[test]
fn a_move_that_would_not_start_hides_none_that_would() {
    assert_eq!(tight().node("four", pods("c", 3, 1)).moves(), ["n3 >"]);
}

#[test]
fn a_replacement_prefers_the_zone_of_its_source_and_allows_the_others() {
    let claim = World::new().node("eight b", pods("web", 4, 1)).decide().moves.remove(0).launch.remove(0);
    assert_eq!((claim.preferred_zone().map(|zone| &**zone), claim.zones.len()), (Some("b"), 3));
}
