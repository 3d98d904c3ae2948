//! How a launched claim has come to differ from its class.

use std::collections::BTreeSet;

use tenon_api::NodeClaim;
use tenon_cloudprovider::CloudError;
use tenon_ec2::names::{annotation as key, drift, label as label_key};
use tenon_ec2::{HASH_VERSION, image_for};
use tenon_model::keys;

use super::ec2_instance::Ec2Instance;
use super::lookup::Instances;
use crate::catalogs::{CatalogInputs, Catalogs, ReadyClass};
use crate::objects::{annotation, class_of, has_drifted_by_edit, label, provider_id_of};

/// A class that is not ready drifts nothing: its lists may be empty, and no replacement could be launched.
pub(crate) async fn find_drift(
    catalogs: &Catalogs,
    instances: &Instances,
    ca_bundle: &str,
    claim: &NodeClaim,
) -> Result<Option<&'static str>, CloudError> {
    let (Some(Ok(ready)), Some(parsed)) = (class_of(claim).map(|class| catalogs.get(class)), provider_id_of(claim))
    else {
        return Ok(None);
    };
    let class = &ready.inputs.class;
    let equivalent = class.equivalent_hash(ca_bundle).filter(|other| annotation(claim, key::HASH) == Some(other));
    let hash = equivalent.unwrap_or_else(|| class.drift_hash(ca_bundle));
    let judge = |instance: Option<Ec2Instance>| reason(claim, instance.as_ref(), &ready, &hash);
    match judge(instances.recall(parsed).await?) {
        // An instance outlives its reservation, which an old description does not show.
        Some(drift::CAPACITY_RESERVATION) => Ok(judge(instances.find(parsed).await?)),
        other => Ok(other),
    }
}

/// `None` once the class has been edited, since the claim's image may then be of another family.
pub(crate) fn image_variant(catalogs: &Catalogs, ca_bundle: &str, claim: &NodeClaim) -> Option<String> {
    let ReadyClass { inputs: CatalogInputs { class, .. }, catalog } = catalogs.get(class_of(claim)?).ok()?;
    let stamped = annotation(claim, key::HASH)?;
    let is_unedited =
        stamped == class.drift_hash(ca_bundle) || class.equivalent_hash(ca_bundle).is_some_and(|it| it == stamped);
    let instance_type = catalog.get(label(claim, keys::INSTANCE_TYPE)?).filter(|_| is_unedited)?;
    Some(tenon_ec2::image_variant(&class.spec, instance_type))
}

