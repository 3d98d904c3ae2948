//! The operator's choices.

use std::time::Duration;

use tenon_model::HoldMode;

use crate::hold_owner::HoldOwner;

/// What the operator has chosen. None of it is written on any object.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What shapes a plan.
    pub scheduling: tenon_model::Settings,
    /// The constraints that kube-scheduler gives to pods that state no spread.
    pub default_spreads: Vec<tenon_model::Spread>,
    /// The owners whose pods are steered, besides those that are known not to mind.
    pub hold_owners: Vec<HoldOwner>,
    /// A batch of pods closes after this long without a new one.
    pub batch_idle: Duration,
    /// A batch closes after this long in any case.
    pub batch_max: Duration,
    /// The age at which a claim that has no instance is deleted.
    pub launch_timeout: Duration,
    /// The age at which a claim that has no Node is deleted.
    pub registration_timeout: Duration,
    /// The time between searches for orphans.
    pub orphan_interval: Duration,
    /// An instance or a claim that is younger than this is never an orphan.
    pub orphan_grace_period: Duration,
    /// More orphans than this share of the fleet are taken for a fault, and left alone.
    pub orphan_limit_percent: u8,
    /// What shapes a move.
    pub disruption: tenon_disruption::Settings,
    /// The longest that a move waits for its replacements, or for one eviction.
    pub move_timeout: Duration,
    /// The longest that a Node may take from registration to initialization.
    pub initialization_timeout: Duration,
    /// Whether nodes that another controller launched may be replaced like Tenon's own.
    pub replace_inherited: bool,
    /// More unexplained drift than this share of a pool is taken for a fault, and left alone.
    pub drift_limit_percent: u8,
    /// What becomes of unhealthy nodes.
    pub node_repair: NodeRepair,
    /// Whether pools with `replicas` get nodes.
    pub static_capacity: bool,
    /// Whether pods with resource claims are planned for.
    pub plans_devices: bool,
    /// Whether NodeOverlays are applied.
    pub applies_overlays: bool,
    /// Whether CapacityBuffers get room.
    pub serves_buffers: bool,
    /// Whether ProvisioningRequests do.
    pub serves_requests: bool,
    /// How long the room of a ProvisioningRequest is kept once it has been granted.
    pub booking_time: Duration,
    /// Whether the pods of surplus nodes get a low deletion cost.
    pub manages_deletion_costs: bool,
    /// Without one, no history is kept.
    pub history: Option<HistoryStore>,
}

/// Where the history is kept.
#[derive(Clone, Debug)]
pub struct HistoryStore {
    /// The namespace of its ConfigMaps.
    pub namespace: String,
    /// Its bound.
    pub size: tenon_history::Size,
}

/// What becomes of a node that has been unhealthy for too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeRepair {
    /// It stays.
    Off,
    /// A move replaces it, within its pool's budgets.
    Budgeted,
    /// It is deleted at once, with no time for its drain.
    Legacy,
}

/// The defaults of `tenon controller`.
impl Default for Settings {
    fn default() -> Self {
        let scheduling = tenon_model::Settings { hold: HoldMode::Auto, ..Default::default() };
        Self {
            scheduling: scheduling.clone(),
            default_spreads: Vec::new(),
            hold_owners: Vec::new(),
            batch_idle: Duration::from_secs(1),
            batch_max: Duration::from_secs(10),
            launch_timeout: Duration::from_mins(5),
            registration_timeout: Duration::from_mins(15),
            orphan_interval: Duration::from_mins(2),
            orphan_grace_period: Duration::from_secs(30),
            orphan_limit_percent: 20,
            disruption: tenon_disruption::Settings { scheduling, ..Default::default() },
            move_timeout: Duration::from_mins(10),
            initialization_timeout: Duration::from_mins(30),
            replace_inherited: false,
            drift_limit_percent: 50,
            node_repair: NodeRepair::Off,
            static_capacity: false,
            plans_devices: false,
            applies_overlays: false,
            serves_buffers: false,
            serves_requests: true,
            booking_time: Duration::from_mins(10),
            manages_deletion_costs: false,
            history: None,
        }
    }
}
