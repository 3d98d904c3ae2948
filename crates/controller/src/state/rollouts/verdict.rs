//! Whether a new node has shown that it works.
//!
//! A move watches the pods that it evicts. Expiry, a scale-up and a move that deletes its source first do not, so the
//! node itself is judged here, by the pods that it has.

use std::time::Duration;

use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_api::names::condition::INITIALIZED;
use tenon_cluster::{PodInfo, REPLACES};
use tenon_runtime::{after, conditions};

use crate::objects::{ClaimExt, ObjectExt};
use crate::state::cluster_state::State;

/// The pods that a node was launched for are bound within this time of its initialization.
const BINDING: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// It is starting, or its pods are.
    Awaited,
    /// Nothing speaks against it, but it has no pod that says more.
    Started,
    /// None of its pods has become Ready, and none is known to be Ready on other nodes. Either may be at fault.
    Doubtful,
    Proven,
    /// With a clause that follows "because".
    Failed(String),
}

/// Pods from before `since` are not held against the node, since an operator has resumed in spite of them.
pub(super) fn judge(state: &State, claim: &NodeClaim, since: Timestamp, now: Timestamp) -> Verdict {
    let initialized = conditions::find(claim.conditions(), INITIALIZED).filter(|it| it.status == "True");
    let Some((node, initialized)) = state.index.nodes_of_claim(claim.name()).pop().zip(initialized) else {
        // No timeout ends such a node, so it must not hold the rollout up.
        return if state.index.runs_planned_pods(claim.name()) { Verdict::Started } else { Verdict::Awaited };
    };
    let (initialized, patience) = (initialized.last_transition_time.0, state.rollouts.patience);
    let before = state.rollouts.memories.get(claim.pool()).map(|memory| &memory.before);
    let was_ready = |pod: &PodInfo| before.and_then(|before| before.of(pod));
    let pods: Vec<_> = state.index.pods_on(&node).into_iter().filter(PodInfo::is_active).collect();
    let has_ready = pods.iter().any(|pod| pod.is_reschedulable() && pod.ready);

    // Daemons count too, as an image may break only a driver or an agent. A pod that was not Ready before says nothing.
    let is_new = |pod: &PodInfo| pod.created_at.as_second() >= since.as_second();
    let counts = |pod: &&PodInfo| was_ready(pod) != Some(false);
    let unready: Vec<_> = pods.iter().filter(|pod| !pod.ready && is_new(pod)).filter(counts).collect();
    let allowed = |pod: &PodInfo| before.and_then(|before| before.allowance(pod)).unwrap_or_default().max(patience);
    let is_overdue = |pod: &PodInfo| now >= after(pod.created_at.max(initialized), allowed(pod));

    // A leader that came later has not seen which of the moved pods were not Ready before.
    let has_seen_all = before.and_then(|it| it.looks).is_some_and(|(first, _)| first <= claim.created_at());
    let suspects: Vec<_> =
        unready.iter().filter(|pod| was_ready(pod) == Some(true) && (has_seen_all || !has_ready)).collect();
    if let Some(pod) = suspects.iter().find(|pod| is_overdue(pod)) {
        let within = allowed(pod);
        return Verdict::Failed(format!("pod {pod} has not become Ready on the new node {node} within {within:?}"));
    }
    let expects_pods = match claim.annotation(REPLACES) {
        Some(sources) => {
            let is_draining = |name| state.claims.get(name).is_some_and(|it| it.is_deleting()) && has_pods(state, name);
            sources.split(',').any(is_draining) && now < after(initialized, patience)
        }
        None => now < after(initialized, BINDING),
    };
    let has_starting_pod = unready.iter().any(|pod| pod.is_reschedulable() && !is_overdue(pod));
    if expects_pods || !suspects.is_empty() || (has_starting_pod && !has_ready) {
        Verdict::Awaited
    } else if has_ready {
        Verdict::Proven
    } else if unready.iter().any(|pod| pod.is_reschedulable()) {
        Verdict::Doubtful
    } else {
        Verdict::Started
    }
}

/// Whether a claim's Node has a pod that needs another node if that one goes.
pub(super) fn has_pods(state: &State, claim: &str) -> bool {
    state.index.nodes_of_claim(claim).iter().any(|node| state.index.pods_on(node).iter().any(PodInfo::is_reschedulable))
}
