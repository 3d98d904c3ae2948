//! One workload.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::Schedule;
use tokio::time::Instant;

use crate::engine::object::{Object, owner_key};
use crate::engine::store::{Kind, REVISION};

/// A Job counts an eviction as a failure, and backs off.
const JOB_BACKOFF: Duration = Duration::from_secs(10);

/// The kind of a workload's controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Keeps a ReplicaSet for each template, and rolls from one to the next.
    Deployment,
    /// Replaces a pod as soon as it is deleted.
    ReplicaSet,
    /// Replaces it under the same name once it has gone.
    StatefulSet,
    /// Replaces it after 10 s, until enough have finished.
    Job,
    /// Starts Jobs on a schedule.
    CronJob,
    /// Keeps one on each Node that it selects and whose taints it tolerates.
    DaemonSet,
    /// Some operator, which acts as a ReplicaSet does.
    Other,
    /// Nothing replaces it.
    None,
}

impl Owner {
    pub(crate) fn named(kind: &str) -> Self {
        let known = [Self::Deployment, Self::ReplicaSet, Self::StatefulSet, Self::Job, Self::CronJob, Self::DaemonSet];
        known.into_iter().find(|owner| owner.version_and_kind()[1] == kind).unwrap_or(Self::Other)
    }

    fn version_and_kind(self) -> [&'static str; 2] {
        match self {
            Self::Deployment => ["apps/v1", "Deployment"],
            Self::ReplicaSet => ["apps/v1", "ReplicaSet"],
            Self::StatefulSet => ["apps/v1", "StatefulSet"],
            Self::DaemonSet => ["apps/v1", "DaemonSet"],
            Self::Job => ["batch/v1", "Job"],
            Self::CronJob => ["batch/v1", "CronJob"],
            Self::Other | Self::None => ["", ""],
        }
    }

    /// The kind that it is stored as, if the autoscaler reads it.
    pub(crate) fn stored_kind(self) -> Option<Kind> {
        match self {
            Self::ReplicaSet => Some(Kind::ReplicaSet),
            Self::StatefulSet => Some(Kind::StatefulSet),
            Self::DaemonSet => Some(Kind::DaemonSet),
            Self::Job => Some(Kind::Job),
            Self::Deployment => Some(Kind::Deployment),
            Self::CronJob | Self::Other | Self::None => None,
        }
    }

    pub(super) fn replacement_delay(self) -> Duration {
        if self == Self::Job { JOB_BACKOFF } else { Duration::ZERO }
    }
}

/// How far a bound pod gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Startup {
    /// It runs, and is ready.
    Ready,
    /// It runs, and fails its readiness probe.
    NeverReady,
    /// It stays in the phase Pending, as when its image cannot be pulled.
    NeverStarts,
}

/// How long a pod takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodTimes {
    /// From running to ready.
    pub start: Duration,
    /// From deleted to gone, within its grace period. `None` is all of that period.
    pub stop: Option<Duration>,
    /// From running to finished. `None` is for ever.
    pub run: Option<Duration>,
}

/// What becomes of the pods when the template changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Update {
    /// They are replaced a few at a time.
    #[default]
    Rolling,
    /// All stop before the first new one is made.
    Recreate,
    /// They stay.
    OnDelete,
}

/// How a workload makes and replaces its pods.
#[derive(Clone, Debug, Default)]
pub struct Strategy {
    /// See [`Update`].
    pub update: Update,
    /// A count or a percentage. Null is the kind's default.
    pub max_surge: Value,
    /// The same.
    pub max_unavailable: Value,
    /// How long a pod must have been ready to count as available.
    pub min_ready: Duration,
    /// Whether a StatefulSet starts and stops its pods all at once, and not in order.
    pub is_parallel: bool,
    /// The ordinal of a StatefulSet's first pod.
    pub first_ordinal: u64,
}

