//! What real nodes have, what they cost, and what EC2 refuses to launch.

use std::sync::Arc;

use tenon_ec2::{EC2NodeClass, Tenancies, built_in};
use tenon_model::{Catalog, InstanceType, Price};

use crate::{class, class_of};

fn catalog(class: &EC2NodeClass) -> Catalog {
    built_in().catalog(Some(class), Tenancies::Default).unwrap()
}

fn shaped(class: &EC2NodeClass, name: &str) -> Arc<InstanceType> {
    catalog(class).get(name).unwrap().clone()
}

fn disk(ebs: &str) -> EC2NodeClass {
    class(&format!("blockDeviceMappings: [{{deviceName: /dev/xvda, ebs: {{{ebs}}}}}]"))
}

#[test]
fn ephemeral_storage_is_just_below_what_real_nodes_report() {
    for (size, reported) in [("20Gi", 18_181_869_946_i64), ("100Gi", 95_491_281_146)] {
        let planned = shaped(&disk(&format!("volumeSize: {size}")), "m5.large").allocatable.get("ephemeral-storage");
        assert!((reported - reported / 500..=reported).contains(&planned.units()), "{size}: {planned}");
    }
    let joined = shaped(&class("instanceStorePolicy: RAID0"), "i4i.16xlarge").capacity.get("ephemeral-storage");
    assert!(joined.as_f64() <= 15e12 * 0.999 && joined.as_f64() > 15e12 * 0.998, "{joined}");
}

#[test]
fn a_volume_that_ec2_refuses_is_not_valid() {
    for (ebs, field) in [
        ("volumeSize: 20Gi, volumeType: gp2, iops: 3000", "iops"),
        ("volumeSize: 20Gi, volumeType: gp3, iops: 80001", "iops"),
        ("volumeSize: 20Gi, volumeType: io1, iops: 99", "iops"),
        ("volumeSize: 20Gi, iops: -1", "iops"),
        ("volumeSize: 20Gi, volumeType: io2, iops: 100, throughput: 125", "throughput"),
        ("volumeSize: 20Gi, throughput: 2001", "throughput"),
        ("volumeSize: 124Gi, volumeType: st1", "volumeSize"),
        ("volumeSize: 3Gi, volumeType: io2, iops: 100", "volumeSize"),
        ("volumeSize: 17Ti, volumeType: gp2", "volumeSize"),
        ("volumeSize: 2Ti, volumeType: standard", "volumeSize"),
        ("volumeSize: 20Gi, volumeType: gp3, iops: 10001", "iops"),
        ("volumeSize: 20Gi, volumeType: io1, iops: 1001", "iops"),
        ("volumeSize: 20Gi, volumeType: io2, iops: 20001", "iops"),
        ("volumeSize: 20Gi, volumeType: gp3, iops: 3000, throughput: 751", "throughput"),
        ("volumeSize: 200Gi, volumeType: st1", "volumeType"),
        ("volumeSize: 200Gi, volumeType: sc1", "volumeType"),
    ] {
        let invalid = disk(ebs).validate().expect_err(ebs);
        assert_eq!(invalid.errors()[0].field, format!("spec.blockDeviceMappings[0].ebs.{field}"));
    }
    for ebs in [
        "volumeSize: 17Ti, volumeType: gp3, iops: 1000, throughput: 750",
        "volumeSize: 1Gi, iops: 100",
        "volumeSize: 4Gi, volumeType: gp3, iops: 3000",
        "volumeSize: 20Gi, volumeType: io1, iops: 1000",
    ] {
        assert_eq!(disk(ebs).validate(), Ok(()));
    }
}

#[test]
fn a_further_volume_may_be_a_hard_disk_and_must_state_its_provisioned_iops() {
    let is_valid = |kind| {
        let ebs = format!("{{volumeSize: 200Gi, volumeType: {kind}}}");
        class(&format!("blockDeviceMappings: [{{deviceName: /dev/xvdb, rootVolume: true, ebs: {ebs}}}]"))
            .validate()
            .is_ok()
    };
    assert_eq!(["st1", "io1", "io2"].map(is_valid), [true, false, false]);
}

