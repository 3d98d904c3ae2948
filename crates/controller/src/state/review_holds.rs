//! Looks at every hold and every claim that may get one, and leaves in the state what is to be done.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use tenon_api::NodeClaim;
use tenon_api::names::condition;
use tenon_model::{NodeStage, Plan, Pod, Snapshot, Text, keys};
use tenon_runtime::between;

use super::cluster_state::State;
use super::holds::HoldEdit;
use super::holds::daemons::Daemons;
use super::holds::marks::{self, Mark};
use super::holds::patches::TolerationPatch;
use super::holds::progress::{HeldNode, Wait};
use super::holds::rules::{self, HoldCandidate, HoldDecision, PendingPod, SkipReason};
use crate::cloud::Cloud;
use crate::objects::{ClaimExt, NodeExt, ObjectExt};

/// What a review has cost, and when the next is due.
pub(crate) struct Review {
    /// The pending pods and the nodes that it has looked at.
    pub(crate) objects: usize,
    pub(crate) next: Option<Duration>,
}

impl State {
    pub(crate) fn review_holds(&mut self, cloud: &Cloud, now: Timestamp) -> Review {
        // With the hold off, all that is left to do is to lift those that an earlier leader placed.
        let held: Vec<Arc<Node>> = self.nodes.iter().filter(|node| marks::holder(node).is_some()).cloned().collect();
        self.holds.inherited.retain(|name| self.nodes.get(name).is_some_and(|it| marks::holder(it).is_some()));
        let has_work = self.holds.is_on && (!held.is_empty() || self.claims.iter().any(|claim| is_awaited(claim)));
        let snapshot =
            if has_work { self.index.snapshot(now, |class| cloud.catalog(class)) } else { Snapshot::default() };
        (self.holds.tolerant_daemons, self.holds.barred_daemons) = Daemons::by_toleration(&snapshot.daemons);

        let candidates: Vec<_> = snapshot.nodes.iter().filter_map(|node| candidate(self, node)).collect();
        let mut pending_pods: Vec<_> = snapshot.pending.iter().filter_map(|pod| pending(self, pod)).collect();
        pending_pods.sort_by_key(|pending| pending.steering.turn);
        let decision = rules::decide(&candidates, &pending_pods);
        let seen = held_nodes(self, &candidates, &pending_pods, &decision);

        // The decision replaces the last one, and with it the patches that have not been sent.
        let patch = |&(pending, candidate): &(usize, usize)| {
            let PendingPod { pod, uid, steering, .. } = &pending_pods[pending];
            let (namespace, name, claim_uid) =
                (pod.profile.namespace.clone(), pod.name.clone(), candidates[candidate].uid.clone());
            TolerationPatch { namespace, name, uid: uid.clone(), has_tolerations: steering.has_tolerations, claim_uid }
        };
        let patches = decision.patches.iter().map(patch).collect();
        self.holds.skip_reasons = candidates.iter().map(|it| it.uid.clone()).zip(decision.skip_reasons).collect();
        self.holds.patches.replace(patches, &pending_pods);
        let expiry = find_edits(self, &held, &seen, now);
        Review {
            objects: pending_pods.len() + self.index.node_count(),
            next: expiry.into_iter().chain(self.holds.patches.next_resumption()).min(),
        }
    }

