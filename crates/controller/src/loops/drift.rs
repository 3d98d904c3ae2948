//! Keeps each claim's `Drifted` condition, which names what no longer matches.

use std::time::Duration;

use tenon_api::names::annotation::NODE_POOL_HASH;
use tenon_api::names::condition::{DRIFTED, LAUNCHED};
use tenon_api::names::drift;
use tenon_api::{NodeClaim, NodePool};
use tenon_model::{Catalog, LabelSource, keys};
use tenon_runtime::{Queue, Requeue, between};
use tokio_util::sync::CancellationToken;

use super::queues::{CLOUD_RETRY, queue};
use crate::error::Error;
use crate::hashes;
use crate::objects::{ClaimExt, ObjectExt};
use crate::services::Services;

/// The provider's reasons may come with no change that is watched.
const RECHECK: Duration = Duration::from_secs(5 * 60);
/// A type that a claim was given this recently is not taken to have left the catalog.
const TYPE_GRACE: Duration = Duration::from_secs(60 * 60);

/// A condition's reason and message.
type Drift = (String, String);

pub(crate) struct DriftDetection<'a> {
    services: &'a Services,
    /// Claims, by name.
    queue: Queue<String>,
}

impl<'a> DriftDetection<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "drift", 8, CLOUD_RETRY) }
    }

    pub(crate) fn wake(&self, claim: &str) {
        self.queue.add_unless_failing(claim.into());
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, |name| reconcile(self.services, name)).await;
    }
}

async fn reconcile(services: &Services, name: String) -> Result<Requeue, Error> {
    let (claim, pool) = {
        let state = services.state.lock();
        let claim = state.claims.get(&name).filter(|claim| !claim.is_deleting() && claim.is(LAUNCHED)).cloned();
        (claim.clone(), claim.and_then(|claim| state.pools.get(claim.pool()).cloned()))
    };
    // Re-stamping goes by the condition, so that must stay as it is until the pool says that re-stamping is over.
    let pool = pool.filter(|pool| hashes::is_ours(&**pool) && !pool.is_deleting());
    let Some((claim, pool)) = claim.zip(pool).filter(|(claim, _)| services.cloud.serves(&claim.spec.node_class_ref))
    else {
        return Ok(Requeue::Never);
    };
    let mut drift = from_template(&claim, &pool).or_else(|| from_requirements(&claim, &pool));
    if drift.is_none() {
        let class = &pool.spec.template.spec.node_class_ref;
        let Some(catalog) = services.cloud.catalog(class) else { return Ok(Requeue::After(RECHECK)) };
        let is_old = between(claim.created_at(), services.clock.now()) >= TYPE_GRACE;
        drift = match is_old.then(|| from_catalog(&claim, &catalog)).flatten() {
            None => services.cloud.drift(&claim).await?.map(|tenon_cloudprovider::Drift { reason, .. }| {
                let message = format!("{reason}: the instance no longer matches {} {}", class.kind, class.name);
                (reason, message)
            }),
            found => found,
        };
    }
    let Some((reason, message)) = drift else {
        return services.writer.remove_condition(&claim, DRIFTED).await.map(|()| Requeue::After(RECHECK));
    };
    services.writer.set_conditions(&claim, |editor| editor.set_true(DRIFTED, &reason, &message)).await?;
    if !claim.is(DRIFTED) {
        tracing::info!(claim = claim.name(), reason, cause = message, "a NodeClaim has drifted");
    }
    Ok(Requeue::After(RECHECK))
}

fn from_template(claim: &NodeClaim, pool: &NodePool) -> Option<Drift> {
    let stamped = claim.annotation(NODE_POOL_HASH).filter(|_| hashes::is_ours(claim))?;
    (stamped != pool.template_hash()).then(|| {
        let fields = pool.spec.template.changes_since(claim);
        // A claim does not say which of its labels and annotations came from the template.
        let fields = if fields.is_empty() { "spec.template.metadata".into() } else { fields.join(", ") };
        (drift::NODE_POOL.into(), format!("NodePool {} has changed in {fields}", pool.name()))
    })
}

fn from_requirements(claim: &NodeClaim, pool: &NodePool) -> Option<Drift> {
    let (requirements, labels) =
        (tenon_api::requirements(&pool.spec.template.spec.requirements).ok()?, claim.model_labels());
    let (key, _) = requirements.first_unmet(&labels)?;
    let own = labels.label(key).map_or("no such label".into(), |value| format!("the value {value}"));
    let message =
        format!("the node has {own}, against spec.template.spec.requirements[{key}] of NodePool {}", pool.name());
    Some((drift::REQUIREMENTS.into(), message))
}

