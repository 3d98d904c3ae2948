//! The built-in catalog.

use std::collections::BTreeSet;

use serde_json::json;
use tenon_ec2::{EC2NodeClass, Tenancies, built_in};
use tenon_model::{CapacityType, Catalog, LabelSource};

use crate::{class, class_of};

fn catalog(class: &EC2NodeClass) -> Catalog {
    built_in().catalog(Some(class), Tenancies::Default).unwrap()
}

#[test]
fn it_says_where_and_when_it_is_from() {
    assert!(tenon_api::check_label_value(built_in().region()).is_ok() && !built_in().region().is_empty());
    assert!(built_in().date().parse::<k8s_openapi::jiff::civil::Date>().is_ok());
    assert!(built_in().specs().map(|spec| &spec.name).is_sorted());
}

#[test]
fn every_offering_has_the_list_price_and_valid_labels() {
    let catalog = built_in().catalog(None, Tenancies::Default).unwrap();
    assert!(catalog.instance_types().len() > 1000);
    for one in catalog.instance_types() {
        assert!(one.offerings.iter().any(|offering| offering.capacity_type == CapacityType::OnDemand), "{}", one.name);
        for offering in &one.offerings {
            let listed = built_in().price(&one.name).unwrap();
            assert!(listed.nanos() > 0 && offering.price == listed + one.surcharge(), "{}", one.name);
            assert!(offering.zone.starts_with(built_in().region()));
        }
        for (key, value) in one.labels.iter() {
            assert_eq!(tenon_api::check_label_value(value), Ok(()));
            assert!(!tenon_api::is_restricted(key), "a pool could not select by {key}");
        }
    }
}

#[test]
fn a_type_is_offered_only_in_the_zones_that_have_it() {
    let catalog = catalog(&class("{}"));
    let zones = |name| catalog.get(name).unwrap().offerings.iter().map(|one| &one.zone).collect::<BTreeSet<_>>().len();
    assert!(zones("m7i.large") < zones("m4.large"));
}

#[test]
fn a_type_without_an_image_is_left_out() {
    let has = |family, name| catalog(&class_of(family, "")).get(name).is_some();
    assert!(has("al2023", "g5g.xlarge") && !has("al2", "g5g.xlarge"));
    assert!(has("windows2022", "g5.xlarge") && !has("windows2022", "m6g.large"));
}

#[test]
fn a_status_holds_a_class_to_its_zones_and_images() {
    let mut class = class("{}");
    let arm = json!({"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]});
    let status = json!({
        "subnets": [{"id": "subnet-1", "zone": "eu-west-1b", "zoneID": "euw1-az2"}],
        "amis": [{"id": "ami-1", "requirements": [arm]}],
    });
    class.status = serde_json::from_value(status).unwrap();
    let catalog = catalog(&class);
    assert!(catalog.get("m5.large").is_none());
    let one = catalog.get("m6g.large").unwrap();
    assert_eq!(one.label("topology.kubernetes.io/region"), Some("eu-west-1"));
    let places: Vec<_> = one.offerings.iter().map(|one| (&*one.zone, one.label("topology.k8s.aws/zone-id"))).collect();
    assert_eq!(places, [("eu-west-1b", Some("euw1-az2")); 2]);
}
