//! The rounds of one launch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tenon_api::NodeClaim;
use tenon_cloudprovider::{CloudError, Instance, LaunchError, LaunchToken, PoolOverlays};
use tenon_runtime::{Backoff, Clock, EventType};
use tokio::time::{Instant, sleep};

use super::addresses::HeldAddresses;
use super::good_images::GoodImages;
use super::options::ClaimRequest;
use super::request::RequestBuilder;
use super::round::{Cause, Round, failed};
use super::state::{LaunchState, LaunchStates, Recovery};
use super::templates::Templates;
use super::{describe, good_images, options, round};
use crate::catalogs::{Catalogs, NotReady, ReadyClass};
use crate::clients::{Action, AwsError, Clients};
use crate::cluster::ClusterCache;
use crate::instances::Instances;
use crate::launch_tag;
use crate::launch_tag::LaunchTag;
use crate::market::SharedMarket;
use crate::metrics::Metrics;
use crate::objects::Objects;
use crate::periodic::{MINUTE, every};

/// After so many requests that launch nothing, the caller's back-off takes over.
const MAX_EMPTY_ROUNDS: u32 = 6;
/// A new template may take a moment to reach CreateFleet.
const TEMPLATE_PAUSE: Duration = Duration::from_millis(250);
/// The wait after an answer that says that EC2 is busy.
const BUSY_PAUSE: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(5) };
/// After a start or an edit, a class is unknown for a moment. To fail its claims for that would cost a write for each.
const CLASS_TIMEOUT: Duration = Duration::from_secs(30);
const CLASS_POLL: Duration = Duration::from_millis(100);

struct Launch<'a> {
    launcher: &'a Launcher,
    token: &'a str,
    overlays: &'a PoolOverlays,
    claims: BTreeMap<usize, &'a NodeClaim>,
    state: &'a mut LaunchState,
    /// The latest shortage that EC2 has reported.
    shortage: Option<AwsError>,
    /// How many answers have said that EC2 is busy.
    busy_answers: u32,
}

/// Launches instances, and remembers each launch for as long as it may be repeated.
pub(crate) struct Launcher {
    pub(crate) clients: Arc<Clients>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) cluster: Arc<ClusterCache>,
    pub(crate) request_builder: RequestBuilder,
    pub(crate) instances: Arc<Instances>,
    pub(crate) market: Arc<SharedMarket>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) objects: Arc<Objects>,
    pub(crate) templates: Templates,
    pub(crate) clock: Clock,
    pub(crate) max_instance_types: usize,
    pub(crate) visibility_window: Duration,
    pub(crate) states: LaunchStates,
}

impl Launcher {
    pub(crate) async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        if token.places.iter().any(|place| *place >= launch_tag::MAX_PLACES) {
            return vec![Err(failed("LaunchFailed", "the batch is too large for one launch")); claims.len()];
        }
        let is_unknown = |claim: &Arc<NodeClaim>| {
            matches!(self.catalogs.get(&claim.spec.node_class_ref.name), Err(NotReady::Unknown))
        };
        let deadline = Instant::now() + CLASS_TIMEOUT;
        while claims.first().is_some_and(is_unknown) && Instant::now() < deadline {
            sleep(CLASS_POLL).await;
        }
        // Two calls with one token take turns, so that the second finds what the first has launched.
        let state = self.states.of(&token.id, claims);
        let mut state = state.lock().await;
        let placed = || token.places.iter().copied().zip(claims.iter().map(Arc::as_ref));
        let mut launch = Launch {
            launcher: self,
            token: &token.id,
            overlays,
            claims: placed().collect(),
            state: &mut state,
            shortage: None,
            busy_answers: 0,
        };
        let failure = launch.fill().await.err().unwrap_or_else(|| failed("LaunchFailed", "the claim got no instance"));
        let answers = placed().map(|(place, claim)| {
            let instance = state.assigned.get(&place).cloned().ok_or_else(|| failure.clone());
            async move { describe::describe(&self.catalogs, &self.instances, claim, overlays, instance?).await }
        });
        join_all(answers.collect::<Vec<_>>()).await
    }

    /// For ever removes the templates and the records that launches no longer need.
    pub(crate) async fn clean_up(&self) {
        let mut has_adopted = false;
        every(MINUTE, "remove unused launch templates", async || {
            self.states.sweep();
            if !has_adopted {
                self.templates.adopt().await?;
                has_adopted = true;
            }
            self.templates.sweep().await
        })
        .await;
    }
}

