//! Packs node by node: price what remains, fill a node of each promising type around the hardest item, keep the one
//! that is the best value for money, and repeat it while pods last.

use super::fill::{FillParams, FillRequest, Filler, ItemValues};
use super::prices::Pricer;
use super::tier::{Bin, BinType, Entry, TierProblem};
use super::window::Window;
use crate::progress::Progress;
use crate::quotas::Remaining;

/// An item is worth this much of its weight on top of its price, so that a fuller node wins where room is priced at
/// nothing.
const WEIGHT_SHARE: f64 = 0.01;

/// A slot or a stock that is valued at what it could save gets this edge, so that it wins a tie with a paid node.
const SLOT_DISCOUNT: f64 = 0.97;

/// Pricing takes time with the cube of this.
const MOST_SCOPES: usize = 12;

/// A packer looks at all items for each node until it has done this much work, and this much more for each pod.
const FULL_VIEW_STEPS: usize = 10_000_000;
const FULL_VIEW_STEPS_PER_POD: usize = 300;

/// Nodes, and what there was no quota for.
#[derive(Clone, Debug, Default)]
pub(super) struct Packing {
    pub(super) bins: Vec<Bin>,
    pub(super) left: Vec<Entry>,
}

/// How hard each node is looked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackParams {
    pub(super) fill: FillParams,
    /// The most types to fill for one node.
    pub(super) tries: usize,
    /// The packing is given up once it cannot cost less than this.
    pub(super) ceiling: f64,
    /// Whether free slots are filled before anything is bought. If not, a slot costs what it could save, and so is
    /// kept for the pods that fit it best.
    pub(super) slots_first: bool,
}

impl PackParams {
    pub(super) const DEFAULT: Self =
        Self { fill: FillParams::DEFAULT, tries: 12, ceiling: f64::INFINITY, slots_first: true };
}

/// What could go into the nodes of an offering group.
#[derive(Clone, Copy, Debug, Default)]
struct Backlog {
    value: f64,
    pods: f64,
}

#[derive(Clone, Copy, Debug)]
struct Estimate {
    bin_type: usize,
    /// The value for money if it were filled perfectly.
    best_case: f64,
    share: f64,
}

pub(super) struct Packer<'f> {
    pub(super) tier: &'f TierProblem<'f>,
    pub(super) pricer: Pricer,
    /// The work done so far.
    pub(super) steps: usize,
    full_view_steps: usize,
    progress: &'f Progress,
    /// For each bin type.
    costs: Vec<f64>,
    /// The same, as the next node is chosen by them. Only those in its seed's offering set are up to date.
    effective_costs: Vec<f64>,
    filler: Filler,
    item_values: ItemValues,
    /// For each offering set, and for each offering group.
    set_backlogs: Vec<Backlog>,
    backlogs: Vec<Backlog>,
    estimates: Vec<Estimate>,
}

impl<'f> Packer<'f> {
    pub(super) fn new(tier: &'f TierProblem, progress: &'f Progress) -> Self {
        let (costs, worths): (Vec<f64>, Vec<f64>) =
            tier.bin_types.iter().map(|bin_type| (bin_type.cost, bin_type.worth)).unzip();
        Self::with_costs(tier, costs, &worths, progress)
    }

    pub(super) fn with_costs(tier: &'f TierProblem, costs: Vec<f64>, worths: &[f64], progress: &'f Progress) -> Self {
        let pods: usize = tier.wanted.iter().map(|entry| entry.count as usize).sum();
        Self {
            tier,
            pricer: Pricer::new(tier, &tier.wanted, &costs, worths, MOST_SCOPES),
            steps: 0,
            full_view_steps: FULL_VIEW_STEPS + FULL_VIEW_STEPS_PER_POD * pods,
            progress,
            effective_costs: costs.clone(),
            costs,
            filler: Filler::default(),
            item_values: ItemValues::default(),
            set_backlogs: vec![Backlog::default(); tier.problem.set_count],
            backlogs: Vec::new(),
            estimates: Vec::new(),
        }
    }

