//! The pools' templates and offerings, and which of them meet a pod's requirements.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    Commitment, Daemon, Labels, Limit, Measure, PodShape, Pool, Requirement, Requirements, Settings, Text, Toleration,
    keys,
};

use super::catalog_index::CatalogIndex;
use super::labelling;
use super::options::{Coverage, CoveredOption, NodeOption, Pricing, TypeOptions};
use super::sets::{OfferingBits, OfferingSet, OfferingSets, TemplateOfferings};
use crate::collections::FxIndexSet;
use crate::node_match::{SoftTaints, first_untolerated};
use crate::vector::{COMMON, Dimensions, Vector};

/// A pool with one set of its own labels.
#[derive(Debug)]
pub(crate) struct NodeTemplate {
    pub(crate) pool: usize,
    pub(crate) labels: Labels,
    /// What the pool's requirements allow, whether available or not.
    pub(crate) bits: OfferingBits,
    pub(super) catalog_index: usize,
    pub(super) group: usize,
    /// For each of its group's daemon groups, the daemons that run there.
    pub(super) daemons: Vec<Vec<usize>>,
    /// Those that bind come first.
    pub(crate) limits: Vec<TemplateLimit>,
}

/// A limit that selects some of a template's offerings.
#[derive(Clone, Debug)]
pub(crate) struct TemplateLimit {
    /// Its place among the limits of the pass.
    pub(crate) index: usize,
    pub(crate) measure: Measure,
    pub(crate) selected: OfferingBits,
    pub(crate) is_cap: bool,
    pub(crate) binds: bool,
}

/// All that decides the room and cost of a template's offerings. Templates that agree on it share the work.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TemplateGroup {
    pub(super) catalog_index: usize,
    pub(super) bits: OfferingBits,
    pub(super) daemon_groups: Vec<DaemonGroup>,
    /// `minValues`, each with the number of values that the template itself brings if the cloud does not decide them.
    pub(super) min_values: Vec<(Text, usize, Option<usize>)>,
    /// What each binding limit adds up, and over which offerings.
    pub(super) limited: Vec<(Measure, OfferingBits)>,
}

/// Offerings that run the same daemons.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct DaemonGroup {
    pub(super) bits: OfferingBits,
    pub(super) overhead: Vector,
}

/// The offerings on which a label has each of its values, or is missing.
pub(crate) type Domains = Arc<[(Option<Text>, OfferingSet)]>;

/// Every node that the pools could launch, with the answers to earlier questions about them.
#[derive(Debug)]
pub(crate) struct Launchable {
    pub(crate) pools: Vec<Arc<Pool>>,
    pub(crate) templates: Vec<NodeTemplate>,
    pub(crate) sets: OfferingSets,
    pub(crate) dimensions: Dimensions,
    pub(crate) everything: OfferingSet,
    /// Where each of the snapshot's daemons runs.
    pub(crate) daemon_offerings: Vec<OfferingSet>,
    pub(super) settings: Settings,
    pub(super) pricing: Pricing,
    pub(super) catalog_indexes: Vec<Arc<CatalogIndex>>,
    /// The allocatable of each type of each catalog.
    pub(super) allocatable: Vec<Vec<Vector>>,
    pub(super) groups: FxIndexSet<TemplateGroup>,
    pub(super) cache: Cache,
    pub(super) daemons: Vec<Daemon>,
    pub(super) commitments: Vec<Arc<Commitment>>,
    /// Each, and whether it binds.
    pub(super) limits: Vec<(Arc<Limit>, bool)>,
    /// For each pool.
    pub(super) label_sets: Vec<Vec<Labels>>,
}

#[derive(Debug, Default)]
pub(super) struct Cache {
    pub(super) bits: FxHashMap<(usize, Text, Requirement), OfferingBits>,
    pub(super) meeting: FxHashMap<Requirements, OfferingSet>,
    pub(super) tolerated: [FxHashMap<Vec<Toleration>, OfferingSet>; 2],
    plain: Option<OfferingSet>,
    pub(super) domains: FxHashMap<Text, Domains>,
    pub(super) node_options: FxHashMap<(usize, OfferingBits), Arc<[NodeOption]>>,
    pub(super) type_options: FxHashMap<(usize, OfferingBits), Arc<TypeOptions>>,
    /// By catalog.
    pub(super) coverage: FxHashMap<usize, Arc<Coverage>>,
    /// As `node_options`, and by stock.
    pub(super) covered_options: FxHashMap<(usize, OfferingBits, usize), Arc<[CoveredOption]>>,
}

