//! The market as one class sees it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_ec2::names::label;
use tenon_ec2::{
    CapacityReservation, ReservationState, ShapeSettings, Shaper, Tenancies, Unusable, image_for, with_surcharge,
};
use tenon_model::{CapacityType, Catalog, InstanceType, Labels, Offering, Price, PriceParts, Reservation, Text};

use super::inputs::CatalogInputs;
use super::observed_memory::{ObservedMemory, is_plausible};
use crate::market::{CapacityKey, ListedType, Market};

/// A reservation is paid for already. Dividing keeps the order of the types.
const RESERVED_DISCOUNT: u64 = 10_000_000;

/// A zone, a tenancy and a partition that a class can launch in.
struct Location {
    zone: Text,
    is_dedicated: bool,
    partition: Option<u32>,
    labels: Labels,
    is_open: bool,
}

/// A class's [`catalog`], without the types that it rules out.
pub(super) fn launchable(
    market: &Market,
    inputs: &CatalogInputs,
    settings: &ShapeSettings,
) -> Result<Catalog, Unusable> {
    let (all, shaper) = (catalog(market, inputs, settings, None)?, Shaper::new(&inputs.class.spec, settings)?);
    let suits = |listed: &ListedType| shaper.incompatibility(&listed.spec).is_none();
    let types = all.instance_types().iter().filter(|known| market.types.get(&known.name).is_some_and(suits));
    Ok(Catalog::new(types.cloned()).with_cloud_keys(tenon_api::aws_labels::cloud_keys()))
}

/// A class's types. `earlier` must be of the same inputs and types; what has not changed is shared with it.
pub(super) fn catalog(
    market: &Market,
    inputs: &CatalogInputs,
    settings: &ShapeSettings,
    earlier: Option<&Catalog>,
) -> Result<Catalog, Unusable> {
    let shaper = Shaper::new(&inputs.class.spec, settings)?;
    let (locations, observed) = (locations(market, inputs), ObservedMemory::of(&inputs.class));
    let is_placeable = |listed: &ListedType| {
        inputs.group.as_ref().is_none_or(|group| listed.spec.placement_strategies.contains(&group.strategy))
    };
    let (mut types, disks) = (Vec::new(), inputs.class.spec.disks_price(settings.dollar));
    for (name, listed) in market.types.iter().filter(|(_, listed)| is_placeable(listed)) {
        // A type that is ruled out may have nodes from an earlier release, which would drift if it were not listed.
        let is_ruled_out = shaper.incompatibility(&listed.spec).is_some();
        let mut offerings = offerings_of(market, inputs, name, listed, &locations);
        for offering in &mut offerings {
            offering.available &= !is_ruled_out;
            offering.set_parts(PriceParts { disks, ..offering.parts() });
        }
        if offerings.is_empty() {
            continue;
        }
        // A type that was shaped before differs at most in its offerings.
        if let Some(known) = earlier.and_then(|earlier| earlier.get(name)) {
            let offerings = with_surcharge(offerings, known.surcharge());
            let is_same = known.offerings == offerings;
            types.push(if is_same { known.clone() } else { InstanceType { offerings, ..(**known).clone() }.into() });
            continue;
        }
        // Its labels pick its image, and what real nodes have reported of its memory holds for one image.
        let estimated = match shaper.instance_type(&listed.spec, None, offerings.clone()) {
            // An expression need not work for a type that is never launched with it.
            Err(_) if is_ruled_out => continue,
            shaped => shaped?,
        };
        let Some(image) = image_for(&inputs.status().amis, &estimated) else { continue };
        let memory = observed.get(&image.id, name).filter(|memory| is_plausible(*memory, listed.spec.memory_mib));
        types.push(Arc::new(match memory {
            Some(memory) => shaper.instance_type(&listed.spec, Some(memory), offerings)?,
            None => estimated,
        }));
    }
    Ok(Catalog::new(types).with_cloud_keys(tenon_api::aws_labels::cloud_keys()))
}

