//! The planner against the checker.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_check::{Violation, check_later_moves, check_moves};
use tenon_disruption::consolidate;
use tenon_model::disruption::{
    Candidate, ConsolidationPolicy, Destination, DisruptionReason, Move, Pdb, PodUnderPdb, PoolDisruption,
    ReschedulablePod, Target,
};
use tenon_model::{Node, NodeStage, Price, Snapshot};
use tenon_replay::Replay;
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{Cluster, NodeExt, for_all, in_flight, taint};

use crate::world::{World, budget, drifted, pods, unhealthy};

/// The cluster once its plan has been launched and some of its pods have been bound. The others are gone.
pub(crate) fn running(cluster: &Cluster, random: &mut SmallRng) -> World {
    let Cluster { snapshot, settings } = cluster;
    let plan = Scheduler::new(settings.clone()).plan(snapshot, &Progress::default());
    let launched = plan
        .claims
        .iter()
        .enumerate()
        .map(|(index, claim)| in_flight(claim, &format!("new{index}"), NodeStage::Initialized));
    let mut nodes: Vec<_> = snapshot.nodes.iter().cloned().chain(launched.map(Arc::new)).collect();
    let left: Vec<_> = snapshot.pending.iter().filter(|_| random.random_bool(0.6)).cloned().collect();
    let targets = Replay::new(&snapshot.clone().with_nodes(nodes.clone())).place(&left, 0);
    for (pod, node) in left.into_iter().zip(targets).filter_map(|(pod, node)| Some((pod, node?))) {
        nodes[node] = Arc::new(Node::clone(&nodes[node]).running([pod]));
    }
    let candidate = |node: &Arc<Node>| {
        let pods = (0..node.pods.len()).filter(|&pod| node.pods[pod].profile.daemon_set.is_none());
        Candidate {
            reschedulable_pods: pods.map(|pod| ReschedulablePod { pod, ..Default::default() }).collect(),
            ..Candidate::default()
        }
    };
    let mut world = World::default();
    world.input.nodes = nodes.iter().map(candidate).collect();
    world.input.pools = snapshot.pools.iter().map(|pool| (pool.name.clone(), PoolDisruption::default())).collect();
    world.snapshot = Snapshot { pending: Vec::new(), ..snapshot.clone() }.with_nodes(nodes);
    world.settings.scheduling = settings.clone();
    world
}

/// With a little of everything that keeps a node, and some pods pending.
fn hindered(cluster: &Cluster, random: &mut SmallRng) -> World {
    let mut world = running(cluster, random);
    world.input.pdbs = vec![Pdb { name: "default/pdb".into(), allowed: random.random_range(0..3) }];
    for (candidate, node) in world.input.nodes.iter_mut().zip(&mut world.snapshot.nodes) {
        match random.random_range(0..24) {
            0 => candidate.do_not_disrupt = true,
            1 => candidate.is_held = true,
            2 => candidate.within_consolidate_after = true,
            3 => candidate.is_inherited = true,
            4 => candidate.has_last_resort_taint = true,
            5 => Arc::make_mut(node).in_move = true,
            6..8 => drifted(1)(candidate),
            8..14 => candidate.pods_under_pdb = vec![PodUnderPdb { pod: "default/db".into(), pdbs: vec![0] }],
            14 if random.random_bool(0.5) => unhealthy(1)(candidate),
            _ => {}
        }
    }
    world.snapshot = world.snapshot.clone().with_nodes(world.snapshot.nodes);
    let allowed = budget(&random.random_range(1..6).to_string());
    let pending = cluster.snapshot.pending.iter().filter(|_| random.random_bool(0.05)).cloned().collect();
    world.ruled(|rules| rules.allowed_disruptions = allowed).pending(pending)
}

pub(crate) fn seeded(cluster: &Cluster) -> SmallRng {
    SmallRng::seed_from_u64(cluster.snapshot.pending.len() as u64)
}

