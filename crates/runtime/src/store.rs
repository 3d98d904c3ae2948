//! The newest known version of each object of one cluster-scoped kind, whether a watch or a write's answer brought it.
//!
//! It relies on the resource versions of one kind being integers that grow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

/// Objects by name. An own write shows at once, and no stale event of the watch undoes it.
#[derive(Debug)]
pub struct Store<K> {
    objects: BTreeMap<String, Arc<K>>,
    /// The watch has shown everything up to this version.
    watched: u128,
    /// The UIDs of objects that a write found gone, and whose end the watch has yet to show.
    gone: BTreeSet<String>,
    listing: Option<Listing>,
}

#[derive(Debug, Default)]
struct Listing {
    /// Not seen since the listing started.
    missing: BTreeSet<String>,
    newest: u128,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), watched: 0, gone: BTreeSet::new(), listing: None }
    }
}

fn version(metadata: &ObjectMeta) -> u128 {
    metadata.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}

impl<K: Resource> Store<K> {
    /// The object with this name.
    pub fn get(&self, name: &str) -> Option<&Arc<K>> {
        self.objects.get(name)
    }

    /// Every object, in name order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    /// Takes an object from the watch, and returns it if it is news.
    pub fn observed(&mut self, object: K) -> Option<Arc<K>> {
        let seen = version(object.meta());
        let newest = self.listing.as_mut().map_or(&mut self.watched, |listing| &mut listing.newest);
        *newest = seen.max(*newest);
        self.still_there(&object.name_any());
        let is_stale = seen != 0 && self.version_of(object.meta()) >= seen;
        (!is_stale).then(|| self.insert(object))?
    }

    /// Takes the answer to a write, and returns it unless something newer is known.
    pub fn written(&mut self, object: K) -> Option<Arc<K>> {
        let written = version(object.meta());
        // An equal version is taken: removing the last finalizer is answered with the version that it was made to.
        let is_stale = match self.objects.get(&object.name_any()) {
            Some(known) => version(known.meta()) > written,
            None => self.watched >= written,
        };
        if is_stale {
            return None;
        }
        if written > self.version_of(object.meta()) {
            self.still_there(&object.name_any());
        }
        self.insert(object)
    }

    /// Takes a deletion from the watch, and returns the object if it was still here.
    pub fn deleted(&mut self, metadata: &ObjectMeta) -> Option<Arc<K>> {
        self.watched = self.watched.max(version(metadata));
        self.gone.remove(metadata.uid.as_deref().unwrap_or_default());
        self.remove(metadata)
    }

    /// Notes that a request found the object gone, and returns it if it was still here.
    pub fn found_gone(&mut self, metadata: &ObjectMeta) -> Option<Arc<K>> {
        let object = self.remove(metadata)?;
        self.gone.extend(metadata.uid.clone());
        Some(object)
    }

    /// Notes that a listing starts.
    pub fn list_started(&mut self) {
        self.gone.clear();
        self.listing = Some(Listing { missing: self.objects.keys().cloned().collect(), newest: 0 });
    }

    /// Keeps an object through the present listing although nothing new is known of it.
    pub fn still_there(&mut self, name: &str) {
        if let Some(listing) = &mut self.listing {
            listing.missing.remove(name);
        }
    }

    /// Notes that the listing is whole, and returns the objects that have vanished.
    pub fn list_ended(&mut self) -> Vec<Arc<K>> {
        let Listing { missing, newest } = self.listing.take().unwrap_or_default();
        self.watched = newest;
        missing.iter().filter_map(|name| self.objects.remove(name)).collect()
    }

    fn version_of(&self, metadata: &ObjectMeta) -> u128 {
        metadata.name.as_ref().and_then(|name| self.objects.get(name)).map_or(0, |known| version(known.meta()))
    }

    fn insert(&mut self, mut object: K) -> Option<Arc<K>> {
        if object.meta().uid.as_ref().is_some_and(|uid| self.gone.contains(uid)) {
            return None;
        }
        object.meta_mut().managed_fields = None;
        let object = Arc::new(object);
        self.objects.insert(object.name_any(), object.clone());
        Some(object)
    }

    fn remove(&mut self, metadata: &ObjectMeta) -> Option<Arc<K>> {
        let name = metadata.name.as_ref()?;
        (self.objects.get(name)?.meta().uid == metadata.uid).then(|| self.objects.remove(name))?
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    fn node(name: &str, version: u32) -> Node {
        let (name, resource_version) = (Some(name.to_owned()), Some(version.to_string()));
        Node {
            metadata: ObjectMeta { uid: name.clone(), name, resource_version, ..Default::default() },
            ..Node::default()
        }
    }

    fn contents(store: &Store<Node>) -> Vec<String> {
        store.iter().map(|node| format!("{}@{}", node.name_any(), version(node.meta()))).collect()
    }

    #[test]
    fn a_stale_event_does_not_undo_a_write_and_its_echo_is_no_news() {
        let mut store = Store::default();
        store.written(node("a", 10));
        assert!(store.observed(node("a", 9)).is_none() && store.observed(node("a", 10)).is_none());
        assert_eq!(contents(&store), ["a@10"]);
        assert!(store.observed(node("a", 11)).is_some());
    }

    #[test]
    fn a_late_answer_does_not_bring_back_what_the_watch_saw_deleted() {
        let mut store = Store::default();
        store.observed(node("a", 1));
        store.deleted(&node("a", 2).metadata);
        assert!(store.written(node("a", 1)).is_none());
    }

    #[test]
    fn a_late_event_does_not_bring_back_what_a_write_found_gone() {
        let mut store = Store::default();
        store.observed(node("a", 1));
        store.found_gone(&node("a", 1).metadata);
        assert!(store.observed(node("a", 2)).is_none());
    }

    #[test]
    fn a_listing_removes_what_it_lacks_but_not_what_was_created_meanwhile() {
        let mut store = Store::default();
        store.observed(node("kept", 1));
        store.observed(node("vanished", 2));
        store.list_started();
        store.written(node("new", 5));
        store.observed(node("kept", 1));
        assert_eq!(store.list_ended().len(), 1);
        assert_eq!(contents(&store), ["kept@1", "new@5"]);
    }
}
