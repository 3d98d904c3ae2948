//! The records of `resource.k8s.io`.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::Text;

use super::claims::{DeviceClassRecord, ResourceClaimRecord};
use super::inventory::Inventory;
use super::slices::{PoolId, Slices};
use super::specs::{ClaimSpec, Selectors};
use crate::groups::Groups;
use crate::table::{Key, Table};

#[derive(Debug, Default)]
pub(crate) struct Devices {
    /// Whether the operator has asked that pods with resource claims be planned for.
    pub(crate) is_enabled: bool,
    /// The kinds that cannot be listed.
    pub(crate) unlisted_kinds: BTreeSet<&'static str>,
    pub(crate) selectors: Selectors,
    pub(crate) classes: Table<DeviceClassRecord>,
    pub(crate) templates: Table<Arc<ClaimSpec>>,
    pub(crate) claims: Table<Arc<ResourceClaimRecord>>,
    claims_by_pool: Groups<PoolId, Key, Arc<ResourceClaimRecord>>,
    pub(crate) slices: Slices,
    /// Grows whenever a class, a template or [`Self::is_on`] changes.
    pub(crate) revision: u64,
}

impl Devices {
    /// Whether pods with resource claims are planned for.
    pub(crate) fn is_on(&self) -> bool {
        self.is_enabled && self.unlisted_kinds.is_empty()
    }

    /// Sets or removes a claim. If that is a change, returns the nodes on which it had or has devices.
    pub(crate) fn put_claim(&mut self, key: &Key, record: Option<ResourceClaimRecord>) -> Option<Vec<Text>> {
        let new = record.map(Arc::new);
        let old = self.claims.put(key, new.clone())?.old;
        let pools = |claim: &Option<Arc<ResourceClaimRecord>>| -> Vec<PoolId> {
            let devices = claim.iter().flat_map(|claim| &claim.allocation).flat_map(|allocation| &allocation.devices);
            devices.map(|(pool, _)| pool.clone()).collect()
        };
        let (before, after) = (pools(&old), pools(&new));
        before.iter().for_each(|pool| self.claims_by_pool.remove(pool, key));
        for (pool, claim) in after.iter().zip(new.iter().cycle()) {
            self.claims_by_pool.insert(pool.clone(), key.clone(), claim.clone());
        }
        Some(before.iter().chain(&after).flat_map(|pool| self.slices.nodes_of(pool)).collect())
    }

    /// What a node has published. A device is taken if it is allocated or tainted.
    pub(crate) fn published_on(&self, node: &str) -> Inventory {
        let mut inventory = Inventory::default();
        for slice in self.slices.on(node) {
            let allocations = self.claims_by_pool.of(&slice.pool).flat_map(|claim| &claim.allocation);
            let allocated = allocations.flat_map(|it| &it.devices).filter(|(pool, _)| *pool == slice.pool);
            let allocated: BTreeSet<&Text> = allocated.map(|(_, name)| name).collect();
            for published in &slice.devices {
                inventory.devices.push(published.device.clone());
                inventory.taken.push(published.is_tainted || allocated.contains(&published.name));
            }
        }
        inventory
    }
}
