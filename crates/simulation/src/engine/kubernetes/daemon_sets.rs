//! The DaemonSet controller. kube-scheduler binds its pods, each of which names its node.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use serde_json::{Value, json};
use tenon_model::{Effect, Node, PodShape};

use super::alarm::Alarms;
use super::deployments::is_available;
use super::view::View;
use crate::engine::object::{count_of, items};
use crate::engine::store::{Kind, PodSummary};
use crate::engine::workload::{Owner, Update, Workload};
use crate::engine::world::World;

/// The taints of Kubernetes' own that every daemon tolerates.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

#[derive(Default)]
pub(super) struct DaemonSets {
    /// By key, with what each asks of a node.
    shapes: BTreeMap<String, Arc<PodShape>>,
    /// The key of the pod that a Node has of a DaemonSet, by the keys of those two.
    pods: BTreeMap<(String, String), String>,
    /// Those that may have pods of an earlier template.
    rolling: BTreeSet<String>,
    edited: BTreeSet<String>,
    changed_nodes: BTreeSet<String>,
}

/// A DaemonSet's pod with no owner and no node, so that it still says which nodes it is for.
fn daemon_pod(set: &Workload) -> Value {
    let mut pod = set.pod("any");
    let toleration =
        |(key, effect)| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect});
    pod["spec"]["tolerations"] =
        items(&pod["spec"]["tolerations"]).iter().cloned().chain(TOLERATED.map(toleration)).collect();
    pod["metadata"]["ownerReferences"] = json!([]);
    pod
}

impl DaemonSets {
    pub(super) fn note_edit(&mut self, workload: &Workload) {
        self.edited.extend((workload.owner == Owner::DaemonSet).then(|| workload.key()));
    }

    pub(super) fn note_node(&mut self, name: &str) {
        self.changed_nodes.insert(name.into());
    }

    pub(super) fn note_pod(&mut self, pod: &PodSummary, exists: bool) {
        let node = if pod.is_bound() { &pod.node } else { &pod.wanted_node };
        let place = (node.clone(), pod.owner.clone());
        if exists {
            self.pods.insert(place, pod.key.clone());
        } else if self.pods.remove(&place).is_some() {
            self.note_node(node);
        }
    }

    pub(super) fn sync(&mut self, world: &mut World, view: &mut View, alarms: &mut Alarms) {
        for key in take(&mut self.edited) {
            self.shapes.remove(&key);
            if let Some(pod) = world.workloads.by_key.get(&key).and_then(|set| view.read(&daemon_pod(set))) {
                self.shapes.insert(key.clone(), pod.pod.profile.shape.clone());
                self.changed_nodes.extend(world.store.names(Kind::Node, |_| true));
                self.rolling.insert(key);
            } else {
                self.pods.retain(|(_, set), _| *set != key);
            }
        }
        for name in take(&mut self.changed_nodes) {
            for (key, shape) in &self.shapes {
                let (pod, node) = (self.pods.get(&(name.clone(), key.clone())), view.node(&name));
                // A pod that is there already leaves only for a taint that evicts.
                let is_wanted = node.is_some_and(|node| belongs(shape, node, pod.is_some()));
                match (pod, world.workloads.by_key.get(key)) {
                    (Some(pod), _) if !is_wanted => _ = world.store.delete(Kind::Pod, pod, None),
                    (None, Some(set)) if is_wanted && !set.is_refused => {
                        world.store.create(Kind::Pod, pod_for(set, &name, world.rng.seed()));
                    }
                    _ => {}
                }
            }
        }
        self.rolling.retain(|key| roll(world, key, alarms));
    }
}

fn belongs(shape: &PodShape, node: &Node, is_there: bool) -> bool {
    let bars = |effect| effect == Effect::NoExecute || (effect == Effect::NoSchedule && !is_there);
    shape.node_selector.allow(node)
        && (shape.node_terms.is_empty() || shape.node_terms.iter().any(|term| term.allow(node)))
        && node.taints.iter().all(|taint| !bars(taint.effect) || taint.is_tolerated_by(&shape.tolerations))
}

fn pod_for(set: &Workload, node: &str, serial: u64) -> Value {
    let mut pod = daemon_pod(set);
    pod["metadata"]["name"] = format!("{}-{:08x}", set.name, serial >> 32).into();
    pod["metadata"]["ownerReferences"] = set.references();
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": [term]});
    pod
}

/// Deletes pods of earlier templates as far as `maxUnavailable` allows, and says whether any are left.
fn roll(world: &mut World, key: &str, alarms: &mut Alarms) -> bool {
    let Some(set) = world.workloads.by_key.get(key).filter(|set| set.strategy.update != Update::OnDelete) else {
        return false;
    };
    let pods: Vec<_> = world.store.pods_of(key).map(|pod| (pod, is_available(pod, set, alarms))).collect();
    let most = count_of(&set.strategy.max_unavailable, pods.len(), true).unwrap_or(1).max(1);
    let mut spare = most.saturating_sub(pods.iter().filter(|(_, is_available)| !is_available).count());
    let outdated: Vec<_> = pods.iter().filter(|(pod, _)| pod.revision != set.revision).collect();
    let mut take_spare = || spare.checked_sub(1).map(|left| spare = left).is_some();
    let going = outdated.iter().filter(|(pod, is_available)| !pod.is_deleting && (!is_available || take_spare()));
    let (going, is_rolling): (Vec<_>, _) = (going.map(|(pod, _)| pod.key.clone()).collect(), !outdated.is_empty());
    going.iter().for_each(|pod| _ = world.store.delete(Kind::Pod, pod, None));
    is_rolling
}