/// An offering that is only sold out still counts, and a reservation that ends leaves its instance on demand.
fn from_catalog(claim: &NodeClaim, catalog: &Catalog) -> Option<Drift> {
    let [name, zone, kind] = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| claim.label(key));
    let is_sold_as = |sold: &str| sold == kind || (kind == "reserved" && sold == "on-demand");
    let mut offerings = catalog.get(name).into_iter().flat_map(|listed| &listed.offerings);
    let is_offered = offerings.any(|offering| &*offering.zone == zone && is_sold_as(offering.capacity_type.as_str()));
    (!is_offered)
        .then(|| (drift::INSTANCE_TYPE_NOT_FOUND.into(), format!("{name} is no longer offered as {kind} in {zone}")))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use kube::ResourceExt;
    use serde_json::{Value, json};

    use super::*;

    fn pool(metadata: Value, mut spec: Value) -> NodePool {
        spec["nodeClassRef"] = json!({"group": "g", "kind": "K", "name": "n"});
        spec["requirements"] = spec.get("requirements").cloned().unwrap_or(json!([]));
        let pool = json!({"metadata": {"name": "p"}, "spec": {"template": {"metadata": metadata, "spec": spec}}});
        serde_json::from_value(pool).unwrap()
    }

    fn claim() -> NodeClaim {
        let pool = pool(json!({"labels": {"team": "a"}}), json!({}));
        let mut claim = NodeClaim::new("c", pool.spec.template.spec.claim_spec(Vec::new(), BTreeMap::new()));
        claim.labels_mut().insert("team".into(), "a".into());
        hashes::stamp(&mut claim, &pool.template_hash());
        claim
    }

    #[test]
    fn template_drift_names_the_fields_that_changed() {
        let team = |name: &str| json!({"labels": {"team": name}});
        let taints = json!({"taints": [{"key": "k", "effect": "NoSchedule"}], "expireAfter": "1h"});
        for (pool, expected) in [
            (pool(team("a"), json!({"expireAfter": "43200m", "taints": []})), None),
            (pool(team("b"), json!({})), Some("spec.template.metadata.labels[team]")),
            (pool(json!({}), json!({})), Some("spec.template.metadata")),
            (pool(team("a"), taints), Some("spec.template.spec.taints, spec.template.spec.expireAfter")),
        ] {
            let message = from_template(&claim(), &pool).map(|(_, message)| message);
            assert_eq!(message, expected.map(|fields| format!("NodePool p has changed in {fields}")));
        }
    }

    #[test]
    fn a_hash_of_another_version_is_no_drift() {
        let mut claim = claim();
        claim.annotations_mut().insert(tenon_api::names::annotation::NODE_POOL_HASH_VERSION.into(), "v3".into());
        assert_eq!(from_template(&claim, &pool(json!({}), json!({}))), None);
    }

    #[test]
    fn requirements_drift_a_claim_only_if_its_labels_fail_them() {
        for (key, operator, drifts) in
            [("team", "In", false), ("team", "NotIn", true), ("x", "In", true), ("x", "NotIn", false)]
        {
            let pool =
                pool(json!({}), json!({"requirements": [{"key": key, "operator": operator, "values": ["a", "b"]}]}));
            let named = from_requirements(&claim(), &pool).map(|(_, message)| message.contains(&format!("[{key}]")));
            assert_eq!(named, drifts.then_some(true), "{key} {operator}");
        }
    }

    #[test]
    fn a_type_drifts_when_no_offering_matches_even_one_that_is_sold_out() {
        let offering = tenon_model::Offering {
            zone: "a".into(),
            capacity_type: tenon_model::CapacityType::OnDemand,
            price: Default::default(),
            adjustments: Default::default(),
            available: false,
            reservation: None,
            labels: Default::default(),
        };
        let catalog = Catalog::new([tenon_model::InstanceType {
            name: "small".into(),
            labels: Default::default(),
            capacity: Default::default(),
            allocatable: Default::default(),
            volume_limits: Default::default(),
            devices: Vec::new(),
            memory_is_estimated: false,
            is_accelerated: false,
            is_metal: false,
            overlaid: Default::default(),
            offerings: vec![offering],
        }]);
        let drifts = |values: &str| {
            let mut claim = claim();
            let labels = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].into_iter().zip(values.split(' '));
            claim.labels_mut().extend(labels.map(|(key, value)| (key.into(), value.into())));
            from_catalog(&claim, &catalog).is_some()
        };
        assert_eq!(["small a on-demand", "small a reserved"].map(drifts), [false; 2]);
        assert_eq!(["small a spot", "small b on-demand", "large a on-demand"].map(drifts), [true; 3]);
    }
}