    /// Charges the nodes to `quota_left`.
    pub(super) fn pack(
        &mut self,
        mut remaining: Vec<Entry>,
        quota_left: &mut Remaining,
        params: PackParams,
    ) -> Packing {
        let (mut packing, mut window, mut spent) = (Packing::default(), Window::default(), 0.0);
        // The cheapest way to finish with one node that has been seen: its total, the bins before it, and the node.
        let mut shortcut: Option<(f64, usize, Bin)> = None;
        while !(remaining.is_empty() && window.shows_all()) {
            if self.steps > self.full_view_steps {
                if self.progress.gives_up() {
                    break;
                }
                window.narrow(self.tier, &mut remaining);
            }
            window.refill(&mut remaining);
            let Some(seed) = self.seed(&mut remaining, quota_left, params, &mut packing.left) else { continue };
            let is_all = packing.left.is_empty() && window.shows_all();
            if let Some(last) = self.all_in_one(&remaining, quota_left).filter(|_| is_all) {
                let total = spent + self.cost(&last);
                if shortcut.as_ref().is_none_or(|(least, ..)| total < *least) {
                    shortcut = Some((total, packing.bins.len(), last));
                }
            }
            // Stop once even a perfect packing of the rest could not beat the ceiling or the shortcut.
            self.update_values(&remaining, quota_left, params.fill);
            let ceiling = shortcut.as_ref().map_or(params.ceiling, |(least, ..)| least.min(params.ceiling));
            let lower_bound = self.pricer.lower_bound();
            if spent + lower_bound >= ceiling {
                break;
            }
            let Some(bin) = self.best_bin(&remaining, seed, quota_left, params) else { break };
            // Repeat the node to save time, but for at most half of the cost to come: the prices move as items run out.
            let due = (lower_bound / self.cost(&bin) / 2.0) as u32;
            for _ in 0..repeats(&remaining, &bin).min(due.max(1)) {
                let charges = &self.tier.bin_types[bin.bin_type].buyable.charges;
                if quota_left.allows(charges) {
                    quota_left.charge(charges);
                    spent += self.cost(&bin);
                    remove(&mut remaining, &bin);
                    packing.bins.push(bin.clone());
                }
            }
            remaining.retain(|entry| entry.count > 0);
        }
        packing.left.extend(remaining.into_iter().chain(window.into_entries()));

        // Node by node can end in several small nodes where one would have cost less.
        if let Some((_, kept, last)) = shortcut.filter(|(total, ..)| *total <= spent || !packing.left.is_empty()) {
            packing
                .bins
                .drain(kept..)
                .for_each(|bin| quota_left.refund(&self.tier.bin_types[bin.bin_type].buyable.charges));
            quota_left.charge(&self.tier.bin_types[last.bin_type].buyable.charges);
            packing.bins.push(last);
            packing.left.clear();
        }
        packing
    }

    fn cost(&self, bin: &Bin) -> f64 {
        self.costs[bin.bin_type] * self.tier.size_penalty.factor(bin.pods.into())
    }

    /// The position of the item that the next node is for. Items that no node can be bought for are moved to `left`.
    fn seed(
        &mut self,
        remaining: &mut Vec<Entry>,
        quota_left: &Remaining,
        params: PackParams,
        left: &mut Vec<Entry>,
    ) -> Option<usize> {
        let TierProblem { bin_types, items, .. } = self.tier;
        let is_first = self.tier.has_slots && params.slots_first;
        let free = bin_types.iter().take_while(|it| is_first && (it.is_free || it.buyable.stock.is_some()));
        let free: Vec<_> = free.filter(|it| it.is_free && quota_left.allows(&it.buyable.charges)).collect();
        if !free.is_empty() {
            let fits = |entry: &Entry| free.iter().any(|bin_type| bin_type.may_launch_for(&items[entry.item]));
            if let Some(position) = remaining.iter().position(fits) {
                return Some(position);
            }
        }
        let first = remaining.iter().map(|entry| &items[entry.item]).position(|item| {
            let mut open = self.tier.bin_types_in(item.set_id);
            open.any(|(_, bin_type)| bin_type.may_launch_for(item) && quota_left.allows(&bin_type.buyable.charges))
        });
        left.extend(remaining.drain(..first.unwrap_or(remaining.len())));
        first.map(|_| 0)
    }

    fn all_in_one(&mut self, remaining: &[Entry], quota_left: &Remaining) -> Option<Bin> {
        let TierProblem { bin_types, items, most_cores, .. } = self.tier;
        let mut cores = 0.0;
        for entry in remaining {
            cores += items[entry.item].amounts[0] * entry.count as f32;
            if cores > most_cores * 1.001 {
                return None;
            }
        }
        self.steps += remaining.len() + bin_types.len() / 2;
        self.in_cheapest_type(self.tier.together(remaining)?, quota_left, &self.costs)
    }

    /// The bin in the cheapest type that holds it.
    fn in_cheapest_type(&self, bin: Bin, quota_left: &Remaining, costs: &[f64]) -> Option<Bin> {
        let (mut best, mut least) = (None, f64::INFINITY);
        for (index, bin_type) in self.tier.bin_types_in(self.tier.items[bin.entries.first()?.item].set_id) {
            let cost = costs[index];
            if cost < least && self.tier.holds(bin_type, &bin) && quota_left.allows(&bin_type.buyable.charges) {
                (best, least) = (Some(index), cost);
            }
        }
        Some(Bin { bin_type: best?, ..bin })
    }

