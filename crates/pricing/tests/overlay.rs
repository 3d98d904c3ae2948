//! What NodeOverlays make of catalogs.
#![cfg(test)]

use std::sync::Arc;

use tenon_model::{
    CapacityType, Catalog, Labels, Offering, Overlay, Price, PriceChange, PriceParts, Quantity, Requirement, keys,
};
use tenon_pricing::overlay::{OverlaidCatalogs, PoolCatalog, PoolOverlays, Verdict};
use tenon_testkit::{instance_type, offering, reserved, resources};

const CENT: u64 = 10_000_000;

/// `large` costs 40 cents and `small` 10, in three zones. `small` is also sold as spot in `a`, and has a reservation.
fn catalog() -> Arc<Catalog> {
    let mut small = instance_type("small", "cpu=2 memory=8Gi", 10);
    small.offerings.push(Offering { capacity_type: CapacityType::Spot, available: false, ..offering("a", 4) });
    small.offerings.push(reserved("b", "r-1", 1));
    Arc::new(Catalog::new([small, instance_type("large", "cpu=8 memory=32Gi example.com/fpga=1", 40)]))
}

/// `selector` is as in `key=value other!=value`.
fn overlay(name: &str, weight: i32, selector: &str) -> Overlay {
    let requirement = |word: &str| match word.split_once("!=") {
        Some((key, value)) => (key.to_owned(), Requirement::none_of([value])),
        None => word.split_once('=').map(|(key, value)| (key.to_owned(), Requirement::one_of([value]))).unwrap(),
    };
    let selector = selector.replace("type", keys::INSTANCE_TYPE).replace("zone", keys::ZONE);
    let selector = selector.replace("pool", keys::NODE_POOL).replace("market", keys::CAPACITY_TYPE);
    let requirements = selector.split_whitespace().map(requirement).collect();
    Overlay { name: name.into(), weight, requirements, ..Overlay::default() }
}

fn priced(name: &str, weight: i32, selector: &str, cents: u64) -> Overlay {
    Overlay { price: Some(PriceChange::Set(Price::from_nanos(cents * CENT))), ..overlay(name, weight, selector) }
}

fn with(name: &str, weight: i32, selector: &str, capacity: &str) -> Overlay {
    Overlay { capacity: resources(capacity), ..overlay(name, weight, selector) }
}

/// The pools `batch` and `web`, of which the second has the label `team=shop`.
fn update(all: &mut OverlaidCatalogs, catalog: Option<&Arc<Catalog>>) {
    let pool = |(name, team): (&str, Option<&str>)| PoolCatalog {
        pool: name.into(),
        labels: [(keys::NODE_POOL, name)].into_iter().chain(team.map(|it| ("team", it))).collect(),
        catalog: catalog.cloned(),
    };
    all.update([("batch", None), ("web", Some("shop"))].into_iter().map(pool));
}

fn applied(overlays: impl IntoIterator<Item = Overlay>, catalog: &Arc<Catalog>) -> OverlaidCatalogs {
    let mut all = OverlaidCatalogs::default();
    all.set_overlays(overlays);
    update(&mut all, Some(catalog));
    all
}

fn cents(catalog: &Catalog, name: &str) -> Vec<u64> {
    catalog.get(name).unwrap().offerings.iter().map(|it| it.price.nanos() / CENT).collect()
}

fn dropped(all: &OverlaidCatalogs) -> Vec<&'static str> {
    ["a", "b", "c"].into_iter().filter(|name| matches!(all.verdict(name), Some(Verdict::Dropped(_)))).collect()
}

#[test]
fn an_overlay_selects_by_the_labels_of_the_pool_the_type_and_the_offering() {
    let listed = catalog();
    for (selector, in_batch, in_web) in [
        ("", [7, 7, 7, 7, 7], [7, 7, 7, 7, 7]),
        ("type=large", [10, 10, 10, 4, 0], [10, 10, 10, 4, 0]),
        ("zone=a", [7, 10, 10, 7, 0], [7, 10, 10, 7, 0]),
        ("market=spot pool=batch", [10, 10, 10, 7, 0], [10, 10, 10, 4, 0]),
        ("team=shop example.com/reservation=r-1", [10, 10, 10, 4, 0], [10, 10, 10, 4, 7]),
        ("team!=shop zone=c", [10, 10, 7, 4, 0], [10, 10, 10, 4, 0]),
    ] {
        let all = applied([priced("a", 0, selector, 7)], &listed);
        let found = ["batch", "web"].map(|pool| cents(&all.catalog(pool, listed.clone()), "small"));
        assert_eq!(found, [in_batch, in_web], "{selector}");
    }
}

#[test]
fn the_heaviest_overlay_prices_an_offering_from_its_list_price() {
    let doubled = Overlay { price: Some(PriceChange::Scale(2_000_000_000)), ..overlay("a", 9, "zone=a") };
    let overlays = [priced("b", 1, "zone!=c", 90), doubled, with("c", 99, "", "example.com/key=1")];
    let overlaid = PoolOverlays::new(overlays, &Labels::default()).apply(&catalog());
    assert_eq!(cents(&overlaid, "large"), [80, 90, 40]);
    let large = overlaid.get("large").unwrap();
    assert!(large.offerings.iter().all(|it| it.list_price().nanos() == 40 * CENT));
    assert!(large.overlaid.price && large.overlaid.capacity);
}

