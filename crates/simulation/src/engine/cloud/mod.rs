//! A cloud's instances and what it sells.

mod machine;
mod shortages;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tenon_api::{NodeClaim, NodeClassRef};
use tenon_cloudprovider::PoolOverlays;
use tenon_manifests::ImageFlaw;
use tenon_model::{Catalog, InstanceType, Offering, Price, Text, keys};
use tokio::time::Instant;

pub(crate) use self::machine::Machine;
use self::shortages::Shortages;
use super::object::Object;

/// Few and small, so that a few pods need several nodes.
const TYPES: [&str; 6] = ["compute-2", "compute-4", "compute-8", "general-2", "general-4", "memory-2"];
pub(crate) const ZONES: [&str; 3] = ["fake-1a", "fake-1b", "fake-1c"];

/// A NodeClass that differs from the rest.
#[derive(Clone)]
pub(crate) struct NodeClass {
    pub(crate) listed: Arc<Catalog>,
    /// How often it has been edited so that its instances drift.
    pub(crate) edition: usize,
    pub(crate) drift_reason: &'static str,
    /// What its pools' daemons add to the labels of a Node, by pool.
    pub(crate) gained_labels: BTreeMap<String, Value>,
}

/// It is as unhelpful as the `CloudProvider` trait allows.
pub struct Cloud {
    /// What cannot be had. Each is an instance type, a zone or a capacity type, or `TYPE/ZONE/CAPACITY-TYPE` with `*`
    /// for any.
    pub sold_out: Vec<Text>,
    /// The image that new instances get. Those with another have drifted.
    pub image: usize,
    /// By the ID of the image.
    pub(crate) flaws: BTreeMap<String, ImageFlaw>,
    /// The reason that such drift is given.
    pub drift_reason: &'static str,
    /// Whether the NodeClasses can launch.
    pub is_class_ready: bool,
    /// The milliseconds from a launch to its Node.
    pub boot_millis: RangeInclusive<u64>,
    /// The longest time from a Node to its being Ready, in hundredths of the longest boot.
    pub readiness_percent: u64,
    /// The seconds that an instance takes to shut down. Each draws one of them.
    pub shutdown_seconds: [u64; 3],
    /// The odds that a launch takes any of its claim's options, as with spot capacity, and not the cheapest.
    pub any_option_odds: f64,
    /// By provider ID, which is also the Node's name.
    pub(crate) machines: BTreeMap<String, Machine>,
    /// The provider IDs of those whose kubelets have something new to do.
    pub(crate) changed: BTreeSet<String>,
    /// With every offering, sold out or not.
    pub(crate) listed: Arc<Catalog>,
    pub(crate) classes: BTreeMap<NodeClassRef, NodeClass>,
    shortages: Shortages,
}

impl Cloud {
    pub(crate) fn new() -> Self {
        let all = tenon_provider_fake::built_in_catalog();
        Self {
            sold_out: Vec::new(),
            image: 1,
            flaws: BTreeMap::new(),
            drift_reason: "AMIDrift",
            is_class_ready: true,
            boot_millis: 20_000..=20_000,
            readiness_percent: 25,
            shutdown_seconds: [0, 4, 20],
            any_option_odds: 0.0,
            machines: BTreeMap::new(),
            changed: BTreeSet::new(),
            listed: Arc::new(all.with_types(TYPES.iter().filter_map(|name| all.get(name).cloned()))),
            classes: BTreeMap::new(),
            shortages: Shortages::default(),
        }
    }

    /// Sells another catalog, which says how many slots its reservations have free now.
    pub fn sell(&mut self, catalog: Catalog) {
        (self.listed, self.shortages) = (Arc::new(catalog), Shortages::default());
        self.restock();
    }

    /// Ends every shortage.
    pub fn restock(&mut self) {
        self.sold_out.clear();
        self.shortages.end();
    }

    /// Takes a machine whose slot of a reservation, if it has one, the catalog counts as taken already.
    pub(crate) fn add(&mut self, machine: Machine) {
        self.changed.insert(machine.instance.provider_id.clone());
        self.machines.insert(machine.instance.provider_id.clone(), machine);
    }

    /// Takes one that has just been launched.
    pub(crate) fn add_launched(&mut self, machine: Machine) {
        machine.reservation.iter().for_each(|reservation| self.shortages.take_slots(reservation, 1));
        self.add(machine);
    }

    /// Shuts an instance down, which takes `time`.
    pub fn shut_down(&mut self, provider_id: &str, time: Duration) {
        if let Some(machine) = self.machines.get_mut(provider_id).filter(|machine| machine.is_running()) {
            machine.gone_at = Some(Instant::now() + time);
            machine.reservation.iter().for_each(|reservation| self.shortages.take_slots(reservation, -1));
            self.changed.insert(provider_id.into());
        }
    }

    /// Leaves an instance running, with a kubelet that does nothing more.
    pub fn kill_kubelet(&mut self, provider_id: &str) {
        self.machines.get_mut(provider_id).into_iter().for_each(|machine| machine.ready_at = None);
        self.changed.insert(provider_id.into());
    }

    /// The autoscaler's machines that are not shutting down.
    pub(crate) fn running(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().filter(|machine| machine.is_running() && machine.has_claim())
    }

    /// Every class selects a new image.
    pub fn publish_image(&mut self, flaw: Option<ImageFlaw>) {
        self.image += 1;
        self.classes.values_mut().for_each(|class| class.drift_reason = tenon_ec2::names::drift::AMI);
        let ids: Vec<_> = self.classes.keys().map(|class| self.image_id_of(class)).chain([self.image_id()]).collect();
        self.flaws.retain(|id, _| !ids.contains(id));
        self.flaws.extend(ids.into_iter().filter_map(|id| Some((id, flaw?))));
    }

