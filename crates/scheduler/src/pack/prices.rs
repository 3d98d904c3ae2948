//! Shadow prices: what one more core, byte or pod slot would cost if pods could be cut up at will.
//!
//! Pods that are confined to some nodes must find their room there, so each *group* of cells has rows of its own. A
//! piece pays the prices of every group that holds all its cells. One more row in each group asks for as many nodes as
//! its largest crowd needs, a crowd being pods of which a node takes only so many.

use fixedbitset::FixedBitSet;

use super::floor::{Entry, Floor, Piece, Shell};
use super::simplex::Covering;
use crate::budget::Funds;
use crate::vector::LANES;
use crate::{FxIndexMap, FxIndexSet};

/// The slots of any more reservations are left out of the prices.
const MOST_RESERVATIONS: usize = 24;
/// Pods that fit nothing but a full reservation would leave the programme with no answer, so it may go beyond the
/// slots at this many times their worth.
const BEYOND_SLOTS: f64 = 2.0;

#[derive(Clone, Debug, Default)]
struct Group {
    cells: FixedBitSet,
    /// The nodes that each crowd needs here.
    needs: Vec<f64>,
    largest_crowd: Option<usize>,
    node_price: f64,
    /// The nodes that the programme buys here.
    nodes: f64,
}

/// The price of a unit of each lane, and of being a node at all.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tariff {
    pub(super) lanes: [f32; LANES],
    pub(super) node: f64,
}

