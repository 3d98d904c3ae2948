//! Rounds a column of prices so that the printed figures add up to the printed total.

use std::cmp::Reverse;

use tenon_model::Price;

use crate::words::HOURS_PER_MONTH;

/// A length of time, and the decimals to which its cost is printed.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    hours: u128,
    decimals: u32,
}

impl Unit {
    pub(super) const HOUR: Self = Self { hours: 1, decimals: 4 };
    /// To the last place that a price has.
    pub(super) const EXACT_HOUR: Self = Self { hours: 1, decimals: 9 };
    pub(super) const MONTH: Self = Self { hours: HOURS_PER_MONTH as u128, decimals: 2 };

    /// One price by itself, as in `1234.50`.
    pub(super) fn figure(self, price: Price) -> String {
        self.column([price]).concat()
    }

    /// Each is rounded down, and then those that have lost most are rounded up until the sum is the rounded total.
    pub(super) fn column(self, prices: impl IntoIterator<Item = Price>) -> Vec<String> {
        let step = 10_u128.pow(9 - self.decimals);
        let exact: Vec<u128> = prices.into_iter().map(|price| u128::from(price.nanos()) * self.hours).collect();
        let mut rounded: Vec<u128> = exact.iter().map(|nanos| nanos / step).collect();
        let missing = (exact.iter().sum::<u128>() + step / 2) / step - rounded.iter().sum::<u128>();
        let mut order: Vec<usize> = (0..exact.len()).collect();
        order.sort_by_key(|&index| Reverse(exact[index] % step));
        order.into_iter().zip(0..missing).for_each(|(index, _)| rounded[index] += 1);
        let (dollar, width) = (10_u128.pow(self.decimals), self.decimals as usize);
        rounded.into_iter().map(|steps| format!("{}.{:0width$}", steps / dollar, steps % dollar)).collect()
    }
}
