//! Which devices a pool's next node of a type will publish: what such a node has published, or else what the catalog says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenon_model::{Device, InstanceType, Text, keys};

use super::resolve::Resolver;
use crate::nodes::StartTimeouts;

/// A node that is no use to its pod goes at once, and without its sample the same type would be launched again.
const SAMPLE_KEPT_FOR: Duration = Duration::from_hours(24);
/// A driver is silent if it has published nothing this long after its Node registered.
const SILENT_AFTER: Duration = Duration::from_mins(10);
const SILENCE_KEPT_FOR: Duration = Duration::from_hours(6);

#[derive(Debug, Default)]
pub(crate) struct Predictions {
    /// By instance type, and then by pool. The pool's name is empty for nodes that have none.
    samples: BTreeMap<Text, BTreeMap<Text, Sample>>,
    /// By pool and driver, a node that was launched for the driver and never published, and when that was last seen.
    silences: BTreeMap<(Text, Text), (Text, Timestamp)>,
    /// Grows whenever a prediction changes.
    pub(super) revision: u64,
}

#[derive(Debug)]
struct Sample {
    node: Text,
    devices: Vec<Arc<Device>>,
    seen_at: Timestamp,
}

fn has_passed(span: Duration, start: Timestamp, now: Timestamp) -> bool {
    start.checked_add(span).is_ok_and(|end| end <= now)
}

impl Predictions {
    pub(super) fn update(&mut self, resolver: Resolver<'_>, timeouts: StartTimeouts, now: Timestamp) {
        let Resolver { devices, nodes, .. } = resolver;
        let (mut fullest, mut heard) = (BTreeMap::<(&Text, Text), (usize, bool, &Text)>::new(), BTreeSet::new());
        let silent_before: Vec<_> = self.silences.keys().cloned().collect();
        for (name, node) in nodes.records.iter() {
            let (pair, mut count) = (nodes.pair(node), 0);
            let pool = pair.pool().cloned().unwrap_or_default();
            for slice in devices.slices.on(name) {
                count += slice.devices.len();
                heard.insert((pool.clone(), slice.pool.driver.clone()));
            }
            // The node with most devices stands for its type, since one may have lost some. A tie changes nothing.
            if let Some(instance_type) = node.labels.get(keys::INSTANCE_TYPE).filter(|_| count > 0) {
                let known = self.samples.get(instance_type).and_then(|by_pool| by_pool.get(&pool));
                let own = (count, known.is_some_and(|sample| sample.node == *name), name);
                fullest.entry((instance_type, pool.clone())).and_modify(|best| *best = own.max(*best)).or_insert(own);
            }
            let patience = SILENT_AFTER.min(timeouts.initialization / 2);
            let late = pair.claim.filter(|it| it.registered_at.is_some_and(|at| has_passed(patience, at, now)));
            for driver in late.filter(|_| !pair.is_initialized()).into_iter().flat_map(|it| &it.requested_drivers) {
                self.silences.insert((pool.clone(), driver.clone()), (name.clone(), now));
            }
        }
        self.silences.retain(|key, (_, seen_at)| !heard.contains(key) && !has_passed(SILENCE_KEPT_FOR, *seen_at, now));
        let mut has_changed = !self.silences.keys().eq(&silent_before);

        for ((instance_type, pool), (.., node)) in fullest {
            let sample = Sample { node: node.clone(), devices: devices.slices.devices_on(node), seen_at: now };
            let by_pool = self.samples.entry(instance_type.clone()).or_default();
            has_changed |= by_pool.get(&pool).is_none_or(|known| known.devices != sample.devices);
            by_pool.insert(pool, sample);
        }
        self.samples.retain(|_, by_pool| {
            let lapsed = by_pool.extract_if(.., |_, sample| has_passed(SAMPLE_KEPT_FOR, sample.seen_at, now));
            has_changed |= lapsed.count() > 0;
            !by_pool.is_empty()
        });
        self.revision += u64::from(has_changed);
    }

    /// To be called when something has changed that may let a driver run.
    pub(crate) fn forget_silences(&mut self) {
        self.revision += u64::from(!std::mem::take(&mut self.silences).is_empty());
    }

    /// The pool's own nodes come before those of other pools. A driver that none of them has is as in the catalog.
    pub(super) fn of(&self, pool: &str, listed: &InstanceType) -> Vec<Arc<Device>> {
        let sample = self.samples.get(&listed.name).and_then(|it| it.get(pool).or(it.values().next()));
        let shown = sample.map_or(&[][..], |sample| &sample.devices);
        let others = listed.devices.iter().filter(|device| shown.iter().all(|it| it.driver != device.driver));
        shown.iter().chain(others).cloned().collect()
    }

    /// The node that has shown that the driver does not run in the pool, if one has.
    pub(super) fn silent_node(&self, pool: &Text, driver: &Text) -> Option<&Text> {
        self.silences.get(&(pool.clone(), driver.clone())).map(|(node, _)| node)
    }
}
