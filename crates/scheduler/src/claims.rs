//! Turns each packed node into a claim that leaves the cloud as much choice as its pods and its pool's limits allow.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{CapacityType, InstanceType, PlannedClaim, Pool, Quantity, Resources, Text, keys};

use crate::offerings::{TemplateOfferings, TypeOption};
use crate::pack_input::PackedNodeWithPods;
use crate::pass::Pass;
use crate::quotas::Remaining;

/// What a claim may launch.
struct Listing {
    /// The cheapest offering of each instance type, the cheapest type first.
    types: Vec<usize>,
    /// Every offering that the claim's requirements allow.
    allowed: Vec<usize>,
    meets_min_values: bool,
}

pub(crate) fn write(pass: &mut Pass, new_nodes: Vec<PackedNodeWithPods>) -> Vec<PlannedClaim> {
    let mut spare = pass.quotas.initial.clone();
    new_nodes.iter().for_each(|node| spare.charge(&node.packed.charges));
    let mut to_come = vec![0; pass.launchable.pools.len()];
    new_nodes.iter().for_each(|node| to_come[pass.launchable.templates[node.packed.part.template].pool] += 1);
    let claim = |node: PackedNodeWithPods| {
        let pool = pass.launchable.templates[node.packed.part.template].pool;
        let listing = listing(pass, &node, &mut spare, to_come[pool]);
        to_come[pool] -= 1;
        claim(pass, node, &listing)
    };
    let mut claims: Vec<_> = new_nodes.into_iter().map(claim).collect();
    claims.sort_by_cached_key(launch_order);
    claims
}

/// kube-scheduler gives a pod the emptiest node, where a small one takes the card that a large one needs. So the nodes
/// with accelerators come last, from small to large. Other nodes gain nothing from an order.
fn launch_order(claim: &PlannedClaim) -> Option<[Quantity; 2]> {
    let instance_type = claim.instance_types.first().filter(|it| it.is_accelerated)?;
    Some([keys::CPU, keys::MEMORY].map(|name| instance_type.allocatable.get(name)))
}

/// A claim counts against limits at its largest option. `spare` is what the plan leaves of them, and is shared among
/// this claim and the others `to_come` of its pool.
fn listing(pass: &mut Pass, node: &PackedNodeWithPods, spare: &mut Remaining, to_come: i64) -> Listing {
    let (part, option) = (node.packed.part, &node.packed.option);
    let alone = Listing { types: vec![option.offering_id], allowed: vec![option.offering_id], meets_min_values: false };

    // A reserved claim is pinned to its reservation, so it lists other types only to meet `minValues`.
    if option.is_reserved {
        let padded = pass.launchable.padding(part.template, option.offering_id);
        return Listing { meets_min_values: padded.is_some(), types: padded.unwrap_or(alone.types), ..alone };
    }

    // An option may exceed the packed node by this claim's share of each limit.
    let quota_ids = pass.quotas.resource_quotas(pass.launchable.templates[part.template].pool).to_vec();
    let allowance: Vec<i64> = quota_ids
        .iter()
        .zip(&option.limit_usage)
        .map(|(&quota, own)| own.saturating_add(spare.0[quota] / to_come))
        .collect();

    // The widest choice is all that suits every pod. If that lists nothing as good as the packed node, narrow it.
    let sets = &mut pass.launchable.sets;
    let all = pass.launchable.templates[part.template].bits;
    let all = node.packed.covered.map_or(all, |covered| sets.both(all, covered));
    let suitable =
        node.offering_sets.iter().fold(all, |bits, &offerings| sets.both(bits, sets.bits_of(offerings, part.template)));
    let listing = (list(pass, TemplateOfferings { bits: suitable, ..part }, node, &allowance))
        .or_else(|| list(pass, part, node, &allowance))
        .or_else(|| {
            let narrow = pass.launchable.same_zone_and_capacity_type(part, option.offering_id);
            list(pass, narrow, node, &allowance)
        })
        .unwrap_or(alone);

    // What the largest option takes beyond the packed node is no longer spare for the other claims.
    for (index, (quota, own)) in quota_ids.into_iter().zip(&option.limit_usage).enumerate() {
        let usages = listing
            .types
            .iter()
            .filter_map(|&offering_id| pass.launchable.limit_usage(part.template, offering_id).nth(index));
        spare.0[quota] -= usages.max().unwrap_or(0) - own;
    }
    listing
}

