//! The pod selectors of topology rules, and an index from a pod's namespace and labels to the selectors that match it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::slice;

use rustc_hash::FxHashMap;
use tenon_model::{Labels, Namespaces, PodAffinityTerm, PodProfile, Selector, Spread, Text};

use super::tenants::{Digit, OtherTenants, Tenants};
use crate::collections::FxIndexSet;

/// A selector that names more namespaces than this is indexed by its label alone.
const FEW_NAMESPACES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum NamespaceScope<'a> {
    One(&'a Text),
    Several(Cow<'a, Namespaces>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Clause<'a> {
    selector: Cow<'a, Selector>,
    scope: NamespaceScope<'a>,
}

impl Clause<'_> {
    fn matches(&self, profile: &PodProfile, namespaces: &BTreeMap<Text, Labels>) -> bool {
        self.selector.matches(&profile.labels)
            && match &self.scope {
                NamespaceScope::One(name) => **name == profile.namespace,
                NamespaceScope::Several(scope) => scope.contains(&profile.namespace, namespaces),
            }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum PodSelector<'a> {
    /// The pods that all of the clauses match.
    Clauses(Vec<Clause<'a>>),
    /// Those of another selector's pods whose tenant has the digit, under one of that selector's sets of tenants.
    Digit { selector_id: usize, tenants: usize, digit: Digit },
}

/// A namespace and a label that a pod has. `None` stands for any.
type IndexKey<'a> = (Option<&'a str>, Option<(&'a str, &'a str)>);

/// A selector goes by its index.
#[derive(Debug)]
pub(super) struct PodSelectors<'a> {
    namespaces: &'a BTreeMap<Text, Labels>,
    all: FxIndexSet<PodSelector<'a>>,
    /// Each pod of a selector has just one of the keys that it is under.
    index: FxHashMap<IndexKey<'a>, Vec<usize>>,
    /// By the selector of all their pods.
    tenants: FxHashMap<usize, Vec<Tenants<'a>>>,
}

fn named(namespaces: &Namespaces) -> Vec<Option<&str>> {
    let are_few = namespaces.selector == Selector::Nothing && namespaces.names.len() <= FEW_NAMESPACES;
    if are_few { namespaces.names.iter().map(|name| Some(&**name)).collect() } else { vec![None] }
}

impl<'a> PodSelectors<'a> {
    pub(super) fn new(namespaces: &'a BTreeMap<Text, Labels>) -> Self {
        Self { namespaces, all: FxIndexSet::default(), index: FxHashMap::default(), tenants: FxHashMap::default() }
    }

    pub(super) fn of_terms(&mut self, terms: &'a [PodAffinityTerm]) -> usize {
        let clause = |term: &'a PodAffinityTerm| Clause {
            selector: Cow::Borrowed(&term.selector),
            scope: NamespaceScope::Several(Cow::Borrowed(&term.namespaces)),
        };
        let (selector, namespaces) =
            terms.first().map_or((&Selector::Nothing, Vec::new()), |first| (&first.selector, named(&first.namespaces)));
        self.intern(terms.iter().map(clause).collect(), selector, &namespaces)
    }

    pub(super) fn of_spread(&mut self, spread: &'a Spread, namespace: &'a Text) -> usize {
        // kube-scheduler counts no pod for a selector that is empty.
        let selector = match &spread.selector {
            Selector::Matching(requirements) if requirements.is_empty() => &Selector::Nothing,
            selector => selector,
        };
        let clause = Clause { selector: Cow::Borrowed(selector), scope: NamespaceScope::One(namespace) };
        self.intern(vec![clause], selector, &[Some(namespace)])
    }

    /// Selectors that together match the pods that this pod's term means. They may overlap, which is of no account
    /// where each must count none.
    pub(super) fn covering(&mut self, term: &'a PodAffinityTerm, profile: &'a PodProfile) -> Vec<usize> {
        self.of_other_tenants(term, profile).unwrap_or_else(|| vec![self.of_terms(slice::from_ref(term))])
    }

    fn of_other_tenants(&mut self, term: &'a PodAffinityTerm, profile: &'a PodProfile) -> Option<Vec<usize>> {
        let OtherTenants { label, own, all } = OtherTenants::of(term, profile, self.namespaces)?;
        let clause =
            Clause { selector: Cow::Owned(all.selector), scope: NamespaceScope::Several(Cow::Owned(all.namespaces)) };
        let selector_id = self.intern(vec![clause], &term.selector, &named(&term.namespaces));
        let known = self.tenants.entry(selector_id).or_default();
        let tenants = known.iter().position(|tenants| tenants.label == label).unwrap_or_else(|| {
            known.push(Tenants::new(label));
            known.len() - 1
        });
        let digits = known[tenants].digits_of_others(own)?;
        Some(digits.map(|digit| self.all.insert_full(PodSelector::Digit { selector_id, tenants, digit }).0).collect())
    }

    /// Each pod that the clauses match must have what `selector` needs, and be in one of the namespaces.
    fn intern(&mut self, clauses: Vec<Clause<'a>>, selector: &'a Selector, namespaces: &[Option<&'a str>]) -> usize {
        let (selector_id, is_new) = self.all.insert_full(PodSelector::Clauses(clauses));
        let Some(needs) = selector.needs().filter(|_| is_new) else { return selector_id };
        let keys_for = |labels: Vec<Option<(&'a str, &'a str)>>| -> Vec<IndexKey<'a>> {
            namespaces.iter().flat_map(|&namespace| labels.iter().map(move |&label| (namespace, label))).collect()
        };
        let choices =
            needs.map(|(key, values)| keys_for(values.iter().map(|value| Some((&**key, &**value))).collect()));
        let load = |keys: &Vec<_>| keys.iter().filter_map(|key| self.index.get(key)).map(Vec::len).max();
        for key in choices.min_by_key(load).unwrap_or_else(|| keys_for(vec![None])) {
            self.index.entry(key).or_default().push(selector_id);
        }
        selector_id
    }

    /// The selectors that the index does not rule out.
    fn candidates(&self, profile: &'a PodProfile) -> impl Iterator<Item = usize> {
        let labels = profile.labels.iter().map(|(key, value)| Some((&**key, &**value))).chain([None]);
        let keys = labels.flat_map(|label| [(Some(&*profile.namespace), label), (None, label)]);
        keys.filter_map(|key| self.index.get(&key)).flatten().copied()
    }

    /// The selectors that match a pod.
    pub(super) fn matching(&self, profile: &'a PodProfile) -> Vec<usize> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let matches = |&selector_id: &usize| match &self.all[selector_id] {
            PodSelector::Clauses(clauses) => clauses.iter().all(|clause| clause.matches(profile, self.namespaces)),
            PodSelector::Digit { .. } => false,
        };
        let mut matching = Vec::new();
        for selector_id in self.candidates(profile).filter(matches) {
            matching.push(selector_id);
            for (tenants, known) in self.tenants.get(&selector_id).into_iter().flatten().enumerate() {
                let digits = known.digits_of(profile, self.namespaces);
                let selectors = digits.map(|digit| PodSelector::Digit { selector_id, tenants, digit });
                matching.extend(selectors.filter_map(|selector| self.all.get_index_of(&selector)));
            }
        }
        matching
    }
}

#[cfg(test)]
mod tests {
    use tenon_testkit::{spread, workload};

    use super::*;

    #[test]
    fn a_pod_is_not_tried_on_the_selectors_of_other_namespaces() {
        let (namespaces, rule) = (BTreeMap::new(), spread("host", "web"));
        let pod = |index| workload("web", "").in_namespace(&format!("customer-{index}")).times(1);
        let pods: Vec<_> = (0..100).flat_map(pod).collect();
        let mut selectors = PodSelectors::new(&namespaces);
        let own: Vec<usize> = pods.iter().map(|pod| selectors.of_spread(&rule, &pod.profile.namespace)).collect();
        assert_eq!(selectors.candidates(&pods[7].profile).collect::<Vec<_>>(), [own[7]]);
    }
}