/// When a CronJob starts its Jobs.
#[derive(Clone, Debug)]
pub struct Runs {
    /// In UTC.
    pub schedule: Schedule,
    /// Whether one may start while the last is still running.
    pub may_overlap: bool,
}

/// What a workload's controller remembers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    /// How many of its replicas have ever had a pod.
    pub(crate) filled: usize,
    /// Since when one of those has had none.
    pub(crate) short_since: Option<Instant>,
    /// A Job's pods that have finished.
    pub(crate) succeeded: usize,
    /// The keys of a Deployment's ReplicaSets or of a CronJob's Jobs, the oldest first.
    pub(crate) children: Vec<String>,
    /// The replicas that a Deployment had when it last scaled those.
    pub(crate) scaled_to: usize,
    /// When a CronJob starts its next Job.
    pub(crate) next_run: Option<Timestamp>,
}

/// Like pods, and what keeps them.
#[derive(Clone, Debug)]
pub struct Workload {
    /// Its name, in the template's namespace.
    pub name: String,
    /// What keeps its pods.
    pub owner: Owner,
    /// How many pods it wants at once. A DaemonSet has no such number.
    pub replicas: usize,
    /// Its next pod, but for the name and the owner.
    pub template: Value,
    /// The spec of its PodDisruptionBudget, but for the selector.
    pub pdb: Option<Value>,
    /// How long it takes to replace a pod.
    pub replacement_delay: Duration,
    /// Whether admission refuses its new pods, as under a full quota.
    pub is_refused: bool,
    /// How far its new pods get once they are bound.
    pub startup: Startup,
    /// How long they take.
    pub times: PodTimes,
    /// How they are made and replaced.
    pub strategy: Strategy,
    /// How many of a Job's pods must finish. `None` is one round of them.
    pub completions: Option<usize>,
    /// Of a CronJob that is not suspended.
    pub runs: Option<Runs>,
    /// A StatefulSet's `volumeClaimTemplates`.
    pub claim_templates: Vec<Value>,
    /// The API version and the kind of [`Owner::Other`].
    pub(crate) custom_kind: Option<[String; 2]>,
    /// Names the template. Pods of any other revision are replaced.
    pub(crate) revision: String,
    /// The key of the Deployment or the CronJob that made it.
    pub(crate) parent: Option<String>,
    pub(crate) status: Status,
}

impl Workload {
    /// With no replicas. The template's metadata names the namespace.
    pub(crate) fn of(owner: Owner, name: &str, template: Value) -> Self {
        Self {
            name: name.into(),
            owner,
            replicas: 0,
            template,
            pdb: None,
            replacement_delay: owner.replacement_delay(),
            is_refused: false,
            startup: Startup::Ready,
            times: PodTimes::default(),
            strategy: Strategy::default(),
            completions: None,
            runs: None,
            claim_templates: Vec::new(),
            custom_kind: None,
            revision: String::new(),
            parent: None,
            status: Status::default(),
        }
    }

    /// A ReplicaSet or a Job that it makes from its template, with these labels besides.
    pub(crate) fn child(&self, owner: Owner, name: &str, labels: &[(&str, &str)]) -> Self {
        let mut template = self.template.clone();
        labels.iter().for_each(|(key, value)| template["metadata"]["labels"][key] = (*value).into());
        let Self { startup, times, completions, is_refused, .. } = *self;
        let (revision, parent) = (self.revision.clone(), Some(self.key()));
        Self { startup, times, completions, is_refused, revision, parent, ..Self::of(owner, name, template) }
    }

