//! Packs pods into the cheapest nodes. By now a pod is only a size, a set of offerings and what it does to a node's
//! counters.
//!
//! ```text
//! problem   splits the items into problems that share no node; those that share no limit get a thread each
//! prepaid   packs those whose nodes commitments could cover, for the lowest bill
//! tier      one problem's nodes of equal pool weight, and the items that they can take
//! exact     packs a few items at the least cost
//! greedy    packs any number node by node, with `prices` to value items and `fill` to fill one node
//! window    shows `greedy` only some of the items at a time, where they are very many
//! scarcity  chooses which items to pack where the quotas do not allow all
//! search    improves a packing
//! swarm     packs again for fewer nodes, where they are very many and small
//! ```

mod bound;
mod exact;
mod fill;
mod greedy;
mod prepaid;
mod prices;
mod problem;
mod scarcity;
mod search;
mod simplex;
mod subsets;
mod swarm;
mod tier;
mod window;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tenon_model::{HoldMode, Settings};
use tenon_pricing::bill::Fleet;

pub(crate) use problem::{ItemSpec, PackedNode};

use crate::offerings::Launchable;
use crate::progress::Progress;
use crate::quotas::{Quotas, Remaining};
use crate::unplaced::UnplacedByPriority;
use greedy::{PackParams, Packer, Packing};
use prepaid::Prepaid;
use problem::PackProblem;
use scarcity::Precedence;
use tier::{Bin, Entry, SizePenalty, TierProblem};

/// The steps of search grow with the kinds of pod and with their number, each up to a limit. A step takes about 10 ns.
const STEPS_PER_ITEM: usize = 50_000;
const MOST_ITEMS: usize = 30;
/// The kinds count for no more than these, and one more for each so many pods. A small batch has less to save.
const FEW_ITEMS: usize = 6;
const PODS_PER_ITEM: usize = 30;
const STEPS_PER_POD: usize = 120;
const MOST_PODS: usize = 20_000;
/// Fewer pods than this are packed sooner than a thread starts.
const PODS_FOR_THREADS: u64 = 64;

/// Packs as many units of the specs as the quotas allow. `fleet` has the nodes that exist, if there are commitments.
pub(crate) fn pack(
    specs: &[(ItemSpec, u32)],
    launchable: &mut Launchable,
    quotas: &Quotas,
    fleet: Option<&Fleet>,
    settings: &Settings,
    progress: &Progress,
) -> Vec<PackedNode> {
    let mut families = problem::problems(specs, launchable, quotas);
    let job = Job { problems: families.iter().map(Vec::len).sum(), quota_left: &quotas.initial, settings, progress };
    let prepaid = fleet.and_then(|fleet| Prepaid::take_from(&mut families, fleet, launchable, quotas, settings));
    let pods: u64 = specs.iter().map(|(_, count)| u64::from(*count)).sum();
    let threads = match settings.threads {
        _ if families.len() < 2 || pods < PODS_FOR_THREADS => 1,
        threads => threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
    };
    let nodes = in_parallel(&families, threads, |problems| job.run(problems)).into_iter().flatten();
    let run = |problems: &[PackProblem], quota_left: &Remaining, effort: u32| {
        Job { quota_left, settings: &Settings { effort, ..settings.clone() }, ..job }.run(problems)
    };
    nodes.chain(prepaid.map(|prepaid| prepaid.pack(launchable, progress, &run)).unwrap_or_default()).collect()
}

/// With nodes for all the units, the fleet's bill is no lower than this, in dollars an hour.
pub(crate) fn lower_bound_of_bill(
    specs: &[(ItemSpec, u32)],
    launchable: &mut Launchable,
    quotas: &Quotas,
    fleet: &Fleet,
) -> f64 {
    let problems = problem::problems(specs, launchable, quotas).into_iter().flatten().collect();
    prepaid::lower_bound(problems, fleet, launchable, quotas)
}

/// No packing of all the units costs less, in dollars an hour.
pub(crate) fn lower_bound(specs: &[(ItemSpec, u32)], launchable: &mut Launchable, quotas: &Quotas) -> f64 {
    problem::problems(specs, launchable, quotas)
        .iter()
        .flatten()
        .map(|problem| bound::of(problem, &quotas.initial))
        .sum()
}

