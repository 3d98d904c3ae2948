//! At rest, the nodes cost little more than a fresh plan for the same pods.

use std::time::Duration;

use serde_json::Value;
use tenon_cluster::PLANNED_PODS;
use tenon_model::{HoldMode, Price, keys};

use super::limits::is_near_limits;
use super::safety::{is_protected, pdb_refuses};
use crate::engine::history::{Failure, Trace};
use crate::engine::object::Object;
use crate::engine::replicas::Deployment;
use crate::engine::simulation::Simulation;
use crate::engine::store::Kind;
use crate::engine::workload::Workload;
use crate::engine::world::World;

/// The first pass has created its claims by then, and no node has booted.
const FIRST_PASS: Duration = Duration::from_secs(15);

/// What a cluster at rest pays, and what for.
pub(crate) struct Bill {
    price: Price,
    pools: Vec<Value>,
    workloads: Vec<Workload>,
}

impl Bill {
    /// `None` if something other than the price keeps a node, or if a pod has none.
    pub(crate) fn of(world: &World) -> Option<Self> {
        let consolidates = |pool: &Value| {
            let disruption = &pool["spec"]["disruption"];
            // A limit may keep a fresh plan from placing every pod, and a move from launching.
            !is_near_limits(world, pool)
                && pool["spec"]["replicas"].is_null()
                && disruption["consolidationPolicy"].is_null()
                && disruption["consolidateAfter"] != "Never"
        };
        let is_replaceable =
            |claim: &Value| claim.label(keys::CAPACITY_TYPE) != "spot" && !claim.annotation(PLANNED_PODS).is_empty();
        let is_movable =
            |pod: &Value| !pod.node_name().is_empty() && !is_protected(world, pod) && !pdb_refuses(world, pod);
        let store = &world.store;
        let is_free = store.count(Kind::Commitment) == 0
            && store.all(Kind::Pool).all(consolidates)
            && store.all(Kind::Claim).all(is_replaceable)
            && store.all(Kind::Pod).all(is_movable);
        let price = world.cloud.bill(store.all(Kind::Claim));
        (is_free && price > Price::ZERO).then(|| Self {
            price,
            pools: store.all(Kind::Pool).cloned().collect(),
            workloads: world.workloads.iter().cloned().collect(),
        })
    }

    /// Over what a new controller would launch for the same pods in an empty cluster, at each claim's cheapest option.
    pub(crate) fn ratio_to_fresh_plan(self) -> Result<f64, Failure> {
        let fresh = Simulation::new(0, Trace::Off).map_err(|error| Failure::Unhealthy(error.to_string()))?;
        fresh.change(|world| {
            self.pools.into_iter().for_each(|pool| _ = world.store.create(Kind::Pool, pool));
            self.workloads.into_iter().for_each(|workload| world.workloads.push(workload));
        });
        fresh.pass(Duration::from_secs(2))?;
        fresh.start_controller(Deployment::new(HoldMode::Off));
        fresh.pass(FIRST_PASS)?;
        Ok(self.price.dollars() / fresh.read(|world| world.cloud.bill(world.store.all(Kind::Claim))).dollars())
    }
}
