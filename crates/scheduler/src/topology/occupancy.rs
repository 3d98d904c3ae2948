//! The rules between pods on one node. Host ports, and anti-affinity and spread over host names, are all one thing: a
//! counter that some pods add to and some pods cap. So is an attach limit, where pods share volumes.

use rustc_hash::FxHashMap;

pub(crate) const NO_CAP: u32 = u32::MAX;

/// What a pod does to one counter of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CounterUpdate {
    pub(crate) counter: usize,
    pub(crate) adds: u32,
    /// The most that the counter may reach, this pod included.
    pub(crate) cap: u32,
    pub(crate) kind: CounterKind,
}

impl CounterUpdate {
    pub(crate) fn new(counter: usize, adds: u32, cap: u32) -> Self {
        Self { counter, adds, cap, kind: CounterKind::Plain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CounterKind {
    Plain,
    /// The pods that use one shared volume. The first of them adds one to the counter of its driver's attachments.
    SharedVolume {
        attachments: u32,
    },
    /// The volumes of one driver. Each pod adds those that are its own.
    Attachments,
}

/// One update for each counter, in order.
pub(super) fn merged(mut updates: Vec<CounterUpdate>) -> Vec<CounterUpdate> {
    updates.sort_unstable();
    updates.dedup_by(|next, kept| {
        let is_same = next.counter == kept.counter;
        if is_same {
            (kept.adds, kept.cap) = (kept.adds.max(next.adds), kept.cap.min(next.cap));
        }
        is_same
    });
    updates
}

/// The count and the lowest cap of each counter on one node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Occupancy(FxHashMap<usize, (u32, u32)>);

impl Occupancy {
    pub(crate) fn count(&self, counter: usize) -> u32 {
        self.0.get(&counter).map_or(0, |&(count, _)| count)
    }

    /// How many more pods with these updates the node may take.
    #[inline]
    pub(crate) fn room_for(&self, updates: &[CounterUpdate]) -> u32 {
        let room = |update: &CounterUpdate| {
            let (mut count, cap) = self.0.get(&update.counter).copied().unwrap_or((0, NO_CAP));
            if update.kind == CounterKind::Attachments {
                let added = self.unattached(updates, update.counter);
                count += added;
                if added > 0 && count > cap {
                    return 0;
                }
            }
            match cap.min(update.cap).saturating_sub(count).checked_div(update.adds) {
                Some(room) => room,
                None if count <= update.cap => u32::MAX,
                None => 0,
            }
        };
        let least = |least: u32, update| Some(least.min(room(update))).filter(|&least| least > 0);
        updates.iter().try_fold(u32::MAX, least).unwrap_or(0)
    }

    /// How many of the shared volumes that count in `attachments` no pod of the node has yet.
    fn unattached(&self, updates: &[CounterUpdate], attachments: usize) -> u32 {
        let kind = CounterKind::SharedVolume { attachments: attachments as u32 };
        updates.iter().filter(|update| update.kind == kind && self.count(update.counter) == 0).count() as u32
    }

    #[inline]
    pub(crate) fn add(&mut self, updates: &[CounterUpdate], times: u32) {
        for update in updates {
            if let CounterKind::SharedVolume { attachments } = update.kind
                && times > 0
                && self.count(update.counter) == 0
            {
                self.0.entry(attachments as usize).or_insert((0, NO_CAP)).0 += 1;
            }
            let (count, cap) = self.0.entry(update.counter).or_insert((0, NO_CAP));
            (*count, *cap) = (count.saturating_add(update.adds.saturating_mul(times)), update.cap.min(*cap));
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// What all of its pods would do to another node together.
    pub(crate) fn as_updates(&self) -> Vec<CounterUpdate> {
        merged(self.0.iter().map(|(&counter, &(adds, cap))| CounterUpdate::new(counter, adds, cap)).collect())
    }
}
