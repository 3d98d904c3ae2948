//! What each NodePool may have, has and costs.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::{NodeClaim, NodeClassRef, ResourceList};
use tenon_model::disruption::offering_of;
use tenon_model::{Catalog, Offering, Price};

use crate::metrics::page::{LabelText, Page};
use crate::objects::{ClaimExt, ObjectExt};
use crate::state::State;

const LIMIT: &str = "karpenter_nodepools_limit";
const USAGE: &str = "karpenter_nodepools_usage";
const COST: &str = "karpenter_nodepools_cost_total";

pub(super) fn write(page: &mut Page, state: &State, catalog: impl Fn(&NodeClassRef) -> Option<Arc<Catalog>>) {
    let of_pool = |pool: &str| LabelText::default().with("nodepool", pool);
    let amounts =
        |list: Option<&ResourceList>| list.and_then(|list| tenon_api::resources(list).ok()).unwrap_or_default();
    page.begin(LIMIT, "gauge", "The NodePool's limits.");
    for pool in state.pools.iter() {
        page.resources(LIMIT, &of_pool(pool.name()), &amounts(pool.spec.limits.as_ref()));
    }
    page.begin(USAGE, "gauge", "What counts against the NodePool's limits.");
    for pool in state.pools.iter() {
        page.resources(USAGE, &of_pool(pool.name()), &amounts(pool.status.as_ref().map(|status| &status.resources)));
    }

    let mut costs: BTreeMap<&str, Price> = state.pools.iter().map(|pool| (pool.name(), Price::ZERO)).collect();
    for claim in state.claims.iter().filter(|claim| claim.provider_id().is_some()) {
        let price = catalog(&claim.spec.node_class_ref).and_then(|catalog| price(claim, &catalog));
        let cost = costs.entry(claim.pool()).or_default();
        *cost = *cost + price.unwrap_or_default();
    }
    page.begin(COST, "gauge", "What the NodePool's instances cost, in dollars an hour.");
    for (pool, cost) in costs {
        page.series(COST, &of_pool(pool), cost.dollars());
    }
}

fn price(claim: &NodeClaim, catalog: &Catalog) -> Option<Price> {
    offering_of(&claim.model_labels(), catalog).map(Offering::list_price)
}
