//! What disruption must know of a cluster beyond its snapshot.

mod budgets;
mod health;
mod input;
mod pdbs;
mod replicas;

pub use budgets::PoolBudget;
pub use health::PoolHealth;
pub use input::Timers;
