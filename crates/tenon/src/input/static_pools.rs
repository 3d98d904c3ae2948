//! The nodes that static NodePools lack.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tenon_api::{NodeClaim, NodePool, ResourceList, claim_requirements};
use tenon_manifests::{Manifests, NotCounted, Printable};
use tenon_model::disruption::StaticPool;
use tenon_model::{NodeStage, PlannedClaim, Pool, Requirement, Resources, Snapshot, Text, keys};
use tenon_scheduler::plan_static_nodes;

use super::catalogs::Catalogs;
use crate::output::{self, Failure};
use crate::scheduling::SchedulingArgs;
use crate::words::{counted, grouped};

const GATE: &str = "StaticCapacity";
/// Of all static pools together. Kubernetes supports 5,000 nodes in a cluster.
const MOST_NODES: usize = 20_000;

/// The pools that have `replicas`.
#[derive(Default)]
pub(crate) struct StaticPools {
    pub(crate) pools: Vec<Arc<Pool>>,
    /// By name, those that a controller would run, and so not with the gate turned off.
    pub(crate) running: BTreeMap<Text, StaticPool>,
    /// The nodes that they would launch, by the names of the claims that stand for them in the snapshot.
    pub(crate) launches: BTreeMap<Text, PlannedClaim>,
}

impl StaticPools {
    /// Gives the cluster a claim for each missing node, as a controller would, so that pods can be planned onto them.
    pub(super) fn launch(
        manifests: &mut Manifests,
        catalogs: &Catalogs,
        scheduling: &SchedulingArgs,
        now: Timestamp,
    ) -> Result<Self, Failure> {
        let is_static = |pool: &&NodePool| pool.spec.replicas.is_some() && pool.metadata.deletion_timestamp.is_none();
        let objects: Vec<NodePool> = manifests.pools.values().filter(is_static).cloned().collect();
        let mut all = Self::default();
        for object in &objects {
            let (name, overlaid) = (object.metadata.name.as_deref(), manifests.cluster.overlaid_catalogs());
            let listed = catalogs.of(&object.spec.template.spec.node_class_ref);
            let catalog = listed.map(|listed| overlaid.catalog(name.unwrap_or_default(), listed));
            let Some(pool) = catalog.and_then(|catalog| object.to_pool(catalog).ok()).map(Arc::new) else { continue };
            all.pools.push(pool.clone());
            if !scheduling.feature_gates.is_turned_off(GATE) {
                all.running
                    .insert(pool.name.clone(), StaticPool { pool: Pool::clone(&pool), replicas: replicas(object) });
            }
            // Taken anew for each pool, since an earlier one may have used up a reservation.
            let cluster = manifests.cluster.snapshot(now, |class| catalogs.of(class));
            let missing = all.missing(object, &pool, &cluster)?;
            let (claims, shortfall) = match missing {
                0 => continue,
                _ if scheduling.feature_gates.is_turned_off(GATE) => {
                    (Vec::new(), Some(format!("the gate {GATE} is off")))
                }
                // The cloud takes the cheapest offering of a static pool's claim, and so does this plan.
                _ => {
                    let plan = plan_static_nodes(&pool, missing, &cluster, &scheduling.settings());
                    (plan.claims, plan.unplaced.first().map(|unplaced| unplaced.reason.to_string()))
                }
            };
            if let Some(cause) = shortfall {
                let reason = format!("it would lack {}: {cause}", counted(missing - claims.len(), "node"));
                let name = pool.name.to_string();
                manifests.not_counted.insert(NotCounted { kind: "NodePool".into(), namespace: None, name, reason });
            }
            all.add_claims(object, claims, manifests)?;
        }
        if !all.launches.is_empty() && !scheduling.feature_gates.is_on(GATE) {
            output::note(format_args!(
                "a controller launches the nodes of static pools only with the gate {GATE}=true"
            ));
        }
        Ok(all)
    }

    fn missing(&self, object: &NodePool, pool: &Pool, cluster: &Snapshot) -> Result<usize, Failure> {
        let own = cluster.nodes.iter().filter(|node| node.pool.as_ref() == Some(&pool.name));
        let present = own.filter(|node| node.stage != NodeStage::Leaving && !node.in_move).count();
        let missing = replicas(object).saturating_sub(present);
        if missing.saturating_add(self.launches.len()) > MOST_NODES {
            let (name, limit) = (Printable(&pool.name), grouped(MOST_NODES));
            return Err(Failure::Input(format!(
                "NodePool {name}: spec.replicas: brings static pools past the limit of {limit} new nodes"
            )));
        }
        Ok(missing)
    }

    fn add_claims(
        &mut self,
        pool: &NodePool,
        claims: Vec<PlannedClaim>,
        manifests: &mut Manifests,
    ) -> Result<(), Failure> {
        for (number, planned) in (1..).zip(claims) {
            // No real object has a space in its name.
            let name = format!("new {number} of {}", planned.pool.name);
            let mut requirements = planned.requirements();
            let (offering, chosen) = (&planned.offering, planned.instance_types.first().map(|it| it.name.clone()));
            requirements.add(keys::INSTANCE_TYPE, Requirement::one_of(chosen));
            requirements.add(keys::ZONE, Requirement::one_of([offering.zone.clone()]));
            requirements.add(keys::CAPACITY_TYPE, Requirement::one_of([offering.capacity_type.as_str()]));
            let spec = pool.spec.template.spec.claim_spec(claim_requirements(&requirements, &[]), ResourceList::new());
            let mut claim = NodeClaim::new(&name, spec);
            claim.metadata.labels =
                Some(planned.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect());
            manifests
                .cluster
                .apply(&claim)
                .map_err(|error| Failure::Bug(format!("a static pool's claim is not valid: {error}")))?;
            self.launches
                .insert(name.into(), PlannedClaim { pods: Vec::new(), requests: Resources::default(), ..planned });
        }
        Ok(())
    }
}

fn replicas(pool: &NodePool) -> usize {
    usize::try_from(pool.spec.replicas.unwrap_or(0)).unwrap_or(0)
}
