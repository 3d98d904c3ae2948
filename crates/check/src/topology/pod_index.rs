//! Pods grouped by profile, and found by selector without a look at each one.

use std::cell::{OnceCell, RefCell};
use std::hash::Hash;
use std::ptr;

use rustc_hash::FxHashMap;
use tenon_model::{LabelSource, PodAffinityTerm, PodProfile, Selector, Snapshot, Text, keys};

use super::domains::NodeRef;

/// A term that an index narrows to no more groups than this is not worth looking up by node.
const FEW_GROUPS: usize = 64;

/// The record of a pod, which says where it is.
pub(super) trait OnNode {
    fn node_ref(&self) -> NodeRef;
}

impl OnNode for NodeRef {
    fn node_ref(&self) -> NodeRef {
        *self
    }
}

/// The pods that share one profile.
pub(super) struct PodsOfProfile<'a, M> {
    pub(super) profile: &'a PodProfile,
    pub(super) members: Vec<M>,
}

/// From a namespace, or a label's value, to indexes of groups.
type Index<'a> = FxHashMap<&'a str, Vec<usize>>;

/// Some pods, each recorded as an `M`.
pub(super) struct PodIndex<'a, M> {
    snapshot: &'a Snapshot,
    pub(super) groups: Vec<PodsOfProfile<'a, M>>,
    by_namespace: OnceCell<Index<'a>>,
    by_label: RefCell<FxHashMap<Text, Index<'a>>>,
    /// The index of each pod's group, and its place there.
    by_node: OnceCell<FxHashMap<NodeRef, Vec<(usize, usize)>>>,
}

/// Values gathered under their keys, in the order in which the keys first come.
pub(super) fn gather<K: Clone + Eq + Hash, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut places = FxHashMap::default();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    entries.into_iter().for_each(|(key, value)| {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    });
    groups
}

/// Whether `term` means pods of this profile.
pub(super) fn means(term: &PodAffinityTerm, profile: &PodProfile, snapshot: &Snapshot) -> bool {
    term.selector.matches(&profile.labels) && term.namespaces.contains(&profile.namespace, &snapshot.namespaces)
}

/// Compares profiles by address, which spares reading them.
#[derive(Clone, Copy)]
struct Address<'a>(&'a PodProfile);

impl PartialEq for Address<'_> {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Eq for Address<'_> {}

impl Hash for Address<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        ptr::hash(self.0, state);
    }
}

