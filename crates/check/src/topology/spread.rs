//! Required topology spread.
//!
//! The kindest order of placing is assumed. When the last constrained pod enters a domain, it finds there the running
//! pods and the other constrained ones, and the emptiest domain holds at most what it ends with. So skew that was there
//! before, or that comes from pods without the constraint, is no fault.

use rustc_hash::FxHashSet;
use tenon_model::{NodeStage, Selector, Spread, Text};

use super::counted_pods::{CountedPods, NewPod};
use super::domains::{Domain, DomainCounts, NodeRef};
use super::findings::Findings;
use super::pod_index::{PodsOfProfile, gather, members};
use super::spread_scope::{EligibleDomains, Hardware, SpreadScope};
use crate::fault::Violation;
use crate::placements::{Placements, PriorPlacement};
use crate::type_option::awaited_daemons;

pub(super) fn judge(counted_pods: &CountedPods, findings: &mut Findings) {
    let constraints = counted_pods.new_pods.groups.iter().flat_map(|group| {
        let (namespace, shape) = (&group.profile.namespace, &*group.profile.shape);
        let required = shape.spreads.iter().filter(|spread| spread.required);
        required.map(move |spread| ((namespace, spread, SpreadScope { spread, shape }.key()), group))
    });
    let mut eligible = EligibleDomains::default();
    for ((namespace, spread, _), mut owners) in gather(constraints) {
        // A pod that states one constraint twice is still one pod.
        owners.dedup_by(|a, b| std::ptr::eq(*a, *b));
        Constraint { namespace, spread, owners }.judge(counted_pods, &mut eligible, findings);
    }
}

/// The least count that a plan ends with, among each set of domains that a pod may be measured against.
#[derive(Clone, Copy)]
enum Emptiest {
    Hosts { of_nodes: usize, with_claims: usize },
    Domains { any: usize, plain: usize },
}

/// A constraint, and the placed pods that carry it and agree on which nodes count.
struct Constraint<'w, 'a> {
    namespace: &'a Text,
    spread: &'a Spread,
    owners: Vec<&'w PodsOfProfile<'a, NewPod<'a>>>,
}