#[test]
fn every_decision_passes_the_checker_and_unless_pods_wait_the_second_look() {
    let mut seen = [0; 4];
    for_all(400, |cluster| {
        let world = hindered(cluster, &mut seeded(cluster));
        let decision = world.decide();
        decision.moves.iter().for_each(|made| seen[made.reason as usize] += 1);
        // The controller taints the nodes that go next before it looks again.
        let mut tainted = world.clone();
        for (node, candidate) in tainted.input.nodes.iter_mut().enumerate() {
            candidate.has_last_resort_taint = decision.next.contains(&node);
        }
        // Pods that wait may go elsewhere once the taints have changed, which validation is there to notice.
        let is_calm = world.snapshot.pending.is_empty() && !world.snapshot.nodes.iter().any(|node| node.in_move);
        let refused = tainted.validate(&decision.moves).into_iter().filter_map(Result::err).filter(|_| is_calm);
        let problems: Vec<_> = refused.map(|blocker| blocker.to_string()).chain(decision.faults).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
    });
    assert!(seen.iter().all(|&moves| moves > 30), "{seen:?}");
}

#[test]
fn a_move_starts_whenever_the_search_finds_any() {
    for_all(400, |cluster| {
        let world = running(cluster, &mut seeded(cluster));
        let found = consolidate(&world.snapshot, &world.input, &world.settings).moves;
        assert_eq!(check_later_moves(&world.snapshot, &world.input, &world.settings, &found), []);
        match found.first().filter(|_| world.moves().is_empty()) {
            Some(first) => Err(format!("{} is found, and nothing starts", world.show(first))),
            None => Ok(()),
        }
    });
}

