//! Describes a launched instance to its claim.

use tenon_api::NodeClaim;
use tenon_cloudprovider::{CloudError, Instance, LaunchError};
use tenon_ec2::names::{annotation, resource};
use tenon_ec2::{HASH_VERSION, InterfaceType};

use super::{failed, recipe};
use crate::catalogs::{Closed, Shelf};
use crate::context::Context;
use crate::machine::{Machine, Place, State};
use crate::market::View;

/// All that a claim is told of its instance.
pub(super) async fn hand_over(
    context: &Context,
    claim: &NodeClaim,
    mut machine: Machine,
) -> Result<Instance, LaunchError> {
    if machine.state() != State::Present {
        return Err(LaunchError::InsufficientCapacity(format!("instance {} has ended since its launch", machine.id)));
    }
    let (view, instance_type) = match context.shelf(&claim.spec.node_class_ref.name) {
        Ok(Shelf { view, catalog }) => (view, catalog.get(&machine.instance_type).cloned()),
        Err(Closed::Unknown) => return Err(failed("NodeClassReadinessUnknown", "the instance waits for its class")),
        // The claim must own its instance even so, or nothing would end it.
        Err(Closed::NotReady { .. }) => return Ok(annotated(machine.instance(), machine, None)),
    };
    if machine.partition.is_none() && view.group.as_ref().is_some_and(|group| group.partitions > 0) {
        let found = context.instances.find(Place { zone: &machine.zone, id: &machine.id }).await;
        machine.partition = found.map_err(CloudError::from)?.and_then(|found| found.partition);
        machine
            .partition
            .ok_or_else(|| failed("AwaitingPartition", "EC2 does not show the instance's partition yet"))?;
    }
    let mut instance = machine.instance();
    let reservation = machine.reservation.as_ref().and_then(|id| view.reservation(id));
    let placed = view.offering_labels(&machine.zone, machine.is_dedicated, machine.partition);
    let placed = placed.with(reservation.into_iter().flat_map(View::reservation_labels));
    let all =
        instance_type.iter().flat_map(|known| known.labels.iter()).chain(placed.iter()).chain(instance.labels.iter());
    instance.labels = all.map(|(key, value)| (key.clone(), value.clone())).collect();
    if let Some(known) = instance_type {
        let is_listed = view.class.spec.network_interfaces.iter().any(|it| it.interface_type == InterfaceType::EfaOnly);
        let has_efa = is_listed || recipe::requests(claim, resource::EFA);
        [instance.capacity, instance.allocatable] = [&known.capacity, &known.allocatable].map(|all| {
            all.iter()
                .filter(|(name, _)| has_efa || &***name != resource::EFA)
                .map(|(name, it)| (name.clone(), it))
                .collect()
        });
    }
    Ok(annotated(instance, machine, view.status().instance_profile.clone()))
}

/// Without the hash of its class, a node could never drift from it.
fn annotated(mut instance: Instance, machine: Machine, profile: Option<String>) -> Instance {
    let annotations = [
        (annotation::HASH, machine.stamp.map(|stamp| stamp.hash)),
        (annotation::HASH_VERSION, Some(HASH_VERSION.into())),
        (annotation::INSTANCE_PROFILE, profile),
    ];
    instance.annotations = annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    instance
}
