//! The drivers that publish devices, and kube-scheduler's search among them.
//!
//! No allocation is written. A pod that is bound has the devices that its claims would get, as in a plan of files.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_cluster::{Cluster, Source};
use tenon_model::{Pod, Requirement, VolumeNeed, keys};

use super::alarm::{Alarms, Subject};
use super::feed::feed;
use crate::engine::object::{Object, items, text};
use crate::engine::store::{Kind, PodSummary, Store};
use crate::engine::world::World;

/// Publishes a machine's devices once that is due.
pub(super) fn publish(world: &mut World, name: &str, alarms: &mut Alarms) {
    let World { store, cloud, control_plane, .. } = world;
    let is_wanted = store.count(Kind::DeviceClass) > 0 && store.get(Kind::Node, name).is_some();
    let Some(machine) = cloud.machines.get_mut(name).filter(|it| is_wanted && !it.unpublished.is_empty()) else {
        return;
    };
    let due = machine.ready_at.zip(control_plane.device_driver_delay).map(|(ready, delay)| ready + delay);
    if machine.is_running() && alarms.has_come(due, || Subject::Machine(name.into())) {
        for slice in tenon_api::devices::slices(name, &std::mem::take(&mut machine.unpublished)) {
            store.create(Kind::Slice, json!(slice));
        }
    }
}

pub(super) struct Allocator {
    /// Has the kinds of devices, and the bound pods with claims.
    index: Cluster,
    /// By node and then by a pod's namespace and claims, whether the node has their devices.
    verdicts: HashMap<String, HashMap<String, bool>>,
}

impl Default for Allocator {
    fn default() -> Self {
        let mut index = Cluster::new(Source::Live);
        index.enable_devices();
        Self { index, verdicts: HashMap::new() }
    }
}

impl Allocator {
    pub(super) fn note_object(&mut self, kind: Kind, key: &str, object: Option<&Value>) {
        match kind {
            Kind::DeviceClass => feed::<DeviceClass>(&mut self.index, key, object),
            Kind::ResourceClaim => feed::<ResourceClaim>(&mut self.index, key, object),
            Kind::ClaimTemplate => feed::<ResourceClaimTemplate>(&mut self.index, key, object),
            _ => feed::<ResourceSlice>(&mut self.index, key, object),
        }
        match object.and_then(|object| object["spec"]["nodeName"].as_str()) {
            Some(node) => _ = self.verdicts.remove(node),
            None => self.verdicts.clear(),
        }
    }

    /// For a pod that may have come to a node, or left it.
    pub(super) fn note_pod(&mut self, store: &Store, key: &str, node: &str) {
        feed::<core::Pod>(&mut self.index, key, store.get(Kind::Pod, key));
        self.verdicts.remove(node);
    }

    /// The pod, confined to the nodes that have its devices. `None` if there are none.
    pub(super) fn confine(&mut self, store: &Store, summary: &PodSummary, mut pod: Pod) -> Option<Pod> {
        let object = store.get(Kind::Pod, &summary.key)?;
        let claims = &object["spec"]["resourceClaims"];
        let question = format!("{} {claims}", object.namespace());
        // Where a shared claim can be had depends on the other nodes too.
        let is_own = items(claims).iter().all(|claim| text(&claim["resourceClaimName"]).is_empty());
        let known = |node: &str| self.verdicts.get(node).and_then(|it| it.get(&question)).filter(|_| is_own).copied();
        let nodes = store.all(Kind::Node).map(Object::name);
        let mut suitable: Vec<_> = nodes.clone().filter(|node| known(node) == Some(true)).collect();
        let untried: Vec<_> = nodes.filter(|node| known(node).is_none()).collect();
        if !untried.is_empty() {
            let found = self.index.nodes_with_devices(&core::Pod::deserialize(object).ok()?, untried.clone());
            for node in untried {
                self.verdicts.entry(node.into()).or_default().insert(question.clone(), found.contains(&node));
            }
            suitable.extend(found);
        }
        let names = (!suitable.is_empty()).then(|| Requirement::one_of(suitable))?;
        let terms = vec![[(keys::NODE_NAME_FIELD, names)].into_iter().collect()];
        Arc::make_mut(pod.volumes.get_or_insert_default()).volumes.push(VolumeNeed { terms, ..VolumeNeed::default() });
        Some(pod)
    }
}
