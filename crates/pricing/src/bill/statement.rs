//! A bill in full: who uses each commitment, and what each node costs.

use std::sync::Arc;

use tenon_model::{Commitment, Instance, Price, Snapshot, Text};

use super::fleet::Fleet;
use super::stocks::Stocks;

/// What a fleet costs. The shares and the unused commitments add up to the total exactly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    /// The commitments, what they do not cover, and the instances' extras.
    pub total: Price,
    /// The sum of the instances' list prices.
    pub at_list_prices: Price,
    /// In the order in which they were given.
    pub commitments: Vec<CommitmentUse>,
    /// For each node that was given; `None` for one that has no price.
    pub shares: Vec<Option<Share>>,
}

/// How much of a commitment a fleet uses. Commitments with the same terms are used to the same degree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitmentUse {
    /// The commitment's name.
    pub name: Text,
    /// What it costs.
    pub declared: Price,
    /// The part that covers instances.
    pub used: Price,
    /// The rest.
    pub unused: Price,
}

/// One node's part of a bill. Nodes that are alike share what covers them evenly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    /// What it uses of commitments, what they leave to be paid, and its extras.
    pub cost: Price,
    /// The commitments that cover some of it, as indexes into [`Bill::commitments`].
    pub covered_by: Vec<usize>,
}

/// What one instance of a kind gets from the stocks.
#[derive(Clone, Default)]
struct Cover {
    /// The part of the instance.
    part: f64,
    dollars: f64,
    stocks: Vec<usize>,
}

impl Bill {
    /// What the snapshot's nodes cost now, with a share for each. That includes claims that are on their way, nodes
    /// that are leaving and nodes that no pool owns.
    pub fn of(snapshot: &Snapshot) -> Self {
        let instances: Vec<_> = snapshot.nodes.iter().map(|node| Instance::of_node(node, &snapshot.pools)).collect();
        Self::of_instances(snapshot, &instances)
    }

    /// What these instances would cost under the snapshot's commitments, in place of its nodes.
    pub fn of_instances(snapshot: &Snapshot, instances: &[Option<Instance>]) -> Self {
        let mut fleet = Fleet::new(Stocks::new(&snapshot.commitments, &snapshot.pools));
        instances.iter().flatten().for_each(|instance| fleet.add(instance));
        let (stocks, mut covers) = (fleet.stocks(), vec![Cover::default(); fleet.counts().len()]);
        let settlement = fleet.settle_telling(|draw, covered| {
            let (cover, part) = (&mut covers[draw.kind], covered / f64::from(fleet.counts()[draw.kind]));
            cover.part += part;
            cover.dollars += stocks.dollars(draw.stock, part * draw.amount);
            cover.stocks.push(draw.stock);
        });
        let use_of = |(commitment, stock): (&Arc<Commitment>, usize)| {
            let (declared, whole) = (commitment.cost.nanos(), stocks.amount(stock));
            let left = if whole > 0.0 { settlement.unused[stock] / whole } else { 1.0 };
            let unused = declared.min((declared as f64 * left).round() as u64);
            let [declared, used, unused] = [declared, declared - unused, unused].map(Price::from_nanos);
            CommitmentUse { name: commitment.name.clone(), declared, used, unused }
        };
        let share_of = |instance: &Instance| {
            let Some(cover) = fleet.kind_of(instance).map(|kind| &covers[kind]) else {
                return Share { cost: instance.effective_price(), covered_by: Vec::new() };
            };
            let dollars = cover.dollars + (1.0 - cover.part).max(0.0) * instance.price.dollars();
            let covering = stocks.commitments().enumerate().filter(|(_, (_, stock))| cover.stocks.contains(stock));
            Share {
                cost: Price::from_nanos((dollars * 1e9).round() as u64) + instance.extras,
                covered_by: covering.map(|(index, _)| index).collect(),
            }
        };
        let mut bill = Self {
            total: settlement.total(),
            at_list_prices: instances.iter().flatten().map(|instance| instance.list_price).sum(),
            commitments: stocks.commitments().map(use_of).collect(),
            shares: instances.iter().map(|instance| instance.as_ref().map(share_of)).collect(),
        };
        bill.even_out_rounding();
        bill
    }

    /// What the commitments that cover nothing cost.
    pub fn unused(&self) -> Price {
        self.commitments.iter().map(|commitment| commitment.unused).sum()
    }

    /// The dearest covered node takes the few billionths of a dollar by which the rounded parts miss the total.
    fn even_out_rounding(&mut self) {
        let parts = self.unused() + self.shares.iter().flatten().map(|share| share.cost).sum();
        let dearest = self.shares.iter_mut().flatten().max_by_key(|share| (!share.covered_by.is_empty(), share.cost));
        if let Some(Share { cost, .. }) = dearest {
            *cost = (*cost + self.total).saturating_sub(parts);
        }
    }
}
