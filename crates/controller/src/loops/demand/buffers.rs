//! The status of a CapacityBuffer.

use jiff::Timestamp;
use tenon_api::names::buffer::{LIMITED_BY_QUOTAS, PROVISIONING, READY_FOR_PROVISIONING};
use tenon_api::{CapacityBuffer, CapacityBufferStatus};
use tenon_model::DemandFault;
use tenon_runtime::conditions::{ConditionEditor, ConditionStatus};

use crate::state::demand::Outcome;

pub(super) fn report(buffer: &CapacityBuffer, outcome: &Outcome, now: Timestamp, status: &mut CapacityBufferStatus) {
    let (demand, wanted) = (&outcome.demand, outcome.demand.count());
    if matches!(demand.fault, Some(DemandFault::Unlisted(_))) {
        return;
    }
    let strategy = buffer.spec.provisioning_strategy.as_deref().unwrap_or(CapacityBuffer::ACTIVE_STRATEGY);
    status.provisioning_strategy = Some(strategy.into());
    status.replicas = i32::try_from(wanted).ok();
    status.pod_template_ref = buffer.spec.pod_template_ref.clone().filter(|_| demand.fault.is_none());
    status.pod_template_generation = demand.sets.first().and_then(|set| set.template_generation);

    let mut editor =
        ConditionEditor { conditions: &mut status.conditions, generation: buffer.metadata.generation, now };
    match &demand.fault {
        Some(fault) => editor.set(READY_FOR_PROVISIONING, ConditionStatus::no(reason(fault), fault.to_string())),
        None => editor.set_true(READY_FOR_PROVISIONING, "Resolved", ""),
    }
    let lack = match &outcome.shortfall {
        _ if demand.fault.is_some() => Some(("NotReadyForProvisioning", "its pods are not known".into())),
        _ if wanted == 0 => Some(("BufferEmpty", "it asks for no pods".into())),
        Some(cause) => Some(("RequiresNewCapacity", format!("{} of {wanted} pods have room: {cause}", outcome.placed))),
        None => outcome.launches.then(|| ("RequiresNewCapacity", "nodes are being launched for it".into())),
    };
    match lack {
        Some((reason, message)) => editor.set(PROVISIONING, ConditionStatus::no(reason, message)),
        None => editor.set_true(PROVISIONING, "FitsExistingCapacity", ""),
    }
    match &demand.limited_by {
        Some(quota) => {
            let message = format!("ResourceQuota {quota} would let {wanted} more such pods run");
            editor.set_true(LIMITED_BY_QUOTAS, "ResourceQuotasAllocated", &message);
        }
        None => editor.set(LIMITED_BY_QUOTAS, ConditionStatus::no("WithinQuotas", "")),
    }
}

fn reason(fault: &DemandFault) -> &'static str {
    match fault {
        DemandFault::NoTemplate(_) => "PodTemplateNotFound",
        DemandFault::NoWorkload(..) => "ScalableRefNotFound",
        _ => "ResolutionFailed",
    }
}
