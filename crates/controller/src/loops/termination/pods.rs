//! Gets the pods and their volumes off a Node that is being terminated.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::annotation::{DO_NOT_DISRUPT, DRAIN_NOW, TERMINATION_TIMESTAMP};
use tenon_api::names::condition::{DISRUPTION_REASON, DRAINED, VOLUMES_DETACHED};
use tenon_cluster::{PodInfo, Protection};
use tenon_runtime::conditions::{self, ConditionStatus};
use tenon_runtime::{EventType, after, between, lock};
use tokio::time::Instant;

use super::memory::{Terminating, Turn};
use super::pacing::{self, Cause, PacedClaim};
use crate::error::Error;
use crate::objects::{ClaimExt, NodeExt, OUT_OF_LOAD_BALANCERS, ObjectExt, disrupted_taint};
use crate::state::Subresource;
use crate::state::move_state::MoveState;
use crate::writer::drain::{self, EvictionLabels, Policy, Step};

/// kube-scheduler may bind a pod before it has seen the taint, and load balancers need a moment too.
const SHORTEST_DRAIN: Duration = Duration::from_secs(5);

impl Terminating<'_> {
    /// Takes the next steps of the drain, and says whether nothing is left to wait for.
    pub(super) async fn empty(&mut self, deadline: Option<Timestamp>) -> Result<bool, Error> {
        if let Err(wait) = self.take_turn(deadline).await {
            // Its pods go on serving meanwhile, and the successors of other drains keep off it.
            for node in &self.nodes {
                self.services
                    .writer
                    .edit(&**node, Subresource::Main, |node| node.add_taint(&disrupted_taint()))
                    .await?;
            }
            return self.set_conditions(&[(DRAINED, ConditionStatus::unknown("Draining", wait))]).await.map(|()| false);
        }
        self.close().await?;
        Ok(self.drain(deadline).await? && self.detach(deadline).await?)
    }

    /// When the drain must end. It is written on the claim once, and whoever is in a hurry may write an earlier one.
    pub(super) async fn deadline(&self) -> Result<Option<Timestamp>, Error> {
        let Some(claim) = &self.claim else { return Ok(None) };
        let stated = |claim: &NodeClaim| claim.annotation(TERMINATION_TIMESTAMP)?.parse::<Timestamp>().ok();
        let own = || {
            let of_repair =
                MoveState::of(claim).and_then(|it| it.repair).map(|it| Duration::from_secs(it.drain_seconds));
            let period = claim.grace_period().into_iter().chain(of_repair).min()?;
            Some(after(claim.metadata.deletion_timestamp.as_ref()?.0, period))
        };
        // No move takes a node that is already deleted, so one that turns unhealthy gets its repair's deadline here.
        let (services, known, now) = (self.services, stated(claim).or_else(own), self.services.clock.now());
        let repair = services.state.is_current().then(|| services.state.lock().index.allowed_repair(claim.name(), now));
        let repair = repair.flatten().map(|policy| (policy, after(now, policy.longest_drain)));
        let repair = repair.filter(|(_, end)| known.is_none_or(|known| *end < known));
        let Some(deadline) = repair.map(|(_, end)| end).or(known) else { return Ok(None) };
        let stamp = |claim: &mut NodeClaim| {
            if stated(claim).is_none_or(|stated| repair.is_some() && deadline < stated) {
                claim.annotations_mut().insert(TERMINATION_TIMESTAMP.into(), deadline.to_string());
            }
        };
        self.services.writer.edit(&**claim, Subresource::Main, stamp).await?;
        if let Some((policy, _)) = repair {
            self.publish(EventType::Warning, "NodeRepair", &format!("its drain gets a deadline, as {policy}"));
        }
        let message = format!("all pods will be deleted by {deadline}");
        self.services.writer.publish_on_node(claim, EventType::Warning, "TerminationGracePeriodExpiring", &message);
        Ok(Some(deadline))
    }

    /// Says what the drain is waiting for, unless it may go on.
    async fn take_turn(&mut self, deadline: Option<Timestamp>) -> Result<(), String> {
        let (services, pods) = (self.services, self.pods());
        let is_paced = !matches!(self.memory.turn, Turn::Begun) && pods.iter().any(pacing::is_moved);
        let Some((claim, node)) = self.claim.as_ref().zip(self.nodes.first()).filter(|_| is_paced) else {
            self.memory.turn = Turn::Begun;
            return Ok(());
        };
        // The pool's watch may be behind the claim's. If it cannot be read, the drain is not held up for that.
        let pool = services.state.lock().pools.get(claim.pool()).cloned();
        if let Some(pool) = pool.filter(|_| matches!(self.memory.turn, Turn::NotAsked)) {
            _ = services.writer.refresh(&*pool).await;
        }

        let (state, now) = (services.state.lock(), services.clock.now());
        let seen_at = if let Turn::WaitingSince(at) = self.memory.turn { at } else { now };
        self.memory.cause =
            pacing::cause(claim, state.pools.get(claim.pool()).map(Arc::as_ref), self.memory.crds_created_at);
        if let Some(cause) = self.memory.cause {
            let paced =
                PacedClaim { claim, node: node.name().into(), cause, seen_at, timeout: services.settings.move_timeout };
            // Waiting helps only pods that are being served, and must leave them time to stop.
            let is_short_of_time = deadline.is_some_and(|deadline| {
                let longest_grace = pods.iter().map(|pod| pod.grace_period).max().unwrap_or_default();
                between(now, deadline) <= longest_grace.max(between(self.began(), deadline) / 2)
            });
            let is_asked_for = claim.annotation(DRAIN_NOW) == Some("true");
            let has_begun = node.label(OUT_OF_LOAD_BALANCERS.0) == OUT_OF_LOAD_BALANCERS.1;
            self.memory.turn = Turn::WaitingSince(seen_at);
            if has_begun || is_asked_for || is_short_of_time || !node.is_ready() {
                lock(self.pacing).resume(&state, &paced, now);
            } else {
                lock(self.pacing).admit(&state, &paced, now)?;
            }
        }
        self.memory.turn = Turn::Begun;
        Ok(())
    }

    /// Keeps new pods and new connections off.
    async fn close(&mut self) -> Result<(), Error> {
        let (key, value) = OUT_OF_LOAD_BALANCERS;
        let change = |node: &mut Node| {
            node.add_taint(&disrupted_taint());
            node.labels_mut().insert(key.into(), value.into());
        };
        for node in &self.nodes {
            self.services.writer.edit(&**node, Subresource::Main, change).await?;
            // Without the finalizer the Node would vanish, and its pods with it.
            if node.has_finalizer() {
                self.services.writer.delete(&**node).await?;
            }
        }
        // A move sets its condition once it has tainted the Node.
        let head_start = self.chosen().map(|it| between(it.last_transition_time.0, self.services.clock.now()));
        let tainted_at = Instant::now().checked_sub(head_start.unwrap_or_default().min(SHORTEST_DRAIN));
        self.memory.tainted_at.get_or_insert(tainted_at.unwrap_or_else(Instant::now));
        Ok(())
    }

    /// The condition that says why a move chose the node, if one did.
    fn chosen(&self) -> Option<&Condition> {
        conditions::find(self.claim.as_ref()?.conditions(), DISRUPTION_REASON)
    }

    /// When the node began to leave.
    fn began(&self) -> Timestamp {
        let metadata =
            self.claim.iter().map(|claim| &claim.metadata).chain(self.nodes.iter().map(|node| &node.metadata));
        let deleted = metadata.filter_map(|metadata| metadata.deletion_timestamp.as_ref());
        deleted
            .chain(self.chosen().map(|it| &it.last_transition_time))
            .map(|time| time.0)
            .min()
            .unwrap_or(Timestamp::MAX)
    }

    fn steps<'p>(&self, pods: &'p [PodInfo], deadline: Option<Timestamp>) -> Vec<(&'p PodInfo, Step)> {
        // Expiry and moves are Tenon's own choice. Whoever deletes a node means its pods to go.
        let keeps_unowned = (self.memory.cause == Some(Cause::Expired) || self.chosen().is_some())
            && self.claim.as_ref().is_some_and(|claim| claim.annotation(DRAIN_NOW) != Some("true"));
        drain::next_steps(
            pods,
            Policy::InWaves { began: self.began(), deadline, keeps_unowned },
            self.services.clock.now(),
        )
    }

    /// The pods that have come to the Node in spite of its taint.
    pub(super) fn came_back(&self) -> Vec<PodInfo> {
        let pods = self.pods();
        self.steps(&pods, None)
            .into_iter()
            .filter(|(_, step)| *step == Step::CameBack)
            .map(|(pod, _)| pod.clone())
            .collect()
    }

    /// For pods whose Node has gone. If this fails, Kubernetes deletes them within a minute or so.
    pub(super) async fn delete_pods(&mut self, pods: &[PodInfo]) {
        let deadline = self.services.clock.now();
        let steps: Vec<_> = pods.iter().map(|pod| (pod, Step::Delete { grace: pod.grace_period, deadline })).collect();
        self.send(&steps).await;
    }

    async fn send(&mut self, steps: &[(&PodInfo, Step)]) {
        let reason = self.chosen().map_or("Forceful Termination", |chosen| &chosen.reason).to_owned();
        let labels = EvictionLabels { pool: self.nodes.first().map_or("", |node| node.pool()), reason: &reason };
        self.memory.evictor.send(&self.services.writer, steps, labels).await;
    }

    /// Whether no pod is left to wait for.
    async fn drain(&mut self, deadline: Option<Timestamp>) -> Result<bool, Error> {
        let pods = self.pods();
        let steps = self.steps(&pods, deadline);
        // A surge takes requests of its own, which must not hold up the other pods.
        let (consenting, others): (Vec<_>, Vec<_>) =
            steps.iter().copied().partition(|(pod, step)| *step == Step::Evict && pod.consents_to_surge);
        self.send(&others).await;
        let consenting: Vec<_> = consenting.into_iter().map(|(pod, _)| pod).collect();
        let (mut surging, mut released) = (self.end_surges(&consenting).await, Vec::new());
        for pod in consenting {
            match self.surge(pod).await {
                Some(wait) => surging = Some(wait),
                None => released.push((pod, Step::Evict)),
            }
        }
        self.send(&released).await;

        let is_overdue = deadline.is_some_and(|deadline| self.services.clock.now() >= deadline);
        if let Some(wait) = surging.filter(|_| !is_overdue) {
            return self.set_conditions(&[(DRAINED, ConditionStatus::unknown("Draining", wait))]).await.map(|()| false);
        }
        let blocker = steps.iter().find_map(|&(pod, step)| self.blocker(pod, step));
        let blocker = blocker.or_else(|| self.unspared_pod(&steps)).filter(|_| !is_overdue);
        let stopping = steps.iter().find(|(_, step)| !matches!(step, Step::Later | Step::CameBack));
        let wait = match (blocker, stopping) {
            (Some(blocker), _) => {
                self.publish(EventType::Warning, "FailedDraining", &blocker);
                format!("{blocker} ({} left in all)", steps.len())
            }
            (None, Some((pod, _))) => {
                self.publish(EventType::Warning, "FailedDraining", "pods are still stopping");
                format!("waiting for pod {pod} to stop ({} left in all)", steps.len())
            }
            (None, None) if self.memory.tainted_at.is_none_or(|at| at.elapsed() < SHORTEST_DRAIN) => {
                "waiting a moment for pods that were bound before the taint".into()
            }
            (None, None) => {
                if !std::mem::replace(&mut self.memory.is_drained, true) {
                    let pool = self.nodes.first().map_or("", |node| node.pool());
                    self.services.metrics.disruption.nodes_drained.with_label_values(&[pool]).inc();
                }
                return Ok(true);
            }
        };
        self.set_conditions(&[(DRAINED, ConditionStatus::unknown("Draining", wait))]).await.map(|()| false)
    }

    /// What keeps a pod on the Node, in a sentence.
    fn blocker(&self, pod: &PodInfo, step: Step) -> Option<String> {
        match (step, pod.protection) {
            (Step::Protected, _) if !pod.is_protected(self.services.clock.now()) => {
                Some(format!("pod {pod} has no owner, so nothing would make it again"))
            }
            (Step::Protected, Protection::Until(end)) => {
                Some(format!("pod {pod} is annotated {DO_NOT_DISRUPT} until {end}"))
            }
            (Step::Protected, _) => Some(format!("pod {pod} is annotated {DO_NOT_DISRUPT}")),
            (Step::Evict | Step::Delete { .. }, _) => self.memory.evictor.refusal(&pod.uid).map(|it| it.cause.clone()),
            (Step::Stopping | Step::Later | Step::CameBack, _) => None,
        }
    }

    /// The pods that came back end together with their instance and meet no Eviction API, so their budgets are asked here.
    fn unspared_pod(&self, steps: &[(&PodInfo, Step)]) -> Option<String> {
        let ready = steps.iter().filter(|(pod, step)| *step == Step::CameBack && pod.ready).map(|(pod, _)| *pod);
        let (pod, pdb) = self.services.state.lock().index.first_beyond_pdbs(ready, |pdb| pdb.allowed)?;
        Some(format!(
            "PodDisruptionBudget {}/{} cannot spare pod {pod} and the others that tolerate the node's taint and came back",
            pod.namespace, pdb.name
        ))
    }

    /// Whether no volume is left to wait for. A volume that is still attached to a dead machine takes minutes to move.
    async fn detach(&self, deadline: Option<Timestamp>) -> Result<bool, Error> {
        // A volume stays attached for as long as a kubelet has not said that its pod has stopped.
        let (now, came_back) = (self.services.clock.now(), self.came_back());
        let stays =
            |pod: &PodInfo| !pod.is_drained() || pod.is_stuck(now) || came_back.iter().any(|it| it.uid == pod.uid);
        let attached = |node: &Arc<Node>| self.services.state.lock().index.blocking_attachments(node.name(), stays);
        let attachments: Vec<_> = self.nodes.iter().flat_map(attached).collect();
        let (is_done, status) = match attachments.first() {
            None => (true, ConditionStatus::True),
            Some(first) => {
                let message = format!("waiting for VolumeAttachment {first} to go ({} in all)", attachments.len());
                if deadline.is_some_and(|deadline| now >= deadline) {
                    (true, ConditionStatus::no("TerminationGracePeriodElapsed", format!("gave up {message}")))
                } else {
                    self.publish(EventType::Normal, "AwaitingVolumeDetachment", &message);
                    (false, ConditionStatus::unknown("AwaitingVolumeDetachment", message))
                }
            }
        };
        self.set_conditions(&[(DRAINED, ConditionStatus::True), (VOLUMES_DETACHED, status)]).await.map(|()| is_done)
    }
}
