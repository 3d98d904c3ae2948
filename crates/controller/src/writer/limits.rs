//! Keeps nodes within their limits when a plan's premises have failed.
//!
//! A plan heeds the limits, but it cannot count a claim whose creation got no answer, and it may spend the room of a node
//! that a move has closed and later opens again. So both a launch and a reopening count once more, one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_api::names::condition::LAUNCHED;
use tenon_cluster::{PLANNED_PODS, REPLACES};
use tenon_model::{Limit, Node, NodeStage, Quantity, Snapshot, keys};
use tenon_runtime::{EventType, conditions};
use tokio::sync::MutexGuard;

use super::handle::Writer;
use crate::error::Error;
use crate::objects::{ClaimExt, NodeExt, ObjectExt};

/// Claims by name, each with a limit that has no room for it.
type Surplus = BTreeMap<String, Arc<Limit>>;

/// Deletes those of a batch's claims that a limit has no room for, and returns the others. A claim that somebody else
/// created is theirs to answer for.
pub(crate) async fn admit(writer: &Writer, mut claims: Vec<Arc<NodeClaim>>) -> Result<Vec<Arc<NodeClaim>>, Error> {
    let Some(first) = claims.first().filter(|claim| claim.annotation(PLANNED_PODS).is_some()) else {
        return Ok(claims);
    };
    let limits = limits_of(writer, first);
    if limits.is_empty() && !writer.state.lock().index.has_caps() {
        return Ok(claims);
    }
    let _turn = writer.limits_lock.lock().await;
    let (mut names, mut cluster) = (Vec::from_iter(claims.iter().rev().map(|claim| claim.name())), counted(writer));
    let mut going = surplus(&limits, &without_lent(writer, nodes_of(&cluster, first.pool(), None), None), &names);
    names.retain(|name| !going.contains_key(*name));
    cluster.nodes.retain(|node| node.claim.as_deref().is_none_or(|claim| !going.contains_key(claim)));
    going.extend(surplus(&cluster.caps, &cluster.nodes, &names));
    for (claim, limit) in claims.iter().filter_map(|claim| Some((claim, going.get(claim.name())?))) {
        let cause = format!("NodePool {} {}", claim.pool(), limit.refusal());
        writer.state.lock().launches.failed.insert(claim.name().into(), cause);
        give_up(writer, claim, limit).await?;
    }
    claims.retain(|claim| writer.newest(&**claim).is_some_and(|claim| !claim.is_deleting()));
    Ok(claims)
}

/// Makes room for a node that has been closed `since`, by deleting claims that had no instance by then. It is to be
/// opened before the guard is dropped. A protection counts for more than the limit.
pub(crate) async fn reclaim_limits<'a>(
    writer: &'a Writer,
    closed: &NodeClaim,
    since: Option<Timestamp>,
) -> Result<Option<MutexGuard<'a, ()>>, Error> {
    // It has counted against caps all along.
    let limits = limits_of(writer, closed);
    let Some(since) = since.filter(|_| !limits.is_empty()) else { return Ok(None) };
    let turn = writer.limits_lock.lock().await;
    let is_new = |claim: &&Arc<NodeClaim>| {
        let is_planned = claim.pool() == closed.pool() && claim.annotation(PLANNED_PODS).is_some();
        let launch = conditions::find(claim.conditions(), LAUNCHED).filter(|launch| launch.status == "True");
        let is_older = launch.is_some_and(|launch| launch.last_transition_time.0.as_second() < since.as_second());
        is_planned && claim.name() != closed.name() && !is_older
    };
    let mut new_claims: Vec<_> = writer.state.lock().claims.iter().filter(is_new).cloned().collect();
    new_claims.retain(|claim| !writer.state.lock().is_protected(claim.name(), writer.clock.now()));
    let replaces =
        |claim: &NodeClaim| claim.annotation(REPLACES).is_some_and(|it| it.split(',').any(|it| it == closed.name()));
    new_claims.sort_by_key(|claim| std::cmp::Reverse((replaces(claim), claim.created_at())));
    let names: Vec<_> = new_claims.iter().map(|claim| claim.name()).collect();
    let mut nodes = nodes_of(&counted(writer), closed.pool(), Some(closed.name()));
    let mut going = surplus(&limits, &without_lent(writer, nodes.clone(), Some(closed.name())), &names);
    // Other moves may be undone as well, and can then take back only what came after they began.
    let moves: Vec<_> = writer.state.lock().moves.values().map(|live| live.state.clone()).collect();
    let others = moves.iter().filter(|moved| !moved.sources.iter().any(|source| source == closed.name()));
    let theirs: BTreeSet<&str> = others.flat_map(|moved| &moved.replacements).map(String::as_str).collect();
    let is_theirs = |claim: &str| theirs.contains(claim);
    nodes.retain(|node| node.claim.as_deref().is_none_or(|claim| !going.contains_key(claim) && !is_theirs(claim)));
    going.extend(surplus(&limits, &nodes, &names));
    for (claim, limit) in new_claims.iter().filter_map(|claim| Some((claim, going.get(claim.name())?))) {
        give_up(writer, claim, limit).await?;
    }
    Ok(Some(turn))
}

