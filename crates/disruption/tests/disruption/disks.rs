//! When the price of disks is a reason for a move.

use tenon_disruption::Blocker;
use tenon_model::{Price, PriceParts};
use tenon_testkit::{instance_type, pool};

use crate::world::{NONE, World, pods};

/// Two full nodes of 4 cores, which cost what one of 8 does, but for their disks.
fn two_nodes(pods_each: usize, is_planned_without_disks: bool) -> World {
    let disks = Price::from_dollars(0.1).unwrap();
    let kinds = [instance_type("four", "cpu=4", 40), instance_type("eight", "cpu=8", 80)];
    let kinds = kinds.map(|kind| kind.repriced(|parts| PriceParts { disks, ..parts }).unwrap());
    ["a", "b"].into_iter().fold(World::default().with_pool(pool("main", kinds)), |world, name| {
        let world = world.node("four", pods(name, 1, pods_each));
        world.which(|candidate| candidate.is_planned_without_disks = is_planned_without_disks)
    })
}

#[test]
fn nodes_are_merged_to_save_a_disk() {
    assert_eq!(two_nodes(4, false).moves(), ["n0 n1 > eight"]);
}

#[test]
fn nodes_that_were_planned_without_their_disks_move_only_for_their_instances() {
    let full = two_nodes(4, true);
    assert_eq!(full.moves(), NONE);
    assert!(matches!(full.blocker(0), Blocker::NoCheaperFit(_)));
    assert_eq!(two_nodes(2, true).moves().len(), 1);
}
