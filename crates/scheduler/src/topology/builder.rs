//! Reads the pods' topology rules into selectors, node counters and domain counts, each of which is made once.

use std::slice;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    HostPort, LabelSource, Node, PodAffinityTerm, PodProfile, PodShape, PreferencePolicy, Requirements, Snapshot,
    Spread, Text, Toleration, keys,
};

use super::domain_counts::{ALWAYS, CountScope, Domain, Filter, Key, Rule, RuleKind, is_staying};
use super::occupancy::{CounterUpdate, NO_CAP, merged};
use super::pod_topology::{Cap, HostAffinity, HostSpread, Limit, PodTopology};
use super::selectors::PodSelectors;
use crate::collections::{FxIndexMap, FxIndexSet};
use crate::node_match::{SoftTaints, first_untolerated, selects};
use crate::offerings::Launchable;
use crate::relaxation::{Preference, preferences};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum NodeCounterKey {
    /// The pods that a selector matches.
    Pods(usize),
    /// Those of them that have not given up a preference about it.
    PodsWithPreference(usize),
    /// The pods that open a port on any address.
    Port(HostPort),
    /// The pods that open a port on one address.
    Address(HostPort),
    /// The pods that use a shared claim, by its number.
    Claim(usize),
    /// The attached volumes of a driver, by its dimension.
    Attachments(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum DomainCountsKey {
    /// The pods that a selector matches.
    Pods(usize),
    /// The pods whose required anti-affinity has this selector.
    Repelling(usize),
    /// The pods that use a shared claim, by its number.
    Claim(usize),
}

/// What is tied to one selector.
#[derive(Debug, Default)]
struct Uses {
    counters: Vec<usize>,
    counts_ids: Vec<usize>,
    repelling: Vec<usize>,
    is_affinity_target: bool,
    is_spread: bool,
}

/// Whether a pod that is on a node is stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum PodState {
    Active,
    Terminating,
}

/// A pod that runs, or a daemon that will.
#[derive(Debug, Default)]
pub(super) struct BoundPod {
    pub(super) updates: Vec<CounterUpdate>,
    pub(super) counted_in: Vec<usize>,
}

type Inclusion<'a> = (Option<(&'a Requirements, &'a [Requirements])>, Option<&'a [Toleration]>);

/// All that decides a spread's domains: its scope, the pod's tolerations, and whether plain types are preferred.
type EligibleKey<'a> = (CountScope, &'a [Toleration], bool);

pub(super) struct TopologyBuilder<'a, 's> {
    snapshot: &'a Snapshot,
    pub(super) launchable: &'s mut Launchable,
    selectors: PodSelectors<'a>,
    uses: FxHashMap<usize, Uses>,
    counters: FxIndexSet<NodeCounterKey>,
    pub(super) keys: FxIndexMap<&'a Text, Key>,
    pub(super) filters: FxIndexMap<Inclusion<'a>, Filter>,
    /// For each, whether it counts the anti-affinity of a pending pod, and so can change during the pass.
    pub(super) domain_counts: FxIndexMap<(DomainCountsKey, CountScope), bool>,
    eligible_domains: FxHashMap<EligibleKey<'a>, Arc<[Domain]>>,
}

fn is_host(key: &Text) -> bool {
    &**key == keys::HOSTNAME
}

/// The counters of a host port, and whether it leaves each to no other pod.
fn port_counters(port: &HostPort) -> impl Iterator<Item = (NodeCounterKey, bool)> {
    let any = (NodeCounterKey::Port(HostPort { ip: None, ..*port }), port.ip.is_none());
    [any].into_iter().chain(port.ip.map(|_| (NodeCounterKey::Address(*port), true)))
}

impl<'a, 's> TopologyBuilder<'a, 's> {
    pub(super) fn new(snapshot: &'a Snapshot, launchable: &'s mut Launchable) -> Self {
        Self {
            snapshot,
            launchable,
            selectors: PodSelectors::new(&snapshot.namespaces),
            uses: FxHashMap::default(),
            counters: FxIndexSet::default(),
            keys: FxIndexMap::default(),
            filters: FxIndexMap::default(),
            domain_counts: FxIndexMap::default(),
            eligible_domains: FxHashMap::default(),
        }
    }

    pub(super) fn counter_count(&self) -> usize {
        self.counters.len()
    }

