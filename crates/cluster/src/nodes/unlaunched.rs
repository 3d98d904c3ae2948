//! What is certain of a claim's node before the cloud has chosen among its options.

use std::collections::{BTreeMap, HashMap};

use tenon_model::{Catalog, InstanceType, LabelSource, Labels, Offering, Resources, Text, keys};

use super::records::LaunchRequest;

pub(super) struct ExpectedNode {
    /// Those that every option has.
    pub(super) labels: Labels,
    /// Those of the option that a launch tries first.
    pub(super) likely_labels: Option<Labels>,
    /// The most of any option, so that limits hold.
    pub(super) capacity: Resources,
    /// The least of any option, so that pods fit.
    pub(super) allocatable: Resources,
    pub(super) volume_limits: BTreeMap<Text, u32>,
}

/// Those worked out for one snapshot. A plan repeats its patterns, so many claims share each.
#[derive(Default)]
pub(crate) struct ExpectedNodes<'a>(HashMap<(Option<*const Catalog>, &'a LaunchRequest), ExpectedNode>);

impl<'a> ExpectedNodes<'a> {
    pub(super) fn of(&mut self, launch_request: &'a LaunchRequest, catalog: Option<&Catalog>) -> &ExpectedNode {
        self.0
            .entry((catalog.map(std::ptr::from_ref), launch_request))
            .or_insert_with(|| expected_node(launch_request, catalog))
    }
}

fn expected_node(launch_request: &LaunchRequest, catalog: Option<&Catalog>) -> ExpectedNode {
    let options = catalog.map(|catalog| options(launch_request, catalog)).unwrap_or_default();
    let pinned = launch_request.requirements.iter().filter(|(_, requirement)| !requirement.allows(None));
    let pinned = pinned.filter_map(|(key, requirement)| {
        let values = requirement.listed().filter(|values| values.len() == 1)?;
        Some((key.clone(), values.first()?.clone()))
    });
    // With no option known, the claim's own word is all there is: it has room for what it requests.
    let mut expected = ExpectedNode {
        labels: shared_labels(&options).with(pinned),
        likely_labels: likely_labels(&options),
        capacity: launch_request.requests.clone(),
        allocatable: options.first().map_or(&launch_request.requests, |(first, _)| &first.allocatable).clone(),
        volume_limits: BTreeMap::new(),
    };
    for (instance_type, _) in &options {
        expected.capacity.raise_to(&instance_type.capacity);
        expected.allocatable.lower_to(&instance_type.allocatable);
        for (driver, limit) in &instance_type.volume_limits {
            let least = expected.volume_limits.entry(driver.clone()).or_insert(*limit);
            *least = (*least).min(*limit);
        }
    }
    expected
}

type Options<'a> = Vec<(&'a InstanceType, Vec<&'a Offering>)>;

/// Offerings that are sold out count too: they may be back by the time of the launch.
pub(super) fn options<'a>(launch_request: &LaunchRequest, catalog: &'a Catalog) -> Options<'a> {
    let (on_name, decided): (Vec<_>, Vec<_>) = (launch_request.requirements.iter())
        .filter(|(key, _)| catalog.decides(key))
        .partition(|(key, _)| &***key == keys::INSTANCE_TYPE);
    let types = catalog.instance_types().iter().filter(|instance_type| {
        on_name.iter().all(|(_, requirement)| requirement.allows(Some(&instance_type.name)))
            && launch_request.requests.first_beyond(&instance_type.allocatable).is_none()
    });
    let options = types.map(|instance_type| {
        let is_allowed = |offering: &&Offering| {
            decided.iter().all(|(key, requirement)| requirement.allows((*offering, &**instance_type).label(key)))
        };
        (&**instance_type, instance_type.offerings.iter().filter(is_allowed).collect::<Vec<_>>())
    });
    options.filter(|(_, offerings)| !offerings.is_empty()).collect()
}

/// A launch takes a reservation before spot, and spot before on-demand.
fn likely_labels(options: &Options) -> Option<Labels> {
    let all = options.iter().flat_map(|(kind, offerings)| offerings.iter().map(move |offering| (kind, offering)));
    let (instance_type, offering) = all.min_by_key(|(_, it)| (!it.available, it.capacity_type, it.price))?;
    Some(instance_type.node_labels(offering))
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
