//! What the catalogs show to be wrong with a commitment that is valid in itself.

use std::slice;
use std::sync::Arc;

use tenon_model::{CapacityType, Commitment, Coverage, Instance, InstanceType, Pool, Price, Requirements, Text};

use super::stocks::Stocks;

/// Something that a commitment's owner should know. It costs what it says all the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    /// No catalog has the family.
    #[error("spec.family: no NodePool's catalog has the family {0:?}")]
    UnknownFamily(Text),
    /// No catalog has the type.
    #[error("spec.instanceType: no NodePool's catalog has the type {0:?}")]
    UnknownInstanceType(Text),
    /// No catalog has the type in the zone.
    #[error("spec.zone: no NodePool's catalog has that type on demand in the zone {0:?}")]
    UnknownZone(Text),
    /// Some exact rates are for types that no catalog has, or that are of another family.
    #[error("spec.rates: the plan can cover no type {first:?}{}", more(*count))]
    UnknownRates {
        /// The first of them.
        first: Text,
        /// How many there are.
        count: usize,
    },
    /// An exact rate is no discount.
    #[error("spec.rates: the rate for {0:?} is above its list price")]
    RateAboveListPrice(Text),
    /// The pools' requirements rule out all that it covers.
    #[error("no NodePool may launch an on-demand node that it covers")]
    NotLaunchable,
    /// The same discount may be counted twice.
    #[error(
        "a NodeOverlay lowers the price of {0:?}, which it covers; if the overlay stands for this commitment, remove it"
    )]
    DiscountOverlay(Text),
}

fn more(count: usize) -> String {
    if count > 1 { format!(", nor {} more", count - 1) } else { String::new() }
}

impl Doubt {
    /// One word for it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::UnknownFamily(_) => "UnknownFamily",
            Self::UnknownInstanceType(_) => "UnknownInstanceType",
            Self::UnknownRates { .. } => "UnknownRates",
            Self::UnknownZone(_) => "UnknownZone",
            Self::RateAboveListPrice(_) => "RateAboveListPrice",
            Self::NotLaunchable => "NotLaunchable",
            Self::DiscountOverlay(_) => "DiscountOverlay",
        }
    }

    /// Whether the commitment names something that does not exist, as after a typing error.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::UnknownFamily(_) | Self::UnknownInstanceType(_) | Self::UnknownZone(_))
    }
}

/// The gravest first. With no pool there is no catalog, and nothing to say.
pub fn doubts(commitment: &Arc<Commitment>, pools: &[Arc<Pool>]) -> Vec<Doubt> {
    if pools.is_empty() {
        return Vec::new();
    }
    let (stocks, mut doubts) = (Stocks::new(slice::from_ref(commitment), pools), of_names(commitment, pools));
    let covered = |listed: &InstanceType, asked: &Requirements| {
        let on_demand = listed.offerings.iter().filter(|it| it.capacity_type == CapacityType::OnDemand);
        let instances = on_demand.filter(|it| asked.allow(&(it, listed))).map(|it| Instance::of_offering(listed, it));
        instances.filter(|instance| stocks.draw(0, instance).is_some()).min_by_key(|it| it.price >= it.list_price)
    };
    let (mut is_launchable, mut discounted) = (false, None);
    for pool in pools {
        let asked = pool.catalog.decided(&pool.requirements);
        let types = || pool.catalog.instance_types().iter();
        is_launchable = is_launchable || types().any(|listed| covered(listed, &asked).is_some());
        let mut overlaid = types().filter(|listed| listed.overlaid.price).filter_map(|listed| covered(listed, &asked));
        discounted = discounted.or_else(|| overlaid.find(|instance| instance.price < instance.list_price));
    }
    let has_error = doubts.iter().any(Doubt::is_error);
    doubts.extend((!is_launchable && !has_error && stocks.amount(0) > 0.0).then_some(Doubt::NotLaunchable));
    doubts.extend(discounted.map(|instance| Doubt::DiscountOverlay(instance.instance_type)));
    doubts
}

fn of_names(commitment: &Commitment, pools: &[Arc<Pool>]) -> Vec<Doubt> {
    let listed = |name: &Text| pools.iter().filter_map(|pool| pool.catalog.get(name)).collect::<Vec<_>>();
    let on_demand = |name: &Text| {
        listed(name).into_iter().flat_map(|it| &it.offerings).filter(|it| it.capacity_type == CapacityType::OnDemand)
    };
    match &commitment.coverage {
        Coverage::ReservedInstances { instance_type, zone, .. } if listed(instance_type).is_empty() => {
            // Regional ones cover the other sizes of their family.
            let family = instance_type.split_once('.').map(|(family, _)| family);
            let mut types = pools.iter().flat_map(|pool| pool.catalog.instance_types());
            let covers_others = zone.is_none()
                && Instance::size_by_name(instance_type).is_some()
                && types.any(|it| family == Some(&Instance::family_of(it)));
            (!covers_others).then(|| Doubt::UnknownInstanceType(instance_type.clone())).into_iter().collect()
        }
        Coverage::ReservedInstances { instance_type, zone, .. } => {
            let unknown = zone.iter().filter(|zone| on_demand(instance_type).all(|offering| offering.zone != **zone));
            unknown.cloned().map(Doubt::UnknownZone).collect()
        }
        Coverage::SavingsPlan { family, rates } => {
            let is_of_family =
                |it: &Arc<InstanceType>| family.as_ref().is_none_or(|own| *own == Instance::family_of(it));
            let is_known = pools.iter().flat_map(|pool| pool.catalog.instance_types()).any(is_of_family);
            let mut unknown = rates.exact.keys().filter(|name| !listed(name).into_iter().any(is_of_family));
            let is_dear = |(name, rate): &(&Text, &Price)| {
                on_demand(name).map(|it| it.list_price()).max().is_some_and(|it| it < **rate)
            };
            let doubts = [
                family.clone().filter(|_| !is_known).map(Doubt::UnknownFamily),
                unknown.next().map(|first| Doubt::UnknownRates { first: first.clone(), count: 1 + unknown.count() }),
                rates.exact.iter().find(is_dear).map(|(name, _)| Doubt::RateAboveListPrice(name.clone())),
            ];
            doubts.into_iter().flatten().collect()
        }
    }
}
