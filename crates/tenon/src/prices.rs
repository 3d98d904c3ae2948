//! What nodes cost, and how far that can be believed.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::Add;
use std::sync::Arc;

use serde::Serializer;
use tenon_ec2::{FeatureGates, Tenancies};
use tenon_manifests::Printable;
use tenon_model::disruption::{Move, offering_of};
use tenon_model::{
    CapacityType, Catalog, InstanceType, Labels, Node, PlannedClaim, Pool, Price, PriceParts, Snapshot, keys,
};
use tenon_pricing::bill::doubts;

use crate::catalog;
use crate::input::Input;
use crate::output::{self, Failure};
use crate::words::money;

/// The pools whose catalogs price the nodes. A cluster that has none yet has a bill all the same.
pub(crate) fn pools(input: &Input) -> Result<Vec<Arc<Pool>>, Failure> {
    let pools: Vec<_> = input.snapshot.pools.iter().chain(&input.static_pools.pools).cloned().collect();
    if !pools.is_empty() || input.snapshot.nodes.is_empty() {
        return Ok(pools);
    }
    let catalog = match input.manifests.catalogs.values().next() {
        Some(given) => given.clone(),
        None => {
            catalog::tell_source();
            Arc::new(catalog::shaped_by(None, Tenancies::Default, FeatureGates::default())?)
        }
    };
    Ok(vec![Arc::new(Pool { catalog, ..Pool::default() })])
}

/// The hourly price of one node or of several.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) parts: PriceParts,
    pub(crate) is_guessed: bool,
}

impl Cost {
    /// At its cheapest offering.
    pub(crate) fn of_claim(claim: &PlannedClaim) -> Self {
        Self { parts: claim.offering.parts(), is_guessed: !guesses_of_claim(claim).is_empty() }
    }

    /// `None` unless its pool's catalog has its offering.
    pub(crate) fn of_node(input: &Input, node: &Node) -> Option<Self> {
        let offering = offering_of(node, &input.pool_of(node)?.catalog)?;
        Some(Self { parts: offering.parts(), is_guessed: !guesses_of_node(input, node).is_empty() })
    }

    /// Of the nodes that go, as far as they have a price, and of those that come.
    pub(crate) fn of_move(input: &Input, found: &Move) -> (Self, Self) {
        let before = found.remove.iter().filter_map(|&node| Self::of_node(input, &input.snapshot.nodes[node]));
        (before.sum(), found.launch.iter().map(Self::of_claim).sum())
    }

    /// The effective price, which the planners go by.
    pub(crate) fn total(self) -> Price {
        self.parts.effective()
    }

    /// What goes before a figure that rests on a guess.
    pub(crate) fn mark(self) -> &'static str {
        if self.is_guessed { "~" } else { "" }
    }

    /// Whether overlays or disks make the effective price differ from the list price, as CPU credits alone may too.
    pub(crate) fn is_adjusted(self) -> bool {
        self.parts.instance != self.parts.list || self.parts.disks > Price::ZERO
    }

    /// What does so, as in "overlays and disks".
    pub(crate) fn adjustments(self) -> String {
        let all = [(self.parts.instance != self.parts.list, "overlays"), (self.parts.disks > Price::ZERO, "disks")];
        let all = all.into_iter().chain([(self.parts.surcharge > Price::ZERO, "CPU credits")]);
        let mut names: Vec<_> = all.filter_map(|(counts, name)| counts.then_some(name)).collect();
        let last = names.pop().unwrap_or_default();
        if names.is_empty() { last.into() } else { format!("{} and {last}", names.join(", ")) }
    }

    /// A clause to follow the list price of the instances; empty if that is all there is to pay.
    pub(crate) fn effective_clause(self) -> String {
        if self.is_adjusted() {
            format!(", or {}${} an hour with {}", self.mark(), money(self.total().dollars(), 4), self.adjustments())
        } else if self.parts.surcharge > Price::ZERO {
            format!(", and up to ${} an hour for CPU credits", money(self.parts.surcharge.dollars(), 4))
        } else {
            String::new()
        }
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { parts: self.parts + other.parts, is_guessed: self.is_guessed || other.is_guessed }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// Why its price is a guess, in clauses. Empty if the price is known.
pub(crate) fn guesses_of_claim(claim: &PlannedClaim) -> Vec<&str> {
    let first = claim.instance_types.first();
    first.map(|first| claim.pool.catalog.guesses_for(&(&claim.offering, &**first))).unwrap_or_default()
}

/// Whether it is shown as on-demand only because spot, which it would be launched as, has no price of its own.
pub(crate) fn hides_spot(claim: &PlannedClaim) -> bool {
    let spot: Labels = [(keys::CAPACITY_TYPE, CapacityType::Spot.as_str())].into_iter().collect();
    claim.offering.capacity_type == CapacityType::OnDemand
        && claim.capacity_types.contains(&CapacityType::Spot)
        && claim.pool.catalog.guesses().iter().any(|guess| guess.labels == spot)
}

/// Why a node's price is a guess, in clauses.
pub(crate) fn guesses_of_node<'a>(input: &'a Input, node: &Node) -> Vec<&'a str> {
    input.pool_of(node).map(|pool| pool.catalog.guesses_for(node)).unwrap_or_default()
}

