//! EC2.

mod discovery;
mod fleet;
mod instances;
mod launch_rules;
mod policy;
mod types;

use crate::wire::{Answer, refusal};
use crate::{Params, World};

pub(crate) fn answer(world: &mut World, action: &str, params: &Params) -> Answer {
    match action {
        "DescribeInstanceTypes" => types::specifications(world, params),
        "DescribeInstanceTypeOfferings" => Ok(types::offerings(world, params)),
        "DescribeSpotPriceHistory" => Ok(types::spot_prices(world, params)),
        "DescribeSubnets" => discovery::subnets(world, params),
        "DescribeSecurityGroups" => discovery::security_groups(world, params),
        "DescribeImages" => discovery::images(world, params),
        "DescribeCapacityReservations" => discovery::reservations(world, params),
        "DescribePlacementGroups" => discovery::placement_groups(world, params),
        "DescribeReservedInstances" => world.purchases.describe_reserved_instances(params),
        "DescribeLaunchTemplates" => fleet::templates(world, params),
        "CreateLaunchTemplate" => fleet::create_template(world, params),
        "DeleteLaunchTemplate" => fleet::delete_template(world, params),
        "CreateFleet" => fleet::create(world, params),
        "RunInstances" => fleet::run_instances(world, params),
        "DescribeInstances" => instances::describe(world, params),
        "DescribeInstanceStatus" => instances::statuses(world, params),
        "TerminateInstances" => instances::terminate(world, params),
        "CreateTags" => instances::tag(world, params),
        _ => Err(refusal("UnauthorizedOperation", format!("no policy allows {action}"))),
    }
}
