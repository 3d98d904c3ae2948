//! The limits of one pass, and which of them bind the packing.
//!
//! A limit that binds ties together all the pods that draw on it, and makes more nodes worth trying. A cap is mostly far
//! from full, so it binds only once it is nearly used up or a plan has passed it. Until then it only narrows claims.

use std::sync::Arc;

use tenon_model::{Limit, Quantity, Snapshot, UsageKind};

/// A move may yet be undone, so its sources count until they are leaving.
const COUNTED: [UsageKind; 3] = [UsageKind::Staying, UsageKind::Launching, UsageKind::InMove];
/// A cap binds from the start if no more than one part in so many is left of it.
const NEARLY_FULL: u32 = 10;

/// Each limit goes by its index.
#[derive(Debug)]
pub(crate) struct Limits {
    /// Each, and whether it binds.
    pub(crate) all: Vec<(Arc<Limit>, bool)>,
    /// What is left of each, in thousandths.
    pub(crate) room: Vec<i64>,
}

/// The caps that a plan has passed because they did not bind it.
#[derive(Debug)]
pub(crate) struct PassedCaps(pub(crate) Vec<usize>);

impl Limits {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let limits = snapshot.pools.iter().flat_map(|pool| pool.own_limits()).chain(snapshot.caps.iter().cloned());
        let entry = |limit: Arc<Limit>| {
            let left = (limit.most - snapshot.usage.against(&limit.id, &COUNTED)).max(Quantity::ZERO);
            let binds = !limit.id.is_cap() || left * NEARLY_FULL <= limit.most;
            ((limit, binds), left.millis())
        };
        let (all, room) = limits.map(entry).unzip();
        Self { all, room }
    }

    pub(crate) fn all_binding(snapshot: &Snapshot) -> Self {
        let mut limits = Self::of(snapshot);
        limits.all.iter_mut().for_each(|(_, binds)| *binds = true);
        limits
    }

    pub(crate) fn bind(&mut self, PassedCaps(passed): PassedCaps) {
        passed.into_iter().for_each(|index| self.all[index].1 = true);
    }
}