/// The results come in the order of the inputs, whatever the number of threads.
pub fn in_parallel<T: Sync, R: Send>(inputs: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let drain = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.map_while(|index| Some((index, work(inputs.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..threads.min(inputs.len())).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

struct Job<'j> {
    /// How many problems share the pass.
    problems: usize,
    quota_left: &'j Remaining,
    settings: &'j Settings,
    progress: &'j Progress,
}

impl Job<'_> {
    /// For problems that share a limit.
    fn run(&self, problems: &[PackProblem]) -> Vec<PackedNode> {
        let (nodes, unplaced) = self.run_tiers(problems, Precedence::Need, 0.0);
        if unplaced.highest().is_none() {
            return swarm::thinned(problems, nodes, self.tolerance(), |fee| {
                let (nodes, unplaced) =
                    (!self.progress.is_stopped()).then(|| self.run_tiers(problems, Precedence::Need, fee))?;
                unplaced.highest().is_none().then_some(nodes)
            });
        }
        let lowest = problems.iter().flat_map(|problem| &problem.items).map(|item| item.spec.priority).min();
        if unplaced.highest() <= lowest || self.progress.is_stopped() {
            return nodes;
        }
        let (others, other_unplaced) = self.run_tiers(problems, Precedence::Priority, 0.0);
        if other_unplaced < unplaced { others } else { nodes }
    }

    fn tolerance(&self) -> f64 {
        f64::from(self.settings.shape_tolerance) / 10_000.0
    }

    /// Tier by tier, each taking what those before it have left. Each node counts as `fee` dearer.
    fn run_tiers(
        &self,
        problems: &[PackProblem],
        precedence: Precedence,
        fee: f64,
    ) -> (Vec<PackedNode>, UnplacedByPriority) {
        let items = || problems.iter().flat_map(|problem| &problem.items);
        let pods = items().map(|item| u64::from(item.count) * u64::from(item.spec.pods_each)).sum();
        let size_penalty = SizePenalty::new(self.tolerance(), pods);
        let mut counts: Vec<Vec<u32>> =
            problems.iter().map(|problem| problem.items.iter().map(|item| item.count).collect()).collect();
        let (mut packed_nodes, mut quota_left) = (Vec::new(), self.quota_left.clone());

        // Weight comes before price, so no node is compared with one of another tier.
        let levels: BTreeSet<_> = problems.iter().flat_map(|it| &it.buyables).map(|buyable| buyable.tier).collect();
        for level in levels {
            let tier_of = |(index, problem): (usize, _)| {
                let (PackProblem { buyables, .. }, counts) = (&problems[index], &counts[index]);
                let own: Vec<usize> = (0..buyables.len()).filter(|&index| buyables[index].tier == level).collect();
                TierProblem::new(problem, &own, counts, size_penalty, fee)
            };
            let mut tiers: Vec<TierProblem> = problems.iter().enumerate().map(tier_of).collect();

            // Pack exactly where the items are few, and by heuristics otherwise.
            let exact = if let [tier] = &tiers[..] { exact::solve(tier, &tier.wanted, &mut quota_left) } else { None };
            let bins = exact.map(|bins| vec![bins]).unwrap_or_else(|| {
                if self.settings.hold == HoldMode::Off {
                    tiers.iter_mut().for_each(TierProblem::charge_for_mismatch);
                }
                self.pack_tier(&tiers, &mut quota_left, precedence)
            });

            // What this tier has taken is no longer there for the next.
            for ((tier, bins), counts) in tiers.iter().zip(bins).zip(&mut counts) {
                for bin in bins {
                    bin.entries.iter().for_each(|entry| counts[tier.items[entry.item].index] -= entry.count);
                    packed_nodes.push(packed_node(tier, &bin));
                }
            }
        }
        let left = items().zip(counts.into_iter().flatten());
        (packed_nodes, left.map(|(item, count)| (item.spec.priority, (count * item.spec.pods_each) as usize)).collect())
    }

    /// The nodes for each problem.
    fn pack_tier(&self, tiers: &[TierProblem], quota_left: &mut Remaining, precedence: Precedence) -> Vec<Vec<Bin>> {
        let (mut packers, before) = (Vec::new(), quota_left.clone());
        let cheapest = |tier| {
            let mut packer = Packer::new(tier, self.progress);
            let Packing { bins, left } = pack_cheaply(&mut packer, quota_left);
            packers.push(packer);
            left.is_empty().then_some(bins)
        };
        let cheapest: Option<Vec<Vec<Bin>>> = tiers.iter().map(cheapest).collect();

        // If the quotas ran out, start over with the most pods as the aim, and not the lowest price.
        let mut all_bins = match cheapest {
            Some(all_bins) => all_bins,
            None if self.progress.gives_up() => return Vec::new(),
            None => {
                *quota_left = before;
                scarcity::pack_within_quotas(tiers, quota_left, precedence, self.progress)
            }
        };

        // Search for as long as the size of each problem justifies.
        let mut packers = packers.into_iter();
        for (tier, bins) in tiers.iter().zip(&mut all_bins) {
            let mut packer = packers.next().unwrap_or_else(|| Packer::new(tier, self.progress));
            let pods: usize = bins.iter().map(|bin| bin.pods as usize).sum();
            let items = tier.items.len().min(MOST_ITEMS).min(FEW_ITEMS + pods * self.problems / PODS_PER_ITEM);
            let usual = STEPS_PER_ITEM * items / self.problems.isqrt() + STEPS_PER_POD * pods.min(MOST_PODS);
            let steps = if pods == 0 { 0 } else { usual / 100 * self.settings.effort as usize };
            search::improve(&mut packer, bins, quota_left, steps, self.progress);
            search::use_slots(&mut packer, bins, quota_left);
        }
        all_bins
    }
}

fn pack_cheaply(packer: &mut Packer, quota_left: &mut Remaining) -> Packing {
    let (tier, mut left) = (packer.tier, quota_left.clone());
    let packing = packer.pack(tier.wanted.clone(), quota_left, PackParams::DEFAULT);

    // Filling slots first may waste them on pods that would be cheap elsewhere, so try the other way too.
    if tier.has_slots {
        let other =
            packer.pack(tier.wanted.clone(), &mut left, PackParams { slots_first: false, ..PackParams::DEFAULT });
        if other.left.is_empty() && tier.total(&other.bins) < tier.total(&packing.bins) {
            *quota_left = left;
            return other;
        }
    }
    packing
}

fn packed_node(tier: &TierProblem, bin: &Bin) -> PackedNode {
    let buyable = tier.bin_types[bin.bin_type].buyable;
    let source = |entry: &Entry| tier.problem.items[tier.items[entry.item].index].source;
    PackedNode {
        part: tier.problem.groups[buyable.group].part,
        option: buyable.option.clone(),
        charges: buyable.charges.clone(),
        contents: bin.entries.iter().map(|entry| (source(entry), entry.count)).collect(),
        covered: None,
    }
}