#[test]
fn an_older_burstable_type_costs_more_than_the_t3_of_its_size() {
    for catalog in [catalog(&class("{}")), catalog(&class_of("windows2022", ""))] {
        let price = |name: &str| catalog.get(name).unwrap().offerings[0].price;
        for size in ["nano", "micro", "small", "medium", "large", "xlarge", "2xlarge"] {
            assert!(price(&format!("t2.{size}")) > price(&format!("t3.{size}")), "{size}");
        }
        assert!(price("t1.micro") > price("t3.micro"));
    }
}

#[test]
fn a_public_address_allows_only_one_interface() {
    let interfaces = "networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}, \
        {networkCardIndex: 1, deviceIndex: 1, interfaceType: efa-only}]";
    let is_valid =
        |is_public| class(&format!("{{associatePublicIPAddress: {is_public}, {interfaces}}}")).validate().is_ok();
    assert_eq!([true, false].map(is_valid), [false, true]);
    let adapters = |spec| shaped(&class(spec), "p4d.24xlarge").allocatable.get("vpc.amazonaws.com/efa").units();
    assert_eq!(["associatePublicIPAddress: true", "{}"].map(adapters), [1, 4]);
}

#[test]
fn windows_has_no_type_that_aws_sells_only_with_linux() {
    let windows = catalog(&class_of("windows2022", ""));
    for name in ["f2.6xlarge", "inf2.xlarge", "p4d.24xlarge", "p5.48xlarge", "trn1.2xlarge", "vt1.3xlarge"] {
        assert!(windows.get(name).is_none() && built_in().price(name).is_some(), "{name}");
    }
    assert!(["g5.xlarge", "p3dn.24xlarge", "d3.xlarge"].iter().all(|name| windows.get(name).is_some()));
}

#[test]
fn the_volume_limit_allows_for_the_interfaces_of_a_full_node() {
    let limit = |class: EC2NodeClass, name| shaped(&class, name).volume_limits["ebs.csi.aws.com"];
    // Of 27 slots, the root volume takes one, and so does each interface but the first.
    assert_eq!(limit(class("{}"), "m5.4xlarge"), 19);
    assert_eq!(limit(class("kubelet: {maxPods: 58}"), "m5.4xlarge"), 24);
    assert_eq!(limit(class_of("windows2022", ""), "m5.4xlarge"), 26);
    // One also goes to the second adapter that a pod may ask for.
    assert_eq!(limit(class("kubelet: {maxPods: 40}"), "c6in.32xlarge"), 24);
    assert_eq!(limit(class("{}"), "m7i.4xlarge"), 31);
    assert_eq!(limit(class("{}"), "m4.large"), 38);
    assert_eq!(limit(class("{}"), "g5.48xlarge"), 7, "one pod with several volumes still gets a node");
}

#[test]
fn a_burstable_type_costs_the_credits_beyond_its_baseline_too() {
    let (linux, windows) = (catalog(&class("{}")), catalog(&class_of("windows2022", "")));
    // The cores that pods can request, less the baseline, at the price of a vCPU-hour.
    for (catalog, name, dollars) in [
        (&linux, "t3a.medium", (1.93 - 0.4) * 0.05),
        (&linux, "t4g.large", (1.93 - 0.6) * 0.04),
        (&linux, "t2.2xlarge", (7.91 - 1.36) * 0.05),
        (&windows, "t3.xlarge", (3.92 - 1.6) * 0.096),
        (&linux, "trn1.2xlarge", 0.0),
        (&linux, "m7i-flex.large", 0.0),
    ] {
        let known = catalog.get(name).unwrap();
        assert_eq!(Some(known.surcharge()), Price::from_dollars(dollars), "{name}");
        assert!(known.offerings.iter().all(|it| it.price == built_in().price(name).unwrap() + known.surcharge()));
    }
    let price = |name| linux.get(name).unwrap().offerings[0].price;
    assert!(price("c6a.large") < price("t3a.medium"));
}
