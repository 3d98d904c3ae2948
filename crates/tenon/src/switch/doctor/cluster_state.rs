//! All that the doctor reads.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, Pod, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use tenon_api::names::annotation::SCALE_DOWN_DISABLED;
use tenon_cluster::UnsafeToEvict;
use tenon_model::keys;

use super::args::Args;
use super::rights;
use crate::output::Failure;
use crate::switch::{CLAIM, CLASS, Kind, POOL, cannot, full_name, karpenter_pods, list};

#[derive(Default)]
pub(super) struct ClusterState {
    /// Each CRD that Tenon needs, by name.
    pub(super) crds: Vec<(String, Option<CustomResourceDefinition>)>,
    pub(super) account: Option<ServiceAccount>,
    pub(super) lacking_rights: Vec<String>,
    pub(super) lacking_history_rights: Vec<String>,
    pub(super) karpenter_pods: Vec<Pod>,
    pub(super) pools: Vec<DynamicObject>,
    pub(super) claims: Vec<DynamicObject>,
    pub(super) classes: Vec<DynamicObject>,
    pub(super) pods_with_resource_claims: Vec<String>,
    /// The pools' Nodes that an annotation of Cluster Autoscaler's keeps from consolidation.
    pub(super) annotated_nodes: Vec<String>,
}

pub(super) async fn gather(client: &Client, args: &Args) -> Result<ClusterState, Failure> {
    let mut state = ClusterState::default();
    for kind in [POOL, CLAIM, CLASS] {
        state.crds.push((kind.crd_name(), crd(client, kind).await?));
    }
    let accounts = Api::namespaced(client.clone(), &args.cluster.namespace);
    let account = accounts.get_opt(&args.service_account).await;
    state.account = account.map_err(|error| cannot("read the ServiceAccount", &error))?;
    if state.account.is_some() {
        state.lacking_rights = rights::lacking(client, args).await?;
        state.lacking_history_rights = rights::lacking_for_history(client, args).await?;
    }
    state.karpenter_pods = karpenter_pods(client).await?;
    state.pools = POOL.list(client).await?;
    state.claims = CLAIM.list(client).await?;
    state.classes = CLASS.list(client).await?;

    // One listing of the pods serves both questions.
    let facts = |pod| Some((with_resource_claims(&pod), kept_node(&pod)));
    let (with_claims, kept): (Vec<_>, BTreeSet<_>) =
        list(&Api::all(client.clone()), "pods", "", facts).await?.into_iter().unzip();
    state.pods_with_resource_claims = with_claims.into_iter().flatten().collect();
    let is_kept = |node: &Node| {
        kept.contains(&node.metadata.name) || node.annotations().get(SCALE_DOWN_DISABLED).is_some_and(|it| it == "true")
    };
    let name_if_kept = |node: Node| is_kept(&node).then(|| node.name_any());
    state.annotated_nodes = list(&Api::all(client.clone()), "nodes", keys::NODE_POOL, name_if_kept).await?;
    Ok(state)
}

fn with_resource_claims(pod: &Pod) -> Option<String> {
    pod.spec.as_ref()?.resource_claims.as_ref()?.first().map(|_| full_name(pod))
}

/// The pod's Node, if its `safe-to-evict` keeps that.
fn kept_node(pod: &Pod) -> Option<String> {
    let is_tied = pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind));
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    UnsafeToEvict::of(&pod.metadata).filter(|_| !is_tied && !matches!(phase, Some("Succeeded" | "Failed")))?;
    pod.spec.as_ref()?.node_name.clone()
}

async fn crd(client: &Client, kind: Kind) -> Result<Option<CustomResourceDefinition>, Failure> {
    let name = kind.crd_name();
    Api::all(client.clone()).get_opt(&name).await.map_err(|error| cannot(format_args!("read the CRD {name}"), &error))
}
