//! Keeps pods off the new nodes of a paused rollout, and brings back those that are not Ready there.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use tenon_api::rollout::{PauseReason, Rollout, TAINT, UNPROVEN};
use tenon_api::{NodeClaim, NodePool};
use tenon_cluster::PodInfo;
use tenon_model::disruption::DisruptionReason;
use tenon_model::{Effect, Taint};
use tenon_runtime::after;

use crate::error::{self, Error};
use crate::objects::{NodeExt, ObjectExt};
use crate::services::Services;
use crate::state::Subresource;
use crate::state::rollouts::Assessment;
use crate::writer::drain::{EvictionLabels, Evictor, Step};

/// The `reason` label of a claim that is deleted here.
const DELETION: &str = "rollout_failed";

/// Says whether there are pods to look at again.
pub(super) async fn reconcile(
    services: &Services,
    pool: &NodePool,
    seen: &Assessment,
    evictor: &mut Evictor,
) -> Result<bool, Error> {
    let rollout = seen.rollout.as_ref();
    // Nothing says what such a pause was for, so the nodes stay as they are.
    if rollout.and_then(|it| it.pause.as_ref()).is_some_and(|it| it.reason == PauseReason::StateUnreadable) {
        return Ok(false);
    }
    let (mut outcomes, mut has_work) = (Vec::new(), false);
    let claims = seen.old.iter().map(|claim| (claim, true)).chain(seen.others.iter().map(|claim| (claim, false)));
    for (claim, is_old) in claims.filter(|(claim, _)| !claim.is_deleting()) {
        let Some(node) = services.state.lock().nodes_of(claim.name()).pop() else { continue };
        let bad = BadNode { services, claim, node };
        // Where no other node can be had, a proven one is better than none.
        let is_needed = |rollout: &Rollout| bad.is_proven(rollout) && bad.lacks_room(pool, rollout);
        if let Some(rollout) = rollout.filter(|it| !is_old && seen.closes(&services.cloud, claim) && !is_needed(it)) {
            outcomes.push(bad.close(pool, rollout, evictor).await.map(|is_waiting| has_work |= is_waiting));
        } else if bad.node.has_taint(TAINT) {
            outcomes.push(bad.release(is_old).await);
        }
    }
    error::all(outcomes).map(|()| has_work)
}

fn taint() -> Taint {
    Taint { key: TAINT.into(), value: "".into(), effect: Effect::NoSchedule }
}

struct BadNode<'a> {
    services: &'a Services,
    claim: &'a NodeClaim,
    node: Arc<Node>,
}

impl BadNode<'_> {
    fn pods(&self) -> Vec<PodInfo> {
        let pods = self.services.state.lock().index.pods_on(self.node.name());
        pods.into_iter().filter(|pod| pod.is_active() && pod.is_reschedulable()).collect()
    }

    /// Says whether it still has pods to evict.
    async fn close(&self, pool: &NodePool, rollout: &Rollout, evictor: &mut Evictor) -> Result<bool, Error> {
        let Self { services, claim, node } = self;
        let written =
            k8s_openapi::api::core::v1::Taint { key: TAINT.into(), effect: "NoSchedule".into(), ..Default::default() };
        services.writer.edit(&**node, Subresource::Main, |node| node.add_taint(&written)).await?;

        // A node that was proven keeps its pods, which may only be starting.
        if self.is_proven(rollout) {
            return Ok(false);
        }
        // Once its move has ended, the source is open again and has the room for them.
        if services.state.lock().index.is_move_replacement(claim.name()) {
            return Ok(true);
        }
        let (pods, now) = (self.pods(), services.clock.now());
        let would_come_back = |pod: &PodInfo| taint().is_tolerated_by(&pod.profile.shape.tolerations);
        let may_evict = |pod: &&PodInfo| !pod.is_unowned && !pod.is_protected(now) && !would_come_back(pod);
        let steps: Vec<_> =
            pods.iter().filter(|pod| !pod.ready).filter(may_evict).map(|pod| (pod, Step::Evict)).collect();
        let labels = EvictionLabels { pool: claim.pool(), reason: DisruptionReason::Drifted.as_str() };
        evictor.send(&services.writer, &steps, labels).await;
        // It stays for a look at its fault, unless a working node could have its place.
        if pods.is_empty() && self.lacks_room(pool, rollout) && !rollout.fallback().is_empty() {
            self.delete().await?;
        }
        Ok(!steps.is_empty())
    }

    fn is_proven(&self, rollout: &Rollout) -> bool {
        let is_named = rollout.pause.as_ref().is_some_and(|it| it.node_claim.as_deref() == Some(self.claim.name()));
        self.claim.annotation(UNPROVEN).is_none() && !is_named
    }

    /// Whether its pool may be unable to launch a node beside it.
    fn lacks_room(&self, pool: &NodePool, rollout: &Rollout) -> bool {
        let (state, now) = (self.services.state.lock(), self.services.clock.now());
        let has_lasted = rollout.pause.as_ref().is_some_and(|it| now >= after(it.since, state.rollouts.patience));
        let has_limits = pool.spec.limits.as_ref().is_some_and(|limits| !limits.is_empty()) || state.index.has_caps();
        pool.spec.replicas.is_some() || (has_limits && has_lasted && state.index.waiting_count() > 0)
    }

    /// For a node whose pause is over, or that is needed. One that never worked must not be the next canary, and one that has drifted in
    /// its turn stays closed until it is replaced.
    async fn release(&self, is_old: bool) -> Result<(), Error> {
        if (self.pods().is_empty() && self.delete().await?) || is_old {
            return Ok(());
        }
        self.services.writer.edit(&*self.node, Subresource::Main, |node| node.remove_taint(TAINT)).await.map(drop)
    }

    /// Says whether it is going now.
    async fn delete(&self) -> Result<bool, Error> {
        let Self { services, claim, .. } = self;
        if services.state.lock().is_protected(claim.name(), services.clock.now()) {
            return Ok(false);
        }
        services
            .writer
            .delete_claim(claim, DELETION, "as pods did not become Ready on the new nodes of its rollout")
            .await
            .map(|_| true)
    }
}
