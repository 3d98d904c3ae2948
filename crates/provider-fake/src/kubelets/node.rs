//! One kubelet's care for its Node, from boot to power-off.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::resource::v1::ResourceSlice;
use k8s_openapi::api::storage::v1::CSINode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;
use tenon_model::Device;
use tokio::time::sleep;

use super::machine::{Controls, Machine};
use super::registration;
use crate::api_client::ApiClient;
use crate::partial_object::PartialObject;

/// Half a real kubelet's rate, which is still twice within the node lifecycle controller's grace period of 50 s.
const HEARTBEAT: Duration = Duration::from_secs(20);
const LEASE_NAMESPACE: &str = "kube-node-lease";
/// The API server puts this on every new Node. It is lifted here so that a controller manager is not needed.
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

pub(super) async fn run(client: ApiClient, machine: Machine, controls: Arc<Controls>) {
    let (name, devices) = (machine.name.clone(), machine.devices.clone());
    let boot_time = Duration::try_from(machine.boots_at.duration_since(Timestamp::now())).unwrap_or_default();
    // Registration is never cut short: a Node that was created behind `retire`'s back would stay Ready for ever.
    if controls.power_off.run_until_cancelled(sleep(boot_time)).await.is_some()
        && let Some(node) = Box::pin(register(&client, machine)).await
    {
        let work =
            futures::future::join(keep_alive(&client, &node, &controls), Box::pin(publish(&client, &node, devices)));
        controls.power_off.run_until_cancelled(work).await;
    }
    controls.power_off.cancelled().await;
    Box::pin(retire(client, name)).await;
}

async fn register(client: &ApiClient, machine: Machine) -> Option<OwnerReference> {
    let (name, post) = (&machine.name, PostParams::default());
    let csi_nodes = client.all::<CSINode>();
    // Before the Node, so that kube-scheduler never sees it without its limits.
    let csi_node = registration::csi_node(&machine);
    if let Some(csi_node) = &csi_node {
        client.retry("create its CSINode", || csi_nodes.create(&post, csi_node)).await;
    }

    let (nodes, node) = (client.all::<Node>(), registration::node(&machine, Timestamp::now()));
    let owner = match client.retry("create its Node", || nodes.create(&post, &node)).await {
        Some(created) => created.owner_ref(&()),
        None => read(client, name).await?.owner_ref(&()),
    }?;

    if csi_node.is_some() {
        let (params, owned) = (PatchParams::default(), Patch::Merge(json!({"metadata": {"ownerReferences": [owner]}})));
        client.retry("own its CSINode", || csi_nodes.patch(name, &params, &owned)).await;
    }
    Some(owner)
}

/// Stands in for the drivers of its devices. The slices go with their owner.
async fn publish(client: &ApiClient, node: &OwnerReference, devices: Vec<Arc<Device>>) {
    let (slices, post) = (client.all::<ResourceSlice>(), PostParams::default());
    for mut slice in tenon_api::devices::slices(&node.name, &devices) {
        slice.metadata.owner_references = Some(vec![node.clone()]);
        client.retry("create a ResourceSlice", || slices.create(&post, &slice)).await;
    }
}

/// Ends when the Node is found deleted. Like a real kubelet, this one registers only once.
async fn keep_alive(client: &ApiClient, node: &OwnerReference, controls: &Controls) -> Option<()> {
    let first_wait = if Box::pin(create_lease(client, node)).await { HEARTBEAT } else { Duration::ZERO };
    let heartbeats = async {
        sleep(first_wait).await;
        loop {
            controls.pacer.turn().await;
            Box::pin(renew_lease(client, node)).await?;
            sleep(HEARTBEAT).await;
        }
    };
    let repairs = async {
        loop {
            controls.node_needs_repair.notified().await;
            Box::pin(repair(client, &node.name, controls.becomes_ready)).await?;
        }
    };
    tokio::select! {
        gone = heartbeats => gone,
        gone = repairs => gone,
    }
}

async fn renew_lease(client: &ApiClient, node: &OwnerReference) -> Option<()> {
    let (leases, lease) = (client.within::<Lease>(LEASE_NAMESPACE), registration::lease(node, Timestamp::now()));
    let (patch, renewal) = (PatchParams::default(), Patch::Merge(&lease));
    if client.retry("renew its Lease", || leases.patch(&node.name, &patch, &renewal)).await.is_none() {
        read(client, &node.name).await?;
        create_lease(client, node).await;
    }
    Some(())
}

/// Whether there was none before.
async fn create_lease(client: &ApiClient, node: &OwnerReference) -> bool {
    let (leases, lease) = (client.within::<Lease>(LEASE_NAMESPACE), registration::lease(node, Timestamp::now()));
    let post = PostParams::default();
    client.retry("create its Lease", || leases.create(&post, &lease)).await.is_some()
}

pub(super) fn needs_repair(node: &PartialObject<Node>, is_ready: bool) -> bool {
    node.ready() != Some(is_ready) || (is_ready && node.spec.taints.iter().any(|taint| taint.key == NOT_READY_TAINT))
}

/// Makes one write towards a Node that needs no repair. Its watch event, or that of a write that came first, asks for
/// the next.
async fn repair(client: &ApiClient, name: &str, is_ready: bool) -> Option<()> {
    let (nodes, params) = (client.all::<Node>(), PatchParams::default());
    let node = client.retry("read its Node", || nodes.get(name)).await?;
    let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
    let wanted = registration::ready_condition(is_ready, Timestamp::now());
    let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
    if !conditions.iter().any(|condition| condition.type_ == wanted.type_ && condition.status == wanted.status) {
        report(client, name, is_ready).await;
    } else if is_ready && taints.iter().any(|taint| taint.key == NOT_READY_TAINT) {
        taints.retain(|taint| taint.key != NOT_READY_TAINT);
        let metadata = json!({"resourceVersion": node.metadata.resource_version});
        let lifted = Patch::Merge(json!({"metadata": metadata, "spec": {"taints": taints}}));
        client.retry("lift its not-ready taint", || nodes.patch(name, &params, &lifted)).await;
    }
    Some(())
}

/// Leaves a Node as the rest of a cluster would, some time after its machine has gone.
pub(super) async fn retire(client: ApiClient, name: String) {
    let nodes = client.all::<PartialObject<Node>>();
    let Some(node) = read(&client, &name).await else { return };
    if node.metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
        let unchanged = Preconditions { uid: None, resource_version: node.metadata.resource_version };
        let params = DeleteParams::default().preconditions(unchanged);
        if client.retry("delete its Node", || nodes.delete(&name, &params)).await.is_some() {
            return;
        }
    }
    report(&client, &name, false).await;
}

async fn report(client: &ApiClient, name: &str, is_ready: bool) {
    let (nodes, params) = (client.all::<PartialObject<Node>>(), PatchParams::default());
    let condition = registration::ready_condition(is_ready, Timestamp::now());
    let status = Patch::Strategic(json!({"status": {"conditions": [condition]}}));
    client.retry("report its Node's status", || nodes.patch_status(name, &params, &status)).await;
}

async fn read(client: &ApiClient, name: &str) -> Option<PartialObject<Node>> {
    let nodes = client.all::<PartialObject<Node>>();
    client.retry("read its Node", || nodes.get(name)).await
}
