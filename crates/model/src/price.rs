//! Prices as exact integers.

use std::iter::Sum;
use std::ops::Add;

/// A price, in billionths of a dollar an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Price(u64);

const NANOS_PER_DOLLAR: f64 = 1e9;

impl Price {
    /// Free.
    pub const ZERO: Self = Self(0);
    /// The highest hourly price of one node, in dollars. It keeps the sum over any fleet within 64 bits.
    pub const MAX_DOLLARS: f64 = 100_000.0;

    /// Dollars an hour; `None` unless from 0 to [`Self::MAX_DOLLARS`].
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        (0.0..=Self::MAX_DOLLARS).contains(&dollars).then(|| Self((dollars * NANOS_PER_DOLLAR).round() as u64))
    }

    /// Billionths of a dollar an hour.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Dollars an hour.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    /// Billionths of a dollar an hour.
    pub const fn nanos(self) -> u64 {
        self.0
    }
}

impl Add for Price {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::ZERO, Add::add)
    }
}
