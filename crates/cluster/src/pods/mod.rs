//! Pods, and the kinds that shape or guard them.

mod admission;
mod budget;
mod census;
mod daemon;
mod index;
mod info;
mod record;
mod steering;
mod traffic;
mod uid;

pub(crate) use admission::Admission;
pub use budget::BudgetInfo;
pub(crate) use budget::BudgetRecord;
pub(crate) use daemon::DaemonRecord;
pub(crate) use index::Pods;
pub use info::{OwnerKind, PodInfo, Protection};
pub use record::Replicas;
pub(crate) use record::{PodReader, PodRecord};
pub use steering::Steering;
pub(crate) use traffic::{Passage, Traffic};
pub use uid::Uid;