    fn update_values(&mut self, remaining: &[Entry], quota_left: &Remaining, fill: FillParams) {
        let tier = self.tier;
        self.steps += self.pricer.update(tier, remaining, quota_left) + 2 * remaining.len();
        let ItemValues { values, urgent } = &mut self.item_values;
        let by_set = &mut self.set_backlogs;
        by_set.fill(Backlog::default());
        let mut pressing = Vec::new();
        values.clear();
        for (position, entry) in remaining.iter().enumerate() {
            let (item, count) = (&tier.items[entry.item], f64::from(entry.count));
            values.push(self.pricer.value(item) + WEIGHT_SHARE * item.weight);
            by_set[item.set_id].value += values[position] * count;
            by_set[item.set_id].pods += f64::from(item.pods) * count;
            let urgency = self.pricer.urgency(item);
            pressing.extend((urgency >= fill.urgency).then_some((urgency, position)));
        }
        pressing.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        urgent.clear();
        urgent.extend(pressing.into_iter().map(|(_, position)| position));
        let add = |sum: Backlog, &set_id: &usize| Backlog {
            value: sum.value + by_set[set_id].value,
            pods: sum.pods + by_set[set_id].pods,
        };
        self.backlogs.clear();
        self.backlogs.extend(tier.sets_of_group.iter().map(|set_ids| set_ids.iter().fold(Backlog::default(), add)));
    }

    fn best_bin(
        &mut self,
        remaining: &[Entry],
        seed: usize,
        quota_left: &Remaining,
        params: PackParams,
    ) -> Option<Bin> {
        let tier = self.tier;
        let item = &tier.items[remaining[seed].item];
        // What is bought beyond this would only leave slots empty.
        let due = if params.slots_first { f64::INFINITY } else { self.pricer.lower_bound() * (1.0 + WEIGHT_SHARE) };
        let most = |bin_type: &BinType| if bin_type.buyable.slot.is_some() { f64::INFINITY } else { due };

        // Filling is slow, so first estimate each type as if it were filled perfectly.
        self.estimates.clear();
        for (index, bin_type) in tier.bin_types_in(item.set_id) {
            let group = bin_type.buyable.group;
            let room = self.pricer.room(bin_type) + WEIGHT_SHARE * bin_type.worth;
            let is_valued = bin_type.buyable.slot.is_some() && !params.slots_first;
            let cost = self.costs[index] + self.pricer.stock_price(bin_type) * SLOT_DISCOUNT;
            self.effective_costs[index] = cost.max(if is_valued { room * SLOT_DISCOUNT } else { 0.0 });
            if bin_type.may_launch_for(item) && quota_left.allows(&bin_type.buyable.charges) {
                let backlog = self.backlogs[group];
                let share = (room / backlog.value).min(1.0);
                let cost = self.effective_costs[index] * tier.size_penalty.factor(share * backlog.pods);
                self.estimates.push(Estimate {
                    bin_type: index,
                    best_case: room.min(backlog.value).min(most(bin_type)) / cost,
                    share,
                });
            }
        }
        self.steps += tier.bin_types.len() + 2 * self.estimates.len();
        let by_best_case =
            |a: &Estimate, b: &Estimate| b.best_case.total_cmp(&a.best_case).then(a.bin_type.cmp(&b.bin_type));
        if self.estimates.len() > params.tries {
            self.estimates.select_nth_unstable_by(params.tries, by_best_case);
            self.estimates.truncate(params.tries);
        }
        self.estimates.sort_unstable_by(by_best_case);

        // Fill the most promising types in order, until no estimate that is left beats the best real node.
        let mut best: Option<(f64, Bin)> = None;
        for &Estimate { bin_type, best_case, share } in &self.estimates {
            if best.as_ref().is_some_and(|(value_per_cost, _)| *value_per_cost >= best_case) {
                break;
            }
            let prices = &self.pricer.group_prices[tier.bin_types[bin_type].buyable.group];
            let request = FillRequest {
                remaining,
                item_values: &self.item_values,
                fill: params.fill,
                seed,
                bin_type,
                prices,
                share,
            };
            self.steps += self.filler.fill(tier, &request);
            let value_per_cost = self.filler.value.min(most(&tier.bin_types[bin_type]))
                / (self.effective_costs[bin_type] * tier.size_penalty.factor(self.filler.pods.into()));
            if best.as_ref().is_none_or(|(most, _)| value_per_cost > *most) {
                best = Some((value_per_cost, self.filler.bin(tier, &request)));
            }
        }

        // What was filled may fit a cheaper type.
        self.in_cheapest_type(best?.1, quota_left, &self.effective_costs)
    }
}

fn position_of(remaining: &[Entry], item: usize) -> Option<usize> {
    remaining.binary_search_by_key(&item, |entry| entry.item).ok()
}

/// Half as many times as the remaining units allow, since the prices move as they run out.
fn repeats(remaining: &[Entry], bin: &Bin) -> u32 {
    let times = |entry: &Entry| {
        position_of(remaining, entry.item).map_or(0, |position| remaining[position].count / entry.count)
    };
    bin.entries.iter().map(times).min().unwrap_or(0).div_ceil(2)
}

fn remove(remaining: &mut [Entry], bin: &Bin) {
    for entry in &bin.entries {
        if let Some(position) = position_of(remaining, entry.item) {
            remaining[position].count -= entry.count;
        }
    }
}
