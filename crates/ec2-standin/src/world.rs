//! The stand-in's state, which tests set up and look at directly.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tenon_ec2::InstanceSpec;

use crate::purchases::Purchases;
use crate::{CLUSTER, NODE_ROLE, Params, REGION, Tags};

const TYPES: [&str; 9] = [
    "c6g.large",
    "c6i.large",
    "g5.xlarge",
    "m5.large",
    "m5.metal",
    "m5.xlarge",
    "m6g.large",
    "m6i.large",
    "p4d.24xlarge",
];

/// A subnet.
#[derive(Clone, Debug, Default)]
pub struct Subnet {
    /// Its zone.
    pub zone: String,
    /// Its unused addresses. An instance takes one.
    pub free: u32,
    /// Its tags.
    pub tags: Tags,
}

/// A security group.
#[derive(Clone, Debug, Default)]
pub struct SecurityGroup {
    /// Its group name.
    pub name: String,
    /// Its tags.
    pub tags: Tags,
}

/// A machine image.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Its name.
    pub name: String,
    /// `amazon`, `self` or an account ID.
    pub owner: String,
    /// Such as `x86_64`.
    pub architecture: String,
    /// When it was made.
    pub created: Timestamp,
    /// When it is deprecated.
    pub deprecated: Option<Timestamp>,
    /// What it is billed as; `Linux/UNIX` if empty.
    pub platform: String,
    /// The size of the snapshot on `/dev/xvda`.
    pub root_gib: i64,
    /// Its tags.
    pub tags: Tags,
}

/// A capacity reservation.
#[derive(Clone, Debug, Default)]
pub struct Reservation {
    /// What it holds.
    pub instance_type: String,
    /// Its zone.
    pub zone: String,
    /// Its unused slots.
    pub free: u32,
    /// The `MarketType` that a launch into it needs; empty for an ordinary reservation.
    pub market: String,
    /// The platform of the images that can use it; `Linux/UNIX` if empty.
    pub platform: String,
    /// Whether it is on dedicated hardware.
    pub is_dedicated: bool,
    /// Whether its owner is taking it back. It is still listed with its free slots.
    pub is_being_reclaimed: bool,
    /// When it ends.
    pub end: Option<Timestamp>,
    /// Its tags.
    pub tags: Tags,
}

/// A placement group.
#[derive(Clone, Debug, Default)]
pub struct PlacementGroup {
    /// Its name.
    pub name: String,
    /// `cluster`, `spread` or `partition`.
    pub strategy: String,
    /// How many partitions it has.
    pub partitions: u32,
}

/// A launch template.
#[derive(Clone, Debug)]
pub struct Template {
    /// Its `LaunchTemplateData`.
    pub data: Params,
    /// Its user data, decoded.
    pub user_data: String,
    /// Its tags.
    pub tags: Tags,
}

/// An instance.
#[derive(Clone, Debug)]
pub struct Instance {
    /// Its type.
    pub instance_type: String,
    /// Its zone.
    pub zone: String,
    /// Its subnet's ID.
    pub subnet: String,
    /// Its image's ID.
    pub image: String,
    /// The `DefaultTargetCapacityType` of its fleet.
    pub market: String,
    /// The reservation that it uses.
    pub reservation: Option<String>,
    /// Its partition, in a placement group that has them.
    pub partition: Option<u32>,
    /// The template that it was launched from.
    pub template: Template,
    /// Such as `running`.
    pub state: String,
    /// Its tags.
    pub tags: Tags,
    /// When it was launched.
    pub launched: Timestamp,
    /// Since when its system status check has failed.
    pub impaired: Option<Timestamp>,
    /// The code and the description of an event that is scheduled for it.
    pub event: Option<(String, String)>,
}

/// An instance profile.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Its path.
    pub path: String,
    /// Its role's name.
    pub role: Option<String>,
    /// Its tags.
    pub tags: Tags,
}

/// A limit on what fleets can launch. Empty text matches anything.
#[derive(Clone, Debug, Default)]
pub struct Shortage {
    /// The instance type.
    pub instance_type: String,
    /// The zone.
    pub zone: String,
    /// `spot` or `on-demand`.
    pub market: String,
    /// How many instances can still be had.
    pub left: u32,
    /// The fleet error after that; `InsufficientInstanceCapacity` if empty.
    pub code: String,
    /// When it ends, if it does.
    pub until: Option<Instant>,
}

