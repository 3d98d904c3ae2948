//! Objects, their resource versions and the recent changes to them.
//!
//! An object is found by its [key](crate::engine::object::key). A name alone finds it in whichever namespace.

mod kind;
mod pods;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Bytes;
use serde_json::Value;
use tenon_runtime::{Clock, after};
use tokio::sync::Notify;

pub use self::kind::Kind;
pub use self::pods::PodSummary;
use self::pods::Pods;
pub(crate) use self::pods::{PodChange, REVISION};
use super::object::{Object, find, stamp};

/// A watch that falls further behind than this finds its resource version expired.
const HISTORY: usize = 4_096;

/// The objects of one kind.
#[derive(Default)]
pub(crate) struct Collection {
    /// Each with its text.
    objects: BTreeMap<String, (Value, String)>,
    /// Watch events, by resource version.
    pub(crate) history: VecDeque<(u64, Bytes)>,
    /// The newest change that has left the history.
    pub(crate) forgotten: u64,
    pub(crate) changed: Arc<Notify>,
}

/// What Kubernetes' own controllers are told.
pub(crate) enum Change {
    Pod(PodChange),
    /// The object with this key has come, changed or gone.
    Other(Kind, String),
}

/// All that the API server holds.
pub struct Store {
    collections: [Collection; Kind::Crd as usize + 1],
    pods: Pods,
    pub(crate) version: u64,
    clock: Clock,
    /// Those that Kubernetes' own controllers have yet to see.
    pub(crate) changes: Vec<Change>,
    /// Notified of every change that concerns them.
    pub(crate) wake_controllers: Arc<Notify>,
}

impl Store {
    pub(crate) fn new(clock: Clock) -> Self {
        let (pods, changes, wake_controllers) = Default::default();
        let collections = std::array::from_fn(|_| Collection::default());
        Self { collections, pods, version: 1, clock, changes, wake_controllers }
    }

    pub(crate) fn collection(&self, kind: Kind) -> &Collection {
        &self.collections[kind as usize]
    }

    /// The object with that key or name.
    pub fn get(&self, kind: Kind, key: &str) -> Option<&Value> {
        find(&self.collection(kind).objects, key).map(|(_, (object, _))| object)
    }

    pub(crate) fn text(&self, kind: Kind, key: &str) -> Option<&str> {
        find(&self.collection(kind).objects, key).map(|(_, (_, text))| &**text)
    }

