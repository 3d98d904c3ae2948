//! Sets of new nodes. Equal sets are stored once and each operation on them is remembered, so most filtering is a
//! look-up.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::collections::FxIndexSet;

/// Some offerings of one catalog, as the number of an interned bitset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OfferingBits(u32);

impl OfferingBits {
    pub(crate) const NONE: Self = Self(0);
}

/// Some offerings of one template: one *part* of an [`OfferingSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TemplateOfferings {
    pub(crate) template: usize,
    pub(crate) bits: OfferingBits,
}

/// Some offerings of each of some templates: the new nodes on which something may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OfferingSet(u32);

impl OfferingSet {
    pub(crate) const EMPTY: Self = Self(0);

    pub(crate) fn is_empty(self) -> bool {
        self == Self::EMPTY
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    And,
    Or,
    Minus,
}

#[derive(Debug)]
pub(crate) struct OfferingSets {
    bitsets: FxIndexSet<FixedBitSet>,
    sets: FxIndexSet<Vec<TemplateOfferings>>,
    combined_bits: FxHashMap<(Operation, OfferingBits, OfferingBits), OfferingBits>,
    combined_sets: FxHashMap<(Operation, OfferingSet, OfferingSet), OfferingSet>,
}

impl Default for OfferingSets {
    fn default() -> Self {
        Self {
            bitsets: [FixedBitSet::new()].into_iter().collect(),
            sets: [Vec::new()].into_iter().collect(),
            combined_bits: FxHashMap::default(),
            combined_sets: FxHashMap::default(),
        }
    }
}

impl OfferingSets {
    pub(crate) fn len(&self) -> usize {
        self.bitsets.len() + self.sets.len()
    }

    pub(crate) fn intern(&mut self, bitset: FixedBitSet) -> OfferingBits {
        if bitset.is_clear() { OfferingBits::NONE } else { OfferingBits(self.bitsets.insert_full(bitset).0 as u32) }
    }

    pub(crate) fn bitset(&self, bits: OfferingBits) -> &FixedBitSet {
        &self.bitsets[bits.0 as usize]
    }

    pub(crate) fn combine(&mut self, a: OfferingBits, operation: Operation, b: OfferingBits) -> OfferingBits {
        if let Some(&known) = self.combined_bits.get(&(operation, a, b)) {
            return known;
        }
        let mut bitset = self.bitset(a).clone();
        match operation {
            Operation::And => bitset.intersect_with(self.bitset(b)),
            Operation::Or => bitset.union_with(self.bitset(b)),
            Operation::Minus => bitset.difference_with(self.bitset(b)),
        }
        let result = self.intern(bitset);
        self.combined_bits.insert((operation, a, b), result);
        result
    }

    pub(crate) fn both(&mut self, a: OfferingBits, b: OfferingBits) -> OfferingBits {
        if a == b { a } else { self.combine(a, Operation::And, b) }
    }

    /// Splits `whole` until each piece is wholly inside or wholly outside each of `cuts`.
    pub(crate) fn partition(
        &mut self,
        whole: OfferingBits,
        cuts: impl IntoIterator<Item = OfferingBits>,
    ) -> Vec<OfferingBits> {
        cuts.into_iter().fold(vec![whole], |pieces, cut| {
            let halves = pieces.into_iter().flat_map(|piece| [(piece, Operation::And), (piece, Operation::Minus)]);
            let halves = halves.map(|(piece, operation)| self.combine(piece, operation, cut));
            halves.filter(|half| *half != OfferingBits::NONE).collect()
        })
    }

    /// The parts must be in the order of their templates.
    pub(crate) fn intern_parts(&mut self, mut parts: Vec<TemplateOfferings>) -> OfferingSet {
        parts.retain(|part| part.bits != OfferingBits::NONE);
        OfferingSet(self.sets.insert_full(parts).0 as u32)
    }

    pub(crate) fn parts(&self, offerings: OfferingSet) -> &[TemplateOfferings] {
        &self.sets[offerings.0 as usize]
    }

    pub(crate) fn bits_of(&self, offerings: OfferingSet, template: usize) -> OfferingBits {
        let parts = self.parts(offerings);
        parts
            .binary_search_by_key(&template, |part| part.template)
            .map_or(OfferingBits::NONE, |index| parts[index].bits)
    }

    pub(crate) fn and(&mut self, a: OfferingSet, b: OfferingSet) -> OfferingSet {
        // The work goes by the parts of the first.
        let (a, b) = if self.parts(a).len() <= self.parts(b).len() { (a, b) } else { (b, a) };
        if a == b { a } else { self.apply(a, Operation::And, b) }
    }

    pub(crate) fn or(&mut self, a: OfferingSet, b: OfferingSet) -> OfferingSet {
        self.apply(a, Operation::Or, b)
    }

    pub(crate) fn minus(&mut self, a: OfferingSet, b: OfferingSet) -> OfferingSet {
        self.apply(a, Operation::Minus, b)
    }

    fn apply(&mut self, a: OfferingSet, operation: Operation, b: OfferingSet) -> OfferingSet {
        if let Some(&known) = self.combined_sets.get(&(operation, a, b)) {
            return known;
        }
        let mut templates: Vec<usize> = self.parts(a).iter().map(|part| part.template).collect();
        if operation == Operation::Or {
            templates.extend(self.parts(b).iter().map(|part| part.template));
            templates.sort_unstable();
            templates.dedup();
        }
        let part = |template| {
            let bits = self.combine(self.bits_of(a, template), operation, self.bits_of(b, template));
            TemplateOfferings { template, bits }
        };
        let parts = templates.into_iter().map(part).collect();
        let result = self.intern_parts(parts);
        self.combined_sets.insert((operation, a, b), result);
        result
    }
}
