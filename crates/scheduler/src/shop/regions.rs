//! Sets of new nodes. Equal sets are stored once and each operation on them is remembered, so most filtering is a
//! look-up.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::FxIndexSet;

/// Some offers of one stock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Offers(u32);

impl Offers {
    pub(crate) const NONE: Self = Self(0);
}

/// Some offers of one template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub(crate) template: usize,
    pub(crate) offers: Offers,
}

/// Some offers of each of some templates: the new nodes on which something may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Region(u32);

impl Region {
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
pub(crate) struct Regions {
    offers: FxIndexSet<FixedBitSet>,
    regions: FxIndexSet<Vec<Part>>,
    combined_offers: FxHashMap<(Operation, Offers, Offers), Offers>,
    combined_regions: FxHashMap<(Operation, Region, Region), Region>,
}

impl Default for Regions {
    fn default() -> Self {
        Self {
            offers: [FixedBitSet::new()].into_iter().collect(),
            regions: [Vec::new()].into_iter().collect(),
            combined_offers: FxHashMap::default(),
            combined_regions: FxHashMap::default(),
        }
    }
}

impl Regions {
    pub(crate) fn len(&self) -> usize {
        self.offers.len() + self.regions.len()
    }

    pub(crate) fn intern(&mut self, bits: FixedBitSet) -> Offers {
        if bits.is_clear() { Offers::NONE } else { Offers(self.offers.insert_full(bits).0 as u32) }
    }

    pub(crate) fn bits(&self, offers: Offers) -> &FixedBitSet {
        &self.offers[offers.0 as usize]
    }

    pub(crate) fn combine(&mut self, a: Offers, operation: Operation, b: Offers) -> Offers {
        if let Some(&known) = self.combined_offers.get(&(operation, a, b)) {
            return known;
        }
        let mut bits = self.bits(a).clone();
        match operation {
            Operation::And => bits.intersect_with(self.bits(b)),
            Operation::Or => bits.union_with(self.bits(b)),
            Operation::Minus => bits.difference_with(self.bits(b)),
        }
        let result = self.intern(bits);
        self.combined_offers.insert((operation, a, b), result);
        result
    }

    pub(crate) fn both(&mut self, a: Offers, b: Offers) -> Offers {
        if a == b { a } else { self.combine(a, Operation::And, b) }
    }

    /// Splits `whole` until each piece is wholly inside or wholly outside each of `cuts`.
    pub(crate) fn atoms(&mut self, whole: Offers, cuts: impl IntoIterator<Item = Offers>) -> Vec<Offers> {
        cuts.into_iter().fold(vec![whole], |pieces, cut| {
            let halves = pieces.into_iter().flat_map(|piece| [(piece, Operation::And), (piece, Operation::Minus)]);
            let halves = halves.map(|(piece, operation)| self.combine(piece, operation, cut));
            halves.filter(|half| *half != Offers::NONE).collect()
        })
    }

    /// The parts must be in the order of their templates.
    pub(crate) fn region(&mut self, mut parts: Vec<Part>) -> Region {
        parts.retain(|part| part.offers != Offers::NONE);
        Region(self.regions.insert_full(parts).0 as u32)
    }

    pub(crate) fn parts(&self, region: Region) -> &[Part] {
        &self.regions[region.0 as usize]
    }

    pub(crate) fn offers_of(&self, region: Region, template: usize) -> Offers {
        let parts = self.parts(region);
        parts.binary_search_by_key(&template, |part| part.template).map_or(Offers::NONE, |index| parts[index].offers)
    }

    pub(crate) fn and(&mut self, a: Region, b: Region) -> Region {
        if a == b { a } else { self.apply(a, Operation::And, b) }
    }

    pub(crate) fn or(&mut self, a: Region, b: Region) -> Region {
        self.apply(a, Operation::Or, b)
    }

    pub(crate) fn minus(&mut self, a: Region, b: Region) -> Region {
        self.apply(a, Operation::Minus, b)
    }

    fn apply(&mut self, a: Region, operation: Operation, b: Region) -> Region {
        if let Some(&known) = self.combined_regions.get(&(operation, a, b)) {
            return known;
        }
        let mut templates: Vec<usize> = self.parts(a).iter().map(|part| part.template).collect();
        if operation == Operation::Or {
            templates.extend(self.parts(b).iter().map(|part| part.template));
            templates.sort_unstable();
            templates.dedup();
        }
        let part = |template| {
            let offers = self.combine(self.offers_of(a, template), operation, self.offers_of(b, template));
            Part { template, offers }
        };
        let parts = templates.into_iter().map(part).collect();
        let result = self.region(parts);
        self.combined_regions.insert((operation, a, b), result);
        result
    }
}
