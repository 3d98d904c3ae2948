//! The real reconcilers in a simulated cluster, on one thread and a paused clock. One seed always gives one history.
//!
//! ```text
//! seeds, stories ─▶ trial ─┬─▶ faults ─┬─▶ engine     API server, cloud, clock, Kubernetes' controllers
//!                          └─▶ rules ──┤
//! tenon simulate, plan ─▶ rehearsal ───┘
//! ```
//!
//! The engine asks `faults` what goes wrong, and tells `rules` of each step, through a trait for each.

pub mod engine;
mod faults;
pub mod rehearsal;
mod rules;
mod seeds;
#[cfg(test)]
pub mod story;
#[cfg(test)]
mod tests;
mod trial;

pub use engine::history::{Counters, Trace};
pub use rules::{Peaks, Violation};
pub use seeds::churn::Churn;
pub use seeds::scenario::{Outcome, run};
pub use seeds::soak::{Report, soak};
