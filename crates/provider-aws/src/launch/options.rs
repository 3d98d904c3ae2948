//! Which offerings a fleet may pick from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_api::names::annotation::PRICE_OVERLAY_APPLIED;
use tenon_api::{FieldError, NodeClaim};
use tenon_cloudprovider::PoolOverlays;
use tenon_ec2::names::label;
use tenon_model::{
    CapacityType, Catalog, InstanceType, LabelSource, MinValues, Offering, Price, Requirements, Reservation, Resources,
    Text,
};

use crate::objects::annotation;

/// EC2 refuses a request that is too large, and states no size. This is its limit for the other types of fleet.
const MAX_OVERRIDES: usize = 300;

/// What a claim asks for.
#[derive(Default)]
pub(super) struct ClaimRequest {
    requirements: Requirements,
    requests: Resources,
    min_values: Vec<MinValues>,
    preferred_zone: Option<Text>,
    overlays: PoolOverlays,
    /// Whether it was planned with a price that an overlay had set.
    has_overlaid_price: bool,
}

impl ClaimRequest {
    pub(super) fn of(claim: &NodeClaim, overlays: &PoolOverlays) -> Result<Self, FieldError> {
        let requirements = tenon_api::requirements(&claim.spec.requirements);
        let requests = claim.spec.requests().map(tenon_api::resources).transpose();
        Ok(Self {
            requirements: requirements.map_err(|error| error.within("spec.requirements"))?,
            requests: requests.map_err(|error| error.within("spec.resources.requests"))?.unwrap_or_default(),
            min_values: tenon_api::min_values(&claim.spec.requirements),
            preferred_zone: annotation(claim, tenon_model::keys::PREFERRED_ZONE).map(Text::from),
            overlays: overlays.clone(),
            has_overlaid_price: annotation(claim, PRICE_OVERLAY_APPLIED) == Some("true"),
        })
    }
}

/// An instance type in a zone.
#[derive(Clone, Debug)]
pub(crate) struct TypeInZone {
    pub(crate) instance_type: Arc<InstanceType>,
    pub(crate) zone: Text,
    /// The effective price.
    pub(crate) price: Price,
}

/// One fleet's worth of offerings: EC2 picks among types and zones, and all else is fixed.
#[derive(Clone, Debug)]
pub(crate) struct FleetOptions {
    pub(crate) capacity_type: CapacityType,
    pub(crate) reservation: Option<Reservation>,
    pub(crate) is_dedicated: bool,
    /// In a group with partitions, `None` lets EC2 spread the instances over them.
    pub(crate) partition: Option<u32>,
    /// Whether EC2 must be told their order, since it knows only the instances' own prices.
    pub(crate) is_ranked: bool,
    /// It comes first among options with one price.
    pub(crate) preferred_zone: Option<Text>,
    /// Cheapest first.
    pub(crate) types_in_zones: Vec<TypeInZone>,
}

impl FleetOptions {
    /// An option's priority for EC2, which takes whole numbers and tries the lowest first.
    pub(super) fn priority(&self, option: &TypeInZone) -> usize {
        let cheaper = self.types_in_zones.partition_point(|other| other.price < option.price);
        match &self.preferred_zone {
            Some(zone) => 2 * cheaper + usize::from(option.zone != *zone),
            None => cheaper,
        }
    }
}

type Offer<'a> = (&'a Arc<InstanceType>, &'a Offering);

/// Whether a type is metal or has accelerators.
pub(crate) fn is_special(instance_type: &InstanceType) -> bool {
    instance_type.is_metal || instance_type.is_accelerated
}

