//! The kinds of dynamic resource allocation.

use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};

use super::kind::Kind;
use crate::Cluster;
use crate::convert::FieldErrors;
use crate::devices::{ClaimSpec, DeviceClassRecord, ResourceClaimRecord, SliceRecord};
use crate::table::{Key, Listing};

impl Kind for DeviceClass {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.devices.classes
    }

    fn put(cluster: &mut Cluster, key: &Key, class: Option<&Self>, _: &mut FieldErrors) {
        let record = class.map(|class| DeviceClassRecord::read(class, &mut cluster.devices.selectors));
        if cluster.devices.classes.put(key, record).is_some() {
            cluster.device_rules_changed();
        }
    }
}

impl Kind for ResourceClaimTemplate {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.devices.templates
    }

    fn put(cluster: &mut Cluster, key: &Key, template: Option<&Self>, _: &mut FieldErrors) {
        let record = template.map(|template| ClaimSpec::read(&template.spec.spec, &mut cluster.devices.selectors));
        if cluster.devices.templates.put(key, record).is_some() {
            cluster.device_rules_changed();
        }
    }
}

impl Kind for ResourceClaim {
    const IS_NAMESPACED: bool = true;

    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.devices.claims
    }

    fn put(cluster: &mut Cluster, key: &Key, claim: Option<&Self>, errors: &mut FieldErrors) {
        let Cluster { devices, interner, pods, cache, changes, .. } = cluster;
        let record = claim.map(|claim| ResourceClaimRecord::read(claim, &mut devices.selectors, interner, errors));
        if let Some(nodes) = devices.put_claim(key, record) {
            let of_holders = pods.holding(key).filter_map(|pod| pod.info.node.as_ref());
            nodes.iter().chain(of_holders).for_each(|node| cache.forget(node));
            changes.capacity = true;
        }
    }
}

impl Kind for ResourceSlice {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.devices.slices.table
    }

    fn put(cluster: &mut Cluster, key: &Key, slice: Option<&Self>, errors: &mut FieldErrors) {
        let record = slice.and_then(|slice| SliceRecord::read(slice, &mut cluster.interner, errors));
        for node in cluster.devices.slices.put(key, record, cluster.now) {
            cluster.cache.forget(&node);
            cluster.changes.nodes.insert(node);
            cluster.changes.capacity = true;
        }
    }
}
