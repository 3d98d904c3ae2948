//! Writes what plans have made of each buffer and request into its status, and gives back the nodes of a request that
//! did not get them all.

mod buffers;
mod give_back;
mod requests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::names::annotation::REQUESTS;
use tenon_api::{NodeClaim, RequestPhase};
use tenon_model::DemandKind;
use tenon_runtime::{EventType, Queue, Requeue, between};
use tokio_util::sync::CancellationToken;

use self::give_back::Verdict;
use super::queues::{RETRY, queue};
use crate::error::{self, Error};
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::Subresource;

/// The claims that are given back count in the metrics under this reason.
const GIVEN_BACK: &str = "request_given_back";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Buffers,
    Requests,
    Claims,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Buffers => "CapacityBuffers",
            Self::Requests => "ProvisioningRequests",
            Self::Claims => "the NodeClaims of ProvisioningRequests",
        })
    }
}

pub(crate) struct DemandStatus<'a> {
    services: &'a Services,
    queue: Queue<Key>,
}

impl<'a> DemandStatus<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "demand", 3, RETRY) }
    }

    pub(crate) fn wake(&self) {
        [Key::Buffers, Key::Requests, Key::Claims].into_iter().for_each(|key| self.queue.add_unless_failing(key));
    }

    /// For a claim that has changed.
    pub(crate) fn wake_claim(&self, claim: &NodeClaim) {
        if claim.annotation(REQUESTS).is_some() {
            self.queue.add_unless_failing(Key::Claims);
        }
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let reconcile = async |key| match key {
            Key::Buffers => self.report_buffers().await.map(|()| Requeue::Never),
            Key::Requests => self.report_requests().await,
            Key::Claims => self.settle_claims().await.map(|()| Requeue::Never),
        };
        self.queue.run(stop, reconcile).await;
    }

    async fn report_buffers(&self) -> Result<(), Error> {
        let Services { state, writer, clock, .. } = self.services;
        let buffers: Vec<_> = state.lock().index.buffers().iter().cloned().collect();
        let mut results = Vec::new();
        for buffer in &buffers {
            let Some(outcome) = state.lock().outcomes.of(DemandKind::Buffer, &buffer.metadata).cloned() else {
                continue;
            };
            results.push(writer.edit_status(&**buffer, |it| buffers::report(buffer, &outcome, clock.now(), it)).await);
        }
        error::all(results)
    }

    async fn report_requests(&self) -> Result<Requeue, Error> {
        let Services { state, writer, clock, settings, .. } = self.services;
        let mut all: Vec<_> = state.lock().index.requests().iter().cloned().collect();
        all.retain(|request| request.class().is_some() && request.phase() != RequestPhase::Over);
        let (mut results, mut next) = (Vec::new(), None::<Timestamp>);
        for request in &all {
            let (now, deadline) = (clock.now(), requests::deadline(request, settings.booking_time));
            let outcome = state.lock().outcomes.of(DemandKind::Request, &request.metadata).cloned();
            let verdict = requests::Verdict::of(request, outcome.as_ref(), deadline <= now);
            results.push(writer.edit_status(&**request, |status| verdict.report(request, now, status)).await);
            next = next.into_iter().chain((now < deadline).then_some(deadline)).min();
        }
        let wait = next.map(|time| between(clock.now(), time).max(Duration::from_millis(1)));
        error::all(results).map(|()| wait.map_or(Requeue::Never, Requeue::After))
    }

    async fn settle_claims(&self) -> Result<(), Error> {
        let Services { state, writer, events, clock, .. } = self.services;
        let is_marked = |claim: &&Arc<NodeClaim>| !claim.is_deleting() && claim.annotation(REQUESTS).is_some();
        let claims: Vec<_> = state.lock().claims.iter().filter(is_marked).cloned().collect();
        let settle = async |claim: &NodeClaim| {
            let verdict = Verdict::of(&state.lock(), claim, clock.now());
            match verdict {
                Verdict::Wait => {}
                Verdict::Keep => {
                    _ = writer.edit(claim, Subresource::Main, |it| _ = it.annotations_mut().remove(REQUESTS)).await?
                }
                Verdict::GiveBack(request) => {
                    let why = format!("as {request} has not got all its nodes");
                    if writer.delete_claim(claim, GIVEN_BACK, &why).await? {
                        events.publish(claim.event(EventType::Normal, "GivenBack", format!("it is deleted, {why}")));
                    }
                }
            }
            Ok(())
        };
        error::all(join_all(claims.iter().map(|claim| settle(claim))).await)
    }
}
