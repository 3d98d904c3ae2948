//! Feeds the state from the API server.

use std::collections::BTreeSet;
use std::sync::Mutex;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, ResourceQuota, Service,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use tenon_api::{
    CapacityBuffer, CapacityQuota, Commitment, NodeClaim, NodeOverlay, NodePool, OptionalKind, ProvisioningRequest,
    UncheckedNodePool,
};
use tenon_cluster::{Indexed, Kept};
use tenon_model::DemandFault;
use tenon_runtime::{Access, Change, Store, Watched, lock, watch, watch_optional};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::services::Services;
use crate::settings::Settings;
use crate::state::{self, State, WrittenKind};

/// Pools, claims and Nodes.
const WRITTEN_KINDS: usize = 3;

#[derive(Default)]
pub(super) struct Watches {
    /// Cancelled when this replica begins to lead.
    elected: CancellationToken,
    /// The written kinds that have been listed since then.
    relisted: Mutex<BTreeSet<String>>,
    /// Notified whenever a kind has been listed.
    listed: Notify,
    /// Cancelled once a buffer or a request has asked for room.
    demand_seen: CancellationToken,
    /// Cancelled once both kinds have been listed.
    demand_listed: CancellationToken,
}

struct Feed {
    kind: String,
    follow: for<'a> fn(&'a Watches, &'a Services) -> LocalBoxFuture<'a, ()>,
}

fn feeds(settings: &Settings) -> Vec<Feed> {
    let mut feeds = vec![
        pools(),
        written::<NodeClaim>(),
        written::<Node>(),
        indexed::<Pod>(),
        indexed::<Namespace>(),
        indexed::<DaemonSet>(),
        indexed::<ReplicaSet>(),
        indexed::<StatefulSet>(),
        indexed::<PersistentVolume>(),
        indexed::<PersistentVolumeClaim>(),
        indexed::<StorageClass>(),
        indexed::<CSIDriver>(),
        indexed::<CSINode>(),
        indexed::<CSIStorageCapacity>(),
        indexed::<VolumeAttachment>(),
        indexed::<PodDisruptionBudget>(),
        optional::<NodeOverlay>(),
        optional::<Commitment>(),
        optional::<CapacityQuota>(),
        for_demand::<PodTemplate>(),
        for_demand::<LimitRange>(),
        for_demand::<PriorityClass>(),
        for_demand::<RuntimeClass>(),
    ];
    feeds.extend(settings.serves_requests.then(optional::<ProvisioningRequest>));
    if settings.serves_buffers {
        feeds.extend([optional::<CapacityBuffer>(), for_demand::<ResourceQuota>(), for_demand::<Deployment>()]);
    }
    feeds.extend((!settings.default_spreads.is_empty()).then(indexed::<Service>));
    if settings.plans_devices {
        feeds.extend([
            of_devices::<DeviceClass>(),
            of_devices::<ResourceClaim>(),
            of_devices::<ResourceClaimTemplate>(),
            of_devices::<ResourceSlice>(),
        ]);
    }
    feeds
}

pub(super) fn kinds(settings: &Settings) -> BTreeSet<String> {
    feeds(settings).into_iter().map(|feed| feed.kind).collect()
}

fn indexed<K: Watched + Indexed>() -> Feed {
    let kind = K::kind(&()).into_owned();
    Feed { kind, follow: |watches, services| watches.feed(services, into_index::<K>).boxed_local() }
}

fn optional<K: Kept>() -> Feed {
    Feed { kind: K::KIND.into(), follow: |watches, services| watches.feed_optional::<K>(services).boxed_local() }
}

fn of_devices<K: Watched + Indexed + k8s_openapi::Resource>() -> Feed {
    Feed { kind: K::KIND.into(), follow: |watches, services| watches.feed_devices::<K>(services).boxed_local() }
}

fn for_demand<K: Watched + Indexed + k8s_openapi::Resource>() -> Feed {
    let kind = <K as k8s_openapi::Resource>::KIND.into();
    Feed { kind, follow: |watches, services| watches.feed_for_demand::<K>(services).boxed_local() }
}

