//! Nodes, NodeClaims and NodePools.

mod fleet;
mod machine;
mod pool;
mod promise;
mod records;
mod standing;
mod unlaunched;

pub(crate) use fleet::{Affected, Fleet};
pub(crate) use machine::{Machine, PROMISE_LIMIT};
pub(crate) use pool::PoolRecord;
pub(crate) use promise::outstanding;
pub use promise::{PLANNED_PODS, planned_pods};
pub(crate) use records::{ClaimRecord, NodeRecord};
pub use standing::{LAST_RESORT_TAINT, MOVE, REPLACES};
pub(crate) use unlaunched::Outlooks;
