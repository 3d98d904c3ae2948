//! Holds a new node, by a taint of its own, for the pods that it was planned for. kube-scheduler still binds them.
//!
//! ```text
//! state ─▶ review ─┬─▶ tolerations on pods, while their node boots
//!                  ├─▶ the taint, which registration places, or first a cordon if the taint would bar a daemon
//!                  └─▶ the taint off again
//! ```
//!
//! A hold only saves money, so every doubt ends it, and neither a launch nor a registration ever waits for one.

mod permission;
mod tolerations;

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::Client;
use tenon_model::Text;
use tenon_runtime::{EventType, Queue, Requeue, error_chain};
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::batcher::Batcher;
use crate::error::Error;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::Subresource;
use crate::state::holds::HoldEdit;
use crate::state::holds::marks::{self, Mark};
use crate::state::holds::rules::SkipReason;
pub(crate) use permission::turn_on_if_allowed;

/// Changes gather for this long before holds are looked at again: until they pause, or at most. Pods wait meanwhile.
const REVIEW_IDLE: Duration = Duration::from_millis(20);
const REVIEW_MAX: Duration = Duration::from_millis(100);
/// A review visits every waiting pod and every node, and this rest after it keeps it from taking up the whole thread.
const REST_PER_OBJECT: Duration = Duration::from_micros(100);
const EDITS_AT_ONCE: usize = 16;
const PATCHES_AT_ONCE: usize = 16;

pub(crate) struct Hold<'a> {
    services: &'a Services,
    /// For patching pods.
    client: Client,
    reviews: Batcher,
    /// The Nodes whose hold must change or go.
    edits: Queue<String>,
    patches_are_due: Notify,
}

impl<'a> Hold<'a> {
    pub(crate) fn new(services: &'a Services, client: Client) -> Self {
        let (reviews, edits) = (Batcher::new(REVIEW_IDLE, REVIEW_MAX), queue(services, "hold", EDITS_AT_ONCE, RETRY));
        Self { services, client, reviews, edits, patches_are_due: Notify::new() }
    }

    pub(crate) fn wake(&self) {
        self.reviews.cluster_changed();
    }

    /// Steers pods and lifts holds until `stop`.
    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let inherited = self.held_nodes().into_iter().collect();
        self.services.state.lock().holds.inherited = inherited;
        let edits = self.edits.run(stop, async |node| {
            let edit = self.services.state.lock().holds.edits.get(&node).cloned();
            if let Some(edit) = edit {
                self.edit(&node, &edit).await?;
            }
            Ok::<_, Error>(Requeue::Never)
        });
        tokio::join!(stop.run_until_cancelled(self.review()), stop.run_until_cancelled(self.patch()), edits);
    }

    /// For when nothing will steer pods any more.
    pub(crate) async fn lift_all(&self) {
        let lift = async |node: String| {
            if let Err(error) = self.edit(&node, &HoldEdit::Lift(SkipReason::NotSteered)).await {
                tracing::error!(node, error = error_chain(&error), "a hold is left for the next leader to lift");
            }
        };
        join_all(self.held_nodes().into_iter().map(lift)).await;
    }

    /// Never returns.
    async fn review(&self) {
        let services = self.services;
        loop {
            let review = services.state.lock().review_holds(&services.cloud, services.clock.now());
            services.state.lock().holds.edits.keys().for_each(|node| self.edits.add_unless_failing(node.clone()));
            if services.state.lock().holds.patches.has_due() {
                self.patches_are_due.notify_one();
            }
            review.next.into_iter().for_each(|wait| self.reviews.again_after(wait));
            sleep(REST_PER_OBJECT.saturating_mul(review.objects.try_into().unwrap_or(u32::MAX))).await;
            self.reviews.next().await;
        }
    }

    /// Never returns.
    async fn patch(&self) {
        let send = async |patch| {
            if tolerations::send(self.services, &self.client, patch).await {
                self.wake();
            }
        };
        loop {
            self.patches_are_due.notified().await;
            let due = std::iter::from_fn(|| self.services.state.lock().holds.patches.take());
            stream::iter(due).for_each_concurrent(PATCHES_AT_ONCE, send).await;
        }
    }

    fn held_nodes(&self) -> Vec<String> {
        let state = self.services.state.lock();
        state.nodes.iter().filter(|node| marks::holder(node).is_some()).map(|node| node.name().to_owned()).collect()
    }

    async fn edit(&self, name: &str, edit: &HoldEdit) -> Result<(), Error> {
        let services = self.services;
        let node = services.state.lock().nodes.get(name).filter(|node| marks::holder(node).is_some()).cloned();
        let Some(node) = node else { return Ok(()) };
        let write = |change: fn(&mut Node)| services.writer.edit(&*node, Subresource::Main, change);
        match edit {
            HoldEdit::Cordon if !marks::has_own_cordon(&node) => {
                write(|node| marks::swap(node, Mark::Cordon)).await?;
                tracing::debug!(node = name, "cordoned a held Node, to let a daemon in");
            }
            HoldEdit::Taint { late_daemons } if marks::has_own_cordon(&node) => {
                write(|node| marks::swap(node, Mark::Taint)).await?;
                tracing::debug!(node = name, "swapped a hold's cordon for its taint");
                late_daemons.iter().for_each(|daemon| self.report_late(&node, daemon));
            }
            HoldEdit::Lift(skip_reason) => {
                write(marks::lift).await?;
                tracing::info!(node = name, cause = %skip_reason, "lifted a hold");
                services.metrics.holds_lifted.with_label_values(&[skip_reason.reason()]).inc();
            }
            // The edit has been made since the last review.
            HoldEdit::Cordon | HoldEdit::Taint { .. } => {}
        }
        Ok(())
    }

    fn report_late(&self, node: &Node, daemon: &Text) {
        tracing::warn!(node = node.name(), %daemon, "a DaemonSet got no pod on a new Node in time");
        if let Some(pool) = self.services.state.lock().pools.get(node.pool()) {
            let message =
                format!("the pods of a new node waited for DaemonSet {daemon}, which got no pod there in time");
            self.services.events.publish(pool.event(EventType::Warning, "DaemonLate", message));
        }
    }
}
