//! The devices of one node or one instance type.

use std::sync::Arc;

use tenon_devices::{AllocationError, DeviceRequests, Pick};
use tenon_model::Device;

#[derive(Clone, Debug, Default)]
pub(crate) struct Inventory {
    pub(crate) devices: Vec<Arc<Device>>,
    /// For each device, whether a new claim cannot have it.
    pub(crate) taken: Vec<bool>,
}

impl Inventory {
    pub(super) fn all_free(devices: Vec<Arc<Device>>) -> Self {
        Self { taken: vec![false; devices.len()], devices }
    }

    pub(super) fn allocate(&self, requests: &DeviceRequests) -> Result<Option<Vec<Pick>>, AllocationError> {
        requests.allocate(&self.devices, &self.taken)
    }

    pub(super) fn take(&mut self, picks: &[Pick]) {
        picks.iter().for_each(|pick| self.taken[pick.device] = true);
    }

    pub(super) fn count(&self, is_counted: impl Fn(&Device) -> bool) -> usize {
        self.devices.iter().filter(|device| is_counted(device)).count()
    }

    pub(super) fn count_free(&self, is_counted: impl Fn(&Device) -> bool) -> usize {
        self.devices.iter().zip(&self.taken).filter(|(device, is_taken)| !**is_taken && is_counted(device)).count()
    }

    /// Whether the test tells apart two devices of one driver.
    pub(super) fn is_split_by(&self, passes: impl Fn(&Device) -> bool) -> bool {
        let (passing, others): (Vec<_>, Vec<_>) = self.devices.iter().partition(|device| passes(device));
        others.iter().any(|other| passing.iter().any(|device| device.driver == other.driver))
    }
}
