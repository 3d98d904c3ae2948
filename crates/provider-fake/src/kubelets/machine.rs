//! What one kubelet runs on, and how it is switched.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use tenon_model::{Device, Labels, Resources, Text};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::heartbeats::HeartbeatPacer;

/// A machine for a simulated kubelet to run on.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The name of its Node, which is also its host name.
    pub name: String,
    /// The Node's provider ID.
    pub provider_id: String,
    /// The Node's labels. The host name and the older spellings of well-known labels are added.
    pub labels: Labels,
    /// The taints that the Node registers with.
    pub taints: Vec<Taint>,
    /// What the Node has.
    pub capacity: Resources,
    /// What pods may use.
    pub allocatable: Resources,
    /// The most volumes that each CSI driver can attach. With none, there is no CSINode.
    pub volume_limits: BTreeMap<Text, u32>,
    /// What its drivers publish in ResourceSlices, once the Node has registered.
    pub devices: Vec<Arc<Device>>,
    /// When the Node registers.
    pub boots_at: Timestamp,
    /// If not, the Node registers, stays NotReady and starts no pods.
    pub becomes_ready: bool,
    /// If not, its pods run and are never Ready, as on a bad image.
    pub pods_become_ready: bool,
}

/// The means to steer one kubelet's task.
pub(super) struct Controls {
    pub(super) becomes_ready: bool,
    pub(super) pods_become_ready: bool,
    pub(super) power_off: CancellationToken,
    pub(super) node_needs_repair: Notify,
    pub(super) pacer: Arc<HeartbeatPacer>,
}
