//! The last good images of a rollout.

use kube::ResourceExt;
use serde_json::json;
use tenon_api::rollout::IMAGES;
use tenon_model::keys::INSTANCE_TYPE;

use super::{Aws, claim, class, ec2_pool, wait_for_class};

#[test]
fn each_variant_gets_its_own_good_image_unless_that_is_gone_or_of_another_family() {
    let aws = Aws::start();
    let publish = || ["x86_64", "arm64"].map(|architecture| aws.world().publish_image(architecture, "standard"));
    let ([old_x86, old_arm], [new_x86, new_arm]) = (publish(), publish());
    let _tenon = aws.tenon().start();
    aws.cluster.apply(format!("{}{}", class("default"), ec2_pool("default")));
    wait_for_class(&aws.cluster, "default", "Ready", "Ready");
    let both = json!({"AL2023/amd64": old_x86, "AL2023/arm64": old_arm});
    let cases = [
        ("x86", "m5.large", both.clone(), &old_x86),
        ("arm", "m6g.large", both, &old_arm),
        ("gone", "m6g.large", json!({"AL2023/amd64": old_x86, "AL2023/arm64": "ami-0dead"}), &new_arm),
        ("family", "m5.large", json!({"Bottlerocket/amd64": old_x86}), &new_x86),
    ];
    let manifest = |(name, instance_type, images, _): &(&str, &str, serde_json::Value, _)| {
        let metadata = json!({"annotations": {IMAGES: images.to_string()}});
        claim(name, "default", &[(INSTANCE_TYPE, instance_type)]).at("/metadata", &metadata.to_string()).to_string()
    };
    aws.cluster.apply(cases.iter().map(manifest).collect::<String>());
    for (name, .., expected) in cases {
        let (claim, instance) = aws.instance_of(name);
        assert_eq!(&instance.image, expected, "{}", claim.name_any());
    }
    aws.cluster.wait_until("the lost image is told of", || aws.cluster.events("GoodImageUnavailable").len() == 1);
    aws.assert_within_policy();
}