fn locations(market: &Market, inputs: &CatalogInputs) -> Vec<Location> {
    let subnets = &inputs.status().subnets;
    let zones: BTreeMap<Text, _> = subnets.iter().map(|it| (it.zone.as_str().into(), it.zone_id.as_deref())).collect();
    let tenancies: &[bool] = if inputs.tenancies == Tenancies::Default { &[false] } else { &[false, true] };
    let partitions: Vec<_> = match inputs.group.as_ref().map_or(0, |group| group.partitions) {
        0 => vec![None],
        count => (1..=count).map(Some).collect(),
    };
    let mut locations = Vec::new();
    for (zone, zone_id) in zones {
        let racks =
            inputs.group.as_ref().map(|group| CapacityKey::Racks { group: group.id.clone(), zone: zone.clone() });
        let is_open = market.subnet_with_most_addresses(subnets, &zone).is_some()
            && !market.is_shifted(zone_id)
            && racks.is_none_or(|racks| !market.unavailable.has(&racks));
        for (&is_dedicated, &partition) in tenancies.iter().flat_map(|one| partitions.iter().map(move |it| (one, it))) {
            let labels = inputs.offering_labels(&zone, is_dedicated, partition);
            locations.push(Location { zone: zone.clone(), is_dedicated, partition, labels, is_open });
        }
    }
    locations
}

fn offerings_of(
    market: &Market,
    inputs: &CatalogInputs,
    name: &Text,
    listed: &ListedType,
    locations: &[Location],
) -> Vec<Offering> {
    let (on_demand, mut offerings) = (market.prices.on_demand(name), Vec::new());
    for location in locations.iter().filter(|location| listed.zones.contains(&location.zone)) {
        // An offering that cannot be had now is still listed, so that its nodes do not count as drifted.
        let prices = [
            (CapacityType::OnDemand, on_demand.filter(|_| listed.spec.on_demand)),
            (CapacityType::Spot, market.prices.spot(name, &location.zone).filter(|_| listed.spec.spot)),
        ];
        offerings.extend(prices.into_iter().filter_map(|(capacity_type, price)| {
            let sized = (&**name, listed.spec.vcpus.into());
            let size = || CapacityKey::size(sized, &location.zone, capacity_type);
            Some(Offering {
                zone: location.zone.clone(),
                capacity_type,
                price: price?,
                adjustments: Default::default(),
                available: location.is_open
                    && (capacity_type == CapacityType::Spot || market.prices.is_comparable(name))
                    && !is_sold_out(market, inputs, name, location, capacity_type)
                    && !market.unavailable.is_over_quota(sized, capacity_type)
                    && !market.unavailable.implies_sold_out(size),
                reservation: None,
                labels: location.labels.clone(),
            })
        }));
        // A reservation does not depend on the zone's spare capacity.
        let is_here = |it: &&CapacityReservation| it.instance_type == **name && it.availability_zone == *location.zone;
        offerings.extend(inputs.status().capacity_reservations.iter().filter(is_here).map(|reservation| {
            let free = market.slots.get(&reservation.id).copied().unwrap_or(0);
            let is_usable = location.is_open && can_use(market, inputs, reservation, location);
            Offering {
                zone: location.zone.clone(),
                capacity_type: CapacityType::Reserved,
                price: Price::from_nanos(on_demand.unwrap_or_default().nanos() / RESERVED_DISCOUNT),
                adjustments: Default::default(),
                available: is_usable && free > 0,
                reservation: Some(Reservation {
                    id: reservation.id.as_str().into(),
                    label_key: label::RESERVATION_ID.into(),
                    free,
                    is_usable,
                }),
                labels: location.labels.with(CatalogInputs::reservation_labels(reservation)),
            }
        }));
    }
    offerings
}

/// A reservation takes in only instances of its own tenancy and platform.
fn can_use(market: &Market, inputs: &CatalogInputs, reservation: &CapacityReservation, location: &Location) -> bool {
    // Images and reservations spell some platforms differently.
    let spelt = |platform: &str| platform.trim_start_matches("Linux with ").replace("Red Hat Enterprise Linux", "RHEL");
    let usual = if inputs.class.spec.family().is_windows() { "Windows" } else { "Linux/UNIX" };
    let mut platforms = inputs.status().amis.iter().map(|it| market.image_platforms.get(&it.id).map_or(usual, |it| it));
    let suits = market.reservation_kinds.get(&reservation.id).is_some_and(|kind| {
        kind.is_dedicated == location.is_dedicated && platforms.any(|platform| spelt(platform) == spelt(&kind.platform))
    });
    suits
        && reservation.state == ReservationState::Active
        && !market.unavailable.has(&CapacityKey::Reservation(reservation.id.as_str().into()))
}

