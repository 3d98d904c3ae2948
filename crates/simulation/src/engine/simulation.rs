//! A world, its stand-ins and its controllers, on one thread and a paused clock.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::HoldMode;
use tenon_runtime::{Clock, lock};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, LocalSet};

use super::history::{Failure, Step, Trace};
use super::kubernetes;
use super::replicas::{self, Deployment, Replica};
use super::world::{Shared, World};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Time passes only while a method says so.
pub struct Simulation {
    world: Shared,
    leader: Rc<RefCell<Option<Replica>>>,
    /// That of the next process.
    deployment: Rc<RefCell<Deployment>>,
    /// These end only by a panic.
    actors: RefCell<Vec<JoinHandle<()>>>,
    tasks: LocalSet,
    runtime: Runtime,
}

impl Simulation {
    /// An empty cluster, with no controller and no faults.
    pub fn new(seed: u64, trace: Trace) -> io::Result<Self> {
        Self::starting_at(START, seed, trace)
    }

    /// The same, on a clock that starts at another time.
    pub fn starting_at(start: Timestamp, seed: u64, trace: Trace) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let world =
            runtime.block_on(async { Arc::new(Mutex::new(World::new(seed, trace, Clock::starting_at(start)))) });
        let tasks = LocalSet::new();
        let actors = vec![tasks.spawn_local(kubernetes::run(world.clone()))].into();
        let deployment = Rc::new(RefCell::new(Deployment::new(HoldMode::Off)));
        Ok(Self { world, leader: Rc::default(), deployment, actors, tasks, runtime })
    }

    /// From now on a replica leads, and another follows each that ends.
    pub fn start_controller(&self, deployment: Deployment) {
        self.deployment.replace(deployment);
        let (world, leader, deployment) = (self.world.clone(), self.leader.clone(), self.deployment.clone());
        let supervisor = self.tasks.spawn_local(async move {
            if let Err(error) = replicas::supervise(&world, &deployment, &leader).await {
                lock(&world).fail(Failure::Unhealthy(error.to_string()));
            }
        });
        self.actors.borrow_mut().push(supervisor);
    }

    /// The processes that start from now on have this change.
    pub fn edit_deployment(&self, edit: impl FnOnce(&mut Deployment)) {
        edit(&mut self.deployment.borrow_mut());
    }

    /// Reads the world at the present moment.
    pub fn read<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        self.at_present(|| look(&lock(&self.world)))
    }

    /// Changes it, and has Kubernetes' own controllers look at the result.
    pub fn change<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        self.at_present(|| {
            let world = &mut *lock(&self.world);
            world.store.wake_controllers.notify_one();
            act(world)
        })
    }

    /// For what reads the clock.
    pub(crate) fn at_present<T>(&self, act: impl FnOnce() -> T) -> T {
        let _clock = self.runtime.enter();
        act()
    }

    pub(crate) fn leader(&self) -> Option<Replica> {
        self.leader.borrow().clone()
    }

    /// What a scrape of the leader gives now.
    pub fn metrics(&self) -> String {
        self.at_present(|| self.leader().iter().map(Replica::metrics).collect())
    }

    /// Lets time pass.
    pub fn pass(&self, time: Duration) -> Result<(), Failure> {
        self.tasks.block_on(&self.runtime, async { tokio::time::sleep(time).await });
        self.read(|world| world.publish(Step::Tick));
        let panic = self.actors.borrow().iter().any(JoinHandle::is_finished).then_some(Failure::Panic);
        self.read(|world| world.failure.clone()).or(panic).map_or(Ok(()), Err)
    }
}
