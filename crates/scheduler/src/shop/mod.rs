//! Every node that the pools could launch, and the questions that a pass asks about them.
//!
//! A *template* is a pool with one set of its own labels. A new node is a template and an offer of its pool's stock.

mod choices;
mod labelling;
mod menu;
mod regions;
mod stock;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    Daemon, Effect, Labels, PodShape, Pool, Requirement, Requirements, Settings, Snapshot, Taint, Text, Toleration,
    keys,
};

pub(crate) use choices::{Choice, Valuation};
pub(crate) use labelling::contradiction;
pub(crate) use menu::{Dish, Menu, Shortfall};
pub(crate) use regions::{Offers, Part, Region, Regions};
pub(crate) use stock::Stock;

use crate::FxIndexSet;
use crate::class::Class;
use crate::vector::{COMMON, Lanes, MEMORY, Vector};

/// The part of an estimated memory that is left unplanned.
const ESTIMATE_MARGIN: i64 = 100;

/// A shop that has been asked about more sets than this is made afresh, so that it does not grow for ever.
const MOST_REMEMBERED: usize = 2048;

/// Whether `PreferNoSchedule` taints keep a pod off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SoftTaints {
    Bar,
    Pass,
}

/// The first of `taints` that keeps a pod off.
pub(crate) fn barring<'a>(taints: &'a [Taint], tolerations: &[Toleration], soft: SoftTaints) -> Option<&'a Taint> {
    let counts = |taint: &&Taint| soft == SoftTaints::Bar || taint.effect != Effect::PreferNoSchedule;
    taints.iter().filter(counts).find(|taint| !taint.is_tolerated_by(tolerations))
}

#[derive(Debug)]
pub(crate) struct Template {
    pub(crate) pool: usize,
    pub(crate) labels: Labels,
    /// What the pool's requirements allow, whether available or not.
    pub(crate) offers: Offers,
    stock: usize,
    family: usize,
}

/// All that decides what a template's offers are worth. Templates that agree on it share the work.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Family {
    stock: usize,
    offers: Offers,
    crews: Vec<Crew>,
    /// `minValues`, each with the number of values that the template itself brings if the cloud does not decide them.
    floors: Vec<(Text, usize, Option<usize>)>,
    limited: Vec<Text>,
}

/// Offers that run the same daemons.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Crew {
    offers: Offers,
    daemons: Vec<usize>,
    overhead: Vector,
}

/// The regions in which a label has each of its values, or is missing.
pub(crate) type Domains = Arc<[(Option<Text>, Region)]>;

#[derive(Debug)]
pub(crate) struct Shop {
    pub(crate) pools: Vec<Arc<Pool>>,
    pub(crate) templates: Vec<Template>,
    pub(crate) regions: Regions,
    pub(crate) lanes: Lanes,
    pub(crate) everything: Region,
    /// Where each of the snapshot's daemons runs.
    pub(crate) daemon_regions: Vec<Region>,
    settings: Settings,
    valuation: Valuation,
    stocks: Vec<Arc<Stock>>,
    /// The allocatable of each type of each stock.
    allocatable: Vec<Vec<Vector>>,
    families: FxIndexSet<Family>,
    memo: Memo,
    daemons: Vec<Daemon>,
    /// For each pool.
    label_sets: Vec<Vec<Labels>>,
}

#[derive(Debug, Default)]
struct Memo {
    offers: FxHashMap<(usize, Text, Requirement), Offers>,
    meeting: FxHashMap<Requirements, Region>,
    tolerated: [FxHashMap<Vec<Toleration>, Region>; 2],
    domains: FxHashMap<Text, Domains>,
    choices: FxHashMap<(usize, Offers), Arc<[Choice]>>,
    menus: FxHashMap<(usize, Offers), Arc<Menu>>,
}

/// Where a pass gets its shop from.
pub(crate) struct Source<'a> {
    /// One for each catalog of the snapshot.
    pub(crate) stocks: &'a [Arc<Stock>],
    pub(crate) valuation: Valuation,
    /// The shop of the pass before, under the same settings.
    pub(crate) last: Option<Shop>,
}

