//! A price below which no packing can go.
//!
//! Any prices at which no node is worth more than it costs give one: the pods' worth at those prices. A reserved node
//! may be worth more, so each free slot takes its surplus off the bound.

use rustc_hash::FxHashMap;

use super::floor::{Entry, Floor, Taste, heap};
use super::market::Market;
use super::prices::Prices;
use crate::budget::{Budget, Funds};
use crate::shop::Shop;

/// Covers the rounding of single-precision amounts.
const ROUNDING: f64 = 1e-5;

/// In dollars an hour.
pub(super) fn of(market: &Market, shop: &Shop, budget: &Budget) -> f64 {
    let everything = |count: usize| (0..count).collect::<Vec<_>>();
    let floor =
        Floor::new(market, &everything(market.candidates.len()), &everything(market.items.len()), Taste::default());
    let counts = floor.pieces.iter().map(|piece| market.items[piece.item].count);
    let all = heap(counts.enumerate().map(|(piece, count)| Entry { piece, count }));
    let worths: Vec<f64> = floor.shells.iter().map(|shell| shell.worth).collect();
    let mut prices = Prices::new(&floor, &all, &worths);
    prices.update(&floor, &all);

    let (mut scale, mut slots) = (1.0_f64, Vec::new());
    for shell in &floor.shells {
        let (cell, choice) = (shell.candidate.cell, &shell.candidate.choice);
        let tariff = &prices.cell_tariffs[cell];
        let worth = (tariff.of(&shell.amounts, floor.lanes) + tariff.node) * (1.0 + ROUNDING);
        match budget.slot_account(shop, market.cells[cell].part.template, choice.offer) {
            Some(account) => slots.push((account, worth, choice.cost)),
            None if worth > choice.cost => scale = scale.min(choice.cost / worth),
            None => {}
        }
    }
    let pods: f64 = all.iter().map(|entry| prices.value(&floor.pieces[entry.piece]) * f64::from(entry.count)).sum();
    (scale * pods - surplus(&slots, scale, &budget.funds)).max(0.0)
}

fn surplus(slots: &[(usize, f64, f64)], scale: f64, funds: &Funds) -> f64 {
    let mut most: FxHashMap<usize, f64> = FxHashMap::default();
    for &(account, worth, cost) in slots {
        let known = most.entry(account).or_default();
        *known = known.max(scale * worth - cost);
    }
    most.into_iter().map(|(account, each)| each * funds.0[account] as f64).sum()
}
