//! Repair under `--legacy-node-repair`: deletes an unhealthy node at once, outside budgets and past every protection.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::TERMINATION_TIMESTAMP;
use tenon_cloudprovider::RepairPolicy;
use tenon_cluster::PoolHealth;
use tenon_runtime::{EventType, after};

use crate::error::Error;
use crate::metrics::TerminationMode;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::settings::NodeRepair;
use crate::state::Subresource;

const RECHECK: Duration = Duration::from_secs(30);
const EVENT_REPEAT: Duration = Duration::from_secs(15 * 60);

/// Of the policies that a Node's conditions match, the one whose time is up first, and when. Reasons are not looked at.
fn due_repair(services: &Services, node: &Node) -> Option<(&'static RepairPolicy, Timestamp)> {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let shown = conditions.filter_map(|condition| {
        let is_about = |it: &&RepairPolicy| it.condition == condition.type_ && it.status == condition.status;
        let policy = services.cloud.repair_policies().iter().filter(is_about).min_by_key(|it| it.wait)?;
        Some((policy, after(condition.last_transition_time.as_ref()?.0, policy.wait)))
    });
    shown.min_by_key(|(_, due)| *due)
}

/// Repairs the claim's node if that is due, or says when to look again.
pub(crate) async fn reconcile(services: &Services, claim: &NodeClaim) -> Result<Option<Timestamp>, Error> {
    let is_on = services.settings.node_repair == NodeRepair::Legacy;
    let node = is_on.then(|| services.state.lock().nodes_of(claim.name()).pop()).flatten();
    let Some((node, (policy, due))) = node.as_deref().and_then(|node| Some((node, due_repair(services, node)?))) else {
        return Ok(None);
    };
    let now = services.clock.now();
    if now < due {
        return Ok(Some(due));
    }
    // The condition may have passed unseen.
    if !services.state.is_current() {
        return Ok(Some(after(now, RECHECK)));
    }
    services.writer.refresh(node).await?;
    if services.writer.newest(node).is_none_or(|node| due_repair(services, &node).is_none_or(|(_, due)| now < due)) {
        return Ok(None);
    }
    let health = health_of(services, claim.pool());
    if health.stops_repair() {
        let message = format!("{policy}, but no node is repaired, as {health}");
        services.events.publish(node.event(EventType::Warning, "NodeRepairBlocked", message).dedupe_for(EVENT_REPEAT));
        return Ok(Some(after(now, RECHECK)));
    }
    let hurry = |claim: &mut NodeClaim| {
        if claim.annotation(TERMINATION_TIMESTAMP).and_then(|text| text.parse().ok()).is_none_or(|end| now < end) {
            claim.annotations_mut().insert(TERMINATION_TIMESTAMP.into(), now.strftime("%FT%TZ").to_string());
        }
    };
    services.writer.edit(claim, Subresource::Main, hurry).await?;
    if services.writer.delete_claim(claim, "unhealthy", &format!("as {policy}")).await? {
        services.events.publish(node.event(EventType::Warning, "NodeRepair", format!("it is removed, as {policy}")));
        services.metrics.disruption.count_repair(claim, policy.metric_label, TerminationMode::Forceful);
    }
    Ok(None)
}

/// With no pool, the whole cluster counts.
fn health_of(services: &Services, pool: &str) -> PoolHealth {
    let (state, mut health) = (services.state.lock(), PoolHealth::default());
    let nodes = state.nodes.iter().filter(|node| pool.is_empty() || node.pool() == pool);
    nodes.for_each(|node| health.add(due_repair(services, node).is_some()));
    health
}
