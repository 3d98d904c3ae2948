//! The cluster as kube-scheduler sees it: a replay in which each node is replaced when it or its pods change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::{apps, core, storage};
use serde::Deserialize;
use serde_json::Value;
use tenon_cluster::{Cluster, HOLD_TAINT, Source};
use tenon_model::{Effect, Labels, Node, Pod, PodProfile, PodShape, Snapshot, Text, Toleration, keys};
use tenon_replay::Replay;

use super::devices::Allocator;
use super::feed::feed;
use super::kubelets::CORDON_TAINT;
use crate::engine::object::{Object, entries, items, text};
use crate::engine::store::{Kind, PodSummary, Store};
use crate::engine::world::World;

/// The replay is built anew once it has this many nodes that are gone, and two more for each that is there.
const LEAST_GARBAGE: usize = 64;

#[derive(Clone)]
pub(super) struct KnownPod {
    pub(super) pod: Pod,
    /// Whether a volume that it names cannot be had.
    pub(super) lacks_volume: bool,
}

pub(super) struct View {
    /// Reads pods, and knows the storage that they name.
    index: Cluster,
    /// Each without its pods, and its number in the replay.
    nodes: BTreeMap<String, (Node, Option<usize>)>,
    /// The names of those that have a taint.
    tainted: BTreeSet<String>,
    /// Those whose entry in the replay is out of date.
    stale: BTreeSet<String>,
    pods: HashMap<String, KnownPod>,
    /// The pods that are nominated to each node, by the names of both.
    nominated: BTreeSet<(String, String)>,
    /// The pod that the replay has bound last, before the store has said so.
    bound_here: BTreeSet<String>,
    /// The numbers in the replay of the nodes that are gone.
    gone: Vec<usize>,
    /// The name of each node of the replay. It is empty when the replay must be built anew.
    names: Vec<String>,
    pub(super) replay: Replay,
    pub(super) devices: Allocator,
    /// No pod that has been read has a lower priority.
    pub(super) lowest_priority: i32,
}

impl Default for View {
    fn default() -> Self {
        let (nodes, tainted, stale, pods, nominated, bound_here, gone, names) = Default::default();
        let (index, replay) = (Cluster::new(Source::Live), Replay::new(&Snapshot::default()));
        Self {
            index,
            nodes,
            tainted,
            stale,
            pods,
            nominated,
            bound_here,
            gone,
            names,
            replay,
            devices: Allocator::default(),
            lowest_priority: i32::MAX,
        }
    }
}

