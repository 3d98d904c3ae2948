//! How long a pod that is known to start slowly is given, whatever the timeout.

use std::time::Duration;

/// A pod that last became Ready later than this after its creation has recovered from something, and was not starting.
const LONGEST_START: Duration = Duration::from_hours(1);

/// For a pod whose like has taken `start_time` to become Ready.
pub(crate) fn allowance(start_time: Duration) -> Duration {
    if start_time <= LONGEST_START { start_time + start_time / 2 } else { Duration::ZERO }
}
