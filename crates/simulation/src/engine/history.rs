//! What is recorded of a simulation.

use std::ops::AddAssign;
use std::time::Duration;

use serde_json::Value;

use super::injector::Fault;
use super::store::{Kind, PodSummary};

/// What becomes of the line that each step gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace {
    /// Nothing.
    Off,
    /// It is kept, and so is every request.
    Kept,
    /// It goes to standard output.
    Printed,
}

/// How much has happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Requests to the API server and calls to the cloud that may change something, Events apart.
    pub writes: usize,
    /// Events.
    pub events: usize,
    /// Requests, calls, watches and boots that went wrong.
    pub faults: usize,
    /// Leaders that died or were stopped.
    pub restarts: usize,
    /// Instances launched.
    pub launches: usize,
    /// Pods evicted.
    pub evictions: usize,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.writes += other.writes;
        self.events += other.events;
        self.faults += other.faults;
        self.restarts += other.restarts;
        self.launches += other.launches;
        self.evictions += other.evictions;
    }
}

/// A request that the API server answered, as in an audit log. Watches are left out.
#[derive(Clone, Debug)]
pub struct Request {
    /// Since the simulation began.
    pub at: Duration,
    /// The method and the resource, such as `POST pods/eviction`.
    pub action: String,
    /// Its object's name, which is empty for a listing.
    pub name: String,
    /// The HTTP status of its answer.
    pub code: u16,
    /// Null if it had none.
    pub body: Value,
}

/// What an observer is told. An act of a controller's has not taken effect yet, apart from `Wrote`.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// A controller creates this object.
    Create(Kind, &'a Value),
    /// It changes an object from the first to the second.
    Patch(Kind, &'a Value, &'a Value),
    /// It deletes this object, which nobody had deleted.
    Delete(Kind, &'a Value),
    /// It evicts this pod.
    Evict(&'a Value),
    /// It launches an instance for the claim with this name and UID.
    Launch(&'a str, &'a str),
    /// It terminates the instance with this provider ID.
    Terminate(&'a str),
    /// It has made a write of any kind.
    Wrote,
    /// A pod was as the first says, and is as the second says. One of the two may be missing.
    Pod(Option<&'a PodSummary>, Option<&'a PodSummary>),
    /// It publishes this Event.
    Event(&'a Value),
    /// A kubelet has registered its Node.
    Registered,
    /// The cloud takes a dearer option for a claim than the cheapest that it lists.
    DearerOption,
    /// A fault strikes.
    Fault(Fault),
    /// Kubernetes' own controllers have had their turn, or time has passed.
    Tick,
}

/// Why a simulation cannot be trusted to go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The controller reports a fault of its own.
    #[error("the controller is unhealthy: {0}")]
    Unhealthy(String),
    /// Some task panicked.
    #[error("a task panicked")]
    Panic,
    /// The simulation has fallen behind the controller.
    #[error("the simulated API server does not know the request {0}")]
    UnknownRequest(String),
}
