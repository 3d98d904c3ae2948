//! Required pod anti-affinity, which binds both the pod that states it and the pods that it means.

use rustc_hash::FxHashMap;
use tenon_model::{PodAffinityTerm, keys};

use super::counted_pods::{CountedPods, NewPod};
use super::domains::{DomainCounts, Domains, NodeRef};
use super::findings::Findings;
use super::pod_index::{PodIndex, PodsOfProfile, gather, means, members};
use crate::fault::Violation;
use crate::placements::PriorPlacement;

pub(super) fn judge(counted_pods: &CountedPods, findings: &mut Findings) {
    for (term, owners) in terms_of(&counted_pods.new_pods) {
        judge_placed_term(counted_pods, term, &owners, findings);
    }
    for (term, owners) in counted_pods.bound().into_iter().flat_map(terms_of) {
        keep_out(counted_pods, term, members(&owners).copied(), findings);
    }
    for (term, owners) in terms_of(&counted_pods.daemons) {
        if &*term.topology_key == keys::HOSTNAME {
            keep_out(counted_pods, term, members(&owners).map(|daemon| daemon.node_ref), findings);
        }
    }
}

fn terms_of<'c, 'a, M>(index: &'c PodIndex<'a, M>) -> Vec<(&'a PodAffinityTerm, Vec<&'c PodsOfProfile<'a, M>>)> {
    let stated =
        |group: &'c PodsOfProfile<'a, M>| group.profile.shape.anti_affinities.iter().map(move |term| (term, group));
    let mut terms = gather(index.groups.iter().flat_map(stated));
    // A pod that states one term twice is still one pod.
    terms.iter_mut().for_each(|(_, groups)| groups.dedup_by(|a, b| std::ptr::eq(*a, *b)));
    terms
}

fn is_judged(new_pod: &&NewPod) -> bool {
    new_pod.prior != PriorPlacement::Unlaunched
}

fn counts<'a>(node_refs: impl Iterator<Item = NodeRef>, domains: &Domains<'a>) -> DomainCounts<'a> {
    node_refs.filter_map(|node_ref| domains.certain(node_ref)).collect()
}

fn clash(term: &PodAffinityTerm) -> impl FnOnce(String) -> Violation {
    |pod| Violation::AntiAffinity { pod, key: term.topology_key.clone() }
}

/// The term of pods that are there already: a new pod may leave its domain open, so long as none of them is theirs.
fn keep_out<'a>(
    counted_pods: &CountedPods<'_, 'a>,
    term: &'a PodAffinityTerm,
    owners: impl Iterator<Item = NodeRef>,
    findings: &mut Findings,
) {
    let owners: Vec<NodeRef> = owners.collect();
    let meant = counted_pods.new_pods.opposed_by(term, &owners);
    if meant.is_empty() {
        return;
    }
    let domains = counted_pods.domain_cache.under(&term.topology_key);
    let closed = counts(owners.into_iter(), &domains);
    for new_pod in meant.into_iter().filter(is_judged) {
        if domains.possible(new_pod.node_ref).iter().flatten().any(|&domain| closed.get(domain) > 0) {
            findings.add(new_pod, clash(term));
        }
    }
}

fn judge_placed_term<'a>(
    counted_pods: &CountedPods<'_, 'a>,
    term: &'a PodAffinityTerm,
    owners: &[&PodsOfProfile<'a, NewPod<'a>>],
    findings: &mut Findings,
) {
    let domains = counted_pods.domain_cache.under(&term.topology_key);
    let owners: Vec<&NewPod> = members(owners).collect();
    let nodes: Vec<NodeRef> = owners.iter().map(|owner| owner.node_ref).collect();
    let placed = counted_pods.new_pods.opposed_by(term, &nodes);
    let running = counted_pods.bound().map(|index| index.opposed_by(term, &nodes)).concat();
    let daemons = if domains.are_hosts() { counted_pods.daemons.opposed_by(term, &nodes) } else { Vec::new() };
    let there = running.into_iter().copied().chain(daemons.iter().map(|daemon| daemon.node_ref));
    let meant = counts(placed.iter().map(|new_pod| new_pod.node_ref).chain(there), &domains);
    let stating = counts(nodes.into_iter(), &domains);

    // A pod that both states the term and is meant by it is in both counts, and does not repel itself.
    let mut is_both = FxHashMap::default();
    for (pods, opponents) in [(owners, &meant), (placed, &stating)] {
        for new_pod in pods.into_iter().filter(is_judged) {
            let profile = &*new_pod.pod.profile;
            let itself = *is_both.entry(std::ptr::from_ref(profile)).or_insert_with(|| {
                profile.shape.anti_affinities.contains(term) && means(term, profile, counted_pods.placements.snapshot)
            });
            if findings.pinned(new_pod, &domains).is_some_and(|domain| opponents.get(domain) > usize::from(itself)) {
                findings.add(new_pod, clash(term));
            }
        }
    }
}
