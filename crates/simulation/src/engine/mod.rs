//! A cluster in memory, on a paused clock. It knows no rule, and nothing in it fails unless an injector says so.
//!
//! ```text
//! simulation ─┬─▶ replicas ─┬─▶ api ──────┬─▶ world ─▶ store, cloud, workload
//!             │             └─▶ provider ─┤     └────▶ injector, history
//!             └─▶ kubernetes ─────────────┘
//! ```

pub mod api;
pub(crate) mod billing;
pub mod call;
pub mod cloud;
pub mod history;
pub mod injector;
pub mod kubernetes;
pub mod object;
mod provider;
pub mod replicas;
pub mod rng;
pub mod simulation;
pub mod store;
pub mod workload;
pub mod world;
