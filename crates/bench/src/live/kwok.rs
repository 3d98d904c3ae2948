//! Gives Karpenter's KWOK provider the same instance types, pools, boot time and kubelets as Tenon has.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tenon_api::NodePool;
use tenon_e2e::Cluster;
use tenon_model::{Catalog, InstanceType, Labels, Offering, Resources, keys};
use tenon_provider_fake::{Kubelets, Machine};

/// How long a node takes to register, under either autoscaler.
pub(super) const BOOT_TIME: &str = "10s";

const GROUP: &str = "karpenter.kwok.sh";
const KIND: &str = "KWOKNodeClass";

/// Creates the NodeClass, rewrites the pools, and returns the file of the types that they allow.
pub(super) fn set_up(cluster: &Cluster, catalog: &Catalog, pools: &mut [Value]) -> Result<PathBuf, String> {
    let mut types = BTreeMap::new();
    for pool in pools {
        types.extend(translate(pool, catalog)?.into_iter().map(|one| (&one.name, describe(one))));
    }
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    cluster.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("kwoknodeclasses.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": KIND, "plural": "kwoknodeclasses"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    cluster.wait_until("KWOKNodeClass is served", || cluster.try_kubectl("get kwoknodeclasses").is_ok());
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": Timestamp::now()});
    cluster.apply(json!({
        "apiVersion": format!("{GROUP}/v1alpha1"),
        "kind": KIND,
        "metadata": {"name": "default"},
        "spec": {"nodeRegistrationDelay": BOOT_TIME},
        "status": {"conditions": [ready]},
    }));
    Ok(cluster.file("types.json", types.into_values().collect::<Value>()))
}

/// KWOK's types have none of EC2's labels, so the requirements on those become a list of the types that meet them.
fn translate<'c>(pool: &mut Value, catalog: &'c Catalog) -> Result<Vec<&'c InstanceType>, String> {
    let typed: NodePool = serde_json::from_value(pool.clone()).map_err(|error| error.to_string())?;
    let (on_types, others): (Vec<_>, Vec<_>) = typed.spec.template.spec.requirements.into_iter().partition(|one| {
        one.key.starts_with("karpenter.k8s.aws/") || [keys::ARCH, keys::INSTANCE_TYPE].contains(&&*one.key)
    });
    let on_types = tenon_api::requirements(&on_types).map_err(|error| error.to_string())?;
    let types: Vec<_> = catalog.instance_types().iter().map(|one| &**one).filter(|one| on_types.allow(*one)).collect();
    let names = one_of(keys::INSTANCE_TYPE, types.iter().map(|one| &*one.name).collect());
    let spec = &mut pool["spec"]["template"]["spec"];
    spec["requirements"] = others.iter().map(|one| json!(one)).chain([names]).collect();
    spec["nodeClassRef"] = json!({"group": GROUP, "kind": KIND, "name": "default"});
    Ok(types)
}

fn describe(instance_type: &InstanceType) -> Value {
    let room = &instance_type.allocatable;
    let mut resources: Value = room.iter().map(|(name, amount)| (&**name, amount.to_string())).collect();
    // KWOK reserves this much of every node.
    resources[keys::CPU] = json!(format!("{}m", room.get(keys::CPU).millis() + 100));
    resources[keys::MEMORY] = json!((room.get(keys::MEMORY).units() + (10 << 20)).to_string());
    let offering = |one: &Offering| {
        let (zone, capacity_type) = (vec![&*one.zone], vec![one.capacity_type.as_str()]);
        let requirements = [one_of(keys::ZONE, zone), one_of(keys::CAPACITY_TYPE, capacity_type)];
        json!({"Price": one.price.dollars(), "Requirements": requirements})
    };
    // It has no reservations, and takes every offering to be available.
    let offerings = instance_type.offerings.iter().filter(|one| one.available && one.reservation.is_none());
    json!({
        "name": instance_type.name,
        "architecture": instance_type.labels.get(keys::ARCH),
        "operatingSystems": ["linux"],
        "resources": resources,
        "offerings": offerings.map(offering).collect::<Value>(),
    })
}

fn one_of(key: &str, values: Vec<&str>) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// KWOK's provider creates a Node and leaves it at that. A kubelet takes it over, and needs only its name for this.
pub(super) fn tend(kubelets: &Kubelets, event: &Event<Node>) {
    match event {
        Event::Apply(node) | Event::InitApply(node) if node.metadata.deletion_timestamp.is_none() => {
            kubelets.power_on(Machine {
                name: node.name_any(),
                provider_id: String::new(),
                labels: Labels::default(),
                taints: Vec::new(),
                capacity: Resources::default(),
                allocatable: Resources::default(),
                volume_limits: BTreeMap::new(),
                devices: Vec::new(),
                boots_at: Timestamp::now(),
                becomes_ready: true,
                pods_become_ready: true,
            });
        }
        Event::Delete(node) => kubelets.power_off(&node.name_any()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{ec2, objects};

    #[test]
    fn a_pool_names_the_types_that_its_ec2_requirements_allow() {
        let mut pool = objects::pool(&["m"]);
        translate(&mut pool, &ec2().unwrap()).unwrap();
        let requirements = pool["spec"]["template"]["spec"]["requirements"].as_array().unwrap();
        let keys: Vec<_> = requirements.iter().map(|one| one["key"].as_str().unwrap()).collect();
        assert_eq!(keys, [keys::CAPACITY_TYPE, keys::INSTANCE_TYPE]);
        let allows = |name| requirements[1]["values"].as_array().unwrap().contains(&json!(name));
        assert_eq!(["m5.large", "m4.large", "m6g.large", "c5.large"].map(allows), [true, false, false, false]);
    }
}
