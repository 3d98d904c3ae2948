//! Which nodes can take a pod now.

use std::borrow::Cow;

use tenon_model::Pod;

use crate::class::{AffinityTerm, Class, SpreadRule};
use crate::node_match::NodeMatch;
use crate::nodes::{Domains, NO_DOMAIN, Nodes, Schedulability};
use crate::profiles::Profiles;
use crate::state::Replay;
use crate::tallies::Tallies;
use crate::volumes::VolumeUsers;

/// The cluster as one class of pods sees it.
#[derive(Clone, Copy)]
pub(crate) struct ClassView<'a> {
    pub(crate) nodes: &'a Nodes,
    profiles: &'a Profiles,
    tallies: &'a Tallies,
    volumes: &'a VolumeUsers,
    pub(crate) class: &'a Class,
    pub(crate) matches: &'a [NodeMatch],
}

/// A number of pods in each domain of one key.
pub(crate) struct DomainCounts<'a> {
    pub(crate) domains: &'a Domains,
    /// Domains past the end have none.
    counts: Cow<'a, [u32]>,
    /// The domains that have any, unless the counts are a tally's.
    occupied: Option<Vec<usize>>,
}

impl<'a> DomainCounts<'a> {
    fn new(domains: &'a Domains, nodes: impl Iterator<Item = usize>) -> Self {
        let (mut counts, mut occupied) = (vec![0; domains.bound()], Vec::new());
        nodes.map(|node| domains.of_node[node]).filter(|&domain| domain != NO_DOMAIN).for_each(|domain| {
            if counts[domain] == 0 {
                occupied.push(domain);
            }
            counts[domain] += 1;
        });
        Self { domains, counts: counts.into(), occupied: Some(occupied) }
    }

    /// How many domains have a pod, and the least that one of those has.
    fn occupied(&self) -> (usize, u32) {
        let add = |(domains, least): (usize, u32), count: u32| (domains + 1, least.min(count));
        match &self.occupied {
            Some(occupied) => occupied.iter().map(|&domain| self.counts[domain]).fold((0, u32::MAX), add),
            None => self.counts.iter().copied().filter(|&count| count > 0).fold((0, u32::MAX), add),
        }
    }

    /// The pods in this node's domain, if it has one.
    pub(crate) fn in_domain_of(&self, node: usize) -> Option<i64> {
        let domain = self.domains.of_node[node];
        (domain != NO_DOMAIN).then(|| self.counts.get(domain).map_or(0, |&count| count.into()))
    }
}

impl<'a> ClassView<'a> {
    pub(crate) fn new(replay: &'a Replay, class: &'a Class) -> Self {
        let Replay { nodes, profiles, tallies, volumes, .. } = replay;
        Self { nodes, profiles, tallies, volumes, class, matches: replay.matches.of(class.matches) }
    }

    /// The filters that are quick, that hold for the whole class, and that no binding can turn from no to yes.
    pub(crate) fn quick_filter(self) -> impl Fn(usize) -> bool {
        let Nodes { columns, present, schedulability, .. } = self.nodes;
        let (cores, memory, present) = (&columns[0].free[..], &columns[1].free[..], &present[..]);
        let least = self.class.scored_requests.map(|asked| if asked > 0 { asked } else { i64::MIN });
        // In a full cluster nearly every node fails the first line, so that has one branch.
        move |node| {
            (present[node] & (cores[node] >= least[0]) & (memory[node] >= least[1]))
                && matches!(schedulability[node], Schedulability::Schedulable | Schedulability::PreferNoSchedule)
                && (self.matches[node].selected & self.matches[node].tolerated)
                && self.class.requests.iter().all(|&(column, asked)| asked <= columns[column].free[node])
        }
    }

