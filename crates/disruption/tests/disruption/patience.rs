//! How long a move waits, and which nodes are surplus meanwhile.

use std::time::Duration;

use tenon_disruption::Blocker;
use tenon_model::disruption::{Candidate, DisruptionInput, Pdb, PodUnderPdb};

use crate::world::{World, budget, pods};

/// The pods of its first node fit on the second. That saves $0.42 an hour, and those 7 of 8 pods cost $1.08.
fn changing(first: impl FnOnce(&mut Candidate)) -> World {
    let small = tenon_testkit::workload("web", "cpu=100m").times(7);
    let mut world = World::new().node("four", small).which(first).node("eight", pods("api", 6, 1)).kept();
    world.input.still_in = DisruptionInput::STILL_AFTER;
    world
}

fn surplus_for(seconds: u64) -> impl Fn(&mut Candidate) {
    move |node| (node.has_last_resort_taint, node.surplus_for) = (true, Duration::from_secs(seconds))
}

#[test]
fn a_move_waits_the_patience_times_the_square_of_what_its_pods_cost_for_each_dollar_saved() {
    let early = changing(surplus_for(1_960)).decide();
    assert_eq!((early.moves.len(), early.next, early.due_in.is_some()), (0, vec![0], true));
    assert_eq!(changing(surplus_for(1_970)).moves(), ["n0 >"]);
}

#[test]
fn no_move_waits_longer_than_two_hours() {
    let heavy = |seconds| {
        changing(|node| {
            node.reschedulable_pods.iter_mut().for_each(|pod| pod.deletion_cost = i32::MAX);
            surplus_for(seconds)(node);
        })
    };
    assert_eq!([heavy(7_190).moves().len(), heavy(7_200).moves().len()], [0, 1]);
}

#[test]
fn the_wait_runs_out_as_the_cluster_becomes_still() {
    let mut world = changing(|_| {});
    // After 261 s, the 1,970 s have shrunk to as much.
    assert_eq!(world.decide().due_in, Some(Duration::from_secs(261)));
    world.input.still_in = Duration::ZERO;
    assert_eq!(world.moves(), ["n0 >"]);
}

#[test]
fn a_budget_that_allows_nothing_does_not_start_the_wait_again_nor_keep_the_taint_for_ever() {
    for (seconds, surplus) in [(100, vec![0]), (4 * 3_600, vec![])] {
        let spent = changing(surplus_for(seconds)).ruled(|rules| rules.allowed_disruptions = budget("0"));
        let mut covered = changing(surplus_for(seconds));
        covered.input.pdbs.push(Pdb { name: "default/web".into(), allowed: 0 });
        covered.input.nodes[0].pods_under_pdb.push(PodUnderPdb { pod: "default/web-0".into(), pdbs: vec![0] });
        assert_eq!([spent.decide().next, covered.decide().next], [surplus.clone(), surplus]);
    }
}

#[test]
fn a_node_that_a_budget_keeps_is_surplus_only_until_the_cluster_is_still() {
    let mut world = changing(surplus_for(100)).ruled(|rules| rules.allowed_disruptions = budget("0"));
    assert_eq!(world.decide().due_in, Some(DisruptionInput::STILL_AFTER));
    world.input.still_in = Duration::ZERO;
    assert_eq!(world.decide().next, [0; 0]);
}

#[test]
fn the_least_used_quarter_of_the_nodes_that_new_pods_protect_is_surplus() {
    let surplus = |places: &[&str], is_lasting: bool| {
        let add = |world: World, (place, cores): (&&str, u32)| {
            world.node(place, pods(&format!("batch{cores}"), cores, 1)).which(|node| {
                (node.protected_pod, node.has_lasting_protection) = (Some("default/batch".into()), is_lasting);
            })
        };
        let full = World::new().node("sixteen b", pods("full", 16, 1)).kept();
        places.iter().zip([4, 1, 2, 3, 5]).fold(full, add).decide().next
    };
    assert_eq!(surplus(&["sixteen"; 3], false), [2]);
    assert_eq!(surplus(&["sixteen"; 5], false), [2, 3]);
    assert_eq!(surplus(&["sixteen"; 5], true), [0; 0]);
    assert_eq!(surplus(&["sixteen"], false), [0; 0], "it is the last of its zone");
}

#[test]
fn a_surplus_node_that_pays_only_with_others_is_explained_by_their_merge() {
    let explained = |change: &dyn Fn(&mut Candidate)| {
        let add = |world: World, name: &str| world.node("four", pods(name, 3, 1)).which(change);
        let world = ["a", "b"].into_iter().fold(World::new(), add);
        tenon_disruption::explain(&world.snapshot, &world.input, &world.settings, 1).map(|found| world.show(&found))
    };
    assert_eq!(explained(&surplus_for(10)), Ok("n0 n1 > eight".into()));
    assert!(matches!(explained(&|_| {}), Err(Blocker::NoCheaperFit(_))));
}

#[test]
fn a_node_that_a_batch_fills_is_surplus_before_the_batch_ends() {
    let surplus = |is_batch: bool| {
        let full = World::new().node("sixteen", pods("web", 16, 1)).kept().node("sixteen", pods("job", 4, 4));
        let protect = |node: &mut Candidate| {
            node.protected_pod = Some("default/job-0".into());
            node.reschedulable_pods.iter_mut().for_each(|pod| pod.is_always_protected = is_batch);
        };
        full.which(protect).decide().next
    };
    assert_eq!([surplus(true), surplus(false)], [vec![1], vec![]]);
}

#[test]
fn a_half_empty_node_with_a_batch_is_surplus_before_a_full_one() {
    let protect = |count: usize| {
        move |node: &mut Candidate| {
            node.protected_pod = Some("default/job-0".into());
            node.reschedulable_pods.iter_mut().take(count).for_each(|pod| pod.is_always_protected = true);
        }
    };
    let full = World::new().node("sixteen", pods("job", 4, 4)).which(protect(4));
    assert_eq!(full.node("sixteen", pods("mixed", 1, 3)).which(protect(1)).decide().next, [1]);
}