    /// In the order of their names.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> + Clone {
        self.collection(kind).objects.values().map(|(object, _)| object)
    }

    pub(crate) fn count(&self, kind: Kind) -> usize {
        self.collection(kind).objects.len()
    }

    pub(crate) fn pod(&self, key: &str) -> Option<&Arc<PodSummary>> {
        self.pods.all.get(key)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &PodSummary> + Clone {
        self.pods.all.values().map(AsRef::as_ref)
    }

    pub(crate) fn pods_on(&self, node: &str) -> impl Iterator<Item = &PodSummary> + Clone {
        self.pods.by_node.of(node)
    }

    pub(crate) fn unbound_pods(&self) -> impl Iterator<Item = &PodSummary> + Clone {
        self.pods_on("")
    }

    /// Those of the workload with this key.
    pub(crate) fn pods_of(&self, workload: &str) -> impl Iterator<Item = &PodSummary> + Clone {
        self.pods.by_owner.of(workload)
    }

    pub(crate) fn names(&self, kind: Kind, is_wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        self.all(kind).filter(|object| is_wanted(object)).map(|object| object.name().to_owned()).collect()
    }

    /// Adds an object, unless its name is taken.
    pub fn create(&mut self, kind: Kind, mut object: Value) -> Option<&str> {
        let metadata = &mut object["metadata"];
        metadata["uid"] = format!("uid-{}", self.version + 1).into();
        metadata["creationTimestamp"] = stamp(self.clock.now());
        metadata["generation"] = 1.into();
        self.restore(kind, object)
    }

    /// The same, with the UID, the age and the generation that it has.
    pub fn restore(&mut self, kind: Kind, mut object: Value) -> Option<&str> {
        let key = object.key();
        if self.collection(kind).objects.contains_key(&key) {
            return None;
        }
        let text = self.announce(kind, "ADDED", &key, &mut object);
        Some(&self.collections[kind as usize].objects.entry(key).or_insert((object, text)).1)
    }

    pub(crate) fn update(&mut self, kind: Kind, key: &str, change: impl FnOnce(&mut Value)) -> Option<String> {
        let mut object = self.get(kind, key)?.clone();
        change(&mut object);
        self.replace(kind, object)
    }

    /// A write to a pod's binding or status that is known to change it, and so needs no copy to compare with.
    pub(crate) fn change_pod(&mut self, key: &str, change: impl FnOnce(&mut Value)) {
        if let Some((key, (mut pod, _))) = self.collections[Kind::Pod as usize].objects.remove_entry(key) {
            change(&mut pod);
            let text = self.announce(Kind::Pod, "MODIFIED", &key, &mut pod);
            self.collections[Kind::Pod as usize].objects.insert(key, (pod, text));
        }
    }

    /// Stores a changed object, which goes if nothing is left to hold it, and returns its text. No change makes no version.
    pub(crate) fn replace(&mut self, kind: Kind, mut object: Value) -> Option<String> {
        let key = object.key();
        let (before, text) = self.collection(kind).objects.get(&key)?;
        if object == *before {
            return Some(text.clone());
        }
        let is_stopping = object["metadata"]["deletionGracePeriodSeconds"].as_u64().is_some_and(|grace| grace > 0);
        if object.is_deleting() && object.finalizers().is_empty() && !is_stopping {
            self.remove(kind, &key);
            return Some(object.to_string());
        }
        if object.is_deleting() != before.is_deleting() || object["spec"] != before["spec"] {
            object["metadata"]["generation"] = (before["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
        }
        let text = self.announce(kind, "MODIFIED", &key, &mut object);
        self.collections[kind as usize].objects.insert(key, (object, text.clone()));
        Some(text)
    }

    /// Deletes as a client does: finalizers hold an object, and its kubelet holds a pod for `grace` or its own period.
    pub(crate) fn delete(&mut self, kind: Kind, key: &str, grace: Option<u64>) -> Option<String> {
        let now = self.clock.now();
        self.update(kind, key, |object| {
            let own = object["spec"]["terminationGracePeriodSeconds"].as_u64();
            let grace = grace.or(own).filter(|_| !object.node_name().is_empty()).unwrap_or(0);
            let metadata = &mut object["metadata"];
            if metadata["deletionGracePeriodSeconds"].as_u64().is_none_or(|earlier| grace < earlier) {
                metadata["deletionGracePeriodSeconds"] = grace.into();
                metadata["deletionTimestamp"] = stamp(after(now, Duration::from_secs(grace)));
            }
        })
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &str) {
        let objects = &mut self.collections[kind as usize].objects;
        let key = find(objects, key).map(|(key, _)| key.clone());
        if let Some((key, (mut object, _))) = key.and_then(|key| objects.remove_entry(&key)) {
            self.announce(kind, "DELETED", &key, &mut object);
        }
    }

    fn announce(&mut self, kind: Kind, change: &str, key: &str, object: &mut Value) -> String {
        self.changes.push(match kind {
            Kind::Pod => Change::Pod(self.pods.put(key, (change != "DELETED").then_some(object))),
            _ => Change::Other(kind, key.into()),
        });
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let (collection, text) =
            (&mut self.collections[kind as usize], serde_json::to_string(object).unwrap_or_default());
        let event = ["{\"type\":\"", change, "\",\"object\":", &text, "}\n"].concat();
        collection.history.push_back((self.version, event.into()));
        if let Some((version, _)) =
            (collection.history.len() > HISTORY).then(|| collection.history.pop_front()).flatten()
        {
            collection.forgotten = version;
        }
        collection.changed.notify_waiters();
        if !(kind.steers_controller() || kind == Kind::Claim) || change != "MODIFIED" {
            self.wake_controllers.notify_one();
        }
        text
    }
}