impl<'a> Constraint<'_, 'a> {
    fn judge(&self, counted_pods: &CountedPods<'_, 'a>, eligible: &mut EligibleDomains<'a>, findings: &mut Findings) {
        let Self { namespace, spread, ref owners } = *self;
        let domains = counted_pods.domain_cache.under(&spread.topology_key);
        // An earlier plan has judged the spread of the pods that it placed.
        let judged: Vec<_> = (members(owners).filter(|owner| owner.prior == PriorPlacement::None))
            .filter_map(|owner| Some((owner, findings.required(owner, &domains)?)))
            .collect();
        // kube-scheduler counts no pod for a selector that is empty.
        let counts_any = matches!(&spread.selector, Selector::Matching(requirements) if !requirements.is_empty());
        let Some((first, _)) = judged.first().filter(|_| counts_any) else { return };
        let scope = SpreadScope { spread, shape: &first.pod.profile.shape };

        // What the last constrained pod finds in its domain.
        let running = counted_pods.running.matching(&spread.selector, namespace);
        let daemons =
            if domains.are_hosts() { counted_pods.daemons.matching(&spread.selector, namespace) } else { vec![] };
        let before: DomainCounts = (members(&running).copied().chain(members(&daemons).map(|daemon| daemon.node_ref)))
            .filter(|node_ref| scope.includes(counted_pods.placements, *node_ref))
            .filter_map(|node_ref| domains.certain(node_ref))
            .collect();
        let counts_itself = |owner: &NewPod| spread.selector.matches(&owner.pod.profile.labels);
        let constrained: DomainCounts =
            judged.iter().filter(|(pod, _)| counts_itself(pod)).map(|(_, at)| *at).collect();

        // The minimum is what the plan ends with. The pods on the snapshot's nodes can be bound before any claim has a
        // node, so only those on claims are measured against the other claims too.
        let selected = counted_pods.new_pods.matching(&spread.selector, namespace);
        let added = members(&selected).filter(|pod| scope.includes(counted_pods.placements, pod.node_ref));
        let added: DomainCounts = added.filter_map(|pod| findings.pinned(pod, &domains)).collect();
        let emptiest = if domains.are_hosts() {
            let (hosts, least) = self.emptiest_node(counted_pods, scope, |host| before.get(host) + added.get(host));
            let mut claims = (0..counted_pods.placements.claims.len()).map(|index| Domain::Host(NodeRef::Claim(index)));
            let has_pods = |least: usize, claim| Some(least.min(added.get(claim))).filter(|&least| least > 0);
            let with_claims = claims.try_fold(least, has_pods).unwrap_or(0);
            let among = |hosts: u32, least| if hosts < spread.min_domains { 0 } else { least };
            Emptiest::Hosts { of_nodes: among(hosts, least), with_claims: among(hosts + 1, with_claims) }
        } else {
            let minimum = |hardware| {
                let mut counted = eligible.domains((scope, hardware), counted_pods.placements, &domains).clone();
                counted.extend(judged.iter().map(|(_, domain)| *domain));
                self.final_minimum(&counted, &before, &added)
            };
            let [any, plain] = [Hardware::Any, Hardware::Plain].map(minimum);
            Emptiest::Domains { any, plain }
        };
        for (owner, domain) in judged {
            let emptiest = match emptiest {
                Emptiest::Hosts { with_claims, .. } if matches!(domain, Domain::Host(NodeRef::Claim(_))) => with_claims,
                Emptiest::Hosts { of_nodes, .. } => of_nodes,
                Emptiest::Domains { any, .. } if owner.pod.profile.shape.wants_device() => any,
                // A domain that sells only metal or accelerators may be left without a node, and is then none.
                Emptiest::Domains { any, plain } => any.max(plain),
            };
            let skew = (before.get(domain) + constrained.get(domain)).saturating_sub(emptiest);
            if skew > spread.max_skew as usize {
                findings.add(owner, |pod| Violation::Skew { pod, key: spread.topology_key.clone(), skew });
            }
        }
    }

    /// How many of the snapshot's nodes are hosts, and their least count. A leaving node ends empty, and counts unless its
    /// taint is heeded.
    fn emptiest_node(
        &self,
        counted_pods: &CountedPods,
        scope: SpreadScope,
        count: impl Fn(Domain<'a>) -> usize,
    ) -> (u32, usize) {
        let Placements { snapshot, used, .. } = counted_pods.placements;
        let is_counted = |&daemon: &usize| {
            let profile = &snapshot.daemons[daemon].profile;
            profile.namespace == *self.namespace && self.spread.selector.matches(&profile.labels)
        };
        let counts_daemons = (0..snapshot.daemons.len()).any(|daemon| is_counted(&daemon));
        let (mut hosts, mut least) = (0, usize::MAX);
        for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| scope.admits(node)) {
            let pods = match node.stage {
                NodeStage::Leaving if self.spread.honors_taints => continue,
                NodeStage::Leaving => 0,
                // `count` has the awaited daemons of only those nodes that the plan uses.
                _ if counts_daemons && used.binary_search_by_key(&index, |used| used.index).is_err() => {
                    let daemons = awaited_daemons(&snapshot.daemons, node).into_iter().filter(is_counted);
                    count(Domain::Host(NodeRef::Node(index))) + daemons.count()
                }
                _ => count(Domain::Host(NodeRef::Node(index))),
            };
            (hosts, least) = (hosts + 1, least.min(pods));
            if least == 0 {
                break;
            }
        }
        (hosts, least)
    }

    fn final_minimum(
        &self,
        counted: &FxHashSet<Domain<'a>>,
        before: &DomainCounts<'a>,
        added: &DomainCounts<'a>,
    ) -> usize {
        let opened = added.domains().filter(|domain| !counted.contains(domain)).count();
        if counted.len() + opened < self.spread.min_domains as usize {
            return 0;
        }
        counted.iter().map(|&domain| before.get(domain) + added.get(domain)).min().unwrap_or(0)
    }
}
