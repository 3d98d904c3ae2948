//! Says on each NodeOverlay whether it is applied. The index applies them, whatever their statuses say.

use futures::future::join_all;
use tenon_api::names::condition::VALIDATION_SUCCEEDED;
use tenon_api::{NodeOverlay, NodeOverlayStatus};
use tenon_cloudprovider::NodeClassState;
use tenon_cluster::IgnoredOverlay;
use tenon_runtime::conditions::{self, ConditionEditor, ConditionStatus};
use tenon_runtime::{Queue, Requeue};
use tokio_util::sync::CancellationToken;

use super::queues::{RETRY, queue};
use crate::error::{self, Error};
use crate::services::Services;
use crate::state::State;

/// Any overlay may conflict with any other, so they share one key.
const ALL: &str = "NodeOverlays";
const CONFLICT: &str = "Conflict";

pub(crate) struct Overlays<'a> {
    services: &'a Services,
    queue: Queue<&'static str>,
}

impl<'a> Overlays<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self { services, queue: queue(services, "nodeoverlay", 1, RETRY) }
    }

    pub(crate) fn wake(&self, state: &State) {
        if !state.index.overlays().is_empty() {
            self.queue.add(ALL);
        }
    }

    pub(crate) async fn run(&self, stop: &CancellationToken) {
        self.wake(&self.services.state.lock());
        self.queue.run(stop, |_| reconcile(self.services)).await;
    }
}

async fn reconcile(services: &Services) -> Result<Requeue, Error> {
    let (verdicts, lacks_a_catalog) = {
        let (state, cloud) = (&mut *services.state.lock(), &services.cloud);
        state.index.update_overlays(|class| cloud.catalog(class));
        let verdicts = state.index.overlays().iter().map(|it| (it.clone(), state.index.why_ignored(it)));
        let mut classes = state.pools.iter().map(|pool| &pool.spec.template.spec.node_class_ref);
        let is_unknown = |class| cloud.serves(class) && matches!(cloud.node_class(class), NodeClassState::Unknown);
        (verdicts.collect::<Vec<_>>(), classes.any(is_unknown))
    };
    // After a start, a conflict may only seem to be over, since its pool has no catalog yet.
    let due =
        verdicts.iter().filter(|(overlay, ignored)| ignored.is_some() || !lacks_a_catalog || !has_conflict(overlay));
    let writes = due.map(|(overlay, ignored)| report(services, overlay, ignored.as_ref()));
    error::all(join_all(writes).await).map(|()| Requeue::Never)
}

fn has_conflict(overlay: &NodeOverlay) -> bool {
    let stated = overlay.status.as_ref().and_then(|status| conditions::find(&status.conditions, VALIDATION_SUCCEEDED));
    stated.is_some_and(|it| it.reason == CONFLICT && it.observed_generation == overlay.metadata.generation)
}

async fn report(services: &Services, overlay: &NodeOverlay, ignored: Option<&IgnoredOverlay>) -> Result<(), Error> {
    let verdict = ignored.map_or(ConditionStatus::True, |ignored| {
        let reason = match ignored {
            IgnoredOverlay::GateOff => "FeatureGateOff",
            IgnoredOverlay::Invalid(_) => "RuntimeValidation",
            IgnoredOverlay::Conflict(_) => CONFLICT,
        };
        ConditionStatus::no(reason, ignored.to_string())
    });
    let change = |status: &mut NodeOverlayStatus| {
        let (generation, now) = (overlay.metadata.generation, services.clock.now());
        let mut editor = ConditionEditor { conditions: &mut status.conditions, generation, now };
        editor.set(VALIDATION_SUCCEEDED, verdict);
        editor.summarize(&[VALIDATION_SUCCEEDED]);
    };
    services.writer.edit_status(overlay, change).await
}
