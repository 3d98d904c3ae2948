//! The autoscaler's reconcilers.
//!
//! ```text
//! wiring      watches ─▶ state ─▶ the table of what wakes which loop
//!
//! loops       provisioning    plans, and creates NodeClaims
//!             launch          gives each claim an instance
//!             lifecycle       registers and initializes its Node
//!             hold            keeps that Node for its planned pods
//!             drift           says which claims no longer match
//!             disruption      decides on moves
//!             moves           sees each move through, or undoes it
//!             rollouts        records how far drift has got, and pauses it if new nodes fail
//!             expiry          deletes claims that are too old
//!             demand          keeps the status of buffers and requests, and gives back partial launches
//!             static_pools    keeps static pools at their size
//!             termination     drains the Node and ends the instance
//!             pools           keeps NodePool status and drift hashes
//!             orphans         collects what is left on only one side
//!             history         records launches, removals and evictions
//!
//! writer      every write, whose answer enters the state at once
//! state       the cluster, and what loops share, under one lock
//! ```
//!
//! Each layer imports only those below it. A pending pod's way is watch, index, plan, check, create, launch. The client,
//! the cloud, the clock and chance all come in as [`Dependencies`].

mod batcher;
mod cloud;
mod drafts;
mod error;
mod hashes;
mod hold_owner;
mod loops;
mod metrics;
mod objects;
mod records;
mod request_marks;
mod services;
mod settings;
mod state;
mod token;
mod wiring;
mod writer;

pub use hold_owner::HoldOwner;
pub use settings::{HistoryStore, NodeRepair, Settings};
pub use state::halts::halt_condition;
pub use state::move_state::surges_in;
pub use wiring::{Controller, Dependencies, KARPENTER_POD_LABEL, Shadow, TENON_POD_LABEL};
pub use writer::surge::SurgeScaler;