/// Reserved if any is to be had, else spot, else on-demand; or one sentence on why there is nothing.
pub(super) fn choose(
    catalog: &Catalog,
    wanted: &ClaimRequest,
    partitions: u32,
    most_types: usize,
) -> Result<FleetOptions, String> {
    // First the offerings that suit the claim, and of those the ones that can be had.
    // The other labels are the claim's own, and go on the node whatever is launched.
    let requirements = catalog.decided(&wanted.requirements);
    let named = requirements.get(tenon_model::keys::INSTANCE_TYPE);
    let types =
        catalog.instance_types().iter().filter(|known| named.is_none_or(|named| named.allows(Some(&known.name))));
    let types: Vec<_> = types.map(|listed| wanted.overlays.apply_to_type(listed)).collect();
    let fitting = types.iter().filter(|it| wanted.requests.first_beyond(&it.allocatable).is_none());
    let offers = fitting.flat_map(|known| known.offerings.iter().map(move |offering| (known, offering)));
    let mut offers: Vec<Offer<'_>> =
        offers.filter(|(known, offering)| requirements.allow(&(*offering, &***known))).collect();
    let suitable = offers.len();
    offers.retain(|(_, offering)| offering.available);
    if offers.is_empty() {
        return Err(match suitable {
            0 => "no offering meets the claim's requirements and requests".into(),
            count => format!("none of the {count} offerings that suit the claim is available"),
        });
    }
    offers.sort_by_key(|(_, offering)| offering.price);
    let min_values: Vec<_> = wanted.min_values.iter().filter(|wanted| catalog.decides(&wanted.key)).collect();
    let needed = types_needed(&offers, &min_values)?;

    // A fleet has one tenancy and one way to buy, so each is settled here.
    let is_dedicated = !prefer(&mut offers, |(_, offering)| offering.labels.get(label::TENANCY).is_none());
    let capacity_type = if let Some(best) = best_reservation(&offers) {
        offers.retain(|(_, offering)| offering.reservation.as_ref() == Some(best));
        CapacityType::Reserved
    } else {
        // EC2 may pick any option, so dear ones go, unless `minValues` needs the breadth.
        if min_values.is_empty() {
            prefer(&mut offers, |(known, _)| !is_special(known));
        }
        // No breadth is a reason to buy spot if an overlay has made all of it dearer than on-demand.
        let cheapest = |way| offers.iter().find(|(_, it)| it.capacity_type == way).map(|(_, it)| it.price);
        let ceiling = cheapest(CapacityType::OnDemand);
        if min_values.is_empty() || (has_overlaid_price(&offers) && cheapest(CapacityType::Spot) > ceiling) {
            offers.retain(|(_, it)| {
                it.capacity_type != CapacityType::Spot || ceiling.is_none_or(|most| it.price <= most)
            });
        }
        let is_spot = prefer(&mut offers, |(_, offering)| offering.capacity_type == CapacityType::Spot);
        if is_spot { CapacityType::Spot } else { CapacityType::OnDemand }
    };
    let partition = pin_partition(&mut offers, partitions);
    // EC2 does better to pick the zone of a spot instance, since it knows where one will last.
    let preferred_zone = wanted.preferred_zone.clone().filter(|_| capacity_type == CapacityType::OnDemand);
    let is_overlaid = wanted.has_overlaid_price || has_overlaid_price(&offers);
    let needs_ranks = match capacity_type {
        CapacityType::Spot => !drop_dear_burstable(&mut offers, &min_values),
        _ => preferred_zone.is_some() || offers.iter().any(|(known, _)| known.surcharge() > Price::ZERO),
    };
    let reservation = offers.first().and_then(|(_, offering)| offering.reservation.clone());
    Ok(FleetOptions {
        capacity_type,
        reservation,
        is_dedicated,
        partition,
        is_ranked: is_overlaid || needs_ranks,
        preferred_zone,
        types_in_zones: bounded(types_in_zones(&offers, most_types.max(needed)), needed),
    })
}

fn has_overlaid_price(offers: &[Offer<'_>]) -> bool {
    offers.iter().any(|(_, offering)| offering.parts().instance != offering.list_price())
}

/// Keeps only the wanted offers if there are any, and says whether there were.
fn prefer(offers: &mut Vec<Offer<'_>>, is_wanted: impl Fn(&Offer<'_>) -> bool) -> bool {
    let has_any = offers.iter().any(&is_wanted);
    offers.retain(|offer| !has_any || is_wanted(offer));
    has_any
}

/// A spot fleet heeds priorities only as it sees fit, and ignores prices if it has them. So a burstable type that only
/// looks cheap is left for a later round instead. Says whether `minValues` has allowed that.
fn drop_dear_burstable(offers: &mut Vec<Offer<'_>>, min_values: &[&MinValues]) -> bool {
    let is_fixed = |(known, _): &Offer<'_>| known.surcharge() == Price::ZERO;
    let ceiling = offers.iter().find(|offer| is_fixed(offer)).map(|(_, offering)| offering.price);
    let is_kept = |offer: &Offer<'_>| is_fixed(offer) || ceiling.is_none_or(|most| offer.1.price <= most);
    let kept: Vec<_> = offers.iter().copied().filter(is_kept).collect();
    let is_allowed = kept.len() == offers.len() || types_needed(&kept, min_values).is_ok();
    if is_allowed {
        *offers = kept;
    }
    is_allowed
}