    pub(crate) fn counts(self, affinity: &AffinityTerm) -> DomainCounts<'a> {
        let group = affinity.group(self.profiles);
        let nodes = self.profiles.nodes_of(group).chain(self.profiles.nodes_of_terminating(group));
        DomainCounts::new(&self.nodes.domains[affinity.topology], nodes.filter(|&node| self.nodes.present[node]))
    }

    /// The pods that the rule counts, on the nodes that have a domain for each of `all`.
    pub(crate) fn spread_counts(self, rule: &SpreadRule, all: &[SpreadRule]) -> DomainCounts<'a> {
        let domains = &self.nodes.domains[rule.topology];
        let recount = || {
            let nodes = self.profiles.nodes_of(&rule.group).filter(|&node| self.counts_for(rule, all, node));
            DomainCounts::new(domains, nodes)
        };
        let Some(tally) = rule.tally else { return recount() };
        let kept = DomainCounts { domains, counts: Cow::Borrowed(&self.tallies.all[tally].counts), occupied: None };
        debug_assert!(
            recount().counts.iter().enumerate().all(|(at, count)| count == kept.counts.get(at).unwrap_or(&0))
        );
        kept
    }

    pub(crate) fn has_domains(self, rules: &[SpreadRule], node: usize) -> bool {
        rules.iter().all(|rule| self.nodes.domains[rule.topology].of_node[node] != NO_DOMAIN)
    }

    fn counts_for(self, rule: &SpreadRule, all: &[SpreadRule], node: usize) -> bool {
        self.nodes.present[node] && rule.includes(self.matches[node]) && self.has_domains(all, node)
    }

    fn domain_count(self, rule: &SpreadRule) -> usize {
        if let Some((count, _)) = rule.domain_count.get().filter(|(_, generation)| *generation == self.nodes.generation)
        {
            return count;
        }
        let domains = &self.nodes.domains[rule.topology];
        let (mut is_seen, mut count) = (vec![false; domains.bound()], 0);
        let counts_draining = !rule.honors_taints || self.class.tolerates_disruption;
        for (node, &domain) in domains.of_node.iter().enumerate() {
            if !is_seen[domain]
                && (self.nodes.present[node]
                    || (counts_draining && self.nodes.schedulability[node] == Schedulability::Draining))
                && rule.includes(self.matches[node])
                && self.has_domains(&self.class.hard_spreads, node)
            {
                (is_seen[domain], count) = (true, count + 1);
                if count + 1 == domains.bound() {
                    break;
                }
            }
        }
        rule.domain_count.set(Some((count, self.nodes.generation)));
        count
    }

    /// The rule's counts, and the most that a domain may hold if the pod is to join it.
    fn spread_cap(self, rule: &SpreadRule) -> (DomainCounts<'a>, i64) {
        let counts = self.spread_counts(rule, &self.class.hard_spreads);
        let (occupied, least) = counts.occupied();
        let none_is_empty = occupied >= rule.min_domains.max(1) && occupied == self.domain_count(rule);
        (counts, i64::from(if none_is_empty { least } else { 0 }) + rule.max_skew - i64::from(rule.counts_itself))
    }
}

/// The filters beyond [`ClassView::quick_filter`], for one pod at one moment.
pub(crate) struct Filter<'a> {
    nodes: &'a Nodes,
    volumes: &'a VolumeUsers,
    pod: &'a Pod,
    spreads: Vec<(DomainCounts<'a>, i64)>,
    affinities: Vec<DomainCounts<'a>>,
    /// Whether the pod is the first that its affinity matches, and so needs no other.
    is_first: bool,
    anti_affinities: Vec<DomainCounts<'a>>,
}

impl<'a> Filter<'a> {
    pub(crate) fn new(view: ClassView<'a>, pod: &'a Pod) -> Self {
        let class = view.class;
        let affinities: Vec<_> = class.affinities.iter().map(|affinity| view.counts(affinity)).collect();
        Self {
            nodes: view.nodes,
            volumes: view.volumes,
            pod,
            spreads: class.hard_spreads.iter().map(|rule| view.spread_cap(rule)).collect(),
            is_first: class.is_own_partner && affinities.iter().all(|counts| counts.occupied().0 == 0),
            affinities,
            anti_affinities: class.forbidding.iter().map(|affinity| view.counts(affinity)).collect(),
        }
    }

    pub(crate) fn passes(&self, node: usize) -> bool {
        let ports = &self.pod.profile.shape.host_ports;
        self.spreads.iter().all(|(counts, most)| counts.in_domain_of(node).is_some_and(|count| count <= *most))
            && self
                .affinities
                .iter()
                .all(|counts| counts.in_domain_of(node).is_some_and(|count| count > 0 || self.is_first))
            && self.anti_affinities.iter().all(|counts| counts.in_domain_of(node).is_none_or(|count| count == 0))
            && ports.iter().all(|port| !self.nodes.infos[node].ports.iter().any(|taken| port.conflicts_with(taken)))
            && (self.pod.volumes.is_none() || self.volumes.allow(self.nodes, self.pod, node))
    }
}