/// A shortage outside any placement group holds within one too, and a whole group's in each of its partitions.
fn is_sold_out(
    market: &Market,
    inputs: &CatalogInputs,
    name: &Text,
    location: &Location,
    capacity_type: CapacityType,
) -> bool {
    let group = inputs.group.iter().flat_map(|group| [None, location.partition].map(|it| Some((group.id.clone(), it))));
    let key = |scope| CapacityKey::Offering {
        instance_type: name.clone(),
        zone: location.zone.clone(),
        capacity_type,
        scope,
    };
    (capacity_type == CapacityType::Spot && market.unavailable.has(&CapacityKey::Spot))
        || group.chain([None]).any(|scope| market.unavailable.has(&key(scope)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tenon_ec2::{EC2NodeClass, EC2NodeClassSpec, FeatureGates, built_in};

    use super::*;

    fn market() -> Market {
        let names = ["m5.large", "m5.xlarge", "p4d.24xlarge", "p6-b300.48xlarge"];
        let specs = built_in().specs().filter(|spec| names.contains(&&*spec.name));
        let listed =
            specs.map(|spec| (spec.name.as_str().into(), ListedType { spec: spec.clone(), zones: vec!["a".into()] }));
        let mut market = Market::default();
        market.types = Arc::new(listed.collect());
        market.prices.add_on_demand(names.map(|name| (name.into(), Price::from_nanos(1))).into());
        market.addresses.insert("subnet-1".into(), 1000);
        market
    }

    fn inputs(fields: &Value) -> CatalogInputs {
        let mut spec = json!(EC2NodeClassSpec::plain());
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let mut class = EC2NodeClass::new("default", serde_json::from_value(spec).unwrap());
        let status =
            json!({"subnets": [{"id": "subnet-1", "zone": "a"}], "amis": [{"id": "ami-1", "requirements": []}]});
        class.status = Some(serde_json::from_value(status).unwrap());
        CatalogInputs { class: class.into(), group: None, tenancies: Tenancies::Default }
    }

    fn settings() -> ShapeSettings {
        ShapeSettings { gates: FeatureGates::ALL, ..ShapeSettings::in_region("us-east-1") }
    }

    #[test]
    fn a_type_that_the_class_cannot_launch_stays_listed_for_the_nodes_that_it_has() {
        let interface = |device, kind| json!({"networkCardIndex": 0, "deviceIndex": device, "interfaceType": kind});
        for (fields, usable, ruled_out) in [
            (json!({"enclaveOptions": {"enabled": true}}), "m5.xlarge", "m5.large"),
            (json!({"kubelet": {"reservedSystemCPUs": "0-2"}}), "m5.xlarge", "m5.large"),
            (json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}), "m5.large", "p4d.24xlarge"),
            (
                json!({"networkInterfaces": [interface(0, "interface"), interface(1, "efa-only")]}),
                "p4d.24xlarge",
                "p6-b300.48xlarge",
            ),
        ] {
            let (market, inputs) = (market(), inputs(&fields));
            let first = catalog(&market, &inputs, &settings(), None).unwrap();
            let is_available = |name| first.get(name).map(|known| known.offerings.iter().any(|it| it.available));
            assert_eq!([usable, ruled_out].map(is_available), [Some(true), Some(false)], "{fields}");
            assert!(catalog(&market, &inputs, &settings(), Some(&first)).unwrap() == first);
            assert!(launchable(&market, &inputs, &settings()).unwrap().get(ruled_out).is_none());
        }
    }

    #[test]
    fn every_offering_has_the_price_of_the_classs_disks_beside_its_list_price() {
        let disk = json!({"deviceName": "/dev/xvda", "ebs": {"volumeSize": "730Gi", "volumeType": "gp3"}});
        let catalog = catalog(&market(), &inputs(&json!({"blockDeviceMappings": [disk]})), &settings(), None).unwrap();
        let prices =
            catalog.get("m5.large").unwrap().offerings.iter().map(|it| [it.list_price(), it.price].map(Price::nanos));
        assert_eq!(prices.collect::<Vec<_>>(), [[1, 80_000_001]; 2]);
    }

    #[test]
    fn an_expression_may_fail_for_a_type_that_the_class_cannot_launch() {
        let inputs = inputs(&json!({"kubelet": {"reservedSystemCPUs": "0-2", "maxPods": "vcpus - 3"}}));
        assert!(catalog(&market(), &inputs, &settings(), None).unwrap().get("m5.xlarge").is_some());
    }
}
