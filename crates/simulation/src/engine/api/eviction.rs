//! The Eviction API, which answers as Kubernetes' does.

use http::StatusCode;
use serde_json::{Value, json};

use crate::engine::call::{Answer, Refusal, status};
use crate::engine::history::Step;
use crate::engine::object::{Object, covers, text};
use crate::engine::store::{Kind, Store};
use crate::engine::world::World;

pub(super) fn evict(world: &mut World, pod: &Value) -> Answer {
    if !pod.is_deleting() {
        let charged = pdb_to_charge(&world.store, pod)?;
        world.publish(Step::Evict(pod));
        world.counters.evictions += 1;
        // The server spends the budget itself, so that two evictions cannot share one allowance.
        if let Some((key, allowed)) = charged {
            world.store.update(Kind::Pdb, &key, |pdb| pdb["status"]["disruptionsAllowed"] = (allowed - 1).into());
        }
        world.store.delete(Kind::Pod, &pod.key(), None);
    }
    Ok(status(StatusCode::CREATED).to_string())
}

/// The PodDisruptionBudget that an eviction uses up, if any, with what it allows now.
fn pdb_to_charge(store: &Store, pod: &Value) -> Result<Option<(String, i64)>, Refusal> {
    // A pod that is not running serves nobody, so no budget is asked.
    if pod["status"]["phase"] != "Running" {
        return Ok(None);
    }
    let mut covering = store.all(Kind::Pdb).filter(|pdb| covers(pdb, pod));
    let Some(pdb) = covering.next() else { return Ok(None) };
    if covering.next().is_some() {
        let mut refusal = Refusal::from(StatusCode::INTERNAL_SERVER_ERROR);
        refusal.status["message"] =
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.".into();
        return Err(refusal);
    }

    // An unready pod goes for free while the budget is met.
    let [allowed, current, desired] = ["disruptionsAllowed", "currentHealthy", "desiredHealthy"]
        .map(|field| pdb["status"][field].as_i64().unwrap_or(0));
    let is_met = current >= desired && desired > 0;
    if !pod.is("Ready") && (is_met || pdb["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
        return Ok(None);
    }

    // Only the cause tells a budget's refusal from throttling, which has the same code.
    let condition = pdb.condition("DisruptionAllowed");
    let cause = if pdb["status"]["observedGeneration"].as_i64() < pdb["metadata"]["generation"].as_i64() {
        "is still being processed by the server.".into()
    } else if allowed > 0 {
        return Ok(Some((pdb.key(), allowed)));
    } else if condition["reason"] == "SyncFailed" {
        format!("does not allow evicting pods currently because it failed sync: {}", text(&condition["message"]))
    } else {
        format!("needs {desired} healthy pods and has {current} currently")
    };
    let mut refusal = Refusal::from(StatusCode::TOO_MANY_REQUESTS);
    refusal.status["message"] = "Cannot evict pod as it would violate the pod's disruption budget.".into();
    refusal.status["details"]["causes"] =
        json!([{"reason": "DisruptionBudget", "message": format!("The disruption budget {} {cause}", pdb.name())}]);
    Err(refusal)
}