/// Those in the spec of the claim's pool.
fn limits_of(writer: &Writer, claim: &NodeClaim) -> Vec<Arc<Limit>> {
    let limits = writer.state.lock().pools.get(claim.pool()).and_then(|pool| pool.limits().ok());
    limits.unwrap_or_default().of_pool(&claim.pool().into()).collect()
}

/// The cluster, with each node once.
fn counted(writer: &Writer) -> Snapshot {
    let state = &mut *writer.state.lock();
    let mut cluster = state.index.snapshot(writer.clock.now(), |class| writer.cloud.catalog(class));
    cluster.nodes.retain(|node| match &node.claim {
        // A claim that is yet to be created is counted before its own launch.
        Some(claim) => state.claims.get(claim).is_some(),
        // After a launch whose answer was lost, the Node comes before its claim has the provider ID.
        None => node.taints.iter().all(|taint| &*taint.key != keys::UNREGISTERED_TAINT),
    });
    cluster
}

/// A pool's nodes, but for those that are leaving.
fn nodes_of(cluster: &Snapshot, pool: &str, reopened: Option<&str>) -> Vec<Arc<Node>> {
    let is_counted = |node: &&Arc<Node>| {
        let is_reopened = reopened.is_some() && node.claim.as_deref() == reopened;
        node.pool.as_deref() == Some(pool) && (is_reopened || node.stage != NodeStage::Leaving)
    };
    cluster.nodes.iter().filter(is_counted).cloned().collect()
}

/// A node that a move has closed lends its room to others.
fn without_lent(writer: &Writer, mut nodes: Vec<Arc<Node>>, reopened: Option<&str>) -> Vec<Arc<Node>> {
    let state = writer.state.lock();
    nodes.retain(|node| {
        let is_closed = state.nodes.get(&node.name).is_some_and(|node| node.is_closed());
        !is_closed
            || node.claim.as_deref().is_none_or(|claim| Some(claim) == reopened || !state.index.is_move_source(claim))
    });
    nodes
}

/// The first of `claims`, as many as must go for `nodes` to be within `limits`.
fn surplus(limits: &[Arc<Limit>], nodes: &[Arc<Node>], claims: &[&str]) -> Surplus {
    let total = |limit: &Limit| nodes.iter().fold(Quantity::ZERO, |sum, node| sum + node.charge(&limit.id));
    let mut room: Vec<_> = limits.iter().map(|limit| (limit, limit.most - total(limit))).collect();
    let (find, mut surplus) = (|claim| nodes.iter().find(|node| node.claim.as_deref() == Some(claim)), Surplus::new());
    for (claim, node) in claims.iter().filter_map(|claim| Some((*claim, find(*claim)?))) {
        // A pool that has too many GPUs may still launch nodes that have none.
        let passed =
            room.iter().find(|(limit, left)| *left < Quantity::ZERO && node.charge(&limit.id) > Quantity::ZERO);
        if let Some(&(limit, _)) = passed {
            surplus.insert(claim.to_owned(), limit.clone());
            room.iter_mut().for_each(|(limit, left)| *left = *left + node.charge(&limit.id));
        }
    }
    surplus
}

async fn give_up(writer: &Writer, claim: &NodeClaim, limit: &Limit) -> Result<(), Error> {
    let why = format!("as NodePool {} {}", claim.pool(), limit.refusal());
    if writer.delete_claim(claim, "over_limit", &why).await? {
        writer.events.publish(claim.event(EventType::Warning, "OverLimit", format!("it is deleted, {why}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tenon_model::{Limits, Resources};

    use super::*;

    #[test]
    fn only_claims_that_draw_on_an_exceeded_limit_go_and_no_more_than_must() {
        let node = |name: &str, gpus| {
            let capacity = Resources::from_iter([("gpu", Quantity::from_units(gpus))]);
            Arc::new(Node { claim: Some(name.into()), pool: Some("p".into()), capacity, ..Node::default() })
        };
        let nodes = [node("old", 2), node("plain", 0), node("a", 1), node("b", 1)];
        let going = |gpus, nodes_allowed| {
            let resources = Resources::from_iter([("gpu", Quantity::from_units(gpus))]);
            let limits: Vec<_> = Limits { resources, nodes: nodes_allowed }.of_pool(&"p".into()).collect();
            Vec::from_iter(surplus(&limits, &nodes, &["plain", "a", "b"]).into_keys())
        };
        assert!(going(4, Some(4)).is_empty());
        assert_eq!(going(3, None), ["a"]);
        assert_eq!(going(1, None), ["a", "b"]);
        assert_eq!(going(4, Some(3)), ["plain"]);
    }
}
