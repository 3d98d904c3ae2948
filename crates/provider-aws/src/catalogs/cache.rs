//! Whether each class can launch, and what. A catalog is made again only when something that it depends on has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};

use kube::ResourceExt;
use tenon_ec2::names::{condition, reason};
use tenon_ec2::{EC2NodeClass, ShapeSettings, Unusable};
use tenon_model::{Catalog, Text};
use tenon_runtime::{conditions, lock};

use super::inputs::{CatalogInputs, PlacementGroup};
use super::offerings;
use crate::market::{ListedType, SharedMarket};
use crate::objects::{Objects, is_deleting};

/// A class that can launch.
#[derive(Clone)]
pub(crate) struct ReadyClass {
    pub(crate) inputs: CatalogInputs,
    pub(crate) catalog: Arc<Catalog>,
}

/// Why a class cannot launch.
pub(crate) enum NotReady {
    /// This process has not found out yet.
    Unknown,
    Failed {
        reason: String,
        message: String,
    },
}

fn not_ready(reason: &str, message: String) -> NotReady {
    NotReady::Failed { reason: reason.into(), message }
}

struct CachedCatalog {
    ready: ReadyClass,
    market_revision: u64,
    types: Weak<BTreeMap<Text, ListedType>>,
}

/// What a class selects but its status does not say, as found at one generation of one object.
struct Placement {
    of: (Option<String>, Option<i64>),
    group: Option<PlacementGroup>,
}

pub(crate) struct Catalogs {
    objects: Arc<Objects>,
    market: Arc<SharedMarket>,
    shape: ShapeSettings,
    cached: Mutex<BTreeMap<String, CachedCatalog>>,
    placements: Mutex<BTreeMap<String, Placement>>,
}

impl Catalogs {
    pub(crate) fn new(objects: Arc<Objects>, market: Arc<SharedMarket>, shape: ShapeSettings) -> Self {
        Self { objects, market, shape, cached: Mutex::default(), placements: Mutex::default() }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Catalog>> {
        lock(&self.cached).values().map(|entry| entry.ready.catalog.clone()).collect()
    }

    /// Notes that the class's placement group and the free slots of its reservations are known.
    pub(crate) fn note_placement(&self, class: &EC2NodeClass, group: Option<PlacementGroup>) {
        lock(&self.placements)
            .insert(class.name_any(), Placement { of: (class.uid(), class.metadata.generation), group });
    }

    pub(crate) fn forget(&self, class: &str) {
        lock(&self.cached).remove(class);
        lock(&self.placements).remove(class);
    }

    fn group(&self, class: &EC2NodeClass) -> Result<Option<PlacementGroup>, NotReady> {
        if class.spec.placement_group_selector.is_none() && class.spec.capacity_reservation_selector_terms.is_empty() {
            return Ok(None);
        }
        let placements = lock(&self.placements);
        let placement =
            placements.get(&class.name_any()).filter(|it| it.of == (class.uid(), class.metadata.generation));
        placement.map(|placement| placement.group.clone()).ok_or(NotReady::Unknown)
    }

    /// What a class would launch, ready or not. Nothing is kept of it.
    pub(crate) fn trial(&self, inputs: &CatalogInputs) -> Result<Catalog, Unusable> {
        offerings::launchable(&self.market.lock(), inputs, &self.shape)
    }

    /// The inputs of a class, ready or not.
    fn inputs(&self, class: Arc<EC2NodeClass>) -> Result<CatalogInputs, NotReady> {
        let tenancies = self.objects.lock().tenancies(&class.name_any());
        Ok(CatalogInputs { group: self.group(&class)?, class, tenancies })
    }

    pub(crate) fn get(&self, name: &str) -> Result<ReadyClass, NotReady> {
        let inputs = self.inputs(self.ready_class(name)?)?;
        let mut market = self.market.lock();
        if !market.is_priced() {
            return Err(NotReady::Unknown);
        }
        let (market_revision, types) = (market.revision(), Arc::downgrade(&market.types));
        let mut cached = lock(&self.cached);
        let earlier = cached.get(name);
        // With the same class and types, only offerings can have changed, and only if the market has.
        let alike =
            earlier.filter(|CachedCatalog { ready: ReadyClass { inputs: known_inputs, .. }, types: sold, .. }| {
                Arc::ptr_eq(&known_inputs.class, &inputs.class)
                    && (&known_inputs.group, known_inputs.tenancies) == (&inputs.group, inputs.tenancies)
                    && sold.ptr_eq(&types)
            });
        if let Some(current) = alike.filter(|entry| entry.market_revision == market_revision) {
            return Ok(current.ready.clone());
        }
        let fresh = offerings::catalog(&market, &inputs, &self.shape, alike.map(|entry| &*entry.ready.catalog));
        let fresh = fresh.map_err(|error| not_ready(error.reason, format!("EC2NodeClass {name}: {error}")))?;
        // The scheduler indexes each allocation once, so an equal catalog keeps the old one. Classes that differ only
        // in what no catalog shows, such as their role, share one too.
        let mut seen = BTreeSet::new();
        let known = earlier.into_iter().chain(cached.values()).map(|entry| &entry.ready.catalog);
        let unchanged = known.filter(|known| seen.insert(Arc::as_ptr(known))).find(|known| ***known == fresh).cloned();
        let ready = ReadyClass { inputs, catalog: unchanged.unwrap_or_else(|| Arc::new(fresh)) };
        cached.insert(name.into(), CachedCatalog { ready: ready.clone(), market_revision, types });
        Ok(ready)
    }

    fn ready_class(&self, name: &str) -> Result<Arc<EC2NodeClass>, NotReady> {
        let objects = self.objects.lock();
        if !objects.is_listed() {
            return Err(NotReady::Unknown);
        }
        let class = objects.classes.get(name);
        let class = class.ok_or_else(|| not_ready("NodeClassNotFound", format!("there is no EC2NodeClass {name}")))?;
        readiness(class).map(|()| class.clone())
    }
}

fn readiness(class: &EC2NodeClass) -> Result<(), NotReady> {
    let name = class.name_any();
    if is_deleting(class) {
        return Err(not_ready("NodeClassTerminating", format!("EC2NodeClass {name} is being deleted")));
    }
    let all = class.status.as_ref().map(|status| &*status.conditions).unwrap_or_default();
    let ready =
        conditions::find(all, condition::READY).filter(|it| it.observed_generation == class.metadata.generation);
    match ready.map(|ready| (&*ready.status, ready)) {
        Some(("True", _)) => Ok(()),
        Some(("False", ready)) => {
            let is_cause = |kind: &str, why: &str| kind != condition::READY && why != reason::DEPENDENCIES_NOT_READY;
            let cause = all.iter().find(|it| it.status == "False" && is_cause(&it.type_, &it.reason)).unwrap_or(ready);
            Err(not_ready(&ready.reason, format!("EC2NodeClass {name}: {}", cause.message)))
        }
        _ => Err(NotReady::Unknown),
    }
}
