//! The cheapest packing of a small heap, by dynamic programming over its parts and over what is left of the funds.

use super::floor::{Bin, Entry, Floor};
use crate::FxIndexMap;
use crate::budget::Funds;

/// The most parts that a heap may have, and the most pairs of a part and a part of that. Ten distinct pods are within both.
const MOST_PARTS: usize = 1024;
const MOST_PAIRS: usize = 120_000;
/// The most nodes that are tried where funds are short. Each amount that may be left multiplies the work.
const MOST_STEPS: usize = 200_000;

/// Of two packings at one price, the one with fewer nodes wins.
const PER_NODE: f64 = 1e-12;

/// Pays for the nodes out of `funds`. `None` if the heap is too large, or if no packing is within the funds.
pub(super) fn solve(floor: &Floor, heap: &[Entry], funds: &mut Funds) -> Option<Vec<Bin>> {
    let parts = Parts::of(heap)?;
    let bin = |part: usize| {
        let entries = heap.iter().zip(parts.counts(part)).map(|(entry, count)| Entry { count, ..*entry });
        floor.together(&entries.filter(|entry| entry.count > 0).collect::<Vec<_>>())
    };
    let bins: Vec<Option<Bin>> = (0..parts.count).map(bin).collect();
    // Funds seldom run out, and the search is far smaller if they cannot.
    [false, true].into_iter().find_map(|is_spending| {
        let options = |bin: &Bin| options(floor, bin, funds, is_spending);
        let options = bins.iter().map(|bin| bin.as_ref().map_or(Vec::new(), options)).collect();
        let tables = [(funds.clone(), vec![None; parts.count])].into_iter().collect();
        let mut search = Search { floor, parts: &parts, options, tables, is_spending, steps: 0 };
        let (mut chosen, mut part, mut table, mut left) = (Vec::new(), parts.count - 1, 0, funds.clone());
        while part > 0 {
            let Way { first, shell, .. } = search.best(part, table).filter(|way| way.cost.is_finite())?;
            let draws = &floor.shells[shell].candidate.draws;
            left.afford(draws).then(|| left.pay(draws))?;
            (part, table) = (part - first, search.after(table, shell)?);
            chosen.push(Bin { shell, ..bins[first].clone()? });
        }
        *funds = left;
        Some(chosen)
    })
}

/// The shells worth trying for a bin, each with its cost. A dearer one is of use only if it draws less on the funds.
fn options(floor: &Floor, bin: &Bin, funds: &Funds, is_spending: bool) -> Vec<(usize, f64)> {
    let mut options: Vec<(usize, f64)> = Vec::new();
    for (index, shell) in floor.shells.iter().enumerate() {
        let draws = &shell.candidate.draws;
        let is_covered = |&(account, amount): &(usize, i64)| draws.iter().any(|it| it.0 == account && it.1 >= amount);
        let beats = |&(cheaper, _): &(usize, f64)| floor.shells[cheaper].candidate.draws.iter().all(is_covered);
        if floor.holds(shell, bin) && funds.afford(draws) && !options.iter().any(beats) {
            options.push((index, shell.cost * floor.taste.factor(bin.pods.into()) + PER_NODE));
            if draws.is_empty() || !is_spending {
                break;
            }
        }
    }
    options
}

/// A part of a heap goes by a number whose digits are its counts.
struct Parts {
    count: usize,
    /// For each entry, the worth of its digit and the number of values that this takes.
    digits: Vec<(usize, usize)>,
}

impl Parts {
    fn of(heap: &[Entry]) -> Option<Self> {
        let (mut parts, mut pairs) = (Self { count: 1, digits: Vec::new() }, 1_usize);
        for values in heap.iter().map(|entry| entry.count as usize + 1) {
            parts.digits.push((parts.count, values));
            parts.count = parts.count.checked_mul(values).filter(|count| *count <= MOST_PARTS)?;
            pairs = Some(pairs * values * (values + 1) / 2).filter(|pairs| *pairs <= MOST_PAIRS)?;
        }
        Some(parts)
    }

    fn counts(&self, part: usize) -> impl Iterator<Item = u32> {
        self.digits.iter().map(move |(stride, values)| (part / stride % values) as u32)
    }

    /// The parts of `part` that have a unit of its first entry. Some node must, and it may as well be the first.
    fn openings(&self, part: usize) -> Vec<usize> {
        let mut openings = vec![0];
        let present = self.digits.iter().zip(self.counts(part)).filter(|(_, count)| *count > 0);
        for (rank, (&(stride, _), count)) in present.enumerate() {
            let known = std::mem::take(&mut openings);
            for taken in usize::from(rank == 0)..=count as usize {
                openings.extend(known.iter().map(|opening| opening + taken * stride));
            }
        }
        openings
    }
}

/// The least cost of a part, and its first node.
#[derive(Clone, Copy)]
struct Way {
    cost: f64,
    first: usize,
    shell: usize,
}

struct Search<'s> {
    floor: &'s Floor<'s>,
    parts: &'s Parts,
    /// For each part.
    options: Vec<Vec<(usize, f64)>>,
    /// For each state of the funds, the best way for each part.
    tables: FxIndexMap<Funds, Vec<Option<Way>>>,
    is_spending: bool,
    steps: usize,
}

impl Search<'_> {
    /// `None` past the limit of work.
    fn best(&mut self, part: usize, table: usize) -> Option<Way> {
        let mut best = Way { cost: if part == 0 { 0.0 } else { f64::INFINITY }, first: 0, shell: 0 };
        if let Some(known) = self.tables[table][part].or((part == 0).then_some(best)) {
            return Some(known);
        }
        for first in self.parts.openings(part) {
            for option in 0..self.options[first].len() {
                let (shell, cost) = self.options[first][option];
                self.steps = Some(self.steps + 1).filter(|steps| *steps <= MOST_STEPS)?;
                if let Some(next) = (cost < best.cost).then(|| self.after(table, shell)).flatten() {
                    let cost = cost + self.best(part - first, next)?.cost;
                    best = if cost < best.cost { Way { cost, first, shell } } else { best };
                }
            }
        }
        self.tables[table][part] = Some(best);
        Some(best)
    }

    /// The table for the funds that are left after this shell, if they afford it.
    fn after(&mut self, table: usize, shell: usize) -> Option<usize> {
        let draws = &self.floor.shells[shell].candidate.draws;
        if draws.is_empty() || !self.is_spending {
            return Some(table);
        }
        let mut left = self.tables.get_index(table).map(|(funds, _)| funds).filter(|it| it.afford(draws))?.clone();
        left.pay(draws);
        let entry = self.tables.entry(left);
        let next = entry.index();
        entry.or_insert_with(|| {
            self.steps += self.parts.count / 8;
            vec![None; self.parts.count]
        });
        Some(next)
    }
}
