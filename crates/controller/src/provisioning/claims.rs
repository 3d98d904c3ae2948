//! Turns the claims of a plan into NodeClaims.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use tenon_api::names::annotation::MIN_VALUES_RELAXED;
use tenon_api::{NodeClaim, NodePool, claim_requirements, resource_list};
use tenon_model::{PlannedClaim, Snapshot};
use tenon_runtime::{Backoff, Random, Severity, chain, status_code};
use tokio::time::sleep;

use super::{Placement, Pools, Solved};
use crate::context::Context;
use crate::error::Error;
use crate::objects::ObjectExt;
use crate::token::{self, Batch, Ticket};
use crate::{hashes, launch};

const BATCHES_AT_ONCE: usize = 8;
const SUFFIX_LENGTH: usize = 5;
const ATTEMPTS: u32 = 4;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(1) };

/// Creates the plan's sound claims, and returns all that were tried. Each batch launches as soon as it is whole.
pub(super) async fn create<'a>(
    context: &Context,
    solved: &'a Solved,
    pools: &Pools,
    random: &Random,
) -> Vec<Placement<'a>> {
    let (mut planned, mut drafts) = (BTreeMap::new(), Vec::new());
    for (_, claim) in solved.plan.claims.iter().enumerate().filter(|(index, _)| !solved.faulty.contains(index)) {
        let state = context.state();
        // A pool that has been edited during the solve gets its turn in the pass that the edit calls for.
        let is_current = |pool: &&Arc<NodePool>| state.pools.get(pool.name()).is_some_and(|now| now.spec == pool.spec);
        let Some(pool) = pools.get(&*claim.pool.name).filter(is_current) else { continue };
        let mut names = std::iter::repeat_with(|| format!("{}-{}", pool.name(), random.letters(SUFFIX_LENGTH)));
        let name =
            names.find(|name| state.claims.get(name).is_none() && !planned.contains_key(name)).unwrap_or_default();
        drafts.push(draft(name.clone(), pool, claim, &solved.snapshot));
        planned.insert(name, claim);
    }
    if !drafts.is_empty() {
        let pods: usize = planned.values().map(|claim| claim.pods.len()).sum();
        let dollars_an_hour = planned.values().map(|claim| claim.offering.price).sum::<tenon_model::Price>().dollars();
        tracing::info!(claims = drafts.len(), pods, dollars_an_hour, "planned new nodes");
    }
    let write = async |Batch { id, claims }| {
        launch::form(context, &id, join_all(claims.into_iter().map(|claim| create_one(context, claim)))).await
    };
    let batches = stream::iter(token::batches(drafts, random)).map(write).buffer_unordered(BATCHES_AT_ONCE);
    let names = batches.concat().await.into_iter();
    names
        .filter_map(|name| Some(Placement { pods: &planned.get(&name)?.pods, claim: Some(name.into()), node: None }))
        .collect()
}

fn draft(name: String, pool: &NodePool, planned: &PlannedClaim, snapshot: &Snapshot) -> NodeClaim {
    let template = &pool.spec.template;
    let pods = planned.pods.iter().filter_map(|pod| snapshot.pending.get(*pod));
    let mut annotations = template.metadata.annotations.clone();
    annotations.insert(MIN_VALUES_RELAXED.into(), planned.min_values_relaxed.to_string());
    annotations.insert(tenon_cluster::PLANNED_PODS.into(), tenon_cluster::planned_pods(pods));
    let requirements = claim_requirements(&planned.requirements(), &min_values(planned));
    let mut claim = NodeClaim {
        metadata: ObjectMeta {
            // Named here and not by the API server, so that a create whose answer is lost can be repeated.
            name: Some(name),
            generate_name: Some(format!("{}-", pool.name())),
            labels: Some(planned.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()),
            annotations: Some(annotations),
            owner_references: pool.as_owner().map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: template.spec.claim_spec(requirements, resource_list(&planned.requests)),
        status: None,
    };
    hashes::stamp(&mut claim, &pool.template_hash());
    claim
}

/// A relaxed claim must not ask the cloud for the choice that it does not leave.
fn min_values(planned: &PlannedClaim) -> Vec<tenon_model::MinValues> {
    if planned.min_values_relaxed { Vec::new() } else { planned.pool.min_values.clone() }
}

/// The claim's name, whether or not it could be created.
async fn create_one(context: &Context, claim: NodeClaim) -> String {
    match persist(context, &claim).await {
        Ok(()) => {
            let labels = ["provisioned", claim.pool(), claim.annotation(MIN_VALUES_RELAXED).unwrap_or_default()];
            context.metrics.claims_created.with_label_values(&labels).inc();
        }
        Err(error) => {
            let error = chain(&error);
            tracing::error!(pool = claim.pool(), error, "a NodeClaim could not be created");
            if let Some(pool) = context.state().pools.get(claim.pool()) {
                let message = error.replace(claim.name(), "for this pool");
                context.events.publish(pool.event(Severity::Warning, "FailedCreate", message));
            }
            context.batches.note_futile(claim.name(), error);
        }
    }
    claim.name_any()
}

async fn persist(context: &Context, claim: &NodeClaim) -> Result<(), Error> {
    let mut attempts = 0;
    loop {
        let Err(error) = context.create(claim).await else { return Ok(()) };
        attempts += 1;
        match status_code(&error) {
            None | Some(429 | 500..) if attempts < ATTEMPTS => sleep(RETRY.after(attempts)).await,
            code => {
                // An earlier attempt may have got through.
                let found = if code == Some(409) { context.fetch::<NodeClaim>(claim.name()).await? } else { None };
                let own = found.filter(|found| Ticket::of(found) == Ticket::of(claim));
                return own
                    .map(|own| context.remember(own))
                    .ok_or_else(|| Error::api::<NodeClaim>("create", claim.name(), error));
            }
        }
    }
}
