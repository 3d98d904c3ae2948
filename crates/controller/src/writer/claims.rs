//! Creates NodeClaims, each with the token of its launch.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::MIN_VALUES_RELAXED;
use tenon_runtime::{Backoff, EventType, Random, error_chain, status_code};
use tokio::time::sleep;

use super::handle::Writer;
use crate::error::Error;
use crate::objects::ObjectExt;
use crate::state::rollouts;
use crate::token::{self, Batch, TokenAnnotation};

const BATCHES_AT_ONCE: usize = 8;
const ATTEMPTS: u32 = 4;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_secs(1) };

/// Creates claims, and launches each batch as soon as it is whole. Returns the names of all that were tried. `reason`
/// is a metric's label.
pub(crate) async fn submit(writer: &Writer, mut drafts: Vec<NodeClaim>, random: &Random, reason: &str) -> Vec<String> {
    let write = async |Batch { id, claims }| {
        form(writer, &id, join_all(claims.into_iter().map(|claim| create_one(writer, claim, reason)))).await
    };
    rollouts::mark_drafts(&writer.state.lock(), &writer.cloud, &mut drafts, writer.clock.now());
    drafts.iter().for_each(|draft| writer.state.lock().add_draft(draft));
    stream::iter(token::batches(drafts, random)).map(write).buffer_unordered(BATCHES_AT_ONCE).concat().await
}

/// Holds a batch's launch back while `write` puts its token in the API server.
pub(crate) async fn form<T>(writer: &Writer, token: &str, write: impl Future<Output = T>) -> T {
    writer.state.lock().launches.forming.insert(token.into());
    let outcome = write.await;
    let mut state = writer.state.lock();
    state.launches.forming.remove(token);
    state.changes.tokens.insert(token.into());
    outcome
}

/// The claim's name, whether or not it could be created.
async fn create_one(writer: &Writer, claim: NodeClaim, reason: &str) -> String {
    match persist(writer, &claim).await {
        Ok(()) => {
            let labels = [reason, claim.pool(), claim.annotation(MIN_VALUES_RELAXED).unwrap_or_default()];
            writer.metrics.claims_created.with_label_values(&labels).inc();
        }
        Err(error) => {
            let error = error_chain(&error);
            tracing::error!(pool = claim.pool(), error, "a NodeClaim could not be created");
            if let Some(pool) = writer.state.lock().pools.get(claim.pool()) {
                let message = error.replace(claim.name(), "for this pool");
                writer.events.publish(pool.event(EventType::Warning, "FailedCreate", message));
            }
            writer.state.lock().launches.failed.insert(claim.name().into(), error);
        }
    }
    writer.state.lock().drop_draft(&claim);
    claim.name_any()
}

async fn persist(writer: &Writer, claim: &NodeClaim) -> Result<(), Error> {
    let mut attempts = 0;
    loop {
        let Err(error) = writer.create(claim).await else { return Ok(()) };
        attempts += 1;
        match status_code(&error) {
            None | Some(429 | 500..) if attempts < ATTEMPTS => sleep(RETRY.after(attempts)).await,
            code => {
                // An earlier attempt may have got through.
                let found = if code == Some(409) { writer.fetch::<NodeClaim>(claim.name()).await? } else { None };
                let own = found.filter(|found| TokenAnnotation::of(found) == TokenAnnotation::of(claim));
                return own
                    .map(|own| writer.remember(own))
                    .ok_or_else(|| Error::api::<NodeClaim>("create", claim.name(), error));
            }
        }
    }
}
