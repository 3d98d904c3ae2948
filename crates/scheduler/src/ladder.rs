//! The order in which a pod gives up what it only prefers.
//!
//! Innermost, the terms of its required node affinity are admitted one by one, since people list them as fallbacks.
//! Then one preference is dropped and the terms start over. Last, `PreferNoSchedule` taints are borne and all of it
//! starts over.

use std::cmp::Reverse;

use tenon_model::{PodAffinityTerm, PodShape, PreferencePolicy, Preferred, Requirements, Spread};

use crate::class::Class;
use crate::shop::{Region, Shop, SoftTaints};

/// The heaviest preferences of each kind that count. A ladder grows with their number.
const MOST_WISHES: usize = 8;
/// Required terms past this many are admitted all at once.
const MOST_TERM_STEPS: usize = 8;

/// Something that a pod prefers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Wish<'a> {
    Affinity(&'a PodAffinityTerm),
    AntiAffinity(&'a PodAffinityTerm),
    Node(&'a Requirements),
    Spread(&'a Spread),
}

/// The pod's preferences, in the order in which they are dropped.
pub(crate) fn wishes(shape: &PodShape, policy: PreferencePolicy) -> Vec<Wish<'_>> {
    fn heaviest_first<T>(wishes: &[Preferred<T>]) -> impl Iterator<Item = &T> {
        let mut sorted: Vec<_> = wishes.iter().collect();
        sorted.sort_by_key(|wish| Reverse(wish.weight));
        sorted.into_iter().take(MOST_WISHES).map(|wish| &wish.term)
    }
    if policy == PreferencePolicy::Ignore {
        return Vec::new();
    }
    (heaviest_first(&shape.preferred_affinities).map(Wish::Affinity))
        .chain(heaviest_first(&shape.preferred_anti_affinities).map(Wish::AntiAffinity))
        .chain(heaviest_first(&shape.preferred_node_terms).map(Wish::Node))
        .chain(shape.spreads.iter().filter(|spread| !spread.required).take(MOST_WISHES).map(Wish::Spread))
        .collect()
}

/// What a pod insists on at one step of its ladder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rung<'a> {
    /// How many of its wishes it has given up.
    pub(crate) dropped: usize,
    pub(crate) soft_taints: SoftTaints,
    /// The heaviest preferred node term that is left.
    pub(crate) wished: Option<&'a Requirements>,
    /// The required terms that a new node may meet. An existing node may meet any.
    terms: &'a [Requirements],
}

impl Rung<'_> {
    /// The new nodes that suit the pod's labels, taints and volumes.
    pub(crate) fn region(&self, class: &Class, shop: &mut Shop) -> Region {
        let shape = class.shape();
        let mut bounds = vec![shop.meeting(&shape.node_selector), shop.meeting_any(self.terms)];
        bounds.extend(self.wished.map(|term| shop.meeting(term)));
        bounds.extend(class.volumes().map(|volume| shop.meeting_any(&volume.terms)));
        let tolerated = shop.tolerated_by(&shape.tolerations, self.soft_taints);
        bounds.into_iter().fold(tolerated, |region, bound| shop.regions.and(region, bound))
    }
}

/// Never empty. The last rung asks for nothing but what is required.
pub(crate) fn ladder(shape: &PodShape, policy: PreferencePolicy, has_soft_taints: bool) -> Vec<Rung<'_>> {
    let (wishes, terms) = (wishes(shape, policy), &shape.node_terms[..]);
    let mut rungs = Vec::new();
    for soft_taints in [SoftTaints::Bar, SoftTaints::Pass].into_iter().skip(usize::from(!has_soft_taints)) {
        for dropped in 0..=wishes.len() {
            let mut left = wishes[dropped..].iter();
            let wished = left.find_map(|wish| if let Wish::Node(term) = wish { Some(*term) } else { None });
            let steps = (1..terms.len().min(MOST_TERM_STEPS)).chain([terms.len()]);
            rungs.extend(steps.map(|admitted| Rung { dropped, soft_taints, wished, terms: &terms[..admitted] }));
        }
    }
    rungs
}