impl Source<'_> {
    pub(crate) fn shop(mut self, snapshot: &Snapshot, settings: &Settings, classes: &[Class], lanes: Lanes) -> Shop {
        let label_sets: Vec<_> = snapshot.pools.iter().map(|pool| labelling::label_sets(pool, classes)).collect();
        let still_serves = |shop: &Shop| {
            let same_catalogs =
                shop.pools.iter().zip(&snapshot.pools).all(|(a, b)| Arc::ptr_eq(&a.catalog, &b.catalog));
            same_catalogs
                && shop.regions.len() + shop.memo.meeting.len() + shop.memo.domains.len() < MOST_REMEMBERED
                && shop.memo.tolerated.iter().all(|known| known.len() < MOST_REMEMBERED)
                && (&shop.pools, &shop.daemons) == (&snapshot.pools, &snapshot.daemons)
                && (&shop.lanes, &shop.label_sets) == (&lanes, &label_sets)
        };
        self.last.take().filter(still_serves).unwrap_or_else(|| Shop::new(snapshot, settings, &self, label_sets, lanes))
    }
}

impl Shop {
    fn new(
        snapshot: &Snapshot,
        settings: &Settings,
        source: &Source,
        label_sets: Vec<Vec<Labels>>,
        lanes: Lanes,
    ) -> Self {
        let Source { stocks, valuation, .. } = *source;
        let mut shop = Self {
            pools: snapshot.pools.clone(),
            templates: Vec::new(),
            regions: Regions::default(),
            everything: Region::EMPTY,
            daemon_regions: Vec::new(),
            settings: settings.clone(),
            stocks: stocks.to_vec(),
            allocatable: stocks.iter().map(|stock| allocatable(stock, &lanes, valuation)).collect(),
            valuation,
            lanes,
            families: FxIndexSet::default(),
            memo: Memo::default(),
            daemons: snapshot.daemons.clone(),
            label_sets,
        };
        for (index, pool) in snapshot.pools.iter().enumerate() {
            let Ok((stock, offers)) = shop.allowed_by(pool) else { continue };
            let template = |labels| Template { pool: index, labels, offers, stock, family: 0 };
            shop.templates.extend(shop.label_sets[index].iter().cloned().map(template));
        }
        shop.everything = shop.of_templates(|_, _| true);
        for Daemon { profile, .. } in &snapshot.daemons {
            let selected = shop.selected_by(&profile.shape);
            let tolerated = shop.tolerated_by(&profile.shape.tolerations, SoftTaints::Pass);
            shop.daemon_regions.push(shop.regions.and(selected, tolerated));
        }
        for template in 0..shop.templates.len() {
            let family = shop.family_of(template, &snapshot.daemons);
            shop.templates[template].family = shop.families.insert_full(family).0;
        }
        shop
    }

    /// The pool's stock and the offers that it allows, or else the key whose requirement removed the last of them.
    pub(crate) fn allowed_by(&mut self, pool: &Pool) -> Result<(usize, Offers), Option<Text>> {
        let stock = self.stocks.iter().position(|stock| Arc::ptr_eq(&stock.catalog, &pool.catalog)).ok_or(None)?;
        let mut offers = self.regions.intern(self.stocks[stock].offers_where(|_| true));
        if offers == Offers::NONE {
            return Err(None);
        }
        let requirements = pool.requirements.intersect(&Requirements::from_labels(&pool.labels));
        for (key, wanted) in requirements.iter().filter(|(key, _)| pool.catalog.decides(key)) {
            let meeting = self.offers_meeting(stock, key, wanted);
            offers = self.regions.both(offers, meeting);
            if offers == Offers::NONE {
                return Err(Some(key.clone()));
            }
        }
        Ok((stock, offers))
    }

