//! The StatefulSet controller.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::alarm::Alarms;
use super::deployments::is_available;
use crate::engine::object::{Object, items};
use crate::engine::store::{Kind, Store};
use crate::engine::workload::{Update, Workload};
use crate::engine::world::World;

pub(super) fn sync(world: &mut World, key: &str, alarms: &mut Alarms) {
    let World { store, workloads, .. } = world;
    let Some(set) = workloads.by_key.get(key) else { return };
    let ordinal = |name: &str| name.rsplit_once('-').and_then(|(_, it)| it.parse().ok()).unwrap_or(u64::MAX);
    let pods: BTreeMap<u64, _> = store.pods_of(key).map(|pod| (ordinal(&pod.name), pod.clone())).collect();
    let wanted = set.strategy.first_ordinal..set.strategy.first_ordinal.saturating_add(set.replicas as u64);

    // In order, a pod is made only once all before it are available.
    let mut is_whole = true;
    for ordinal in wanted.clone() {
        match pods.get(&ordinal) {
            Some(pod) if is_available(pod, set, alarms) => continue,
            None if !set.is_refused => create(store, set, ordinal),
            _ => {}
        }
        is_whole = false;
        if !set.strategy.is_parallel {
            return;
        }
    }
    let surplus: Vec<_> = pods.iter().rev().filter(|(ordinal, _)| !wanted.contains(ordinal)).collect();
    for (_, pod) in surplus.iter().take(if set.strategy.is_parallel { usize::MAX } else { 1 }) {
        store.delete(Kind::Pod, &pod.key, None);
    }
    let may_roll = is_whole && surplus.is_empty() && set.strategy.update != Update::OnDelete;
    if let Some(outdated) = pods.values().rev().find(|pod| may_roll && pod.revision != set.revision) {
        store.delete(Kind::Pod, &outdated.key, None);
    }
}

/// A pod, and those of its claims that are not there from an earlier one.
fn create(store: &mut Store, set: &Workload, ordinal: u64) {
    let mut pod = set.pod(ordinal);
    let is_own = |volume: &&Value| set.claim_templates.iter().all(|claim| volume["name"] != claim.name());
    let mut volumes: Vec<Value> = items(&pod["spec"]["volumes"]).iter().filter(is_own).cloned().collect();
    for template in &set.claim_templates {
        let name = format!("{}-{}", template.name(), pod.name());
        let metadata = json!({"name": name, "namespace": set.namespace()});
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]});
        store.create(Kind::Pvc, claim);
        volumes.push(json!({"name": template.name(), "persistentVolumeClaim": {"claimName": name}}));
    }
    pod["spec"]["volumes"] = volumes.into();
    store.create(Kind::Pod, pod);
}
