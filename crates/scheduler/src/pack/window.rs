//! Keeps the work for each node within bounds, where a packing has very many items.
//!
//! Filling a node looks at every item that remains. So the items are dealt into batches that are each like the whole,
//! and a batch comes into view when the last has nearly run out.

use super::tier::{Entry, TierProblem, merged};
use crate::collections::FxIndexMap;

/// At least this many entries stay in view. That is enough to fill a node as well as all of them would.
const IN_VIEW: usize = 384;
/// Up to this many entries that belong on the same nodes are kept in one batch.
const KEPT_TOGETHER: usize = 64;
/// An entry with this many units for each batch is shared among them all.
const MANY_UNITS: u32 = 8;

/// The batches that are out of view.
#[derive(Debug, Default)]
pub(super) struct Window(Vec<Vec<Entry>>);

impl Window {
    pub(super) fn shows_all(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the entries out of view, if they are many.
    pub(super) fn narrow(&mut self, tier: &TierProblem, remaining: &mut Vec<Entry>) {
        let batches = remaining.len() / IN_VIEW;
        if batches < 2 || !self.shows_all() {
            return;
        }
        self.0 = vec![Vec::new(); batches];
        for (turn, entries) in companies(tier, std::mem::take(remaining)).into_iter().enumerate() {
            for entry in entries {
                // Pods that need many nodes must share them with every batch, or they would get small ones of their own.
                let least = if tier.items[entry.item].capped_groups.is_empty() { MANY_UNITS } else { 1 };
                let each = Some(entry.count / batches as u32).filter(|each| *each >= least).unwrap_or(0);
                if each > 0 {
                    self.0.iter_mut().for_each(|batch| batch.push(Entry { count: each, ..entry }));
                }
                self.0[turn % batches].push(Entry { count: entry.count - each * batches as u32, ..entry });
            }
        }
    }

    pub(super) fn refill(&mut self, remaining: &mut Vec<Entry>) {
        while let Some(batch) = self.0.pop_if(|_| remaining.len() < IN_VIEW) {
            *remaining = merged(remaining.drain(..).chain(batch));
        }
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.0.into_iter().flatten()
    }
}

/// The entries in small sets that should be seen together: those of one template, as a team's are, or else those with
/// the same rules about their neighbours, as a tenant's are.
fn companies(tier: &TierProblem, entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let template = |entry: &Entry| {
        let (_, cheapest) = tier.bin_types_in(tier.items[entry.item].set_id).next()?;
        Some(tier.problem.groups[cheapest.buyable.group].part.template)
    };
    let by_template = split_if_many(entries, template).into_iter();
    let by_rules = by_template.flat_map(|entries| split_if_many(entries, |entry| tier.items[entry.item].updates));
    by_rules.flat_map(|entries| split_if_many(entries, |entry| entry.item)).collect()
}

fn split_if_many<K: Eq + std::hash::Hash>(entries: Vec<Entry>, key: impl Fn(&Entry) -> K) -> Vec<Vec<Entry>> {
    if entries.len() <= KEPT_TOGETHER {
        return vec![entries];
    }
    let mut by_key = FxIndexMap::<K, Vec<Entry>>::default();
    entries.into_iter().for_each(|entry| by_key.entry(key(&entry)).or_default().push(entry));
    by_key.into_values().collect()
}