/// What becomes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is served as usual.
    None,
    /// It is refused with this code, such as `RequestLimitExceeded` or `InternalError`.
    Refuse(&'static str),
    /// It is carried out, and answered with `InternalError`.
    FailAfterwards,
    /// It is carried out, and the connection is closed.
    LoseReply,
    /// It is carried out, and never answered.
    Hang,
}

/// A request that came in.
#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `CreateFleet`.
    pub action: String,
    /// Its parameters, if it is in the query protocol.
    pub params: Params,
    /// The error code that the service answered with, leaving injected faults aside.
    pub refused: Option<String>,
    /// When it came.
    pub time: Instant,
}

/// One account in one region. Resources are keyed by ID, or by name where they have no ID.
#[derive(Debug, Default)]
pub struct World {
    /// Its region, which [`Self::move_to`] changes.
    pub(crate) region: String,
    /// The instance types, each offered in every zone that has a subnet.
    pub types: Vec<InstanceSpec>,
    /// Dollars an hour on demand, by instance type. Spot costs a third, and a little more in each later zone.
    pub prices: BTreeMap<String, f64>,
    /// The subnets.
    pub subnets: BTreeMap<String, Subnet>,
    /// The security groups.
    pub security_groups: BTreeMap<String, SecurityGroup>,
    /// The images.
    pub images: BTreeMap<String, Image>,
    /// SSM parameters. A `*` in a name stands for the Kubernetes version.
    pub parameters: BTreeMap<String, String>,
    /// The capacity reservations.
    pub reservations: BTreeMap<String, Reservation>,
    /// The placement groups.
    pub placement_groups: BTreeMap<String, PlacementGroup>,
    /// The Reserved Instances and Savings Plans.
    pub purchases: Purchases,
    /// The launch templates.
    pub templates: BTreeMap<String, Template>,
    /// The instances, terminated ones too.
    pub instances: BTreeMap<String, Instance>,
    /// The IAM roles.
    pub roles: BTreeSet<String>,
    /// The instance profiles.
    pub profiles: BTreeMap<String, Profile>,
    /// The ID of the zone that traffic is shifted away from.
    pub shifted_zone: Option<String>,
    /// Limits on launches.
    pub shortages: Vec<Shortage>,
    /// The most vCPUs that may run, by the letter that the types' names start with.
    pub vcpu_quotas: BTreeMap<char, u32>,
    /// The zone that is down.
    pub down_zone: Option<String>,
    /// Whether a repeated fleet is answered with only its ID and its errors.
    pub repeats_no_instances: bool,
    /// The tenancy that the policy demands, if it demands one.
    pub required_tenancy: Option<String>,
    /// Whether the policy demands session tokens for the metadata service.
    pub requires_metadata_tokens: bool,
    /// How long a new instance stays unknown to every call.
    pub lag: Duration,
    /// The most entries in a page, whatever is asked for.
    pub page_size: usize,
    /// For each action, what goes wrong with its next calls, in order.
    pub faults: BTreeMap<String, VecDeque<Fault>>,
    /// Every request so far.
    pub calls: Vec<Call>,
    /// By client token: the request and its answer.
    pub(crate) fleets: BTreeMap<String, (Params, Value)>,
    /// By receipt: the body, and when it can next be received.
    pub(crate) messages: BTreeMap<String, (String, Instant)>,
    pub(crate) serial: u64,
}

impl World {
    /// An EKS cluster with a subnet in each of three zones, a security group, AL2023 images and a few instance types.
    pub(crate) fn with_cluster() -> Self {
        let mut world =
            Self { region: REGION.into(), page_size: 1000, roles: [NODE_ROLE.into()].into(), ..Self::default() };
        world.offer(|name| TYPES.contains(&name));
        let tags: Tags = [("karpenter.sh/discovery".into(), CLUSTER.into())].into();
        for letter in ["a", "b", "c"] {
            let subnet = Subnet { zone: format!("{REGION}{letter}"), free: 4000, tags: tags.clone() };
            world.subnets.insert(format!("subnet-{letter}"), subnet);
        }
        world.security_groups.insert("sg-1".into(), SecurityGroup { name: "nodes".into(), tags });
        for (architecture, variant) in [("x86_64", "standard"), ("x86_64", "nvidia"), ("arm64", "standard")] {
            world.publish_image(architecture, variant);
        }
        world
    }

