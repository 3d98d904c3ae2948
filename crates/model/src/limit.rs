//! The most that some nodes may add up to: a pool's own limits, a CapacityQuota's, and the caps in dollars on either.
//!
//! A *cap* is any limit but those in a pool's `spec.limits`. Nodes count against a cap until they are gone, so it holds
//! during a move too.

use std::fmt;
use std::sync::Arc;

use crate::catalog::{InstanceType, Offering};
use crate::keys;
use crate::labels::{LabelSource, Labels};
use crate::price::Price;
use crate::quantity::Quantity;
use crate::requirement::Requirements;
use crate::resources::Resources;
use crate::text::Text;

/// The object that states a limit, by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// A NodePool, for its own nodes.
    Pool(Text),
    /// A CapacityQuota, for the nodes that it selects.
    Quota(Text),
}

impl Scope {
    /// The object's kind and name.
    pub fn object(&self) -> (&'static str, &Text) {
        match self {
            Self::Pool(name) => ("NodePool", name),
            Self::Quota(name) => ("CapacityQuota", name),
        }
    }
}

/// What a limit adds up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Measure {
    /// The capacity of this resource.
    Resource(Text),
    /// One for each node.
    Nodes,
    /// List prices. A unit is a millionth of a dollar an hour, so that a quantity holds a price exactly.
    Dollars,
}

impl Measure {
    /// The one that a key of a list of limits stands for.
    pub fn named(name: &str) -> Self {
        if name == keys::NODES { Self::Nodes } else { Self::Resource(name.into()) }
    }

    /// The key under which its limit is written.
    pub fn name(&self) -> &str {
        match self {
            Self::Resource(name) => name,
            Self::Nodes => keys::NODES,
            Self::Dollars => keys::MAX_DOLLARS_PER_HOUR,
        }
    }

    /// A price as an amount of [`Self::Dollars`].
    pub fn dollars(price: Price) -> Quantity {
        Quantity::from_millis(i64::try_from(price.nanos()).unwrap_or(i64::MAX))
    }

    /// What one node has of it.
    pub fn of(&self, capacity: &Resources, list_price: Price) -> Quantity {
        match self {
            Self::Resource(name) => capacity.get(name).max(Quantity::ZERO),
            Self::Nodes => Quantity::from_units(1),
            Self::Dollars => Self::dollars(list_price),
        }
    }

    /// An amount in cores, bytes, nodes or dollars an hour.
    pub fn number(&self, amount: Quantity) -> f64 {
        if *self == Self::Dollars {
            Price::from_nanos(amount.millis().unsigned_abs()).dollars()
        } else {
            amount.as_f64()
        }
    }

    /// An amount as a manifest would have it.
    pub fn text(&self, amount: Quantity) -> String {
        if *self == Self::Dollars { self.number(amount).to_string() } else { amount.to_string() }
    }
}

/// What tells one limit from all others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LimitId {
    /// Whose it is.
    pub scope: Scope,
    /// What it adds up.
    pub measure: Measure,
}

impl LimitId {
    /// Whether it is any limit but those in a pool's `spec.limits`.
    pub fn is_cap(&self) -> bool {
        matches!(self.scope, Scope::Quota(_)) || self.measure == Measure::Dollars
    }
}

/// What a node counts against each cap that it draws on.
pub type CapCharges = Vec<(LimitId, Quantity)>;

/// The most that some nodes may have of one thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Which limit it is.
    pub id: LimitId,
    /// What the labels of a quota's nodes meet.
    pub selector: Requirements,
    /// The most.
    pub most: Quantity,
    /// Why the real limit is not known, as a clause. This one then stands in for it, and allows no node.
    pub fault: Option<Text>,
}

impl Limit {
    /// One with no selector.
    pub fn new(scope: Scope, measure: Measure, most: Quantity) -> Self {
        Self { id: LimitId { scope, measure }, selector: Requirements::default(), most, fault: None }
    }

    /// Stands in for the limits of an object that cannot be read.
    pub fn unknown(scope: Scope, fault: impl Into<Text>) -> Self {
        Self { fault: Some(fault.into()), ..Self::new(scope, Measure::Nodes, Quantity::ZERO) }
    }

    /// Whether it counts a node of this pool with these labels.
    pub fn selects(&self, pool: Option<&str>, labels: &impl LabelSource) -> bool {
        match &self.id.scope {
            Scope::Pool(name) => pool == Some(name),
            Scope::Quota(_) => self.selector.allow(labels),
        }
    }

    /// The same for a node that may get further labels.
    pub fn may_select(&self, pool: Option<&str>, known: &impl LabelSource) -> bool {
        match &self.id.scope {
            Scope::Pool(name) => pool == Some(name),
            Scope::Quota(_) => self
                .selector
                .iter()
                .all(|(key, wanted)| known.label(key).is_none_or(|value| wanted.allows(Some(value)))),
        }
    }

    /// Why a pool launches no node that would pass it. It reads after the pool's name.
    pub fn refusal(&self) -> String {
        match &self.fault {
            Some(fault) => format!("may launch no such node, as {fault}"),
            None => format!("would pass {self}"),
        }
    }
}

/// Reads in a sentence about a pool, as in "its limit of 10 on cpu".
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (most, measure) = (self.id.measure.text(self.most), self.id.measure.name());
        match &self.id.scope {
            Scope::Pool(_) => write!(f, "its limit of {most} on {measure}"),
            Scope::Quota(name) => write!(f, "the limit of {most} on {measure} in CapacityQuota {name}"),
        }
    }
}

/// The charges that are above zero.
pub fn cap_charges(caps: &[Arc<Limit>], charge: impl Fn(&Limit) -> Option<Quantity>) -> CapCharges {
    let charged = caps.iter().filter_map(|cap| Some((cap, charge(cap).filter(|amount| *amount > Quantity::ZERO)?)));
    charged.map(|(cap, amount)| (cap.id.clone(), amount)).collect()
}

/// The charges of a claim that may get any of these options: against each cap, the largest option that it selects.
/// `labels` are those that the node has whichever is launched.
pub fn largest_charges(
    caps: &[Arc<Limit>],
    pool: Option<&str>,
    labels: &Labels,
    options: &[(&InstanceType, &Offering)],
) -> CapCharges {
    cap_charges(caps, |cap| {
        let selected = options.iter().filter(|(kind, offering)| cap.selects(pool, &(*offering, (*kind, labels))));
        selected.map(|(kind, offering)| cap.id.measure.of(&kind.capacity, offering.list_price())).max()
    })
}