    /// What a pending pod demands. What it counts in is known only once all are read; see [`Self::finish_pending`].
    pub(super) fn read_pending(&mut self, profile: &'a PodProfile, policy: PreferencePolicy) -> PodTopology {
        let (shape, mut pod_topology) = (&*profile.shape, PodTopology::default());
        for (key, is_exclusive) in shape.host_ports.iter().flat_map(port_counters) {
            let counter = self.counter(key);
            pod_topology.adds.push(counter);
            pod_topology.caps.extend(is_exclusive.then_some(Cap { counter, limit: Limit::Alone, until: ALWAYS }));
        }
        for spread in shape.spreads.iter().filter(|spread| spread.required) {
            self.spread(&mut pod_topology, profile, spread, ALWAYS);
        }
        self.add_affinity(&mut pod_topology, &shape.affinities, ALWAYS);
        shape.anti_affinities.iter().for_each(|term| self.add_anti_affinity(&mut pod_topology, profile, term, ALWAYS));
        for (until, preference) in preferences(shape, policy).into_iter().enumerate() {
            match preference {
                Preference::Affinity(term) => self.add_affinity(&mut pod_topology, slice::from_ref(term), until),
                Preference::AntiAffinity(term) => self.add_anti_affinity(&mut pod_topology, profile, term, until),
                Preference::Spread(spread) => self.spread(&mut pod_topology, profile, spread, until),
                Preference::Node(_) => {}
            }
        }
        pod_topology
    }

    /// What a bound pod's ports and anti-affinity close. What it counts in comes with [`Self::finish_bound`].
    pub(super) fn read_bound(&mut self, profile: &'a PodProfile) -> BoundPod {
        let (shape, mut bound_pod) = (&*profile.shape, BoundPod::default());
        for (key, is_exclusive) in shape.host_ports.iter().flat_map(port_counters) {
            let cap = if is_exclusive { 0 } else { NO_CAP };
            bound_pod
                .updates
                .extend(self.counters.get_index_of(&key).map(|counter| CounterUpdate::new(counter, 1, cap)));
        }
        for term in &shape.anti_affinities {
            if is_host(&term.topology_key) {
                for selector_id in self.selectors.covering(term, profile) {
                    bound_pod.updates.push(CounterUpdate::new(self.counter(NodeCounterKey::Pods(selector_id)), 0, 0));
                }
            } else {
                let selector_id = self.selectors.of_terms(slice::from_ref(term));
                let scope = CountScope { key: self.key(&term.topology_key), filter: None };
                bound_pod.counted_in.push(self.counts_id(DomainCountsKey::Repelling(selector_id), scope));
            }
        }
        bound_pod
    }

    fn uses_of(&self, profile: &'a PodProfile) -> impl Iterator<Item = &Uses> {
        self.selectors.matching(profile).into_iter().filter_map(|selector_id| self.uses.get(&selector_id))
    }

    pub(super) fn finish_pending(&self, pod_topology: &mut PodTopology, profile: &'a PodProfile) {
        // The pod counts wherever a selector matches it.
        for uses in self.uses_of(profile) {
            pod_topology.adds.extend(&uses.counters);
            pod_topology.counted_in.extend(&uses.counts_ids);
            pod_topology.is_affinity_target |= uses.is_affinity_target;
            for &counts_id in &uses.repelling {
                // Counts that pending pods add to can change, so they need a rule. The others just close domains.
                if self.domain_counts[counts_id] {
                    pod_topology.rules.push(Rule {
                        counts_id,
                        kind: RuleKind::AntiAffinity,
                        until: ALWAYS,
                        matches_self: false,
                    });
                } else {
                    pod_topology.repelled_by.push(counts_id);
                }
            }
        }

        // A rule that counts the pod itself allows one pod fewer, or needs no first partner.
        pod_topology.counted_in.sort_unstable();
        pod_topology.counted_in.dedup();
        pod_topology
            .rules
            .iter_mut()
            .for_each(|rule| rule.matches_self = pod_topology.counted_in.contains(&rule.counts_id));
        pod_topology
            .host_affinities
            .iter_mut()
            .for_each(|affinity| affinity.matches_self = pod_topology.adds.contains(&affinity.counter));
    }

