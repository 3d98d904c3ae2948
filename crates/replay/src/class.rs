//! A profile's rules, resolved once for all of its pods.

use std::cell::Cell;
use std::slice;
use std::sync::{Arc, LazyLock};

use tenon_model::{
    Effect, Namespaces, PodAffinityTerm, PodProfile, Requirement, Requirements, Selector, Spread, Taint, keys,
};

use crate::node_match::{NodeMatch, NodeMatches};
use crate::nodes::{Nodes, SCORED, amount, default_requests};
use crate::profiles::{ProfileGroup, ProfileId, Profiles, TermEffect, mutual_terms};

/// The keys and skews of kube-scheduler's default spread.
const DEFAULT_SPREADS: [(&str, u32); 2] = [(keys::HOSTNAME, 3), (keys::ZONE, 5)];

/// Labels that differ between the pods of one StatefulSet.
const PER_REPLICA_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"];

const JOB_LABEL: &str = "batch.kubernetes.io/job-name";

/// The taint that [`Schedulability::PreferNoSchedule`](crate::nodes::Schedulability) stands for.
static LAST_RESORT: LazyLock<Taint> =
    LazyLock::new(|| Taint { key: keys::LAST_RESORT_TAINT.into(), value: "".into(), effect: Effect::PreferNoSchedule });
/// The taint of a node that is draining.
static DISRUPTED: LazyLock<Taint> =
    LazyLock::new(|| Taint { key: keys::DISRUPTED_TAINT.into(), value: "".into(), effect: Effect::NoSchedule });

/// The pods that a rule counts.
#[derive(Clone)]
pub(crate) enum Counted {
    /// Those that the pod's own term matches.
    Matching(ProfileGroup),
    /// Those that state the term with this number.
    Stating(usize),
}

/// A pod affinity or anti-affinity term, the pod's own or another's.
#[derive(Clone)]
pub(crate) struct AffinityTerm {
    pub(crate) counted: Counted,
    /// An index into `Nodes::domains`.
    pub(crate) topology: usize,
}

impl AffinityTerm {
    pub(crate) fn group<'a>(&'a self, profiles: &'a Profiles) -> &'a [ProfileId] {
        match &self.counted {
            Counted::Matching(group) => group,
            Counted::Stating(number) => profiles.stated_by(*number),
        }
    }
}

/// A spread constraint.
#[derive(Clone)]
pub(crate) struct SpreadRule {
    pub(crate) group: ProfileGroup,
    /// An index into `Nodes::domains`.
    pub(crate) topology: usize,
    pub(crate) max_skew: i64,
    pub(crate) min_domains: usize,
    pub(crate) counts_itself: bool,
    honors_node_affinity: bool,
    pub(crate) honors_taints: bool,
    /// The number of domains, and the nodes' generation when they were counted.
    pub(crate) domain_count: Cell<Option<(usize, u64)>>,
    /// The tally that keeps its counts, if they are large.
    pub(crate) tally: Option<usize>,
}

impl SpreadRule {
    fn new(spread: &Spread, profile: &PodProfile, nodes: &mut Nodes, profiles: &mut Profiles) -> Self {
        // kube-scheduler counts no pod for a selector that is empty.
        let counts_any = matches!(&spread.selector, Selector::Matching(requirements) if !requirements.is_empty());
        let term = PodAffinityTerm {
            topology_key: keys::HOSTNAME.into(),
            selector: spread.selector.clone(),
            namespaces: Namespaces { names: [profile.namespace.clone()].into(), selector: Selector::Nothing },
        };
        Self {
            group: if counts_any { profiles.matching(&[term]) } else { ProfileGroup::default() },
            topology: nodes.topology(&spread.topology_key),
            max_skew: spread.max_skew.into(),
            min_domains: spread.min_domains as usize,
            counts_itself: spread.selector.matches(&profile.labels),
            honors_node_affinity: spread.honors_node_affinity,
            honors_taints: spread.honors_taints,
            domain_count: Cell::new(None),
            tally: None,
        }
    }

    /// Whether both count the same pods in the same way, given pods that choose nodes alike.
    pub(crate) fn counts_like(&self, other: &Self) -> bool {
        let way = |rule: &Self| (rule.topology, rule.honors_node_affinity, rule.honors_taints);
        way(self) == way(other) && (Arc::ptr_eq(&self.group, &other.group) || self.group == other.group)
    }

    /// Whether the inclusion policies let such a node count.
    pub(crate) fn includes(&self, node_match: NodeMatch) -> bool {
        (node_match.selected || !self.honors_node_affinity) && (node_match.tolerated || !self.honors_taints)
    }
}

