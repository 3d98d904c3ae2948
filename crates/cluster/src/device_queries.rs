//! What is asked and said about devices between snapshots.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use tenon_model::Text;

use crate::cluster::Cluster;
use crate::convert::FieldErrors;

/// The devices of one driver on some nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceCount {
    /// Those that are published.
    pub all: usize,
    /// Those of them that are neither allocated nor tainted.
    pub free: usize,
}

impl Cluster {
    /// Says that pods with resource claims are to be planned for. Until then they are ignored.
    pub fn enable_devices(&mut self) {
        self.devices.is_enabled = true;
        self.device_rules_changed();
    }

    /// Says whether a kind of `resource.k8s.io` has been listed. While one has not, such pods are ignored too.
    pub fn set_device_kind_listed(&mut self, kind: &'static str, is_listed: bool) {
        let unlisted = &mut self.devices.unlisted_kinds;
        if if is_listed { unlisted.remove(kind) } else { unlisted.insert(kind) } {
            self.device_rules_changed();
        }
    }

    /// Whether pods with resource claims are planned for.
    pub fn plans_devices(&self) -> bool {
        self.devices.is_on()
    }

    /// A driver that the claim was launched for, and that has no complete pool of devices on the Node.
    pub fn awaited_driver(&self, claim: &str, node: &str) -> Option<Text> {
        let requested = &self.nodes.claims.named(claim).filter(|_| self.devices.is_on())?.requested_drivers;
        requested.iter().find(|driver| !self.devices.slices.has_driver(node, driver)).cloned()
    }

    /// Whether the Node gives pods an extended resource, whatever its allocatable says. It does if a pod that requests
    /// the resource has started there, or if it has a device of a DeviceClass that stands for the resource.
    pub fn serves_resource(&self, node: &str, resource: &str) -> bool {
        let mut started = self.pods.on(node).map(|pod| &pod.info).filter(|pod| pod.is_active() && !pod.has_not_started);
        let classes = self.devices.classes.iter().map(|(_, class)| class);
        let mut standing_for = classes.filter(|class| class.extended_resource.as_deref() == Some(resource));
        let devices = || self.devices.slices.on(node).flat_map(|slice| &slice.devices);
        started.any(|pod| pod.profile.shape.requests.stated(resource).is_some())
            || standing_for.any(|class| devices().any(|published| class.has(&published.device)))
    }

    /// By pool and driver. The pool's name is empty for the Nodes that have none.
    pub fn device_counts(&self) -> BTreeMap<(Text, Text), DeviceCount> {
        let mut counts = BTreeMap::<_, DeviceCount>::new();
        for (name, node) in self.nodes.records.iter().filter(|_| self.devices.is_on()) {
            let (inventory, pool) = (self.devices.published_on(name), self.nodes.pair(node).pool().cloned());
            for (device, is_taken) in inventory.devices.iter().zip(inventory.taken) {
                let count = counts.entry((pool.clone().unwrap_or_default(), device.driver.clone())).or_default();
                *count = DeviceCount { all: count.all + 1, free: count.free + usize::from(!is_taken) };
            }
        }
        counts
    }

    /// Those of the named nodes on which kube-scheduler would find the devices of a pod. The pod is not added.
    pub fn nodes_with_devices<'n>(&mut self, pod: &core::Pod, nodes: Vec<&'n str>) -> Vec<&'n str> {
        let key = self.key::<core::Pod>(&pod.metadata);
        let record = self.pod_reader(&mut FieldErrors::default()).pod(&key, pod);
        self.resolver().nodes_with_devices(&record, nodes)
    }
}