impl<'a> Launch<'a> {
    fn waiting(&self) -> impl Iterator<Item = (usize, &'a NodeClaim)> {
        self.claims
            .iter()
            .map(|(place, claim)| (*place, *claim))
            .filter(|(place, _)| !self.state.assigned.contains_key(place))
    }

    /// Goes on until every claim has an instance. The error is for those that have none.
    async fn fill(&mut self) -> Result<(), LaunchError> {
        let Some((_, claim)) = self.waiting().next() else { return Ok(()) };
        let Launcher { clients, objects, .. } = self.launcher;
        let good_images = good_images::find(clients, objects, claim).await.map_err(|error| round::failure(&error))?;
        let mut empty_rounds = 0;
        loop {
            let Some((_, claim)) = self.waiting().next() else { return Ok(()) };
            if self.state.is_token_used {
                self.recover().await?;
                continue;
            }
            let round = match self.state.open.clone().map_or_else(|| self.next_round(claim, &good_images), Ok) {
                Ok(round) => round,
                Err(error @ LaunchError::Cloud(_)) => return Err(error),
                // A refusal promises that nothing was launched, which must first be known.
                Err(_) if self.state.last_unanswered().is_some() && self.recover().await? == Recovery::Advanced => {
                    continue;
                }
                Err(refusal) => return Err(refusal),
            };
            if let Some(cause) = self.send(&round, claim).await? {
                empty_rounds += 1;
                if empty_rounds >= MAX_EMPTY_ROUNDS {
                    return Err(round::failure(&cause).into());
                }
            }
        }
    }

    fn next_round(&self, claim: &NodeClaim, good_images: &GoodImages) -> Result<Arc<Round>, LaunchError> {
        let (launcher, class) = (self.launcher, &claim.spec.node_class_ref.name);
        let ReadyClass { inputs, catalog } = launcher.catalogs.get(class).map_err(|cause| match cause {
            NotReady::Failed { message, .. } => LaunchError::NodeClassNotReady(message),
            NotReady::Unknown => failed("NodeClassReadinessUnknown", format!("EC2NodeClass {class} is not ready yet")),
        })?;
        let wanted = ClaimRequest::of(claim, self.overlays)
            .map_err(|error| failed("InstanceTypeResolutionFailed", error.to_string()))?;
        let partitions = inputs.group.as_ref().map_or(0, |group| group.partitions);
        let options = options::choose(&catalog, &wanted, partitions, launcher.max_instance_types).map_err(|why| {
            LaunchError::InsufficientCapacity(
                self.shortage.as_ref().map_or(why.clone(), |last| format!("{why}; {last}")),
            )
        })?;
        // A fleet for a reservation asks for no more than its free slots, and the other claims wait for the next round.
        let room = options.reservation.as_ref().map_or(usize::MAX, |reservation| reservation.free as usize);
        let launch_tag = LaunchTag {
            token: self.token.into(),
            round: self.state.round,
            places: self.waiting().map(|(place, _)| place).take(room).collect(),
            hash: inputs.class.drift_hash(&launcher.cluster.get().cluster.ca_bundle),
        };
        let request = launcher
            .request_builder
            .build(&inputs, claim, options, good_images)
            .map_err(|error| failed(error.reason(), error.to_string()))?;
        if request.overrides.is_empty() {
            return Err(failed("SubnetResolutionFailed", "no zone that suits the claim has a subnet with addresses"));
        }
        Ok(Arc::new(Round { inputs, request, launch_tag }))
    }