impl Launchable {
    /// The pool's catalog index and the offerings that it allows, or else the key whose requirement removed the last.
    pub(crate) fn allowed_by(&mut self, pool: &Pool) -> Result<(usize, OfferingBits), Option<Text>> {
        let catalog_index = self
            .catalog_indexes
            .iter()
            .position(|catalog_index| Arc::ptr_eq(&catalog_index.catalog, &pool.catalog))
            .ok_or(None)?;
        let mut bits = self.sets.intern(self.catalog_indexes[catalog_index].offerings_where(|_| true));
        if bits == OfferingBits::NONE {
            return Err(None);
        }
        let requirements = pool.requirements.intersect(&Requirements::from_labels(&pool.labels));
        for (key, wanted) in requirements.iter().filter(|(key, _)| pool.catalog.decides(key)) {
            let meeting = self.bits_meeting(catalog_index, key, wanted);
            bits = self.sets.both(bits, meeting);
            if bits == OfferingBits::NONE {
                return Err(Some(key.clone()));
            }
        }
        Ok((catalog_index, bits))
    }

    pub(crate) fn pool(&self, template: usize) -> &Arc<Pool> {
        &self.pools[self.templates[template].pool]
    }

    pub(crate) fn catalog_index(&self, template: usize) -> &Arc<CatalogIndex> {
        &self.catalog_indexes[self.templates[template].catalog_index]
    }

    pub(super) fn group(&self, template: usize) -> &TemplateGroup {
        &self.groups[self.templates[template].group]
    }

    /// With its index.
    fn daemon_group(&self, template: usize, offering_id: usize) -> Option<(usize, &DaemonGroup)> {
        let mut daemon_groups = self.group(template).daemon_groups.iter().enumerate();
        daemon_groups.find(|(_, daemon_group)| self.sets.bitset(daemon_group.bits).contains(offering_id))
    }

    /// The daemons that a node would run, as indexes into the snapshot's.
    pub(crate) fn daemons(&self, template: usize, offering_id: usize) -> &[usize] {
        self.daemon_group(template, offering_id).map_or(&[], |(index, _)| &self.templates[template].daemons[index])
    }

    /// What a node would have left beside its daemons; nothing if it is too small to run them.
    pub(crate) fn room(&self, template: usize, offering_id: usize) -> Vector {
        let allocatable = &self.allocatable[self.templates[template].catalog_index]
            [self.catalog_index(template).type_index(offering_id)];
        match self.daemon_group(template, offering_id) {
            Some((_, daemon_group))
                if (0..COMMON).all(|dimension| daemon_group.overhead.0[dimension] <= allocatable.0[dimension]) =>
            {
                allocatable.minus(&daemon_group.overhead)
            }
            _ => Vector::default(),
        }
    }

    /// The offerings that are neither metal nor accelerated.
    pub(crate) fn plain(&mut self) -> OfferingSet {
        *self.cache.plain.get_or_insert_with(|| {
            let is_plain = |index: &Arc<CatalogIndex>| {
                self.sets.intern(index.offerings_where(|id| index.special_hardware(id).is_none()))
            };
            let of_catalogs: Vec<_> = self.catalog_indexes.iter().map(is_plain).collect();
            let parts = self.templates.iter().enumerate().map(|(template, known)| TemplateOfferings {
                template,
                bits: self.sets.both(known.bits, of_catalogs[known.catalog_index]),
            });
            let parts = parts.collect();
            self.sets.intern_parts(parts)
        })
    }

    /// Those of `offerings` that have at least `wanted` in a dimension, and the least that any of them has.
    pub(crate) fn having(&mut self, offerings: OfferingSet, dimension: usize, wanted: i64) -> (OfferingSet, i64) {
        let (mut parts, mut least) = (self.sets.parts(offerings).to_vec(), i64::MAX);
        for TemplateOfferings { template, bits } in &mut parts {
            let (index, types) =
                (self.catalog_index(*template), &self.allocatable[self.templates[*template].catalog_index]);
            let mut enough = self.sets.bitset(*bits).clone();
            for offering_id in self.sets.bitset(*bits).ones() {
                match types[index.type_index(offering_id)].0[dimension] {
                    amount if amount < wanted => enough.remove(offering_id),
                    amount => least = least.min(amount),
                }
            }
            *bits = self.sets.intern(enough);
        }
        (self.sets.intern_parts(parts), least)
    }

    /// All the offerings of the templates that are picked.
    pub(crate) fn of_templates(&mut self, is_picked: impl Fn(&NodeTemplate, &Pool) -> bool) -> OfferingSet {
        let picked = self.templates.iter().enumerate().filter(|(_, known)| is_picked(known, &self.pools[known.pool]));
        self.sets
            .intern_parts(picked.map(|(template, known)| TemplateOfferings { template, bits: known.bits }).collect())
    }

