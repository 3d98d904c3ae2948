//! What has been read.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use tenon_api::{NodeClaim, NodeClass, NodePool};

use crate::error::Warnings;
use crate::not_counted::{Autoscaled, NotCounted};
use crate::objects::Objects;
use crate::trim;

pub(crate) type AnyNodeClass = Box<dyn Any + Send + Sync>;

/// The objects of some files, as if they had been applied to an empty cluster in order.
pub struct Manifests {
    /// The objects, with each workload's pods.
    pub cluster: tenon_cluster::Cluster,
    /// The NodeClasses by kind and name.
    pub(crate) node_classes: BTreeMap<(&'static str, String), AnyNodeClass>,
    /// The first version of each of those that is given again, and whether that is a snapshot's.
    pub(crate) replaced_node_classes: BTreeMap<(&'static str, String), (AnyNodeClass, bool)>,
    /// The NodePools by name.
    pub pools: BTreeMap<String, NodePool>,
    /// The first version of each NodePool that is given again.
    pub replaced_pools: BTreeMap<String, NodePool>,
    /// The NodeClaims by name.
    pub claims: BTreeMap<String, NodeClaim>,
    /// What each workload asks for, by kind, namespace and name.
    pub wanted: BTreeMap<(&'static str, String, String), WantedPods>,
    /// The zones that Nodes are in, each with the `topology.` labels that those Nodes have.
    pub zones: BTreeMap<String, BTreeMap<String, String>>,
    /// When the snapshot was taken, if there is one.
    pub taken_at: Option<jiff::Timestamp>,
    /// A snapshot's catalogs, by the name of their NodeClass. One without a name serves every pool.
    pub catalogs: BTreeMap<Option<String>, Arc<tenon_model::Catalog>>,
    /// The objects that may stand for pods or nodes, and were left out.
    pub not_counted: BTreeSet<NotCounted>,
    /// The workloads that an autoscaler may give more pods.
    pub autoscaled: Vec<Autoscaled>,
    /// Whether there are Nodes, and something that may differ from what they were launched for.
    pub may_have_edits: bool,
    /// With [`Options::keeps_objects`](crate::Options::keeps_objects).
    pub objects: Objects,
    /// What looks wrong.
    pub warnings: Warnings,
}

/// The pods that a workload asks for.
#[derive(Debug, Default)]
pub struct WantedPods {
    /// How many it wants at once.
    pub count: u64,
    /// The names of those that the input lacks, and that have been made from its template. They have no owner.
    pub made: Vec<String>,
}

/// A NodeClass that is given more than once.
pub struct EditedNodeClass<'a, C> {
    /// Its first version.
    pub before: &'a C,
    /// Its last.
    pub after: &'a C,
    /// If the first is a snapshot's, the last with no more fields than a snapshot keeps.
    pub after_as_in_snapshot: Option<C>,
}

impl Manifests {
    pub(crate) fn empty() -> Self {
        Self {
            cluster: tenon_cluster::Cluster::new(tenon_cluster::Source::Files),
            node_classes: BTreeMap::new(),
            replaced_node_classes: BTreeMap::new(),
            pools: BTreeMap::new(),
            replaced_pools: BTreeMap::new(),
            claims: BTreeMap::new(),
            wanted: BTreeMap::new(),
            zones: BTreeMap::new(),
            taken_at: None,
            catalogs: BTreeMap::new(),
            not_counted: BTreeSet::new(),
            autoscaled: Vec::new(),
            may_have_edits: false,
            objects: Objects::default(),
            warnings: Warnings::default(),
        }
    }

    /// From now on only further files count as edits.
    pub fn forget_edits(&mut self) {
        self.replaced_node_classes.clear();
        self.replaced_pools.clear();
    }

    /// Those of one of the kinds that were asked for, by name.
    pub fn edited_node_classes<C: NodeClass + Serialize>(&self) -> BTreeMap<&str, EditedNodeClass<'_, C>> {
        let trimmed = |class: &C| {
            let (mut json, mut mask) = (serde_json::to_value(class).ok()?, trim::node_class::<C>());
            mask["metadata"] = true.into();
            trim::apply(&mask, &mut json);
            serde_json::from_value(json).ok()
        };
        let edits = self.replaced_node_classes.iter().filter_map(|(key, (before, is_live))| {
            let (before, after) = (before.downcast_ref()?, self.node_classes.get(key)?.downcast_ref()?);
            Some((
                &*key.1,
                EditedNodeClass { before, after, after_as_in_snapshot: trimmed(after).filter(|_| *is_live) },
            ))
        });
        edits.collect()
    }

    /// The NodeClasses of one of the kinds that were asked for, by name. All are valid.
    pub fn node_classes<C: NodeClass>(&self) -> BTreeMap<&str, &C> {
        self.node_classes.iter().filter_map(|((_, name), class)| Some((&**name, class.downcast_ref()?))).collect()
    }
}
