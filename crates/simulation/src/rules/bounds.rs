//! How slow, restless and costly a controller may be. `make soak` prints the peaks that these are taken from.

use std::time::Duration;

/// The longest batch window is 10 s, and a pass takes up to 1.5 s.
pub(super) const LONGEST_WAIT_FOR_A_PLACE: Duration = Duration::from_secs(20);
/// By choice, while nothing changes. About one seed in 700 passes 2, as when drift is followed by two consolidations.
pub(super) const MOST_EVICTIONS_PER_REPLICA: f64 = 3.5;
/// The bill at rest, over that of a fresh plan.
pub(super) const HIGHEST_BILL_RATIO: f64 = 1.7;

/// The worst that was seen of each figure that has a bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peaks {
    /// How long a new pod had neither a place nor a claim.
    pub wait_for_a_place: Duration,
    /// A workload's evictions by choice between two user actions, for each of its replicas.
    pub evictions_per_replica: f64,
    /// The bill at rest, over that of a fresh plan.
    pub bill_ratio: f64,
}

impl Peaks {
    /// The worse of the two, figure by figure.
    pub fn max(self, other: Self) -> Self {
        Self {
            wait_for_a_place: self.wait_for_a_place.max(other.wait_for_a_place),
            evictions_per_replica: self.evictions_per_replica.max(other.evictions_per_replica),
            bill_ratio: self.bill_ratio.max(other.bill_ratio),
        }
    }
}