impl View {
    pub(super) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).map(|(node, _)| node)
    }

    /// The number that a Node has in the replay, as of the last refresh.
    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.nodes.get(name)?.1
    }

    pub(super) fn name(&self, number: usize) -> Option<&str> {
        self.names.get(number).map(String::as_str)
    }

    pub(super) fn node_names(&self) -> impl ExactSizeIterator<Item = &String> {
        self.nodes.keys()
    }

    /// How many nodes have a taint that keeps the pod off.
    pub(super) fn count_tainted(&self, shape: &PodShape) -> usize {
        let bars = |node: &&Node| {
            node.taints
                .iter()
                .any(|it| it.effect != Effect::PreferNoSchedule && !it.is_tolerated_by(&shape.tolerations))
        };
        self.tainted.iter().filter_map(|name| self.node(name)).filter(bars).count()
    }

    /// Says whether the change may give a pod a place.
    pub(super) fn note_object(&mut self, world: &World, kind: Kind, key: &str) -> bool {
        let (object, has_default_spreads) =
            (world.store.get(kind, key), !world.control_plane.default_spreads.is_empty());
        match kind {
            Kind::Node | Kind::CsiNode => return self.note_node(world, key),
            Kind::Namespace => self.names.clear(),
            Kind::Volume => feed::<core::v1::PersistentVolume>(&mut self.index, key, object),
            Kind::Pvc => feed::<core::v1::PersistentVolumeClaim>(&mut self.index, key, object),
            Kind::StorageClass => feed::<storage::v1::StorageClass>(&mut self.index, key, object),
            Kind::CsiDriver => feed::<storage::v1::CSIDriver>(&mut self.index, key, object),
            Kind::StorageCapacity => feed::<storage::v1::CSIStorageCapacity>(&mut self.index, key, object),
            Kind::DeviceClass | Kind::ResourceClaim | Kind::ClaimTemplate | Kind::Slice => {
                self.devices.note_object(kind, key, object)
            }
            Kind::Service if has_default_spreads => feed::<core::v1::Service>(&mut self.index, key, object),
            Kind::ReplicaSet if has_default_spreads => feed::<apps::v1::ReplicaSet>(&mut self.index, key, object),
            Kind::StatefulSet if has_default_spreads => feed::<apps::v1::StatefulSet>(&mut self.index, key, object),
            _ => return false,
        }
        self.index.set_default_spreads(world.control_plane.default_spreads.clone());
        true
    }

    fn note_node(&mut self, world: &World, name: &str) -> bool {
        let node = world.store.get(Kind::Node, name).map(|object| read_node(world, object));
        if node.as_ref() == self.node(name) {
            return false;
        }
        self.gone.extend(self.nodes.remove(name).and_then(|(_, number)| number));
        self.tainted.remove(name);
        self.tainted.extend(node.as_ref().filter(|node| !node.taints.is_empty()).map(|_| name.into()));
        self.nodes.extend(node.map(|node| (name.into(), (node, None))));
        self.stale.insert(name.into());
        true
    }

    pub(super) fn note_pod(&mut self, before: Option<&PodSummary>, after: Option<&PodSummary>) {
        let Some(pod) = after.or(before) else { return };
        // An edit of a pod that waits may be a new toleration.
        if after.is_none_or(|new| !new.is_bound() && before.is_some_and(|old| old.generation != new.generation)) {
            self.pods.remove(&pod.key);
        }
        let nomination = |pod: Option<&PodSummary>| {
            let pod = pod.filter(|pod| pod.is_pending() && !pod.wanted_node.is_empty())?;
            Some((pod.wanted_node.clone(), pod.key.clone()))
        };
        let [old, new] = [before, after].map(nomination);
        if old != new {
            self.stale.extend(old.iter().chain(&new).map(|(node, _)| node.clone()));
            old.iter().for_each(|old| _ = self.nominated.remove(old));
            self.nominated.extend(new);
        }
        let place = |pod: Option<&PodSummary>| pod.filter(|pod| pod.is_bound()).map(|pod| pod.is_deleting);
        if place(before) != place(after) && !self.bound_here.remove(&pod.key) {
            self.stale.insert(pod.node.clone());
        }
    }

    /// Notes that the replay has the pod on its node already.
    pub(super) fn note_binding(&mut self, key: &str) {
        self.bound_here.insert(key.into());
    }

    /// Gives up the room that is kept for a pod, until [`Self::keep_room`].
    pub(super) fn release_room(&mut self, pod: &PodSummary) {
        self.nominated.remove(&(pod.wanted_node.clone(), pod.key.clone()));
        self.stale.insert(pod.wanted_node.clone());
    }

    pub(super) fn keep_room(&mut self, node: &str, pod: &str) {
        self.nominated.insert((node.into(), pod.into()));
        self.stale.insert(node.into());
    }

    /// A pod of the store. One with volumes is read anew each time, since those change.
    pub(super) fn pod(&mut self, store: &Store, pod: &PodSummary) -> Option<KnownPod> {
        if let Some(known) = self.pods.get(&pod.key).filter(|_| !pod.has_volume || pod.has_started) {
            return Some(known.clone());
        }
        let known = self.read(store.get(Kind::Pod, &pod.key)?)?;
        self.pods.insert(pod.key.clone(), known.clone());
        Some(known)
    }

    pub(super) fn read(&mut self, object: &Value) -> Option<KnownPod> {
        let (mut pod, defect) = self.index.read_pod(&core::v1::Pod::deserialize(object).ok()?);
        self.lowest_priority = self.lowest_priority.min(pod.profile.shape.priority);

        // Planning leaves out the toleration of a hold, which kube-scheduler heeds like any other.
        let holds = items(&object["spec"]["tolerations"]).iter().filter(|it| it["key"] == HOLD_TAINT);
        let toleration = |it: &Value| {
            let (key, value) = (Some(HOLD_TAINT.into()), Some(it["value"].as_str()?.into()));
            Some(Toleration { key, value, ..Toleration::default() })
        };
        let holds: Vec<_> = holds.filter_map(toleration).collect();
        if !holds.is_empty() && object.node_name().is_empty() {
            let mut shape = PodShape::clone(&pod.profile.shape);
            shape.tolerations.extend(holds);
            pod.profile = Arc::new(PodProfile { shape: Arc::new(shape), ..PodProfile::clone(&pod.profile) });
        }
        Some(KnownPod { pod, lacks_volume: defect.is_some() })
    }

    /// Brings the replay up to date.
    pub(super) fn refresh(&mut self, store: &Store) {
        if self.names.is_empty() || self.names.len() > 3 * self.nodes.len() + LEAST_GARBAGE {
            let with_name = |it: &Value| labels(it).with([("kubernetes.io/metadata.name", it.name())]);
            let namespaces = store.all(Kind::Namespace).map(|it| (it.name().into(), with_name(it))).collect();
            self.replay = Replay::new(&Snapshot { namespaces, ..Snapshot::default() });
            self.names.clear();
            self.gone.clear();
            self.nodes.values_mut().for_each(|(_, number)| *number = None);
            self.stale.extend(self.nodes.keys().cloned());
        }
        for name in std::mem::take(&mut self.stale) {
            let Some(node) = self.with_pods(store, &name, |_| true) else { continue };
            let number = self.replay.add_node(Arc::new(node));
            self.gone.extend(self.nodes.get_mut(&name).and_then(|(_, known)| known.replace(number)));
            self.names.push(name);
        }
        self.gone.drain(..).for_each(|number| drop(self.replay.remove(number)));
    }

    /// A node with those of its pods that are picked, bound or nominated.
    pub(super) fn with_pods(
        &mut self,
        store: &Store,
        name: &str,
        is_picked: impl Fn(&PodSummary) -> bool,
    ) -> Option<Node> {
        let mut node = self.node(name)?.clone();
        let nominated = self.nominated.range((name.to_owned(), String::new())..).take_while(|(node, _)| node == name);
        let nominated: Vec<_> = nominated.filter_map(|(_, key)| store.pod(key)).map(AsRef::as_ref).collect();
        let mut attached = BTreeSet::<(Text, Text, Text)>::new();
        for summary in store.pods_on(name).chain(nominated).filter(|pod| is_picked(pod)) {
            let Some(KnownPod { pod, .. }) = self.pod(store, summary) else { continue };
            node.requested.add(&pod.profile.shape.requests);
            for need in pod.volume_needs() {
                attached.extend(need.driver.clone().map(|it| (it, pod.profile.namespace.clone(), need.claim.clone())));
            }
            if summary.is_deleting { &mut node.terminating } else { &mut node.pods }.push(pod);
        }
        attached.into_iter().for_each(|(driver, ..)| *node.attached.entry(driver).or_default() += 1);
        Some(node)
    }
}