    /// How the Node of a claim, which is about to be registered, is to be held, or else why it is not. `None` if the hold
    /// is off, or the claim was not planned for pods.
    pub(crate) fn first_mark(
        &mut self,
        claim: &NodeClaim,
        node: &Node,
        cloud: &Cloud,
        now: Timestamp,
    ) -> Option<Result<Mark, SkipReason>> {
        let uid = claim.metadata.uid.as_deref().filter(|_| self.holds.is_on && is_awaited(claim))?;
        // A Node that started open may have pods already. The pool's next ones will most likely start so too.
        if !node.has_taint(keys::UNREGISTERED_TAINT) {
            self.holds.open_pools.insert(claim.pool().into());
            return Some(Err(SkipReason::StartedOpen));
        }
        self.holds.open_pools.retain(|pool| pool != claim.pool() && self.pools.get(pool).is_some());
        if marks::has_others_cordon_edit(node) {
            return Some(Err(SkipReason::Cordon));
        }
        // Registration never waits for the hold's loop.
        if !self.holds.skip_reasons.contains_key(uid) {
            self.review_holds(cloud, now);
            self.changes.holds = true;
        }
        let reviewed = self.holds.skip_reasons.get(uid).cloned().unwrap_or(Some(SkipReason::NoPods));
        Some(match reviewed.filter(|skip_reason| skip_reason.stands(node.is_ready())) {
            Some(skip_reason) => Err(skip_reason),
            None if missing_daemons(self, &self.holds.barred_daemons, node).is_empty() => Ok(Mark::Taint),
            None => Ok(Mark::Cordon),
        })
    }

    /// Whether most of a snapshot's pending pods would be steered. Pods that will scatter need the plans of `--hold off`.
    pub(crate) fn will_steer(&self, snapshot: &Snapshot) -> bool {
        let pending_pods = || snapshot.pending.iter().filter_map(|pod| pending(self, pod)).collect::<Vec<_>>();
        self.holds.is_on
            && !snapshot.pools.iter().any(|pool| self.holds.open_pools.contains(&*pool.name))
            && rules::will_steer(&pending_pods())
    }

    /// Takes the latest plan, which may have given the room that is left on a held node to pods that came later.
    pub(crate) fn note_plan_for_holds(&mut self, snapshot: &Snapshot, plan: &Plan) {
        if self.holds.is_on {
            let before = std::mem::replace(&mut self.holds.added_pods, rules::added_pods(snapshot, plan));
            self.changes.holds |= before != self.holds.added_pods;
        }
    }

    /// Whether the Node with this name is held.
    pub(crate) fn is_held(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| marks::holder(node).is_some())
    }
}

/// Whether a claim was planned for pods, and has yet to register.
fn is_awaited(claim: &NodeClaim) -> bool {
    !claim.is(condition::REGISTERED) && !claim.is_deleting() && claim.annotation(tenon_cluster::PLANNED_PODS).is_some()
}

fn candidate<'a>(state: &'a State, node: &'a tenon_model::Node) -> Option<HoldCandidate<'a>> {
    let claim = state.claims.get(node.claim.as_ref().filter(|_| node.stage != NodeStage::Leaving)?)?;
    let uid = claim.metadata.uid.as_deref()?;
    let object = state.nodes.get(&node.name).filter(|object| object.provider_id() == claim.provider_id());
    let is_candidate = match object.filter(|object| object.is_registered()) {
        Some(object) => marks::holder(object) == Some(uid) && !state.holds.inherited.contains(object.name()),
        None => is_awaited(claim),
    };
    let added_pods = || state.holds.added_pods.get(claim.name()).map_or(&[][..], Vec::as_slice);
    is_candidate.then(|| HoldCandidate { node, uid: uid.into(), added_pods: added_pods() })
}

/// A pod that is yet to be evicted from a leaving node is not waiting, and its successor will be another pod.
fn pending<'a>(state: &State, pod: &'a Pod) -> Option<PendingPod<'a>> {
    let info = state.index.pod(&pod.profile.namespace, &pod.name).filter(|info| info.node.is_none())?;
    let is_listed = state.holds.owners.iter().any(|owner| owner.matches(info.workload.as_deref()));
    let mut pending = state.holds.patches.pending(pod, info);
    pending.steering.is_allowed &= pending.steering.has_safe_owner || is_listed;
    Some(pending)
}

fn missing_daemons(state: &State, daemons: &Daemons, node: &Node) -> Vec<Text> {
    let node = (!daemons.is_empty()).then(|| state.index.node_for_daemons(node.name())).flatten();
    node.map(|node| daemons.missing_from(&node)).unwrap_or_default()
}

