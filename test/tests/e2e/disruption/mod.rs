//! Moves and drains on a real control plane. The simulation has the stories that need none.

mod consolidation;
mod drains;
mod rollouts;
mod static_pools;
mod surge;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use tenon_e2e::{Cluster, Manifest, deployment, names, pool};
use tenon_model::keys::DISRUPTED_TAINT;

/// A pool that sells these types on demand in one zone, and consolidates only once a test tells it to.
fn pool_of(types: &str) -> Manifest {
    pool("default").template(&format!(
        "requirements:
        - {{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}}
        - {{key: topology.kubernetes.io/zone, operator: In, values: [fake-1a]}}
        - {{key: node.kubernetes.io/instance-type, operator: In, values: [{types}]}}"
    ))
}

fn consolidate(cluster: &Cluster, more: &str) {
    cluster.patch("nodepool/default", &format!("spec: {{disruption: {{consolidateAfter: 0s, {more}}}}}"));
}

/// Nodes for so many pods of this size, on which only the pods of `web` are left.
fn vacate(cluster: &Cluster, (nodes, cpu): (usize, u32), web: Manifest, replicas: usize) {
    cluster.apply(deployment("filler", nodes).requests(&format!("cpu: {cpu}")));
    cluster.wait_for_running("filler", nodes);
    cluster.apply(web.requests("cpu: 300m"));
    cluster.wait_for_running("web", replicas);
    cluster.delete("deployment/filler");
    cluster.wait_for_running("filler", 0);
    assert_eq!(cluster.wait_for_ready_claims().len(), nodes);
}

fn has_taint(node: &Node, key: &str) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
}

fn is_any_tainted(cluster: &Cluster) -> bool {
    cluster.nodes().iter().any(|node| has_taint(node, DISRUPTED_TAINT))
}

/// In order.
fn evicted(cluster: &Cluster) -> Vec<String> {
    let writes = cluster.controller_writes().into_iter();
    writes.filter(|write| write.resource == "pods/eviction" && write.code == 201).map(|write| write.name).collect()
}

fn claim_names(cluster: &Cluster) -> BTreeSet<String> {
    names(&cluster.claims())
}

#[track_caller]
fn wait_for_event(cluster: &Cluster, reason: &str, words: &str) {
    cluster.wait_until(&format!("an Event {reason} says {words:?}"), || {
        cluster.events(reason).iter().any(|event| event.message.as_ref().unwrap().contains(words))
    });
}

/// Until there are so many claims, and none of `old`.
#[track_caller]
fn wait_for_others(cluster: &Cluster, old: &BTreeSet<String>, count: usize) {
    cluster.wait_until("the claims are replaced", || {
        let now = claim_names(cluster);
        now.len() == count && now.is_disjoint(old)
    });
}
