//! What can be bought now: the catalog, less the reservation slots in use and the offerings found sold out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_api::{FieldError, NodeClaim};
use tenon_cloudprovider::PoolOverlays;
use tenon_model::{CapacityType, Catalog, InstanceType, Offering, Requirements, Resources, Text};

use crate::faults::Faults;
use crate::instance::InstanceId;

/// How long an offering that was found sold out shows as unavailable.
const SOLD_OUT_FOR: Duration = Duration::from_secs(60);

/// The places of a type in the catalog and of an offering in that type, which are the same in every catalog.
type OfferingIndex = (usize, usize);

/// What a claim asks for.
pub(crate) struct ClaimRequest {
    pub(crate) requirements: Requirements,
    pub(crate) requests: Resources,
    preferred_zone: Option<String>,
    overlays: PoolOverlays,
}

impl ClaimRequest {
    pub(crate) fn of(claim: &NodeClaim, overlays: &PoolOverlays) -> Result<Self, FieldError> {
        let requirements = tenon_api::requirements(&claim.spec.requirements);
        let requests = claim.spec.requests().map(tenon_api::resources).transpose();
        Ok(Self {
            requirements: requirements.map_err(|error| error.within("spec.requirements"))?,
            requests: requests.map_err(|error| error.within("spec.resources.requests"))?.unwrap_or_default(),
            preferred_zone: claim
                .metadata
                .annotations
                .as_ref()
                .and_then(|all| all.get(tenon_model::keys::PREFERRED_ZONE))
                .cloned(),
            overlays: overlays.clone(),
        })
    }
}

pub(crate) struct Market {
    base: Arc<Catalog>,
    /// The reservation that each reserved instance uses.
    slots: HashMap<InstanceId, Text>,
    sold_out_until: BTreeMap<OfferingIndex, Instant>,
    current: Arc<Catalog>,
    current_shortage: Shortage,
}

/// How the current catalog differs from the base.
#[derive(Default, PartialEq)]
struct Shortage {
    used: BTreeMap<Text, u32>,
    sold_out: BTreeSet<OfferingIndex>,
}

impl Market {
    /// The catalog with nothing sold out.
    pub(crate) fn listed(&self) -> &Catalog {
        &self.base
    }

    pub(crate) fn new(base: Catalog) -> Self {
        let base = Arc::new(base);
        Self {
            current: base.clone(),
            base,
            slots: HashMap::new(),
            sold_out_until: BTreeMap::new(),
            current_shortage: Shortage::default(),
        }
    }

    pub(crate) fn occupy(&mut self, instance: InstanceId, reservation: Text) {
        self.slots.insert(instance, reservation);
    }

    pub(crate) fn vacate(&mut self, instance: InstanceId) {
        self.slots.remove(&instance);
    }

    /// Keeps the replacement of an interrupted instance out of the spot capacity that is being taken back.
    pub(crate) fn note_interruption(&mut self, instance_type: &str, zone: &str, now: Instant) {
        let types = self.base.instance_types().iter().enumerate();
        for (type_index, found) in types.filter(|(_, it)| &*it.name == instance_type) {
            let offerings = found.offerings.iter().enumerate();
            let taken = offerings.filter(|(_, it)| it.capacity_type == CapacityType::Spot && &*it.zone == zone);
            self.sold_out_until.extend(taken.map(|(index, _)| ((type_index, index), now + SOLD_OUT_FOR)));
        }
    }

    /// The same allocation for as long as nothing changes.
    pub(crate) fn catalog(&mut self, now: Instant) -> Arc<Catalog> {
        let shortage = self.shortage(now);
        if shortage != self.current_shortage {
            let types = self.base.instance_types().iter().enumerate();
            self.current = Arc::new(self.base.with_types(types.map(|(index, base)| shortage.applied_to(index, base))));
            self.current_shortage = shortage;
        }
        self.current.clone()
    }

