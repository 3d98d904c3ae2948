//! Writes on each Commitment how much of it is used, and whether it counts.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tenon_api::{Commitment, CommitmentStatus, OptionalKind};
use tenon_model::{Price, Snapshot};
use tenon_pricing::bill::{Bill, CommitmentUse, doubts};
use tenon_runtime::conditions::{ConditionEditor, ConditionStatus};
use tenon_runtime::{Queue, Requeue, between};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::{self, Error};
use crate::objects::ObjectExt;
use crate::services::Services;
use crate::state::State;

const READY: &str = "Ready";
const KEY: &str = "commitments";
/// A status follows the nodes this far behind, so that a busy cluster costs two writes a minute for each at most.
const STATUS_DELAY: Duration = Duration::from_secs(30);
const LONGEST_SLEEP: Duration = Duration::from_hours(24);

pub(crate) struct Commitments<'a> {
    services: &'a Services,
    /// Each commitment's use depends on the others, so there is one key.
    queue: Queue<&'static str>,
    /// That of the Commitments in the index, when it was last woken.
    revision: AtomicU64,
}

impl<'a> Commitments<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, KEY, 1, RETRY), revision: AtomicU64::new(0) }
    }

    /// Only a new or edited commitment is looked at without delay. The loop's own write of a status is no such change.
    pub(crate) fn wake(&self, state: &State) {
        let commitments = state.index.commitments();
        if !commitments.is_empty() {
            let is_edited = self.revision.swap(commitments.revision(), Ordering::Relaxed) != commitments.revision();
            self.queue.add_after(KEY, if is_edited { Duration::ZERO } else { STATUS_DELAY });
        }
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.queue.run(stop, |_| self.reconcile()).await;
    }

    async fn reconcile(&self) -> Result<Requeue, Error> {
        let (services, now) = (self.services, self.services.clock.now());
        let (cluster, objects, next_change) = {
            let state = &mut *services.state.lock();
            (
                services.priced_cluster(state, now),
                Vec::from_iter(state.index.commitments().iter().cloned()),
                state.index.commitments().next_change(now),
            )
        };
        let (bill, mut outcomes) = (Bill::of(&cluster), Vec::new());
        for object in &objects {
            let own =
                bill.commitments.iter().find(|it| *it.name == *object.name()).filter(|_| !cluster.pools.is_empty());
            outcomes.push(services.writer.edit_status(&**object, |it| report(object, own, &cluster, now, it)).await);
        }
        error::all(outcomes)?;
        Ok(next_change
            .map_or(Requeue::Never, |time| Requeue::After(between(services.clock.now(), time).min(LONGEST_SLEEP))))
    }
}

fn report(
    object: &Commitment,
    own: Option<&CommitmentUse>,
    cluster: &Snapshot,
    now: Timestamp,
    status: &mut CommitmentStatus,
) {
    let figure = |price: Price| format!("{:.4}", price.dollars());
    status.used_dollars_per_hour = own.map(|it| figure(it.used));
    status.unused_dollars_per_hour = own.map(|it| figure(it.unused));

    let mut editor =
        ConditionEditor { conditions: &mut status.conditions, generation: object.metadata.generation, now };
    let Some(commitment) = cluster.commitments.iter().find(|it| *it.name == *object.name()) else {
        let ended = || ConditionStatus::no("Ended", "it has ended, and covers and costs nothing");
        return editor.set(
            READY,
            object.validate().err().map_or_else(ended, |it| ConditionStatus::no("Invalid", it.to_string())),
        );
    };
    let doubts = doubts(commitment, &cluster.pools);
    let message = doubts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    match doubts.first() {
        _ if own.is_none() => {
            editor.set(READY, ConditionStatus::unknown("NoCatalog", "no NodePool is ready, so no node has a price"))
        }
        Some(doubt) if doubt.is_error() => editor.set(READY, ConditionStatus::no(doubt.reason(), message)),
        doubt => editor.set_true(READY, doubt.map_or(READY, |it| it.reason()), &message),
    }
}
