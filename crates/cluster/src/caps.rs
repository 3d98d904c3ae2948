//! The caps in force, and what each node counts against them.

use std::sync::Arc;

use tenon_api::{CapacityQuota, NodeClassRef, NodePool};
use tenon_model::disruption::offering_of;
use tenon_model::{
    CapCharges, CapacityType, Catalog, InstanceType, LabelSource, Limit, Measure, Node, Offering, Price, Scope,
    cap_charges, keys, largest_charges,
};

use crate::optional::Objects;
use crate::table::Table;

/// Of any pool, be it static, invalid or being deleted.
#[derive(Debug, PartialEq)]
pub(crate) struct PoolCapRecord {
    /// Its catalog prices the pool's nodes.
    pub(crate) class: NodeClassRef,
    pub(crate) cap: Option<Limit>,
}

impl PoolCapRecord {
    pub(crate) fn read(pool: &NodePool) -> Self {
        let cap = pool.cap().unwrap_or_else(|cause| {
            let scope = Scope::Pool(pool.metadata.name.as_deref().unwrap_or_default().into());
            let mut unknown = unreadable(scope, cause);
            // A limit on a pool's nodes would be taken for one of its own.
            unknown.id.measure = Measure::Dollars;
            Some(unknown)
        });
        Self { class: pool.spec.template.spec.node_class_ref.clone(), cap }
    }
}

fn unreadable(scope: Scope, cause: impl std::fmt::Display) -> Limit {
    let (kind, name) = scope.object();
    let fault = format!("{kind} {name} cannot be read: {cause}");
    Limit::unknown(scope, fault)
}

/// A quota that cannot be read allows no node that it selects, and none at all if even that is not known.
fn of_quota(quota: &CapacityQuota) -> Vec<Limit> {
    quota.caps().unwrap_or_else(|cause| {
        let scope = Scope::Quota(quota.metadata.name.as_deref().unwrap_or_default().into());
        vec![Limit { selector: quota.selector().unwrap_or_default(), ..unreadable(scope, cause) }]
    })
}

pub(crate) fn in_force(pools: &Table<PoolCapRecord>, quotas: &Objects<CapacityQuota>) -> Vec<Arc<Limit>> {
    const FORBIDDEN: &str = "the controller may not list CapacityQuotas, and so knows none of their limits";
    let unlisted = quotas.is_forbidden().then(|| Limit::unknown(Scope::Quota("*".into()), FORBIDDEN));
    let malformed = quotas.unreadable().map(|(name, it)| unreadable(Scope::Quota(name.clone()), &it.cause));
    let of_quotas = quotas.iter().flat_map(|quota| of_quota(quota));
    let of_pools = pools.iter().filter_map(|(_, record)| record.cap.clone());
    unlisted.into_iter().chain(malformed).chain(of_quotas).chain(of_pools).map(Arc::new).collect()
}

/// All that a node's charges follow from, besides the node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Charging {
    pub(crate) caps: Vec<Arc<Limit>>,
    /// Those of all pools if a cap is in dollars, and otherwise none.
    catalogs: Vec<Arc<Catalog>>,
}

impl Charging {
    pub(crate) fn new(caps: Vec<Arc<Limit>>, of_pools: impl Iterator<Item = Arc<Catalog>>) -> Self {
        let mut catalogs: Vec<Arc<Catalog>> = Vec::new();
        if caps.iter().any(|cap| cap.id.measure == Measure::Dollars) {
            for catalog in of_pools {
                catalogs.extend((!catalogs.iter().any(|known| Arc::ptr_eq(known, &catalog))).then_some(catalog));
            }
        }
        Self { caps, catalogs }
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.caps == other.caps && self.catalogs.iter().map(Arc::as_ptr).eq(other.catalogs.iter().map(Arc::as_ptr))
    }

    /// For a node that has its instance. `catalog` is its own, if it has a claim.
    pub(crate) fn of_launched(&self, node: &Node, catalog: Option<&Catalog>) -> CapCharges {
        let price = if self.catalogs.is_empty() { Price::ZERO } else { self.list_price(node, catalog) };
        cap_charges(&self.caps, |cap| {
            cap.selects(node.pool.as_deref(), &node.labels).then(|| cap.id.measure.of(&node.capacity, price))
        })
    }

    /// For a claim that may get any of these options. If none is known, as before its NodeClass is ready, it counts
    /// with what it requests against each cap that its labels do not rule out.
    pub(crate) fn of_unlaunched(&self, node: &Node, options: &[(&InstanceType, &Offering)]) -> CapCharges {
        if !options.is_empty() {
            return largest_charges(&self.caps, node.pool.as_deref(), &node.labels, options);
        }
        let price = cheapest_as_large(node, self.catalogs.iter().map(AsRef::as_ref));
        cap_charges(&self.caps, |cap| {
            cap.may_select(node.pool.as_deref(), &node.labels).then(|| cap.id.measure.of(&node.capacity, price))
        })
    }

    /// Where the labels leave the price open, it is taken to be high. A Node without an instance type is no machine of
    /// the cloud's.
    fn list_price(&self, node: &Node, own: Option<&Catalog>) -> Price {
        let Some(name) = node.label(keys::INSTANCE_TYPE) else { return Price::ZERO };
        let catalogs = || own.into_iter().chain(self.catalogs.iter().map(AsRef::as_ref));
        let exact = catalogs().find_map(|catalog| offering_of(node, catalog)).map(Offering::list_price);
        let of_type =
            || catalogs().find_map(|catalog| catalog.get(name)?.offerings.iter().map(Offering::list_price).max());
        exact.or_else(of_type).unwrap_or_else(|| cheapest_as_large(node, catalogs()))
    }
}

/// The lowest on-demand price of a type with as many cores and as much memory.
fn cheapest_as_large<'a>(node: &Node, catalogs: impl Iterator<Item = &'a Catalog>) -> Price {
    let is_as_large = |kind: &&Arc<InstanceType>| {
        [keys::CPU, keys::MEMORY].iter().all(|name| kind.capacity.get(name) >= node.capacity.get(name))
    };
    let offerings = catalogs.flat_map(Catalog::instance_types).filter(is_as_large).flat_map(|kind| &kind.offerings);
    let on_demand = offerings.filter(|offering| offering.capacity_type == CapacityType::OnDemand);
    on_demand.map(Offering::list_price).min().unwrap_or_default()
}
