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

    /// The difference, or nothing if `other` is the higher.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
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

/// What a node costs, or several, by what is paid for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PriceParts {
    /// What the catalog says for the instance. It is not a part of the effective price, in which `instance` stands for it.
    pub list: Price,
    /// The list price after overlays.
    pub instance: Price,
    /// What running the instance costs on top, such as the CPU credits of a burstable type.
    pub surcharge: Price,
    /// The disks that the node is launched with.
    pub disks: Price,
}

impl PriceParts {
    /// What plans, moves and launches choose by.
    pub fn effective(self) -> Price {
        self.instance + self.surcharge + self.disks
    }

    /// The same with nothing to pay but the list price.
    pub fn only_listed(self) -> Self {
        Self { list: self.list, instance: self.list, ..Self::default() }
    }
}

impl Add for PriceParts {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            list: self.list + other.list,
            instance: self.instance + other.instance,
            surcharge: self.surcharge + other.surcharge,
            disks: self.disks + other.disks,
        }
    }
}

impl Sum for PriceParts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

/// How an offering's effective price differs from its list price. By default it does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Adjustments {
    /// In billionths of a dollar an hour; below zero for a discount.
    overlay: i64,
    surcharge: Price,
    disks: Price,
}

impl Adjustments {
    pub(crate) fn of(parts: PriceParts) -> Self {
        let overlay = parts.instance.0.wrapping_sub(parts.list.0).cast_signed();
        Self { overlay, surcharge: parts.surcharge, disks: parts.disks }
    }

    pub(crate) fn split(self, effective: Price) -> PriceParts {
        let instance = effective.saturating_sub(self.surcharge + self.disks);
        let list = Price(instance.0.saturating_add_signed(self.overlay.saturating_neg()));
        PriceParts { list, instance, surcharge: self.surcharge, disks: self.disks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_effective_price_splits_into_the_parts_that_made_it() {
        for (list, instance) in [(500, 500), (500, 750), (500, 0), (0, 390)] {
            let parts =
                PriceParts { list: Price(list), instance: Price(instance), surcharge: Price(7), disks: Price(20) };
            assert_eq!(parts.effective(), Price(instance + 27));
            assert_eq!(Adjustments::of(parts).split(parts.effective()), parts);
        }
    }
}
