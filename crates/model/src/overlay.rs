//! NodeOverlays, cut down to what they change.

use crate::price::Price;
use crate::requirement::Requirements;
use crate::resources::Resources;
use crate::text::Text;

/// A valid NodeOverlay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overlay {
    /// The name.
    pub name: Text,
    /// The heaviest overlay that matches has its way.
    pub weight: i32,
    /// What the labels of a pool, a type and an offering must meet together.
    pub requirements: Requirements,
    /// What becomes of the list price of each offering that matches.
    pub price: Option<PriceChange>,
    /// What a type has if any of its offerings matches.
    pub capacity: Resources,
}

/// What an overlay does to a list price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceChange {
    /// This takes its place.
    Set(Price),
    /// This is added.
    Add(Price),
    /// This is taken off.
    Subtract(Price),
    /// It is multiplied by so many billionths.
    Scale(u64),
}

impl PriceChange {
    /// The new price, which is from 0 to [`Price::MAX_DOLLARS`].
    pub fn apply(self, list: Price) -> Price {
        const BILLION: u128 = 1_000_000_000;
        let nanos = match self {
            Self::Set(price) => price.nanos(),
            Self::Add(amount) => (list + amount).nanos(),
            Self::Subtract(amount) => list.saturating_sub(amount).nanos(),
            Self::Scale(factor) => {
                let scaled = (u128::from(list.nanos()) * u128::from(factor) + BILLION / 2) / BILLION;
                u64::try_from(scaled).unwrap_or(u64::MAX)
            }
        };
        Price::from_nanos(nanos.min((Price::MAX_DOLLARS * 1e9) as u64))
    }
}