    /// The cheapest offering that meets the request and can be had, or one sentence on why there is none.
    pub(crate) fn buy(
        &mut self,
        request: &ClaimRequest,
        faults: &Faults,
        now: Instant,
    ) -> Result<(Arc<InstanceType>, Offering), String> {
        let shortage = self.shortage(now);
        // The other labels are the claim's own, and go on the node whatever is bought.
        let requirements = self.base.decided(&request.requirements);
        let named = requirements.get(tenon_model::keys::INSTANCE_TYPE);

        // The name and the size rule out most types before any offering is looked at.
        let types = self.base.instance_types().iter().enumerate();
        let types = types.filter(|(_, listed)| named.is_none_or(|named| named.allows(Some(&listed.name))));
        let types: Vec<_> = types.map(|(index, listed)| (index, request.overlays.apply_to_type(listed))).collect();
        let mut matching = Vec::new();
        for (type_index, instance_type) in &types {
            if request.requests.first_beyond(&instance_type.allocatable).is_none() {
                let offerings = instance_type.offerings.iter().enumerate();
                let allowed = offerings.filter(|(_, offering)| requirements.allow(&(*offering, &**instance_type)));
                matching.extend(allowed.map(|(index, offering)| ((*type_index, index), instance_type, offering)));
            }
        }
        let is_elsewhere = |offering: &Offering| request.preferred_zone.as_deref() != Some(&offering.zone);
        matching.sort_by_key(|(_, _, offering)| (offering.price, offering.capacity_type, is_elsewhere(offering)));

        // As in a real cloud, a shortage becomes known only when a launch runs into it.
        for &(place, instance_type, offering) in &matching {
            if !shortage.applied_to_offering(place, offering).available {
                continue;
            }
            if !faults.is_sold_out(&instance_type.name, offering) {
                return Ok((instance_type.clone(), offering.clone()));
            }
            self.sold_out_until.insert(place, now + SOLD_OUT_FOR);
        }
        Err(match matching.len() {
            0 => "no offering meets the claim's requirements and requests".to_owned(),
            count => format!("every offering that suits the claim is sold out ({count} in all)"),
        })
    }

    fn shortage(&mut self, now: Instant) -> Shortage {
        self.sold_out_until.retain(|_, until| *until > now);
        let mut used = BTreeMap::new();
        for reservation in self.slots.values() {
            *used.entry(reservation.clone()).or_default() += 1;
        }
        Shortage { used, sold_out: self.sold_out_until.keys().copied().collect() }
    }
}

impl Shortage {
    fn applied_to(&self, type_index: usize, base: &Arc<InstanceType>) -> Arc<InstanceType> {
        let offerings = base.offerings.iter().enumerate();
        let offerings: Vec<_> =
            offerings.map(|(index, offering)| self.applied_to_offering((type_index, index), offering)).collect();
        if offerings == base.offerings {
            base.clone()
        } else {
            Arc::new(InstanceType { offerings, ..(**base).clone() })
        }
    }

    fn applied_to_offering(&self, place: OfferingIndex, base: &Offering) -> Offering {
        let mut offering = base.clone();
        offering.available &= !self.sold_out.contains(&place);
        if let Some(reservation) = &mut offering.reservation {
            reservation.free = reservation.free.saturating_sub(self.used.get(&reservation.id).copied().unwrap_or(0));
            reservation.is_usable &= offering.available;
            offering.available &= reservation.free > 0;
        }
        offering
    }
}

#[cfg(test)]
mod tests {
    use tenon_model::{CapacityType, Labels, Price, Quantity, Reservation, keys};

    use super::*;
    use crate::built_in_catalog;

    fn request(labels: &[(&str, &str)], cores: i64) -> ClaimRequest {
        ClaimRequest {
            requirements: Requirements::from_labels(&Labels::from_iter(labels.iter().copied())),
            requests: Resources::from_iter([(keys::CPU, Quantity::from_units(cores))]),
            preferred_zone: None,
            overlays: PoolOverlays::default(),
        }
    }

    fn buy(market: &mut Market, request: &ClaimRequest, faults: &str, now: Instant) -> Result<String, String> {
        let (instance_type, offering) = market.buy(request, &faults.parse().unwrap(), now)?;
        Ok(format!("{}/{}/{}", instance_type.name, offering.zone, offering.capacity_type))
    }