    /// As in kube-scheduler, a terminating pod counts for every rule but spread.
    pub(super) fn finish_bound(&self, bound_pod: &mut BoundPod, profile: &'a PodProfile, state: PodState) {
        for uses in self.uses_of(profile).filter(|uses| state == PodState::Active || !uses.is_spread) {
            bound_pod.updates.extend(uses.counters.iter().map(|&counter| CounterUpdate::new(counter, 1, NO_CAP)));
            bound_pod.counted_in.extend(&uses.counts_ids);
        }
        bound_pod.updates = merged(std::mem::take(&mut bound_pod.updates));
    }

    fn spread(&mut self, pod_topology: &mut PodTopology, profile: &'a PodProfile, spread: &'a Spread, until: usize) {
        let selector_id = self.selectors.of_spread(spread, &profile.namespace);
        self.uses.entry(selector_id).or_default().is_spread = true;
        let filter = self.filter(spread, &profile.shape);
        if is_host(&spread.topology_key) {
            let (counter, &Spread { max_skew, min_domains, honors_taints, .. }) =
                (self.capped_counter(selector_id, until), spread);
            let limit = Limit::Spread(HostSpread { counter, max_skew, min_domains, honors_taints, filter });
            pod_topology.caps.push(Cap { counter, limit, until });
            return;
        }
        let scope = CountScope { key: self.key(&spread.topology_key), filter };
        // A domain that sells only metal or accelerators is left alone by a pod that needs neither, if it has enough others.
        let shape = &*profile.shape;
        let plain = (!shape.wants_device())
            .then(|| self.eligible_domains(scope, &shape.tolerations, true))
            .filter(|domains| domains.len() >= spread.min_domains as usize);
        let eligible = plain.unwrap_or_else(|| self.eligible_domains(scope, &shape.tolerations, false));
        let kind = RuleKind::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains, eligible };
        pod_topology.rules.push(Rule {
            counts_id: self.counts_id(DomainCountsKey::Pods(selector_id), scope),
            kind,
            until,
            matches_self: false,
        });
    }

    /// As in kube-scheduler, only a pod that matches all of the terms is a partner.
    fn add_affinity(&mut self, pod_topology: &mut PodTopology, terms: &'a [PodAffinityTerm], until: usize) {
        for term in terms {
            let selector_id = self.selectors.of_terms(terms);
            if is_host(&term.topology_key) {
                pod_topology.host_affinities.push(HostAffinity {
                    counter: self.counter(NodeCounterKey::Pods(selector_id)),
                    until,
                    matches_self: false,
                    is_volume: false,
                });
                self.uses.entry(selector_id).or_default().is_affinity_target = true;
            } else {
                let scope = CountScope { key: self.key(&term.topology_key), filter: None };
                let counts_id = self.counts_id(DomainCountsKey::Pods(selector_id), scope);
                pod_topology.rules.push(Rule { counts_id, kind: RuleKind::Affinity, until, matches_self: false });
            }
        }
    }

    fn add_anti_affinity(
        &mut self,
        pod_topology: &mut PodTopology,
        profile: &'a PodProfile,
        term: &'a PodAffinityTerm,
        until: usize,
    ) {
        if is_host(&term.topology_key) {
            for selector_id in self.selectors.covering(term, profile) {
                let counter = self.capped_counter(selector_id, until);
                pod_topology.caps.push(Cap { counter, limit: Limit::Alone, until });
            }
            return;
        }
        let selector_id = self.selectors.of_terms(slice::from_ref(term));
        let scope = CountScope { key: self.key(&term.topology_key), filter: None };
        let counts_id = self.counts_id(DomainCountsKey::Pods(selector_id), scope);
        pod_topology.rules.push(Rule { counts_id, kind: RuleKind::AntiAffinity, until, matches_self: false });
        if until == ALWAYS {
            let repelling = self.counts_id(DomainCountsKey::Repelling(selector_id), scope);
            self.domain_counts[repelling] = true;
            pod_topology.counted_in.push(repelling);
        }
    }

    fn capped_counter(&mut self, selector_id: usize, until: usize) -> usize {
        let key = if until == ALWAYS {
            NodeCounterKey::Pods(selector_id)
        } else {
            NodeCounterKey::PodsWithPreference(selector_id)
        };
        self.counter(key)
    }

    pub(super) fn counter(&mut self, key: NodeCounterKey) -> usize {
        let (counter, is_new) = self.counters.insert_full(key);
        if let (NodeCounterKey::Pods(selector_id) | NodeCounterKey::PodsWithPreference(selector_id), true) =
            (key, is_new)
        {
            self.uses.entry(selector_id).or_default().counters.push(counter);
        }
        counter
    }

    pub(super) fn counts_id(&mut self, key: DomainCountsKey, scope: CountScope) -> usize {
        self.domain_counts.get_index_of(&(key, scope)).unwrap_or_else(|| {
            let (counts_id, _) = self.domain_counts.insert_full((key, scope), false);
            match key {
                DomainCountsKey::Pods(selector_id) => {
                    self.uses.entry(selector_id).or_default().counts_ids.push(counts_id)
                }
                DomainCountsKey::Repelling(selector_id) => {
                    self.uses.entry(selector_id).or_default().repelling.push(counts_id)
                }
                DomainCountsKey::Claim(_) => {}
            }
            counts_id
        })
    }

    pub(super) fn key(&mut self, name: &'a Text) -> usize {
        self.keys.get_index_of(name).unwrap_or_else(|| {
            let offered = self.launchable.domains(name);
            let mut values = FxIndexSet::<&str>::default();
            let mut number = |value| values.insert_full(value).0;
            let of_offerings =
                offered.iter().map(|(value, offerings)| (value.as_deref().map(&mut number), *offerings)).collect();
            let of_node = self.snapshot.nodes.iter().map(|node| node.label(name).map(&mut number)).collect();
            self.keys.insert_full(name, Key { name: name.clone(), domains: values.len(), of_node, of_offerings }).0
        })
    }

    fn filter(&mut self, spread: &Spread, shape: &'a PodShape) -> Option<usize> {
        let selects_nodes = !(shape.node_selector.is_empty() && shape.node_terms.is_empty());
        let labels =
            (spread.honors_node_affinity && selects_nodes).then_some((&shape.node_selector, &shape.node_terms[..]));
        let tolerations = spread.honors_taints.then_some(&shape.tolerations[..]);
        if labels.is_none() && tolerations.is_none() {
            return None;
        }
        self.filters.get_index_of(&(labels, tolerations)).or_else(|| {
            let mut offerings = labels.map_or(self.launchable.everything, |_| self.launchable.selected_by(shape));
            if let Some(tolerations) = tolerations {
                let tolerated = self.launchable.tolerated_by(tolerations, SoftTaints::Ignore);
                offerings = self.launchable.sets.and(offerings, tolerated);
            }
            let counts = |node: &Arc<Node>| {
                (labels.is_none() || selects(shape, node))
                    && tolerations.is_none_or(|all| first_untolerated(&node.taints, all, SoftTaints::Ignore).is_none())
            };
            let of_node = self.snapshot.nodes.iter().map(counts).collect();
            Some(self.filters.insert_full((labels, tolerations), Filter { offerings, of_node }).0)
        })
    }

    fn eligible_domains(
        &mut self,
        scope: CountScope,
        tolerations: &'a [Toleration],
        prefers_plain: bool,
    ) -> Arc<[Domain]> {
        let eligible = self.eligible_domains.entry((scope, tolerations, prefers_plain)).or_insert_with(|| {
            let (key, filter) = (&self.keys[scope.key], scope.filter.map(|filter| &self.filters[filter]));
            let tolerated = self.launchable.tolerated_by(tolerations, SoftTaints::Ignore);
            let open = filter.map_or(tolerated, |filter| self.launchable.sets.and(tolerated, filter.offerings));
            let plain = if prefers_plain { self.launchable.plain() } else { open };
            let open = Some(self.launchable.sets.and(open, plain)).filter(|it| !it.is_empty()).unwrap_or(open);
            let offered =
                key.of_offerings.iter().filter(|(_, offerings)| !self.launchable.sets.and(open, *offerings).is_empty());
            let mut domains: Vec<Domain> = offered.filter_map(|(domain, _)| *domain).collect();
            let counts = |&node: &usize| {
                is_staying(&self.snapshot.nodes[node]) && filter.is_none_or(|filter| filter.of_node[node])
            };
            domains.extend((0..key.of_node.len()).filter(counts).filter_map(|node| key.of_node[node]));
            domains.sort_unstable();
            domains.dedup();
            domains.into()
        });
        eligible.clone()
    }
}
