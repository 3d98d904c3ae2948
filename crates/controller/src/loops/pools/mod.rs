//! Keeps each NodePool's status: whether it can launch nodes, and what it has.

mod restamp;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tenon_api::names::condition::{NODE_CLASS_READY, NODE_REGISTRATION_HEALTHY, VALIDATION_SUCCEEDED};
use tenon_api::{Invalid, NodePool, resource_list};
use tenon_cloudprovider::NodeClassState;
use tenon_model::disruption::DisruptionReason;
use tenon_model::{Amount, Quantity, UsageKind, keys};
use tenon_runtime::conditions::{self, ConditionEditor, ConditionStatus};
use tenon_runtime::{Queue, Requeue};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::Error;
use crate::hashes;
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::Subresource;
use crate::state::halts::{Halts, halt_condition};

/// The provider answers from memory.
const CLASS_POLL: Duration = Duration::from_secs(1);

pub(crate) struct Pools<'a> {
    services: &'a Services,
    /// Pools, by name.
    queue: Queue<String>,
}

impl<'a> Pools<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "nodepool", 4, RETRY) }
    }

    pub(crate) fn wake_after(&self, pool: &str, wait: Duration) {
        self.queue.add_after(pool.into(), wait);
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        let reconciler = self.queue.run(stop, |name| reconcile(self.services, name));
        tokio::join!(reconciler, stop.run_until_cancelled(self.follow_classes()));
    }

    /// Says in the state when a pool's template or its NodeClass has changed. The provider has no watch to offer.
    async fn follow_classes(&self) {
        let (services, mut known) = (self.services, BTreeMap::new());
        loop {
            let pools: Vec<_> =
                services.state.lock().pools.iter().filter(|pool| is_served(services, pool)).cloned().collect();
            let mut before = std::mem::take(&mut known);
            for pool in pools {
                let class = services.cloud.node_class(&pool.spec.template.spec.node_class_ref);
                let images = services.cloud.images(&pool.spec.template.spec.node_class_ref);
                let version = (pool.metadata.generation, hashes::is_ours(&*pool), images);
                let (was_same, last_version) =
                    before.remove(pool.name()).map(|(before, version)| (is_same(&before, &class), version)).unzip();
                if was_same != Some(true) || last_version.as_ref() != Some(&version) {
                    services.state.lock().changes.templates.insert(pool.name().into());
                }
                if was_same != Some(true) {
                    self.queue.add(pool.name().into());
                }
                services.state.lock().changes.catalog |= was_same == Some(false);
                known.insert(pool.name().to_owned(), (class, version));
            }
            sleep(CLASS_POLL).await;
        }
    }
}

fn is_same(a: &NodeClassState, b: &NodeClassState) -> bool {
    match (a, b) {
        (NodeClassState::Ready { catalog: a, generation: m }, NodeClassState::Ready { catalog: b, generation: n }) => {
            Arc::ptr_eq(a, b) && m == n
        }
        _ => readiness(a) == readiness(b),
    }
}

fn is_served(services: &Services, pool: &NodePool) -> bool {
    services.cloud.serves(&pool.spec.template.spec.node_class_ref)
}

async fn reconcile(services: &Services, name: String) -> Result<Requeue, Error> {
    let pool = services.state.lock().pools.get(&name).cloned();
    let Some(pool) = pool.filter(|pool| is_served(services, pool)) else {
        services.state.lock().registrations.forget(&name);
        return report_unusable(services, &name).await.map(|()| Requeue::Never);
    };
    let reported = services.writer.edit(&*pool, Subresource::Status, |pool| report(services, pool)).await;
    restamp::reconcile(services, &pool).await?;
    reported.map(|_| Requeue::Never)
}

