//! Decides which new claims try a rollout's target, and which get the last good image.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::rollout::{IMAGES, UNPROVEN};
use tenon_runtime::after;

use super::assessment::Assessment;
use crate::cloud::Cloud;
use crate::objects::ObjectExt;
use crate::state::cluster_state::State;

/// A move makes the best canary, since it can be undone. If none has begun after this long, as where budgets allow no
/// drift and nodes only expire, the next launch is the canary.
const MOVE_BEGINS_WITHIN: Duration = Duration::from_mins(1);

/// For claims that are about to be created.
pub(crate) fn mark_drafts(state: &State, cloud: &Cloud, drafts: &mut [NodeClaim], now: Timestamp) {
    // A pool's template must not choose an image, which is for its NodeClass to do.
    drafts.iter_mut().for_each(|draft| draft.annotations_mut().retain(|key, _| key != IMAGES && key != UNPROVEN));
    let pools: BTreeSet<String> = drafts.iter().map(|draft| draft.pool().into()).collect();
    for pool in pools.iter().filter_map(|name| state.pools.get(name)) {
        let Some(Assessment { rollout: Some(rollout), moves, awaited, has_doubtful, .. }) =
            Assessment::of(state, cloud, pool, now)
        else {
            continue;
        };
        let fallback = Some(rollout.fallback()).filter(|it| !it.is_empty()).map(|it| serde_json::json!(it).to_string());
        let replacements: Vec<_> = moves.iter().flat_map(|moved| &moved.replacements).collect();
        // An old node that has gone without a canary may have been a move's that terminates first.
        let is_due = rollout.replaced > 0 || now >= after(rollout.since, MOVE_BEGINS_WITHIN);
        let mut needs_canary = is_due && awaited == 0 && !has_doubtful && replacements.is_empty();
        for draft in drafts.iter_mut().filter(|draft| draft.pool() == pool.name()) {
            let is_replacement = replacements.iter().any(|name| *name == draft.name());
            let unproven = Some((UNPROVEN, rollout.target.id.clone()));
            let good = fallback.clone().map(|images| (IMAGES, images));
            let mark = match rollout.pause {
                Some(_) => good,
                None if is_replacement => unproven,
                None if !rollout.awaits_canary() => unproven.filter(|_| pool.spec.replicas.is_some()),
                None if std::mem::take(&mut needs_canary) => unproven,
                None => good.or(unproven),
            };
            draft.annotations_mut().extend(mark.map(|(key, value)| (key.into(), value)));
        }
    }
}
