//! Every call that Tenon makes, with its pace. Karpenter's stock IAM policy allows all those of the controller.

use tenon_runtime::Rate;

/// Who waits for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// A pod or a node does. The call may use all of AWS's allowance.
    Urgent,
    /// Nobody does. The call leaves most of the allowance to the account's other users, and gives way to urgent ones.
    Background,
}

/// One kind of call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Action {
    pub(crate) name: &'static str,
    pub(crate) rate: Rate,
    pub(crate) urgency: Urgency,
    pub(crate) writes: bool,
}

impl Action {
    const fn urgent(name: &'static str, burst: u32, per_second: u32) -> Self {
        Self { name, rate: Rate { per_second, burst }, urgency: Urgency::Urgent, writes: false }
    }

    const fn background(name: &'static str) -> Self {
        Self { name, rate: Rate { per_second: 5, burst: 25 }, urgency: Urgency::Background, writes: false }
    }

    const fn writing(self) -> Self {
        Self { writes: true, ..self }
    }

    pub(crate) const CREATE_FLEET: Self = Self::urgent("CreateFleet", 50, 5).writing();
    pub(crate) const CREATE_TEMPLATE: Self = Self::urgent("CreateLaunchTemplate", 50, 5).writing();
    pub(crate) const TERMINATE: Self = Self::urgent("TerminateInstances", 100, 5).writing();
    pub(crate) const FIND_INSTANCES: Self = Self::urgent("DescribeInstances", 75, 15);
    pub(crate) const RECEIVE_MESSAGE: Self = Self::urgent("ReceiveMessage", 50, 50).writing();
    pub(crate) const DELETE_MESSAGE: Self = Self::urgent("DeleteMessage", 500, 500).writing();

    pub(crate) const LIST_INSTANCES: Self = Self::background("DescribeInstances");
    pub(crate) const INSTANCE_STATUS: Self = Self::background("DescribeInstanceStatus");
    pub(crate) const INSTANCE_TYPES: Self = Self::background("DescribeInstanceTypes");
    pub(crate) const OFFERINGS: Self = Self::background("DescribeInstanceTypeOfferings");
    pub(crate) const SPOT_PRICES: Self = Self::background("DescribeSpotPriceHistory");
    pub(crate) const SUBNETS: Self = Self::background("DescribeSubnets");
    pub(crate) const SECURITY_GROUPS: Self = Self::background("DescribeSecurityGroups");
    pub(crate) const IMAGES: Self = Self::background("DescribeImages");
    pub(crate) const RESERVATIONS: Self = Self::background("DescribeCapacityReservations");
    pub(crate) const PLACEMENT_GROUPS: Self = Self::background("DescribePlacementGroups");
    pub(crate) const TEMPLATES: Self = Self::background("DescribeLaunchTemplates");
    pub(crate) const DELETE_TEMPLATE: Self =
        Self { rate: Rate { per_second: 2, burst: 25 }, ..Self::background("DeleteLaunchTemplate").writing() };
    pub(crate) const CREATE_TAGS: Self = Self::background("CreateTags").writing();
    pub(crate) const RUN_INSTANCES: Self =
        Self { rate: Rate { per_second: 1, burst: 3 }, ..Self::background("RunInstances").writing() };
    pub(crate) const PARAMETER: Self = Self::background("GetParameter");
    pub(crate) const PRODUCTS: Self = Self::background("GetProducts");
    pub(crate) const CLUSTER: Self = Self::background("DescribeCluster");
    pub(crate) const QUEUE_URL: Self = Self::background("GetQueueUrl");
    pub(crate) const ZONAL_SHIFTS: Self = Self::background("GetManagedResource");
    pub(crate) const PROFILE: Self = Self::background("GetInstanceProfile");
    pub(crate) const PROFILES: Self = Self::background("ListInstanceProfiles");
    pub(crate) const CREATE_PROFILE: Self = Self::background("CreateInstanceProfile").writing();
    pub(crate) const DELETE_PROFILE: Self = Self::background("DeleteInstanceProfile").writing();
    pub(crate) const ADD_ROLE: Self = Self::background("AddRoleToInstanceProfile").writing();
    pub(crate) const REMOVE_ROLE: Self = Self::background("RemoveRoleFromInstanceProfile").writing();

    // Only `tenon commitments` makes these.
    pub(crate) const RESERVED_INSTANCES: Self = Self::background("DescribeReservedInstances");
    pub(crate) const SAVINGS_PLANS: Self = Self::background("DescribeSavingsPlans");
    pub(crate) const SAVINGS_PLAN_RATES: Self = Self::background("DescribeSavingsPlanRates");
}
