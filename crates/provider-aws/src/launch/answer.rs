//! What a fleet's answer means. One that launches nothing is still a success, with its errors inside.

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::{CreateFleetInstance, LaunchTemplateAndOverridesResponse};
use tenon_cloudprovider::CloudError;
use tenon_model::CapacityType;

use super::Order;
use super::draft::Line;
use crate::account::{Action, AwsError, is_unauthorized};
use crate::context::Context;
use crate::machine::Machine;
use crate::market::Supply;

const SOLD_OUT: [&str; 7] = [
    "InsufficientInstanceCapacity",
    "UnfulfillableCapacity",
    "Unsupported",
    "ReservationCapacityExceeded",
    "MaxSpotInstanceCountExceeded",
    "VcpuLimitExceeded",
    "MaxFleetCountExceeded",
];
const NO_ADDRESSES: &str = "InsufficientFreeAddressesInSubnet";
pub(super) const NO_SPOT_ROLE: &str = "AuthFailure.ServiceLinkedRoleCreationNotPermitted";

impl Order {
    fn line(&self, echo: Option<&LaunchTemplateAndOverridesResponse>) -> Option<&Line> {
        let overrides = echo?.overrides()?;
        let by_subnet = || self.draft.lines.iter().find(|line| Some(&*line.subnet) == overrides.subnet_id());
        let zone = overrides.availability_zone().or_else(|| by_subnet().map(|line| &*line.pick.zone))?;
        self.draft.line(overrides.instance_type()?.as_str(), zone)
    }

    /// The launched instances, which also leave their mark on the market; `None` if any cannot be made out.
    pub(super) fn machines(&self, context: &Context, answer: &CreateFleetOutput) -> Option<Vec<Machine>> {
        let (choice, mut machines) = (&self.draft.choice, Vec::new());
        for entry in answer.instances().iter().filter(|entry| !entry.instance_ids().is_empty()) {
            let line = self.line(CreateFleetInstance::launch_template_and_overrides(entry))?;
            let (mut market, count) = (context.market(), u32::try_from(entry.instance_ids().len()).ok()?);
            self.supplies(line).for_each(|supply| market.note_success(&supply));
            market
                .addresses
                .entry(line.subnet.clone())
                .and_modify(|free| *free -= i64::from(line.max_pods) * i64::from(count));
            choice.reservation.iter().for_each(|it| market.set_slots(&it.id, |free| free.saturating_sub(count)));
            machines.extend(entry.instance_ids().iter().map(|id| Machine {
                zone: line.pick.zone.to_string(),
                instance_type: line.pick.instance_type.name.to_string(),
                image: line.image.clone(),
                capacity_type: choice.capacity_type,
                reservation: choice.reservation.as_ref().map(|reservation| reservation.id.to_string()),
                is_dedicated: choice.is_dedicated,
                partition: choice.partition,
                launched_at: context.clock.now(),
                stamp: Some(self.stamp.clone()),
                ..Machine::plain(id)
            }));
        }
        Some(machines)
    }

    /// The errors inside an answer, each with whether it was a shortage that the market now knows of.
    pub(super) fn errors(&self, context: &Context, answer: &CreateFleetOutput) -> Vec<(AwsError, bool)> {
        let read = answer.errors().iter().map(|entry| {
            let (code, message) =
                (entry.error_code().unwrap_or("Unknown"), entry.error_message().unwrap_or("no message"));
            let (error, line) = (
                AwsError::refusal(Action::CREATE_FLEET.name, code, message),
                self.line(entry.launch_template_and_overrides()),
            );
            let zone = line.map_or("", |line| &line.pick.zone);
            let labels = [
                zone,
                self.view.zone_id(zone).unwrap_or_default(),
                self.draft.choice.capacity_type.as_str(),
                reason(&error),
            ];
            context.metrics.launch_failures.with_label_values(&labels).inc();
            let is_shortage = self.note_shortage(context, &error, line);
            (error, is_shortage)
        });
        read.collect()
    }

