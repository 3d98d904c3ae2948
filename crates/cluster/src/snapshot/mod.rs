//! Putting a [`Snapshot`](tenon_model::Snapshot) together: the objects as they are, and then the moves under way.

mod builder;
mod demand;
mod moves;
mod placeholder;
mod successor;

pub use moves::Replaying;
