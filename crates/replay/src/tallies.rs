//! The counts of large workloads' spreads, kept up to date as pods come and go.
//!
//! A small workload is counted afresh for each pod. For a large one, that would make each move take time in proportion
//! to the cluster.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Node, PodShape};

use crate::class::{Class, SpreadRule};
use crate::node_match::NodeMatch;
use crate::nodes::{NO_DOMAIN, Nodes};
use crate::profiles::{ProfileId, Profiles};

/// A spread that counts no more pods than this gets no tally.
const FEW_PODS: usize = 256;

/// The pods that one spread counts in each domain.
#[derive(Clone)]
pub(crate) struct Tally {
    pub(crate) rule: SpreadRule,
    /// How the spread's pod chooses nodes: its number among the node matches, and a shape that has it.
    matches: usize,
    shape: Arc<PodShape>,
    /// The topologies in which a node must have a domain to count.
    needed: Vec<usize>,
    /// Domains past the end have no pod.
    pub(crate) counts: Vec<u32>,
    /// For each domain that has had a pod, a node that counted there. Empty for a spread over host names.
    pub(crate) samples: FxHashMap<usize, Arc<Node>>,
}

impl Tally {
    fn add(&mut self, nodes: &Nodes, node: usize, pods: i32) {
        let (domains, own) = (&nodes.domains[self.rule.topology], &nodes.infos[node].node);
        let domain = domains.of_node[node];
        if domain == NO_DOMAIN
            || self.needed.iter().any(|&topology| nodes.domains[topology].of_node[node] == NO_DOMAIN)
            || !self.rule.includes(NodeMatch::of(&self.shape, own))
        {
            return;
        }
        self.counts.resize(self.counts.len().max(domain + 1), 0);
        if self.counts[domain] == 0 && !domains.are_nodes() {
            self.samples.insert(domain, own.clone());
        }
        self.counts[domain] = self.counts[domain].wrapping_add_signed(pods);
    }
}

/// Good until a profile is added, like the classes that use them. Each goes by its index.
#[derive(Clone, Default)]
pub(crate) struct Tallies {
    pub(crate) all: Vec<Tally>,
    of_profile: FxHashMap<ProfileId, Vec<usize>>,
    /// The pairs that count some profile both, the earlier first.
    overlapping: FxHashSet<(usize, usize)>,
}

impl Tallies {
    /// Gives a tally to each of the class's spreads that counts many pods.
    pub(crate) fn attach(&mut self, class: &mut Class, nodes: &Nodes, profiles: &Profiles) {
        let (matches, shape) = (class.matches, &profiles.profile(class.profile_id).shape);
        for (rules, needs_keys) in
            [(&mut class.hard_spreads, true), (&mut class.soft_spreads, !class.spreads_by_default)]
        {
            let needed: Vec<usize> = rules.iter().filter(|_| needs_keys).map(|rule| rule.topology).collect();
            for rule in rules {
                let is_its = |&index: &usize| {
                    let known = &self.all[index];
                    (known.matches, &known.needed) == (matches, &needed) && known.rule.counts_like(rule)
                };
                let known = rule.group.first().and_then(|&first| self.of(first).iter().copied().find(is_its));
                rule.tally = known.or_else(|| {
                    profiles.nodes_of(&rule.group).nth(FEW_PODS)?;
                    let (rule, shape, needed) = (rule.clone(), shape.clone(), needed.clone());
                    let (counts, samples) = Default::default();
                    Some(self.push(Tally { rule, matches, shape, needed, counts, samples }, nodes, profiles))
                });
            }
        }
    }

    fn push(&mut self, mut tally: Tally, nodes: &Nodes, profiles: &Profiles) -> usize {
        let (index, group) = (self.all.len(), tally.rule.group.clone());
        profiles.nodes_of(&group).filter(|&node| nodes.present[node]).for_each(|node| tally.add(nodes, node, 1));
        for &profile_id in group.iter() {
            let own = self.of_profile.entry(profile_id).or_default();
            self.overlapping.extend(own.iter().map(|&other| (other, index)));
            own.push(index);
        }
        self.all.push(tally);
        index
    }

    /// The tallies that count a profile.
    pub(crate) fn of(&self, profile_id: ProfileId) -> &[usize] {
        self.of_profile.get(&profile_id).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn overlap(&self, a: usize, b: usize) -> bool {
        self.overlapping.contains(&(a.min(b), a.max(b)))
    }

    /// For a pod that has come to a node, or with a `change` of -1, has left it.
    pub(crate) fn count_pod(&mut self, nodes: &Nodes, profile_id: ProfileId, node: usize, change: i32) {
        for &index in self.of_profile.get(&profile_id).filter(|_| nodes.present[node]).into_iter().flatten() {
            self.all[index].add(nodes, node, change);
        }
    }

    /// For a node that has just become present or, with a `change` of -1, is about to go.
    pub(crate) fn count_node(&mut self, nodes: &Nodes, profiles: &Profiles, node: usize, change: i32) {
        if !self.all.is_empty() {
            let profile_ids = nodes.infos[node].pods().filter_map(|pod| profiles.id_of(&pod.profile));
            profile_ids.for_each(|profile_id| self.count_pod(nodes, profile_id, node, change));
        }
    }
}
