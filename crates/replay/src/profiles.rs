//! Where the pods of each profile are, and which profiles a term matches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Labels, PodAffinityTerm, PodProfile, PodShape, Selector, Text};

/// A profile's number.
pub(crate) type ProfileId = usize;

/// Some profiles.
pub(crate) type ProfileGroup = Arc<[ProfileId]>;

/// The score that a pod's required affinity gives to the pods that it matches.
const HARD_AFFINITY_WEIGHT: i32 = 1;

/// A group that is picked from no more profiles is not kept: a copy of its terms would take kilobytes.
const FEW_CANDIDATES: usize = 8;

/// What a term does to the pods that it matches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TermEffect {
    Forbids,
    /// Adds to their score, or takes from it.
    Scores(i32),
}

/// The terms of a shape that work in both directions.
pub(crate) fn mutual_terms(shape: &PodShape) -> impl Iterator<Item = (&PodAffinityTerm, TermEffect)> {
    (shape.anti_affinities.iter().map(|term| (term, TermEffect::Forbids)))
        .chain(
            shape.preferred_affinities.iter().map(|preferred| (&preferred.term, TermEffect::Scores(preferred.weight))),
        )
        .chain(
            shape
                .preferred_anti_affinities
                .iter()
                .map(|preferred| (&preferred.term, TermEffect::Scores(-preferred.weight))),
        )
}

/// A term, and the profiles that state it.
#[derive(Clone)]
pub(crate) struct StatedTerm {
    pub(crate) term: PodAffinityTerm,
    pub(crate) effect: TermEffect,
    pub(crate) stated_by: Vec<ProfileId>,
}

#[derive(Clone)]
struct ProfileInfo {
    /// Held so that its address is not used again.
    profile: Arc<PodProfile>,
    /// The node of each pod, in the order of binding.
    nodes: Vec<usize>,
    /// The node of each terminating pod.
    terminating: Vec<usize>,
}

/// Numbers filed under labels.
#[derive(Clone, Default)]
struct LabelIndex(FxHashMap<Text, FxHashMap<Text, Vec<usize>>>);

impl LabelIndex {
    fn add(&mut self, key: &Text, value: &Text, number: usize) {
        self.0.entry(key.clone()).or_default().entry(value.clone()).or_default().push(number);
    }

    fn get(&self, key: &str, value: &str) -> &[usize] {
        self.0.get(key).and_then(|values| values.get(value)).map_or(&[], Vec::as_slice)
    }
}

/// Every profile met so far.
#[derive(Clone, Default)]
pub(crate) struct Profiles {
    namespaces: BTreeMap<Text, Labels>,
    all: Vec<ProfileInfo>,
    by_address: FxHashMap<usize, ProfileId>,
    by_label: LabelIndex,
    /// Good until the next new profile.
    groups: FxHashMap<Vec<PodAffinityTerm>, ProfileGroup>,
    stated: Vec<StatedTerm>,
    stated_numbers: FxHashMap<(PodAffinityTerm, TermEffect), usize>,
    /// Each stated term, under labels of which a pod must have one to match.
    stated_by_label: LabelIndex,
    /// The stated terms that have no such labels.
    stated_unindexed: Vec<usize>,
}

impl Profiles {
    pub(crate) fn new(namespaces: BTreeMap<Text, Labels>) -> Self {
        Self { namespaces, ..Self::default() }
    }

    pub(crate) fn intern(&mut self, profile: &Arc<PodProfile>) -> ProfileId {
        let next = self.all.len();
        let profile_id = *self.by_address.entry(Arc::as_ptr(profile).addr()).or_insert(next);
        if profile_id == next {
            self.all.push(ProfileInfo { profile: profile.clone(), nodes: Vec::new(), terminating: Vec::new() });
            self.groups.clear();
            profile.labels.iter().for_each(|(key, value)| self.by_label.add(key, value, profile_id));
            let required = profile.shape.affinities.iter().map(|term| (term, TermEffect::Scores(HARD_AFFINITY_WEIGHT)));
            mutual_terms(&profile.shape)
                .chain(required)
                .for_each(|(term, effect)| self.state(term, effect, profile_id));
        }
        profile_id
    }

