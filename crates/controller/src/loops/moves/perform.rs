//! Carries out the actions of a move's step.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::DO_NOT_DISRUPT;
use tenon_cluster::{PodInfo, Protection, UnsafeToEvict};
use tenon_model::Price;
use tenon_model::disruption::Eviction;
use tenon_runtime::{EventType, error_chain};

use super::action::MoveAction;
use super::memory::Memory;
use super::observed::Inspection;
use super::replays::Replays;
use super::{observe, outcome, sources, surges, workloads};
use crate::error::{self, Error};
use crate::metrics::reason_label;
use crate::objects::{OUT_OF_LOAD_BALANCERS, ObjectExt};
use crate::services::Services;
use crate::state::Subresource;
use crate::state::move_state::MoveState;
use crate::state::removal::Removal;
use crate::writer::drain::{self, EvictionLabels, Step};
use crate::writer::{claims, crds, last_resort, surge};

pub(super) struct Performer<'a> {
    pub(super) services: &'a Services,
    pub(super) replays: &'a Replays,
    pub(super) moved: &'a MoveState,
    pub(super) memory: &'a mut Memory,
}

impl Performer<'_> {
    pub(super) async fn perform(&mut self, action: MoveAction) -> Result<(), Error> {
        let (services, moved) = (self.services, self.moved);
        match action {
            MoveAction::Taint => sources::taint(services, moved).await?,
            MoveAction::Validate => self.replays.request(&moved.id),
            MoveAction::Announce => outcome::announce(services, moved),
            MoveAction::Create => self.create().await,
            MoveAction::TaintReplacements => self.taint_replacements(true).await,
            MoveAction::AwaitReplacement { claim, message } => self.await_replacement(&claim, message).await?,
            MoveAction::ReportBlocker { source, message } => self.report_blocker(source, message).await?,
            MoveAction::Inspect(source) => {
                // A replay counts only if it is newer than the inspection.
                self.replays.forget(&moved.id);
                self.memory.inspection = None;
                let inspection = self.inspect(source).await?;
                self.memory.inspection = Some((services.clock.now(), inspection));
            }
            MoveAction::Evict(source) => self.evict(source).await?,
            MoveAction::AskWorkloads => self.ask_workloads().await,
            MoveAction::ReadDeployments => surges::read(services, moved, self.memory).await?,
            MoveAction::ScaleUp => surges::scale_up(services, moved, self.memory).await?,
            MoveAction::ScaleBack => {
                surge::scale_back(&services.writer, moved.surges()).await?;
                self.memory.batch.is_scaled_back = true;
            }
            MoveAction::Delete(source) => self.delete(source).await?,
            MoveAction::Finish => {
                self.taint_replacements(false).await;
                let replacements = services.state.lock().replacements_of(moved);
                let prices = replacements.iter().map(|claim| services.price(&services.state.lock(), claim));
                let cost = prices.map(|parts| Some(parts?.effective())).sum::<Option<Price>>();
                outcome::succeed(services, moved, &self.memory.pools, cost);
                self.memory.is_finished = true;
            }
            MoveAction::Abandon(reason) => outcome::abandon(services, moved, &self.memory.batch, &reason),
            MoveAction::Untaint => undo(services, moved).await?,
            MoveAction::End => services.state.lock().end_move(&moved.id),
        }
        Ok(())
    }

    /// The claim at this index and its Node, unless either is being deleted.
    fn source(&self, index: usize) -> Option<(Arc<NodeClaim>, Option<Arc<Node>>)> {
        let state = self.services.state.lock();
        let claim = state.not_deleting(self.moved.sources.get(index)?)?;
        let node = state.nodes_of(claim.name()).into_iter().find(|node| !node.is_deleting());
        Some((claim, node))
    }

    async fn create(&mut self) {
        let (services, moved) = (self.services, self.moved);
        let plan = services.state.lock().moves.get(&moved.id).and_then(|live| live.plan.clone());
        let drafts = plan.map(|plan| plan.drafts.clone()).unwrap_or_default();
        self.memory.has_created = true;
        claims::submit(&services.writer, drafts, &services.random, reason_label(moved.reason)).await;
        for claim in services.state.lock().replacements_of(moved) {
            let message = format!("it is launched to replace {}, as {}", moved.replaced(), moved.reason.as_str());
            services.events.publish(claim.event(EventType::Normal, "DisruptionLaunching", message));
        }
    }

    /// The taint only saves evictions and money, so a failure stops nothing.
    async fn taint_replacements(&self, is_tainted: bool) {
        let nodes =
            self.moved.replacements.iter().flat_map(|claim| self.services.state.lock().nodes_of(claim)).collect();
        if let Err(error) = last_resort::set(&self.services.writer, nodes, None, |_| is_tainted).await {
            tracing::error!(error = error_chain(&error), "cannot set the last-resort taint of a replacement");
        }
    }

    async fn await_replacement(&mut self, replacement: &str, message: String) -> Result<(), Error> {
        let (services, moved) = (self.services, self.moved);
        if self.memory.reported != message {
            let claim = services.state.lock().not_deleting(replacement);
            let sources = services.state.lock().present_sources_of(moved);
            let event = claim.map(|claim| claim.event(EventType::Normal, "DisruptionWaitingReadiness", &message));
            event.into_iter().for_each(|event| _ = services.events.publish(event));
            for source in sources {
                sources::report(services, moved, &source, &message).await?;
            }
            self.memory.reported = message;
        }
        Ok(())
    }

    async fn report_blocker(&mut self, index: usize, message: String) -> Result<(), Error> {
        if let Some((claim, _)) = self.source(index).filter(|_| self.memory.reported != message) {
            self.services.writer.publish_on_node(&claim, EventType::Normal, "DisruptionBlocked", &message);
            sources::report(self.services, self.moved, &claim, &message).await?;
            self.memory.reported = message;
        }
        Ok(())
    }

    async fn inspect(&self, index: usize) -> Result<Inspection, Error> {
        let services = self.services;
        if let Some(crd) = crds::read(&services.writer, crds::recently()).await?.lost {
            return Ok(Inspection::CrdLost(crd));
        }
        let Some((_, Some(node))) = self.source(index) else { return Ok(Inspection::Agrees) };
        // The answer enters the state, where the next step finds a new annotation.
        services.writer.refresh(&*node).await?;
        let live = drain::live_pods(&services.writer, node.name()).await?;
        let known = services.state.lock().index.pods_on(node.name());
        let is_known = |pod: &drain::LivePod| {
            let is_annotated = pod.annotation(DO_NOT_DISRUPT).is_some();
            let uid = pod.uid().unwrap_or_default().as_str().into();
            let live = (is_annotated, UnsafeToEvict::of(&pod.metadata));
            known.iter().any(|it| it.uid == uid && (it.protection != Protection::None, it.unsafe_to_evict) == live)
        };
        Ok(live.iter().find(|pod| !is_known(pod)).map_or(Inspection::Agrees, |pod| {
            Inspection::WatchBehind(format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name()))
        }))
    }

    async fn evict(&mut self, index: usize) -> Result<(), Error> {
        let services = self.services;
        let Some((claim, Some(node))) = self.source(index) else { return Ok(()) };
        // After a refusal, all is read again.
        (self.memory.inspection, self.memory.counts) = (None, None);
        let (key, value) = OUT_OF_LOAD_BALANCERS;
        let exclude = |node: &mut Node| _ = node.labels_mut().entry(key.into()).or_insert_with(|| value.into());
        services.writer.edit(&*node, Subresource::Main, exclude).await?;
        // The replay has assumed this order, so a refusal holds up the pods behind it.
        let labels = EvictionLabels { pool: claim.pool(), reason: self.moved.reason.as_str() };
        for listed in self.moved.batch() {
            let found = services.state.lock().pod_of(listed);
            let Some(pod) = found.filter(PodInfo::is_active) else { continue };
            // The writes before this one may have taken a while.
            if !services.state.is_current() || pod.is_protected(services.clock.now()) || !self.may_evict(&pod) {
                break;
            }
            let evictor = &mut self.memory.batch.evictor;
            evictor.send(&services.writer, &[(&pod, Step::Evict)], labels).await;
            if !evictor.has_removed(&pod.uid) {
                break;
            }
        }
        Ok(())
    }

    /// A pod that has consented to a surge may have become its workload's last Ready one since the batch was made.
    fn may_evict(&self, pod: &PodInfo) -> bool {
        let (eviction, refusal) = {
            let index = &self.services.state.lock().index;
            (index.eviction_of(pod), pod.consents_to_surge.then(|| index.why_no_surge(pod)).flatten())
        };
        if let Some(cause) = refusal.filter(|_| eviction == Eviction::OfSoleReplica) {
            surge::report_refusal(&self.services.writer, pod, &cause);
        }
        matches!(eviction, Eviction::Plain | Eviction::OfSoleReplica)
    }

    async fn ask_workloads(&mut self) {
        let missing = observe::missing(&self.services.state.lock(), self.moved, &self.memory.batch);
        for workload in missing.into_iter().map(|(_, successor)| successor.workload).collect::<BTreeSet<_>>() {
            let wanted = workloads::wanted_pods(&self.services.writer.client(), &workload).await;
            self.memory.batch.wanted.extend(wanted.map(|pods| (workload, pods)));
        }
        self.memory.batch.asked_at = Some(self.services.clock.now());
    }

    async fn delete(&mut self, index: usize) -> Result<(), Error> {
        let Some((claim, _)) = self.source(index) else { return Ok(()) };
        self.memory.pools.push(claim.pool().into());
        let (writer, reason) = (&self.services.writer, reason_label(self.moved.reason));
        let removal = Removal::of_move(self.moved, &claim, self.services.clock.now());
        if writer.delete_counted(&claim, reason, removal).await? {
            // The deletion has counted only the pods that are still there.
            let evicted = self.moved.drain.as_ref().map_or(0, |drain| drain.moved);
            let counted = std::mem::replace(&mut self.memory.counted_evictions, evicted);
            writer.count_disrupted_pods(&claim, reason, evicted.saturating_sub(counted));
            outcome::deleted(self.services, self.moved, &claim);
        }
        Ok(())
    }
}

/// Scales back, deletes the replacements that have no pods, and opens the sources again.
pub(super) async fn undo(services: &Services, moved: &MoveState) -> Result<(), Error> {
    let has_pods = |claim: &NodeClaim| {
        let index = &services.state.lock().index;
        index.nodes_of_claim(claim.name()).iter().any(|node| index.pods_on(node).iter().any(PodInfo::is_reschedulable))
    };
    let replacements = services.state.lock().replacements_of(moved);
    let mut outcomes = vec![surge::scale_back(&services.writer, moved.surges()).await];
    let why = format!("as move {} was undone", moved.id);
    for claim in replacements.iter().filter(|claim| !has_pods(claim)) {
        outcomes.push(services.writer.delete_claim(claim, "move_undone", &why).await.map(drop));
    }
    let claims = services.state.lock().sources_of(moved);
    for claim in claims {
        outcomes.push(sources::untaint(services, &claim).await);
    }
    error::all(outcomes)
}