    fn family_of(&mut self, index: usize, daemons: &[Daemon]) -> Family {
        let Template { pool, stock, offers, ref labels, .. } = self.templates[index];
        let runs: Vec<Offers> = self.daemon_regions.iter().map(|&at| self.regions.offers_of(at, index)).collect();
        let mut crews = Vec::new();
        for atom in self.regions.atoms(offers, runs.iter().copied()) {
            let aboard: Vec<usize> = (0..runs.len()).filter(|&at| self.regions.both(atom, runs[at]) == atom).collect();
            let load = |&at: &usize| self.lanes.load(&daemons[at].profile.shape.requests, &BTreeMap::new());
            let overhead = aboard.iter().map(load).fold(Vector::default(), |sum, load| sum.plus(&load));
            crews.push(Crew { offers: atom, daemons: aboard, overhead });
        }
        let pool = &self.pools[pool];
        let own = |key: &Text| (!pool.catalog.decides(key)).then(|| usize::from(labels.get(key).is_some()));
        Family {
            stock,
            offers,
            crews,
            floors: pool.min_values.iter().map(|floor| (floor.key.clone(), floor.count, own(&floor.key))).collect(),
            limited: pool.limits.resources.iter().map(|(name, _)| name.clone()).collect(),
        }
    }

    pub(crate) fn pool(&self, template: usize) -> &Arc<Pool> {
        &self.pools[self.templates[template].pool]
    }

    pub(crate) fn stock(&self, template: usize) -> &Arc<Stock> {
        &self.stocks[self.templates[template].stock]
    }

    fn family(&self, template: usize) -> &Family {
        &self.families[self.templates[template].family]
    }

    fn crew(&self, template: usize, offer: usize) -> Option<&Crew> {
        self.family(template).crews.iter().find(|crew| self.regions.bits(crew.offers).contains(offer))
    }

    /// The daemons that a node would run, as indexes into the snapshot's.
    pub(crate) fn daemons(&self, template: usize, offer: usize) -> &[usize] {
        self.crew(template, offer).map_or(&[], |crew| &crew.daemons)
    }

    /// What a node would have left beside its daemons; nothing if it is too small to run them.
    pub(crate) fn room(&self, template: usize, offer: usize) -> Vector {
        let allocatable = &self.allocatable[self.templates[template].stock][self.stock(template).kind(offer)];
        match self.crew(template, offer) {
            Some(crew) if (0..COMMON).all(|lane| crew.overhead.0[lane] <= allocatable.0[lane]) => {
                allocatable.minus(&crew.overhead)
            }
            _ => Vector::default(),
        }
    }

    /// All the offers of the templates that are picked.
    pub(crate) fn of_templates(&mut self, is_picked: impl Fn(&Template, &Pool) -> bool) -> Region {
        let picked = self.templates.iter().enumerate().filter(|(_, known)| is_picked(known, &self.pools[known.pool]));
        self.regions.region(picked.map(|(template, known)| Part { template, offers: known.offers }).collect())
    }

    /// The region with only the first few templates of each pool.
    pub(crate) fn with_few_label_sets(&mut self, region: Region, most: usize) -> Region {
        let parts = self.regions.parts(region);
        if parts.len() <= most {
            return region;
        }
        let pool = |part: &Part| self.templates[part.template].pool;
        let of_pools = parts.chunk_by(|a, b| pool(a) == pool(b));
        self.regions.region(of_pools.flat_map(|parts| parts.iter().take(most)).copied().collect())
    }

    fn offers_meeting(&mut self, stock: usize, key: &Text, wanted: &Requirement) -> Offers {
        *self.memo.offers.entry((stock, key.clone(), wanted.clone())).or_insert_with(|| {
            let column = self.stocks[stock].column(key);
            self.regions.intern(column.offers_with(|value| wanted.allows(column.values[value].as_deref())))
        })
    }

    fn cloud_decides(&self, template: usize, key: &str) -> bool {
        keys::implied(key).is_none() && self.stock(template).catalog.decides(key)
    }

