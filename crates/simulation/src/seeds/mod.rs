//! Histories that a seed decides.

pub(crate) mod caps;
pub(crate) mod churn;
pub(crate) mod commitments;
pub(crate) mod demand;
pub(crate) mod events;
pub(crate) mod scenario;
pub(crate) mod setup;
pub(crate) mod soak;
mod surges;
