//! The real reconcilers in a cluster that fails, on one thread and a paused clock. One seed always gives one history.
//!
//! ```text
//! scenario ─▶ world ◀─ kubernetes       kube-scheduler, kubelets, ReplicaSets, garbage collection
//!              ▲ ▲
//!            api cloud                  delay, drop and repeat; lose answers; crash the caller
//!              ▲ ▲
//!            replicas                   tenon_controller::Controller
//! ```
//!
//! `rules` judges the world after each write, and again once the faults have ended.

mod api;
mod chance;
mod churn;
mod cloud;
mod kubernetes;
mod object;
mod replicas;
mod rules;
mod scenario;
mod simulation;
mod soak;
#[cfg(test)]
mod tests;
mod world;

pub use churn::Churn;
pub use rules::Violation;
pub use scenario::{Outcome, run};
pub use soak::{Report, soak};
pub use world::{Tally, Trace};
