//! Builds NodeClaims that are yet to be created.

mod planned;
pub(crate) mod purpose;
mod static_pool;

pub(crate) use planned::{from_plan, name};
pub(crate) use static_pool::StaticPool;
