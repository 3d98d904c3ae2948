//! The harness of a test that builds one cluster, acts on it and looks at what the controller does.
//!
//! Every wait fails the test if a rule has been broken, and a failed test prints its trace. Objects are JSON, and are
//! found by name alone. The first instance and its Node are named `i-1`, and a boot takes 20 to 25 s.

mod actions;
mod clusters;
mod queries;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_model::{HoldMode, keys};

use crate::engine::history::Trace;
use crate::engine::replicas::Deployment;
use crate::engine::store::Kind;
use crate::seeds::setup::{self, MAIN_POOL};
use crate::trial::Trial;

/// Short enough to catch each step of a move.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const LONGEST_WAIT: u64 = 30 * 60;

/// One cluster, under the rules.
pub struct Story {
    pub(crate) trial: Trial,
}

/// How short of running pods a workload was.
#[derive(Debug, Default)]
pub struct Downtime {
    /// The most that were missing at once.
    pub most_pods: usize,
    /// The longest that one pod waited to start.
    pub longest_seconds: u64,
}

/// The pool `main`, which sells these types on demand in one zone, and consolidates only once it is told to.
pub fn pool(types: &[&str]) -> Value {
    let mut pool = setup::pool(MAIN_POOL);
    pool["spec"]["template"]["spec"]["requirements"] = requirements(types);
    pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
    pool
}

/// That pool's requirements.
pub fn requirements(types: &[&str]) -> Value {
    json!([
        {"key": keys::CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]},
        {"key": keys::ZONE, "operator": "In", "values": ["fake-1a"]},
        {"key": keys::INSTANCE_TYPE, "operator": "In", "values": types},
    ])
}

/// An object with a merge patch.
pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

impl Story {
    /// An empty cluster with no controller.
    pub fn empty() -> Self {
        Self { trial: Trial::new(0, Trace::Kept).unwrap() }
    }

    /// A cluster with this pool, and a controller with `--hold off`.
    pub fn with_pool(pool: Value) -> Self {
        Self::with_pool_and(pool, |_| {})
    }

    /// The same, with other flags.
    pub fn with_pool_and(pool: Value, configure: impl FnOnce(&mut Deployment)) -> Self {
        let story = Self::empty();
        story.create(Kind::Pool, pool);
        story.start_controller(configure);
        story
    }

    /// With `--hold off`, unless `configure` says otherwise.
    pub fn start_controller(&self, configure: impl FnOnce(&mut Deployment)) {
        let mut deployment = Deployment::new(HoldMode::Off);
        configure(&mut deployment);
        self.trial.simulation.start_controller(deployment);
    }

    /// Lets this many seconds pass.
    #[track_caller]
    pub fn pass(&self, seconds: u64) {
        self.pass_time(Duration::from_secs(seconds));
    }

    /// The same, for any length of time.
    #[track_caller]
    pub fn pass_time(&self, time: Duration) {
        if let Err(violation) = self.trial.pass(time) {
            panic!("{violation}");
        }
    }

    /// Waits for half an hour at most.
    #[track_caller]
    pub fn until(&self, what: &str, has_happened: impl FnMut() -> bool) {
        self.within(LONGEST_WAIT, what, has_happened);
    }

    /// Waits for this many seconds at most.
    #[track_caller]
    pub fn within(&self, seconds: u64, what: &str, mut has_happened: impl FnMut() -> bool) {
        let end = self.now() + Duration::from_secs(seconds);
        while !has_happened() {
            assert!(self.now() < end, "not within {seconds} s: {what}");
            self.pass_time(LOOK_EVERY);
        }
    }

    /// Looks once a second.
    #[track_caller]
    pub fn holds_for(&self, seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
        for second in 0..=seconds {
            self.pass(second.min(1));
            assert!(holds(), "untrue after {second} s: {what}");
        }
    }

    /// Until a workload has this many pods, none pending and none stopping.
    #[track_caller]
    pub fn until_running(&self, workload: &str, pods: usize) {
        self.until(&format!("{workload} has {pods} pods, and all run"), || {
            (self.running(workload), self.count_pods(workload)) == (pods, pods)
        });
    }

    /// Waits as `until` does, and says how a workload fared meanwhile.
    #[track_caller]
    pub fn downtime_until(&self, workload: &str, what: &str, mut has_happened: impl FnMut() -> bool) -> Downtime {
        let (whole, mut downtime, mut first_seen) = (self.running(workload), Downtime::default(), BTreeMap::new());
        self.until(what, || {
            downtime.most_pods = downtime.most_pods.max(whole.saturating_sub(self.running(workload)));
            for pod in self.pods_where(|pod| pod.app == workload && !pod.has_started) {
                let wait = self.now() - *first_seen.entry(pod).or_insert(self.now());
                downtime.longest_seconds = downtime.longest_seconds.max(wait.as_secs());
            }
            has_happened()
        });
        downtime
    }

    /// Until an Event with this reason has these words.
    #[track_caller]
    pub fn until_event(&self, reason: &str, words: &str) {
        for _ in 0..LONGEST_WAIT {
            if self.has_event(reason, words) {
                return;
            }
            self.pass(1);
        }
        panic!("no Event {reason} says {words:?}: {:#?}", self.events(reason));
    }

    /// Ends all faults, and waits until nothing is left to do and nothing has been written for 6 minutes.
    #[track_caller]
    pub fn settle(&self) {
        if let Err(violation) = self.trial.settle() {
            panic!("{violation}");
        }
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.read(|world| world.lines.iter().for_each(|line| println!("{line:.300}")));
        }
    }
}
