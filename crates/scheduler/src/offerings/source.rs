//! Builds the launchable nodes of a snapshot, or reuses those of the pass before.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Daemon, Labels, Settings, Snapshot, Text};

use super::catalog_index::CatalogIndex;
use super::labelling;
use super::launchable::{Cache, DaemonGroup, Launchable, NodeTemplate, TemplateGroup};
use super::options::Pricing;
use super::sets::{OfferingBits, OfferingSet, OfferingSets};
use crate::class::Class;
use crate::collections::FxIndexSet;
use crate::limits::Limits;
use crate::node_match::SoftTaints;
use crate::vector::{Dimensions, MEMORY, Vector};

/// The part of an estimated memory that is left unplanned.
const ESTIMATE_MARGIN: i64 = 100;

/// A `Launchable` that remembers more sets than this is made afresh, so that it does not grow for ever.
const MOST_REMEMBERED: usize = 2048;

/// Where a pass gets its `Launchable` from.
pub(crate) struct LaunchableSource<'a> {
    /// One for each catalog of the snapshot.
    pub(crate) catalog_indexes: &'a [Arc<CatalogIndex>],
    pub(crate) pricing: Pricing,
    pub(crate) limits: &'a Limits,
    /// That of the pass before, under the same settings.
    pub(crate) last: Option<Launchable>,
}

impl LaunchableSource<'_> {
    pub(crate) fn launchable(
        mut self,
        snapshot: &Snapshot,
        settings: &Settings,
        classes: &[Class],
        dimensions: Dimensions,
    ) -> Launchable {
        let label_sets: Vec<_> = snapshot.pools.iter().map(|pool| labelling::label_sets(pool, classes)).collect();
        let is_reusable = |launchable: &Launchable| {
            let same_catalogs =
                launchable.pools.iter().zip(&snapshot.pools).all(|(a, b)| Arc::ptr_eq(&a.catalog, &b.catalog));
            same_catalogs
                && launchable.sets.len() + launchable.cache.meeting.len() + launchable.cache.domains.len()
                    < MOST_REMEMBERED
                && launchable.cache.tolerated.iter().all(|known| known.len() < MOST_REMEMBERED)
                && (&launchable.pools, &launchable.daemons) == (&snapshot.pools, &snapshot.daemons)
                && launchable.commitments == snapshot.commitments
                && launchable.limits == self.limits.all
                && (&launchable.dimensions, &launchable.label_sets) == (&dimensions, &label_sets)
        };
        self.last
            .take()
            .filter(is_reusable)
            .unwrap_or_else(|| Launchable::new(snapshot, settings, &self, label_sets, dimensions))
    }
}

impl Launchable {
    fn new(
        snapshot: &Snapshot,
        settings: &Settings,
        source: &LaunchableSource,
        label_sets: Vec<Vec<Labels>>,
        dimensions: Dimensions,
    ) -> Self {
        let LaunchableSource { catalog_indexes, pricing, .. } = *source;
        let mut launchable = Self {
            pools: snapshot.pools.clone(),
            templates: Vec::new(),
            sets: OfferingSets::default(),
            everything: OfferingSet::EMPTY,
            daemon_offerings: Vec::new(),
            settings: settings.clone(),
            catalog_indexes: catalog_indexes.to_vec(),
            allocatable: catalog_indexes
                .iter()
                .map(|catalog_index| allocatable(catalog_index, &dimensions, pricing))
                .collect(),
            pricing,
            dimensions,
            groups: FxIndexSet::default(),
            cache: Cache::default(),
            daemons: snapshot.daemons.clone(),
            commitments: snapshot.commitments.clone(),
            limits: source.limits.all.clone(),
            label_sets,
        };

        // A pool whose requirements allow nothing gets no template, which is how the plan knows that it is empty.
        for (index, pool) in snapshot.pools.iter().enumerate() {
            let Ok((catalog_index, bits)) = launchable.allowed_by(pool) else { continue };
            let template = |labels| NodeTemplate {
                pool: index,
                labels,
                bits,
                catalog_index,
                group: 0,
                daemons: Vec::new(),
                limits: Vec::new(),
            };
            launchable.templates.extend(launchable.label_sets[index].iter().cloned().map(template));
        }
        launchable.everything = launchable.of_templates(|_, _| true);
        launchable.attach_limits();

        // Daemons choose nodes as pods do, so they need the templates.
        let mut runs = vec![Vec::new(); launchable.templates.len()];
        for (daemon, Daemon { profile, .. }) in snapshot.daemons.iter().enumerate() {
            let selected = launchable.selected_by(&profile.shape);
            let tolerated = launchable.tolerated_by(&profile.shape.tolerations, SoftTaints::Ignore);
            let offerings = launchable.sets.and(selected, tolerated);
            launchable.sets.parts(offerings).iter().for_each(|part| runs[part.template].push((daemon, part.bits)));
            launchable.daemon_offerings.push(offerings);
        }

        // Groups come last, since they depend on where each daemon runs.
        for (template, runs) in runs.iter().enumerate() {
            let group = launchable.group_of(template, runs);
            launchable.templates[template].group = launchable.groups.insert_full(group).0;
        }
        launchable
    }

    /// Also lists the template's daemons. `runs` has those that run on some of its offerings, and on which.
    fn group_of(&mut self, index: usize, runs: &[(usize, OfferingBits)]) -> TemplateGroup {
        let NodeTemplate { pool, catalog_index, bits, .. } = self.templates[index];
        let mut daemon_groups = Vec::new();
        for piece in self.sets.partition(bits, runs.iter().map(|(_, bits)| *bits)) {
            let running = runs.iter().filter(|(_, bits)| self.sets.both(piece, *bits) == piece);
            let running: Vec<usize> = running.map(|(daemon, _)| *daemon).collect();
            let load = |&at: &usize| self.dimensions.load(&self.daemons[at].profile.shape.requests, &BTreeMap::new());
            let overhead = running.iter().map(load).fold(Vector::default(), |sum, load| sum.plus(&load));
            daemon_groups.push(DaemonGroup { bits: piece, overhead });
            self.templates[index].daemons.push(running);
        }
        let (pool, labels) = (&self.pools[pool], &self.templates[index].labels);
        let own = |key: &Text| (!pool.catalog.decides(key)).then(|| usize::from(labels.get(key).is_some()));
        TemplateGroup {
            catalog_index,
            bits,
            daemon_groups,
            min_values: pool
                .min_values
                .iter()
                .map(|minimum| (minimum.key.clone(), minimum.count, own(&minimum.key)))
                .collect(),
            limited: self.binding_limits(index).map(|limit| (limit.measure.clone(), limit.selected)).collect(),
        }
    }
}

fn allocatable(catalog_index: &CatalogIndex, dimensions: &Dimensions, pricing: Pricing) -> Vec<Vector> {
    let types = catalog_index.catalog.instance_types().iter();
    let rooms = types.map(|instance_type| {
        let mut room = dimensions.room(&instance_type.allocatable, &instance_type.volume_limits);
        if instance_type.memory_is_estimated && pricing == Pricing::WithMargins {
            room.0[MEMORY] -= room.0[MEMORY] / ESTIMATE_MARGIN;
        }
        room
    });
    rooms.collect()
}
