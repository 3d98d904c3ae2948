//! What has lately been sold out.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_model::{CapacityType, Text};
use tenon_runtime::Backoff;
use tokio::time::Instant;

const AVOID: Backoff = Backoff { first: Duration::from_secs(3 * 60), most: Duration::from_secs(24 * 60) };
/// A shortage that comes back within this long of its end is the same one.
const MEMORY: Duration = Duration::from_secs(15 * 60);

/// A placement group's ID, and a partition of it if one was asked for.
pub(crate) type Scope = (Text, Option<u32>);

/// Something that can run out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Supply {
    /// One way to buy an instance type; only within `scope`, if there is one.
    Offering { instance_type: Text, zone: Text, capacity_type: CapacityType, scope: Option<Scope> },
    /// All spot capacity.
    Spot,
    /// A subnet's addresses.
    Subnet(Text),
    /// A spread placement group's racks in one zone.
    Racks { group: Text, zone: Text },
}

#[derive(Debug)]
struct Shortage {
    times: u32,
    until: Instant,
}

/// Supplies to stay away from, each for longer the more often it has failed.
#[derive(Debug, Default)]
pub(crate) struct Shortages {
    present: BTreeMap<Supply, Shortage>,
    past: BTreeMap<Supply, Shortage>,
}

impl Shortages {
    /// Launches that run side by side report the same shortage, so only one that had ended counts as a repeat.
    pub(crate) fn note(&mut self, supply: Supply, now: Instant) {
        let repeated = self.past.remove(&supply).map(|past| past.times.saturating_add(1));
        let times = repeated.or(self.present.get(&supply).map(|present| present.times)).unwrap_or(1);
        self.present.insert(supply, Shortage { times, until: now + AVOID.after(times) });
    }

    /// Notes that a launch succeeded, so that the next shortage is a first one.
    pub(crate) fn relieved(&mut self, supply: &Supply) {
        self.past.remove(supply);
    }

    pub(crate) fn has(&self, supply: &Supply) -> bool {
        self.present.contains_key(supply)
    }

    /// Ends the shortages whose time is up, and says whether there were any.
    pub(crate) fn expire(&mut self, now: Instant) -> bool {
        let before = self.present.len();
        self.past.extend(self.present.extract_if(.., |_, shortage| shortage.until <= now));
        self.past.retain(|_, shortage| now < shortage.until + MEMORY);
        self.present.len() < before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Notes a shortage twice over, and waits for its end.
    fn minutes_avoided(shortages: &mut Shortages, now: &mut Instant) -> u32 {
        shortages.expire(*now);
        shortages.note(Supply::Spot, *now);
        shortages.note(Supply::Spot, *now);
        let mut minutes = 0;
        while shortages.has(&Supply::Spot) {
            *now += MINUTE;
            minutes += 1;
            shortages.expire(*now);
        }
        minutes
    }

    #[test]
    fn a_shortage_that_keeps_coming_back_is_avoided_for_longer() {
        let (mut shortages, mut now) = (Shortages::default(), Instant::now());
        assert_eq!([(); 5].map(|()| minutes_avoided(&mut shortages, &mut now)), [3, 6, 12, 24, 24]);
    }

    #[test]
    fn a_success_or_a_quiet_time_resets_the_wait() {
        let (mut shortages, mut now) = (Shortages::default(), Instant::now());
        minutes_avoided(&mut shortages, &mut now);
        shortages.relieved(&Supply::Spot);
        assert_eq!(minutes_avoided(&mut shortages, &mut now), 3);
        now += MEMORY;
        assert_eq!(minutes_avoided(&mut shortages, &mut now), 3);
    }
}
