//! Whether a region has a node for a pod, and how good the best one is.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::shop::{Choice, Region, Shop};
use crate::vector::Vector;

/// What comes before price. A pod goes to the lowest tier that can take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tier {
    weight: Reverse<i32>,
    relaxes_min_values: bool,
}

impl Tier {
    pub(crate) fn of(shop: &Shop, template: usize, choice: &Choice) -> Self {
        Self { weight: Reverse(shop.pool(template).weight), relaxes_min_values: !choice.meets_min_values }
    }
}

/// The best node for a pod alone. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quote {
    tier: Tier,
    is_exotic: bool,
    pub(crate) micro_dollars: u64,
}

/// Quotes under the funds that a pass begins with.
#[derive(Debug, Default)]
pub(crate) struct Quotes(FxHashMap<(Region, Vector), Option<Quote>>);

impl Quotes {
    pub(crate) fn get(&mut self, shop: &mut Shop, budget: &Budget, region: Region, size: &Vector) -> Option<Quote> {
        *self.0.entry((region, *size)).or_insert_with(|| {
            let parts = shop.regions.parts(region).to_vec();
            let quotes = parts.into_iter().filter_map(|part| {
                let (choices, tailored) = (shop.choices(part), shop.tailored(part, size));
                let mut best: Option<Quote> = None;
                for choice in tailored.iter().chain(&*choices).filter(|choice| size.fits(&choice.room)) {
                    if budget.funds.afford(&budget.draws(shop, part.template, choice)) {
                        let tier = Tier::of(shop, part.template, choice);
                        let quote =
                            Quote { tier, is_exotic: choice.is_exotic, micro_dollars: (choice.cost * 1e6) as u64 };
                        best = Some(best.map_or(quote, |best| best.min(quote)));
                        if choice.meets_min_values && !choice.is_exotic {
                            break;
                        }
                    }
                }
                best
            });
            quotes.min()
        })
    }
}
