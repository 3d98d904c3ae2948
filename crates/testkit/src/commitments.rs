//! Commitments, and catalogs for them to cover.

use std::sync::Arc;

use rand::Rng;
use rand::rngs::SmallRng;
use tenon_model::{CapacityType, Commitment, Coverage, InstanceType, Offering, PlanRates, Price};

use crate::nodes::{instance_type, offering};

const FAMILIES: [&str; 2] = ["m6i", "c6a"];
/// Each with its cores.
const SIZES: [(&str, u64); 3] = [("large", 2), ("xlarge", 4), ("2xlarge", 8)];

fn commitment(name: &str, cents: u64, coverage: Coverage) -> Arc<Commitment> {
    Arc::new(Commitment { name: name.into(), cost: Price::from_nanos(cents * 10_000_000), coverage, ends_soon: false })
}

/// Reserved Instances that cost so many cents an hour in all. They are regional if the zone is empty.
pub fn reserved_instances(name: &str, cents: u64, count: u32, instance_type: &str, zone: &str) -> Arc<Commitment> {
    let zone = (!zone.is_empty()).then(|| zone.into());
    commitment(name, cents, Coverage::ReservedInstances { instance_type: instance_type.into(), count, zone })
}

/// A Savings Plan for a family, or for all if that is empty. The rates read as `40% m6i.large=5`, in cents.
pub fn savings_plan(name: &str, cents: u64, family: &str, rates: &str) -> Arc<Commitment> {
    let mut read = PlanRates::default();
    for word in rates.split_whitespace() {
        let number = |text: &str| text.parse::<u32>().expect("a whole number");
        match word.split_once('=') {
            Some((name, rate)) => {
                _ = read.exact.insert(name.into(), Price::from_nanos(u64::from(number(rate)) * 10_000_000))
            }
            None => read.discount = Some(number(word.trim_end_matches('%')) * (PlanRates::WHOLE / 100)),
        }
    }
    commitment(name, cents, Coverage::SavingsPlan { family: (!family.is_empty()).then(|| family.into()), rates: read })
}

/// The same type, also sold as spot in each of its zones.
pub fn with_spot(mut listed: InstanceType, cents: u64) -> InstanceType {
    let spot = |it: &Offering| Offering { capacity_type: CapacityType::Spot, ..offering(&it.zone, cents) };
    let spot: Vec<_> = listed.offerings.iter().map(spot).collect();
    listed.offerings.extend(spot);
    listed
}

/// Two of EC2's families in three sizes, at prices that follow the size. In most catalogs they are also sold as spot.
pub fn random_families(random: &mut SmallRng) -> Vec<InstanceType> {
    let (has_spot, mut types) = (random.random_bool(0.7), Vec::new());
    for family in FAMILIES {
        let per_core = random.random_range(8..14);
        for (size, cores) in SIZES {
            let listed = instance_type(&format!("{family}.{size}"), &format!("cpu={cores}"), per_core * cores);
            let spot = per_core * cores * random.random_range(30..60) / 100;
            types.push(if has_spot { with_spot(listed, spot) } else { listed });
        }
    }
    types
}

/// One to four commitments of any kind for [`random_families`], each for about so many cores at most.
pub fn random_commitments(random: &mut SmallRng, cores: u64) -> Vec<Arc<Commitment>> {
    let count = random.random_range(1..=4);
    let one = |index: u32| {
        let (name, family) = (format!("commitment-{index}"), FAMILIES[random.random_range(0..2)]);
        let ((size, each), covered) = (SIZES[random.random_range(0..3)], random.random_range(1..=cores));
        let (listed, count) = (format!("{family}.{size}"), covered.div_ceil(each));
        let discount = format!("{}%", random.random_range(2..6) * 10);
        let rates = match random.random_range(0..4) {
            0 => format!("{discount} {listed}={}", each * random.random_range(3..8)),
            _ => discount,
        };
        match random.random_range(0..4) {
            0 => reserved_instances(
                &name,
                6 * count * each,
                count as u32,
                &listed,
                ["a", "b"][random.random_range(0..2)],
            ),
            1 => reserved_instances(&name, 6 * count * each, count as u32, &listed, ""),
            2 => savings_plan(&name, 6 * covered, family, &rates),
            _ => savings_plan(&name, 6 * covered, "", &rates),
        }
    };
    (0..count).map(one).collect()
}
