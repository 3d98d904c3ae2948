//! Anti-affinity against every value of a label but the pod's own, as in `tenant NotIn [red]`.
//!
//! With a counter for each such term, each pod would add to one for every other tenant. So the values are numbered. Two
//! numbers differ if some binary digit does, so a term means the pods whose number has one of its digits the other way.
//! That takes two counters for each digit, however many tenants there are.

use std::collections::BTreeMap;

use tenon_model::{LabelSource, Labels, PodAffinityTerm, PodProfile, Selector, Text};

use crate::collections::FxIndexSet;

const DIGITS: usize = 16;
/// The first few values keep a counter each, which takes fewer than digits would.
const FEW_VALUES: usize = 8;

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The label whose value names a pod's tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TenantLabel<'a> {
    OfPod(&'a str),
    OfNamespace(&'a str),
}

impl<'a> TenantLabel<'a> {
    fn value(self, profile: &'a PodProfile, namespaces: &'a BTreeMap<Text, Labels>) -> Option<&'a str> {
        match (self, namespaces.get(&profile.namespace)) {
            (Self::OfPod(key), _) => profile.labels.label(key),
            (Self::OfNamespace(key), Some(labels)) => labels.label(key),
            (Self::OfNamespace(key), None) => (key == NAMESPACE_NAME).then_some(&profile.namespace),
        }
    }
}

/// A term that means all the tenants but that of its own pod.
pub(super) struct OtherTenants<'a> {
    pub(super) label: TenantLabel<'a>,
    pub(super) own: &'a str,
    /// The term as it would be if it meant every tenant.
    pub(super) all: PodAffinityTerm,
}

impl<'a> OtherTenants<'a> {
    pub(super) fn of(
        term: &'a PodAffinityTerm,
        profile: &'a PodProfile,
        namespaces: &'a BTreeMap<Text, Labels>,
    ) -> Option<Self> {
        let widened = |selector: &'a Selector, label_of: fn(&'a str) -> TenantLabel<'a>| {
            let Selector::Matching(requirements) = selector else { return None };
            requirements.iter().find_map(|(key, requirement)| {
                let ((own, rest), label) = (requirement.sole_refusal()?, label_of(key));
                (label.value(profile, namespaces) == Some(own)).then(|| {
                    let others = requirements.iter().filter(|(other, _)| *other != key);
                    let all = others.map(|(key, it)| (key.clone(), it.clone())).chain([(key.clone(), rest)]);
                    (label, &**own, Selector::Matching(all.collect()))
                })
            })
        };
        if let Some((label, own, selector)) = widened(&term.selector, TenantLabel::OfPod) {
            return Some(Self { label, own, all: PodAffinityTerm { selector, ..term.clone() } });
        }
        // A namespace that is named is meant whatever its labels.
        let (label, own, selector) = widened(&term.namespaces.selector, TenantLabel::OfNamespace)
            .filter(|_| term.namespaces.names.is_empty())?;
        let mut all = term.clone();
        all.namespaces.selector = selector;
        Some(Self { label, own, all })
    }
}

/// One binary digit of a tenant's number, with one of its two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Digit {
    place: usize,
    is_set: bool,
}

/// The tenants that terms with one label have named. They are numbered from 1, and any other pod has the number 0.
#[derive(Debug)]
pub(super) struct Tenants<'a> {
    pub(super) label: TenantLabel<'a>,
    named: FxIndexSet<&'a str>,
}

impl<'a> Tenants<'a> {
    pub(super) fn new(label: TenantLabel<'a>) -> Self {
        Self { label, named: FxIndexSet::default() }
    }

    /// The digits of which every other tenant has one, and this one has none. `None` if it keeps a counter of its own.
    pub(super) fn digits_of_others(&mut self, own: &'a str) -> Option<impl Iterator<Item = Digit> + use<>> {
        let number = self.named.insert_full(own).0 + 1;
        (number > FEW_VALUES && number < 1 << DIGITS).then(|| digits(!number))
    }

    /// Every term must have been read by now.
    pub(super) fn digits_of(
        &self,
        profile: &'a PodProfile,
        namespaces: &'a BTreeMap<Text, Labels>,
    ) -> impl Iterator<Item = Digit> + use<> {
        let index = self.label.value(profile, namespaces).and_then(|value| self.named.get_index_of(value));
        digits(index.map(|index| index + 1).filter(|number| *number < 1 << DIGITS).unwrap_or(0))
    }
}

fn digits(number: usize) -> impl Iterator<Item = Digit> {
    (0..DIGITS).map(move |place| Digit { place, is_set: (number >> place) & 1 == 1 })
}