    /// The nodes whose labels meet the requirements.
    pub(crate) fn meeting(&mut self, requirements: &Requirements) -> Region {
        if requirements.is_empty() {
            return self.everything;
        }
        if let Some(&known) = self.memo.meeting.get(requirements) {
            return known;
        }
        let mut parts = self.regions.parts(self.everything).to_vec();
        for (key, wanted) in requirements.iter() {
            for Part { template, offers } in &mut parts {
                if self.cloud_decides(*template, key) {
                    let meeting = self.offers_meeting(self.templates[*template].stock, key, wanted);
                    *offers = self.regions.both(*offers, meeting);
                } else if !wanted.allows(labelling::own_label(&self.templates[*template].labels, key)) {
                    *offers = Offers::NONE;
                }
            }
            parts.retain(|part| part.offers != Offers::NONE);
        }
        let region = self.regions.region(parts);
        self.memo.meeting.insert(requirements.clone(), region);
        region
    }

    /// The nodes that meet one of the terms; all of them if there is no term.
    pub(crate) fn meeting_any(&mut self, terms: &[Requirements]) -> Region {
        let start = if terms.is_empty() { self.everything } else { Region::EMPTY };
        terms.iter().fold(start, |region, term| {
            let meeting = self.meeting(term);
            self.regions.or(region, meeting)
        })
    }

    /// The nodes that meet the pod's node selector and required affinity.
    pub(crate) fn selected_by(&mut self, shape: &PodShape) -> Region {
        let (selected, required) = (self.meeting(&shape.node_selector), self.meeting_any(&shape.node_terms));
        self.regions.and(selected, required)
    }

    pub(crate) fn tolerated_by(&mut self, tolerations: &[Toleration], soft: SoftTaints) -> Region {
        if let Some(&known) = self.memo.tolerated[soft as usize].get(tolerations) {
            return known;
        }
        let region = self.of_templates(|_, pool| barring(&pool.taints, tolerations, soft).is_none());
        self.memo.tolerated[soft as usize].insert(tolerations.to_vec(), region);
        region
    }

    pub(crate) fn domains(&mut self, key: &Text) -> Domains {
        if let Some(known) = self.memo.domains.get(key) {
            return known.clone();
        }
        let mut found: BTreeMap<Option<Text>, Vec<Part>> = BTreeMap::new();
        let mut by_stock: FxHashMap<usize, Vec<(Option<Text>, Offers)>> = FxHashMap::default();
        for Part { template, offers } in self.regions.parts(self.everything).to_vec() {
            if !self.cloud_decides(template, key) {
                let value = labelling::own_label(&self.templates[template].labels, key);
                found.entry(value.map(Text::from)).or_default().push(Part { template, offers });
                continue;
            }
            let stock = self.templates[template].stock;
            let split = by_stock.entry(stock).or_insert_with(|| {
                let column = self.stocks[stock].column(key);
                let having = |index| self.regions.intern(column.offers_with(|value| value == index));
                column.values.iter().cloned().zip((0..column.values.len()).map(having)).collect()
            });
            for (value, having) in split {
                let offers = self.regions.both(offers, *having);
                if offers != Offers::NONE {
                    found.entry(value.clone()).or_default().push(Part { template, offers });
                }
            }
        }
        let domains: Domains = found.into_iter().map(|(value, parts)| (value, self.regions.region(parts))).collect();
        self.memo.domains.insert(key.clone(), domains.clone());
        domains
    }
}

fn allocatable(stock: &Stock, lanes: &Lanes, valuation: Valuation) -> Vec<Vector> {
    let types = stock.catalog.instance_types().iter();
    let rooms = types.map(|instance_type| {
        let mut room = lanes.room(&instance_type.allocatable, &instance_type.volume_limits);
        if instance_type.memory_is_estimated && valuation == Valuation::Prudent {
            room.0[MEMORY] -= room.0[MEMORY] / ESTIMATE_MARGIN;
        }
        room
    });
    rooms.collect()
}