    /// One run of a Job or a CronJob.
    pub(crate) fn run(&self, serial: u64) -> Self {
        let name = format!("{}-{serial}", self.name);
        let labels = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, &*name));
        Self { replicas: self.replicas, ..self.child(Owner::Job, &name, &labels) }
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.template.namespace()
    }

    /// Its kind, which is empty for pods that have no owner.
    pub fn kind(&self) -> &str {
        self.version_and_kind()[1]
    }

    fn version_and_kind(&self) -> [&str; 2] {
        self.custom_kind.as_ref().map_or(self.owner.version_and_kind(), |[version, kind]| [version, kind])
    }

    /// What it is filed under.
    pub fn key(&self) -> String {
        owner_key(self.kind(), self.namespace(), &self.name)
    }

    /// Makes the present template a new revision, as `kubectl rollout restart` does.
    pub fn restart(&mut self) {
        self.revision = format!("{:010x}", xxhash_rust::xxh3::xxh3_64(self.revision.as_bytes()) >> 24);
    }

    /// How many pods it wants now, apart from its children's.
    pub(crate) fn wanted(&self) -> usize {
        match self.owner {
            Owner::Job => {
                let left = self.completions.unwrap_or(self.replicas).saturating_sub(self.status.succeeded);
                self.replicas.min(left)
            }
            Owner::Deployment | Owner::CronJob | Owner::DaemonSet => 0,
            Owner::ReplicaSet | Owner::StatefulSet | Owner::Other | Owner::None => self.replicas,
        }
    }

    pub(crate) fn selector(&self) -> Value {
        json!({"matchLabels": self.template["metadata"]["labels"]})
    }

    fn uid(&self) -> String {
        format!("uid-{}", self.name)
    }

    /// What its pods have as `ownerReferences`.
    pub(crate) fn references(&self) -> Value {
        let [version, kind] = self.version_and_kind();
        json!([{"apiVersion": version, "kind": kind, "name": self.name, "uid": self.uid(), "controller": true}])
    }

    /// A new pod, whose name ends with `suffix`.
    pub(crate) fn pod(&self, suffix: impl std::fmt::Display) -> Value {
        let mut pod = self.template.clone();
        (pod["apiVersion"], pod["kind"], pod["status"]) = ("v1".into(), "Pod".into(), json!({"phase": "Pending"}));
        pod["metadata"]["name"] = format!("{}-{suffix}", self.name).into();
        if self.owner != Owner::None {
            pod["metadata"]["ownerReferences"] = self.references();
        }
        if matches!(self.owner, Owner::StatefulSet | Owner::DaemonSet) && !self.revision.is_empty() {
            pod["metadata"]["labels"][REVISION] = self.revision.as_str().into();
        }
        pod
    }

    /// Its ReplicaSet, StatefulSet, Job or DaemonSet.
    pub(crate) fn object(&self) -> Value {
        let [version, kind] = self.version_and_kind();
        let mut spec = match self.owner {
            Owner::Job => {
                json!({"parallelism": self.replicas, "completions": self.completions.unwrap_or(self.replicas)})
            }
            Owner::DaemonSet => json!({}),
            _ => json!({"replicas": self.replicas}),
        };
        (spec["selector"], spec["template"]) = (self.selector(), self.template.clone());
        if self.owner == Owner::Deployment {
            let Strategy { update, max_surge, min_ready, .. } = &self.strategy;
            let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": max_surge}});
            spec["strategy"] = if *update == Update::Recreate { json!({"type": "Recreate"}) } else { rolling };
            spec["minReadySeconds"] = min_ready.as_secs().min(i32::MAX as u64).into();
            spec["template"]["metadata"]["annotations"][REVISION] = self.revision.as_str().into();
        }
        if !self.claim_templates.is_empty() {
            spec["volumeClaimTemplates"] = self.claim_templates.clone().into();
        }
        let metadata = json!({"name": self.name, "namespace": self.namespace(), "uid": self.uid()});
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
        object["spec"] = spec;
        if self.owner == Owner::Job {
            object["status"] = json!({"succeeded": self.status.succeeded});
        }
        object
    }
}

/// The `managedFields` of a Deployment whose replicas this manager has set last.
pub(crate) fn count_set_by(manager: &str) -> Value {
    json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}}])
}
