//! Required pod anti-affinity, which binds both the pod that states it and the pods that it means.

use rustc_hash::FxHashMap;
use tenon_model::{PodAffinityTerm, keys};

use super::census::{Census, Crowd, gather, means, members};
use super::domains::{Domains, Site, Tally};
use super::{Findings, Newcomer, World};
use crate::Violation;
use crate::layout::Trust;

pub(super) fn judge(world: &World, findings: &mut Findings) {
    for (term, carriers) in terms_of(&world.newcomers) {
        judge_placed_term(world, term, &carriers, findings);
    }
    for (term, carriers) in terms_of(&world.running) {
        keep_out(world, term, members(&carriers).copied(), findings);
    }
    for (term, carriers) in terms_of(&world.daemons) {
        if &*term.topology_key == keys::HOSTNAME {
            keep_out(world, term, members(&carriers).map(|daemon| daemon.site), findings);
        }
    }
}

fn terms_of<'c, 'a, M>(census: &'c Census<'a, M>) -> Vec<(&'a PodAffinityTerm, Vec<&'c Crowd<'a, M>>)> {
    let stated = |crowd: &'c Crowd<'a, M>| crowd.profile.shape.anti_affinities.iter().map(move |term| (term, crowd));
    let mut terms = gather(census.crowds.iter().flat_map(stated));
    // A pod that states one term twice is still one pod.
    terms.iter_mut().for_each(|(_, crowds)| crowds.dedup_by(|a, b| std::ptr::eq(*a, *b)));
    terms
}

fn judged<'c, 'a>(crowds: &[&'c Crowd<'a, Newcomer<'a>>]) -> impl Iterator<Item = &'c Newcomer<'a>> {
    members(crowds).filter(|newcomer| newcomer.trust != Trust::Whole)
}

fn tally<'a>(sites: impl Iterator<Item = Site>, domains: &Domains<'a>) -> Tally<'a> {
    sites.filter_map(|site| domains.certain(site)).collect()
}

fn clash(term: &PodAffinityTerm) -> impl FnOnce(String) -> Violation {
    |pod| Violation::AntiAffinity { pod, key: term.topology_key.clone() }
}

/// The term of pods that are there already: a newcomer may leave its domain open, so long as none of them is theirs.
fn keep_out<'a>(
    world: &World<'_, 'a>,
    term: &'a PodAffinityTerm,
    carriers: impl Iterator<Item = Site>,
    findings: &mut Findings,
) {
    let meant = world.newcomers.meant_by(term);
    if meant.is_empty() {
        return;
    }
    let domains = world.atlas.under(&term.topology_key);
    let closed = tally(carriers, &domains);
    for newcomer in judged(&meant) {
        if domains.possible(newcomer.site).iter().flatten().any(|&domain| closed.get(domain) > 0) {
            findings.add(newcomer, clash(term));
        }
    }
}

fn judge_placed_term<'a>(
    world: &World<'_, 'a>,
    term: &'a PodAffinityTerm,
    carriers: &[&Crowd<'a, Newcomer<'a>>],
    findings: &mut Findings,
) {
    let domains = world.atlas.under(&term.topology_key);
    let (placed, running) = (world.newcomers.meant_by(term), world.running.meant_by(term));
    let daemons = if domains.are_hosts() { world.daemons.meant_by(term) } else { Vec::new() };
    let there = members(&running).copied().chain(members(&daemons).map(|daemon| daemon.site));
    let meant = tally(members(&placed).map(|newcomer| newcomer.site).chain(there), &domains);
    let stating = tally(members(carriers).map(|carrier| carrier.site), &domains);

    // A pod that both states the term and is meant by it is in both tallies, and does not repel itself.
    let mut is_both = FxHashMap::default();
    for (crowds, opponents) in [(carriers, &meant), (&placed[..], &stating)] {
        for newcomer in judged(crowds) {
            let profile = &*newcomer.pod.profile;
            let itself = *is_both.entry(std::ptr::from_ref(profile)).or_insert_with(|| {
                profile.shape.anti_affinities.contains(term) && means(term, profile, world.layout.snapshot)
            });
            if findings.pinned(newcomer, &domains).is_some_and(|domain| opponents.get(domain) > usize::from(itself)) {
                findings.add(newcomer, clash(term));
            }
        }
    }
}
