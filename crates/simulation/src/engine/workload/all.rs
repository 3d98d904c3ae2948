//! A cluster's workloads, and which of them have changed.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::Workload;
use crate::engine::object::find;
use crate::engine::store::PodSummary;

/// By key. A name alone finds one in whichever namespace.
#[derive(Clone, Default)]
pub struct Workloads {
    pub(crate) by_key: BTreeMap<String, Workload>,
    /// Those whose objects have yet to be written.
    pub(crate) edited: BTreeSet<String>,
    /// Those whose pods and objects have yet to be deleted.
    pub(crate) removed: Vec<Workload>,
}

impl Workloads {
    /// The one with this key or name.
    pub fn get(&self, key: &str) -> Option<&Workload> {
        find(&self.by_key, key).map(|(_, workload)| workload)
    }

    /// In the order of their names, with the ReplicaSets and the Jobs that others have made.
    pub fn iter(&self) -> impl Iterator<Item = &Workload> {
        self.by_key.values()
    }

    /// What a user would call a pod's workload: its Deployment, if it has one.
    pub(crate) fn top_of(&self, pod: &PodSummary) -> Option<&Workload> {
        let own = self.by_key.get(&pod.owner)?;
        own.parent.as_ref().and_then(|parent| self.by_key.get(parent)).or(Some(own))
    }

    /// Adds one, or takes the place of that with its key.
    pub fn push(&mut self, workload: Workload) {
        let key = workload.key();
        if let Some(parent) = workload.parent.as_ref().and_then(|parent| self.by_key.get_mut(parent)) {
            parent.status.children.push(key.clone());
        }
        self.edited.insert(key.clone());
        self.by_key.insert(key, workload);
    }

    /// For a change that leaves its key as it is.
    pub fn edit(&mut self, key: &str) -> Option<&mut Workload> {
        let key = find(&self.by_key, key)?.0.clone();
        self.edited.insert(key.clone());
        self.by_key.get_mut(&key)
    }

    /// Its children go with it.
    pub fn remove(&mut self, key: &str) {
        let key = find(&self.by_key, key).map(|(key, _)| key.clone());
        let Some((key, workload)) = key.and_then(|key| self.by_key.remove_entry(&key)) else { return };
        if let Some(parent) = workload.parent.as_ref().and_then(|parent| self.by_key.get_mut(parent)) {
            parent.status.children.retain(|child| *child != key);
        }
        workload.status.children.iter().for_each(|child| self.remove(child));
        self.removed.push(workload);
    }
}
