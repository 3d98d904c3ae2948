//! How far each NodePool's rollout has got.

use tenon_api::rollout::{PauseReason, Rollout};

use crate::metrics::page::{LabelText, Page};
use crate::objects::ObjectExt;
use crate::state::State;

const PAUSED: &str = "tenon_rollout_paused";
const NODES: &str = "tenon_rollout_nodes";

pub(super) fn write(page: &mut Page, state: &State) {
    let of_pool = |pool: &str| LabelText::default().with("nodepool", pool);
    let rollouts: Vec<_> = state.pools.iter().map(|pool| (pool.name(), Rollout::of(pool))).collect();
    page.begin(PAUSED, "gauge", "Whether the NodePool's rollout is paused for this reason.");
    for (pool, rollout) in &rollouts {
        use PauseReason::{NodesNotStarted, PodsNotReady, Requested, StateUnreadable};
        let paused = rollout.as_ref().map_or(Some(StateUnreadable), |it| Some(it.as_ref()?.pause.as_ref()?.reason));
        for reason in [PodsNotReady, NodesNotStarted, Requested, StateUnreadable] {
            page.series(
                PAUSED,
                &of_pool(pool).with("reason", reason.as_str()),
                u8::from(paused == Some(reason)).into(),
            );
        }
    }
    page.begin(NODES, "gauge", "The nodes of the NodePool's present rollout.");
    for (pool, rollout) in rollouts {
        let counts = rollout.ok().flatten().map_or([0; 3], |it| [it.replaced, it.remaining, it.proven]);
        for (state, count) in ["replaced", "remaining", "proven"].into_iter().zip(counts) {
            page.series(NODES, &of_pool(pool).with("state", state), count.into());
        }
    }
}
