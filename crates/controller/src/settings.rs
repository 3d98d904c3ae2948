//! The operator's choices.

use std::time::Duration;

/// What the operator has chosen. None of it is written on any object.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What shapes a plan.
    pub scheduling: tenon_model::Settings,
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
}
