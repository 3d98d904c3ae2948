//! Packs for the lowest bill, where commitments could cover the new nodes.
//!
//! What is unused of each stock of commitments becomes a quota, and each node that it covers is on sale a second time,
//! nearly free but charged to that quota. That fills the stocks well, but knows nothing of a node that is covered in
//! part, or that takes another's place under a plan. So the result is then judged and mended by the bill itself.
//!
//! ```text
//! supply      the stocks as quotas, and the nodes that are charged to them
//! choices     the few types that are worth trying for some pods
//! trial       a packing and the bill that it gives
//! mend        gives nodes other types, and merges them, while that lowers the bill
//! exhaustive  tries every packing of a few pods
//! bound       a bill below which no packing can go
//! ```

mod bound;
mod choices;
mod exhaustive;
mod mend;
mod supply;
mod trial;

use tenon_model::{Price, Settings};
use tenon_pricing::bill::Fleet;

pub(super) use bound::lower_bound;

use super::problem::{BuyableNode, PackProblem, PackedNode};
use crate::offerings::{Launchable, TemplateOfferings};
use crate::progress::Progress;
use crate::quotas::{Quotas, Remaining};
use choices::Choices;
use supply::Supply;
use trial::{Node, Trial};

/// A covered node counts for this share of the commitment that it takes, so that it is no larger than it must be.
const USE_SHARE: f64 = 0.02;
/// The work that mending and the exhaustive search may each take, and this much more for each percent of effort.
const LEAST_STEPS: usize = 30_000;
const STEPS_PER_EFFORT: usize = 10_000;

/// Packs problems that share a limit, within what is left of the quotas and with so much effort.
pub(super) type Run<'r> = &'r dyn Fn(&[PackProblem], &Remaining, u32) -> Vec<PackedNode>;

/// The problems that commitments bear on.
pub(super) struct Prepaid<'a> {
    supply: Supply<'a>,
    settings: &'a Settings,
    problems: Vec<PackProblem>,
    /// How many problems each family has, in turn.
    family_sizes: Vec<usize>,
    /// For each problem, the nodes that are charged to a stock, until they join its others.
    covered: Vec<Vec<BuyableNode>>,
}

impl<'a> Prepaid<'a> {
    /// Takes the families in which some node would cost less than its price. `None` if there is none.
    pub(super) fn take_from(
        families: &mut Vec<Vec<PackProblem>>,
        fleet: &'a Fleet,
        launchable: &mut Launchable,
        quotas: &'a Quotas,
        settings: &'a Settings,
    ) -> Option<Self> {
        let (supply, mut taken) = (Supply::new(fleet, quotas), Vec::new());
        for family in std::mem::take(families) {
            let covered: Vec<_> =
                family.iter().map(|it| supply.charged_nodes(it, launchable, settings.node_fee, USE_SHARE)).collect();
            match covered.iter().all(Vec::is_empty) {
                true => families.push(family),
                false => taken.push((family, covered)),
            }
        }
        // The stocks go first to the pods that would otherwise pay the most for them.
        taken.sort_by_cached_key(|(family, _)| family.iter().any(|problem| supply::sells_spot(problem, launchable)));
        let family_sizes = taken.iter().map(|(family, _)| family.len()).collect();
        let (problems, covered): (Vec<_>, _) =
            taken.into_iter().flat_map(|(all, covered)| all.into_iter().zip(covered)).unzip();
        (!problems.is_empty()).then_some(Self { supply, settings, problems, family_sizes, covered })
    }

    pub(super) fn pack(mut self, launchable: &mut Launchable, progress: &Progress, run: Run) -> Vec<PackedNode> {
        // A quick packing that ignores commitments tells whether they need any care, and is the one to beat.
        let (effort, mut plain) = (self.settings.effort, self.run_families(run, 0));
        let needs_care = self.supply.could_cover_more(&plain, &self.covered, launchable);
        if !needs_care && effort > 0 {
            plain = self.run_families(run, effort);
        }
        self.problems.iter_mut().zip(&mut self.covered).for_each(|(problem, covered)| problem.buyables.append(covered));

        let steps = LEAST_STEPS + STEPS_PER_EFFORT * effort as usize;
        let choices = Choices::new(&self.problems, &self.supply, launchable);
        let mended = |nodes: &[PackedNode]| {
            let mut trial = Trial::new(&choices, nodes, self.settings.node_fee);
            mend::mend(&mut trial, steps, f64::from(self.settings.shape_tolerance) / 10_000.0, progress);
            trial
        };
        let mut best = mended(&plain);
        if !exhaustive::improve(&mut best, steps) && needs_care && !progress.is_stopped() {
            let other = mended(&self.run_families(run, effort));
            if other.holds_all_of(&best) && other.cost() < best.cost() {
                best = other;
            }
        }
        let nodes = best.nodes;
        self.as_packed(nodes, launchable)
    }

    /// One family after another, each with what those before it have left of the stocks.
    fn run_families(&self, run: Run, effort: u32) -> Vec<PackedNode> {
        let (mut nodes, mut left, mut first) = (Vec::new(), self.supply.quota_left.clone(), 0);
        for size in &self.family_sizes {
            let packed = run(&self.problems[first..first + size], &left, effort);
            packed.iter().for_each(|node| left.charge(&node.charges));
            nodes.extend(packed);
            first += size;
        }
        nodes
    }

    /// Each node that adds less than its price to the bill is tied to the stock that it draws on.
    fn as_packed(&self, mut nodes: Vec<Node>, launchable: &mut Launchable) -> Vec<PackedNode> {
        let mut fleet = self.supply.fleet.clone();
        let (stocks, mut before) = (fleet.stocks().clone(), fleet.settle());
        nodes.sort_by_key(|node| node.choice.stock.is_none());
        let packed = |Node { choice, contents }: Node| {
            fleet.add(&choice.instance);
            let (problem, after) = (&self.problems[choice.problem], fleet.settle());
            let BuyableNode { group, option, .. } = &problem.buyables[choice.buyable];
            let mut part: TemplateOfferings = problem.groups[*group].part;
            let covering = || stocks.all().filter(|&stock| stocks.draw(stock, &choice.instance).is_some());
            let drawn_on = covering().find(|&stock| after.unused[stock] < before.unused[stock]);
            let is_cheaper = after.total() + Price::from_nanos(2) < before.total() + choice.instance.effective_price();
            let stock = match launchable.has_min_values(part.template) {
                // Its room is what the types have that were listed for this very stock.
                true => choice.stock,
                false => drawn_on.or(choice.stock).or(covering().next_back()).filter(|_| is_cheaper),
            };
            let covered = stock.map(|stock| launchable.allowed_under(part, option, &stocks, stock));
            part.bits = covered.map_or(part.bits, |covered| launchable.sets.both(part.bits, covered));
            before = after;

            // Later stages compare it with nodes at their prices.
            let mut option = option.clone();
            if choice.stock.is_some() {
                option.cost = (choice.instance.effective_price() + self.settings.node_fee).dollars();
            }
            let contents = contents.into_iter().map(|(item, count)| (problem.items[item].source, count)).collect();
            PackedNode { part, option, charges: choice.charges.clone(), contents, covered }
        };
        nodes.into_iter().map(packed).collect()
    }
}
