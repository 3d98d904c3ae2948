//! A CSI driver, and the controllers that make and attach its volumes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_model::{Pod, VolumeNeed, keys};

use super::alarm::{Alarms, Subject};
use crate::engine::object::{LabelsOf, Object, key, text};
use crate::engine::store::{Kind, Store};
use crate::engine::world::World;

/// The driver of every volume.
pub const CSI_DRIVER: &str = "ebs.csi.aws.com";
/// The label that a Node gets when that driver registers.
pub const CSI_ZONE: &str = "topology.ebs.csi.aws.com/zone";

/// Gives a volume to each claim of a pod that has just been bound: a free one that the node can reach, or a new one in
/// the node's zone.
pub(super) fn provision(world: &mut World, pod: &Pod, node: &str) {
    for need in pod.volume_needs() {
        let key = key(&pod.profile.namespace, &need.claim);
        let claim = world.store.get(Kind::Pvc, &key).filter(|claim| claim["spec"]["volumeName"].is_null());
        let Some((claim, node)) = claim.zip(world.store.get(Kind::Node, node)) else { continue };
        let is_free = |volume: &&Value| volume["spec"]["claimRef"].is_null();
        let free = need.free_volumes.as_ref().and_then(|free| {
            free.within_reach(&LabelsOf(node)).find_map(|it| world.store.get(Kind::Volume, &it.name).filter(is_free))
        });
        let mut volume = free.cloned().unwrap_or_else(|| new_volume(claim, need, node));
        volume["spec"]["claimRef"] = json!({"namespace": claim.namespace(), "name": claim.name()});
        volume["status"] = json!({"phase": "Bound"});
        world.store.update(Kind::Pvc, &key, |claim| {
            (claim["spec"]["volumeName"], claim["status"]) = (volume.name().into(), json!({"phase": "Bound"}));
            claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes".into();
        });
        if world.store.replace(Kind::Volume, volume.clone()).is_none() {
            world.store.create(Kind::Volume, volume);
        }
    }
}

fn new_volume(claim: &Value, need: &VolumeNeed, node: &Value) -> Value {
    let (name, modes) = (format!("pvc-{}", claim.uid()), &claim["spec"]["accessModes"]);
    let driver = need.driver.as_deref().unwrap_or(CSI_DRIVER);
    let mut spec = json!({"accessModes": modes, "csi": {"driver": driver, "volumeHandle": name}});
    // A volume that many nodes may mount is a file system, which every zone reaches.
    if !modes.as_array().is_some_and(|modes| modes.contains(&"ReadWriteMany".into())) {
        let term =
            json!({"matchExpressions": [{"key": keys::ZONE, "operator": "In", "values": [node.label(keys::ZONE)]}]});
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
    }
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

/// The PersistentVolume that a pod's first volume is bound to.
fn volume_of<'a>(store: &'a Store, pod: &Value) -> Option<&'a Value> {
    let claim = pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"].as_str()?;
    store.get(Kind::Volume, text(&store.get(Kind::Pvc, &key(pod.namespace(), claim))?["spec"]["volumeName"]))
}

/// Registers the driver on each Node, and attaches volumes. Where there is no driver, volumes need neither.
pub(super) fn sync(world: &mut World, alarms: &mut Alarms) {
    let World { store, cloud, control_plane, .. } = world;
    let Some(delay) = control_plane.csi_driver_delay else { return };
    for name in store.names(Kind::Node, |node| node.label(CSI_ZONE).is_empty()) {
        // The kubelet makes the CSINode at its start, and fills it when the driver registers.
        let metadata = json!({"name": name});
        let csi_node = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": []}});
        store.create(Kind::CsiNode, csi_node);
        let registers_at = cloud.machines.get(&name).and_then(|machine| Some(machine.ready_at? + delay));
        if alarms.has_come(registers_at, || Subject::Anything) {
            store
                .update(Kind::Node, &name, |node| node["metadata"]["labels"][CSI_ZONE] = node.label(keys::ZONE).into());
            let driver = json!({"name": CSI_DRIVER, "nodeID": name, "topologyKeys": [CSI_ZONE]});
            store.update(Kind::CsiNode, &name, |it| it["spec"]["drivers"] = json!([driver]));
        }
    }
    attach(store);
}

/// A volume stays attached for as long as its pod exists, which on a dead kubelet is for ever.
fn attach(store: &mut Store) {
    let mut wanted = BTreeMap::<String, Value>::new();
    for pod in store.pods().filter(|pod| pod.has_volume && pod.is_bound()) {
        let Some(volume) = store.get(Kind::Pod, &pod.key).and_then(|pod| volume_of(store, pod)) else { continue };
        let name = format!("{}-{}", volume.name(), pod.node);
        let attachment = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "VolumeAttachment",
            "metadata": {"name": name},
            "spec": {"attacher": CSI_DRIVER, "nodeName": pod.node, "source": {"persistentVolumeName": volume.name()}},
            "status": {"attached": true},
        });
        wanted.insert(name, attachment);
    }
    for name in store.names(Kind::Attachment, |it| !wanted.contains_key(it.name()) && !it.is_deleting()) {
        store.delete(Kind::Attachment, &name, None);
    }
    wanted.into_values().for_each(|attachment| _ = store.create(Kind::Attachment, attachment));
}
