//! A quick test of whether a running pod has anything to do with some new ones. In a large cluster few have.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Profile, Selector, Text};

type Pairs<'a> = FxHashMap<&'a str, FxHashSet<&'a str>>;

/// What some new pods look for in others, and what others could look for in them.
#[derive(Debug, Default)]
pub struct Sieve<'a> {
    labels: Pairs<'a>,
    /// Each selector of the new pods needs one of these, unless `seeks_any`.
    sought: Pairs<'a>,
    seeks_any: bool,
}

/// The keys that a selector needs, each with the values of which it needs one. `None` if it matches nothing.
fn needs(selector: &Selector) -> Option<impl Iterator<Item = (&Text, impl Iterator<Item = &Text>)>> {
    let Selector::Matching(requirements) = selector else { return None };
    let present = requirements.iter().filter(|(_, requirement)| !requirement.allows(None));
    Some(present.filter_map(|(key, requirement)| Some((key, requirement.listed()?.iter()))))
}

fn has(pairs: &Pairs<'_>, key: &str, value: &str) -> bool {
    pairs.get(key).is_some_and(|values| values.contains(value))
}

impl<'a> Sieve<'a> {
    /// For new pods with these profiles.
    pub fn new(profiles: impl IntoIterator<Item = &'a Profile>) -> Self {
        let mut sieve = Self::default();
        for Profile { labels, shape, .. } in profiles {
            labels.iter().for_each(|(key, value)| _ = sieve.labels.entry(key).or_default().insert(value));
            let wished = shape.preferred_affinities.iter().chain(&shape.preferred_anti_affinities);
            let terms = shape.affinities.iter().chain(&shape.anti_affinities).chain(wished.map(|wish| &wish.term));
            let selectors = terms.map(|term| &term.selector).chain(shape.spreads.iter().map(|spread| &spread.selector));
            for mut needs in selectors.filter_map(needs) {
                match needs.next() {
                    Some((key, values)) => sieve.sought.entry(key).or_default().extend(values.map(|value| &**value)),
                    None => sieve.seeks_any = true,
                }
            }
        }
        sieve
    }

    /// False only if no rule of a new pod counts this one, and it has no host port and repels none of them.
    pub fn may_matter(&self, running: &Profile) -> bool {
        let may_mean_one = |selector| {
            needs(selector)
                .is_some_and(|mut needs| needs.all(|(key, mut values)| values.any(|it| has(&self.labels, key, it))))
        };
        self.seeks_any
            || running.labels.iter().any(|(key, value)| has(&self.sought, key, value))
            || !running.shape.host_ports.is_empty()
            || running.shape.anti_affinities.iter().any(|term| may_mean_one(&term.selector))
    }
}