#[test]
fn a_discount_stops_at_zero_and_leaves_the_disks_and_the_surcharge() {
    let (surcharge, disks) = (Price::from_nanos(CENT), Price::from_nanos(2 * CENT));
    let listed = instance_type("small", "cpu=2", 10).repriced(|parts| PriceParts { surcharge, disks, ..parts });
    let free = Overlay { price: Some(PriceChange::Subtract(Price::from_nanos(99 * CENT))), ..overlay("a", 0, "") };
    let overlaid = PoolOverlays::new([free], &Labels::default()).apply_to_type(&Arc::new(listed.unwrap()));
    let list = Price::from_nanos(10 * CENT);
    assert_eq!(overlaid.offerings[0].parts(), PriceParts { list, instance: Price::ZERO, surcharge, disks });
}

#[test]
fn a_resource_replaces_the_types_own_and_huge_pages_come_off_its_memory() {
    let overlays = [
        with("a", 2, "zone=b", "example.com/fpga=4 hugepages-2Mi=10Gi"),
        with("b", 1, "", "example.com/fpga=9 hugepages-2Mi=30Gi hugepages-1Gi=2Gi"),
    ];
    let overlaid = PoolOverlays::new(overlays, &Labels::default()).apply(&catalog());
    let [large, small] = ["large", "small"].map(|name| overlaid.get(name).unwrap());
    for (name, expected) in resources("memory=20Gi example.com/fpga=4 hugepages-2Mi=10Gi hugepages-1Gi=2Gi").iter() {
        assert_eq!(large.allocatable.get(name), expected, "{name}");
    }
    assert_eq!(large.capacity.get(keys::MEMORY), catalog().get("large").unwrap().capacity.get(keys::MEMORY));
    assert_eq!((small.allocatable.get(keys::MEMORY), large.overlaid.price), (Quantity::ZERO, false));
}

#[test]
fn of_two_overlays_that_decide_one_thing_at_one_weight_the_earlier_name_is_dropped() {
    let (key, lock) = ("example.com/key=1", "example.com/lock=1");
    for (overlays, expected) in [
        (vec![priced("a", 5, "zone=a", 1), priced("b", 5, "type=small", 1)], &["a"][..]),
        (vec![priced("a", 5, "zone=a", 1), priced("b", 5, "zone=b", 2)], &[]),
        (vec![priced("a", 5, "", 1), priced("b", 6, "", 2)], &[]),
        (vec![priced("a", 5, "pool=web", 1), priced("b", 5, "pool=batch", 2)], &[]),
        (vec![priced("a", 5, "", 1), with("b", 5, "", key)], &[]),
        // A resource is the whole type's.
        (vec![with("a", 5, "zone=a", key), with("b", 5, "zone=b", key)], &["a"]),
        // The one in between hides nothing.
        (vec![with("a", 5, "", key), with("b", 5, "", lock), with("c", 5, "", key)], &["a"]),
        (vec![priced("a", 5, "", 1), priced("b", 5, "", 1), priced("c", 9, "", 1)], &["a"]),
        // A dropped overlay is in nobody's way.
        (vec![priced("a", 5, "zone=a", 1), priced("b", 5, "", 1), priced("c", 5, "zone=c", 1)], &["b"]),
    ] {
        assert_eq!(dropped(&applied(overlays.clone(), &catalog())), expected, "{overlays:?}");
    }
}

#[test]
fn a_conflict_in_one_pool_drops_the_whole_overlay_in_all_and_outlasts_a_class_that_is_not_ready() {
    let (listed, both) = (catalog(), Overlay { capacity: resources("example.com/key=1"), ..priced("a", 0, "", 1) });
    let mut all = applied([both, priced("b", 0, "team=shop type=large", 2), priced("c", 0, "type=huge", 3)], &listed);
    assert!(Arc::ptr_eq(&all.catalog("batch", listed.clone()), &listed));
    assert_eq!(all.verdict("c"), Some(&Verdict::MatchesNothing));
    update(&mut all, None);
    let Some(Verdict::Dropped(conflict)) = all.verdict("a") else { panic!("{all:?}") };
    let expected = "NodeOverlay b has the same weight, and also sets the price of large in NodePool web";
    assert_eq!(conflict.to_string(), expected);
}

#[test]
fn a_catalog_stays_one_allocation_until_its_content_changes() {
    let (listed, everywhere) = (catalog(), priced("a", 0, "type=small", 7));
    let mut all = applied([everywhere.clone()], &listed);
    let of = |all: &OverlaidCatalogs, pool| Arc::as_ptr(&all.catalog(pool, listed.clone()));
    let first = all.catalog("web", listed.clone());
    assert_eq!(of(&all, "batch"), Arc::as_ptr(&first));
    all.set_overlays([everywhere, priced("b", 1, "pool=batch", 9)]);
    update(&mut all, Some(&listed));
    assert!(of(&all, "web") == Arc::as_ptr(&first) && of(&all, "batch") != Arc::as_ptr(&first));
    all.set_overlays([]);
    update(&mut all, Some(&listed));
    assert_eq!(of(&all, "web"), Arc::as_ptr(&listed));
}
