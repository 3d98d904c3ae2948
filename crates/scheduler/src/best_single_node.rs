//! Whether a set of offerings has a node for a pod, and how good the best one is.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_pricing::bill::{Fleet, Stocks};

use crate::offerings::{Launchable, NodeOption, OfferingSet, TemplateOfferings};
use crate::quotas::Quotas;
use crate::vector::Vector;

/// A node that a commitment has room for counts for this share of its price.
const COVERED_SHARE: f64 = 0.02;

/// What comes before price. A pod goes to the lowest tier that can take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tier {
    weight: Reverse<i32>,
    relaxes_min_values: bool,
}

impl Tier {
    pub(crate) fn of(launchable: &Launchable, template: usize, option: &NodeOption) -> Self {
        Self { weight: Reverse(launchable.pool(template).weight), relaxes_min_values: !option.meets_min_values }
    }
}

/// The best node for a pod alone. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BestSingleNode {
    tier: Tier,
    is_special: bool,
    pub(crate) micro_dollars: u64,
}

/// The answers so far, under the quotas that a pass begins with.
#[derive(Debug)]
pub(crate) struct BestSingleNodes {
    known: FxHashMap<(OfferingSet, Vector), Option<BestSingleNode>>,
    /// The stocks of commitments, and what is unused of each.
    unused: Option<(Arc<Stocks>, Vec<f64>)>,
}

/// The cheapest of the part's nodes of this size that a stock would cover in full.
fn least_covered(
    launchable: &mut Launchable,
    part: TemplateOfferings,
    size: &Vector,
    (stocks, unused): &(Arc<Stocks>, Vec<f64>),
) -> Option<u64> {
    let least = stocks.all().filter(|&stock| unused[stock] > 0.0).filter_map(|stock| {
        let options = launchable.covered_options(part, stocks, stock);
        let covered =
            options.iter().find(|it| size.fits(&it.option.room) && it.draw <= unused[stock] * (1.0 + 1e-9))?;
        Some(((covered.extras.dollars() + COVERED_SHARE * covered.option.cost) * 1e6) as u64)
    });
    least.min()
}

impl BestSingleNodes {
    pub(crate) fn new(fleet: Option<&Fleet>) -> Self {
        Self { known: FxHashMap::default(), unused: fleet.map(|fleet| (fleet.stocks().clone(), fleet.settle().unused)) }
    }

    pub(crate) fn get(
        &mut self,
        launchable: &mut Launchable,
        quotas: &Quotas,
        offerings: OfferingSet,
        size: &Vector,
    ) -> Option<BestSingleNode> {
        *self.known.entry((offerings, *size)).or_insert_with(|| {
            let parts = launchable.sets.parts(offerings).to_vec();
            // Each template is asked apart, since pools differ in weight and in what their limits leave.
            let best_nodes = parts.into_iter().filter_map(|part| {
                let (node_options, sized_option) = (launchable.node_options(part), launchable.sized_option(part, size));
                let mut best: Option<BestSingleNode> = None;
                for option in sized_option.iter().chain(&*node_options).filter(|option| size.fits(&option.room)) {
                    if quotas.initial.allows(&quotas.charges(launchable, part.template, option)) {
                        let tier = Tier::of(launchable, part.template, option);
                        let best_node = BestSingleNode {
                            tier,
                            is_special: option.is_special,
                            micro_dollars: (option.cost * 1e6) as u64,
                        };
                        best = Some(best.map_or(best_node, |best| best.min(best_node)));
                        // Options come cheapest first, so no later one can rank above this.
                        if option.meets_min_values && !option.is_special {
                            break;
                        }
                    }
                }
                let covered = self.unused.as_ref().and_then(|unused| least_covered(launchable, part, size, unused));
                best.map(|best| BestSingleNode {
                    micro_dollars: best.micro_dollars.min(covered.unwrap_or(u64::MAX)),
                    ..best
                })
            });
            best_nodes.min()
        })
    }
}
