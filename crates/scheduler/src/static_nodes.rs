//! New nodes for a static pool, which no pod asks for.

use std::sync::Arc;

use tenon_model::{
    HostPort, Plan, Pod, PodProfile, PodShape, Pool, Protocol, Quantity, Settings, Snapshot, Toleration, keys,
};

use crate::{Progress, Scheduler};

/// The cheapest `count` nodes that the limits and reservations of `cluster` have room for. They are planned for as many
/// pods that ask for nothing but a node each, so the plan's `unplaced` says why there are fewer.
pub fn plan_static_nodes(pool: &Arc<Pool>, count: usize, cluster: &Snapshot, settings: &Settings) -> Plan {
    let shape = PodShape {
        requests: [(keys::PODS, Quantity::from_units(1))].into_iter().collect(),
        tolerations: vec![Toleration::default()],
        host_ports: vec![HostPort { protocol: Protocol::Tcp, port: 1, ip: None }],
        ..PodShape::default()
    };
    let profile = Arc::new(PodProfile { shape: Arc::new(shape), ..PodProfile::default() });
    let snapshot = Snapshot {
        pools: vec![pool.clone()],
        caps: cluster.caps.clone(),
        pending: vec![Pod { name: pool.name.clone(), profile, volumes: None }; count],
        usage: cluster.usage.clone(),
        ..Snapshot::default()
    };
    Scheduler::new(Settings { shape_tolerance: 0, ..settings.clone() }).plan_new_nodes(&snapshot, &Progress::default())
}
