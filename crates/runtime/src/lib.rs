//! What any reconciler needs and kube lacks. Nothing here knows about nodes or clouds.
//!
//! Wall time comes only from a [`Clock`], timers only from tokio, chance only from a [`Random`] and threads only from
//! [`Workers`], so the same code runs unchanged in a seeded simulation on a paused clock.

mod backoff;
mod client;
mod clock;
pub mod conditions;
mod events;
mod lease;
mod meter;
mod queue;
mod random;
mod rate;
mod server;
mod store;
mod text;
mod watch;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backoff::Backoff;
pub use client::{restrain, status_code};
pub use clock::{Clock, after, between};
pub use events::{Event, Recorder, Severity};
pub use lease::{Election, Leadership};
pub use meter::{DURATION_BUCKETS, Meters};
pub use queue::{Next, Queue};
pub use random::Random;
pub use rate::{Limiter, Rate};
pub use server::{Reply, serve};
pub use store::Store;
pub use text::{chain, printable};
pub use watch::{Change, Malformed, Watched, watch};
pub use workers::Workers;

/// Locks a mutex. A panic ends the process, so there is nothing to gain from spreading its poison meanwhile.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
