//! Random seeds. Stories that aim at one rule each are in the modules below.

mod aimed_faults;
mod annotations;
mod buffers;
mod caps;
mod commitments;
mod consolidation;
mod daemons;
mod deletion_costs;
mod devices;
mod drain_surge;
mod drift;
mod engine;
mod fleet;
mod growth;
mod history;
mod hold;
mod inherited;
mod launches;
mod lifecycle;
mod newer_karpenter;
mod overlays;
mod patience;
mod planted;
mod pools;
mod protections;
mod readiness;
mod removal;
mod repair;
mod requests;
mod restarts;
mod rollouts;
mod room;
mod shapes;
mod spending;
mod successors;
mod surge;
mod terminate_first;
mod turns;
mod undoing;
mod upgrade;
mod watches;

use crate::seeds::scenario::FIRST_REPAIR_SEED;
use crate::{Trace, run, soak};

const SEEDS: u64 = 200;
const REPAIR_SEEDS: u64 = 30;

#[test]
fn every_seed_keeps_every_rule() {
    let report = soak(0..SEEDS).unwrap();
    assert_eq!(report.failures, [], "`make soak SEED=N` replays one");
    let counters = report.counters;
    let least = counters.faults.min(counters.restarts).min(counters.launches).min(counters.evictions);
    assert!(least as u64 > SEEDS, "too little has happened for that to mean much: {counters:?}");
}

#[test]
fn seeds_with_repairs_keep_every_rule() {
    let report = soak(FIRST_REPAIR_SEED..FIRST_REPAIR_SEED + REPAIR_SEEDS).unwrap();
    assert_eq!(report.failures, [], "`make soak SEED=N` replays one");
}

/// Each has found a fault that the first seeds miss. A change to the controller's timing may give them other stories.
#[test]
fn rare_seeds_keep_every_rule_too() {
    for seed in [288, 675, 1039, 1041, 1418, 2352, 3143, 4190, 4870, 6178, 6911, 7018, 7796, 9783, 9817, 9882] {
        assert_eq!(run(seed, Trace::Off).unwrap().verdict, Ok(()), "seed {seed}");
    }
}

#[test]
fn one_seed_gives_one_trace_and_another_gives_another() {
    let traces = |seeds: [u64; 3]| seeds.map(|seed| run(seed, Trace::Kept).unwrap().trace);
    let (first, again) = (traces([1, 2, 3]), traces([1, 2, 3]));
    for (first, again) in first.iter().zip(&again) {
        assert!(first.len() > 50);
        first.iter().zip(again).for_each(|(line, repeat)| assert_eq!(line, repeat));
        assert_eq!(first.len(), again.len());
    }
    assert_ne!(first[0][1..], first[1][1..]);
}
