//! NodeOverlays: from a provider's catalog to the one that a pool plans and launches with.
//!
//! ```text
//! overlays, pools and their catalogs ─▶ verdicts ─▶ PoolOverlays ─▶ each pool's catalog
//! ```
//!
//! An overlay that conflicts with another in one pool is dropped in all, so the pools are worked out together.

mod catalogs;
mod matching;
mod pool_overlays;
mod verdicts;

pub use catalogs::{OverlaidCatalogs, PoolCatalog};
pub use pool_overlays::PoolOverlays;
pub use verdicts::{Conflict, Verdict};
