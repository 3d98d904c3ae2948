//! The deletion cost that Tenon writes on a pod, so that a ReplicaSet that scales down removes it first.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::names::annotation::{DISRUPTION_COST, DO_NOT_DISRUPT, POD_DELETION_COST};

use super::OwnerKind;
use crate::convert::annotation;

/// Whether a pod has Tenon's `controller.kubernetes.io/pod-deletion-cost`, and whether it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CostMark {
    is_set: bool,
    is_allowed: bool,
}

impl CostMark {
    /// Any other value is a user's. This one is so near to 0 that Karpenter, should it find one left behind, still
    /// gives the pod's eviction its full weight. The chart's admission policy names it too.
    pub const VALUE: &str = "-83666";

    /// From a pod's metadata.
    pub fn of(metadata: &ObjectMeta) -> Self {
        let (cost, is_live) = (annotation(metadata, POD_DELETION_COST), metadata.deletion_timestamp.is_none());
        // Only ReplicaSets read the cost, and a pod that asks not to be disrupted should not be the first to go.
        let is_allowed = OwnerKind::of(metadata) == OwnerKind::ReplicaSet
            && annotation(metadata, DO_NOT_DISRUPT).is_none()
            && cost.is_none_or(|cost| cost == Self::VALUE);
        Self { is_set: is_live && cost == Some(Self::VALUE), is_allowed: is_live && is_allowed }
    }

    /// Whether the pod has it.
    pub fn is_set(self) -> bool {
        self.is_set
    }

    /// Whether it must be written or removed, on a node that is surplus or is not.
    pub fn is_outdated(self, is_surplus: bool) -> bool {
        self.is_set != (is_surplus && self.is_allowed)
    }
}

/// The cost that the pod's user has stated. One that is malformed counts as 0.
pub(super) fn stated_cost(metadata: &ObjectMeta) -> i32 {
    let deletion_cost = annotation(metadata, POD_DELETION_COST).filter(|cost| *cost != CostMark::VALUE);
    annotation(metadata, DISRUPTION_COST).or(deletion_cost).map_or(0, |cost| cost.parse().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenons_own_value_adds_no_weight_to_an_eviction() {
        let costs = [CostMark::VALUE, "-83665"].map(|cost| {
            let annotations = Some([(POD_DELETION_COST.into(), cost.into())].into());
            stated_cost(&ObjectMeta { annotations, ..ObjectMeta::default() })
        });
        assert_eq!(costs, [0, -83_665]);
    }
}