impl Tariff {
    #[inline]
    pub(super) fn of(&self, amounts: &[f32; LANES], lanes: usize) -> f64 {
        f64::from(self.lanes.iter().zip(amounts).take(lanes).map(|(price, amount)| price * amount).sum::<f32>())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Prices {
    covering: Covering,
    /// The shell of each column. A reserved one has two: one within its slots, and one beyond them.
    shells: Vec<usize>,
    /// The reservations whose slots have rows, after those of the groups.
    accounts: Vec<usize>,
    lanes: usize,
    /// The narrowest first.
    groups: Vec<Group>,
    of_reach: Vec<Vec<usize>>,
    of_cell: Vec<Vec<usize>>,
    reach_tariffs: Vec<Tariff>,
    pub(super) cell_tariffs: Vec<Tariff>,
    demand: Vec<f64>,
}

impl Prices {
    /// For each shell, `costs` says what it costs and `worths` what it would without a reservation. The groups with the
    /// most at stake get rows, and the pieces of the others pay the prices of wider groups.
    pub(super) fn new(floor: &Floor, heap: &[Entry], costs: &[f64], worths: &[f64], most_groups: usize) -> Self {
        let market = floor.market;
        let mut cells_of = vec![FixedBitSet::with_capacity(market.cells.len()); market.reaches];
        let mut used = FixedBitSet::with_capacity(market.cells.len());
        used.extend(floor.shells.iter().map(|shell| shell.candidate.cell));
        for cell in used.ones() {
            market.cells[cell].reaches.ones().for_each(|reach| cells_of[reach].insert(cell));
        }
        let mut stakes: FxIndexMap<&FixedBitSet, f64> = [(&used, f64::INFINITY)].into_iter().collect();
        for entry in heap {
            let piece = &floor.pieces[entry.piece];
            *stakes.entry(&cells_of[piece.reach]).or_default() += piece.weight * f64::from(entry.count);
        }
        stakes.sort_by(|_, a, _, b| b.total_cmp(a));
        let group =
            |cells: &FixedBitSet| Group { cells: cells.clone(), needs: vec![0.0; floor.crowds], ..Group::default() };
        let mut groups: Vec<Group> = stakes.into_keys().take(most_groups).map(group).collect();
        groups.sort_by_key(|group| group.cells.count_ones(..));

        let mut accounts: FxIndexSet<usize> = FxIndexSet::default();
        let mut shells = efficient(floor, worths);
        let beyond = |shell: usize| if floor.shells[shell].candidate.slot.is_some() { BEYOND_SLOTS } else { 1.0 };
        let mut column_costs: Vec<f64> = shells.iter().map(|&shell| worths[shell] * beyond(shell)).collect();
        let mut slots = Vec::new();
        for (index, shell) in floor.shells.iter().enumerate() {
            let Some(account) = shell.candidate.slot else { continue };
            if accounts.len() < MOST_RESERVATIONS || accounts.contains(&account) {
                slots.push((shells.len(), accounts.insert_full(account).0));
                shells.push(index);
                column_costs.push(costs[index]);
            }
        }
        let mut rows = Vec::new();
        for (group, lane) in groups.iter().flat_map(|group| (0..=floor.lanes).map(move |lane| (group, lane))) {
            let entry = |shell: &Shell| match group.cells.contains(shell.candidate.cell) {
                true if lane == floor.lanes => 1.0,
                true => f64::from(shell.amounts[lane]),
                false => 0.0,
            };
            rows.push(shells.iter().map(|&shell| entry(&floor.shells[shell])).collect());
        }
        let mut limits = vec![vec![0.0; shells.len()]; accounts.len()];
        slots.into_iter().for_each(|(column, account)| limits[account][column] = -1.0);
        rows.append(&mut limits);
        let those = |holds: &dyn Fn(&Group) -> bool| (0..groups.len()).filter(|&at| holds(&groups[at])).collect();
        Self {
            covering: Covering::new(&column_costs, &rows),
            shells,
            accounts: accounts.into_iter().collect(),
            lanes: floor.lanes,
            of_reach: cells_of.iter().map(|cells| those(&|group| cells.is_subset(&group.cells))).collect(),
            of_cell: (0..market.cells.len()).map(|cell| those(&|group| group.cells.contains(cell))).collect(),
            reach_tariffs: vec![Tariff::default(); market.reaches],
            cell_tariffs: vec![Tariff::default(); market.cells.len()],
            demand: vec![0.0; rows.len()],
            groups,
        }
    }

    /// Prices what is in the heap. Returns the work done, in steps.
    pub(super) fn update(&mut self, floor: &Floor, heap: &[Entry], funds: &Funds) -> usize {
        self.measure(floor, heap);
        let limits = self.demand.iter_mut().rev().zip(self.accounts.iter().rev());
        limits.for_each(|(limit, &account)| *limit = -funds.0[account] as f64);
        let work = self.covering.solve(&self.demand);
        let rows = self.lanes + 1;
        // A row that asks for nothing may be left with a price, which would only mislead.
        let price = |row: usize| if self.demand[row] > 0.0 { self.covering.price(row) } else { 0.0 };
        let tariff = |groups: &Vec<usize>| {
            let mut tariff = Tariff::default();
            for first in groups.iter().map(|group| group * rows) {
                (0..self.lanes).for_each(|lane| tariff.lanes[lane] += price(first + lane) as f32);
                tariff.node += price(first + self.lanes);
            }
            tariff
        };
        self.reach_tariffs.iter_mut().zip(&self.of_reach).for_each(|(known, groups)| *known = tariff(groups));
        self.cell_tariffs.iter_mut().zip(&self.of_cell).for_each(|(known, groups)| *known = tariff(groups));
        for (index, group) in self.groups.iter_mut().enumerate() {
            group.node_price = price(index * rows + self.lanes);
            let bought = self.covering.bought();
            let here =
                bought.filter(|(shell, _)| group.cells.contains(floor.shells[self.shells[*shell]].candidate.cell));
            group.nodes = here.map(|(_, nodes)| nodes).sum();
        }
        work / 8 + 2 * heap.len() + self.of_reach.len() + self.of_cell.len()
    }

    fn measure(&mut self, floor: &Floor, heap: &[Entry]) {
        let rows = self.lanes + 1;
        self.demand.fill(0.0);
        for group in &mut self.groups {
            group.needs.fill(0.0);
            group.largest_crowd = None;
        }
        for entry in heap {
            let (piece, count) = (&floor.pieces[entry.piece], f64::from(entry.count));
            for &index in &self.of_reach[piece.reach] {
                let (group, demand) = (&mut self.groups[index], &mut self.demand[index * rows..][..rows]);
                let amounts = piece.amounts.iter().take(self.lanes);
                demand.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += f64::from(*amount) * count);
                for &(crowd, share) in &piece.crowds {
                    group.needs[crowd] += share * count;
                    if group.needs[crowd] > demand[self.lanes] {
                        (demand[self.lanes], group.largest_crowd) = (group.needs[crowd], Some(crowd));
                    }
                }
            }
        }
    }

    /// The least that the heap could cost.
    pub(super) fn outlook(&self) -> f64 {
        self.demand.iter().enumerate().map(|(row, demand)| demand * self.covering.price(row)).sum()
    }

    /// What a node of this shell would be worth if it were filled perfectly.
    #[inline]
    pub(super) fn room(&self, shell: &Shell) -> f64 {
        let tariff = &self.cell_tariffs[shell.candidate.cell];
        tariff.of(&shell.amounts, self.lanes) + tariff.node
    }

    /// What one unit is worth.
    pub(super) fn value(&self, piece: &Piece) -> f64 {
        let mut value = self.reach_tariffs[piece.reach].of(&piece.amounts, self.lanes);
        for &(crowd, share) in &piece.crowds {
            let groups = self.of_reach[piece.reach].iter().map(|&group| &self.groups[group]);
            let binding = groups.filter(|group| group.largest_crowd == Some(crowd));
            value += share * binding.map(|group| group.node_price).sum::<f64>();
        }
        value
    }

    /// The largest share of the nodes still to come that one of the piece's crowds needs. A crowd that needs one node
    /// can wait for the last.
    pub(super) fn urgency(&self, piece: &Piece) -> f64 {
        let mut urgency = 0.0_f64;
        for &(crowd, _) in &piece.crowds {
            let groups = self.of_reach[piece.reach].iter().map(|&group| &self.groups[group]);
            for group in groups.filter(|group| group.needs[crowd] > 1.0) {
                urgency = urgency.max(group.needs[crowd] / group.nodes.max(1.0));
            }
        }
        urgency
    }
}

/// The shells that no other in their cell beats dollar for dollar. The programme would never buy the rest.
fn efficient(floor: &Floor, worths: &[f64]) -> Vec<usize> {
    let beats = |a: usize, b: usize| {
        let (own, other, times) = (&floor.shells[a], &floor.shells[b], (worths[b] / worths[a]) as f32);
        own.candidate.cell == other.candidate.cell
            && own.candidate.slot.is_none()
            && times >= 1.0
            && (0..floor.lanes).all(|lane| own.amounts[lane] * times >= other.amounts[lane])
    };
    let mut kept: Vec<Vec<usize>> = vec![Vec::new(); floor.market.cells.len()];
    for (index, shell) in floor.shells.iter().enumerate() {
        let kept = &mut kept[shell.candidate.cell];
        if !kept.iter().any(|&known| beats(known, index)) {
            kept.push(index);
        }
    }
    kept.concat()
}
