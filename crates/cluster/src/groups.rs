//! A secondary index: records grouped by something that they share.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// Values by group `G`, each group in the order of `K`. An empty group takes no memory.
#[derive(Debug)]
pub(crate) struct Groups<G, K, V>(HashMap<G, BTreeMap<K, V>>);

impl<G, K, V> Default for Groups<G, K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<G: Hash + Eq, K: Ord, V> Groups<G, K, V> {
    pub(crate) fn insert(&mut self, group: G, key: K, value: V) {
        self.0.entry(group).or_default().insert(key, value);
    }

    pub(crate) fn remove(&mut self, group: &G, key: &K) {
        if let Some(members) = self.0.get_mut(group) {
            members.remove(key);
            if members.is_empty() {
                self.0.remove(group);
            }
        }
    }

    pub(crate) fn of<'a, Q: Hash + Eq + ?Sized>(
        &'a self,
        group: &Q,
    ) -> impl DoubleEndedIterator<Item = &'a V> + use<'a, G, K, V, Q>
    where
        G: Borrow<Q>,
    {
        self.0.get(group).into_iter().flat_map(BTreeMap::values)
    }
}
