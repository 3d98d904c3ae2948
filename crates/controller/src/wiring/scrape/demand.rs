//! The room of buffers, and how far requests have come.

use std::collections::BTreeMap;

use tenon_api::RequestPhase;
use tenon_api::names::request::FAILED;
use tenon_model::DemandKind;

use crate::metrics::page::{LabelText, Page};
use crate::state::State;

const BUFFER_PODS: &str = "tenon_capacity_buffer_pods";
const REQUESTS: &str = "tenon_provisioning_requests";

pub(super) fn write(page: &mut Page, state: &State) {
    page.begin(
        BUFFER_PODS,
        "gauge",
        "The pods that a CapacityBuffer wants room for, has room for, or has ready room for.",
    );
    for (id, outcome) in state.outcomes.0.iter().filter(|(id, _)| id.kind == DemandKind::Buffer) {
        let labels = LabelText::default().with("namespace", &id.namespace).with("name", &id.name);
        for (name, count) in [("wanted", outcome.demand.count()), ("placed", outcome.placed), ("ready", outcome.ready)]
        {
            page.series(BUFFER_PODS, &labels.clone().with("state", name), count.into());
        }
    }

    // Requests come and go with jobs, so they are counted and not named.
    let mut counts = BTreeMap::<_, u32>::new();
    for (request, class) in state.index.requests().iter().filter_map(|it| Some((it, it.class()?))) {
        let has_room =
            state.outcomes.of(DemandKind::Request, &request.metadata).is_some_and(|it| it.shortfall.is_none());
        let name = match request.phase() {
            RequestPhase::Waiting if has_room => "starting",
            RequestPhase::Waiting => "waiting",
            RequestPhase::Booked => "booked",
            RequestPhase::Over if request.is(FAILED) => "failed",
            RequestPhase::Over => "ended",
        };
        *counts.entry((class, name)).or_default() += 1;
    }
    page.begin(REQUESTS, "gauge", "ProvisioningRequests, by class and by how far they have come.");
    for ((class, name), count) in counts {
        page.series(REQUESTS, &LabelText::default().with("class", class.as_str()).with("state", name), count.into());
    }
}
