//! Describes a launched instance to its claim.

use tenon_api::NodeClaim;
use tenon_cloudprovider::{CloudError, Instance, LaunchError, PoolOverlays};
use tenon_ec2::names::{annotation, resource};
use tenon_ec2::{HASH_VERSION, InterfaceType};

use super::round::failed;
use super::template_spec;
use crate::catalogs::{CatalogInputs, Catalogs, NotReady, ReadyClass};
use crate::instances::{Ec2Instance, InstanceState, Instances};
use crate::provider_id::ProviderId;

/// All that a claim is told of its instance.
pub(super) async fn describe(
    catalogs: &Catalogs,
    instances: &Instances,
    claim: &NodeClaim,
    overlays: &PoolOverlays,
    mut instance: Ec2Instance,
) -> Result<Instance, LaunchError> {
    if instance.state() != InstanceState::Present {
        return Err(LaunchError::InsufficientCapacity(format!("instance {} has ended since its launch", instance.id)));
    }
    let (inputs, instance_type) = match catalogs.get(&claim.spec.node_class_ref.name) {
        Ok(ReadyClass { inputs, catalog }) => {
            (inputs, catalog.get(&instance.instance_type).map(|listed| overlays.apply_to_type(listed)))
        }
        Err(NotReady::Unknown) => return Err(failed("NodeClassReadinessUnknown", "the instance waits for its class")),
        // The claim must own its instance even so, or nothing would end it.
        Err(NotReady::Failed { .. }) => return Ok(annotated(instance.to_instance(), instance, None)),
    };
    // Where EC2 chose the partition, only a description tells which.
    if instance.partition.is_none() && inputs.group.as_ref().is_some_and(|group| group.partitions > 0) {
        let found = instances.find(ProviderId { zone: &instance.zone, id: &instance.id }).await;
        instance.partition = found.map_err(CloudError::from)?.and_then(|found| found.partition);
        instance
            .partition
            .ok_or_else(|| failed("AwaitingPartition", "EC2 does not show the instance's partition yet"))?;
    }
    // Later labels win: the type's, then those of the place, then the instance's own.
    let mut answer = instance.to_instance();
    let reservation = instance.reservation.as_ref().and_then(|id| inputs.reservation(id));
    let placed = inputs.offering_labels(&instance.zone, instance.is_dedicated, instance.partition);
    let placed = placed.with(reservation.into_iter().flat_map(CatalogInputs::reservation_labels));
    let all =
        instance_type.iter().flat_map(|known| known.labels.iter()).chain(placed.iter()).chain(answer.labels.iter());
    answer.labels = all.map(|(key, value)| (key.clone(), value.clone())).collect();
    // A node has its type's fabric adapters only if it was launched with them.
    if let Some(known) = instance_type {
        let is_listed =
            inputs.class.spec.network_interfaces.iter().any(|it| it.interface_type == InterfaceType::EfaOnly);
        let has_efa = is_listed || template_spec::requests(claim, resource::EFA);
        [answer.capacity, answer.allocatable] = [&known.capacity, &known.allocatable].map(|all| {
            all.iter()
                .filter(|(name, _)| has_efa || &***name != resource::EFA)
                .map(|(name, it)| (name.clone(), it))
                .collect()
        });
    }
    Ok(annotated(answer, instance, inputs.status().instance_profile.clone()))
}

/// Without the hash of its class, a node could never drift from it.
fn annotated(mut answer: Instance, instance: Ec2Instance, profile: Option<String>) -> Instance {
    let annotations = [
        (annotation::HASH, instance.launch_tag.map(|launch_tag| launch_tag.hash)),
        (annotation::HASH_VERSION, Some(HASH_VERSION.into())),
        (annotation::INSTANCE_PROFILE, profile),
    ];
    answer.annotations = annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    answer
}
