//! Commitments with the same terms are pooled into one *stock*, on which instances draw until it is used up.

use std::sync::Arc;

use tenon_model::{CapacityType, Commitment, Coverage, Instance, PlanRates, Pool, Price, Text};

/// What a stock covers, and in which units it is counted.
#[derive(Debug, PartialEq)]
enum Terms {
    /// In instances.
    OneType { instance_type: Text, zone: Option<Text> },
    /// In instances of the size `nano`.
    AnySize { family: Text },
    /// In dollars an hour at the plan's rates.
    Plan { family: Option<Text>, rates: PlanRates },
}

impl Terms {
    /// With the commitment's amount.
    fn of(commitment: &Commitment, pools: &[Arc<Pool>]) -> (Self, f64) {
        match &commitment.coverage {
            Coverage::SavingsPlan { family, rates } => {
                (Self::Plan { family: family.clone(), rates: rates.clone() }, commitment.cost.dollars())
            }
            Coverage::ReservedInstances { instance_type, count, zone } => {
                match family_and_size(instance_type, pools).filter(|_| zone.is_none()) {
                    Some((family, size)) => (Self::AnySize { family }, f64::from(*count) * f64::from(size)),
                    None => {
                        (Self::OneType { instance_type: instance_type.clone(), zone: zone.clone() }, f64::from(*count))
                    }
                }
            }
        }
    }

    /// Its place in AWS's order.
    fn step(&self) -> u8 {
        match self {
            Self::OneType { zone: Some(_), .. } => 0,
            Self::OneType { zone: None, .. } | Self::AnySize { .. } => 1,
            Self::Plan { family: Some(_), .. } => 2,
            Self::Plan { family: None, .. } => 3,
        }
    }
}

fn family_and_size(name: &str, pools: &[Arc<Pool>]) -> Option<(Text, u32)> {
    match pools.iter().find_map(|pool| pool.catalog.get(name)) {
        Some(listed) => Some((Instance::family_of(listed), Instance::size_of(listed)?)),
        None => Some((name.split_once('.')?.0.into(), Instance::size_by_name(name)?)),
    }
}

#[derive(Debug)]
struct Stock {
    terms: Terms,
    amount: f64,
    cost: Price,
}

/// When an instance is served by a stock. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Turn {
    step: u8,
    /// For a plan, its rate as a share of the price, so that the deepest discount goes first.
    share_paid: f64,
    /// The smaller size, or the lower rate.
    amount: f64,
}

/// The stocks of some commitments, in AWS's order. Each goes by its index.
#[derive(Debug)]
pub struct Stocks {
    /// Each with its stock.
    commitments: Vec<(Arc<Commitment>, usize)>,
    stocks: Vec<Stock>,
}

impl Stocks {
    /// The pools' catalogs tell the family and the size of a reserved type.
    pub fn new(commitments: &[Arc<Commitment>], pools: &[Arc<Pool>]) -> Self {
        let mut all: Vec<_> = commitments.iter().map(|it| Terms::of(it, pools)).enumerate().collect();
        all.sort_by_key(|(_, (terms, _))| terms.step());
        let mut pooled =
            Self { commitments: commitments.iter().map(|it| (it.clone(), 0)).collect(), stocks: Vec::new() };
        for (index, (terms, amount)) in all {
            let position = pooled.stocks.iter().position(|known| known.terms == terms).unwrap_or_else(|| {
                pooled.stocks.push(Stock { terms, amount: 0.0, cost: Price::ZERO });
                pooled.stocks.len() - 1
            });
            let stock = &mut pooled.stocks[position];
            (stock.amount, stock.cost) = (stock.amount + amount, stock.cost + commitments[index].cost);
            pooled.commitments[index].1 = position;
        }
        pooled
    }

    /// Their indexes.
    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.stocks.len()
    }

    /// The commitments in the order in which they were given, each with its stock.
    pub fn commitments(&self) -> impl Iterator<Item = (&Arc<Commitment>, usize)> {
        self.commitments.iter().map(|(commitment, stock)| (commitment, *stock))
    }

    /// How much there is of a stock, in its own units.
    pub fn amount(&self, stock: usize) -> f64 {
        self.stocks[stock].amount
    }

    /// What so much of a stock costs, in dollars an hour.
    pub fn dollars(&self, stock: usize, amount: f64) -> f64 {
        let Stock { amount: whole, cost, .. } = self.stocks[stock];
        if whole > 0.0 { cost.dollars() * amount / whole } else { 0.0 }
    }

    /// What they all cost, used or not.
    pub fn cost(&self) -> Price {
        self.stocks.iter().map(|stock| stock.cost).sum()
    }

    /// Whether the stock gives some types a deeper discount than others. Such a type then takes the place of others,
    /// and costs less than its price even if the stock is used up.
    pub fn has_exact_rates(&self, stock: usize) -> bool {
        matches!(&self.stocks[stock].terms, Terms::Plan { rates, .. } if !rates.exact.is_empty())
    }

    /// How much of a stock it takes to cover the instance; `None` if the stock does not cover it.
    pub fn draw(&self, stock: usize, instance: &Instance) -> Option<f64> {
        self.turn(stock, instance).map(|(_, amount)| amount)
    }

    pub(super) fn turn(&self, stock: usize, instance: &Instance) -> Option<(Turn, f64)> {
        let Stock { terms, amount: whole, .. } = &self.stocks[stock];
        if instance.capacity_type != CapacityType::OnDemand || *whole <= 0.0 {
            return None;
        }
        let (share_paid, amount) = match terms {
            Terms::OneType { instance_type, zone } => {
                let is_there = zone.as_ref().is_none_or(|zone| *zone == instance.zone);
                (instance.is_shared_linux && *instance_type == instance.instance_type && is_there)
                    .then_some((0.0, 1.0))?
            }
            Terms::AnySize { family } => {
                (0.0, f64::from(instance.size.filter(|_| instance.is_shared_linux && *family == instance.family)?))
            }
            Terms::Plan { family, rates } => {
                family.as_ref().is_none_or(|family| *family == instance.family).then(|| rate(rates, instance))??
            }
        };
        (amount > 0.0).then_some((Turn { step: terms.step(), share_paid, amount }, amount))
    }
}

/// As a share of the price, and in dollars an hour.
fn rate(rates: &PlanRates, instance: &Instance) -> Option<(f64, f64)> {
    let price = instance.price;
    match rates.exact.get(&instance.instance_type) {
        _ if price == Price::ZERO => None,
        Some(rate) => Some((rate.nanos() as f64 / price.nanos() as f64, rate.dollars())),
        None => {
            let share = f64::from(PlanRates::WHOLE.saturating_sub(rates.discount?)) / f64::from(PlanRates::WHOLE);
            Some((share, price.dollars() * share))
        }
    }
}
