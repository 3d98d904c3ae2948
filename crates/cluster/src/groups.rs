//! A secondary index: records grouped by something that they share.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;

/// Values by group `G`, each group in the order of `K`. An empty group takes no memory.
///
/// Most groups are small, and a sorted list of them takes half the memory of a tree.
#[derive(Debug)]
pub(crate) struct Groups<G, K, V>(HashMap<G, Vec<(K, V)>>);

impl<G, K, V> Default for Groups<G, K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<G: Hash + Eq, K: Ord, V> Groups<G, K, V> {
    pub(crate) fn insert(&mut self, group: G, key: K, value: V) {
        let members = self.0.entry(group).or_default();
        match members.binary_search_by(|(known, _)| known.cmp(&key)) {
            Ok(place) => members[place].1 = value,
            Err(place) => members.insert(place, (key, value)),
        }
    }

    pub(crate) fn remove(&mut self, group: &G, key: &K) {
        if let Some(members) = self.0.get_mut(group)
            && let Ok(place) = members.binary_search_by(|(known, _)| known.cmp(key))
        {
            members.remove(place);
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
        self.0.get(group).into_iter().flatten().map(|(_, value)| value)
    }
}