impl<'a, M> PodIndex<'a, M> {
    pub(super) fn new(snapshot: &'a Snapshot, pods: impl IntoIterator<Item = (&'a PodProfile, M)>) -> Self {
        let groups = gather(pods.into_iter().map(|(profile, member)| (Address(profile), member)));
        let groups = groups.into_iter().map(|(Address(profile), members)| PodsOfProfile { profile, members }).collect();
        Self { snapshot, groups, by_namespace: OnceCell::new(), by_label: RefCell::default(), by_node: OnceCell::new() }
    }

    /// The groups that a term of pod affinity or anti-affinity means.
    pub(super) fn meant_by(&self, term: &PodAffinityTerm) -> Vec<&PodsOfProfile<'a, M>> {
        let mut groups = self.candidates(&term.selector, named(term));
        groups.retain(|group| means(term, group.profile, self.snapshot));
        groups
    }

    /// The pods that a term of anti-affinity means. Under the hostname, those off the nodes of the term's `owners` are
    /// in nobody's way, and may be left out.
    pub(super) fn opposed_by(&self, term: &PodAffinityTerm, owners: &[NodeRef]) -> Vec<&M>
    where
        M: OnNode,
    {
        let candidates =
            self.look_at_candidates(&term.selector, named(term), |lists| lists.map_or(self.groups.len(), total));
        if &*term.topology_key == keys::HOSTNAME && candidates > FEW_GROUPS {
            let by_node = self.by_node.get_or_init(|| self.index_nodes());
            let near = gather(owners.iter().map(|owner| (owner, ())));
            let near: Vec<&[_]> = near.iter().filter_map(|(owner, _)| by_node.get(owner)).map(Vec::as_slice).collect();
            if total(&near) < candidates {
                let meant = |&(group, place): &(usize, usize)| {
                    self.groups.get(group).filter(|it| means(term, it.profile, self.snapshot))?.members.get(place)
                };
                return near.into_iter().flatten().filter_map(meant).collect();
            }
        }
        members(&self.meant_by(term)).collect()
    }

    fn index_nodes(&self) -> FxHashMap<NodeRef, Vec<(usize, usize)>>
    where
        M: OnNode,
    {
        let mut by_node = FxHashMap::<NodeRef, Vec<_>>::default();
        for (index, group) in self.groups.iter().enumerate() {
            for (place, member) in group.members.iter().enumerate() {
                by_node.entry(member.node_ref()).or_default().push((index, place));
            }
        }
        by_node
    }

    /// The groups of one namespace that `selector` matches.
    pub(super) fn matching(&self, selector: &Selector, namespace: &Text) -> Vec<&PodsOfProfile<'a, M>> {
        let mut groups = self.candidates(selector, Some(vec![namespace]));
        groups.retain(|group| group.profile.namespace == *namespace && selector.matches(&group.profile.labels));
        groups
    }

    /// The shortest list that an index can give of the groups that may match.
    fn candidates(&self, selector: &Selector, namespaces: Option<Vec<&Text>>) -> Vec<&PodsOfProfile<'a, M>> {
        self.look_at_candidates(selector, namespaces, |lists| match lists {
            Some(lists) => lists.iter().copied().flatten().filter_map(|&index| self.groups.get(index)).collect(),
            None => self.groups.iter().collect(),
        })
    }

    /// Shows `look` the indexes of those groups, in several lists, or `None` if any group may match.
    fn look_at_candidates<R>(
        &self,
        selector: &Selector,
        namespaces: Option<Vec<&Text>>,
        look: impl FnOnce(Option<&[&[usize]]>) -> R,
    ) -> R {
        if *selector == Selector::Nothing {
            return look(Some(&[]));
        }
        let listed = || selector.needs().into_iter().flatten();
        let mut by_label = self.by_label.borrow_mut();
        for (key, _) in listed() {
            by_label.entry(key.clone()).or_insert_with(|| self.index(|profile| profile.labels.label(key)));
        }
        let by_namespace = self.by_namespace.get_or_init(|| self.index(|profile| Some(&profile.namespace)));
        let shortest = listed()
            .filter_map(|(key, values)| Some(look_up(by_label.get(key)?, values)))
            .chain(namespaces.map(|names| look_up(by_namespace, names)))
            .min_by_key(|lists| total(lists));
        look(shortest.as_deref())
    }

    fn index(&self, value_of: impl Fn(&'a PodProfile) -> Option<&'a str>) -> Index<'a> {
        let mut index = Index::default();
        for (place, group) in self.groups.iter().enumerate() {
            if let Some(value) = value_of(group.profile) {
                index.entry(value).or_default().push(place);
            }
        }
        index
    }
}

/// The namespaces of a term that only names them.
fn named(term: &PodAffinityTerm) -> Option<Vec<&Text>> {
    (term.namespaces.selector == Selector::Nothing).then(|| term.namespaces.names.iter().collect())
}

fn total<T>(lists: &[&[T]]) -> usize {
    lists.iter().map(|list| list.len()).sum()
}

fn look_up<'i, 'v>(index: &'i Index, values: impl IntoIterator<Item = &'v Text>) -> Vec<&'i [usize]> {
    values.into_iter().filter_map(|value| index.get(&**value)).map(Vec::as_slice).collect()
}

/// Every member of `groups`.
pub(super) fn members<'c, M>(groups: &[&'c PodsOfProfile<M>]) -> impl Iterator<Item = &'c M> {
    groups.iter().flat_map(|group| &group.members)
}
