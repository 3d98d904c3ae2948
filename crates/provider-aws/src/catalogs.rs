//! Whether each class can launch, and what. A catalog is made again only when something that it depends on has changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use kube::ResourceExt;
use tenon_ec2::names::{condition, reason};
use tenon_ec2::{EC2NodeClass, ShapeSettings};
use tenon_model::{Catalog, Text};
use tenon_runtime::{conditions, lock};

use crate::context::Context;
use crate::market::{Listed, PlacementGroup, View};
use crate::objects::is_deleting;

/// A class that can launch.
#[derive(Clone)]
pub(crate) struct Shelf {
    pub(crate) view: View,
    pub(crate) catalog: Arc<Catalog>,
}

/// Why a class cannot launch.
pub(crate) enum Closed {
    /// This process has not found out yet.
    Unknown,
    NotReady {
        reason: String,
        message: String,
    },
}

fn not_ready(reason: &str, message: String) -> Closed {
    Closed::NotReady { reason: reason.into(), message }
}

struct Edition {
    shelf: Shelf,
    number: u64,
    types: Weak<BTreeMap<Text, Listed>>,
}

/// What a class selects but its status does not say, as found at one generation of one object.
struct Survey {
    of: (Option<String>, Option<i64>),
    group: Option<PlacementGroup>,
}

#[derive(Default)]
pub(crate) struct Catalogs {
    editions: Mutex<BTreeMap<String, Edition>>,
    surveys: Mutex<BTreeMap<String, Survey>>,
}

impl Catalogs {
    pub(crate) fn all(&self) -> Vec<Arc<Catalog>> {
        lock(&self.editions).values().map(|edition| edition.shelf.catalog.clone()).collect()
    }

    /// Notes that the class's placement group and the free slots of its reservations are known.
    pub(crate) fn surveyed(&self, class: &EC2NodeClass, group: Option<PlacementGroup>) {
        lock(&self.surveys).insert(class.name_any(), Survey { of: (class.uid(), class.metadata.generation), group });
    }

    pub(crate) fn forget(&self, class: &str) {
        lock(&self.editions).remove(class);
        lock(&self.surveys).remove(class);
    }

    fn group(&self, class: &EC2NodeClass) -> Result<Option<PlacementGroup>, Closed> {
        if class.spec.placement_group_selector.is_none() && class.spec.capacity_reservation_selector_terms.is_empty() {
            return Ok(None);
        }
        let surveys = lock(&self.surveys);
        let survey = surveys.get(&class.name_any()).filter(|it| it.of == (class.uid(), class.metadata.generation));
        survey.map(|survey| survey.group.clone()).ok_or(Closed::Unknown)
    }
}

impl Context {
    pub(crate) fn shape_settings(&self) -> ShapeSettings {
        let crate::Settings { vm_memory_overhead, reserved_enis, .. } = self.settings;
        ShapeSettings { region: self.account.region.clone(), vm_memory_overhead, reserved_enis }
    }

    /// The view of a class, ready or not.
    pub(crate) fn view(&self, class: Arc<EC2NodeClass>) -> Result<View, Closed> {
        let tenancies = self.objects().tenancies(&class.name_any());
        Ok(View { group: self.catalogs.group(&class)?, class, tenancies })
    }

    pub(crate) fn shelf(&self, name: &str) -> Result<Shelf, Closed> {
        let view = self.view(self.ready_class(name)?)?;
        let mut market = self.market();
        if !market.is_priced() {
            return Err(Closed::Unknown);
        }
        let (number, types) = (market.edition(), Arc::downgrade(&market.types));
        let mut editions = lock(&self.catalogs.editions);
        let earlier = editions.get(name);
        let alike = earlier.filter(|Edition { shelf: Shelf { view: seen, .. }, types: sold, .. }| {
            Arc::ptr_eq(&seen.class, &view.class)
                && (&seen.group, seen.tenancies) == (&view.group, view.tenancies)
                && sold.ptr_eq(&types)
        });
        if let Some(current) = alike.filter(|edition| edition.number == number) {
            return Ok(current.shelf.clone());
        }
        let fresh = market.catalog(&view, &self.shape_settings(), alike.map(|edition| &*edition.shelf.catalog));
        let fresh =
            fresh.map_err(|error| not_ready(reason::SPEC_NOT_USABLE, format!("EC2NodeClass {name}: {error}")))?;
        let unchanged = earlier.map(|edition| edition.shelf.catalog.clone()).filter(|known| **known == fresh);
        let shelf = Shelf { view, catalog: unchanged.unwrap_or_else(|| Arc::new(fresh)) };
        editions.insert(name.into(), Edition { shelf: shelf.clone(), number, types });
        Ok(shelf)
    }

    fn ready_class(&self, name: &str) -> Result<Arc<EC2NodeClass>, Closed> {
        let objects = self.objects();
        if !objects.is_listed() {
            return Err(Closed::Unknown);
        }
        if let Some(cause) = objects.unreadable_classes.get(name) {
            return Err(not_ready(reason::SPEC_NOT_USABLE, format!("EC2NodeClass {name} cannot be read: {cause}")));
        }
        let class = objects.classes.get(name);
        let class = class.ok_or_else(|| not_ready("NodeClassNotFound", format!("there is no EC2NodeClass {name}")))?;
        readiness(class).map(|()| class.clone())
    }
}

fn readiness(class: &EC2NodeClass) -> Result<(), Closed> {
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
        _ => Err(Closed::Unknown),
    }
}