fn reason(claim: &NodeClaim, instance: Option<&Ec2Instance>, ready: &ReadyClass, hash: &str) -> Option<&'static str> {
    let (inputs, status) = (&ready.inputs, ready.inputs.status());
    let comparable =
        annotation(claim, key::HASH).filter(|_| annotation(claim, key::HASH_VERSION) == Some(HASH_VERSION));
    // Re-stamping goes by the stored reason, so that must stand for as long as the hash is another controller's.
    let is_edited = comparable.map_or_else(|| has_drifted_by_edit(claim), |stamped| stamped != hash);
    let booted = claim.status.as_ref().and_then(|status| status.image_id.as_ref());
    let instance_type = label(claim, keys::INSTANCE_TYPE).and_then(|name| ready.catalog.get(name));
    // A type that has left the catalog is held to the class's images as a whole.
    let is_current = |id: &String| match instance_type.and_then(|known| image_for(&status.amis, known)) {
        Some(image) => image.id == *id,
        None => status.amis.iter().any(|image| image.id == *id),
    };
    let described =
        instance.and_then(|instance| instance.described.as_ref()).filter(|described| !described.subnet.is_empty());
    let groups: BTreeSet<&String> = status.security_groups.iter().map(|group| &group.id).collect();
    let reservation = instance.and_then(|instance| instance.reservation.as_ref());
    let group = inputs.group.as_ref().map(|group| &*group.id);
    let reasons = [
        (drift::NODE_CLASS, is_edited),
        (drift::AMI, booted.is_some_and(|id| !is_current(id))),
        (
            drift::SECURITY_GROUP,
            described.is_some_and(|described| described.security_groups.iter().collect::<BTreeSet<_>>() != groups),
        ),
        (
            drift::SUBNET,
            described.is_some_and(|described| status.subnets.iter().all(|subnet| subnet.id != described.subnet)),
        ),
        (drift::CAPACITY_RESERVATION, reservation.is_some_and(|id| inputs.reservation(id).is_none())),
        (drift::PLACEMENT_GROUP, label(claim, label_key::PLACEMENT_GROUP_ID) != group),
    ];
    reasons.into_iter().find(|(_, holds)| *holds).map(|(reason, _)| reason)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kube::ResourceExt;
    use serde_json::json;
    use tenon_ec2::{EC2NodeClass, EC2NodeClassSpec, Tenancies, built_in};

    use super::*;
    use crate::instances::ec2_instance::Described;

    fn ready() -> ReadyClass {
        let image =
            |id, arch| json!({"id": id, "requirements": [{"key": keys::ARCH, "operator": "In", "values": [arch]}]});
        let status = json!({
            "subnets": [{"id": "subnet-1", "zone": "us-east-1a"}],
            "securityGroups": [{"id": "sg-1"}, {"id": "sg-2"}],
            "amis": [image("ami-arm", "arm64"), image("ami-x86", "amd64")],
        });
        let status = serde_json::from_value(status).unwrap();
        let class = Arc::new(EC2NodeClass { status, ..EC2NodeClass::new("default", EC2NodeClassSpec::plain()) });
        let catalog = Arc::new(built_in().catalog(Some(&class), Tenancies::Default).unwrap());
        ReadyClass { inputs: CatalogInputs { class, group: None, tenancies: Tenancies::Default }, catalog }
    }

    fn node() -> (NodeClaim, Ec2Instance) {
        let mut claim = NodeClaim::default();
        claim.labels_mut().insert(keys::INSTANCE_TYPE.into(), "m5.large".into());
        claim
            .annotations_mut()
            .extend([(key::HASH.into(), "1".into()), (key::HASH_VERSION.into(), HASH_VERSION.into())]);
        claim.status.get_or_insert_default().image_id = Some("ami-x86".into());
        let described = Described {
            subnet: "subnet-1".into(),
            security_groups: vec!["sg-2".into(), "sg-1".into()],
            ..Described::default()
        };
        (claim, Ec2Instance { described: Some(described), ..Ec2Instance::plain("i-1") })
    }

    #[test]
    fn each_difference_has_its_reason_and_the_first_wins() {
        type Change = fn(&mut NodeClaim, &mut Ec2Instance);
        let changes: [(&str, Change); 6] = [
            ("PlacementGroupDrift", |claim, _| {
                claim.labels_mut().insert(label_key::PLACEMENT_GROUP_ID.into(), "pg-1".into());
            }),
            ("CapacityReservationDrift", |_, instance| instance.reservation = Some("cr-1".into())),
            ("SubnetDrift", |_, instance| instance.described.as_mut().unwrap().subnet = "subnet-2".into()),
            ("SecurityGroupDrift", |_, instance| instance.described.as_mut().unwrap().security_groups.truncate(1)),
            ("AMIDrift", |claim, _| claim.status.as_mut().unwrap().image_id = Some("ami-arm".into())),
            ("NodeClassDrift", |claim, _| drop(claim.annotations_mut().insert(key::HASH.into(), "2".into()))),
        ];
        let ((mut claim, mut instance), ready) = (node(), ready());
        assert_eq!(reason(&claim, Some(&instance), &ready, "1"), None);
        for (expected, change) in changes {
            change(&mut claim, &mut instance);
            assert_eq!(reason(&claim, Some(&instance), &ready, "1"), Some(expected));
        }
    }

    #[test]
    fn an_edit_that_karpenter_found_stands_until_the_hashes_can_be_compared() {
        let found = ["NodeClassDrift", "AMIDrift"].map(|stored| {
            let (mut claim, instance) = node();
            claim.annotations_mut().insert(key::HASH_VERSION.into(), "v5".into());
            let drifted = json!([{"type": "Drifted", "status": "True", "reason": stored, "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
            claim.status.as_mut().unwrap().conditions = serde_json::from_value(drifted).unwrap();
            reason(&claim, Some(&instance), &ready(), "2")
        });
        assert_eq!(found, [Some("NodeClassDrift"), None]);
    }

    #[test]
    fn what_cannot_be_compared_is_no_drift() {
        let (mut claim, instance) = node();
        claim.annotations_mut().insert(key::HASH_VERSION.into(), "v5".into());
        assert_eq!(reason(&claim, Some(&Ec2Instance { described: None, ..instance }), &ready(), "2"), None);
    }
}
