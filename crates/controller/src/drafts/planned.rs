//! Turns a claim of a plan into a NodeClaim.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use tenon_api::names::annotation::{
    CAPACITY_OVERLAY_APPLIED, DISKS_COUNTED, MIN_VALUES_RELAXED, PRICE_OVERLAY_APPLIED, REQUESTED_DRA_DRIVERS,
};
use tenon_api::{NodeClaim, NodeClaimSpec, NodePool, claim_requirements, resource_list};
use tenon_cluster::{PLANNED_PODS, planned_pods};
use tenon_model::{InstanceType, Labels, PlannedClaim, Price, Snapshot, keys};
use tenon_runtime::Random;

use crate::hashes;
use crate::objects::ObjectExt;
use crate::state::SharedState;

const SUFFIX_LENGTH: usize = 5;

/// A name for a new claim that no claim has.
pub(crate) fn name(state: &SharedState, pool: &NodePool, random: &Random, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = std::iter::repeat_with(|| format!("{}-{}", pool.name(), random.letters(SUFFIX_LENGTH)));
    names.find(|name| !state.lock().index.has_claim(name) && !is_taken(name)).unwrap_or_default()
}

pub(crate) fn from_plan(name: String, pool: &NodePool, planned: &PlannedClaim, snapshot: &Snapshot) -> NodeClaim {
    let requirements = claim_requirements(&planned.requirements(), &min_values(planned));
    // No Node lists claimed devices as allocatable.
    let mut requests = resource_list(&planned.requests);
    requests.retain(|name, _| !keys::counts_claimed_devices(name));
    let mut claim = blank(name, pool, &planned.labels, pool.spec.template.spec.claim_spec(requirements, requests));
    let drivers: Vec<_> = planned.requests.iter().filter_map(|(name, _)| keys::driver_counted_by(name)).collect();
    claim.annotations_mut().extend((!drivers.is_empty()).then(|| (REQUESTED_DRA_DRIVERS.into(), drivers.join(","))));
    let pods = planned.pods.iter().filter_map(|pod| snapshot.pending.get(*pod));
    claim.annotations_mut().insert(MIN_VALUES_RELAXED.into(), planned.min_values_relaxed.to_string());
    claim.annotations_mut().insert(PLANNED_PODS.into(), planned_pods(pods));
    claim
        .annotations_mut()
        .extend(planned.preferred_zone().map(|zone| (keys::PREFERRED_ZONE.into(), zone.to_string())));
    if planned.offering.parts().disks > Price::ZERO {
        claim.annotations_mut().insert(DISKS_COUNTED.into(), "true".into());
    }
    mark_overlays(&mut claim, planned.instance_types.iter());
    claim
}

/// Says on a claim what overlays have changed of the types that it may be.
pub(super) fn mark_overlays<'a>(claim: &mut NodeClaim, types: impl Iterator<Item = &'a Arc<InstanceType>>) {
    let marks = types
        .flat_map(|it| [(PRICE_OVERLAY_APPLIED, it.overlaid.price), (CAPACITY_OVERLAY_APPLIED, it.overlaid.capacity)]);
    claim.annotations_mut().extend(marks.filter(|(_, is_set)| *is_set).map(|(key, _)| (key.into(), "true".into())));
}

/// A claim for no pods in particular. Its empty list of them is what tells it from an inherited one.
pub(super) fn blank(name: String, pool: &NodePool, labels: &Labels, spec: NodeClaimSpec) -> NodeClaim {
    let mut annotations = pool.spec.template.metadata.annotations.clone();
    annotations.insert(PLANNED_PODS.into(), planned_pods([]));
    let metadata = ObjectMeta {
        // Named here and not by the API server, so that a create whose answer is lost can be repeated.
        name: Some(name),
        generate_name: Some(format!("{}-", pool.name())),
        labels: Some(labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()),
        annotations: Some(annotations),
        owner_references: pool.as_owner().map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let mut claim = NodeClaim { metadata, spec, status: None };
    hashes::stamp(&mut claim, &pool.template_hash());
    claim
}

/// A relaxed claim must not ask the cloud for the choice that it does not leave.
pub(super) fn min_values(planned: &PlannedClaim) -> Vec<tenon_model::MinValues> {
    if planned.min_values_relaxed { Vec::new() } else { planned.pool.min_values.clone() }
}
