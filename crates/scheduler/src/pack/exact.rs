//! The cheapest packing of a small heap, by dynamic programming over its parts.

use super::floor::{Bin, Entry, Floor};
use crate::budget::Funds;

/// The most parts that a heap may have, and the most pairs of a part and a part of that. Ten distinct pods are within both.
const MOST_PARTS: usize = 1024;
const MOST_PAIRS: usize = 120_000;

/// Of two packings at one price, the one with fewer nodes wins.
const PER_NODE: f64 = 1e-12;

/// Pays for the nodes out of `funds`. `None` if the heap is too large, or if its cheapest packing is beyond the funds.
pub(super) fn solve(floor: &Floor, heap: &[Entry], funds: &mut Funds) -> Option<Vec<Bin>> {
    let product = |factor: fn(usize) -> usize| {
        heap.iter().fold(1, |product: usize, entry| product.saturating_mul(factor(entry.count as usize)))
    };
    let parts = product(|count| count + 1);
    if parts > MOST_PARTS || product(|count| (count + 1) * (count + 2) / 2) > MOST_PAIRS {
        return None;
    }
    // A part goes by a number whose digits are its counts.
    let strides: Vec<usize> = (heap.iter())
        .scan(1, |stride, entry| Some(std::mem::replace(stride, *stride * (entry.count as usize + 1))))
        .collect();
    let counts = |part: usize| {
        let count = move |(entry, stride): (&Entry, &usize)| (part / stride % (entry.count as usize + 1)) as u32;
        heap.iter().zip(&strides).map(count)
    };
    let alone = |part: usize| {
        let entries = heap.iter().zip(counts(part)).map(|(entry, count)| Entry { count, ..*entry });
        let bin = floor.together(&entries.filter(|entry| entry.count > 0).collect::<Vec<_>>())?;
        let shell =
            floor.shells.iter().position(|shell| floor.holds(shell, &bin) && funds.afford(&shell.candidate.draws))?;
        Some(Bin { shell, ..bin })
    };
    let bins: Vec<Option<Bin>> = (0..parts).map(alone).collect();
    let costs: Vec<f64> =
        bins.iter().map(|bin| bin.as_ref().map_or(f64::INFINITY, |bin| floor.cost(bin) + PER_NODE)).collect();

    // For each part, its least cost and what goes on the first node.
    let mut best = vec![(0.0, 0); parts];
    for part in 1..parts {
        let most: Vec<u32> = counts(part).collect();
        let (mut digits, mut first) = (vec![0; most.len()], 0);
        best[part] = (f64::INFINITY, 0);
        while let Some(place) = (0..most.len()).find(|&place| digits[place] < most[place]) {
            (0..place).for_each(|lower| first -= strides[lower] * std::mem::take(&mut digits[lower]) as usize);
            digits[place] += 1;
            first += strides[place];
            let cost = costs[first] + best[part - first].0;
            if cost < best[part].0 {
                best[part] = (cost, first);
            }
        }
    }
    let (mut chosen, mut part, mut left) = (Vec::new(), parts - 1, funds.clone());
    while part > 0 {
        let bin = bins[best[part].1].clone().filter(|_| best[part].0.is_finite())?;
        let draws = &floor.shells[bin.shell].candidate.draws;
        left.afford(draws).then(|| left.pay(draws))?;
        part -= best[part].1;
        chosen.push(bin);
    }
    *funds = left;
    Some(chosen)
}