fn written<K: WrittenKind>() -> Feed {
    Feed {
        kind: K::kind(&()).into_owned(),
        follow: |watches, services| watches.feed_store(services, into_store::<K>).boxed_local(),
    }
}

fn pools() -> Feed {
    Feed { follow: |watches, services| watches.feed_store(services, into_pools).boxed_local(), ..written::<NodePool>() }
}

impl Watches {
    /// Never returns.
    pub(super) async fn follow(&self, services: &Services) {
        feeds(&services.settings)
            .iter()
            .map(|feed| (feed.follow)(self, services))
            .collect::<FuturesUnordered<_>>()
            .collect::<()>()
            .await;
    }

    pub(super) async fn until_synced(&self, services: &Services) {
        while !services.state.is_synced() {
            self.listed.notified().await;
        }
    }

    /// A standby's watch may be behind the last leader's writes, so a new leader lists the kinds that it writes once
    /// more. Returns once the state has them.
    pub(super) async fn relist(&self, services: &Services) {
        self.elected.cancel();
        while !services.state.is_synced() || lock(&self.relisted).len() < WRITTEN_KINDS {
            self.listed.notified().await;
        }
    }

    async fn feed_store<K: Watched>(&self, services: &Services, into_store: fn(&mut State, Change<K>)) {
        self.elected.run_until_cancelled(self.feed(services, into_store)).await;
        let take = |state: &mut State, change: Change<K>| {
            if matches!(change, Change::ListEnded) {
                lock(&self.relisted).insert(K::kind(&()).into_owned());
            }
            into_store(state, change);
        };
        self.feed(services, take).await;
    }

    async fn feed<K: Watched>(&self, services: &Services, take: impl Fn(&mut State, Change<K>)) {
        watch(services.writer.client(), |change| self.note(services, change, &take)).await;
    }

    async fn feed_optional<K: Kept>(&self, services: &Services) {
        let on_access = |access| {
            services.state.lock().set_access::<K>(access);
            // With nothing to list, the kind holds up no loop. The index knows what a forbidden kind means for each.
            if !matches!(access, Access::Served(_)) {
                self.note_nothing_to_list::<K>(services);
                self.note_demand(services);
            }
        };
        let on_change = |change| {
            self.note(services, change, into_optional::<K>);
            self.note_demand(services);
        };
        watch_optional(services.writer.client(), K::VERSIONS, on_access, on_change).await;
    }

    /// While such a kind cannot be read, pods with resource claims are ignored, and all else goes on.
    async fn feed_devices<K: Watched + Indexed + k8s_openapi::Resource>(&self, services: &Services) {
        let mut last = None;
        let on_access = |access| {
            if last.replace(access) != Some(access) && !matches!(access, Access::Served(_)) {
                tracing::warn!(
                    kind = K::KIND,
                    ?access,
                    "cannot list a kind, so pods with resource claims get no nodes"
                );
                services.state.lock().index.set_device_kind_listed(K::KIND, false);
            }
            if !matches!(access, Access::Served(_)) {
                self.note_nothing_to_list::<K>(services);
            }
        };
        let take = |state: &mut State, change: Change<K>| {
            let is_whole = matches!(change, Change::ListEnded);
            into_index(state, change);
            if is_whole {
                state.index.set_device_kind_listed(K::KIND, true);
            }
        };
        watch_optional(services.writer.client(), &["v1"], on_access, |change| self.note(services, change, take)).await;
    }

    /// For a kind that only buffers and requests need. It costs a cluster without those nothing, not even a right.
    async fn feed_for_demand<K: Watched + Indexed + k8s_openapi::Resource>(&self, services: &Services) {
        let (kind, version) = (<K as k8s_openapi::Resource>::KIND, <K as k8s_openapi::Resource>::VERSION);
        services.state.lock().index.set_missing(kind, Some(DemandFault::Unlisted(kind)));
        // Objects that are there from the start have nodes, which no move may take for empty meanwhile.
        self.demand_seen.run_until_cancelled(self.demand_listed.cancelled()).await;
        if !self.demand_seen.is_cancelled() {
            self.note_nothing_to_list::<K>(services);
            self.demand_seen.cancelled().await;
        }
        let on_access = |access| {
            if !matches!(access, Access::Served(_)) {
                let why = (access == Access::Forbidden).then_some(DemandFault::Forbidden(kind));
                services.state.lock().index.set_missing(kind, why);
                self.note_nothing_to_list::<K>(services);
            }
        };
        let take = |state: &mut State, change: Change<K>| {
            if matches!(change, Change::ListEnded) {
                state.index.set_missing(kind, None);
            }
            into_index(state, change);
        };
        watch_optional(services.writer.client(), &[version], on_access, |change| self.note(services, change, take))
            .await;
    }