/// The candidates that are held already.
fn held_nodes(
    state: &State,
    candidates: &[HoldCandidate<'_>],
    pending_pods: &[PendingPod<'_>],
    decision: &HoldDecision,
) -> Vec<HeldNode> {
    let describe = |(index, HoldCandidate { node, uid, .. }): (usize, &HoldCandidate<'_>)| {
        let object = state.nodes.get(&node.name).filter(|object| marks::holder(object) == Some(uid))?;
        // An open Node is initialized as soon as it has its devices.
        let lacks_support = |pod: &Pod| {
            let mut drivers = pod.volume_needs().iter().filter_map(|volume| volume.driver.as_ref());
            (pod.profile.shape.wants_device() && node.stage != NodeStage::Initialized)
                || drivers.any(|driver| !state.index.has_csi_driver(&node.name, driver))
        };
        Some(HeldNode {
            uid: uid.clone(),
            claim_created_at: state.claims.get(node.claim.as_ref()?)?.created_at(),
            is_open: marks::is_open(object),
            is_cordoned: marks::has_own_cordon(object),
            pods: node.pods.iter().filter(|pod| pod.profile.daemon_set.is_none()).count(),
            missing_daemons: missing_daemons(state, &state.holds.barred_daemons, object),
            awaits_only_daemons: decision.steered[index].is_empty()
                && !missing_daemons(state, &state.holds.tolerant_daemons, object).is_empty(),
            lacks_support: decision.steered[index].iter().any(|pod| lacks_support(pending_pods[*pod].pod)),
            keeps_pod_out: decision.keeps_pod_out[index],
        })
    };
    candidates.iter().enumerate().filter_map(describe).collect()
}

/// Notes what each held Node must have written, and returns the time until the first of their waits runs out.
fn find_edits(state: &mut State, held: &[Arc<Node>], seen: &[HeldNode], now: Timestamp) -> Option<Duration> {
    let waits = state.holds.progress.update(seen, now);
    let waits: BTreeMap<&str, _> = seen.iter().zip(&waits).map(|(node, wait)| (&*node.uid, (node, wait))).collect();
    state.holds.edits.clear();
    let mut ends = Vec::new();
    for node in held {
        // A hold is that of the Node's own claim, or else a stray.
        let claim = state.index.claim_of_node(node.name()).and_then(|claim| state.claims.get(&claim));
        let reviewed = claim.and_then(|claim| waits.get(claim.metadata.uid.as_deref()?));
        let edit = match reviewed {
            Some((seen, wait)) => {
                let skip_reason = state.holds.skip_reasons.get(&seen.uid).cloned().flatten();
                next_edit(node, skip_reason, (seen, wait), now)
            }
            None => Some(HoldEdit::Lift(SkipReason::NotSteered)),
        };
        if let Some((_, wait)) = reviewed.filter(|_| edit.is_none()) {
            ends.extend(wait.end().into_iter().chain([marks::deadline(node, now)]));
        }
        state.holds.edits.extend(edit.map(|edit| (node.name().to_owned(), edit)));
    }
    ends.into_iter().min().map(|end| between(now, end))
}

fn next_edit(
    node: &Node,
    skip_reason: Option<SkipReason>,
    (seen, wait): (&HeldNode, &Wait),
    now: Timestamp,
) -> Option<HoldEdit> {
    let stands = |reason: &SkipReason| {
        reason.stands(node.is_ready()) && !(*reason == SkipReason::NoPods && wait.needs_no_pods())
    };
    let reason = (marks::has_others_cordon_edit(node).then_some(SkipReason::Cordon))
        .or(skip_reason.filter(stands))
        .or((marks::deadline(node, now) <= now).then_some(SkipReason::Deadline));
    match (reason, wait) {
        (Some(reason), _) => Some(HoldEdit::Lift(reason)),
        (None, Wait::Over(reason)) => Some(HoldEdit::Lift(reason.clone())),
        (None, Wait::ForBarredDaemons(_)) => (!seen.is_cordoned).then_some(HoldEdit::Cordon),
        (None, Wait::ForTolerantDaemons(_) | Wait::ForPods(_)) => {
            seen.is_cordoned.then(|| HoldEdit::Taint { late_daemons: seen.missing_daemons.clone() })
        }
    }
}
