//! Required topology spread.
//!
//! The kindest order of placing is assumed. When the last constrained pod enters a domain, it finds there the running
//! pods and the other constrained ones, and the emptiest domain holds at most what it ends with. So skew that was there
//! before, or that comes from pods without the constraint, is no fault.

use rustc_hash::FxHashSet;
use tenon_model::{Selector, Spread, Text};

use super::census::{Crowd, gather, members};
use super::domains::{Domain, Tally};
use super::reach::{Reach, Survey};
use super::{Findings, Newcomer, World};
use crate::Violation;
use crate::layout::Trust;

pub(super) fn judge(world: &World, findings: &mut Findings) {
    let constraints = world.newcomers.crowds.iter().flat_map(|crowd| {
        let (namespace, shape) = (&crowd.profile.namespace, &*crowd.profile.shape);
        let required = shape.spreads.iter().filter(|spread| spread.required);
        required.map(move |spread| ((namespace, spread, Reach { spread, shape }.key()), crowd))
    });
    let mut survey = Survey::default();
    for ((namespace, spread, _), mut carriers) in gather(constraints) {
        // A pod that states one constraint twice is still one pod.
        carriers.dedup_by(|a, b| std::ptr::eq(*a, *b));
        Constraint { namespace, spread, carriers }.judge(world, &mut survey, findings);
    }
}

/// A constraint, and the placed pods that carry it and agree on which nodes count.
struct Constraint<'w, 'a> {
    namespace: &'a Text,
    spread: &'a Spread,
    carriers: Vec<&'w Crowd<'a, Newcomer<'a>>>,
}

impl<'a> Constraint<'_, 'a> {
    fn judge(&self, world: &World<'_, 'a>, survey: &mut Survey<'a>, findings: &mut Findings) {
        let Self { namespace, spread, ref carriers } = *self;
        let domains = world.atlas.under(&spread.topology_key);
        let judged: Vec<_> = (members(carriers).filter(|carrier| carrier.trust == Trust::None))
            .filter_map(|carrier| Some((carrier, findings.required(carrier, &domains)?)))
            .collect();
        // kube-scheduler counts no pod for a selector that is empty.
        let counts_any = matches!(&spread.selector, Selector::Matching(requirements) if !requirements.is_empty());
        let Some((first, _)) = judged.first().filter(|_| counts_any) else { return };
        let reach = Reach { spread, shape: &first.pod.profile.shape };

        let running = world.running.matching(&spread.selector, namespace);
        let daemons = if domains.are_hosts() { world.daemons.matching(&spread.selector, namespace) } else { vec![] };
        let before: Tally = (members(&running).copied().chain(members(&daemons).map(|daemon| daemon.site)))
            .filter(|site| reach.includes(world.layout, *site))
            .filter_map(|site| domains.certain(site))
            .collect();
        let counts_itself = |carrier: &Newcomer| spread.selector.matches(&carrier.pod.profile.labels);
        let constrained: Tally = judged.iter().filter(|(pod, _)| counts_itself(pod)).map(|(_, at)| *at).collect();

        let emptiest = if domains.are_hosts() {
            0
        } else {
            let selected = world.newcomers.matching(&spread.selector, namespace);
            let added: Tally = (members(&selected).filter(|pod| reach.includes(world.layout, pod.site)))
                .filter_map(|pod| findings.pinned(pod, &domains))
                .collect();
            let mut counted = survey.domains(reach, world.layout, &domains).clone();
            counted.extend(judged.iter().map(|(_, domain)| *domain));
            self.final_minimum(&counted, &before, &added)
        };
        for (carrier, domain) in judged {
            let skew = (before.get(domain) + constrained.get(domain)).saturating_sub(emptiest);
            if skew > spread.max_skew as usize {
                findings.add(carrier, |pod| Violation::Skew { pod, key: spread.topology_key.clone(), skew });
            }
        }
    }

    fn final_minimum(&self, counted: &FxHashSet<Domain<'a>>, before: &Tally<'a>, added: &Tally<'a>) -> usize {
        let opened = added.domains().filter(|domain| !counted.contains(domain)).count();
        if counted.len() + opened < self.spread.min_domains as usize {
            return 0;
        }
        counted.iter().map(|&domain| before.get(domain) + added.get(domain)).min().unwrap_or(0)
    }
}
