//! The rules between pods on one node. Host ports, and anti-affinity and spread over host names, are all one thing: a
//! counter that some pods add to and some pods cap.

use rustc_hash::FxHashMap;

pub(crate) const NO_CAP: u32 = u32::MAX;

/// What a pod does to one counter of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Touch {
    pub(crate) counter: usize,
    pub(crate) adds: u32,
    /// The most that the counter may reach, this pod included.
    pub(crate) cap: u32,
}

/// One touch for each counter, in order.
pub(super) fn merged(mut touches: Vec<Touch>) -> Vec<Touch> {
    touches.sort_unstable();
    touches.dedup_by(|next, kept| {
        let is_same = next.counter == kept.counter;
        if is_same {
            (kept.adds, kept.cap) = (kept.adds.max(next.adds), kept.cap.min(next.cap));
        }
        is_same
    });
    touches
}

/// The count and the lowest cap of each counter on one node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Occupancy(FxHashMap<usize, (u32, u32)>);

impl Occupancy {
    pub(crate) fn count(&self, counter: usize) -> u32 {
        self.0.get(&counter).map_or(0, |&(count, _)| count)
    }

    /// How many more pods with these touches the node may take.
    #[inline]
    pub(crate) fn room_for(&self, touches: &[Touch]) -> u32 {
        let room = |touch: &Touch| {
            let (count, cap) = self.0.get(&touch.counter).copied().unwrap_or((0, NO_CAP));
            match cap.min(touch.cap).saturating_sub(count).checked_div(touch.adds) {
                Some(room) => room,
                None if count <= touch.cap => u32::MAX,
                None => 0,
            }
        };
        touches.iter().map(room).min().unwrap_or(u32::MAX)
    }

    #[inline]
    pub(crate) fn add(&mut self, touches: &[Touch], times: u32) {
        for touch in touches {
            let (count, cap) = self.0.entry(touch.counter).or_insert((0, NO_CAP));
            (*count, *cap) = (count.saturating_add(touch.adds.saturating_mul(times)), touch.cap.min(*cap));
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// What all of its pods would do to another node together.
    pub(crate) fn as_touches(&self) -> Vec<Touch> {
        merged(self.0.iter().map(|(&counter, &(adds, cap))| Touch { counter, adds, cap }).collect())
    }
}
