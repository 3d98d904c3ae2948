//! The state of one pass over a snapshot, which every stage reads.

use std::cmp::Reverse;

use tenon_model::{Effect, PodShape, Settings, Snapshot, Taint, keys};
use tenon_pricing::bill::Fleet;

use crate::best_single_node::BestSingleNodes;
use crate::class::{Class, classify, sizes_together};
use crate::existing::ExistingNodes;
use crate::limits::Limits;
use crate::offerings::{Launchable, LaunchableSource};
use crate::progress::Progress;
use crate::quotas::Quotas;
use crate::relaxation::{RelaxationStep, relaxation};
use crate::topology::Topology;
use crate::vector::{Dimension, Dimensions, Vector};

/// All that is worked out once for a snapshot.
pub(crate) struct Pass<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) settings: &'a Settings,
    pub(crate) progress: &'a Progress,
    pub(crate) launchable: Launchable,
    pub(crate) limits: &'a Limits,
    pub(crate) quotas: Quotas,
    /// The nodes that stay, if there are commitments.
    pub(crate) fleet: Option<Fleet>,
    pub(crate) best_nodes: BestSingleNodes,
    pub(crate) topology: Topology,
    pub(crate) existing: ExistingNodes<'a>,
    pub(crate) classes: Vec<Class<'a>>,
    /// For each class.
    pub(crate) sizes: Vec<Vector>,
    /// For a class with a shared volume that attaches to one node, the sum over all the pending pods that share it.
    pub(crate) sizes_together: Vec<Option<Vector>>,
    pub(crate) relaxations: Vec<Vec<RelaxationStep<'a>>>,
    /// The classes in the order in which they are placed.
    pub(crate) order: Vec<usize>,
}

impl<'a> Pass<'a> {
    /// Commitments are applied to `fleet`, or without one to the snapshot's nodes.
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        settings: &'a Settings,
        source: LaunchableSource<'a>,
        existing: ExistingNodes<'a>,
        fleet: Option<&Fleet>,
        progress: &'a Progress,
    ) -> Self {
        let classes = classify(snapshot);

        // Only a resource that some node or instance type has gets a dimension, since there are few of those.
        let is_stated = |dimension: &Dimension| {
            source.catalog_indexes.iter().any(|catalog_index| catalog_index.states(dimension))
                || snapshot.nodes.iter().any(|node| match dimension {
                    Dimension::Resource(name) => node.allocatable.stated(name).is_some(),
                    Dimension::Attachments(driver) => node.volume_limits.contains_key(driver),
                })
        };
        let dimensions = Dimensions::new(classes.iter().map(|class| class.sample), is_stated);
        let sizes: Vec<_> = classes.iter().map(|class| dimensions.size(class.sample, &class.shared_volumes)).collect();
        let shapes: Vec<&PodShape> = classes.iter().map(Class::shape).collect();

        // Offerings come before topology, which needs the domains that pools can launch in.
        let limits = source.limits;
        let quotas = Quotas::new(snapshot, limits, source.catalog_indexes);
        let mut launchable = source.launchable(snapshot, settings, &classes, dimensions);

        // Without any soft taint, the steps that ignore them would only repeat the others.
        let mut taints =
            snapshot.pools.iter().map(|pool| &pool.taints).chain(snapshot.nodes.iter().map(|node| &node.taints));
        let has_soft_taints =
            taints.any(|taints| taints.iter().any(|taint: &Taint| taint.effect == Effect::PreferNoSchedule));
        let fleet =
            (!snapshot.commitments.is_empty()).then(|| fleet.cloned().unwrap_or_else(|| Fleet::staying(snapshot)));
        let mut pass = Self {
            snapshot,
            settings,
            progress,
            limits,
            quotas,
            best_nodes: BestSingleNodes::new(fleet.as_ref()),
            fleet,
            topology: Topology::new(snapshot, &classes, &mut launchable, settings.preferences, progress),
            existing,
            relaxations: shapes.iter().map(|shape| relaxation(shape, settings.preferences, has_soft_taints)).collect(),
            order: Vec::new(),
            sizes_together: sizes_together(&classes, &sizes),
            launchable,
            classes,
            sizes,
        };
        pass.order = pass.ordered();
        pass
    }

    /// All that is worth keeping for the next pass.
    pub(crate) fn into_launchable(self) -> Launchable {
        self.launchable
    }

    /// By priority. Then pods with pod affinity come after the rest, pods with few zones or free volumes before
    /// those with many, and large pods before small. A pod that shares several claims comes before those that it ties
    /// together.
    fn ordered(&mut self) -> Vec<usize> {
        let zones = self.launchable.domains(&keys::ZONE.into());
        let mut order: Vec<usize> = (0..self.classes.len()).collect();
        order.sort_by_cached_key(|&index| {
            let (class, launchable) = (&self.classes[index], &mut self.launchable);
            let offerings = self.relaxations[index].last().map(|step| step.offerings(class, launchable));
            let is_open = |zone| offerings.is_some_and(|offerings| !launchable.sets.and(offerings, zone).is_empty());
            let open_zones = zones.iter().map(|(_, zone)| *zone).map(is_open).filter(|is_open| *is_open).count();
            let shape = class.shape();
            let has_affinity = !(shape.affinities.is_empty() && shape.preferred_affinities.is_empty());
            let suits_any_node = shape.node_selector.is_empty() && shape.node_terms.is_empty();
            let free_volumes = class.volumes().filter_map(|volume| Some(volume.free_volumes.as_ref()?.count())).min();
            (
                Reverse(shape.priority),
                has_affinity,
                Reverse(class.shared_volumes.len()),
                (open_zones, free_volumes.unwrap_or(usize::MAX), free_volumes.is_some() && suits_any_node),
                Reverse(self.sizes[index].0[0]),
                Reverse(self.sizes[index].0[1]),
            )
        });
        order
    }
}
