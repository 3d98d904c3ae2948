//! A packing problem as plain data, which any thread can work on.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::budget::{Budget, Draw};
use crate::quote::Tier;
use crate::shop::{Choice, Offers, Part, Region, Shop};
use crate::topology::{NO_CAP, Touch};
use crate::vector::Vector;
use crate::{FxIndexMap, FxIndexSet};

/// Units that are alike to the packer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Goods {
    pub(crate) region: Region,
    pub(crate) size: Vector,
    pub(crate) touches: Arc<[Touch]>,
    pub(crate) priority: i32,
    pub(crate) is_counted_on: bool,
    pub(crate) pods_each: u32,
}

/// Goods within one market.
#[derive(Clone, Debug)]
pub(super) struct Item {
    /// An index into the goods of the whole pass.
    pub(super) source: usize,
    pub(super) goods: Goods,
    /// Its region, by its index among the market's.
    pub(super) reach: usize,
    pub(super) count: u32,
}

impl Item {
    /// The counters that limit how many of it a node takes, and the share of a node that one uses up.
    pub(super) fn crowds(&self) -> impl Iterator<Item = (usize, f64)> {
        let capped = self.goods.touches.iter().filter(|touch| touch.adds > 0 && touch.cap != NO_CAP);
        capped.map(|touch| (touch.counter, f64::from(touch.adds) / f64::from(touch.cap.max(touch.adds))))
    }
}

/// Offers that the same items can use.
#[derive(Debug)]
pub(super) struct Cell {
    pub(super) part: Part,
    pub(super) reaches: FixedBitSet,
}

/// A node that can be bought.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) cell: usize,
    pub(super) choice: Choice,
    pub(super) tier: Tier,
    pub(super) draws: Vec<Draw>,
    /// The account of its reservation.
    pub(super) slot: Option<usize>,
}

/// Items and the nodes for them. No two markets share a template or an account.
#[derive(Debug, Default)]
pub(super) struct Market {
    pub(super) items: Vec<Item>,
    pub(super) reaches: usize,
    pub(super) cells: Vec<Cell>,
    pub(super) candidates: Vec<Candidate>,
}

impl Market {
    pub(super) fn takes(&self, candidate: &Candidate, item: &Item) -> bool {
        self.cells[candidate.cell].reaches.contains(item.reach) && item.goods.size.fits(&candidate.choice.room)
    }
}

/// Splits the goods into markets that can be packed apart.
pub(super) fn markets(goods: &[(Goods, u32)], shop: &mut Shop, budget: &Budget) -> Vec<Market> {
    let regions: FxIndexSet<Region> = goods.iter().map(|(goods, _)| goods.region).collect();
    let mut links = Links((0..shop.templates.len() + budget.funds.0.len()).collect());
    for &region in &regions {
        let parts = shop.regions.parts(region).to_vec();
        for &part in &parts {
            links.join(parts[0].template, part.template);
            let choices = shop.choices(part);
            let slots = choices.iter().filter_map(|choice| budget.slot_account(shop, part.template, choice.offer));
            for account in budget.limit_accounts(shop.templates[part.template].pool).chain(slots) {
                links.join(part.template, shop.templates.len() + account);
            }
        }
    }
    let mut groups: FxIndexMap<Option<usize>, (FxIndexSet<Region>, Vec<Item>)> = FxIndexMap::default();
    for (source, (goods, count)) in goods.iter().enumerate() {
        let root = shop.regions.parts(goods.region).first().map(|part| links.root(part.template));
        let (regions, items) = groups.entry(root).or_default();
        items.push(Item { source, goods: goods.clone(), reach: regions.insert_full(goods.region).0, count: *count });
    }
    groups.into_values().map(|(regions, items)| market(&regions, items, shop, budget)).collect()
}

fn market(regions: &FxIndexSet<Region>, items: Vec<Item>, shop: &mut Shop, budget: &Budget) -> Market {
    let mut uses: FxIndexMap<usize, FxIndexMap<Offers, Vec<usize>>> = FxIndexMap::default();
    for (reach, &region) in regions.iter().enumerate() {
        for part in shop.regions.parts(region) {
            uses.entry(part.template).or_default().entry(part.offers).or_default().push(reach);
        }
    }
    uses.sort_keys();
    let mut market = Market { items, reaches: regions.len(), ..Market::default() };
    for (template, sets) in uses {
        let mut pieces: FxIndexSet<Offers> =
            shop.regions.atoms(shop.templates[template].offers, sets.keys().copied()).into_iter().collect();
        if shop.has_floors(template) {
            // The choice that `minValues` asks for may span several atoms.
            pieces.extend(sets.keys().copied());
        }
        for offers in pieces {
            let mut reaches = FixedBitSet::with_capacity(regions.len());
            reaches.extend(sets.iter().filter(|(set, _)| shop.is_within(offers, **set)).flat_map(|(_, of)| of.clone()));
            if !reaches.is_clear() {
                let own = sets.get(&offers).map_or(&[][..], Vec::as_slice);
                market.add_cell(Cell { part: Part { template, offers }, reaches }, own, shop, budget);
            }
        }
    }
    market
}

impl Market {
    /// `own` are the reaches that have exactly this cell's offers.
    fn add_cell(&mut self, cell: Cell, own: &[usize], shop: &mut Shop, budget: &Budget) {
        let (part, mut choices) = (cell.part, shop.choices(cell.part).to_vec());
        if shop.has_floors(part.template) {
            for item in self.items.iter().filter(|item| own.contains(&item.reach)) {
                let tailored = shop.tailored(part, &item.goods.size);
                choices.extend(
                    tailored
                        .filter(|new| choices.iter().all(|known| known.room != new.room || !known.meets_min_values)),
                );
            }
        }
        for choice in choices {
            let (tier, draws) = (Tier::of(shop, part.template, &choice), budget.draws(shop, part.template, &choice));
            if budget.funds.afford(&draws) {
                let slot = budget.slot_account(shop, part.template, choice.offer);
                self.candidates.push(Candidate { cell: self.cells.len(), choice, tier, draws, slot });
            }
        }
        self.cells.push(cell);
    }
}

/// Disjoint sets.
struct Links(Vec<usize>);

impl Links {
    fn root(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
