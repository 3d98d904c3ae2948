//! Works out a pool's rollout as it is now. It changes nothing.

use std::sync::Arc;

use jiff::Timestamp;
use tenon_api::names::condition::DRIFTED;
use tenon_api::rollout::{IMAGES, Pause, PauseReason, Request, Rollout, Target, UNPROVEN};
use tenon_api::{NodeClaim, NodePool};
use tenon_cloudprovider::NodeClassState;
use tenon_model::disruption::DisruptionReason;
use tenon_runtime::conditions;

use super::failures::pause_for;
use super::old_nodes::{self, Claims};
use super::verdict::{self, Verdict};
use crate::cloud::Cloud;
use crate::objects::{ClaimExt, ObjectExt};
use crate::state::cluster_state::State;
use crate::state::move_state::MoveState;
use crate::state::rollout_memory::RolloutMemory;

pub(crate) struct Assessment {
    /// `None` if the pool has none.
    pub(crate) rollout: Option<Rollout>,
    /// The claims that are to be replaced, and those that are going already.
    pub(crate) old: Claims,
    pub(crate) others: Claims,
    /// The claims that are proven now, and have yet to lose their mark. The rollout counts them.
    pub(crate) proven: Claims,
    /// The new nodes that no move has, and whose verdict is awaited.
    pub(super) awaited: usize,
    /// Whether any has the verdict `Doubtful`.
    pub(super) has_doubtful: bool,
    /// The pool's drift moves.
    pub(super) moves: Vec<Arc<MoveState>>,
}

fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl Assessment {
    /// `None` while the pool's NodeClass is not ready. Its target is then unknown, and it makes no moves.
    pub(crate) fn of(state: &State, cloud: &Cloud, pool: &NodePool, now: Timestamp) -> Option<Self> {
        let class = &pool.spec.template.spec.node_class_ref;
        let NodeClassState::Ready { generation, .. } = cloud.serves(class).then(|| cloud.node_class(class))? else {
            return None;
        };
        let target = Target::of(pool, generation, cloud.images(class));
        let (old, others) = old_nodes::partition(state, cloud, pool, &target);
        let is_own = |name: &String| state.claims.get(name).is_some_and(|claim| claim.pool() == pool.name());
        let moves = state.moves.values().map(|live| &live.state);
        let moves = moves.filter(|it| it.reason == DisruptionReason::Drifted && it.sources.iter().any(is_own));
        let mut this = Self {
            rollout: None,
            old,
            others,
            proven: Vec::new(),
            awaited: 0,
            has_doubtful: false,
            moves: moves.cloned().collect(),
        };

        // The record goes on for as long as the target is the same.
        let (request, stored) = (Request::of(pool), Rollout::of(pool));
        let begin =
            |earlier| Rollout::new(target.clone(), old_nodes::good_images(cloud, &this.old, &target, earlier), now);
        let mut rollout = match &stored {
            Ok(Some(stored)) if stored.target == target => stored.clone(),
            Err(unreadable) => Rollout { pause: Some(unreadable.pause(now)), ..begin(None) },
            Ok(_) if this.old.is_empty() => return Some(this),
            Ok(earlier) => begin(earlier.as_ref()),
        };
        let is_resumed = request == Some(Request::Resume) && rollout.pause.is_some();
        if is_resumed {
            (rollout.pause, rollout.proven, rollout.since) = (None, 0, now);
        }
        if request == Some(Request::Pause) && rollout.pause.is_none() {
            let cause = "an operator has asked for that".into();
            rollout.pause = Some(Pause { reason: PauseReason::Requested, cause, since: now, node_claim: None });
        }
        // Pods that fail on a new node during a pause for another cause must still be brought back.
        let is_final = |pause: &Pause| pause.node_claim.is_some() || pause.reason == PauseReason::StateUnreadable;
        if !is_resumed && !rollout.pause.as_ref().is_some_and(is_final) {
            this.heed_failures(state.rollouts.memories.get(pool.name()), cloud, &mut rollout, now);
        }
        if !rollout.pause.as_ref().is_some_and(is_final) {
            this.judge_new_nodes(state, &mut rollout, now);
        }
        this.count_progress(&mut rollout);
        Some(Self { rollout: Some(rollout), ..this })
    }

    fn heed_failures(&self, memory: Option<&RolloutMemory>, cloud: &Cloud, rollout: &mut Rollout, now: Timestamp) {
        let Some(mut pause) = memory.and_then(|memory| pause_for(&memory.failures, rollout, now)) else { return };
        // A pod may have failed on a node that is not the rollout's.
        pause.node_claim.take_if(|name| !self.others.iter().any(|it| it.name() == *name && is_new(cloud, rollout, it)));
        if rollout.pause.is_none() || pause.node_claim.is_some() {
            rollout.pause = Some(pause);
        }
    }

    fn judge_new_nodes(&mut self, state: &State, rollout: &mut Rollout, now: Timestamp) {
        // Where the old nodes have only daemons, a node that has started is all the proof there can be.
        let needs_pods = self.old.iter().any(|claim| verdict::has_pods(state, claim.name()));
        let is_unproven = |claim: &&Arc<NodeClaim>| claim.annotation(UNPROVEN) == Some(&*rollout.target.id);
        let is_free = |claim: &&Arc<NodeClaim>| !claim.is_deleting() && !state.index.is_move_replacement(claim.name());
        for claim in self.others.iter().filter(is_unproven).filter(is_free) {
            match verdict::judge(state, claim, rollout.since, now) {
                Verdict::Awaited => self.awaited += 1,
                Verdict::Doubtful => self.has_doubtful = true,
                Verdict::Started if needs_pods => {}
                Verdict::Started | Verdict::Proven => self.proven.push(claim.clone()),
                Verdict::Failed(cause) => {
                    let node_claim = Some(claim.name().into());
                    rollout.pause = Some(Pause { reason: PauseReason::PodsNotReady, cause, since: now, node_claim });
                }
            }
        }
        rollout.proven = rollout.proven.saturating_add(count(self.proven.len()));
    }

    fn count_progress(&self, rollout: &mut Rollout) {
        let remaining = count(self.old.len());
        rollout.replaced = rollout.replaced.saturating_add(rollout.remaining.saturating_sub(remaining));
        (rollout.remaining, rollout.in_flight) = (remaining, count(self.moves.len() + self.awaited));
        let reasons = self.old.iter().filter_map(|claim| conditions::find(claim.conditions(), DRIFTED));
        reasons.map(|it| &it.reason).min().into_iter().for_each(|reason| rollout.reason.clone_from(reason));
    }

    /// Whether pods are to be kept off this claim's node, because they have failed on one like it.
    pub(crate) fn closes(&self, cloud: &Cloud, claim: &NodeClaim) -> bool {
        let has_bad_node = |rollout: &&Rollout| rollout.pause.as_ref().is_some_and(|it| it.node_claim.is_some());
        self.rollout.as_ref().filter(has_bad_node).is_some_and(|rollout| is_new(cloud, rollout, claim))
    }
}

/// Whether a claim that is not old is an unproven one of this rollout, or has an image that a good one could replace.
///
/// One that asked for a good image and could not get it is neither. To close it would only launch another like it.
fn is_new(cloud: &Cloud, rollout: &Rollout, claim: &NodeClaim) -> bool {
    let has_new_image = || {
        claim.image_id().is_some_and(|id| rollout.target.images.iter().any(|it| it == id))
            && cloud.image_variant(claim).is_some_and(|variant| rollout.fallback().contains_key(&variant))
    };
    claim.annotation(UNPROVEN) == Some(&*rollout.target.id) || (claim.annotation(IMAGES).is_none() && has_new_image())
}