    /// Offers the built-in catalog's types that `wanted` picks, at their list prices.
    pub fn offer(&mut self, wanted: impl Fn(&str) -> bool) {
        let built_in = tenon_ec2::built_in();
        self.types = built_in.specs().filter(|spec| wanted(&spec.name)).cloned().collect();
        let price = |spec: &InstanceSpec| Some((spec.name.to_string(), built_in.price(&spec.name)?.dollars()));
        self.prices = self.types.iter().filter_map(price).collect();
    }

    /// Moves the account, and its subnets, to another region. [`Self::prices`] are then in that region's currency.
    pub fn move_to(&mut self, region: &str) {
        self.subnets.values_mut().for_each(|subnet| subnet.zone = subnet.zone.replace(&self.region, region));
        self.region = region.into();
    }

    /// Publishes a new recommended AL2023 image, and returns its ID.
    pub fn publish_image(&mut self, architecture: &str, variant: &str) -> String {
        let id = self.new_id("ami");
        let name = format!("amazon-eks-node-al2023-{architecture}-{variant}-v{}", self.serial);
        let image = Image { name, owner: "amazon".into(), architecture: architecture.into(), ..Image::default() };
        self.images.insert(id.clone(), Image { created: Timestamp::now(), ..image });
        let path = format!("amazon-linux-2023/{architecture}/{variant}/recommended/image_id");
        self.parameters.insert(format!("/aws/service/eks/optimized-ami/*/{path}"), id.clone());
        id
    }

    /// Makes the next calls of `action` go wrong.
    pub fn inject(&mut self, action: &str, faults: impl IntoIterator<Item = Fault>) {
        self.faults.entry(action.into()).or_default().extend(faults);
    }

    /// The calls of `action` that were no dry runs.
    pub fn calls_of(&self, action: &str) -> Vec<Call> {
        self.calls.iter().filter(|call| call.action == action && call.params.get("DryRun") != "true").cloned().collect()
    }

    /// The instances that have not been terminated.
    pub fn live(&self) -> BTreeMap<String, Instance> {
        let live = self.instances.iter().filter(|(_, instance)| instance.state != "terminated");
        live.map(|(id, instance)| (id.clone(), instance.clone())).collect()
    }

    /// Puts a message in the interruption queue.
    pub fn send(&mut self, body: String) {
        let receipt = self.new_id("message");
        self.messages.insert(receipt, (body, Instant::now()));
    }

    /// Puts an event in the interruption queue, as EventBridge would.
    pub fn send_event(&mut self, source: &str, detail_type: &str, detail: &Value) {
        let time = Timestamp::now();
        let event =
            json!({"version": "0", "source": source, "detail-type": detail_type, "time": time, "detail": detail});
        self.send(event.to_string());
    }

    /// How many messages have not been deleted.
    pub fn queued(&self) -> usize {
        self.messages.len()
    }

    /// IDs are scrambled, so that nothing can rely on their order.
    pub(crate) fn new_id(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-0{:016x}", self.serial.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub(crate) fn zones(&self) -> BTreeSet<&str> {
        self.subnets.values().map(|subnet| &*subnet.zone).collect()
    }

    pub(crate) fn spot_price(&self, instance_type: &str, zone: &str) -> Option<f64> {
        Some(self.prices.get(instance_type)? / 3.0 + f64::from(zone_number(zone)) / 10_000.0)
    }

    pub(crate) fn is_visible(&self, instance: &Instance) -> bool {
        Timestamp::now().duration_since(instance.launched).unsigned_abs() >= self.lag
    }
}

/// From 1 for zone `a`.
pub(crate) fn zone_number(zone: &str) -> u8 {
    zone.bytes().last().map_or(0, |letter| letter.saturating_sub(b'a') + 1)
}

pub(crate) fn platform(stated: &str) -> &str {
    if stated.is_empty() { "Linux/UNIX" } else { stated }
}

/// The partition that a region is in, by the start of its name.
pub(crate) fn partition(region: &str) -> &'static str {
    let others = ["cn-", "us-gov-", "eusc-", "us-iso-", "us-isob-", "us-isof-", "eu-isoe-"];
    others.into_iter().find(|start| region.starts_with(start)).unwrap_or("commercial")
}
