//! A synchronous index of Kubernetes objects that yields a [`Snapshot`](tenon_model::Snapshot). Watches and files feed
//! it alike.
//!
//! Each object is cut down on arrival to a small record, and equal texts, shapes and profiles share one allocation.
//! Records refer to each other by name and are joined only when asked, so objects may arrive in any order:
//!
//! ```text
//! NodePool ◀─ label ─ NodeClaim ─ provider ID ─ Node ◀─ CSINode, VolumeAttachment
//!                                                ▲
//!               DaemonSet, PodDisruptionBudget ─ Pod ─▶ PersistentVolumeClaim ─▶ PersistentVolume, StorageClass
//!      ReplicaSet, StatefulSet, Service ─┘            CSIDriver, CSIStorageCapacity ─┘
//!
//! Pod ─▶ ResourceClaim, ResourceClaimTemplate ─▶ DeviceClass          ResourceSlice ─▶ Node
//! ```
//!
//! A snapshot copies pointers, and rebuilds only the nodes that have changed. A claim counts as a node from the moment
//! it is applied, so a launch that is slow or stuck holds up no other decision.

mod cache;
mod caps;
mod changes;
mod cluster;
mod commitments;
mod convert;
mod default_spreads;
mod demand;
mod device_queries;
mod devices;
mod disruption;
mod expected;
mod expected_pods;
mod feed;
mod groups;
mod held_nodes;
mod intern;
mod kinds;
mod learnt;
mod nodes;
mod observe;
mod optional;
mod overlays;
mod pods;
mod queries;
mod snapshot;
mod source;
mod storage;
mod table;
mod uid;
mod workload;

pub use changes::Changes;
pub use cluster::Cluster;
pub use convert::{CORDON_TAINT, HOLD_CORDON, HOLD_TAINT, default_spread, selector};
pub use device_queries::DeviceCount;
pub use disruption::{PoolBudget, PoolHealth, Timers};
pub use expected::{AwaitedSuccessor, MoveRoom, TargetNode};
pub use kinds::Indexed;
pub use nodes::{
    AWAITING_TURN, DrainSurge, DrainSurges, MOVE, PLANNED_PODS, REPLACES, SURGES, StartTimeouts, Surge, planned_pods,
};
pub use observe::{NodeView, PodView, Sum};
pub use optional::{Kept, Objects, Unreadable};
pub use overlays::IgnoredOverlay;
pub use pods::{
    CostMark, OwnerKind, PdbInfo, PodInfo, Protection, ReadyCount, RefusedPod, Replicas, SURGE, Steering, UnsafeToEvict,
};
pub use snapshot::Replaying;
pub use source::Source;
pub use uid::Uid;
pub use workload::Workload;
