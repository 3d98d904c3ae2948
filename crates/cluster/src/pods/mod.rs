//! Pods, and the kinds that shape or protect them.

mod admission;
mod controllers;
mod cost_mark;
mod counts;
mod daemon;
mod index;
mod info;
mod limit_range;
mod metrics;
mod owner;
mod pdb;
mod pod_events;
mod record;
mod resource_claims;
mod steering;
mod workload_sums;

pub(crate) use admission::Admission;
pub(crate) use controllers::Controllers;
pub use cost_mark::CostMark;
pub(crate) use daemon::DaemonRecord;
pub(crate) use index::Pods;
pub use info::{PodInfo, Protection, SURGE, UnsafeToEvict};
pub(crate) use limit_range::LimitRangeRecord;
pub use limit_range::RefusedPod;
pub use owner::OwnerKind;
pub use pdb::PdbInfo;
pub(crate) use pdb::PdbRecord;
pub(crate) use pod_events::{PodEvent, PodEventTimes};
pub use record::Replicas;
pub(crate) use record::{PodReader, PodRecord};
pub(crate) use resource_claims::{PodClaim, Stall};
pub use steering::Steering;
pub use workload_sums::ReadyCount;
pub(crate) use workload_sums::WorkloadSums;
