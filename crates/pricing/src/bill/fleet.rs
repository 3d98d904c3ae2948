//! A fleet to which instances are added and from which they are taken, and what it costs.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Instance, Node, NodeStage, Price, Snapshot};

use super::stocks::{Stocks, Turn};

/// Less than this of an instance or a stock is an error of rounding.
const ROUNDING: f64 = 1e-9;

/// What one instance of a kind takes of a stock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Draw {
    pub(super) kind: usize,
    pub(super) stock: usize,
    pub(super) amount: f64,
    turn: Turn,
}

/// The distinct instances that some stock covers. Each goes by its index.
#[derive(Clone, Debug, Default)]
struct Kinds {
    instances: Vec<Instance>,
    indexes: FxHashMap<Instance, usize>,
    /// In the order in which they are served.
    draws: Vec<Draw>,
}

impl Kinds {
    fn insert(&mut self, instance: &Instance, stocks: &Stocks) -> usize {
        let kind = self.instances.len();
        self.instances.push(instance.clone());
        self.indexes.insert(instance.clone(), kind);
        // Ties are broken by what the instances are, so that the order in which they came plays no part.
        let order = |draw: &Draw| {
            let instance = &self.instances[draw.kind];
            (draw.turn, Reverse(instance.price), instance, draw.stock)
        };
        for stock in stocks.all() {
            let Some((turn, amount)) = stocks.turn(stock, instance) else { continue };
            let draw = Draw { kind, stock, amount, turn };
            let goes_before = |known: &Draw| order(known).partial_cmp(&order(&draw)) == Some(Ordering::Less);
            let position = self.draws.partition_point(goes_before);
            self.draws.insert(position, draw);
        }
        kind
    }
}

/// Some instances under some commitments. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Fleet {
    stocks: Arc<Stocks>,
    kinds: Arc<Kinds>,
    /// For each kind.
    counts: Vec<u32>,
    /// What no commitment can cover.
    beyond_cover: Price,
}

/// What a fleet costs, and what it takes of each stock.
#[derive(Clone, Debug, PartialEq)]
pub struct Settlement {
    /// The bill, in dollars an hour.
    pub dollars: f64,
    /// What the used part of the commitments costs.
    pub used_dollars: f64,
    /// What is left of each stock, in its own units.
    pub unused: Vec<f64>,
    /// For each stock, the prices of what it covers, in dollars an hour.
    pub covered_dollars: Vec<f64>,
}

impl Settlement {
    /// The bill.
    pub fn total(&self) -> Price {
        Price::from_nanos((self.dollars * 1e9).round() as u64)
    }
}

impl Fleet {
    /// With no instance yet.
    pub fn new(stocks: Stocks) -> Self {
        Self { stocks: Arc::new(stocks), kinds: Arc::default(), counts: Vec::new(), beyond_cover: Price::ZERO }
    }

    /// The snapshot's nodes that [stay](Self::keeps). Launches and moves are judged against these.
    pub fn staying(snapshot: &Snapshot) -> Self {
        let mut fleet = Self::new(Stocks::new(&snapshot.commitments, &snapshot.pools));
        let nodes = snapshot.nodes.iter().filter(|node| Self::keeps(node));
        nodes.filter_map(|node| Instance::of_node(node, &snapshot.pools)).for_each(|instance| fleet.add(&instance));
        fleet
    }

    /// Whether the node will be there once all that is under way is done.
    pub fn keeps(node: &Node) -> bool {
        node.stage != NodeStage::Leaving && !node.in_move
    }

    /// Its commitments.
    pub fn stocks(&self) -> &Arc<Stocks> {
        &self.stocks
    }

    /// Adds an instance.
    pub fn add(&mut self, instance: &Instance) {
        let is_covered = || self.stocks.all().any(|stock| self.stocks.draw(stock, instance).is_some());
        let kind = match self.kind_of(instance) {
            Some(kind) => kind,
            None if is_covered() => Arc::make_mut(&mut self.kinds).insert(instance, &self.stocks),
            None => return self.beyond_cover = self.beyond_cover + instance.effective_price(),
        };
        self.counts.resize(self.kinds.instances.len(), 0);
        self.counts[kind] += 1;
        self.beyond_cover = self.beyond_cover + instance.extras;
    }

