//! The replay before each batch of evictions.

use tenon_disruption::{Drain, replay_drains};
use tenon_model::NodeStage;
use tenon_model::disruption::Candidate;

use crate::world::{World, drifted, pods, shown};

/// Each drain is one node, and whether it is strict.
fn replayed(world: &World, drains: &[(usize, bool)]) -> Vec<Vec<String>> {
    let drains: Vec<_> = drains.iter().map(|&(node, is_strict)| Drain { sources: vec![node], is_strict }).collect();
    replay_drains(&world.snapshot, &world.input, &drains).iter().map(|targets| shown(targets)).collect()
}

fn draining() -> World {
    World::new().node("four", pods("web", 2, 1)).in_move()
}

#[test]
fn any_ready_node_takes_a_pod_but_one_that_is_held_or_going() {
    let place = |world: World| replayed(&world, &[(0, true)]).concat().concat();
    let other = || draining().node("two", []);
    assert_eq!(place(other().which(drifted(1))), "web-0 n1");
    assert_eq!(place(other().which(|it| (it.within_consolidate_after, it.is_replacement) = (true, true))), "web-0 n1");
    assert_eq!(place(other().which(|it| it.is_held = true)), "web-0 nowhere");
    assert_eq!(place(other().in_move()), "web-0 nowhere");
    assert_eq!(place(other().edited(|node| node.stage = NodeStage::Booting)), "web-0 nowhere");
}

#[test]
fn a_node_with_the_last_resort_taint_is_chosen_last() {
    let world = draining().node("sixteen", []).which(|it| it.has_last_resort_taint = true).node("two", []);
    assert_eq!(replayed(&world, &[(0, true)]), [["web-0 n2"]]);
}

#[test]
fn pending_pods_take_their_room_first() {
    assert_eq!(replayed(&draining().node("two", []).pending(pods("job", 1, 1)), &[(0, true)]), [["web-0 nowhere"]]);
}

#[test]
fn a_pool_that_is_not_in_the_snapshot_is_replayed_too() {
    let mut world = draining().node("two", []);
    world.snapshot.pools.clear();
    assert_eq!(replayed(&world, &[(0, false)]), [["web-0 n1"]]);
}

#[test]
fn a_strict_drain_makes_way_for_one_that_is_not() {
    let world = draining().node("four", pods("db", 2, 1)).in_move().node("two", []);
    assert_eq!(replayed(&world, &[(0, true), (1, false)]), [["web-0 nowhere"], ["db-0 n2"]]);
}

#[test]
fn a_pod_that_has_no_place_anyway_fails_no_other_drain() {
    let world = draining().node("four", pods("db", 4, 1)).in_move().node("two", []);
    assert_eq!(replayed(&world, &[(0, true), (1, false)]), [["web-0 n2"], ["db-0 nowhere"]]);
}

#[test]
fn of_strict_drains_only_those_fail_that_do_not_fit_beside_the_ones_before() {
    let world = draining().node("four", pods("db", 3, 1)).in_move().node("four", pods("api", 2, 1)).in_move();
    let all = [(0, true), (1, true), (2, true)];
    assert_eq!(replayed(&world.node("four", []), &all), [["web-0 n3"], ["db-0 nowhere"], ["api-0 n3"]]);
}

#[test]
fn a_strict_drain_must_hold_in_every_order_of_arrival() {
    // The small pod prefers the empty node, which is the only one that the large pod fits.
    let world = World::new().node("eight", [pods("large", 4, 1), pods("small", 1, 1)].concat()).in_move();
    let world = world.node("four", []).node("two", pods("other", 1, 1));
    assert_eq!(replayed(&world, &[(0, false)]), [["large-0 n1", "small-0 n2"]]);
    assert_eq!(replayed(&world, &[(0, true)]), [["small-0 n1", "large-0 nowhere"]]);
}

#[test]
fn a_strict_drain_must_leave_room_for_one_that_it_overtakes() {
    // Only the ninth small pod goes to a last resort, and it takes the one that the large pod fits.
    let place_of_first = |small: usize| {
        let last_resort = |it: &mut Candidate| it.has_last_resort_taint = true;
        let world = World::new().node("sixteen", pods("small", 1, small)).in_move();
        let world = world.node("four", pods("large", 4, 1)).in_move().node("eight", []);
        let world = world.node("four", []).which(last_resort).node("two", pods("other", 1, 1)).which(last_resort);
        replayed(&world, &[(0, true), (1, false)])[0][0].clone()
    };
    assert_eq!([place_of_first(8), place_of_first(9)], ["small-0 n2", "small-0 nowhere"]);
}