fn labels(object: &Value) -> Labels {
    entries(&object["metadata"]["labels"]).map(|(key, value)| (keys::canonical(key), text(value))).collect()
}

/// With every taint that it has. A cordon counts without waiting for its taint.
fn read_node(world: &World, object: &Value) -> Node {
    let mut taints: Vec<_> =
        items(&object["spec"]["taints"]).iter().map(|it| [&it["key"], &it["value"], &it["effect"]].map(text)).collect();
    let is_cordoned = object["spec"]["unschedulable"] == true && !object.has_taint(CORDON_TAINT);
    taints.extend(is_cordoned.then_some([CORDON_TAINT, "", "NoSchedule"]));
    let taint = |[key, value, effect]: [&str; 3]| {
        Some(tenon_model::Taint { key: key.into(), value: value.into(), effect: Effect::parse(effect)? })
    };
    let amounts =
        entries(&object["status"]["allocatable"]).filter_map(|(name, it)| Some((name, text(it).parse().ok()?)));
    let machine = world.cloud.machines.get(object.name());
    Node {
        name: object.name().into(),
        labels: labels(object),
        taints: taints.into_iter().filter_map(taint).collect(),
        allocatable: amounts.collect(),
        volume_limits: machine.map(|machine| machine.volume_limits.clone()).unwrap_or_default(),
        ..Node::default()
    }
}
