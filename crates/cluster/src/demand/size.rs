//! How many pods a buffer asks for.

use tenon_api::CapacityBufferSpec;
use tenon_model::{DemandFault, Resources};

/// `followed` is the replicas of its workload, if it names one, and `requests` are those of one pod.
pub(crate) fn buffer_size(
    spec: &CapacityBufferSpec,
    followed: Option<u64>,
    requests: &Resources,
) -> Result<u64, DemandFault> {
    let whole = |count: Option<i32>| u64::try_from(count?).ok();
    // A share of no replicas is none, and does not leave the number to the limits.
    let share = whole(spec.percentage).zip(followed).map(|(percent, all)| percent.saturating_mul(all).div_ceil(100));
    let limits = spec.limits.as_ref().and_then(|limits| tenon_api::resources(limits).ok()).unwrap_or_default();
    let within_limits = limits.iter().filter_map(|(name, most)| most.times_holding(requests.get(name))).min();
    match (whole(spec.replicas).max(share), within_limits) {
        (Some(stated), most) => Ok(stated.min(most.unwrap_or(u64::MAX))),
        (None, Some(most)) => Ok(most),
        (None, None) if followed.is_some() && limits.is_empty() => {
            Err(DemandFault::Invalid("spec.scalableRef needs replicas, percentage or limits beside it".into()))
        }
        (None, None) => Err(DemandFault::Invalid("spec.limits has no resource that its pod requests".into())),
    }
}
