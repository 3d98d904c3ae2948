//! What a pool's rollout keeps from moving.

use tenon_api::rollout::Rollout;
use tenon_model::disruption::DisruptionInput;
use tenon_model::disruption::DisruptionReason::{Drifted, Underutilized};

use crate::input::Input;

/// Halts what the controller does, going by the record on each pool.
pub(super) fn add_halts(input: &Input, disruption: &mut DisruptionInput) {
    for (name, pool) in &input.manifests.pools {
        let (cause, halts_consolidation, kept) = match Rollout::of(pool) {
            Ok(None) => continue,
            Ok(Some(it)) => (it.blocker(name), it.halts_consolidation(), it.pause.and_then(|pause| pause.node_claim)),
            Err(unreadable) => (Some(unreadable.pause(input.now).blocker(name)), true, None),
        };
        let Some((rules, cause)) = disruption.pools.get_mut(&**name).zip(cause) else { continue };
        let reasons = [Drifted].into_iter().chain(halts_consolidation.then_some(Underutilized));
        rules.halted.extend(reasons.map(|reason| (reason, cause.as_str().into())));
        let nodes = input.snapshot.nodes.iter().zip(&mut disruption.nodes);
        for (_, candidate) in nodes.filter(|(node, _)| kept.is_some() && node.claim.as_deref() == kept.as_deref()) {
            candidate.back_off = Some(format!("it is kept for a look at its fault, while {cause}").into());
        }
    }
}

/// For a node of this pool that one of those halts keeps.
pub(super) fn advice(input: &Input, pool: &str) -> Option<String> {
    Some(match Rollout::of(input.manifests.pools.get(pool)?) {
        Ok(None) => return None,
        Ok(Some(rollout)) if rollout.blocker(pool).is_none() => return None,
        Ok(Some(Rollout { pause: None, .. })) => {
            format!("Wait. `tenon rollout status nodepool/{pool}` shows the progress.")
        }
        _ => format!("Undo the change, or mend the cause and run `tenon rollout resume nodepool/{pool}`."),
    })
}
