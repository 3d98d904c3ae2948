//! Which commitments are in force.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::Commitment;

use crate::optional::Objects;

/// No move counts on a commitment that ends within this time.
const SOON: Duration = Duration::from_hours(1);

/// The valid commitments, each with its end. A plan may have thousands of rates, so they are read once for each change.
#[derive(Debug, Default)]
pub(crate) struct ValidCommitments {
    revision: u64,
    all: Vec<(Arc<Commitment>, Option<Timestamp>)>,
}

fn soon_before(end: Timestamp) -> Timestamp {
    end.checked_sub(SOON).unwrap_or(Timestamp::MIN)
}

impl ValidCommitments {
    pub(crate) fn in_force(
        &mut self,
        objects: &Objects<tenon_api::Commitment>,
        now: Timestamp,
    ) -> Vec<Arc<Commitment>> {
        if self.revision != objects.revision() {
            let all = objects.iter().filter_map(|it| Some((Arc::new(it.to_commitment().ok()?), it.end())));
            *self = Self { revision: objects.revision(), all: all.collect() };
        }
        let in_force = self.all.iter_mut().filter(|(_, end)| end.is_none_or(|end| now < end));
        let at_this_time = |(commitment, end): &mut (Arc<Commitment>, Option<Timestamp>)| {
            let ends_soon = end.is_some_and(|end| soon_before(end) <= now);
            if commitment.ends_soon != ends_soon {
                Arc::make_mut(commitment).ends_soon = ends_soon;
            }
            commitment.clone()
        };
        in_force.map(at_this_time).collect()
    }
}

impl Objects<tenon_api::Commitment> {
    /// The next time at which a commitment ends, or begins to end soon.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let ends = self.iter().filter_map(|commitment| commitment.end());
        ends.flat_map(|end| [soon_before(end), end]).filter(|time| now < *time).min()
    }
}
