//! What has been paid for in advance: Savings Plans and Reserved Instances.

use std::collections::BTreeMap;

use crate::price::Price;
use crate::text::Text;

/// The cluster's share of something that is paid for whether it is used or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commitment {
    /// The name.
    pub name: Text,
    /// What the whole share costs.
    pub cost: Price,
    /// Which instances it pays for.
    pub coverage: Coverage,
    /// Whether it ends so soon that no move should count on it.
    pub ends_soon: bool,
}

/// Which on-demand instances a commitment pays for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// So many instances of Linux on shared hardware.
    ReservedInstances {
        /// Their type. Regional ones also cover the other sizes of most families.
        instance_type: Text,
        /// Their number.
        count: u32,
        /// `None` if they are regional.
        zone: Option<Text>,
    },
    /// Instances whose rates add up to the commitment's cost.
    SavingsPlan {
        /// The family of an EC2 Instance Savings Plan; `None` for a Compute Savings Plan.
        family: Option<Text>,
        /// What each instance takes of it.
        rates: PlanRates,
    },
}

/// What an hour of each instance type takes of a Savings Plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanRates {
    /// How far the rates of all other types are below their prices, in millionths. Without it they are not covered.
    pub discount: Option<u32>,
    /// By instance type.
    pub exact: BTreeMap<Text, Price>,
}

impl PlanRates {
    /// A discount of 100%, which no plan has.
    pub const WHOLE: u32 = 1_000_000;
}
