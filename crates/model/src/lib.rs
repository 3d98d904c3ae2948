//! The values that Tenon decides with: a [`Snapshot`] goes into the scheduler and a [`Plan`] comes out.
//!
//! Nothing here knows Kubernetes' wire types, a clock or a cloud. Values are immutable and shared through `Arc`, so
//! taking a snapshot copies pointers.

mod catalog;
mod commitment;
mod demand;
mod device;
pub mod disruption;
mod instance;
pub mod keys;
mod labels;
mod limit;
mod node;
mod overlay;
mod placeholders;
mod plan;
mod pod;
mod pool;
mod prefilter;
mod price;
mod quantity;
mod reason;
mod requirement;
mod resources;
mod selector;
mod snapshot;
mod taint;
mod text;
mod usage;
mod volume;
mod workload;

pub use catalog::{CapacityType, Catalog, CloudLabelKeys, InstanceType, Offering, Overlaid, PriceGuess, Reservation};
pub use commitment::{Commitment, Coverage, PlanRates};
pub use demand::{
    AwaitedNode, Demand, DemandFault, DemandId, DemandKind, DemandRule, Host, Place, PlaceholderSet, Room,
};
pub use device::{Attribute, Device};
pub use instance::Instance;
pub use labels::{LabelSource, Labels};
pub use limit::{CapCharges, Limit, LimitId, Measure, Scope, cap_charges, largest_charges};
pub use node::{Expected, MoveId, Node, NodeStage, PodSource};
pub use overlay::{Overlay, PriceChange};
pub use placeholders::KeptPlace;
pub use plan::{Assignment, Plan, PlannedClaim, Unplaced};
pub use pod::{
    Daemon, HostPort, Namespaces, Pod, PodAffinityTerm, PodProfile, PodShape, Preferred, ProfileKey, Protocol, Spread,
};
pub use pool::{Limits, MinValues, Pool};
pub use prefilter::LabelPrefilter;
pub use price::{Adjustments, Price, PriceParts};
pub use quantity::{Quantity, QuantityError};
pub use reason::{PoolRefusal, Reason, Refusal};
pub use requirement::{Expression, Operator, Requirement, RequirementError, Requirements};
pub use resources::Resources;
pub use selector::Selector;
pub use snapshot::{HoldMode, Ignored, MinValuesPolicy, PreferencePolicy, ReservationMode, Settings, Snapshot};
pub use taint::{Effect, Taint, Toleration};
pub use text::Text;
pub use usage::{Amount, PoolUsage, Usage, UsageKind};
pub use volume::{Access, ClaimTitle, FreeVolume, FreeVolumes, VolumeNeed, VolumeNeeds, without_number};
pub use workload::WorkloadKey;
