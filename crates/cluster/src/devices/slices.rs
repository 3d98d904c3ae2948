//! The ResourceSlices that belong to one node each. Devices that several nodes can reach are not modelled.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::resource::v1::{self as resource, ResourceSlice};
use tenon_model::{Device, Text};

use crate::convert::{FieldErrors, each, items, stated};
use crate::groups::Groups;
use crate::intern::Interner;
use crate::table::{Key, Table};

/// Names a pool of devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PoolId {
    pub(crate) driver: Text,
    pub(super) name: Text,
}

#[derive(Debug, PartialEq)]
pub(crate) struct SliceRecord {
    node: Text,
    pub(crate) pool: PoolId,
    generation: i64,
    slices_in_pool: i64,
    pub(crate) devices: Vec<PublishedDevice>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct PublishedDevice {
    pub(super) name: Text,
    pub(crate) device: Arc<Device>,
    pub(super) is_tainted: bool,
}

impl SliceRecord {
    pub(crate) fn read(slice: &ResourceSlice, interner: &mut Interner, errors: &mut FieldErrors) -> Option<Self> {
        let spec = &slice.spec;
        let node = interner.text(stated(&spec.node_name)?);
        let read = |stated: &resource::Device| {
            Ok(PublishedDevice {
                name: interner.text(&stated.name),
                device: Arc::new(tenon_api::devices::of_slice(&spec.driver, stated)?),
                is_tainted: items(&stated.taints).iter().any(|it| ["NoSchedule", "NoExecute"].contains(&&*it.effect)),
            })
        };
        let devices = errors.salvage("spec.devices", each(items(&spec.devices), read));
        let has_driver = errors.salvage("spec", tenon_api::devices::check_driver(&spec.driver).map(|()| true));
        let pool = PoolId { driver: interner.text(&spec.driver), name: interner.text(&spec.pool.name) };
        let (generation, slices_in_pool) = (spec.pool.generation, spec.pool.resource_slice_count);
        has_driver.then_some(Self { node, pool, generation, slices_in_pool, devices })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Slices {
    pub(crate) table: Table<Arc<SliceRecord>>,
    /// Each with when it was last seen to change.
    by_node: Groups<Text, Text, (Arc<SliceRecord>, Timestamp)>,
    by_pool: Groups<PoolId, Text, Arc<SliceRecord>>,
    /// Grows with each change.
    pub(super) revision: u64,
}

impl Slices {
    /// Sets or removes a slice, and returns the nodes whose devices may have changed.
    pub(crate) fn put(&mut self, key: &Key, record: Option<SliceRecord>, now: Timestamp) -> Vec<Text> {
        let new = record.map(Arc::new);
        let Some(changed) = self.table.put(key, new.clone()) else { return Vec::new() };
        self.revision += 1;
        if let Some(old) = &changed.old {
            self.by_node.remove(&old.node, &key.name);
            self.by_pool.remove(&old.pool, &key.name);
        }
        if let Some(new) = &new {
            self.by_node.insert(new.node.clone(), key.name.clone(), (new.clone(), now));
            self.by_pool.insert(new.pool.clone(), key.name.clone(), new.clone());
        }
        let versions = changed.old.iter().chain(&new);
        versions.flat_map(|slice| self.nodes_of(&slice.pool).chain([slice.node.clone()])).collect()
    }

    pub(super) fn nodes_of(&self, pool: &PoolId) -> impl Iterator<Item = Text> {
        self.by_pool.of(pool).map(|slice| slice.node.clone())
    }

    /// The node's slices that count: those of each pool's newest generation, once that is complete.
    pub(crate) fn on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a SliceRecord> + use<'a> {
        self.by_node.of(node).map(|(slice, _)| &**slice).filter(|slice| {
            let generations = || self.by_pool.of(&slice.pool).map(|other| other.generation);
            let present = generations().filter(|generation| *generation == slice.generation).count();
            generations().max() == Some(slice.generation) && present as i64 >= slice.slices_in_pool
        })
    }

    pub(crate) fn has_driver(&self, node: &str, driver: &str) -> bool {
        self.on(node).any(|slice| *slice.pool.driver == *driver)
    }

    pub(super) fn devices_on(&self, node: &str) -> Vec<Arc<Device>> {
        self.on(node).flat_map(|slice| &slice.devices).map(|published| published.device.clone()).collect()
    }

    /// When the last of the node's slices came or changed.
    pub(crate) fn changed_at(&self, node: &str) -> Option<Timestamp> {
        self.by_node.of(node).map(|(_, at)| *at).max()
    }
}
