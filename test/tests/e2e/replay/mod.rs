//! Every move rests on the replay, so this compares it with the real kube-scheduler on seeded clusters.
//!
//! The seeds avoid what the replay is known to do differently:
//! - Preemption: no priority class preempts.
//! - Images: no node has any.
//! - The default spread: a Service selects each set of equal labels, which the replay takes for replicas.
//! - Missing requests: each pod has one container, as the replay adds the default once for a pod.
//! - Clusters of more than 100 nodes, in which each side scores its own sample.
//! - Pods that tolerate `karpenter.sh/disrupted`, which the replay never sends back to a draining node.
//!
//! One difference is not avoided. A move is planned as if all pods of its nodes went at once, while here they go five
//! at a time and the daemons stay. That shows only in the pods left pending.

mod api;
mod comparison;
mod devices;
mod moves;
mod objects;
mod storage;

use tenon_e2e::{Cluster, Crds};
use tenon_testkit::{random_empty_nodes, seeds};

use api::ApiServer;
use comparison::{Comparison, Counts};

const SEEDS: u64 = 5;
/// The nodes and pods of these seeds are never removed, so a long run has no more of them.
const MOST_STORAGE_SEEDS: usize = 12;
/// The rounds of moves on each cluster.
const WAVES: usize = 3;

/// kube-scheduler breaks ties at random, so a move that passed every replayed order still leaves a pod pending now and
/// then: about 1 in 100 of those evicted. The bound is twice that, and a few more for a short run.
fn most_left_pending(evicted: usize) -> usize {
    4 + evicted / 50
}

#[test]
fn kube_scheduler_binds_pods_where_the_replay_does_and_moves_leave_few_pending() {
    let cluster = Cluster::start_with(Crds::None);
    let (mut server, mut counts, seeds) = (ApiServer::new(&cluster), Counts::default(), seeds(0..SEEDS));
    for &seed in &seeds {
        let mut comparison = Comparison::start(&mut server, &mut counts, seed, random_empty_nodes(seed));
        _ = (0..WAVES).all(|wave| moves::make_wave(&mut comparison, wave));
        comparison.finish();
        eprintln!("after seed {seed}: {counts:?}");
    }
    assert_eq!(counts.disagreements, 0, "{counts:?}");
    assert!(counts.left_pending <= most_left_pending(counts.evicted), "{counts:?}");

    // Agreement means little unless pods were both bound and refused, and moves were made.
    let is_varied = counts.compared / 2 < counts.bound && counts.bound < counts.compared && counts.moves > seeds.len();
    assert!(is_varied || seeds.len() < SEEDS as usize, "{counts:?}");
}

#[test]
fn kube_scheduler_agrees_on_volumes_hosts_in_a_spread_and_terminating_pods() {
    let cluster = Cluster::start_with(Crds::None);
    let (mut server, mut outcomes, seeds) = (ApiServer::new(&cluster), storage::Outcomes::default(), seeds(0..3));
    for &seed in seeds.iter().take(MOST_STORAGE_SEEDS) {
        storage::compare(&cluster, &mut server, seed, &mut outcomes);
    }
    eprintln!("{} pods were placed and {} refused", outcomes.placed, outcomes.refusals.len());

    // Agreement means little unless each rule has refused a pod.
    let rules = [
        "max volume count",
        "free storage",
        "available persistent volumes",
        "ReadWriteOncePod",
        "topology spread",
        "free ports",
        "anti-affinity",
    ];
    let unseen = rules.iter().filter(|rule| !outcomes.refusals.iter().any(|message| message.contains(*rule)));
    assert!(
        seeds.len() < 3 || (unseen.clone().count() == 0 && outcomes.placed > outcomes.refusals.len()),
        "{:?}",
        unseen.collect::<Vec<_>>()
    );
}

#[test]
fn kube_scheduler_agrees_on_which_pods_get_devices() {
    let cluster = Cluster::start_with(Crds::None);
    let (mut server, seeds) = (ApiServer::new(&cluster), seeds(0..4));
    let outcomes =
        seeds.iter().take(MOST_STORAGE_SEEDS).flat_map(|&seed| devices::compare(&cluster, &mut server, seed));
    let (placed, refused): (Vec<_>, Vec<_>) = outcomes.partition(|is_placed| *is_placed);
    eprintln!("{} pods were placed and {} refused", placed.len(), refused.len());
    assert!(seeds.len() < 4 || placed.len().min(refused.len()) >= 30, "too few of one kind to mean much");
}
