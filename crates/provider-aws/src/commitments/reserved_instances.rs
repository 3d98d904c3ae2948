//! The region's active Reserved Instances.

use aws_sdk_ec2::types::{RecurringChargeFrequency, ReservedInstances, Scope, Tenancy};
use tenon_api::CommitmentSpec;

use super::suggestion::{Suggestions, decimal};
use crate::clients::{Action, Clients, filter, timestamp};

const SECONDS_PER_HOUR: f64 = 3_600.0;

pub(super) async fn read(clients: &Clients, all: &mut Suggestions) {
    let request = clients.ec2.describe_reserved_instances().filters(filter("state", ["active"]));
    match clients.limiter.call(Action::RESERVED_INSTANCES, || request.clone().send()).await {
        Ok(answer) => answer.reserved_instances().iter().for_each(|bought| {
            let id = bought.reserved_instances_id().unwrap_or_default();
            all.add(&format!("Reserved Instances purchase {id}"), &format!("ri-{id}"), spec(bought));
        }),
        Err(error) => all.fail("the Reserved Instances", "ec2", &error),
    }
}

fn spec(bought: &ReservedInstances) -> Result<CommitmentSpec, String> {
    // A Commitment has no platform and no tenancy, so it would be taken to cover nodes that these do not.
    let platform = bought.product_description().map_or("", |it| it.as_str()).trim_end_matches(" (Amazon VPC)");
    if platform != "Linux/UNIX" || bought.instance_tenancy().is_some_and(|tenancy| *tenancy != Tenancy::Default) {
        return Err("it is not for Linux/UNIX on shared hardware".into());
    }
    // What was paid up front is spread over the term.
    let hours = bought.duration().map(|seconds| seconds as f64 / SECONDS_PER_HOUR).filter(|hours| *hours > 0.0);
    let up_front = hours.map_or(0.0, |hours| f64::from(bought.fixed_price().unwrap_or(0.0)) / hours);
    let charges =
        bought.recurring_charges().iter().filter(|it| it.frequency() == Some(&RecurringChargeFrequency::Hourly));
    let each =
        up_front + f64::from(bought.usage_price().unwrap_or(0.0)) + charges.filter_map(|it| it.amount()).sum::<f64>();
    let count = bought.instance_count().unwrap_or(0);
    Ok(CommitmentSpec {
        type_: "ReservedInstances".into(),
        dollars_per_hour: decimal(each * f64::from(count)).ok_or("EC2 gives no price for it")?,
        instance_type: bought.instance_type().map(|name| name.as_str().into()),
        count: Some(count.into()),
        zone: bought.availability_zone().filter(|_| bought.scope() != Some(&Scope::Regional)).map(Into::into),
        end: bought.end().map(|end| timestamp(end).to_string()),
        ..CommitmentSpec::default()
    })
}
