//! A simulation with faults in it and rules over it. Seeds and stories both run in one.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tenon_api::rollout;
use tenon_runtime::lock;
use tokio::time::Instant;

use crate::engine::history::Trace;
use crate::engine::injector::Interception;
use crate::engine::object::Object;
use crate::engine::simulation::Simulation;
use crate::engine::store::Kind;
use crate::engine::world::World;
use crate::faults::Faults;
use crate::rules::{Bill, Judge, Violation};

const LOOK_EVERY: Duration = Duration::from_secs(30);
/// Longer than any of the controller's periods.
const REST: Duration = Duration::from_secs(6 * 60);
/// Back-offs reach 30 minutes, and one may follow another.
const PATIENCE: Duration = Duration::from_secs(2 * 60 * 60);

pub(crate) struct Trial {
    pub(crate) simulation: Simulation,
    faults: Arc<Mutex<Faults>>,
    judge: Arc<Mutex<Judge>>,
}

impl Trial {
    /// An empty cluster, with no controller and no faults yet.
    pub(crate) fn new(seed: u64, trace: Trace) -> io::Result<Self> {
        let trial = Self { simulation: Simulation::new(seed, trace)?, faults: Arc::default(), judge: Arc::default() };
        trial.simulation.change(|world| {
            world.injector = Some(trial.faults.clone());
            world.observer = Some(trial.judge.clone());
        });
        Ok(trial)
    }

    pub(crate) fn faults(&self) -> MutexGuard<'_, Faults> {
        lock(&self.faults)
    }

    pub(crate) fn judge(&self) -> MutexGuard<'_, Judge> {
        lock(&self.judge)
    }

    /// Tells the rules of a fault that the engine does not know of, and that goes on for `time`.
    pub(crate) fn note_fault(&self, time: Duration) {
        self.simulation.at_present(|| self.judge().note_fault(time));
    }

    /// Changes the world as a user or the cloud does.
    pub(crate) fn act<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        self.simulation.at_present(|| self.judge().note_user_action());
        self.simulation.change(|world| {
            world.cloud.changed.extend(world.cloud.machines.keys().cloned());
            act(world)
        })
    }

    /// Every watch on the kind stays open and shows nothing for this long.
    pub(crate) fn stall_watches(&self, kind: Kind, time: Duration) {
        self.note_fault(time);
        self.faults().stall = Some((kind, self.simulation.at_present(Instant::now) + time));
    }

    /// Every watch on the kind ends, and none can start for this long.
    pub(crate) fn fail_watches(&self, kind: Kind, how: Interception, time: Duration) {
        self.simulation.at_present(|| self.judge().note_outage(time));
        self.faults().outage = Some((kind, how, self.simulation.at_present(Instant::now) + time));
        self.simulation.read(|world| world.end_watches[kind as usize].notify_waiters());
    }

    /// Lets time pass, and fails if a rule has been broken so far.
    pub(crate) fn pass(&self, time: Duration) -> Result<(), Violation> {
        let outcome = self.simulation.pass(time);
        self.judge().verdict().and(outcome.map_err(Violation::from))
    }

    /// Ends all faults, and waits until the cluster has converged and the controller has been silent for a while.
    pub(crate) fn settle(&self) -> Result<(), Violation> {
        self.end_faults()?;
        let (mut waited, mut rested, mut last) = (Duration::ZERO, Duration::ZERO, None);
        while rested < REST {
            self.pass(LOOK_EVERY)?;
            waited += LOOK_EVERY;
            self.resume_rollouts();
            let now = Some(self.simulation.read(activity));
            rested = if std::mem::replace(&mut last, now) == now { rested + LOOK_EVERY } else { Duration::ZERO };
            // A silent controller may only be backing off, so what is left undone counts once patience is over.
            if rested >= REST || waited >= PATIENCE {
                match self.converged() {
                    Ok(()) if rested >= REST => {}
                    verdict if waited >= PATIENCE => return verdict.and(Err(Violation::NeverQuiet)),
                    _ => rested = Duration::ZERO,
                }
            }
        }
        Ok(self.simulation.at_present(|| self.simulation.leader().map_or(Ok(()), |leader| leader.check()))?)
    }

    /// Whether the controller has nothing left to do.
    pub(crate) fn converged(&self) -> Result<(), Violation> {
        self.simulation.read(|world| self.judge().converged(world))?;
        let bill = self.simulation.read(|world| self.judge().judges_efficiency.then(|| Bill::of(world))).flatten();
        let ratio = bill.map(Bill::ratio_to_fresh_plan).transpose()?;
        ratio.map_or(Ok(()), |ratio| self.judge().judge_bill(ratio))
    }

    /// Does what an operator does once the cause of a pause is over. It goes by the condition, so a pause that says
    /// nothing leaves drifted nodes, which the rules of rest then find.
    fn resume_rollouts(&self) {
        for name in self.simulation.read(|world| world.store.names(Kind::Pool, |pool| pool.is(rollout::CONDITION))) {
            self.act(|world| {
                world.note(format_args!("user: resumes the rollout of NodePool {name}"));
                let request = rollout::Request::Resume.as_str();
                world
                    .store
                    .update(Kind::Pool, &name, |it| it["metadata"]["annotations"][rollout::REQUEST] = request.into());
            });
        }
    }

    /// A stall or an outage that has begun runs its course first.
    fn end_faults(&self) -> Result<(), Violation> {
        self.faults().odds.clear();
        self.faults().interceptor = None;
        if self.simulation.read(|world| !world.cloud.is_class_ready || !world.cloud.sold_out.is_empty()) {
            self.simulation.at_present(|| self.judge().note_user_action());
        }
        self.simulation.change(|world| {
            world.note(format_args!("faults end"));
            world.cloud.is_class_ready = true;
            world.cloud.restock();
        });
        if self.simulation.read(|world| !world.cloud.flaws.is_empty()) {
            self.act(mend_images);
        }
        let end = self.faults().end();
        self.pass(end.map_or(Duration::ZERO, |end| end - self.simulation.at_present(Instant::now)))
    }
}

/// The flaws turn out to have had a cause outside the images, which is now over.
fn mend_images(world: &mut World) {
    world.cloud.flaws.clear();
    let unready: Vec<_> = world.store.pods().filter(|pod| !pod.is_ready).map(|pod| pod.key.clone()).collect();
    for key in unready {
        // The change makes its kubelet look at it again.
        world.store.change_pod(&key, |pod| pod["metadata"]["annotations"]["example.com/mended"] = "true".into());
    }
}

/// What stands still at rest. A pod that no pool can help is told so again and again, and so is a Node whose drain is
/// held up.
fn activity(world: &World) -> (u64, usize, usize) {
    let is_waiting =
        world.store.pods().any(|pod| pod.is_pending()) || world.store.all(Kind::Node).any(Object::is_deleting);
    (world.store.version, world.counters.writes, if is_waiting { 0 } else { world.counters.events })
}
