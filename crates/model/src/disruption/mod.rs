//! What disruption decides from, beyond a snapshot, and the moves that it decides on.

mod budget;
mod input;
mod moves;
mod repair;
mod settings;
mod static_pool;

pub use budget::{AllowedDisruptions, DisruptionReason};
pub use input::{
    AutoscalerProtection, Candidate, ConsolidationPolicy, DisruptionInput, Eviction, Pdb, PodUnderPdb, PoolDisruption,
    ReschedulablePod, offering_of, price_of,
};
pub use moves::{Destination, Move, Score, Strategy, Target, TerminateFirst};
pub use repair::{Repair, RepairPolicy};
pub use settings::Settings;
pub use static_pool::StaticPool;