    /// Takes back an [`Self::add`].
    pub fn remove(&mut self, instance: &Instance) {
        let kind = self.kind_of(instance);
        kind.into_iter().for_each(|kind| self.counts[kind] = self.counts[kind].saturating_sub(1));
        let paid = if kind.is_some() { instance.extras } else { instance.effective_price() };
        self.beyond_cover = self.beyond_cover.saturating_sub(paid);
    }

    /// How much work a [`Self::settle`] is.
    pub fn steps(&self) -> usize {
        self.kinds.draws.len() + self.stocks.all().len()
    }

    /// Applies the commitments.
    pub fn settle(&self) -> Settlement {
        self.settle_telling(|_, _| ())
    }

    pub(super) fn kind_of(&self, instance: &Instance) -> Option<usize> {
        self.kinds.indexes.get(instance).copied()
    }

    pub(super) fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// `on_cover` is told how many instances each draw has covered, if it has covered any part of one.
    pub(super) fn settle_telling(&self, mut on_cover: impl FnMut(&Draw, f64)) -> Settlement {
        let (stocks, Kinds { instances, draws, .. }) = (&self.stocks, &*self.kinds);
        let mut uncovered: Vec<f64> = self.counts.iter().map(|&count| f64::from(count)).collect();
        let mut unused: Vec<f64> = stocks.all().map(|stock| stocks.amount(stock)).collect();
        let mut covered_dollars = vec![0.0; unused.len()];
        let cleared = |rest: f64| if rest < ROUNDING { 0.0 } else { rest };
        for draw in draws {
            let covered = uncovered[draw.kind].min(unused[draw.stock] / draw.amount);
            if covered > 0.0 {
                uncovered[draw.kind] = cleared(uncovered[draw.kind] - covered);
                unused[draw.stock] = cleared(unused[draw.stock] - covered * draw.amount);
                covered_dollars[draw.stock] += covered * instances[draw.kind].price.dollars();
                on_cover(draw, covered);
            }
        }
        let on_demand: f64 = uncovered.iter().zip(instances).map(|(count, it)| count * it.price.dollars()).sum();
        let used = |stock: usize| stocks.dollars(stock, stocks.amount(stock) - unused[stock]);
        Settlement {
            dollars: (stocks.cost() + self.beyond_cover).dollars() + on_demand,
            used_dollars: stocks.all().map(used).fold(0.0, |sum, dollars| sum + dollars),
            unused,
            covered_dollars,
        }
    }

    /// What one more unit of each stock would save this fleet, in dollars an hour, but no more than `most` says.
    pub fn unit_values(&self, most: &[f64]) -> Vec<f64> {
        let (mut served, mut values) = (Vec::new(), most.to_vec());
        self.settle_telling(|draw, _| served.push(*draw));
        // An instance that a stock does not cover falls to the later ones, so those are valued first.
        for stock in self.stocks.all().rev() {
            for draw in served.iter().filter(|draw| draw.stock == stock) {
                values[stock] = values[stock].min(self.least_price(draw.kind, &values, stock + 1) / draw.amount);
            }
            values[stock] = if values[stock].is_finite() { values[stock] } else { 0.0 };
        }
        values
    }

    /// The bill if any amount of each stock could be bought and sold at these values for a unit. With any values, that is
    /// no more than the real bill.
    pub fn dollars_if_traded(&self, values: &[f64]) -> f64 {
        let bought = (0..).zip(&self.counts).map(|(kind, &count)| f64::from(count) * self.least_price(kind, values, 0));
        let sold = self.stocks.all().map(|stock| values[stock] * self.stocks.amount(stock));
        (self.stocks.cost() + self.beyond_cover).dollars() + bought.sum::<f64>() - sold.sum::<f64>()
    }

    /// Of its own price, and the values of what it would draw on the stocks from `first` on.
    fn least_price(&self, kind: usize, values: &[f64], first: usize) -> f64 {
        let instance = &self.kinds.instances[kind];
        let drawn = |stock: usize| Some(values[stock] * self.stocks.draw(stock, instance)?);
        self.stocks.all().skip(first).filter_map(drawn).fold(instance.price.dollars(), f64::min)
    }
}
