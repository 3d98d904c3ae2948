//! A Kubernetes node autoscaler, as a library: [`run`] is the whole command line, for the clouds that it is given.
//!
//! A binary for another cloud implements [`ProviderFactory`], as `examples/provider` does.

mod catalog;
mod cli;
mod columns;
mod commitments;
mod consolidation;
mod controller;
mod crds;
mod explain;
mod factory;
mod flags;
mod headroom;
mod history;
mod input;
mod live;
mod output;
mod page;
mod plan;
mod plugin;
mod prices;
pub mod providers;
mod report;
mod rollout;
mod scheduler_config;
mod scheduling;
mod simulate;
mod snapshot;
mod split;
mod subject;
mod switch;
mod words;
mod zones;

pub use cli::run;
pub use factory::{Environment, LeaderMetrics, Provider, ProviderError, ProviderFactory};
pub use flags::duration;
