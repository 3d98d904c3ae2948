//! Turns each packed node into a claim that leaves the cloud as much choice as its pods and the limits allow.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{CapacityType, InstanceType, PlannedClaim, Pool, Quantity, Resources, Text, keys};

use crate::limits::PassedCaps;
use crate::offerings::{Operation, TemplateOfferings, TypeOption};
use crate::pack_input::PackedNodeWithPods;
use crate::pass::Pass;
use crate::spare::{Allowance, Spare};

/// What a claim may launch.
struct Listing {
    /// The cheapest offering of each instance type, the cheapest type first.
    types: Vec<usize>,
    /// Every offering that the claim's requirements allow.
    allowed: Vec<usize>,
    meets_min_values: bool,
}

pub(crate) fn write(pass: &mut Pass, new_nodes: Vec<PackedNodeWithPods>) -> Result<Vec<PlannedClaim>, PassedCaps> {
    let mut spare = Spare::after(pass, new_nodes.iter().map(|node| &node.packed))?;
    let mut claims = Vec::with_capacity(new_nodes.len());
    for node in new_nodes {
        let allowances = spare.allowances(pass, &node.packed);
        let listing = listing(pass, &node, &allowances)?;
        for allowance in &allowances {
            let usage = |&id: &usize| pass.launchable.usage(node.packed.part.template, &allowance.limit, id);
            spare.take(allowance, listing.allowed.iter().map(usage).max().unwrap_or(0));
        }
        claims.push(claim(pass, node, &listing));
    }
    claims.sort_by_cached_key(launch_order);
    Ok(claims)
}

/// kube-scheduler gives a pod the emptiest node, where a small one takes the card that a large one needs. So the nodes
/// with accelerators come last, from small to large. Other nodes gain nothing from an order.
fn launch_order(claim: &PlannedClaim) -> Option<[Quantity; 2]> {
    let instance_type = claim.instance_types.first().filter(|it| it.is_accelerated)?;
    Some([keys::CPU, keys::MEMORY].map(|name| instance_type.allocatable.get(name)))
}

fn listing(pass: &mut Pass, node: &PackedNodeWithPods, allowances: &[Allowance]) -> Result<Listing, PassedCaps> {
    let (part, option) = (node.packed.part, &node.packed.option);
    let alone = Listing { types: vec![option.offering_id], allowed: vec![option.offering_id], meets_min_values: false };

    // A reserved claim is pinned to its reservation, so it lists other types only to meet `minValues`.
    if option.is_reserved {
        let padded = pass.launchable.padding(part.template, option.offering_id);
        return Ok(Listing { meets_min_values: padded.is_some(), types: padded.unwrap_or(alone.types), ..alone });
    }

    // The widest choice is all that suits every pod. If that lists nothing as good as the packed node, narrow it.
    let sets = &mut pass.launchable.sets;
    let all = pass.launchable.templates[part.template].bits;
    let all = node.packed.covered.map_or(all, |covered| sets.both(all, covered));
    let suitable =
        node.offering_sets.iter().fold(all, |bits, &offerings| sets.both(bits, sets.bits_of(offerings, part.template)));
    let widest = TemplateOfferings { bits: suitable, ..part };
    let listing = list(pass, widest, node, allowances)
        .or_else(|| list_clear_of_caps(pass, widest, node, allowances))
        .or_else(|| list(pass, part, node, allowances))
        .or_else(|| {
            let bits = pass.launchable.sets.both(part.bits, option.narrowed_to?);
            list(pass, TemplateOfferings { bits, ..part }, node, allowances)
        })
        .or_else(|| {
            let narrow = pass.launchable.same_zone_and_capacity_type(part, option.offering_id);
            list(pass, narrow, node, allowances)
        });

    // The larger types that `minValues` asks for were not counted against a cap that does not bind.
    let loose: Vec<usize> = allowances.iter().filter(|it| !it.limit.binds).map(|it| it.limit.index).collect();
    if listing.is_none() && pass.launchable.has_min_values(part.template) && !loose.is_empty() {
        return Err(PassedCaps(loose));
    }
    Ok(listing.unwrap_or(alone))
}

/// Leaves out the zones and capacity types that a full cap selects. If that is not enough, it keeps to one capacity
/// type, since a type's price on demand may pass a cap that its spot price is within.
fn list_clear_of_caps(
    pass: &mut Pass,
    mut part: TemplateOfferings,
    node: &PackedNodeWithPods,
    allowances: &[Allowance],
) -> Option<Listing> {
    allowances.iter().find(|allowance| allowance.limit.is_cap)?;
    let offering_id = node.packed.option.offering_id;
    for Allowance { limit, own, most } in allowances {
        if *own == 0 && *most < pass.launchable.amount(part.template, limit, offering_id) {
            part.bits = pass.launchable.sets.combine(part.bits, Operation::Minus, limit.selected);
        }
    }
    list(pass, part, node, allowances).or_else(|| {
        let capacity_type = pass.launchable.catalog_index(part.template).offering(offering_id).capacity_type;
        let alike = pass.launchable.of_capacity_type(part.template, capacity_type);
        let bits = pass.launchable.sets.both(part.bits, alike);
        list(pass, TemplateOfferings { bits, ..part }, node, allowances)
    })
}

/// `None` if the types that these offerings allow are worse than what the packer chose.
fn list(
    pass: &mut Pass,
    part: TemplateOfferings,
    node: &PackedNodeWithPods,
    allowances: &[Allowance],
) -> Option<Listing> {
    let (type_options, option) = (pass.launchable.type_options(part), &node.packed.option);
    let suits = |type_option: &TypeOption| {
        node.load.fits(&type_option.room)
            && (option.is_special || !type_option.is_special)
            && allowances
                .iter()
                .all(|it| pass.launchable.largest_usage(part.template, &it.limit, type_option) <= it.most)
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
/// No provider knows of claimed devices, and the number for each driver stays to say which drivers are awaited.
fn met_by_all(requests: &Resources, options: &[Arc<InstanceType>], pool: &Pool) -> Resources {
    let is_met = |(name, amount): &(&Text, Quantity)| {
        let has_it = |option: &Arc<InstanceType>| {
            let listed = pool.provider_catalog.as_ref().and_then(|catalog| catalog.get(&option.name));
            *amount <= listed.unwrap_or(option).allocatable.get(name)
        };
        [keys::CPU, keys::MEMORY, keys::PODS].contains(&&***name)
            || keys::driver_counted_by(name).is_some()
            || (!keys::counts_claimed_devices(name) && options.iter().all(has_it))
    };
    requests.iter().filter(is_met).map(|(name, amount)| (name.clone(), amount)).collect()
}
