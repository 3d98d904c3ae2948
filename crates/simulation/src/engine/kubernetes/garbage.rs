//! Deletes what has lost its owner, and what has lost its Node.

use serde_json::Value;

use crate::engine::object::{Object, items, text};
use crate::engine::store::{Kind, Store};

/// For a NodePool, a NodeClaim or a Node that has changed or gone.
pub(super) fn collect(store: &mut Store, kind: Kind, name: &str) {
    let is_gone = store.get(kind, name).is_none();
    for (owner_kind, owned_kind) in [(Kind::Pool, Kind::Claim), (Kind::Claim, Kind::Node)] {
        let is_lost = |it: &Value| store.get(owner_kind, text(&it["name"])).is_none_or(|own| own.uid() != it["uid"]);
        let is_orphan =
            |it: &Value| items(&it["metadata"]["ownerReferences"]).first().is_some_and(is_lost) && !it.is_deleting();
        // A pool may have been made again under its name.
        let orphans = if kind == owner_kind && (is_gone || kind == Kind::Pool) {
            store.names(owned_kind, is_orphan)
        } else {
            Vec::from_iter((kind == owned_kind && store.get(kind, name).is_some_and(is_orphan)).then(|| name.into()))
        };
        orphans.iter().for_each(|name| _ = store.delete(owned_kind, name, None));
    }
    if kind == Kind::Node && is_gone {
        let pods: Vec<_> = store.pods_on(name).map(|pod| pod.key.clone()).collect();
        pods.iter().for_each(|key| store.remove(Kind::Pod, key));
        store.remove(Kind::CsiNode, name);
        let slices = store.names(Kind::Slice, |slice| slice.node_name() == name);
        slices.iter().for_each(|slice| store.remove(Kind::Slice, slice));
    }
}
