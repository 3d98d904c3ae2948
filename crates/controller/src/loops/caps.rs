//! Counts what is used of each cap, for the metrics and for the status of each CapacityQuota.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tenon_api::{Amount, CapacityQuota, CapacityQuotaStatus, QuotaUsage};
use tenon_cluster::Unreadable;
use tenon_model::{Limit, Measure, Quantity, Scope, Text};
use tenon_runtime::conditions::{self, ConditionEditor, ConditionStatus};
use tenon_runtime::{Queue, Requeue, lock};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::{self, Error};
use crate::objects::ObjectExt;
use crate::services::Services;

const RECONCILED: &str = "Reconciled";
const SUCCEEDED: &str = "ReconciliationSucceeded";
const FAILED: &str = "ReconciliationFailed";

pub(crate) struct Caps<'a> {
    services: &'a Services,
    /// One snapshot counts all caps, so there is one key.
    queue: Queue<&'static str>,
    /// The resource version of each unreadable quota that has been told so. Its status cannot be read either.
    told: Mutex<BTreeMap<Text, Option<String>>>,
}

impl<'a> Caps<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "caps", 1, RETRY), told: Mutex::default() }
    }

    pub(crate) fn wake_after(&self, wait: Duration) {
        self.queue.add_after("caps", wait);
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, async |_| self.reconcile().await.map(|()| Requeue::Never)).await;
    }

    async fn reconcile(&self) -> Result<(), Error> {
        let (services, now) = (self.services, self.services.clock.now());
        let (usage, quotas, unreadable) = {
            let state = &mut *services.state.lock();
            let cluster = state.index.snapshot(now, |class| services.cloud.catalog(class));
            state.cap_usage =
                cluster.caps.iter().map(|cap| (cap.clone(), cluster.usage.against(&cap.id, &[]))).collect();
            let quotas = state.index.quotas();
            let unreadable: Vec<_> = quotas.unreadable().map(|(name, it)| (name.clone(), it.clone())).collect();
            (state.cap_usage.clone(), Vec::from_iter(quotas.iter().cloned()), unreadable)
        };
        let mut outcomes = Vec::new();
        for quota in &quotas {
            outcomes.push(services.writer.edit_status(&**quota, |status| report(quota, &usage, now, status)).await);
        }
        lock(&self.told).retain(|name, _| unreadable.iter().any(|(other, _)| other == name));
        for (name, quota) in &unreadable {
            outcomes.push(self.report_unreadable(name, quota).await);
        }
        error::all(outcomes)
    }

    /// The patch is the same each time, so its repeat for the version that it has made changes nothing.
    async fn report_unreadable(&self, name: &Text, Unreadable { metadata, cause }: &Unreadable) -> Result<(), Error> {
        if lock(&self.told).get(name) == Some(&metadata.resource_version) {
            return Ok(());
        }
        let (mut conditions, generation) = (Vec::new(), metadata.generation);
        let now = metadata.creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
        ConditionEditor { conditions: &mut conditions, generation, now }.set(RECONCILED, failed(cause));
        let status = json!({"conditions": conditions, "observedGeneration": generation, "used": null});
        self.services.writer.patch_status::<CapacityQuota>(metadata, status).await?;
        lock(&self.told).insert(name.clone(), metadata.resource_version.clone());
        Ok(())
    }
}

fn failed(cause: impl std::fmt::Display) -> ConditionStatus {
    ConditionStatus::no(FAILED, format!("no node that it may select is launched until this is mended: {cause}"))
}

/// Cluster Autoscaler may write the same status in other words. What means the same is left as it is, or each would
/// answer the other's write for ever.
fn report(quota: &CapacityQuota, usage: &[(Arc<Limit>, Quantity)], now: Timestamp, status: &mut CapacityQuotaStatus) {
    let (generation, known) = (quota.metadata.generation, status.used.take().unwrap_or_default().resources);
    let is_as_known = status.observed_generation == generation && conditions::is_true(&status.conditions, RECONCILED);
    status.observed_generation = generation;
    let mut editor = ConditionEditor { conditions: &mut status.conditions, generation, now };
    match quota.caps() {
        Err(cause) => return editor.set(RECONCILED, failed(cause)),
        Ok(_) if is_as_known => {}
        Ok(_) => editor.set_true(RECONCILED, SUCCEEDED, ""),
    }
    let scope = Scope::Quota(quota.name().into());
    let own = usage.iter().filter(|(cap, _)| cap.id.scope == scope && cap.id.measure != Measure::Dollars);
    let entry = |(cap, used): &(Arc<Limit>, Quantity)| {
        let name = cap.id.measure.name();
        let same = known.get(name).filter(|known| known.quantity() == Ok(*used));
        (name.to_owned(), same.cloned().unwrap_or_else(|| Amount::from(*used)))
    };
    status.used = Some(QuotaUsage { resources: own.map(entry).collect() });
}
