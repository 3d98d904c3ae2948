//! What happens in a busy cluster: services follow their load, are rolled out, and share it with batches.

use std::f64::consts::TAU;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::workloads::Workload;

/// How fast a cluster changes, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// One wave of load.
    round: u64,
    /// From one change of a service's replicas to the next.
    scaling: u64,
    /// From one rollout to the next, for each 400 pods.
    rollouts: u64,
    /// From one batch to the next.
    batches: u64,
    /// How long a batch runs, at least and at most.
    run_time: [u64; 2],
}

impl Pace {
    /// A day's changes in half an hour.
    pub(super) const COMPRESSED: Self =
        Self { round: 1_800, scaling: 60, rollouts: 40, batches: 120, run_time: [120, 300] };
    pub(super) const REAL: Self =
        Self { round: 86_400, scaling: 300, rollouts: 1_200, batches: 3_600, run_time: [600, 3_600] };
}

/// The share of the services that follow the load, and how far it takes them from their mean.
const FOLLOWERS: f64 = 0.4;
const SWING: f64 = 0.4;
const JOBS: usize = 4;

/// The suspended Jobs that the batches are runs of. Nothing may evict their pods.
pub(super) fn jobs() -> impl Iterator<Item = Value> {
    (0..JOBS).map(|number| {
        let mut job = job(number).controller("Job");
        (job["apiVersion"], job["spec"]["selector"], job["spec"]["suspend"]) =
            (json!("batch/v1"), Value::Null, json!(true));
        job["spec"]["template"]["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
        job
    })
}

fn job(number: usize) -> Workload {
    let requests = [(1_000, 2_048), (2_000, 2_048), (2_000, 8_192), (3_500, 6_144)][number % JOBS];
    Workload::new(format!("batch-{number}"), 0, requests)
}

/// The file of events for `tenon simulate`, with these besides.
pub(super) fn events(random: &mut SmallRng, services: &[Workload], pace: Pace, mut events: Vec<Value>) -> Value {
    for service in services {
        let (follows, lag, mut known) =
            (random.random_bool(FOLLOWERS), random.random_range(-0.1..0.1), service.replicas);
        for at in (random.random_range(1..pace.scaling)..pace.round).step_by(pace.scaling as usize).filter(|_| follows)
        {
            let load =
                1.0 + SWING * (TAU * (at as f64 / pace.round as f64 + lag)).sin() + random.random_range(-0.05..0.05);
            let replicas = ((service.replicas as f64 * load).round() as usize).max(1);
            if std::mem::replace(&mut known, replicas) != replicas {
                events.push(json!({"at": at, "scale": service.name, "replicas": replicas}));
            }
        }
    }
    let pods: usize = services.iter().map(|service| service.replicas).sum();
    for _ in 0..pace.round * pods as u64 / 400 / pace.rollouts {
        let (at, service) = (random.random_range(0..pace.round), services.choose(random));
        events.extend(service.map(|service| json!({"at": at, "restart": service.name})));
    }

    // A batch takes from 3% to 20% of what the services do.
    let millicores: i64 = services.iter().map(|service| service.millicores * service.replicas as i64).sum();
    for start in (0..pace.round).step_by(pace.batches as usize) {
        let (at, job) = (start + random.random_range(0..pace.batches), job(random.random_range(0..JOBS)));
        let replicas = (millicores * random.random_range(3..=20) / 100 / job.millicores).max(1);
        let seconds = random.random_range(pace.run_time[0]..=pace.run_time[1]);
        events.push(json!({"at": at, "job": job.name, "replicas": replicas, "seconds": seconds}));
    }
    events.sort_by_key(|event| event["at"].as_u64());
    json!({"seconds": pace.round, "events": events})
}

/// A twentieth of the spot nodes go every ten minutes.
pub(super) fn interruptions(pace: Pace) -> Vec<Value> {
    (300..pace.round).step_by(600).map(|at| json!({"at": at, "interrupt": "5%"})).collect()
}

/// Each service takes up to a minute to become ready, and up to 20 s to stop.
pub(super) fn slow_pods(random: &mut SmallRng, services: &[Workload]) -> Vec<Value> {
    let slow = |service: &Workload| {
        let (start, stop) = (random.random_range(10..=60), random.random_range(2..=20));
        json!({"at": 0, "pods": service.name, "startSeconds": start, "stopSeconds": stop})
    };
    services.iter().map(slow).collect()
}
