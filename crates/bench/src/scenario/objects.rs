//! The NodePools and DaemonSets that every scenario is made with.

use serde_json::{Value, json};
use tenon_model::keys;

use super::labels::{TEAM, ZONES, team_name};
use super::workloads::Workload;

pub(crate) const CATEGORIES: [&str; 3] = ["c", "m", "r"];

/// A DeviceClass of NVIDIA's GPUs, and a template for each number of them that a job asks for.
pub(super) fn gpu_claims() -> impl Iterator<Item = Value> {
    let object = |kind, name: &str, spec| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let expression = "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'";
    let class = object("DeviceClass", "gpu", json!({"selectors": [{"cel": {"expression": expression}}]}));
    let templates = [1, 2, 4, 8].map(|count| {
        let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": count}}]);
        object("ResourceClaimTemplate", &format!("gpus-{count}"), json!({"spec": {"devices": {"requests": requests}}}))
    });
    std::iter::once(class).chain(templates)
}

/// On-demand and reserved x86 instances of these categories, from the fifth generation on, or the fourth with GPUs.
pub(crate) fn pool(categories: &[&str]) -> Value {
    let too_old = if categories.contains(&"g") { "3" } else { "4" };
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default"},
        "spec": {"template": {"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            "requirements": [
                {"key": keys::ARCH, "operator": "In", "values": ["amd64"]},
                {"key": keys::CAPACITY_TYPE, "operator": "In", "values": ["on-demand", "reserved"]},
                {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": categories},
                {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": [too_old]},
            ],
        }}},
    })
}

pub(crate) fn allow_spot(pool: &mut Value) {
    pool["spec"]["template"]["spec"]["requirements"][1]["values"] = json!(["on-demand", "spot"]);
}

/// One of each kind, which cover about so much CPU together. A core costs them 3 cents an hour.
pub(super) fn commitments(millicores: i64) -> impl Iterator<Item = Value> {
    let (count, cents) = ((millicores / 4 / 4000).max(1), |cores: i64| format!("{:.2}", cores as f64 * 0.03));
    let specs = [
        ("zonal", json!({"type": "ReservedInstances", "instanceType": "m5.xlarge", "count": count, "zone": ZONES[0]})),
        ("regional", json!({"type": "ReservedInstances", "instanceType": "r6i.xlarge", "count": count})),
        ("family", json!({"type": "EC2InstanceSavingsPlan", "family": "c6i", "discount": "40%"})),
        ("compute", json!({"type": "ComputeSavingsPlan", "discount": "30%"})),
    ];
    specs.into_iter().map(move |(name, mut spec)| {
        spec["dollarsPerHour"] = cents(count * 4).into();
        json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": name}, "spec": spec})
    })
}

/// A pool that only one team's pods tolerate.
pub(crate) fn team_pool(team: usize) -> Value {
    let name = team_name(team);
    let mut pool = pool([&CATEGORIES[..], &CATEGORIES[..2], &CATEGORIES[1..]][team % 3]);
    pool["metadata"]["name"] = json!(name);
    pool["spec"]["template"]["metadata"] = json!({"labels": {TEAM: name}});
    pool["spec"]["template"]["spec"]["taints"] = json!([{"key": TEAM, "value": name, "effect": "NoSchedule"}]);
    pool
}

/// What runs on every node.
pub(crate) fn daemons() -> [Workload; 4] {
    [("network", 25, 96), ("proxy", 100, 48), ("logs", 120, 200), ("metrics", 40, 80)]
        .map(|(name, millicores, mib)| Workload { is_daemon: true, ..Workload::new(name.into(), 0, (millicores, mib)) })
}

pub(crate) fn daemon_sets() -> impl Iterator<Item = Value> {
    daemons().into_iter().map(|daemon| daemon.controller("DaemonSet"))
}
