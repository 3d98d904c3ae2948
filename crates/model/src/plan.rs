//! What the scheduler decides. Pods and nodes are named by their place in the snapshot.

use std::sync::Arc;

use crate::catalog::{CapacityType, InstanceType, Offering};
use crate::demand::{AwaitedNode, Room};
use crate::keys;
use crate::labels::{LabelSource, Labels};
use crate::limit::{CapCharges, Limit, largest_charges};
use crate::node::Node;
use crate::pool::Pool;
use crate::price::{Price, PriceParts};
use crate::reason::Reason;
use crate::requirement::{Requirement, Requirements};
use crate::resources::Resources;
use crate::text::Text;

/// A place or a reason for every pending pod of a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The nodes to launch, in the best order.
    pub claims: Vec<PlannedClaim>,
    /// Pods that fit on nodes that exist or are on their way.
    pub assignments: Vec<Assignment>,
    /// Pods that fit nowhere.
    pub unplaced: Vec<Unplaced>,
    /// Pools whose own requirements leave them no instance type.
    pub empty_pools: Vec<Text>,
    /// One for each of the snapshot's `demand`, or none if only pods have been planned for.
    pub rooms: Vec<Room>,
    /// The nodes that buffers have made room for, in this plan or an earlier one.
    pub awaited: Vec<AwaitedNode>,
}

impl Plan {
    /// The effective price of the new nodes, each at its cheapest offering.
    pub fn cost(&self) -> Price {
        self.claims.iter().map(|claim| claim.offering.price).sum()
    }

    /// The same by what is paid for.
    pub fn parts(&self) -> PriceParts {
        self.claims.iter().map(|claim| claim.offering.parts()).sum()
    }
}

/// Pods for one of the snapshot's nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// An index into `Snapshot::nodes`.
    pub node: usize,
    /// Indexes into `Snapshot::pending`.
    pub pods: Vec<usize>,
}

/// Pods that are left out for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplaced {
    /// Indexes into `Snapshot::pending`.
    pub pods: Vec<usize>,
    /// Why.
    pub reason: Reason,
}

/// A node to launch. Every offering that it allows suits all of its pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedClaim {
    /// Its pool.
    pub pool: Arc<Pool>,
    /// The labels that do not come from the cloud: the pool's, its name, and a value for each custom requirement.
    pub labels: Labels,
    /// The types it may be, cheapest first; never empty.
    pub instance_types: Vec<Arc<InstanceType>>,
    /// The zones it may be in.
    pub zones: Vec<Text>,
    /// How it may be paid for.
    pub capacity_types: Vec<CapacityType>,
    /// The cheapest offering it allows, which belongs to the first type. If it is reserved, the claim is pinned to it.
    /// Where zones tie on price, it is in the zone that the provider is asked to prefer.
    pub offering: Offering,
    /// The requests of its pods, and of the daemons on the first type, as far as the provider expects every type to
    /// meet them.
    pub requests: Resources,
    /// Whether it leaves less choice than the pool's `minValues` ask.
    pub min_values_relaxed: bool,
    /// Indexes into `Snapshot::pending`. Its placeholders are in [`Plan::rooms`].
    pub pods: Vec<usize>,
}

impl PlannedClaim {
    /// The node that its cheapest offering would give, with no pods yet. No pod can ask for its name.
    pub fn launched(&self) -> Node {
        let Some(instance_type) = self.instance_types.first() else { return Node::default() };
        let from_cloud = instance_type.node_labels(&self.offering);
        Node {
            name: keys::UNKNOWN_NAME.into(),
            pool: Some(self.pool.name.clone()),
            is_new: true,
            labels: self
                .labels
                .with(from_cloud.iter().map(|(key, value)| (key.clone(), value.clone())))
                .with(implied_labels()),
            taints: self.pool.taints.clone(),
            capacity: instance_type.capacity.clone(),
            allocatable: instance_type.allocatable.clone(),
            volume_limits: instance_type.volume_limits.clone(),
            pending_reservation: self.offering.reservation.as_ref().map(|reservation| reservation.id.clone()),
            ..Node::default()
        }
    }

    /// What it counts against these caps once its cheapest offering is launched.
    pub fn planned_charges(&self, caps: &[Arc<Limit>]) -> CapCharges {
        self.charges_of(caps, || self.instance_types.iter().take(1).map(|kind| (&**kind, &self.offering)).collect())
    }

    /// What it counts against them while any option may be launched, even one that is sold out now.
    pub fn largest_charges(&self, caps: &[Arc<Limit>]) -> CapCharges {
        self.charges_of(caps, || {
            let all = self.requirements();
            let decided: Vec<_> = all.iter().filter(|(key, _)| self.pool.catalog.decides(key)).collect();
            let offered =
                self.instance_types.iter().flat_map(|kind| kind.offerings.iter().map(move |it| (&**kind, it)));
            offered.filter(|(kind, it)| decided.iter().all(|(key, rule)| rule.allows((it, kind).label(key)))).collect()
        })
    }

    fn charges_of<'a>(
        &self,
        caps: &[Arc<Limit>],
        options: impl FnOnce() -> Vec<(&'a InstanceType, &'a Offering)>,
    ) -> CapCharges {
        if caps.is_empty() {
            return CapCharges::new();
        }
        largest_charges(caps, Some(&self.pool.name), &self.labels.with(implied_labels()), &options())
    }

    /// The offerings that differ from [`Self::offering`] only in their zone, and that one.
    pub fn tied_offerings(&self) -> impl Iterator<Item = &Offering> {
        let own = &self.offering;
        let is_allowed = |offering: &Offering| {
            let mut stated = self.pool.requirements.iter();
            self.zones.contains(&offering.zone)
                && stated.all(|(key, wanted)| offering.label(key).is_none_or(|value| wanted.allows(Some(value))))
                && (offering.labels.iter()).all(|(key, value)| self.labels.get(key).is_none_or(|own| own == value))
        };
        let offerings = self.instance_types.iter().take(1).flat_map(|first| &first.offerings);
        offerings.filter(move |other| {
            (other.price, other.capacity_type, &other.reservation) == (own.price, own.capacity_type, &own.reservation)
                && other.available
                && other.labels.iter().map(|(key, _)| key).eq(own.labels.iter().map(|(key, _)| key))
                && is_allowed(other)
        })
    }

    /// The zone that the provider should take, if price leaves it a choice.
    pub fn preferred_zone(&self) -> Option<&Text> {
        let zone = &self.offering.zone;
        self.tied_offerings().any(|other| other.zone != *zone).then_some(zone)
    }

    /// The requirements of its NodeClaim, without `minValues`.
    pub fn requirements(&self) -> Requirements {
        let mut requirements = self.pool.requirements.intersect(&Requirements::from_labels(&self.labels));
        let types = self.instance_types.iter().map(|instance_type| instance_type.name.clone());
        requirements.add(keys::INSTANCE_TYPE, Requirement::one_of(types));
        requirements.add(keys::ZONE, Requirement::one_of(self.zones.iter().cloned()));
        requirements
            .add(keys::CAPACITY_TYPE, Requirement::one_of(self.capacity_types.iter().map(|kind| kind.as_str())));
        if let Some(reservation) = &self.offering.reservation {
            requirements.add(reservation.label_key.clone(), Requirement::one_of([reservation.id.clone()]));
        }
        requirements
    }
}

fn implied_labels() -> impl Iterator<Item = (&'static str, &'static str)> {
    [keys::HOSTNAME, keys::REGISTERED, keys::INITIALIZED].into_iter().filter_map(|key| Some((key, keys::implied(key)?)))
}
