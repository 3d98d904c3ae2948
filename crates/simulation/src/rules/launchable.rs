//! Whether a pool could launch a node for a pod.

use serde_json::Value;
use tenon_api::NodePool;
use tenon_model::{InstanceType, LabelSource, Offering, keys};

use super::limits::{is_within_limits, usage};
use crate::engine::object::{amounts, items, text, tolerates};
use crate::engine::store::Kind;
use crate::engine::workload::Owner;
use crate::engine::world::World;

/// Within its limits, and with every offering in stock.
pub(super) fn could_launch(world: &World, object: &Value, pod: &Value) -> bool {
    let typed = serde_json::from_value::<NodePool>(object.clone()).ok().filter(|pool| pool.spec.replicas.is_none());
    let Some(pool) = typed.and_then(|pool| pool.to_pool(world.cloud.listed.clone()).ok()) else { return false };
    let requests = |pod: &Value| amounts(&pod["spec"]["containers"][0]["resources"]["requests"]);
    let daemons = world.workloads.iter().filter(|it| it.owner == Owner::DaemonSet).map(|it| requests(&it.template));
    let [cpu, memory] = daemons.fold(requests(pod), |sum, own| [sum[0] + own[0], sum[1] + own[1]]);
    let ([nodes, millicores], zones) = (usage(world, &pool.name), crowded_zones(world, pod));
    let suits = |kind: &InstanceType, offering: &Offering| {
        let labels = kind.node_labels(offering).with([(keys::NODE_POOL, pool.name.clone())]);
        let mut selector = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
        pool.requirements.allow(&labels)
            && selector.all(|(key, value)| labels.label(key) == Some(text(value)))
            && !zones.contains(&&*offering.zone)
            && kind.allocatable.get(keys::CPU).millis() >= cpu
            && kind.allocatable.get(keys::MEMORY).millis() >= memory
            && is_within_limits(object, [nodes + 1, millicores + kind.capacity.get(keys::CPU).millis()])
    };
    // The rules do not judge which types have a pod's devices.
    items(&pod["spec"]["resourceClaims"]).is_empty()
        && items(&object["spec"]["template"]["spec"]["taints"])
            .iter()
            .all(|it| tolerates(&pod["spec"]["tolerations"], it))
        && pool.catalog.instance_types().iter().any(|kind| kind.offerings.iter().any(|offering| suits(kind, offering)))
}

/// The zones that the pod's spread rules out, as they have more of its workload than some zone that has a Node.
fn crowded_zones<'a>(world: &'a World, pod: &Value) -> Vec<&'a str> {
    if pod["spec"]["topologySpreadConstraints"].is_null() {
        return Vec::new();
    }
    let zone_of = |node: &'a Value| text(&node["metadata"]["labels"][keys::ZONE]);
    let count = |zone: &str| {
        let peers = world.store.pods().filter(|it| pod["metadata"]["labels"]["app"] == it.app && !it.is_deleting);
        peers.filter(|it| world.store.get(Kind::Node, &it.node).is_some_and(|node| zone_of(node) == zone)).count()
    };
    let zones = world.store.all(Kind::Node).map(zone_of);
    let least = zones.clone().map(count).min().unwrap_or(0);
    zones.filter(|zone| count(zone) > least).collect()
}
