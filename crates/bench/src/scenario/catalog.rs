//! The instance types of a scenario.

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use tenon_ec2::names::label::RESERVATION_ID;
use tenon_ec2::{Tenancies, built_in};
use tenon_model::{CapacityType, Catalog, InstanceType, Labels, Offering, Price, Reservation, keys};

use super::labels::ZONES;
use crate::Error;

const RESERVED_FAMILIES: [&str; 5] = ["c5", "c6i", "m5", "m6i", "r6i"];
const RESERVED_SIZES: [&str; 3] = ["xlarge", "2xlarge", "4xlarge"];

/// The built-in catalog in three zones, as it is once written to a file, where memory counts as exact.
pub(crate) fn ec2() -> Result<Catalog, Error> {
    let all = built_in().catalog(None, Tenancies::Default).map_err(Error::generated)?;
    let types = all.instance_types().iter().filter_map(|one| {
        let mut one = InstanceType { memory_is_estimated: false, ..InstanceType::clone(one) };
        one.offerings.retain(|offering| ZONES.contains(&&*offering.zone));
        (!one.offerings.is_empty()).then_some(one)
    });
    Ok(all.with_types(types))
}

/// Gives each spot offering an invented price, from 30% to 60% of that on demand.
pub(super) fn with_spot(random: &mut SmallRng, catalog: &Catalog) -> Catalog {
    let priced = |one: &std::sync::Arc<InstanceType>| {
        let mut one = InstanceType::clone(one);
        for offering in one.offerings.iter_mut().filter(|offering| offering.capacity_type == CapacityType::Spot) {
            offering.price = Price::from_nanos(offering.price.nanos() / 100 * random.random_range(30..=60));
        }
        one
    };
    Catalog::new(catalog.instance_types().iter().map(priced)).with_cloud_keys(catalog.cloud_keys().clone())
}

/// Adds reservations, already paid for, until they hold so much CPU.
pub(super) fn reserve(random: &mut SmallRng, catalog: &Catalog, mut millicores: i64) -> Catalog {
    let mut types: Vec<InstanceType> = catalog.instance_types().iter().map(|one| InstanceType::clone(one)).collect();
    let is_common = |name: &str| {
        name.split_once('.')
            .is_some_and(|(family, size)| RESERVED_FAMILIES.contains(&family) && RESERVED_SIZES.contains(&size))
    };
    let common: Vec<usize> = (0..types.len()).filter(|&index| is_common(&types[index].name)).collect();
    let mut count = 0;
    while let Some(&index) = common.choose(random).filter(|_| millicores > 0) {
        let free = random.random_range(1..=6);
        millicores -= types[index].allocatable.get(keys::CPU).millis() * i64::from(free);
        count += 1;
        types[index].offerings.push(Offering {
            zone: ZONES[count % ZONES.len()].into(),
            capacity_type: CapacityType::Reserved,
            price: Price::ZERO,
            adjustments: Default::default(),
            available: true,
            reservation: Some(Reservation {
                id: format!("cr-{count}").into(),
                label_key: RESERVATION_ID.into(),
                free,
                is_usable: true,
            }),
            labels: Labels::default(),
        });
    }
    catalog.with_types(types)
}