    fn state(&mut self, term: &PodAffinityTerm, effect: TermEffect, profile_id: ProfileId) {
        let next = self.stated.len();
        let number = *self.stated_numbers.entry((term.clone(), effect)).or_insert(next);
        if number == next {
            self.stated.push(StatedTerm { term: term.clone(), effect, stated_by: Vec::new() });
            match self.rarest_label(&term.selector) {
                Some((key, values)) => values.iter().for_each(|value| self.stated_by_label.add(key, value, number)),
                None => self.stated_unindexed.push(number),
            }
        }
        self.stated[number].stated_by.push(profile_id);
    }

    /// Of the labels that the selector needs to have one of some values, the one that the fewest profiles have so.
    fn rarest_label<'s>(&self, selector: &'s Selector) -> Option<(&'s Text, &'s BTreeSet<Text>)> {
        selector
            .needs()?
            .min_by_key(|(key, values)| values.iter().map(|value| self.by_label.get(key, value).len()).sum::<usize>())
    }

    pub(crate) fn count(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn id_of(&self, profile: &Arc<PodProfile>) -> Option<ProfileId> {
        self.by_address.get(&Arc::as_ptr(profile).addr()).copied()
    }

    pub(crate) fn profile(&self, profile_id: ProfileId) -> &Arc<PodProfile> {
        &self.all[profile_id].profile
    }

    pub(crate) fn record(&mut self, profile_id: ProfileId, node: usize) {
        self.all[profile_id].nodes.push(node);
    }

    pub(crate) fn record_terminating(&mut self, profile_id: ProfileId, node: usize) {
        self.all[profile_id].terminating.push(node);
    }

    pub(crate) fn forget_last(&mut self, profile_id: ProfileId) {
        self.all[profile_id].nodes.pop();
    }

    /// The node of each pod of the group, whether or not that node is present.
    pub(crate) fn nodes_of(&self, group: &[ProfileId]) -> impl Iterator<Item = usize> {
        group.iter().flat_map(|&profile_id| &self.all[profile_id].nodes).copied()
    }

    /// The same for the group's terminating pods, which count for affinity and anti-affinity but not for spread.
    pub(crate) fn nodes_of_terminating(&self, group: &[ProfileId]) -> impl Iterator<Item = usize> {
        group.iter().flat_map(|&profile_id| &self.all[profile_id].terminating).copied()
    }

    pub(crate) fn matches(&self, term: &PodAffinityTerm, profile: &PodProfile) -> bool {
        term.namespaces.contains(&profile.namespace, &self.namespaces) && term.selector.matches(&profile.labels)
    }

    /// The profiles that all of the terms match.
    pub(crate) fn matching(&mut self, terms: &[PodAffinityTerm]) -> ProfileGroup {
        if let Some(group) = self.groups.get(terms) {
            return group.clone();
        }
        let mut candidates = 0;
        let is_match = |profile_id: &ProfileId| {
            candidates += 1;
            terms.iter().all(|term| self.matches(term, &self.all[*profile_id].profile))
        };
        let group: ProfileGroup = match terms.iter().find_map(|term| self.rarest_label(&term.selector)) {
            Some((key, values)) => {
                values.iter().flat_map(|value| self.by_label.get(key, value)).copied().filter(is_match).collect()
            }
            None => (0..self.all.len()).filter(is_match).collect(),
        };
        if candidates > FEW_CANDIDATES {
            self.groups.insert(terms.to_vec(), group.clone());
        }
        group
    }

    /// The terms of any profile that match this one, by their numbers.
    pub(crate) fn stated_about(&self, profile: &PodProfile) -> impl Iterator<Item = (usize, &StatedTerm)> {
        (profile.labels.iter().flat_map(|(key, value)| self.stated_by_label.get(key, value)))
            .chain(&self.stated_unindexed)
            .map(|&number| (number, &self.stated[number]))
            .filter(move |(_, stated)| self.matches(&stated.term, profile))
    }

    pub(crate) fn stated_by(&self, number: usize) -> &[ProfileId] {
        &self.stated[number].stated_by
    }
}