    /// The offerings of only the first few templates of each pool.
    pub(crate) fn with_few_label_sets(&mut self, offerings: OfferingSet, most: usize) -> OfferingSet {
        let parts = self.sets.parts(offerings);
        if parts.len() <= most {
            return offerings;
        }
        let pool = |part: &TemplateOfferings| self.templates[part.template].pool;
        let of_pools = parts.chunk_by(|a, b| pool(a) == pool(b));
        self.sets.intern_parts(of_pools.flat_map(|parts| parts.iter().take(most)).copied().collect())
    }

    fn bits_meeting(&mut self, catalog_index: usize, key: &Text, wanted: &Requirement) -> OfferingBits {
        *self.cache.bits.entry((catalog_index, key.clone(), wanted.clone())).or_insert_with(|| {
            let column = self.catalog_indexes[catalog_index].column(key);
            self.sets.intern(column.offerings_with(|value| wanted.allows(column.values[value].as_deref())))
        })
    }

    fn cloud_decides(&self, template: usize, key: &str) -> bool {
        keys::implied(key).is_none() && self.catalog_index(template).catalog.decides(key)
    }

    /// The nodes whose labels meet the requirements.
    pub(crate) fn meeting(&mut self, requirements: &Requirements) -> OfferingSet {
        if requirements.is_empty() {
            return self.everything;
        }
        if let Some(&known) = self.cache.meeting.get(requirements) {
            return known;
        }
        let mut parts = self.sets.parts(self.everything).to_vec();
        for (key, wanted) in requirements.iter() {
            for TemplateOfferings { template, bits } in &mut parts {
                if self.cloud_decides(*template, key) {
                    let meeting = self.bits_meeting(self.templates[*template].catalog_index, key, wanted);
                    *bits = self.sets.both(*bits, meeting);
                } else if !wanted.allows(labelling::own_label(&self.templates[*template].labels, key)) {
                    *bits = OfferingBits::NONE;
                }
            }
            parts.retain(|part| part.bits != OfferingBits::NONE);
        }
        let offerings = self.sets.intern_parts(parts);
        self.cache.meeting.insert(requirements.clone(), offerings);
        offerings
    }

    /// The nodes that meet one of the terms; all of them if there is no term.
    pub(crate) fn meeting_any(&mut self, terms: &[Requirements]) -> OfferingSet {
        let start = if terms.is_empty() { self.everything } else { OfferingSet::EMPTY };
        terms.iter().fold(start, |offerings, term| {
            let meeting = self.meeting(term);
            self.sets.or(offerings, meeting)
        })
    }

    /// The nodes that meet the pod's node selector and required affinity.
    pub(crate) fn selected_by(&mut self, shape: &PodShape) -> OfferingSet {
        let (selected, required) = (self.meeting(&shape.node_selector), self.meeting_any(&shape.node_terms));
        self.sets.and(selected, required)
    }

    pub(crate) fn tolerated_by(&mut self, tolerations: &[Toleration], soft: SoftTaints) -> OfferingSet {
        if let Some(&known) = self.cache.tolerated[soft as usize].get(tolerations) {
            return known;
        }
        let offerings = self.of_templates(|_, pool| first_untolerated(&pool.taints, tolerations, soft).is_none());
        self.cache.tolerated[soft as usize].insert(tolerations.to_vec(), offerings);
        offerings
    }

    pub(crate) fn domains(&mut self, key: &Text) -> Domains {
        if let Some(known) = self.cache.domains.get(key) {
            return known.clone();
        }
        let mut found: BTreeMap<Option<Text>, Vec<TemplateOfferings>> = BTreeMap::new();
        let mut by_catalog: FxHashMap<usize, Vec<(Option<Text>, OfferingBits)>> = FxHashMap::default();
        for TemplateOfferings { template, bits } in self.sets.parts(self.everything).to_vec() {
            // A label of the pool's own has one value for the whole template.
            if !self.cloud_decides(template, key) {
                let value = labelling::own_label(&self.templates[template].labels, key);
                found.entry(value.map(Text::from)).or_default().push(TemplateOfferings { template, bits });
                continue;
            }
            // A label that the cloud decides splits the catalog, which is done once for all templates that share it.
            let catalog_index = self.templates[template].catalog_index;
            let split = by_catalog.entry(catalog_index).or_insert_with(|| {
                let column = self.catalog_indexes[catalog_index].column(key);
                let having = |index| self.sets.intern(column.offerings_with(|value| value == index));
                column.values.iter().cloned().zip((0..column.values.len()).map(having)).collect()
            });
            for (value, having) in split {
                let bits = self.sets.both(bits, *having);
                if bits != OfferingBits::NONE {
                    found.entry(value.clone()).or_default().push(TemplateOfferings { template, bits });
                }
            }
        }
        let domains: Domains = found.into_iter().map(|(value, parts)| (value, self.sets.intern_parts(parts))).collect();
        self.cache.domains.insert(key.clone(), domains.clone());
        domains
    }
}
