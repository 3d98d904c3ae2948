//! All that is known of the cluster, and all that two loops need to know of each other's work, under one lock.
//!
//! Whoever changes it says what has changed, and never whom that concerns. Nothing here waits or writes.

pub(crate) mod backoffs;
mod changes;
mod cluster_state;
pub(crate) mod decision_input;
pub(crate) mod demand;
pub(crate) mod halts;
pub(crate) mod history;
pub(crate) mod holds;
mod kinds;
pub(crate) mod launches;
pub(crate) mod live_move;
pub(crate) mod move_state;
mod moves;
mod optional;
pub(crate) mod registrations;
pub(crate) mod removal;
mod removals;
mod review_holds;
pub(crate) mod rollout_memory;
pub(crate) mod rollouts;
mod rooms;
mod shared;
pub(crate) mod slow_start;
pub(crate) mod successor_room;
mod trim;
mod watch_status;

pub(crate) use changes::Changes;
pub(crate) use cluster_state::{State, index};
pub(crate) use kinds::{Subresource, WrittenKind};
pub(crate) use shared::SharedState;
