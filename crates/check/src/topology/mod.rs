//! The rules between pods, judged on the state that the plan ends in.
//!
//! A leaving node counts only for the pods that stay on it. Daemons that are yet to start count for terms on the hostname only.
//! Terminating pods count for affinity and anti-affinity only.

mod affinity;
mod anti_affinity;
mod counted_pods;
mod domains;
mod findings;
mod free_volumes;
mod pod_index;
mod shared_volumes;
mod spread;
mod spread_scope;

use std::mem::discriminant;

use rustc_hash::FxHashSet;

use self::counted_pods::CountedPods;
use self::domains::NodeRef;
use self::findings::Findings;
use crate::fault::{Fault, Subject};
use crate::placements::Placements;

pub(crate) fn faults(placements: &Placements) -> Vec<Fault> {
    if placements.claims.is_empty() && placements.used.is_empty() {
        return Vec::new();
    }
    let counted_pods = CountedPods::new(placements);
    let mut findings = Findings::default();
    spread::judge(&counted_pods, &mut findings);
    affinity::judge(&counted_pods, &mut findings);
    anti_affinity::judge(&counted_pods, &mut findings);
    shared_volumes::judge(&counted_pods, &mut findings);
    free_volumes::judge(&counted_pods, &mut findings);

    let mut seen = FxHashSet::default();
    let distinct =
        findings.0.into_iter().filter(|(node_ref, violation)| seen.insert((*node_ref, discriminant(violation))));
    let subject = |node_ref| match node_ref {
        NodeRef::Claim(index) => Subject::Claim(index),
        NodeRef::Node(index) => {
            placements.snapshot.nodes.get(index).map_or(Subject::Plan, |n| Subject::Node(n.name.clone()))
        }
    };
    distinct.map(|(node_ref, violation)| Fault { subject: subject(node_ref), violation }).collect()
}
