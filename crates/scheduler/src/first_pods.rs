//! What is planned when a pass is stopped before it has a plan: its first pods, so that each pass gets somewhere.

use std::cmp::Reverse;

use tenon_model::{Plan, Reason, Snapshot, Unplaced};

use crate::progress::FEW_PODS;

/// Has `plan` plan for the pods of the highest priority, and among those the oldest. The others wait.
pub(crate) fn plan(snapshot: &Snapshot, plan: impl FnOnce(&Snapshot) -> Plan) -> Plan {
    let mut first: Vec<usize> = (0..snapshot.pending.len()).collect();
    first.sort_by_key(|&pod| Reverse(snapshot.pending[pod].profile.shape.priority));
    let mut waiting = first.split_off(FEW_PODS.min(first.len()));
    first.sort_unstable();
    waiting.sort_unstable();

    let pending = first.iter().map(|&pod| snapshot.pending[pod].clone()).collect();
    let mut plan = plan(&Snapshot { pending, ..snapshot.clone() });
    let pods = (plan.claims.iter_mut().map(|claim| &mut claim.pods))
        .chain(plan.assignments.iter_mut().map(|assignment| &mut assignment.pods))
        .chain(plan.unplaced.iter_mut().map(|unplaced| &mut unplaced.pods));
    pods.flatten().for_each(|pod| *pod = first[*pod]);
    plan.unplaced.push(Unplaced { pods: waiting, reason: Reason::OutOfTime });
    plan
}