/// All that filters and scores need of a profile. It is good until a profile is added.
#[derive(Clone)]
pub(crate) struct Class {
    pub(crate) profile_id: ProfileId,
    /// Indexes into `Nodes::columns`, and the amounts above zero.
    pub(crate) requests: Vec<(usize, i64)>,
    pub(crate) scored_requests: [i64; 2],
    pub(crate) default_requests: [i64; 2],
    /// The same for classes that choose nodes alike.
    pub(crate) matches: usize,
    pub(crate) tolerates_last_resort: bool,
    pub(crate) tolerates_disruption: bool,
    pub(crate) hard_spreads: Vec<SpreadRule>,
    pub(crate) soft_spreads: Vec<SpreadRule>,
    /// Whether `soft_spreads` are the default ones, which do not mind a missing label.
    pub(crate) spreads_by_default: bool,
    pub(crate) affinities: Vec<AffinityTerm>,
    /// Whether it matches all of its own required affinity terms.
    pub(crate) is_own_partner: bool,
    /// Required anti-affinity, in either direction.
    pub(crate) forbidding: Vec<AffinityTerm>,
    /// The terms that change the score, in either direction, each with its weight.
    pub(crate) scoring: Vec<(AffinityTerm, i32)>,
}

impl Class {
    pub(crate) fn new(
        profile: &Arc<PodProfile>,
        nodes: &mut Nodes,
        profiles: &mut Profiles,
        matches: &mut NodeMatches,
    ) -> Self {
        let shape = &*profile.shape;

        // kube-scheduler applies its default spread only to a pod that states none.
        let spreads_by_default = shape.spreads.is_empty();
        let defaults = if spreads_by_default { default_spreads(profile) } else { Vec::new() };
        let [hard_spreads, soft_spreads] = [true, false].map(|required| {
            let spreads = shape.spreads.iter().chain(&defaults).filter(|spread| spread.required == required);
            spreads.map(|spread| SpreadRule::new(spread, profile, nodes, profiles)).collect()
        });

        // Only a pod that matches all of the required affinity terms counts for any of them.
        let mut affinity =
            |counted, term: &PodAffinityTerm| AffinityTerm { counted, topology: nodes.topology(&term.topology_key) };
        let affinities = (shape.affinities.iter())
            .map(|term| affinity(Counted::Matching(profiles.matching(&shape.affinities)), term))
            .collect();

        // The other terms work in both directions, so those that other pods state about this one count too.
        let (mut forbidding, mut scoring) = (Vec::new(), Vec::new());
        let mut add = |affinity, effect| match effect {
            TermEffect::Forbids => forbidding.push(affinity),
            TermEffect::Scores(weight) => scoring.push((affinity, weight)),
        };
        for (term, effect) in mutual_terms(shape) {
            add(affinity(Counted::Matching(profiles.matching(slice::from_ref(term))), term), effect);
        }
        for (number, stated) in profiles.stated_about(profile) {
            add(affinity(Counted::Stating(number), &stated.term), stated.effect);
        }

        // Resources are looked up once, so that the filter reads only columns.
        let requests = shape.requests.iter().map(|(name, _)| (name, amount(&shape.requests, name)));
        Self {
            profile_id: profiles.intern(profile),
            requests: requests
                .filter(|(_, asked)| *asked > 0)
                .map(|(name, asked)| (nodes.column(name), asked))
                .collect(),
            scored_requests: SCORED.map(|name| amount(&shape.requests, name)),
            default_requests: default_requests(&shape.requests),
            matches: matches.number(shape),
            tolerates_last_resort: LAST_RESORT.is_tolerated_by(&shape.tolerations),
            tolerates_disruption: DISRUPTED.is_tolerated_by(&shape.tolerations),
            hard_spreads,
            soft_spreads,
            spreads_by_default,
            affinities,
            is_own_partner: shape.affinities.iter().all(|term| profiles.matches(term, profile)),
            forbidding,
            scoring,
        }
    }

    /// Whether the binding of another pod can open a node to this one.
    pub(crate) fn waits_on_pods(&self) -> bool {
        !(self.affinities.is_empty() && self.hard_spreads.is_empty())
    }
}

fn default_spreads(profile: &PodProfile) -> Vec<Spread> {
    if profile.labels.get(JOB_LABEL).is_some() {
        return Vec::new();
    }
    let shared: Requirements = (profile.labels.iter().filter(|(key, _)| !PER_REPLICA_LABELS.contains(&&***key)))
        .map(|(key, value)| (key.clone(), Requirement::one_of([value.clone()])))
        .collect();
    let spread = |(key, max_skew): (&str, u32)| Spread {
        topology_key: key.into(),
        selector: Selector::Matching(shared.clone()),
        max_skew,
        min_domains: 1,
        required: false,
        honors_node_affinity: true,
        honors_taints: false,
    };
    if shared.is_empty() { Vec::new() } else { DEFAULT_SPREADS.map(spread).into() }
}
