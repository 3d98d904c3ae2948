//! The fields that a snapshot keeps. All others are dropped, so a field that Kubernetes gains cannot leak a secret.
//!
//! A mask has the shape of its object. `true` keeps a whole value, and a mask on a list holds for each item.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tenon_api::names::annotation::{
    CONSUME_REQUEST, DISKS_COUNTED, DISRUPTION_COST, DO_NOT_DISRUPT, DO_NOT_REPAIR, DRAIN_NOW, MAX_DOLLARS_PER_HOUR,
    OLD_CONSUME_REQUEST, PLACEHOLDERS, POD_DELETION_COST, REQUESTED_DRA_DRIVERS, SAFE_TO_EVICT, SCALE_DOWN_DISABLED,
};
use tenon_cluster::{HOLD_CORDON, MOVE, PLANNED_PODS, REPLACES, SURGE, SURGES};

const ANNOTATIONS: &[&str] = &[
    tenon_api::rollout::REQUEST,
    tenon_api::rollout::STATE,
    CONSUME_REQUEST,
    DISKS_COUNTED,
    DISRUPTION_COST,
    DO_NOT_DISRUPT,
    DO_NOT_REPAIR,
    DRAIN_NOW,
    HOLD_CORDON,
    MAX_DOLLARS_PER_HOUR,
    MOVE,
    OLD_CONSUME_REQUEST,
    PLACEHOLDERS,
    PLANNED_PODS,
    POD_DELETION_COST,
    REPLACES,
    REQUESTED_DRA_DRIVERS,
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
    SURGE,
    SURGES,
    "deprecated.daemonset.template.generation",
    "kubernetes.io/config.mirror",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/provisioned-by",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
];

const CLAIM_SPEC: &str = "accessModes resources selector storageClassName volumeMode volumeName";

pub(crate) fn apply(mask: &Value, value: &mut Value) {
    match (mask, value) {
        (Value::Object(_), Value::Array(items)) => items.iter_mut().for_each(|item| apply(mask, item)),
        (Value::Object(masks), Value::Object(fields)) => {
            fields.retain(|name, field| masks.get(name).map(|mask| apply(mask, field)).is_some());
        }
        _ => {}
    }
}

/// Keeps the fields that are named, separated by spaces, and those in `nested` as their masks say.
fn with(names: &str, mut nested: Value) -> Value {
    names.split_whitespace().for_each(|name| nested[name] = true.into());
    nested
}

fn only(names: &str) -> Value {
    with(names, nothing())
}

pub(crate) fn nothing() -> Value {
    json!({})
}

pub(crate) fn metadata() -> Value {
    with(
        "name namespace uid generation labels creationTimestamp deletionTimestamp ownerReferences",
        json!({"annotations": only(&ANNOTATIONS.join(" "))}),
    )
}

fn pod_spec() -> Value {
    let container =
        with("name resources restartPolicy", json!({"ports": only("containerPort hostPort hostIP protocol")}));
    let volume = json!({
        "persistentVolumeClaim": only("claimName"),
        "ephemeral": {"volumeClaimTemplate": {"metadata": metadata(), "spec": only(CLAIM_SPEC)}},
        "awsElasticBlockStore": only("volumeID"),
        "gcePersistentDisk": only("pdName"),
        "azureDisk": only("diskURI"),
    });
    with(
        "affinity hostNetwork nodeName nodeSelector overhead priority priorityClassName resourceClaims resources \
         runtimeClassName schedulerName schedulingGates terminationGracePeriodSeconds tolerations \
         topologySpreadConstraints",
        json!({"containers": container, "initContainers": container, "volumes": with("name", volume)}),
    )
}

pub(crate) fn pod() -> Value {
    let container = only("name resources allocatedResources");
    let conditions = only("type status reason");
    let status = json!({"conditions": conditions, "containerStatuses": container, "initContainerStatuses": container});
    json!({"spec": pod_spec(), "status": with("allocatedResources phase nominatedNodeName resourceClaimStatuses resources startTime", status)})
}

/// A pod or a template in a simulation, which is never written out. An image tells whether a template has been edited.
pub(crate) static SIMULATED_POD: LazyLock<Value> = LazyLock::new(|| {
    let mut spec = with("preemptionPolicy", pod_spec());
    ["containers", "initContainers"].into_iter().for_each(|list| spec[list]["image"] = true.into());
    with("apiVersion kind", json!({"metadata": metadata(), "spec": spec, "status": only("phase startTime")}))
});

pub(crate) fn daemon_set() -> Value {
    json!({"spec": with("selector", json!({"template": {"metadata": metadata(), "spec": pod_spec()}}))})
}

