//! Nodes, NodeClaims and NodePools.

mod flags;
mod index;
mod node_and_claim;
mod planned_pods;
mod pool;
mod pool_disruption;
mod records;
mod surges;
mod unlaunched;

pub use flags::{AWAITING_TURN, MOVE, REPLACES};
pub(crate) use index::{Affected, Nodes};
pub(crate) use node_and_claim::NodeAndClaim;
pub use node_and_claim::StartTimeouts;
pub(crate) use planned_pods::outstanding;
pub use planned_pods::{PLANNED_PODS, planned_pods};
pub(crate) use pool::PoolRecord;
pub(crate) use pool_disruption::{NodeCounts, PoolDisruptionRecord};
pub(crate) use records::{ClaimRecord, NodeRecord};
pub use surges::{DrainSurge, DrainSurges, SURGES, Surge};
pub(crate) use unlaunched::ExpectedNodes;
