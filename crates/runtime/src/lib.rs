//! What any reconciler needs and kube lacks. Nothing here knows about nodes or clouds.
//!
//! Wall time comes only from a [`Clock`], timers only from tokio, chance only from a [`Random`] and threads only from
//! a [`BlockingPool`], so the same code runs unchanged in a seeded simulation on a paused clock.

mod backoff;
mod blocking_pool;
mod client;
mod clock;
pub mod conditions;
mod events;
mod leadership;
mod lease;
mod loop_metrics;
mod metric_builder;
mod queue;
mod random;
mod rate;
mod requeue;
mod server;
mod store;
mod tasks;
mod text;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backoff::Backoff;
pub use blocking_pool::BlockingPool;
pub use client::{Clients, Priority, rate_limited, status_code};
pub use clock::{Clock, after, between};
pub use events::{Event, EventType, Recorder};
pub use leadership::Leadership;
pub use lease::Election;
pub use loop_metrics::LoopMetrics;
pub use metric_builder::{DURATION_BUCKETS, LabelledMetric, MetricBuilder};
pub use queue::Queue;
pub use random::Random;
pub use rate::{Limiter, Rate};
pub use requeue::Requeue;
pub use server::{Reply, serve};
pub use store::Store;
pub use tasks::{TaskError, Tasks, spawn_joinable};
pub use text::{error_chain, printable};
pub use watch::{Access, Change, Malformed, Watched, watch, watch_optional};

/// Locks a mutex. A panic ends the process, so there is nothing to gain from spreading its poison meanwhile.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
