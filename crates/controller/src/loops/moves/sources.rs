//! What a move writes on the claims that it removes and on their Nodes, and how that is taken off again.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::condition::DISRUPTION_REASON;
use tenon_cluster::{AWAITING_TURN, MOVE};
use tenon_model::keys;
use tenon_runtime::conditions;

use crate::error::Error;
use crate::objects::{ClaimExt, NodeExt, OUT_OF_LOAD_BALANCERS, ObjectExt, disrupted_taint};
use crate::services::Services;
use crate::state::Subresource;
use crate::state::move_state::MoveState;
use crate::writer::{limits, surge};

/// Writes the move on those of its sources that have not been deleted, in their order.
pub(super) async fn record(services: &Services, moved: &MoveState) -> Result<(), Error> {
    let (text, claims) = (serde_json::to_string(moved)?, services.state.lock().sources_of(moved));
    for claim in claims.iter().filter(|claim| claim.annotation(MOVE) != Some(&text)) {
        let annotate = |claim: &mut NodeClaim| drop(claim.annotations_mut().insert(MOVE.into(), text.clone()));
        services.writer.edit(&**claim, Subresource::Main, annotate).await?;
    }
    Ok(())
}

/// Closes the sources to new pods. The record goes first, or provisioning would take them for nodes that are leaving.
pub(super) async fn taint(services: &Services, moved: &MoveState) -> Result<(), Error> {
    record(services, moved).await?;
    let claims = services.state.lock().sources_of(moved);
    for claim in claims {
        let (nodes, is_waiting) = (services.state.lock().nodes_of(claim.name()), moved.is_waiting(claim.name()));
        let taint =
            if is_waiting { Taint { key: AWAITING_TURN.into(), ..disrupted_taint() } } else { disrupted_taint() };
        let close = |node: &mut Node| {
            if !is_waiting {
                node.remove_taint(AWAITING_TURN);
            }
            node.add_taint(&taint);
        };
        for node in nodes {
            services.writer.edit(&*node, Subresource::Main, close).await?;
        }
        if !is_waiting {
            report(services, moved, &claim, "").await?;
        }
    }
    Ok(())
}

/// Says on a source why it goes, and what that is waiting for.
pub(super) async fn report(
    services: &Services,
    moved: &MoveState,
    claim: &NodeClaim,
    message: &str,
) -> Result<(), Error> {
    let reason = moved.reason.as_str();
    services.writer.set_conditions(claim, |editor| editor.set_true(DISRUPTION_REASON, reason, message)).await.map(drop)
}

/// Takes all that a move leaves off a claim and its Node, whoever's move it was. The taint goes before the record, or
/// provisioning would take the node for one that is leaving.
pub(super) async fn untaint(services: &Services, claim: &NodeClaim) -> Result<(), Error> {
    let is_tainted = |node: &Node| !node.is_deleting() && node.is_closed();
    // The write of the taint may have got no answer, and the watch may not have shown it yet.
    let seen = services.state.lock().nodes_of(claim.name());
    for node in seen.iter().filter(|node| claim.annotation(MOVE).is_some() && !is_tainted(node)) {
        services.writer.refresh(&**node).await?;
    }
    let nodes = services.state.lock().nodes_of(claim.name());
    for node in nodes.iter().filter(|node| is_tainted(node)) {
        // Other claims may have used the node's room under the pool's limits since it was closed.
        let chosen = conditions::find(claim.conditions(), DISRUPTION_REASON).map(|it| it.last_transition_time.0);
        let _lock =
            limits::reclaim_limits(&services.writer, claim, MoveState::of(claim).map(|it| it.began).or(chosen)).await?;
        let open = |node: &mut Node| {
            if is_tainted(node) {
                node.remove_taint(keys::DISRUPTED_TAINT);
                node.remove_taint(AWAITING_TURN);
                let (key, value) = OUT_OF_LOAD_BALANCERS;
                node.labels_mut().retain(|own_key, own_value| own_key != key || own_value != value);
            }
        };
        services.writer.edit(&**node, Subresource::Main, open).await?;
    }
    services.writer.remove_condition(claim, DISRUPTION_REASON).await?;
    surge::scale_back(&services.writer, MoveState::of(claim).iter().flat_map(MoveState::surges)).await?;
    if claim.annotation(MOVE).is_some() {
        services.writer.edit(claim, Subresource::Main, |claim| drop(claim.annotations_mut().remove(MOVE))).await?;
    }
    Ok(())
}
