//! An API server in memory, and the network between it and a controller.

mod config_maps;
mod eviction;
mod requests;
mod scale;
mod watch;
mod wire;

pub use requests::serve;
pub(crate) use wire::client;
