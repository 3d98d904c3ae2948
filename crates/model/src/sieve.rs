//! A quick test of whether a running pod has anything to do with some new ones. In a large cluster few have.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::labels::Marks;
use crate::{Labels, Profile, Selector};

/// With more, looking a pod's labels up is quicker than trying each pair's marks.
const MOST_MARKS: usize = 64;

type Pairs<'a> = FxHashMap<&'a str, FxHashSet<&'a str>>;

/// What some new pods look for in others, and what others could look for in them.
#[derive(Debug, Default)]
pub struct Sieve<'a> {
    labels: Pairs<'a>,
    /// Each selector of the new pods needs one of these, unless `seeks_any`.
    sought: Pairs<'a>,
    /// The marks of each of `sought`, if they are few.
    marks: Option<Vec<Marks>>,
    seeks_any: bool,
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
            for mut needs in selectors.filter_map(Selector::needs) {
                match needs.next() {
                    Some((key, values)) => {
                        sieve.sought.entry(key).or_default().extend(values.iter().map(|value| &**value))
                    }
                    None => sieve.seeks_any = true,
                }
            }
        }
        let sought = sieve.sought.iter().flat_map(|(key, values)| values.iter().map(|value| Marks::of(key, value)));
        sieve.marks = Some(sought.take(MOST_MARKS + 1).collect::<Vec<_>>()).filter(|marks| marks.len() <= MOST_MARKS);
        sieve
    }

    fn is_sought(&self, labels: &Labels) -> bool {
        self.marks.as_ref().is_none_or(|marks| marks.iter().any(|pair| labels.may_have(*pair)))
            && labels.iter().any(|(key, value)| has(&self.sought, key, value))
    }

    /// False only if no rule of a new pod counts this one, and it has no host port and repels none of them.
    pub fn may_matter(&self, running: &Profile) -> bool {
        let may_mean_one = |selector: &Selector| {
            selector
                .needs()
                .is_some_and(|mut needs| needs.all(|(key, values)| values.iter().any(|it| has(&self.labels, key, it))))
        };
        self.seeks_any
            || self.is_sought(&running.labels)
            || !running.shape.host_ports.is_empty()
            || running.shape.anti_affinities.iter().any(|term| may_mean_one(&term.selector))
    }
}
