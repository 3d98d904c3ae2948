//! What a rehearsal is given, and why it may fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenon_api::NodeClassRef;
use tenon_manifests::{Objects, SIMULATED_PODS};
use tenon_model::Catalog;

use crate::engine::history::Failure;
use crate::engine::replicas::Deployment;

/// A cluster, and the controller that is to run in it.
pub struct Setup {
    /// What the cluster has.
    pub input: Applied,
    /// The controller's flags.
    pub deployment: Deployment,
    /// How long things take.
    pub timing: Timing,
    /// When its objects were read, if they are those of a running cluster. Their ages count from then.
    pub taken_at: Option<Timestamp>,
    /// What the clock says at the start, if not that.
    pub starts_at: Option<Timestamp>,
    /// Decides all that is a matter of chance.
    pub seed: u64,
}

/// What some files hold.
pub struct Applied {
    /// Their objects.
    pub objects: Objects,
    /// What each NodeClass can launch once they are applied.
    pub catalogs: BTreeMap<NodeClassRef, Arc<Catalog>>,
    /// The names of the NodeClasses whose instances they make drift, each with the provider's reason.
    pub drifted_classes: BTreeMap<String, &'static str>,
}

/// How long things take, where a manifest does not say.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// From a launch to a Node that is Ready.
    pub boot: Duration,
    /// From a pod's binding to its being ready, besides the delay of its probes.
    pub pod_start: Duration,
    /// From its deletion to its end, besides the sleep of a `preStop` hook.
    pub pod_stop: Duration,
    /// How long a Job's pod runs. With `None` it never ends, and no CronJob starts a Job.
    pub job_run: Option<Duration>,
}

/// An object that differs from what the cluster ran with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    /// Its kind and name.
    pub object: String,
    /// What differs, in a few words.
    pub change: String,
}

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An event is wrong.
    #[error(transparent)]
    Event(#[from] tenon_manifests::Error),
    /// The cluster is too large.
    #[error("the cluster has {0} pods, past the limit of {SIMULATED_PODS} that can be simulated")]
    TooManyPods(u64),
    /// The clock is out of range.
    #[error("the simulation would start at {0}, which is not from 1970 to 2999; give --start")]
    Start(Timestamp),
    /// The caller has asked for an end.
    #[error("the simulation was stopped")]
    Stopped,
    /// There is no clock.
    #[error("cannot start a simulation: {0}")]
    Runtime(#[from] std::io::Error),
    /// Tenon is at fault.
    #[error("the simulation has failed: {0}")]
    Failed(#[from] Failure),
}
