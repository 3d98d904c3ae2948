//! Makes the records of the history from claims. Log lines and Events take their sentences from these.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_api::names::condition::LAUNCHED;
use tenon_history::{Action, Instance, Record, Workloads};
use tenon_model::keys;
use tenon_runtime::{conditions, printable};
use xxhash_rust::xxh3::xxh3_64;

use crate::drafts::purpose::Purpose;
use crate::objects::{ClaimExt, ObjectExt};
use crate::services::Services;
use crate::state::State;
use crate::state::move_state::MoveState;
use crate::state::removal::Removal;

const MOST_REASON_BYTES: usize = 1024;
const REMOVING: &str = "being removed ";

/// What the IDs of one node's records share. A name may be used again, so it comes from a UID or a provider ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) fn new(text: &str) -> Self {
        Self(xxh3_64(text.as_bytes()))
    }

    pub(crate) fn of_claim(claim: &NodeClaim) -> Self {
        Self::new(claim.metadata.uid.as_deref().unwrap_or(claim.name()))
    }

    pub(crate) fn of_record(record: &Record) -> Option<Self> {
        u64::from_str_radix(record.id.split_once('-')?.1, 16).ok().map(Self)
    }

    pub(crate) fn id(self, kind: &str) -> String {
        format!("{kind}-{:016x}", self.0)
    }
}

pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

pub(crate) fn record(id: String, time: Timestamp, action: Action, cause: &str, reason: &str) -> Record {
    let (time, reason) = (whole_seconds(time), printable(reason, MOST_REASON_BYTES));
    Record { id, time, action, cause: cause.into(), reason, ..Record::default() }
}

fn stated(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

pub(crate) fn instance(services: &Services, state: &State, claim: &NodeClaim) -> Instance {
    Instance {
        node: state.node_name_of(claim),
        node_claim: Some(claim.name_any()),
        node_pool: stated(claim.pool()),
        provider_id: claim.provider_id().map(str::to_owned),
        instance_type: stated(claim.label(keys::INSTANCE_TYPE)),
        capacity_type: stated(claim.label(keys::CAPACITY_TYPE)),
        zone: stated(claim.label(keys::ZONE)),
        price_per_hour: services.price(state, claim).map(|price| price.list.dollars()),
    }
}

pub(crate) fn launch(claim: &NodeClaim, instance: Instance) -> Record {
    let launched = conditions::find(claim.conditions(), LAUNCHED).filter(|launched| launched.status == "True");
    let (time, purpose) = (launched.map_or(claim.created_at(), |it| it.last_transition_time.0), Purpose::of(claim));
    let reason = format!("launched {}: {}", purpose.describe(claim), instance.describe());
    let launch = record(Key::of_claim(claim).id("launch"), time, Action::Launched, &purpose.cause, &reason);
    Record { instance, move_id: purpose.move_id, workloads: purpose.workloads, ..launch }
}

pub(crate) fn not_launched(claim: &NodeClaim, instance: Instance, removal: &Removal, now: Timestamp) -> Record {
    let purpose = Purpose::of(claim);
    let reason = format!("not launched {}, {}", purpose.describe(claim), removal.why);
    let failure = record(Key::of_claim(claim).id("removal"), now, Action::NotLaunched, &removal.cause, &reason);
    Record { instance, move_id: purpose.move_id, workloads: purpose.workloads, ..failure }
}

/// For a node whose instance still runs. Its time is that of the deletion.
pub(crate) fn removing(key: Key, instance: Instance, removal: &Removal, workloads: Workloads) -> Record {
    let reason = format!("{REMOVING}{}", removal.why);
    let begun = record(key.id("removal"), removal.at, Action::Removing, &removal.cause, &reason);
    Record { instance, move_id: removal.move_id.clone(), deleted_at: Some(begun.time), workloads, ..begun }
}

/// What a record of [`removing`] was made from.
pub(crate) fn removal_in(record: &Record) -> Option<Removal> {
    let why = record.reason.strip_prefix(REMOVING)?.into();
    Some(Removal { cause: record.cause.clone(), why, move_id: record.move_id.clone(), at: record.deleted_at? })
}

/// The last version of a record of [`removing`].
pub(crate) fn removed(begun: Record, now: Timestamp) -> Record {
    let why = begun.reason.strip_prefix(REMOVING).unwrap_or(&begun.reason);
    let reason = format!("removed {why}; it was {}", begun.instance.describe());
    Record { time: whole_seconds(now), action: Action::Removed, reason, ..begun }
}

/// For an instance that has no claim.
pub(crate) fn orphan(provider_id: &str, node: Option<&Node>, now: Timestamp) -> Record {
    let instance = Instance {
        node: node.map(ResourceExt::name_any),
        node_pool: node.and_then(|node| stated(node.pool())),
        provider_id: Some(provider_id.into()),
        capacity_type: node.and_then(|node| stated(node.label(keys::CAPACITY_TYPE))),
        zone: node.and_then(|node| stated(node.label(keys::ZONE))),
        ..Instance::default()
    };
    removed(removing(Key::new(provider_id), instance, &Removal::of_orphan(now), Workloads::new()), now)
}

/// Records that a move is undone, for one of its sources. `reason` is the sentence of its Event.
pub(crate) fn note_undone(services: &Services, moved: &MoveState, claim: &NodeClaim, reason: &str) {
    let (state, id) = (&mut *services.state.lock(), Key::new(&format!("{}/{}", moved.id, claim.name())).id("undo"));
    let undone = record(id, services.clock.now(), Action::MoveUndone, moved.reason.as_str(), reason);
    let (instance, workloads) = (instance(services, state, claim), state.workloads_on([claim.name()]));
    state.note_record(Record { instance, move_id: Some(moved.id.clone()), workloads, ..undone });
}
