//! What a fleet costs once its commitments have been applied, in AWS's order.
//!
//! ```text
//! commitments ─▶ Stocks   those with the same terms, pooled
//! instances   ─▶ Fleet    what each kind of instance draws on each stock, and in which turn
//!                  ├────▶ Settlement   the sums, quickly enough for a search
//!                  └────▶ Bill         the same, with each commitment's use and each node's share
//! ```

mod doubts;
mod fleet;
mod statement;
mod stocks;

pub use doubts::{Doubt, doubts};
pub use fleet::{Fleet, Settlement};
pub use statement::{Bill, CommitmentUse, Share};
pub use stocks::Stocks;
