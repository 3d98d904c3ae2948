//! The nodes and pools of the last snapshot, kept until something that they were made from changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tenon_model::{Catalog, Node, Pool, Text};

use crate::caps::Charging;

/// A standby takes no snapshots, and must not collect names for ever.
const MAX_CHANGED_VOLUMES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Cache {
    /// By whether there is a Node, and then by name: a claim may have the name of another claim's Node.
    nodes: [BTreeMap<Text, CachedNode>; 2],
    pub(crate) pools: HashMap<Text, Arc<Pool>>,
    /// What the nodes were charged by.
    charging: Charging,
    /// The PersistentVolumes and their claims that have changed since the last snapshot.
    changed_volumes: HashSet<Text>,
}

#[derive(Debug)]
pub(crate) struct CachedNode {
    pub(crate) node: Arc<Node>,
    /// The names of the PersistentVolumes and claims of its pods. A clash of names only costs a rebuild.
    pub(crate) volumes: Vec<Text>,
    pub(crate) catalog: CatalogUse,
    /// When time alone changes it: its planned pods stop being expected, or it stops being new.
    pub(crate) valid_until: Option<Timestamp>,
}

/// Whether a new catalog could change a node.
#[derive(Debug)]
pub(crate) enum CatalogUse {
    Settled,
    MadeWith(Option<Arc<Catalog>>),
}

impl CachedNode {
    pub(crate) fn is_current(&self, now: Timestamp, catalog: impl FnOnce() -> Option<Arc<Catalog>>) -> bool {
        self.valid_until.is_none_or(|end| now < end)
            && match &self.catalog {
                CatalogUse::Settled => true,
                CatalogUse::MadeWith(used) => used.as_ref().map(Arc::as_ptr) == catalog().as_ref().map(Arc::as_ptr),
            }
    }
}

impl Cache {
    pub(crate) fn nodes(&mut self, has_node: bool) -> &mut BTreeMap<Text, CachedNode> {
        &mut self.nodes[usize::from(has_node)]
    }

    /// Forgets every node, if they were charged by anything else.
    pub(crate) fn charge_by(&mut self, charging: &Charging) {
        if !self.charging.is_same(charging) {
            (self.nodes, self.charging) = (Default::default(), charging.clone());
        }
    }

    /// Forgets the Node or claim with this name.
    pub(crate) fn forget(&mut self, name: &str) {
        for nodes in &mut self.nodes {
            nodes.remove(name);
        }
    }

    pub(crate) fn forget_nodes(&mut self) {
        self.nodes = Default::default();
    }

    /// Forgets the nodes that are completed from what the pool's other nodes show.
    pub(crate) fn forget_new_nodes_of(&mut self, pool: &Text) {
        for nodes in &mut self.nodes {
            nodes.retain(|_, cached| !cached.node.is_new || cached.node.pool.as_ref() != Some(pool));
        }
    }

    pub(crate) fn volume_changed(&mut self, name: &Text) {
        self.changed_volumes.insert(name.clone());
        if self.changed_volumes.len() > MAX_CHANGED_VOLUMES {
            self.forget_users_of_changed_volumes();
        }
    }

    pub(crate) fn forget_users_of_changed_volumes(&mut self) {
        let changed = std::mem::take(&mut self.changed_volumes);
        if !changed.is_empty() {
            self.nodes(true).retain(|_, cached| !cached.volumes.iter().any(|name| changed.contains(name)));
        }
    }

    pub(crate) fn forget_users_of_volumes(&mut self) {
        self.nodes(true).retain(|_, cached| cached.volumes.is_empty());
    }
}