    /// Sends a round's request. It gives the cause if nothing was launched but another request may do better.
    async fn send(&mut self, round: &Arc<Round>, claim: &NodeClaim) -> Result<Option<AwsError>, LaunchError> {
        let (launcher, clients) = (self.launcher, &self.launcher.clients);
        launcher.templates.ensure(&round.request).await.map_err(|error| round::failure(&error))?;
        let fleet = round.request.fleet(&clients.ec2, round.launch_tag.places.len(), Some(&round.launch_tag));
        launcher.metrics.batch_size.with_label_values(&["create_fleet"]).observe(round.launch_tag.places.len() as f64);

        // Noted first, since the caller may stop waiting.
        let before = (self.state.open.replace(round.clone()), self.state.unanswered.replace(Instant::now()));
        let held = HeldAddresses::new(&launcher.market, round);
        let outcome = clients.limiter.call_noting_repeats(Action::CREATE_FLEET, || fleet.clone().send()).await;
        drop(held);
        let errors = match outcome {
            Ok(answered) => {
                let instances = round.instances(&answered.answer, &mut launcher.market.lock(), launcher.clock.now());
                let errors = round.errors(&answered.answer, &mut launcher.market.lock(), &launcher.metrics);
                instances.iter().flatten().for_each(|instance| launcher.instances.note(instance));
                let has_launched = instances.as_ref().is_some_and(|all| !all.is_empty());
                let earlier = answered.may_be_repeat.then(Instant::now).or(before.1);
                self.state.take_answer(&round.launch_tag.places, instances, !errors.is_empty(), earlier);
                self.note_errors(&errors, claim);
                self.wait_if_busy(&errors).await;
                if has_launched {
                    return Ok(None);
                }
                errors
            }
            Err(error) => {
                // A request that may have been carried out stays open, to be sent again just as it is.
                (self.state.open, self.state.unanswered) = match error.maybe_done {
                    true => (Some(round.clone()), Some(Instant::now())),
                    false => before,
                };
                self.state.open.take_if(|_| !error.may_pass());
                // Somebody has used this round with another request, at the latest now.
                if error.is("IdempotentParameterMismatch") {
                    self.state.is_token_used = true;
                    self.state.inherited = self.state.last_unanswered().or(Some(Instant::now()));
                    return Ok(None);
                }
                let errors = vec![(error.clone(), round.failed_call(&mut launcher.market.lock(), &error))];
                self.note_errors(&errors, claim);
                errors
            }
        };
        // No instance is known. A missing template is worth another round, and so is any error but a refusal.
        if let Some((error, _)) = errors.iter().find(|(error, _)| launcher.templates.invalidate(&round.request, error))
        {
            sleep(TEMPLATE_PAUSE).await;
            return Ok(Some(error.clone()));
        }
        match errors.iter().min_by_key(|(_, cause)| *cause) {
            Some((error, Cause::Refusal)) => Err(round::failure(error).into()),
            Some((error, Cause::Busy | Cause::Shortage)) => Ok(Some(error.clone())),
            None => Ok(Some(AwsError::odd_answer(Action::CREATE_FLEET.name, "the answer accounts for no instance"))),
        }
    }

    /// The limiter sees only failed calls, and not the throttling inside an answer.
    async fn wait_if_busy(&mut self, errors: &[(AwsError, Cause)]) {
        if errors.iter().any(|(_, cause)| *cause == Cause::Busy) && self.waiting().next().is_some() {
            self.launcher.clients.limiter.pause_background();
            self.busy_answers = self.busy_answers.saturating_add(1);
            sleep(BUSY_PAUSE.after(self.busy_answers)).await;
        }
    }

    fn note_errors(&mut self, errors: &[(AwsError, Cause)], claim: &NodeClaim) {
        // A fleet repeats an error for each override, with other details.
        let mut codes = BTreeSet::new();
        for (error, cause) in errors.iter().filter(|(error, _)| codes.insert(&error.code)) {
            if *cause == Cause::Shortage {
                tracing::warn!(%error, errors = errors.len(), "EC2 is short of capacity");
                self.shortage = Some(error.clone());
            } else {
                tracing::warn!(%error, errors = errors.len(), "a fleet has failed");
            }
        }
        if errors.iter().any(|(error, _)| error.is(round::NO_SPOT_ROLE)) {
            let message = "spot needs a role: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com";
            self.launcher.objects.publish(claim, EventType::Warning, "SpotSLRCreationFailed", message.into());
        }
    }

    async fn recover(&mut self) -> Result<Recovery, LaunchError> {
        let window = self.launcher.visibility_window;
        let is_whole = self.state.last_unanswered().is_none_or(|since| since.elapsed() >= window);
        let listed = self.launcher.instances.launched_with(self.token).await.map_err(CloudError::from)?;
        let recovery = self.state.recover(&listed, is_whole);
        let Self { launcher, claims, state, .. } = self;
        state.unassign(|place, instance| {
            let owner = launcher.objects.lock().claim_with_instance(&instance.id);
            owner.zip(claims.get(&place)).is_some_and(|(owner, claim)| owner.metadata.uid != claim.metadata.uid)
        });
        match recovery {
            Recovery::TooEarly => Err(failed(
                "AwaitingEarlierLaunch",
                "an earlier request may have launched instances that EC2 does not show yet",
            )),
            recovery => Ok(recovery),
        }
    }
}