/// How many of the cheapest types it takes to meet `minValues`.
fn types_needed(offers: &[Offer<'_>], min_values: &[&MinValues]) -> Result<usize, String> {
    let needed = |MinValues { key, count }: &MinValues| {
        let (mut types, mut values) = (BTreeSet::new(), BTreeSet::new());
        for (known, offering) in offers {
            types.insert(&known.name);
            values.extend(offering.label(key).or(known.label(key)));
            if values.len() >= *count {
                return Ok(types.len());
            }
        }
        Err(format!("minValues asks for {count} values of {key}, and the available offerings have {}", values.len()))
    };
    min_values.iter().try_fold(0, |most, wanted| Ok(needed(wanted)?.max(most)))
}

/// The cheapest; then ordinary before a block before an interruptible one; then the one with most room.
fn best_reservation<'a>(offers: &[Offer<'a>]) -> Option<&'a Reservation> {
    let ranked = offers.iter().filter_map(|(_, offering)| {
        let is = |key, value| offering.labels.label(key) == Some(value);
        let kind = (is(label::RESERVATION_INTERRUPTIBLE, "true"), is(label::RESERVATION_TYPE, "capacity-block"));
        offering
            .reservation
            .as_ref()
            .map(|reservation| ((offering.price, kind, Reverse(reservation.free)), reservation))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, reservation)| reservation)
}

/// A template names one partition or none, so unless all are open, the cheapest offer's is taken.
fn pin_partition(offers: &mut Vec<Offer<'_>>, partitions: u32) -> Option<u32> {
    let of = |(_, offering): &Offer<'_>| offering.labels.label(label::PLACEMENT_GROUP_PARTITION)?.parse::<u32>().ok();
    let open: BTreeSet<u32> = offers.iter().filter_map(of).collect();
    let pinned = offers.first().and_then(of).filter(|_| open.len() < partitions as usize)?;
    offers.retain(|offer| of(offer) == Some(pinned));
    Some(pinned)
}

