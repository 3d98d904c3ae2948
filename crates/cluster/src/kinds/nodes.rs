//! Nodes, NodeClaims and NodePools.

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tenon_api::{NodeClaim, NodePool};

use super::kind::Kind;
use crate::Cluster;
use crate::caps::PoolCapRecord;
use crate::convert::FieldErrors;
use crate::nodes::{ClaimRecord, NodeRecord, PoolDisruptionRecord, PoolRecord};
use crate::table::{Key, Listing};

impl Kind for Node {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.nodes.records
    }

    fn put(cluster: &mut Cluster, key: &Key, node: Option<&Self>, errors: &mut FieldErrors) {
        let record = node.map(|node| NodeRecord::read(node, cluster.source, &mut cluster.interner, errors));
        let record = record.map(|record| record.dated(cluster.nodes.records.named(&key.name), cluster.now));
        if node.is_none() {
            cluster.pod_events.forget(&key.name);
        }
        if let Some(affected) = cluster.nodes.put_node(key, record) {
            cluster.nodes_changed(affected);
        }
    }
}

impl Kind for NodeClaim {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.nodes.claims
    }

    fn put(cluster: &mut Cluster, key: &Key, claim: Option<&Self>, errors: &mut FieldErrors) {
        let record = claim.map(|claim| ClaimRecord::read(claim, cluster.source, &mut cluster.interner, errors));
        if let Some(affected) = cluster.nodes.put_claim(key, record) {
            cluster.nodes_changed(affected);
        }
    }
}

impl Kind for NodePool {
    fn table(cluster: &mut Cluster) -> &mut dyn Listing {
        &mut cluster.pools
    }

    fn put(cluster: &mut Cluster, key: &Key, pool: Option<&Self>, errors: &mut FieldErrors) {
        let record = pool.and_then(|pool| PoolRecord::read(pool).map_err(|invalid| errors.add(invalid)).ok().flatten());
        cluster.changes.rules |= cluster.pool_disruption.put(key, pool.map(PoolDisruptionRecord::read)).is_some();
        cluster.overlaid.put_pool(&key.name, pool);
        cluster.changes.capacity |= cluster.pool_caps.put(key, pool.map(PoolCapRecord::read)).is_some();
        if cluster.pools.put(key, record).is_some() {
            cluster.cache.pools.remove(&key.name);
            cluster.learnt.note_pool(&key.name);
            cluster.counting.predictions.forget_silences();
            cluster.changes.capacity = true;
        }
    }

    /// The last version could launch what this one forbids.
    fn put_unreadable(cluster: &mut Cluster, key: &Key, _: &ObjectMeta, _cause: &str) {
        Self::put(cluster, key, None, &mut FieldErrors::default());
    }
}
