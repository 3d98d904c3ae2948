//! The fleet's bill as moves are made. Under commitments a node is worth what the bill would lose with it, which depends on
//! all the other nodes. Without them that is its price.

use std::sync::{Arc, OnceLock};

use tenon_model::{CapacityType, Commitment, Instance, PlannedClaim, Pool, Price, Snapshot, Text};
use tenon_pricing::bill::{Fleet, Settlement, Stocks};

/// The share of a stock that two offerings take for a dollar of their prices may differ by this much through rounding.
const ROUNDING: f64 = 1e-6;

/// `None` if there are no commitments.
#[derive(Clone, Default)]
pub(crate) struct RunningBill(Option<Box<Committed>>);

#[derive(Clone)]
struct Committed {
    fleet: Fleet,
    settlement: Settlement,
    /// For each of the snapshot's nodes that counts.
    instances: Arc<[Option<Instance>]>,
    /// For each stock, the most that a unit of it covers of anything that the pools can launch, in dollars an hour.
    best_values: Arc<OnceLock<Vec<f64>>>,
    /// A commitment that ends soon, and the bill without all such.
    after_end: Option<(Text, RunningBill)>,
}

impl Committed {
    fn without(&self, sources: &[usize]) -> Fleet {
        let mut fleet = self.fleet.clone();
        sources.iter().filter_map(|&node| self.instances[node].as_ref()).for_each(|instance| fleet.remove(instance));
        fleet
    }
}

impl RunningBill {
    /// For the fleet that the moves under way will leave.
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        Self::under(&snapshot.commitments, snapshot)
    }

    fn under(commitments: &[Arc<Commitment>], snapshot: &Snapshot) -> Self {
        if commitments.is_empty() {
            return Self(None);
        }
        let instances =
            snapshot.nodes.iter().map(|it| Instance::of_node(it, &snapshot.pools).filter(|_| Fleet::keeps(it)));
        let (instances, mut fleet): (Arc<[_]>, _) =
            (instances.collect(), Fleet::new(Stocks::new(commitments, &snapshot.pools)));
        instances.iter().flatten().for_each(|instance| fleet.add(instance));
        let (ending, lasting): (Vec<_>, Vec<_>) = commitments.iter().cloned().partition(|it| it.ends_soon);
        let after_end = ending.first().map(|first| (first.name.clone(), Self::under(&lasting, snapshot)));
        Self(Some(Box::new(Committed {
            settlement: fleet.settle(),
            fleet,
            instances,
            best_values: Arc::default(),
            after_end,
        })))
    }

    pub(crate) fn has_commitments(&self) -> bool {
        self.0.is_some()
    }

    /// A commitment that ends soon, and the bill without all such.
    pub(crate) fn after_end(&self) -> Option<&(Text, Self)> {
        self.0.as_ref()?.after_end.as_ref()
    }

    /// Makes a move, whose new nodes get their cheapest options.
    pub(crate) fn make(&mut self, sources: &[usize], claims: &[PlannedClaim]) {
        let Some(committed) = &mut self.0 else { return };
        committed.fleet = committed.without(sources);
        claims.iter().filter_map(Instance::of_claim).for_each(|instance| committed.fleet.add(&instance));
        committed.settlement = committed.fleet.settle();
        committed.after_end.iter_mut().for_each(|(_, later)| later.make(sources, claims));
    }

    /// The fleet that new nodes for these nodes' pods would join.
    pub(crate) fn without(&self, sources: &[usize]) -> Option<Fleet> {
        Some(self.0.as_ref()?.without(sources))
    }

    /// What the bill would lose with these nodes, whose prices add up to `price`.
    pub(crate) fn worth(&self, sources: &[usize], price: Price) -> Price {
        self.0
            .as_ref()
            .map_or(price, |it| it.settlement.total().saturating_sub(it.without(sources).settle().total()).min(price))
    }

    /// What the claims would add to the bill in the sources' place, at their cheapest options.
    pub(crate) fn cost(&self, sources: &[usize], claims: &[PlannedClaim]) -> Price {
        let Some(mut fleet) = (!claims.is_empty()).then(|| self.without(sources)).flatten() else {
            return claims.iter().map(|claim| claim.offering.price).sum();
        };
        let before = fleet.settle().total();
        claims.iter().filter_map(Instance::of_claim).for_each(|instance| fleet.add(&instance));
        fleet.settle().total().saturating_sub(before)
    }

    /// The first commitment of which more would lie unused without these nodes.
    pub(crate) fn paying_for(&self, sources: &[usize]) -> Option<Text> {
        let committed = self.0.as_ref()?;
        let (before, after) = (&committed.settlement.unused, committed.without(sources).settle().unused);
        let freed = committed.fleet.stocks().commitments().filter(|&(_, stock)| after[stock] > before[stock]);
        freed.min_by_key(|&(_, stock)| stock).map(|(commitment, _)| commitment.name.clone())
    }

    /// No new nodes in the sources' place could cost this much less than their prices.
    pub(crate) fn most_discount(&self, sources: &[usize], pools: &[Arc<Pool>]) -> Price {
        let Some(committed) = &self.0 else { return Price::ZERO };
        let (stocks, left) = (committed.fleet.stocks(), committed.without(sources).settle());
        let values = committed.best_values.get_or_init(|| best_values(stocks, pools));
        let of_stock = |stock: usize| {
            // A new node may also push out those for which the stock does less.
            let used = stocks.amount(stock) - left.unused[stock];
            values[stock] * left.unused[stock] + (values[stock] * used - left.covered_dollars[stock]).max(0.0)
        };
        Price::from_nanos((stocks.all().map(of_stock).sum::<f64>() * 1e9).ceil() as u64)
    }

    /// Whether each stock that covers `planned` covers `other` at no worse a rate. A launch of `other` in its place then
    /// adds no more to the bill than the difference of their prices.
    pub(crate) fn covers_as_well(&self, other: &Instance, planned: &Instance) -> bool {
        let Some(stocks) = self.0.as_ref().map(|committed| committed.fleet.stocks()) else { return true };
        let rate = |stock: usize, it: &Instance| Some(stocks.draw(stock, it)? / it.price.dollars());
        stocks.all().all(|stock| {
            rate(stock, planned).is_none_or(|own| rate(stock, other).is_some_and(|rate| rate <= own * (1.0 + ROUNDING)))
        })
    }
}

fn best_values(stocks: &Stocks, pools: &[Arc<Pool>]) -> Vec<f64> {
    let (mut values, mut seen) = (vec![0.0_f64; stocks.all().len()], Vec::new());
    for pool in pools {
        let asked = pool.catalog.decided(&pool.requirements);
        let sold = (Arc::as_ptr(&pool.catalog), asked);
        if seen.contains(&sold) {
            continue;
        }
        for kind in pool.catalog.instance_types() {
            let on_demand =
                kind.offerings.iter().filter(|it| it.available && it.capacity_type == CapacityType::OnDemand);
            for instance in
                on_demand.filter(|it| sold.1.allow(&(it, &**kind))).map(|it| Instance::of_offering(kind, it))
            {
                for (stock, draw) in stocks.all().filter_map(|stock| Some((stock, stocks.draw(stock, &instance)?))) {
                    values[stock] = values[stock].max(instance.price.dollars() / draw);
                }
            }
        }
        seen.push(sold);
    }
    values
}