/// What a planted fault breaks, and how it is planted. `n0` goes, with one pod for `n1` and one for a new node.
type Planted = (&'static str, fn(&mut World, &mut Vec<Move>));

fn node(world: &mut World, index: usize) -> &mut Node {
    Arc::make_mut(&mut world.snapshot.nodes[index])
}

fn rules(world: &mut World) -> &mut PoolDisruption {
    world.input.pools.get_mut("main").unwrap()
}

fn under_pdb(world: &mut World, allowed: u32, pdbs: Vec<usize>) {
    world.input.pdbs = vec![Pdb { name: "default/pdb".into(), allowed }; 2];
    for candidate in &mut world.input.nodes {
        candidate.pods_under_pdb = vec![PodUnderPdb { pod: "default/web-0".into(), pdbs: pdbs.clone() }];
    }
}

/// Adds a move of the empty node `n2`.
fn and_empty(moves: &mut Vec<Move>) {
    let (reason, remove) = (DisruptionReason::Empty, vec![2]);
    moves.push(Move { reason, remove, launch: Vec::new(), targets: Vec::new(), ..moves[0].clone() });
}

const PLANTED: &[Planted] = &[
    ("NoSources", |_, moves| moves[0].remove.clear()),
    ("UnknownNode", |_, moves| moves[0].remove.push(9)),
    ("Repeated", |_, moves| moves[0].remove.push(0)),
    ("Unowned", |world, _| world.input.pools.clear()),
    ("Stage", |world, _| node(world, 0).in_move = true),
    ("Stage", |world, _| node(world, 0).stage = NodeStage::Booting),
    ("Reason", |_, moves| moves[0].reason = DisruptionReason::Drifted),
    ("Reason NeedlessLaunch", |_, moves| moves[0].reason = DisruptionReason::Empty),
    ("Policy", |world, _| rules(world).policy = ConsolidationPolicy::WhenEmpty),
    ("Policy", |world, _| world.input.nodes[0].within_consolidate_after = true),
    ("Protected", |world, _| world.input.nodes[0].do_not_disrupt = true),
    ("Protected", |world, _| world.input.nodes[0].protected_pod = Some("default/web-0".into())),
    ("Protected", |world, _| world.input.nodes[0].unowned_pod = Some("default/web-0".into())),
    ("PodsExpected", |world, _| world.input.nodes[0].is_nominated = true),
    ("Pdb", |world, _| under_pdb(world, 0, vec![0])),
    ("Pdb", |world, _| under_pdb(world, 5, vec![0, 1])),
    ("Pdb", |world, moves| {
        under_pdb(world, 1, vec![0]);
        and_empty(moves);
    }),
    ("Halted", |world, _| world.input.nodes[0].back_off = Some("it failed".into())),
    ("Halted", |world, _| rules(world).halted = [(DisruptionReason::Underutilized, "it failed".into())].into()),
    ("Inherited", |world, _| world.input.nodes[0].is_inherited = true),
    ("Budget", |world, moves| {
        rules(world).allowed_disruptions = budget("1");
        and_empty(moves);
    }),
    ("Limit", |world, moves| {
        Arc::make_mut(&mut world.snapshot.pools[0]).limits.nodes = Some(2);
        moves[0].launch[0].pool = world.snapshot.pools[0].clone();
    }),
    ("Saving", |world, _| world.settings.eviction_cost = Price::from_nanos(500_000_000)),
    ("Saving", |world, moves| {
        moves[0].launch[0].instance_types = world.snapshot.pools[0].catalog.instance_types().into()
    }),
    ("NoTarget", |_, moves| _ = moves[0].targets.pop()),
    ("NoTarget", |_, moves| moves[0].targets[0].to = None),
    ("StrayTarget", |_, moves| moves[0].targets[0].pod = pods("web", 1, 1).remove(0)),
    ("ClosedTarget", |_, moves| moves[0].targets[0].to = Some(Destination::Node(0))),
    ("ClosedTarget", |_, moves| moves[0].targets[0].to = Some(Destination::Launch(1))),
    ("ClosedTarget", |world, _| node(world, 1).in_move = true),
    ("Room", |_, moves| moves[0].targets[1].to = Some(Destination::Launch(0))),
    ("Room", |world, moves| {
        *world = world.clone().node("two", pods("late", 1, 1));
        let late = Target { source: 3, pod: pods("late", 1, 1).remove(0), to: Some(Destination::Node(1)) };
        moves.push(Move { remove: vec![3], launch: Vec::new(), targets: vec![late], ..moves[0].clone() });
    }),
    ("Taint", |world, _| node(world, 1).taints.push(taint("team=other:NoSchedule"))),
];

#[test]
fn the_checker_finds_each_planted_fault() {
    let world = World::new().node("eight", [pods("web", 2, 1), pods("api", 1, 1)].concat());
    let world = world.node("eight", pods("big", 7, 1)).kept();
    let (planned, world) = (world.decide().moves, world.node("two", []));
    for (number, (expected, plant)) in PLANTED.iter().enumerate() {
        let (mut world, mut moves) = (world.clone(), planned.clone());
        plant(&mut world, &mut moves);
        let faults = check_moves(&world.snapshot, &world.input, &world.settings, &moves);
        let name = |violation: &Violation| match violation {
            Violation::Source { rule, .. } => format!("{rule:?}"),
            other => format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
        };
        let found: Vec<String> = faults.iter().map(|fault| name(&fault.violation)).collect();
        assert_eq!(found.join(" "), *expected, "fault number {number}");
        assert!(faults.iter().all(|fault| fault.move_index() == Some(moves.len() - 1)), "fault number {number}");
    }
}

#[test]
fn a_later_move_needs_no_targets_but_must_still_be_allowed() {
    let world = World::new().node("two", []).node("eight", pods("web", 1, 4));
    let found = consolidate(&world.snapshot, &world.input, &world.settings).moves;
    let faulted = |world: &World| {
        let faults = check_later_moves(&world.snapshot, &world.input, &world.settings, &found);
        faults.iter().map(|fault| fault.move_index()).collect::<Vec<_>>()
    };
    assert_eq!(faulted(&world), []);
    assert_eq!(faulted(&world.kept()), [Some(1)]);
}