fn types_in_zones(offers: &[Offer<'_>], most_types: usize) -> Vec<TypeInZone> {
    let (mut zones, mut types_in_zones) = (BTreeMap::<&Text, BTreeSet<&Text>>::new(), Vec::new());
    for (known, offering) in offers {
        let has_room = zones.len() < most_types || zones.contains_key(&known.name);
        if has_room && zones.entry(&known.name).or_default().insert(&offering.zone) {
            types_in_zones.push(TypeInZone {
                instance_type: Arc::clone(known),
                zone: offering.zone.clone(),
                price: offering.price,
            });
        }
    }
    types_in_zones
}

/// The cheapest options that one request can hold, with at least one for each of the first `needed` types.
fn bounded(mut options: Vec<TypeInZone>, needed: usize) -> Vec<TypeInZone> {
    let mut types = BTreeSet::new();
    let is_needed: Vec<bool> = options
        .iter()
        .map(|it| types.len() < needed.min(MAX_OVERRIDES) && types.insert(it.instance_type.name.clone()))
        .collect();
    let (mut room, mut is_needed) = (MAX_OVERRIDES - types.len(), is_needed.into_iter());
    options.retain(|_| is_needed.next() == Some(true) || room.checked_sub(1).inspect(|left| room = *left).is_some());
    options
}

#[cfg(test)]
mod tests {
    use tenon_model::{Overlay, PriceChange, Requirement, keys};

    use tenon_api::aws_labels;

    use super::*;

    const SIZE: &str = "karpenter.k8s.aws/instance-size";

    /// Each line is a type, its size, a capacity type or a reservation's ID, and a price.
    fn catalog(lines: &[(&str, &str, &str, u64)]) -> Catalog {
        let mut types = BTreeMap::new();
        for &(name, size, way, price) in lines {
            let known = types.entry(name).or_insert_with(|| InstanceType {
                name: name.into(),
                labels: [(SIZE, size)].into_iter().collect(),
                capacity: Resources::default(),
                allocatable: Resources::default(),
                volume_limits: BTreeMap::new(),
                devices: Vec::new(),
                memory_is_estimated: false,
                is_accelerated: false,
                is_metal: aws_labels::is_metal(name),
                overlaid: Default::default(),
                offerings: Vec::new(),
            });
            known.offerings.push(Offering {
                zone: "a".into(),
                capacity_type: CapacityType::parse(way).unwrap_or(CapacityType::Reserved),
                price: Price::from_nanos(price),
                adjustments: Default::default(),
                available: true,
                reservation: way.strip_prefix("cr-").map(|free| Reservation {
                    is_usable: true,
                    id: way.into(),
                    label_key: aws_labels::RESERVATION_ID.into(),
                    free: free.parse().unwrap(),
                }),
                labels: Default::default(),
            });
        }
        for offering in types.values_mut().filter(|it| it.name.starts_with('t')).flat_map(|it| &mut it.offerings) {
            let (list, surcharge) = (Price::from_nanos(offering.price.nanos() - 1), Price::from_nanos(1));
            offering.set_parts(tenon_model::PriceParts { list, instance: list, surcharge, disks: Price::ZERO });
        }
        Catalog::new(types.into_values()).with_cloud_keys(aws_labels::cloud_keys())
    }

    fn chosen(lines: &[(&str, &str, &str, u64)], wanted: &ClaimRequest, most_types: usize) -> Result<String, String> {
        let options = choose(&catalog(lines), wanted, 0, most_types)?;
        let way = options.reservation.map_or(options.capacity_type.to_string(), |it| it.id.to_string());
        Ok(options.types_in_zones.iter().fold(way, |all, option| format!("{all} {}", option.instance_type.name)))
    }

    #[test]
    fn reserved_comes_before_spot_and_spot_before_on_demand() {
        let lines = [("a", "s", "on-demand", 9), ("a", "s", "spot", 3), ("b", "s", "cr-1", 0), ("b", "s", "cr-5", 0)];
        let all = [4, 2, 1].map(|count| chosen(&lines[..count], &ClaimRequest::default(), 60).unwrap());
        assert_eq!(all, ["cr-5 b", "spot a", "on-demand a"]);
    }

    #[test]
    fn an_on_demand_fleet_takes_the_preferred_zone_only_among_equal_prices() {
        let in_two_zones = |way| {
            let catalog = catalog(&[("cheap", "s", way, 1), ("dear", "s", way, 2)]);
            catalog.with_types(catalog.instance_types().iter().map(|known| {
                let in_zone = |zone: &str| Offering { zone: zone.into(), ..known.offerings[0].clone() };
                InstanceType { offerings: vec![in_zone("a"), in_zone("b")], ..InstanceType::clone(known) }
            }))
        };
        let wanted = ClaimRequest { preferred_zone: Some("b".into()), ..ClaimRequest::default() };
        let options = choose(&in_two_zones("on-demand"), &wanted, 0, 60).unwrap();
        let mut ranked = options.types_in_zones.clone();
        ranked.sort_by_key(|option| options.priority(option));
        let ranked: Vec<_> = ranked.iter().map(|it| format!("{} {}", it.instance_type.name, it.zone)).collect();
        assert_eq!(ranked, ["cheap b", "cheap a", "dear b", "dear a"]);
        assert!(options.is_ranked);
        assert!(!choose(&in_two_zones("spot"), &wanted, 0, 60).unwrap().is_ranked);
    }

    #[test]
    fn a_fleet_is_ranked_by_the_overlaid_prices_or_if_its_claim_has_the_mark() {
        let dearer = Overlay {
            requirements: [(SIZE, Requirement::one_of(["s"]))].into_iter().collect(),
            price: Some(PriceChange::Add(Price::from_nanos(5))),
            ..Overlay::default()
        };
        let overlaid =
            ClaimRequest { overlays: PoolOverlays::new([dearer], &Default::default()), ..Default::default() };
        let marked = ClaimRequest { has_overlaid_price: true, ..ClaimRequest::default() };
        let plain = ClaimRequest::default();
        for way in ["on-demand", "spot"] {
            let catalog = catalog(&[("a", "s", way, 1), ("b", "l", way, 2), ("c", "l", way, 2)]);
            let ranks = |wanted| {
                let options = choose(&catalog, wanted, 0, 60).unwrap();
                let each = options.types_in_zones.iter();
                let each = each.map(|it| format!("{}{}", it.instance_type.name, options.priority(it)));
                options.is_ranked.then(|| each.collect::<String>())
            };
            assert_eq!([&overlaid, &marked, &plain].map(ranks), [Some("b0c0a2".into()), Some("a0b1c1".into()), None]);
        }
    }

    #[test]
    fn spot_that_an_overlay_makes_dearer_than_on_demand_is_passed_over_in_spite_of_min_values() {
        let dear_spot = Overlay {
            requirements: [(keys::CAPACITY_TYPE, Requirement::one_of(["spot"]))].into_iter().collect(),
            price: Some(PriceChange::Add(Price::from_nanos(50))),
            ..Overlay::default()
        };
        let wanted = ClaimRequest {
            overlays: PoolOverlays::new([dear_spot], &Default::default()),
            min_values: vec![MinValues { key: SIZE.into(), count: 2 }],
            ..ClaimRequest::default()
        };
        let lines =
            [("a", "s", "spot", 1), ("b", "l", "spot", 2), ("a", "s", "on-demand", 8), ("b", "l", "on-demand", 9)];
        assert_eq!([4, 2].map(|count| chosen(&lines[..count], &wanted, 60).unwrap()), ["on-demand a b", "spot a b"]);
    }

    #[test]
    fn dear_spot_and_metal_are_last_resorts() {
        let lines = [
            ("m.metal", "metal", "spot", 1),
            ("dear", "s", "spot", 10),
            ("a", "s", "on-demand", 9),
            ("b", "s", "spot", 8),
        ];
        let all = [4, 3, 2, 1].map(|count| chosen(&lines[..count], &ClaimRequest::default(), 60).unwrap());
        assert_eq!(all, ["spot b", "on-demand a", "spot dear", "spot m.metal"]);
    }

    #[test]
    fn the_cheapest_types_are_kept_and_as_many_more_as_min_values_needs() {
        let lines = [("c", "l", "spot", 3), ("a", "s", "spot", 1), ("b", "s", "spot", 2), ("d", "l", "spot", 4)];
        let sizes =
            |count| ClaimRequest { min_values: vec![MinValues { key: SIZE.into(), count }], ..ClaimRequest::default() };
        assert_eq!([1, 2].map(|count| chosen(&lines, &sizes(count), 2).unwrap()), ["spot a b", "spot a b c"]);
        assert!(chosen(&lines, &sizes(3), 2).unwrap_err().contains("minValues"));
    }

    #[test]
    fn a_spot_fleet_has_a_dear_burstable_type_only_for_min_values_and_is_then_ranked() {
        let lines = [("t-cheap", "s", "spot", 1), ("fixed", "s", "spot", 2), ("t-dear", "l", "spot", 3)];
        let sizes =
            ClaimRequest { min_values: vec![MinValues { key: SIZE.into(), count: 2 }], ..ClaimRequest::default() };
        for (wanted, expected, is_ranked) in
            [(ClaimRequest::default(), "spot t-cheap fixed", false), (sizes, "spot t-cheap fixed t-dear", true)]
        {
            assert_eq!(chosen(&lines, &wanted, 60).unwrap(), expected);
            assert_eq!(choose(&catalog(&lines), &wanted, 0, 60).unwrap().is_ranked, is_ranked);
        }
    }

    #[test]
    fn a_bounded_fleet_keeps_every_type_that_min_values_needs() {
        let names: Vec<String> = (0..100).map(|number| format!("m{number:02}")).collect();
        let catalog = catalog(&names.iter().map(|name| (&**name, "s", "spot", 1)).collect::<Vec<_>>());
        let in_zones = |known: &Arc<InstanceType>| {
            ["a", "b", "c", "d", "e", "f"].map(|zone| TypeInZone {
                instance_type: known.clone(),
                zone: zone.into(),
                price: Price::ZERO,
            })
        };
        let kept = bounded(catalog.instance_types().iter().flat_map(in_zones).collect(), 80);
        let types: BTreeSet<_> = kept.iter().map(|option| &option.instance_type.name).collect();
        assert_eq!((kept.len(), types.len()), (MAX_OVERRIDES, 80));
    }

    #[test]
    fn only_labels_that_the_cloud_decides_narrow_the_choice() {
        let wanted = |key: &str| ClaimRequest {
            requirements: [(Text::from(key), Requirement::one_of(["x"]))].into_iter().collect(),
            ..ClaimRequest::default()
        };
        assert!(chosen(&[("a", "s", "spot", 1)], &wanted("team"), 60).is_ok());
        assert!(chosen(&[("a", "s", "spot", 1)], &wanted(keys::ZONE), 60).is_err());
    }
}
