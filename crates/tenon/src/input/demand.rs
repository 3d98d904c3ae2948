//! Turns the input's CapacityBuffers on, tells of the buffers and requests that have no effect, and finds the room of the
//! others.

use std::collections::BTreeMap;

use tenon_api::RequestPhase;
use tenon_cluster::{Cluster, Kept, Objects};
use tenon_manifests::{Manifests, NotCounted};
use tenon_model::{Settings, Snapshot};
use tenon_scheduler::{Progress, Scheduler};

pub(super) fn apply_buffers(manifests: &mut Manifests, is_gate_on: bool) {
    let Manifests { cluster, not_counted, .. } = manifests;
    if is_gate_on {
        cluster.enable_buffers();
    }
    not_counted
        .extend(left_out(cluster.buffers(), |_| (!is_gate_on).then_some("the feature gate CapacityBuffer is off")));
}

pub(super) fn apply_requests(manifests: &mut Manifests, are_served: bool) {
    let Manifests { cluster, not_counted, .. } = manifests;
    if !are_served {
        cluster.ignore_requests();
    }
    not_counted.extend(left_out(cluster.requests(), |request| match request.class() {
        _ if request.phase() == RequestPhase::Over => None,
        None => Some("it is for another controller"),
        Some(_) => (!are_served).then_some("--ignore-provisioning-requests is set"),
    }));
}

fn left_out<K: Kept>(
    objects: &Objects<K>,
    why: impl Fn(&K) -> Option<&'static str>,
) -> impl Iterator<Item = NotCounted> {
    let ignored = objects.iter().filter_map(move |object| Some((object.meta(), why(object)?)));
    let unreadable = objects.unreadable().map(|(_, it)| (&it.metadata, "its spec is missing or cannot be read"));
    ignored.chain(unreadable).map(|(metadata, reason)| NotCounted {
        kind: K::KIND.into(),
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone().unwrap_or_default(),
        reason: reason.into(),
    })
}

/// Moves are judged by the places of the last plan, as in a controller. The next snapshot has them.
pub(super) fn keep_places(cluster: &mut Cluster, snapshot: &Snapshot, settings: Settings) {
    let plan = Scheduler::new(settings).plan_with_demand(snapshot, &Progress::default());
    cluster.keep_places(snapshot, &plan, &BTreeMap::new());
}