    #[test]
    fn the_cheapest_offering_that_meets_requirements_and_requests_is_bought() {
        let mut market = Market::new(built_in_catalog());
        let labels =
            [(keys::ARCH, "amd64"), (keys::ZONE, "fake-1b"), (keys::CAPACITY_TYPE, "on-demand"), ("team", "a")];
        assert_eq!(buy(&mut market, &request(&labels, 4), "", Instant::now()).unwrap(), "compute-8/fake-1b/on-demand");
        assert!(buy(&mut market, &request(&labels, 64), "", Instant::now()).unwrap_err().starts_with("no offering"));
    }

    #[test]
    fn the_preferred_zone_wins_a_tie_unless_it_is_sold_out() {
        let (mut market, now) = (Market::new(built_in_catalog()), Instant::now());
        let labels = [(keys::INSTANCE_TYPE, "general-2"), (keys::CAPACITY_TYPE, "on-demand")];
        let request = ClaimRequest { preferred_zone: Some("fake-1b".into()), ..request(&labels, 1) };
        assert_eq!(buy(&mut market, &request, "", now).unwrap(), "general-2/fake-1b/on-demand");
        assert_eq!(buy(&mut market, &request, "sold-out=*/fake-1b/*", now).unwrap(), "general-2/fake-1a/on-demand");
    }

    #[test]
    fn a_sold_out_offering_is_passed_over_and_is_unavailable_for_a_while() {
        let (mut market, now) = (Market::new(built_in_catalog()), Instant::now());
        let request = request(&[(keys::INSTANCE_TYPE, "general-2"), (keys::ZONE, "fake-1a")], 1);
        let unavailable = |catalog: Arc<Catalog>| {
            catalog.instance_types().iter().flat_map(|known| &known.offerings).filter(|o| !o.available).count()
        };
        assert_eq!(buy(&mut market, &request, "sold-out=*/*/spot", now).unwrap(), "general-2/fake-1a/on-demand");
        assert_eq!(unavailable(market.catalog(now)), 1);
        assert!(buy(&mut market, &request, "sold-out=general-2/*/*", now).unwrap_err().contains("sold out"));
        assert_eq!(unavailable(market.catalog(now)), 2);
        assert_eq!(unavailable(market.catalog(now + SOLD_OUT_FOR)), 0);
        assert_eq!(buy(&mut market, &request, "", now + SOLD_OUT_FOR).unwrap(), "general-2/fake-1a/spot");
    }

    #[test]
    fn a_reservation_has_as_many_slots_as_no_instance_uses() {
        let mut instance_type = (**built_in_catalog().get("general-2").unwrap()).clone();
        instance_type.offerings.truncate(1);
        instance_type.offerings.push(Offering {
            capacity_type: CapacityType::Reserved,
            price: Price::ZERO,
            reservation: Some(Reservation {
                id: "r".into(),
                label_key: "reservation".into(),
                free: 2,
                is_usable: true,
            }),
            ..instance_type.offerings[0].clone()
        });
        let (mut market, now) = (Market::new(Catalog::new([instance_type])), Instant::now());
        let [first, second] = ["a", "b"].map(|claim| InstanceId::for_launch("token", claim));

        market.occupy(first, "r".into());
        market.occupy(first, "r".into());
        assert_eq!(market.catalog(now).instance_types()[0].offerings[1].reservation.as_ref().unwrap().free, 1);
        market.occupy(second, "r".into());
        assert_eq!(buy(&mut market, &request(&[], 1), "", now).unwrap(), "general-2/fake-1a/on-demand");
        market.vacate(first);
        assert_eq!(buy(&mut market, &request(&[], 1), "", now).unwrap(), "general-2/fake-1a/reserved");
    }

    #[test]
    fn the_catalog_is_the_same_allocation_until_something_changes() {
        let (mut market, now) = (Market::new(built_in_catalog()), Instant::now());
        let first = market.catalog(now);
        buy(&mut market, &request(&[], 1), "", now).unwrap();
        assert!(Arc::ptr_eq(&first, &market.catalog(now)));
        buy(&mut market, &request(&[], 1), "sold-out=*/*/spot", now).unwrap();
        let second = market.catalog(now);
        assert!(!Arc::ptr_eq(&first, &second) && Arc::ptr_eq(&second, &market.catalog(now)));
    }
}