    /// Counts a kind as listed and watched.
    fn note_nothing_to_list<K: Watched>(&self, services: &Services) {
        for change in [Change::<K>::ListEnded, Change::Established] {
            self.note(services, change, |_, _| {});
        }
    }

    fn note_demand(&self, services: &Services) {
        let state = services.state.lock();
        if !self.demand_seen.is_cancelled() && state.index.has_demand() {
            self.demand_seen.cancel();
        }
        if !state.watches.unlisted().any(|kind| [CapacityBuffer::KIND, ProvisioningRequest::KIND].contains(&kind)) {
            self.demand_listed.cancel();
        }
    }

    fn note<K: Watched>(&self, services: &Services, change: Change<K>, take: impl Fn(&mut State, Change<K>)) {
        let (state, now) = (&mut *services.state.lock(), services.clock.now());
        if matches!(change, Change::ListEnded) {
            self.listed.notify_one();
        }
        state.changes.watch_established |= state.watches.note(&K::kind(&()), &change, now);
        state.index.set_time(now);
        take(state, change);
    }
}

/// A kind that was forbidden stays so until it has been listed, since the index is not whole before that.
fn into_optional<K: Kept>(state: &mut State, change: Change<K>) {
    let is_whole = matches!(change, Change::ListEnded);
    into_index(state, change);
    if is_whole {
        state.index.set_forbidden::<K>(false);
    }
}

fn into_index<K: Watched + Indexed>(state: &mut State, change: Change<K>) {
    let index = &mut state.index;
    match change {
        Change::ListStarted => index.start_list::<K>(),
        Change::Applied(object) => state::index(index, &object),
        Change::Unreadable(object) => index.unreadable::<K>(&object.metadata, &object.cause),
        Change::Deleted(metadata) => index.delete::<K>(&metadata),
        Change::ListEnded => index.end_list::<K>(),
        Change::Established | Change::Failed(_) => {}
    }
}

/// The store decides what is news and what has vanished, since it also knows of the controller's own writes.
fn into_store<K: WrittenKind>(state: &mut State, change: Change<K>) {
    match change {
        Change::ListStarted => K::store(state).list_started(),
        Change::Applied(object) => state.offer(object, Store::observed),
        // The last version that could be read stands, and cannot be written over, as its resource version is old.
        Change::Unreadable(object) => K::store(state).still_there(object.metadata.name.as_deref().unwrap_or_default()),
        Change::Deleted(metadata) => {
            if let Some(object) = K::store(state).deleted(&metadata) {
                state.removed(&*object);
            }
        }
        Change::ListEnded => K::store(state).list_ended().iter().for_each(|object| state.removed(&**object)),
        Change::Established | Change::Failed(_) => {}
    }
}

/// A pool that Tenon cannot read whole counts as missing, since the part that it can read might launch the wrong nodes.
fn into_pools(state: &mut State, change: Change<UncheckedNodePool>) {
    let change = match change {
        Change::Applied(unchecked) => state.check_pool(unchecked),
        Change::Deleted(metadata) => {
            state.unusable_pools.remove(metadata.name.as_deref().unwrap_or_default());
            Change::Deleted(metadata)
        }
        Change::ListStarted => {
            state.unusable_pools.clear();
            Change::ListStarted
        }
        Change::Unreadable(object) => Change::Unreadable(object),
        Change::ListEnded => Change::ListEnded,
        Change::Established | Change::Failed(_) => return,
    };
    into_store(state, change);
}
