//! Counts of pods in each domain, and the rules that read them.

use std::sync::Arc;

use tenon_model::{Access, Node, Reason, Text};

use crate::offerings::OfferingSet;

/// A value of a topology key, by its index among that key's values.
pub(crate) type Domain = usize;

/// Where a topology key has each of its values.
#[derive(Debug)]
pub(crate) struct Key {
    pub(crate) name: Text,
    pub(crate) domains: usize,
    pub(super) of_node: Vec<Option<Domain>>,
    pub(crate) of_offerings: Vec<(Option<Domain>, OfferingSet)>,
}

/// The nodes that a spread constraint's inclusion policies let count.
#[derive(Debug)]
pub(crate) struct Filter {
    pub(crate) offerings: OfferingSet,
    pub(super) of_node: Vec<bool>,
}

/// The topology key of some counts, and the nodes that they include.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CountScope {
    pub(crate) key: usize,
    pub(crate) filter: Option<usize>,
}

/// The number of pods in each domain.
#[derive(Clone, Debug, Default)]
pub(crate) struct DomainCounts {
    pub(crate) counts: Vec<u32>,
    pub(crate) total: u32,
}

impl DomainCounts {
    pub(crate) fn add(&mut self, domain: Domain) {
        self.counts[domain] += 1;
        self.total += 1;
    }
}

#[derive(Clone, Debug)]
pub(crate) enum RuleKind {
    Spread {
        max_skew: u32,
        min_domains: u32,
        /// The domains that have a node that counts, or in which a pool could launch one for the pod.
        eligible: Arc<[Domain]>,
    },
    Affinity,
    AntiAffinity,
    /// Over the pods that share a claim. They keep to one zone, or there is only one of them.
    Volume {
        claim: Text,
        access: Access,
    },
}

/// The `until` of a required rule: it stays however many preferences the pod drops.
pub(crate) const ALWAYS: usize = usize::MAX;

/// What a pod demands of its domain's count.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) counts_id: usize,
    pub(crate) kind: RuleKind,
    /// It holds while the pod has dropped no more preferences than this.
    pub(crate) until: usize,
    /// Whether the pod adds to these counts itself.
    pub(crate) matches_self: bool,
}

impl Rule {
    /// Whether it refuses nodes that lack the key.
    pub(crate) fn needs_a_domain(&self) -> bool {
        !matches!(self.kind, RuleKind::AntiAffinity)
    }

    /// Whether the pod may go to a node in this domain, or in none, whatever the counts.
    pub(crate) fn admits(&self, domain: Option<Domain>) -> bool {
        match (&self.kind, domain) {
            (RuleKind::Spread { eligible, .. }, Some(domain)) => eligible.binary_search(&domain).is_ok(),
            _ => domain.is_some() || !self.needs_a_domain(),
        }
    }

    /// Whether the first pod decides the domain of all that follow.
    pub(crate) fn gathers(&self) -> bool {
        matches!(self.kind, RuleKind::Affinity | RuleKind::Volume { access: Access::OneZone, .. })
    }

    /// The counts at which a domain may take the pod now. The first pod of a group needs no partner.
    pub(crate) fn allowed_counts(&self, counts: &DomainCounts, is_first: bool) -> std::ops::Range<u32> {
        match &self.kind {
            RuleKind::Spread { max_skew, min_domains, eligible } => {
                let counted = if eligible.len() < *min_domains as usize { &[] } else { &eligible[..] };
                let emptiest = counted.iter().map(|&domain| counts.counts[domain]).min().unwrap_or(0);
                0..emptiest.saturating_add(*max_skew).saturating_add(u32::from(!self.matches_self))
            }
            RuleKind::Affinity => u32::from(!is_first)..u32::MAX,
            RuleKind::AntiAffinity | RuleKind::Volume { access: Access::OnePod, .. } => 0..1,
            RuleKind::Volume { .. } => u32::from(counts.total > 0)..u32::MAX,
        }
    }

    pub(crate) fn reason(&self, key: &Key) -> Reason {
        let key = key.name.clone();
        match &self.kind {
            RuleKind::Spread { min_domains, eligible, .. } if eligible.len() < *min_domains as usize => {
                Reason::MinDomains { key, wanted: *min_domains, found: eligible.len() as u32 }
            }
            RuleKind::Spread { .. } => Reason::Spread { key },
            RuleKind::Affinity => Reason::Affinity { key },
            RuleKind::AntiAffinity => Reason::AntiAffinity { key },
            RuleKind::Volume { claim, access } => Reason::SharedVolume { claim: claim.clone(), access: *access },
        }
    }
}

/// Whether the node has room, and makes its domain count.
pub(super) fn is_staying(node: &Node) -> bool {
    node.stage != tenon_model::NodeStage::Leaving
}
