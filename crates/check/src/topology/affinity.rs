//! Required pod affinity. As in kube-scheduler, only a pod that all of the terms mean is a partner.
//!
//! A pod can be bound once a partner is in its domain, so pods that only wait for each other are at fault. The
//! exception is the first of its kind: a pod that is its own partner, when no partner runs anywhere.

use std::ptr;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Pod, PodAffinityTerm};

use super::census::{Census, Crowd, gather, means, members};
use super::domains::{Domain, Domains, Site};
use super::{Findings, Newcomer, World};
use crate::Violation;
use crate::layout::Trust;

pub(super) fn judge(world: &World, findings: &mut Findings) {
    let stated = world.newcomers.crowds.iter().map(|crowd| (&crowd.profile.shape.affinities[..], crowd));
    let mut groups: Vec<_> = (gather(stated.filter(|(terms, _)| !terms.is_empty())).into_iter())
        .map(|(terms, carriers)| Group::new(world, terms, &carriers, findings))
        .collect();

    let mut unbound: Unbound = groups.iter().flat_map(|group| &group.waiting).map(id).collect();
    loop {
        let before = unbound.len();
        groups.iter_mut().for_each(|group| group.advance(&mut unbound));
        if unbound.len() == before {
            break;
        }
    }
    groups.iter().for_each(|group| group.report(findings));
}

/// The pods whose affinity is not known to hold yet.
type Unbound = FxHashSet<*const Pod>;

fn id(newcomer: &Newcomer) -> *const Pod {
    ptr::from_ref(newcomer.pod)
}

/// One term, and the domains in which it is known to hold.
struct Term<'a> {
    domains: Rc<Domains<'a>>,
    partnered: FxHashSet<Domain<'a>>,
}

impl Term<'_> {
    fn add_partner(&mut self, site: Site) {
        self.partnered.extend(self.domains.certain(site));
    }

    fn holds_at(&self, site: Site) -> bool {
        self.domains.certain(site).is_some_and(|domain| self.partnered.contains(&domain))
    }
}

/// The placed pods that state the same terms.
struct Group<'a> {
    terms: Vec<Term<'a>>,
    /// Placed partners that are not counted in `terms` yet.
    partners: Vec<Newcomer<'a>>,
    /// Pods that need a partner, and have none yet.
    waiting: Vec<Newcomer<'a>>,
    /// Pods that could be the first of their kind. They are partners to other groups, but not to each other.
    founders: Vec<Newcomer<'a>>,
}

fn partners_in<'c, 'a, M>(
    census: &'c Census<'a, M>,
    terms: &[PodAffinityTerm],
    world: &World,
) -> Vec<&'c Crowd<'a, M>> {
    let mut crowds = terms.first().map(|first| census.meant_by(first)).unwrap_or_default();
    crowds.retain(|crowd| terms.iter().skip(1).all(|term| means(term, crowd.profile, world.layout.snapshot)));
    crowds
}

impl<'a> Group<'a> {
    fn new(
        world: &World<'_, 'a>,
        stated: &'a [PodAffinityTerm],
        carriers: &[&Crowd<'a, Newcomer<'a>>],
        findings: &mut Findings,
    ) -> Self {
        let empty = |term: &'a PodAffinityTerm| Term {
            domains: world.atlas.under(&term.topology_key),
            partnered: FxHashSet::default(),
        };
        let mut terms: Vec<_> = stated.iter().map(empty).collect();
        for site in members(&partners_in(&world.running, stated, world)) {
            terms.iter_mut().for_each(|term| term.add_partner(*site));
        }
        let none_runs = terms.iter().all(|term| term.partnered.is_empty());
        for daemon in members(&partners_in(&world.daemons, stated, world)).filter(|daemon| daemon.is_certain) {
            terms.iter_mut().filter(|term| term.domains.are_hosts()).for_each(|term| term.add_partner(daemon.site));
        }

        let mut partners: Vec<_> = members(&partners_in(&world.newcomers, stated, world)).copied().collect();
        for (partner, term) in partners.iter().flat_map(|partner| terms.iter().map(move |term| (partner, term))) {
            findings.pinned(partner, &term.domains);
        }
        let own_partners: FxHashSet<_> = partners.iter().map(id).collect();
        let (founders, waiting): (Vec<_>, _) = (members(carriers).filter(|carrier| carrier.trust != Trust::Whole))
            .filter(|carrier| terms.iter().all(|term| findings.required(carrier, &term.domains).is_some()))
            .partition(|carrier| none_runs && own_partners.contains(&id(carrier)));
        let founding: FxHashSet<_> = founders.iter().map(id).collect();
        partners.retain(|partner| !founding.contains(&id(partner)));
        Self { terms, partners, waiting, founders }
    }

    /// Counts the partners that are bound, and binds the pods that now have one.
    fn advance(&mut self, unbound: &mut Unbound) {
        for partner in self.partners.extract_if(.., |partner| !unbound.contains(&id(partner))) {
            self.terms.iter_mut().for_each(|term| term.add_partner(partner.site));
        }
        let founded = self.founded();
        let has_partner = |pod: &mut Newcomer| {
            self.terms.iter().zip(&founded).all(|(term, founded)| {
                term.holds_at(pod.site) || term.domains.certain(pod.site).is_some_and(|at| founded.contains_key(&at))
            })
        };
        for pod in self.waiting.extract_if(.., has_partner) {
            unbound.remove(&id(&pod));
        }
    }

    /// For each term, the domains that hold founders and no other partner, with their order of appearance.
    fn founded(&self) -> Vec<FxHashMap<Domain<'a>, usize>> {
        let of_term = |term: &Term<'a>| {
            let mut order = FxHashMap::default();
            let alone = self.founders.iter().filter(|founder| !term.holds_at(founder.site));
            for domain in alone.filter_map(|founder| term.domains.certain(founder.site)) {
                let next = order.len();
                order.entry(domain).or_insert(next);
            }
            order
        };
        self.terms.iter().map(of_term).collect()
    }

    /// Only one pod can be first, so only one domain of each term can do without another partner.
    fn report(&self, findings: &mut Findings) {
        for (term, founded) in self.terms.iter().zip(self.founded()) {
            let rank = |pod: &Newcomer| term.domains.certain(pod.site).and_then(|at| founded.get(&at).copied());
            let split_off = self.founders.iter().filter(|founder| rank(founder).is_some_and(|rank| rank > 0));
            let alone = self.waiting.iter().filter(|pod| !term.holds_at(pod.site) && rank(pod).is_none());
            for pod in split_off.chain(alone) {
                findings.add(pod, |pod| Violation::Affinity { pod, key: term.domains.key.clone() });
            }
        }
    }
}
