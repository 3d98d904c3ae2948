//! Catalog files.

use tenon_manifests::{Error, catalog_file, read_catalog};
use tenon_model::{Catalog, Price};

use crate::{CATALOG, POOL, assert_mentions, edit, stream};

pub(crate) fn parse(content: impl AsRef<[u8]>) -> Result<Catalog, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    read_catalog(file.path())
}

#[test]
fn every_field_is_read_and_capacity_defaults_to_allocatable() {
    let catalog = parse(CATALOG).unwrap();
    let small = catalog.get("small").unwrap();
    assert_eq!([small.capacity.get("cpu").millis(), small.allocatable.get("cpu").millis()], [2000, 1930]);
    assert_eq!(small.capacity.get("memory").units(), 7 << 30);
    assert_eq!(small.volume_limits["disk.example.com"], 25);
    let [on_demand, spot, reserved] = &small.offerings[..] else { panic!("there are three offerings") };
    assert_eq!((on_demand.price, on_demand.available, spot.available), (Price::from_nanos(86_400_000), true, false));
    assert_eq!(
        reserved.reservation.as_ref().map(|reservation| (&*reservation.id, reservation.free)),
        Some(("cr-1", 4))
    );
    assert!(catalog.decides("zone-id"));
}

#[test]
fn a_written_catalog_reads_back_the_same() {
    let catalog = parse(CATALOG).unwrap();
    assert_eq!(parse(serde_json::to_vec(&catalog_file(&catalog)).unwrap()).unwrap(), catalog);
}

#[test]
fn mistakes_are_placed_and_explained() {
    for (from, to, parts) in [
        ("available:", "availble:", &[":9:", "offerings[1].availble", "did you mean available?"][..]),
        ("on-demand", "OnDemand", &[":8:", "did you mean on-demand?"]),
        ("price: 0.031", "price: -1", &[":9:", "price: must be from 0"]),
        ("price: 0.031", "price: $0.031", &[":9:", "must be a number"]),
        ("price: 0.031", "price: .nan", &[":9:", "must be a number"]),
        ("price: 0.031", "price: 0.031, price: 1", &[":9:", "more than once"]),
        ("7Gi", "7GiB", &[":5:", "did you mean 7Gi?"]),
        (", pods: 29", "", &[":5:", "needs an amount of pods"]),
        ("{cpu: 2}", "{cpu: 1}", &[":5:", "more than the capacity"]),
        ("spot", "on-demand, labels: {zone-id: z1}", &[":9:", "earlier offering"]),
        (", reservationID: cr-1", "", &[":10:", "needs reservationID"]),
        ("reserved", "spot", &[":10:", "must be reserved"]),
        ("kubernetes.io/arch", "node.kubernetes.io/instance-type", &[":3:", "must be small"]),
        ("kubernetes.io/arch", "topology.kubernetes.io/zone", &[":3:", "fields of an offering"]),
        ("instanceTypes:", "version: 2\ninstanceTypes:", &[":1:", "only version 1"]),
    ] {
        assert_mentions(&parse(edit(CATALOG, from, to)).unwrap_err().to_string(), parts);
    }
    for (text, part) in [
        (format!("{CATALOG}{}", edit(CATALOG, "instanceTypes:\n", "")), ":11: instanceTypes[1].name: small is listed"),
        (stream(&[CATALOG, CATALOG]), "one document"),
        (POOL.into(), "not a catalog"),
        (String::new(), "is empty"),
    ] {
        assert_mentions(&parse(text).unwrap_err().to_string(), &[part]);
    }
}
