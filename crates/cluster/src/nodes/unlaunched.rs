//! What is certain of a claim's node before the cloud has chosen among its options.

use std::collections::{BTreeMap, HashMap};

use tenon_api::NodeClassRef;
use tenon_model::{Catalog, InstanceType, LabelSource, Labels, Offering, Resources, Text, keys};

use super::records::Order;

pub(super) struct Outlook {
    /// Those that every option has.
    pub(super) labels: Labels,
    /// The most of any option, so that limits hold.
    pub(super) capacity: Resources,
    /// The least of any option, so that pods fit.
    pub(super) allocatable: Resources,
    pub(super) volume_limits: BTreeMap<Text, u32>,
}

/// The outlooks worked out for one snapshot. A plan repeats its patterns, so many claims share each.
#[derive(Default)]
pub(crate) struct Outlooks<'a>(HashMap<(&'a NodeClassRef, &'a Order), Outlook>);

impl<'a> Outlooks<'a> {
    pub(super) fn of(&mut self, class: &'a NodeClassRef, order: &'a Order, catalog: Option<&Catalog>) -> &Outlook {
        self.0.entry((class, order)).or_insert_with(|| outlook(order, catalog))
    }
}

fn outlook(order: &Order, catalog: Option<&Catalog>) -> Outlook {
    let options = catalog.map(|catalog| options(order, catalog)).unwrap_or_default();
    let pinned = order.requirements.iter().filter(|(_, requirement)| !requirement.allows(None));
    let pinned = pinned.filter_map(|(key, requirement)| {
        let values = requirement.listed().filter(|values| values.len() == 1)?;
        Some((key.clone(), values.first()?.clone()))
    });
    // With no option known, the claim's own word is all there is: it has room for what it requests.
    let mut outlook = Outlook {
        labels: shared_labels(&options).with(pinned),
        capacity: order.requests.clone(),
        allocatable: options.first().map_or(&order.requests, |(first, _)| &first.allocatable).clone(),
        volume_limits: BTreeMap::new(),
    };
    for (instance_type, _) in &options {
        outlook.capacity.raise_to(&instance_type.capacity);
        outlook.allocatable.lower_to(&instance_type.allocatable);
        for (driver, limit) in &instance_type.volume_limits {
            let least = outlook.volume_limits.entry(driver.clone()).or_insert(*limit);
            *least = (*least).min(*limit);
        }
    }
    outlook
}

type Options<'a> = Vec<(&'a InstanceType, Vec<&'a Offering>)>;

/// Offerings that are sold out count too: they may be back by the time of the launch.
fn options<'a>(order: &Order, catalog: &'a Catalog) -> Options<'a> {
    let (on_name, decided): (Vec<_>, Vec<_>) = (order.requirements.iter())
        .filter(|(key, _)| catalog.decides(key))
        .partition(|(key, _)| &***key == keys::INSTANCE_TYPE);
    let types = catalog.instance_types().iter().filter(|instance_type| {
        on_name.iter().all(|(_, requirement)| requirement.allows(Some(&instance_type.name)))
            && order.requests.first_beyond(&instance_type.allocatable).is_none()
    });
    let options = types.map(|instance_type| {
        let is_allowed = |offering: &&Offering| {
            decided.iter().all(|(key, requirement)| requirement.allows((*offering, &**instance_type).label(key)))
        };
        (&**instance_type, instance_type.offerings.iter().filter(is_allowed).collect::<Vec<_>>())
    });
    options.filter(|(_, offerings)| !offerings.is_empty()).collect()
}

fn shared_labels(options: &Options) -> Labels {
    let all = || {
        options
            .iter()
            .flat_map(|(instance_type, offerings)| offerings.iter().map(|offering| (*offering, *instance_type)))
    };
    let Some((offering, instance_type)) = all().next() else { return Labels::default() };
    let first = instance_type.node_labels(offering);
    let shared = first.iter().filter(|(key, value)| all().all(|option| option.label(key) == Some(value)));
    shared.map(|(key, value)| (key.clone(), value.clone())).collect()
}