/// Says on a pool that Tenon cannot read whole which of its fields are the cause.
async fn report_unusable(services: &Services, name: &str) -> Result<(), Error> {
    let Some((pool, invalid)) = services.state.lock().unusable_pools.get(name).cloned() else { return Ok(()) };
    if !pool.node_class_ref().is_some_and(|class| services.cloud.serves(&class)) {
        return Ok(());
    }
    let before = pool.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let (mut conditions, generation) = (before.to_vec(), pool.metadata.generation);
    let mut editor = ConditionEditor { conditions: &mut conditions, generation, now: services.clock.now() };
    editor.set(VALIDATION_SUCCEEDED, validation_failed(&invalid));
    editor.summarize(&[VALIDATION_SUCCEEDED]);
    if conditions == before { Ok(()) } else { services.writer.set_unusable(&pool, &conditions).await }
}

fn validation_failed(invalid: &Invalid) -> ConditionStatus {
    ConditionStatus::no("NodePoolValidationFailed", invalid.to_string())
}

fn report(services: &Services, pool: &mut NodePool) {
    let (name, generation) = (pool.name().to_owned(), pool.metadata.generation);
    let class = services.cloud.node_class(&pool.spec.template.spec.node_class_ref);
    let valid = pool.validate().map_or_else(|invalid| validation_failed(&invalid), |()| ConditionStatus::True);
    let counted = [UsageKind::Staying, UsageKind::Launching, UsageKind::InMove];
    let Amount { mut capacity, nodes } = services.state.lock().index.pool_usage(&name).total(&counted);

    // The usual resources are listed even at zero, so that a query for one always finds it.
    let status = pool.status.get_or_insert_default();
    status.nodes = nodes.try_into().unwrap_or(i64::MAX);
    for resource in [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE] {
        capacity.set(resource, capacity.get(resource));
    }
    capacity.set(keys::NODES, Quantity::from_units(status.nodes));
    status.resources = resource_list(&capacity);

    // What became of earlier claims says nothing of a pool or a NodeClass that has been edited since.
    let judged = conditions::find(&status.conditions, NODE_REGISTRATION_HEALTHY);
    let mut is_edited = judged.is_none_or(|judged| judged.observed_generation != generation);
    if let NodeClassState::Ready { generation, .. } = class {
        is_edited |= std::mem::replace(&mut status.node_class_observed_generation, generation) != generation;
    }
    let mut editor = ConditionEditor { conditions: &mut status.conditions, generation, now: services.clock.now() };
    editor.set(VALIDATION_SUCCEEDED, valid);
    editor.set(NODE_CLASS_READY, readiness(&class));
    services.state.lock().halts.iter().for_each(|halts| report_halts(halts, &name, &mut editor));
    let registrations = &mut services.state.lock().registrations;
    if is_edited {
        registrations.forget(&name);
        let message = "no node has registered or timed out since the pool or its NodeClass changed";
        editor.set(NODE_REGISTRATION_HEALTHY, ConditionStatus::unknown("AwaitingReconciliation", message));
    } else if let Some(condition_status) = registrations.health(&name) {
        editor.set(NODE_REGISTRATION_HEALTHY, condition_status);
    }
    editor.summarize(&[VALIDATION_SUCCEEDED, NODE_CLASS_READY]);
}

/// A pool has such a condition only while it is halted.
fn report_halts(halts: &Halts, pool: &str, editor: &mut ConditionEditor<'_>) {
    for reason in DisruptionReason::ALL {
        let kind = halt_condition(reason);
        match halts.get(pool).and_then(|halts| halts.get(&reason)) {
            Some(cause) => editor.set_true(&kind, "Halted", cause),
            None => editor.conditions.retain(|condition| condition.type_ != kind),
        }
    }
}

fn readiness(class: &NodeClassState) -> ConditionStatus {
    match class {
        NodeClassState::Ready { .. } => ConditionStatus::True,
        NodeClassState::NotReady { reason, message } => ConditionStatus::no(reason, message),
        NodeClassState::Unknown => {
            ConditionStatus::no("NodeClassReadinessUnknown", "the NodeClass has not been resolved yet")
        }
    }
}