    /// Says whether the error is a shortage. One that names no line holds for all.
    pub(super) fn note_shortage(&self, context: &Context, error: &AwsError, line: Option<&Line>) -> bool {
        let is_spread = self.view.group.as_ref().filter(|_| error.message.contains("spread placement group"));
        let mut market = context.market();
        for line in line.map_or(&*self.draft.lines, std::slice::from_ref) {
            match (&*error.code, &self.draft.choice.reservation, is_spread) {
                (NO_SPOT_ROLE, ..) if self.draft.choice.capacity_type == CapacityType::Spot => {
                    market.note_shortage(Supply::Spot)
                }
                (NO_ADDRESSES, ..) => {
                    market.addresses.insert(line.subnet.clone(), 0);
                    market.note_shortage(Supply::Subnet(line.subnet.as_str().into()));
                }
                (code, ..) if !SOLD_OUT.contains(&code) => return false,
                (_, _, Some(group)) => {
                    market.note_shortage(Supply::Racks { group: group.id.clone(), zone: line.pick.zone.clone() })
                }
                (_, Some(reservation), _) => market.set_slots(&reservation.id, |_| 0),
                _ => self.supplies(line).for_each(|supply| market.note_shortage(supply)),
            }
        }
        true
    }

    /// A placement group's shortage says nothing of the family outside it.
    fn supplies(&self, line: &Line) -> impl Iterator<Item = Supply> {
        let (kind, zone, capacity_type) = (&line.pick.instance_type, &line.pick.zone, self.draft.choice.capacity_type);
        let scope = self.view.group.as_ref().map(|group| (group.id.clone(), self.draft.choice.partition));
        let cores = kind.capacity.get(tenon_model::keys::CPU).millis() / 1000;
        let size = scope.is_none().then(|| Supply::size((&kind.name, cores), zone, capacity_type));
        let offering = Supply::Offering { instance_type: kind.name.clone(), zone: zone.clone(), capacity_type, scope };
        size.into_iter().chain([offering])
    }
}

/// The failure as a claim's `Launched` condition has it.
pub(super) fn failure(error: &AwsError) -> CloudError {
    CloudError::Failed { reason: reason(error).into(), message: error.to_string() }
}

fn reason(error: &AwsError) -> &str {
    let message = error.message.to_lowercase();
    match &*error.code {
        NO_SPOT_ROLE => "SpotSLRCreationFailed",
        code if is_unauthorized(code) && message.contains("image") => "AMIAuthorizationFailure",
        code if is_unauthorized(code) => "Unauthorized",
        "MaxSpotInstanceCountExceeded" => "SpotQuotaExceeded",
        "VcpuLimitExceeded" => "VCPULimitExceeded",
        "MaxFleetCountExceeded" => "FleetQuotaExceeded",
        "InvalidLaunchTemplateId.NotFound" | "InvalidLaunchTemplateName.NotFoundException" => "LaunchTemplateNotFound",
        "InvalidAMIID.Malformed" => "InvalidAMIID",
        "InvalidAMIID.NotFound" => "AMINotFound",
        "InvalidUserData.Malformed" => "UserDataSizeLimitExceeded",
        "PendingVerification" => "AccountPendingVerification",
        _ if message.contains("iaminstanceprofile.name") => "InstanceProfileNameInvalid",
        _ if message.contains("different networks") => "SecurityGroupSubnetVPCMismatch",
        _ if message.contains("free tier") => "FreeTierIneligible",
        code if error.may_pass()
            || SOLD_OUT.contains(&code)
            || [NO_ADDRESSES, "RequestLimitExceeded", "InternalError"].contains(&code) =>
        {
            code
        }
        _ => "LaunchFailed",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_of_error_has_its_reason() {
        for (code, message, expected) in [
            ("AuthFailure", "Not authorized for images: [ami-1]", "AMIAuthorizationFailure"),
            ("UnauthorizedOperation", "You are not authorized", "Unauthorized"),
            (
                "InvalidParameterValue",
                "Value (x) for parameter iamInstanceProfile.name is invalid",
                "InstanceProfileNameInvalid",
            ),
            ("InvalidParameter", "sg-1 and subnet-1 belong to different networks", "SecurityGroupSubnetVPCMismatch"),
            ("VcpuLimitExceeded", "", "VCPULimitExceeded"),
            ("InternalError", "", "InternalError"),
            ("SomethingNew", "", "LaunchFailed"),
        ] {
            assert_eq!(reason(&AwsError::refusal("CreateFleet", code, message)), expected);
        }
    }
}
