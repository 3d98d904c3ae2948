//! Turns each packed node into a claim that leaves the cloud as much choice as its pods and its pool's limits allow.

use std::collections::BTreeSet;

use tenon_model::{CapacityType, PlannedClaim, Quantity, Resources, Text, keys};

use crate::budget::Funds;
use crate::cargo::Loaded;
use crate::pass::Pass;
use crate::shop::{Dish, Part};

/// The offers of each type that a claim lists, that type's cheapest first.
struct Listing {
    types: Vec<usize>,
    allowed: Vec<usize>,
    meets_min_values: bool,
}

pub(crate) fn write(pass: &mut Pass, loaded: Vec<Loaded>) -> Vec<PlannedClaim> {
    let mut spare = pass.budget.funds.clone();
    loaded.iter().for_each(|node| spare.pay(&node.bought.draws));
    let mut to_come = vec![0; pass.shop.pools.len()];
    loaded.iter().for_each(|node| to_come[pass.shop.templates[node.bought.part.template].pool] += 1);
    let claim = |node: Loaded| {
        let pool = pass.shop.templates[node.bought.part.template].pool;
        let listing = listing(pass, &node, &mut spare, to_come[pool]);
        to_come[pool] -= 1;
        claim(pass, node, &listing)
    };
    let mut claims: Vec<_> = loaded.into_iter().map(claim).collect();
    claims.sort_by_cached_key(turn);
    claims
}

/// kube-scheduler gives a pod the emptiest node, where a small one takes the card that a large one needs. So the nodes
/// with accelerators come last, from small to large. Other nodes gain nothing from an order.
fn turn(claim: &PlannedClaim) -> Option<[Quantity; 2]> {
    let instance_type = claim.instance_types.first().filter(|it| it.is_accelerated())?;
    Some([keys::CPU, keys::MEMORY].map(|name| instance_type.allocatable.get(name)))
}

/// A claim counts against limits at its largest option. `spare` is what the plan leaves of them, and is shared among
/// this claim and the others `to_come` of its pool.
fn listing(pass: &mut Pass, node: &Loaded, spare: &mut Funds, to_come: i64) -> Listing {
    let (cell, choice) = (node.bought.part, &node.bought.choice);
    let alone = Listing { types: vec![choice.offer], allowed: vec![choice.offer], meets_min_values: false };
    if choice.is_reserved {
        let padded = pass.shop.padding(cell.template, choice.offer);
        return Listing { meets_min_values: padded.is_some(), types: padded.unwrap_or(alone.types), ..alone };
    }
    let accounts = pass.budget.resource_accounts(pass.shop.templates[cell.template].pool).to_vec();
    let allowance: Vec<i64> = accounts
        .iter()
        .zip(&choice.charge)
        .map(|(&account, own)| own.saturating_add(spare.0[account] / to_come))
        .collect();
    let regions = &mut pass.shop.regions;
    let suitable = node.regions.iter().fold(pass.shop.templates[cell.template].offers, |offers, &region| {
        regions.both(offers, regions.offers_of(region, cell.template))
    });
    let listing = (list(pass, Part { offers: suitable, ..cell }, node, &allowance))
        .or_else(|| list(pass, cell, node, &allowance))
        .or_else(|| {
            let narrow = pass.shop.beside(cell, choice.offer);
            list(pass, narrow, node, &allowance)
        })
        .unwrap_or(alone);
    for (index, (account, own)) in accounts.into_iter().zip(&choice.charge).enumerate() {
        let charges = listing.types.iter().filter_map(|&offer| pass.shop.charge(cell.template, offer).nth(index));
        spare.0[account] -= charges.max().unwrap_or(0) - own;
    }
    listing
}

/// `None` if the part's menu is worse than what the packer chose.
fn list(pass: &mut Pass, part: Part, node: &Loaded, allowance: &[i64]) -> Option<Listing> {
    let (menu, choice) = (pass.shop.menu(part), &node.bought.choice);
    let suits = |dish: &Dish| {
        node.load.fits(&dish.room)
            && (choice.is_exotic || !dish.is_exotic)
            && pass.shop.charge(part.template, dish.offer).zip(allowance).all(|(charge, most)| charge <= *most)
    };
    let cover = menu.cover(suits).ok();
    let meets_min_values = cover.is_some();
    let mut listed = cover.unwrap_or_default();
    let more = (0..menu.dishes.len()).filter(|&dish| suits(&menu.dishes[dish]) && !listed.contains(&dish));
    let more: Vec<usize> = more.take(pass.settings.max_instance_types.max(1).saturating_sub(listed.len())).collect();
    listed.extend(more);
    listed.sort_unstable();
    let price = |offer: usize| pass.shop.stock(part.template).offering(offer).price;
    let is_as_good = price(menu.dishes[*listed.first()?].offer) <= price(choice.offer)
        && meets_min_values >= choice.meets_min_values;
    let dishes = || listed.iter().map(|&dish| &menu.dishes[dish]);
    is_as_good.then(|| Listing {
        types: dishes().map(|dish| dish.offer).collect(),
        allowed: dishes().flat_map(|dish| dish.offers.iter().copied()).collect(),
        meets_min_values,
    })
}

fn claim(pass: &Pass, node: Loaded, listing: &Listing) -> PlannedClaim {
    let (shop, template) = (&pass.shop, node.bought.part.template);
    let (stock, first) = (shop.stock(template), listing.types.first().copied().unwrap_or(node.bought.choice.offer));
    let mut zones: Vec<&Text> = Vec::new();
    let mut capacity_types = BTreeSet::<CapacityType>::new();
    for offering in listing.allowed.iter().map(|&offer| stock.offering(offer)) {
        zones.extend((!zones.contains(&&offering.zone)).then_some(&offering.zone));
        capacity_types.insert(offering.capacity_type);
    }
    zones.sort_unstable();
    let daemons = shop.daemons(template, first).iter().map(|&daemon| &pass.snapshot.daemons[daemon].profile);
    let mut requests = Resources::default();
    for profile in daemons.chain(node.pods.iter().map(|&pod| &pass.snapshot.pending[pod].profile)) {
        requests.add(&profile.shape.requests);
    }
    PlannedClaim {
        pool: shop.pool(template).clone(),
        labels: shop.templates[template].labels.clone(),
        instance_types: listing.types.iter().map(|&offer| stock.instance_type(offer).clone()).collect(),
        zones: zones.into_iter().cloned().collect(),
        capacity_types: capacity_types.into_iter().collect(),
        offering: stock.offering(first).clone(),
        requests,
        min_values_relaxed: shop.has_floors(template) && !listing.meets_min_values,
        pods: node.pods,
    }
}