/// A Deployment, a ReplicaSet or a StatefulSet.
pub(crate) fn controller() -> Value {
    let mut spec = with("replicas selector", pod_template());
    spec["volumeClaimTemplates"] = json!({"metadata": metadata(), "spec": only(CLAIM_SPEC)});
    json!({"spec": spec, "status": only("replicas")})
}

/// A deadline decides which ResourceQuotas count a pod.
pub(crate) fn pod_template() -> Value {
    json!({"template": {"metadata": metadata(), "spec": with("activeDeadlineSeconds", pod_spec())}})
}

pub(crate) fn resource_quota() -> Value {
    with("spec", json!({"status": only("used")}))
}

pub(crate) fn request() -> Value {
    let parameters = json!({"parameters": only("noRetry processorInstance ValidUntilSeconds")});
    let conditions = only("type status reason lastTransitionTime");
    json!({"spec": with("podSets provisioningClassName", parameters), "status": {"conditions": conditions}})
}

pub(crate) fn service() -> Value {
    json!({"spec": only("selector")})
}

pub(crate) fn node() -> Value {
    let status = with("allocatable capacity", json!({"conditions": only("type status reason lastTransitionTime")}));
    json!({"spec": only("providerID taints unschedulable"), "status": status})
}

pub(crate) fn volume_claim() -> Value {
    json!({"spec": only(CLAIM_SPEC), "status": only("phase")})
}

/// Of an in-tree volume, only the kind counts.
pub(crate) fn volume() -> Value {
    let sources = json!({
        "csi": only("driver"), "awsElasticBlockStore": {}, "azureDisk": {}, "azureFile": {}, "cinder": {},
        "gcePersistentDisk": {}, "portworxVolume": {}, "vsphereVolume": {}, "claimRef": only("name namespace"),
    });
    json!({"spec": with("accessModes capacity nodeAffinity storageClassName volumeMode", sources), "status": only("phase")})
}

pub(crate) fn budget() -> Value {
    with(
        "spec",
        json!({"status": only("currentHealthy desiredHealthy disruptionsAllowed expectedPods observedGeneration")}),
    )
}

pub(crate) fn limit_range() -> Value {
    json!({"spec": only("limits")})
}

pub(crate) fn runtime_class() -> Value {
    only("handler overhead scheduling")
}

pub(crate) fn priority_class() -> Value {
    only("globalDefault value")
}

pub(crate) fn storage_class() -> Value {
    only("allowedTopologies provisioner volumeBindingMode")
}

pub(crate) fn storage_capacity() -> Value {
    only("capacity maximumVolumeSize nodeTopology storageClassName")
}

pub(crate) fn attachment() -> Value {
    json!({"spec": with("attacher nodeName", json!({"source": only("persistentVolumeName")}))})
}

pub(crate) fn csi_driver() -> Value {
    json!({"spec": only("attachRequired storageCapacity")})
}

pub(crate) fn csi_node() -> Value {
    json!({"spec": {"drivers": only("allocatable name topologyKeys")}})
}

/// Without `config`, whose parameters only a driver reads.
fn resource_claim_spec() -> Value {
    json!({"devices": only("constraints requests")})
}

pub(crate) fn resource_claim() -> Value {
    let allocation = with("nodeSelector", json!({"devices": only("results")}));
    json!({"spec": resource_claim_spec(), "status": with("reservedFor", json!({"allocation": allocation}))})
}

pub(crate) fn claim_template() -> Value {
    json!({"spec": {"spec": resource_claim_spec()}})
}

pub(crate) fn device_class() -> Value {
    json!({"spec": only("extendedResourceName selectors")})
}

pub(crate) fn node_claim() -> Value {
    let conditions = json!({"conditions": only("type status reason lastTransitionTime")});
    with("spec", json!({"status": with("allocatable capacity lastPodEventTime nodeName providerID", conditions)}))
}

/// Its conditions say what the controller has halted.
pub(crate) fn node_pool() -> Value {
    with("spec", json!({"status": {"conditions": only("type status reason message lastTransitionTime")}}))
}

pub(crate) fn history_page() -> Value {
    json!({"data": {tenon_history::VERSION_KEY: true, tenon_history::RECORDS_KEY: true}})
}

pub(crate) fn spec() -> Value {
    only("spec")
}

pub(crate) fn node_class<C: tenon_api::NodeClass>() -> Value {
    let mut spec = nothing();
    for path in C::SNAPSHOT_FIELDS.split_whitespace() {
        *path.split('.').fold(&mut spec, |parent, name| &mut parent[name]) = true.into();
    }
    json!({"spec": spec})
}