    pub(crate) fn flaw_of(&self, machine: &Machine) -> Option<ImageFlaw> {
        self.flaws.get(&machine.instance.image_id).copied()
    }

    /// The reason that the instances of a class are given when they have another image.
    pub(crate) fn drift_reason_of(&self, class: &NodeClassRef) -> &'static str {
        self.classes.get(class).map_or(self.drift_reason, |class| class.drift_reason)
    }

    /// That of a class that does not differ from the rest.
    pub(crate) fn image_id(&self) -> String {
        format!("image-{}", self.image)
    }

    /// A number that rises whenever the instances of a class come to drift.
    pub(crate) fn edition(&self, class: &NodeClassRef) -> usize {
        self.image + self.classes.get(class).map_or(0, |class| class.edition)
    }

    pub(crate) fn image_id_of(&self, class: &NodeClassRef) -> String {
        format!("image-{}", self.edition(class))
    }

    pub(crate) fn listed_for(&self, class: &NodeClassRef) -> &Arc<Catalog> {
        self.classes.get(class).map_or(&self.listed, |class| &class.listed)
    }

    /// What a controller is told is for sale.
    pub(crate) fn catalog(&mut self, class: &NodeClassRef) -> Arc<Catalog> {
        let listed = self.listed_for(class).clone();
        self.shortages.applied_to(&listed)
    }

    /// The offerings that a claim allows, cheapest first.
    pub(crate) fn options(
        &self,
        claim: &NodeClaim,
        overlays: &PoolOverlays,
    ) -> Option<Vec<(Arc<InstanceType>, Offering)>> {
        let (all, listed) =
            (tenon_api::requirements(&claim.spec.requirements).ok()?, self.listed_for(&claim.spec.node_class_ref));
        let requirements = listed.decided(&all);
        let requests = claim.spec.requests().map(tenon_api::resources).transpose().ok()?.unwrap_or_default();
        let is_named = |kind: &InstanceType| all.get(keys::INSTANCE_TYPE).is_none_or(|it| it.allows(Some(&kind.name)));
        let mut options = Vec::new();
        for kind in listed.instance_types().iter().filter(|it| is_named(it)).map(|it| overlays.apply_to_type(it)) {
            if requests.first_beyond(&kind.allocatable).is_none() {
                let allowed = kind.offerings.iter().filter(|it| requirements.allow(&(*it, &*kind)));
                options.extend(allowed.map(|offering| (kind.clone(), offering.clone())));
            }
        }
        let preferred_zone = claim.metadata.annotations.as_ref().and_then(|all| all.get(keys::PREFERRED_ZONE));
        options
            .sort_by_key(|(_, offering)| (offering.price, preferred_zone.is_none_or(|zone| **zone != *offering.zone)));
        Some(options)
    }

    /// Those of them that can be had. The others show as unavailable from now on.
    pub(crate) fn options_in_stock(
        &mut self,
        claim: &NodeClaim,
        overlays: &PoolOverlays,
    ) -> Vec<(Arc<InstanceType>, Offering)> {
        let is_offered = |it: &Offering| (it.available || it.reservation.is_some()) && self.shortages.has_slot(it);
        let offered = self.options(claim, overlays).into_iter().flatten().filter(|(_, offering)| is_offered(offering));
        let (sold_out, in_stock): (Vec<_>, _) =
            offered.partition(|(kind, offering)| self.sold_out.iter().any(|it| names(it, kind, offering)));
        sold_out.iter().for_each(|(kind, offering)| self.mark_unavailable(kind, offering));
        in_stock
    }

    pub(crate) fn mark_unavailable(&mut self, kind: &InstanceType, offering: &Offering) {
        self.shortages.mark((kind.name.clone(), offering.zone.clone(), offering.capacity_type));
    }

    /// The type and the offering that a Node's or a launched claim's labels name.
    pub(crate) fn offering_of(&self, object: &Value) -> Option<(&InstanceType, &Offering)> {
        offering_in(&self.listed, object)
    }

    /// What these Nodes or launched claims cost for an hour.
    pub fn bill<'a>(&self, objects: impl Iterator<Item = &'a Value>) -> Price {
        objects.filter_map(|object| Some(self.offering_of(object)?.1.price)).sum()
    }
}

/// As [`Cloud::offering_of`], in any catalog.
pub(crate) fn offering_in<'a>(catalog: &'a Catalog, object: &Value) -> Option<(&'a InstanceType, &'a Offering)> {
    let kind = catalog.get(object.label(keys::INSTANCE_TYPE))?;
    let is_its = |it: &&Offering| {
        (&*it.zone, it.capacity_type.as_str()) == (object.label(keys::ZONE), object.label(keys::CAPACITY_TYPE))
            && it.reservation.as_ref().is_none_or(|it| ["", &*it.id].contains(&object.label(&it.label_key)))
    };
    Some((kind, kind.offerings.iter().find(is_its)?))
}

/// Whether an entry of [`Cloud::sold_out`] names the offering.
pub(crate) fn names(entry: &str, kind: &InstanceType, offering: &Offering) -> bool {
    let own = [&*kind.name, &*offering.zone, offering.capacity_type.as_str()];
    own.contains(&entry)
        || (entry.split('/').count() == own.len()
            && entry.split('/').zip(own).all(|(part, own)| part == "*" || part == own))
}
