//! The kinds of event.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::error::{Error, Place, Problem};
use crate::source::File;
use crate::suggest;
use crate::tree::Field;

/// One round of a simulation.
#[derive(Default)]
pub struct Events {
    /// How long it lasts.
    pub length: Duration,
    /// A lower bound on its mean bill that somebody has worked out, in dollars an hour.
    pub mean_bound: Option<f64>,
    /// When a history began.
    pub starts_at: Option<Timestamp>,
    /// A history's first replica counts, which hold from before the first pod is made.
    pub before: Vec<Event>,
    /// In the order of their times.
    pub during: Vec<Event>,
    /// What Prometheus has said of its answers.
    pub warnings: Vec<String>,
}

/// Something that happens once in a round.
pub struct Event {
    /// From the round's start, in whole seconds.
    pub at: Duration,
    /// What happens.
    pub action: Action,
    pub(super) entry: Arc<Entry>,
}

/// Where an event is written.
pub(super) struct Entry {
    place: Place,
    path: String,
}

impl Entry {
    pub(super) fn of(file: &File, field: &Field<'_>) -> Arc<Self> {
        Arc::new(Self { place: file.place(None, Some(field.offset)), path: field.path.clone() })
    }
}

impl Event {
    /// Something wrong with the entry that shows only beside the cluster.
    pub fn error(&self, cause: impl Display) -> Error {
        self.entry.place.clone().error(Problem::new(cause).in_field(&self.entry.path))
    }

    /// The same for a name that is none of those known.
    pub fn unknown<'a>(&self, cause: impl Display, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
        let problem = Problem::new(cause).in_field(&self.entry.path).hint(suggest::did_you_mean(name, known));
        self.entry.place.clone().error(problem)
    }
}

/// What an event does. A workload or an object is named `[KIND/][NAMESPACE/]NAME`.
pub enum Action {
    /// Sets a workload's replicas.
    Scale(Arc<str>, u64),
    /// Rolls its pods.
    Restart(String),
    /// Starts a run of a Job or a CronJob.
    Job {
        /// Which.
        workload: String,
        /// In place of its parallelism and its completions.
        pods: Option<u64>,
        /// How long each pod runs.
        run_time: Option<Duration>,
    },
    /// Changes how a workload's pods behave.
    Pods(String, PodBehavior),
    /// Applies a file or a directory of manifests.
    Apply(PathBuf),
    /// Deletes an object.
    Delete(String),
    /// Takes spot instances back, with two minutes' warning.
    Interrupt(Interrupted),
    /// The offerings that the text names cannot be had for this long.
    SoldOut(String, Duration),
    /// Every instance in the zone ends, and none can be launched there for this long.
    LoseZone(String, Duration),
    /// Every NodeClass selects a new image, which may have a flaw.
    NewImage(Option<ImageFlaw>),
}

/// What is wrong with an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageFlaw {
    /// Its Nodes never become Ready.
    NodesNeverReady,
    /// Its Nodes do, and their pods never.
    PodsNeverReady,
}

/// What is not stated stays as it was.
#[derive(Clone, Copy)]
pub struct PodBehavior {
    /// From running to ready.
    pub start_time: Option<Duration>,
    /// From deleted to gone.
    pub stop_time: Option<Duration>,
    /// Whether new pods ever become ready.
    pub becomes_ready: Option<bool>,
}

/// How many of the spot instances.
#[derive(Clone, Copy)]
pub enum Interrupted {
    /// At most so many.
    Count(usize),
    /// This share, rounded up.
    Percent(usize),
}