/// `None` if the types that these offerings allow are worse than what the packer chose.
fn list(pass: &mut Pass, part: TemplateOfferings, node: &PackedNodeWithPods, allowance: &[i64]) -> Option<Listing> {
    let (type_options, option) = (pass.launchable.type_options(part), &node.packed.option);
    let suits = |type_option: &TypeOption| {
        node.load.fits(&type_option.room)
            && (option.is_special || !type_option.is_special)
            && pass
                .launchable
                .limit_usage(part.template, type_option.offering_id)
                .zip(allowance)
                .all(|(usage, most)| usage <= *most)
    };

    // The types that `minValues` needs come first, so that the cap on types cannot cut them off.
    let cover = type_options.cover(suits).ok();
    let meets_min_values = cover.is_some();
    let mut listed = cover.unwrap_or_default();
    let more =
        (0..type_options.types.len()).filter(|&index| suits(&type_options.types[index]) && !listed.contains(&index));
    let more: Vec<usize> = more.take(pass.settings.max_instance_types.max(1).saturating_sub(listed.len())).collect();
    listed.extend(more);
    listed.sort_unstable();

    // The cloud picks the cheapest listed type, so that one must match what was planned.
    let price = |offering_id: usize| pass.launchable.catalog_index(part.template).offering(offering_id).price;
    let is_as_good = price(type_options.types[*listed.first()?].offering_id) <= price(option.offering_id)
        && meets_min_values >= option.meets_min_values;
    let types = || listed.iter().map(|&index| &type_options.types[index]);
    is_as_good.then(|| Listing {
        types: types().map(|type_option| type_option.offering_id).collect(),
        allowed: types().flat_map(|type_option| type_option.offering_ids.iter().copied()).collect(),
        meets_min_values,
    })
}

fn claim(pass: &Pass, node: PackedNodeWithPods, listing: &Listing) -> PlannedClaim {
    let (launchable, template) = (&pass.launchable, node.packed.part.template);
    let (catalog_index, first) =
        (launchable.catalog_index(template), listing.types.first().copied().unwrap_or(node.packed.option.offering_id));

    // The claim names every zone and capacity type in which one of its offerings lies.
    let mut zones: Vec<&Text> = Vec::new();
    let mut capacity_types = BTreeSet::<CapacityType>::new();
    for offering in listing.allowed.iter().map(|&offering_id| catalog_index.offering(offering_id)) {
        zones.extend((!zones.contains(&&offering.zone)).then_some(&offering.zone));
        capacity_types.insert(offering.capacity_type);
    }
    zones.sort_unstable();

    // Its requests include the daemons of the type that is likeliest to be launched.
    let daemons = launchable.daemons(template, first).iter().map(|&daemon| &pass.snapshot.daemons[daemon].profile);
    let mut requests = Resources::default();
    for profile in daemons.chain(node.pods.iter().map(|&pod| &pass.snapshot.pending[pod].profile)) {
        requests.add(&profile.shape.requests);
    }
    let types = |ids: &[usize]| ids.iter().map(|&id| catalog_index.instance_type(id).clone()).collect::<Vec<_>>();
    let (pool, instance_types) = (launchable.pool(template), types(&listing.types));
    let options = if node.packed.option.is_reserved { 1 } else { instance_types.len() };
    PlannedClaim {
        requests: met_by_all(&requests, &instance_types[..options], pool),
        pool: pool.clone(),
        labels: launchable.templates[template].labels.clone(),
        instance_types,
        zones: zones.into_iter().cloned().collect(),
        capacity_types: capacity_types.into_iter().collect(),
        offering: catalog_index.offering(first).clone(),
        min_values_relaxed: launchable.has_min_values(template) && !listing.meets_min_values,
        pods: node.pods,
    }
}

/// A provider refuses a type that lacks anything that the claim requests. So a claim leaves off the device that a
/// daemon would only wait for, and the storage of which the pool's nodes have more than the provider knows.
fn met_by_all(requests: &Resources, options: &[Arc<InstanceType>], pool: &Pool) -> Resources {
    let is_met = |(name, amount): &(&Text, Quantity)| {
        let has_it = |option: &Arc<InstanceType>| {
            let listed = pool.provider_catalog.as_ref().and_then(|catalog| catalog.get(&option.name));
            *amount <= listed.unwrap_or(option).allocatable.get(name)
        };
        [keys::CPU, keys::MEMORY, keys::PODS].contains(&&***name) || options.iter().all(has_it)
    };
    requests.iter().filter(is_met).map(|(name, amount)| (name.clone(), amount)).collect()
}
