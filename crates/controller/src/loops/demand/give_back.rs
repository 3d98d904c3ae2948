//! What becomes of a claim that was launched for requests.

use jiff::Timestamp;
use tenon_api::names::request::PROVISIONED;
use tenon_api::{NodeClaim, RequestPhase};
use tenon_model::{DemandId, DemandKind};

use super::requests::STARTING;
use crate::objects::ObjectExt;
use crate::request_marks;
use crate::state::State;

pub(super) enum Verdict {
    /// A request may yet get all its nodes.
    Wait,
    /// It is a node like any other from now on.
    Keep,
    /// This request has not, and nothing else uses the node.
    GiveBack(DemandId),
}

#[derive(PartialEq, Eq)]
enum Attempt {
    UnderWay,
    Granted,
    Ended,
}

impl Verdict {
    pub(super) fn of(state: &State, claim: &NodeClaim, now: Timestamp) -> Self {
        let requests = request_marks::read(claim);
        let attempts: Vec<_> = requests.iter().map(|id| attempt(state, id)).collect();
        let nodes = state.index.nodes_of_claim(claim.name());
        let has_pods = nodes.iter().flat_map(|node| state.index.pods_on(node)).any(|pod| pod.is_reschedulable());
        match requests.into_iter().next() {
            _ if attempts.contains(&Attempt::Granted) => Self::Keep,
            _ if attempts.contains(&Attempt::UnderWay) => Self::Wait,
            None => Self::Keep,
            // A request or a pod that a failing watch does not show may be there all the same.
            _ if state.watches.current_since().is_none() || state.index.requests().is_forbidden() => Self::Wait,
            _ if has_pods || state.is_protected(claim.name(), now) => Self::Keep,
            _ if is_used_by_a_request(state, claim) => Self::Wait,
            Some(request) => Self::GiveBack(request),
        }
    }
}

/// An attempt ends only once the request's status says so. That write fails if the request has been granted meanwhile.
fn attempt(state: &State, id: &DemandId) -> Attempt {
    let found = state.index.requests().get_in(&id.namespace, &id.name);
    let Some(request) = found.filter(|it| it.metadata.uid.as_deref() == Some(&id.uid)) else { return Attempt::Ended };
    let is_refused = || {
        request.condition(PROVISIONED).is_some_and(|condition| condition.reason != STARTING)
            && state.outcomes.0.get(id).is_some_and(|outcome| outcome.shortfall.is_some())
    };
    match request.phase() {
        _ if request.is(PROVISIONED) => Attempt::Granted,
        RequestPhase::Waiting if !is_refused() => Attempt::UnderWay,
        _ => Attempt::Ended,
    }
}

/// Whether a plan has given its room to another request.
fn is_used_by_a_request(state: &State, claim: &NodeClaim) -> bool {
    let mut others = state.outcomes.0.values().filter(|outcome| outcome.demand.id.kind == DemandKind::Request);
    others.any(|outcome| outcome.nodes.contains(claim.name()))
}
