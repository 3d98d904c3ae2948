//! One allocation for each distinct text, pod shape and profile.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use tenon_model::{Labels, PodProfile, PodShape, Resources, Text};

use crate::workload::{OwnerMetrics, Workload};

/// A sweep visits every entry, so one runs for every so many entries' worth of changes.
const ENTRIES_PER_CHANGE: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Interner {
    texts: HashSet<Text>,
    shapes: HashSet<Arc<PodShape>>,
    profiles: HashSet<Arc<PodProfile>>,
    owner_metrics: HashSet<Arc<OwnerMetrics>>,
    workloads: HashSet<Arc<Workload>>,
    changes_since_sweep: usize,
}

impl Interner {
    pub(crate) fn text(&mut self, text: &str) -> Text {
        if let Some(known) = self.texts.get(text) {
            return known.clone();
        }
        let text = Text::from(text);
        self.texts.insert(text.clone());
        text
    }

    pub(crate) fn labels(&mut self, labels: Option<&BTreeMap<String, String>>) -> Labels {
        labels.into_iter().flatten().map(|(key, value)| (self.text(key), self.text(value))).collect()
    }

    pub(crate) fn resources(&mut self, resources: &Resources) -> Resources {
        resources.iter().map(|(name, amount)| (self.text(name), amount)).collect()
    }

    pub(crate) fn shape(&mut self, shape: PodShape) -> Arc<PodShape> {
        share(&mut self.shapes, shape)
    }

    pub(crate) fn profile(&mut self, profile: PodProfile) -> Arc<PodProfile> {
        share(&mut self.profiles, profile)
    }

    pub(crate) fn owner_metrics(&mut self, owner_metrics: OwnerMetrics) -> Arc<OwnerMetrics> {
        share(&mut self.owner_metrics, owner_metrics)
    }

    pub(crate) fn workload(&mut self, workload: Workload) -> Arc<Workload> {
        share(&mut self.workloads, workload)
    }

    /// Whether any pod or template asks for the resource, or did until lately.
    pub(crate) fn is_requested(&self, resource: &str) -> bool {
        self.shapes.iter().any(|shape| shape.requests.stated(resource).is_some())
    }

    /// Notes that an object has changed or gone, and now and then frees what nothing uses.
    pub(crate) fn note_change(&mut self) {
        self.changes_since_sweep += 1;
        let entries = self.texts.len()
            + self.shapes.len()
            + self.profiles.len()
            + self.owner_metrics.len()
            + self.workloads.len();
        if self.changes_since_sweep * ENTRIES_PER_CHANGE >= entries {
            self.sweep();
        }
    }

    /// Profiles go first, since they hold shapes and texts.
    pub(crate) fn sweep(&mut self) {
        self.changes_since_sweep = 0;
        drop_unused(&mut self.profiles);
        drop_unused(&mut self.shapes);
        drop_unused(&mut self.owner_metrics);
        drop_unused(&mut self.workloads);
        drop_unused(&mut self.texts);
    }
}

fn share<T: Hash + Eq>(known: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    if let Some(shared) = known.get(&value) {
        return shared.clone();
    }
    let shared = Arc::new(value);
    known.insert(shared.clone());
    shared
}

fn drop_unused<T: Hash + Eq + ?Sized>(known: &mut HashSet<Arc<T>>) {
    known.retain(|value| Arc::strong_count(value) > 1);
    // The next sweep's cost goes by capacity.
    known.shrink_to(known.len() * 2);
}
