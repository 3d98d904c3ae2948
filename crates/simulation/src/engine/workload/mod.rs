//! What makes pods: a Deployment, a ReplicaSet, a StatefulSet, a Job, a CronJob, a DaemonSet or a user's own hand.

mod all;
mod builder;
mod definition;

pub use all::Workloads;
pub(crate) use definition::count_set_by;
pub use definition::{Owner, PodTimes, Runs, Startup, Strategy, Update, Workload};