/// The cluster in which to look for savings: no pool offers anything at a guessed price.
pub(crate) fn without_guesses(snapshot: &Snapshot) -> Snapshot {
    with_types_changed(snapshot, |catalog, instance_type| {
        let offerings = instance_type.offerings.iter();
        let known = offerings.filter(|offering| catalog.guesses_for(&(*offering, instance_type)).is_empty());
        let known: Vec<_> = known.cloned().collect();
        (known.len() < instance_type.offerings.len())
            .then(|| InstanceType { offerings: known, ..instance_type.clone() })
    })
}

/// The cluster in which nodes cost only the list prices of their instances. `None` if that is so already.
pub(crate) fn at_list_prices(snapshot: &Snapshot) -> Option<Snapshot> {
    let types = snapshot.pools.iter().flat_map(|pool| pool.catalog.instance_types());
    let differs = types.flat_map(|it| &it.offerings).any(|it| it.price != it.list_price());
    differs.then(|| with_types_changed(snapshot, |_, it| it.repriced(PriceParts::only_listed)))
}

/// `change` answers `None` for a type that stays as it is. Pools that shared a catalog still do.
fn with_types_changed(
    snapshot: &Snapshot,
    change: impl Fn(&Catalog, &InstanceType) -> Option<InstanceType>,
) -> Snapshot {
    let mut changed = BTreeMap::new();
    let pools = snapshot.pools.iter().map(|pool| {
        let old = &pool.catalog;
        let types = old.instance_types().iter().map(|it| change(old, it).map_or_else(|| it.clone(), Arc::new));
        let catalog = changed.entry(Arc::as_ptr(old)).or_insert_with(|| Arc::new(old.with_types(types)));
        Arc::new(Pool { catalog: catalog.clone(), ..Pool::clone(pool) })
    });
    Snapshot { pools: pools.collect(), ..snapshot.clone() }
}

/// Says whose prices are used, if the built-in ones stand in for those of another region's zones.
pub(crate) fn region_note<'a>(input: &Input, mut zones: impl Iterator<Item = &'a str>) -> Option<String> {
    let region = tenon_ec2::built_in().region();
    let foreign = zones.find(|zone| !zone.starts_with(region)).filter(|_| input.catalogs.are_built_in)?;
    Some(format!("Prices and instance types are those of {region}, and may differ in {foreign}."))
}

/// For a field of JSON or YAML.
pub(crate) fn dollars<S: Serializer>(price: &Price, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(price.dollars())
}

/// Warns of each commitment that may not be what its owner has in mind, and returns the warnings of each.
pub(crate) fn tell_of_commitments(input: &Input, pools: &[Arc<Pool>]) -> Vec<Vec<String>> {
    let said = |it| doubts(it, pools).iter().map(ToString::to_string).collect();
    let warnings: Vec<Vec<String>> = input.snapshot.commitments.iter().map(said).collect();
    for (commitment, own) in input.snapshot.commitments.iter().zip(&warnings) {
        own.iter().for_each(|it| output::warn(Printable(&format!("Commitment {}: {it}", commitment.name))));
    }
    tell_of_ended(input);
    warnings
}

fn tell_of_ended(input: &Input) {
    for commitment in input.manifests.cluster.commitments().iter() {
        if let Some(end) = commitment.end().filter(|end| *end <= input.now) {
            let name = Printable(commitment.metadata.name.as_deref().unwrap_or_default());
            output::note(format_args!("Commitment {name} ended at {end}, and covers and costs nothing"));
        }
    }
}
