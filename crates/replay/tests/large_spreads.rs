//! A spread of very many pods is counted as they come and go, and is shown to the scheduler by a few of them.

#![cfg(test)]

use tenon_model::{LabelSource, Node, Pod, keys};
use tenon_replay::{Replay, Schedulability};
use tenon_testkit::{NodeExt, Workload, node, snapshot, spread, workload};

fn web() -> Workload {
    workload("web", "").spreads(spread("zone", "web"))
}

/// Two nodes in each zone. The first has one replica, and the second the rest.
fn fleet(replicas: [usize; 3], pod: &Pod) -> Replay {
    let in_zone = |(zone, count): (&str, usize)| {
        [1, count - 1].map(|pods| node(&format!("{zone}-{pods}"), zone, "pods=9999").running(vec![pod.clone(); pods]))
    };
    Replay::new(&snapshot([], ["a", "b", "c"].into_iter().zip(replicas).flat_map(in_zone), []))
}

fn by_zone(peers: &[Node]) -> [usize; 3] {
    ["a", "b", "c"]
        .map(|zone| peers.iter().filter(|it| it.label(keys::ZONE) == Some(zone)).map(|it| it.pods.len()).sum())
}

#[test]
fn the_counts_follow_bindings_drains_and_their_undoing() {
    let pod = web().times(1).remove(0);
    let mut replay = fleet([200, 200, 200], &pod);
    let open_zones = |replay: &mut Replay| {
        let mut zones: Vec<usize> = replay.best_nodes(&pod).into_iter().map(|node| node / 2).collect();
        zones.sort_unstable();
        zones.dedup();
        zones
    };
    assert_eq!(open_zones(&mut replay), [0, 1, 2]);
    let start = replay.checkpoint();
    replay.bind(&pod, 0);
    assert_eq!(open_zones(&mut replay), [1, 2]);
    replay.set_schedulability(4, Schedulability::Draining);
    assert_eq!(open_zones(&mut replay), [2]);
    replay.undo(start);
    assert_eq!(open_zones(&mut replay), [0, 1, 2]);
}

#[test]
fn the_peers_keep_the_differences_that_matter_and_do_not_grow_with_the_workload() {
    let pods = web().times(2);
    for least in [300, 3000] {
        assert_eq!(by_zone(&fleet([least + 1, least, 2 * least], &pods[0]).peers(&pods)), [5, 4, 9]);
    }
}

#[test]
fn pods_that_another_rule_counts_too_are_all_shown() {
    let pod = web().times(1).remove(0);
    let pending = [vec![pod.clone()], workload("cache", "").joins("zone", "web").times(1)].concat();
    assert_eq!(by_zone(&fleet([100, 101, 102], &pod).peers(&pending)), [100, 101, 102]);
}
