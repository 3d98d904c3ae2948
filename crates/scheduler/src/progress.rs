//! What a pass shares with the thread that waits for it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// A pass over no more pods than this always ends soon after a stop, and so is never given up.
pub(crate) const FEW_PODS: usize = 1000;

/// Lets another thread watch a pass, and cut it short.
#[derive(Debug, Default)]
pub struct Progress {
    queue_depth: AtomicUsize,
    has_many_pods: AtomicBool,
    is_stopped: AtomicBool,
}

impl Progress {
    /// The pods that have no place yet.
    pub fn queue_depth(&self) -> usize {
        self.queue_depth.load(Ordering::Relaxed)
    }

    /// Asks the pass to finish with what it has. If that is no plan yet, it makes one for the first pods only. Either
    /// plan is valid.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub(crate) fn begin(&self, pods: usize) {
        self.has_many_pods.store(pods > FEW_PODS, Ordering::Relaxed);
        self.set_queue_depth(pods);
    }

    pub(crate) fn set_queue_depth(&self, pods: usize) {
        self.queue_depth.store(pods, Ordering::Relaxed);
    }

    /// Whether work that only improves a plan must end.
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    /// Whether work that a plan needs may end too. What such work leaves is of no use, and once this holds it holds for
    /// the rest of the pass.
    pub(crate) fn gives_up(&self) -> bool {
        self.is_stopped() && self.has_many_pods.load(Ordering::Relaxed)
    }
}
