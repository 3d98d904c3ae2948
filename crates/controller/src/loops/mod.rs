//! The reconcilers. Each owns its queue and its memory, and imports no other. What two of them need is in the state.
//!
//! A loop gets a key, reads the present state, and keeps nothing in memory that a restart could not do without.

pub(crate) mod caps;
pub(crate) mod commitments;
pub(crate) mod deletion_costs;
pub(crate) mod demand;
pub(crate) mod disruption;
pub(crate) mod drift;
pub(crate) mod expiry;
pub(crate) mod history;
pub(crate) mod hold;
pub(crate) mod launch;
pub(crate) mod lifecycle;
pub(crate) mod moves;
pub(crate) mod orphans;
pub(crate) mod overlays;
pub(crate) mod pools;
pub(crate) mod provisioning;
mod queues;
pub(crate) mod retired_series;
pub(crate) mod rollouts;
pub(crate) mod spending;
pub(crate) mod static_pools;
pub(crate) mod termination;
